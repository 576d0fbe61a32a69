"""Linear algebra of complex matrices.

Most of it is that of the real matrix in which `a + ib` stands as `[[a, -b], [b, a]]`. That keeps
products, inverses and triangles, and has each singular value twice.
"""

from typing import Any

import numpy as np

from retrograd.library.complex_forms import complex_form
from retrograd.library.linalg.tools import named
from retrograd.library.primitives import pair, refuse
from retrograd.library.registry import internal

_SlogdetResult: Any = type(np.linalg.slogdet(np.ones((1, 1))))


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
def solved_through_reals(solve: Any, a: Any, b: Any) -> Any:
    b = np.asarray(b)
    x = from_real_columns(
        solve(as_real_matrix(a), as_real_columns(b[:, None] if b.ndim == 1 else b))
    )
    return x[..., 0].copy() if b.ndim == 1 else x


@internal
def hermitian(a: Any, upper: bool) -> Any:
    """The matrix that one triangle stands for."""
    strict = np.triu(a, 1) if upper else np.tril(a, -1)
    return strict + np.conj(np.swapaxes(strict, -1, -2)) + np.tril(np.triu(np.real(a)))


@complex_form(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    return solved_through_reals(np.linalg.solve, a, b)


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
    return np.conj(np.swapaxes(lower, -1, -2)) if upper else lower


@complex_form(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    twice = np.linalg.svdvals(as_real_matrix(x))
    return (twice[..., ::2] + twice[..., 1::2]) / 2


@complex_form(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if compute_uv:
        refuse("singular vectors of a complex matrix are not supported", "use eigh, or svdvals")
    return np.linalg.svdvals(a)


@internal
def _pivots(a: Any) -> Any:
    """Those of Gaussian elimination, with a sign for each exchange of rows."""
    if a.ndim > 2:
        found = np.empty(a.shape[:-1], a.dtype)
        for k in range(len(a)):
            found[k] = _pivots(a[k])
        return found
    if a.ndim < 2 or len(a) != a.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    u, found = a.copy(), np.empty(len(a), a.dtype)
    for k in range(len(u)):
        best = k + np.argmax(np.abs(u[k:, k]) ** 2)
        row = u[best].copy()
        u[best], found[k] = u[k], row[k] if best == k else -row[k]
        for i in range(k + 1, len(u)):
            u[i, k + 1 :] -= u[i, k] / (1 if row[k] == 0 else row[k]) * row[k + 1 :]
    return found


@complex_form(np.linalg.det)
def det(a: Any) -> Any:
    return np.prod(_pivots(np.asarray(a)), -1)


@complex_form(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    pivots = _pivots(np.asarray(a))
    return named(_SlogdetResult, (np.prod(np.sign(pivots), -1), np.log(np.abs(pivots)).sum(-1)))
