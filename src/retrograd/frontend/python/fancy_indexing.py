"""Indexing by arrays of integers and by masks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from retrograd.frontend.arrays.assignment import as_source, fitted
from retrograd.frontend.arrays.indexing import ELLIPSIS, WHOLE, checked_position, is_slice, view_of
from retrograd.frontend.arrays.lazy import (
    Formula,
    as_operand,
    broadcast,
    elementwise,
    is_array,
    is_array_like,
)
from retrograd.frontend.arrays.loop_nests import (
    ZERO,
    Index,
    LoopNest,
    Shape,
    all_of,
    computed,
    shape_of,
    stored,
)
from retrograd.frontend.arrays.overlap import apart
from retrograd.frontend.core.conversions import as_number
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import LazyArray, NdArray, Number, Object, is_sequence, what
from retrograd.frontend.objects.iterators import unpack
from retrograd.frontend.python.calls import call
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Value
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
    if (mask := _sole_mask(key)) and mask.type.rank == array.type.rank:
        return _masked(frame, array, mask)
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
    if mask and (selections := _selections(source, array, mask)):
        _require_axes(frame, array, mask.type.rank)
        _check_mask(frame, array, mask, 0)
        b.if_else(
            _line_up(frame, array, mask, selections),
            lambda: _update_where(frame, array, mask, source),
            lambda: _scatter(frame, array, key, _selected_again(frame, source)),
        )
    else:
        _scatter(frame, array, key, source)


def _scatter(frame: Frame, array: NdArray, key: Object, source: Object) -> None:
    b, mask, source = frame.b, _sole_mask(key), _apart_from(frame, array, source)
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


# Note [Masks]. In `a[m] = f(b[m])`, each selected element goes back to the index that it came from.
# So if the masks turn out to be equal, one loop over all indices does the whole statement. The loop
# that lists a mask's places cannot fail, so it is then dead code, and no index array is made.


@dataclass(frozen=True, slots=True, eq=False)
class _Masked:
    """Reads `array[mask]`, given each element's place in C order."""

    frame: Frame
    array: NdArray
    mask: NdArray

    def __call__(self, index: Index, elements: Sequence[Object]) -> Value:
        b, rest, where = self.frame.b, as_number(self.frame, elements[0]).value, list[Value]()
        for extent in reversed(b.shape(self.mask.value)[1:]):
            where.insert(0, b.emit(ops.MOD, rest, extent))
            rest = b.emit(ops.FLOORDIV, rest, extent)
        return b.load(self.array.value, [rest, *where])

    def places(self, count: Value) -> NdArray:
        session = self.frame.session
        before, session.trusting = session.trusting, True
        try:
            found = call(self.frame, Static(np.flatnonzero), [self.mask])
        finally:
            session.trusting = before
        assert isinstance(found, NdArray)
        return NdArray(self.frame.b.emit(ops.SLICE, found.value, 0, count, 1, attr=0))


def _masked(frame: Frame, array: NdArray, mask: NdArray) -> LazyArray:
    _check_mask(frame, array, mask, 0)
    count = as_number(frame, call(frame, Static(np.count_nonzero), [mask])).value
    read, gathered = _Masked(frame, array, mask), (array.value,)
    parts = (read.places(count),)
    return LazyArray((count,), ((count,),), array.element, parts, read, frame.b.at, gathered)


def _selections(source: Object, array: NdArray, mask: NdArray) -> list[_Masked]:
    """Those that `source` is an elementwise function of, if it has no other arrays."""
    found: list[_Masked] = []

    def qualifies(part: Object) -> bool:
        if not isinstance(part, LazyArray):
            return not is_array_like(part)
        if isinstance(part.compute, _Masked):
            found.append(part.compute)
            return part.compute.mask.type.rank == mask.type.rank
        return isinstance(part.compute, Formula) and all(map(qualifies, part.parts))

    may_be_a_mask = array.element.dtype.itemsize == 1
    plain = mask.type.rank == array.type.rank and not may_be_a_mask
    return found if plain and qualifies(source) else []


def _line_up(frame: Frame, array: NdArray, mask: NdArray, selections: Sequence[_Masked]) -> Value:
    """Whether they all have this mask, and no store could change what a later index reads."""
    b, shape = frame.b, frame.b.shape(mask.value)
    others = [*{each.mask.value: each.mask for each in selections if each.mask != mask}.values()]
    sources = (each.array.value for each in selections if each.array.value is not array.value)
    tests = [apart(b, array.value, source) for source in sources]
    for other in others:
        pairs = zip(shape, b.shape(other.value), strict=True)
        tests += (b.emit(ops.EQ, *pair) for pair in pairs)
    nest = LoopNest(frame, shape)

    def count_differences(at: Mapping[int, Value], state: Sequence[Value]) -> list[Value]:
        flag, *flags = (nest.element(each, nest.index(at)) for each in (mask, *others))
        same = all_of(b, [b.emit(ops.EQ, flag, each) for each in flags])
        return [b.add(state[0], b.coerce(b.emit(ops.NOT, same), I64))]

    def are_equal() -> list[Value]:
        (differences,) = nest.loops(range(len(shape)), {}, [ZERO], count_differences)
        return [b.emit(ops.EQ, differences, 0)]

    fit = all_of(b, tests)
    return b.if_else(fit, are_equal, lambda: [FALSE])[0] if others else fit


def _update_where(frame: Frame, array: NdArray, mask: NdArray, source: Object) -> None:
    b, nest = frame.b, LoopNest(frame, frame.b.shape(mask.value))

    def element(part: Object, index: Index) -> Callable[[], Object]:
        """Loads now, and computes when called."""
        if not isinstance(part, LazyArray):
            return lambda: part
        if isinstance(part.compute, _Masked):
            loaded = nest.read(part.compute.array, index)
            return lambda: loaded
        inner = [element(each, index) for each in part.parts]
        return lambda: Number(part.compute((), [each() for each in inner]), weak=False)

    def put(index: Index) -> None:
        old, new = nest.element(array, index), element(source, index)
        (chosen,) = b.if_else(
            nest.element(mask, index),
            lambda: [b.coerce(as_number(frame, new()).value, array.element)],
            lambda: [old],
        )
        b.store(array.value, chosen, index)

    nest.each(put)


def _selected_again(frame: Frame, source: Object) -> Object:
    """The same, with the places of its masks listed here, where they are needed."""
    if not isinstance(source, LazyArray):
        return source
    if isinstance(source.compute, _Masked):
        return replace(source, parts=(source.compute.places(source.shape[0]),))
    return replace(source, parts=tuple(_selected_again(frame, part) for part in source.parts))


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
