"""`math`, `cmath` and `statistics`."""

import cmath
import functools
import math
import statistics
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from retrograd.interpreted import hooks, kinks, polar
from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.elementwise import NUMBERS, SAME, apply, rule_for
from retrograd.interpreted.graph import ACTIVE, Scalar, is_active, plain
from retrograd.interpreted.operators import operator_named
from retrograd.interpreted.reach import reaches, stripped
from retrograd.interpreted.registry import replaces, rule
from retrograd.interpreted.rules.numpy.ufuncs import valued
from retrograd.interpreted.rules.python import as_float, number, summed
from retrograd.interpreted.rules.results import on_values

_function: Any


def _elementary(function: Any, name: str) -> Callable[..., Any]:
    own, is_root = rule_for(name), name in ("sqrt", "hypot")

    def hook(x: Any, /, *others: Any) -> Any:
        if not others and name != "hypot":
            if type(x) is Scalar and (x.value_ or not is_root):
                return Scalar(function(x.value_), own, x)
            if type(x) in NUMBERS:
                return function(x)
        operands = list(map(number, (x, *others)))
        if ACTIVE.isdisjoint(map(type, operands)):
            return function(*operands)
        if name == "log" and others:
            return hook(x) / hook(*others)
        if name == "hypot" and len(others) != 1:
            return functools.reduce(hook, sorted(operands, key=abs, reverse=True), 0.0)
        found = apply(own, function, *operands)
        if name == "atan2":
            return polar.angle(found, *operands)
        if name == "copysign":
            return kinks.with_sign_of(found, *operands)
        return kinks.root(found, *operands) if is_root else found

    return hook


_NAMES = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"
for (
    _name
) in f"{_NAMES} asinh acosh atanh atan2 copysign fmod pow hypot erf erfc gamma lgamma".split():
    for _module in (math, cmath):
        if hasattr(_module, _name):
            replaces(getattr(_module, _name))(_elementary(getattr(_module, _name), _name))
rule(math.fabs)(lambda x: kinks.absolute(math.fabs, number(x)))


for _function in (math.isnan, math.isinf, math.isfinite, math.isclose, math.ulp, cmath.isnan):
    rule(_function)(partial(on_values, _function))
for _function in (math.floor, math.ceil, math.trunc, cmath.isfinite, cmath.isclose):
    rule(_function)(partial(on_values, _function))


def _remainder(x: Any, y: Any) -> Any:
    multiple = (plain(x) - math.remainder(plain(x), plain(y))) / plain(y)
    return x - round(multiple) * y if multiple and math.isfinite(multiple) else x


valued(math.degrees, lambda x: as_float(x) * (180 / math.pi))
valued(math.radians, lambda x: as_float(x) * (math.pi / 180))
# In two halves, since 2**n may overflow.
valued(math.ldexp, lambda x, n: as_float(x) * 2.0 ** (n // 2) * 2.0 ** (n - n // 2))
valued(math.remainder, lambda x, y: _remainder(as_float(x), as_float(y)))
rule(math.dist)(lambda p, q: call(math.hypot, *(x - y for x, y in zip(p, q, strict=True))))
rule(cmath.phase)(lambda z: call(math.atan2, z.imag, z.real))
rule(cmath.polar)(lambda z: (abs(z), call(cmath.phase, z)))
rule(cmath.rect)(lambda radius, angle: radius * call(cmath.exp, 1j * angle))


@rule(math.modf)
def _modf(x: Any) -> Any:
    fraction, whole = math.modf(stripped(x))
    return call(float, x) - whole if math.isfinite(whole) else fraction, whole


@rule(math.frexp)
def _frexp(x: Any) -> Any:
    exponent = math.frexp(plain(x))[1]
    return call(math.ldexp, x, -exponent), exponent


@replaces(math.fsum)
def _fsum(items: Any, /) -> Any:
    items = list(map(number, hooks.iterable(items)))
    exact = math.fsum(map(plain, items))
    return Scalar(exact, SAME, summed(items)) if any(map(is_active, items)) else exact


@replaces(math.prod)
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    return functools.reduce(operator_named("mul"), hooks.iterable(items), start)


def _statistic(function: Any, like: Any, options: dict[str, Any], data: Any) -> Any:
    data = list(hooks.iterable(data))
    if not reaches(data):
        return function(data)
    return as_float(call(like, asarray(data), **options))


for _function, _like, _options in (
    (statistics.mean, np.mean, {}),
    (statistics.fmean, np.mean, {}),
    (statistics.pvariance, np.var, {}),
    (statistics.pstdev, np.std, {}),
    (statistics.variance, np.var, {"ddof": 1}),
    (statistics.stdev, np.std, {"ddof": 1}),
):
    rule(_function)(partial(_statistic, _function, _like, _options))


@rule(statistics.harmonic_mean)
def _harmonic_mean(data: Any) -> Any:
    data = list(hooks.iterable(data))
    value = statistics.harmonic_mean(stripped(data))
    if stripped(data).count(0) == 1:  # that item alone then sets the mean
        return len(data) * next(x for x in data if x == 0)
    return 1 / call(statistics.mean, [1 / x for x in data]) if value else value


@rule(statistics.NormalDist.inv_cdf)
def _quantile(self: Any, p: Any) -> Any:
    standard = as_float(call(import_module("scipy.special").ndtri, p))
    return self.mean + self.stdev * standard
