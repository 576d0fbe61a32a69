"""Linear algebra of complex matrices.

Most of it is that of the real matrix in which `a + ib` stands as `[[a, -b], [b, a]]`. That keeps
products, inverses and triangles, and has each singular value twice.
"""

from typing import Any

import numpy as np

from retrograd.library.complex_forms import complex_form
from retrograd.library.complexes.lapack import adjoint
from retrograd.library.primitives import pair
from retrograd.library.registry import internal


@internal
def as_real_columns(z: Any) -> Any:
    """Each row as two: its real part, and then its imaginary part."""
    z = np.asarray(z)
    if z.ndim < 2:
        raise np.linalg.LinAlgError("Array must be at least two-dimensional")
    return np.stack((z.real, z.imag), -2).reshape((*z.shape[:-2], 2 * z.shape[-2], z.shape[-1]))


@internal
def as_real_matrix(z: Any) -> Any:
    z = np.asarray(z)
    both = np.stack((as_real_columns(z), as_real_columns(pair(-z.imag, z.real))), -1)
    return both.reshape((*both.shape[:-2], 2 * z.shape[-1]))


@internal
def from_real_columns(x: Any) -> Any:
    return pair(x[..., ::2, :].copy(), x[..., 1::2, :].copy())


@internal
def from_real_matrix(x: Any) -> Any:
    return from_real_columns(x[..., ::2])


@internal
def through_reals(function: Any, a: Any) -> Any:
    """A function of a real matrix, for one that may be complex."""
    return from_real_matrix(function(as_real_matrix(a))) if np.iscomplexobj(a) else function(a)


@internal
def hermitian(a: Any, upper: bool) -> Any:
    """The matrix that one triangle stands for."""
    strict = np.triu(a, 1) if upper else np.tril(a, -1)
    return strict + adjoint(strict) + np.tril(np.triu(np.real(a)))


@complex_form(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    b = np.asarray(b)
    columns = as_real_columns(b[:, None] if b.ndim == 1 else b)
    x = from_real_columns(np.linalg.solve(as_real_matrix(a), columns))
    return x[..., 0].copy() if b.ndim == 1 else x


@complex_form(np.linalg.inv)
def inv(a: Any) -> Any:
    a = np.asarray(a)
    return np.linalg.solve(a, np.eye(a.shape[-1], dtype=a.real.dtype))


@complex_form(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None) -> Any:
    return from_real_matrix(np.linalg.pinv(as_real_matrix(a), rcond))


@complex_form(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    b = np.asarray(b)
    columns = as_real_columns(b[:, None] if b.ndim == 1 else b)
    x, squares, rank, sizes = np.linalg.lstsq(as_real_matrix(a), columns, rcond)
    x = from_real_columns(x)
    return x[:, 0].copy() if b.ndim == 1 else x, squares, rank // 2, sizes[::2].copy()


@complex_form(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    lower = through_reals(np.linalg.cholesky, hermitian(a, upper))
    return adjoint(lower) if upper else lower


@complex_form(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    twice = np.linalg.svdvals(as_real_matrix(x))
    return (twice[..., ::2] + twice[..., 1::2]) / 2
