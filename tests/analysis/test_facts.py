"""The prover's picture of a function is what the interpreter computes, overflow included."""

import random

import numpy as np
import pytest

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.integers.bridge import FunctionFacts, WatchedRegion
from retrograd.analysis.integers.meanings import type_bounds
from retrograd.analysis.integers.symbols import Source, about
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.interpreter import interpret
from retrograd.ir.nodes import Program, const
from retrograd.ir.types import BOOL, F64, I64, Array, Scalar

TYPES = [I64, I64, Scalar("i", 8), Scalar("u", 8), Scalar("i", 32), Scalar("u", 64)]
BINARY = "add sub mul floordiv mod min max and or xor shl shr".split()  # noqa: SIM905
VECTOR = Array(F64, (None,))


def random_number(rng, type):
    lowest, highest = type_bounds(type)
    near = rng.choice([lowest, highest, 0, 0]) + rng.randint(-9, 9)
    return min(max(near, lowest), highest)


def random_value(rng, b, values):
    x = rng.choice(values)
    y = b.coerce(rng.choice([*values, const(random_number(rng, x.type), x.type)]), x.type)
    match rng.randrange(8):
        case 0:
            return b.coerce(rng.choice([x, b.coerce(x, BOOL)]), rng.choice(TYPES))
        case 1:
            return b.emit(rng.choice([ops.NEG, ops.ABS, ops.NOT]), x)
        case 2:
            tests = [b.emit(code, x, y) for code in rng.sample([ops.LT, ops.LE, ops.EQ, ops.NE], 2)]
            return b.emit(ops.SELECT, b.emit(rng.choice([ops.AND, ops.OR, ops.XOR]), *tests), x, y)
    return b.emit(ops.BY_NAME[rng.choice(BINARY)], x, y)


@pytest.mark.parametrize("seed", range(100))
def test_symbols_agree_with_the_interpreter(seed):
    rng = random.Random(seed)
    b = Builder(rng.choices(TYPES, k=3))
    values = list(b.params)
    for _ in range(14):
        values.append(random_value(rng, b, values))
    body = b.finish(values)
    facts = FunctionFacts(body)
    for _ in range(6):
        args = [random_number(rng, param.type) for param in body.params]
        actual = dict(zip(values, map(int, interpret(Program({"f": body}, "f"), *args))))
        for value, number in actual.items():
            symbol = facts.symbol(value)
            assert symbol.bounds[0] <= number <= symbol.bounds[1]
            if all(leaf.value in actual for leaf in symbol.leaves):
                known = {leaf.name: actual[leaf.value] for leaf in symbol.leaves}
                assert symbol.expanded.evaluate(known) == number


def proved_checks(body, scope=None):
    facts = FunctionFacts(body, scope)
    checks = [op for op in body.walk() if op.code is ops.CHECK_INDEX]

    def is_proved(check):
        given = [c for guard in facts.dominators.guards_at(check) for c in facts.conditions(guard)]
        i, n = map(facts.symbol, check.args)
        return about([i, n], given).proves((i.expr >= 0) & (i.expr < n.expr), thorough=False)

    return list(map(is_proved, checks))


def check_index(b, index, array):
    b.emit_all(ops.CHECK_INDEX, index, b.dim(array, 0), attr=0)


@pytest.mark.parametrize("same_shape", [True, False])
def test_rotated_buffers_share_an_extent_only_if_they_all_have_it(same_shape):
    b = Builder([VECTOR, VECTOR, I64])
    u, other, steps = b.params

    def step(_, u, v):
        b.for_loop(b.sub(b.dim(u, 0), 2), (), lambda i: check_index(b, b.add(i, 2), v))
        return v, u

    b.for_loop(steps, [u, b.alloc(F64, b.shape(u)) if same_shape else other], step)
    assert proved_checks(b.finish([])) == [same_shape]


@pytest.mark.parametrize("guard_first", [True, False])
@pytest.mark.parametrize("limit", [4, 64])
def test_a_guard_tightens_a_definition_from_before_or_after_it(guard_first, limit):
    b = Builder([I64])
    (count,) = b.params
    array = b.alloc(F64, [9])
    early = None if guard_first else b.emit(ops.SHL, 1, count)
    b.check(b.emit(ops.LT, count, limit), ValueError, "")
    check_index(b, early or b.emit(ops.SHL, 1, count), array)
    assert proved_checks(b.finish([])) == [limit == 4]


def test_a_sum_that_may_overflow_proves_nothing():
    b = Builder([VECTOR, I64])
    array, k = b.params
    after = b.add(k, 1)
    guard = b.emit(ops.AND, b.emit(ops.LE, 0, k), b.emit(ops.LT, after, b.dim(array, 0)))
    b.if_else(guard, lambda: check_index(b, k, array))
    assert proved_checks(b.finish([])) == [False]


@pytest.mark.parametrize("overwritten", [True, False])
def test_two_loads_are_equal_only_from_memory_that_is_not_written(overwritten):
    b = Builder([Array(I64, (None,))])
    (table,) = b.params
    first = b.load(table, [0])
    if overwritten:
        b.store(table, const(7), [0])
    body = b.finish([first, b.load(table, [0])])
    facts = FunctionFacts(body, WatchedRegion(Aliases(Program({"f": body}, "f")), body))
    before, after = map(facts.symbol, body.yields)
    assert (before is after) != overwritten
    assert {leaf.source for leaf in after.leaves} == {Source.UNKNOWN}


def test_a_long_chain_does_not_exhaust_the_stack():
    b = Builder([I64])
    (value,) = b.params
    for _ in range(3000):
        value = b.emit(ops.MOD, b.mul(value, value), 1000)
    symbol = FunctionFacts(b.finish([value])).symbol(value)
    assert symbol.bounds == (0, 999)
    assert symbol.expanded.evaluate({leaf.name: np.int64(0) for leaf in symbol.leaves}) == 0
