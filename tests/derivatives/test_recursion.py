"""Recursive functions, whose tapes share pools."""

import gc
import math
from dataclasses import dataclass

import numpy as np
import pytest
from checks import Case, agree, check_gradient, check_hvp, check_lanes, wiggle

import retrograd as rg
from retrograd.runtime.memory import live_blocks


def nested_loops(x, depth):
    """Its tapes are rectangular, ragged, growing, and absent on some paths."""
    if depth == 0:
        return math.sin(x[0] * x[1])
    level = x[depth]
    for i in range(depth):
        for j in range(len(x)):
            level = math.sin(level + x[j]) * x[i]
    if depth % 2:
        for i in range(len(x)):
            for j in range(i):
                level = math.cos(level * x[j])
    count = 0
    while count < 9 * depth:
        level, count = math.tanh(level + x[count % len(x)]), count + 1
    for _ in range(2):
        level *= nested_loops(x, depth - 1) + 1
    return level


def halves(x):
    """Each call has other arrays, and writes to them."""
    if len(x) == 1:
        x[0] = math.sin(x[0])
        return x.copy()
    left, right = halves(x[: len(x) // 2]), halves(x[len(x) // 2 :])
    merged = np.empty(len(x))
    for i in range(len(x)):
        x[i] *= left[i % len(left)]
        merged[i] = x[i] + right[i % len(right)] ** 2
    return merged


@dataclass
class Tally:
    total: float


def visit(tally, x, k):
    if k < len(x):
        tally.total = math.sin(tally.total * x[k])
        visit(tally, x, 2 * k + 1)
        tally.total += x[k]
        visit(tally, x, 2 * k + 2)


def through_a_record(x):
    tally = Tally(1.0)
    visit(tally, x, 0)
    return tally.total


def from_a_parallel_loop(x):
    total = 0.0
    for i in rg.prange(4):
        total += nested_loops(x, i)
    return total


def in_a_parallel_loop(x, depth):
    total = x[depth]
    for i in rg.prange(depth):
        total += math.sin(x[i] * in_a_parallel_loop(x, depth - 1))
    return total


PROGRAMS = {
    "nested loops": lambda x: nested_loops(x, 3),
    "halves": lambda x: halves(x).sum(),
    "through a record": through_a_record,
    "from a parallel loop": from_a_parallel_loop,
    "in a parallel loop": lambda x: in_a_parallel_loop(x, 3),
}


@pytest.mark.heavy
@pytest.mark.parametrize("name", PROGRAMS)
def test_against_differences(name):
    case = Case(PROGRAMS[name], lambda: (wiggle(7),), (0,))
    check_gradient(case)
    check_lanes(case)
    check_hvp(case)


@pytest.mark.heavy
def test_reverse_over_reverse():
    gradient = rg.grad(through_a_record)
    agree(rg.jacobian(gradient, mode="reverse")(wiggle(7)), rg.hessian(through_a_record)(wiggle(7)))


def test_the_blocks_of_a_tape_do_not_grow_with_the_calls():
    held = []
    gc.collect()  # what earlier tests have left must not be freed in between
    for n in (10, 1000):
        before = live_blocks()
        kept = rg.vjp(through_a_record, wiggle(n))
        held.append(live_blocks() - before)
        del kept
    assert held[0] == held[1]
