"""Polynomials, at the points where NumPy's own source would lose a derivative."""

from typing import Any

import numpy as np

from retrograd.interpreted.calls import compiled_or_refused
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.elementwise import times
from retrograd.interpreted.graph import plain
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import order, with_value
from retrograd.library.complexes.characteristic import are_near


@rule(np.poly1d)
def _poly1d(c_or_r: Any, r: bool = False, variable: Any = None) -> Any:
    """A leading zero would change the degree by moving, so the slope by it is NaN."""
    if (
        r
        or isinstance(c_or_r, np.poly1d)
        or (p := asarray(c_or_r)).ndim != 1
        or np.any(plain(p)[:1])
    ):
        return NotImplemented
    made: Any = np.poly1d(plain(p).copy(), r, variable)
    first = len(p) - len(made.coeffs)
    with np.errstate(invalid="ignore"):
        made._coeffs = p[first:] - times(p[:first], np.full(first, np.nan, p.dtype)).sum()
    return made


@rule(np.roots)
def _roots(p: Any) -> Any:
    """NumPy drops the zeros at both ends. The roots move with them, by Newton's steps."""
    if isinstance(p, np.poly1d):
        p = p.coeffs
    if (p := asarray(p)).ndim != 1 or not p.size or np.all(plain(p)[[0, -1]]):
        return NotImplemented
    found = roots = np.roots(plain(p))
    with np.errstate(all="ignore"):
        rates = 1 / np.polyval(np.polyder(plain(p)), roots)
        for _ in range(order()):
            error = np.zeros_like(roots)
            for coefficient in p:
                error = error * found + coefficient
            found = found - times(with_value(np.zeros_like(roots), error), rates)
    return found


@rule(np.poly)
def _poly(seq_of_zeros: Any) -> Any:
    if (a := asarray(seq_of_zeros)).ndim != 2 or not are_near(np.linalg.eig(plain(a))[1]):
        return NotImplemented
    return compiled_or_refused(np.poly, a)
