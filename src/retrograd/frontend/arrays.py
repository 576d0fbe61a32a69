"""Making arrays, and assigning to every element of one."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from retrograd.frontend.conversions import as_index, as_number, cast, checked_cast
from retrograd.frontend.frame import Frame
from retrograd.frontend.values import NdArray, Number, Object, is_sequence, what
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Value, const
from retrograd.ir.types import F64, Scalar

_BREADTH = {"b": 0, "i": 1, "u": 1, "f": 2}


def allocate(frame: Frame, shape: Object, element: Scalar, zeroed: bool = False) -> NdArray:
    b = frame.b
    extents = [as_index(frame, n) for n in (shape.items if is_sequence(shape) else [shape])]
    for extent in extents:
        if extent.op is None or extent.op.code is not ops.DIM:
            b.check(b.emit(ops.LE, 0, extent), ValueError, "negative dimensions are not allowed")
    return NdArray(b.alloc(element, extents, zeroed))


def element_value(frame: Frame, array: NdArray, value: Object) -> Value:
    """A number as `array[i] = value` stores it."""
    to = array.element
    if array.listed and _BREADTH[as_number(frame, value).type.kind] > _BREADTH[to.kind]:
        raise frame.refusal(
            f"{what(value)} cannot be stored in {what(array)}", "pass an array of the wider type"
        )
    if isinstance(value, Number) and to.kind == "i":  # NumPy checks even its own scalars here
        return checked_cast(frame, value.value, to)
    return cast(frame, value, to)


def from_sequence(frame: Frame, value: Object, element: Scalar | None = None) -> NdArray:
    """A new array holding a number, an array, or a nest of tuples and lists of them."""
    b = frame.b
    shape: list[Value] = []
    level: list[tuple[tuple[int, ...], Object]] = [((), value)]
    while level and is_sequence(first := level[0][1]):
        rows = [(at, row) for at, row in level if is_sequence(row)]
        if len(rows) < len(level) or any(len(row.items) != len(first.items) for _, row in rows):
            raise frame.refusal("the rows differ in shape", "give every row the same length")
        shape.append(const(len(first.items)))
        level = [((*at, k), item) for at, row in rows for k, item in enumerate(row.items)]
    items = [item if isinstance(item, NdArray) else as_number(frame, item) for _, item in level]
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
            message = "setting an array element with a sequence: the rows differ in shape"
            b.check(_same_shape(frame, inner, b.shape(item.value)), ValueError, message)
            _copy_converted(frame, row, item.value)
        else:
            b.store(row, element_value(frame, array, item), ())
    return array


def assign_all(frame: Frame, target: NdArray, value: Object) -> None:
    """`target[...] = value`."""
    b = frame.b
    if is_sequence(value):
        value = from_sequence(frame, value, target.element)
    if isinstance(value, NdArray):
        _assign_array(frame, target.value, value.value)
    else:
        element = element_value(frame, target, value)
        b.for_each(b.shape(target.value), lambda at: b.store(target.value, element, at))


def _assign_array(frame: Frame, target: Value, source: Value) -> None:
    b = frame.b
    shape, given = b.shape(target), b.shape(source)
    surplus = len(given) - len(shape)
    wanted = ((const(1),) * surplus + shape)[max(-surplus, 0) :]
    stretched = [b.emit(ops.EQ, extent, 1) for extent in given]
    fits: Value = TRUE
    for extent, needed, single in zip(given, wanted, stretched, strict=True):
        fits = b.emit(ops.AND, fits, b.emit(ops.OR, single, b.emit(ops.EQ, extent, needed)))
    message = (
        f"could not broadcast input array from shape {_shape_format(0, len(given))}"
        f" into shape {_shape_format(len(given), len(shape))}"
    )
    b.check(fits, ValueError, message, *given, *shape)

    def copy(to: Value, stretch: Sequence[Value]) -> None:
        def copy_element(at: tuple[Value, ...]) -> None:
            aligned = ((const(0),) * surplus + at)[max(-surplus, 0) :]
            pairs = zip(stretch, aligned, strict=True)
            element = b.load(source, [b.emit(ops.SELECT, single, 0, k) for single, k in pairs])
            b.store(to, b.coerce(element, ops.array_type(to).element), at)

        b.for_each(shape, copy_element)

    def copy_through_buffer() -> None:
        buffer = b.alloc(ops.array_type(target).element, shape)
        copy(buffer, stretched)
        b.copy_into(target, buffer)

    # The usual case gets a plain loop: no overlap, and no axis that is 1 only at run time.
    known = [single if single is TRUE else FALSE for single in stretched]
    others = [k for k, single in enumerate(known) if single is FALSE]
    plain = _same_shape(frame, [given[k] for k in others], [wanted[k] for k in others])
    plain = b.emit(ops.AND, plain, b.emit(ops.NOT, b.emit(ops.OVERLAPS, target, source)))
    b.if_else(plain, lambda: copy(target, known), copy_through_buffer)


def _copy_converted(frame: Frame, target: Value, source: Value) -> None:
    b, element = frame.b, ops.array_type(target).element
    b.for_each(
        b.shape(source), lambda at: b.store(target, b.coerce(b.load(source, at), element), at)
    )


def _same_shape(frame: Frame, first: Sequence[Value], second: Sequence[Value]) -> Value:
    same: Value = TRUE
    for m, n in zip(first, second, strict=True):
        same = frame.b.emit(ops.AND, same, frame.b.emit(ops.EQ, m, n))
    return same


def _shape_format(first: int, rank: int) -> str:
    extents = ",".join(f"{{{first + axis}}}" for axis in range(rank))
    return f"({extents}{',' * (rank == 1)})"
