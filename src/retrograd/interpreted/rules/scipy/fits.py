"""The least-squares fits of `scipy.optimize`, each as the minimum of its cost."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import is_active
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.callbacks import on_plain, plain_copy
from retrograd.interpreted.rules.equations import (
    with_value,
)
from retrograd.interpreted.rules.results import underived
from retrograd.interpreted.rules.scipy.limits import box, times
from retrograd.interpreted.rules.scipy.minima import minimum
from retrograd.interpreted.rules.scipy.solves import Solve, incidental
from retrograd.language.signatures import signature_of

_LOSSES: dict[str, Callable[[Any], Any]] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.where(z <= 1, 1.0, z)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


def _fitted(residuals: Callable[[Any], Any], x: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """The parameters of a fit, and its cost."""
    loss, scale = _LOSSES[options.get("loss", "linear")], options.get("f_scale", 1.0) ** 2

    def cost(x: Any) -> Any:
        return scale / 2 * call(loss, asarray(residuals(x)) ** 2 / scale).sum()

    return minimum(cost, x, box(options.get("bounds")))


@rule(optimize.least_squares)
def _least_squares(*args: Any, **keywords: Any) -> Any:
    found = (solve := Solve(optimize.least_squares, args, keywords)).result
    if callable(solve.given.get("loss")):
        return NotImplemented
    if not found.success:
        x, fun, cost = map(solve.unfinished, (found.x, found.fun, found.cost))
    else:
        x, cost = _fitted(solve.function, found.x, solve.given)
        fun, cost = asarray(solve.function(x)).ravel(), with_value(found.cost, cost)
    return solve.reported(found, x, x=x, fun=fun, cost=cost)


@rule(optimize.nnls)
def _nnls(*args: Any, **keywords: Any) -> Any:
    x, size = (solve := Solve(optimize.nnls, args, keywords)).result
    a, b = (asarray(solve.given[name], float) for name in "Ab")
    x = _fitted(lambda x: a @ x - b.ravel(), x, {"bounds": (0, np.inf)})[0]
    return x, with_value(size, call(np.linalg.norm, a @ x - b.ravel()))


@rule(optimize.lsq_linear)
def _lsq_linear(*args: Any, **keywords: Any) -> Any:
    found = (solve := Solve(optimize.lsq_linear, args, keywords)).result

    def residuals(x: Any) -> Any:
        return times(solve.given["A"], x) - asarray(solve.given["b"])

    if not found.success:
        return solve.at_no_minimum()
    x, cost = _fitted(residuals, found.x, solve.given)
    return solve.reported(found, x, x=x, fun=residuals(x), cost=with_value(found.cost, cost))


@rule(optimize.leastsq)
def _leastsq(*args: Any, **keywords: Any) -> Any:
    x, *rest = (solve := Solve(optimize.leastsq, args, keywords)).result
    x = _fitted(solve.function, x, {})[0] if 1 <= rest[-1] <= 4 else solve.unfinished(x)
    if solve.given.get("full_output"):
        rest[0] = incidental(rest[0], x, "the covariance of a fit")
        solve.reported(rest[1], x, fvec=asarray(solve.function(x)).ravel())
    return x, *rest


@rule(optimize.curve_fit)
def _curve_fit(
    f: Any, xdata: Any, ydata: Any, p0: Any = None, sigma: Any = None, **options: Any
) -> Any:
    if options.get("nan_policy") == "omit" or callable(options.get("loss")):
        return NotImplemented
    model: Any = partial(on_plain(f))
    if p0 is None:  # SciPy counts the parameters
        model.__signature__ = signature_of(f)
    given = plain_copy((xdata, ydata, p0, sigma))
    x, covariance, *rest = optimize.curve_fit(model, *given, **plain_copy(options))
    is_numbers = isinstance(xdata, list | tuple | np.ndarray) or is_active(xdata)
    xdata, ydata = asarray(xdata, float) if is_numbers else xdata, asarray(ydata, float)
    sigma = asarray(1.0 if sigma is None else sigma)

    def residuals(x: Any) -> Any:
        misses = call(f, xdata, *x) - ydata
        if sigma.ndim < 2 or sigma.size == 1:
            return misses / sigma.reshape(-1)
        return call(np.linalg.solve, call(np.linalg.cholesky, sigma), misses)

    x = _fitted(residuals, x, options)[0]
    if rest:
        misses = with_value(rest[0]["fvec"], residuals(x))
        incidental(rest[0], x, "what `curve_fit` reports")["fvec"] = misses
    return x, underived(covariance, x, "the covariance of a fit"), *rest
