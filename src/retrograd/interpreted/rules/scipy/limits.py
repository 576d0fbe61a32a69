"""SciPy's ways of writing bounds and constraints, as the limits of `minima`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, sparse

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, values_of
from retrograd.interpreted.rules.scipy.minima import Limit


def _between(function: Callable[[Any], Any], low: Any, high: Any) -> list[Limit]:
    """`low <= function(x) <= high`."""
    low, high = asarray(low, float), asarray(high, float)
    is_fixed = values_of(low) == values_of(high)
    return [
        Limit(lambda x: asarray(function(x)).ravel() - low, is_fixed),
        Limit(lambda x: high + np.where(is_fixed, np.inf, 0) - asarray(function(x)).ravel(), False),
    ]


def box(bounds: Any) -> list[Limit]:
    """The limits of a `Bounds`, or of `(lows, highs)`."""
    ends = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    return [] if ends is None else _between(lambda x: x, *ends)


def box_of_pairs(bounds: Any) -> list[Limit]:
    """The limits of a `Bounds`, or of `[(low, high), ...]`, in which None is no bound."""
    if bounds is not None and not isinstance(bounds, optimize.Bounds):
        sides = zip(zip(*bounds, strict=True), (-np.inf, np.inf), strict=True)
        bounds = [[far if x is None else x for x in side] for side, far in sides]
    return box(bounds)


def limits_of(given: Any) -> list[Limit]:
    if isinstance(given, dict):
        extra = given.get("args", ())
        return [
            Limit(
                lambda x: asarray(call(given["fun"], x, *extra)).ravel(),
                given["type"].lower() == "eq",
            )
        ]
    if isinstance(given, optimize.Bounds):
        return box(given)
    if isinstance(given, optimize.NonlinearConstraint):
        return _between(partial(call, given.fun), given.lb, given.ub)
    return _between(partial(times, given.A), given.lb, given.ub)


def times(matrix: Any, x: Any) -> Any:
    return call(matrix.__matmul__, x) if sparse.issparse(matrix) else asarray(matrix, float) @ x
