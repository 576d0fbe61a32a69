"""The exponential, square root and logarithm of a real matrix.

The first two are opaque, so that all calls share one body and their iterations are not taped.
"""

import math
from typing import Any

import numpy as np

from retrograd.library.linalg.tools import opaque
from retrograd.library.primitives import constant, of_any_size
from retrograd.library.registry import internal
from retrograd.library.scipy.linalg.equations import sylvester

# The numerator of the diagonal Padé approximant of degree 13 to `exp`, from its constant term up.
_PADE = tuple(math.comb(13, k) / math.perm(26, k) for k in range(14))
_PADE_REACH = 4.0  # the 1-norm up to which it, and its derivative, are exact in float64
_MOST_ROOT_STEPS = 100
_SERIES_REACH, _SERIES_TERMS = 0.25, 12  # from the identity, in the 1-norm; exact in float64 there


@internal
def exponential(a: Any) -> Any:
    return opaque(_exponential, (a,), 1, _exponential_jvp, _exponential_vjp)[0]


@internal
def _exponential(a: Any) -> Any:
    return (_scaled_and_squared((a,))[0],)


@internal
def _exponential_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    return (_scaled_and_squared((args[0], tangents[0]))[1],)


@internal
def _exponential_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    return (_scaled_and_squared((args[0].T.copy(), seeds[0]))[1],)


@internal
def _times(x: Any, y: Any) -> Any:
    """Of two jets. A jet is a tuple of a matrix and, perhaps, its tangent."""
    return (x[0] @ y[0], x[0] @ y[1] + x[1] @ y[0]) if len(x) > 1 else (x[0] @ y[0],)


@internal
def _pade_half(square: Any, fourth: Any, sixth: Any, c: Any) -> Any:
    """The polynomial in `square` with the seven coefficients `c`, by one product of jets."""
    powers = tuple(zip(square, fourth, sixth, strict=True))
    high = _times(sixth, tuple(c[4] * x + c[5] * y + c[6] * z for x, y, z in powers))
    total = tuple(high[k] + c[1] * x + c[2] * y + c[3] * z for k, (x, y, z) in enumerate(powers))
    for k in range(len(total[0])):
        total[0][k, k] += c[0]
    return total


@internal
def _scaled_and_squared(jet: Any) -> Any:
    size = float(np.linalg.norm(constant(jet[0]), 1))
    halvings = math.ceil(math.log2(size / _PADE_REACH)) if _PADE_REACH < size < math.inf else 0
    a = tuple(each * 0.5**halvings for each in jet)
    fourth = _times(square := _times(a, a), square)
    powers = square, fourth, _times(square, fourth)
    even, odd = _pade_half(*powers, _PADE[::2]), _times(a, _pade_half(*powers, _PADE[1::2]))
    inverse = np.linalg.inv(even[0] - odd[0])  # whose condition is modest within the reach
    result: Any = (inverse @ (even[0] + odd[0]),)
    if len(jet) > 1:
        result = result[0], inverse @ (even[1] + odd[1] - (even[1] - odd[1]) @ result[0])
    for _ in range(halvings):
        result = _times(result, result)
    return result


@internal
def square_root(a: Any) -> Any:
    root, failed = opaque(_by_denman_and_beavers, (a,), 1, _root_jvp, _root_vjp)
    if failed:
        raise np.linalg.LinAlgError("the matrix has no principal square root of its own dtype")
    return root


@internal
def _by_denman_and_beavers(a: Any) -> Any:
    """It converges quadratically, so one step after a small change leaves only rounding."""
    scale = float(np.linalg.norm(a, 1))
    root, inverse, spare = a / scale, np.eye(len(a), dtype=a.dtype), 2
    for _ in range(_MOST_ROOT_STEPS):
        following = (root + np.linalg.inv(inverse)) / 2
        spare -= int(np.abs(following - root).max() < math.sqrt(np.finfo(a.dtype).eps))
        root, inverse = following, (inverse + np.linalg.inv(root)) / 2
        if spare == 0:
            break
    return root * math.sqrt(scale), spare != 0


@internal
def _root_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    return (sylvester(results[0], results[0], tangents[0]),)


@internal
def _root_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    return (sylvester(results[0].T, results[0].T, seeds[0]),)


@internal
def logarithm(a: Any) -> Any:
    """Square roots until it is near the identity, then the series of `artanh`."""
    a = of_any_size(a)
    one, factor = of_any_size(np.eye(len(a), dtype=a.dtype)), 2.0
    while np.linalg.norm(constant(a) - one, 1) > _SERIES_REACH:
        a, factor = square_root(a), 2 * factor
    z = np.linalg.solve(a + one, a - one)
    square, total = z @ z, np.zeros_like(z)
    for k in range(_SERIES_TERMS - 1, -1, -1):
        total = square @ total + one / (2 * k + 1)
    return factor * (z @ total)
