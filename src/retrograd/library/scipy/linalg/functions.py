"""`scipy.linalg`. Its hints, such as `overwrite_a` and `check_finite`, are taken and ignored."""

import math
from typing import Any

import numpy as np
import scipy.linalg as sl

from retrograd.library.complex_forms import complex_form, generic
from retrograd.library.complexes.linalg import (
    as_real_columns,
    from_real_columns,
    hermitian,
    through_reals,
)
from retrograd.library.linalg.tools import floating, matrices, square, stacked
from retrograd.library.linalg.triangular import lu_factors, row_order, substituted
from retrograd.library.primitives import constant, flat, known, refuse
from retrograd.library.registry import implements, internal
from retrograd.library.scipy.linalg.equations import banded, sylvester
from retrograd.library.scipy.linalg.matrix_functions import exponential, logarithm, square_root


def _check_hints(names: tuple[str, ...]) -> None:
    for name in names:
        if not name.startswith("overwrite_") and name not in (
            "check_finite",
            "lapack_driver",
            "driver",
        ):
            raise TypeError(f"the argument `{name}` is not supported in compiled code")


@internal
def _ignore(hints: Any) -> None:
    known(_check_hints, tuple(hints))


@internal
def _refuse_batches(rank: int, *operands: Any) -> None:
    """SciPy would loop over the axes that come before those of a vector or a matrix."""
    for each in operands:
        if each is not None and np.ndim(each) > rank:
            refuse("this function takes no batch in compiled code", "loop over the leading axes")


@internal
def _for_columns(solve: Any, a: Any, b: Any) -> Any:
    """`solve(a, b)`, for a `b` that may be a vector."""
    _refuse_batches(2, a, b)
    a, b = floating(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(b) != a.shape[1]:
        raise ValueError(f"shapes of a {a.shape} and b {b.shape} are incompatible")
    return solve(a, b[:, None])[:, 0].copy() if b.ndim == 1 else solve(a, b)


# SciPy's spellings of what NumPy has


@generic(sl.solve)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    *,
    assume_a: Any = None,
    transposed: bool = False,
    **hints: Any,
) -> Any:
    _ignore(hints)
    a, b = np.atleast_2d(a), np.atleast_1d(b)
    if assume_a in ("pos", "her", "positive definite", "hermitian"):
        a = hermitian(a, not lower)
    elif assume_a in ("sym", "symmetric"):
        a = np.tril(a) + np.tril(a, -1).mT if lower else np.triu(a) + np.triu(a, 1).mT
    elif assume_a in ("upper triangular", "lower triangular"):
        a = np.triu(a) if assume_a == "upper triangular" else np.tril(a)
    elif assume_a in ("diagonal", "tridiagonal"):
        width = int(assume_a == "tridiagonal")
        a = np.tril(np.triu(a, -width), width)
    elif assume_a not in (None, "gen", "general", "banded"):
        raise ValueError(f"{assume_a} is not a recognized matrix structure")
    return np.linalg.solve(a.mT if transposed else a, b)


@generic(sl.inv)
def inv(a: Any, **hints: Any) -> Any:
    _ignore(hints)
    return np.linalg.inv(a)


@generic(sl.det)
def det(a: Any, **hints: Any) -> Any:
    _ignore(hints)
    a = np.asarray(a)
    return np.linalg.det(a.astype(np.result_type(a, np.float64)))


@generic(sl.norm)
def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, **hints: Any) -> Any:
    _ignore(hints)
    if np.ndim(a) == 1 and ord in (None, 2) and axis is None and not keepdims:
        length = np.linalg.norm(a)
        if 1e-15 < length < math.inf:
            return length
        scale = constant(np.max(np.abs(a) * 1.0, initial=0))  # as in BLAS, no square overflows
        return scale * np.linalg.norm(np.divide(a, scale)) if 0 < scale < math.inf else length
    return np.linalg.norm(a, ord, axis, keepdims)


@generic(sl.cholesky)
def cholesky(a: Any, lower: bool = False, **hints: Any) -> Any:
    _ignore(hints)
    return np.linalg.cholesky(a, upper=not lower)


@generic(sl.eigh)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    subset_by_index: Any = None,
    **hints: Any,
) -> Any:
    _ignore(hints)
    first, last = (0, np.shape(a)[-1] - 1) if subset_by_index is None else subset_by_index
    if b is not None:  # in the basis where `b` is the identity
        basis = np.linalg.inv(np.linalg.cholesky(hermitian(b, not lower)))
        a = basis @ hermitian(a, not lower) @ np.conj(basis.mT)
    if eigvals_only:
        return np.linalg.eigvalsh(a, "L" if lower else "U")[..., first : last + 1]
    values, vectors = np.linalg.eigh(a, "L" if lower else "U")
    vectors = vectors[..., first : last + 1]
    return values[..., first : last + 1], vectors if b is None else np.conj(basis.mT) @ vectors


@generic(sl.eigvalsh)
def eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    return sl.eigh(a, b, eigvals_only=True, **options)


@implements(sl.eigh_tridiagonal)
def eigh_tridiagonal(
    d: Any,
    e: Any,
    eigvals_only: bool = False,
    select: str = "a",
    select_range: Any = None,
    **hints: Any,
) -> Any:
    _refuse_batches(1, d, e)
    if select not in ("a", "i"):
        refuse("eigenvalues cannot be selected by value", 'use select="i", or a mask')
    matrix, subset = np.diag(d) + np.diag(e, -1), select_range if select == "i" else None
    return sl.eigh(matrix, eigvals_only=eigvals_only, subset_by_index=subset, **hints)


@generic(sl.eig)
def eig(a: Any, **hints: Any) -> Any:
    _ignore(hints)
    return tuple(np.linalg.eig(a))


@generic(sl.eigvals)
def eigvals(a: Any, **hints: Any) -> Any:
    _ignore(hints)
    return np.linalg.eigvals(a)


@generic(sl.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, **hints: Any) -> Any:
    _ignore(hints)
    return tuple(np.linalg.svd(a, full_matrices)) if compute_uv else np.linalg.svdvals(a)


@generic(sl.svdvals)
def svdvals(a: Any, **hints: Any) -> Any:
    _ignore(hints)
    return np.linalg.svdvals(a)


@generic(sl.qr)
def qr(a: Any, *, mode: str = "full", **hints: Any) -> Any:
    _ignore(hints)
    if mode not in ("full", "economic"):
        refuse("this mode of qr is not supported", 'use "economic" or "full"')
    return tuple(np.linalg.qr(a, "complete" if mode == "full" else "reduced"))


@internal
def _singular_vectors(a: Any, rcond: Any, full: bool) -> Any:
    """Both sides, and the rank."""
    _refuse_batches(2, a)
    u, s, vh = np.linalg.svd(a, full)
    cutoff = np.finfo(s.dtype).eps * max(np.shape(a)) if rcond is None else rcond
    return u, vh, np.sum(s > np.max(s, initial=0) * cutoff)


@generic(sl.orth)
def orth(A: Any, rcond: Any = None) -> Any:
    u, _, rank = _singular_vectors(A, rcond, False)
    return u[:, :rank]


@generic(sl.null_space)
def null_space(A: Any, rcond: Any = None, **hints: Any) -> Any:
    _ignore(hints)
    _, vh, rank = _singular_vectors(A, rcond, True)
    return np.conj(vh[rank:].T)


@generic(sl.pinv)
def pinv(a: Any, *, rtol: Any = None, **hints: Any) -> Any:
    _ignore(hints)
    a = np.asarray(a) * 1.0
    return np.linalg.pinv(a, max(a.shape) * np.finfo(a.dtype).eps if rtol is None else rtol)


@generic(sl.lstsq)
def lstsq(a: Any, b: Any, cond: Any = None, **hints: Any) -> Any:
    """The residual of a vector is a 1-d array, as NumPy's is, since it may be empty."""
    _ignore(hints)
    _refuse_batches(2, a, b)
    x, squares, rank, sizes = np.linalg.lstsq(a, b, -1.0 if cond is None else cond)
    return x, squares, int(rank), sizes


# Factors, and solving with them


@generic(sl.solve_triangular)
def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False, **hints: Any
) -> Any:
    _ignore(hints)
    _refuse_batches(2, a)
    a = np.asarray(a)
    if trans not in (0, "N"):
        a, lower = np.conj(a.T) if trans in (2, "C") else a.T, not lower
    if a.ndim != 2 or len(a) != a.shape[1]:
        raise ValueError("expected square matrix")
    if not unit_diagonal and np.any(np.diagonal(a) == 0):
        raise np.linalg.LinAlgError("singular matrix")
    return _for_columns(lambda a, b: substituted(a, b, lower, unit_diagonal), a, b)


@generic(sl.cho_factor)
def cho_factor(a: Any, lower: bool = False, **hints: Any) -> Any:
    return sl.cholesky(a, lower, **hints), lower


@generic(sl.cho_solve)
def cho_solve(c_and_lower: Any, b: Any, **hints: Any) -> Any:
    factor = np.asarray(c_and_lower[0])
    lower = factor.copy() if c_and_lower[1] else np.conj(factor.T)
    return sl.solve_triangular(lower, sl.solve_triangular(lower, b, 0, True), "C", True, **hints)


@generic(sl.lu_factor)
def lu_factor(a: Any, **hints: Any) -> Any:
    _ignore(hints)
    _refuse_batches(2, a)
    a = matrices(a)
    (rows, columns), n = a.shape, max(a.shape)
    # Zeros below a wide matrix are never pivots, and columns beside a tall one come too late.
    whole = np.zeros((n, n), a.dtype)
    whole[:rows, :columns] = a
    order = row_order(lu_factors(constant(whole))[1]) if rows > columns else np.arange(n)
    for k in range(min(rows, columns), n):
        whole[order[k], k] = 1
    lu, pivots = lu_factors(whole)
    return lu[:rows, :columns], pivots[: min(rows, columns)]


@generic(sl.lu_solve)
def lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, **hints: Any) -> Any:
    _ignore(hints)
    _refuse_batches(2, lu_and_piv[0])
    order = row_order(lu_and_piv[1])

    def solve(lu: Any, b: Any) -> Any:
        if trans == 0:
            return substituted(lu, substituted(lu, b[order], True, True), False)
        x, turned = np.empty_like(b), np.conj(lu.T) if trans == 2 else lu.T
        x[order] = substituted(turned, substituted(turned, b, True), False, True)
        return x

    return _for_columns(solve, lu_and_piv[0], b)


@complex_form(banded)
def _complex_banded(bands: Any, b: Any, below: int, above: int) -> Any:
    """With each element as a block of two by two, the matrix is real and twice as wide."""
    wide = np.zeros((2 * len(bands) + 1, 2 * bands.shape[1]), bands.real.dtype)
    wide[1::2, ::2] = wide[1::2, 1::2] = bands.real
    wide[2::2, ::2], wide[:-1:2, 1::2] = bands.imag, -bands.imag
    return from_real_columns(banded(wide, as_real_columns(b), 2 * below + 1, 2 * above + 1))


@generic(sl.solve_banded)
def solve_banded(l_and_u: Any, ab: Any, b: Any, **hints: Any) -> Any:
    _ignore(hints)
    _refuse_batches(2, ab)
    below, above = l_and_u
    if min(below, above) < 0 or below + above + 1 != len(ab):
        raise ValueError("invalid values for the number of lower and upper diagonals")
    return _for_columns(lambda ab, b: banded(ab, b, below, above), ab, b)


@implements(sl.solve_sylvester)
def solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    _refuse_batches(2, a, b, q)
    a, b, q = floating(square(a), square(b), q)
    if q.shape != (len(a), len(b)):
        raise ValueError("the shape of q must be that of a by that of b")
    return sylvester(a, b, q)


@implements(sl.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    return sl.solve_sylvester(a, np.transpose(a), q)


@implements(sl.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Any, q: Any) -> Any:
    """By the bilinear transform."""
    one = np.eye(len(a), dtype=matrices(a).dtype)
    inverse = np.linalg.inv(a + one)
    return sl.solve_continuous_lyapunov(inverse @ (a - one), -2 * inverse @ q @ inverse.T)


# Functions of matrices


def _of_matrices(target: object, function: Any) -> None:
    @internal
    def over_stack(a: Any) -> Any:
        a = square(a)
        return stacked(lambda matrix: (function(matrix),), (a,), (2,), (a.shape[-2:],))[0]

    @generic(target)
    def evaluate(A: Any) -> Any:
        return through_reals(over_stack, A)


_of_matrices(sl.expm, exponential)
_of_matrices(sl.logm, logarithm)
_of_matrices(sl.sqrtm, square_root)


# Special matrices


@generic(sl.block_diag)
def block_diag(*arrs: Any) -> Any:
    _refuse_batches(2, *arrs)
    blocks = [np.atleast_2d(each) for each in arrs]
    shape = sum(len(each) for each in blocks), sum(each.shape[1] for each in blocks)
    result, top, left = np.zeros(shape, np.result_type(*blocks)), 0, 0
    for block in blocks:
        result[top : top + len(block), left : left + block.shape[1]] = block
        top, left = top + len(block), left + block.shape[1]
    return result


@generic(sl.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Any:
    _refuse_batches(1, c, r)
    column, row = flat(c), np.conj(flat(c)) if r is None else flat(r)
    values = np.concatenate((column[::-1], row[1:]))
    return values[len(column) - 1 - np.arange(len(column))[:, None] + np.arange(len(row))]


@generic(sl.hankel)
def hankel(c: Any, r: Any = None) -> Any:
    _refuse_batches(1, c, r)
    column, row = flat(c), np.zeros_like(flat(c)) if r is None else flat(r)
    return np.concatenate((column, row[1:]))[np.arange(len(column))[:, None] + np.arange(len(row))]


@generic(sl.circulant)
def circulant(c: Any) -> Any:
    _refuse_batches(1, c)
    k = np.arange(len(c))
    return np.asarray(c)[k[:, None] - k]
