"""The mean and the variance of each of the `families`, from its shape parameters."""

import math
from typing import Any

import numpy as np
import scipy.special as sp

from retrograd.library.registry import internal
from retrograd.library.scipy.stats.families import Formula, normal_mass

_INF, _NAN, _GUMBEL_VARIANCE = math.inf, math.nan, math.pi**2 / 6
NEAR_GUMBEL = 0.01  # within this, the quotients in the moments of `genextreme` cancel
# The powers from 11 down to 2 in the series of `gammaln(1 + c)`, with their coefficients.
_LOG_GAMMA_SERIES = tuple((k, float((-1) ** k * sp.zeta(k) / k)) for k in range(11, 1, -1))


@internal
def _central(first: Any, second: Any) -> Any:
    """From the first two moments about zero."""
    return first, second - first * first


@internal
def _truncated(a: Any, b: Any) -> Any:
    scale = math.log(math.tau) / 2 + normal_mass(a, b)
    low, high = (0.0 if np.isinf(x) else np.exp(-x * x / 2 - scale) for x in (a, b))
    return _central(low - high, 1 + (a * low if low else 0.0) - (b * high if high else 0.0))


@internal
def _extreme(c: Any) -> Any:
    if abs(c) < NEAR_GUMBEL:
        rate = excess = 0.0
        for k, term in _LOG_GAMMA_SERIES:
            rate, excess = rate * c + term, excess * c + (2**k - 2) * term
        rate = rate * c - np.euler_gamma
        variance = np.exp(2 * c * rate) * excess * sp.exprel(c * c * excess)
        return -rate * sp.exprel(c * rate), variance
    first, second = sp.gammaln(1 + c), sp.gammaln(1 + 2 * c)
    variance = np.exp(2 * first) * np.expm1(second - 2 * first) / (c * c)
    return -np.expm1(first) / c if c >= -1 else _NAN, variance if c >= -0.5 else _NAN


MOMENTS: dict[str, Formula] = {
    "norm": lambda: (0.0, 1.0),
    "lognorm": lambda s: (np.exp(s * s / 2), np.exp(s * s) * np.expm1(s * s)),
    "halfnorm": lambda: _central(math.sqrt(2 / math.pi), 1.0),
    "truncnorm": _truncated,
    "skewnorm": lambda a: _central(a * np.sqrt(2 / math.pi / (1 + a * a)), 1.0),
    "t": lambda df: (
        0.0 if df > 1 else _INF,
        df / (df - 2) if df > 2 else _INF if df > 1 else _NAN,
    ),
    "cauchy": lambda: (_NAN, _NAN),
    "halfcauchy": lambda: (_INF, _INF),
    "laplace": lambda: (0.0, 2.0),
    "logistic": lambda: (0.0, math.pi**2 / 3),
    "gumbel_r": lambda: (np.euler_gamma, _GUMBEL_VARIANCE),
    "gumbel_l": lambda: (-np.euler_gamma, _GUMBEL_VARIANCE),
    "genextreme": _extreme,
    "genpareto": lambda c: (
        1 / (1 - c) if c < 1 else _INF,
        1 / (1 - c) ** 2 / (1 - 2 * c) if c < 0.5 else _NAN,
    ),
    "uniform": lambda: (0.5, 1 / 12),
    "loguniform": lambda a, b: _central(
        (b - a) / np.log(b / a), (b * b - a * a) / 2 / np.log(b / a)
    ),
    "expon": lambda: (1.0, 1.0),
    "rayleigh": lambda: _central(math.sqrt(math.pi / 2), 2.0),
    "weibull_min": lambda c: _central(sp.gamma(1 + 1 / c), sp.gamma(1 + 2 / c)),
    "pareto": lambda b: (
        b / (b - 1) if b > 1 else _INF,
        b / (b - 2) / (b - 1) ** 2 if b > 2 else _INF,
    ),
    "gamma": lambda a: (a, a),
    "invgamma": lambda a: (
        1 / (a - 1) if a > 1 else _INF,
        1 / (a - 1) ** 2 / (a - 2) if a > 2 else _INF,
    ),
    "chi2": lambda df: (df, 2 * df),
    "beta": lambda a, b: (a / (a + b), a * b / (a + b) ** 2 / (a + b + 1)),
    "f": lambda m, n: (
        n / (n - 2) if n > 2 else _INF,
        2 * n * n * (m + n - 2) / (m * (n - 2) ** 2 * (n - 4)) if n > 4 else _INF,
    ),
    "poisson": lambda mu: (mu, mu),
    "bernoulli": lambda p: _central(p, p),
    "binom": lambda n, p: (n * p, n * p * (1 - p)),
    "betabinom": lambda n, a, b: (
        n * a / (a + b),
        n * a * b * (a + b + n) / (a + b) ** 2 / (a + b + 1),
    ),
    "nbinom": lambda n, p: (n * (1 - p) / p, n * (1 - p) / (p * p)),
    "geom": lambda p: (1 / p, (1 - p) / (p * p)),
}

for _formula in MOMENTS.values():
    if _formula.__name__ == "<lambda>":
        internal(_formula)
