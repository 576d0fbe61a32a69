"""Checkpoints through records, through calls and in nested loops."""

from dataclasses import dataclass

import numpy as np
import pytest
from checks import agree, wiggle

import retrograd as rg
from retrograd.optimize import inlining


@dataclass(frozen=True)
class Phase:
    q: np.ndarray
    p: np.ndarray


@dataclass
class Clocked:
    phase: Phase
    time: float


def advanced(s):
    q, p = s.phase.q, s.phase.p
    return Clocked(Phase(q + 0.02 * p, p - 0.02 * np.sin(q + s.time)), s.time + 0.001 * q[0])


def with_new_records(q):
    s = Clocked(Phase(q, 0 * q), 0.0)
    for _ in range(600):
        s = advanced(s)
    return np.sum(s.phase.q**2)


def relax(s, into):
    for i in range(len(s.q)):
        into.q[i] = s.q[i] + 0.02 * s.p[i]
        into.p[i] = s.p[i] - 0.02 * np.sin(s.q[i - 1])


def with_traded_records(q):
    now, later = Phase(q.copy(), 0 * q), Phase(0 * q, 0 * q)
    for _ in range(601):
        relax(now, later)
        now, later = later, now
    return np.sum(now.q**2)


def settle(s, steps):
    for _ in range(steps):
        relax(s, s)


def with_loops_in_calls(q):
    s = Phase(q.copy(), 0 * q)
    settle(s, 2 * len(q) * 7)
    settle(s, 5)
    return np.sum(s.q**2)


def with_epochs(q):
    weights, loss = q.copy(), 0.0
    for _ in range(6):
        u, k = np.cos(weights), 0
        while k < 500:
            u, k = u + 0.01 * np.sin(u * weights), k + 1
            loss += 1e-3 * u[0]
        weights -= 0.01 * u
    return loss + np.sum(weights**2)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "f", [with_new_records, with_epochs, with_traded_records, with_loops_in_calls]
)
def test_the_gradient_keeps_to_its_budget(f, monkeypatch):
    monkeypatch.setattr(inlining.inline_calls, "__defaults__", (-1,))
    q, budget = wiggle(40), 50_000
    assert rg.explain(f, q, argnums=0).tape_bytes > 3 * budget
    assert rg.explain(f, q, argnums=0, memory=budget).tape_bytes <= budget
    agree(rg.grad(f, memory=budget)(q), rg.grad(f)(q), 1e-9)


def recursive(q, depth):
    for _ in range(500):
        q = np.sin(q)
    return np.sum(q) + (recursive(q, depth - 1) if depth else 0.0)


def test_a_loop_without_checkpoints_says_why():
    with pytest.raises(
        MemoryError, match=r"reach.py:\d+ has no checkpoints: its function is recur"
    ):
        rg.grad(recursive, memory=20_000)(wiggle(40), 1)
