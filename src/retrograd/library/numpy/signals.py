"""Sums over samples: convolutions, integrals, slopes and polynomials."""

import math
from typing import Any

import numpy as np

from retrograd.language.errors import Unsupported
from retrograd.library.constants import from_constants
from retrograd.library.numpy.shapes import along
from retrograd.library.registry import implements, internal


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    if a.ndim > 1 or v.ndim > 1 or len(a) == 0 or len(v) == 0:
        raise ValueError("both arrays must be 1-d, and neither may be empty")
    if mode not in ("full", "same", "valid"):
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    full, shorter = np.zeros(len(a) + len(v) - 1, np.result_type(a, v)), min(len(a), len(v))
    for k in range(shorter):
        if len(v) == shorter:
            full[k : k + len(a)] += v[k] * a
        else:
            full[k : k + len(v)] += a[k] * v
    lost = 0 if mode == "full" else shorter - 1 if mode == "same" else 2 * (shorter - 1)
    return full[lost // 2 : len(full) - (lost + 1) // 2]


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    if len(a) < len(v):  # which decides the side that "same" rounds to
        return np.convolve(v, np.flip(a), mode)[::-1].copy()
    return np.convolve(a, np.flip(v), mode)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.asarray(y)
    if x is not None and np.ndim(x) == 1:
        dx = np.moveaxis(np.diff(x)[(..., *(None,) * (y.ndim - 1))], 0, axis)
    elif x is not None:
        dx = np.diff(x, axis=axis)
    later, earlier = along(y, axis, slice(1, None)), along(y, axis, slice(-1))
    return np.sum(dx * (y[later] + y[earlier]) / 2.0, axis)


@implements(np.gradient)
def gradient(f: Any, *spacing: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = np.asarray(f) * 1.0
    axes = tuple(range(f.ndim)) if axis is None else tuple(axis) if np.ndim(axis) else (axis,)
    count = len(axes)
    steps = spacing if len(spacing) > 1 else (spacing if spacing else (1.0,)) * count
    if len(steps) != count or (len(spacing) == 1 < count and np.ndim(spacing[0])):
        raise TypeError("invalid number of arguments")
    if count > 1:
        pairs = tuple(zip(steps, axes, strict=True))
        return tuple(np.gradient(f, step, axis=k, edge_order=edge_order) for step, k in pairs)
    result = np.empty_like(f)
    levels, slopes = np.moveaxis(f, axes[0], 0), np.moveaxis(result, axes[0], 0)
    if edge_order not in (1, 2) or len(levels) <= edge_order:
        raise ValueError("edge_order must be 1 or 2, and less than the number of elements")
    if np.ndim(steps[0]) == 0:
        first = second = last = penultimate = float(steps[0])
        slopes[1:-1] = (levels[2:] - levels[:-2]) / (2.0 * first)
    else:
        if np.shape(steps[0]) != levels.shape[:1]:
            raise ValueError("when 1d, distances must match the length of the dimension")
        gaps = np.diff(np.asarray(steps[0], float))
        first, second, last, penultimate = gaps[0], gaps[:2][-1], gaps[-1], gaps[-2:][0]
        gaps = gaps[(..., *(None,) * (f.ndim - 1))]
        chords = np.diff(levels, axis=0) / gaps
        slopes[1:-1] = (gaps[1:] * chords[:-1] + gaps[:-1] * chords[1:]) / (gaps[1:] + gaps[:-1])
    slopes[0] = _slope_at_edge(levels, first, second, edge_order)
    slopes[-1] = _slope_at_edge(levels[::-1], -last, -penultimate, edge_order)
    return result


@internal
def _slope_at_edge(levels: Any, first: Any, second: Any, order: int) -> Any:
    """Of the line or the parabola through the first levels, which have these gaps."""
    chord = (levels[1] - levels[0]) / first
    if order == 1:
        return chord
    return chord + (chord - (levels[2] - levels[1]) / second) * (first / (first + second))


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    total = np.zeros_like(x + np.zeros(p.shape[1:], p.dtype))  # each coefficient broadcasts
    if len(p) == 0 and total.shape != x.shape:
        raise Unsupported("with no coefficients, the result takes the shape of x alone")
    for coefficient in p:
        total[...] = total * x + coefficient
    return total if total.ndim else total[()]


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = math.tau) -> Any:
    result, half = np.asarray(p) * 1.0, period / 2
    dtype = np.result_type(np.asarray(p), period)
    steps = np.diff(result, axis=axis)
    shortest = (steps + half) % period - half
    shortest = np.where((shortest == -half) & (steps > 0), half, shortest)
    jumps = np.where(np.abs(steps) < (half if discont is None else discont), 0, shortest - steps)
    result[along(result, axis, slice(1, None))] += np.cumsum(jumps, axis)
    return result.astype(dtype, copy=False)


def _window(target: object, level: float, first: float, second: float) -> None:
    @implements(target)
    def window(M: int) -> Any:
        angles = math.pi * np.arange(1 - M, M, 2) / max(M - 1, 1)
        return level + first * np.cos(angles) + second * np.cos(2 * angles)


_window(np.hanning, 0.5, 0.5, 0.0)
_window(np.hamming, 0.54, 0.46, 0.0)
_window(np.blackman, 0.42, 0.5, 0.08)


@implements(np.bartlett)
def bartlett(M: int) -> Any:
    return 1 - np.abs(np.arange(1 - M, M, 2)) / max(M - 1, 1)


from_constants(np, "kaiser")
