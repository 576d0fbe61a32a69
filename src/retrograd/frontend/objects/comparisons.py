"""Comparisons, identity and membership."""

import ast
import operator
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from retrograd.frontend.core.conversions import as_number, cast, numpy_types
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import contains
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    NdArray,
    Number,
    Object,
    class_of,
    has_sort,
    is_sequence,
    python_constant,
    what,
)
from retrograd.frontend.objects.instances import IDENTITY, are_one, current
from retrograd.frontend.objects.unions import distribute, is_union
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import FALSE, TRUE, Const, OpCode, Value, const
from retrograd.ir.types import BOOL, F64, I64, Scalar, is_float
from retrograd.trees.kinds import Static
from retrograd.trees.sorts import LIST, DeferredSort

_U64 = Scalar("u", 64)
_TO_NEXT_FLOAT = 2.0**-53 + 2.0**-105  # of its size: a sum with that rounds to its neighbour
_PYTHON: dict[OpCode, Callable[[Any, Any], Any]] = {
    ops.LT: operator.lt,
    ops.LE: operator.le,
    ops.EQ: operator.eq,
    ops.NE: operator.ne,
}
_CODES: dict[type, OpCode] = {ast.Lt: ops.LT, ast.LtE: ops.LE, ast.Eq: ops.EQ, ast.NotEq: ops.NE}
_MIRRORED: dict[type, OpCode] = {ast.Gt: ops.LT, ast.GtE: ops.LE}


def compare(frame: Frame, op: ast.cmpop, left: Object, right: Object) -> Number:
    if type(op) in _CODES:
        return relate(frame, _CODES[type(op)], left, right)
    if type(op) in _MIRRORED:
        return relate(frame, _MIRRORED[type(op)], right, left)
    by_identity = isinstance(op, ast.Is | ast.IsNot)
    holds = _identical(frame, left, right) if by_identity else contains(frame, right, left)
    return Number(holds if isinstance(op, ast.Is | ast.In) else frame.b.emit(ops.NOT, holds))


def relate(frame: Frame, code: OpCode, left: Object, right: Object) -> Number:
    if is_union(left) or is_union(right):
        return as_number(frame, distribute(frame, partial(relate, frame, code), left, right))
    if all(isinstance(side, Static) and isinstance(side.object, str) for side in (left, right)):
        return Number(const(_PYTHON[code](left.object, right.object), BOOL))  # type: ignore[union-attr]
    x, y = python_constant(left), python_constant(right)
    if x is not None and y is not None:
        return Number(const(_PYTHON[code](x, y), BOOL))
    if is_sequence(left) and is_sequence(right) and (left.sort == LIST) == (right.sort == LIST):
        return Number(_relate_sequences(frame, code, left, right))
    if code in (ops.EQ, ops.NE) and (_is_label(left) or _is_label(right)):
        if isinstance(left, Static) and isinstance(right, Static):
            return Number(const(_PYTHON[code](left.object, right.object), BOOL))
        is_unknown = has_sort(left, DeferredSort) or has_sort(right, DeferredSort)
        if not is_unknown and any(
            isinstance(x, Number | Compound | Instance) for x in (left, right)
        ):
            return Number(const(code is ops.NE, BOOL))
    if isinstance(left, Instance) or isinstance(right, Instance):
        if code in (ops.EQ, ops.NE) and all(map(_equals_only_itself, (left, right))):
            is_same = _identical(frame, left, right)
            return Number(is_same if code is ops.EQ else frame.b.emit(ops.NOT, is_same))
        raise frame.refusal(
            f"{what(left)} cannot be compared with {what(right)}", "compare their parts"
        )
    return _relate_numbers(frame, code, left, right)


def are_equal_items(frame: Frame, x: Object, y: Object) -> Value:
    """Equality as a search or a comparison of sequences needs it, which calls no method."""
    for each in (x, y):
        if isinstance(each, Instance) and is_handwritten(class_of(each).__eq__):
            message = f"the `__eq__` of {what(each)} cannot be called inside a tuple or a list"
            raise frame.refusal(message, "compare the items one by one")
    return relate(frame, ops.EQ, x, y).value


def _equals_only_itself(value: Object) -> bool:
    return not any("__eq__" in vars(cls) for cls in class_of(value).__mro__[:-1])


def _is_label(value: Object) -> bool:
    """Whether it is an object whose equality is settled for good."""
    labels = (str, type, Enum, np.dtype, type(None))
    known = value.object if isinstance(value, Static) else 0
    return isinstance(known, labels) and not isinstance(known, int | float)


def _relate_sequences(frame: Frame, code: OpCode, left: Compound, right: Compound) -> Value:
    holds: Value = const(_PYTHON[code](len(left.items), len(right.items)), BOOL)
    for x, y in reversed(list(zip(left.items, right.items, strict=False))):
        equal = are_equal_items(frame, x, y)
        holds = frame.b.emit(ops.SELECT, equal, holds, relate(frame, code, x, y).value)
    return holds


def _relate_numbers(frame: Frame, code: OpCode, left: Object, right: Object) -> Number:
    b = frame.b
    x, y = _comparable(frame, left, right), _comparable(frame, right, left)
    weak = x.weak and y.weak
    floats = [is_float(side.type) for side in (x, y)]
    if not any(floats):
        return Number(_relate_integers(b, code, x.value, y.value), weak)
    if weak and I64 in (x.type, y.type) and not any(map(_is_small, (x.value, y.value))):
        return Number(_relate_exactly(b, code, x.value, y.value))
    type = numpy_types(frame, np.less, x, y)[0]
    return Number(b.emit(code, cast(frame, x, type), cast(frame, y, type)), weak)


def _comparable(frame: Frame, value: Object, other: Object) -> Number:
    """A number, even for an integer constant beyond int64."""
    if isinstance(value, Static) and type(value.object) is int:
        if as_number(frame, other).type.kind != "f" and 0 <= value.object < 2**64:
            return Number(const(value.object, _U64))
        return Number(cast(frame, value, F64))
    return as_number(frame, value)


def _is_small(value: Value) -> bool:
    return isinstance(value, Const) and not 2**53 <= abs(value.value) < np.inf


def _relate_integers(b: Builder, code: OpCode, x: Value, y: Value) -> Value:
    if x.type == y.type != BOOL:
        return b.emit(code, x, y)
    if _U64 not in (x.type, y.type):
        return b.emit(code, b.coerce(x, I64), b.coerce(y, I64))
    signed = b.coerce(y if x.type == _U64 else x, I64)
    if_negative = _PYTHON[code](0, -1) if x.type == _U64 else _PYTHON[code](-1, 0)
    unsigned = b.emit(code, b.coerce(x, _U64), b.coerce(y, _U64))
    return b.emit(ops.SELECT, b.emit(ops.LT, signed, 0), const(if_negative, BOOL), unsigned)


def _relate_exactly(b: Builder, code: OpCode, x: Value, y: Value) -> Value:
    """Python compares an int with a float without rounding it.

    So the int gives way to the nearest float on the side that leaves the answer the same. A loop
    that compares with one bound works that out once.
    """
    whole = x if x.type == I64 else y
    nearest = b.coerce(whole, F64)
    beyond, back = b.emit(ops.EQ, nearest, 2.0**63), b.coerce(nearest, I64)
    too_high = b.emit(ops.OR, beyond, b.emit(ops.LT, whole, back))
    too_low = b.emit(ops.AND, b.emit(ops.NOT, beyond), b.emit(ops.LT, back, whole))
    step = b.mul(b.emit(ops.ABS, nearest), _TO_NEXT_FLOAT)
    other: Value
    if code in (ops.EQ, ops.NE):
        missed, other = b.emit(ops.OR, too_low, too_high), const(np.nan, F64)
    elif (code is ops.LT) == (whole is y):
        missed, other = too_low, b.add(nearest, step)
    else:
        missed, other = too_high, b.sub(nearest, step)
    bound = b.emit(ops.SELECT, missed, other, nearest)
    return b.emit(code, *((bound, y) if whole is x else (x, bound)))


def _identical(frame: Frame, left: Object, right: Object) -> Value:
    if isinstance(left, Instance | NdArray) and left == right:
        return TRUE
    if isinstance(left, Instance) and isinstance(right, Instance):
        frame.session.layouts.assigned.add((current(frame, left).kind, IDENTITY))
        return are_one(frame, left, right)
    if isinstance(left, Static) and isinstance(right, Static):
        return const(left.object is right.object, BOOL)
    for known, other in ((left, right), (right, left)):
        if isinstance(other, Instance) and class_of(known) is not class_of(other):
            return FALSE
        if isinstance(known, Static) and type(known.object) is not int:
            if not isinstance(other, Instance):
                return FALSE
            break
        if isinstance(python_constant(known), bool):
            is_bool = isinstance(other, Number) and other.weak and other.type == BOOL
            return relate(frame, ops.EQ, known, other).value if is_bool else FALSE
    raise frame.refusal(
        f"`is` cannot compare {what(left)} with {what(right)}", "use ==, or compare with None"
    )
