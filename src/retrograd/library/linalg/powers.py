"""Products of many matrices, and the functions of a matrix that are made of them."""

import math
from functools import reduce
from typing import Any

import numpy as np

from retrograd.library.complex_forms import generic
from retrograd.library.primitives import constant
from retrograd.library.registry import internal

# The numerator of the diagonal Padé approximant of degree 13 to `exp`, from its constant term up.
_PADE = np.array([math.comb(13, k) / math.perm(26, k) for k in range(14)])
_PADE_REACH = 4.0  # the 1-norm up to which it, and its derivative, are exact in float64
_MOST_ROOT_STEPS = 100
_SERIES_REACH, _SERIES_TERMS = 0.25, 12  # from the identity, in the 1-norm; exact in float64 there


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


@internal
def exponential(a: Any) -> Any:
    """Of a real matrix, by scaling and squaring."""
    size = float(np.linalg.norm(constant(a), 1))
    halvings = math.ceil(math.log2(size / _PADE_REACH)) if _PADE_REACH < size < math.inf else 0
    a, one = a * 0.5**halvings, np.eye(len(a), dtype=a.dtype)
    square, even, odd = a @ a, one * float(_PADE[12]), one * float(_PADE[13])
    for k in range(10, -1, -2):
        even, odd = square @ even + float(_PADE[k]) * one, square @ odd + float(_PADE[k + 1]) * one
    odd = a @ odd
    result = np.linalg.solve(even - odd, even + odd)
    for _ in range(halvings):
        result = result @ result
    return result


@internal
def square_root(a: Any) -> Any:
    """Of a real matrix, by Denman and Beavers's iteration.

    It converges quadratically. Each step after that makes more orders of the derivative exact.
    """
    scale = float(np.linalg.norm(constant(a), 1))
    root, inverse, spare = a / scale, np.eye(len(a), dtype=a.dtype), 3
    for _ in range(_MOST_ROOT_STEPS):
        following = (root + np.linalg.inv(inverse)) / 2
        change = np.abs(constant(following - root)).max()
        root, inverse = following, (inverse + np.linalg.inv(root)) / 2
        spare -= int(change < math.sqrt(np.finfo(a.dtype).eps))
        if spare == 0:
            break
    if spare:
        raise np.linalg.LinAlgError("the matrix has no principal square root of its own dtype")
    return root * math.sqrt(scale)


@internal
def logarithm(a: Any) -> Any:
    """Of a real matrix: square roots until it is near the identity, then the series of `artanh`."""
    one, factor = np.eye(len(a), dtype=a.dtype), 2.0
    while np.linalg.norm(constant(a) - one, 1) > _SERIES_REACH:
        a, factor = square_root(a), 2 * factor
    z = np.linalg.solve(a + one, a - one)
    square, total = z @ z, np.zeros_like(z)
    for k in range(_SERIES_TERMS - 1, -1, -1):
        total = square @ total + one / (2 * k + 1)
    return factor * (z @ total)
