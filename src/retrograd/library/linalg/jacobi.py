"""Eigenvalues and singular values of static matrices, by plane rotations in registers."""

from typing import Any

import numpy as np

from retrograd.library.linalg.tools import each, identity, tabulate
from retrograd.library.registry import internal

_MOST_SWEEPS = 24  # they converge quadratically, usually in three or four


@internal
def jacobi_eigh(a: Any) -> Any:
    """Ascending values and their vectors. `a` is symmetric, and is used up."""
    n, eps, unit = len(a), np.finfo(a.dtype).eps, _normalise(a)
    v = identity(n, a.dtype)
    for _ in range(_MOST_SWEEPS):
        settled = True
        for p in each(n):
            for q in each(p + 1, n):
                first, second, between = a[p, p], a[q, q], a[p, q]
                if abs(between) > eps / 4 * max(min(abs(first), abs(second)), eps):
                    cosine, sine, tangent = _rotation(second - first, between)
                    _rotate(a, p, q, cosine, sine)
                    _rotate(v, p, q, cosine, sine)
                    a[p, p], a[q, q] = first - tangent * between, second + tangent * between
                    a[p, q] = a[q, p] = 0
                    for k in each(n):
                        a[p, k], a[q, k] = a[k, p], a[k, q]
                    settled = False
        if settled:
            break
    values = tabulate((n,), a.dtype, lambda k: a[k, k] * unit)
    _sort(values, 1, (v,))
    one = unit / unit  # or NaN, where no rotation was made because an element is not finite
    return values, tabulate((n, n), a.dtype, lambda i, j: v[i, j] * one)


@internal
def jacobi_svd(a: Any) -> Any:
    """Of a 2x2 or 3x3 matrix. Its columns are turned until they are orthogonal."""
    n, eps, b = len(a), np.finfo(a.dtype).eps, a.copy()
    unit, negligible, v = _normalise(b), eps * eps * eps, identity(n, a.dtype)
    for _ in range(_MOST_SWEEPS):
        settled = True
        for p in each(n):
            for q in each(p + 1, n):
                first, second, between = b[:, p] @ b[:, p], b[:, q] @ b[:, q], b[:, p] @ b[:, q]
                skewed = between * between > 4 * eps * eps * first * second
                if skewed and min(first, second) > negligible:
                    cosine, sine, _ = _rotation(second - first, between)
                    _rotate(b, p, q, cosine, sine)
                    _rotate(v, p, q, cosine, sine)
                    settled = False
        if settled:
            break
    lengths = tabulate((n,), a.dtype, lambda k: np.sqrt(b[:, k] @ b[:, k]))
    _sort(lengths, -1, (b, v))
    return _directions(b, lengths, negligible), lengths * unit, v.T.copy()


@internal
def _normalise(a: Any) -> Any:
    """Scale to a greatest element of 1, so that no square overflows. Gives what undoes it."""
    unit = a.dtype.type(0)
    for i in each(len(a)):
        for j in each(len(a)):
            unit = np.maximum(unit, abs(a[i, j]))
    unit = 1 if unit == 0 else unit
    for i in each(len(a)):
        for j in each(len(a)):
            a[i, j] /= unit
    return unit


@internal
def _rotation(spread: Any, between: Any) -> Any:
    """The smaller turn that zeroes the element `between` two diagonal ones that `spread` apart."""
    rise = between * np.copysign(2, spread)
    run = abs(spread) + np.sqrt(spread * spread + rise * rise)
    scale = 1 / np.sqrt(run * run + rise * rise)
    return run * scale, rise * scale, rise / run


@internal
def _rotate(a: Any, p: Any, q: Any, cosine: Any, sine: Any) -> None:
    for k in each(len(a)):
        x, y = a[k, p], a[k, q]
        a[k, p], a[k, q] = cosine * x - sine * y, sine * x + cosine * y


@internal
def _sort(values: Any, direction: Any, matrices: Any) -> None:
    """Each of `matrices` has its columns moved with the values."""
    for p in each(len(values)):
        for q in each(p + 1, len(values)):
            x, y = values[p], values[q]
            swap = direction * y < direction * x
            values[p], values[q] = (y, x) if swap else (x, y)
            for a in matrices:
                for k in each(len(a)):
                    x, y = a[k, p], a[k, q]
                    a[k, p], a[k, q] = (y, x) if swap else (x, y)


@internal
def _directions(b: Any, lengths: Any, negligible: Any) -> Any:
    """Orthonormal columns along those of `b`, made up where those vanish."""
    u = identity(len(b), b.dtype)
    if lengths[0] != 0:
        u[:, 0] = b[:, 0] / lengths[0]
    if len(b) == 2:
        last = np.array((-u[1, 0], u[0, 0]))
    else:
        second = b[:, 1].copy()
        if lengths[1] * lengths[1] <= negligible:
            x, y, z = u[:, 0]
            zero = b.dtype.type(0)
            second[0], second[1], second[2] = (-y, x, zero) if abs(x) > abs(z) else (zero, -z, y)
        u[:, 1] = second / np.sqrt(second @ second)
        last = np.cross(u[:, 0], u[:, 1])
    u[:, -1] = last * b.dtype.type(-1 if last @ b[:, -1] < 0 else 1)
    return u
