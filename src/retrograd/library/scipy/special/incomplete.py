"""The incomplete gamma and beta functions and their kin, with slopes by their shape parameters.

SciPy has no function for those slopes. Each is that of a series or a continued fraction, taken term
by term, in code that can be differentiated again.
"""

import math
from typing import Any

import scipy.special as sp

from retrograd.library.linalg.tools import opaque
from retrograd.library.primitives import absorb, as_operands, last_slope, special
from retrograd.library.registry import implements, internal

_PRECISION = 2.0**-50
_MOST_TERMS = 10**7  # a few times the root of the largest shape are needed


@internal
def _log_slope_of_fraction(terms: Any, first: float, slope: float) -> Any:
    """Of `first + a1 / (b1 + a2 / (b2 + ...))`, by Lentz's way.

    `terms(n)` gives `an`, `bn` and their slopes. The two ratios are carried with their logarithms'.
    """
    above, above_rate, below, below_rate = first, slope / first, 0.0, 0.0
    total, settled = above_rate, 0
    for n in range(1, _MOST_TERMS):
        a, b, da, db = terms(n)
        higher, lower = b + a / above, 1 / (b + a * below)
        above_rate = (db + (da - a * above_rate) / above) / higher
        below_rate = -(db + (da + a * below_rate) * below) * lower
        above, below, step = higher, lower, above_rate + below_rate
        total += step
        moves = abs(step) > _PRECISION * (abs(total) + abs(above_rate))
        settled = 0 if moves or abs(above * below - 1) > _PRECISION else settled + 1
        if settled == 2:
            return total
    return math.nan


@internal
def _gamma_slope(a: float, x: float) -> Any:
    """Of `gammainc` by `a`, from whichever tail is the smaller."""
    if x == 0 or x == math.inf:
        return 0.0
    if x > a + 1:

        def terms(n: int) -> Any:
            return n * (a - n), x + 2 * n + 1 - a, n, -1

        rate = math.log(x) - sp.psi(a) - _log_slope_of_fraction(terms, x + 1 - a, -1.0)
        return -sp.gammaincc(a, x) * rate
    term, total, harmonic, slope, n = 1.0, 1.0, 0.0, 0.0, 0
    while n < 2 or term > _PRECISION / 8 * total:
        n += 1
        term, harmonic = term * x / (a + n), harmonic + 1 / (a + n)
        total, slope = total + term, slope - term * harmonic
    return sp.gammainc(a, x) * (math.log(x) - sp.psi(a + 1) + slope / total)


@internal
def _beta_rate(a: float, b: float, x: float, da: float, db: float) -> Any:
    """The slope of the logarithm of `betainc` along `(da, db)`, for an `x` that is small enough."""

    def terms(n: int) -> Any:
        m, below = n // 2, (a + n - 1) * (a + n)
        above = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        change = -da * (a + b + m) - (a + m) * (da + db) if n % 2 else m * db
        return (
            x * above / below,
            1,
            x * (change - above * da * (2 * (a + n) - 1) / below) / below,
            0,
        )

    by_a = math.log(x) - sp.psi(a + 1) if da else 0.0
    front = da * by_a + db * (math.log1p(-x) - sp.psi(b)) + (da + db) * sp.psi(a + b)
    return front - _log_slope_of_fraction(terms, 1.0, 0.0)


@internal
def _beta_slope(k: int, a: float, b: float, x: float) -> Any:
    """Of `betainc` by the shape `k`."""
    if x == 0 or x == 1:
        return 0.0
    is_low = x < (a + 1) / (a + b + 2)
    tail = sp.betainc(a, b, x) if is_low else -sp.betaincc(a, b, x)
    return tail * _beta_rate(*((a, b, x, 1 - k, k) if is_low else (b, a, 1 - x, k, 1 - k)))


@internal
def _student_slope(df: float, t: float) -> Any:
    """Of `stdtr` by `df`. Its tail is half a `betainc`, and so is the mass from zero to `t`."""
    if math.isinf(t) or math.isinf(df):
        return 0.0
    mass, inner = sp.stdtr(df, -abs(t)), t * t / (df + t * t)
    if inner < 3 / (df + 5):
        by_shape = (sp.stdtr(df, t) - 0.5) * _beta_rate(0.5, df / 2, inner, 0, 1)
    else:
        by_shape = math.copysign(mass, -t) * _beta_rate(df / 2, 0.5, df / (df + t * t), 1, 0)
    log_density = -(df + 1) / 2 * math.log1p(t * t / df) - sp.betaln(df / 2, 0.5)
    return by_shape / 2 - t * math.exp(log_density) / (2 * df**1.5)


_OF_GAMMA = internal(lambda k, a, x: _gamma_slope(a, x))
_OF_STUDENT = internal(lambda k, df, t: _student_slope(df, t))
# The slope by a shape; its sign; and whether the function inverts the one that has that slope.
SHAPE_SLOPES = {
    "gammainc": (_OF_GAMMA, 1, False),
    "gammaincc": (_OF_GAMMA, -1, False),
    "gammaincinv": (_OF_GAMMA, 1, True),
    "gammainccinv": (_OF_GAMMA, -1, True),
    "betainc": (_beta_slope, 1, False),
    "betaincc": (_beta_slope, -1, False),
    "betaincinv": (_beta_slope, 1, True),
    "stdtr": (_OF_STUDENT, 1, False),
    "stdtrit": (_OF_STUDENT, 1, True),
}


def _register(name: str, by_shape: Any, sign: int, is_inverse: bool) -> None:
    ufunc = getattr(sp, name)
    count = ufunc.nin

    @internal
    def value(*args: float) -> Any:
        return (special(name, *args),)

    @internal
    def slopes(args: Any, result: float, active: Any) -> Any:
        *shapes, x = args
        last = last_slope(name, *args, result)

        def slope(k: int) -> Any:
            if not math.isfinite(result):
                return 0.0 if result == result else result
            found = sign * by_shape(k, *shapes, result if is_inverse else x)
            return -found * last if is_inverse and found else found

        return *[slope(k) if active[k] else 0.0 for k in range(count - 1)], last

    @internal
    def jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
        return (sum(map(absorb, tangents, slopes(args, results[0], active))),)

    @internal
    def vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
        return tuple(absorb(seeds[0], slope) for slope in slopes(args, results[0], active))

    @implements(ufunc)
    def evaluate(*args: Any) -> Any:
        found = opaque(value, tuple(map(float, args)), count, jvp, vjp)[0]
        return type(as_operands(ufunc, *args)[0])(found)


for _name, _way in SHAPE_SLOPES.items():
    _register(_name, *_way)
