"""Eigenproblems whose vectors are complex: `eig` of any matrix, and `eigh` of a complex one.

LAPACK gives each vector unit length, and makes one of its components real: the largest for `eig`,
and the first or the last for `eigh`. The rules keep both conditions.
"""

import math
from typing import Any

import numpy as np

from retrograd.library.complex_forms import complex_form, generic
from retrograd.library.complexes.linalg import hermitian
from retrograd.library.linalg.tools import (
    LOWER,
    NO,
    UPPER,
    YES,
    floating,
    named,
    opaque,
    require_workspace,
    routine,
    swapped,
    tabulate,
    threads_for,
)
from retrograd.library.primitives import constant, pair
from retrograd.library.registry import internal

_EigResult: Any = type(np.linalg.eig(np.ones((1, 1))))
_EighResult: Any = type(np.linalg.eigh(np.ones((1, 1))))
_GENERAL = 0  # in place of the letter that says which triangle of a Hermitian matrix is read
_WORK_FOR_A_ROW = 66  # elements, which let LAPACK work in blocks


@generic(np.linalg.eig)
def eig(a: Any) -> Any:
    return named(_EigResult, _eigenpairs(np.asarray(a), _GENERAL))


@generic(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return _eigenpairs(np.asarray(a), _GENERAL)[0]


@complex_form(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    if UPLO not in ("L", "U", "l", "u"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    upper = UPLO in ("U", "u")
    values, vectors = _eigenpairs(hermitian(a, upper), UPPER if upper else LOWER)
    return named(_EighResult, (values.real, vectors))


@complex_form(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    return np.linalg.eigh(a, UPLO)[0]


@internal
def _eigenpairs(a: Any, kind: int) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    real, imag = floating(a.real, a.imag)
    if a.ndim > 2:
        dtype = np.result_type(real, 1j)
        values, vectors = np.empty(a.shape[:-1], dtype), np.empty(a.shape, dtype)
        for k in range(len(a)):
            values[k], vectors[k] = _eigenpairs(a[k], kind)
        return values, vectors
    if not np.all(np.isfinite(a)):
        raise np.linalg.LinAlgError("Array must not contain infs or NaNs")
    require_workspace(4 * (len(a) + _WORK_FOR_A_ROW) ** 2)
    found = opaque(_decompose, (real, imag, kind, np.iscomplexobj(a)), 2, _jvp, _vjp)
    if found[4]:
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    return pair(found[0], found[1]), pair(found[2], found[3])


@internal
def _decompose(real: Any, imag: Any, kind: int, is_complex: bool) -> Any:
    """The parts of the values and of the vectors, and whether it failed."""
    n, dtype, info = len(real), real.dtype, np.empty(1, np.int32)
    step, threads, room = max(n, 1), threads_for(n), (n + _WORK_FOR_A_ROW) * (n + 1)
    values, work = np.zeros((2, n), dtype), np.empty(2 * room, dtype)
    vectors = tabulate((n, n, 2), dtype, lambda j, i, part: imag[i, j] if part else real[i, j])
    floats = np.empty(2 * room, dtype)
    if kind != _GENERAL:
        integers = np.empty(5 * n + 3, np.int32)
        spaces = work, room, floats, len(floats), integers, len(integers)
        routine("complex heevd", threads, YES, kind, n, vectors, step, values, *spaces, info)
    elif is_complex:
        both = np.empty((n, 2), dtype)
        sides = np.empty(2, dtype), 1, vectors, step
        matrix = NO, YES, n, vectors.copy(), step
        routine("complex geev", threads, *matrix, both, *sides, work, room, floats, info)
        values = swapped(both)
    else:
        packed = np.empty((n, n), dtype)
        sides = np.empty(2, dtype), 1, packed, step
        matrix = NO, YES, n, swapped(real), step
        routine("geev", threads, *matrix, values[0], values[1], *sides, work, room, info)
        _unpack_conjugates(packed, values[1], vectors)
    parts = swapped(vectors[:, :, 0]), swapped(vectors[:, :, 1])
    return values[0].copy(), values[1].copy(), *parts, info[0] != 0


@internal
def _unpack_conjugates(packed: Any, imag: Any, vectors: Any) -> None:
    """LAPACK gives a conjugate pair of vectors as the two parts of the first."""
    for j in range(len(packed)):
        first, sign = j - int(imag[j] < 0), np.sign(imag[j])
        for i in range(len(packed)):
            vectors[j, i, 0] = packed[first, i]
            vectors[j, i, 1] = sign * packed[first + 1, i] if sign else 0


@internal
def _over_gaps(x: Any, values: Any) -> Any:
    """`x[i, j] / (values[j] - values[i])`. Equal values make it NaN, unless `x[i, j]` is zero."""
    gaps, epsilon = values - values[:, None], np.finfo(x.dtype).eps
    equal = np.abs(constant(gaps)) <= 64 * epsilon * np.max(np.abs(constant(values)), initial=0)
    harmless = (x == 0) | np.eye(len(x), dtype=bool)
    return np.where(equal, np.where(harmless, 0, x * math.nan), x / np.where(equal, 1, gaps))


@internal
def _anchors(vectors: Any, kind: int) -> Any:
    """For each vector, the reciprocal of the component that is kept real, and zeros."""
    n, anchors = len(vectors), np.zeros_like(vectors.real)
    for j in range(n):
        k = 0 if kind == LOWER else n - 1
        if kind == _GENERAL:
            k = int(np.argmax(np.where(vectors.imag[:, j] == 0, np.abs(vectors.real[:, j]), 0)))
        if abs(vectors.real[k, j]) > math.sqrt(np.finfo(anchors.dtype).eps):  # else no phase is set
            anchors[k, j] = 1 / vectors.real[k, j]
    return anchors


@internal
def _jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    w, v = pair(results[0], results[1]), pair(results[2], results[3])
    p = np.linalg.solve(v, pair(tangents[0], tangents[1]) @ v)
    dw, dv = np.diagonal(p).copy(), v @ _over_gaps(p, w)
    dv = dv - v * pair(np.sum((np.conj(v) * dv).real, 0), np.sum(_anchors(v, args[2]) * dv.imag, 0))
    return dw.real, dw.imag, dv.real, dv.imag


@internal
def _vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    w, v = pair(results[0], results[1]), pair(results[2], results[3])
    gv, adjoint = pair(seeds[2], seeds[3]), np.conj(v.T)
    along = np.sum(np.conj(v) * gv, 0)
    gv = gv - along.real * v - 1j * along.imag * _anchors(v, args[2])
    gp = _over_gaps(adjoint @ gv, np.conj(w)) + np.diag(pair(seeds[0], seeds[1]))
    found = np.linalg.solve(adjoint, gp @ adjoint)
    return found.real, found.imag
