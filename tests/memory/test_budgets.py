"""Checkpointing gives the plain gradient, within the budget, and leaves the arguments alike."""

import copy
import math
import re
from dataclasses import dataclass

import numpy as np
import pytest
import workloads

import retrograd as rg
from retrograd.runtime.memory import live_blocks


def swapped(u, nu, steps):
    v = np.zeros_like(u)
    for _ in range(steps):
        for i in rg.prange(1, len(u) - 1):
            v[i] = u[i] + nu * math.tanh(u[i - 1] - 2 * u[i] + u[i + 1])
        u, v = v, u
    total = 0.0
    for level in u:
        total += level * level
    return total


def fresh_each_step(u, nu, steps):
    older = u.copy()
    for _ in range(steps):
        new = np.empty_like(u)
        for i in range(len(u)):
            new[i] = u[i] + nu * math.sin(u[i - 1] - older[i])
        older, u = u, new
    return u[0] * older[3]


def until_done(u, nu, steps):
    clock, total = 0.0, 0.0
    while clock < steps:
        for i in range(len(u)):
            u[i] += nu * math.cos(u[i - 1])
        total += u[2] * u[1]
        clock += 1.0 + 0.1 * math.sin(u[0])
    return total * clock


def recorded_and_then_cleared(u, nu, steps):
    history, weights = np.zeros(steps), np.full(len(u), nu)
    for t in range(steps):
        for i in range(len(u)):
            u[i] -= weights[i] * math.sin(u[i])
        history[t] += u[t % len(u)]
    weights[:] = 0.0
    history[3] = 1.0
    return history[3] * history[5] + history[steps - 1] + weights[0]


def two_long_loops(u, nu, steps):
    for _ in range(steps):
        for i in range(len(u)):
            u[i] += nu * math.cos(u[i - 1])
    y = u[0]
    for t in range(30 * steps):
        y += 0.001 * math.sin(y * u[t % len(u)])
    return y


def swapped_at_times(u, nu, steps):
    v = u.copy()
    for t in range(steps):
        for i in range(len(u)):
            u[i] += nu * math.sin(v[i] * u[i - 1])
        if t % 3 == 0:
            u, v = v, u
    return u[1] * v[2]


def longer_and_longer(u, nu, steps):
    for t in range(steps):
        for i in range(len(u) * t // steps):
            u[i] += nu * math.cos(u[i - 1])
    return u[0] + u[len(u) // 2]


@dataclass
class Fields:
    now: np.ndarray
    spare: np.ndarray


def in_a_dataclass(u, nu, steps):
    fields = Fields(u, np.zeros_like(u))
    for _ in range(steps):
        for i in range(len(u)):
            fields.spare[i] = fields.now[i] + nu * math.sin(fields.now[i - 1])
        fields.now, fields.spare = fields.spare, fields.now
    return fields.now[4]


def halves(u, nu, lo, hi):
    if hi - lo == 1:
        u[lo] += nu * math.cos(u[lo - 1])
    else:
        halves(u, nu, lo, (lo + hi) // 2)
        halves(u, nu, (lo + hi) // 2, hi)


def through_recursion(u, nu, steps):
    for _ in range(steps):
        halves(u, nu, 0, 8)
    return u[7]


def an_ensemble(u, nu, steps):
    total = 0.0
    for member in rg.prange(4):
        y = u[member]
        for _ in range(100 * steps):
            y += 0.01 * nu * math.cos(y)
        total += y * y
    return total


PROGRAMS = [
    swapped,
    fresh_each_step,
    until_done,
    recorded_and_then_cleared,
    two_long_loops,
    swapped_at_times,
    longer_and_longer,
    in_a_dataclass,
    through_recursion,
    an_ensemble,
]


def arguments(steps=401):
    return np.sin(np.arange(50.0)), 0.01, steps


@pytest.mark.heavy
@pytest.mark.parametrize("f", PROGRAMS)
def test_the_gradient_is_unchanged(f):
    budget, wrt = 12_000, (0, 1)
    plain, args = arguments(), arguments()
    want = rg.value_and_grad(f, wrt)(*plain)
    before = live_blocks()
    got = rg.value_and_grad(f, wrt, memory=budget)(*args)
    assert live_blocks() == before
    np.testing.assert_allclose(
        np.hstack([got[0], *got[1]]), np.hstack([want[0], *want[1]]), rtol=1e-9, atol=1e-13
    )
    np.testing.assert_allclose(args[0], plain[0], rtol=1e-12)
    report = rg.explain(f, *arguments(), argnums=wrt, memory=budget)
    assert any("checkpoints" in tape.reason for tape in report.tapes)
    assert 0 < report.tape_bytes <= budget


@pytest.mark.parametrize("steps", [0, 1, 2, 17, 64, 65, 1000])
@pytest.mark.parametrize("f", [swapped, until_done])
def test_any_length_under_a_tight_budget(f, steps):
    want = rg.grad(f)(*arguments(steps))
    np.testing.assert_allclose(
        rg.grad(f, memory=3000)(*arguments(steps)), want, rtol=1e-9, atol=1e-13
    )


@pytest.mark.heavy
def test_a_budget_too_small_for_one_step_says_what_is_needed():
    args = arguments()
    with pytest.raises(MemoryError, match=r"needs at least (\d+) bytes") as caught:
        rg.grad(swapped, memory=500)(*args)
    np.testing.assert_array_equal(args[0], arguments()[0])
    needed = int(re.search(r"at least (\d+)", str(caught.value))[1])
    got = rg.grad(swapped, memory=needed)(*args)
    np.testing.assert_allclose(got, rg.grad(swapped)(*arguments()), rtol=1e-9, atol=1e-13)


@pytest.mark.heavy
def test_pullbacks_and_hessian_products_keep_to_the_budget():
    plain, args = arguments(), arguments()
    value, want = rg.value_and_grad(swapped)(*plain)
    got, pullback = rg.vjp(swapped, *args, argnums=0, memory="12KB")
    np.testing.assert_array_equal(args[0], plain[0])
    args[0][:] = np.nan
    assert got == pytest.approx(value)
    np.testing.assert_allclose(pullback(2.0)[0], 2 * want, rtol=1e-9)
    np.testing.assert_allclose(
        pullback.batched(np.array([1.0, 3.0]))[0], [want, 3 * want], rtol=1e-9
    )
    vector = np.cos(np.arange(50.0))
    product = rg.hvp(swapped, arguments(), vector, memory="24KB")
    np.testing.assert_allclose(product, rg.hvp(swapped, arguments(), vector), rtol=1e-8)


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["wave", "cloth", "mpm"])
def test_workloads(name):
    f, args, wrt = (
        getattr(workloads, name),
        getattr(workloads, f"{name}_inputs")("tiny"),
        workloads.WRT[name],
    )
    budget = {"wave": 9_000, "cloth": 6_000, "mpm": 16_000}[name]
    assert rg.explain(f, *args, argnums=wrt).tape_bytes > budget
    got = rg.grad(f, wrt, memory=budget)(*copy.deepcopy(args))
    np.testing.assert_allclose(got[0], rg.grad(f, wrt)(*args)[0], rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("size", ["lots", "-1MB", "12 parsecs"])
def test_a_budget_must_be_a_size(size):
    with pytest.raises(ValueError, match="not a size"):
        rg.grad(swapped, memory=size)


def test_a_transform_inherits_its_functions_options():
    with pytest.raises(MemoryError):
        rg.grad(rg.jit(swapped, memory=500))(*arguments())
    assert rg.grad(rg.jit(swapped, memory=500), memory="1MB")(*arguments()).any()
