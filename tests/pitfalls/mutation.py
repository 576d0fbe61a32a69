"""Arrays that are overwritten, viewed, swapped and shared."""

import math

import numpy as np
from checks import case
from pitfalls.inputs import ints, mat, vec


def overlapping_windows(gain):
    base = vec(7)
    return base[1:6], base[0:5], gain


def padded_spd():
    a = mat(6, 6)
    b = mat(4, 4, 0.8)
    a[1:5, 2:6] = b @ b.T + 2.0 * np.eye(4)
    return (a,)


@case(args=lambda: (vec(4), 0.3, 3), wrt=(0, 1))
def state_updated_in_place(u, dt, steps):
    """A time step overwrites the very element its derivative depends on."""
    for t in range(steps):
        for i in range(u.shape[0]):
            u[i] = u[i] - dt * u[i] * u[i]
    loss = 0.0
    for i in range(u.shape[0]):
        loss += u[i]
    return loss


@case(args=lambda: (vec(4),), wrt=(0,))
def dead_store_gets_no_gradient(x):
    """A value that is replaced before anyone reads it must contribute nothing."""
    edge = np.zeros(4)
    for i in range(x.shape[0]):
        edge[i] = 3.0 * x[i]
    edge[0] = x[1]
    edge[3] = 0.0
    loss = 0.0
    for i in range(x.shape[0]):
        loss += edge[i]
    return loss


@case(args=lambda: (vec(4),), wrt=(0,))
def spelled_out_accumulation(x):
    """`b[j] = b[j] + v` must differentiate exactly like `b[j] += v`, with no double counting."""
    bins = np.zeros(2)
    for i in range(x.shape[0]):
        bins[i % 2] = bins[i % 2] + x[i] * x[i]
    loss = bins[0] - 2.0 * bins[1]
    return loss


@case(args=lambda: (vec(4),), wrt=(0,))
def input_cleared_after_use(force):
    """An input is reset once the loss is complete, so re-reading it later gives wrong values."""
    loss = 0.0
    for i in range(force.shape[0]):
        loss += force[i] * force[i]
    for i in range(force.shape[0]):
        force[i] = 0.0
    return loss


@case(args=lambda: (vec(3), mat(4, 3), np.zeros(4)), wrt=(0,))
def workspace_argument_carries_gradient(beta, design, work):
    """Gradient has to flow through a caller's scratch array that is not in `wrt`."""
    for i in range(design.shape[0]):
        work[i] = -1.0
        for j in range(design.shape[1]):
            work[i] += design[i, j] * beta[j]
    loss = 0.0
    for i in range(design.shape[0]):
        loss += work[i] * work[i]
    return loss


@case(args=lambda: (vec(5), ints(2, 0, 2, 1, 0)), wrt=(0,))
def scatter_with_repeated_targets(x, slot):
    """When several stores hit one element only the last earns gradient."""
    table = np.zeros(3)
    for i in range(x.shape[0]):
        table[slot[i]] = x[i] * x[i]
    loss = table[0] * table[1] + table[2]
    return loss


@case(args=lambda: (vec(5), vec(3, 2.0)), wrt=(0, 1))
def overlapping_slice_shift(line, feed):
    """Slice assignment between overlapping ranges behaves as if the source were copied first."""
    loss = 0.0
    for t in range(len(feed)):
        line[1:] = line[:-1]
        line[0] = feed[t] * line[4]
        loss += line[0] * line[2] + line[3]
    line[:] = line[::-1]
    return loss + line[0] * line[3]


@case(args=lambda: (mat(3, 3),), wrt=(0,))
def access_through_row_view(a):
    """Loads and stores through `a[i][j]` must reach the parent array's gradient."""
    out = np.zeros((3, 3))
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i][j] = a[i][j] * a[j][i]
    loss = out[0, 1] + 2.0 * out[2, 2] - out[1, 2]
    return loss


@case(args=lambda: (vec(4),), wrt=(0,))
def fresh_allocation_each_trip(x):
    """Arrays allocated in different trips, one outliving its trip, must not share storage."""
    last = np.ones(1)
    for n in range(1, len(x) + 1):
        poly = np.zeros(n + 1)
        for k in range(n):
            poly[k] += last[k] * x[n - 1]
            poly[k + 1] += last[k]
        last = poly
    return last[0] + last[1] * last[2]


@case(
    args=lambda: (
        mat(4, 5),
        np.array(
            [[0, 0, 0, 1, 0], [0, 1, 0, 0, 0], [0, 0, 0, 1, 0], [0, 0, 1, 0, 0]], dtype=np.int64
        ),
    ),
    wrt=(0,),
)
def stencil_chosen_by_neighbour_mask(u, wall):
    """Arms picked by neighbouring mask cells each save a different number of values."""
    loss = 0.0
    for i in range(u.shape[0]):
        for j in range(1, u.shape[1] - 1):
            if wall[i, j] == 1:
                flux = 0.0
            elif wall[i, j - 1] == 1 or wall[i, j + 1] == 1:
                flux = u[i, j] * u[i, j]
            else:
                flux = u[i, j - 1] * math.sin(u[i, j] * u[i, j + 1])
            loss += flux * u[i, 0]
    return loss


@case(args=padded_spd, wrt=(0,))
def cholesky_in_place_on_view(big):
    """Triangular loops factor a non-contiguous window of a larger matrix in place."""
    a = big[1:5, 2:6]
    loss = 0.0
    for j in range(a.shape[0]):
        for k in range(j):
            a[j, j] -= a[j, k] * a[j, k]
        a[j, j] = math.sqrt(a[j, j])
        loss += math.log(a[j, j])
        for i in range(j + 1, a.shape[0]):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            a[i, j] /= a[j, j]
    return loss + big[4, 3] * big[0, 0]


@case(args=lambda: (vec(6), 0.2, 3), wrt=(0, 1))
def double_buffer_swap(u, nu, steps):
    """Two arrays trade names after every step, an odd number of times."""
    v = np.zeros(6)
    for t in range(steps):
        for i in range(1, 5):
            v[i] = u[i] + nu * u[i] * (u[i - 1] - 2.0 * u[i] + u[i + 1])
        u, v = v, u
    loss = u[2] * u[3] + v[1]
    return loss


@case(args=lambda: (vec(4), ints(2, 0, 3, 3)), wrt=(0,))
def index_array_overwritten_after_use(x, where):
    """Gather indices are advanced in place, so the reverse pass needs the old ones."""
    loss = 0.0
    for sweep in range(2):
        for i in range(where.shape[0]):
            loss += x[where[i]] * x[i]
            where[i] = (where[i] + 1) % 4
    return loss


@case(args=lambda: (np.array([0.8, -0.3, 1.5, 0.1, -1.1]),), wrt=(0,))
def insertion_sort_in_place(x):
    """Values only move, under a while condition that reads the array being changed."""
    for i in range(1, x.shape[0]):
        item = x[i]
        j = i
        while j > 0 and x[j - 1] > item:
            x[j] = x[j - 1]
            j -= 1
        x[j] = item
    loss = x[0] + 2.0 * x[1] + 3.0 * x[2] * x[3] + 5.0 * x[4]
    return loss


def multiply_into(out, a, b):
    for i in range(len(out)):
        out[i] = a[i] * b[i - 1]


@case(args=lambda: (vec(4), vec(4, 1.0)), wrt=(0, 1))
def same_array_for_several_parameters(x, y):
    """One helper is called with distinct arrays and then with a single array in every role."""
    z = np.zeros_like(x)
    multiply_into(z, x, y)
    multiply_into(x, x, x)
    return z[0] + z[2] + x[0] + x[1] * x[3]


@case(args=lambda: overlapping_windows(0.7), wrt=(2,))
def arguments_overlap_at_entry(dst, src, gain):
    """The caller passes overlapping windows, so a store activates the other argument too."""
    for i in range(len(dst)):
        dst[i] += gain * src[i]
    return src[4] * dst[4]
