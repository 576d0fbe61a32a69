"""Small arrays end in registers, unless a copy could be told from the original."""

import numpy as np
import pytest
import small_vectors
import workloads
from checks import Case, agree, check_gradient, check_value, wiggle

import retrograd as rg
from retrograd.compiler.passes import BEFORE_RACE_CHECK
from retrograd.compiler.pipeline import Pipeline
from retrograd.frontend import translate
from retrograd.ir import ops
from retrograd.trees.flatten import flatten

GRAVITY = np.array([0.0, 0.1, -1.0])


def allocations_in_loops(function, *args):
    program = translate(function, flatten(args).kinds).program
    loops = [op for op in Pipeline().run(BEFORE_RACE_CHECK, program).walk() if op.code in ops.LOOPS]
    return {op for loop in loops for op in loop.regions[0].walk() if op.code is ops.ALLOC}


def rebound(x):
    total, moment = np.zeros(3), np.zeros((3, 3))
    for p in x:
        total = total + np.sin(p) * total.sum() + p
        moment = moment * 0.5 + np.outer(p, total)
    return np.sum(moment * total)


def rebound_and_updated(x):
    v = x[0].copy()
    for p in x:
        if p[0] > 0:
            v = np.array([v[1], -v[2], v[0]])
        v *= 0.9
        v += p * v + GRAVITY * p[1]
    return np.sum(v * v)


def starts_as_a_view(x):
    p, best = x[0], x[1]
    for k in range(len(x)):
        d = x[k] - p if k % 2 else x[k]
        p = p + 0.5 * d * d
        if p[0] > best[0]:
            best = p
    return np.sum(p * best)


def swapped(x):
    before, now = np.zeros(3), np.ones(3)
    while now[0] < 5:
        before[:] = now + np.abs(x[1] * before) + 1
        before, now = now, before
    return np.sum(now * before)


def uses_a_global(x):
    total = 0.0
    for p in x:
        pull = GRAVITY * p[0]
        total += np.sum(pull * pull)
    return total


def written_through_the_old_name(x):
    a, total = x[0] * 2, 0.0
    for p in x:
        b = a if p[0] > 0 else p * 3
        a[0] += p[1]
        total += b[0]
    return total


def written_through_the_new_name(x):
    for k in range(len(x)):
        row = x[k] if k % 2 else x[k] * 2
        row *= row[0]
    return np.sum(x)


def view_overwritten_later(x):
    last = np.zeros(3)
    for k in range(len(x)):
        if x[k, 0] > 0:
            last = x[k]
        x[k] += last * last
    x[:] = x[::-1]
    return np.sum(last) + np.sum(x)


def two_names_for_one_array(x):
    a, b = np.zeros(3), np.ones(3)
    for p in x:
        a += p * b
        a = b = b * 0.5 + a
    return np.sum(a * b)


def case_of(function):
    return Case(function, lambda: (wiggle((7, 3)),), (0,))


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize(
    "function", [rebound, rebound_and_updated, starts_as_a_view, swapped, uses_a_global]
)
def test_no_allocation(function):
    assert not allocations_in_loops(function, wiggle((7, 3)))
    check_gradient(case_of(function))


@pytest.mark.parametrize(
    "function",
    [
        written_through_the_old_name,
        written_through_the_new_name,
        view_overwritten_later,
        two_names_for_one_array,
    ],
)
def test_sharing_is_kept(function):
    check_value(case_of(function))


def test_a_global_may_change_its_length(monkeypatch):
    compiled, x = rg.jit(uses_a_global), wiggle((7, 3))
    for length in (3, 2, 6, 3):
        monkeypatch.setitem(globals(), "GRAVITY", np.arange(1.0, length + 1))
        agree(compiled(x), uses_a_global(x))


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("name", ["nbody", "mpm"])
def test_workloads_in_vector_form(name):
    vector, args = getattr(small_vectors, name), getattr(workloads, f"{name}_inputs")("tiny")
    assert not allocations_in_loops(vector, *args)
    agree(rg.jit(vector)(*args), getattr(workloads, name)(*args), 1e-10)
