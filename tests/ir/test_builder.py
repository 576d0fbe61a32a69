"""What the builder merges and hoists, and what it must leave in place."""

from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.types import BOOL, F64, I64, Array


def test_invariant_work_leaves_a_loop_and_is_done_once():
    b = Builder([I64, F64])
    count, x = b.params
    b.for_loop(count, [x], lambda _, s: [b.add(b.mul(s, b.emit(ops.SIN, x)), b.emit(ops.SIN, x))])
    sine, loop = b.finish([]).ops
    assert sine.code is ops.SIN
    assert [op.code for op in loop.regions[0].ops] == [ops.MUL, ops.ADD]


def test_a_reshape_stays_behind_the_checks_that_make_it_true():
    b = Builder([Array(F64, (None,)), I64, BOOL])
    array, rows, fits = b.params

    def trip(counter):
        b.check(fits, ValueError, "cannot reshape")
        b.emit(ops.RESHAPE, array, rows, 3)

    b.for_loop(rows, [], trip)
    (loop,) = b.finish([]).ops
    assert [op.code for op in loop.regions[0].ops] == [ops.CHECK, ops.RESHAPE]
