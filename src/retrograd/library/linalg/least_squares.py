"""`pinv` and `lstsq`, and what else is asked of singular values.

The pseudoinverse has a rule of its own, which holds at repeated singular values, and wherever the
rank stays the same. Where the cutoff drops values that are not zero, it is the rule of the matrix
that is left, whose tangent is `_coupled`.
"""

from typing import Any

import numpy as np

from retrograd.language.errors import Unsupported
from retrograd.library.complex_forms import generic
from retrograd.library.linalg.spectra import rounding_noise
from retrograd.library.linalg.tools import floating, matrices, opaque, stacked, tabulate
from retrograd.library.primitives import constant, derivative_order
from retrograd.library.registry import implements, internal


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    a, cutoff = matrices(a), rcond if rcond is not None else 1e-15 if rtol is None else rtol
    if hermitian:
        a = np.tril(a) + np.tril(a, -1).mT
    shapes = (a.shape[-2:][::-1],)
    return stacked(lambda matrix: (_pseudoinverse(matrix, cutoff)[0],), (a,), (2,), shapes)[0]


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = floating(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError("Incompatible dimensions")
    (m, n), epsilon = a.shape, np.finfo(a.dtype).eps
    cutoff = epsilon * max(m, n) if rcond is None else epsilon / 2 if rcond < 0 else rcond
    inverse, sizes, rank = _pseudoinverse(a, cutoff)
    x = inverse @ b
    squares = np.atleast_1d(np.sum((b - a @ x) ** 2, 0))
    return x, squares[: len(squares) if rank == n < m else 0], np.int32(rank), sizes


@internal
def _pseudoinverse(a: Any, cutoff: Any) -> Any:
    """With the singular values and the rank."""
    u, sizes, vt = np.linalg.svd(a, False)
    kept = sizes > cutoff * np.max(sizes, initial=0)
    value = constant((vt.T * np.where(kept, 1 / sizes, 0)) @ u.T)
    rank = np.sum(kept)
    args = a, value, constant(u), constant(sizes), constant(vt), rank, derivative_order()
    return opaque(_given, args, 1, _jvp, _vjp)[0], sizes, rank


@internal
def _given(a: Any, inverse: Any, *_: Any) -> Any:
    return (inverse.copy(),)


@internal
def _coupled(e: Any, u: Any, sizes: Any, vt: Any, rank: Any, order: Any) -> Any:
    """A kept vector turns into a dropped one the faster, the nearer their values are.

    The map is its own transpose, so it serves both modes.
    """
    found = e.copy()
    if 0 < rank < len(sizes):
        negligible = np.finfo(sizes.dtype).eps ** 0.75 * sizes[rank - 1]
        if sizes[rank] > max(rounding_noise(sizes), negligible):
            if order > 1:
                raise Unsupported("a truncated pseudoinverse has no second derivative; use svd")
            p = u.T @ e @ vt.T

            def extra(i: Any, j: Any) -> Any:
                r = sizes[max(i, j)] / sizes[min(i, j)]
                return r * (p[j, i] + r * p[i, j]) / (1 - r * r) if (i < rank) != (j < rank) else 0

            found += u @ tabulate(p.shape, p.dtype, extra) @ vt
    return found


@internal
def _jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    a, (p,), da = args[0], results, _coupled(tangents[0], *args[2:])
    turn = p @ da
    missed, unseen = da.T - (da.T @ a) @ p, turn.T @ p
    return (p @ p.T @ missed + unseen - p @ a @ unseen - turn @ p,)


@internal
def _vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    a, (p,), (g,) = args[0], results, seeds
    turn = p @ g.T
    missed, unseen = g.T @ (p @ p.T), p.T @ turn
    found = missed - a @ (p @ missed) + unseen - unseen @ (p @ a) - p.T @ turn.T
    return (_coupled(found, *args[2:]),)


@generic(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None) -> Any:
    sizes = np.linalg.svdvals(np.atleast_2d(A))
    if tol is None:
        tol = sizes.max(-1, keepdims=True) * max(np.shape(A)[-2:]) * np.finfo(sizes.dtype).eps
    return np.count_nonzero(sizes > tol, -1)


@generic(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    if p is None or p in (2, -2):
        sizes = np.linalg.svdvals(x)
        return sizes[..., -1] / sizes[..., 0] if p == -2 else sizes[..., 0] / sizes[..., -1]
    return np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(np.linalg.inv(x), p, (-2, -1))
