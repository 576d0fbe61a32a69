"""Loops and branches whose path the reverse sweep must retrace."""

import math

import numpy as np
from checks import case
from pitfalls.inputs import ints, mat, vec


@case(args=lambda: (np.array([0.3, 1.2, -0.7]), 4), wrt=(0,))
def running_product_in_dynamic_loop(x, n):
    """A scalar overwritten on every trip is needed at each of its old values."""
    loss = 1.0
    for k in range(n):
        loss = loss * (x[k % 3] + 0.25)
    return loss


def rms(x, n):
    total = 0.5
    for i in range(n):
        total += x[i] * x[i]
    return math.sqrt(total / 4.0)


@case(args=lambda: (vec(5), 5), wrt=(0,))
def sum_used_nonlinearly_inside_helper(x, n):
    """The reverse pass sees an accumulator's starting value, not its final one."""
    loss = 3.0 * rms(x, n)
    return loss


@case(args=lambda: (vec(9), 1, 9, 3), wrt=(0,))
def stride_does_not_divide_span(x, lo, hi, step):
    """Reversing a strided range must start from the last index really visited."""
    loss = 0.0
    for i in range(lo, hi, step):
        loss += x[i] * x[i - 1]
    return loss


@case(args=lambda: (mat(3, 4), vec(4)), wrt=(0, 1))
def sibling_inner_loops(a, w):
    """Two inner loops share one outer body, the second using the first one's result."""
    loss = 0.0
    for i in range(a.shape[0]):
        mean = 0.0
        for j in range(a.shape[1]):
            mean += 0.25 * a[i, j]
        for j in range(a.shape[1]):
            loss += w[j] * (a[i, j] - mean) * (a[i, j] - mean)
    return loss


@case(args=lambda: (np.array([0.7, 1.9]), 5000), wrt=(0,))
def inner_loop_outgrows_fixed_tape(rate, n):
    """Thousands of saved values in an inner loop overflow a fixed-size stack."""
    loss = 0.0
    for i in range(rate.shape[0]):
        y = 0.1
        for k in range(n):
            y = y + 0.0004 * rate[i] * y * (1.0 - y)
        loss += y
    return loss


@case(args=lambda: (np.array([0.3, 0.5, 0.9, 0.8, 0.6, 0.4]), vec(6)), wrt=(0, 1))
def break_on_carried_value(depth, glow):
    """The loop stops part-way through its body on a value it has been building up."""
    light = 1.0
    loss = 0.0
    for k in range(depth.shape[0]):
        loss += light * glow[k]
        light = light * math.exp(-depth[k])
        if light < 0.15:
            break
        loss += 0.1 * light
    return loss


@case(args=lambda: (0.6, 1.1), wrt=(0, 1))
def while_until_converged(ecc, mean):
    """A while loop whose trip count is known only once it has ended."""
    loss = mean
    move = 1.0
    while abs(move) > 1e-10:
        move = (loss - ecc * math.sin(loss) - mean) / (1.0 - ecc * math.cos(loss))
        loss = loss - move
    return loss


def turn(p, t):
    return (p[0] * math.cos(t) - p[1] * p[2], p[2] + t * p[0], p[1] * p[0] + 0.3)


@case(args=lambda: (vec(4), 0.7), wrt=(0, 1))
def carried_tuple_rebuilt_from_itself(t, first):
    """A small aggregate is rebuilt each trip from its own previous components."""
    p = (first, 0.5, -0.4)
    for k in range(len(t)):
        p = turn(p, t[k])
    return p[0] + 2.0 * p[1] - p[2]


@case(args=lambda: (vec(6), 0.8), wrt=(0, 1))
def recurrence_through_array(rain, keep):
    """Each trip reads the array element that the trip before it wrote."""
    level = np.zeros(7)
    for t in range(rain.shape[0]):
        level[t + 1] = keep * math.tanh(level[t]) + rain[t]
    loss = level[6] * level[3]
    return loss


@case(args=lambda: (vec(5), ints(4, 2, 5)), wrt=(0,))
def loop_bound_overwritten_later(x, todo):
    """A trip count is read from an array that is cleared before the reverse pass."""
    loss = 0.0
    for job in range(todo.shape[0]):
        for k in range(todo[job]):
            loss += x[k] * x[job]
        todo[job] = 0
    return loss


@case(args=lambda: (np.array([0.5, -0.3, 1.4, 0.8, 0.2]), vec(2), 5), wrt=(0, 1))
def load_under_nested_conditions(x, coef, n):
    """A value loaded under two conditions and used by a deeper loop gets no gradient."""
    loss = 0.0
    for i in range(x.shape[0]):
        if x[i] > 0.0:
            if x[i] < 1.0:
                c = coef[i % 2]
                for k in range(n):
                    loss += c * c * x[k]
    return loss


@case(args=lambda: (np.array([0.2, 0.5, 0.9, 0.3, 0.6, 1.5]),), wrt=(0,))
def short_circuit_guards_a_load(x):
    """The right side of `and` would read past the end if it were evaluated."""
    n = len(x)
    loss = 0.0
    for i in range(n):
        if i + 1 < n and x[i + 1] > x[i]:
            loss += x[i + 1] / x[i]
    return loss


@case(args=lambda: (vec(3), np.zeros(0), 0), wrt=(0, 1))
def zero_trip_loops(x, nothing, n):
    """Empty ranges, an empty array and a while never entered pass gradients straight through."""
    h = x[0] * x[1]
    for k in range(n):
        h = h / x[k + 10]
    for k in range(3, n):
        h = 0.0
    for k in range(len(nothing)):
        h *= nothing[k]
    while h > 50.0:
        h = math.sqrt(h)
    return h * x[2]


def first_crossing(y, level):
    for i in range(1, len(y)):
        y[i] += 0.5 * y[i - 1] * y[i - 1]
        if y[i] > level:
            return i - (y[i] - level) / (y[i] - y[i - 1])
    return -level * y[0]


@case(args=lambda: (np.array([0.3, 0.5, 0.7, 0.9, 0.2]), 1.0), wrt=(0, 1))
def early_return_from_mutating_helper(y, level):
    """One call returns mid-loop with its array half updated; a second call runs to the end."""
    hit = first_crossing(y, level)
    miss = first_crossing(y, 100.0 * level)
    return hit * y[4] + 0.01 * miss
