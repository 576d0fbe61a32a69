"""Random parallel loops: races against enumeration, and lowered loops against serial ones."""

import operator
import random
import re
from ast import literal_eval
from dataclasses import astuple, dataclass
from itertools import combinations, product
from unittest.mock import patch

import numpy as np
from race_detector import run_watched

from fuzzing.samples import Sample, Unfit
from retrograd import RaceError
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.interpreter import interpret
from retrograd.ir.nodes import FALSE, TRUE, Program, const
from retrograd.ir.types import F64, I64, Array
from retrograd.races.check import RaceCheck
from retrograd.schedule.simd.gather import gather_stencils
from retrograd.schedule.simd.independence import mark_independent
from retrograd.schedule.threads import chunks, lower_parallel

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


def check_races(statements, rng):
    check = RaceCheck(build(statements))
    for _ in range(3):
        n, k = rng.randint(0, 9), rng.randint(-4, 6)
        if racing := conflicts(statements, n, k):
            try:
                check.decide(arguments(n, k))
            except RaceError as error:
                named = re.match(r"iterations (\d+) and (\d+)", str(error))
                assert tuple(map(int, named.groups())) in racing, "a false witness"
            else:
                raise AssertionError(f"a race was missed\nfor n={n}, k={k}")
        else:
            assert check.decide(arguments(n, k)).warnings == (), "undecided"


@patch.multiple(chunks, LEAST_WORK=1e-3, COPY_WORK=0.0)
def check_lowering(statements, rng):
    program = build(statements)
    lowered = mark_independent(gather_stencils(lower_parallel(program)))
    for _ in range(3):
        n, k = rng.randint(-1, 16), rng.randint(-4, 6)
        if not conflicts(statements, n, k):
            assert_same_outcome(program, lowered, n, k)


CHECKS = {
    "races": (check_races, ["load", "load", "store", "store", "add", "max"]),
    "lowering": (check_lowering, ["add"] * 6 + ["load", "store", "max"]),
}


def draw(seed):
    """Its source has a line for each statement."""
    check = "lowering" if seed % 2 else "races"
    statements = random_statements(random.Random(seed), CHECKS[check][1])
    return Sample(seed, "".join(f"{astuple(each)}\n" for each in statements), check)


def judge(sample):
    if sample.check not in CHECKS:
        raise Unfit
    statements = [Statement(*literal_eval(line)) for line in sample.source.splitlines()]
    CHECKS[sample.check][0](statements, random.Random(f"calls {sample.seed}"))
