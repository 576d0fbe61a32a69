"""Making arrays from shapes and sequences."""

from collections import deque
from collections.abc import Sequence
from functools import reduce

import numpy as np

from retrograd.frontend.core.conversions import as_index, as_number, cast, checked_cast, not_none
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, items_of
from retrograd.frontend.core.values import NdArray, Number, Object, class_of, is_sequence, what
from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, Const, Value, const
from retrograd.ir.types import F64, Array, Scalar, element_of

_RAGGED = "setting an array element with a sequence: the rows differ in shape"
_BREADTH = {"b": 0, "i": 1, "u": 1, "f": 2}


def allocate(
    frame: Frame, shape: Object, element: Scalar, zeroed: bool = False, space: str = ""
) -> NdArray:
    b = frame.b
    extents = [as_index(frame, n) for n in (shape.items if is_sequence(shape) else [shape])]
    for extent in extents:
        if extent.op is None or extent.op.code is not ops.DIM:
            b.check(b.emit(ops.LE, 0, extent), ValueError, "negative dimensions are not allowed")
    return NdArray(b.alloc(element, extents, zeroed, space))


def element_value(frame: Frame, array: NdArray, value: Object) -> Value:
    """A number as `array[i] = value` stores it."""
    to = array.element
    if array.listed and not list_keeps(array, as_number(frame, value).type):
        raise frame.refusal(
            f"{what(value)} cannot be stored in {what(array)}", "pass an array of the wider type"
        )
    if frame.numba and isinstance(value, Number):
        return frame.b.coerce(value.value, to)
    if isinstance(value, Number) and to.kind == "i":  # NumPy checks even its own scalars here
        return checked_cast(frame, value.value, to)
    return cast(frame, value, to)


def list_keeps(items: NdArray, given: Scalar) -> bool:
    """Whether a list can take such a number unrounded, as it would in Python."""
    if items.weak:
        return _BREADTH[given.kind] <= _BREADTH[items.element.kind]
    return bool(np.can_cast(given.dtype, items.element.dtype))


def from_sequence(frame: Frame, value: Object, element: Scalar | None = None) -> NdArray:
    """A new array holding a number, an array, or a nest of tuples and lists of them."""
    b, value = frame.b, not_none(frame, value)
    if _is_looped_over(value):
        return _from_items(frame, items_of(frame, value), element)
    shape: list[Value] = []
    level: list[tuple[tuple[int, ...], Object]] = [((), value)]
    while level and len(rows := [(at, row) for at, row in level if is_sequence(row)]) == len(level):
        first = rows[0][1]
        if any(len(row.items) != len(first.items) for _, row in rows):
            raise frame.refusal("the rows differ in shape", "give every row the same length")
        shape.append(const(len(first.items)))
        level = [((*at, k), item) for at, row in rows for k, item in enumerate(row.items)]
    items = [_number_or_array(frame, item) for _, item in level]
    if len({item.type.rank if isinstance(item, NdArray) else 0 for item in items}) > 1:
        raise frame.refusal("the rows differ in shape", "give every row the same length")
    if element is None:
        types = [item.element if isinstance(item, NdArray) else item.type for item in items]
        element = Scalar.of(np.result_type(*{type.dtype for type in types or [F64]}))
    inner = b.shape(items[0].value) if items and isinstance(items[0], NdArray) else ()
    array = NdArray(b.alloc(element, [*shape, *inner]))
    for (at, _), item in zip(level, items, strict=True):
        row = reduce(lambda view, k: b.emit(ops.PICK, view, k, attr=0), at, array.value)
        if isinstance(item, NdArray):
            b.check(_same_shape(frame, inner, b.shape(item.value)), ValueError, _RAGGED)
            _copy_converted(frame, row, item.value)
        else:
            b.store(row, element_value(frame, array, item), ())
    return array


def _is_looped_over(value: Object) -> bool:
    return (
        not isinstance(value, NdArray)
        and not is_sequence(value)
        and class_of(value) in (list, deque, range, tuple)
    )


def _number_or_array(frame: Frame, item: Object) -> Number | NdArray:
    if isinstance(item := not_none(frame, item), NdArray):
        return item
    is_nested = is_sequence(item) or _is_looped_over(item)
    return from_sequence(frame, item) if is_nested else as_number(frame, item)


def _from_items(frame: Frame, items: Items, element: Scalar | None) -> NdArray:
    """From a sequence whose length is known only at run time."""
    b, count = frame.b, frame.b.emit(ops.MAX, items.count, 0)
    if count is const(0):
        return NdArray(b.alloc(element or F64, [0]))
    first: list[Value] = []

    def row(position: Value) -> Value:
        return _number_or_array(frame, items.item(position)).value

    def measure() -> Sequence[Value]:
        first.append(row(const(0)))
        return b.shape(first[0])

    measured = b.if_else(
        b.emit(ops.LT, 0, count), measure, lambda: [const(0)] * getattr(first[0].type, "rank", 0)
    )
    extents = first[0].type.extents if isinstance(first[0].type, Array) else ()
    inner = [found if n is None else const(n) for n, found in zip(extents, measured, strict=True)]
    array = NdArray(b.alloc(element or element_of(first[0].type), [count, *inner]))

    def fill(position: Value) -> None:
        source = row(position)
        b.check(_same_shape(frame, inner, b.shape(source)), ValueError, _RAGGED)
        _copy_converted(frame, b.emit(ops.PICK, array.value, position, attr=0), source)

    b.for_loop(count, (), fill)
    return array


def as_axes(frame: Frame, axes: Object, rank: int) -> list[int]:
    """One axis or a tuple of them, counted from the first."""
    found = []
    for each in axes.items if is_sequence(axes) else [axes]:
        if not isinstance(axis := as_index(frame, each), Const):
            raise frame.refusal("an axis must be a constant", "write the number in this call")
        if not -rank <= axis.value < rank:
            message = f"axis {axis.value} is out of bounds for array of dimension {rank}"
            frame.fail(np.exceptions.AxisError, message)
        found.append(int(axis.value) % rank)
    if len(set(found)) < len(found):
        frame.fail(ValueError, "repeated axis")
    return found


def _copy_converted(frame: Frame, target: Value, source: Value) -> None:
    b, element = frame.b, ops.array_type(target).element
    b.for_each(
        b.shape(source), lambda at: b.store(target, b.coerce(b.element(source, at), element), at)
    )


def _same_shape(frame: Frame, first: Sequence[Value], second: Sequence[Value]) -> Value:
    same: Value = TRUE
    for m, n in zip(first, second, strict=True):
        same = frame.b.emit(ops.AND, same, frame.b.emit(ops.EQ, m, n))
    return same


def shape_format(first: int, rank: int) -> str:
    extents = ",".join(f"{{{first + axis}}}" for axis in range(rank))
    return f"({extents}{',' * (rank == 1)})"
