"""Divisors, roots and counting. A count that outgrows 64 bits raises OverflowError."""

import math
from typing import Any

import numpy as np

from retrograd.library.registry import implements, internal

_LARGEST = 2**63 - 1
_LARGEST_ROOT = math.isqrt(2**64 - 1)


@internal
def _integer(n: Any) -> int:
    return int(n | 0)  # which a float refuses


@internal
def _checked_product(m: int, n: int) -> int:
    if n != 0 and m > _LARGEST // n:
        raise OverflowError("the result does not fit in 64 bits")
    return m * n


@internal
def _magnitude(n: Any) -> Any:
    """As a uint64, which holds that of the most negative integer too."""
    bits = np.bitwise_or(n, 0).astype(np.uint64)
    return -bits if n < 0 else bits


@internal
def _common_divisor(*integers: Any) -> Any:
    divisor = np.uint64(0)
    for each in integers:
        rest = _magnitude(each)
        while rest:
            divisor, rest = rest, divisor % rest
    return divisor


@implements(math.gcd)
def gcd(*integers: Any) -> int:
    return int(_common_divisor(*integers))


@implements(math.lcm)
def lcm(*integers: Any) -> int:
    multiple = 1
    for each in integers:
        if each == 0:
            multiple = 0
    for each in integers:
        if multiple:
            factor = _magnitude(each) // _common_divisor(multiple, each)
            multiple = _checked_product(multiple, int(factor))
    return multiple


@implements(np.gcd)
def numpy_gcd(x: Any, y: Any, /) -> Any:
    return _common_divisor(x, y).astype(np.bitwise_or(x, y).dtype)


@implements(np.lcm)
def numpy_lcm(x: Any, y: Any, /) -> Any:
    multiple = _magnitude(x) // np.maximum(_common_divisor(x, y), 1) * _magnitude(y)
    return multiple.astype(np.bitwise_or(x, y).dtype)  # which wraps, as in NumPy


@implements(math.isqrt)
def isqrt(n: Any, /) -> int:
    size = _magnitude(n)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = min(int(math.sqrt(n)) + 1, _LARGEST_ROOT)
    while np.uint64(root) * np.uint64(root) > size:
        root -= 1
    return root


@implements(math.factorial)
def factorial(n: Any, /) -> int:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return math.perm(n, n)


@implements(math.perm)
def permutations(n: Any, k: Any = None, /) -> int:
    n, k = _integer(n), _integer(n if k is None else k)
    if n < 0 or k < 0:
        raise ValueError("n and k must be non-negative integers")
    if k > n:
        return 0
    count = 1
    for taken in range(k):
        count = _checked_product(count, n - taken)
    return count


@implements(math.comb)
def combinations(n: Any, k: Any, /) -> int:
    n, k = _integer(n), _integer(k)
    if n < 0 or k < 0:
        raise ValueError("n and k must be non-negative integers")
    count = int(k <= n)
    for taken in range(min(k, n - k)):
        common = math.gcd(count, taken + 1)  # dividing first keeps the product in range
        count = _checked_product(count // common, (n - taken) // ((taken + 1) // common))
    return count
