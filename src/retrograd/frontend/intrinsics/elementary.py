"""The functions of `math` and NumPy's ufuncs that are an op or two."""

import ast
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from retrograd.frontend.core.conversions import as_float, cast, numpy_types
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import truth
from retrograd.frontend.core.values import Number, Object
from retrograd.frontend.objects.comparisons import compare
from retrograd.frontend.python.scalars.arithmetic import OPERATORS, Operator, apply_ufunc
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import OpCode, Value, const
from retrograd.ir.types import BOOL, F64, is_float
from retrograd.library.registry import emits

_IN_BOTH = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "sin", "cos", "tan"),
    *("asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("atan2", "copysign", "fmod"),
)
_ONLY_IN_MATH = ("erf", "erfc", "gamma", "lgamma")
_ONLY_IN_NUMPY = ("log", "hypot", "floor", "ceil", "trunc", "rint", "minimum", "maximum", "abs")

# What a ufunc does instead when NumPy runs it on integers or on truth values. None is nothing.
_ON_INTEGERS: dict[OpCode, OpCode | None] = {
    ops.FLOOR: None,
    ops.CEIL: None,
    ops.TRUNC: None,
    ops.MINIMUM: ops.MIN,
    ops.MAXIMUM: ops.MAX,
}
_ON_BOOLS = _ON_INTEGERS | {ops.MINIMUM: ops.AND, ops.MAXIMUM: ops.OR, ops.ABS: None}
_TESTS: dict[str, Callable[[Builder, Value], Value]] = {
    "isnan": lambda b, x: b.emit(ops.NE, x, x),
    "isinf": lambda b, x: b.emit(ops.EQ, b.emit(ops.ABS, x), math.inf),
    "isfinite": lambda b, x: b.emit(ops.LT, b.emit(ops.ABS, x), math.inf),
}
_COMPARISONS = {
    np.less: ast.Lt(),
    np.less_equal: ast.LtE(),
    np.greater: ast.Gt(),
    np.greater_equal: ast.GtE(),
    np.equal: ast.Eq(),
    np.not_equal: ast.NotEq(),
}


def _register(target: Any, arity: int, emit: Callable[..., Object]) -> None:
    def of_one(frame: Frame, x: Object, /) -> Object:
        return emit(frame, x)

    def of_two(frame: Frame, x: Object, y: Object, /) -> Object:
        return emit(frame, x, y)

    emits(target)(of_one if arity == 1 else of_two)


def _math_function(code: OpCode, frame: Frame, *operands: Object) -> Object:
    return Number(frame.b.emit(code, *(as_float(frame, operand) for operand in operands)))


def _ufunc(ufunc: np.ufunc, code: OpCode, frame: Frame, *operands: Object) -> Object:
    *types, result = numpy_types(frame, ufunc, *operands)
    values = [cast(frame, operand, type) for operand, type in zip(operands, types, strict=True)]
    if code is ops.FMOD and not is_float(result):
        return Number(_truncated_remainder(frame.b, *values), weak=False)
    substitutes = {} if is_float(result) else _ON_BOOLS if result == BOOL else _ON_INTEGERS
    chosen = substitutes.get(code, code)
    return Number(frame.b.emit(chosen, *values) if chosen else values[0], weak=False)


def _truncated_remainder(b: Builder, x: Value, y: Value) -> Value:
    floored = b.emit(ops.MOD, x, y)
    signs_differ = b.emit(ops.NE, b.emit(ops.LT, x, 0), b.emit(ops.LT, y, 0))
    overshoots = b.emit(ops.AND, signs_differ, b.emit(ops.NE, floored, 0))
    return b.emit(ops.SELECT, overshoots, b.sub(floored, y), floored)


def _operator(op: Operator, frame: Frame, x: Object, y: Object) -> Object:
    return apply_ufunc(frame, op, x, y)


def _test(name: str, weak: bool, frame: Frame, x: Object) -> Object:
    return Number(_TESTS[name](frame.b, as_float(frame, x)), weak)


def _comparison(op: ast.cmpop, frame: Frame, x: Object, y: Object) -> Object:
    return Number(compare(frame, op, x, y).value, weak=False)


def _logical(code: OpCode, frame: Frame, *operands: Object) -> Object:
    return Number(frame.b.emit(code, *(truth(frame, operand) for operand in operands)), weak=False)


def _register_tables() -> None:
    for name in (*_IN_BOTH, *_ONLY_IN_MATH):
        arity = getattr(np, name).nin if name in _IN_BOTH else 1
        _register(getattr(math, name), arity, partial(_math_function, ops.BY_NAME[name]))
    _register(math.fabs, 1, partial(_math_function, ops.ABS))

    ufuncs = {getattr(np, name): ops.BY_NAME[name] for name in (*_IN_BOTH, *_ONLY_IN_NUMPY)}
    ufuncs |= {np.fabs: ops.ABS, np.negative: ops.NEG, np.invert: ops.NOT}
    for ufunc, code in ufuncs.items():
        _register(ufunc, ufunc.nin, partial(_ufunc, ufunc, code))
    for op in OPERATORS.values():
        _register(op.ufunc, 2, partial(_operator, op))
    for name in _TESTS:
        _register(getattr(math, name), 1, partial(_test, name, True))
        _register(getattr(np, name), 1, partial(_test, name, False))
    for ufunc, relation in _COMPARISONS.items():
        _register(ufunc, 2, partial(_comparison, relation))
    for code in (ops.AND, ops.OR, ops.XOR, ops.NOT):
        ufunc = getattr(np, f"logical_{code.name}")
        _register(ufunc, ufunc.nin, partial(_logical, code))


_register_tables()


@emits(math.log)
def log(frame: Frame, x: Object, base: Object | None = None, /) -> Object:
    natural = frame.b.emit(ops.LOG, as_float(frame, x))
    if base is None:
        return Number(natural)
    return Number(frame.b.emit(ops.DIV, natural, frame.b.emit(ops.LOG, as_float(frame, base))))


@emits(math.pow)
def power(frame: Frame, x: Object, y: Object, /) -> Object:
    operands = Number(as_float(frame, x)), Number(as_float(frame, y))
    return Number(apply_ufunc(frame, OPERATORS[ast.Pow], *operands).value)


@emits(math.hypot)
def hypot(frame: Frame, *coordinates: Object) -> Object:
    values = [as_float(frame, each) for each in coordinates] or [const(0, F64)]
    if len(values) == 1:
        return Number(frame.b.emit(ops.ABS, values[0]))
    b = frame.b
    # The largest goes first, since a partial length of zero would have no second derivative.
    for k in range(2, len(values)):
        larger = b.emit(ops.LT, b.emit(ops.ABS, values[0]), b.emit(ops.ABS, values[k]))
        values[0], values[k] = (
            b.emit(ops.SELECT, larger, values[k], values[0]),
            b.emit(ops.SELECT, larger, values[0], values[k]),
        )
    return Number(reduce(partial(b.emit, ops.HYPOT), values))
