"""Subscripts of arrays by integers and slices."""

from retrograd.frontend.arrays.assignment import assign_all
from retrograd.frontend.arrays.creation import element_value
from retrograd.frontend.arrays.lazy import is_array_like
from retrograd.frontend.arrays.loop_nests import stored
from retrograd.frontend.core.conversions import as_index, as_optional
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, get_item, items_of, set_item
from retrograd.frontend.core.values import (
    Compound,
    NdArray,
    Number,
    Object,
    has_sort,
    is_sequence,
    what,
)
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Const, Value, const
from retrograd.ir.types import BOOL
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import LIST, SLICE, SliceSort

ELLIPSIS = Static(...)
WHOLE = Compound(SLICE, (NONE, NONE, NONE))


@set_item.register(NdArray)
def _into_array(frame: Frame, container: NdArray, key: Object, value: Object) -> None:
    keys = _keys(frame, container, key)
    if (indices := _element_indices(frame, container, keys)) is not None:
        frame.b.store(container.value, element_value(frame, container, value), indices)
    elif container.listed:
        raise frame.refusal("only single numbers can be assigned in a list", "pass an array")
    else:
        assign_all(frame, view_of(frame, container, keys), value)


def array_item(frame: Frame, array: NdArray, index: Value) -> Object:
    """`array[index]` for an index that is in range."""
    if array.type.rank == 1:
        return Number(frame.b.load(array.value, [index]), array.weak)
    return NdArray(frame.b.emit(ops.PICK, array.value, index, attr=0), array.listed)


@items_of.register(NdArray)
def _rows(frame: Frame, array: NdArray) -> Items:
    if not array.type.rank:
        return items_of.default(frame, array)
    return Items(frame.b.dim(array.value, 0), lambda k: array_item(frame, array, k))


def is_modest(bound: Value) -> bool:
    """Whether it is a constant that no sum with an extent can overflow."""
    return isinstance(bound, Const) and abs(bound.value) < 2**61


def range_length(b: Builder, start: Value, stop: Value, step: Value) -> Value:
    """How many values a range has; it may be negative if there are none."""
    if not isinstance(step, Const):
        return b.emit(ops.NEG, b.emit(ops.FLOORDIV, b.sub(start, stop), step))
    span = b.sub(stop, start) if step.value > 0 else b.sub(start, stop)
    if abs(step.value) <= 1:
        return span
    return b.add(b.emit(ops.FLOORDIV, b.sub(span, 1), abs(step.value)), 1)


def is_slice(key: Object) -> bool:
    return has_sort(key, SliceSort)


@get_item.register(NdArray)
def _from_array(frame: Frame, array: NdArray, key: Object) -> Object:
    keys = _keys(frame, array, key)
    if (indices := _element_indices(frame, array, keys)) is not None:
        return Number(frame.b.load(array.value, indices), array.weak)
    view = view_of(frame, array, keys)
    if array.listed and is_slice(key):
        if view.type.rank > 1:
            raise frame.refusal("a list of lists cannot be sliced", "pass an array")
        return NdArray(frame.b.copy(view.value), array.listed)
    if not array.listed and any(isinstance(each, NdArray) for each in keys):
        return stored(frame, view)  # even a 0-d array of integers selects a copy
    return view


def _keys(frame: Frame, array: NdArray, key: Object) -> list[Object]:
    keys = list(key.items) if is_sequence(key) and key.sort != LIST else [key]
    for each in keys:
        is_flag = isinstance(each, Number) and each.type == BOOL and not array.listed
        if is_flag or is_array_like(each):
            raise frame.refusal(
                f"{what(array)} cannot be indexed by {what(each)}", "index by integers and slices"
            )
    used = sum(each not in (NONE, ELLIPSIS) for each in keys)
    if used > array.type.rank or keys.count(ELLIPSIS) > 1:
        raise frame.refusal(
            f"too many indices for {what(array)}", "give at most one index for each axis"
        )
    return keys


def _element_indices(frame: Frame, array: NdArray, keys: list[Object]) -> list[Value] | None:
    """The position of one element, or None if the keys give a view."""
    if len(keys) != array.type.rank or any(is_slice(k) or k in (NONE, ELLIPSIS) for k in keys):
        return None
    return [checked_position(frame, array, axis, key) for axis, key in enumerate(keys)]


def checked_position(frame: Frame, array: NdArray, axis: int, key: Object) -> Value:
    index, extent = as_index(frame, key), frame.b.dim(array.value, axis)
    if frame.session.trusting and not isinstance(index, Const):
        return index
    if frame.session.check_bounds:
        frame.b.emit_all(ops.CHECK_INDEX, index, extent, attr=axis)
    return frame.b.emit(ops.WRAP, index, extent)


def view_of(frame: Frame, array: NdArray, keys: list[Object]) -> NdArray:
    b, view = frame.b, array.value
    source_axis = axis = 0
    for key in keys:
        if key == ELLIPSIS:
            skipped = array.type.rank - sum(each not in (NONE, ELLIPSIS) for each in keys)
            source_axis, axis = source_axis + skipped, axis + skipped
        elif key == NONE:
            view = b.emit(ops.EXPAND, view, 1, attr=axis)
            axis += 1
        elif has_sort(key, SliceSort):
            if key != WHOLE:
                window = _window(frame, b.dim(view, axis), *key.items)
                view = b.emit(ops.SLICE, view, *window, attr=axis)
            source_axis, axis = source_axis + 1, axis + 1
        else:
            view = b.emit(
                ops.PICK, view, checked_position(frame, array, source_axis, key), attr=axis
            )
            source_axis += 1
    return NdArray(view, array.listed)


def _window(frame: Frame, extent: Value, *bounds: Object) -> tuple[Value, Value, Value]:
    """A slice's start, count and step. An empty slice may start anywhere."""
    b = frame.b
    given, present = zip(*(as_optional(frame, bound) for bound in bounds), strict=True)
    first, last, given_step = (None if x == NONE else as_index(frame, x) for x in present)
    step = b.emit(ops.SELECT, given[2], given_step or const(1), 1)
    b.check(b.emit(ops.NE, step, 0), ValueError, "slice step cannot be zero")

    def at_least(bound: Value | None, low: int) -> Value:
        if bound is None:
            return const(low)
        return b.emit(ops.MAX, b.emit(ops.WRAP, bound, extent), low)

    def at_most(bound: Value | None, high: Value) -> Value:
        if bound is None:
            return high
        wrapped = b.emit(ops.WRAP, bound, extent)
        from_end = isinstance(bound, Const) and bound.value < 0
        return wrapped if from_end else b.emit(ops.MIN, wrapped, high)

    forward = b.emit(ops.LT, 0, step)

    def start_at(bound: Value | None) -> Value:
        return b.emit(ops.SELECT, forward, at_least(bound, 0), at_most(bound, b.sub(extent, 1)))

    def stop_at(bound: Value | None) -> Value:
        return b.emit(ops.SELECT, forward, at_most(bound, extent), at_least(bound, -1))

    start, stop = (
        end(bound) if there is TRUE else b.emit(ops.SELECT, there, end(bound), end(None))
        for end, bound, there in zip((start_at, stop_at), (first, last), given, strict=False)
    )
    is_open = last is None or (first is None and given_step is None)
    if not is_open and not all(bound is None or is_modest(bound) for bound in (first, last)):
        # Bounds that have crossed may lie further apart than an integer can say.
        stop = b.emit(
            ops.SELECT, forward, b.emit(ops.MAX, stop, start), b.emit(ops.MIN, stop, start)
        )
    return start, b.emit(ops.MAX, range_length(b, start, stop, step), 0), step
