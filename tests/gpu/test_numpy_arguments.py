"""NumPy's arrays are copied to the device and back, and behave as if they had stayed."""

import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import checks
import numpy as np
import pytest

import retrograd as rg
from retrograd.dispatch.transfers import driver_for
from retrograd.runtime.cuda.streams import stream_on
from retrograd.runtime.memory import live_blocks
from retrograd.trees.flatten import flatten

VIEWS = {
    "reversed": lambda a: a[::-1, ::-1],
    "gaps": lambda a: a[1::2, ::3],
    "transposed": lambda a: a.T,
    "empty": lambda a: a[:0],
    "byte-swapped": lambda a: a.view(a.dtype.newbyteorder()),
}


def stir(a):
    a *= 0.5
    return np.sum(np.sin(a))


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_only_the_elements_of_a_view_are_written(view, device):
    mine, theirs = np.zeros((2, 6, 7))
    view(mine)[...] = view(theirs)[...] = x = checks.wiggle(view(mine).shape)
    value, gradient = rg.value_and_grad(stir, device=device)(view(mine))
    checks.agree([value, gradient], [stir(view(theirs)), 0.5 * np.cos(0.5 * x)])
    assert mine.tobytes() == theirs.tobytes()


def test_arguments_that_overlap_still_do(device):
    def smear(a, b, scale):
        for i in range(len(a)):
            a[i] += scale * b[i]
        return np.sum(b)

    mine, theirs, again = np.ones((3, 40))
    value, slope = rg.value_and_grad(smear, 2, device=device)(mine[1:], mine[:-1], 0.5)
    checks.agree([value, mine], [smear(theirs[1:], theirs[:-1], 0.5), theirs])
    checks.agree(slope, rg.grad(smear, 2)(again[1:], again[:-1], 0.5))


def test_results_are_the_same_objects_and_views_as_in_python(device):
    def several(a):
        new = a + 1
        return a, a[::-2], new, new[1:]

    same, view, new, tail = rg.jit(several, device=device)(a := np.arange(6.0))
    assert same is a
    view[0], tail[0] = -1, -2
    assert (a[5], new[1]) == (-1, -2)


@dataclass
class State:
    levels: np.ndarray
    time: float


WEIGHTS = np.arange(5.0)


def test_dataclasses_lists_and_globals(device):
    def step(state, log):
        state.levels = state.levels * WEIGHTS
        state.time += state.levels[2]
        log[1] = state.time

    rg.jit(step, device=device)(state := State(np.ones(5), 1.0), log := [0.0, 0.0])
    assert (state.levels.tolist(), state.time, log) == (WEIGHTS.tolist(), 3.0, [0.0, 3.0])


def test_a_pullback_outlives_its_arguments_and_matrices_come_home(device):
    def f(x):
        return np.cumsum(x * x)

    x = checks.wiggle(11)
    _, pullback = rg.vjp(f, given := x.copy(), device=device)
    given[:], expected = 0, np.tril(np.ones((11, 11))) * 2 * x
    for _ in range(2):
        checks.agree(pullback(np.ones(11)), expected.sum(axis=0))
    checks.agree(pullback.batched(np.eye(11)), expected)
    checks.agree(rg.jacobian(f, mode="forward", device=device)(x), expected)
    checks.agree(rg.hessian(lambda x: np.sum(x**3), device=device)(x), np.diag(6 * x))


def test_nothing_leaks_with_or_without_a_failure(device):
    def walk(x, k):
        for _ in range(5):
            x = np.sin(x)
        return x[k]

    gradient, stream = rg.grad(walk, device=device), stream_on(driver_for(device, flatten(())))
    gc.collect()
    before = stream.bytes_in_use(), live_blocks()
    gradient(np.ones(9), 2)
    with pytest.raises(IndexError):
        gradient(np.ones(9), 20)
    gc.collect()
    assert (stream.bytes_in_use(), live_blocks()) == before


def test_calls_from_many_threads(device):
    gradient, inputs = rg.grad(stir, device=device), checks.wiggle((12, 5, 50))
    expected = 0.5 * np.cos(0.5 * inputs)
    with ThreadPoolExecutor(4) as pool:
        checks.agree(list(pool.map(gradient, inputs)), expected)
