"""`quad` and `quad_vec`. The value is SciPy's, and the derivative is that of Gauss's rule."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count, pairwise
from typing import Any

import numpy as np
from scipy import integrate

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import values_of
from retrograd.interpreted.graph import plain
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.callbacks import Callback, holds_zeros, in_both_tiers, on_plain
from retrograd.interpreted.rules.equations import agreeing, with_value
from retrograd.interpreted.runs import refusal

_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(21)  # as many as `quad` uses
_TOLERANCE = 1e-10


@in_both_tiers
def _at_point(function: Any, args: Any, x: float) -> Any:
    return function(x, *args)


@in_both_tiers
def _waving(function: Any, frequency: Any, lag: float, x: float) -> Any:
    return function(x) * np.cos(frequency * x - lag)


@in_both_tiers
def _weighted_sum(function: Any, points: Any, weights: Any) -> Any:
    total = 0.0
    for k in range(len(points)):
        total = total + weights[k] * function(float(points[k]))
    return total


def _substitution(a: Any, b: Any, u: Any) -> tuple[list[Any], Any]:
    """The points that stand for `u` in [0, 1], and their weight. It allows singular ends."""
    t, slope = u * u * (3 - 2 * u), 6 * u * (1 - u)
    low, high, sign = (a, b, 1) if a < b else (b, a, -1)
    has_low, has_high = math.isfinite(plain(low)), math.isfinite(plain(high))
    if has_low and has_high:
        return [a + (b - a) * t], (b - a) * slope
    far = t / (1 - t)
    points = [low + far] if has_low else [high - far] if has_high else [far, -far]
    return points, sign * slope / (1 - t) ** 2


def _cuts(function: Callable[[float], Any], a: float, b: float) -> Any:
    """The ends of the intervals that SciPy needs, after the `_substitution`."""

    def integrand(u: float) -> Any:
        points, weight = _substitution(a, b, u)
        if isinstance(found := weight * sum(map(function, points)), float):
            return found
        parts = np.ravel(found).astype(complex).view(float)
        return parts @ np.sqrt(np.arange(1, len(parts) + 1))  # which is rough wherever a part is

    record = integrate.quad(integrand, 0, 1, (), 1, 0, _TOLERANCE, 200)[2]
    return np.union1d(record["alist"][: record["last"]], 1.0)


@rule(integrate.quad)
def _quad(
    func: Any, a: Any, b: Any, args: Any = (), complex_func: bool = False, **options: Any
) -> Any:
    whole: Any = partial(_at_point, func, args if isinstance(args, tuple) else (args,))
    (low, high), weight = values_of((a, b)), options.get("weight")
    if weight and not (weight in ("sin", "cos") and np.isfinite([low, high]).all()):
        return NotImplemented
    own, calls = on_plain(whole), count()
    value, error, *rest = integrate.quad(
        lambda x: (next(calls), own(x))[1],
        low,
        high,
        complex_func=complex_func,
        **stripped(options),
    )
    is_smooth = next(calls) == len(_GAUSS_NODES) and abs(error) < _TOLERANCE * abs(value)
    if is_smooth and not weight and np.isfinite([low, high]).all() and not holds_zeros(whole):
        points = a + (b - a) * ((_GAUSS_NODES + 1) / 2)
        total = (b - a) * Callback(whole).recorded(_weighted_sum, points, _GAUSS_WEIGHTS / 2)
        return call(float, with_value(value, total)), error, *rest
    if weight:
        whole = partial(_waving, whole, options["wvar"], np.pi / 2 * (weight == "sin"))
    found = _integral(whole, a, b, options.get("points"), value, error)
    return call(type(value), found), error, *rest


@rule(integrate.quad_vec)
def _quad_vec(f: Any, a: Any, b: Any, args: Any = (), **options: Any) -> Any:
    whole = partial(_at_point, f, args if isinstance(args, tuple) else (args,))
    ends = values_of((a, b))
    value, error, *rest = integrate.quad_vec(on_plain(whole), *ends, **stripped(options))
    return _integral(whole, a, b, options.get("points"), value, error), error, *rest


def _integral(function: Any, a: Any, b: Any, points: Any, value: Any, error: Any) -> Any:
    """SciPy's `value`, with its derivatives. Each of the `points` may move, and be a jump."""
    low, high = values_of((a, b))
    inside = [x for x in (() if points is None else points) if min(low, high) < x < max(low, high)]
    ends, callback = [a, *sorted(inside, reverse=bool(high < low)), b], Callback(function)
    total = sum(_by_gauss(callback, *pair) for pair in pairwise(ends))
    return agreeing(value, total, "this integral", 1e-6 * np.abs(value).max() + 10 * abs(error))


def _by_gauss(function: Callback, a: Any, b: Any) -> Any:
    cuts = _cuts(function.plain(), plain(a), plain(b))
    # The derivative of a jump that moves is not the integral of any derivative.
    if ((np.diff(cuts) < 1e-7) & (cuts[:-1] > 1e-3) & (cuts[1:] < 1 - 1e-3)).any():
        raise refusal("the integrand of `quad` jumps", "give the place of the jump in `points`")
    if holds_zeros(function.function):
        with np.errstate(all="ignore"), suppress(ArithmeticError, ValueError):
            cuts = np.union1d(cuts, _cuts(function.nearby().plain(), plain(a), plain(b)))
    halves = np.diff(cuts)[:, None] / 2
    points, weight = _substitution(a, b, (cuts[:-1, None] + halves * (_GAUSS_NODES + 1)).ravel())
    weights = weight * (halves * _GAUSS_WEIGHTS).ravel()
    return sum(function.recorded(_weighted_sum, each, weights) for each in points)
