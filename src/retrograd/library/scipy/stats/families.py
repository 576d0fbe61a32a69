"""The distributions of `scipy.stats` in their standard forms, before `loc` and `scale`.

Each function takes a point inside the support, or a probability strictly between 0 and 1, and then
the shape parameters.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.special as sp

from retrograd.library.primitives import absorb
from retrograd.library.registry import internal
from retrograd.library.scipy.special.elementary import stretched

Formula = Callable[..., Any]

_INF, _LOG_PI, _LOG_TWO, _LOG_ROOT_TAU = (
    math.inf,
    math.log(math.pi),
    math.log(2),
    math.log(math.tau) / 2,
)


@internal
def _positive(*shapes: Any) -> Any:
    return all(each > 0 for each in shapes)


@internal
def _everywhere(*shapes: Any) -> Any:
    return -_INF, _INF


@internal
def _half_line(*shapes: Any) -> Any:
    return 0.0, _INF


@internal
def _unit_interval(*shapes: Any) -> Any:
    return 0.0, 1.0


class Family(NamedTuple):
    log_density: Formula  # or mass
    cdf: Formula
    sf: Formula
    ppf: Formula | None  # None for a discrete one, whose quantiles are searched for
    support: Formula = _half_line
    is_valid: Formula = _positive
    is_open: bool = False  # the density at the support's ends is zero, whatever the formula says
    logcdf: Formula | None = None  # where the logarithm of the other would lose the tail
    logsf: Formula | None = None
    isf: Formula | None = None  # where `ppf` of the complement would lose it
    at_edge: Formula | None = None  # the mass where it is zero: its logarithm would lose the slope
    draw: Formula | None = None  # of a generator, a size and the shapes; if None, by way of `ppf`


@internal
def normal_mass(a: Any, b: Any) -> Any:
    """The logarithm of the probability between two points, taken in the tail that they lie in."""
    low, high = (-b, -a) if a > 0 else (a, b)
    top = sp.log_ndtr(high)
    return top if low == -_INF else top + np.log(-np.expm1(sp.log_ndtr(low) - top))


@internal
def _truncated_quantile(q: Any, a: Any, b: Any) -> Any:
    mass = np.exp(normal_mass(a, b))
    return -sp.ndtri(sp.ndtr(-b) + (1 - q) * mass) if a > 0 else sp.ndtri(sp.ndtr(a) + q * mass)


@internal
def _log_choose(n: Any, k: Any) -> Any:
    return sp.gammaln(n + 1) - (sp.gammaln(k + 1) + sp.gammaln(n - k + 1))


@internal
def _trials(log_count: Any, successes: Any, failures: Any, p: Any) -> Any:
    return absorb(np.exp(log_count), p**successes * (1 - p) ** failures)


@internal
def _f_quantile(q: Any, m: Any, n: Any) -> Any:
    return n * sp.betaincinv(m / 2, n / 2, q) / (m * sp.betaincinv(n / 2, m / 2, 1 - q))


@internal
def _anything(*shapes: Any) -> Any:
    return all(np.isfinite(each) for each in shapes)


@internal
def _unstretched(y: Any, c: Any) -> Any:
    return y * sp.exprel(c * y)


@internal
def _extreme_value(x: Any, c: Any) -> Any:
    if c * x >= 1:  # the end of the support
        return 0.0 if c == 1 else -_INF
    return (c - 1) * stretched(x, -c) - np.exp(-stretched(x, -c))


@internal
def _skew_normal_mass(x: Any, a: Any) -> Any:
    """It is exact to about 1e-16 of the whole, so the thin tail has few digits."""
    return max(sp.ndtr(x) - 2 * sp.owens_t(x, a), 0.0)


@internal
def _skew_normal_quantile(q: Any, a: Any) -> Any:
    """By bisection. Newton's steps from there carry the first three derivatives."""
    x, step = 0.0, 16.0
    while step > 1e-10:
        x, step = x + (step if _skew_normal_mass(x, a) < q else -step), step / 2
    for _ in range(2):
        density = 2 * np.exp(-x * x / 2 - _LOG_ROOT_TAU) * sp.ndtr(a * x)
        x -= (_skew_normal_mass(x, a) - q) / density
    return x


@internal
def _skew_normal_draw(rng: Any, size: Any, a: Any) -> Any:
    first, second = rng.normal(size=size), rng.normal(size=size)
    value = (a * first + second) / np.sqrt(1 + np.square(a))
    return np.where(first >= 0, value, -value)[()]


@internal
def _beta_binomial(k: Any, n: Any, a: Any, b: Any) -> Any:
    return _log_choose(n, k) + sp.betaln(k + a, n - k + b) - sp.betaln(a, b)


@internal
def _beta_binomial_mass(first: Any, last: Any, n: Any, a: Any, b: Any) -> Any:
    return sum(np.exp(_beta_binomial(k, n, a, b)) for k in range(int(first), int(last) + 1))


FAMILIES = {
    "norm": Family(
        lambda x: -x * x / 2 - _LOG_ROOT_TAU,
        lambda x: sp.ndtr(x),
        lambda x: sp.ndtr(-x),
        lambda q: sp.ndtri(q),
        _everywhere,
        logcdf=lambda x: sp.log_ndtr(x),
        logsf=lambda x: sp.log_ndtr(-x),
    ),
    "lognorm": Family(
        lambda x, s: -((np.log(x) / s) ** 2) / 2 - np.log(s * x) - _LOG_ROOT_TAU,
        lambda x, s: sp.ndtr(np.log(x) / s),
        lambda x, s: sp.ndtr(-np.log(x) / s),
        lambda q, s: np.exp(s * sp.ndtri(q)),
        is_open=True,
        logcdf=lambda x, s: sp.log_ndtr(np.log(x) / s),
        logsf=lambda x, s: sp.log_ndtr(-np.log(x) / s),
    ),
    "halfnorm": Family(
        lambda x: _LOG_TWO - _LOG_ROOT_TAU - x * x / 2,
        lambda x: sp.erf(x / math.sqrt(2)),
        lambda x: 2 * sp.ndtr(-x),
        lambda q: math.sqrt(2) * sp.erfinv(q),
    ),
    "truncnorm": Family(
        lambda x, a, b: -x * x / 2 - _LOG_ROOT_TAU - normal_mass(a, b),
        lambda x, a, b: np.exp(normal_mass(a, x) - normal_mass(a, b)),
        lambda x, a, b: np.exp(normal_mass(x, b) - normal_mass(a, b)),
        _truncated_quantile,
        lambda a, b: (a, b),
        lambda a, b: a < b,
    ),
    "skewnorm": Family(
        lambda x, a: _LOG_TWO - x * x / 2 - _LOG_ROOT_TAU + sp.log_ndtr(a * x),
        _skew_normal_mass,
        lambda x, a: _skew_normal_mass(-x, -a),
        _skew_normal_quantile,
        _everywhere,
        _anything,
    ),
    "t": Family(
        lambda x, df: (
            -(df + 1) / 2 * np.log1p(x * x / df) - np.log(df) / 2 - sp.betaln(df / 2, 0.5)
            if df < _INF
            else -x * x / 2 - _LOG_ROOT_TAU
        ),
        lambda x, df: sp.stdtr(df, x),
        lambda x, df: sp.stdtr(df, -x),
        lambda q, df: sp.stdtrit(df, q),
        _everywhere,
    ),
    "cauchy": Family(
        lambda x: -_LOG_PI - 2 * np.log(np.hypot(1, x)),
        lambda x: np.arctan2(1, -x) / math.pi,
        lambda x: np.arctan2(1, x) / math.pi,
        lambda q: -np.cos(math.pi * q) / np.sin(math.pi * q),
        _everywhere,
    ),
    "halfcauchy": Family(
        lambda x: _LOG_TWO - _LOG_PI - np.log1p(x * x),
        lambda x: 2 / math.pi * np.arctan(x),
        lambda x: 2 / math.pi * np.arctan2(1, x),
        lambda q: np.tan(math.pi / 2 * q),
    ),
    "laplace": Family(
        lambda x: -abs(x) - _LOG_TWO,
        lambda x: np.exp(x) / 2 if x < 0 else 1 - np.exp(-x) / 2,
        lambda x: np.exp(-x) / 2 if x > 0 else 1 - np.exp(x) / 2,
        lambda q: np.log(2 * q) if q < 0.5 else -np.log(2 * (1 - q)),
        _everywhere,
    ),
    "logistic": Family(
        lambda x: sp.log_expit(x) + sp.log_expit(-x),
        lambda x: sp.expit(x),
        lambda x: sp.expit(-x),
        lambda q: sp.logit(q),
        _everywhere,
        logcdf=lambda x: sp.log_expit(x),
        logsf=lambda x: sp.log_expit(-x),
    ),
    "gumbel_r": Family(
        lambda x: -x - np.exp(-x),
        lambda x: np.exp(-np.exp(-x)),
        lambda x: -np.expm1(-np.exp(-x)),
        lambda q: -np.log(-np.log(q)),
        _everywhere,
        logcdf=lambda x: -np.exp(-x),
    ),
    "gumbel_l": Family(
        lambda x: x - np.exp(x),
        lambda x: -np.expm1(-np.exp(x)),
        lambda x: np.exp(-np.exp(x)),
        lambda q: np.log(-np.log1p(-q)),
        _everywhere,
        logsf=lambda x: -np.exp(x),
    ),
    "genextreme": Family(
        _extreme_value,
        lambda x, c: np.exp(-np.exp(-stretched(x, -c))),
        lambda x, c: -np.expm1(-np.exp(-stretched(x, -c))),
        lambda q, c: _unstretched(-np.log(-np.log(q)), -c),
        lambda c: (1 / c if c < 0 else -_INF, 1 / c if c > 0 else _INF),
        _anything,
        logcdf=lambda x, c: -np.exp(-stretched(x, -c)),
    ),
    "genpareto": Family(
        lambda x, c: 0.0 if c == -1 and x == 1 else -(c + 1) * stretched(x, c),
        lambda x, c: -np.expm1(-stretched(x, c)),
        lambda x, c: np.exp(-stretched(x, c)),
        lambda q, c: _unstretched(-np.log1p(-q), c),
        lambda c: (0.0, -1 / c if c < 0 else _INF),
        _anything,
        logsf=lambda x, c: -stretched(x, c),
    ),
    "loguniform": Family(
        lambda x, a, b: -np.log(x * np.log(b / a)),
        lambda x, a, b: np.log(x / a) / np.log(b / a),
        lambda x, a, b: np.log(b / x) / np.log(b / a),
        lambda q, a, b: a * (b / a) ** q,
        lambda a, b: (a, b),
        lambda a, b: 0 < a < b,
    ),
    "uniform": Family(lambda x: 0.0 * x, lambda x: x, lambda x: 1 - x, lambda q: q, _unit_interval),
    "expon": Family(
        lambda x: -x,
        lambda x: -np.expm1(-x),
        lambda x: np.exp(-x),
        lambda q: -np.log1p(-q),
        logsf=lambda x: -x,
    ),
    "rayleigh": Family(
        lambda x: np.log(x) - x * x / 2,
        lambda x: -np.expm1(-x * x / 2),
        lambda x: np.exp(-x * x / 2),
        lambda q: np.sqrt(-2 * np.log1p(-q)),
        logsf=lambda x: -x * x / 2,
    ),
    "weibull_min": Family(
        lambda x, c: np.log(c) + sp.xlogy(c - 1, x) - x**c,
        lambda x, c: -np.expm1(-(x**c)),
        lambda x, c: np.exp(-(x**c)),
        lambda q, c: (-np.log1p(-q)) ** (1 / c),
        logsf=lambda x, c: -(x**c),
    ),
    "pareto": Family(
        lambda x, b: np.log(b) - (b + 1) * np.log(x),
        lambda x, b: -np.expm1(-b * np.log(x)),
        lambda x, b: x**-b,
        lambda q, b: (1 - q) ** (-1 / b),
        lambda b: (1.0, _INF),
    ),
    "gamma": Family(
        lambda x, a: sp.xlogy(a - 1, x) - x - sp.gammaln(a),
        lambda x, a: sp.gammainc(a, x),
        lambda x, a: sp.gammaincc(a, x),
        lambda q, a: sp.gammaincinv(a, q),
    ),
    "invgamma": Family(
        lambda x, a: -(a + 1) * np.log(x) - 1 / x - sp.gammaln(a),
        lambda x, a: sp.gammaincc(a, 1 / x),
        lambda x, a: sp.gammainc(a, 1 / x),
        lambda q, a: 1 / sp.gammainccinv(a, q),
        is_open=True,
    ),
    "chi2": Family(
        lambda x, df: sp.xlogy(df / 2 - 1, x) - x / 2 - sp.gammaln(df / 2) - _LOG_TWO * df / 2,
        lambda x, df: sp.chdtr(df, x),
        lambda x, df: sp.chdtrc(df, x),
        lambda q, df: 2 * sp.gammaincinv(df / 2, q),
    ),
    "beta": Family(
        lambda x, a, b: sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b),
        lambda x, a, b: sp.betainc(a, b, x),
        lambda x, a, b: sp.betaincc(a, b, x),
        lambda q, a, b: sp.betaincinv(a, b, q),
        _unit_interval,
    ),
    "f": Family(
        lambda x, m, n: (
            (m * np.log(m) + n * np.log(n) - (m + n) * np.log(n + m * x)) / 2
            + sp.xlogy(m / 2 - 1, x)
            - sp.betaln(m / 2, n / 2)
        ),
        lambda x, m, n: sp.betainc(m / 2, n / 2, m * x / (n + m * x)),
        lambda x, m, n: sp.betainc(n / 2, m / 2, n / (n + m * x)),
        _f_quantile,
    ),
    "poisson": Family(
        lambda k, mu: sp.xlogy(k, mu) - sp.gammaln(k + 1) - mu,
        lambda k, mu: sp.gammaincc(k + 1, mu),
        lambda k, mu: sp.gammainc(k + 1, mu),
        None,
        is_valid=lambda mu: mu >= 0,
        at_edge=lambda k, mu: mu**k * np.exp(-mu - sp.gammaln(k + 1)),
    ),
    "bernoulli": Family(
        lambda k, p: np.log(p) if k == 1 else np.log1p(-p),
        lambda k, p: 1 - p,
        lambda k, p: p,
        None,
        _unit_interval,
        lambda p: 0 <= p <= 1,
        at_edge=lambda k, p: p if k == 1 else 1 - p,
    ),
    "binom": Family(
        lambda k, n, p: _log_choose(n, k) + sp.xlogy(k, p) + sp.xlog1py(n - k, -p),
        lambda k, n, p: sp.betaincc(k + 1, n - k, p),
        lambda k, n, p: sp.betainc(k + 1, n - k, p),
        None,
        lambda n, p: (0.0, n),
        lambda n, p: n >= 0 and n == np.floor(n) and 0 <= p <= 1,
        at_edge=lambda k, n, p: _trials(_log_choose(n, k), k, n - k, p),
    ),
    "betabinom": Family(
        _beta_binomial,
        lambda k, n, a, b: _beta_binomial_mass(0, k, n, a, b),
        lambda k, n, a, b: _beta_binomial_mass(k + 1, n, n, a, b),
        None,
        lambda n, a, b: (0.0, n),
        lambda n, a, b: n >= 0 and n == np.floor(n) and a > 0 and b > 0,
    ),
    "nbinom": Family(
        lambda k, n, p: _log_choose(n + k - 1, k) + n * np.log(p) + sp.xlog1py(k, -p),
        lambda k, n, p: sp.betainc(n, k + 1, p),
        lambda k, n, p: sp.betaincc(n, k + 1, p),
        None,
        is_valid=lambda n, p: n > 0 and 0 < p <= 1,
        at_edge=lambda k, n, p: _trials(_log_choose(n + k - 1, k), n, k, p),
    ),
    "geom": Family(
        lambda k, p: sp.xlog1py(k - 1, -p) + np.log(p),
        lambda k, p: -np.expm1(k * np.log1p(-p)) if p < 1 else 1 - (1 - p) ** k,
        lambda k, p: np.exp(k * np.log1p(-p)) if p < 1 else (1 - p) ** k,
        None,
        lambda p: (1.0, _INF),
        lambda p: 0 < p <= 1,
        logsf=lambda k, p: k * np.log1p(-p),
        at_edge=lambda k, p: _trials(0.0, 1.0, k - 1, p),
    ),
}

# Each as SciPy draws it.
_DRAWS: dict[str, Formula] = {
    "norm": lambda rng, size: rng.standard_normal(size),
    "lognorm": lambda rng, size, s: np.exp(s * rng.standard_normal(size)),
    "halfnorm": lambda rng, size: abs(rng.standard_normal(size)),
    "skewnorm": _skew_normal_draw,
    "t": lambda rng, size, df: rng.standard_t(df, size),
    "laplace": lambda rng, size: rng.laplace(size=size),
    "logistic": lambda rng, size: rng.logistic(size=size),
    "expon": lambda rng, size: rng.standard_exponential(size),
    "rayleigh": lambda rng, size: np.sqrt(rng.chisquare(2, size)),
    "gamma": lambda rng, size, a: rng.standard_gamma(a, size),
    "chi2": lambda rng, size, df: rng.chisquare(df, size),
    "beta": lambda rng, size, a, b: rng.beta(a, b, size),
    "f": lambda rng, size, m, n: rng.f(m, n, size),
    "poisson": lambda rng, size, mu: rng.poisson(mu, size),
    "bernoulli": lambda rng, size, p: rng.binomial(1, p, size),
    "binom": lambda rng, size, n, p: rng.binomial(n, p, size),
    "betabinom": lambda rng, size, n, a, b: rng.binomial(n, rng.beta(a, b, size), size),
    "nbinom": lambda rng, size, n, p: rng.negative_binomial(n, p, size),
    "geom": lambda rng, size, p: rng.geometric(p, size),
}
FAMILIES |= {name: FAMILIES[name]._replace(draw=draw) for name, draw in _DRAWS.items()}

_UPPER_QUANTILES: dict[str, Formula] = {
    "norm": lambda q: -sp.ndtri(q),
    "lognorm": lambda q, s: np.exp(-s * sp.ndtri(q)),
    "halfnorm": lambda q: -sp.ndtri(q / 2),
    "truncnorm": lambda q, a, b: -_truncated_quantile(q, -b, -a),
    "t": lambda q, df: -sp.stdtrit(df, q),
    "cauchy": lambda q: np.cos(math.pi * q) / np.sin(math.pi * q),
    "halfcauchy": lambda q: 1 / np.tan(math.pi / 2 * q),
    "laplace": lambda q: -np.log(2 * q) if q < 0.5 else np.log(2 * (1 - q)),
    "logistic": lambda q: -sp.logit(q),
    "gumbel_r": lambda q: -np.log(-np.log1p(-q)),
    "gumbel_l": lambda q: np.log(-np.log(q)),
    "genextreme": lambda q, c: _unstretched(-np.log(-np.log1p(-q)), -c),
    "genpareto": lambda q, c: _unstretched(-np.log(q), c),
    "expon": lambda q: -np.log(q),
    "rayleigh": lambda q: np.sqrt(-2 * np.log(q)),
    "weibull_min": lambda q, c: (-np.log(q)) ** (1 / c),
    "pareto": lambda q, b: q ** (-1 / b),
    "gamma": lambda q, a: sp.gammainccinv(a, q),
    "invgamma": lambda q, a: 1 / sp.gammaincinv(a, q),
    "chi2": lambda q, df: 2 * sp.gammainccinv(df / 2, q),
    "beta": lambda q, a, b: 1 - sp.betaincinv(b, a, q),
    "f": lambda q, m, n: 1 / _f_quantile(q, n, m),
}
FAMILIES |= {name: FAMILIES[name]._replace(isf=isf) for name, isf in _UPPER_QUANTILES.items()}

for _family in FAMILIES.values():
    for _formula in _family:
        if callable(_formula) and _formula.__name__ == "<lambda>":
            internal(_formula)
