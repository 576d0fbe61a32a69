"""`norm`, of vectors and of matrices."""

import math
from typing import Any

import numpy as np

from retrograd.library.linalg.tools import moved_last
from retrograd.library.numpy.statistics import root_of_squares
from retrograd.library.registry import Arrays, implements, internal


@implements(np.linalg.norm, arrays=Arrays.FUSED)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if not isinstance(x, np.ndarray):
        return np.linalg.norm(np.array(x), ord, axis, keepdims)
    if not np.issubdtype(x.dtype, np.floating):
        return np.linalg.norm(x * 1.0, ord, axis, keepdims)
    if axis is None and ord is None:
        return root_of_squares(np.sum(x * x, keepdims=keepdims))
    count = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
    if count == 1:
        return _of_vectors(x, 2 if ord is None else ord, axis, keepdims)
    if count != 2:
        raise ValueError("Improper number of dimensions to norm.")
    axes = (0, 1) if axis is None else axis
    if ord is None or (isinstance(ord, str) and ord in ("fro", "f")):
        return root_of_squares(np.sum(x * x, axes, keepdims=keepdims))
    result = _of_matrices(moved_last(x, axes), ord)
    return np.expand_dims(result, axes) if keepdims else result


@internal
def _of_vectors(x: Any, ord: Any, axis: Any, keepdims: Any) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == 2:
        return root_of_squares(np.sum(x * x, axis, keepdims=keepdims))
    if ord == 1:
        return np.sum(np.abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axis, x.dtype, keepdims=keepdims)
    if ord == math.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return np.min(np.abs(x), axis, keepdims=keepdims)
    total = np.sum(np.abs(x) ** x.dtype.type(ord), axis, keepdims=keepdims)
    return np.where(total == 0, 0, total) ** x.dtype.type(1 / ord)


@internal
def _of_matrices(x: Any, ord: Any) -> Any:
    if isinstance(ord, str):
        if ord != "nuc":
            raise ValueError("Invalid norm order for matrices.")
        return np.sum(np.linalg.svdvals(x), -1)
    if abs(ord) == 2:
        sizes = np.linalg.svdvals(x)
    elif abs(ord) == 1:
        sizes = np.sum(np.abs(x), -2)
    elif abs(ord) == math.inf:
        sizes = np.sum(np.abs(x), -1)
    else:
        raise ValueError("Invalid norm order for matrices.")
    return np.max(sizes, -1, initial=0) if ord > 0 else np.min(sizes, -1)
