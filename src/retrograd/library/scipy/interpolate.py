"""`scipy.interpolate`. An interpolant may be made in compiled code, or be one of SciPy's own.

Either has the same attributes, so one method serves both. The knots run down the first axis.
"""

import math
from typing import Any

import numpy as np
import scipy.linalg as sl
from scipy import interpolate
from scipy.interpolate import BSpline, PPoly, RegularGridInterpolator, interp1d

from retrograd.language.errors import Unsupported
from retrograd.library.fourier.transforms import inexact
from retrograd.library.primitives import flat, instance_of, refuse
from retrograd.library.registry import implements, internal


@internal
def _interval(knots: Any, x: Any) -> int:
    """The one that holds a number, or else the nearest."""
    low, high = 0, len(knots) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (low, middle) if x < knots[middle] else (middle, high)
    return low


@internal
def _at_each(function: Any, x: Any, like: Any) -> Any:
    """A function of one point, which gives something `like` a number or a row."""
    if np.ndim(x) == 0:
        return np.asarray(function(np.float64(x)))
    points = flat(np.asarray(x, float))
    result = np.empty((len(points), *np.shape(like)), np.result_type(like, float))
    for k, point in enumerate(points):
        result[k] = function(point)
    return result.reshape((*np.shape(x), *np.shape(like)))


@internal
def _samples(x: Any, y: Any, axis: int) -> Any:
    x, y = np.array(x, float), np.asarray(y) * np.float64(1)
    _require_first(axis % y.ndim)
    if x.ndim != 1 or len(x) != len(y) or len(x) < 2:
        raise ValueError("x must be 1-d, with two or more points and one for each value of y")
    return x, y


@internal
def _require_first(axis: int) -> None:
    if axis != 0:
        refuse("the knots must run down the first axis", "move that axis to the front")


@internal
def _within(x: Any, first: Any, last: Any, extrapolate: Any) -> Any:
    """Where a spline is evaluated."""
    if extrapolate == "periodic":
        return first + (x - first) % (last - first)
    return x if extrapolate or first <= x <= last else np.float64(math.nan)


# Piecewise polynomials


@implements(PPoly.__call__)
def piecewise(spline: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    if not isinstance(spline, PPoly):
        refuse("a Bernstein basis is not supported", "use PPoly.from_bernstein_basis")
    _require_first(spline.axis)
    c, knots = spline.c, spline.x
    if nu < 0 or knots[-1] < knots[0]:
        raise Unsupported("the order must not be negative, and the knots must increase")

    def value(point: Any) -> Any:
        how = spline.extrapolate if extrapolate is None else extrapolate
        point = _within(point, knots[0], knots[-1], how)
        k = _interval(knots, point)
        total = 0 * c[0, k]
        for row in range(len(c) - nu):
            total = total * (point - knots[k]) + math.perm(len(c) - 1 - row, nu) * c[row, k]
        return total if point == point else total * math.nan

    return _at_each(value, x, c[0, 0])


@implements(PPoly.derivative)
def derivative(spline: Any, nu: int = 1) -> Any:
    if not 0 <= nu < len(spline.c):
        raise Unsupported("the order must be from zero to the degree")
    c = spline.c[: len(spline.c) - nu].copy()
    for row in range(len(c)):
        c[row] *= math.perm(len(spline.c) - 1 - row, nu)
    return instance_of(PPoly, c=c, x=spline.x, extrapolate=spline.extrapolate, axis=spline.axis)


@internal
def _secants(x: Any, y: Any) -> Any:
    """The width of each interval, to broadcast with its slope; and that slope."""
    widths = np.diff(x)[(slice(None), *(None,) * (y.ndim - 1))]
    if not np.all(widths > 0):
        raise ValueError("`x` must be strictly increasing sequence.")
    return widths, np.diff(y, axis=0) / widths


@internal
def _cubics(cls: Any, x: Any, y: Any, slopes: Any, extrapolate: Any) -> Any:
    widths, secants = _secants(x, y)
    bend = (slopes[:-1] + slopes[1:] - 2 * secants) / widths
    c = np.stack((bend / widths, (secants - slopes[:-1]) / widths - bend, slopes[:-1], y[:-1]))
    return instance_of(cls, c=c, x=x, extrapolate=extrapolate is None or extrapolate, axis=0)


@implements(interpolate.CubicHermiteSpline)
def hermite_spline(x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> Any:
    if np.shape(dydx) != np.shape(y):
        raise ValueError("The shapes of `y` and `dydx` must be identical.")
    x, y = _samples(x, y, axis)
    return _cubics(interpolate.CubicHermiteSpline, x, y, np.asarray(dydx), extrapolate)


@internal
def _end_equation(condition: Any, h: Any, secants: Any, side: int, is_parabola: bool) -> Any:
    """The weights of the slopes at an end and beside it, and their sum. `h` starts at that end."""
    if not isinstance(condition, str):
        order, value = condition
        if order not in (1, 2):
            raise ValueError("The specified derivative order must be 1 or 2.")
        if order == 1:
            return 1.0, 0.0, value + 0 * secants[0]
        return 2.0, 1.0, 3 * secants[0] + side * value * h[0] / 2
    if condition in ("clamped", "natural"):
        return _end_equation((1 if condition == "clamped" else 2, 0.0), h, secants, side, False)
    if condition != "not-a-knot":
        refuse("this `bc_type` is not supported", "make the spline outside the function")
    if len(h) == 1:
        return 1.0, 0.0, 1 * secants[0]
    if is_parabola:
        return 1.0, 1.0, 2 * secants[0]
    span = h[0] + h[1]
    return h[1], span, ((h[0] + 2 * span) * h[1] * secants[0] + h[0] ** 2 * secants[1]) / span


@implements(interpolate.CubicSpline)
def cubic_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Any:
    x, y = _samples(x, y, axis)
    (widths, secants), h = _secants(x, y), np.diff(x)
    first, last = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    is_parabola = len(x) == 3 and first == "not-a-knot" and last == "not-a-knot"
    bands, sums = np.zeros((3, len(x))), np.empty_like(y)
    bands[0, 2:], bands[1, 1:-1], bands[2, :-2] = h[:-1], 2 * (h[:-1] + h[1:]), h[1:]
    sums[1:-1] = 3 * (widths[1:] * secants[:-1] + widths[:-1] * secants[1:])
    bands[1, 0], bands[0, 1], sums[0] = _end_equation(first, h, secants, -1, is_parabola)
    equation = _end_equation(last, h[::-1], secants[::-1], 1, is_parabola)
    bands[1, -1], bands[2, -2], sums[-1] = equation
    slopes = sl.solve_banded((1, 1), bands, sums.reshape(len(x), -1)).reshape(y.shape)
    return _cubics(interpolate.CubicSpline, x, y, slopes, extrapolate)


@internal
def _monotone_end(h: Any, secants: Any) -> Any:
    """That of the parabola through three points, limited so that it cannot overshoot."""
    near, far = secants[0], secants[1]
    slope = ((2 * h[0] + h[1]) * near - h[0] * far) / (h[0] + h[1])
    is_steep = (np.sign(near) != np.sign(far)) & (np.abs(slope) > 3 * np.abs(near))
    return np.where(np.sign(slope) != np.sign(near), 0.0, np.where(is_steep, 3 * near, slope))


@implements(interpolate.PchipInterpolator)
def pchip(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> Any:
    x, y = _samples(x, y, axis)
    (h, secants), slopes = _secants(x, y), np.empty_like(y)
    if len(x) == 2:
        slopes[:] = secants
    else:
        left, right, u, v = secants[:-1], secants[1:], 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
        agree = np.sign(left) * np.sign(right) > 0
        harmonic = (u + v) * left * right / np.where(agree, u * right + v * left, 1.0)
        slopes[1:-1] = np.where(agree, harmonic, 0.0)
        slopes[0], slopes[-1] = _monotone_end(h, secants), _monotone_end(h[::-1], secants[::-1])
    return _cubics(interpolate.PchipInterpolator, x, y, slopes, extrapolate)


@implements(BSpline.__call__)
def b_spline(spline: Any, x: Any, *, extrapolate: Any = None) -> Any:
    """By de Boor's algorithm."""
    _require_first(spline.axis)
    t, c, degree = spline.t, spline.c, spline.k
    knots = t[degree : len(t) - degree]

    def value(point: Any) -> Any:
        how = spline.extrapolate if extrapolate is None else extrapolate
        point = _within(point, knots[0], knots[-1], how)
        k = _interval(knots, point)
        blend = c[k : k + degree + 1] * np.float64(knots[k] < knots[k + 1] or degree == 0)
        for level in range(1, degree + 1 if knots[k] < knots[k + 1] else 0):
            for j in range(degree, level - 1, -1):
                share = (point - t[j + k]) / (t[j + k + 1 + degree - level] - t[j + k])
                blend[j] = (1 - share) * blend[j - 1] + share * blend[j]
        return blend[degree] * (1.0 if point == point else math.nan)

    return _at_each(value, x, c[0])


@implements(BSpline)
def new_b_spline(t: Any, c: Any, k: int, extrapolate: Any = True) -> Any:
    t, c = np.asarray(t, float), np.asarray(c, float)
    if k < 0 or len(t) < 2 * k + 2 or len(c) < len(t) - k - 1 or np.any(np.diff(t) < 0):
        raise ValueError("Knots, coefficients and degree are inconsistent.")
    return instance_of(BSpline, t=t, c=c, k=k, extrapolate=extrapolate, axis=0)


# Lines and grids


@implements(interp1d)
def new_interp1d(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: int = -1,
    copy: bool = True,
    bounds_error: Any = None,
    fill_value: Any = math.nan,
    assume_sorted: bool = False,
) -> Any:
    if kind not in ("linear", "cubic"):
        refuse("this `kind` is not supported", 'pass "linear" or "cubic"')
    x, y = _samples(x, y, axis)
    if not assume_sorted:
        order = np.argsort(x)
        x, y = x[order], y[order]
    return instance_of(
        interp1d,
        x=x,
        y=y,
        axis=0,
        bounds_error=not isinstance(fill_value, str) if bounds_error is None else bounds_error,
        fill_value=fill_value,
        _kind="linear" if kind == "linear" else "spline",
        _spline=None if kind == "linear" else interpolate.CubicSpline(x, y),
    )


@implements(interp1d.__call__)
def along_line(line: Any, x: Any) -> Any:
    if not isinstance(line, interp1d) or line._kind not in ("linear", "spline"):
        refuse("this interpolant is not supported", "use a linear one, or a spline")
    _require_first(line.axis)
    knots, y, fill = line.x, line.y, line.fill_value

    def value(point: Any) -> Any:
        if line._kind == "spline":
            found = line._spline(point).reshape(y.shape[1:])[()]
        else:
            k = _interval(knots, point)
            found = (y[k + 1] - y[k]) / (knots[k + 1] - knots[k]) * (point - knots[k]) + y[k]
            if y.ndim == 1 and not isinstance(fill, str) and found != found:
                found = np.interp(point, knots, y).astype(found.dtype)  # which SciPy calls here
        if isinstance(fill, str) or not (point < knots[0] or point > knots[-1]):
            return found
        if line.bounds_error:
            raise ValueError(f"A value ({point}) in x_new is outside the interpolation range.")
        below, above = fill if isinstance(fill, tuple) else (fill, fill)
        return (np.zeros_like(found) + np.where(point < knots[0], below, above))[()]

    return _at_each(value, x, y[0])


@implements(RegularGridInterpolator)
def new_grid(
    points: Any,
    values: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = math.nan,
) -> Any:
    grid, values = tuple(np.array(each, float) for each in points), inexact(values)
    if tuple(len(each) for each in grid) != values.shape[: len(grid)]:
        raise ValueError("The points and the values differ in shape")
    for axis in tuple(range(len(grid))):
        if (line := grid[axis])[-1] < line[0]:
            line[:], values = line[::-1], np.flip(values, axis).copy()
        if not np.all(np.diff(line) > 0):
            raise ValueError("The points on each axis must be strictly ascending or descending")
    settings = {"method": method, "bounds_error": bounds_error, "fill_value": fill_value}
    return instance_of(RegularGridInterpolator, grid=grid, values=values, **settings)


@implements(RegularGridInterpolator.__call__)
def on_grid(table: Any, xi: Any) -> Any:
    if table.method != "linear":
        refuse("only linear interpolation on a grid is supported", 'pass method="linear"')
    grid, values = table.grid, table.values
    given = np.stack(np.broadcast_arrays(*xi), -1) if isinstance(xi, tuple) else np.asarray(xi)
    given = given.reshape(-1, len(grid)) if given.ndim == 1 and not isinstance(xi, tuple) else given
    if given.shape[-1] != len(grid):
        raise ValueError("The requested sample points xi have the wrong dimension")
    points = flat(given).reshape(-1, len(grid))
    result = np.empty((len(points), *values.shape[len(grid) :]), np.result_type(values, float))
    for k in range(len(points)):
        point = tuple(np.float64(points[k, axis]) for axis in range(len(grid)))
        pairs = tuple(zip(grid, point, strict=True))
        if table.bounds_error and not all(line[0] <= at <= line[-1] for line, at in pairs):
            raise ValueError("One of the requested xi is out of bounds")
        if table.fill_value is not None and any(
            at < line[0] or at > line[-1] for line, at in pairs
        ):
            result[k] = table.fill_value
        else:
            result[k] = _blended(values, grid, point)
    return result.reshape((*given.shape[:-1], *result.shape[1:]))


@internal
def _blended(values: Any, grid: Any, point: Any) -> Any:
    if not point:
        return values
    knots, k = grid[0], _interval(grid[0], point[0])
    share = (point[0] - knots[k]) / (knots[k + 1] - knots[k])
    low, high = (_blended(values[j], grid[1:], point[1:]) for j in (k, k + 1))
    return (1 - share) * low + share * high
