"""Arrays rearranged, joined and repeated."""

import math
from typing import Any

import numpy as np

from retrograd.library.primitives import (
    axis_number,
    flat,
    in_place_of_view,
    is_static,
    refuse,
    rolled,
)
from retrograd.library.registry import Arrays, implements, internal


def with_extent(shape: Any, axis: int, extent: Any) -> Any:
    """This and `along` are called so often that the front end has its own of each."""
    axis = axis_number(axis, len(shape))
    return (*shape[:axis], extent, *shape[axis + 1 :])


def along(a: Any, axis: int, key: Any) -> Any:
    """The subscript that applies `key` to one axis."""
    return (*(slice(None),) * axis_number(axis, np.ndim(a)), key)


@internal
def as_lines(a: Any, axis: Any) -> Any:
    """To be read at once, with all that a reduction over `axis` combines along the last axis."""
    if axis is None:
        return flat(a)
    if not isinstance(axis, tuple | list):
        return np.moveaxis(a, axis, -1)
    moved = np.moveaxis(a, axis, tuple(range(-len(axis), 0)))
    kept = moved.ndim - len(axis)
    return flat(moved).reshape((*moved.shape[:kept], math.prod(moved.shape[kept:])))


@implements(np.ndarray.flatten)
def flatten(a: Any, order: str = "C") -> Any:
    return a.ravel(order).copy()


@implements(np.ndarray.item)
def item(a: Any) -> Any:
    if a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return flat(a)[0].item()


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    a = np.atleast_1d(np.asarray(a, dtype))
    return np.ravel(a).reshape(a.shape)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.ascontiguousarray(np.transpose(a), dtype).T


@implements(np.fliplr)
def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


@implements(np.flipud)
def flipud(m: Any) -> Any:
    return np.flip(m, 0)


@implements(np.atleast_1d)
def atleast_1d(a: Any, /) -> Any:
    return np.asarray(a) if np.ndim(a) else np.expand_dims(a, 0)


@implements(np.atleast_2d)
def atleast_2d(a: Any, /) -> Any:
    return np.asarray(a) if np.ndim(a) > 1 else np.atleast_1d(a)[None]


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> Any:
    if len(args) < 2:
        return (tuple(args[0]) if isinstance(args[0], tuple | list) else args) if args else ()
    first, rest = np.broadcast_shapes(args[0]), np.broadcast_shapes(*args[1:])
    first, rest = (1,) * (len(rest) - len(first)) + first, (1,) * (len(first) - len(rest)) + rest
    for m, n in tuple(zip(first, rest, strict=True)):
        if m != n and m != 1 and n != 1:
            raise ValueError(f"shape mismatch: {first} and {rest} cannot be broadcast together")
    return tuple(n if m == 1 else m for m, n in zip(first, rest, strict=True))


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    result = np.full(shape, array, np.asarray(array).dtype)
    if np.ndim(array) > result.ndim:
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    return in_place_of_view(result, array)


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0, *, dtype: Any = None) -> Any:
    if axis is None:
        return np.concatenate([flat(each) for each in arrays], dtype=dtype)
    parts = [np.asarray(each) for each in arrays]
    if len(parts) == 0 or parts[0].ndim == 0:
        raise ValueError("need at least one array, with at least one axis, to concatenate")
    shape = with_extent(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    result = np.empty(shape, np.result_type(*parts) if dtype is None else dtype)
    start = 0
    for part in parts:
        if part.ndim != result.ndim or with_extent(part.shape, axis, shape[axis]) != shape:
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match"
                f" exactly, but the shapes are {parts[0].shape} and {part.shape}"
            )
        result[along(result, axis, slice(start, start + part.shape[axis]))] = part
        start += part.shape[axis]
    return result


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    return np.concatenate([np.expand_dims(each, axis) for each in arrays], axis)


@implements(np.hstack)
def hstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_1d(each) for each in tup], int(np.ndim(tup[0]) > 1))


@implements(np.vstack)
def vstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_2d(each) for each in tup])


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return np.concatenate([a if np.ndim(a) > 1 else np.atleast_2d(a).T for a in tup], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((arr, values), axis)


@implements(np.roll, arrays=Arrays.FUSED)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if isinstance(axis, tuple | list) or np.ndim(shift):
        axes = axis if isinstance(axis, tuple | list) else (axis,)
        if len(axes) == 1 and np.ndim(shift):
            return np.roll(a, np.sum(shift), axes[0])
        if np.ndim(shift) and len(shift) not in (1, len(axes)):
            raise ValueError("shape mismatch: `shift` and `axis` cannot be broadcast together")
        for k, each in enumerate(tuple(axes)):
            a = np.roll(a, shift[k % len(shift)] if np.ndim(shift) else shift, each)
        return a if len(axes) else np.array(a)
    if axis is None and np.ndim(a) != 1:
        return np.roll(flat(a), shift, 0).reshape(np.shape(a))
    axis = axis_number(0 if axis is None else axis, np.ndim(a))
    extent = np.shape(a)[axis]
    if isinstance(shift, int) and is_static(abs(shift)):
        return rolled(a, shift, axis)
    shift = int(shift) % max(extent, 1)
    if axis < np.ndim(a) - 1:
        return rolled(a, shift, axis)
    # Along a row, all that comes round would be too many for a loop to treat as its boundary.
    a = np.asarray(a)
    result = np.empty_like(a)
    result[along(a, axis, slice(shift, None))] = a[along(a, axis, slice(extent - shift))]
    result[along(a, axis, slice(shift))] = a[along(a, axis, slice(extent - shift, None))]
    return result


@implements(np.repeat, np.ndarray.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.repeat(flat(a), repeats, 0)
    counts = np.empty(np.shape(a)[axis_number(axis, np.ndim(a))], np.int64)
    counts[:] = np.asarray(repeats) | 0  # which a float refuses
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values.")
    origins, start = np.empty(counts.sum(), np.int64), 0
    for origin, count in enumerate(counts):
        for k in range(count):
            origins[start + k] = origin
        start += count
    return np.take(a, origins, axis)


@implements(np.tile)
def tile(a: Any, /, reps: Any) -> Any:
    counts = tuple(reps) if np.ndim(reps) else (reps,)
    shape = (1,) * (len(counts) - np.ndim(a)) + np.shape(a)
    counts = (1,) * (len(shape) - len(counts)) + counts
    copies = np.empty([n for pair in zip(counts, shape, strict=True) for n in pair], flat(a).dtype)
    copies[...] = flat(a).reshape([n for extent in shape for n in (1, extent)])
    return copies.reshape([count * n for count, n in zip(counts, shape, strict=True)])


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    result = np.asarray(array)
    widths = np.full((result.ndim, 2), pad_width)
    if np.any(widths < 0):
        raise ValueError("index can't contain negative values")
    values = np.full((result.ndim, 2), constant_values, result.dtype)
    for axis in tuple(range(result.ndim)):
        before, extent = widths[axis, 0], result.shape[axis]
        if mode == "constant":
            inner, total = result, extent + before + widths[axis, 1]
            result = np.empty(with_extent(inner.shape, axis, total), inner.dtype)
            result[along(inner, axis, slice(before))] = values[axis, 0]
            result[along(inner, axis, slice(before, before + extent))] = inner
            result[along(inner, axis, slice(before + extent, None))] = values[axis, 1]
        else:
            places = np.arange(-before, extent + widths[axis, 1])
            result = np.take(result, _folded(places, extent, mode), axis)
    return result


@internal
def _folded(places: Any, extent: int, mode: str) -> Any:
    """The places inside an axis whose values padding repeats at these."""
    if mode == "edge":
        return np.clip(places, 0, extent - 1)
    if mode == "wrap":
        return places % extent
    if mode == "symmetric":
        return np.minimum(places % (2 * extent), (-1 - places) % (2 * extent))
    if mode == "reflect":
        period = max(2 * extent - 2, 1)
        return np.minimum(places % period, -places % period)
    return refuse("this mode is not supported", "use constant, edge, wrap, symmetric or reflect")


@implements(np.take, np.ndarray.take)
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.take(flat(a), indices, 0)
    places = np.asarray(indices) + 0  # truth values count as 0 and 1 here
    taken = np.asarray(a)[along(a, axis, places)]
    return taken.copy() if np.ndim(places) == 0 and np.ndim(taken) else taken
