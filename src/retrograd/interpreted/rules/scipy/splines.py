"""B-splines: their values, and the coefficients that a fit gives on the knots that SciPy chose."""

from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import interpolate, sparse
from scipy.interpolate import _fitpack_impl
from scipy.sparse.linalg import spsolve

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, holds_active, values_of
from retrograd.interpreted.graph import plain
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.callbacks import plain_copy
from retrograd.interpreted.rules.equations import agreeing, order, with_value
from retrograd.interpreted.rules.results import underived

_ENDS = {"natural": [(2, 0.0)], "clamped": [(1, 0.0)], "not-a-knot": [], "periodic": [], None: []}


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


def _tensor(knots: Any, degrees: Any, c: Any, points: Any, nus: Any) -> Any:
    """A spline in several variables, with one array of `points` for each."""
    bases, total = list(map(_basis, knots, degrees, points, nus)), 0
    for steps in product(*(range(k + 1) for k in degrees)):
        chosen = [(first + j, weights[j]) for (first, weights), j in zip(bases, steps, strict=True)]
        at, weights = zip(*chosen, strict=True)
        total = total + asarray(prod(weights)).reshape(-1, *[1] * (c.ndim - len(knots))) * c[at]
    return asarray(total)


@rule(interpolate.BSpline.__call__)
def _bspline(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    (t, c, k), x = call(getattr, self, "tck"), asarray(x)
    t, c, flat = asarray(t), asarray(c), x.ravel()
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    low, high = t[k], t[-k - 1]
    at = low + (flat - low) % (high - low) if extrapolate == "periodic" else flat
    found = _tensor([t], [k], c.reshape(len(c), -1), [at], [nu])
    inside = bool(extrapolate) | (flat >= low) & (flat <= high)
    found = call(np.where, inside[:, None], found, np.nan).reshape(x.shape + c.shape[1:])
    axes = range(self.axis, self.axis + x.ndim)
    return np.moveaxis(found, range(x.ndim), axes) if self.axis else found


@rule(interpolate.BSpline.integrate)
def _integrate(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Any:
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    if extrapolate == "periodic":
        return NotImplemented
    (t, _, k), whole = call(getattr, self, "tck"), call(self.antiderivative)
    ends = asarray([a, b]) if extrapolate else call(np.clip, [a, b], t[k], t[-k - 1])
    return asarray(call(whole, ends[1], 0, True) - call(whole, ends[0], 0, True))


@rule(interpolate.NdBSpline.__call__)
def _ndbspline(self: Any, xi: Any, *, nu: Any = None, extrapolate: Any = None) -> Any:
    value = plain_copy(self)(values_of(xi), nu=nu, extrapolate=extrapolate)
    knots, c = call(getattr, self, "t"), asarray(call(getattr, self, "c"))
    points = list(asarray(xi).reshape(-1, len(knots)).T)
    found = _tensor(knots, self.k, c, points, [0] * len(knots) if nu is None else nu)
    return with_value(value, found.reshape(value.shape))


def _moving_knots(t: Any, x: Any) -> Any:
    """Knots that were put at the points, between them, or a period away, move as those do."""
    if not holds_active(x):
        return t
    near = np.concatenate([x, (x[1:] + x[:-1]) / 2])
    near = np.concatenate([near, near - (x[-1] - x[0]), near + (x[-1] - x[0])])
    places, first = np.unique(plain(near), return_index=True)
    nearest = np.searchsorted((places[1:] + places[:-1]) / 2, t)
    return agreeing(t, near[first[nearest]], "this spline")


def _fitted(
    t: Any, k: int, x: Any, y: Any, w: Any = None, is_periodic: bool = False, ends: Any = ((), ())
) -> Any:
    """The coefficients, by least squares. `ends` are the derivatives that are given at each."""
    bases, wanted = [_basis(t, k, x)], y.reshape(len(x), -1)
    for end, conditions in zip((x[:1], x[-1:]), ends, strict=True):
        for nu, value in conditions:
            bases.append(_basis(t, k, end, nu))
            given = np.broadcast_to(asarray(value), y.shape[1:]).reshape(1, -1)
            wanted = np.concatenate([wanted, given])
    columns = np.concatenate([first for first, _ in bases])[:, None] + np.arange(k + 1)
    entries = np.concatenate([asarray(values).T for _, values in bases])
    if w is not None:
        entries, wanted = asarray(w)[:, None] * entries, asarray(w)[:, None] * wanted
    count = len(t) - k - 1
    shape = len(wanted) - is_periodic, count - k * is_periodic  # a period's ends are one point
    unknowns, rows = np.arange(count) % shape[1], np.arange(shape[0]).repeat(k + 1)
    places = rows, unknowns[columns[: shape[0]].ravel()]
    matrix = call(sparse.csc_array, (entries[: shape[0]].ravel(), places), shape)
    if shape[0] == shape[1]:
        c = call(spsolve, matrix, wanted[: shape[0]])
    else:
        c = call(np.linalg.lstsq, call(matrix.toarray), wanted[: shape[0]])[0]
    return c[unknowns].reshape(-1, *y.shape[1:])


def _like(own: Any, t: Any, c: Any) -> Any:
    c = agreeing(own.c, c, "this spline")
    return call(interpolate.BSpline.construct_fast, t, c, own.k, own.extrapolate, own.axis)


@rule(interpolate.make_interp_spline)
def _make_interp_spline(
    x: Any, y: Any, k: int = 3, t: Any = None, bc_type: Any = None, axis: int = 0
) -> Any:
    if k < 2 and t is None:  # whose source solves nothing
        return NotImplemented
    own = interpolate.make_interp_spline(*stripped((x, y, k, t, bc_type, axis)))
    x, y = asarray(x, float), np.moveaxis(asarray(y), axis, 0)
    knots = _moving_knots(own.t, x) if t is None else asarray(t, float)
    ends = [bc_type] * 2 if isinstance(bc_type, str | None) else bc_type
    ends = [_ENDS[each] if isinstance(each, str | None) else each for each in ends]
    return _like(own, knots, _fitted(knots, k, x, y, None, bc_type == "periodic", ends))


@rule(interpolate.make_lsq_spline)
def _make_lsq_spline(x: Any, y: Any, t: Any, k: int = 3, w: Any = None, axis: int = 0) -> Any:
    own, t = interpolate.make_lsq_spline(*stripped((x, y, t, k, w, axis))), asarray(t, float)
    return _like(own, t, _fitted(t, k, asarray(x, float), np.moveaxis(asarray(y), axis, 0), w))


def _as_fitpack(tck: Any, x: Any, y: Any, w: Any, per: Any = 0, inner: Any = None) -> Any:
    """FITPACK's plain result, with derivatives. A fit that smooths is not least squares."""
    (t, c, k), x = tck, asarray(x, float)
    if inner is None:
        t = _moving_knots(t, x)
    else:
        t = np.concatenate([np.repeat(x[:1], k + 1), asarray(inner), np.repeat(x[-1:], k + 1)])
    found = _fitted(t, k, x, asarray(y), w, bool(per))
    found = np.concatenate([found, c[len(found) :]])
    return t, agreeing(c, found, "a spline that smooths"), k


@rule(interpolate.splrep)
def _splrep(
    x: Any, y: Any, w: Any = None, *, k: int = 3, s: Any = None, t: Any = None, per: Any = 0
) -> Any:
    tck = interpolate.splrep(*stripped((x, y, w)), **stripped({"k": k, "s": s, "t": t}), per=per)
    return _as_fitpack(tck, x, y, w, per, t)


@rule(interpolate.splprep)
def _splprep(x: Any, *, u: Any = None, k: int = 3, s: Any = None, per: Any = 0) -> Any:
    x = asarray(x, float)
    (t, c, k), _ = interpolate.splprep(stripped(x), u=stripped(u), k=k, s=stripped(s), per=per)
    x = np.concatenate([x[:, :-1], x[:, :1]], 1) if per else x
    if u is None:
        lengths = np.cumsum(np.linalg.norm(x[:, 1:] - x[:, :-1], axis=0))
        u = np.concatenate([[0.0], lengths / lengths[-1]])
    t, c, k = _as_fitpack((t, np.transpose(c), k), u, x.T, None, per)
    return [t, list(c.T), k], u


def _spline_of(tck: Any) -> Any:
    if isinstance(tck, interpolate.BSpline):
        return tck
    return call(interpolate.BSpline.construct_fast, asarray(tck[0]), asarray(tck[1]), tck[2])


@rule(interpolate.splev, _fitpack_impl.splev)
def _splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    if isinstance(tck, interpolate.BSpline):
        return _bspline(tck, x, der, not ext)
    (t, c, k), x = tck, asarray(x)
    if np.ndim(values_of(c)) > 1:
        return [_splev(x, (t, each, k), der, ext) for each in c]
    value = interpolate.splev(plain(x), values_of(tuple(tck)), der, ext)
    at = call(np.clip, x, t[k], t[-k - 1]) if ext else x
    found = _bspline(_spline_of(tck), at, der)
    return agreeing(value, found * (at == x) if ext == 1 else found, "this spline")


rule(interpolate.splint, _fitpack_impl.splint)(
    lambda a, b, tck: _integrate(_spline_of(tck), a, b, False)[()]
)
rule(interpolate.UnivariateSpline.integral)(
    lambda self, a, b: call(interpolate.splint, a, b, self._eval_args)
)


def crossings(roots: Any, curve: Any, level: Any = 0.0) -> Any:
    """The plain places at which a curve has this level, as in `equations.corrected`."""
    slopes, found = stripped(call(curve, roots, 1)), roots
    for _ in range(order()):
        found = found - with_value(np.zeros(len(roots)), call(curve, found) - level) / slopes
    return found


@rule(interpolate.sproot, _fitpack_impl.sproot)
def _sproot(tck: Any, mest: int = 10) -> Any:
    return crossings(interpolate.sproot(plain_copy(tck), mest), _spline_of(tck))


rule(interpolate.UnivariateSpline.roots)(
    lambda self: _sproot(self._eval_args, 3 * len(self._eval_args[0]))
)


def _univariate(
    cls: Any, self: Any, x: Any, y: Any, *, w: Any = None, k: int = 3, **options: Any
) -> Any:
    if options.get("bbox", [None] * 2) != [None] * 2:
        return NotImplemented
    cls.__init__(self, *stripped((x, y)), w=stripped(w), k=k, **stripped(options))
    self._eval_args = t, c, _ = _as_fitpack(self._eval_args, x, y, w, 0, options.get("t"))
    # FITPACK's own record is differentiated too, so that no method reads it as a constant.
    residual = underived(np.float64(self._data[10]), c, "the residual of a spline")
    self._data = x, y, *self._data[2:8], t, c, residual, *self._data[11:]
    return None


for _class in (interpolate.UnivariateSpline, interpolate.InterpolatedUnivariateSpline):
    rule(_class.__init__)(partial(_univariate, _class))
rule(interpolate.LSQUnivariateSpline.__init__)(
    lambda self, x, y, t, **options: _univariate(
        interpolate.LSQUnivariateSpline, self, x, y, t=t, **options
    )
)


@rule(interpolate.RectBivariateSpline.__init__)
def _rectangular(self: Any, x: Any, y: Any, z: Any, *, kx: int = 3, ky: int = 3, s: Any = 0) -> Any:
    if s:
        return NotImplemented
    interpolate.RectBivariateSpline.__init__(self, *stripped((x, y, z)), kx=kx, ky=ky)
    x, y = asarray(x, float).ravel(), asarray(y, float).ravel()
    tx, ty = _moving_knots(self.tck[0], x), _moving_knots(self.tck[1], y)
    c = _fitted(ty, ky, y, _fitted(tx, kx, x, asarray(z)).T).T
    self.tck = tx, ty, agreeing(self.tck[2], c.ravel(), "this spline")
    return None


@rule(interpolate.BivariateSpline.__call__)
def _bivariate(self: Any, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Any:
    (*knots, c), x, y = self.tck[:3], asarray(x), asarray(y)
    x, y = call(np.broadcast_arrays, *((x.reshape(-1, 1), y.ravel()) if grid else (x, y)))
    points = [call(np.clip, at.ravel(), t[0], t[-1]) for at, t in zip((x, y), knots, strict=True)]
    c = asarray(c).reshape(len(knots[0]) - self.degrees[0] - 1, -1)
    return _tensor(knots, self.degrees, c, points, (dx, dy)).reshape(x.shape)


@rule(interpolate.BivariateSpline.integral)
def _double_integral(self: Any, xa: Any, xb: Any, ya: Any, yb: Any) -> Any:
    (tx, ty, c), (kx, ky) = self.tck[:3], self.degrees
    across = _integrate(_spline_of((tx, c.reshape(len(tx) - kx - 1, -1), kx)), xa, xb, False)
    return _integrate(_spline_of((ty, across, ky)), ya, yb, False)[()]
