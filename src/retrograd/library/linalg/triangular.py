"""Triangular systems, and the factors that give them: `qr`, and LU with its pivots."""

from typing import Any

import numpy as np

from retrograd.language.errors import Unsupported
from retrograd.library.linalg.tools import (
    LOWER,
    NO,
    UPPER,
    matrices,
    named,
    opaque,
    routine,
    stacked,
    swapped,
    tabulate,
    threads_for,
    workspace,
)
from retrograd.library.primitives import refuse
from retrograd.library.registry import implements, internal

_RIGHT, _UNIT = ord("R"), ord("U")
QRResult: Any = type(np.linalg.qr(np.ones((1, 1))))


@internal
def triangle(a: Any, lower: Any, strict: Any) -> Any:
    """That part of a matrix, with zeros elsewhere. The flags need not be constants."""
    return tabulate(
        a.shape,
        a.dtype,
        lambda i, j: a[i, j] if (not strict if i == j else (j < i) == lower) else 0,
    )


@internal
def substituted(a: Any, b: Any, lower: Any, unit: Any = False) -> Any:
    """The solution for one triangle of `a`. With `unit`, its diagonal is taken to be ones."""
    return opaque(
        _substituted, (a, b, bool(lower), bool(unit)), 2, _substituted_jvp, _substituted_vjp
    )[0]


@internal
def _substituted(a: Any, b: Any, lower: Any, unit: Any) -> Any:
    (n, count), x = b.shape, b.copy()
    # Fortran sees every matrix transposed, so there the triangle stands on the right.
    form = _RIGHT, UPPER if lower else LOWER, NO, _UNIT if unit else NO, count, n
    routine("trsm", threads_for(n), *form, a.dtype.type(1), a.copy(), max(n, 1), x, max(count, 1))
    return (x,)


@internal
def _substituted_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    (a, _, lower, unit), (da, db) = args, tangents
    rest = db - triangle(da, lower, unit) @ results[0] if active[0] else db.copy()
    return (substituted(a, rest, lower, unit),)


@internal
def _substituted_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    (a, _, lower, unit), (x,) = args, results
    gb = substituted(a.T, seeds[0], not lower, unit)
    return (triangle(-gb @ x.T, lower, unit) if active[0] else np.empty((0, 0), x.dtype)), gb


# QR


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    a = matrices(a)
    q, r = stacked(_reduced, (a,), (2,), qr_shapes(a, mode))
    return r if mode == "r" else named(QRResult, (q, r))


@internal
def qr_shapes(a: Any, mode: str) -> Any:
    if mode not in ("reduced", "complete", "r"):
        refuse("this mode of qr is not supported", 'use "reduced", "complete" or "r"')
    m, n = a.shape[-2:]
    if mode == "complete" and m > n:
        raise Unsupported("the complete Q of a tall matrix has no derivative; use reduced")
    return (m, min(m, n)), (min(m, n), n)


@internal
def _reduced(a: Any) -> Any:
    """The columns of a wide matrix beyond its square only add to R."""
    k = min(a.shape)
    q, r = opaque(_householder, (a[:, :k],), 1, _householder_jvp, _householder_vjp)
    return q, np.concatenate((r, q.T @ a[:, k:]), 1)


@internal
def _householder(a: Any) -> Any:
    (m, n), columns, info = a.shape, swapped(a), np.empty(1, np.int32)
    factors, asked, step = np.empty(n, a.dtype), np.empty(1, a.dtype), max(m, 1)
    routine("geqrf", 0, m, n, columns, step, factors, asked, -1, info)
    work = workspace(asked)
    routine("geqrf", threads_for(n), m, n, columns, step, factors, work, len(work), info)
    r = tabulate((n, n), a.dtype, lambda i, j: columns[j, i] if i <= j else 0)
    routine("orgqr", threads_for(n), m, n, n, columns, step, factors, work, len(work), info)
    return swapped(columns), r


@internal
def _householder_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    q, r = results
    moved = substituted(r.T, tangents[0].T, True).T
    c = q.T @ moved
    stretch = tabulate(
        c.shape, c.dtype, lambda i, j: c[i, j] + c[j, i] if i < j else c[i, j] if i == j else 0
    )
    return moved - q @ stretch, stretch @ r


@internal
def _householder_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    (q, r), (gq, gr) = results, seeds
    c = r @ triangle(gr, False, False).T - gq.T @ q
    mirrored = tabulate(c.shape, c.dtype, lambda i, j: c[max(i, j), min(i, j)])
    return (swapped(substituted(r, (gq + q @ mirrored).T, False)),)


# LU


@internal
def lu_factors(a: Any) -> Any:
    """Both triangles in one square matrix, and the row that each row was exchanged with."""
    return opaque(_lu, (a,), 1, _lu_jvp, _lu_vjp)


@internal
def row_order(pivots: Any) -> Any:
    order = np.arange(len(pivots))
    for k, other in enumerate(pivots):
        order[k], order[other] = order[other], order[k]
    return order


@internal
def _lu(a: Any) -> Any:
    n, columns, pivots = len(a), swapped(a), np.empty(len(a), np.int32)
    routine("getrf", threads_for(n), n, n, columns, max(n, 1), pivots, np.empty(1, np.int32))
    return swapped(columns), pivots - 1


@internal
def _lu_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    lu, pivots = results
    f = substituted(lu.T, substituted(lu, tangents[0][row_order(pivots)], True, True).T, True).T
    below = triangle(f, True, True)
    return (below + triangle(lu, True, True) @ below + (f - below) @ triangle(lu, False, False),)


@internal
def _lu_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    (lu, pivots), below = results, triangle(seeds[0], True, True)
    f = triangle(below + triangle(lu, True, True).T @ below, True, True)
    f += triangle((seeds[0] - below) @ triangle(lu, False, False).T, False, False)
    found = np.empty(lu.shape, lu.dtype)
    found[row_order(pivots)] = substituted(lu.T, substituted(lu, f.T, False).T, False, True)
    return (found,)
