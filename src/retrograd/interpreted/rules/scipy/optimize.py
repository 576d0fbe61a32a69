"""`scipy.optimize`. SciPy finds the solution, and its equation gives the derivative."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator

from retrograd.interpreted.calls import call, is_involved
from retrograd.interpreted.conversions import asarray, values_of
from retrograd.interpreted.graph import is_active
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import replaces, rule
from retrograd.interpreted.rules.callbacks import on_plain, plain_copy
from retrograd.interpreted.rules.equations import (
    EXACT,
    corrected,
    failed,
    reach_of,
    with_inverse,
    with_value,
)
from retrograd.interpreted.rules.results import underived
from retrograd.interpreted.rules.scipy.minima import Limit, minimum
from retrograd.language.signatures import signature_of

_CALLBACKS = "fprime", "fprime2", "jac", "hess", "hessp", "Dfun", "callback"
# These unpack any sequence of `args`. The others take whatever is no tuple for one argument.
_UNPACKING = optimize.newton, optimize.fixed_point, optimize.least_squares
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
        bound = signature_of(solver).bind(*args, **keywords)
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
        miss, reach = stripped(at_root), reach_of(np.abs(root).max(initial=0))

        def checked(b: Any, transposed: bool) -> Any:
            if not np.abs(miss).max() < EXACT and not np.abs(inverse(miss, False)).max() < reach:
                raise np.linalg.LinAlgError(f"{self.name} stopped at a point that is no root")
            return inverse(b, transposed)

        found = corrected(equation, root, checked, at_root)[()]
        return call(float, found) if type(x) is float else found

    def unfinished(self, value: Any) -> Any:
        return failed(value, f"{self.name} did not converge")

    def at_minimum(self, limits: list[Limit]) -> Any:
        x, least = minimum(self.function, self.result.x, limits)
        return self.reported(self.result, x, x=x, fun=with_value(self.result.fun, least))

    def at_no_minimum(self) -> Any:
        x, least = map(self.unfinished, (self.result.x, self.result.fun))
        return self.reported(self.result, x, x=x, fun=least)

    def reported(self, record: Any, x: Any, /, **derived: Any) -> Any:
        """The record with these entries. Its others are `incidental`."""
        for name in record.keys() - derived.keys():
            record[name] = incidental(record[name], x, f"the `{name}` that {self.name} reports")
        record.update(derived)
        return record


def incidental(value: Any, x: Any, what: str) -> Any:
    """What a solver reports beside its solution `x`. Its floats may only be looked at."""
    if isinstance(value, float | np.ndarray):
        return underived(value, x, what) if np.result_type(value).kind == "f" else value
    if type(value) in (list, tuple):
        return type(value)(incidental(each, x, what) for each in value)
    items = vars(value) if sparse.issparse(value) or isinstance(value, LinearOperator) else value
    if isinstance(items, dict):
        items.update({name: incidental(each, x, what) for name, each in items.items()})
    return value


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


def _nonlinear(solver: Any, /, *args: Any, **keywords: Any) -> Any:
    """SciPy generates their code, so they would pass for the user's own."""
    if not is_involved(args, keywords):
        return solver(*args, **keywords)
    solve = _Solve(solver, args, keywords)
    return solve.root(solve.result, True)


_NONLINEAR = "newton_krylov broyden1 broyden2 anderson diagbroyden linearmixing excitingmixing"
for _name in _NONLINEAR.split():
    replaces(getattr(optimize, _name))(partial(_nonlinear, getattr(optimize, _name)))


@rule(optimize.fsolve)
def _fsolve(*args: Any, **keywords: Any) -> Any:
    solve = _Solve(optimize.fsolve, args, keywords, full_output=True)
    x, record, status, message = solve.result
    x = solve.root(x, status == 1 or np.abs(record["fvec"]).max() < EXACT)
    if not solve.given.get("full_output"):
        return x
    return x, solve.reported(record, x, fvec=record["fvec"]), status, message


@rule(optimize.root)
def _root(*args: Any, **keywords: Any) -> Any:
    found = (solve := _Solve(optimize.root, args, keywords)).result
    x = solve.root(found.x, found.success or np.abs(found.fun).max() < EXACT)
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


def _pairs(bounds: Any) -> list[Limit]:
    """From a `Bounds`, or from a pair for each unknown, in which None is no bound."""
    if bounds is not None and not isinstance(bounds, optimize.Bounds):
        sides = zip(zip(*bounds, strict=True), (-np.inf, np.inf), strict=True)
        bounds = [[far if x is None else x for x in side] for side, far in sides]
    return _bounds(bounds)


def _constraint(given: Any) -> list[Limit]:
    if isinstance(given, dict):
        extra = given.get("args", ())
        return [
            Limit(
                lambda x: asarray(call(given["fun"], x, *extra)).ravel(),
                given["type"].lower() == "eq",
            )
        ]
    if isinstance(given, optimize.Bounds):
        return _bounds(given)
    if isinstance(given, optimize.NonlinearConstraint):
        return _between(partial(call, given.fun), given.lb, given.ub)
    return _between(partial(_times, given.A), given.lb, given.ub)


@rule(optimize.minimize)
def _minimize(*args: Any, **keywords: Any) -> Any:
    found = (solve := _Solve(optimize.minimize, args, keywords)).result
    if not (found.success or "precision" in found.message):
        return solve.at_no_minimum()
    method = str(solve.given.get("method") or "slsqp").lower()
    is_users = callable(solve.given.get("method"))  # which is handed all the limits
    takes_constraints = is_users or method in ("slsqp", "cobyla", "cobyqa", "trust-constr")
    takes_bounds = takes_constraints or method in ("nelder-mead", "powell", "l-bfgs-b", "tnc")
    limits = _pairs(solve.given.get("bounds") if takes_bounds else None)
    return solve.at_minimum(limits + (_constraints(solve) if takes_constraints else []))


def _constraints(solve: _Solve) -> list[Limit]:
    given = solve.given.get("constraints") or ()
    listed = given if isinstance(given, list | tuple) else [given]
    return [limit for each in listed for limit in _constraint(each)]


def _global(solver: Any, /, *args: Any, **keywords: Any) -> Any:
    """A global minimum is a local one too."""
    has_own_limits = {"bounds", "constraints"} & set(keywords.get("minimizer_kwargs") or ())
    if has_own_limits or keywords.get("integrality") is not None or keywords.get("vectorized"):
        return NotImplemented
    solve = _Solve(solver, args, keywords)
    if not solve.result.success:
        return solve.at_no_minimum()
    return solve.at_minimum(_pairs(solve.given["bounds"]) + _constraints(solve))


for _name in ("differential_evolution", "dual_annealing", "shgo", "direct"):
    rule(getattr(optimize, _name))(partial(_global, getattr(optimize, _name)))


def _by_old_interface(solver: Any, flag: int | None, /, *args: Any, **keywords: Any) -> Any:
    """With `full_output`, it gives the place, the minimum and more, with its status at `flag`."""
    solve = _Solve(solver, args, keywords, full_output=True)
    x, least, *rest = solve.result
    status = 0 if flag is None else solve.result[flag]
    is_at_rounding = status == 2 and solver in (optimize.fmin_bfgs, optimize.fmin_cg)
    if status and not is_at_rounding:
        x, least = solve.unfinished(x), solve.unfinished(least)
    else:
        ends = (solve.given["x1"], solve.given["x2"]) if "x1" in solve.given else None
        x, own = minimum(solve.function, x, _bounds(ends))
        least = with_value(least, own)
    rest = incidental(rest, x, f"the rest of what {solve.name} reports")
    if solve.given.get("full_output"):
        return x, least, *rest
    return (x, rest[-1]) if solve.given.get("retall") else x


_FLAGS = {"fmin": 4, "fmin_powell": 5, "fmin_bfgs": 6, "fmin_cg": 4, "fmin_ncg": 5, "fminbound": 2}
for _name in (*_FLAGS, "brent", "golden"):
    _solver = getattr(optimize, _name)
    rule(_solver)(partial(_by_old_interface, _solver, _FLAGS.get(_name)))


@rule(optimize.fmin_l_bfgs_b)
def _fmin_l_bfgs_b(*args: Any, **keywords: Any) -> Any:
    x, least, record = (solve := _Solve(optimize.fmin_l_bfgs_b, args, keywords)).result
    if record["warnflag"]:
        return solve.unfinished(x), solve.unfinished(least), record
    is_pair = solve.given.get("fprime") is None and not solve.given.get("approx_grad")
    function = (lambda x: solve.function(x)[0]) if is_pair else solve.function
    x, own = minimum(function, x, _pairs(solve.given.get("bounds")))
    return x, with_value(least, own), solve.reported(record, x)


def _times(matrix: Any, x: Any) -> Any:
    return call(matrix.__matmul__, x) if sparse.issparse(matrix) else asarray(matrix, float) @ x


@rule(optimize.linprog)
def _linprog(*args: Any, **keywords: Any) -> Any:
    solve = _Solve(optimize.linprog, args, keywords)
    found, given = solve.result, solve.given
    if np.any(given.get("integrality")):
        return NotImplemented
    if not found.success:
        return found  # which has no solution in it
    bounds = (0, None) if given.get("bounds") is None else given["bounds"]
    limits = _pairs(bounds if np.ndim(plain_copy(bounds)) > 1 else [bounds])
    slacks: dict[str, Any] = {}
    for name, kind in ("slack", "ub"), ("con", "eq"):
        if (matrix := given.get(f"A_{kind}")) is not None:
            side = asarray(given[f"b_{kind}"], float).ravel()
            slacks[name] = lambda x, a=matrix, b=side: b - _times(a, x)
            limits.append(Limit(slacks[name], kind == "eq"))
    x, least = minimum(partial(_times, given["c"]), found.x, limits)
    derived = {name: with_value(found[name], slack(x)) for name, slack in slacks.items()}
    return solve.reported(found, x, x=x, fun=with_value(found.fun, least), **derived)


@rule(optimize.minimize_scalar)
def _minimize_scalar(*args: Any, **keywords: Any) -> Any:
    solve = _Solve(optimize.minimize_scalar, args, keywords)
    if not solve.result.success:
        return solve.at_no_minimum()
    return solve.at_minimum(_bounds(solve.given.get("bounds")))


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


@rule(optimize.nnls)
def _nnls(*args: Any, **keywords: Any) -> Any:
    x, size = (solve := _Solve(optimize.nnls, args, keywords)).result
    a, b = (asarray(solve.given[name], float) for name in "Ab")
    x = _fitted(lambda x: a @ x - b.ravel(), x, {"bounds": (0, np.inf)})[0]
    return x, with_value(size, call(np.linalg.norm, a @ x - b.ravel()))


@rule(optimize.lsq_linear)
def _lsq_linear(*args: Any, **keywords: Any) -> Any:
    found = (solve := _Solve(optimize.lsq_linear, args, keywords)).result

    def residuals(x: Any) -> Any:
        return _times(solve.given["A"], x) - asarray(solve.given["b"])

    if not found.success:
        return solve.at_no_minimum()
    x, cost = _fitted(residuals, found.x, solve.given)
    return solve.reported(found, x, x=x, fun=residuals(x), cost=with_value(found.cost, cost))


@rule(optimize.leastsq)
def _leastsq(*args: Any, **keywords: Any) -> Any:
    x, *rest = (solve := _Solve(optimize.leastsq, args, keywords)).result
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
