"""Conversions between numbers, rounding, and the builtins of arithmetic."""

import ast
import math
from functools import partial

import numpy as np

from retrograd.frontend.arrays.lazy import is_array
from retrograd.frontend.core.conversions import as_dtype, as_float, as_number, cast, checked_cast
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import truth
from retrograd.frontend.core.values import Number, Object, literal, python_constant, tuple_of
from retrograd.frontend.python.attributes import call_special
from retrograd.frontend.python.calls import call_lazily
from retrograd.frontend.python.scalars.arithmetic import OPERATORS, binary
from retrograd.ir import ops
from retrograd.ir.nodes import OpCode, Value
from retrograd.ir.types import BOOL, F64, I64, Scalar, is_float
from retrograd.library.registry import Arrays, emits
from retrograd.trees.kinds import NONE, Static

_ZERO = literal(0)
_MOST_DIGITS = 22  # greater powers of ten are not exact floats


def _to_integer(code: OpCode | None, frame: Frame, x: Object = _ZERO, /) -> Object:
    number = as_number(frame, x)
    value = frame.b.emit(code, number.value) if code and is_float(number.type) else number.value
    return Number(checked_cast(frame, value, I64))


def _to_numpy(type: Scalar, frame: Frame, x: Object = _ZERO, /) -> Object:
    return Number(cast(frame, _parsed(frame, x) if is_float(type) else x, type), weak=False)


def _register_conversions() -> None:
    emits(int, math.trunc)(partial(_to_integer, None))
    emits(math.floor)(partial(_to_integer, ops.FLOOR))
    emits(math.ceil)(partial(_to_integer, ops.CEIL))
    for dtype in map(np.dtype, "?bhilqBHILQfd"):
        emits(dtype.type)(partial(_to_numpy, Scalar.of(dtype)))


_register_conversions()


def _parsed(frame: Frame, value: Object) -> Object:
    """The number that a string such as "inf" spells."""
    if not (isinstance(value, Static) and isinstance(value.object, str)):
        return value
    try:
        return literal(float(value.object))
    except ValueError as error:
        frame.fail(ValueError, str(error))


@emits(float)
def to_float(frame: Frame, x: Object = _ZERO, /) -> Object:
    return call_special(frame, "__float__", x) or Number(as_float(frame, _parsed(frame, x)))


@emits(bool)
def to_bool(frame: Frame, x: Object = _ZERO, /) -> Object:
    return Number(truth(frame, x))


@emits(np.generic.astype)
def astype(frame: Frame, x: Number, dtype: Object) -> Object:
    return _to_numpy(as_dtype(frame, dtype), frame, x)


@emits(np.generic.item)
def item(frame: Frame, x: Number) -> Object:
    return Number(checked_cast(frame, x.value, {"f": F64, "b": BOOL}.get(x.type.kind, I64)))


@emits(abs, arrays=Arrays.FUSED)
def absolute(frame: Frame, x: Object, /) -> Object:
    if special := call_special(frame, "__abs__", x):
        return special
    if is_array(x):
        return call_lazily(frame, Static(np.abs), [x], {})
    number = as_number(frame, x)
    if number.type == BOOL:
        return _to_integer(None, frame, number) if number.weak else number
    return Number(frame.b.emit(ops.ABS, number.value), number.weak)


@emits(divmod)
def quotient_and_remainder(frame: Frame, x: Object, y: Object, /) -> Object:
    return tuple_of(binary(frame, OPERATORS[op], x, y) for op in (ast.FloorDiv, ast.Mod))


@emits(pow)
def power(frame: Frame, base: Object, exp: Object) -> Object:
    return binary(frame, OPERATORS[ast.Pow], base, exp)


@emits(round)
def round_number(frame: Frame, number: Object, ndigits: Object = NONE) -> Object:
    if ndigits == NONE:
        return _to_integer(ops.RINT, frame, number)
    x = as_number(frame, number)
    if not (x.weak and is_float(x.type)):
        return Number(round_numpy(frame, x, ndigits).value, x.weak)
    return Number(_round_exactly(frame, x.value, _decimal_scale(frame, ndigits)))


@emits(np.round, np.around, arrays=Arrays.ELEMENTWISE)
def round_numpy(frame: Frame, a: Object, decimals: Object = _ZERO) -> Number:
    b, x, scale = frame.b, as_number(frame, a).value, _decimal_scale(frame, decimals)
    if is_float(x.type):
        x = b.emit(ops.DIV, b.emit(ops.RINT, b.mul(x, scale)), scale)
    return Number(x, weak=False)


def _decimal_scale(frame: Frame, digits: Object) -> float:
    count = python_constant(digits)
    if not isinstance(count, int) or not 0 <= count <= _MOST_DIGITS:
        raise frame.refusal(
            f"the number of digits must be a constant from 0 to {_MOST_DIGITS}",
            "write round(x * scale) / scale",
        )
    return float(10**count)


def _round_exactly(frame: Frame, x: Value, scale: float) -> Value:
    """Python rounds the exact product, so a tie that only rounding made is not a tie."""
    b = frame.b
    scaled = b.mul(x, scale)
    error = b.emit(ops.FMA, x, scale, b.emit(ops.NEG, scaled))
    nearest = b.emit(ops.RINT, scaled)
    tie = b.emit(ops.EQ, b.emit(ops.ABS, b.sub(scaled, nearest)), 0.5)
    nudged = b.emit(ops.RINT, b.add(scaled, b.emit(ops.COPYSIGN, 0.5, error)))
    whole = b.emit(ops.SELECT, b.emit(ops.AND, tie, b.emit(ops.NE, error, 0)), nudged, nearest)
    has_fraction = b.emit(ops.LT, b.emit(ops.ABS, scaled), 2.0**53)
    return b.emit(ops.SELECT, has_fraction, b.emit(ops.DIV, whole, scale), x)
