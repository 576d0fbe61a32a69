"""The methods of `scipy.stats`' distributions, frozen or not, over the table in `families`."""

import math
from functools import cache
from inspect import Parameter, Signature
from typing import Any, NamedTuple

import numpy as np
import scipy.special as sp
from scipy import stats

from retrograd.library.linalg.tools import named
from retrograd.library.primitives import arguments, constant, known
from retrograd.library.registry import Arrays, implements, internal, internal_on
from retrograd.library.scipy.families import FAMILIES, Family

METHODS = "pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf"

_BY_CLASS = {type(getattr(stats, name)): family for name, family in FAMILIES.items()}


def _family_of(dist: Any) -> Family:
    if type(dist) not in _BY_CLASS:
        raise NotImplementedError(
            f"the distribution `{dist.name}` is not supported in compiled code"
        )
    return _BY_CLASS[type(dist)]


@cache
def _signature_of(dist: Any) -> Signature:
    """The shapes, then `loc` and `scale`. A discrete one cannot be given the last."""
    either = Parameter.POSITIONAL_OR_KEYWORD
    shapes = [Parameter(name, either) for name in (dist.shapes or "").replace(",", " ").split()]
    is_discrete = isinstance(dist, stats.rv_discrete)
    scale = (
        Parameter("_", Parameter.KEYWORD_ONLY, default=1.0)
        if is_discrete
        else Parameter("scale", either, default=1.0)
    )
    return Signature([*shapes, Parameter("loc", either, default=0.0), scale])


@internal_on(Arrays.ELEMENTWISE)
def _evaluate(method: str, dist: Any, x: Any, *parameters: Any) -> Any:
    family = known(_family_of, dist)
    *shapes, loc, scale = [np.float64(each) for each in parameters]
    x = np.float64(x)
    if not (scale > 0 and family.is_valid(*shapes)) or x != x or loc != loc:
        return np.float64(math.nan)
    if method == "ppf":
        return loc + scale * _quantile(family, x, shapes)
    if method in ("pdf", "pmf"):
        return np.exp(_log_density(family, (x - loc) / scale, shapes)) / scale
    if method in ("logpdf", "logpmf"):
        return _log_density(family, (x - loc) / scale, shapes) - np.log(scale)
    upper, is_log = method in ("sf", "logsf"), method in ("logcdf", "logsf")
    return _tail(family, upper, is_log, (x - loc) / scale, shapes)


@internal
def _log_density(family: Any, x: Any, shapes: Any) -> Any:
    low, high = family.support(*shapes)
    inside = low < x < high if family.is_open else low <= x <= high
    if not inside or np.isinf(x) or (family.ppf is None and x != np.floor(x)):
        return -math.inf
    return family.log_density(constant(x) if family.ppf is None else x, *shapes)


@internal
def _tail(family: Any, upper: bool, is_log: bool, x: Any, shapes: Any) -> Any:
    low, high = family.support(*shapes)
    x = np.floor(x) if family.ppf is None else x
    if x >= high or (x < low if family.ppf is None else x <= low):
        is_all = (x >= high) != upper
        return (0.0 if is_all else -math.inf) if is_log else float(is_all)
    this, other = (family.sf, family.cdf) if upper else (family.cdf, family.sf)
    if not is_log:
        return this(x, *shapes)
    if (direct := family.logsf if upper else family.logcdf) is not None:
        return direct(x, *shapes)
    mass = this(x, *shapes)
    return np.log(mass) if mass < 0.5 else np.log1p(-other(x, *shapes))


@internal
def _quantile(family: Any, q: Any, shapes: Any) -> Any:
    low, high = family.support(*shapes)
    if not 0 < q < 1:
        return high if q == 1 else low - (family.ppf is None) if q == 0 else math.nan
    if family.ppf is not None:
        return family.ppf(q, *shapes)
    below, width = low - 1, 1.0  # the answer is above `below`, by no more than `width`
    while _tail(family, False, False, below + width, shapes) < q:
        below, width = below + width, 2 * width
    while width > 1:
        width /= 2
        below += width if _tail(family, False, False, below + width, shapes) < q else 0
    return below + 1


class Frozen(NamedTuple):
    """A distribution that compiled code has frozen. It has the attributes of SciPy's."""

    dist: Any
    args: Any
    kwds: Any


def _method(name: str) -> None:
    generic = [
        getattr(cls, name) for cls in (stats.rv_continuous, stats.rv_discrete) if hasattr(cls, name)
    ]

    @implements(*generic, arrays=Arrays.FUSED)
    def of_generic(dist: Any, x: Any, *args: Any, **kwds: Any) -> Any:
        return _evaluate(name, dist, x, *arguments(known(_signature_of, dist), args, kwds))

    classes = type(stats.norm()), type(stats.poisson(1))

    @implements(*(getattr(cls, name) for cls in classes if hasattr(cls, name)), arrays=Arrays.FUSED)
    def of_frozen(frozen: Any, x: Any) -> Any:
        return getattr(frozen.dist, name)(x, *frozen.args, **frozen.kwds)

    setattr(Frozen, name, internal_on(Arrays.FUSED)(of_frozen))


def _freezing(dist: Any) -> None:
    @implements(dist)
    def freeze(*args: Any, **kwds: Any) -> Any:
        return named(Frozen, (dist, args, kwds))


for _name in METHODS:
    _method(_name)
for _name in FAMILIES:
    _freezing(getattr(stats, _name))


# Distributions of vectors


@implements(type(stats.multivariate_normal).logpdf)
def normal_logpdf(_: Any, x: Any, mean: Any = None, cov: Any = 1) -> Any:
    x, spread = np.asarray(x) * 1.0, np.asarray(cov) * 1.0
    size = len(spread) if spread.ndim else 1 if mean is None else np.size(mean)
    if spread.ndim < 2:
        spread = np.eye(size) * spread
    if x.ndim == 0 or x.shape[-1] != size:
        raise ValueError("the last axis of x must hold the components of each point")
    lower = np.linalg.cholesky(spread)
    white = (x if mean is None else x - np.asarray(mean)) @ np.linalg.inv(lower).T
    normaliser = size * math.log(math.tau) / 2 + np.sum(np.log(np.diag(lower)))
    return -np.sum(white * white, -1) / 2 - normaliser


@implements(type(stats.multivariate_normal).pdf)
def normal_pdf(dist: Any, x: Any, mean: Any = None, cov: Any = 1) -> Any:
    return np.exp(dist.logpdf(x, mean, cov))


@implements(type(stats.multivariate_normal).entropy)
def normal_entropy(_: Any, mean: Any = None, cov: Any = 1) -> Any:
    spread = np.asarray(cov) * 1.0
    if spread.ndim < 2:
        spread = (
            np.eye(len(spread) if spread.ndim else 1 if mean is None else np.size(mean)) * spread
        )
    return len(spread) * (1 + math.log(math.tau)) / 2 + np.sum(
        np.log(np.diag(np.linalg.cholesky(spread)))
    )


@implements(type(stats.dirichlet).logpdf)
def dirichlet_logpdf(_: Any, x: Any, alpha: Any) -> Any:
    """The components run down the first axis."""
    x, alpha = np.asarray(x), np.asarray(alpha)
    if len(x) != len(alpha) or np.any(alpha <= 0) or np.any((x < 0) | (x > 1)):
        raise ValueError("alpha must be positive, with a component of x from 0 to 1 for each")
    if np.any(np.abs(np.sum(x, 0) - 1) > 1e-9):
        raise ValueError("The input vector 'x' must lie within the normal simplex")
    return np.sum(sp.xlogy(alpha - 1, x.T), -1) + sp.gammaln(alpha.sum()) - sp.gammaln(alpha).sum()


@implements(type(stats.dirichlet).pdf)
def dirichlet_pdf(dist: Any, x: Any, alpha: Any) -> Any:
    return np.exp(dist.logpdf(x, alpha))
