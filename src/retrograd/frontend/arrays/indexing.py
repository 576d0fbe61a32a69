"""Subscripts of arrays, tuples and dicts."""

from collections.abc import Sequence
from functools import reduce

from retrograd.frontend.arrays.assignment import assign_all
from retrograd.frontend.arrays.creation import element_value
from retrograd.frontend.arrays.lazy import is_array_like
from retrograd.frontend.arrays.loop_nests import stored
from retrograd.frontend.core.conversions import as_index, widen
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    NdArray,
    Number,
    Object,
    assemble,
    is_sequence,
    kind_of,
    what,
)
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Value, const
from retrograd.ir.types import BOOL, Scalar
from retrograd.trees.kinds import NONE, Conflicting, Keys, Static

ELLIPSIS = Static(...)
WHOLE = Compound(slice, (NONE, NONE, NONE))


def get_item(frame: Frame, container: Object, key: Object) -> Object:
    match container, key:
        case NdArray() as array, _:
            return _from_array(frame, array, key)
        case Compound(Keys(names), items), Static(str(name)):
            if name not in names:
                frame.fail(KeyError, name)
            return items[names.index(name)]
        case Compound(tag, items), Compound(_, bounds) if is_sequence(container) and is_slice(key):
            window = slice(*(_constant_bound(frame, bound) for bound in bounds))
            if window.step == 0:
                frame.fail(ValueError, "slice step cannot be zero")
            return Compound(list if tag is list else tuple, items[window])
        case Compound(_, items), _ if is_sequence(container):
            index, b = as_index(frame, key), frame.b
            if not items:
                frame.fail(IndexError, "tuple index out of range")
            inside = b.emit(ops.LE, -len(items), index), b.emit(ops.LT, index, len(items))
            b.check(b.emit(ops.AND, *inside), IndexError, "tuple index out of range")
            return pick_item(frame, items, b.emit(ops.WRAP, index, len(items)))
    raise frame.refusal(
        f"{what(container)} cannot be indexed by {what(key)}",
        "index arrays and tuples by integers, and dicts by constant strings",
    )


def set_item(frame: Frame, container: Object, key: Object, value: Object) -> None:
    if not isinstance(container, NdArray):
        raise frame.refusal(
            f"the items of {what(container)} cannot be assigned",
            "use an array, such as np.zeros(n)",
        )
    keys = _keys(frame, container, key)
    if (indices := _element_indices(frame, container, keys)) is not None:
        frame.b.store(container.value, element_value(frame, container, value), indices)
    elif container.listed:
        raise frame.refusal("only single numbers can be assigned in a list", "pass an array")
    else:
        assign_all(frame, view_of(frame, container, keys), value)


def pick_item(frame: Frame, items: Sequence[Object], index: Value) -> Object:
    """The item at an index that is in range."""
    if isinstance(index, Const):
        return items[int(index.value) % len(items)]
    b, kind = frame.b, reduce(frame.join, map(kind_of, items))
    if isinstance(kind, Conflicting):
        raise frame.refusal(
            f"a tuple of {', '.join(dict.fromkeys(map(what, items)))} needs a constant index",
            "give its items one type, or loop over the tuple itself",
        )
    chosen = widen(frame, items[-1], kind)
    for position in reversed(range(len(items) - 1)):
        here = b.emit(ops.EQ, index, position)
        pairs = zip(widen(frame, items[position], kind), chosen, strict=True)
        chosen = [_either(b, here, x, y) for x, y in pairs]
    return assemble(kind, iter(chosen))


def array_item(frame: Frame, array: NdArray, index: Value) -> Object:
    """`array[index]` for an index that is in range."""
    if array.type.rank == 1:
        return Number(frame.b.load(array.value, [index]), array.weak)
    return NdArray(frame.b.emit(ops.PICK, array.value, index, attr=0), array.listed)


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


def _either(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    if isinstance(x.type, Scalar):
        return b.emit(ops.SELECT, condition, x, y)
    return b.if_else(condition, lambda: [x], lambda: [y])[0]


def is_slice(key: Object) -> bool:
    return isinstance(key, Compound) and key.tag is slice


def _constant_bound(frame: Frame, bound: Object) -> int | None:
    if bound == NONE:
        return None
    if not isinstance(index := as_index(frame, bound), Const):
        raise frame.refusal("a slice of a tuple needs constant bounds", "use an array")
    return int(index.value)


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
    keys = list(key.items) if is_sequence(key) and key.tag is not list else [key]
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
        elif isinstance(key, Compound) and key.tag is slice:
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
    first, last, given_step = (None if x == NONE else as_index(frame, x) for x in bounds)
    step = given_step or const(1)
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
    start = b.emit(ops.SELECT, forward, at_least(first, 0), at_most(first, b.sub(extent, 1)))
    stop = b.emit(ops.SELECT, forward, at_most(last, extent), at_least(last, -1))
    is_open = last is None or (first is None and given_step is None)
    if not is_open and not all(bound is None or is_modest(bound) for bound in (first, last)):
        # Bounds that have crossed may lie further apart than an integer can say.
        stop = b.emit(
            ops.SELECT, forward, b.emit(ops.MAX, stop, start), b.emit(ops.MIN, stop, start)
        )
    return start, b.emit(ops.MAX, range_length(b, start, stop, step), 0), step
