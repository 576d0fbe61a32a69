"""Each simplification happens where it is legal, and not where it would change a result."""

import copy
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from checks import agree, wiggle

from retrograd.compiler.passes import BEFORE_DERIVATIVES, BEFORE_RACE_CHECK, PROVING
from retrograd.compiler.pipeline import Pipeline
from retrograd.frontend import translate
from retrograd.ir import ops
from retrograd.ir.interpreter import interpret
from retrograd.trees.flatten import flatten


def simplified(f, *args, **options):
    """The program after the passes, once it has been seen to mean what `f` does."""
    plain = copy.deepcopy(args)
    flat = flatten(args)
    program = translate(f, flat.kinds, **options).program
    program = Pipeline().run([*BEFORE_RACE_CHECK, *PROVING, *BEFORE_DERIVATIVES], program)
    agree(interpret(program, *flat.leaves)[0], f(*plain))
    agree(args, plain)
    return program


def census(region):
    return Counter(op.code.name for op in region.walk())


def loop_body(program):
    return next(op for op in program.walk() if op.code in ops.LOOPS).regions[0]


@dataclass
class Pair:
    first: np.ndarray
    second: np.ndarray


def test_small_arrays_and_their_loops_become_registers():
    def f(a):
        v = np.zeros(3)
        for k in range(3):
            v[k] += a * k
        return v[1] * v[2]

    assert census(simplified(f, 1.5).main).keys() <= {"add", "mul", "fma"}


def test_an_update_in_place_is_an_accumulation():
    def f(x, i, j):
        x[i] = x[i] - x[j] + 2.0
        return 0.0

    assert census(simplified(f, wiggle(5), 1, 2).main)["store"] == 0


def test_an_update_of_a_value_that_has_since_been_overwritten_is_not():
    def f(x, i, j):
        old = x[i]
        x[j] = 7.0
        x[i] = old + 2.0
        return 0.0

    assert census(simplified(f, wiggle(5), 1, 1).main)["accumulate"] == 0


def test_a_stored_value_is_forwarded_past_a_swapped_buffer_but_not_past_an_alias():
    def swapped(x, y, n):
        total = 0.0
        for i in range(n):
            x[0] = i
            y[0] = -1.0
            total += x[0]
            x, y = y, x
        return total

    def merging(x, y, n):
        total = 0.0
        for i in range(n):
            x[0] = i
            y[0] = -1.0
            total += x[0]
            x = y
        return total

    assert census(simplified(swapped, wiggle(2), wiggle(2), 6).main)["load"] == 0
    assert census(simplified(merging, wiggle(2), wiggle(2), 6).main)["load"] == 1


def test_work_that_nothing_reads_is_dropped():
    def f(x):
        unread = np.empty(len(x))
        for i in range(len(x)):
            unread[i] = math.exp(x[i])
        return x[0]

    assert not census(simplified(f, wiggle(5)).main).keys() & {"exp", "store"}


def test_a_store_that_an_error_would_show_is_kept():
    def f(x, i):
        x[0] = 1.0
        x[0] = x[i] + 1.0
        return 0.0

    x = np.zeros(5)
    with pytest.raises(IndexError):
        interpret(simplified(f, wiggle(5), 2), x, 9)
    assert x[0] == 1


def test_an_invariant_load_leaves_its_loop_unless_the_loop_may_write_it():
    def reading(x, k):
        total = 0.0
        for i in range(len(x)):
            total += x[k] * i
        return total

    def writing(x, k):
        for i in range(len(x)):
            x[i] = x[k] * i
        return 0.0

    assert census(loop_body(simplified(reading, wiggle(6), 2)))["load"] == 0
    assert census(loop_body(simplified(writing, wiggle(6), 2)))["load"] == 1


def test_a_field_is_loaded_once_before_a_loop_that_does_not_repoint_it():
    def f(x, y, flip):
        pair = Pair(x, y) if flip else Pair(y, x)
        for i in range(len(x)):
            pair.first[i] = 1.0
        return 0.0

    assert census(loop_body(simplified(f, wiggle(6), wiggle(6), True)))["load"] == 0


def test_a_product_fuses_only_where_nothing_sees_it_rounded():
    def once(a, b):
        return a * b + a

    def twice(a, b):
        product = a * b
        return (product + a) / product

    assert census(simplified(once, 0.1, 0.3).main)["fma"] == 1
    assert census(simplified(once, 0.1, 0.3, strict_float=True).main)["fma"] == 0
    assert census(simplified(twice, 0.1, 0.3).main)["fma"] == 0


def test_only_a_sum_that_its_loop_does_not_read_may_be_reordered():
    def f(x):
        total = running = 0.0
        for i in range(len(x)):
            total += x[i]
            running += x[i]
            x[i] = running
        return total

    sums = [op.attr for op in loop_body(simplified(f, wiggle(6))).ops if op.code is ops.ADD]
    assert sums == [ops.Rounding.REORDER, None]


def test_recursive_functions_stay_functions_and_small_ones_do_not():
    def double(a):
        return a + a

    def f(a, depth):
        return f(double(a), depth - 1) + a if depth > 0 else a

    calls = {op.attr.name for op in simplified(f, 1.5, 3).walk() if op.code is ops.CALL}
    assert len(calls) == 1 and "double" not in calls.pop()
