"""Random loops: the race check against enumeration, and lowered loops against serial ones."""

import random

import pytest
from fuzzing.ir.parallel_loops import Statement, assert_same_outcome, build, draw, judge

from retrograd.ir import ops
from retrograd.ir.rewriter import Rewriter
from retrograd.schedule.simd.gather import gather_stencils
from retrograd.schedule.simd.independence import mark_independent


@pytest.mark.heavy(keep=25)
@pytest.mark.parametrize("seed", range(90))
def test_races_are_found_exactly_and_lowered_loops_have_none(seed):
    judge(draw(seed))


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
