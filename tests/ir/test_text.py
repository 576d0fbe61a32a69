"""The text form reads back as the program that was printed."""

import math

import pytest
from fuzzing.ir.text import check_damaged, draw, judge, read_back
from pitfalls import loops, mutation, parallel, records

from retrograd.autodiff.reverse.driver import Taping, pull_back
from retrograd.frontend import translate
from retrograd.ir.builder import Builder
from retrograd.ir.interpreter import interpret
from retrograd.ir.nodes import Program, const
from retrograd.ir.parser import parse_program
from retrograd.ir.types import BOOL, F32, F64, I64, OPAQUE, Array, Layout, Record
from retrograd.trees.flatten import flatten

PROGRAMS = [
    loops.while_until_converged,
    loops.early_return_from_mutating_helper,
    mutation.overlapping_slice_shift,
    mutation.cholesky_in_place_on_view,
    parallel.prange_deposit_on_shared_cells,
    records.struct_fields_swapped_by_helper,
    records.recursion_returning_a_tuple,
]


@pytest.mark.parametrize("f", PROGRAMS)
def test_programs_and_their_derivatives_round_trip(f):
    flat = flatten(f.case.args())
    program = translate(f, flat.kinds).program
    value, *_ = interpret(read_back(program), *flat.leaves)
    assert value == pytest.approx(f(*f.case.args()), rel=1e-12)
    read_back(pull_back(program, [0], [0], 4, Taping(split=True)).program)


def test_awkward_constants_and_types_round_trip():
    rows = Array(F32.with_lanes(8), (None, 3), Layout.ROWS)
    constants = [
        *(const(x, F64) for x in (-0.0, math.inf, -math.inf, math.nan, 5e-324, 1e300, 0.1)),
        const(0.1, F32),
        const(-(2**63), I64),
        const(True, BOOL),
        *(const(0, type) for type in (rows, OPAQUE, Record((Array(rows, ()), Record(()))))),
    ]
    program = Program({"f": Builder([rows, rows]).finish(constants)}, "f", overlaps=((0, 1),))
    assert read_back(program).main.yields == tuple(constants)


@pytest.mark.parametrize(
    "body",
    [
        "{ yield(%0) }",
        "{ %0:f65 -> }",
        "{ frobnicate() }",
        "{ %0:f64 -> yield(%0",
        "{ } trailing",
        '{ check(; class("builtins", "len")) }',
        pytest.param("{ if(true:bool) " * 5000, id="deep regions"),
        pytest.param("{ %0:f64" + "[?]" * 5000 + " -> }", id="deep arrays"),
    ],
)
def test_bad_text_is_a_syntax_error(body):
    with pytest.raises(SyntaxError):
        parse_program(f"entry f function f {body}")


def test_attrs_that_are_not_finite_read_back():
    check_damaged("entry f function f { barrier(; (1e999, NaN, -Infinity)) }")


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_round_trip_and_their_damaged_text_fails_cleanly(seed):
    judge(draw(seed))
