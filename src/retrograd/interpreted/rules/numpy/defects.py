"""The eigenpairs of a defective matrix, whose vectors are no basis to expand a change in.

A simple eigenpair has its own equations. Equal values share the slope of their mean. A change that
splits a Jordan block does so infinitely fast, and its slope is NaN.
"""

from typing import Any

import numpy as np
import scipy

from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.elementwise import is_complex, times
from retrograd.interpreted.graph import plain
from retrograd.interpreted.rules.equations import order, with_value
from retrograd.library.complexes.eigen import ties


def defective_pairs(a: Any, values: Any, vectors: Any) -> tuple[Any, Any]:
    """The plain eigenpairs of a matrix or a stack, with derivatives. The lengths may drift."""
    if a.ndim > 2:
        w, v = zip(*map(defective_pairs, a, values, vectors), strict=True)
        return asarray(w), asarray(v)
    pairs = [
        (_shared(a, value, values[~tied]), vector) if tied.sum() > 1 else _simple(a, value, vector)
        for value, vector, tied in zip(values, vectors.T, ties(values), strict=True)
    ]
    return asarray([w for w, _ in pairs]), asarray([v for _, v in pairs]).T


def _simple(a: Any, value: Any, vector: Any) -> tuple[Any, Any]:
    """As in `equations.corrected`. The last equation keeps the change at right angles to it."""
    shifted, column = plain(a) - value * np.eye(len(a), dtype=value.dtype), vector[:, None]
    inverse = np.linalg.inv(np.block([[shifted, -column], [column.T.conj(), 0 * value]]))
    w, v = value, vector
    for _ in range(order()):
        step = inverse[:, :-1] @ with_value(np.zeros_like(vector), a @ v - w * v)
        w, v = w - step[-1], v - step[:-1]
    return w, v


def _shared(a: Any, value: Any, others: Any) -> Any:
    """The mean's slope is a constant here, so under a second derivative it is all NaN."""
    matrix = plain(a)
    onto = _projector(matrix, value, np.min(abs(others - value), initial=np.inf) / 2)
    nilpotent = (matrix - value * np.eye(len(a))) @ onto
    links = abs(nilpotent) > 64 * np.finfo(matrix.dtype).eps * abs(matrix).max()
    splits = links @ np.isfinite(scipy.sparse.csgraph.shortest_path(links))  # its powers' pattern
    slopes = np.where(splits | (order() > 1), np.nan, onto / np.trace(onto)).T
    slopes = (slopes if is_complex(value) else slopes.real).astype(value.dtype)
    with np.errstate(invalid="ignore"):
        return with_value(value, times(with_value(np.zeros_like(matrix), a), slopes).sum())


def _projector(a: Any, centre: Any, radius: Any) -> Any:
    """Onto the invariant space of the eigenvalues in this disc, along that of the others."""
    t, z, n = scipy.linalg.schur(a, "complex", sort=lambda w: abs(w - centre) < radius)
    coupling = scipy.linalg.solve_sylvester(t[:n, :n], -t[n:, n:], t[:n, n:])
    return z[:, :n] @ np.hstack([np.eye(n), coupling]) @ z.T.conj()
