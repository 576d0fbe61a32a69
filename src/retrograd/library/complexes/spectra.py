"""`eigh` and `svd` of complex matrices. Where values repeat, Note [Repeated values] holds.

LAPACK fixes the phase of each vector by making one row of them real, the *anchor*. So the rules end
by turning each phase back as far as keeps that row real.
"""

import math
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
from retrograd.library.complexes.linalg import hermitian
from retrograd.library.linalg.eigen import EighResult, is_upper
from retrograd.library.linalg.spectra import (
    UNDIFFERENTIATED,
    over_gap,
    over_mean,
    separate,
    spacing,
    value_tangents,
)
from retrograd.library.linalg.svd import ALL, SOME, SVDResult
from retrograd.library.linalg.tools import (
    LOWER,
    UPPER,
    YES,
    named,
    opaque,
    require_workspace,
    routine,
    tabulate,
    threads_for,
    workspace,
)
from retrograd.library.primitives import pair
from retrograd.library.registry import internal


@internal
def _divided(over: Any, x: Any, spaced: Any) -> Any:
    real, imag = x.real, x.imag
    return pair(
        tabulate(real.shape, real.dtype, lambda i, j: over(real[i, j], spaced, i, j)),
        tabulate(real.shape, real.dtype, lambda i, j: over(imag[i, j], spaced, i, j)),
    )


@internal
def _levers(anchor: Any) -> Any:
    """How far each phase turns as the anchor leaves the real line. A zero there sets no phase."""
    is_set = np.abs(anchor.real) > math.sqrt(np.finfo(anchor.dtype).eps)
    return is_set / np.where(is_set, anchor.real, 1)


@internal
def _torques(vectors: Any, seeds: Any) -> Any:
    """The gradient by the angle that each vector is turned back through."""
    return np.sum((np.conj(seeds) * vectors).imag, 0)


# Hermitian matrices


@complex_form(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    upper, a = is_upper(UPLO), complex_matrices(a, True)

    def decomposed(matrix: Any) -> Any:
        require_workspace(4 * (len(matrix) + WORK_FOR_A_ROW) ** 2)
        args = matrix.real, matrix.imag, upper, *UNDIFFERENTIATED
        values, real, imag, failed = opaque(_eigh, args, 2, _eigh_jvp, _eigh_vjp, values=True)
        if failed:
            raise np.linalg.LinAlgError("Eigenvalues did not converge")
        return values, pair(real, imag)

    results = (a.shape[-1:], a.real.dtype), (a.shape[-2:], a.dtype)
    return named(EighResult, each_matrix(decomposed, hermitian(a, upper), *results))


@complex_form(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    return np.linalg.eigh(a, UPLO)[0]


@internal
def _eigh(real: Any, imag: Any, upper: Any, _: Any, scale: Any, gaps: Any, limit: Any) -> Any:
    n, vectors, info = len(real), to_fortran(real, imag), np.empty(1, np.int32)
    values, room = np.empty(n, real.dtype), (n + WORK_FOR_A_ROW) * (n + 1)
    work, floats = np.empty(2 * room, real.dtype), np.empty(2 * room, real.dtype)
    spaces = work, room, floats, len(floats), np.empty(5 * n + 3, np.int32), 5 * n + 3
    problem = YES, UPPER if upper else LOWER, n, vectors, max(n, 1), values
    routine("complex heevd", threads_for(n), *problem, *spaces, info)
    separate(values, 1, scale, gaps)
    return values, *from_fortran(vectors), info[0] != 0


@internal
def _anchor(n: int, upper: Any) -> slice:
    """As a slice, which an empty matrix has too."""
    return slice(n - 1 if upper else 0, n if upper else 1)


@internal
def _eigh_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    v, spaced = pair(results[1], results[2]), spacing(results[0], args)
    p, row = adjoint(v) @ pair(*tangents) @ v, _anchor(len(v), args[2])
    dv = v @ _divided(over_gap, p, spaced)
    dv = dv - 1j * np.sum(_levers(v[row]) * dv.imag[row], 0) * v
    return value_tangents(p.real, spaced), dv.real, dv.imag


@internal
def _eigh_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    v, spaced = pair(results[1], results[2]), spacing(results[0], args)
    gv, row = pair(seeds[1], seeds[2]).copy(), _anchor(len(v), args[2])
    gv.imag[row] += _levers(v[row]) * _torques(v, gv)
    k = adjoint(v) @ gv
    found = v @ (_divided(over_gap, (k - adjoint(k)) / 2, spaced) + np.diag(seeds[0])) @ adjoint(v)
    return found.real, found.imag


# Any matrix. The anchor is the first row of the vectors on its shorter side.


@complex_form(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return np.linalg.svdvals(a)
    return named(SVDResult, complex_svd_from(UNDIFFERENTIATED, a, full_matrices))


@internal
def complex_svd_from(state: Any, a: Any, full_matrices: bool) -> Any:
    a = complex_matrices(a)
    (m, n), k = a.shape[-2:], min(a.shape[-2:])

    def decomposed(matrix: Any) -> Any:
        require_workspace(7 * (k + 1) * (max(m, n) + 1))
        if k == 0 or not np.all(np.isfinite(matrix)):  # LAPACK may never return from an infinity
            raise np.linalg.LinAlgError("SVD needs a matrix that is finite, and not empty")
        args = matrix.real, matrix.imag, bool(full_matrices), *state
        s, *parts, failed = opaque(_svd, args, 2, _svd_jvp, _svd_vjp, values=True)
        if failed:
            raise np.linalg.LinAlgError("SVD did not converge")
        return pair(*parts[:2]), s, adjoint(pair(*parts[2:]))

    left, right = (m, m if full_matrices else k), (n if full_matrices else k, n)
    results = (left, a.dtype), ((k,), a.real.dtype), (right, a.dtype)
    return each_matrix(decomposed, a, *results)


@internal
def _svd(real: Any, imag: Any, full: Any, _: Any, scale: Any, gaps: Any, limit: Any) -> Any:
    """The values, the parts of U and of V, and whether it failed."""
    (m, n), k, dtype, info = real.shape, min(real.shape), real.dtype, np.empty(1, np.int32)
    left, right = (m, n) if full else (k, k)
    s, u, vh = np.empty(k, dtype), np.empty((left, m, 2), dtype), np.empty((n, right, 2), dtype)
    problem = ALL if full else SOME, m, n, to_fortran(real, imag), m, s, u, m, vh, right
    spaces = np.empty(7 * k * (max(m, n) + 1), dtype), np.empty(8 * k, np.int32), info
    asked = np.empty(2, dtype)
    routine("complex gesdd", 0, *problem, asked, -1, *spaces)
    room = len(workspace(asked))
    routine(
        "complex gesdd", max(threads_for(k), 1), *problem, np.empty(2 * room, dtype), room, *spaces
    )
    separate(s, -1, scale, gaps)
    return s, *from_fortran(u), vh[:, :, 0].copy(), -vh[:, :, 1], info[0] != 0


@internal
def _outside(basis: Any, x: Any, spaced: Any) -> Any:
    """The part of each column that is outside the span of a basis, over its singular value."""
    if len(basis) == basis.shape[1]:
        return np.zeros_like(x)
    return _divided(_over_value, x - basis @ (adjoint(basis) @ x), spaced)


@internal
def _over_value(x: Any, spaced: Any, i: Any, j: Any) -> Any:
    return over_mean(x, spaced, j, j)


@internal
def _svd_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    s, u, v, da = results[0], pair(*results[1:3]), pair(*results[3:5]), pair(*tangents)
    k, spaced = len(s), spacing(s, args)
    u1, v1 = u[:, :k], v[:, :k]
    moved = da @ v1
    p = adjoint(u1) @ moved
    stretch = _divided(over_gap, (p + adjoint(p)) / 2, spaced)
    twist = _divided(over_mean, (p - adjoint(p)) / 4, spaced)
    du = u1 @ (stretch + twist) + _outside(u1, moved, spaced)
    dv = v1 @ (stretch - twist) + _outside(v1, adjoint(da) @ u1, spaced)
    angles = _levers(v1[0]) * dv.imag[0] if len(u) >= len(v) else _levers(u1[0]) * du.imag[0]

    def whole(side: Any, first: Any) -> Any:
        """Any further vectors follow with no turn of their own."""
        first = first - 1j * angles * side[:, :k]
        found = np.hstack((first, -side[:, :k] @ (adjoint(first) @ side[:, k:])))
        return found.real, found.imag

    return value_tangents(p.real, spaced), *whole(u, du), *whole(v, dv)


@internal
def _svd_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    s, u, v = results[0], pair(*results[1:3]), pair(*results[3:5])
    k, spaced = len(s), spacing(s, args)
    u1, v1 = u[:, :k], v[:, :k]

    def first(side: Any, whole: Any) -> Any:
        return whole[:, :k] - side[:, k:] @ (adjoint(whole[:, k:]) @ side[:, :k])

    gu, gv = first(u, pair(*seeds[1:3])), first(v, pair(*seeds[3:5]))
    torques = _torques(u1, gu) + _torques(v1, gv)
    if len(u) >= len(v):
        gv.imag[0] += _levers(v1[0]) * torques
    else:
        gu.imag[0] += _levers(u1[0]) * torques
    ku, kv = adjoint(u1) @ gu, adjoint(v1) @ gv
    left, right = (ku - adjoint(ku)) / 2, (kv - adjoint(kv)) / 2
    gp = _divided(over_gap, left + right, spaced) + _divided(over_mean, (left - right) / 2, spaced)
    found = (u1 @ (gp + np.diag(seeds[0])) + _outside(u1, gu, spaced)) @ adjoint(v1)
    found = found + u1 @ adjoint(_outside(v1, gv, spaced))
    return found.real, found.imag
