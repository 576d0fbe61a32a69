"""Banded systems and Sylvester's equation. Each rule solves an equation of the same form."""

from typing import Any

import numpy as np

from retrograd.library.linalg.tools import (
    NO,
    YES,
    opaque,
    require_workspace,
    routine,
    swapped,
    tabulate,
    threads_for,
)
from retrograd.library.registry import internal

_WORK_FOR_A_ROW = 66  # elements, which let LAPACK work in blocks


@internal
def banded(bands: Any, b: Any, below: int, above: int) -> Any:
    """The solution for the matrix whose element `[i, j]` is `bands[above + i - j, j]`."""
    require_workspace(b.size + 2 * bands.size)
    x, singular = _banded(bands, b, int(below), int(above))
    if singular:
        raise np.linalg.LinAlgError("singular matrix")
    return x


@internal
def _banded(bands: Any, b: Any, below: int, above: int) -> Any:
    return opaque(_by_gbsv, (bands, b, below, above), 2, _banded_jvp, _banded_vjp)


@internal
def _by_gbsv(bands: Any, b: Any, below: int, above: int) -> Any:
    (n, count), x, info = b.shape, swapped(b), np.empty(1, np.int32)
    height = len(bands) + below  # with room for what pivoting fills in
    work = tabulate((n, height), b.dtype, lambda j, k: bands[k - below, j] if k >= below else 0)
    routine(
        "gbsv", 0, n, below, above, count, work, height, np.empty(n, np.int32), x, max(n, 1), info
    )
    return swapped(x), info[0] != 0


@internal
def _columns_of_band(offset: int, n: int) -> Any:
    return range(max(-offset, 0), min(n - offset, n))


@internal
def _banded_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    (bands, _, below, above), x, rest = args, results[0], tangents[1].copy()
    for k in range(len(bands) if active[0] else 0):
        for j in _columns_of_band(k - above, len(x)):
            for c in range(x.shape[1]):
                rest[j + k - above, c] -= tangents[0][k, j] * x[j, c]
    return _banded(bands, rest, below, above)[:1]


@internal
def _banded_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    (bands, _, below, above), x = args, results[0]
    transposed, found = np.zeros(bands.shape, x.dtype), np.zeros(bands.shape, x.dtype)
    for k in range(len(bands)):
        for j in _columns_of_band(k - above, len(x)):
            transposed[len(bands) - 1 - k, j + k - above] = bands[k, j]
    gb = _banded(transposed, seeds[0], above, below)[0]
    for k in range(len(bands) if active[0] else 0):
        for j in _columns_of_band(k - above, len(x)):
            for c in range(x.shape[1]):
                found[k, j] -= gb[j + k - above, c] * x[j, c]
    return found, gb


@internal
def sylvester(a: Any, b: Any, q: Any) -> Any:
    """The `x` for which `a @ x + x @ b == q`."""
    x, failed = _sylvester(a, b, q)
    if failed:
        raise np.linalg.LinAlgError("Schur form not found")
    return x


@internal
def _sylvester(a: Any, b: Any, q: Any) -> Any:
    return opaque(_by_schur, (a, b, q), 3, _sylvester_jvp, _sylvester_vjp)


@internal
def _schur(a: Any) -> Any:
    """The Schur form and its basis, both as Fortran lays them out, and whether it failed."""
    n, form, info = len(a), swapped(a), np.empty(1, np.int32)
    basis, values, unused = (
        np.empty((n, n), a.dtype),
        np.empty((2, n), a.dtype),
        np.empty(1, np.int32),
    )
    work, step = np.empty(_WORK_FOR_A_ROW * max(n, 1), a.dtype), max(n, 1)
    outputs = unused, values[0], values[1], basis, step, work, len(work), unused, info
    routine("gees", threads_for(n), YES, NO, 0, n, form, step, *outputs)
    return form, basis, info[0] != 0


@internal
def _by_schur(a: Any, b: Any, q: Any) -> Any:
    (m, n), (s, u, failed), (t, v, also_failed) = q.shape, _schur(a), _schur(b)
    y, scale, info = swapped(u @ q @ v.T), np.empty(1, q.dtype), np.empty(1, np.int32)
    routine("trsyl", 0, NO, NO, 1, m, n, s, max(m, 1), t, max(n, 1), y, max(m, 1), scale, info)
    return u.T @ y.T @ v / scale[0], failed or also_failed


@internal
def _sylvester_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    (a, b, _), x, (da, db, dq) = args, results[0], tangents
    return _sylvester(a, b, dq - da @ x - x @ db)[:1]


@internal
def _sylvester_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    (a, b, _), x = args, results[0]
    gq = _sylvester(a.T, b.T, seeds[0])[0]
    return -gq @ x.T, -x.T @ gq, gq
