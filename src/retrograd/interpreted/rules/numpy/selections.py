"""NumPy's functions that choose elements by a mask, an index, an order or a bin."""

from typing import Any

import numpy as np

from retrograd.interpreted import kinks
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.calls import call, through_source
from retrograd.interpreted.conversions import asarray, holds_active, operand, values_of, zeros
from retrograd.interpreted.elementwise import op
from retrograd.interpreted.graph import linear, plain
from retrograd.interpreted.loads import counting
from retrograd.interpreted.registry import method, rule
from retrograd.interpreted.rules.equations import with_value
from retrograd.interpreted.rules.results import delivered, laid_out, on_values
from retrograd.interpreted.stores import assign


@rule(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    """A point that two pieces touch, and none holds, joins one of them if no value changes."""
    found = lift(through_source(np.piecewise, x, condlist, funclist, *args, **kw))
    edges = list(map(kinks.ties_of, condlist)) if isinstance(condlist, list | tuple) else []
    if np.any(seams := sum(edges) > 1):
        seams &= ~np.any(condlist, 0)
        for edge, piece in zip(edges, funclist, strict=False):
            if callable(piece) and np.any(at := seams & edge):
                limits, before = call(piece, x[at], *args, **kw), found[at]
                assign(found, at, call(np.where, plain(limits) == plain(before), limits, before))
                found = lift(found)
    return found


@rule(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.where(values_of(condition))
    x, y = map(operand, choices)
    mask = kinks.on_chosen_side(values_of(condition), lambda: plain(x) == plain(y))
    return asarray(op("select", np.asarray(mask, bool), x, y))[...]


@rule(np.clip)
@method("clip")
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = asarray(a)[()] if isinstance(a, int | float) else a  # whose type then counts in full
    a = +operand(a) if low is None else call(np.maximum, a, low)
    return delivered(a if high is None else call(np.minimum, a, high), out)


@rule(np.copyto)
def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    if where is not True:
        where = np.broadcast_to(where, dst.shape)
        src = np.broadcast_to(asarray(src), dst.shape)[where]
    assign(dst, ... if where is True else where, src)


@method("fill")
def _fill(a: Any, value: Any) -> None:
    assign(a, ..., value)


@rule(np.put)
@method("put")
def _put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    if not np.size(values_of(v)):
        return
    a = a if a.ndim else a[None]
    at = np.unravel_index(counting(a.size).take(np.ravel(ind), mode=mode), a.shape)  # type: ignore[call-overload]
    assign(a, at, np.resize(asarray(v), np.size(ind)))


@rule(np.place)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    _put(arr, np.flatnonzero(mask), vals)


@rule(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> None:
    _put(a, at := np.flatnonzero(mask), np.resize(asarray(values), a.size)[at])


@rule(np.choose)
@method("choose")
def _choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    index, *arrays = call(np.broadcast_arrays, a, *choices)
    index = np.arange(len(arrays)).take(index, mode=mode)
    return delivered(np.take_along_axis(asarray(arrays), index[None], 0)[0], out)


@rule(np.sort)
def _sort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Any:
    a = asarray(a)
    return laid_out(
        np.take_along_axis(a, np.argsort(a.value_, axis, kind, order, stable=stable), axis), a
    )


@rule(np.partition)
def _partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    a = asarray(a)
    return laid_out(np.take_along_axis(a, np.argpartition(a.value_, kth, axis), axis), a)


method("sort")(lambda a, *args, **keywords: assign(a, ..., _sort(a, *args, **keywords)))
method("partition")(lambda a, *args, **keywords: assign(a, ..., _partition(a, *args, **keywords)))
method("setflags")(lambda a, write=None: a.value_[...].setflags(write))  # only its errors matter


@rule(np.unique)
def _unique(ar: Any, return_index: bool = False, *, axis: Any = None, **options: Any) -> Any:
    _, first, *rest = np.unique(values_of(ar), True, axis=axis, **options)
    found = np.take(asarray(ar), first, axis)
    return (found, *[first] * return_index, *rest) if return_index or rest else found


@rule(np.bincount)
def _bincount(x: Any, weights: Any, minlength: int = 0) -> Any:
    weights = asarray(weights)
    totals, x = np.bincount(x, weights.value_, minlength), np.array(x, np.intp)
    return linear(totals, weights, lambda g: g[x])


@rule(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    counts, edges = on_values(np.histogram, a, bins, range, weights=weights)
    if holds_active(weights):
        points = np.ravel(values_of(a))
        inside = (points >= edges[0]) & (points <= edges[-1])
        at = np.minimum(np.searchsorted(edges, points[inside], "right") - 1, len(counts) - 1)
        sums = zeros(counts.shape, weights := asarray(weights))
        call(np.add.at, sums, at, weights.ravel()[inside])
        counts = with_value(counts, lift(sums))  # whose dtype is that of the weights
    if np.ndim(values_of(bins)):
        edges = asarray(bins)
    elif range is not None or np.size(values_of(a)):
        low, high = (call(np.min, a), call(np.max, a)) if range is None else range
        margin = 0.5 * (plain(low) == plain(high))
        edges = with_value(edges, call(np.linspace, low - margin, high + margin, len(edges)))
    return (counts / call(np.diff, edges) / counts.sum() if density else counts), edges


@rule(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    given = x, xp, fp, left, right, period
    value = np.interp(*map(values_of, given))
    x, xp, fp = operand(x), asarray(xp, float), asarray(fp, value.dtype)
    if period is not None:
        order = np.argsort(values_of(xp := xp % (period := abs(period))))
        xp, fp, x = xp[order], fp[order], x % period
        xp = call(np.concatenate, [xp[-1:] - period, xp, xp[:1] + period])
        fp = call(np.concatenate, [fp[-1:], fp, fp[:1]])
    k = np.clip(np.searchsorted(plain(xp), plain(x), "right") - 1, 0, max(len(xp) - 2, 0))
    inside = fp[k]
    if len(xp) > 1:
        with np.errstate(all="ignore"):
            slope = (fp[k + 1] - fp[k]) / (xp[k + 1] - xp[k])
            inside = slope * (x - xp[k]) + fp[k]
        if not np.all(is_finite := np.isfinite(plain(slope))):  # a knot still has its own level
            inside = _where(is_finite | np.isnan(value), inside, fp[k + (x == xp[k + 1])])
    found = _where(x > xp[-1], fp[-1] if right is None else right, inside)
    return with_value(value, _where(x < xp[0], fp[0] if left is None else left, found)[()])
