"""`solve`, `inv`, `det` and `slogdet`. Their rules use the LU factors of the forward sweep."""

from typing import Any

import numpy as np

from retrograd.library.linalg.elimination import expansion, substitute, triangulate
from retrograd.library.linalg.gemm import product
from retrograd.library.linalg.svd import singular_triple
from retrograd.library.linalg.tools import (
    NO,
    TRANSPOSED,
    each,
    floating,
    identity,
    leading,
    named,
    opaque,
    require_workspace,
    routine,
    square,
    stacked,
    swapped,
    tabulate,
    threads_for,
)
from retrograd.library.primitives import absorb, is_static
from retrograd.library.registry import implements, internal

_MOST_BY_LOOPS = 2000  # multiplications; LAPACK takes that long to pack them
_LEAST_INSPECTED = 32  # rows of a matrix that may be triangular
_SlogdetResult: Any = type(np.linalg.slogdet(np.ones((1, 1))))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = floating(a, b)
    a = square(a)
    if b.ndim == 0:
        raise ValueError("solve: the right-hand side must have at least one dimension")
    columns = b[:, None] if b.ndim == 1 else b
    n = a.shape[-1]
    if columns.shape[-2] != n:
        raise ValueError(f"solve: shapes {a.shape} and {b.shape} differ in their core dimension")
    if is_static(columns.shape[-2]):
        n = columns.shape[-2]
    operands = leading(leading(a, -1, n), -2, n), leading(columns, -2, n)
    (x,) = stacked(_solve, operands, (2, 2), ((n, columns.shape[-1]),))
    return x[..., 0].copy() if b.ndim == 1 else x


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    a = square(a)
    return stacked(_inverse, (a,), (2,), (a.shape[-2:],))[0]


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return stacked(_determinant, (square(a),), (2,), ((),))[0]


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    return named(_SlogdetResult, stacked(_sign_and_log, (square(a),), (2,), ((), ())))


@internal
def _solve(a: Any, b: Any) -> Any:
    if is_static(len(a)):
        u, x = a.copy(), b.copy()
        triangulate(u, x)
        _require_regular(u)
        substitute(u, x)
        return (x,)
    require_workspace(b.shape[1])
    lu, pivots = opaque(_factors, (a,))
    _require_regular(lu)
    return (solved(a, b, lu, pivots, False, absorbing=False),)


@internal
def _require_regular(u: Any) -> None:
    for k in each(len(u)):
        if u[k, k] == 0:
            raise np.linalg.LinAlgError("Singular matrix")


@internal
def _inverse(a: Any) -> Any:
    return _solve(a, identity(len(a), a.dtype))


@internal
def _factors(a: Any) -> Any:
    n, lu = len(a), swapped(a)
    pivots = np.empty(n, np.int32)
    if n >= _LEAST_INSPECTED and _is_regular_triangle(a):
        for k in range(n):
            pivots[k], pivot = k + 1, lu[k, k]
            for i in range(k + 1, n):
                lu[k, i] /= pivot
    else:
        routine("getrf", threads_for(n), n, n, lu, max(n, 1), pivots, np.empty(1, np.int32))
    return lu, pivots


@internal
def _is_regular_triangle(a: Any) -> Any:
    """Such a matrix, as Cholesky's factor is, needs no elimination."""
    below = above = False
    for i in range(len(a)):
        for j in range(i):
            below |= a[i, j] != 0
            above |= a[j, i] != 0
        if (below and above) or a[i, i] == 0:
            return False
    return True


@internal
def solved(a: Any, b: Any, lu: Any, pivots: Any, flipped: Any, absorbing: Any = True) -> Any:
    """`solve(a, b)`, given LAPACK's factors of `a` or, if `flipped`, of its transpose.

    If `absorbing`, a column of zeros gives zeros whatever `a` holds, as it must for a derivative.
    """
    return opaque(_solved, (a, b, lu, pivots, flipped, absorbing), 2, _solved_jvp, _solved_vjp)[0]


@internal
def _solved(a: Any, b: Any, lu: Any, pivots: Any, flipped: Any, absorbing: Any) -> Any:
    (n, count), x = b.shape, _by_factors(lu, pivots, b, flipped)
    for j in range(count if absorbing else 0):
        zeros = 0
        while zeros < n and b[zeros, j] == 0:
            zeros += 1
        for i in range(n if zeros == n else 0):
            x[i, j] = 0
    return (x,)


@internal
def _by_factors(lu: Any, pivots: Any, b: Any, flipped: Any) -> Any:
    """The solution for the matrix that was factored or, if `flipped`, for its transpose."""
    n, count = b.shape
    if float(n) * n * count <= _MOST_BY_LOOPS:
        return _by_loops(lu, pivots, b, flipped)
    # Left to itself, it shares out several columns however short they are.
    x, threads = swapped(b), max(threads_for(n) if count > 1 else 0, 1)
    order, step, info = TRANSPOSED if flipped else NO, max(n, 1), np.empty(1, np.int32)
    routine("getrs", threads, order, n, count, lu, step, pivots, x, step, info)
    return swapped(x)


@internal
def _by_loops(lu: Any, pivots: Any, b: Any, flipped: Any) -> Any:
    """As Fortran wrote them, `lu[k, i]` is row `i` and column `k` of the factors."""
    n, x = len(b), tabulate(b.shape, b.dtype, lambda i, j: b[i, j])
    for k in range(0 if flipped else n):
        _exchange(x, k, pivots[k] - 1)
    for step in range(2 * n):  # down through one triangle, and up through the other
        down = step < n
        i = step if down else 2 * n - 1 - step
        for k in range(0 if down else i + 1, i if down else n):
            factor = lu[i, k] if flipped else lu[k, i]
            for j in range(x.shape[1]):
                x[i, j] -= factor * x[k, j]
        for j in range(x.shape[1] if down == flipped else 0):
            x[i, j] /= lu[i, i]
    for k in range(n if flipped else 0):
        _exchange(x, n - 1 - k, pivots[n - 1 - k] - 1)
    return x


@internal
def _exchange(x: Any, first: Any, second: Any) -> None:
    for j in range(x.shape[1] if first != second else 0):
        x[first, j], x[second, j] = x[second, j], x[first, j]


@internal
def _solved_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    (a, _, lu, pivots, flipped, _), (x,), (da, db) = args, results, tangents
    if not active[0]:
        return (solved(a, db, lu, pivots, flipped),)
    moved = product(da, x, True)
    rest = tabulate(x.shape, x.dtype, lambda i, j: db[i, j] - moved[i, j])
    return (solved(a, rest, lu, pivots, flipped),)


@internal
def _solved_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    (a, _, lu, pivots, flipped, _), (x,) = args, results
    gb = solved(a.T, seeds[0], lu, pivots, not flipped)
    return (product(-gb, x.T, True) if active[0] else np.empty((0, 0), x.dtype)), gb


@internal
def _determinant(a: Any) -> Any:
    if is_static(len(a)):
        return (expansion(a),)
    lu, pivots = opaque(_factors, (a,))
    return (_det(a, lu, pivots),)


@internal
def _sign_and_log(a: Any) -> Any:
    if is_static(len(a)):
        u = a.copy()
        odd = triangulate(u, np.empty((len(a), 0), a.dtype))
        return _sign(u, odd), _log_of_diagonal(u)
    lu, pivots = opaque(_factors, (a,))
    (log,) = opaque(_log_det, (a, lu, pivots), 1, _log_det_jvp, _log_det_vjp)
    return _sign(lu, _is_odd(pivots)), log


@internal
def _is_odd(pivots: Any) -> Any:
    exchanges = 0
    for k in range(len(pivots)):
        exchanges += pivots[k] != k + 1
    return exchanges % 2 == 1


@internal
def _sign(u: Any, odd: Any) -> Any:
    singular = False
    for k in each(len(u)):
        odd, singular = odd != (u[k, k] < 0), singular or u[k, k] == 0
    return u.dtype.type(0 if singular else -1 if odd else 1)


@internal
def _log_of_diagonal(u: Any) -> Any:
    total = u.dtype.type(0)
    for k in each(len(u)):
        total += np.log(abs(u[k, k]))
    return total


@internal
def _inverse_transpose(a: Any, lu: Any, pivots: Any) -> Any:
    return solved(a.T, identity(len(a), a.dtype), lu, pivots, True)


@internal
def _log_det(a: Any, lu: Any, pivots: Any) -> Any:
    return (_log_of_diagonal(lu),)


@internal
def _log_det_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    return (_paired(tangents[0], _inverse_transpose(*args)),)


@internal
def _log_det_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    return (_scaled(seeds[0], _inverse_transpose(*args)),)


@internal
def _det(a: Any, lu: Any, pivots: Any) -> Any:
    return opaque(_det_from_factors, (a, lu, pivots), 1, _det_jvp, _det_vjp)[0]


@internal
def _det_from_factors(a: Any, lu: Any, pivots: Any) -> Any:
    """By way of logarithms, as in NumPy, since a partial product may overflow."""
    return (_sign(lu, _is_odd(pivots)) * np.exp(_log_of_diagonal(lu)),)


@internal
def _det_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    return (_paired(tangents[0], _cofactors(*args)),)


@internal
def _det_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    return (_scaled(seeds[0], _cofactors(*args)),)


@internal
def _cofactors(a: Any, lu: Any, pivots: Any) -> Any:
    """The determinant's gradient. Its Hessian is symmetric, so one rule serves both modes."""
    return opaque(_cofactors_from_factors, (a, lu, pivots), 1, _curvature, _curvature)[0]


@internal
def _cofactors_from_factors(a: Any, lu: Any, pivots: Any) -> Any:
    (determinant,) = _det_from_factors(a, lu, pivots)
    if determinant != 0:
        return (_scaled(determinant, _inverse_transpose(a, lu, pivots)),)
    # A singular matrix has no inverse, but each of its singular values has the others' product.
    u, s, vt, sign = _oriented_triple(a)
    others = _products_of_others(s, -1)
    return (tabulate(u.shape, a.dtype, lambda i, j: sign * u[i, j] * others[j]) @ vt,)


@internal
def _curvature(args: Any, results: Any, directions: Any, active: Any) -> Any:
    """The formula with the inverse cancels as the matrix nears a singular one."""
    (a, lu, pivots), (cofactors,), (e,) = args, results, directions
    inverse = _inverse_transpose(a, lu, pivots)
    condition = np.max(np.abs(inverse), initial=0) * np.max(np.abs(a), initial=0)
    if condition < np.finfo(a.dtype).eps ** -0.375 or not np.all(np.isfinite(a)):
        turned = product(product(cofactors, e.T, True), inverse, True)
        return (_scaled(_paired(e, inverse), cofactors) - turned,)
    u, s, vt, sign = _oriented_triple(a)
    p, inner = u.T @ e @ vt.T, np.zeros(a.shape, a.dtype)
    for i in range(len(s)):
        others = _products_of_others(s, i)
        for j in range(len(s)):
            if j != i:
                inner[i, i] += sign * others[j] * p[j, j]
                inner[i, j] = -sign * others[j] * p[j, i]
    return (u @ inner @ vt,)


@internal
def _oriented_triple(a: Any) -> Any:
    """The singular value decomposition, and the determinant of its two rotations."""
    u, s, vt, _ = singular_triple(a, False, True)
    turn, exchanges = opaque(_factors, (u @ vt,))
    return u, s, vt, _sign(turn, _is_odd(exchanges))


@internal
def _products_of_others(s: Any, omitted: Any) -> Any:
    """For each value, the product of the rest, apart from the one at `omitted`."""
    n, others = len(s), np.ones(len(s), s.dtype)
    before = after = s.dtype.type(1)
    for k in range(n):
        others[k] *= before
        others[n - 1 - k] *= after
        before *= 1 if k == omitted else s[k]
        after *= 1 if n - 1 - k == omitted else s[n - 1 - k]
    return others


@internal
def _scaled(derivative: Any, slopes: Any) -> Any:
    return tabulate(slopes.shape, slopes.dtype, lambda i, j: absorb(derivative, slopes[i, j]))


@internal
def _paired(tangent: Any, slopes: Any) -> Any:
    total = slopes.dtype.type(0)
    for i in range(len(slopes)):
        for j in range(len(slopes)):
            total += absorb(tangent[i, j], slopes[i, j])
    return total
