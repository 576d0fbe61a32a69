"""`svd` and `svdvals`.

The rules treat the two sides alike. On each, the first `min(m, n)` vectors turn into one another
and, on a longer side, out of their span. Any further vectors follow with no turn of their own.
"""

from typing import Any

import numpy as np

from retrograd.library.linalg.jacobi import jacobi_svd
from retrograd.library.linalg.spectra import (
    UNDIFFERENTIATED,
    over_gap,
    over_mean,
    separate,
    spacing,
    value_tangents,
)
from retrograd.library.linalg.tools import (
    NO,
    each,
    leading,
    matrices,
    named,
    opaque,
    require_workspace,
    routine,
    stacked,
    swapped,
    tabulate,
    threads_for,
    workspace,
)
from retrograd.library.primitives import is_static
from retrograd.library.registry import implements, internal

SVDResult: Any = type(np.linalg.svd(np.ones((1, 1))))
ALL, SOME = ord("A"), ord("S")


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    if compute_uv:
        return named(SVDResult, svd_from(UNDIFFERENTIATED, a, full_matrices))
    a = matrices(a)
    m, n = a.shape[-2:]
    shapes = ((min(m, n),),)
    return stacked(lambda matrix: _checked(matrix, False, False)[1:2], (a,), (2,), shapes)[0]


@internal
def svd_from(state: Any, a: Any, full: Any) -> Any:
    """`state` is the last four operands of each decomposition; see Note [Repeated values]."""
    a = matrices(a)
    m, n = a.shape[-2:]
    k = min(m, n)
    shapes = (m, m if full else k), (k,), (n if full else k, n)
    return stacked(lambda matrix: _checked(matrix, full, True, state), (a,), (2,), shapes)


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return np.linalg.svd(x, compute_uv=False)


@internal
def _checked(a: Any, full: Any, with_vectors: Any, state: Any = UNDIFFERENTIATED) -> Any:
    m, n = a.shape
    if is_static(n) and not is_static(m) and 2 <= n <= 3 and m == n:
        u, s, vt, failed = singular_triple(leading(a, 0, n), full, with_vectors, state)
    else:
        require_workspace(4 * (min(m, n) + 1) ** 2 + max(m, n))
        u, s, vt, failed = singular_triple(a, full, with_vectors, state)
    if failed:
        raise np.linalg.LinAlgError("SVD did not converge")
    return u, s, vt


@internal
def singular_triple(a: Any, full: Any, with_vectors: Any, state: Any = UNDIFFERENTIATED) -> Any:
    args = a, full, with_vectors, *state
    s, u, vt, failed = opaque(_decompose, args, 1, _jvp, _vjp, values=True)
    return u, s, vt, failed


@internal
def _decompose(
    a: Any, full: Any, with_vectors: Any, derivatives: Any, scale: Any, gaps: Any, limit: Any
) -> Any:
    m, n = a.shape
    if is_static(m, n) and m == n and 2 <= n <= 3:
        u, s, vt = jacobi_svd(a)
        failed = not np.isfinite(s[0])
    else:
        u, s, vt, failed = _by_lapack(swapped(a), full, with_vectors or derivatives > 0)
    separate(s, -1, scale, gaps)
    return s, u, vt, failed


@internal
def _by_lapack(a: Any, full: Any, with_vectors: Any) -> Any:
    """`a` is laid out for Fortran, and is used up."""
    (n, m), k = a.shape, min(a.shape)
    job = NO if not with_vectors else ALL if full else SOME
    left, right = (0, 0) if not with_vectors else (m, n) if full else (k, k)
    s, ut, v = np.empty(k, a.dtype), np.empty((left, m), a.dtype), np.empty((n, right), a.dtype)
    if k == 0:
        u = tabulate((m, left), a.dtype, lambda i, j: i == j)
        return u, s, tabulate((right, n), a.dtype, lambda i, j: i == j), False
    failed = False
    for row in a:  # LAPACK may never return from an infinity
        for element in row:
            failed |= not np.isfinite(element)
    if not failed:
        problem = job, m, n, a, m, s, ut, m, v, max(right, 1)
        floats, integers = np.empty(1, a.dtype), np.empty(8 * k, np.int32)
        info = np.empty(1, np.int32)
        routine("gesdd", 0, *problem, floats, -1, integers, info)
        floats, threads = workspace(floats), max(threads_for(k), int(m * n > 1000))
        routine("gesdd", threads, *problem, floats, len(floats), integers, info)
        failed = info[0] != 0
    return swapped(ut), s, swapped(v), failed


@internal
def _jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    (s, u, vt, _), (da,) = results, tangents
    u1, v1 = leading(u, 1, len(s)), leading(vt.T, 1, len(s))
    moved, spaced = da @ v1, spacing(s, args)
    p = u1.T @ moved
    du = _side_tangent(u, s, _turn(p, spaced), moved, spaced)
    dv = _side_tangent(vt.T, s, _turn(p.T, spaced), da.T @ u1, spaced)
    return value_tangents(p, spaced), du, swapped(dv)


@internal
def _turn(p: Any, spaced: Any) -> Any:
    def rate(i: Any, j: Any) -> Any:
        stretch = over_gap((p[i, j] + p[j, i]) / 2, spaced, i, j)
        return stretch + over_mean((p[i, j] - p[j, i]) / 4, spaced, i, j)

    return tabulate(p.shape, p.dtype, rate)


@internal
def _side_tangent(u: Any, s: Any, turn: Any, moved: Any, spaced: Any) -> Any:
    k = len(s)
    u1 = leading(u, 1, k)
    inside = u1 @ turn
    if len(u) == k:
        return inside
    outside = _outside(u1, moved, spaced)
    rest = u1 @ (outside.T @ u[:, k:])
    return tabulate(
        u.shape, u.dtype, lambda i, j: inside[i, j] + outside[i, j] if j < k else -rest[i, j - k]
    )


@internal
def _outside(u1: Any, x: Any, spaced: Any) -> Any:
    """The part of each column that is outside the span of `u1`, over its singular value."""
    within = u1 @ (u1.T @ x)
    return tabulate(x.shape, x.dtype, lambda i, j: over_mean(x[i, j] - within[i, j], spaced, j, j))


@internal
def _vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    (s, u, vt, _), (gs, gu, gvt) = results, seeds
    k, spaced = len(s), spacing(s, args)
    u1, v1 = leading(u, 1, k), leading(vt.T, 1, k)
    ku, kv = u1.T @ leading(gu, 1, k), v1.T @ leading(gvt.T, 1, k)

    def inner(i: Any, j: Any) -> Any:
        left, right = (ku[i, j] - ku[j, i]) / 2, (kv[i, j] - kv[j, i]) / 2
        if i == j:
            return gs[i]
        return over_gap(left + right, spaced, i, j) + over_mean((left - right) / 2, spaced, i, j)

    ga = u1 @ tabulate(ku.shape, ku.dtype, inner) @ v1.T
    if len(u) > k:
        _add(ga, _side_gradient(u, s, gu, spaced) @ v1.T)
    if vt.shape[1] > k:
        _add(ga, u1 @ _side_gradient(vt.T, s, gvt.T, spaced).T)
    return (ga,)


@internal
def _side_gradient(u: Any, s: Any, g: Any, spaced: Any) -> Any:
    k = len(s)
    u1 = leading(u, 1, k)
    rest = u[:, k:] @ (g[:, k:].T @ u1)
    return _outside(u1, tabulate(u1.shape, u.dtype, lambda i, j: g[i, j] - rest[i, j]), spaced)


@internal
def _add(total: Any, term: Any) -> None:
    for i in each(len(total)):
        for j in each(total.shape[1]):
            total[i, j] += term[i, j]
