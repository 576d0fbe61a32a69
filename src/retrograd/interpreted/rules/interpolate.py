"""The native routines beneath `scipy.interpolate`'s splines and grids."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import interpolate, spatial
from scipy.interpolate import _fitpack_impl, _interpnd, _ppoly, _rgi_cython

from retrograd.interpreted.calls import call
from retrograd.interpreted.graph import plain
from retrograd.interpreted.memory import asarray, assign, holds_active, values_of
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.arrays import delivered
from retrograd.interpreted.rules.equations import agreeing
from retrograd.interpreted.rules.linalg import solve


def _interval(knots: Any, x: Any) -> Any:
    knots, x = plain(knots), plain(x)
    sign = 1 if knots[-1] >= knots[0] else -1
    return np.clip(np.searchsorted(sign * knots, sign * x, "right") - 1, 0, len(knots) - 2)


def _piecewise(c: Any, knots: Any, x: Any, nu: int) -> Any:
    at = _interval(knots, x)
    offset, total = (x - knots[at])[:, None], np.zeros((len(x), c.shape[2]))
    for k in range(len(c) - nu):
        total = total * offset + math.perm(len(c) - 1 - k, nu) * c[k, at]
    return total


@rule(_ppoly.evaluate)
def _evaluate(c: Any, knots: Any, x: Any, nu: int, extrapolate: bool, out: Any) -> None:
    inside = extrapolate | (x >= min(knots[0], knots[-1])) & (x <= max(knots[0], knots[-1]))
    assign(out, ..., call(np.where, inside[:, None], _piecewise(c, knots, x, nu), np.nan))


@rule(_ppoly.fix_continuity)
def _fix_continuity(c: Any, knots: Any, order: int) -> None:
    for nu in range(order, -1, -1):
        widths, rise = call(np.diff, knots)[:-1, None], 0.0
        for k in range(len(c) - 1 - nu):
            rise = (rise + math.perm(len(c) - 1 - k, nu) * c[k, :-1]) * widths
        row = len(c) - 1 - nu
        assign(c, (row, slice(1, None)), c[row, 0] + call(np.cumsum, rise, 0) / math.factorial(nu))


@rule(interpolate.PPoly.integrate)
def _integrate(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Any:
    if "periodic" in (extrapolate, self.extrapolate):
        return NotImplemented
    whole = call(self.antiderivative)
    return call(whole, b, extrapolate=extrapolate) - call(whole, a, extrapolate=extrapolate)


def _basis(t: Any, k: int, x: Any, nu: int = 0) -> tuple[Any, list[Any]]:
    """The first B-spline that is not zero at each `x`, and the values of it and the next `k`."""
    last = np.clip(np.searchsorted(plain(t), plain(x), "right") - 1, k, len(t) - k - 2)
    found: list[Any] = [np.ones(len(x)) * (nu <= k)]
    for degree in range(1, k + 1):
        raised: list[Any] = [0.0] * (degree + 1)
        for j, value in enumerate(found):
            low, high = t[last + j + 1 - degree], t[last + j + 1]
            share = value / (high - low)
            down, up = (-degree, degree) if degree > k - nu else (high - x, x - low)
            raised[j], raised[j + 1] = raised[j] + down * share, up * share
        found = raised
    return last - k, found


@rule(interpolate.BSpline.__call__)
def _bspline(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    (t, c, k), x = call(getattr, self, "tck"), asarray(x)
    t, c, flat = asarray(t), asarray(c), x.ravel()
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    low, high = t[k], t[-k - 1]
    first, weights = _basis(
        t, k, low + (flat - low) % (high - low) if extrapolate == "periodic" else flat, nu
    )
    found = sum(w[:, None] * c.reshape(len(c), -1)[first + j] for j, w in enumerate(weights))
    found = call(
        np.where, (bool(extrapolate) | (flat >= low) & (flat <= high))[:, None], found, np.nan
    )
    found = found.reshape(x.shape + c.shape[1:])
    return (
        np.moveaxis(found, range(x.ndim), range(self.axis, self.axis + x.ndim))
        if self.axis
        else found
    )


@rule(interpolate.make_interp_spline)
def _make_interp_spline(
    x: Any, y: Any, k: int = 3, t: Any = None, bc_type: Any = None, axis: int = 0
) -> Any:
    x, y = asarray(x), np.moveaxis(asarray(y), axis, 0)
    if holds_active([t, bc_type]) or not isinstance(bc_type, str | None):
        return NotImplemented
    unit = interpolate.make_interp_spline(plain(x), np.eye(len(x)), k, t, bc_type)
    knots, c = unit.t, unit.c @ y.reshape(len(x), -1)
    if holds_active(x):
        at = np.searchsorted(plain(x), knots).clip(0, len(x) - 1)
        if bc_type not in (None, "not-a-knot") or t is not None or (plain(x)[at] != knots).any():
            return NotImplemented
        first, weights = _basis(knots := x[at], k, x)
        matrix = sum(w[:, None] * np.eye(len(x))[first + j] for j, w in enumerate(weights))
        c = solve(matrix, y.reshape(len(x), -1))
    c = c.reshape(-1, *y.shape[1:])
    return call(interpolate.BSpline.construct_fast, knots, c, k, unit.extrapolate, axis % y.ndim)


@rule(interpolate.splev, _fitpack_impl.splev)
def _splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    if isinstance(tck, interpolate.BSpline):
        return _bspline(tck, x, der, not ext)
    (t, c, k), x = tck, asarray(x)
    value = interpolate.splev(plain(x), values_of(tuple(tck)), der, ext)
    at = call(np.clip, x, t[k], t[-k - 1]) if ext else x
    found = _bspline(call(interpolate.BSpline.construct_fast, t, c, k), at, der)
    return agreeing(value, found * (at == x) if ext == 1 else found, "this spline")


@rule(interpolate.splrep)
def _splrep(x: Any, y: Any, *, k: int = 3, s: Any = None) -> Any:
    if s:
        return NotImplemented
    t, c, k = interpolate.splrep(values_of(x), values_of(y), k=k)
    spline = _make_interp_spline(x, y, k, None if k % 2 else t)
    if spline is NotImplemented:
        return spline
    own = call(getattr, spline, "tck")
    return own[0], agreeing(c, call(np.pad, own[1], (0, k + 1)), "this spline"), k


@rule(interpolate.UnivariateSpline.__init__)
def _univariate(self: Any, x: Any, y: Any, *, k: int = 3, s: Any = None, ext: Any = 0) -> Any:
    if s != 0 or (tck := _splrep(x, y, k=k)) is NotImplemented:
        return NotImplemented
    interpolate.UnivariateSpline.__init__(self, values_of(x), values_of(y), k=k, s=0, ext=ext)
    # FITPACK's own record is dropped, so that no method reads it as a constant.
    self._eval_args, self._data = tck, None
    return None


rule(interpolate.InterpolatedUnivariateSpline.__init__)(partial(_univariate, s=0))


@rule(interpolate.RectBivariateSpline.__init__)
def _rectangular(self: Any, x: Any, y: Any, z: Any, *, kx: int = 3, ky: int = 3, s: Any = 0) -> Any:
    if s or holds_active([x, y]):
        return NotImplemented
    interpolate.RectBivariateSpline.__init__(self, x, y, values_of(z), kx=kx, ky=ky)
    tx, ty, c = self.tck
    across, down = (
        interpolate.BSpline.design_matrix(*each).toarray() for each in ((x, tx, kx), (y, ty, ky))
    )
    self.tck = tx, ty, agreeing(c, solve(down, solve(across, z).T).T.ravel(), "this spline")
    return None


@rule(interpolate.BivariateSpline.__call__)
def _bivariate(self: Any, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Any:
    (tx, ty, c), (kx, ky), x, y = self.tck[:3], self.degrees, asarray(x), asarray(y)
    x, y = call(np.broadcast_arrays, *((x.reshape(-1, 1), y.ravel()) if grid else (x, y)))
    i, across = _basis(tx, kx, call(np.clip, x.ravel(), tx[0], tx[-1]), dx)
    j, down = _basis(ty, ky, call(np.clip, y.ravel(), ty[0], ty[-1]), dy)
    c = asarray(c).reshape(len(tx) - kx - 1, -1)
    terms = (u * v * c[i + m, j + n] for m, u in enumerate(across) for n, v in enumerate(down))
    return asarray(sum(terms)).reshape(x.shape)


@rule(_interpnd._ndim_coords_from_arrays)
def _coordinates(points: Any, ndim: Any = None) -> Any:
    points = points[0] if type(points) is tuple and len(points) == 1 else points
    if type(points) is tuple:
        return call(np.stack, call(np.broadcast_arrays, *points), -1)
    points = asarray(points)
    return points.reshape(-1, ndim or 1) if points.ndim == 1 else points


@rule(_rgi_cython.find_indices)
def _find_indices(grid: Any, xi: Any) -> Any:
    at = [_interval(axis, x) for axis, x in zip(grid, xi, strict=True)]
    places = zip(grid, xi, at, strict=True)
    return np.array(at), asarray([(x - axis[k]) / (axis[k + 1] - axis[k]) for axis, x, k in places])


@rule(_rgi_cython.evaluate_linear_2d)
def _evaluate_linear_2d(values: Any, at: Any, fractions: Any, grid: Any, out: Any) -> Any:
    (i, j), (u, v) = at, fractions
    if 1 in map(len, grid):
        return NotImplemented
    low, high = ((1 - v) * values[row, j] + v * values[row, j + 1] for row in (i, i + 1))
    return delivered((1 - u) * low + u * high, out)


class _Scattered:
    """Linear interpolation on a triangulation, which has no derivative itself."""

    def __init__(self, points: Any, values: Any, fill_value: Any = np.nan) -> None:
        self.points, self.values = _coordinates(points).copy(), asarray(values).copy()
        self.tri, self.fill_value = spatial.Delaunay(values_of(self.points)), fill_value

    def __call__(self, *args: Any) -> Any:
        x = _coordinates(args, self.points.shape[1])
        at = self.tri.find_simplex(plain(flat := x.reshape(-1, x.shape[-1])))
        corners = self.tri.simplices[at]
        ends = self.points[corners]
        weights = solve((ends[:, 1:] - ends[:, :1]).mT, (flat - ends[:, 0])[..., None])
        known = self.values.reshape(len(self.values), -1)[corners]
        found = known[:, 0] + (weights * (known[:, 1:] - known[:, :1])).sum(1)
        found = call(np.where, at[:, None] < 0, self.fill_value, found)
        return found.reshape(x.shape[:-1] + self.values.shape[1:])


rule(interpolate.LinearNDInterpolator)(_Scattered)


@rule(interpolate.LinearNDInterpolator.__call__)
def _at_scattered(self: Any, *args: Any) -> Any:
    if not isinstance(self, interpolate.LinearNDInterpolator) or self.scale is not None:
        return NotImplemented
    values = self.values.reshape(len(self.points), *self.values_shape)
    return _Scattered(self.points, values, self.fill_value)(*args)
