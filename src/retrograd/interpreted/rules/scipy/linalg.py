"""`scipy.linalg`: solves, factorisations, functions of a matrix, and matrix equations.

What the compiler's library says in NumPy's words, this tier runs from that same source.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from scipy import linalg

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, values_of
from retrograd.interpreted.elementwise import is_complex
from retrograd.interpreted.graph import RESULT, plain, record
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import replaces, rule
from retrograd.interpreted.rules.equations import (
    agreeing,
    corrected,
    dense_outer,
    solved,
    with_value,
)
from retrograd.interpreted.rules.numpy import linalg as dense
from retrograd.interpreted.rules.results import underived
from retrograd.interpreted.runs import refusal
from retrograd.language.signatures import signature_of
from retrograd.language.transforms import F
from retrograd.library import primitives
from retrograd.library.linalg.triangular import row_order
from retrograd.library.scipy.linalg import functions as shared

replaces(primitives.known)(lambda function, *constants: function(*constants))
replaces(primitives.constant)(stripped)


@replaces(primitives.refuse)
def _refuse(message: str, hint: str) -> None:
    raise refusal(message, hint)


def _from_library(function: Any) -> Any:
    """The rule that runs a library function. An argument for its `**hints` declines the call."""
    made: Any = partial(call, function)
    named = [x for x in signature_of(function).parameters.values() if x.kind is not x.VAR_KEYWORD]
    made.__signature__ = signature_of(function).replace(parameters=named)
    return made


def _unbatched(target: Any, rank: int = 2) -> Callable[[F], F]:
    """`rule`, for a function of arrays with at most `rank` axes.

    Given more, SciPy's own wrapper loops over the batch, and each of its calls takes the rule.
    """

    def register(function: F) -> F:
        @wraps(function)
        def checked(*args: Any, **keywords: Any) -> Any:
            is_batch = _most_axes((*args, *keywords.values())) > rank
            return NotImplemented if is_batch else function(*args, **keywords)

        rule(target)(checked)
        return rule(target.__wrapped__)(function) if hasattr(target, "__wrapped__") else function

    return register


def _most_axes(value: Any) -> int:
    if type(value) is tuple:
        return max(map(_most_axes, value), default=0)
    return 1 + _most_axes(tuple(value[:1])) if type(value) is list else getattr(value, "ndim", 0)


for _name in ("solve", "inv", "det", "norm"):
    rule(getattr(linalg, _name))(_from_library(getattr(shared, _name)))
for _name in ("cholesky", "cho_factor", "cho_solve", "svd", "svdvals", "pinv", "qr"):
    _unbatched(getattr(linalg, _name))(_from_library(getattr(shared, _name)))


@_unbatched(linalg.solve_triangular)
def triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False
) -> Any:
    a, b = asarray(a), asarray(b)
    a, matrix = (a := a.conj() if trans in (2, "C") else a), np.array(plain(a))
    used = np.tri(len(a), k=-unit_diagonal)

    def inverse(b: Any, transposed: bool) -> Any:
        return linalg.solve_triangular(
            matrix, b, int(transposed), lower, unit_diagonal, False, False
        )

    def outer(u: Any, v: Any) -> Any:
        return dense_outer(u, v) * (used if lower else used.T)

    return solved(a, b, inverse, outer, None, trans not in (0, "N"))


@_unbatched(linalg.solve_banded)
def _solve_banded(l_and_u: Any, ab: Any, b: Any) -> Any:
    (below, above), ab, b = l_and_u, asarray(ab), asarray(b)
    bands, n = np.array(plain(ab)), ab.shape[1]
    rows = np.arange(n) + np.arange(-above, below + 1)[:, None]
    inside, rows = (rows >= 0) & (rows < n), rows.clip(0, n - 1)

    def inverse(b: Any, transposed: bool) -> Any:
        if not transposed:
            return linalg.solve_banded(l_and_u, bands, b, check_finite=False)
        flipped = np.array([np.roll(band, k - above) for k, band in enumerate(bands * inside)])
        return linalg.solve_banded((above, below), flipped[::-1], b, check_finite=False)

    def outer(u: Any, v: Any) -> Any:
        return (u[rows] * v).reshape(len(bands), n, -1).sum(-1) * inside

    return solved(ab, b, inverse, outer)


@_unbatched(linalg.solveh_banded)
def _solveh_banded(ab: Any, b: Any, *, lower: bool = False) -> Any:
    bands = list(asarray(ab) if lower else asarray(ab)[::-1])
    mirrored = [np.roll(x, k if lower else -k).conj() for k, x in enumerate(bands)][:0:-1]
    whole = asarray([*mirrored, bands[0].real, *bands[1:]])
    return _solve_banded((len(mirrored),) * 2, whole if lower else whole[::-1], b)


@_unbatched(linalg.lu_factor)
def _lu_factor(a: Any) -> Any:
    lu, pivots = linalg.lu_factor(plain(a := asarray(a)))
    if lu.shape[0] != lu.shape[1]:
        return with_value(lu, _oblong_factors(a[_row_order(pivots, len(a))], lu)), pivots
    return _square_factors(a, lu, row_order(pivots)), pivots


def _square_factors(a: Any, lu: Any, order: Any) -> Any:
    below = np.tri(len(a), k=-1)

    def pull(adjoint: Any, lu: Any) -> Any:
        low, up = lu * below + np.eye(len(below)), lu * (1 - below)
        middle = (low.T @ (adjoint * below)) * below + ((adjoint * (1 - below)) @ up.T) * (
            1 - below
        )
        return (triangular(lu, triangular(lu, middle.T).T, 1, True, True)[np.argsort(order)],)

    return record(lu, (a,), pull, RESULT)


def _row_order(pivots: Any, rows: int) -> Any:
    return row_order(np.concatenate([pivots, np.arange(len(pivots), rows)]))


def _oblong_factors(a: Any, lu: Any) -> Any:
    """Of rows that are in order already. The leading square's factors give the rest."""
    n = min(a.shape)
    square = _square_factors(a[:n, :n], lu[:n, :n].copy(), np.arange(n))
    if len(a) > n:
        return np.concatenate([square, triangular(square, a[n:].T, 1).T])
    return np.concatenate([square, triangular(square, a[:, n:], 0, True, True)], 1)


@_unbatched(linalg.lu)
def _lu(a: Any, permute_l: bool = False, *, p_indices: bool = False) -> Any:
    if np.ndim(plain(a := asarray(a))) != 2:
        return NotImplemented
    (lu, pivots), n = _lu_factor(a), min(a.shape)
    rows, unit = np.argsort(_row_order(pivots, len(a))), np.eye(len(a), dtype=lu.real.dtype)
    low, up = np.tril(lu[:, :n], -1) + unit[:, :n], np.triu(lu[:n])
    if permute_l:
        return low[rows], up
    return rows.astype(np.int32) if p_indices else unit[rows], low, up


@rule(linalg.solve_toeplitz)
def _solve_toeplitz(c_or_cr: Any, b: Any) -> Any:
    edges = c_or_cr if type(c_or_cr) is tuple else (c_or_cr,)
    return dense.solve(call(linalg.toeplitz, *edges), b)


@_unbatched(linalg.lu_solve)
def _lu_solve(lu_and_piv: Any, b: Any, trans: int = 0) -> Any:
    (lu, pivots), b = lu_and_piv, asarray(b)
    if not trans:
        return triangular(lu, triangular(lu, b[row_order(pivots)], 0, True, True))
    return triangular(lu, triangular(lu, b, trans), trans, True, True)[
        np.argsort(row_order(pivots))
    ]


@_unbatched(linalg.lstsq)
def _lstsq(a: Any, b: Any, cond: Any = None) -> Any:
    return dense.least_squares(a, b, linalg.lstsq(values_of(a), values_of(b), cond))


@_unbatched(linalg.eigh)
def _eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: Any = None,
) -> Any:
    """The library's, with the signs that SciPy's driver gives."""
    a, b, chosen = asarray(a), None if b is None else asarray(b), subset_by_index
    if subset_by_value is not None:
        values = linalg.eigvalsh(plain(a), plain(b), lower=lower)
        chosen = np.searchsorted(values, values_of(subset_by_value), "right") - [0, 1]
    found = call(shared.eigh, a, b, lower=lower, eigvals_only=eigvals_only, subset_by_index=chosen)
    if eigvals_only:
        return found
    subset = {"subset_by_index": subset_by_index, "subset_by_value": values_of(subset_by_value)}
    theirs = linalg.eigh(plain(a), plain(b), lower=lower, driver=driver, **subset)[1]
    return found[0], dense.signed_as(found[1], theirs)


_unbatched(linalg.eigvalsh)(partial(_eigh, eigvals_only=True))


@_unbatched(linalg.eigh_tridiagonal, 1)
def _tridiagonal(
    d: Any, e: Any, eigvals_only: bool = False, select: Any = "a", select_range: Any = None
) -> Any:
    theirs = linalg.eigh_tridiagonal(*stripped((d, e, False, select, select_range)))[1]
    by = {"a": None, "v": "subset_by_value", "i": "subset_by_index"}.get(str(select).lower()[0], "")
    if by == "":
        return NotImplemented
    matrix = np.diag(asarray(d)) + np.diag(asarray(e), -1)
    found = _eigh(matrix, eigvals_only=eigvals_only, **({by: select_range} if by else {}))
    return found if eigvals_only else (found[0], dense.signed_as(found[1], theirs))


_unbatched(linalg.eigvalsh_tridiagonal, 1)(partial(_tridiagonal, eigvals_only=True))


@_unbatched(linalg.eig)
def _eig(a: Any, b: Any = None, *, right: bool = True) -> Any:
    values, vectors = linalg.eig(values_of(a), values_of(b))
    matrix = asarray(a) if b is None else dense.solve(b, a)
    found = dense.general_pairs(matrix, values if is_complex(vectors) else values.real, vectors)
    if b is not None and is_complex(vectors):  # LAPACK turns these in a way of its own
        found = found[0], underived(vectors, matrix, "a complex vector of a generalised problem")
    return (found[0] + 0j, found[1]) if right else found[0] + 0j


_unbatched(linalg.eigvals)(lambda a, b=None: _eig(a, b, right=False))


def _of_matrix(function: Any, a: Any) -> Any:
    """The derivative of an analytic function is a corner of its value at a matrix twice as wide."""

    def pull(adjoint: Any, a: Any) -> Any:
        scale = np.abs(plain(adjoint)).max() / (np.abs(plain(a)).max() or 1) or 1
        twice = call(np.block, [[a.mT, adjoint / scale], [np.zeros(a.shape), a.mT]])
        return (scale * _of_matrix(function, twice)[..., : a.shape[-1], a.shape[-1] :],)

    a = np.atleast_2d(asarray(a))
    return record(function(plain(a)), (a,), pull, a)


for _function in (linalg.expm, linalg.logm, linalg.sqrtm):
    rule(_function)(partial(_of_matrix, _function))


@_unbatched(linalg.fractional_matrix_power)
def _fractional_power(A: Any, t: Any) -> Any:
    value = linalg.fractional_matrix_power(values_of(A), values_of(t))
    return agreeing(value, call(linalg.expm, t * call(linalg.logm, A)), "this power")


def _sylvester_inverse(a: Any, b: Any) -> Any:
    a, b = np.array(plain(a)), np.array(plain(b))

    def inverse(q: Any, transposed: bool) -> Any:
        left, right = (a.T, b.T) if transposed else (a, b)
        return linalg.solve_sylvester(left, right, q.reshape(len(a), len(b))).ravel()

    return inverse


@_unbatched(linalg.solve_sylvester)
def _sylvester(a: Any, b: Any, q: Any) -> Any:
    a, b, q = given = [*map(asarray, (a, b, q))]
    x, inverse = linalg.solve_sylvester(*stripped(given)), _sylvester_inverse(a, b)
    return corrected(lambda x: a @ x + x @ b - q, x, inverse)


_unbatched(linalg.solve_continuous_lyapunov)(lambda a, q: _sylvester(a, asarray(a).T.conj(), q))


@_unbatched(linalg.solve_discrete_lyapunov)
def _discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    a, q = asarray(a), asarray(q)
    x = linalg.solve_discrete_lyapunov(plain(a), plain(q), method)
    return corrected(lambda x: a @ x @ a.T.conj() - x + q, x)


def _riccati(
    function: Any,
    a: Any,
    b: Any,
    q: Any,
    r: Any,
    e: Any = None,
    s: Any = None,
    balanced: bool = True,
) -> Any:
    x = function(*map(values_of, (a, b, q, r, e, s)), balanced)
    if is_complex(x):
        return NotImplemented
    a, b, q, r = (np.atleast_2d(asarray(each)) for each in (a, b, q, r))
    e, s = (
        np.eye(len(a)) if e is None else asarray(e),
        np.zeros(b.shape) if s is None else asarray(s),
    )

    def residual(x: Any) -> Any:
        if function is linalg.solve_continuous_are:
            gain = dense.solve(r, b.T @ x @ e + s.T)
            return e.T @ x @ a + a.T @ x @ e - (e.T @ x @ b + s) @ gain + q
        gain = dense.solve(r + b.T @ x @ b, b.T @ x @ a + s.T)
        return a.T @ x @ a - e.T @ x @ e - (a.T @ x @ b + s) @ gain + q

    return corrected(residual, x)


for _function in (linalg.solve_continuous_are, linalg.solve_discrete_are):
    _unbatched(_function)(partial(_riccati, _function))
