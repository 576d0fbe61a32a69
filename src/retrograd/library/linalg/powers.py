"""Products of many matrices."""

from functools import reduce
from typing import Any

import numpy as np

from retrograd.library.complex_forms import generic
from retrograd.library.registry import internal


@generic(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    base, bits = np.linalg.inv(a) if n < 0 else a.copy(), abs(n)
    total = np.zeros_like(base) + np.eye(a.shape[-1], dtype=base.dtype)
    while bits:
        if bits & 1:
            total = total @ base
        bits >>= 1
        if bits:
            base = base @ base
    return total


@generic(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    """From the end that is a vector, if only one is."""
    if np.ndim(arrays[-1]) == 1:
        return reduce(_before, arrays[-2::-1], arrays[-1])
    return reduce(np.matmul, arrays[1:], arrays[0])


@internal
def _before(right: Any, left: Any) -> Any:
    return left @ right
