"""The verifier refuses each way in which a pass could break the IR."""

from dataclasses import replace

import pytest

from retrograd.ir.parser import parse_program
from retrograd.ir.verifier import InvalidProgram, verify

SOUND = """
entry f
function g { %0:f64 -> yield(%0) }
function f { %0:f64[?], %1:i64, %2:bool ->
  %3:f64 = for(%1, false:bool, 0.0:f64; LoopInfo()) { %4:i64, %5:f64 ->
    %6:f64 = load(%0, %4)
    %7:f64 = add(%5, %6)
    yield(%7)
  }
  %8:f64 = if(%2; (<f64>)) { yield(%3) } { yield(1.0:f64) }
  %9:f64 = call(%8; Callee(name="g", results=(<f64>)))
  store(%0, %9, 0:i64)
  yield(%9)
}
"""


def test_a_sound_program_passes_until_its_values_are_defined_twice():
    program = parse_program(SOUND)
    verify(program)
    with pytest.raises(InvalidProgram, match="defined twice"):
        verify(replace(program, functions={**program.functions, "again": program.main}))


@pytest.mark.parametrize(
    ("sound", "broken", "message"),
    [
        ("yield(%9)", "yield(%6)", "not in scope"),
        ("add(%5, %6)", "add(%5, %3)", "not in scope"),
        ("add(%5, %6)", "add(%5, %4)", "operands differ"),
        ("add(%5, %6)", "add(%5)", "number of operands"),
        ("%6:f64", "%6:f32", r"expected \(f64\), got \(f32\)"),
        ("load(%0, %4)", "load(%0, %4, %4)", r"expected \(i64\)"),
        ("load(%0, %4)", "load(%5, %4)", "expected an array"),
        ("yield(%7)", "yield(%4)", r"expected \(f64\), got \(i64\)"),
        ("if(%2", "if(%1", r"expected \(bool\)"),
        ("{ yield(1.0:f64) }", "{ }", r"expected \(f64\), got \(\)"),
        ("{ yield(1.0:f64) }", "", "<if"),
        ('name="g"', 'name="h"', "no function h"),
        ("call(%8", "call(%1", r"expected \(f64\), got \(i64\)"),
        ("store(%0, %9", "store(%0, %1", r"expected \(f64\), got \(i64\)"),
    ],
)
def test_a_broken_program_is_refused(sound, broken, message):
    with pytest.raises(InvalidProgram, match=message):
        verify(parse_program(SOUND.replace(sound, broken)))
