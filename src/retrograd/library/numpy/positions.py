"""Arrays of indices, and functions that are applied at each index."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from retrograd.library.complex_forms import generic
from retrograd.library.primitives import flat
from retrograd.library.registry import implements, internal


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    lines = np.ix_(*[np.arange(n).astype(dtype) for n in dimensions])
    return lines if sparse else np.stack(np.meshgrid(*lines, indexing="ij"))


@implements(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: Any = None) -> Any:
    return np.nonzero(np.tri(n, m, k, bool))


@implements(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: Any = None) -> Any:
    return np.nonzero(~np.tri(n, m, k - 1, bool))


@generic(np.tril_indices_from)
def tril_indices_from(arr: Any, k: int = 0) -> Any:
    rows, columns = arr.shape
    return np.tril_indices(rows, k, columns)


@generic(np.triu_indices_from)
def triu_indices_from(arr: Any, k: int = 0) -> Any:
    rows, columns = arr.shape
    return np.triu_indices(rows, k, columns)


@implements(np.diag_indices)
def diag_indices(n: int, ndim: int = 2) -> Any:
    return (np.arange(n),) * ndim


@generic(np.diag_indices_from)
def diag_indices_from(arr: Any) -> Any:
    if arr.ndim < 2 or min(arr.shape) != max(arr.shape):
        raise ValueError("All dimensions of input must be of equal length")
    return np.diag_indices(len(arr), arr.ndim)


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    if len(dims) == 0:
        return np.int64(0)
    last = np.asarray(multi_index[len(dims) - 1])
    if np.any((last < 0) | (last >= dims[-1])):
        raise ValueError("invalid entry in coordinates array")
    return np.ravel_multi_index(multi_index, dims[:-1]) * dims[-1] + last


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float) -> Any:
    return function(*np.meshgrid(*[np.arange(n).astype(dtype) for n in shape], indexing="ij"))


@generic(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any) -> Any:
    moved = np.moveaxis(arr, axis, -1)
    lines = flat(moved).reshape(math.prod(moved.shape[:-1]), moved.shape[-1])
    if len(lines) == 0:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(lines[0], *args))
    results = np.empty((len(lines), *first.shape), first.dtype)
    results[0] = first
    for k in range(1, len(lines)):
        results[k] = func1d(lines[k], *args)
    start, results = axis % moved.ndim, results.reshape((*moved.shape[:-1], *first.shape))
    return np.moveaxis(
        results, tuple(range(-first.ndim, 0)), tuple(range(start, start + first.ndim))
    )


@internal
def vectorized(function: Any, otypes: Any, *args: Any) -> Any:
    """The dtype holds whatever the function can return. NumPy's holds the first result."""
    shape = np.broadcast_shapes(*[np.shape(each) for each in args])
    columns = [flat(np.full(shape, each)) for each in args]
    if len(columns[0]) == 0:
        raise ValueError("cannot call `vectorize` on size 0 inputs")
    first = function(*[column[0].item() for column in columns])
    results = np.full(len(columns[0]), first, None if otypes is None else otypes)
    for k in range(1, len(results)):
        results[k] = function(*[column[k].item() for column in columns])
    return results.reshape(shape)


@implements(np.vectorize)
def vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    return partial(vectorized, pyfunc, None if otypes is None else otypes[0])


@implements(np.isscalar)
def isscalar(element: Any) -> bool:
    return isinstance(element, (int, float, complex, str, np.generic))


@generic(np.asanyarray)
def asanyarray(a: Any, dtype: Any = None) -> Any:
    return np.asarray(a, dtype)


@generic(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Any:
    return x.astype(dtype) if copy else x.astype(dtype, copy=False)


@implements(np.ndarray.tolist)
def to_list(a: Any, /) -> Any:
    if a.ndim == 0:
        return a[()].item()
    return [row.tolist() if a.ndim > 1 else row.item() for row in a]


@generic(np.ndenumerate)
def ndenumerate(arr: Any) -> Any:
    array = np.asarray(arr)
    for index in np.ndindex(array.shape):
        yield index, array[index]


@implements(np.fromiter)
def from_iterable(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if len(items) < count:
        raise ValueError("iterator too short")
    return np.array(items, dtype)


@implements(np.ndarray.itemsize)
def itemsize(a: Any) -> Any:
    return a.dtype.itemsize


@implements(np.ndarray.nbytes)
def nbytes(a: Any) -> Any:
    return a.size * a.dtype.itemsize
