"""Arrays of more than 2**31 elements. Their pages are hardly touched, so they take no memory."""

import numpy as np
import pytest

import retrograd as rg

pytestmark = pytest.mark.optimised

N = 2**31 + 10


@pytest.mark.heavy
def test_every_element_is_visited():
    def count(flags):
        total = 0
        for i in rg.prange(len(flags)):
            total += flags[i] != 0
        return total

    assert rg.jit(count)(np.broadcast_to(np.uint8(1), N)) == N


def test_indices_slices_and_errors_reach_the_far_end(tmp_path):
    def mark(x, i):
        x[i] = 7
        x[-3:][::-2] += 1
        rows = x.reshape(2, -1)
        return x[N - 5 :].copy(), x[::-1][N - 1 - i], rows[1, -1], rows.shape, x[:: 2**30].size

    ours, theirs = (np.memmap(tmp_path / name, np.uint8, "w+", shape=N) for name in "ab")
    for i in (N - 4, 2**31):
        np.testing.assert_equal(rg.jit(mark)(ours, i), mark(theirs, i))
    with pytest.raises(IndexError, match=f"index {2**32} is out of bounds .* size {N}"):
        rg.jit(mark)(ours, 2**32)


def test_compiled_code_makes_one():
    def make(n):
        x = np.zeros((2, n // 2), np.int8)
        x[1, -1] = 5
        return x

    made = rg.jit(make)(N)
    assert (made.size, made[1, -2:].tolist()) == (N, [0, 5])


def tail(x, scale):
    total = np.float32(0)
    for i in range(len(x) - 3, len(x)):
        total += scale * x[i] * x[i]
    return total


def test_a_gradient_by_one():
    gradient = rg.grad(tail)(np.broadcast_to(np.float32(3), N), 2.0)
    assert (gradient.shape, gradient[:12].any(), gradient[-4:].tolist()) == (
        (N,),
        False,
        [0, 12, 12, 12],
    )


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_what_is_broadcast_is_never_spelt_out(dtype):
    x = np.broadcast_to(np.array(3, dtype), 2**50)
    assert rg.vjp(tail, x, 2.0, argnums=1)[1](1.0) == (27,)
    assert rg.jvp(tail, (x, 2.0), (None, 1.0)) == (54, 27)
