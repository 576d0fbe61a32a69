"""Polynomials, at the points where NumPy's own source would lose a derivative."""

from typing import Any

import numpy as np
from numpy.polynomial import polyutils

from retrograd.interpreted.calls import compiled_or_refused
from retrograd.interpreted.conversions import asarray, values_of
from retrograd.interpreted.elementwise import times
from retrograd.interpreted.graph import plain
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import order, with_value
from retrograd.library.complexes.characteristic import are_near


@rule(np.poly1d)
def _poly1d(c_or_r: Any, r: bool = False, variable: Any = None) -> Any:
    if (
        r
        or isinstance(c_or_r, np.poly1d)
        or (p := asarray(c_or_r)).ndim != 1
        or np.any(plain(p)[:1])
    ):
        return NotImplemented
    made: Any = np.poly1d(plain(p).copy(), r, variable)
    first = len(p) - len(made.coeffs)
    made._coeffs = without_zeros(p[first:], p[:first])
    return made


@rule(polyutils.trimseq)
def _trimmed(seq: Any) -> Any:
    last = len(polyutils.trimseq(values_of(seq)))
    return without_zeros(asarray(seq[:last]), asarray(seq[last:])) if last < len(seq) else seq


def without_zeros(kept: Any, dropped: Any) -> Any:
    """A zero that is dropped would change the degree by moving, so the slope by it is NaN."""
    with np.errstate(invalid="ignore"):
        return kept - times(dropped, np.full(dropped.shape, np.nan, dropped.dtype)).sum()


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
