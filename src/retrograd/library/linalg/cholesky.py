"""`cholesky`. Like NumPy's it reads one triangle, so the other has no derivative."""

from typing import Any

import numpy as np

from retrograd.library.linalg.solving import solved
from retrograd.library.linalg.tools import (
    UPPER,
    each,
    from_lower,
    is_static,
    onto_lower,
    opaque,
    routine,
    square,
    stacked,
    swapped,
    tabulate,
    threads_for,
)
from retrograd.library.registry import implements, internal

_INDEFINITE = "Matrix is not positive definite"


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
    lower = tabulate(a.shape, a.dtype, lambda i, j: a[i, j] if j <= i else 0)
    routine("potrf", threads_for(n), UPPER, n, lower, max(n, 1), info)
    return lower, info[0] != 0


@internal
def _sandwiched(lower: Any, middle: Any, transposed: Any) -> Any:
    """`inv(L) @ middle.T @ inv(L).T`, for L the factor or its transpose."""
    # As Fortran sees it, the factor is upper triangular: its own LU, with no exchanges.
    pivots = tabulate((len(lower),), np.int32, lambda k: k + 1)
    matrix = lower.T if transposed else lower
    half = solved(matrix, middle, lower, pivots, not transposed)
    return solved(matrix, half.T, lower, pivots, not transposed)


@internal
def _lower_half(a: Any) -> Any:
    return tabulate(a.shape, a.dtype, lambda i, j: a[i, j] / (1 + (i == j)) if j <= i else 0)


@internal
def _jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    lower = results[0]
    return (lower @ _lower_half(_sandwiched(lower, from_lower(tangents[0]), False)),)


@internal
def _vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    lower, g = results[0], seeds[0]
    g = tabulate(g.shape, g.dtype, lambda i, j: g[i, j] if j <= i else 0)
    return (onto_lower(_sandwiched(lower, _lower_half(lower.T @ g), True)),)
