"""A state that each trip makes anew: its shadows are not taped, and its values lie in slabs."""

import numpy as np
import pytest
from checks import Case, agree, check_gradient, check_hvp, check_lanes, wiggle

import retrograd as rg
from retrograd.optimize import slabs
from retrograd.runtime.memory import live_blocks


def stepped(u, steps):
    for _ in range(steps):
        u = np.sin(u) + 0.1 * np.roll(u, 1)
    return np.sum(u * u)


def shrinking(u, steps):
    total = 0.0
    for _ in range(steps):
        u = u[1:] * np.cos(u[:-1])
        total += u[0]
    return total + np.sum(u)


def growing(u, steps):
    for _ in range(steps):
        longer = np.empty(len(u) + 3)
        longer[:3], longer[3:] = u[0] * u[-1], np.sin(u)
        u = longer
    return np.sum(u * u)


def leapfrog(u, steps):
    before = 0.5 * u
    for _ in range(steps):
        before, u = u, np.sin(u) * before
    return np.sum(u + before)


def changed_in_the_next_trip(u, steps):
    u = u.copy()
    for _ in range(steps):
        new = np.sin(u)
        u[0] = 2.0 * u[1]
        u = new + 0.1 * u * u
    return np.sum(u * u)


def nested(u, steps):
    total = 0.0
    for k in range(3):
        for _ in range(steps - k):
            u = np.tanh(u) + 0.2 * u[::-1]
        total += u @ u
    return total


def ensemble(u, steps):
    total = 0.0
    for p in rg.prange(len(u)):
        total += stepped(u * u[p], steps)
    return total


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize(
    "f", [stepped, shrinking, growing, leapfrog, changed_in_the_next_trip, nested, ensemble]
)
def test_gradients_after_any_number_of_trips(f):
    for steps in 0, 1, 2, 7:
        check_gradient(Case(f, lambda steps=steps: (wiggle(11), steps), (0,)))


@pytest.mark.heavy
def test_lanes_and_second_derivatives():
    case = Case(shrinking, lambda: (wiggle(11), 4), (0,))
    check_lanes(case)
    check_hvp(case)


@pytest.mark.heavy
def test_the_tape_holds_only_the_states():
    assert rg.explain(rg.grad(stepped), wiggle(1000), 50).tape_bytes < 1.1 * 8 * 1000 * 50


def squared(u, steps):
    for _ in range(steps):
        u = u * u
    return np.sum(u)


@pytest.mark.heavy
@pytest.mark.parametrize("size", [0, 3, slabs.SLAB // 3, slabs.SLAB + 1])
def test_arrays_of_any_size_beside_a_slab(size):
    u, before = 1 + 0.01 * wiggle(size), live_blocks()
    agree(rg.grad(squared)(u, 5), 32 * u**31)
    assert live_blocks() <= before
