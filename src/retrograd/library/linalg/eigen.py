"""`eigh` and `eigvalsh`. Like NumPy's they read one triangle, so the other has no derivative."""

from typing import Any

import numpy as np

from retrograd.library.linalg.jacobi import jacobi_eigh
from retrograd.library.linalg.spectra import (
    UNDIFFERENTIATED,
    over_gap,
    separate,
    spacing,
    value_tangents,
)
from retrograd.library.linalg.tools import (
    LOWER,
    NO,
    UPPER,
    YES,
    from_lower,
    named,
    onto_lower,
    opaque,
    require_workspace,
    routine,
    square,
    stacked,
    swapped,
    tabulate,
    threads_for,
    workspace,
)
from retrograd.library.primitives import is_static
from retrograd.library.registry import implements, internal

EighResult: Any = type(np.linalg.eigh(np.ones((1, 1))))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> Any:
    return named(EighResult, eigh_from(UNDIFFERENTIATED, a, UPLO))


@internal
def eigh_from(state: Any, a: Any, UPLO: Any) -> Any:
    """`state` is the last four operands of each decomposition; see Note [Repeated values]."""
    upper, a = is_upper(UPLO), square(a)
    n = a.shape[-1]
    shapes = (n,), (n, n)
    return stacked(lambda matrix: _eigenpairs(matrix, upper, True, state), (a,), (2,), shapes)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    upper, a = is_upper(UPLO), square(a)
    shapes = (a.shape[-1:],)
    return stacked(lambda matrix: _eigenpairs(matrix, upper, False)[:1], (a,), (2,), shapes)[0]


@internal
def is_upper(letter: Any) -> Any:
    if letter not in ("L", "U", "l", "u"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return letter in ("U", "u")


@internal
def _eigenpairs(a: Any, upper: Any, with_vectors: Any, state: Any = UNDIFFERENTIATED) -> Any:
    require_workspace(2 * (len(a) + 2) ** 2)
    args = a.T if upper else a, upper, with_vectors, *state
    values, vectors, failed = opaque(_decompose, args, 1, _jvp, _vjp, values=True)
    if failed:
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    return values, vectors


@internal
def _decompose(
    a: Any, upper: Any, with_vectors: Any, derivatives: Any, scale: Any, gaps: Any, limit: Any
) -> Any:
    """Of the lower triangle. With `upper`, LAPACK is given the caller's own layout."""
    if is_static(len(a)):
        (values, vectors), failed = jacobi_eigh(from_lower(a)), False
    else:
        matrix = swapped(a.T if upper else a)
        values, vectors, failed = _by_lapack(matrix, upper, with_vectors or derivatives > 0)
    separate(values, 1, scale, gaps)
    return values, vectors, failed


@internal
def _by_lapack(a: Any, upper: Any, with_vectors: Any) -> Any:
    n, values, info = len(a), np.empty(len(a), a.dtype), np.empty(1, np.int32)
    problem = YES if with_vectors else NO, UPPER if upper else LOWER, n, a, max(n, 1), values
    floats, integers = np.empty(1, a.dtype), np.empty(1, np.int32)
    routine("syevd", 0, *problem, floats, -1, integers, -1, info)
    floats, integers = workspace(floats), workspace(integers)
    routine("syevd", threads_for(n), *problem, floats, len(floats), integers, len(integers), info)
    return values, swapped(a), info[0] != 0


@internal
def _jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    w, v, _ = results
    p, spaced = v.T @ from_lower(tangents[0]) @ v, spacing(w, args)
    turn = tabulate(p.shape, p.dtype, lambda i, j: over_gap(p[i, j], spaced, i, j))
    return value_tangents(p, spaced), v @ turn


@internal
def _vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    (w, v, _), (gw, gv) = results, seeds
    k, spaced = v.T @ gv, spacing(w, args)

    def inner(i: Any, j: Any) -> Any:
        return gw[i] if i == j else over_gap((k[i, j] - k[j, i]) / 2, spaced, i, j)

    return (onto_lower(v @ tabulate(k.shape, k.dtype, inner) @ v.T),)
