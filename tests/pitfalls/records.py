"""Dataclasses and tuples, with fields that are assigned and repointed."""

import math
from dataclasses import dataclass

import numpy as np
from checks import case
from pitfalls.inputs import vec


@dataclass
class Body:
    pos: float
    vel: float


@dataclass
class Wave:
    now: np.ndarray
    before: np.ndarray


def kick(body, stiffness, dt):
    body.vel -= dt * stiffness * math.sin(body.pos)
    body.pos += dt * body.vel


@case(args=lambda: (0.9, 2.0, 5), wrt=(0, 1))
def scalar_fields_mutated(start, stiffness, steps):
    """Stores to a struct's float fields, made in a helper, drop out of the gradient."""
    body = Body(0.0, 0.1)
    body.pos = start
    for t in range(steps):
        kick(body, stiffness, 0.2)
    return body.pos * body.vel


def leapfrog(w, c):
    for i in range(1, len(w.now) - 1):
        w.before[i] = (
            2.0 * w.now[i] - w.before[i] + c * (w.now[i - 1] - 2.0 * w.now[i] + w.now[i + 1])
        )
    w.now, w.before = w.before, w.now


@case(args=lambda: (vec(5), 0.3, 3), wrt=(0, 1))
def struct_fields_swapped_by_helper(u, c, steps):
    """A helper exchanges a struct's array fields, then the caller exchanges whole structs."""
    a = Wave(u, np.zeros_like(u))
    b = Wave(np.ones(5), u.copy())
    for t in range(steps):
        leapfrog(a, c)
        a, b = b, a
    return a.now[2] * b.now[1] + b.before[3] * u[2]


def merge_moments(x, lo, hi):
    if hi - lo == 1:
        return x[lo], x[lo] * x[lo]
    mid = (lo + hi) // 2
    s1, q1 = merge_moments(x, lo, mid)
    s2, q2 = merge_moments(x, mid, hi)
    return s1 + s2, q1 * q2 + s1 * s2


@case(args=lambda: (vec(7),), wrt=(0,))
def recursion_returning_a_tuple(x):
    """Each level of a two-way recursion needs its own copy of a multi-value result."""
    s, q = merge_moments(x, 0, len(x))
    return s * q


@dataclass
class Buffers:
    live: np.ndarray
    spare: np.ndarray


@case(args=lambda: (Buffers(np.ones(1), np.zeros(1)), 1.1, 4), wrt=(1,), expect=(4 * 1.1**3,))
def store_through_reloaded_field(box, rate, steps):
    """A store goes through either of two loads of a field that is later repointed."""
    for step in range(steps):
        target = box.live
        amount = target[0]
        if step % 2 == 1:
            box.live, box.spare = box.spare, target
            target = box.live
        target[0] = rate * amount
    return box.live[0]


def reallocate(box):
    box.live = box.live.copy()


@case(args=lambda: (Buffers(np.ones(1), np.zeros(1)), 1.1, 6), wrt=(1,), expect=(6 * 1.1**5,))
def store_through_reallocated_field(box, rate, steps):
    """As above, with a helper that replaces the buffer by a fresh copy."""
    for step in range(steps):
        target = box.live
        amount = target[0]
        if step % 2 == 1:
            reallocate(box)
            target = box.live
        target[0] = rate * amount
    return box.live[0]
