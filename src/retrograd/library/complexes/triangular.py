"""The triangular factors of complex matrices: `qr`, and LU with the determinants that it gives."""

from typing import Any

import numpy as np

from retrograd.library.complex_forms import complex_form
from retrograd.library.complexes.lapack import (
    WORK_FOR_A_ROW,
    adjoint,
    complex_matrices,
    each_matrix,
    from_fortran,
    to_fortran,
)
from retrograd.library.complexes.linalg import (
    as_real_columns,
    as_real_matrix,
    from_real_columns,
    hermitian,
)
from retrograd.library.linalg.tools import named, opaque, routine, threads_for
from retrograd.library.linalg.triangular import QRResult, lu_factors, qr_shapes, substituted
from retrograd.library.primitives import constant, pair
from retrograd.library.registry import internal

_SlogdetResult: Any = type(np.linalg.slogdet(np.ones((1, 1))))


@complex_form(substituted)
def _substituted(a: Any, b: Any, lower: Any, unit: Any = False) -> Any:
    """Each row is divided by its diagonal element, so that the real matrix is triangular too."""
    a = np.tril(a) if lower else np.triu(a)
    sizes = np.where(unit, 1, np.diagonal(a))[:, None]
    a = np.where(np.eye(len(a), dtype=bool), 0, a) / sizes
    return from_real_columns(
        substituted(as_real_matrix(a), as_real_columns(b / sizes), lower, True)
    )


# QR


@complex_form(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    a = complex_matrices(a)
    q, r = each_matrix(_reduced, a, *[(shape, a.dtype) for shape in qr_shapes(a, mode)])
    return r if mode == "r" else named(QRResult, (q, r))


@internal
def _reduced(a: Any) -> Any:
    k = min(a.shape)
    parts = opaque(_householder, (a.real[:, :k], a.imag[:, :k]), 2, _jvp, _vjp)
    q = pair(*parts[:2])
    return q, np.hstack((pair(*parts[2:]), adjoint(q) @ a[:, k:]))


@internal
def _householder(real: Any, imag: Any) -> Any:
    """The parts of Q and of R, whose diagonal is real."""
    (m, n), columns, room = real.shape, to_fortran(real, imag), WORK_FOR_A_ROW * (real.shape[1] + 1)
    factors, work = np.empty(2 * n, real.dtype), np.empty(2 * room, real.dtype)
    operands = columns, max(m, 1), factors, work, room, np.empty(1, np.int32)
    routine("complex geqrf", threads_for(n), m, n, *operands)
    r = tuple(np.triu(part) for part in from_fortran(columns[:, :n]))
    routine("complex ungqr", threads_for(n), m, n, n, *operands)
    return *from_fortran(columns), *r


@internal
def _jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    q, r = pair(*results[:2]), pair(*results[2:])
    moved = substituted(r.T, pair(*tangents).T, True).T
    c = adjoint(q) @ moved
    stretch = np.triu(c + adjoint(c), 1) + np.diag(np.diagonal(c.real))
    dq, dr = moved - q @ stretch, stretch @ r
    return dq.real, dq.imag, dr.real, dr.imag


@internal
def _vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    q, r, gq, gr = pair(*results[:2]), pair(*results[2:]), pair(*seeds[:2]), pair(*seeds[2:])
    mirrored = hermitian(r @ adjoint(np.triu(gr)) - adjoint(gq) @ q, False)
    found = adjoint(substituted(r, adjoint(gq + q @ mirrored), False))
    return found.real, found.imag


# LU


@complex_form(lu_factors)
def _lu_factors(a: Any) -> Any:
    """By Gaussian elimination, with LAPACK's choice of pivots."""
    lu, pivots = a.copy(), np.empty(len(a), np.int32)
    for k in range(len(lu)):
        pivots[k] = _eliminate(lu, k)
    return lu, pivots


@internal
def _eliminate(lu: Any, k: int) -> Any:
    """One column, in place. Gives the row of its pivot."""
    column = constant(lu[k:, k])
    best = k + np.argmax(np.abs(column.real) + np.abs(column.imag))
    row = lu[best].copy()
    lu[best] = lu[k]
    lu[k] = row
    for i in range(k + 1, len(lu)):
        lu[i, k] = factor = lu[i, k] / (1 if row[k] == 0 else row[k])
        lu[i, k + 1 :] -= factor * row[k + 1 :]
    return best


@internal
def _pivots(a: Any) -> Any:
    """With a sign for each exchange of rows."""

    def signed(matrix: Any) -> Any:
        lu, rows = lu_factors(matrix)
        return (np.where(rows == np.arange(len(rows)), np.diagonal(lu), -np.diagonal(lu)),)

    a = complex_matrices(a, True)
    return each_matrix(signed, a, (a.shape[-1:], a.dtype))[0]


@complex_form(np.linalg.det)
def det(a: Any) -> Any:
    a = complex_matrices(a, True)
    return each_matrix(_determinant, a, ((), a.dtype))[0]


@internal
def _determinant(a: Any) -> Any:
    """Zero pivots are put off to the last two rows, whose minor has its derivatives anywhere."""
    u, total, n = a.copy(), a.dtype.type(1), len(a)
    for k in range(n - 2):
        j = k
        while j < n - 1 and not np.any(u[k:, j]):
            j += 1
        if j != k:
            column = u[:, k].copy()
            u[:, k] = u[:, j]
            u[:, j] = -column
        is_exchanged = _eliminate(u, k) != k
        total *= -u[k, k] if is_exchanged else u[k, k]
    if n < 2:
        return (np.prod(u),)
    return (total * (u[-2, -2] * u[-1, -1] - u[-2, -1] * u[-1, -2]),)


@complex_form(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    pivots = _pivots(a)
    return named(_SlogdetResult, (np.prod(np.sign(pivots), -1), np.log(np.abs(pivots)).sum(-1)))
