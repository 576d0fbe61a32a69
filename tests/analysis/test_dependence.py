"""Whether the trips of a loop commute, through every kind of second name for one memory."""

import pytest

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.loops import Dependence
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Program, const
from retrograd.ir.types import F64, I64, Array

GRID = Array(F64, (None, 4))
ROW = Array(F64, (4,))
ONE = const(1, F64)


def commutes(body, overlaps=(), **functions):
    """`body(b, i, grid, other)` is one trip over the rows of `grid`."""
    b = Builder([GRID, GRID])
    b.for_loop(b.dim(b.params[0], 0), (), lambda i: body(b, i, *b.params))
    program = Program({"main": b.finish([]), **functions}, "main", overlaps)
    return Dependence(program, Aliases(program)).trips_commute(program.main.ops[-1])


@pytest.mark.parametrize(("operator", "expected"), [("add", True), ("max", False)])
def test_only_accumulations_with_one_operator_commute(operator, expected):
    def body(b, i, grid, other):
        b.accumulate(grid, ONE, [0, 0])
        b.emit_all(ops.ACCUMULATE, grid, ONE, i, 0, attr=ops.Accumulation(operator))

    assert commutes(body) == expected


@pytest.mark.parametrize(("overlaps", "expected"), [((), True), (((0, 1),), False)])
def test_arguments_that_overlap_do_not_commute(overlaps, expected):
    def body(b, i, grid, other):
        b.store(grid, b.load(other, [i, 0]), [i, 0])

    assert commutes(body, overlaps) == expected


@pytest.mark.parametrize(("offset", "expected"), [(0, True), (3, True), (4, False), (5, True)])
def test_a_reshaped_array_is_compared_with_its_source(offset, expected):
    def body(b, i, grid, other):
        flat = b.emit(ops.RESHAPE, grid, b.mul(b.dim(grid, 0), 4))
        b.store(grid, b.load(flat, [b.add(b.mul(i, 4), offset)]), [i, 0])

    assert commutes(body) == expected


@pytest.mark.parametrize("own_row", [True, False])
def test_a_callee_is_seen_through_its_operands(own_row):
    callee = Builder([ROW, I64])
    callee.store(callee.params[0], ONE, [callee.params[1]])

    def body(b, i, grid, other):
        b.call("fill", [b.emit(ops.PICK, grid, i if own_row else 0, attr=0), const(2)], [])

    assert commutes(body, fill=callee.finish([])) == own_row


def test_memory_made_in_a_trip_is_its_own():
    def body(b, i, grid, other):
        b.store(b.alloc(F64, [8]), ONE, [0])

    assert commutes(body)


def test_a_view_from_an_earlier_inner_trip_keeps_its_old_index():
    def body(b, i, grid, other):
        def inner(j, row):
            b.if_else(b.emit(ops.EQ, j, i), lambda: b.store(row, ONE, [0]))
            return [b.emit(ops.PICK, grid, j, attr=0)]

        b.for_loop(b.dim(grid, 0), [b.emit(ops.PICK, grid, i, attr=0)], inner)

    assert not commutes(body)  # trips 0 and 1 both store to row 0
