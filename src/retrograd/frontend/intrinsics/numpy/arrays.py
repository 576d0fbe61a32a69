"""Array constructors, and the attributes of arrays."""

from collections.abc import Sequence

import numpy as np

from retrograd.frontend.arrays.assignment import assign_all
from retrograd.frontend.arrays.creation import allocate, from_sequence
from retrograd.frontend.arrays.lazy import as_array, converted, is_array
from retrograd.frontend.arrays.loop_nests import Index, shape_of, stored
from retrograd.frontend.core.conversions import as_dtype, as_index, as_number, constant_truth
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import get_item
from retrograd.frontend.core.values import (
    LazyArray,
    NdArray,
    Number,
    Object,
    class_of,
    literal,
    tuple_of,
)
from retrograd.frontend.intrinsics.staging import python_value
from retrograd.frontend.python.calls import call
from retrograd.ir import ops
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import Scalar
from retrograd.library import primitives
from retrograd.library.registry import Arrays, emits
from retrograd.trees.kinds import NONE, Static

_YES = literal(True)


def _element(frame: Frame, dtype: Object, like: Object) -> Scalar:
    if dtype != NONE:
        return as_dtype(frame, dtype)
    return like.type if isinstance(like, Number) else as_array(frame, like).element


def _in_order(frame: Frame, made: NdArray, order: Object) -> NdArray:
    """New arrays are in C order. One that NumPy would order otherwise is noted, for `reshape`."""
    if order == Static("F"):
        frame.session.reshapes.permuted.add(made.value)
    elif order not in (NONE, *map(Static, "CKA")):
        raise frame.refusal(
            "`order` must be a constant: 'C', 'F', 'K' or 'A'", "write it in the call"
        )
    return made


@emits(np.empty)
def empty(frame: Frame, shape: Object, dtype: Object = NONE, order: Object = NONE) -> NdArray:
    return _in_order(frame, allocate(frame, shape, as_dtype(frame, dtype)), order)


@emits(np.ndarray)
def ndarray(frame: Frame, shape: Object, dtype: Object = NONE) -> NdArray:
    return empty(frame, shape, dtype)


@emits(np.zeros)
def zeros(frame: Frame, shape: Object, dtype: Object = NONE, order: Object = NONE) -> NdArray:
    return _in_order(frame, allocate(frame, shape, as_dtype(frame, dtype), zeroed=True), order)


@emits(np.full)
def full(frame: Frame, shape: Object, fill_value: Object, dtype: Object = NONE) -> NdArray:
    array = allocate(frame, shape, _element(frame, dtype, fill_value))
    assign_all(frame, array, fill_value)
    return array


@emits(np.ones)
def ones(frame: Frame, shape: Object, dtype: Object = NONE, order: Object = NONE) -> NdArray:
    return _in_order(frame, full(frame, shape, literal(1.0), dtype), order)


def _like(frame: Frame, model: Object, dtype: Object, shape: Object) -> tuple[Object, Object]:
    array = as_array(frame, model)
    return (
        shape_tuple(frame, array) if shape == NONE else shape,
        dtype_of(frame, array) if dtype == NONE else dtype,
    )


@emits(np.empty_like)
def empty_like(frame: Frame, a: Object, dtype: Object = NONE, *, shape: Object = NONE) -> NdArray:
    return empty(frame, *_like(frame, a, dtype, shape))


@emits(np.zeros_like)
def zeros_like(frame: Frame, a: Object, dtype: Object = NONE, *, shape: Object = NONE) -> NdArray:
    return zeros(frame, *_like(frame, a, dtype, shape))


@emits(np.ones_like)
def ones_like(frame: Frame, a: Object, dtype: Object = NONE, *, shape: Object = NONE) -> NdArray:
    return ones(frame, *_like(frame, a, dtype, shape))


@emits(np.full_like)
def full_like(
    frame: Frame, a: Object, fill_value: Object, dtype: Object = NONE, *, shape: Object = NONE
) -> NdArray:
    shape, dtype = _like(frame, a, dtype, shape)
    return full(frame, shape, fill_value, dtype)


@emits(np.array, arrays=Arrays.FUSED)
def array(
    frame: Frame,
    object: Object,
    dtype: Object = NONE,
    *,
    copy: Object = _YES,
    order: Object = NONE,
    ndmin: Object = NONE,
) -> Object:
    if ndmin != NONE:
        made = array(frame, object, dtype, copy=copy, order=order)
        missing = python_value(frame, ndmin) - len(_extents(frame, made))
        return call(frame, Static(np.expand_dims), [made, tuple_of(map(literal, range(missing)))])
    if not constant_truth(frame, copy, "copy"):
        return asarray(frame, object, dtype, order)
    if order not in (NONE, Static("K"), Static("A")):
        return _in_order(frame, stored(frame, as_array(frame, array(frame, object, dtype))), order)
    if is_array(object):
        return astype(frame, object, Static(_element(frame, dtype, object).dtype))
    return from_sequence(frame, object, None if dtype == NONE else as_dtype(frame, dtype))


@emits(np.asarray, arrays=Arrays.FUSED)
def asarray(frame: Frame, a: Object, dtype: Object = NONE, order: Object = NONE) -> Object:
    if order == Static("C") and _extents(frame, a):
        return call(frame, Static(np.ascontiguousarray), [a, dtype])
    if order == Static("F"):
        return call(frame, Static(np.asfortranarray), [a, dtype])
    if class_of(a) is np.ndarray:
        return astype(frame, a, Static(_element(frame, dtype, a).dtype), copy=literal(False))
    return array(frame, a, dtype)


@emits(np.ndarray.astype, arrays=Arrays.FUSED)
def astype(frame: Frame, a: Object, dtype: Object, *, copy: Object = _YES) -> Object:
    source, element = as_array(frame, a), as_dtype(frame, dtype)
    if element == source.element and not constant_truth(frame, copy, "copy"):
        return source
    result = converted(frame, source, element)
    return result if result.shape else stored(frame, result)


@emits(primitives.ramp, arrays=Arrays.FUSED)
def ramp(frame: Frame, count: Object, start: Number, step: Number) -> LazyArray:
    b, extent = frame.b, frame.b.emit(ops.MAX, as_index(frame, count), 0)

    def compute(index: Index, elements: Sequence[Object]) -> Value:
        travelled = b.mul(b.coerce(index[0], start.type), b.coerce(step.value, start.type))
        return b.add(travelled, start.value)

    return LazyArray((extent,), ((extent,),), start.type, (), compute, b.at)


@emits(np.copy, arrays=Arrays.FUSED)
def copy(frame: Frame, a: Object, order: Object = NONE) -> NdArray:
    return _in_order(frame, stored(frame, as_array(frame, a)), order)


@emits(np.ndarray.copy)
def copy_method(frame: Frame, a: NdArray, order: Object = NONE) -> NdArray:
    if a.listed and a.type.rank > 1:
        raise frame.refusal("a list of lists cannot be copied", "use np.array to copy it")
    return _in_order(frame, NdArray(stored(frame, a).value, a.listed), order)


@emits(np.ndarray.fill)
def fill(frame: Frame, a: NdArray, value: Object) -> Object:
    assign_all(frame, a, as_number(frame, value))
    return NONE


@emits(np.shape, np.ndarray.shape, arrays=Arrays.FUSED)
def shape_tuple(frame: Frame, a: Object) -> Object:
    return tuple_of(map(Number, _extents(frame, a)))


@emits(np.ndim, np.ndarray.ndim, arrays=Arrays.FUSED)
def ndim(frame: Frame, a: Object) -> Object:
    return literal(len(_extents(frame, a)))


@emits(np.size, np.ndarray.size, arrays=Arrays.FUSED)
def size(frame: Frame, a: Object, axis: Object = NONE) -> Object:
    if axis != NONE:
        return get_item(frame, shape_tuple(frame, a), axis)
    count: Value = const(1)
    for extent in _extents(frame, a):
        count = frame.b.mul(count, extent)
    return Number(count)


@emits(np.ndarray.dtype, np.generic.dtype, arrays=Arrays.FUSED)
def dtype_of(frame: Frame, a: Object) -> Object:
    return Static(_element(frame, NONE, a).dtype)


def _extents(frame: Frame, value: Object) -> tuple[Value, ...]:
    return () if isinstance(value, Number) else shape_of(frame.b, as_array(frame, value))
