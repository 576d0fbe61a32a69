"""Reductions that are made of sums and extremes, and histograms."""

import math
from typing import Any

import numpy as np

from retrograd.language.errors import Unsupported
from retrograd.library.primitives import flat
from retrograd.library.registry import Arrays, implements, internal, internal_on


@internal_on(Arrays.FUSED)
def _count(a: Any, axis: Any, where: Any, keepdims: bool) -> Any:
    """How many elements go into each result."""
    if where is not None:
        return np.sum(np.ones(np.shape(a), bool), axis, keepdims=keepdims, where=where)
    if isinstance(axis, tuple):
        return math.prod(tuple(np.size(a, each) for each in axis))
    return np.size(a, axis)


@implements(np.mean, np.ndarray.mean, arrays=Arrays.FUSED)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = None
) -> Any:
    if dtype is None and np.asarray(a).dtype.kind != "f":
        dtype = np.float64
    total = np.sum(a, axis, dtype, keepdims=keepdims, where=where)
    return (total / _count(a, axis, where, keepdims)).astype(total.dtype)


@implements(np.var, np.ndarray.var, arrays=Arrays.FUSED)
def var(
    a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = None
) -> Any:
    centre = np.mean(a, axis, keepdims=axis is not None, where=where)
    squares = np.sum(np.square(np.subtract(a, centre)), axis, keepdims=keepdims, where=where)
    freedom = _count(a, axis, where, keepdims) - ddof
    if where is None:
        return squares / float(max(freedom, 0))
    return (squares / np.maximum(freedom, 0)).astype(squares.dtype)


@internal
def root_of_squares(squares: Any) -> Any:
    """As for `abs`, the slope at zero is zero."""
    return np.sqrt(np.where(squares == 0, 0, squares))


@implements(np.std, np.ndarray.std, arrays=Arrays.FUSED)
def std(
    a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = None
) -> Any:
    return root_of_squares(np.var(a, axis, ddof=ddof, keepdims=keepdims, where=where))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False) -> Any:
    if weights is None:
        centre, total = np.mean(a, axis), _count(a, axis, None, False)
    else:
        centre, total = _weighted_mean(a, axis, weights)
    return (centre, np.full_like(centre, total)[()]) if returned else centre


@internal
def _weighted_mean(a: Any, axis: Any, weights: Any) -> Any:
    a, weights = np.asarray(a), np.asarray(weights)
    if weights.ndim != a.ndim and axis is not None:
        last = tuple(range(-np.size(axis), 0))
        a, axis = np.moveaxis(a, axis, last), last
    if weights.shape != (a.shape if weights.ndim == a.ndim or axis is None else a.shape[axis[0] :]):
        raise ValueError("the weights must have the shape of the array, or of its axes")
    weights = weights.astype(
        np.result_type(a, weights, 1.0 if a.dtype.kind in ("f", "c") else float)
    )
    total = np.sum(weights, axis)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(weights * a, axis) / total, total


@implements(np.nansum, arrays=Arrays.FUSED)
def nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.where(np.isnan(a), False, a), axis, keepdims=keepdims)


@implements(np.nanmean, arrays=Arrays.FUSED)
def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.nansum(np.multiply(a, 1.0), axis, keepdims=keepdims)
    return (total / np.sum(~np.isnan(a), axis, keepdims=keepdims)).astype(total.dtype)


@implements(np.nanmin)
def nanmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.fmin.reduce(a, axis, keepdims=keepdims)


@implements(np.nanmax)
def nanmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.fmax.reduce(a, axis, keepdims=keepdims)


@implements(np.ptp, arrays=Arrays.FUSED)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.count_nonzero, arrays=Arrays.FUSED)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.asarray(a).astype(bool), axis, keepdims=keepdims)


@implements(np.any, np.ndarray.any, arrays=Arrays.FUSED)
def any_true(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = None) -> Any:
    return np.sum(a, axis, bool, keepdims=keepdims, where=where)


@implements(np.all, np.ndarray.all, arrays=Arrays.FUSED)
def all_true(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = None) -> Any:
    return np.prod(a, axis, bool, keepdims=keepdims, where=where)


@implements(np.allclose, arrays=Arrays.FUSED)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal, arrays=Arrays.FUSED)
def array_equal(a1: Any, a2: Any) -> bool:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2)))


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    *,
    aweights: Any = None,
) -> Any:
    if np.ndim(m) > 2:
        raise ValueError("m has more than 2 dimensions")
    rows = np.atleast_2d(m) if rowvar or np.ndim(m) < 2 else np.transpose(m)
    if y is not None:
        rows = np.vstack((rows, y if rowvar or np.ndim(y) < 2 else np.transpose(y)))
    elif np.ndim(m) == 2 and len(rows) == 1:
        raise Unsupported("the covariance of one variable is 0-d; pass a 1-d array")
    columns = np.asarray(rows, np.result_type(rows, np.float64)).T
    columns = columns - np.average(columns, 0, aweights)
    lost, count = int(not bias) if ddof is None else ddof, len(columns)
    weighted = np.conj(columns) if np.iscomplexobj(columns) else columns
    if aweights is not None:
        weights = np.asarray(aweights, float)
        if np.any(weights < 0):
            raise ValueError("aweights cannot be negative")
        weighted, count = weighted * weights[:, None], np.sum(weights)
        lost = lost * np.sum(weights * weights) / count
    result = columns.T @ weighted / float(max(count - lost, 0))
    return result.reshape(()) if y is None and np.ndim(m) < 2 else result


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = np.cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = np.sqrt(np.diag(covariance))
    return np.clip(covariance / spread[:, None] / spread, -1, 1)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    bins = np.asarray(x) + np.int64(0) | 0  # which a float refuses
    if bins.ndim != 1 or (weights is not None and np.shape(weights) != bins.shape):
        raise ValueError("the list must be 1-d, and the weights must have its length")
    if minlength < 0 or np.any(bins < 0):
        raise ValueError("neither the list's elements nor minlength may be negative")
    totals = np.zeros(max(bins.max(initial=-1) + 1, minlength), int if weights is None else float)
    for k, number in enumerate(bins):
        totals[number] += 1 if weights is None else weights[k]
    return totals


@internal
def _even_edges(values: Any, bins: int, limits: Any) -> Any:
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is not None:
        low, high = limits[0] * 1.0, limits[1] * 1.0
    else:
        low, high = (values.min() * 1.0, values.max() * 1.0) if len(values) else (0.0, 1.0)
    if not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError(f"the range [{low}, {high}] is not finite and increasing")
    if low == high:
        low, high = low - 0.5, high + 0.5
    return np.linspace(low, high, bins + 1, dtype=np.result_type(low, high, values))


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    values, is_even = flat(a), np.ndim(bins) == 0
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    edges = _even_edges(values, bins, range) if is_even else np.asarray(bins)
    if np.any(edges[:-1] > edges[1:]):
        raise ValueError("`bins` must increase monotonically, when an array")
    amounts = None if weights is None else flat(weights)
    totals = np.zeros(len(edges) - 1, int if amounts is None else amounts.dtype)
    low, high, last = edges[0], edges[-1], len(totals) - 1
    for k, value in enumerate(values):
        if low <= value <= high:
            if is_even:  # a guess, which rounding may have put one bin out
                number = min(int((value - low) * (len(totals) / (high - low))), last)
                number -= int(value < edges[number])
                number += int(number < last and value >= edges[number + 1])
            else:
                number = min(int(np.searchsorted(edges, value, "right")) - 1, last)
            totals[number] += 1 if amounts is None else amounts[k]
    return totals / np.diff(edges).astype(float) / totals.sum() if density else totals, edges


@implements(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    if np.ndim(x) != 1 or np.shape(x) != np.shape(y):
        raise ValueError("x and y must be 1-d, and have the same length.")
    is_pair = isinstance(bins, tuple | list) and len(bins) == 2
    if isinstance(bins, np.ndarray) and bins.ndim and len(bins) == 2:
        raise Unsupported("the bins of each axis must be given as a tuple, not as an array")
    (across, down), limits = (
        bins if is_pair else (bins, bins),
        (None, None) if range is None else range,
    )
    x_edges, y_edges = np.histogram(x, across, limits[0])[1], np.histogram(y, down, limits[1])[1]
    totals = np.zeros((len(x_edges) + 1, len(y_edges) + 1))  # with a border for what is outside
    rows = np.searchsorted(x_edges, x, "right") - np.equal(x, x_edges[-1])
    columns = np.searchsorted(y_edges, y, "right") - np.equal(y, y_edges[-1])
    np.add.at(totals, (rows, columns), 1.0 if weights is None else weights)
    return totals[1:-1, 1:-1].copy(), x_edges, y_edges


@implements(np.nanprod, arrays=Arrays.FUSED)
def nanprod(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.prod(np.where(np.isnan(a), True, a), axis, keepdims=keepdims)


@implements(np.nancumsum)
def nancumsum(a: Any, axis: Any = None) -> Any:
    return np.cumsum(np.where(np.isnan(a), False, a), axis)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: Any = None) -> Any:
    return np.cumprod(np.where(np.isnan(a), True, a), axis)


@implements(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    offsets = np.where(np.isnan(a), 0, a - np.nanmean(a, axis, keepdims=True))
    squares = np.sum(offsets * offsets, axis, keepdims=keepdims)
    freedom = np.sum(~np.isnan(a), axis, keepdims=keepdims) - ddof
    return (squares / np.where(freedom > 0, freedom, np.nan)).astype(squares.dtype)


@implements(np.nanstd)
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return root_of_squares(np.nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@internal
def _without_nan(a: Any, axis: Any, filler: float) -> Any:
    if np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return np.where(np.isnan(a), filler, a)


@implements(np.nanargmin)
def nanargmin(a: Any, axis: Any = None) -> Any:
    return np.argmin(_without_nan(a, axis, math.inf), axis)


@implements(np.nanargmax)
def nanargmax(a: Any, axis: Any = None) -> Any:
    return np.argmax(_without_nan(a, axis, -math.inf), axis)


@implements(np.isposinf, arrays=Arrays.FUSED)
def isposinf(x: Any) -> Any:
    return np.equal(x, math.inf)


@implements(np.isneginf, arrays=Arrays.FUSED)
def isneginf(x: Any) -> Any:
    return np.equal(x, -math.inf)
