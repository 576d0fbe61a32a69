"""Functions that rearrange an array without computing anything."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from retrograd.frontend.arrays.creation import as_axes
from retrograd.frontend.arrays.indexing import WHOLE, view_of
from retrograd.frontend.arrays.lazy import as_array, require_shapes
from retrograd.frontend.arrays.loop_nests import ONE, ZERO, all_of, computed, stored
from retrograd.frontend.core.conversions import as_index
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    NdArray,
    Object,
    is_sequence,
    literal,
    python_constant,
    tuple_of,
)
from retrograd.frontend.python.calls import call
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Value
from retrograd.ir.types import F64, I64, Layout
from retrograd.library import primitives
from retrograd.library.numpy import shapes
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import SLICE

_BACKWARDS = Compound(SLICE, (NONE, NONE, literal(-1)))
_C = Static("C")


def _is_fortran(frame: Frame, order: Object) -> bool:
    if order not in (_C, Static("F")):
        raise frame.refusal("`order` must be the constant 'C' or 'F' here", "write one of them")
    return order != _C


def _array(frame: Frame, value: Object) -> NdArray:
    """A list from outside is copied, as NumPy would copy it."""
    array = as_array(frame, value)
    result = stored(frame, array) if getattr(value, "listed", False) else computed(frame, array)
    assert isinstance(result, NdArray)
    return result


def _permuted(frame: Frame, array: NdArray, order: Sequence[int]) -> NdArray:
    if list(order) == sorted(order):
        return array
    return NdArray(frame.b.emit(ops.TRANSPOSE, array.value, attr=tuple(order)))


def _one_or_spread(values: Sequence[Object]) -> Object:
    """Methods take a tuple either as it is or spread out."""
    return values[0] if len(values) == 1 else tuple_of(values)


@emits(np.transpose, np.ndarray.T)
def transpose(frame: Frame, a: Object, axes: Object = NONE) -> NdArray:
    array = _array(frame, a)
    rank = array.type.rank
    order = range(rank)[::-1] if axes == NONE else as_axes(frame, axes, rank)
    if len(order) != rank:
        frame.fail(ValueError, "axes don't match array")
    return _permuted(frame, array, order)


@emits(np.ndarray.transpose)
def transpose_method(frame: Frame, a: Object, *axes: Object) -> NdArray:
    return transpose(frame, a, _one_or_spread(axes or [NONE]))


@emits(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(frame: Frame, a: Object, axis1: Object, axis2: Object) -> NdArray:
    array = _array(frame, a)
    order = list(range(array.type.rank))
    (i,), (j,) = (as_axes(frame, axis, len(order)) for axis in (axis1, axis2))
    order[i], order[j] = j, i
    return _permuted(frame, array, order)


@emits(np.moveaxis)
def moveaxis(frame: Frame, a: Object, source: Object, destination: Object) -> NdArray:
    array = _array(frame, a)
    moved, places = (as_axes(frame, axes, array.type.rank) for axes in (source, destination))
    if len(moved) != len(places):
        frame.fail(ValueError, "`source` and `destination` must have the same number of elements")
    order = [axis for axis in range(array.type.rank) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return _permuted(frame, array, order)


@emits(np.flip)
def flip(frame: Frame, m: Object, axis: Object = NONE) -> NdArray:
    array = _array(frame, m)
    every = range(array.type.rank)
    axes = every if axis == NONE else as_axes(frame, axis, len(every))
    return view_of(frame, array, [_BACKWARDS if k in axes else WHOLE for k in every])


@emits(np.expand_dims)
def expand_dims(frame: Frame, a: Object, axis: Object) -> NdArray:
    array = _array(frame, a)
    rank = array.type.rank + (len(axis.items) if is_sequence(axis) else 1)
    axes = as_axes(frame, axis, rank)
    return view_of(frame, array, [NONE if k in axes else WHOLE for k in range(rank)])


@emits(np.squeeze, np.ndarray.squeeze)
def squeeze(frame: Frame, a: Object, axis: Object = NONE) -> NdArray:
    b, array = frame.b, _array(frame, a)
    shape = b.shape(array.value)
    if axis == NONE:
        axes = [k for k, extent in enumerate(shape) if extent is ONE]
        message = "the rank of this result would depend on the shape; give squeeze an axis"
    else:
        axes = as_axes(frame, axis, len(shape))
        message = "cannot select an axis to squeeze out which has size not equal to one"
    for k, extent in enumerate(shape):
        if k in axes or axis == NONE:
            b.check(b.emit(ops.EQ if k in axes else ops.NE, extent, 1), ValueError, message)
    return view_of(frame, array, [literal(0) if k in axes else WHOLE for k in range(len(shape))])


@emits(np.reshape)
def reshape(frame: Frame, a: Object, /, shape: Object, order: Object = _C) -> NdArray:
    if _is_fortran(frame, order):
        backwards = tuple_of(shape.items[::-1]) if is_sequence(shape) else shape
        return transpose(frame, reshape(frame, transpose(frame, a), backwards))
    b, array = frame.b, _array(frame, a)
    extents = _new_extents(frame, array, shape)
    if array.type.layout is Layout.CONTIGUOUS:
        return _reshaped(frame, array, array, extents)
    old = b.shape(array.value)
    if [sum(n is not ONE for n in each) for each in (old, extents)] == [1, 1]:
        line = view_of(frame, array, [literal(0) if n is ONE else WHOLE for n in old])
        return view_of(frame, line, [NONE if n is ONE else WHOLE for n in extents])
    return _reshaped(frame, stored(frame, array), array, extents)


@emits(np.ndarray.reshape)
def reshape_method(frame: Frame, a: Object, *shape: Object, order: Object = _C) -> NdArray:
    return reshape(frame, a, _one_or_spread(shape), order)


@emits(np.ravel, np.ndarray.ravel)
def ravel(frame: Frame, a: Object, order: Object = _C) -> NdArray:
    """Unlike `reshape`, it copies even a 1-d array that has gaps."""
    array = transpose(frame, a) if _is_fortran(frame, order) else _array(frame, a)
    return _reshaped(frame, _dense(frame, array), array, [_size(frame, array)])


@emits(primitives.flat)
def flat(frame: Frame, a: Object) -> NdArray:
    array = _array(frame, a)
    if array.type.rank == 1:
        return array
    return NdArray(frame.b.emit(ops.RESHAPE, _dense(frame, array).value, _size(frame, array)))


@emits(primitives.in_shape)
def in_shape(frame: Frame, array: NdArray, shape: Compound) -> NdArray:
    extents = (as_index(frame, extent) for extent in shape.items)
    return NdArray(frame.b.emit(ops.RESHAPE, array.value, *extents))


@emits(primitives.of_any_size)
def of_any_size(frame: Frame, array: NdArray) -> NdArray:
    unknown = replace(array.type, extents=(None,) * array.type.rank)
    return NdArray(frame.b.coerce(array.value, unknown))


@emits(primitives.in_place_of_view)
def in_place_of_view(frame: Frame, copy: NdArray, source: Object) -> NdArray:
    if not isinstance(source, NdArray) or source.listed:
        return copy
    return _reshaped(frame, copy, source, frame.b.shape(copy.value))


@emits(primitives.axis_number)
def axis_number(frame: Frame, axis: Object, rank: Object) -> Object:
    count = as_index(frame, rank)
    assert isinstance(count, Const)
    return literal(as_axes(frame, tuple_of([axis]), count.value)[0])


@emits(shapes.with_extent)
def with_extent(frame: Frame, shape: Compound, axis: Object, extent: Object) -> Object:
    (at,) = as_axes(frame, tuple_of([axis]), len(shape.items))
    return tuple_of([*shape.items[:at], extent, *shape.items[at + 1 :]])


@emits(shapes.along)
def along(frame: Frame, a: Object, axis: Object, key: Object) -> Object:
    (at,) = as_axes(frame, tuple_of([axis]), python_constant(call(frame, Static(np.ndim), [a])))
    return tuple_of([*[WHOLE] * at, key])


def _dense(frame: Frame, array: NdArray) -> NdArray:
    return array if array.type.layout is Layout.CONTIGUOUS else stored(frame, array)


def _reshaped(frame: Frame, dense: NdArray, source: NdArray, extents: Sequence[Value]) -> NdArray:
    """`dense` is the source itself, or a copy of it."""
    view = frame.b.emit(ops.RESHAPE, dense.value, *extents)
    frame.session.reshapes.sources.setdefault(view, []).append(source.value)
    return NdArray(view)


def _size(frame: Frame, array: NdArray) -> Value:
    return _product(frame, frame.b.shape(array.value))


def _product(frame: Frame, extents: Sequence[Value]) -> Value:
    return reduce(frame.b.mul, extents, ONE)


def _new_extents(frame: Frame, array: NdArray, shape: Object) -> list[Value]:
    """The checked extents, where a negative one takes up the rest."""
    b, size = frame.b, _size(frame, array)
    given = [as_index(frame, n) for n in (shape.items if is_sequence(shape) else [shape])]
    unknown = [FALSE if n.op and n.op.code is ops.DIM else b.emit(ops.LT, n, 0) for n in given]
    stated = [b.emit(ops.SELECT, flag, 1, n) for flag, n in zip(unknown, given, strict=True)]
    known, count = _product(frame, stated), reduce(b.add, (b.coerce(x, I64) for x in unknown), ZERO)
    b.check(b.emit(ops.LE, count, 1), ValueError, "can only specify one unknown dimension")
    rest = b.emit(ops.FLOORDIV, size, known)
    extents = [b.emit(ops.SELECT, flag, rest, n) for flag, n in zip(unknown, given, strict=True)]
    # In floats the product cannot wrap round to the right size.
    rough = reduce(b.mul, [b.coerce(n, F64) for n in (ONE, *extents)])
    fits = [
        b.emit(ops.EQ, _product(frame, extents), size),
        b.emit(ops.LT, rough, 2.0**62),
        b.emit(ops.OR, b.emit(ops.EQ, count, 0), b.emit(ops.NE, known, 0)),
    ]
    message = "cannot reshape an array of shape {} into shape {}"
    require_shapes(frame, all_of(b, fits), ValueError, message, b.shape(array.value), tuple(given))
    return extents
