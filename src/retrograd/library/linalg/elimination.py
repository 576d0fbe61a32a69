"""Determinants and solutions for static matrices, as straight code that needs no rules."""

from typing import Any

from retrograd.library.linalg.tools import each, minor
from retrograd.library.registry import internal


@internal
def expansion(a: Any) -> Any:
    """The determinant as a polynomial, whose derivatives hold at singular matrices too."""
    n = len(a)
    if n < 2:
        return a[0, 0] if n else a.dtype.type(1)
    if n == 2:
        return _block(a, 0, 0, 1)
    if n == 3:
        rest = a[0, 2] * _block(a, 1, 0, 1) - a[0, 1] * _block(a, 1, 0, 2)
        return a[0, 0] * _block(a, 1, 1, 2) + rest
    total = a.dtype.type(0)
    for i, j, p, q in ((0, 1, 2, 3), (0, 2, 3, 1), (0, 3, 1, 2)):
        total += _block(a, 0, i, j) * _block(a, 2, p, q) + _block(a, 0, p, q) * _block(a, 2, i, j)
    return total


@internal
def _block(a: Any, row: Any, i: Any, j: Any) -> Any:
    return minor(a[row, i], a[row, j], a[row + 1, i], a[row + 1, j])


@internal
def triangulate(u: Any, x: Any) -> Any:
    """Eliminate below the diagonal of `u`, with the same row operations on `x`.

    Gives whether the rows were exchanged an odd number of times.
    """
    n, odd = len(u), False
    for k in each(n):
        for i in each(k + 1, n):
            larger = abs(u[i, k]) > abs(u[k, k])
            odd = odd != larger
            _exchange_if(larger, u, k, i)
            _exchange_if(larger, x, k, i)
        for i in each(k + 1, n):
            factor = u[i, k] / u[k, k] if u[k, k] != 0 else 0
            for j in each(k + 1, n):
                u[i, j] = minor(u[i, j], factor, u[k, j], u.dtype.type(1))
            for j in each(x.shape[1]):
                x[i, j] -= factor * x[k, j]
    return odd


@internal
def _exchange_if(wanted: Any, a: Any, k: Any, i: Any) -> None:
    for j in each(a.shape[1]):
        upper, lower = a[k, j], a[i, j]
        a[k, j] = lower if wanted else upper
        a[i, j] = upper if wanted else lower


@internal
def substitute(u: Any, x: Any) -> None:
    """Solve in place by the upper triangle of `u`."""
    n = len(u)
    for k in each(n)[::-1]:
        for j in each(x.shape[1]):
            rest = x[k, j]
            for i in each(k + 1, n):
                rest -= u[k, i] * x[i, j]
            x[k, j] = rest / u[k, k]
