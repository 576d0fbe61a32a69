"""Sums and products of sparse matrices, as those of their entries. Both tiers run this source."""

from typing import Any

import numpy as np
from scipy import sparse

from retrograd.language.errors import Unsupported
from retrograd.library.registry import internal
from retrograd.library.scipy.sparse import plans
from retrograd.library.scipy.sparse.forms import assembled, like, triplets
from retrograd.library.scipy.sparse.tools import dense_matrix, planned


@internal
def dense(a: Any) -> Any:
    rows, columns, values = triplets(a)
    found = np.zeros(a.shape, values.dtype)
    np.add.at(found, (rows, columns), values)
    return found


@internal
def _compressed(a: Any) -> Any:
    return like(a, "csc" if a.format == "csc" else "csr")


@internal
def _signed(sign: int, values: Any) -> Any:
    """Not a product, which would turn truth values into integers."""
    return values if sign > 0 else -values


@internal
def added(a: Any, b: Any, first: int, second: int) -> Any:
    """`first * a + second * b`, for factors that are 1 or -1."""
    if not sparse.issparse(b):
        if np.ndim(b):
            return as_dense_of(a, _signed(first, dense(a)) + _signed(second, np.asarray(b)))
        if b != 0:
            raise NotImplementedError("adding a nonzero scalar to a sparse array is not supported")
        i, j, x = triplets(a)
        return assembled(_compressed(a), a.shape, i, j, _signed(first, x))
    if a.shape != b.shape:
        raise ValueError("inconsistent shapes")
    (i, j, x), (k, m, y) = triplets(a), triplets(b)
    values = np.concatenate((_signed(first, x), _signed(second, y)))
    return assembled(
        _compressed(a), a.shape, np.concatenate((i, k)), np.concatenate((j, m)), values
    )


@internal
def sparse_product(a: Any, b: Any) -> Any:
    if a.shape[1] != b.shape[0]:
        raise ValueError("dimension mismatch")
    (i, j, x), (k, m, y) = triplets(a), triplets(b)
    left, right = planned(plans.product_terms, "ll", j, k, b.shape[0])
    return assembled(
        _compressed(a), (a.shape[0], b.shape[1]), i[left], m[right], x[left] * y[right]
    )


@internal
def multiplied(a: Any, b: Any) -> Any:
    """Entry by entry. `b` is sparse, or an array that broadcasts to the shape of `a`."""
    i, j, x = triplets(a)
    shape = np.broadcast_shapes(a.shape, b.shape if sparse.issparse(b) else np.shape(b))
    if shape != a.shape or (sparse.issparse(b) and shape != b.shape):
        raise Unsupported("a sparse matrix cannot be broadcast to a larger shape")
    if not sparse.issparse(b):
        return assembled(like(a, "coo"), a.shape, i, j, x * np.broadcast_to(b, a.shape)[i, j])
    k, m, y = triplets(b)
    left, right = planned(plans.common_places, "ll", i, j, k, m)
    return assembled(_compressed(a), a.shape, i[left], j[left], x[left] * y[right])


@internal
def kronecker(a: Any, b: Any, format: Any) -> Any:
    (i, j, x), (k, m, y), (height, width) = triplets(a), triplets(b), b.shape
    rows = (i.astype(np.int64)[:, None] * height + k).ravel()
    columns = (j.astype(np.int64)[:, None] * width + m).ravel()
    cls = like(a if isinstance(a, sparse.sparray) else b, format or "csr")
    shape = a.shape[0] * height, a.shape[1] * width
    return assembled(cls, shape, rows, columns, (x[:, None] * y).ravel())


@internal
def total(a: Any, axis: Any = None) -> Any:
    rows, columns, values = triplets(a)
    if axis is None:
        return values.sum()
    if not -2 <= axis < 2:
        raise ValueError("axis out of range")
    found = np.zeros(a.shape[1 - axis % 2], values[:0].sum().dtype)
    np.add.at(found, rows if axis % 2 else columns, values)
    return found if isinstance(a, sparse.sparray) else dense_matrix(np.expand_dims(found, axis))


@internal
def mean(a: Any, axis: Any = None) -> Any:
    return total(a * (1 / (a.shape[0] * a.shape[1] if axis is None else a.shape[axis])), axis)


@internal
def as_dense_of(a: Any, array: Any) -> Any:
    """A dense result, in the class that goes with this sparse one."""
    return array if isinstance(a, sparse.sparray) else dense_matrix(array)


@internal
def diagonal(a: Any, k: int = 0) -> Any:
    rows, columns, values = triplets(a)
    found = np.zeros(max(min(a.shape[0] + min(k, 0), a.shape[1] - max(k, 0)), 0), values.dtype)
    own = np.flatnonzero(columns - rows == k)
    np.add.at(found, rows[own] + min(k, 0), values[own])
    return found
