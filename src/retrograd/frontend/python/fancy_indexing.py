"""Indexing by arrays of integers and by masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from retrograd.frontend.arrays.assignment import as_source, fitted
from retrograd.frontend.arrays.indexing import ELLIPSIS, WHOLE, checked_position, is_slice, view_of
from retrograd.frontend.arrays.lazy import (
    as_operand,
    broadcast,
    elementwise,
    is_array,
    is_array_like,
)
from retrograd.frontend.arrays.loop_nests import Index, LoopNest, Shape, computed, shape_of, stored
from retrograd.frontend.arrays.overlap import apart
from retrograd.frontend.core.conversions import as_number
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import LazyArray, NdArray, Number, Object, is_sequence, what
from retrograd.frontend.objects.iterators import unpack
from retrograd.frontend.python.calls import call
from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, Value
from retrograd.ir.types import BOOL, I64
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import LIST

_INDEX_MISMATCH = "shape mismatch: indexing arrays could not be broadcast together with shapes"
_VALUE_MISMATCH = (
    "shape mismatch: value array of shape {} could not be broadcast to indexing result of shape {}"
)
_MASK_MISMATCH = (
    "boolean index did not match indexed array along axis {}; size of axis is {{0}}"
    " but size of corresponding boolean axis is {{1}}"
)
_MASK_OVERWRITTEN = (
    "the assignment changes entries of its own mask that are still to be read; index by mask.copy()"
)


def is_selection(container: Object, key: Object) -> bool:
    return is_array(container) and any(map(is_array_like, _split(key)))


def gather(frame: Frame, array: NdArray, key: Object) -> LazyArray:
    """`array[key]`."""
    b, chosen = frame.b, _select(frame, array, key)

    def compute(index: Index, elements: Sequence[Object]) -> Value:
        positions = map(partial(chosen.position, frame), chosen.indices, elements)
        return b.load(chosen.view.value, chosen.place(index, [each.value for each in positions]))

    parts = tuple(chosen.indices.values())
    gathered = (chosen.view.value,)
    return LazyArray(chosen.shape, chosen.met, array.element, parts, compute, b.at, gathered)


def scatter(frame: Frame, array: NdArray, key: Object, value: Object) -> None:
    """`array[key] = value`. Where an index repeats, the last value stays."""
    b, source = frame.b, as_source(frame, array, value)
    mask = _sole_mask(key)
    if mask and isinstance(number := source, Number):
        _store_where(frame, array, mask, lambda: number.value)
        return
    source = _apart_from(frame, array, source)
    chosen = _select(frame, array, key)
    fitted(frame, source, chosen.shape, _VALUE_MISMATCH)
    nest = LoopNest(frame, chosen.shape, broadcasting=True)
    if mask and _may_overwrite(frame, array, mask):
        taken = b.alloc(I64, [1], zeroed=True)

        def following() -> Value:
            position = b.load(taken, [0])
            b.store(taken, b.add(position, 1), [0])
            return b.coerce(nest.element(source, (position,)), array.element)

        _store_where(frame, array, mask, following)
        return
    checked = [  # all before any store
        computed(frame, elementwise(frame, partial(chosen.position, frame, axis), indices))
        for axis, indices in chosen.indices.items()
    ]

    def put(index: Index) -> None:
        place = chosen.place(index, [nest.element(each, index) for each in checked])
        b.store(chosen.view.value, b.coerce(nest.element(source, index), array.element), place)

    nest.each(put)


def _sole_mask(key: Object) -> NdArray | None:
    first, *others = _split(key)
    return first if isinstance(first, NdArray) and first.element == BOOL and not others else None


def _may_overwrite(frame: Frame, array: NdArray, mask: NdArray) -> bool:
    """NumPy reads a mask of the array's own rank as it stores, at moments of its own choosing."""
    alike = array.type.rank == mask.type.rank and array.element.dtype.itemsize == 1
    return alike and apart(frame.b, array.value, mask.value) is not TRUE


def _store_where(frame: Frame, array: NdArray, mask: NdArray, value: Callable[[], Value]) -> None:
    b = frame.b
    _require_axes(frame, array, mask.type.rank)
    _check_mask(frame, array, mask, 0)
    flags = _apart_from(frame, array, mask)
    watched = _may_overwrite(frame, array, mask)
    shape = (*b.shape(mask.value), *b.shape(array.value)[mask.type.rank :])  # it may be empty
    nest = LoopNest(frame, shape, broadcasting=watched)  # which keeps it in order

    def put(index: Index) -> None:
        flag = nest.element(flags, index[: mask.type.rank])
        if watched:
            b.check(b.emit(ops.EQ, flag, b.load(mask.value, index)), ValueError, _MASK_OVERWRITTEN)
        b.if_else(flag, lambda: b.store(array.value, value(), index))

    nest.each(put)


def _apart_from(frame: Frame, array: NdArray, value: Object) -> Object:
    if isinstance(value, NdArray) and apart(frame.b, array.value, value.value) is not TRUE:
        return stored(frame, value)
    return computed(frame, value)


@dataclass(frozen=True, slots=True)
class _Selection:
    """What a subscript selects, once its slices have been taken."""

    view: NdArray
    indices: dict[int, Object]  # by axis of the view; each broadcasts to `shape`
    shape: Shape
    met: tuple[tuple[Value, ...], ...]
    span: range  # the axes of `shape` that come from the indices

    def position(self, frame: Frame, axis: int, index: Object) -> Number:
        return Number(checked_position(frame, self.view, axis, index), weak=False)

    def place(self, index: Index, positions: Sequence[Value]) -> list[Value]:
        """Where in the view an element of the selection lies."""
        sliced = iter((*index[: self.span.start], *index[self.span.stop :]))
        picked = dict(zip(self.indices, positions, strict=True))
        return [picked.get(axis) or next(sliced) for axis in range(self.view.type.rank)]


def _split(key: Object) -> Sequence[Object]:
    return key.items if is_sequence(key) and key.sort != LIST else [key]


def _select(frame: Frame, array: NdArray, key: Object) -> _Selection:
    b, given = frame.b, [_as_key(frame, each) for each in _split(key)]
    picks = [k for k, each in enumerate(given) if _is_pick(each)]
    keys = _one_for_each_axis(frame, array, given)
    indices = {axis: each for axis, each in enumerate(keys) if _is_pick(each)}
    view = view_of(frame, array, [WHOLE if _is_pick(each) else each for each in keys])
    shape, met = broadcast(frame, [*indices.values()], _INDEX_MISMATCH, IndexError)
    sliced = [n for axis, n in enumerate(b.shape(view.value)) if axis not in indices]
    # NumPy puts the new axes where the indices stand together, and otherwise first.
    start = min(indices) if picks[-1] - picks[0] + 1 == len(picks) else 0
    before, after = sliced[:start], sliced[start:]
    for axis, each in indices.items():
        if isinstance(each, NdArray):
            indices[axis] = view_of(frame, each, [ELLIPSIS, *[NONE] * len(after)])
    return _Selection(
        view,
        indices,
        (*before, *shape, *after),
        (*((n,) for n in before), *met, *((n,) for n in after)),
        range(start, start + len(shape)),
    )


def _is_pick(key: Object) -> bool:
    return not (is_slice(key) or key in (NONE, ELLIPSIS))


def _as_key(frame: Frame, key: Object) -> Object:
    if is_sequence(key) and not key.items:
        return NdArray(frame.b.alloc(I64, [0]))
    if not _is_pick(key):
        return key
    key = as_operand(frame, key)
    kinds = "iub" if is_array(key) else "iu"
    if (key.element if is_array(key) else as_number(frame, key).type).kind not in kinds:
        raise frame.refusal(f"{what(key)} cannot be an index", "use integers, or a mask")
    return key


def _mask_rank(key: Object) -> int:
    return key.type.rank if isinstance(key, NdArray) and key.element == BOOL else 0


def _one_for_each_axis(frame: Frame, array: NdArray, keys: list[Object]) -> list[Object]:
    """With slices in place of `...`, and the positions of its true elements in place of a mask."""
    used = sum(_mask_rank(key) or key not in (NONE, ELLIPSIS) for key in keys)
    _require_axes(frame, array, used if keys.count(ELLIPSIS) < 2 else array.type.rank + 1)
    spelt: list[Object] = []
    for key in keys:
        if key == ELLIPSIS:
            spelt += [WHOLE] * (array.type.rank - used)
        elif _mask_rank(key):
            _check_mask(frame, array, key, len(spelt) - spelt.count(NONE))
            spelt += unpack(frame, call(frame, Static(np.nonzero), [key]))
        else:
            spelt.append(key)
    return spelt


def _require_axes(frame: Frame, array: NdArray, count: int) -> None:
    if count > array.type.rank:
        hint = "give at most one index for each axis"
        raise frame.refusal(f"too many indices for {what(array)}", hint)


def _check_mask(frame: Frame, array: NdArray, mask: Object, first: int) -> None:
    b = frame.b
    for axis, extent in enumerate(shape_of(b, mask), first):
        pair = b.dim(array.value, axis), extent
        fits = b.emit(ops.OR, b.emit(ops.EQ, *pair), b.emit(ops.EQ, extent, 0))  # as in NumPy
        b.check(fits, IndexError, _MASK_MISMATCH.format(axis), *pair)
