"""The methods of ufuncs, and the reductions that are too common to be entered."""

import itertools
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import is_active, linear, plain
from retrograd.interpreted.loads import counting
from retrograd.interpreted.registry import method, rule
from retrograd.interpreted.rules.results import delivered, laid_out, on_values
from retrograd.interpreted.stores import accumulate, assign, writable

_NOTHING: Any = np._NoValue
_EXTREMES: dict[Any, Any] = {np.maximum: np.argmax, np.minimum: np.argmin}
_LOGICAL = np.logical_and, np.logical_or, np.logical_xor
_ASSOCIATIVE = np.multiply, np.logaddexp, np.logaddexp2, np.hypot, np.fmax, np.fmin


@rule(np.ufunc.reduce)
def _reduce(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _NOTHING,
    where: Any = True,
) -> Any:
    array, keepdims = asarray(array, dtype), keepdims is not _NOTHING and keepdims
    has_initial = initial is not _NOTHING and initial is not None
    if ufunc in _LOGICAL:
        return on_values(ufunc.reduce, array, axis, dtype, out=out, keepdims=keepdims, where=where)
    if where is not True and where is not _NOTHING:
        array = call(np.where, where, array, initial if ufunc.identity is None else ufunc.identity)
    is_all = axis is None or not array.ndim
    axes = tuple(range(array.ndim)) if is_all else normalize_axis_tuple(axis, array.ndim)
    kept = tuple(1 if k in axes else n for k, n in enumerate(array.shape))
    if not (is_active(array) and array.size):
        start = {"initial": plain(initial)} if has_initial and ufunc.identity is None else {}
        found = ufunc.reduce(plain(array), axes, dtype, keepdims=keepdims, **start)
    elif ufunc is np.add:
        value = np.add.reduce(array.value_, axes, keepdims=keepdims)
        found = linear(value, array, partial(_spread, kept, array.shape))
    else:
        rest = [k for k in range(array.ndim) if k not in axes]
        rows = array.transpose(*axes, *rest).reshape(-1, *(array.shape[k] for k in rest))
        if has_initial and ufunc not in (*_ASSOCIATIVE, *_EXTREMES):  # so the order matters
            rows, has_initial = asarray([call(ufunc, initial, rows[0]), *rows[1:]]), False
        found = _folded(ufunc, rows)
        found = asarray(found).reshape(kept) if keepdims else found
    return delivered(call(ufunc, initial, found) if has_initial else found, out)


def _spread(kept: tuple[int, ...], shape: tuple[int, ...], adjoint: Any) -> Any:
    return np.broadcast_to(asarray(adjoint).reshape(kept), shape)


def _folded(ufunc: Any, rows: Any) -> Any:
    """The reduction of the rows by a ufunc, along the first axis."""
    if ufunc in _EXTREMES:
        best = _EXTREMES[ufunc](rows.value_, 0)
        return rows[(best, *np.indices(np.shape(best), sparse=True))]
    while len(rows) > 1 and ufunc in _ASSOCIATIVE:
        half = len(rows) // 2
        pairs = call(ufunc, rows[:half], rows[half : 2 * half])
        rows = call(np.concatenate, [pairs, rows[-1:]]) if len(rows) % 2 else pairs
    total = abs(rows[0]) if ufunc is np.hypot else +rows[0]  # which starts from zero
    for row in rows[1:]:
        total = call(ufunc, total, row)
    return total


@rule(np.ufunc.accumulate)
def _accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    array = asarray(array, dtype)
    if axis is None:
        array, axis = array.ravel(), 0
    if not is_active(array):
        return delivered(ufunc.accumulate(array, axis, dtype), out)
    if ufunc is np.add:
        value = np.cumsum(plain(array), axis)
        found = linear(value, array, lambda g: np.flip(np.cumsum(np.flip(g, axis), axis), axis))
        return delivered(found, out)
    if ufunc in _LOGICAL:
        return on_values(ufunc.accumulate, array, axis, out=out)
    rows, step = np.moveaxis(array, axis, 0).copy(), 1
    if ufunc not in (*_ASSOCIATIVE, *_EXTREMES):
        rows = asarray(list(itertools.accumulate(rows, partial(call, ufunc)))).reshape(rows.shape)
        return delivered(laid_out(np.moveaxis(rows, 0, axis), array), out)
    while step < len(rows):
        rows = call(np.concatenate, [rows[:step], call(ufunc, rows[:-step], rows[step:])])
        step *= 2
    return delivered(laid_out(np.moveaxis(rows, 0, axis), array), out)


@rule(np.ufunc.reduceat)
def _reduceat(ufunc: Any, array: Any, indices: Any, axis: int = 0) -> Any:
    rows = np.moveaxis(asarray(array), axis, 0)
    if not len(indices):
        return np.moveaxis(rows[:0].copy(), 0, axis)
    indices = np.asarray(indices).tolist()
    bounds = zip(indices, [*indices[1:], len(rows)], strict=True)
    found = [_reduce(ufunc, rows[start : max(stop, start + 1)]) for start, stop in bounds]
    return laid_out(np.moveaxis(asarray(found), 0, axis), asarray(array))


@rule(np.ufunc.outer)
def _outer(ufunc: Any, a: Any, b: Any, **keywords: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return call(ufunc, a.reshape(a.shape + (1,) * b.ndim), b, **keywords)


@rule(np.ufunc.at)
def _at(ufunc: Any, a: Any, indices: Any, *b: Any) -> None:
    a = writable(a, b)
    if ufunc in (np.add, np.subtract) and is_active(a):
        return accumulate(a, indices, b[0] if ufunc is np.add else -asarray(b[0]))
    at = counting(a.size).reshape(a.shape)[indices]
    others = [np.broadcast_to(asarray(each), at.shape).ravel() for each in b]
    for k, position in enumerate(at.flat):
        key = np.unravel_index(position, a.shape)
        assign(a, key, call(ufunc, a[key], *(each[k] for each in others)))
    return None


def _reduction(ufunc: Any, a: Any, axis: Any = None, *args: Any, **keywords: Any) -> Any:
    args = (None, *args) if ufunc in _EXTREMES and args else args  # which take no dtype
    return _reduce(ufunc, a, axis, *args, **keywords)


def _scan(ufunc: Any, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _accumulate(ufunc, a, axis, dtype, out)


for _name, _ufunc in {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}.items():
    method(_name)(rule(getattr(np, _name))(partial(_reduction, _ufunc)))
rule(np.amax)(partial(_reduction, np.maximum))
rule(np.amin)(partial(_reduction, np.minimum))
method("cumsum")(rule(np.cumsum)(partial(_scan, np.add)))
method("cumprod")(rule(np.cumprod)(partial(_scan, np.multiply)))


@rule(np.mean)
@method("mean")
def _mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    where: Any = True,
) -> Any:
    a = asarray(a)
    total = _reduce(np.add, a, axis, dtype, None, keepdims, where=where)
    return delivered(_share(total, _count(a, axis, where, total)), out)


def _count(a: Any, axis: Any, where: Any, total: Any) -> Any:
    """How many elements went into each total."""
    if where is True or where is _NOTHING:
        return a.size // max(total.size, 1)
    return np.broadcast_to(where, a.shape).sum(axis).reshape(total.shape)


def _share(total: Any, count: Any) -> Any:
    """The quotient, in the dtype of the total."""
    found = total / count
    return found if found.dtype == total.dtype else found.astype(total.dtype)


@rule(np.var)
@method("var")
def _var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a = asarray(a)
    apart = a - (_mean(a, axis, dtype, None, True, where) if mean is None else mean)
    total = _reduce(np.add, (apart * apart.conj()).real, axis, dtype, None, keepdims, where=where)
    freedom = _count(a, axis, where, total) - (ddof if correction is None else correction)
    return delivered(_share(total, freedom * (freedom > 0)), out)


@rule(np.std)
@method("std")
def _std(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, **more: Any
) -> Any:
    return delivered(np.sqrt(_var(a, axis, dtype, None, ddof, **more)), out)


@rule(np.trace)
@method("trace")
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return asarray(a).diagonal(offset, axis1, axis2).sum(-1, dtype)
