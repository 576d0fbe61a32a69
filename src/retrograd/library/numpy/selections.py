"""Elements chosen, dropped or overwritten by masks and by positions."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from retrograd.library.complex_forms import generic
from retrograd.library.primitives import (
    axis_number,
    closure,
    derivative_order,
    flat,
    in_place_of_view,
    refuse,
)
from retrograd.library.registry import internal


@generic(np.choose)
def choose(a: Any, choices: Any) -> Any:
    if np.any(np.less(a, 0) | np.greater_equal(a, len(choices))):
        raise ValueError("invalid entry in choice array")
    if not isinstance(choices, np.ndarray):
        choices = np.stack(np.broadcast_arrays(*choices))
    return choices[(np.add(a, 0), *np.indices(choices.shape[1:], sparse=True))]


@generic(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    return np.take(a, np.flatnonzero(condition), axis)


@generic(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return np.compress(condition, arr)


@generic(np.put, np.ndarray.put)
def put(a: Any, ind: Any, v: Any) -> None:
    places = flat(ind)
    if np.any((places < -a.size) | (places >= a.size)):
        raise IndexError(f"an index is out of bounds for size {a.size}")
    if np.size(v):
        a[np.unravel_index(places % a.size, a.shape)] = np.resize(v, len(places))


@generic(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    if np.size(mask) != arr.size or (np.size(vals) == 0 and np.any(mask)):
        raise ValueError("mask and data must be the same size, and there must be values to insert")
    np.put(arr, np.flatnonzero(mask), vals)


@generic(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    np.place(a, mask, np.extract(mask, np.resize(values, a.size)))


@generic(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    line, shape = flat(a), np.broadcast_shapes(new_shape)
    if len(line) == 0:
        return np.zeros(shape, line.dtype)
    return line[np.arange(math.prod(shape)) % len(line)].reshape(shape)


@generic(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if np.ndim(filt) != 1 or trim not in ("fb", "bf", "f", "b"):
        refuse("only a vector can be trimmed", "pass one, with 'f', 'b' or 'fb'")
    kept = np.flatnonzero(np.not_equal(filt, 0))
    if len(kept) == 0:
        return filt[:0]
    return filt[0 if trim == "b" else kept[0] : len(filt) if trim == "f" else kept[-1] + 1]


@generic(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any) -> Any:
    points, result = flat(x), np.zeros(np.size(x), np.asarray(x).dtype)
    is_single = np.isscalar(condlist) or (np.ndim(x) > 0 and np.ndim(condlist[0]) == 0)
    masks = [flat(np.asarray(each, bool)) for each in ([condlist] if is_single else condlist)]
    if len(funclist) == len(masks) + 1:
        masks = [*masks, sum(masks) == 0]
    for mask, piece in tuple(zip(masks, funclist, strict=True)):
        result[mask] = piece(points[mask], *args) if callable(piece) else piece
    if len(condlist) > 1 and derivative_order() > 0:
        # A point that two pieces touch, and none holds, joins one of them if no value changes.
        edges = [flat(closure(np.asarray(each, bool))) for each in condlist]
        seams = (sum(masks[: len(edges)]) == 0) & (sum(edges) > 1)
        for edge, piece in tuple(zip(edges, funclist[: len(edges)], strict=True)):
            if callable(piece):
                _join(result, np.flatnonzero(seams & edge), points, piece, args)
    return result.reshape(np.shape(x))


@internal
def _join(result: Any, places: Any, points: Any, piece: Any, args: Any) -> None:
    if len(places):
        limits = np.empty(len(places), result.dtype)
        limits[:] = piece(points[places], *args)
        for place, limit in zip(places, limits, strict=True):
            if limit == result[place]:
                result[place] = limit


@generic(sliding_window_view)
def sliding_windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, widths = np.asarray(x), np.broadcast_shapes(window_shape)
    axes = tuple(range(x.ndim)) if axis is None else np.broadcast_shapes(axis)
    if len(axes) != len(widths):
        raise ValueError("Must provide matching length window_shape and axis")
    return in_place_of_view(_windows(x, widths, [axis_number(each, x.ndim) for each in axes]), x)


@internal
def _windows(x: Any, widths: Any, axes: Any) -> Any:
    if not axes:
        return x
    if not 0 <= widths[0] <= x.shape[axes[0]]:
        raise ValueError("window shape cannot be negative, or larger than input array shape")
    places = np.arange(x.shape[axes[0]] - widths[0] + 1)[:, None] + np.arange(widths[0])
    windows = np.moveaxis(np.take(x, places, axes[0]), axes[0] + 1, -1).copy()
    return _windows(windows, widths[1:], axes[1:])


@internal
def _flat_places(a: Any, key: Any) -> Any:
    if not isinstance(key, int | np.integer):
        return np.unravel_index(np.arange(a.size)[key], a.shape)
    if not -a.size <= key < a.size:
        raise IndexError(f"index {key} is out of bounds for size {a.size}")
    return np.unravel_index(int(key) % a.size, a.shape)


@internal
def flat_item(a: Any, key: Any) -> Any:
    return a[_flat_places(a, key)]


@internal
def set_flat_item(a: Any, key: Any, value: Any) -> None:
    """Values are repeated, or cut short, to fit."""
    places = _flat_places(a, key)
    a[places] = np.resize(value, np.shape(places[0])) if np.ndim(value) else value
