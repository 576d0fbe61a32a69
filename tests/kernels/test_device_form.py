"""Kernels that need more than barriers: sums, tapes, helpers, and loops that keep their order."""

import math

import numpy as np
import pytest
from block_kernels import CASES
from device_code import assert_assembles
from kernel_checks import assert_gradient, assert_runs_as_python, assert_tangent, on_device

import retrograd as rg
from retrograd import blocks, prange, private, shared, threads

X = np.random.default_rng(0).uniform(0.5, 1.5, (2, 32))


def softmax_weights(x, scale):
    """Scalars that the threads of a block combine, and one that the blocks do."""
    loss = 0.0
    for b in blocks(len(x)):
        top, total, product = -math.inf, 0.0, 1.0
        for t in threads(32):
            top = max(top, x[b, t])
        for t in threads(32):
            total += math.exp(scale * (x[b, t] - top))
            product *= x[b, t]
        loss += math.log(total) + product
    return loss


def smooth(source, target, scale, count):
    for t in threads(count):
        target[t] = math.tanh(scale * source[(t + 1) % count] + source[t])


def swapped_tiles(x, scale):
    """A helper with loops over threads, tiles that trade names, and a tape that grows."""
    loss = 0.0
    for b in blocks(len(x)):
        one, other = shared(32), shared(32)
        for t in threads(32):
            one[t] = x[b, t]
        left = 16.5 + x[b, 0]
        while left > 0:
            smooth(one, other, scale, 32)
            one, other = other, one
            left -= 1.0
        for t in threads(32):
            loss += one[t] * x[b, t]
    return loss


def own_arrays(x, scale):
    """Arrays of one thread: private rows, a temporary, and a tape for its own `while`."""
    out = np.zeros_like(x)
    for b in blocks(len(x)):
        row = private(32, 5)
        for t in threads(32):
            powers = np.ones(6)
            for k in range(5):
                powers[k + 1] = powers[k] * x[b, t]
            row[t] = powers[1:] * scale
        for t in threads(32):
            y = row[t].sum()
            while y > 0.3:
                y = 0.7 * math.sin(y)
            out[b, t] = y
    return np.sum(out)


def inside_host_loops(x, scale):
    """Launched from a `prange`, in place, with a tile for each trip and a uniform statement."""
    for b in prange(len(x)):
        for _ in range(2):
            for half in blocks(2):
                for k in range(b + 1):
                    tile = shared(17)
                    tile[16] = scale * k
                    for t in threads(16):
                        if t % 3 == k:
                            tile[t] = x[b, 16 * half + t]
                    for t in threads(16):
                        x[b, 16 * half + t] = math.cos(x[b, 16 * half + t] + tile[16 - t])
    return np.sum(x * x)


def overwritten_gather(x, scale):
    """The replay of a block needs a copy of what it read, at indices that have no bounds."""
    for b in blocks(len(x)):
        tile = shared(32)
        for t in threads(32):
            tile[t] = x[b, int(20 * x[b, t])] * scale
        for t in threads(32):
            x[b, t] = math.sin(tile[31 - t]) * tile[t]
    return np.sum(x * x)


KERNELS = [softmax_weights, swapped_tiles, own_arrays, inside_host_loops, overwritten_gather]


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", KERNELS)
def test_the_value_and_the_gradient(f):
    args = X, 0.4
    assert_runs_as_python(f, args, device="cuda-sim")
    assert_gradient(f, args, device="cuda-sim")
    assert_assembles(on_device(f, *args, argnums=(0, 1)).ptx)


@pytest.mark.parametrize("f", KERNELS[:2])
def test_the_tangent(f):
    assert_tangent(f, (X, 0.4), device="cuda-sim")


@pytest.mark.optimised
def test_the_cpu_shares_out_blocks_and_vectorises_threads():
    assert_gradient(swapped_tiles, (X, 0.4))

    def double(x, out):
        for b in blocks(len(x)):
            for t in threads(256):
                out[b, t] = 2.0 * x[b, t]

    outer, inner = rg.explain(double, np.ones((8, 256)), np.ones((8, 256))).loops
    assert outer.parallel and inner.vectorised and not inner.parallel


def test_strict_sums_keep_their_order():
    def total(x):
        result = 0.0
        for b in blocks(len(x)):
            for t in threads(32):
                result += x[b, t]
        return result

    x = X * 10.0 ** np.arange(-16, 16)
    assert rg.jit(total, device="cuda-sim", strict_float=True)(x) == total(x)


def test_blocks_that_may_conflict_run_in_order():
    def scatter(x, where, out):
        for b in blocks(len(x)):
            tile = shared(32)
            for t in threads(32):
                tile[t] += x[b, t]
            for t in threads(32):
                out[where[b], t] = tile[31 - t]

    with pytest.warns(rg.SerialLoopWarning, match="this blocks loop runs serially"):
        args = X, np.array([1, 1]), np.zeros((2, 32))
        assert_runs_as_python(scatter, args, device="cuda-sim")


def depth(n):
    return 0 if n <= 0 else 1 + depth(n - 1)


def test_a_kernel_that_recurses_stays_on_the_host_and_says_so():
    def recursive(out):
        for b in blocks(2):
            for t in threads(8):
                out[b, t] = depth(t)

    assert_runs_as_python(recursive, (np.zeros((2, 8)),), device="cuda-sim")
    assert "runs on the host" in str(rg.explain(recursive, np.zeros((2, 8)), device="cuda-sim"))


@pytest.mark.parametrize(
    ("name", "filled"),
    [("tiled_matmul", False), ("padded_transpose", False), ("unwritten_slots_are_zero", True)],
)
def test_zeros_are_written_only_where_they_can_be_read(name, filled):
    case = CASES[name]
    lines = on_device(case.f, *case.args()).ir.splitlines()
    tiles = [line.split(":")[0].strip() for line in lines if 'space="shared"' in line]
    assert tiles
    assert any(f"store({tile}, 0.0" in line for tile in tiles for line in lines) == filled


def test_explain_names_the_accesses_behind_each_barrier_and_flag():
    case = CASES["tiled_matmul"]
    report = on_device(case.f, *case.args())
    reuse, loaded = (barrier.conflict for barrier in report.barriers)
    assert {reuse.kind, loaded.kind} == {"write after read", "read after write"}
    assert {reuse.first.text, reuse.second.text} == {loaded.first.text, loaded.second.text}
    assert all(barrier.reason in str(report) for barrier in report.barriers)
    assert not report.atomics

    case = CASES["producer_and_consumer"]
    full, free = on_device(case.f, *case.args()).flags
    assert full.conflict.first.text == free.conflict.second.text == "ring[k % 2, t] = x[k, t]"
    assert (full.ids, free.ids) == ((1, 2), (3, 4))


def test_an_array_that_leaves_its_branch_is_zeroed():
    def chosen(x, out):
        for b in blocks(2):
            if b:
                tile = shared(32)
            else:
                tile = shared(32)
                tile[3] = x[0, 0]
            for t in threads(32):
                out[b, t] = tile[t]

    assert_runs_as_python(chosen, (X, np.ones((2, 32))), device="cuda-sim")
