"""More elementary functions, made from those of `approximations` in double precision.

Each gives NaN for the rare arguments that it does not reach, and libm then has the last word. See
Note [Slow-path fix-ups]. The powers and logarithms err by less than half an ulp before their last
rounding, so a result that a float can hold, such as `9 ** 1.5`, is exact.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import wraps
from typing import TypeAlias

from retrograd.backends.llvm import polynomials
from retrograd.backends.llvm.approximations import Format, Number, exp, expm1_parts, split_mantissa
from retrograd.backends.llvm.polynomials import LN2, LN10, PI

Pair: TypeAlias = tuple[Number, Number]  # a sum that holds more digits than one float

_LARGEST_EXPONENT = 700  # that neither overflows nor underflows


def _within(x: Number, low: float, high: float, result: Number) -> Number:
    return x.when("oge", low, x.when("ole", high, result, math.nan), math.nan)


def _with_sign_of(x: Number, size: Number) -> Number:
    return (size.bits ^ (x.bits & (1 << 63))).floats


def _times(x: Pair, factor: Fraction) -> Pair:
    (high, low), (first, second) = x, Format(x[0]).words(factor, 2)
    product = high * first
    return product, low.fma(first, high.fma(second, high.fma(first, -product)))


def _log(x: Number) -> tuple[Pair, Number]:
    """To 58 bits, beyond its multiple of log(2). Also gives half of that part, roughly."""
    k, f = split_mantissa(x)
    bottom = f + 2
    inverse = 1 / bottom
    s = f * inverse
    rest = (-s).fma(f - (bottom - 2), (-s).fma(bottom, f)) * inverse * 2
    z, (first, second) = s * s, Format(x).words(LN2, 2)
    tail = z.fma(s.fma(z.polynomial(polynomials.log_tail, 0, 0.0295, 7), rest), rest)
    whole = k * first
    high = s.fma(2, whole)
    low = s.fma(2, whole - high) + k.fma(second, k.fma(first, -whole)) + tail
    return (_within(x, Format(x).smallest_normal, 1.7e308, high), low), s


def _exp(x: Pair) -> Number:
    (high, low), format = x, Format(x[0])
    shifted = (high + low).fma(float(1 / LN2), format.shifter + format.bias)
    k, (first, second) = shifted - (format.shifter + format.bias), format.words(-LN2, 2)
    large, small = k.fma(first, high), k.fma(second, low)
    r = large + small
    rough = r + 1
    tail = r.polynomial(polynomials.exp_tail, -0.347, 0.347, 10)
    rest = (r * r).fma(tail, (large - r + small).fma(rough, 1 - rough + r))
    result = (rough + rest) * (shifted.bits << format.fraction_bits).floats
    return abs(high).when("olt", _LARGEST_EXPONENT, result, math.nan)


def power(x: Number, y: Number) -> Number:
    (high, low), s = _log(x)
    product = y * high
    result = _exp((product, y.fma(low, y.fma(high, -product))))
    result = abs(y * s).when("ole", 2.5, result, math.nan)  # or the logarithm's error would show
    return x.when("oeq", 0, y.when("ogt", 0, _zero_unless_negative(x), math.nan), result)


def _zero_unless_negative(zero: Number) -> Number:
    """A power of -0.0 has its sign if the exponent is odd."""
    return _with_sign_of(zero, zero.constant(1)).when("ogt", 0, 0, math.nan)


def cbrt(x: Number) -> Number:
    return _with_sign_of(x, _exp(_times(_log(abs(x))[0], Fraction(1, 3))))


def exp2(x: Number) -> Number:
    return _exp(_times((x, x * 0), LN2))


def _logarithm(ln_base: Fraction) -> Callable[[Number], Number]:
    def in_base(x: Number) -> Number:
        high, low = _times(_log(x)[0], 1 / ln_base)
        return high + low

    return in_base


def _expm1(x: Number) -> Pair:
    large, small = expm1_parts(x, halved=False)
    total = large + small
    return x.when("olt", _LARGEST_EXPONENT, total, math.nan), large - total + small


def cosh(x: Number) -> Number:
    grown = abs(x).when("olt", _LARGEST_EXPONENT, exp(abs(x)), math.nan)
    return grown.fma(0.5, 0.5 / grown)


def sinh(x: Number) -> Number:
    less, error = _expm1(abs(x))
    size = (less + (less / (less + 1) + error)) * 0.5
    return abs(x).when("olt", 2.0**-30, x, _with_sign_of(x, size))


def hypot(x: Number, y: Number) -> Number:
    square = x.fma(x, y * y)
    return (abs(x) + abs(y)).when("oeq", 0, 0, _within(square, 1e-290, 1e300, square.sqrt()))


def atan2(y: Number, x: Number) -> Number:
    """k pi / 4, plus or minus the arctangent of a quotient that is at most tan(pi / 8)."""
    rise, run = abs(y), abs(x)
    least, most = run.when("olt", rise, run, rise), run.when("olt", rise, rise, run)
    near = most * (math.sqrt(2) - 1)
    top = least.when("ogt", near, least - most, least)
    bottom = least.when("ogt", near, least + most, most)
    top_error = least.when("ogt", near, least - (top + most), 0)
    bottom_error = least.when("ogt", near, most - bottom + least, 0)
    inverse = 1 / bottom
    t = top * inverse
    error = (-t).fma(bottom_error, (-t).fma(bottom, top) + top_error) * inverse
    z = t * t
    angle = t + (t * z).fma(z.polynomial(polynomials.atan_tail, 0, 0.1716, 11), error)
    k = least.when("ogt", near, 1, 0)
    k, angle = run.when("olt", rise, 2 - k, k), run.when("olt", rise, -angle, angle)
    k, angle = x.when("olt", 0, 4 - k, k), x.when("olt", 0, -angle, angle)
    first, second = Format(x).words(PI / 4, 2)
    result = _within(rise + run, 1e-140, 1e140, k.fma(first, k.fma(second, angle)))
    return _with_sign_of(y, least.when("oeq", 0, result, _within(least, 1e-140, 1e140, result)))


def erf(x: Number) -> Number:
    size = abs(x).at_most(6)
    square = size * size
    near = size.fma(square.polynomial(polynomials.erf_tail, 0, 1, 12), size)
    scaled = ((size - 3) / (size + 3)).evaluate(polynomials.scaled_erfc(18))
    far = (-scaled).fma(_exp((-square, (-size).fma(size, square))), 1)
    return _with_sign_of(x, size.when("olt", 1, near, far))


def _in_double(function: Callable[..., Number]) -> Callable[..., Number]:
    @wraps(function)
    def widened(*operands: Number) -> Number:
        return function(*(each.resized(64) for each in operands)).resized(operands[0].type.bits)

    return widened


_IN_DOUBLE: dict[str, Callable[..., Number]] = {
    "pow": power,
    "cbrt": cbrt,
    "exp2": exp2,
    "log2": _logarithm(LN2),
    "log10": _logarithm(LN10),
    "sinh": sinh,
    "cosh": cosh,
    "hypot": hypot,
    "atan2": atan2,
    "atan": lambda x: atan2(x, x.constant(1)),
    "erf": erf,
}
BY_NAME = {name: _in_double(function) for name, function in _IN_DOUBLE.items()}
