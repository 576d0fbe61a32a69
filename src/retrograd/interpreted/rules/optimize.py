"""`scipy.optimize`. SciPy finds the solution, and its equation gives the derivative."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from scipy import optimize

from retrograd.interpreted.calls import call
from retrograd.interpreted.graph import node_of
from retrograd.interpreted.memory import asarray, values_of
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.arrays import underived
from retrograd.interpreted.rules.equations import corrected, higher_order, on_plain
from retrograd.interpreted.runs import refusal
from retrograd.interpreted.sweeps import fresh, sweep

_AT_BOUND = 1e-8
_CALLBACKS = "fprime", "fprime2", "jac", "hess", "hessp", "Dfun", "callback"


def _solve(
    solver: Any, args: Any, keywords: Any
) -> tuple[Any, Callable[[Any], Any], dict[str, Any]]:
    """SciPy's result, the user's function of the unknowns alone, and the arguments by name."""
    bound = signature(solver).bind(*args, **keywords)
    given = dict(bound.arguments)
    (name, function), extra = next(iter(given.items())), given.get("args", ())
    extra = extra if isinstance(extra, tuple) else (extra,)
    function = partial(function, **given["kwargs"]) if given.get("kwargs") else function
    for key, value in given.items():
        is_callback = key in (name, *_CALLBACKS) and callable(value)
        bound.arguments[key] = on_plain(value) if is_callback else stripped(value)

    def own(x: Any) -> Any:
        found = call(function, x, *extra)
        return found[0] if given.get("jac") is True or given.get("fprime") is True else found

    return solver(*bound.args, **bound.kwargs), own, given


def _require(has_converged: Any, solver: Any) -> None:
    if not has_converged:
        raise RuntimeError(f"`{solver.__name__}` did not converge, so its result has no derivative")


def _root(solver: Any, /, *args: Any, **keywords: Any) -> Any:
    is_fsolve = solver is optimize.fsolve and not keywords.get("full_output")
    found, function, _ = _solve(
        solver, args, keywords | {"full_output": True} if is_fsolve else keywords
    )
    if solver is optimize.fsolve:  # which also gives up at a root that it cannot improve
        _require(found[2] == 1 or np.abs(found[1]["fvec"]).max() < 1e-10, solver)
        found = found[0] if is_fsolve else found
    if solver is optimize.fixed_point:
        return corrected(lambda x: function(x[()]) - x, found)

    def refined(x: Any) -> Any:
        root = corrected(lambda x: function(x[()]), x)
        return call(float, root) if type(x) is float else root[()]

    if isinstance(found, optimize.OptimizeResult):
        _require(found.success or np.abs(found.fun).max() < 1e-10, solver)
        found.x = refined(found.x)
    elif isinstance(found, optimize.RootResults):
        _require(found.converged, solver)
        found.root = refined(found.root)
    else:
        found = (refined(found[0]), *found[1:]) if type(found) is tuple else refined(found)
    return found


for (
    _name
) in "brentq brenth bisect ridder toms748 newton fsolve root root_scalar fixed_point".split():  # noqa: SIM905
    rule(getattr(optimize, _name))(partial(_root, getattr(optimize, _name)))


def _stationary(objective: Callable[[Any], Any], x: Any, low: Any, high: Any) -> Any:
    """A minimum within bounds. Each unknown is held at its bound, or has a slope of zero."""
    x, low, high = np.asarray(x, float), asarray(low), asarray(high)
    at_low, at_high = (np.isclose(x, values_of(end), 1e-6, _AT_BOUND) for end in (low, high))

    def residual(x: Any) -> Any:
        own, node = fresh(x)
        with higher_order():
            value = asarray(objective(own[()])).sum()
        (slope,) = sweep([node_of(value)], [1.0], [node], deep=True)
        slope = 0 * x if slope is None else slope
        return call(np.where, at_low | at_high, x - call(np.where, at_low, low, high), slope)

    return corrected(residual, x)[()]


def _ends(bounds: Any) -> Any:
    if isinstance(bounds, optimize.Bounds):
        return bounds.lb, bounds.ub
    pairs = [(None, None)] if bounds is None else bounds
    return [
        [far if x is None else x for x in side]
        for side, far in zip(zip(*pairs, strict=True), (-np.inf, np.inf), strict=True)
    ]


@rule(optimize.minimize)
def _minimize(*args: Any, **keywords: Any) -> Any:
    if keywords.get("constraints"):
        hint = "state its optimality conditions, and pass them to implicit"
        raise refusal("`minimize` with constraints has no rule", hint)
    found, function, given = _solve(optimize.minimize, args, keywords)
    _require(found.success or "precision" in found.message, optimize.minimize)
    found.x = _stationary(function, found.x, *_ends(given.get("bounds")))
    found.fun = asarray(function(found.x)).sum()
    return found


@rule(optimize.minimize_scalar)
def _minimize_scalar(*args: Any, **keywords: Any) -> Any:
    found, function, given = _solve(optimize.minimize_scalar, args, keywords)
    _require(found.success, optimize.minimize_scalar)
    low, high = given.get("bounds") or (-np.inf, np.inf)
    # Its bounded method stops short of a bound, by about its tolerance.
    near = [end for end in values_of([low, high]) if abs(found.x - end) < 3e-5]
    found.x = found.x - (x := near[0] if near else found.x) + _stationary(function, x, low, high)
    found.fun = function(found.x)
    return found


@rule(optimize.least_squares)
def _least_squares(*args: Any, **keywords: Any) -> Any:
    found, function, given = _solve(optimize.least_squares, args, keywords)
    if given.get("loss", "linear") != "linear":
        raise refusal("`least_squares` with a robust loss has no rule", "use minimize, or implicit")
    _require(found.success, optimize.least_squares)
    bounds = given.get("bounds", (-np.inf, np.inf))
    ends = _ends(bounds) if isinstance(bounds, optimize.Bounds) else bounds
    found.x = _stationary(lambda x: asarray(function(x)) ** 2, found.x, *ends)
    found.fun = asarray(function(found.x)).ravel()
    found.cost = found.fun @ found.fun / 2
    found.jac = underived(found.jac, found.x, "the Jacobian that `least_squares` reports")
    return found


@rule(optimize.curve_fit)
def _curve_fit(
    f: Any, xdata: Any, ydata: Any, p0: Any = None, sigma: Any = None, **more: Any
) -> Any:
    if np.ndim(values_of(sigma)) > 1:
        return NotImplemented
    p0 = np.ones(len(signature(f).parameters) - 1) if p0 is None else p0
    x, covariance, *rest = optimize.curve_fit(
        on_plain(f), *stripped((xdata, ydata, p0, sigma)), **stripped(more)
    )
    xdata, ydata, scale = asarray(xdata), asarray(ydata), 1 if sigma is None else asarray(sigma)
    ends = more.get("bounds", (-np.inf, np.inf))
    x = _stationary(lambda x: ((call(f, xdata, *x) - ydata) / scale) ** 2, x, *ends)
    return x, underived(covariance, x, "the covariance that `curve_fit` reports"), *rest
