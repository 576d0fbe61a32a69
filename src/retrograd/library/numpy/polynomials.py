"""Polynomials as arrays of coefficients, the highest power first."""

import math
from typing import Any

import numpy as np

from retrograd.library.complex_forms import generic
from retrograd.library.primitives import absorb, instance_of
from retrograd.library.registry import implements, internal


@generic(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    powers = np.ones((len(x), len(x) if N is None else N), np.result_type(x, int))
    for k in range(1, powers.shape[1]):
        powers[:, k] = powers[:, k - 1] * x
    return powers if increasing else powers[:, ::-1].copy()


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: int, rcond: Any = None, *, w: Any = None) -> Any:
    if deg < 0:
        raise ValueError("expected deg >= 0")
    return fitted(np.vander(np.asarray(x) + 0.0, deg + 1), y, rcond, w)


@internal
def fitted(basis: Any, y: Any, rcond: Any, w: Any) -> Any:
    """The weights of the columns, by least squares."""
    y = np.asarray(y) + 0.0
    if len(basis) == 0 or len(basis) != len(y):
        raise ValueError("expected x and y of the same length, not empty")
    if w is not None:
        basis, y = basis * np.asarray(w)[:, None], (y.T * w).T
    scales = np.sqrt(np.sum(np.abs(basis) ** 2, 0))
    cutoff = len(y) * np.finfo(basis.dtype).eps if rcond is None else rcond
    return (np.linalg.lstsq(basis / scales, y, cutoff)[0].T / scales).T


@generic(np.polyder)
def polyder(p: Any, m: int = 1) -> Any:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = np.asarray(p) * np.int64(1)
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@generic(np.polyint)
def polyint(p: Any) -> Any:
    return np.append(np.asarray(p) / np.arange(len(p), 0, -1), 0)


@internal
def _padded(p: Any, other: Any) -> Any:
    return np.pad(np.atleast_1d(p), (max(np.size(other) - np.size(p), 0), 0))


@generic(np.polyadd)
def polyadd(a1: Any, a2: Any) -> Any:
    return _padded(a1, a2) + _padded(a2, a1)


@generic(np.polysub)
def polysub(a1: Any, a2: Any) -> Any:
    return _padded(a1, a2) - _padded(a2, a1)


@generic(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    return np.convolve(_from_leading(a1), _from_leading(a2))


@internal
def _from_leading(p: Any) -> Any:
    """From the first coefficient that is not zero, or else the last.

    A zero that is dropped would change the degree by moving, so the slope by it is NaN.
    """
    p = np.atleast_1d(p)
    first = min(len(p) - len(np.trim_zeros(p, "f")), len(p) - 1)
    kept = p[first:].copy()
    if p.dtype.kind in ("f", "c"):
        nan = p.real.dtype.type(math.nan)
        for zero in p[:first]:
            kept -= absorb(zero.real, nan) + absorb(zero.imag, nan)
    return kept


@generic(np.roots)
def roots(p: Any) -> Any:
    """They are complex, even where NumPy's are real."""
    p = _from_leading(p) * 1.0
    companion = np.eye(len(p) - 1, k=-1, dtype=p.dtype)
    companion[:1] = -p[1:] / p[0]
    return np.linalg.eigvals(companion)


@generic(np.poly1d)
def poly1d(c_or_r: Any) -> Any:
    """It keeps leading zeros, since the value has a derivative by them."""
    return instance_of(np.poly1d, _coeffs=np.atleast_1d(c_or_r))


@generic(np.poly1d.__call__)
def _value(p: Any, val: Any) -> Any:
    return np.polyval(p._coeffs, val)


@implements(np.poly1d.deriv)
def deriv(p: Any, m: int = 1) -> Any:
    return np.poly1d(np.polyder(p._coeffs, m))


@implements(np.poly1d.integ)
def integ(p: Any) -> Any:
    return np.poly1d(np.polyint(p._coeffs))
