"""How threaded loops and their reverses are run: each way is right, race-free, and chosen."""

import math
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import retrograd as rg
from retrograd import prange
from retrograd.ir import ops

PLAIN, PHASES, COPIES, ATOMIC = "", "two phases", "private copies", "atomic"
WAYS = {}


def wave(*shape):
    return np.sin(1.7 * np.arange(math.prod(shape)) + 0.4).reshape(shape)


def expect(way, *args):
    """The gradient by the first argument accumulates in this way."""

    def register(function):
        WAYS[function] = way, args
        return function

    return register


def launched_loops(program):
    launches = (op for op in program.walk() if op.code is ops.LAUNCH)
    loops = (op for launch in launches for op in launch.regions[0].walk() if op.code is ops.FOR)
    return [loop for loop in loops if loop.attr.prange]


def ways_used(program):
    reasons = " ".join(loop.attr.reason for loop in launched_loops(program))
    return " ".join(way for way in (PHASES, COPIES, ATOMIC) if way in reasons)


def differences(function, x, *rest):
    slopes = np.zeros_like(x)
    for at in np.ndindex(x.shape):
        step = np.zeros_like(x)
        step[at] = 1e-6
        slopes[at] = (function(x + step, *rest) - function(x - step, *rest)) / 2e-6
    return slopes


@expect(PLAIN, wave(20), 3, 17)
def elementwise(x, start, stop):
    total = 0.0
    for i in prange(start, stop):
        total += x[i] ** 3
    return total


@expect(PHASES, wave(30), 2)
def heat(x, steps):
    u, v = x.copy(), np.zeros_like(x)
    for _ in range(steps):
        for i in prange(2, len(u) - 2):
            v[i] = math.sin(u[i - 2] + u[i + 1]) * u[i]
        u, v = v, u
    return u[7] + u[15] * u[22]


@expect(PHASES, wave(14, 6))
def laplacian(u):
    total = 0.0
    for i in prange(u.shape[0] - 2, 0, -1):
        for j in range(1, u.shape[1] - 1):
            total += (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]) ** 2
    return total


@expect(COPIES, wave(9, 2))
def all_pairs(x):
    total = 0.0
    for i in prange(len(x)):
        for j in range(i):
            total += math.hypot(x[i, 0] - x[j, 0], x[i, 1] - x[j, 1])
    return total


@expect(COPIES, wave(12))
def periodic(x):
    total = 0.0
    for i in prange(len(x)):
        total += x[i - 1] * x[i] ** 2
    return total


@expect(COPIES, wave(3, 5), np.array([0, 4, 4, 2, -1, 0, 1]))
def gather_from_a_row(table, index):
    total = 0.0
    for row in range(table.shape[0]):
        for i in prange(len(index)):
            total += table[row, index[i]] ** 2 * i
    return total


@dataclass
class Tally:
    cells: np.ndarray
    total: float


def add_pairs(tally, x, i):
    if i > 0:
        tally.total += x[i] * i


@expect(COPIES, wave(9))
def fields(x):
    tallies = Tally(np.zeros(2), 1.0), Tally(np.zeros(2), 2.0)
    tally = tallies[int(x[0] > 0)]
    for i in prange(len(x)):
        tally.cells[i % 2] += x[i] ** 2
        add_pairs(tally, x, i)
    return tally.total * tally.cells[0] + tally.cells[1]


@expect(PLAIN, wave(6, 5))
def scratch_and_overwrite(x):
    x = x.copy()
    for i in prange(len(x)):
        scratch = x[i].copy()
        for j in range(x.shape[1]):
            scratch[j] = math.cos(scratch[j] * scratch[j - 1])
            x[i, j] = scratch[j] * x[i, j] ** 2
    return x[0, 1] + x[3, 4] * x[5, 2]


@expect(PLAIN, 2 + wave(7))
def uneven(x):
    x = x.copy()
    for i in prange(len(x)):
        while x[i] < 50:
            x[i] *= 1 + x[i]
    return x[0] + x[3] * x[6]


def tree_sum(x, start, stop):
    if stop - start == 1:
        return x[start] ** 2
    middle = (start + stop) // 2
    return tree_sum(x, start, middle) + tree_sum(x, middle, stop)


@expect(ATOMIC, wave(6))
def through_recursion(x):
    total = 0.0
    for i in prange(len(x)):
        total += math.sin(tree_sum(x, 0, i + 1))
    return total


@pytest.mark.parametrize("function", WAYS, ids=lambda function: function.__name__)
def test_gradients_accumulate_safely(function, eager, watched):
    way, args = WAYS[function]
    np.testing.assert_allclose(rg.grad(function)(*args), differences(function, *args), 1e-6, 1e-7)
    assert ways_used(watched.program) == way
    assert watched.widest > 1
    assert len(launched_loops(watched.program)) >= 1


@pytest.mark.parametrize("function", WAYS, ids=lambda function: function.__name__)
def test_gradients_on_real_threads(function, eager):
    way, args = WAYS[function]
    gradient = rg.grad(function)
    first = gradient(*args)
    np.testing.assert_allclose(first, differences(function, *args), 1e-6, 1e-7)
    if way != ATOMIC:
        assert all(np.array_equal(gradient(*args), first) for _ in range(20))


def test_a_small_loop_is_one_chunk_and_a_large_one_is_split(watched):
    def work(x, repeats):
        for i in prange(len(x)):
            for _ in range(repeats):
                x[i] = math.exp(math.sin(math.cos(math.tanh(x[i]))))

    rg.jit(work)(wave(8), 5)
    assert watched.widest == 1
    rg.jit(work)(wave(8), 100)
    assert watched.widest == 3


def test_copies_that_outweigh_the_loop_are_not_made(watched, monkeypatch):
    def deposit(index, out):
        for i in prange(len(index)):
            out[index[i]] += 1

    monkeypatch.setattr("retrograd.schedule.threads.chunks.LEAST_WORK", 1.0)
    rg.jit(deposit)(np.arange(60) % 5, np.zeros(5))
    assert watched.widest == 3
    rg.jit(deposit)(np.arange(60) % 5, np.zeros(5000))
    assert watched.widest == 1


def test_overlapping_sums_run_as_one_chunk(eager, watched):
    def deposit(a, b):
        for i in prange(len(a)):
            a[i] += 1
            b[i] += 2

    cells = np.zeros(9)
    rg.jit(deposit)(cells[:-1], cells[1:])
    assert cells.tolist() == [1, *[3] * 7, 2]
    assert watched.widest == 1


def test_strict_float_keeps_sums_in_order(eager, watched):
    def sums(x, out):
        total = 0.0
        for i in prange(len(x)):
            total += x[i]
        for i in prange(len(x)):
            out[0] += x[i]
        return total

    x, out = wave(40) * 10.0 ** (np.arange(40) % 17), np.zeros(1)
    assert rg.jit(sums, strict_float=True)(x, out) == out[0] == sums(x, np.zeros(1))
    assert not launched_loops(watched.program)


def test_the_reverse_of_a_product_is_serial(eager, watched):
    def product(x):
        total = 1.0
        for i in prange(len(x)):
            total *= x[i]
        return total

    x = np.array([2.0, 0.0, 3.0, 5.0, 7.0])
    assert rg.grad(product)(x).tolist() == [0, 210, 0, 0, 0]


def test_a_short_outer_loop_leaves_the_threads_to_the_inner_one(eager, watched):
    def fill(a):
        for k in prange(2):
            for i in prange(a.shape[1]):
                a[k, i] = i + k

    a = np.zeros((2, 9))
    rg.jit(fill)(a)
    assert a.tolist() == [list(range(9)), list(range(1, 10))]
    assert watched.widest == 3


def test_both_sweeps_of_a_stencil_are_independent_inner_loops(watched):
    rg.grad(laplacian)(wave(5, 6))
    inner = [op for loop in launched_loops(watched.program) for op in loop.regions[0].walk()]
    writing = [
        op
        for op in inner
        if op.code is ops.FOR
        and not op.attr.fallback
        and any(each.code is ops.ACCUMULATE for each in op.regions[0].ops)
    ]
    assert writing
    assert all(op.attr.independent for op in writing)


@pytest.mark.heavy
def test_ordinary_loops_need_no_z3():
    script = (
        "import runpy, sys, retrograd as rg\n"
        f"for function, (_, args) in runpy.run_path({__file__!r})['WAYS'].items():\n"
        "    rg.grad(function)(*args)\n"
        "assert 'z3' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
