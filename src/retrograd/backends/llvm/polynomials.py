"""Near-best polynomials, derived from Taylor series in exact arithmetic."""

import math
from collections.abc import Callable
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cache

Series = Callable[[int], Fraction]  # the coefficient of each power

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068001")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877297603332790")
_ROOT_PI = Fraction("1.77245385090551602729816748334114518279754945612238712821380779")
_EXTRA_TERMS = 10  # beyond these, the series below have nothing left to give


def exp_tail(n: int) -> Fraction:
    """exp(r) = 1 + r + r² tail(r)"""
    return Fraction(1, math.factorial(n + 2))


def log_tail(n: int) -> Fraction:
    """log((1 + s) / (1 - s)) = 2s + s³ tail(s²)"""
    return Fraction(2, 2 * n + 3)


def sin_tail(n: int) -> Fraction:
    """sin(r) = r + r³ tail(r²)"""
    return Fraction((-1) ** (n + 1), math.factorial(2 * n + 3))


def cos_tail(n: int) -> Fraction:
    """cos(r) = 1 - r² / 2 + r⁴ tail(r²)"""
    return Fraction((-1) ** n, math.factorial(2 * n + 4))


def atan_tail(n: int) -> Fraction:
    """atan(t) = t + t³ tail(t²)"""
    return Fraction((-1) ** (n + 1), 2 * n + 3)


def erf_tail(n: int) -> Fraction:
    """erf(x) = x + x tail(x²)"""
    return Fraction(2 * (-1) ** n, math.factorial(n) * (2 * n + 1)) / _ROOT_PI - (n == 0)


@cache
def scaled_erfc(degree: int) -> list[float]:
    """exp(x²) erfc(x) for x from 1 to 6, in powers of (x - 3) / (x + 3). It has no short series, so
    this interpolates at Chebyshev's nodes."""

    def exactly(t: Decimal) -> Decimal:
        x = 3 * (1 + t) / (1 - t)
        term = total = x
        for n in range(1, 200):
            term *= 2 * x * x / (2 * n + 1)
            total += term
        return (x * x).exp() - 2 * total * _ROOT_PI.denominator / _ROOT_PI.numerator

    with localcontext(prec=60):
        angles = (math.pi * (k + 0.5) / (degree + 1) for k in range(degree + 1))
        nodes = [Decimal((5 * math.cos(angle) - 1) / 12) for angle in angles]
        differences = list(map(exactly, nodes))
        for order in range(1, degree + 1):
            for k in reversed(range(order, degree + 1)):
                differences[k] -= differences[k - 1]
                differences[k] /= nodes[k] - nodes[k - order]
        terms: list[Decimal] = []
        for node, difference in zip(reversed(nodes), reversed(differences), strict=True):
            shifted = zip([difference, *terms], [*terms, Decimal(0)], strict=True)
            terms = [lower - node * same for lower, same in shifted]
        return list(map(float, terms))


@cache
def economised(series: Series, low: float, high: float, degree: int) -> list[float]:
    """The coefficients, lowest first, of a polynomial close to `series` on [low, high].

    Each higher term is cancelled with a multiple of the interval's Chebyshev polynomial of that
    degree, which changes the values there less than any other way to do so.
    """
    terms = [series(n) for n in range(degree + 1 + _EXTRA_TERMS)]
    start, end = (Fraction(bound).limit_denominator(10_000) for bound in (low, high))
    offset, slope = (start + end) / (start - end), 2 / (end - start)
    chebyshev, zero = [[Fraction(1)], [offset, slope]], Fraction(0)
    while len(chebyshev) < len(terms):
        before, last = chebyshev[-2:]
        columns = zip([*last, zero], [zero, *last], [*before, zero, zero], strict=True)
        chebyshev.append(
            [2 * (offset * same + slope * lower) - old for same, lower, old in columns]
        )
    while len(terms) > degree + 1:
        wave = chebyshev[len(terms) - 1]
        size = terms.pop() / wave[-1]
        terms = [term - size * part for term, part in zip(terms, wave, strict=False)]
    return [float(term) for term in terms]
