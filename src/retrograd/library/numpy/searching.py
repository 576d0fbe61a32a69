"""Finding elements, and putting them in order. NaN sorts last, as in NumPy."""

import math
from typing import Any

import numpy as np

from retrograd.library.devices import on_device, order_by_merging, places_of_set
from retrograd.library.numpy.shapes import as_lines
from retrograd.library.primitives import (
    axis_number,
    flat,
)
from retrograd.library.registry import Arrays, implements, internal, internal_on

_BLOCK = 64  # elements of a mask that are skipped together if none is set
_RUN = 8  # elements that are sorted by insertion before merging starts


@internal
def _before(x: Any, y: Any) -> Any:
    return (x < y) | ((y != y) & (x == x))


@internal
def _each_line(function: Any, result: Any, a: Any) -> None:
    """`function` of each line along the last axis."""
    if a.ndim == 1:
        result[...] = function(a)
    else:
        for k in range(len(a)):
            _each_line(function, result[k, ...], a[k])


@internal
def _first_best(holds: Any, line: Any) -> int:
    place, best = 0, line[0]
    for k in range(1, len(line)):
        if not holds(best, line[k]) and best == best:
            place, best = k, line[k]
    return place


@internal
def _place_of_best(holds: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    lines = flat(a) if axis is None else np.moveaxis(a, axis, -1)
    if lines.shape[-1] == 0:
        raise ValueError("attempt to get the place of an extreme of an empty sequence")
    places = np.empty(lines.shape[:-1], np.int64)
    _each_line(lambda line: _first_best(holds, line), places, lines)
    if keepdims:
        return places.reshape((1,) * np.ndim(a)) if axis is None else np.expand_dims(places, axis)
    return places if places.ndim else places[()]


@implements(np.argmin, np.ndarray.argmin)
def argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _place_of_best(np.less_equal, a, axis, keepdims)


@implements(np.argmax, np.ndarray.argmax)
def argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _place_of_best(np.greater_equal, a, axis, keepdims)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    flags = flat(a)
    if on_device():
        return places_of_set(flags)
    places, count = np.empty(np.count_nonzero(flags) + 1, np.int64), 0
    for start in range(0, len(flags), _BLOCK):
        block, found = flags[start : start + _BLOCK], False
        for flag in block:
            found |= bool(flag)
        if found:
            for k, flag in enumerate(block):
                places[count] = start + k
                count += bool(flag)
    return places[:count]


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> Any:
    if np.any(np.less(indices, 0) | np.greater_equal(indices, np.prod(shape))):
        raise ValueError("an index is out of bounds for an array of this shape")
    return _unravelled(np.add(indices, np.int64(0)), tuple(shape))


@internal
def _unravelled(places: Any, shape: Any) -> Any:
    if len(shape) == 1:
        return (places,)
    return (*_unravelled(places // shape[-1], shape[:-1]), places % shape[-1])


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> Any:
    if np.ndim(a) == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    return _unravelled(np.flatnonzero(a), np.shape(a))


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    return np.stack(np.nonzero(a), 1) if np.ndim(a) else np.argwhere(flat(a))[:, :0]


@internal_on(Arrays.ELEMENTWISE)
def _either(condition: Any, x: Any, y: Any) -> Any:
    common = np.maximum(x, y).dtype.type
    return common(x) if condition else common(y)


@implements(np.where, arrays=Arrays.FUSED)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    return _either(condition, *choices)


@internal
def _sorting_order(line: Any) -> Any:
    """A stable merge sort."""
    if on_device():
        return order_by_merging(_before, line)
    n = len(line)
    keys, order = np.empty(n, line.dtype), np.empty(n, np.int64)
    for k, key in enumerate(line):
        gap = k
        while gap % _RUN and _before(key, keys[gap - 1]):
            keys[gap], order[gap] = keys[gap - 1], order[gap - 1]
            gap -= 1
        keys[gap], order[gap] = key, k
    next_keys, next_order, run = np.empty_like(keys), np.empty_like(order), _RUN
    while run < n:
        for start in range(0, n, 2 * run):
            middle, end = min(start + run, n), min(start + 2 * run, n)
            i, j = start, middle
            for k in range(start, end):  # with no branch, since none could be predicted
                right = int((i == middle) | ((j < end) & _before(keys[min(j, n - 1)], keys[i])))
                chosen = i + right * (j - i)
                next_keys[k], next_order[k] = keys[chosen], order[chosen]
                i, j = i + 1 - right, j + right
        keys, next_keys, order, next_order, run = next_keys, keys, next_order, order, 2 * run
    return order


@internal
def _by_lines(function: Any, a: Any, axis: Any, dtype: Any) -> Any:
    a, axis = (flat(a), 0) if axis is None else (np.asarray(a), axis)
    result = np.empty(a.shape, dtype)
    _each_line(function, np.moveaxis(result, axis, -1), np.moveaxis(a, axis, -1))
    return result


@implements(np.argsort, np.ndarray.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _by_lines(_sorting_order, a, axis, np.int64)


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _by_lines(lambda line: line[_sorting_order(line)], a, axis, np.asarray(a).dtype)


@implements(np.ndarray.sort)
def sort_in_place(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = np.sort(a, axis_number(axis, a.ndim))


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
) -> Any:
    items = flat(ar) if axis is None else np.moveaxis(ar, axis, 0)
    is_first = np.ones(len(items), bool)
    if axis is None:
        order = np.argsort(items) if return_index or return_inverse else None
        ranked = np.sort(items) if order is None else items[order]
        is_first[1:] = _before(ranked[:-1], ranked[1:])
    else:
        keys = flat(items).reshape(len(items), math.prod(items.shape[1:]))
        order = np.lexsort(keys.T[::-1])
        ranked = items[order]
        is_first[1:] = np.any(keys[order[1:]] != keys[order[:-1]], 1)
    found: Any = (ranked[is_first] if axis is None else np.moveaxis(ranked[is_first], 0, axis),)
    if return_index:
        found = *found, order[is_first]  # type: ignore[index]
    if return_inverse:
        inverse = np.empty(len(items), np.int64)
        inverse[order] = np.cumsum(is_first) - 1
        found = *found, inverse.reshape(np.shape(ar)) if axis is None else inverse
    if return_counts:
        found = *found, np.diff(np.flatnonzero(is_first), append=len(items))
    return found if len(found) > 1 else found[0]


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if keepdims:
        return np.expand_dims(
            np.median(a, axis), tuple(range(np.ndim(a))) if axis is None else axis
        )
    ranked = np.sort(as_lines(a, axis))
    n = ranked.shape[-1]
    middle = np.mean(ranked[..., (n - 1) // 2 : n // 2 + 1], -1)
    return np.where(np.isnan(ranked[..., -1:]).any(-1), np.nan, middle)


@internal
def _insertion_point(line: Any, value: Any, rightmost: bool) -> int:
    low, high = 0, len(line)
    while low < high:
        middle = (low + high) >> 1
        if not _before(value, line[middle]) if rightmost else _before(line[middle], value):
            low = middle + 1
        else:
            high = middle
    return low


@implements(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if side not in ("left", "right") or np.ndim(a) != 1:
        raise ValueError("searchsorted needs a 1-d array, and a side of 'left' or 'right'")
    line, values = np.asarray(a), flat(v)
    places = np.empty(len(values), np.int64)
    for k, value in enumerate(values):
        places[k] = _insertion_point(line, value, side == "right")
    return places.reshape(np.shape(v)) if np.ndim(v) else places[0]


@implements(np.isin)
def isin(element: Any, test_elements: Any) -> Any:
    return np.equal.outer(element, flat(test_elements)).any(-1)


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if period is not None:
        if period == 0 or np.shape(xp) != np.shape(fp):
            raise ValueError("period must not be zero, and xp and fp must be of the same length")
        order = np.pad(np.argsort(np.mod(xp, abs(period))), 1, "wrap")
        turned = np.mod(np.asarray(xp, float), abs(period))[order]
        turned[0], turned[-1] = turned[0] - abs(period), turned[-1] + abs(period)
        return np.interp(np.mod(x, abs(period)), turned, np.asarray(fp)[order])
    knots, levels, points = np.asarray(xp, float), np.asarray(fp, float), flat(x)
    if knots.ndim != 1 or knots.shape != levels.shape or len(knots) == 0:
        raise ValueError("xp and fp must be 1-d, of the same length, and not empty")
    result = np.empty(len(points))
    for k, point in enumerate(points):
        j = _insertion_point(knots, point, True) - 1
        if point != point and len(knots) > 1:
            result[k] = point
        elif j < 0:
            result[k] = levels[0] if left is None else left
        elif j == len(knots) - 1:
            result[k] = levels[j] if right is None or not point > knots[j] else right
        else:
            slope = (levels[j + 1] - levels[j]) / (knots[j + 1] - knots[j])
            level = slope * (point - knots[j]) + levels[j]
            if level != level:  # beside an infinity, one end may still give the level
                is_known = point == knots[j] or levels[j] == levels[j + 1]
                level = levels[j] if is_known else slope * (point - knots[j + 1]) + levels[j + 1]
            result[k] = level
    return result.reshape(np.shape(x)) if np.ndim(x) else result[0]
