"""The root finders of `scipy.optimize`. Their derivatives come from the residual being zero."""

from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from retrograd.interpreted.calls import is_involved
from retrograd.interpreted.registry import replaces, rule
from retrograd.interpreted.rules.equations import (
    EXACT,
)
from retrograd.interpreted.rules.scipy.solves import Solve


def _scalar_root(solver: Any, /, *args: Any, **keywords: Any) -> Any:
    solve = Solve(solver, args, keywords, full_output=True)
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
    found = (solve := Solve(optimize.root_scalar, args, keywords)).result
    found.root = solve.root(found.root, found.converged)
    return found


@rule(optimize.fixed_point)
def _fixed_point(*args: Any, **keywords: Any) -> Any:
    solve = Solve(optimize.fixed_point, args, keywords)
    return solve.root(solve.result, True, lambda x: solve.function(x) - x)


def _nonlinear(solver: Any, /, *args: Any, **keywords: Any) -> Any:
    """SciPy generates their code, so they would pass for the user's own."""
    if not is_involved(args, keywords):
        return solver(*args, **keywords)
    solve = Solve(solver, args, keywords)
    return solve.root(solve.result, True)


_NONLINEAR = "newton_krylov broyden1 broyden2 anderson diagbroyden linearmixing excitingmixing"
for _name in _NONLINEAR.split():
    replaces(getattr(optimize, _name))(partial(_nonlinear, getattr(optimize, _name)))


@rule(optimize.fsolve)
def _fsolve(*args: Any, **keywords: Any) -> Any:
    solve = Solve(optimize.fsolve, args, keywords, full_output=True)
    x, record, status, message = solve.result
    x = solve.root(x, status == 1 or np.abs(record["fvec"]).max() < EXACT)
    if not solve.given.get("full_output"):
        return x
    return x, solve.reported(record, x, fvec=record["fvec"]), status, message


@rule(optimize.root)
def _root(*args: Any, **keywords: Any) -> Any:
    found = (solve := Solve(optimize.root, args, keywords)).result
    x = solve.root(found.x, found.success or np.abs(found.fun).max() < EXACT)
    return solve.reported(found, x, x=x, fun=found.fun)
