"""The native routines beneath `scipy.interpolate`'s piecewise polynomials, grids and scatters."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import interpolate, spatial
from scipy.interpolate import _interpnd, _ppoly, _rgi_cython

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, values_of
from retrograd.interpreted.graph import plain
from retrograd.interpreted.hooks import attribute
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.callbacks import openers, plain_copy
from retrograd.interpreted.rules.numpy.linalg import solve
from retrograd.interpreted.rules.results import delivered
from retrograd.interpreted.rules.scipy.splines import crossings
from retrograd.interpreted.stores import assign
from retrograd.library.primitives import instance_of
from retrograd.library.registry import internal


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


@rule(interpolate.PPoly.solve)
def _solve(self: Any, y: Any = 0.0, **options: Any) -> Any:
    if (own := plain_copy(self)).c.ndim > 2:
        return NotImplemented
    roots = own.solve(plain(y), **options)
    if not np.allclose(own(roots), plain(y)):  # at a jump, or where it is level
        return NotImplemented
    return crossings(roots, self, y)


@rule(_ppoly.evaluate_bernstein)
def _bernstein(c: Any, knots: Any, x: Any, nu: int, extrapolate: bool, out: Any) -> None:
    at = _interval(knots, x)
    width = (knots[at + 1] - knots[at])[:, None]
    t, c = (x - knots[at])[:, None] / width, c[:, at]
    for k in range(degree := len(c) - 1):  # de Casteljau's steps, of which the first differentiate
        c = (len(c) - 1) * (c[1:] - c[:-1]) / width if k < nu else (1 - t) * c[:-1] + t * c[1:]
    inside = extrapolate | (t >= 0) & (t <= 1)
    assign(out, ..., call(np.where, inside, c[0] * (nu <= degree), np.nan))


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


class _Weighted:
    """An interpolator that is linear in its values, at points that are not differentiated."""

    def __init__(self, cls: Any, points: Any, values: Any, **options: Any) -> None:
        self.values, self._fill = asarray(values).copy(), options.pop("fill_value", np.nan)
        self._is_nearest = cls is interpolate.NearestNDInterpolator
        unit = np.arange(len(values)) if self._is_nearest else np.eye(len(values))
        self._own = cls(values_of(points) if self._is_nearest else points, unit, **options)

    def __call__(self, *args: Any) -> Any:
        if self._is_nearest:
            return self.values[self._own(*values_of(args)).astype(int)]
        weights = self._own(*args)
        found = call(np.tensordot, np.nan_to_num(weights), self.values, 1)
        found[np.isnan(weights[..., 0])] = self._fill
        return found


for _class in (interpolate.NearestNDInterpolator, interpolate.CloughTocher2DInterpolator):
    rule(_class)(partial(_Weighted, _class))


# SciPy has radial basis functions in Python as well, for other libraries' arrays.
with suppress(ImportError):
    from scipy.interpolate import _rbfinterp_np, _rbfinterp_xp

    for _name in ("_build_and_solve_system", "compute_interpolation"):
        rule(getattr(_rbfinterp_np, _name))(partial(call, getattr(_rbfinterp_xp, _name)))


@internal
def _on_line(x: Any, y: Any, bounds_error: bool, fill: Any, at: Any) -> Any:
    ends = {"bounds_error": bounds_error, "fill_value": fill}
    return instance_of(interpolate.interp1d, x=x, y=y, axis=0, _kind="linear", **ends)(at)


@internal
def _on_pieces(c: Any, x: Any, extrapolate: Any, *args: Any) -> Any:
    return instance_of(interpolate.PPoly, c=c, x=x, extrapolate=extrapolate, axis=0)(*args)


@openers.append
def _opened(curve: Any) -> "partial[Any] | None":
    """A curve such as the forcing of a differential equation."""
    if type(curve) is interpolate.interp1d and curve._kind == "linear" and curve.y.ndim == 1:
        fill = curve.fill_value
        fill = fill[()] if isinstance(fill, np.ndarray) else fill
        return partial(_on_line, curve.x, curve.y, curve.bounds_error, fill)
    is_pieces = isinstance(curve, interpolate.PPoly) and curve.axis == 0
    if is_pieces and type(curve).__call__ is interpolate.PPoly.__call__:
        return partial(_on_pieces, attribute(curve, "c"), attribute(curve, "x"), curve.extrapolate)
    return None


@rule(interpolate.BarycentricInterpolator._evaluate)
def _barycentric(self: Any, x: Any) -> Any:
    """At a node, SciPy gives its datum. The sums, times the distance from it, keep the slope."""
    gaps = asarray(x)[..., None] - asarray(self.xi)
    if not np.any(is_node := plain(gaps) == 0):
        return NotImplemented
    distance = (gaps * is_node).sum(-1, keepdims=True) + ~is_node.any(-1, keepdims=True)
    terms = asarray(self.wi) * call(np.where, is_node, 1, distance / (gaps + is_node))
    return terms @ asarray(self.yi) / terms.sum(-1, keepdims=True)
