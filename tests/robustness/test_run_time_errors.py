"""A failure in compiled code is Python's own exception, with its line, and leaks nothing."""

import gc
import inspect
import math
import sys

import numpy as np
import pytest

import retrograd as rg
from retrograd.runtime.memory import live_blocks

TRANSFORMS = {
    "jit": lambda f, *args: rg.jit(f)(*args),
    "grad": lambda f, *args: rg.value_and_grad(f)(*args)[0],
    "checkpoints": lambda f, *args: rg.value_and_grad(f, memory="100kB")(*args)[0],
    "vjp": lambda f, *args: rg.vjp(f, *args, argnums=0)[0],
    "jvp": lambda f, x, *rest: rg.jvp(f, (x, *rest), (x, *[None] * len(rest)))[0],
}
FAULTS = {
    1: (ZeroDivisionError, "scale = 7 //"),
    2: (AssertionError, "assert fault != 2"),
    3: (RecursionError, "return descend("),
    4: (MemoryError, "kept = np.ones("),
    5: (IndexError, "return scale *"),
    6: (UnboundLocalError, "return scale *"),
}


def descend(level, depth):
    if depth == 0:
        return level
    return descend(math.sin(level), depth - 1) * np.full(100, level)[depth % 100]


def hazardous(level, fault):
    kept = np.ones(2**50 if fault == 4 else 100)
    kept[3] = level
    if fault != 6:
        scale = 7 // int(fault - 1)
    assert fault != 2
    level = descend(level, -1 if fault == 3 else 2)
    return scale * level * kept[100 if fault == 5 else fault + 3]


def simulate(x, faults):
    u = x.copy()
    for _ in range(40):
        v = np.empty(len(u))
        for i in rg.prange(len(u)):
            v[i] = math.sin(u[i]) + 0.01 * hazardous(u[i], faults[i])
        u = v
    return u.sum()


@pytest.fixture
def threads():
    usual = rg.get_num_threads()
    yield rg.set_num_threads
    rg.set_num_threads(usual)


def line_of(text):
    lines = inspect.getsource(sys.modules[__name__]).splitlines()
    return next(k for k, line in enumerate(lines, 1) if line.strip().startswith(text))


@pytest.mark.heavy
@pytest.mark.parametrize("name", TRANSFORMS)
def test_on_any_thread(name, threads):
    run, x = TRANSFORMS[name], np.linspace(0.1, 1, 16)
    expected = simulate(x, np.zeros(16, int))
    gc.collect()
    blocks, references = live_blocks(), sys.getrefcount(x)
    for count in (1, 4):
        threads(count)
        for fault, (exception, text) in FAULTS.items():
            with pytest.raises(exception, match=f'.py", line {line_of(text)}\n') as caught:
                run(simulate, x, np.repeat([0, fault], 8))
            assert caught.type is exception
        assert run(simulate, x, np.zeros(16, int)) == pytest.approx(expected, rel=1e-12)
    del caught
    gc.collect()
    assert (live_blocks(), sys.getrefcount(x)) == (blocks, references)


def relax(x, state, sums, order):
    for _ in range(3):
        for i in range(len(order)):
            sums[0] += x[i]
            state[i] = math.sin(state[i] + x[i])
            sums[1] += state[order[i]]
            sums[2] = state[i]
    for i in range(len(x)):
        sums[0] += x[i]
        state[i] *= x[i]
        assert x[i] > 0
        sums[1] -= 1
    return state[0]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_arrays_hold_the_writes_made_so_far(name):
    rising, falling = np.linspace(1, 2, 50), np.linspace(1, -1, 50)
    for x, order, exception in (
        (rising, np.arange(50) + 20, IndexError),
        (rising, np.zeros(60, int), IndexError),
        (falling, np.arange(50), AssertionError),
    ):
        ours, theirs = ([np.ones(50), np.zeros(3)] for _ in range(2))
        with pytest.raises(exception):
            relax(x, *theirs, order)
        with pytest.raises(exception):
            TRANSFORMS[name](relax, x, *ours, order)
        np.testing.assert_allclose(np.concatenate(ours), np.concatenate(theirs), rtol=1e-12)


def test_what_is_passed_as_a_copy_is_left_as_it_was():
    state, sums = [1.0] * 5, np.zeros(3, np.dtype(float).newbyteorder())
    with pytest.raises(AssertionError):
        rg.grad(relax)(-np.ones(5), state, sums, np.arange(5))
    assert (state, sums.tolist()) == ([1.0] * 5, [0.0] * 3)


def test_a_tape_that_cannot_be_allocated():
    def orbit(x, steps):
        for _ in range(steps):
            x = math.sin(x)
        return x

    blocks = live_blocks()
    with pytest.raises(MemoryError, match=r"(?s)line \d+\n.*(range\(steps\)|math.sin)"):
        rg.grad(orbit, memory=2**62)(1.0, 2**50)
    assert live_blocks() <= blocks
