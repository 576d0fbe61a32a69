"""Elementary functions as branch-free arithmetic, within 2 ulp.

They use only IEEE operations and fused multiply-adds, so they give the same bits whether LLVM
keeps them scalar, widens them or folds them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias, TypeVar

import numpy as np

from retrograd.backends.llvm import polynomials
from retrograd.backends.llvm.layout import number
from retrograd.backends.llvm.polynomials import LN2, PI, Series, economised
from retrograd.backends.llvm.text import Code, Reg
from retrograd.ir.types import Scalar

Operand: TypeAlias = "Number | float"
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Number:
    """A register of floats or of their bits, whose operators write instructions."""

    code: Code
    type: Scalar
    reg: Reg

    def _reg(self, other: Operand) -> Reg:
        if isinstance(other, Number):
            return other.reg
        return number(self.type.dtype.type(other).item(), self.type)

    def _like(self, reg: Reg) -> Number:
        return Number(self.code, self.type, reg)

    def _binary(self, name: str, x: Operand, y: Operand) -> Number:
        prefix = "f" if self.type.kind == "f" else ""
        return self._like(self.code.binary(prefix + name, self._reg(x), self._reg(y)))

    def __add__(self, other: Operand) -> Number:
        return self._binary("add", self, other)

    def __sub__(self, other: Operand) -> Number:
        return self._binary("sub", self, other)

    def __rsub__(self, other: float) -> Number:
        return self._binary("sub", other, self)

    def __mul__(self, other: Operand) -> Number:
        return self._binary("mul", self, other)

    def __truediv__(self, other: Operand) -> Number:
        return self._binary("div", self, other)

    def __rtruediv__(self, other: float) -> Number:
        return self._binary("div", other, self)

    def __and__(self, other: Operand) -> Number:
        return self._binary("and", self, other)

    def __or__(self, other: Operand) -> Number:
        return self._binary("or", self, other)

    def __xor__(self, other: Operand) -> Number:
        return self._binary("xor", self, other)

    def __lshift__(self, count: int) -> Number:
        return self._binary("shl", self, count)

    def __rshift__(self, count: int) -> Number:
        return self._binary("lshr", self, count)

    def __neg__(self) -> Number:
        return self._like(self.code.let(self.reg.type, f"fneg {self.reg}"))

    def __abs__(self) -> Number:
        return self._like(self.code.intrinsic("fabs", self.reg))

    def sqrt(self) -> Number:
        return self._like(self.code.intrinsic("sqrt", self.reg))

    def constant(self, value: float) -> Number:
        return self._like(self._reg(value))

    def resized(self, bits: int) -> Number:
        cast, element = ("fpext", "double") if bits == 64 else ("fptrunc", "float")
        type = Scalar("f", bits, self.type.lanes)
        return Number(self.code, type, self.code.cast(cast, self.reg, element))

    def fma(self, factor: Operand, addend: Operand) -> Number:
        return self._like(self.code.intrinsic("fma", *map(self._reg, (self, factor, addend))))

    def holds(self, predicate: str, other: Operand) -> Reg:
        return self.code.compare(predicate, self.reg, self._reg(other))

    def when(self, predicate: str, other: Operand, then: Operand, otherwise: Operand) -> Number:
        holds = self.holds(predicate, other)
        return self._like(self.code.select(holds, self._reg(then), self._reg(otherwise)))

    def at_least(self, bound: float) -> Number:
        return self.when("olt", bound, bound, self)

    def at_most(self, bound: float) -> Number:
        return self.when("ogt", bound, bound, self)

    @property
    def bits(self) -> Number:
        return self._as("u", f"i{self.type.bits}")

    @property
    def floats(self) -> Number:
        return self._as("f", self.by_width("float", "double"))

    def _as(self, kind: str, element: str) -> Number:
        type = Scalar(kind, self.type.bits, self.type.lanes)
        return Number(self.code, type, self.code.cast("bitcast", self.reg, element))

    def by_width(self, single: T, double: T) -> T:
        return single if self.type.bits == 32 else double

    def polynomial(self, series: Series, low: float, high: float, degree: int) -> Number:
        return self.evaluate(economised(series, low, high, degree))

    def evaluate(self, coefficients: Sequence[float]) -> Number:
        """By Estrin's scheme, whose short chains keep scalar code quick."""
        terms: list[Operand] = [*coefficients]
        power = self
        while True:
            pairs = zip(terms[1::2], terms[::2], strict=False)
            terms = [*(power.fma(*pair) for pair in pairs), *terms[len(terms) // 2 * 2 :]]
            if len(terms) == 1:
                return self._like(self._reg(terms[0]))
            power = power * power


class Format:
    """The constants of a float type."""

    def __init__(self, x: Number) -> None:
        info = np.finfo(x.type.dtype)
        self.rounded = x.type.dtype.type
        self.fraction_bits = int(info.nmant)
        self.bias = int(info.maxexp) - 1
        self.top = x.type.bits - 1
        self.smallest_normal = float(info.smallest_normal)
        # Adding this rounds a small number to an integer, and leaves that in the low bits.
        self.shifter = 1.5 * 2.0**self.fraction_bits

    def bits(self, value: float) -> int:
        return int(self.rounded(value).view(f"u{(self.top + 1) // 8}"))

    def words(self, value: Fraction, count: int) -> list[float]:
        """Floats whose sum is `value`, to `count` times the precision."""
        word = float(self.rounded(float(value)))
        return [word, *self.words(value - Fraction(word), count - 1)] if count else []


def _split_exponent(x: Number, bias: int) -> tuple[Number, Number, Number]:
    """x = k log(2) + high + low. Gives bits that end in k + bias, then `high` and `low`."""
    format = Format(x)
    shifted = x.fma(float(1 / LN2), format.shifter + bias)
    k, (first, second) = shifted - (format.shifter + bias), format.words(-LN2, 2)
    return shifted.bits, k.fma(first, x), k * second


def exp(x: Number) -> Number:
    format, bound = Format(x), x.by_width(105, 746)
    exponent, high, low = _split_exponent(x.at_least(-bound).at_most(bound), 2 * format.bias)
    r = high + low
    tail = r.polynomial(polynomials.exp_tail, -0.347, 0.347, x.by_width(4, 9))
    # 2 ** k comes in two halves, since it may not be a float even where the result is.
    half = exponent >> 1
    first, second = ((each << format.fraction_bits).floats for each in (half, exponent - half))
    return (r * r).fma(tail, r).fma(first, first) * second


def expm1_parts(x: Number, halved: bool) -> tuple[Number, Number]:
    """A large part and a small one, whose sum is exp(x) - 1, or half of that."""
    format = Format(x)
    exponent, high, low = _split_exponent(x, format.bias - halved)
    r, scale = high + low, (exponent << format.fraction_bits).floats
    tail = (r * r).fma(r.polynomial(polynomials.exp_tail, -0.347, 0.347, x.by_width(5, 10)), low)
    return scale.fma(high, scale - (0.5 if halved else 1)), scale * tail


def expm1(x: Number) -> Number:
    large, small = expm1_parts(x.at_least(-40).at_most(x.by_width(89, 710)), halved=True)
    return abs(x).when("olt", 2.0**-60, x, (large + small) * 2)


def tanh(x: Number) -> Number:
    """n / (n + 2) for n = expm1(2 |x|), corrected for the rounding of both and of the quotient."""
    large, small = expm1_parts(abs(x).at_most(x.by_width(10, 20)) * 2, halved=False)
    top = large + small
    bottom = top + 2
    top_error = large - top + small
    bottom_error = 2 - bottom + top + top_error
    inverse = 1 / bottom
    rough = top * inverse
    residual = (-rough).fma(bottom, top) + (-rough).fma(bottom_error, top_error)
    return (residual.fma(inverse, rough).bits | (x.bits & (1 << Format(x).top))).floats


def split_mantissa(x: Number) -> tuple[Number, Number]:
    """`k` and `f`, for x = 2 ** k * (1 + f) with 1 + f from sqrt(1/2) to sqrt(2)."""
    format = Format(x)
    lowest = format.bits(math.sqrt(0.5))
    moved = x.bits + (format.bits(1) - lowest)
    f = ((moved & ((1 << format.fraction_bits) - 1)) + lowest).floats - 1
    biased = ((moved >> format.fraction_bits) | format.bits(format.shifter)).floats
    return biased - (format.shifter + format.bias), f


def log(x: Number, halvings: Operand = 0, extra: Number | None = None) -> Number:
    """log(x / 2 ** halvings) + extra. Right where x is positive, finite and not denormal."""
    format, (k, f) = Format(x), split_mantissa(x)
    k = k - halvings
    s = f / (f + 2)
    z, (first, second) = s * s, format.words(LN2, 2)
    tail = z.polynomial(polynomials.log_tail, 0, 0.0295, x.by_width(2, 6))
    low = k * second if extra is None else k.fma(second, extra)
    return k.fma(first, f + s.fma(z.fma(tail, -f), low))  # as 2s = f - sf


def _with_edges_of_log(x: Number, result: Number) -> Number:
    edge = x.when("oeq", 0, -math.inf, math.nan)
    return x.when("ogt", 0, x.when("olt", math.inf, result, x), edge)


def log_anywhere(x: Number) -> Number:
    smallest = Format(x).smallest_normal
    normal = x.when("olt", smallest, x * 2.0**60, x)
    return _with_edges_of_log(x, log(normal, x.when("olt", smallest, 60, 0)))


def log1p(x: Number) -> Number:
    total = x + 1
    result = log(total, extra=(x - (total - 1)) / total)
    return x.when("oeq", 0, x, _with_edges_of_log(total, result))


def _quadrant(x: Number) -> tuple[Number, Number, Number]:
    """For |x| = k pi / 2 + r: bits that end in k, then the sine and cosine of |x|, less a sign.

    `sin` and `cos` of one argument write this twice, and LLVM merges the two.
    """
    format, r = Format(x), abs(x)
    shifted = r.fma(float(2 / PI), format.shifter)
    k = shifted - format.shifter
    for word in format.words(-PI / 2, 3):
        r = k.fma(word, r)
    z, degree = r * r, x.by_width(2, 5)
    sine = (r * z).fma(z.polynomial(polynomials.sin_tail, 0, 0.62, degree), r)
    cosine = z.fma(z.fma(z.polynomial(polynomials.cos_tail, 0, 0.62, degree), -0.5), 1)
    # A choice made by comparing floats stays a blend in scalar code; by a bit, it is a branch.
    even = (k.fma(0.5, format.shifter) - format.shifter) * 2
    return shifted.bits, k.when("oeq", even, sine, cosine), k.when("oeq", even, cosine, sine)


def sin(x: Number) -> Number:
    """Right unless the angle is huge."""
    (k, size, _), top = _quadrant(x), Format(x).top
    return (size.bits ^ (((k << (top - 1)) ^ x.bits) & (1 << top))).floats


def cos(x: Number) -> Number:
    """Right unless the angle is huge."""
    (k, _, size), top = _quadrant(x), Format(x).top
    return (size.bits ^ (((k + 1) << (top - 1)) & (1 << top))).floats


def _is_huge_angle(x: Number) -> Reg:
    """Whether three words of pi / 2 are too few to reduce it."""
    return abs(x).holds("ogt", x.by_width(2.0**15, 2.0**30))


def _is_abnormal(x: Number) -> Reg:
    format = Format(x)
    lowest = format.bits(format.smallest_normal)
    return (x.bits - lowest).holds("uge", format.bits(math.inf) - lowest)


# For the functions that are not right everywhere, the test for where they are not.
OUT_OF_REACH = {"sin": _is_huge_angle, "cos": _is_huge_angle, "log": _is_abnormal}

BY_NAME: dict[str, Callable[[Number], Number]] = {
    "exp": exp,
    "expm1": expm1,
    "tanh": tanh,
    "log": log,
    "log1p": log1p,
    "sin": sin,
    "cos": cos,
}
