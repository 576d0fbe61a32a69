"""`np.polynomial`'s functions: coefficients in a basis of polynomials, the lowest degree first."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from retrograd.library.complex_forms import generic
from retrograd.library.constants import from_constants
from retrograd.library.numpy.polynomials import fitted
from retrograd.library.primitives import instance_of, known
from retrograd.library.registry import internal

_VALUES: dict[type, Any] = {}  # by the class of series


def _basis(module: ModuleType, cls: Any, prefix: str, following: Any) -> None:
    """`following` gives the polynomial of degree `n + 1` from those of `n` and `n - 1`."""
    internal(following)
    usual = tuple(map(float, cls.domain))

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

    @internal
    @generic(getattr(module, f"{prefix}vander"))
    def vander(x: Any, deg: int) -> Any:
        x = np.atleast_1d(x) * 1.0
        table = np.zeros((deg + 1, *x.shape), x.dtype)
        table[0] = 1
        for n in range(deg):
            table[n + 1] = following(n, x, table[n], table[n - 1])
        return np.moveaxis(table, 0, -1)

    @generic(getattr(module, f"{prefix}fit"))
    def fit(x: Any, y: Any, deg: int, *, w: Any = None) -> Any:
        return fitted(vander(x, deg), y, None, w)

    @generic(cls)
    def new(coef: Any, domain: Any = None, window: Any = None) -> Any:
        ends = (np.array(usual if each is None else each, float) for each in (domain, window))
        domain, window = ends
        return instance_of(cls, coef=np.atleast_1d(coef) * 1.0, domain=domain, window=window)

    _VALUES[cls] = getattr(module, f"{prefix}val")
    if module is not polynomial:
        from_constants(module, f"{prefix}gauss")


_basis(polynomial, polynomial.Polynomial, "poly", lambda n, x, p, q: x * p)
_basis(chebyshev, chebyshev.Chebyshev, "cheb", lambda n, x, p, q: (2 if n else 1) * x * p - q)
_basis(
    legendre, legendre.Legendre, "leg", lambda n, x, p, q: ((2 * n + 1) * x * p - n * q) / (n + 1)
)
_basis(hermite, hermite.Hermite, "herm", lambda n, x, p, q: 2 * (x * p - n * q))
_basis(hermite_e, hermite_e.HermiteE, "herme", lambda n, x, p, q: x * p - n * q)
_basis(
    laguerre, laguerre.Laguerre, "lag", lambda n, x, p, q: ((2 * n + 1 - x) * p - n * q) / (n + 1)
)


@generic(polynomial.Polynomial.__call__)
def _value_of_series(series: Any, arg: Any) -> Any:
    (low, high), (start, end) = series.domain, series.window
    x = (high * start - low * end) / (high - low) + (end - start) / (high - low) * np.asarray(arg)
    return known(_VALUES.__getitem__, type(series))(x, series.coef)


@generic(polynomial.polyder)
def polyder(c: Any, m: int = 1) -> Any:
    c = np.atleast_1d(c) * 1.0
    if m < 0:
        raise ValueError("The order of derivation must be non-negative")
    if m >= len(c):
        return 0 * c[:1]
    for _ in range(m):
        c = (c[1:].T * np.arange(1, len(c)).astype(c.real.dtype)).T.copy()
    return c
