"""The methods of `scipy.stats`' distributions, frozen or not, over the table in `families`."""

import math
from functools import cache
from inspect import Parameter, Signature
from typing import Any

import numpy as np
from scipy import stats

from retrograd.library.primitives import arguments, constant, instance_of, known
from retrograd.library.random.draws import result_shape
from retrograd.library.registry import Arrays, implements, internal, internal_on
from retrograd.library.scipy.stats.families import FAMILIES, Family
from retrograd.library.scipy.stats.moments import MOMENTS

METHODS = "pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf"
SUMMARIES = "mean", "var", "std", "median"

_GENERIC = stats.rv_continuous, stats.rv_discrete
_FROZEN = type(stats.norm()), type(stats.poisson(1))
_BY_CLASS = {type(getattr(stats, name)): family for name, family in FAMILIES.items()}


def _family_of(dist: Any) -> Family:
    if type(dist) not in _BY_CLASS:
        raise NotImplementedError(
            f"the distribution `{dist.name}` is not supported in compiled code"
        )
    return _BY_CLASS[type(dist)]


def _moments_of(dist: Any) -> Any:
    return next(MOMENTS[name] for name, each in FAMILIES.items() if each is _family_of(dist))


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


def _positional_count(dist: Any) -> int:
    return len(_signature_of(dist).parameters) - isinstance(dist, stats.rv_discrete)


@internal_on(Arrays.ELEMENTWISE)
def _evaluate(method: str, dist: Any, x: Any, *parameters: Any) -> Any:
    family = known(_family_of, dist)
    *shapes, loc, scale = [np.float64(each) for each in parameters]
    x = np.float64(x)
    if not (scale > 0 and family.is_valid(*shapes)) or x != x or loc != loc:
        return np.float64(math.nan)
    if method == "ppf":
        return loc + scale * _quantile(family, x, shapes)
    if method == "isf":
        return loc + scale * _upper_quantile(family, x, shapes)
    if method in ("pdf", "pmf"):
        return _density(family, (x - loc) / scale, shapes) / scale
    if method in ("logpdf", "logpmf"):
        return _log_density(family, (x - loc) / scale, shapes) - np.log(scale)
    upper, is_log = method in ("sf", "logsf"), method in ("logcdf", "logsf")
    return _tail(family, upper, is_log, (x - loc) / scale, shapes)


@internal
def _is_outside(family: Any, x: Any, shapes: Any) -> Any:
    low, high = family.support(*shapes)
    inside = low < x < high if family.is_open else low <= x <= high
    return not inside or np.isinf(x) or (family.ppf is None and x != np.floor(x))


@internal
def _density(family: Any, x: Any, shapes: Any) -> Any:
    log = _log_density(family, x, shapes)
    if family.at_edge is not None and log == -math.inf and not _is_outside(family, x, shapes):
        return family.at_edge(constant(x), *shapes)
    return np.exp(log)


@internal
def _log_density(family: Any, x: Any, shapes: Any) -> Any:
    if _is_outside(family, x, shapes):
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


@internal
def _upper_quantile(family: Any, q: Any, shapes: Any) -> Any:
    if family.isf is not None and 0 < q < 1:
        return family.isf(q, *shapes)
    return _quantile(family, 1 - q, shapes)


@internal_on(Arrays.ELEMENTWISE)
def _summary(method: str, dist: Any, *parameters: Any) -> Any:
    *shapes, loc, scale = [np.float64(each) for each in parameters]
    if method == "median":
        return _evaluate("ppf", dist, 0.5, *parameters)
    if not (scale > 0 and known(_family_of, dist).is_valid(*shapes)):
        return np.float64(math.nan)
    mean, variance = known(_moments_of, dist)(*shapes)
    if method == "mean":
        return loc + scale * mean
    return scale * scale * variance if method == "var" else scale * np.sqrt(variance)


def _owned(name: str, classes: Any) -> list[Any]:
    return [getattr(cls, name) for cls in classes if hasattr(cls, name)]


def _at_points(name: str) -> None:
    @implements(*_owned(name, _GENERIC), arrays=Arrays.FUSED)
    def method(dist: Any, x: Any, *args: Any, **kwds: Any) -> Any:
        return _evaluate(name, dist, x, *arguments(known(_signature_of, dist), args, kwds))


def _of_whole(name: str) -> None:
    @implements(*_owned(name, _GENERIC), arrays=Arrays.FUSED)
    def method(dist: Any, *args: Any, **kwds: Any) -> Any:
        return _summary(name, dist, *arguments(known(_signature_of, dist), args, kwds))


def _of_frozen(name: str) -> None:
    @implements(*_owned(name, _FROZEN), arrays=Arrays.FUSED)
    def method(frozen: Any, *point: Any) -> Any:
        return getattr(frozen.dist, name)(*point, *frozen.args, **frozen.kwds)


@implements(stats.rv_continuous.interval)
def interval(dist: Any, confidence: Any, *args: Any, **kwds: Any) -> Any:
    if np.any(np.less(confidence, 0) | np.greater(confidence, 1)):
        raise ValueError("alpha must be between 0 and 1 inclusive")
    lower, upper = np.subtract(1, confidence) / 2, np.add(1, confidence) / 2
    return dist.ppf(lower, *args, **kwds), dist.ppf(upper, *args, **kwds)


@internal
def generator_for(dist: Any, random_state: Any) -> Any:
    if random_state is None:
        return dist._random_state
    is_seed = isinstance(random_state, int | np.integer)
    return np.random.RandomState(random_state) if is_seed else random_state


@internal_on(Arrays.ELEMENTWISE)
def _is_valid(dist: Any, scale: Any, *shapes: Any) -> Any:
    return np.bool_(scale >= 0 and known(_family_of, dist).is_valid(*shapes))


@implements(stats.rv_continuous.rvs, stats.rv_discrete.rvs)
def rvs(dist: Any, *args: Any, size: Any = None, random_state: Any = None, **kwds: Any) -> Any:
    family, count = known(_family_of, dist), known(_positional_count, dist)
    if len(args) > count:
        return dist.rvs(*args[:count], size=args[count], random_state=random_state, **kwds)
    *shapes, loc, scale = arguments(known(_signature_of, dist), args, kwds)
    if not np.all(_is_valid(dist, scale, *shapes)):
        raise ValueError("Domain error in arguments.")
    rng, shape = generator_for(dist, random_state), result_shape(size, loc, scale, *shapes)
    if np.all(np.equal(scale, 0)):  # SciPy then draws nothing
        standard = np.zeros(() if shape is None else shape, int if family.ppf is None else float)
        standard = standard[()] if shape is None else standard
    elif family.draw is None:
        standard = dist.ppf(rng.random(shape), *shapes)
    else:
        standard = family.draw(rng, shape, *shapes)
    values = np.add(np.multiply(standard, scale), loc)
    if family.ppf is not None:
        return values
    return int(values) if shape is None else values.astype(int)


@implements(_FROZEN[0].rvs)
def _rvs_of_frozen(frozen: Any, size: Any = None, random_state: Any = None) -> Any:
    return frozen.dist.rvs(*frozen.args, size=size, random_state=random_state, **frozen.kwds)


def _freezing(dist: Any) -> None:
    cls = _FROZEN[isinstance(dist, stats.rv_discrete)]

    @implements(dist)
    def freeze(*args: Any, **kwds: Any) -> Any:
        return instance_of(cls, dist=dist, args=args, kwds=kwds)


for _name in METHODS:
    _at_points(_name)
for _name in SUMMARIES:
    _of_whole(_name)
for _name in (*METHODS, *SUMMARIES, "interval"):
    _of_frozen(_name)
for _name in FAMILIES:
    _freezing(getattr(stats, _name))
