"""Ufuncs of complex scalars. Their operands, real or complex, all have parts of one float type.

A real operand counts as having an imaginary part of +0, as in NumPy, since the sign of a zero
decides the side of a branch cut.
"""

import math
from typing import Any

import numpy as np

from retrograd.library.complex_forms import complex_form
from retrograd.library.primitives import pair
from retrograd.library.registry import internal

_MOST_MULTIPLIED = 100  # a whole power below this is a product, as in NumPy


@complex_form(np.add)
def add(x: Any, y: Any) -> Any:
    return pair(x.real + y.real, x.imag + y.imag)


@complex_form(np.subtract)
def subtract(x: Any, y: Any) -> Any:
    return pair(x.real - y.real, x.imag - y.imag)


@complex_form(np.multiply)
def multiply(x: Any, y: Any) -> Any:
    return pair(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


@complex_form(np.divide)
def divide(x: Any, y: Any) -> Any:
    """Smith's way, in which no intermediate overflows."""
    a, b, c, d = x.real, x.imag, y.real, y.imag
    if not np.iscomplexobj(y):
        zero = np.copysign(0, c)
        return pair((a + b * zero) / c, (b - a * zero) / c)
    flat = abs(c) >= abs(d)
    long, short = (c, d) if flat else (d, c)
    ratio = short / long
    scale = 1 / (long + short * ratio)
    real, imag = (a + b * ratio, b - a * ratio) if flat else (a * ratio + b, b * ratio - a)
    return pair(real * scale, imag * scale)


@complex_form(np.power, np.float_power)
def power(x: Any, y: Any) -> Any:
    """A whole power is a product, which has no slope by the exponent. A term of zero adds it."""
    found = fixed_power(x, y)
    if np.iscomplexobj(y) or not _is_multiplied(y) or not np.isfinite(found):
        return found
    if x == 0 or not np.isfinite(x):
        return found
    lost = -found * np.expm1((y - np.floor(y)) * np.log(x))
    return pair(found.real - (lost.real + 0), found.imag - (lost.imag + 0))  # -0.0 stays


@internal
def _is_multiplied(y: Any) -> Any:
    return y == np.floor(y) and abs(y) < _MOST_MULTIPLIED


@internal
def fixed_power(x: Any, y: Any) -> Any:
    """For an exponent that has no derivative."""
    x = pair(x.real, x.imag)
    if not np.iscomplexobj(y) and y == 2:
        return x * x
    if not np.iscomplexobj(y) and _is_multiplied(y):
        total, bits = type(x)(1), int(abs(y))
        while bits:
            total, x, bits = total * x if bits & 1 else total, x * x, bits >> 1
        return 1 / total if y < 0 else total
    if x == 0:
        return x if y == 1 else type(x)(1 if y == 0 else 0 if y.real > 0 else math.nan)
    return np.exp(y * np.log(x))


@complex_form(np.negative)
def negative(x: Any) -> Any:
    return pair(-x.real, -x.imag)


@complex_form(np.positive)
def positive(x: Any) -> Any:
    return x


@complex_form(np.conjugate)
def conjugate(x: Any) -> Any:
    return pair(x.real, -x.imag)


@complex_form(np.square)
def square(x: Any) -> Any:
    return x * x


@complex_form(np.reciprocal)
def reciprocal(x: Any) -> Any:
    return 1 / x


@complex_form(np.absolute)
def absolute(x: Any) -> Any:
    return np.hypot(x.real, x.imag)


@internal
def squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag


@complex_form(np.sign)
def sign(x: Any) -> Any:
    return x / (1 if x == 0 else abs(x))


@complex_form(np.rint)
def rint(x: Any) -> Any:
    return pair(np.rint(x.real), np.rint(x.imag))


@complex_form(np.equal)
def equal(x: Any, y: Any) -> Any:
    return (x.real == y.real) & (x.imag == y.imag)


@complex_form(np.not_equal)
def not_equal(x: Any, y: Any) -> Any:
    return (x.real != y.real) | (x.imag != y.imag)


@complex_form(np.isnan)
def isnan(x: Any) -> Any:
    return np.isnan(x.real) | np.isnan(x.imag)


@complex_form(np.isinf)
def isinf(x: Any) -> Any:
    return np.isinf(x.real) | np.isinf(x.imag)


@complex_form(np.isfinite)
def isfinite(x: Any) -> Any:
    return np.isfinite(x.real) & np.isfinite(x.imag)


# Exponentials and logarithms


@complex_form(np.exp)
def exp(x: Any) -> Any:
    size = np.exp(x.real)
    return pair(size * np.cos(x.imag), size * np.sin(x.imag))


@complex_form(np.exp2)
def exp2(x: Any) -> Any:
    return np.exp(x * math.log(2))


@complex_form(np.expm1)
def expm1(x: Any) -> Any:
    real = np.expm1(x.real) * np.cos(x.imag) - 2 * np.sin(x.imag / 2) ** 2
    return pair(real, np.exp(x.real) * np.sin(x.imag))


@complex_form(np.log)
def log(x: Any) -> Any:
    return pair(np.log(abs(x)), np.arctan2(x.imag, x.real))


@complex_form(np.log2)
def log2(x: Any) -> Any:
    return np.log(x) / math.log(2)


@complex_form(np.log10)
def log10(x: Any) -> Any:
    return np.log(x) / math.log(10)


@complex_form(np.log1p)
def log1p(x: Any) -> Any:
    a, b = x.real, x.imag
    is_small = abs(a) + abs(b) < 0.5
    real = np.log1p(a * (2 + a) + b * b) / 2 if is_small else np.log(np.hypot(1 + a, b))
    return pair(real, np.arctan2(b, 1 + a))


@complex_form(np.sqrt)
def sqrt(x: Any) -> Any:
    a, b = x.real, x.imag
    larger = np.sqrt(abs(x) / 2 + (a if a >= 0 else -a) / 2)
    smaller = b / (2 * larger) if larger != 0 else b
    side = np.copysign(1, b)
    return pair(larger, smaller) if a >= 0 else pair(side * smaller, side * larger)


# Circular and hyperbolic functions. Each of a pair is the other, turned by a right angle.


@internal
def _turned(function: Any, x: Any) -> Any:
    """`-i f(ix)`."""
    y = function(pair(-x.imag, x.real))
    return pair(y.imag, -y.real)


@complex_form(np.sinh)
def sinh(x: Any) -> Any:
    return pair(np.sinh(x.real) * np.cos(x.imag), np.cosh(x.real) * np.sin(x.imag))


@complex_form(np.cosh)
def cosh(x: Any) -> Any:
    return pair(np.cosh(x.real) * np.cos(x.imag), np.sinh(x.real) * np.sin(x.imag))


@complex_form(np.tanh)
def tanh(x: Any) -> Any:
    """Divided through by `cosh(a) ** 2`, which would overflow."""
    a, sine, cosine = x.real, np.sin(x.imag), np.cos(x.imag)
    decay, level = np.exp(2 * (a if a < 0 else -a)), np.tanh(a)
    sech_squared = 4 * decay / (1 + decay) ** 2
    below = level * level + cosine * cosine * sech_squared
    return pair(level / below, sine * cosine * sech_squared / below)


@complex_form(np.sin)
def sin(x: Any) -> Any:
    return _turned(np.sinh, x)


@complex_form(np.cos)
def cos(x: Any) -> Any:
    return np.cosh(pair(-x.imag, x.real))


@complex_form(np.tan)
def tan(x: Any) -> Any:
    return _turned(np.tanh, x)


@internal
def _roots_about_one(x: Any) -> Any:
    """`sqrt(1 - x)` and `sqrt(1 + x)`, from which Kahan builds the inverse functions."""
    return np.sqrt(pair(1 - x.real, -x.imag)), np.sqrt(pair(1 + x.real, x.imag))


@complex_form(np.arcsin)
def arcsin(x: Any) -> Any:
    p, q = _roots_about_one(x)
    return pair(np.arctan2(x.real, (p * q).real), np.arcsinh((np.conj(p) * q).imag))


@complex_form(np.arccos)
def arccos(x: Any) -> Any:
    p, q = _roots_about_one(x)
    return pair(2 * np.arctan2(p.real, q.real), np.arcsinh((np.conj(q) * p).imag))


@complex_form(np.arccosh)
def arccosh(x: Any) -> Any:
    p, q = np.sqrt(pair(x.real - 1, x.imag)), np.sqrt(pair(x.real + 1, x.imag))
    return pair(np.arcsinh((np.conj(p) * q).real), 2 * np.arctan2(p.imag, q.real))


@complex_form(np.arctanh)
def arctanh(x: Any) -> Any:
    twice = np.log1p(x) - np.log1p(-x)
    return pair(twice.real / 2, twice.imag / 2)


@complex_form(np.arcsinh)
def arcsinh(x: Any) -> Any:
    return _turned(np.arcsin, x)


@complex_form(np.arctan)
def arctan(x: Any) -> Any:
    return _turned(np.arctanh, x)
