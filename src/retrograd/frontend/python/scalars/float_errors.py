"""The errors of Python's float arithmetic. They are raised only where a `try` would catch them.

Elsewhere the result is inf or NaN, as in NumPy, and nothing is tested.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce

from retrograd.frontend.core.conversions import as_float
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Number, Object
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, OpCode, Value
from retrograd.ir.types import F64

_OVERFLOWING = "exp", "exp2", "expm1", "sinh", "cosh", "pow", "gamma", "lgamma", "ldexp"
_WITH_POLES = "pow", "gamma", "lgamma"
_PARTIAL = (
    *("sqrt", "log", "log2", "log10", "log1p", "fmod", "remainder"),
    *("sin", "cos", "tan", "asin", "acos", "acosh", "atanh"),
)


def check_operator(frame: Frame, code: OpCode, left: Object, right: Object, result: Value) -> None:
    """After an operator on Python's numbers that gives a float."""
    if not _may_be_caught(frame):
        return
    b, x, y = frame.b, as_float(frame, left), as_float(frame, right)
    if code in (ops.DIV, ops.FLOORDIV, ops.MOD):
        _raise_if(frame, b.emit(ops.EQ, y, 0), ZeroDivisionError, "float division by zero")
    elif code is ops.POW:
        is_pole = b.emit(ops.AND, b.emit(ops.EQ, x, 0), b.emit(ops.LT, y, 0))
        _raise_if(frame, is_pole, ZeroDivisionError, "0.0 cannot be raised to a negative power")
        grown = _became_infinite(frame, [x, y], result)
        _raise_if(frame, grown, OverflowError, "Numerical result out of range")


def check_function(frame: Frame, function: object, args: Sequence[Object], result: Object) -> None:
    """After any call of the library."""
    name = getattr(function, "__name__", "")
    if name not in _OVERFLOWING + _PARTIAL or function is not getattr(math, name, None):
        return
    if not (_may_be_caught(frame) and isinstance(result, Number) and result.type == F64):
        return
    b, values, y = frame.b, [as_float(frame, each) for each in args], result.value
    were_numbers = (b.emit(ops.EQ, x, x) for x in values)
    is_invalid = reduce(partial(b.emit, ops.AND), were_numbers, b.emit(ops.NE, y, y))
    is_pole = grown = _became_infinite(frame, values, y)
    if name in _WITH_POLES:
        at_pole = b.emit(ops.EQ if name == "pow" else ops.LE, values[0], 0)
        is_pole = b.emit(ops.AND, grown, at_pole)
    elif name in _OVERFLOWING:
        is_pole = FALSE
    _raise_if(frame, b.emit(ops.OR, is_invalid, is_pole), ValueError, "math domain error")
    if name in _OVERFLOWING:
        is_range_error = b.emit(ops.AND, grown, b.emit(ops.NOT, is_pole))
        _raise_if(frame, is_range_error, OverflowError, "math range error")


def _may_be_caught(frame: Frame) -> bool:
    return bool(frame.unit.caught()) and not (frame.in_library or frame.numba)


def _became_infinite(frame: Frame, operands: Sequence[Value], result: Value) -> Value:
    b = frame.b
    were_finite = (b.emit(ops.LT, b.emit(ops.ABS, x), math.inf) for x in operands)
    is_infinite = b.emit(ops.EQ, b.emit(ops.ABS, result), math.inf)
    return reduce(partial(b.emit, ops.AND), were_finite, is_infinite)


def _raise_if(frame: Frame, fails: Value, exception: type[Exception], message: str) -> None:
    if frame.catches(exception):
        frame.b.check(frame.b.emit(ops.NOT, fails), exception, message)
