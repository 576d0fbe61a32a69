"""`cholesky`. Like NumPy's it reads one triangle, so the other has no derivative."""

from typing import Any

import numpy as np

from retrograd.library.linalg.gemm import product
from retrograd.library.linalg.tools import (
    NO,
    TRANSPOSED,
    UPPER,
    block,
    each,
    from_lower,
    in_parallel,
    onto_lower,
    opaque,
    routine,
    square,
    stacked,
    swapped,
    tabulate,
    threads_for,
)
from retrograd.library.primitives import is_static
from retrograd.library.registry import implements, internal

_INDEFINITE = "Matrix is not positive definite"
_RIGHT = ord("R")
_STRIP = 64  # columns, at least


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    a = square(a)

    def factor(matrix: Any) -> Any:
        return (swapped(_lower_factor(matrix.T)) if upper else _lower_factor(matrix),)

    return stacked(factor, (a,), (2,), (a.shape[-2:],))[0]


@internal
def _lower_factor(a: Any) -> Any:
    if is_static(len(a)):
        return _unrolled(a)
    lower, failed = opaque(_by_lapack, (a,), 1, _jvp, _vjp)
    if failed:
        raise np.linalg.LinAlgError(_INDEFINITE)
    return lower


@internal
def _unrolled(a: Any) -> Any:
    lower = np.zeros(a.shape, a.dtype)
    for i in each(len(a)):
        for j in each(i + 1):
            rest = a[i, j]
            for k in each(j):
                rest -= lower[i, k] * lower[j, k]
            if i == j and rest <= 0:
                raise np.linalg.LinAlgError(_INDEFINITE)
            lower[i, j] = np.sqrt(rest) if i == j else rest / lower[j, j]
    return lower


@internal
def _by_lapack(a: Any) -> Any:
    n, info = len(a), np.empty(1, np.int32)
    lower = _lower_part(a)
    routine("potrf", threads_for(n), UPPER, n, lower, max(n, 1), info)
    return lower, info[0] != 0


@internal
def _applied(lower: Any, b: Any, transposed: Any, inverse: Any) -> Any:
    """`b`, multiplied on the left by a lower triangle, by its transpose or by their inverses."""
    return opaque(_by_blas, (lower, b, transposed, inverse), 2, _applied_jvp, _applied_vjp)[0]


@internal
def _by_blas(lower: Any, b: Any, transposed: Any, inverse: Any) -> Any:
    """Fortran sees an upper triangle to the right of `b`. Our own threads share the columns.

    Zeros stay where a strip of them has nothing else on the triangle's side. So if `b` is such a
    triangle too, only a third of the work is left.
    """
    (n, count), order, one = b.shape, TRANSPOSED if transposed else NO, b.dtype.type(1)
    triangle = tabulate(lower.shape, b.dtype, lambda i, j: lower[i, j])
    result = tabulate(b.shape, b.dtype, lambda i, j: b[i, j])
    strips = max(1, count // _STRIP)

    def apply_to_strip(strip: Any) -> None:
        left, right = count * strip // strips, count * (strip + 1) // strips
        rows = n
        while rows and _is_zero(result, rows - 1 if transposed else n - rows, left, right):
            rows -= 1
        top, bottom = (0, rows) if transposed else (n - rows, n)
        form = _RIGHT, UPPER, order, NO, right - left, rows
        corner, part = block(triangle, top, n, top, n), block(result, top, bottom, left, right)
        operands = one, corner, max(n, 1), part, max(count, 1)
        if inverse:
            routine("trsm", 1, *form, *operands)
        else:
            routine("trmm", 1, *form, *operands)

    in_parallel(strips, apply_to_strip)
    return (result,)


@internal
def _is_zero(a: Any, row: Any, left: Any, right: Any) -> Any:
    found = False
    for j in range(left, right):
        found |= a[row, j] != 0
    return not found


@internal
def _applied_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    (lower, b, transposed, inverse), (y,), (dl, db) = args, results, tangents
    if not active[0]:
        return (_applied(lower, db, transposed, inverse),)
    if inverse:
        return (_applied(lower, db - _applied(dl, y, transposed, False), transposed, True),)
    return (_applied(lower, db, transposed, False) + _applied(dl, b, transposed, False),)


@internal
def _applied_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    (lower, b, transposed, inverse), (y,), (g,) = args, results, seeds
    gb = _applied(lower, g, not transposed, inverse)
    if not active[0]:
        return np.empty((0, 0), g.dtype), gb
    whole = product(-gb, y.T, True) if inverse else product(g, b.T, True)
    return _lower_part(swapped(whole) if transposed else whole), gb


@internal
def _sandwiched(lower: Any, middle: Any, transposed: Any) -> Any:
    """`inv(L) @ middle.T @ inv(L).T`, for L the factor or its transpose."""
    return _applied(lower, _applied(lower, middle, transposed, True).T, transposed, True)


@internal
def _lower_part(a: Any) -> Any:
    return tabulate(a.shape, a.dtype, lambda i, j: a[i, j] if j <= i else 0)


@internal
def _lower_half(a: Any) -> Any:
    return tabulate(a.shape, a.dtype, lambda i, j: a[i, j] / (1 + (i == j)) if j <= i else 0)


@internal
def _jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    lower = results[0]
    half = _lower_half(_sandwiched(lower, from_lower(tangents[0]), False))
    return (_applied(lower, half, False, False),)


@internal
def _vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    lower = results[0]
    half = _lower_half(_applied(lower, _lower_part(seeds[0]), True, False))
    return (onto_lower(_sandwiched(lower, half.T, True)),)
