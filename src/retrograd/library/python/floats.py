"""The functions of `math` that take floats apart, or are short formulas."""

import math
import sys

from retrograd.library.registry import implements, internal

_LEAST_EXPONENT = -1074
_LEAST_NORMAL_EXPONENT = -1022
_GREATEST_EXPONENT = 1023
_PRECISION = 53
_GREATEST = sys.float_info.max


@implements(math.degrees)
def degrees(x: float, /) -> float:
    return float(x) * (180.0 / math.pi)


@implements(math.radians)
def radians(x: float, /) -> float:
    return float(x) * (math.pi / 180.0)


@implements(math.isclose)
def isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0.0 or abs_tol < 0.0:
        raise ValueError("tolerances must be non-negative")
    a, b = float(a), float(b)
    allowed = max(float(rel_tol) * max(abs(a), abs(b)), float(abs_tol))
    return a == b or (math.isfinite(a) and math.isfinite(b) and abs(a - b) <= allowed)


@implements(math.modf)
def modf(x: float, /) -> tuple[float, float]:
    x = float(x)
    fraction = math.copysign(0.0, x) if math.isinf(x) else math.fmod(x, 1.0)
    whole = x - fraction
    return fraction, whole if whole != 0.0 else math.copysign(0.0, x)


@implements(math.remainder)
def remainder(x: float, y: float, /) -> float:
    x, size = float(x), math.fabs(y)
    rest = math.fmod(x, size)
    other = rest - math.copysign(size, rest)
    if abs(other) == abs(rest):  # halfway, so the quotient must be even
        return rest if abs(math.fmod(x, 2.0 * size)) < size else other
    return other if abs(other) < abs(rest) else rest


@internal
def _power_of_two(exponent: int) -> float:
    """Exactly, which `exp2` does not promise."""
    power, base, bits = 1.0, 2.0 if exponent > 0 else 0.5, abs(exponent)
    while bits:
        if bits & 1:
            power *= base
        base, bits = base * base, bits >> 1
    return power


@internal
def _exponent(x: float) -> int:
    """For a finite x other than zero, the e with 2 ** e <= abs(x) < 2 ** (e + 1)."""
    size = abs(x)
    guess = min(max(math.floor(math.log2(size)), _LEAST_EXPONENT), _GREATEST_EXPONENT)
    power = _power_of_two(guess)
    return guess - (size < power) + (size >= 2.0 * power)


@implements(math.frexp)
def frexp(x: float, /) -> tuple[float, int]:
    x = float(x)
    if x == 0.0 or not math.isfinite(x):
        return x, 0
    exponent = _exponent(x)
    return x / _power_of_two(exponent) * 0.5, exponent + 1


@implements(math.ldexp)
def ldexp(x: float, i: int, /) -> float:
    x, i = float(x), min(max(int(i | 0), -4000), 4000)
    if x == 0.0 or not math.isfinite(x):
        return x * _power_of_two(min(max(i, _LEAST_EXPONENT), _GREATEST_EXPONENT))
    fraction, exponent = math.frexp(x)
    exponent += i - 1
    # Only the last product can round.
    first = max(exponent, _LEAST_NORMAL_EXPONENT)
    return 2.0 * fraction * _power_of_two(first) * _power_of_two(exponent - first)


@implements(math.ulp)
def ulp(x: float, /) -> float:
    x = float(x)
    if not math.isfinite(x):
        return abs(x)
    exponent = _exponent(x) - (_PRECISION - 1) if x != 0.0 else _LEAST_EXPONENT
    return _power_of_two(max(exponent, _LEAST_EXPONENT))


@implements(math.nextafter)
def nextafter(x: float, y: float, /) -> float:
    x, y = float(x), float(y)
    if x == y or math.isnan(x) or math.isnan(y):
        return x + y if x != y else y
    if math.isinf(x):
        return math.copysign(_GREATEST, x)
    step = math.ulp(x) if y > x else -math.ulp(x)
    half = x + 0.5 * step  # floats are twice as dense just below a power of two
    following = half if half != x and half - x == 0.5 * step else x + step
    return following if following != 0.0 else math.copysign(0.0, x)
