"""Random loops: the race check against enumeration, and lowered loops against serial ones."""

import operator
import random
import re
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pytest
from race_detector import run_watched

from retrograd import RaceError
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.interpreter import interpret
from retrograd.ir.nodes import FALSE, TRUE, Program, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F64, I64, Array
from retrograd.parallel.gather import gather_stencils
from retrograd.parallel.independence import mark_independent
from retrograd.parallel.lowering import lower_parallel
from retrograd.parallel.races import RaceCheck

EXTENT = 96  # beyond any index below
SHAPES = [(EXTENT,), (EXTENT, 2)]
INNER_TRIPS = 2
PYTHON = {"min": min, "max": max}


@dataclass
class Statement:
    kind: str
    array: int
    indices: list
    guard: tuple | None
    nested: bool


def evaluate(formula, names):
    if not isinstance(formula, tuple):
        return names.get(formula, formula)
    name, *operands = formula
    function = PYTHON.get(name) or getattr(operator, name)
    return function(*(evaluate(each, names) for each in operands))


def emit(b, formula, names):
    if not isinstance(formula, tuple):
        return names[formula] if isinstance(formula, str) else const(formula)
    return b.emit(ops.BY_NAME[formula[0]], *(emit(b, each, names) for each in formula[1:]))


def random_index(rng, nested):
    step = rng.randint(-2, 2)
    inner = "j" if nested else 1
    return rng.choice(
        [
            *["i", ("add", "i", step + 2), ("add", "i", step)] * 3,
            ("add", ("add", "i", "k"), step),
            ("sub", "n", ("add", "i", step)),
            ("add", ("mul", "i", 2), inner),
            ("add", ("mul", "i", "k"), inner),
            ("mod", ("add", "i", "k"), 5),
            ("floordiv", "i", 2),
            ("min", "i", "k"),
            ("xor", "i", 1),
            inner,
            "k",
        ]
    )


def random_statements(rng, kinds):
    statements = []
    for _ in range(rng.randint(1, 4)):
        array, nested = rng.randrange(2), rng.random() < 0.3
        column = rng.choice([0, 1, -1, ("mod", "i", 2), "j" if nested else 0])
        indices = [random_index(rng, nested), column][: len(SHAPES[array])]
        guard = rng.choice([None] * 6 + [("lt", "i", "k"), ("eq", ("mod", "i", 2), 0)])
        statements.append(Statement(rng.choice(kinds), array, indices, guard, nested))
    return statements


def build(statements, parallel=True):
    """The loop `for i in prange(n)`, which also sums all that it loads."""
    b = Builder([I64, I64, *(Array(F64, (None,) * len(shape)) for shape in SHAPES)])
    n, k, *arrays = b.params

    def access(statement, names, total):
        array, at = arrays[statement.array], []
        for axis, formula in enumerate(statement.indices):
            index, extent = emit(b, formula, names), b.dim(array, axis)
            b.emit_all(ops.CHECK_INDEX, index, extent, attr=axis)
            at.append(b.emit(ops.WRAP, index, extent))
        value = b.coerce(b.add(names["i"], statements.index(statement) + 1), F64)
        if statement.kind == "load":
            return [b.emit(ops.ADD, total, b.load(array, at), attr=ops.Rounding.REORDER)]
        if statement.kind == "store":
            b.store(array, value, at)
        else:
            b.emit_all(ops.ACCUMULATE, array, value, *at, attr=ops.Accumulation(statement.kind))
        return [total]

    def guarded(statement, names, total):
        test = emit(b, statement.guard, names) if statement.guard else TRUE
        return b.if_else(test, lambda: access(statement, names, total), lambda: [total])

    def run(statement, names, total):
        if not statement.nested:
            return guarded(statement, names, total)
        return b.for_loop(
            INNER_TRIPS, [total], lambda j, t: guarded(statement, names | {"j": j}, t)
        )

    def trip(i, total):
        for statement in statements:
            (total,) = run(statement, {"i": i, "n": n, "k": k}, total)
        return [total]

    threaded, info = TRUE if parallel else FALSE, ops.LoopInfo(prange=parallel)
    total = b.for_loop(n, [const(1, F64)], trip, threaded, info)
    return Program({"main": b.finish(total)}, "main")


def conflicts(statements, n, k):
    """The pairs of trips that conflict, by enumeration."""
    touches = []
    for i, each, j in product(range(n), statements, range(INNER_TRIPS)):
        names = {"i": i, "j": j, "n": n, "k": k}
        if each.guard is None or evaluate(each.guard, names):
            indices = (evaluate(index, names) for index in each.indices)
            element = each.array, *map(operator.mod, indices, SHAPES[each.array])
            touches.append((i, each.kind, element))
    return {
        (i, other)
        for (i, kind, element), (other, other_kind, same) in combinations(touches, 2)
        if i != other and element == same and (kind != other_kind or kind == "store")
    }


def arguments(n, k):
    return n, k, *(np.arange(float(np.prod(shape))).reshape(shape) % 7 for shape in SHAPES)


def assert_same_outcome(program, changed, n, k):
    expected, actual = arguments(n, k), arguments(n, k)
    assert run_watched(changed, *actual)[0] == interpret(program, *expected)
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("seed", range(40))
def test_a_race_is_reported_exactly_when_there_is_one(seed):
    rng = random.Random(seed)
    statements = random_statements(rng, ["load", "load", "store", "store", "add", "max"])
    check = RaceCheck(build(statements))
    for _ in range(3):
        n, k = rng.randint(0, 9), rng.randint(-4, 6)
        if racing := conflicts(statements, n, k):
            with pytest.raises(RaceError) as error:
                check.decide(arguments(n, k))
            named = re.match(r"iterations (\d+) and (\d+)", str(error.value))
            assert tuple(map(int, named.groups())) in racing
        else:
            assert check.decide(arguments(n, k)).warnings == ()


@pytest.mark.parametrize("seed", range(50))
def test_lowered_loops_match_serial_ones_and_never_race(seed, eager):
    rng = random.Random(seed)
    statements = random_statements(rng, ["add"] * 6 + ["load", "store", "max"])
    program = build(statements)
    lowered = mark_independent(gather_stencils(lower_parallel(program)))
    for _ in range(3):
        n, k = rng.randint(-1, 16), rng.randint(-4, 6)
        if not conflicts(statements, n, k):
            assert_same_outcome(program, lowered, n, k)


@pytest.mark.parametrize("seed", range(40))
def test_gathered_stencils_match_scattered_ones(seed):
    rng = random.Random(seed)
    row = rng.choice(["i", ("sub", 40, "i")])
    statements = [
        Statement(kind, 0, [("add", row, rng.randint(0, 4))], None, nested=False)
        for kind in rng.choices(["add"] * 8 + ["load", "max"], k=4)
    ]
    program = without_checks(build(statements, parallel=False))
    gathered = mark_independent(gather_stencils(program))
    if all(each.kind == "add" for each in statements):
        (loop,) = (op for op in gathered.main.ops if op.code is ops.FOR)
        assert loop.attr.independent
    for n in (0, 1, 2, 9):
        assert_same_outcome(program, gathered, n, 0)


def without_checks(program):
    """For programs whose indices are all in range and not negative."""

    class Unchecked(Rewriter):
        def rewrite(self, op):
            if op.code is ops.WRAP:
                return [self[op.args[0]]]
            return () if op.code is ops.CHECK_INDEX else self.copy(op)

    return program.map(Unchecked().function)
