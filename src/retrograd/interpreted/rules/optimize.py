"""`scipy.optimize`. SciPy finds the solution, and its equation gives the derivative."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from scipy import optimize, sparse

from retrograd.interpreted.calls import call
from retrograd.interpreted.graph import is_active
from retrograd.interpreted.memory import asarray, values_of
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.arrays import underived
from retrograd.interpreted.rules.callbacks import on_plain, plain_copy
from retrograd.interpreted.rules.equations import corrected, failed, with_inverse, with_value
from retrograd.interpreted.rules.minima import Limit, minimum

_CALLBACKS = "fprime", "fprime2", "jac", "hess", "hessp", "Dfun", "callback"
# These unpack any sequence of `args`. The others take whatever is no tuple for one argument.
_UNPACKING = optimize.newton, optimize.fixed_point, optimize.least_squares
_EXACT = 1e-10  # a residual that counts as zero, even if the solver gave up on improving it
_LOSSES: dict[str, Callable[[Any], Any]] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.where(z <= 1, 1.0, z)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


class _Solve:
    """SciPy's `result`, and the arguments that were `given`, by name. `more` are added to them."""

    def __init__(self, solver: Any, args: Any, keywords: Any, **more: Any) -> None:
        bound = signature(solver).bind(*args, **keywords)
        self.name, self.given = f"`{solver.__name__}`", dict(bound.arguments)
        (first, self._function), extra = next(iter(self.given.items())), self.given.get("args", ())
        self._extra = tuple(extra) if isinstance(extra, tuple) or solver in _UNPACKING else (extra,)
        for key, value in self.given.items():
            is_callback = key in (first, *_CALLBACKS) and callable(value)
            bound.arguments[key] = on_plain(value) if is_callback else plain_copy(value)
        bound.arguments.update(more)
        self.result = solver(*bound.args, **bound.kwargs)

    def function(self, x: Any) -> Any:
        """The user's, of the unknowns alone."""
        found = call(self._function, x, *self._extra, **self.given.get("kwargs") or {})
        flags = (self.given.get(name) for name in ("jac", "fprime", "fprime2"))
        return found[0] if any(each is True for each in flags) else found

    def root(self, x: Any, has_converged: Any, residual: Any = None) -> Any:
        if not np.all(has_converged):
            return self.unfinished(x)
        root, function = np.array(x), residual or self.function
        at_root, inverse = with_inverse(equation := lambda x: function(x[()]), root)
        miss, reach = stripped(at_root), 0.1 * np.abs(root).max(initial=0) + 1e-4

        def checked(b: Any, transposed: bool) -> Any:
            """A solver also stops at a jump, a pole, or a least residual that is not zero."""
            if not np.abs(miss).max() < _EXACT and not np.abs(inverse(miss, False)).max() < reach:
                raise np.linalg.LinAlgError(f"{self.name} stopped at a point that is no root")
            return inverse(b, transposed)

        found = corrected(equation, root, checked, at_root)[()]
        return call(float, found) if type(x) is float else found

    def unfinished(self, value: Any) -> Any:
        return failed(value, f"{self.name} did not converge")

    def reported(self, record: Any, x: Any, /, **derived: Any) -> Any:
        """The record with these entries. Its other arrays may only be looked at."""
        for name, value in record.items():
            if name not in derived and isinstance(value, np.ndarray) and value.dtype.kind == "f":
                record[name] = underived(value, x, f"the `{name}` that {self.name} reports")
        record.update(derived)
        return record


def _scalar_root(solver: Any, /, *args: Any, **keywords: Any) -> Any:
    solve = _Solve(solver, args, keywords, full_output=True)
    x, *rest = solve.result
    is_vector = not isinstance(rest[0], optimize.RootResults)  # as `newton` takes many at once
    x = solve.root(x, rest[0] if is_vector else rest[0].converged)
    if not solve.given.get("full_output"):
        return x
    if is_vector:
        return solve.result._replace(root=x)
    rest[0].root = x
    return x, rest[0]


for _name in ("brentq", "brenth", "bisect", "ridder", "toms748", "newton"):
    rule(getattr(optimize, _name))(partial(_scalar_root, getattr(optimize, _name)))


@rule(optimize.root_scalar)
def _root_scalar(*args: Any, **keywords: Any) -> Any:
    found = (solve := _Solve(optimize.root_scalar, args, keywords)).result
    found.root = solve.root(found.root, found.converged)
    return found


@rule(optimize.fixed_point)
def _fixed_point(*args: Any, **keywords: Any) -> Any:
    solve = _Solve(optimize.fixed_point, args, keywords)
    return solve.root(solve.result, True, lambda x: solve.function(x) - x)


@rule(optimize.fsolve)
def _fsolve(*args: Any, **keywords: Any) -> Any:
    solve = _Solve(optimize.fsolve, args, keywords, full_output=True)
    x, record, status, message = solve.result
    x = solve.root(x, status == 1 or np.abs(record["fvec"]).max() < _EXACT)
    if not solve.given.get("full_output"):
        return x
    return x, solve.reported(record, x, fvec=record["fvec"]), status, message


@rule(optimize.root)
def _root(*args: Any, **keywords: Any) -> Any:
    found = (solve := _Solve(optimize.root, args, keywords)).result
    x = solve.root(found.x, found.success or np.abs(found.fun).max() < _EXACT)
    return solve.reported(found, x, x=x, fun=found.fun)


def _between(function: Callable[[Any], Any], low: Any, high: Any) -> list[Limit]:
    """`low <= function(x) <= high`."""
    low, high = asarray(low, float), asarray(high, float)
    is_fixed = values_of(low) == values_of(high)
    return [
        Limit(lambda x: asarray(function(x)).ravel() - low, is_fixed),
        Limit(lambda x: high + np.where(is_fixed, np.inf, 0) - asarray(function(x)).ravel(), False),
    ]


def _bounds(bounds: Any) -> list[Limit]:
    """From a `Bounds`, or from the lower ones and the upper ones."""
    ends = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    return [] if ends is None else _between(lambda x: x, *ends)


def _constraint(given: Any) -> list[Limit]:
    if isinstance(given, dict):
        extra = given.get("args", ())
        return [
            Limit(
                lambda x: asarray(call(given["fun"], x, *extra)).ravel(),
                given["type"].lower() == "eq",
            )
        ]
    if isinstance(given, optimize.NonlinearConstraint):
        return _between(partial(call, given.fun), given.lb, given.ub)
    product = given.A.__matmul__ if sparse.issparse(given.A) else partial(np.matmul, given.A)
    return _between(partial(call, product), given.lb, given.ub)


@rule(optimize.minimize)
def _minimize(*args: Any, **keywords: Any) -> Any:
    found = (solve := _Solve(optimize.minimize, args, keywords)).result
    if not (found.success or "precision" in found.message):
        return solve.reported(
            found, None, x=solve.unfinished(found.x), fun=solve.unfinished(found.fun)
        )
    bounds, constraints = solve.given.get("bounds"), solve.given.get("constraints") or ()
    if bounds is not None and not isinstance(bounds, optimize.Bounds):
        sides = zip(zip(*bounds, strict=True), (-np.inf, np.inf), strict=True)
        bounds = [[far if x is None else x for x in side] for side, far in sides]
    method = str(solve.given.get("method") or "slsqp").lower()
    takes_constraints = method in ("slsqp", "cobyla", "cobyqa", "trust-constr")
    takes_bounds = takes_constraints or method in ("nelder-mead", "powell", "l-bfgs-b", "tnc")
    limits = _bounds(bounds if takes_bounds else None)
    for each in (
        constraints if isinstance(constraints, list | tuple) else [constraints]
    ) * takes_constraints:
        limits += _constraint(each)
    x, least = minimum(solve.function, found.x, limits)
    return solve.reported(found, x, x=x, fun=with_value(found.fun, least))


@rule(optimize.minimize_scalar)
def _minimize_scalar(*args: Any, **keywords: Any) -> Any:
    found = (solve := _Solve(optimize.minimize_scalar, args, keywords)).result
    if not found.success:
        return solve.reported(
            found, None, x=solve.unfinished(found.x), fun=solve.unfinished(found.fun)
        )
    x, least = minimum(solve.function, found.x, _bounds(solve.given.get("bounds")))
    return solve.reported(found, x, x=x, fun=with_value(found.fun, least))


def _fitted(residuals: Callable[[Any], Any], x: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """The parameters of a fit, and its cost."""
    loss, scale = _LOSSES[options.get("loss", "linear")], options.get("f_scale", 1.0) ** 2

    def cost(x: Any) -> Any:
        return scale / 2 * call(loss, asarray(residuals(x)) ** 2 / scale).sum()

    return minimum(cost, x, _bounds(options.get("bounds")))


@rule(optimize.least_squares)
def _least_squares(*args: Any, **keywords: Any) -> Any:
    found = (solve := _Solve(optimize.least_squares, args, keywords)).result
    if callable(solve.given.get("loss")):
        return NotImplemented
    if not found.success:
        x, fun, cost = map(solve.unfinished, (found.x, found.fun, found.cost))
    else:
        x, cost = _fitted(solve.function, found.x, solve.given)
        fun, cost = asarray(solve.function(x)).ravel(), with_value(found.cost, cost)
    return solve.reported(found, x, x=x, fun=fun, cost=cost)


@rule(optimize.leastsq)
def _leastsq(*args: Any, **keywords: Any) -> Any:
    x, *rest = (solve := _Solve(optimize.leastsq, args, keywords)).result
    x = _fitted(solve.function, x, {})[0] if 1 <= rest[-1] <= 4 else solve.unfinished(x)
    if solve.given.get("full_output"):
        rest[0] = rest[0] if rest[0] is None else underived(rest[0], x, "the covariance of a fit")
        solve.reported(rest[1], x, fvec=asarray(solve.function(x)).ravel())
    return x, *rest


@rule(optimize.curve_fit)
def _curve_fit(
    f: Any, xdata: Any, ydata: Any, p0: Any = None, sigma: Any = None, **options: Any
) -> Any:
    if options.get("nan_policy") == "omit" or callable(options.get("loss")):
        return NotImplemented
    p0 = np.ones(len(signature(f).parameters) - 1) if p0 is None else p0
    given = plain_copy((xdata, ydata, p0, sigma))
    x, covariance, *rest = optimize.curve_fit(on_plain(f), *given, **plain_copy(options))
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
        rest[0]["fvec"] = with_value(rest[0]["fvec"], residuals(x))
    return x, underived(covariance, x, "the covariance of a fit"), *rest
