"""Assigning to every element of an array, or updating each in place."""

from collections.abc import Callable

import numpy as np

from retrograd.frontend.arrays.creation import element_value, from_sequence
from retrograd.frontend.arrays.lazy import as_operand, broadcasts_to, is_array, require_shapes
from retrograd.frontend.arrays.loop_nests import (
    ONE,
    Index,
    LoopNest,
    Shape,
    all_of,
    in_versions,
    is_small,
    shape_of,
)
from retrograd.frontend.arrays.overlap import separated
from retrograd.frontend.core.conversions import as_number
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import LazyArray, NdArray, Number, Object, is_sequence, what
from retrograd.frontend.core.view_or_copy import memory_order
from retrograd.ir.nodes import FALSE, TRUE, Const
from retrograd.ir.types import Scalar

_INTO_SHAPE = "could not broadcast input array from shape {} into shape {}"
_IN_PLACE = "operands could not be broadcast together with shapes {1} {0} {1}"
_OUTPUT = "non-broadcastable output operand with shape {1} doesn't match the broadcast shape {0}"


def assign_all(frame: Frame, target: NdArray, value: Object) -> None:
    """`target[...] = value`."""
    b, source = frame.b, as_source(frame, target, value)

    def put(index: Index, item: Object) -> None:
        b.store(target.value, b.coerce(as_number(frame, item).value, target.element), index)

    _write(frame, target, source, fitted(frame, source, b.shape(target.value), _INTO_SHAPE), put)


def as_source(frame: Frame, target: NdArray, value: Object) -> Object:
    """What an assignment to elements of `target` makes of a value."""
    if is_sequence(value):
        return from_sequence(frame, value, target.element)
    if isinstance(value, NdArray | LazyArray):
        return as_operand(frame, value)
    return Number(element_value(frame, target, value), weak=False)


def update_all(
    frame: Frame, target: NdArray, function: Callable[[Object, Object], Object], value: Object
) -> None:
    """An in-place operator. Each element is read just before its store, to make an accumulation."""
    b, source = frame.b, as_operand(frame, value)

    def put(index: Index, item: Object) -> None:
        result = as_number(frame, function(Number(b.load(target.value, index), False), item))
        _require_same_kind(frame, result.type, target)
        b.store(target.value, b.coerce(result.value, target.element), index)

    shape = fitted(frame, source, b.shape(target.value), _IN_PLACE, surplus=False)
    _write(frame, target, source, shape, put)


def assign_output(frame: Frame, out: Object, result: Object) -> Object:
    """What `out=` does."""
    if not isinstance(out, NdArray) or out.listed:
        raise frame.refusal(f"`out` cannot be {what(out)}", "pass one array")
    element = result.element if is_array(result) else as_number(frame, result).type
    _require_same_kind(frame, element, out)
    fitted(frame, result, frame.b.shape(out.value), _OUTPUT, surplus=False)
    if not is_array(result):
        result = Number(frame.b.coerce(as_number(frame, result).value, out.element), weak=False)
    assign_all(frame, out, result)
    return out


def _require_same_kind(frame: Frame, result: Scalar, target: NdArray) -> None:
    if not np.can_cast(result.dtype, target.element.dtype, "same_kind"):
        raise frame.refusal(
            f"a result of dtype {result.dtype} cannot be stored in place in {what(target)}",
            "make a new array, as in x = x + y, or convert with astype",
        )


def fitted(frame: Frame, source: Object, shape: Shape, message: str, surplus: bool = True) -> Shape:
    """Check that `source` broadcasts to `shape`, and give that with any constants it shows.

    With `surplus`, the source may have more axes, of extent 1.
    """
    given = shape_of(frame.b, source)
    extra = len(given) - len(shape)
    wanted = ((ONE,) * extra + shape)[max(-extra, 0) :]
    fits = [broadcasts_to(frame, *pair) for pair in zip(given, wanted, strict=True)]
    holds = all_of(frame.b, fits) if surplus or extra <= 0 else FALSE
    require_shapes(frame, holds, ValueError, message, given, shape)
    aligned = ((ONE,) * -extra + given)[max(extra, 0) :]
    pairs = zip(aligned, shape, strict=True)
    return tuple(m if isinstance(m, Const) and m is not ONE else n for m, n in pairs)


def _write(
    frame: Frame,
    target: NdArray,
    source: Object,
    shape: Shape,
    put: Callable[[Index, Object], None],
) -> None:
    b, order = frame.b, memory_order(target.value)
    if is_small(shape):  # all is read before anything is written, so overlap does no harm
        items: list[tuple[Index, Object]] = []
        small = LoopNest(frame, shape, broadcasting=True)
        small.each(lambda index: items.append((index, small.read(source, index))))
        for index, item in items:
            put(index, item)
        return
    source, apart = separated(frame, target.value, source)

    def write(nest: LoopNest, ready: Object) -> None:
        nest.each(lambda index: put(index, nest.read(ready, index)), order)

    def write_through_buffer(nest: LoopNest) -> None:
        assert is_array(source)
        buffer = b.alloc(source.element, shape)
        nest.each(lambda index: b.store(buffer, nest.element(source, index), index))
        write(nest, NdArray(buffer))

    def emit(nest: LoopNest) -> None:
        is_safe = apart if nest.broadcasting else TRUE
        b.if_else(is_safe, lambda: write(nest, source), lambda: write_through_buffer(nest))

    in_versions(frame, shape, source, emit, apart)
