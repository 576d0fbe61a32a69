"""Routines that make a discrete choice, given which their result is a formula."""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, optimize

from retrograd.interpreted.calls import call
from retrograd.interpreted.memory import asarray, holds_active, values_of, zeros
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.arrays import on_values, underived
from retrograd.interpreted.rules.equations import agreeing, failed
from retrograd.interpreted.rules.linalg import solve

_TIGHT = 1e-9  # the slack, relative to its terms, of a constraint that holds with equality

rule(optimize.linear_sum_assignment)(partial(on_values, optimize.linear_sum_assignment))


def _with_free(a: Any, b: Any, fixed: Any, is_free: Any) -> Any:
    """Least squares, in which the unknowns that are not free keep their values."""
    x: Any = zeros(len(is_free))
    x[~is_free] = fixed[~is_free]
    if is_free.any():
        x[is_free] = call(np.linalg.lstsq, a[:, is_free], b - a @ x)[0]
    return x


@rule(optimize.nnls)
def _nnls(A: Any, b: Any, *, maxiter: Any = None) -> Any:
    A, b = asarray(A), asarray(b)
    own = optimize.nnls(*stripped((A, b)), maxiter=maxiter)[0]
    x = agreeing(own, _with_free(A, b, own, own > 0), "`nnls`")
    return x, call(float, np.linalg.norm(A @ x - b))


@rule(optimize.lsq_linear)
def _lsq_linear(A: Any, b: Any, bounds: Any = (-np.inf, np.inf), **options: Any) -> Any:
    A, b = asarray(A), asarray(b)
    low, high = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    found = optimize.lsq_linear(*stripped((A, b, (low, high))), **options)
    x = _with_free(A, b, call(np.where, found.active_mask < 0, low, high), found.active_mask == 0)
    found.x = agreeing(found.x, x, "`lsq_linear`", 1e-5 * np.abs(found.x).max())
    found.fun = A @ found.x - b
    found.cost, found.unbounded_sol = found.fun @ found.fun / 2, call(np.linalg.lstsq, A, b)
    return found


@rule(optimize.isotonic_regression)
def _isotonic(y: Any, *, weights: Any = None, increasing: bool = True) -> Any:
    found = optimize.isotonic_regression(
        stripped(y), weights=stripped(weights), increasing=increasing
    )
    own, starts = np.ones(len(y)) if weights is None else asarray(weights), found.blocks[:-1]
    found.weights = call(np.add.reduceat, own, starts)
    means = call(np.add.reduceat, own * asarray(y), starts) / found.weights
    found.x = agreeing(found.x, np.repeat(means, np.diff(found.blocks)), "`isotonic_regression`")
    return found


@rule(optimize.linprog)
def _linprog(
    c: Any,
    A_ub: Any = None,
    b_ub: Any = None,
    A_eq: Any = None,
    b_eq: Any = None,
    bounds: Any = (0, None),
    *,
    method: str = "highs",
    options: Any = None,
) -> Any:
    """The solution is the corner at which its tight constraints meet."""
    given = stripped((c, A_ub, b_ub, A_eq, b_eq, bounds))
    found = optimize.linprog(*given, method=method, options=options)
    if found.x is None:
        return found
    n, c = len(found.x), asarray(c, float)
    upper, equal = _rows(A_ub, b_ub, n), _rows(A_eq, b_eq, n)
    rows, point = np.concatenate([upper, _of_bounds(bounds, n)]), np.append(found.x, -1)
    own = values_of(rows)
    tight = rows[abs(own @ point) <= _TIGHT * (abs(own) @ abs(point) + abs(own[:, :-1]).sum(1))]
    corner = np.concatenate([_independent(equal), tight])
    if not found.success:
        found.x = failed(found.x, "`linprog` failed")
    elif len(corner) == n:
        found.x = agreeing(found.x, solve(corner[:, :-1], corner[:, -1]), "`linprog`")
    elif holds_active(corner):
        found.x = underived(found.x, corner, "a degenerate solution of `linprog`")
    point, whole = np.append(found.x, -1), np.concatenate([c, corner.ravel()])
    found.fun, found.slack, found.con = call(float, c @ found.x), -upper @ point, -equal @ point
    for part in (found.get(name, {}) for name in ("ineqlin", "eqlin", "lower", "upper")):
        part.update({k: underived(x, whole, f"`{k}` of `linprog`") for k, x in part.items()})
    return found


def _rows(a: Any, b: Any, n: int) -> Any:
    """Of constraints, each with its right-hand side last."""
    if a is None:
        return np.zeros((0, n + 1))
    a = call(a.toarray) if hasattr(a, "toarray") else asarray(a, float)
    return np.concatenate([a, asarray(b, float).reshape(-1, 1)], 1)


def _of_bounds(bounds: Any, n: int) -> Any:
    pairs = call(np.array, (0, None) if bounds is None else bounds, object).reshape(-1, 2)
    rows = [
        sign * call(np.append, unit, limit)
        for unit, pair in zip(np.eye(n), np.broadcast_to(pairs, (n, 2)), strict=True)
        for sign, limit in zip((-1, 1), pair, strict=True)
        if limit is not None and np.isfinite(limit)
    ]
    return asarray(rows, float).reshape(-1, n + 1)


def _independent(rows: Any) -> Any:
    if not len(rows):
        return rows
    own = values_of(rows)[:, :-1]
    return rows[linalg.qr(own.T, mode="r", pivoting=True)[1][: np.linalg.matrix_rank(own)]]
