"""Every op's partials against differences, in both modes and to the third order."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from retrograd.autodiff.nested import Step
from retrograd.compiler.pipeline import Pipeline
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.interpreter import interpret
from retrograd.ir.nodes import Program, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F64, is_float

NOT_A_SLOPE = {"stop_gradient"}

# Where to try the ops that are not smooth at all of the usual points.
USUAL_POINTS = [(0.37, 0.81, -0.6), (-0.62, 0.23, 1.4), (0.55, -1.3, 0.2)]
POINTS = {
    **{name: [(0.37,), (2.6,)] for name in ("sqrt", "log", "log2", "log10")},
    "acosh": [(1.4,), (3.0,)],
    "pow": [(0.37, 0.81), (1.7, -1.3), (2.0, 1.0), (0.8, 0.0)],
    **{name: [(0.0,), (0.37,), (-0.62,)] for name in ("tanh", "asinh", "atan", "erf", "expm1")},
    **{name: [*USUAL_POINTS, (0.0, 0.7), (0.7, 0.0)] for name in ("mul", "scale", "absorb")},
}


def float_arity(code):
    """How many floats the op takes to give a float; None if it does no such thing."""
    for arity in (1, 2, 3):
        try:
            (result,) = code.infer((Value(F64),) * arity, F64)
        except TypeError:
            continue
        return arity if is_float(result) else None
    return None


FLOAT_OPS = {
    name: arity
    for name, code in ops.BY_NAME.items()
    if "." not in name  # SciPy's functions are checked on their own domains, in tests/library
    and code.elementwise
    and (arity := 2 if code is ops.SELECT else float_arity(code))
}


def program_of(name):
    b = Builder([F64] * FLOAT_OPS[name])
    code, operands = ops.BY_NAME[name], b.params
    if code is ops.SELECT:
        operands = (b.emit(ops.LT, 0, b.params[0]), *operands)
    result = b.emit(code, *operands, attr=F64 if code is ops.CONVERT else None)
    return Program({"f": b.finish([result])}, "f")


def slope_of(program, position, reverse):
    """A program with the same parameters that gives one partial derivative."""
    derived = Pipeline().differentiate(program, Step(reverse, (position,), (0,))).program
    b = Builder(param.type for param in program.main.params)
    results = Rewriter(b).inline(derived.main, [*b.params, const(1.0, F64)])
    return replace(program, functions={"f": b.finish(results[-1:])})


def difference(program, point, position, step=1e-5):
    offset = step * np.eye(len(point))[position]
    (above,), (below,) = (interpret(program, *(point + sign * offset)) for sign in (1, -1))
    return (above - below) / (2 * step)


def test_every_float_op_has_partials():
    lacking = {name for name in FLOAT_OPS if ops.BY_NAME[name].partials is None}
    assert not lacking
    assert {"add", "fma", "sin", "select", "convert"} <= FLOAT_OPS.keys()


@pytest.mark.heavy(keep=30)
@pytest.mark.parametrize("name", sorted(FLOAT_OPS.keys() - NOT_A_SLOPE))
def test_partials_match_differences(name):
    arity = FLOAT_OPS[name]
    points = [np.array(point[:arity]) for point in POINTS.get(name, USUAL_POINTS)]
    programs = [program_of(name)]
    for modes in ((False, True), (False, True), (False,)):
        derived = []
        for program, position, reverse in itertools.product(programs, range(arity), modes):
            derived.append(slope := slope_of(program, position, reverse))
            for point in points:
                want = difference(program, point, position)
                assert interpret(slope, *point)[0] == pytest.approx(want, rel=1e-6, abs=1e-7)
        programs = derived


@pytest.mark.parametrize("reverse", [False, True])
def test_stop_gradient_is_flat(reverse):
    assert interpret(slope_of(program_of("stop_gradient"), 0, reverse), 0.4) == (0,)
