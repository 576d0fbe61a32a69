"""NumPy's elementwise functions that are short formulas, written for scalars."""

import math
from typing import Any

import numpy as np

from retrograd.library.registry import Arrays, implements, internal

_SINC_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11)))


@internal
def _floats(x: Any, y: Any) -> tuple[Any, Any]:
    """Both as the float type that NumPy would compute in."""
    common = np.copysign(x, y).dtype.type
    return common(x), common(y)


@implements(np.positive, np.conjugate)
def positive(x: Any, /) -> Any:
    return np.negative(np.negative(x))


@implements(np.square)
def square(x: Any, /) -> Any:
    return np.int8(x) if np.result_type(x) == np.bool_ else np.multiply(x, x)


@implements(np.reciprocal)
def reciprocal(x: Any, /) -> Any:
    return np.positive(x).dtype.type(np.divide(1, x))


@implements(np.sign)
def sign(x: Any, /) -> Any:
    x = np.positive(x)
    return x.dtype.type(x > 0) - x.dtype.type(x < 0) if x == x else x


@implements(np.signbit)
def signbit(x: Any, /) -> Any:
    return np.less(math.copysign(1.0, x), 0.0)


@implements(np.heaviside)
def heaviside(x: Any, at_zero: Any, /) -> Any:
    x, at_zero = _floats(x, at_zero)
    return np.where(x > 0, 1, np.where(x < 0, 0, np.where(x == 0, at_zero, x)))


@implements(np.clip, arrays=Arrays.ELEMENTWISE)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a, a_min, a_max = np.maximum(a, a), a_min if min is None else min, a_max if max is None else max
    if np.issubdtype(a.dtype, np.integer) and a.dtype != np.int64:  # a bound need not fit
        limits = np.iinfo(a.dtype)
        if type(a_min) is int:
            a_min = int(np.maximum(a_min, limits.min))
        if type(a_max) is int and a.dtype != np.uint64:
            a_max = int(np.minimum(a_max, limits.max))
    if a_min is not None and a_max is not None:  # all three promote together
        a = a.astype(np.result_type(a, a_min, a_max))
        return _between(a, a.dtype.type(a_min), a.dtype.type(a_max))
    if a_min is not None:
        return np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


@internal
def _between(a: Any, low: Any, high: Any) -> Any:
    """By Python's `min` and `max`, so that a zero that ties with a bound keeps its sign."""
    return low if low != low else high if high != high else min(max(a, low), high)


@implements(np.ndarray.clip, arrays=Arrays.FUSED)
def clip_method(a: Any, min: Any = None, max: Any = None) -> Any:
    return np.clip(a, min, max)


@implements(np.ndarray.round, arrays=Arrays.FUSED)
def round_method(a: Any, decimals: int = 0) -> Any:
    return np.round(a, decimals)


@implements(np.nan_to_num, arrays=Arrays.ELEMENTWISE)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.maximum(x, x)
    if x.dtype.kind != "f":
        return x
    limits, same = np.finfo(x.dtype), x.dtype.type
    high = same(limits.max if posinf is None else posinf)
    low = same(limits.min if neginf is None else neginf)
    return same(nan) if x != x else x if np.isfinite(x) else high if x > 0 else low


@implements(np.fmin)
def fmin(x: Any, y: Any, /) -> Any:
    common = np.minimum(x, y).dtype.type
    return common(y) if x != x else min(common(x), common(y))


@implements(np.fmax)
def fmax(x: Any, y: Any, /) -> Any:
    common = np.maximum(x, y).dtype.type
    return common(y) if x != x else max(common(x), common(y))


@implements(np.deg2rad, np.radians)
def radians(x: Any, /) -> Any:
    return _floats(x, x)[0] * (math.pi / 180.0)


@implements(np.rad2deg, np.degrees)
def degrees(x: Any, /) -> Any:
    return _floats(x, x)[0] * (180.0 / math.pi)


@implements(np.float_power)
def float_power(x: Any, y: Any, /) -> Any:
    return np.float64(x) ** np.float64(y)


@implements(np.divmod)
def quotient_and_remainder(x: Any, y: Any, /) -> Any:
    return np.floor_divide(x, y), np.remainder(x, y)


@implements(np.modf)
def modf(x: Any, /) -> Any:
    fraction, whole = math.modf(x)
    return np.fabs(x).dtype.type(fraction), np.fabs(x).dtype.type(whole)


@implements(np.ldexp)
def ldexp(x: Any, exponent: Any, /) -> Any:
    return np.fabs(x).dtype.type(math.ldexp(x, exponent))


@implements(np.logaddexp)
def logaddexp(x: Any, y: Any, /) -> Any:
    x, y = _floats(x, y)
    high, low = (x, y) if x > y else (y, x)
    if high == low and np.isinf(high):
        return high
    return high + np.log1p(np.exp(low - high))


@implements(np.logaddexp2)
def logaddexp2(x: Any, y: Any, /) -> Any:
    x, y = _floats(x, y)
    high, low = (x, y) if x > y else (y, x)
    if high == low and np.isinf(high):
        return high
    return high + np.log1p(np.exp2(low - high)) / math.log(2.0)


@implements(np.sinc, arrays=Arrays.ELEMENTWISE)
def sinc(x: Any) -> Any:
    angle = math.pi * np.positive(x)
    if abs(angle) < 1.0:  # the quotient's derivatives cancel here, and the series' do not
        squared, total = angle * angle, angle.dtype.type(0)
        for coefficient in _SINC_SERIES:
            total = total * squared + coefficient
        return total
    return np.sin(angle) / angle


@implements(np.isclose, arrays=Arrays.ELEMENTWISE)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    near = np.isfinite(b) and abs(a * 1.0 - b) <= atol + rtol * abs(b * 1.0)
    return np.bool_(near or a == b or (bool(equal_nan) and a != a and b != b))
