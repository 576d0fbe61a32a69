"""Branches that become selects, and loops split at their boundaries."""

import math

import numpy as np
import pytest
from checks import Case, agree, check_gradient, check_jvp, check_value, wiggle

import retrograd as rg


def upwind(u):
    v = u.copy()
    for i in rg.prange(1, len(u) - 1):
        if u[i] > 0:
            v[i] = math.sqrt(u[i]) * u[i - 1]
        elif u[i] < -0.5:
            v[i] = math.log(-u[i]) * u[i + 1]
        else:
            v[i] = 1.0
    return np.sum(v * v)


def guarded(u):
    total = 0.0
    for i in range(len(u)):
        total += u[i + 1] * u[i] if i + 1 < len(u) else u[0]
    return total


def in_place(u):
    u = u.copy()
    for i in range(1, len(u)):
        if u[i] > 0:
            u[i] = u[i - 1] * 0.5
        else:
            u[i] = u[i] * u[i - 1] + 0.3
    return np.sum(u * u)


def periodic(u):
    n, v = len(u), np.empty(len(u))
    for i in rg.prange(n):
        v[i] = u[(i - 1) % n] * u[(i + 2) % n] + u[i - 1] * u[min(i + 1, n - 1)] - u[max(i - 3, 0)]
    return np.sum(v**3)


@pytest.mark.heavy(keep=3)
@pytest.mark.parametrize("f", [upwind, guarded, in_place, periodic])
def test_values_and_derivatives(f):
    for size in (1, 2, 5, 23):
        case = Case(f, lambda size=size: (wiggle(size),), (0,))
        check_value(case)
        check_gradient(case)
    check_jvp(case)


@pytest.mark.heavy(keep=1)
@pytest.mark.optimised
@pytest.mark.parametrize(("f", "line"), [(upwind, 2), (periodic, 2)])
def test_both_sweeps_are_vectorised(f, line):
    report = rg.explain(rg.grad(f), wiggle(64))
    assert any(n.vectorised for n in report.loops if n.line == f.__code__.co_firstlineno + line)
    assert "bool[?] = alloc" not in report.ir


def test_a_failed_check_names_the_arm_that_ran():
    def fill(u, v):
        for i in range(len(u)):
            if u[i] > 0:
                v[i] = u[i]
            else:
                v[i] = -u[i]

    for last, line in (1.0, 3), (-1.0, 5):
        v = np.zeros(2)
        with pytest.raises(IndexError, match=f"line {fill.__code__.co_firstlineno + line}"):
            rg.jit(fill)(np.array([1.0, -2.0, last]), v)
        assert v.tolist() == [1, 2]


def test_any_shift_and_any_modulus():
    def shifted(u, count, shift, n):
        total = 0.0
        for i in range(count):
            total += (i + 1) * u[(i + shift) % n] - u[(shift - i) % n] ** 2
        return total

    u, compiled = wiggle(9), rg.jit(shifted)
    for count in (-1, 0, 5, 30):
        for shift in (0, 1, -1, 8, -20, 2**62, -(2**62)):
            for n in (1, 7, 9, -4):
                agree(compiled(u, count, shift, n), shifted(u, count, shift, n))
