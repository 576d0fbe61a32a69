"""Arrays cut into pieces, built of pieces, and with pieces put in or taken out."""

from typing import Any

import numpy as np

from retrograd.library.complex_forms import Treatment, generic, takes_complex
from retrograd.library.numpy.shapes import along, with_extent
from retrograd.library.primitives import axis_number, flat, refuse
from retrograd.library.registry import implements, internal


@generic(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    ary, cuts = np.asarray(ary), indices_or_sections
    if np.ndim(cuts) == 0:
        if cuts < 1:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(ary.shape[axis], cuts)
        cuts = [k * each + min(k, extra) for k in range(1, cuts)]
    edges = (None, *cuts, None)
    return [ary[along(ary, axis, slice(edges[k], edges[k + 1]))] for k in range(len(edges) - 1)]


@generic(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


@generic(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, int(np.ndim(ary) > 1))


@generic(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return np.split(ary, indices_or_sections, 0)


@generic(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 2)


@generic(np.atleast_3d)
def atleast_3d(a: Any, /) -> Any:
    return np.asarray(a) if np.ndim(a) > 2 else np.atleast_2d(a)[:, :, None]


@generic(np.dstack)
def dstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_3d(each) for each in tup], 2)


@internal
def _depth(nest: Any) -> int:
    return 1 + _depth(nest[0]) if isinstance(nest, list) else 0


@internal
def _most_axes(nest: Any) -> Any:
    if isinstance(nest, list):
        return max(0, *[_most_axes(each) for each in nest])
    return np.ndim(nest)


@internal
def _joined(nest: Any, depth: int, rank: int) -> Any:
    if depth == 0:
        return np.asarray(nest)[(None,) * (rank - np.ndim(nest)) + (...,)]
    return np.concatenate([_joined(each, depth - 1, rank) for each in nest], -depth)


@generic(np.block)
def block(arrays: Any) -> Any:
    depth = _depth(arrays)
    return _joined(arrays, depth, max(depth, _most_axes(arrays))) if depth else np.array(arrays)


@generic(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.delete(flat(arr), obj, 0)
    kept = np.ones(np.shape(arr)[axis_number(axis, np.ndim(arr))], bool)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return np.take(arr, np.flatnonzero(kept), axis)


@generic(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.insert(flat(arr), obj, values, 0)
    arr, places = np.asarray(arr), np.atleast_1d(obj)
    places = np.flatnonzero(places) if places.dtype == np.bool_ else places
    extent = arr.shape[axis_number(axis, arr.ndim)]
    if np.any((places < -extent) | (places > extent)):
        raise IndexError(f"an index is out of bounds for an axis with size {extent}")
    values = np.asarray(values, arr.dtype)[(None,) * (arr.ndim - np.ndim(values)) + (...,)]
    if np.ndim(obj) == 0:
        values = np.moveaxis(values, 0, axis)
    places = np.where(places < 0, places + extent, places)
    if len(places) == 1:
        places = np.full(values.shape[axis], places[0])
    places[np.argsort(places)] += np.arange(len(places))
    result = np.empty(with_extent(arr.shape, axis, extent + len(places)), arr.dtype)
    is_old = np.ones(extent + len(places), bool)
    is_old[places] = False
    result[along(arr, axis, places)] = values
    result[along(arr, axis, is_old)] = arr
    return result


@generic(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = axes
    if k % 2 == 0:
        return np.flip(m, axes) if k % 4 else np.asarray(m)
    return np.swapaxes(np.flip(m, second) if k % 4 == 1 else np.flip(m, first), first, second)


@generic(np.rollaxis)
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    axis, start = axis_number(axis, np.ndim(a)), start + np.ndim(a) if start < 0 else start
    return np.moveaxis(a, axis, start - int(axis < start))


@implements(np.matrix_transpose, np.linalg.matrix_transpose, np.ndarray.mT)
def matrix_transpose(x: Any, /) -> Any:
    return np.swapaxes(x, -1, -2)


takes_complex(Treatment.LINEAR, np.matrix_transpose, np.linalg.matrix_transpose, np.ndarray.mT)


@generic(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> Any:
    shape = np.broadcast_shapes(*[np.shape(each) for each in args])
    return tuple(np.broadcast_to(each, shape) for each in args)


@generic(np.copyto)
def copyto(dst: Any, src: Any, *, where: Any = None) -> None:
    dst[...] = src if where is None else np.where(where, src, dst)


@internal
def _along_axis(arr: Any, indices: Any, axis: int) -> Any:
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    axis, grids = axis_number(axis, arr.ndim), np.indices(arr.shape, sparse=True)
    return *grids[:axis], indices, *grids[axis + 1 :]


@generic(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    return flat(arr)[indices] if axis is None else arr[_along_axis(arr, indices, axis)]


@generic(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    arr[_along_axis(arr, indices, axis)] = values


@generic(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if len(condlist) == 0:
        return default
    return np.where(condlist[0], choicelist[0], np.select(condlist[1:], choicelist[1:], default))


# What the subscripts of `np.r_`, `np.c_`, `np.mgrid` and `np.ogrid` give


@internal
def _keys(key: Any) -> Any:
    keys = key if isinstance(key, tuple) else (key,)
    if isinstance(keys[0], str):
        refuse("a string in this subscript is not supported", "use np.concatenate")
    return keys


@internal
def _points(key: Any) -> Any:
    """Those of a slice, where an imaginary step is a count."""
    start = 0 if key.start is None else key.start
    if isinstance(key.step, complex):
        return np.linspace(start, key.stop, int(abs(key.step)))
    return np.arange(start, key.stop, 1 if key.step is None else key.step)


@internal
def _pieces(key: Any) -> Any:
    """As arrays of one dtype, to which Python's numbers give way."""
    pieces = [_points(each) if isinstance(each, slice) else each for each in _keys(key)]
    dtype = np.result_type(*[np.asarray(each) if np.ndim(each) else each for each in pieces])
    return [np.atleast_1d(np.asarray(each, dtype)) for each in pieces]


@internal
def joined_rows(key: Any) -> Any:
    return np.concatenate(_pieces(key))


@internal
def joined_columns(key: Any) -> Any:
    return np.concatenate([a[:, None] if a.ndim == 1 else a for a in _pieces(key)], -1)


@internal
def open_grid(key: Any) -> Any:
    if not isinstance(key, tuple):
        return _points(key)
    lines = [_points(each) for each in key]
    return np.ix_(*[line.astype(np.result_type(*lines)) for line in lines])


@internal
def dense_grid(key: Any) -> Any:
    if not isinstance(key, tuple):
        return _points(key)
    return np.stack(np.meshgrid(*open_grid(key), indexing="ij"))


@internal
def the_key(key: Any) -> Any:
    return key


SUBSCRIPTS = {
    "r_": joined_rows,
    "c_": joined_columns,
    "mgrid": dense_grid,
    "ogrid": open_grid,
    "s_": the_key,
}
