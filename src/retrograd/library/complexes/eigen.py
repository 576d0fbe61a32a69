"""`eig`, whose vectors are complex for any matrix.

LAPACK gives each vector unit length, and makes its largest component real. The rules keep both.
"""

import math
from typing import Any

import numpy as np

from retrograd.language.errors import Unsupported
from retrograd.library.complex_forms import generic
from retrograd.library.complexes.lapack import (
    WORK_FOR_A_ROW,
    adjoint,
    complex_matrices,
    each_matrix,
    from_fortran,
    to_fortran,
)
from retrograd.library.linalg.tools import (
    NO,
    YES,
    named,
    opaque,
    require_workspace,
    routine,
    swapped,
    threads_for,
)
from retrograd.library.primitives import constant, derivative_order, pair
from retrograd.library.registry import internal

_EigResult: Any = type(np.linalg.eig(np.ones((1, 1))))


@generic(np.linalg.eig)
def eig(a: Any) -> Any:
    return eigenpairs(a, derivative_order() > 0)


@internal
def eigenpairs(a: Any, is_differentiated: Any) -> Any:
    is_complex, a = np.iscomplexobj(a), complex_matrices(a, True)

    def decomposed(matrix: Any) -> Any:
        if not np.all(np.isfinite(matrix)):
            raise np.linalg.LinAlgError("Array must not contain infs or NaNs")
        require_workspace(4 * (len(matrix) + WORK_FOR_A_ROW) ** 2)
        found = opaque(_decompose, (matrix.real, matrix.imag, is_complex), 2, _jvp, _vjp)
        if found[4]:
            raise np.linalg.LinAlgError("Eigenvalues did not converge")
        values, vectors = pair(found[0], found[1]), pair(found[2], found[3])
        if is_differentiated and lacks_vectors(constant(values), constant(vectors)):
            raise Unsupported("the derivative of a defective matrix's eigenvalues")
        return values, vectors

    results = (a.shape[-1:], a.dtype), (a.shape[-2:], a.dtype)
    return named(_EigResult, each_matrix(decomposed, a, *results))


@generic(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return np.linalg.eig(a)[0]


@internal
def ties(values: Any) -> Any:
    """For each two of the eigenvalues, whether they count as equal."""
    noise = 64 * np.finfo(values.dtype).eps * np.max(np.abs(values), initial=0)
    return np.abs(values - values[:, None]) <= noise


@internal
def lacks_vectors(values: Any, vectors: Any) -> Any:
    """Whether the vectors of some equal values depend on each other, as in a Jordan block."""
    tied, basis = ties(values), vectors.T.copy()
    for j in np.flatnonzero(np.sum(tied, 0) > 1):
        for i in np.flatnonzero(tied[j, :j]):
            basis[j] -= np.sum(np.conj(basis[i]) * basis[j]) * basis[i]
        if (size := np.sqrt(np.sum(np.abs(basis[j]) ** 2))) < np.finfo(size.dtype).eps ** 0.375:
            return True
        basis[j] /= size
    return False


@internal
def _decompose(real: Any, imag: Any, is_complex: bool) -> Any:
    """The parts of the values and of the vectors, and whether it failed."""
    n, dtype, info = len(real), real.dtype, np.empty(1, np.int32)
    step, threads, room = max(n, 1), threads_for(n), (n + WORK_FOR_A_ROW) * (n + 1)
    values, work = np.zeros((2, n), dtype), np.empty(2 * room, dtype)
    vectors = np.empty((n, n, 2), dtype)
    if is_complex:
        both, floats = np.empty((n, 2), dtype), np.empty(2 * step, dtype)
        sides = np.empty(2, dtype), 1, vectors, step
        matrix = NO, YES, n, to_fortran(real, imag), step
        routine("complex geev", threads, *matrix, both, *sides, work, room, floats, info)
        values = swapped(both)
    else:
        packed = np.empty((n, n), dtype)
        sides = np.empty(2, dtype), 1, packed, step
        matrix = NO, YES, n, swapped(real), step
        routine("geev", threads, *matrix, values[0], values[1], *sides, work, room, info)
        _unpack_conjugates(packed, values[1], vectors)
    return values[0].copy(), values[1].copy(), *from_fortran(vectors), info[0] != 0


@internal
def _unpack_conjugates(packed: Any, imag: Any, vectors: Any) -> None:
    """LAPACK gives a conjugate pair of vectors as the two parts of the first."""
    for j in range(len(packed)):
        first, sign = j - int(imag[j] < 0), np.sign(imag[j])
        for i in range(len(packed)):
            vectors[j, i, 0] = packed[first, i]
            vectors[j, i, 1] = sign * packed[first + 1, i] if sign else 0


@internal
def _over_gaps(x: Any, values: Any, unused: Any) -> Any:
    """`x[i, j] / (values[j] - values[i])`. Equal values make it NaN, unless it is `unused`."""
    gaps, equal = values - values[:, None], ties(constant(values))
    harmless = unused | np.eye(len(x), dtype=bool)
    return np.where(equal, np.where(harmless, 0, x + math.nan), x / np.where(equal, 1, gaps))


@internal
def _anchors(vectors: Any) -> Any:
    """For each vector, the reciprocal of the component that is kept real, and zeros."""
    anchors = np.zeros_like(vectors.real)
    for j in range(len(vectors)):
        k = np.argmax(np.where(vectors.imag[:, j] == 0, np.abs(vectors.real[:, j]), 0))
        anchors[k, j] = 1 / vectors.real[k, j]
    return anchors


@internal
def _jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    w, v = pair(results[0], results[1]), pair(results[2], results[3])
    p = np.linalg.solve(v, pair(tangents[0], tangents[1]) @ v)
    dw, dv = np.diagonal(p).copy(), v @ _over_gaps(p, w, p == 0)
    dv = dv - v * pair(np.sum((np.conj(v) * dv).real, 0), np.sum(_anchors(v) * dv.imag, 0))
    return dw.real, dw.imag, dv.real, dv.imag


@internal
def _vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    w, v = pair(results[0], results[1]), pair(results[2], results[3])
    gv, vh = pair(seeds[2], seeds[3]), adjoint(v)
    # Where a vector has a seed, a zero over a zero gap is a limit, as of `(v * f(w)) @ inv(v)`.
    unused, along = np.all(gv == 0, 0), np.sum(np.conj(v) * gv, 0)
    gv = gv - along.real * v - 1j * along.imag * _anchors(v)
    gp = _over_gaps(vh @ gv, np.conj(w), unused) + np.diag(pair(seeds[0], seeds[1]))
    found = np.linalg.solve(vh, gp @ vh)
    return found.real, found.imag
