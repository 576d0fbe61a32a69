"""What follows from the order of elements: quantiles, and arrays as sets."""

import math
from typing import Any

import numpy as np

from retrograd.library.numpy.shapes import as_lines
from retrograd.library.primitives import flat, refuse
from retrograd.library.registry import implements, internal


@internal
def _kept_shape(a: Any, axis: Any) -> Any:
    """That of a reduction with `keepdims`."""
    return np.sum(np.zeros(np.shape(a), bool), axis, keepdims=True).shape


@internal
def _quantiles(a: Any, q: Any, axis: Any, method: str, keepdims: bool, skip_nan: bool) -> Any:
    if method != "linear":
        refuse("only the linear method of quantiles is supported", "leave `method` out")
    ranked, levels = np.sort(as_lines(a, axis)) * 1.0, flat(q)
    if not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    lines = flat(ranked).reshape(math.prod(ranked.shape[:-1]), ranked.shape[-1])
    found = np.full(
        (len(levels), len(lines)), math.nan, np.result_type(ranked, q if np.isscalar(q) else levels)
    )
    for j, line in enumerate(lines):
        count = np.count_nonzero(line == line)  # NaN sorts last
        for k, level in enumerate(
            levels[: len(levels) if count and (skip_nan or count == len(line)) else 0]
        ):
            place = level * (count - 1)
            below = int(place)
            low, high = line[below], line[min(below + 1, count - 1)]
            found[k, j] = low + (high - low) * (place - below)
    kept = _kept_shape(a, axis) if keepdims else ranked.shape[:-1]
    result = found.reshape((*np.shape(q), *kept))
    return result if result.ndim else result[()]


def _family(quantile: object, percentile: object, skip_nan: bool) -> None:
    @implements(quantile)
    def of_fractions(
        a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
    ) -> Any:
        return _quantiles(a, q, axis, method, keepdims, skip_nan)

    @implements(percentile)
    def of_hundredths(
        a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
    ) -> Any:
        fractions = np.divide(q, 100) if np.ndim(q) else q / 100
        return _quantiles(a, fractions, axis, method, keepdims, skip_nan)


_family(np.quantile, np.percentile, False)
_family(np.nanquantile, np.nanpercentile, True)


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """A mean of the middle two, which unlike the quantile's interpolation is right beside inf."""
    ranked = np.sort(as_lines(a, axis)) * 1.0
    count = np.sum(ranked == ranked, -1, keepdims=True)  # NaN sorts last
    middle = np.concatenate((np.maximum(count - 1, 0) // 2, count // 2), -1)
    found = np.mean(np.take_along_axis(ranked, middle[..., : 2 * ranked.shape[-1]], -1), -1)
    return np.reshape(found, _kept_shape(a, axis)) if keepdims else found


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    """Sorted, which is one of the orders that NumPy allows."""
    return np.sort(a, axis)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    return np.argsort(a, axis)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Any:
    order = np.argsort(keys[0], axis)
    for key in keys[1:]:  # each sort is stable
        among_ties = np.argsort(np.take_along_axis(np.asarray(key), order, axis), axis)
        order = np.take_along_axis(order, among_ties, axis)
    return order


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = np.asarray(bins)
    falling = len(edges) > 1 and edges[0] > edges[-1]
    edges = edges[:: -1 if falling else 1]
    if np.any(edges[:-1] > edges[1:]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    places = np.searchsorted(edges, x, "left" if right else "right")
    return len(edges) - places if falling else places


@internal
def _is_among(values: Any, ranked: Any) -> Any:
    return (np.searchsorted(ranked, values, "right") > np.searchsorted(ranked, values)) & (
        values == values
    )


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((ar1, ar2), axis=None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any) -> Any:
    first, second = np.unique(ar1), np.unique(ar2)
    return first[_is_among(first, second)].astype(np.result_type(first, second))


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any) -> Any:
    first = np.unique(ar1)
    return first[~_is_among(first, np.unique(ar2))]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any) -> Any:
    return np.sort(np.concatenate((np.setdiff1d(ar1, ar2), np.setdiff1d(ar2, ar1))))
