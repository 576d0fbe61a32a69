"""Running totals and differences, and the methods of ufuncs."""

from typing import Any

import numpy as np

from retrograd.library.numpy.shapes import along, as_lines, with_extent
from retrograd.library.primitives import axis_number, flat
from retrograd.library.registry import Arrays, implements, internal

_REDUCTIONS = (
    (np.add, np.sum),
    (np.multiply, np.prod),
    (np.minimum, np.min),
    (np.maximum, np.max),
    (np.logical_and, np.all),
    (np.logical_or, np.any),
)


@internal
def _accumulate_in_place(ufunc: Any, a: Any, axis: int) -> None:
    if axis > 0:
        for row in a:
            _accumulate_in_place(ufunc, row, axis - 1)
    elif a.ndim > 1:
        for k in range(1, len(a)):
            a[k] = ufunc(a[k - 1], a[k])
    elif len(a):
        total = a[0]
        for k in range(1, len(a)):
            a[k] = total = ufunc(total, a[k])


@implements(np.ufunc.accumulate)
def accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None) -> Any:
    if dtype is None and (ufunc is np.add or ufunc is np.multiply):
        dtype = np.sum(np.zeros(0, np.asarray(array).dtype)).dtype
    elif dtype is None:
        empty = np.zeros(0, np.asarray(array).dtype)
        dtype = ufunc(empty, empty).dtype
    result = np.array(array, dtype)
    _accumulate_in_place(ufunc, result, axis_number(axis, result.ndim))
    return result


@implements(np.ufunc.reduce, arrays=Arrays.FUSED)
def reduce(ufunc: Any, array: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    if np.ndim(array) == 0 and axis in (0, -1):
        return ufunc.reduce(array, None)
    for known, reduction in _REDUCTIONS:
        if ufunc is known:
            return reduction(array, axis, keepdims=keepdims)
    return fold(ufunc, np.asarray(array), axis, keepdims)


@internal
def fold(ufunc: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    rows = np.moveaxis(as_lines(a, axis), -1, 0)
    dtype = ufunc(rows[:0], rows[:0]).dtype
    if ufunc.identity is not None:
        total = np.full(rows.shape[1:], np.asarray(ufunc.identity).astype(dtype))
    elif len(rows) == 0:
        raise ValueError("zero-size array to a reduction operation which has no identity")
    else:
        total, rows = np.array(rows[0], dtype), rows[1:]
    for row in rows:
        total[...] = ufunc(total, row)
    if keepdims:
        return total.reshape((1,) * a.ndim) if axis is None else np.expand_dims(total, axis)
    return total if total.ndim else total[()]


@implements(np.cumsum, np.ndarray.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(flat(a), 0, dtype) if axis is None else np.add.accumulate(a, axis, dtype)


@implements(np.cumprod, np.ndarray.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(flat(a), 0, dtype) if axis is None else np.multiply.accumulate(a, axis, dtype)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if prepend is not None or append is not None:
        edge = with_extent(np.shape(a), axis, 1)
        given = [each for each in (prepend, a, append) if each is not None]
        parts = [each if np.ndim(each) else np.full(edge, each) for each in given]
        return np.diff(np.concatenate(parts, axis) if n else a, n, axis)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    a = np.asarray(a)
    later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
    minus = np.not_equal if a.dtype == np.bool_ else np.subtract
    if n == 0:
        return a
    result = minus(a[later], a[earlier])
    for _ in range(n - 1):
        result = minus(result[later], result[earlier])
    return result


@implements(np.ediff1d)
def ediff1d(ary: Any) -> Any:
    return np.diff(flat(ary))


@implements(np.ufunc.outer, arrays=Arrays.FUSED)
def outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    return ufunc(np.asarray(a)[(..., *(None,) * np.ndim(b))], np.asarray(b))


@implements(np.ufunc.reduceat)
def reduceat(ufunc: Any, array: Any, indices: Any, axis: int = 0) -> Any:
    rows, starts = np.moveaxis(array, axis, 0), np.asarray(indices)
    if np.any((starts < 0) | (starts >= len(rows))):
        raise IndexError("an index is out of bounds in reduceat")
    result = np.empty((len(starts), *rows.shape[1:]), ufunc.accumulate(rows[:0]).dtype)
    for k, start in enumerate(starts):
        stop = max(starts[k + 1], start + 1) if k + 1 < len(starts) else len(rows)
        result[k] = ufunc.reduce(rows[start:stop])
    return np.moveaxis(result, 0, axis)


@internal
def _as_positions(key: Any) -> Any:
    return np.nonzero(key) if np.asarray(key).dtype == np.bool_ else (key,)


@implements(np.ufunc.at)
def update_at(ufunc: Any, a: Any, indices: Any, b: Any, /) -> None:
    """Unlike `a[indices] += b`, it applies every term where an index repeats."""
    given = indices if isinstance(indices, tuple) else (indices,)
    keys = [each for key in given for each in _as_positions(key)]
    shape = np.shape(sum(np.asarray(key) * 0 for key in keys))
    places = [flat(np.full(shape, key)) for key in keys]
    count, item = len(places[0]), a.shape[len(keys) :]
    for axis, line in enumerate(places):  # as in NumPy, before anything else can fail or change
        size = a.shape[axis]
        for index in line:
            if index < -size or index >= size:
                raise IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")
    terms = np.full((*shape, *item), b).reshape((count, *item))
    for k in range(count):
        place = tuple(each[k] for each in places)
        a[place] = ufunc(a[place], terms[k]).astype(a.dtype)
