"""The distributions of vectors in `scipy.stats`."""

import math
from typing import Any

import numpy as np
import scipy.special as sp
from scipy import stats

from retrograd.language.errors import Unsupported
from retrograd.library.primitives import instance_of
from retrograd.library.registry import implements, internal
from retrograd.library.scipy.stats.distributions import generator_for

_NORMAL, _DIRICHLET = type(stats.multivariate_normal), type(stats.dirichlet)
_FROZEN_NORMAL, _MULTINOMIAL = type(stats.multivariate_normal()), type(stats.multinomial)
_UNIT_SUM = 1e-9  # how far from one the sum of a point of the simplex may be


@internal
def _covariance(mean: Any, cov: Any) -> Any:
    """As a matrix, where a number or a vector stands for a diagonal."""
    spread = np.asarray(cov, float)
    size = len(spread) if spread.ndim else 1 if mean is None else np.size(mean)
    return spread if spread.ndim == 2 else np.eye(size) * spread


@internal
def _log_normaliser(lower: Any) -> Any:
    return len(lower) * math.log(math.tau) / 2 + np.sum(np.log(np.diag(lower)))


@implements(_NORMAL.logpdf)
def normal_logpdf(_: Any, x: Any, mean: Any = None, cov: Any = 1) -> Any:
    x, lower = np.asarray(x) * 1.0, np.linalg.cholesky(_covariance(mean, cov))
    if x.ndim == 0 or x.shape[-1] != len(lower):
        raise Unsupported("the last axis of x must hold the components of each point")
    white = (x if mean is None else x - np.asarray(mean)) @ np.linalg.inv(lower).T
    return -np.sum(white * white, -1) / 2 - _log_normaliser(lower)


@implements(_NORMAL.pdf)
def normal_pdf(dist: Any, x: Any, mean: Any = None, cov: Any = 1) -> Any:
    return np.exp(dist.logpdf(x, mean, cov))


@implements(_NORMAL.entropy)
def normal_entropy(_: Any, mean: Any = None, cov: Any = 1) -> Any:
    lower = np.linalg.cholesky(_covariance(mean, cov))
    return len(lower) / 2 + _log_normaliser(lower)


@implements(_NORMAL.rvs)
def normal_rvs(
    dist: Any, mean: Any = None, cov: Any = 1, size: Any = None, random_state: Any = None
) -> Any:
    spread = _covariance(mean, cov)
    centre = np.zeros(len(spread)) if mean is None else np.atleast_1d(mean)
    return np.squeeze(generator_for(dist, random_state).multivariate_normal(centre, spread, size))


@implements(stats.multivariate_normal)
def freeze_normal(mean: Any = None, cov: Any = 1) -> Any:
    return instance_of(_FROZEN_NORMAL, _dist=stats.multivariate_normal, mean=mean, cov=cov)


def _frozen_method(name: str) -> None:
    @implements(getattr(_FROZEN_NORMAL, name))
    def method(frozen: Any, *args: Any, **keywords: Any) -> Any:
        generic = getattr(frozen._dist, name)  # which holds any seed
        if name == "rvs":
            return generic(frozen.mean, frozen.cov, *args, **keywords)
        return generic(*args, frozen.mean, frozen.cov, **keywords)


for _name in ("logpdf", "pdf", "entropy", "rvs"):
    _frozen_method(_name)


@implements(_DIRICHLET.logpdf)
def dirichlet_logpdf(_: Any, x: Any, alpha: Any) -> Any:
    """The components run down the first axis."""
    x, alpha = np.asarray(x), np.asarray(alpha)
    if len(x) != len(alpha) or np.any(alpha <= 0) or np.any((x < 0) | (x > 1)):
        raise ValueError("alpha must be positive, with a component of x from 0 to 1 for each")
    if np.any(np.abs(np.sum(x, 0) - 1) > _UNIT_SUM):
        raise ValueError("The input vector 'x' must lie within the normal simplex")
    return np.sum(sp.xlogy(alpha - 1, x.T), -1) + sp.gammaln(alpha.sum()) - sp.gammaln(alpha).sum()


@implements(_DIRICHLET.pdf)
def dirichlet_pdf(dist: Any, x: Any, alpha: Any) -> Any:
    return np.exp(dist.logpdf(x, alpha))


@implements(_DIRICHLET.rvs)
def dirichlet_rvs(dist: Any, alpha: Any, size: Any = 1, random_state: Any = None) -> Any:
    return generator_for(dist, random_state).dirichlet(alpha, size)


@implements(_MULTINOMIAL.logpmf)
def multinomial_logpmf(_: Any, x: Any, n: Any, p: Any) -> Any:
    x, p = np.asarray(x), np.array(p, float)
    if np.any(np.abs(np.sum(p, -1) - 1) > _UNIT_SUM):
        raise Unsupported("the probabilities must sum to one")
    density = sp.gammaln(np.add(n, 1)) + np.sum(sp.xlogy(x, p) - sp.gammaln(x + 1), -1)
    density = np.where(_is_possible(x, n), density, -math.inf)
    return np.where(np.any(p < 0, -1), math.nan, density)[()]


@implements(_MULTINOMIAL.pmf)
def multinomial_pmf(dist: Any, x: Any, n: Any, p: Any) -> Any:
    mass = np.exp(dist.logpmf(x, n, p))
    return with_impossible_counts(mass, np.asarray(x), n, np.asarray(p) * 1.0)


@internal
def with_impossible_counts(mass: Any, x: Any, n: Any, p: Any) -> Any:
    """The mass is zero where a count's probability is, and its logarithm loses that slope."""
    is_lost = (p == 0) & (x > 0)
    if not np.any(is_lost):
        return mass
    others = sp.xlogy(x, np.where(is_lost, 1.0, p)) - sp.gammaln(x + 1)
    rest = np.exp(sp.gammaln(np.add(n, 1)) + np.sum(others, -1))
    vanishing = np.prod(np.where(is_lost, p, 1.0) ** np.where(is_lost, x, 1), -1)
    is_edge = np.any(is_lost, -1) & (mass == 0) & _is_possible(x, n)
    return np.where(is_edge, rest * vanishing, mass)[()]


@internal
def _is_possible(x: Any, n: Any) -> Any:
    return np.all((x >= 0) & (x == np.floor(x * 1.0)), -1) & (np.sum(x, -1) == n)
