"""The parameters at which the source of `scipy.stats` takes a shortcut, and loses a slope.

The compiler's library has the slopes of its own families there. The others warn.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats import _morestats

from retrograd.interpreted.calls import call, compiled_or_refused
from retrograd.interpreted.conversions import asarray, holds_active, values_of
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import with_value
from retrograd.interpreted.rules.results import underived
from retrograd.interpreted.runs import running, user_position
from retrograd.library.scipy.stats.distributions import METHODS
from retrograd.library.scipy.stats.families import FAMILIES
from retrograd.library.scipy.stats.moments import NEAR_GUMBEL

_SHORTCUTS: dict[str, Any] = {name: (0, 1) for name, each in FAMILIES.items() if each.at_edge}
_SHORTCUTS |= dict.fromkeys(("genextreme", "genpareto", "skewnorm", "kappa4", "pearson3"), (0,))
_SHORTCUTS |= {"truncpareto": (1, 2)}
_BY_CLASS = {type(getattr(stats, name)): name for name in _SHORTCUTS}
_PEARSON_NORMAL = 1.6e-5  # the skew under which SciPy takes `pearson3` for a normal


def _takes_shortcut(dist: Any, shapes: Any) -> bool:
    name, varied = _BY_CLASS[type(dist)], map(values_of, filter(holds_active, shapes))
    reach = _PEARSON_NORMAL * (name == "pearson3")
    return any(np.any(abs(np.subtract.outer(x, _SHORTCUTS[name])) <= reach) for x in varied)


def _compiled(method: Any, dist: Any, *args: Any, **keywords: Any) -> Any:
    named = {name: asarray(each)[()] for name, each in keywords.items()}
    return compiled_or_refused(method, dist, *(asarray(each)[()] for each in args), **named)


def _at_points(method: Any, self: Any, points: Any, *args: Any, **keywords: Any) -> Any:
    is_compiled = _BY_CLASS.get(type(self)) in FAMILIES
    if is_compiled and _takes_shortcut(self, self._parse_args(*args, **keywords)[0]):
        return _compiled(method, self, points, *args, **keywords)
    return NotImplemented


def _checked(self: Any, *shapes: Any) -> Any:
    """Every method of a distribution has its shapes checked."""
    if type(self) in _BY_CLASS and _takes_shortcut(self, shapes) and (run := running()):
        run.doubts[user_position()] = (
            f"`{self.name}` has a special case for this shape, which may lack its slope;"
            " start slightly away from it"
        )
    return NotImplemented


for _class in (stats.rv_continuous, stats.rv_discrete):
    for _method in filter(None, map(vars(_class).get, METHODS)):
        rule(_method)(partial(_at_points, _method))
rule(*(cls._argcheck for cls, name in _BY_CLASS.items() if name not in FAMILIES))(_checked)


@rule(stats.rv_continuous.moment)
def _moment(self: Any, order: int, *args: Any, **keywords: Any) -> Any:
    """At a location of zero, SciPy leaves out the binomial's other terms."""
    shapes, loc, scale = self._parse_args(*args, **keywords)
    if not holds_active(loc) or order % 1 or order < 0:
        return NotImplemented
    loc, powers = asarray(loc), range((order := int(order)) + 1)
    scaled = [call(self.moment, k, *shapes, scale=scale) for k in powers]
    return sum(math.comb(order, k) * loc ** (order - k) * scaled[k] for k in powers)


@rule(type(stats.multinomial).pmf)
def _multinomial(self: Any, x: Any, n: Any, p: Any) -> Any:
    if np.all(values_of(p)):
        return NotImplemented
    return _compiled(type(self).pmf, self, x, n, p)


@rule(type(stats.genextreme)._stats)
def _extreme_moments(self: Any, c: Any) -> Any:
    if np.all(abs(values_of(c)) > NEAR_GUMBEL):
        return NotImplemented
    mean, variance, *higher = self._stats(values_of(c))
    return (
        with_value(mean, _compiled(type(self).mean, self, c)),
        with_value(variance, _compiled(type(self).var, self, c)),
        *(underived(each, c, "a higher moment of `genextreme` near c = 0") for each in higher),
    )


@rule(_morestats._yeojohnson_transform)
def _yeo_johnson(x: Any, lmbda: Any, **options: Any) -> Any:
    """At the powers 0 and 2, SciPy's formula for one side leaves the power out."""
    if not np.isin(values_of(lmbda), (0, 2)).any():
        return NotImplemented
    sign = np.where(values_of(x) >= 0, 1, -1)
    like = sign * call(special.boxcox1p, sign * asarray(x), 1 + sign * (lmbda - 1))
    value = _morestats._yeojohnson_transform(values_of(x), values_of(lmbda), **options)
    return with_value(value, like)
