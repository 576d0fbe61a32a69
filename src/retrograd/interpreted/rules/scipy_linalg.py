"""`scipy.linalg`: solves, factorisations, functions of a matrix, and matrix equations."""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from retrograd.interpreted.calls import call
from retrograd.interpreted.elementwise import is_complex
from retrograd.interpreted.graph import RESULT, plain, record
from retrograd.interpreted.memory import asarray, values_of
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules import linalg as dense
from retrograd.interpreted.rules.equations import corrected, dense_outer, solved


@rule(linalg.solve)
def _solve(
    a: Any,
    b: Any,
    lower: bool = False,
    *_: Any,
    assume_a: Any = None,
    transposed: bool = False,
    **__: Any,
) -> Any:
    a, form = np.atleast_2d(asarray(a)), (assume_a or "gen")[:3]
    if form in ("pos", "her"):
        a = dense.hermitian(a, lower)
    elif form == "sym":
        a = a if lower else a.mT
        a = np.tril(a) + np.tril(a, -1).mT
    elif form in ("low", "upp", "dia", "tri"):
        above, below = {"low": (0, len(a)), "upp": (len(a), 0), "dia": (0, 0), "tri": (1, 1)}[form]
        a = np.triu(np.tril(a, above), -below)
    return dense.solve(a.mT if transposed else a, b)


@rule(linalg.solve_triangular)
def triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False, **_: Any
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


@rule(linalg.solve_banded)
def _solve_banded(l_and_u: Any, ab: Any, b: Any, *_: Any, **__: Any) -> Any:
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


@rule(linalg.solveh_banded)
def _solveh_banded(ab: Any, b: Any, *_: Any, lower: bool = False, **__: Any) -> Any:
    bands = list(asarray(ab) if lower else asarray(ab)[::-1])
    mirrored = [np.roll(x, k if lower else -k).conj() for k, x in enumerate(bands)][:0:-1]
    whole = asarray(mirrored + bands)
    return _solve_banded((len(mirrored),) * 2, whole if lower else whole[::-1], b)


@rule(linalg.lu_factor)
def _lu_factor(a: Any, *_: Any, **__: Any) -> Any:
    lu, pivots = linalg.lu_factor(plain(a := asarray(a)))
    order, below = _row_order(pivots), np.tri(len(a), k=-1)

    def pull(adjoint: Any, lu: Any) -> Any:
        low, up = lu * below + np.eye(len(below)), lu * (1 - below)
        middle = (low.T @ (adjoint * below)) * below + ((adjoint * (1 - below)) @ up.T) * (
            1 - below
        )
        return (triangular(lu, triangular(lu, middle.T).T, 1, True, True)[np.argsort(order)],)

    return record(lu, (a,), pull, RESULT), pivots


def _row_order(pivots: Any) -> Any:
    order = list(range(len(pivots)))
    for k, other in enumerate(pivots.tolist()):
        order[k], order[other] = order[other], order[k]
    return np.array(order)


@rule(linalg.lu_solve)
def _lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, *_: Any, **__: Any) -> Any:
    (lu, pivots), b = lu_and_piv, asarray(b)
    if not trans:
        return triangular(lu, triangular(lu, b[_row_order(pivots)], 0, True, True))
    return triangular(lu, triangular(lu, b, trans), trans, True, True)[
        np.argsort(_row_order(pivots))
    ]


@rule(linalg.cholesky)
def _cholesky(a: Any, lower: bool = False, *_: Any, **__: Any) -> Any:
    return call(np.linalg.cholesky, a) if lower else call(np.linalg.cholesky, asarray(a).mT).mT


@rule(linalg.cho_factor)
def _cho_factor(a: Any, lower: bool = False, *_: Any, **__: Any) -> Any:
    return _cholesky(a, lower), lower


@rule(linalg.cho_solve)
def _cho_solve(c_and_lower: Any, b: Any, *_: Any, **__: Any) -> Any:
    factor, lower = c_and_lower
    return triangular(factor, triangular(factor, b, 2 * (not lower), lower), 2 * lower, lower)


rule(linalg.inv)(lambda a, *_, **__: dense.inv(a))
rule(linalg.det)(lambda a, *_, **__: dense.det(a))
rule(linalg.svdvals)(lambda a, *_, **__: np.linalg.svdvals(asarray(a)))


@rule(linalg.norm)
def _norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, **_: Any) -> Any:
    return np.linalg.norm(asarray(a), ord, axis, keepdims)


@rule(linalg.svd)
def _svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, *_: Any, **__: Any) -> Any:
    return np.linalg.svd(asarray(a), full_matrices, compute_uv)


@rule(linalg.qr)
def _qr(a: Any, mode: str = "full", **more: Any) -> Any:
    if more.get("pivoting") or mode not in ("full", "economic"):
        return NotImplemented
    return dense.qr(a, "complete" if mode == "full" else "reduced")


@rule(linalg.lstsq)
def _lstsq(a: Any, b: Any, cond: Any = None, *_: Any, **__: Any) -> Any:
    return dense.least_squares(a, b, linalg.lstsq(values_of(a), values_of(b), cond))


@rule(linalg.eigh)
def _eigh(
    a: Any, b: Any = None, *, lower: bool = True, eigvals_only: bool = False, **more: Any
) -> Any:
    if more.get("type", 1) != 1:
        return NotImplemented
    whole = dense.hermitian(asarray(a), lower)
    if b is not None:
        factor = call(np.linalg.cholesky, dense.hermitian(asarray(b), lower))
        whole = triangular(factor, triangular(factor, whole, 0, True).T.conj(), 0, True)
    values, vectors = (
        (call(np.linalg.eigvalsh, whole), None) if eigvals_only else call(np.linalg.eigh, whole)
    )
    first, last = more.get("subset_by_index") or (0, len(values) - 1)
    low, high = more.get("subset_by_value") or (-np.inf, np.inf)
    kept = [k for k in range(first, last + 1) if low < values[k] <= high]
    if vectors is None:
        return values[kept]
    vectors = (vectors if b is None else triangular(factor, vectors, 2, True))[:, kept]
    theirs = linalg.eigh(values_of(a), values_of(b), lower=lower, **more)[1]
    return values[kept], signed_as(vectors, theirs)


def signed_as(vectors: Any, others: Any) -> Any:
    """Eigenvectors, with the signs that another routine has given them."""
    overlap = np.sum(np.conj(plain(vectors)) * others, 0)
    return vectors * np.sign(np.where(overlap == 0, 1, overlap))


rule(linalg.eigvalsh)(partial(_eigh, eigvals_only=True))


@rule(linalg.eigh_tridiagonal)
def _tridiagonal(
    d: Any,
    e: Any,
    eigvals_only: bool = False,
    select: str = "a",
    select_range: Any = None,
    **_: Any,
) -> Any:
    subset = {
        "a": {},
        "i": {"subset_by_index": select_range},
        "v": {"subset_by_value": select_range},
    }
    matrix = np.diag(asarray(d)) + np.diag(asarray(e), -1)
    found = _eigh(matrix, eigvals_only=eigvals_only, **subset[select[0]])
    if eigvals_only:
        return found
    theirs = linalg.eigh_tridiagonal(values_of(d), values_of(e), False, select, select_range)[1]
    return found[0], signed_as(found[1], theirs)


@rule(linalg.eig)
def _eig(a: Any, b: Any = None, left: bool = False, right: bool = True, **more: Any) -> Any:
    if left or more.get("homogeneous_eigvals"):
        return NotImplemented
    values, vectors = linalg.eig(values_of(a), values_of(b))
    matrix = asarray(a) if b is None else dense.solve(b, a)
    if b is not None and is_complex(vectors) and right:
        return NotImplemented  # LAPACK scales these in a way of its own
    found = dense.eigenpairs(matrix, values if is_complex(vectors) else values.real, vectors)
    return (found[0] + 0j, found[1]) if right else found[0] + 0j


rule(linalg.eigvals)(lambda a, b=None, **more: _eig(a, b, right=False, **more))


def _of_matrix(function: Any, a: Any) -> Any:
    """The derivative of an analytic function is a corner of its value at a matrix twice as wide."""

    def pull(adjoint: Any, a: Any) -> Any:
        scale = np.abs(plain(adjoint)).max() / (np.abs(plain(a)).max() or 1) or 1
        twice = call(np.block, [[a.mT, adjoint / scale], [np.zeros(a.shape), a.mT]])
        return (scale * _of_matrix(function, twice)[..., : a.shape[-1], a.shape[-1] :],)

    return record(function(plain(a := asarray(a))), (a,), pull, a)


for _function in (linalg.expm, linalg.logm, linalg.sqrtm):
    rule(_function)(partial(_of_matrix, _function))


def _sylvester_inverse(a: Any, b: Any) -> Any:
    def inverse(q: Any, transposed: bool) -> Any:
        left, right = (a.T, b.T) if transposed else (a, b)
        return linalg.solve_sylvester(left, right, q.reshape(len(a), len(b))).ravel()

    return inverse


@rule(linalg.solve_sylvester)
def _sylvester(a: Any, b: Any, q: Any) -> Any:
    a, b, q = given = [*map(asarray, (a, b, q))]
    x, inverse = linalg.solve_sylvester(*stripped(given)), _sylvester_inverse(*stripped([a, b]))
    return corrected(lambda x: a @ x + x @ b - q, x, inverse)


rule(linalg.solve_continuous_lyapunov)(lambda a, q: _sylvester(a, asarray(a).T.conj(), q))


@rule(linalg.solve_discrete_lyapunov)
def _discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    a, q = asarray(a), asarray(q)
    x = linalg.solve_discrete_lyapunov(plain(a), plain(q), method)
    return corrected(lambda x: a @ x @ a.T.conj() - x + q, x)


def _riccati(
    function: Any, a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, **more: Any
) -> Any:
    x = function(*map(values_of, (a, b, q, r, e, s)), **more)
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
    rule(_function)(partial(_riccati, _function))
