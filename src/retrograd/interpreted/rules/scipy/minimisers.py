"""The minimisers of `scipy.optimize`. SciPy finds the place, and `minima` gives its derivatives."""

from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.callbacks import plain_copy
from retrograd.interpreted.rules.equations import (
    with_value,
)
from retrograd.interpreted.rules.scipy.limits import box, box_of_pairs, limits_of, times
from retrograd.interpreted.rules.scipy.minima import Limit, minimum
from retrograd.interpreted.rules.scipy.solves import Solve, incidental


@rule(optimize.minimize)
def _minimize(*args: Any, **keywords: Any) -> Any:
    found = (solve := Solve(optimize.minimize, args, keywords)).result
    if not (found.success or "precision" in found.message):
        return solve.at_no_minimum()
    method = str(solve.given.get("method") or "slsqp").lower()
    is_users = callable(solve.given.get("method"))  # which is handed all the limits
    takes_constraints = is_users or method in ("slsqp", "cobyla", "cobyqa", "trust-constr")
    takes_bounds = takes_constraints or method in ("nelder-mead", "powell", "l-bfgs-b", "tnc")
    limits = box_of_pairs(solve.given.get("bounds") if takes_bounds else None)
    return solve.at_minimum(limits + (_constraints(solve) if takes_constraints else []))


def _constraints(solve: Solve) -> list[Limit]:
    given = solve.given.get("constraints") or ()
    listed = given if isinstance(given, list | tuple) else [given]
    return [limit for each in listed for limit in limits_of(each)]


def _global(solver: Any, /, *args: Any, **keywords: Any) -> Any:
    """A global minimum is a local one too."""
    has_own_limits = {"bounds", "constraints"} & set(keywords.get("minimizer_kwargs") or ())
    if has_own_limits or keywords.get("integrality") is not None or keywords.get("vectorized"):
        return NotImplemented
    solve = Solve(solver, args, keywords)
    if not solve.result.success:
        return solve.at_no_minimum()
    return solve.at_minimum(box_of_pairs(solve.given["bounds"]) + _constraints(solve))


for _name in ("differential_evolution", "dual_annealing", "shgo", "direct"):
    rule(getattr(optimize, _name))(partial(_global, getattr(optimize, _name)))


def _by_old_interface(solver: Any, flag: int | None, /, *args: Any, **keywords: Any) -> Any:
    """`fmin` and its like. Their full output is the place, the minimum, and a status at `flag`."""
    solve = Solve(solver, args, keywords, full_output=True)
    x, least, *rest = solve.result
    status = 0 if flag is None else solve.result[flag]
    is_at_rounding = status == 2 and solver in (optimize.fmin_bfgs, optimize.fmin_cg)
    if status and not is_at_rounding:
        x, least = solve.unfinished(x), solve.unfinished(least)
    else:
        ends = (solve.given["x1"], solve.given["x2"]) if "x1" in solve.given else None
        x, own = minimum(solve.function, x, box(ends))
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
    x, least, record = (solve := Solve(optimize.fmin_l_bfgs_b, args, keywords)).result
    if record["warnflag"]:
        return solve.unfinished(x), solve.unfinished(least), record
    is_pair = solve.given.get("fprime") is None and not solve.given.get("approx_grad")
    function = (lambda x: solve.function(x)[0]) if is_pair else solve.function
    x, own = minimum(function, x, box_of_pairs(solve.given.get("bounds")))
    return x, with_value(least, own), solve.reported(record, x)


@rule(optimize.linprog)
def _linprog(*args: Any, **keywords: Any) -> Any:
    solve = Solve(optimize.linprog, args, keywords)
    found, given = solve.result, solve.given
    if np.any(given.get("integrality")):
        return NotImplemented
    if not found.success:
        return found  # which has no solution in it
    bounds = (0, None) if given.get("bounds") is None else given["bounds"]
    limits = box_of_pairs(bounds if np.ndim(plain_copy(bounds)) > 1 else [bounds])
    slacks: dict[str, Any] = {}
    for name, kind in ("slack", "ub"), ("con", "eq"):
        if (matrix := given.get(f"A_{kind}")) is not None:
            side = asarray(given[f"b_{kind}"], float).ravel()
            slacks[name] = lambda x, a=matrix, b=side: b - times(a, x)
            limits.append(Limit(slacks[name], kind == "eq"))
    x, least = minimum(partial(times, given["c"]), found.x, limits)
    derived = {name: with_value(found[name], slack(x)) for name, slack in slacks.items()}
    return solve.reported(found, x, x=x, fun=with_value(found.fun, least), **derived)


@rule(optimize.minimize_scalar)
def _minimize_scalar(*args: Any, **keywords: Any) -> Any:
    solve = Solve(optimize.minimize_scalar, args, keywords)
    if not solve.result.success:
        return solve.at_no_minimum()
    return solve.at_minimum(box(solve.given.get("bounds")))
