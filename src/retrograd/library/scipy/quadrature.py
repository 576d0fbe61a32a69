"""The integrals of samples in `scipy.integrate`."""

from typing import Any

import numpy as np
from scipy import integrate

from retrograd.language.errors import Unsupported
from retrograd.library.complex_forms import generic
from retrograd.library.registry import internal


@internal
def _steps(y: Any, x: Any, dx: Any, axis: int) -> Any:
    """The samples and the gaps between their points, both along the last axis."""
    y = np.moveaxis(y, axis, -1)
    if x is None:
        return y, np.full(max(y.shape[-1] - 1, 0), dx * 1.0)
    points = np.asarray(x) if np.ndim(x) == 1 else np.moveaxis(x, axis, -1)
    if points.shape[-1] != y.shape[-1]:
        raise ValueError("If given, length of x along axis must be the same as y.")
    return y, np.diff(points) * 1.0


@generic(integrate.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return np.trapezoid(y, x, dx, axis)


@generic(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    y, gaps = _steps(y, x, dx, axis)
    if y.shape[-1] == 0 or (initial is not None and initial != 0):
        raise ValueError("there must be at least one point, and `initial` must be None or 0")
    totals = np.cumsum((dx if x is None else gaps) * (y[..., 1:] + y[..., :-1]) / 2, -1)
    if initial is not None:
        totals = np.concatenate((np.zeros((*totals.shape[:-1], 1), totals.dtype), totals), -1)
    return np.moveaxis(totals, -1, axis)


@generic(integrate.simpson)
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    """A parabola over each pair of gaps. An odd last gap takes that of the last three points."""
    y, gaps = _steps(y, x, dx, axis)
    count = gaps.shape[-1]
    if count < 2:
        return np.sum(gaps * (y[..., 1:] + y[..., :-1]) / 2, -1)
    if np.any(gaps == 0):
        raise Unsupported("Simpson's rule needs points that do not repeat")
    end = count - count % 2
    a, b = gaps[..., 0:end:2], gaps[..., 1:end:2]
    outer = y[..., 0:end:2] * (2 - b / a) + y[..., 2 : end + 1 : 2] * (2 - a / b)
    total = np.sum((a + b) / 6 * (outer + y[..., 1:end:2] * (a + b) ** 2 / (a * b)), -1)
    if count % 2:
        a, b = gaps[..., -2], gaps[..., -1]
        ends = y[..., -1] * (2 * b + 3 * a) - y[..., -3] * b * b / a
        total = total + b / 6 * (ends / (a + b) + y[..., -2] * (b + 3 * a) / a)
    return total
