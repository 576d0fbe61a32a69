"""Sums over chosen axes of a product."""

import math
from typing import Any

import numpy as np

from retrograd.library.registry import implements, internal


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    if isinstance(axes, tuple | list):
        first, second = (_as_tuple(each) for each in axes)
    else:
        first, second = tuple(range(-axes, 0)), tuple(range(axes))
    if len(first) != len(second):
        raise ValueError("shape-mismatch for sum")
    left = np.moveaxis(a, first, tuple(range(-len(first), 0)))
    right = np.moveaxis(b, second, tuple(range(len(second))))
    rows, columns = left.shape[: left.ndim - len(first)], right.shape[len(second) :]
    summed = right.shape[: len(second)]
    if left.shape[len(rows) :] != summed:
        raise ValueError("shape-mismatch for sum")
    inner = math.prod(summed)
    product = left.reshape(math.prod(rows), inner) @ right.reshape(inner, math.prod(columns))
    return product.reshape(rows + columns)


@internal
def stacked_tensordot(a: Any, b: Any, stacked: int, summed: int) -> Any:
    """For each index of the leading axes, the sum over the last axes of `a` and the next of `b`.

    As in `einsum`, an extent of 1 is broadcast on those axes too.
    """
    rows, columns = a.shape[stacked : a.ndim - summed], b.shape[stacked + summed :]
    inner = _broadcast(a.shape[a.ndim - summed :], b.shape[stacked : stacked + summed])
    left = np.broadcast_to(a, a.shape[:stacked] + rows + inner)
    right = np.broadcast_to(b, b.shape[:stacked] + inner + columns)
    left = left.reshape((*a.shape[:stacked], math.prod(rows), math.prod(inner)))
    product = left @ right.reshape((*b.shape[:stacked], math.prod(inner), math.prod(columns)))
    return product.reshape(product.shape[:stacked] + rows + columns)


@internal
def _broadcast(first: Any, second: Any) -> Any:
    if not first:
        return ()
    return (second[0] if first[0] == 1 else first[0], *_broadcast(first[1:], second[1:]))


@internal
def _as_tuple(axes: Any) -> Any:
    return tuple(axes) if isinstance(axes, tuple | list) else (axes,)


@internal
def square_diagonal(a: Any, axis1: int, axis2: int) -> Any:
    m, n = a.shape[axis1], a.shape[axis2]
    if m != n:
        raise ValueError(f"axes with one subscript have the extents {m} and {n}")
    return np.diagonal(a, 0, axis1, axis2)
