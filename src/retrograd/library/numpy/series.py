"""`np.polynomial`'s functions: coefficients in a basis of polynomials, the lowest degree first."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from retrograd.library.complex_forms import generic
from retrograd.library.constants import from_constants
from retrograd.library.registry import internal


def _basis(module: ModuleType, prefix: str, following: Any) -> None:
    """`following` gives the polynomial of degree `n + 1` from those of `n` and `n - 1`."""
    internal(following)

    @generic(getattr(module, f"{prefix}val"))
    def value(x: Any, c: Any) -> Any:
        x, c = np.asarray(x) * 1.0, np.atleast_1d(c)
        c = c[(..., *(None,) * np.ndim(x))]
        earlier, current = np.zeros_like(x)[()], np.ones_like(x)[()]
        total = c[0] * current
        for n in range(1, len(c)):
            earlier, current = current, following(n - 1, x, current, earlier)
            total = total + c[n] * current
        return total

    @generic(getattr(module, f"{prefix}vander"))
    def vander(x: Any, deg: int) -> Any:
        x = np.atleast_1d(x) * 1.0
        table = np.zeros((deg + 1, *x.shape), x.dtype)
        table[0] = 1
        for n in range(deg):
            table[n + 1] = following(n, x, table[n], table[n - 1])
        return np.moveaxis(table, 0, -1)

    if module is not polynomial:
        from_constants(module, f"{prefix}gauss")


_basis(polynomial, "poly", lambda n, x, p, q: x * p)
_basis(chebyshev, "cheb", lambda n, x, p, q: (2 if n else 1) * x * p - q)
_basis(legendre, "leg", lambda n, x, p, q: ((2 * n + 1) * x * p - n * q) / (n + 1))
_basis(hermite, "herm", lambda n, x, p, q: 2 * (x * p - n * q))
_basis(hermite_e, "herme", lambda n, x, p, q: x * p - n * q)
_basis(laguerre, "lag", lambda n, x, p, q: ((2 * n + 1 - x) * p - n * q) / (n + 1))
