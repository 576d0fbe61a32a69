"""Elements, views and rearrangements of a differentiated array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from retrograd.interpreted import graph
from retrograd.interpreted.elementwise import SAME
from retrograd.interpreted.graph import Active, Array, Scalar
from retrograd.interpreted.places import NDArray
from retrograd.interpreted.runs import running

_MOST_RANGES = 32
_BASIC = frozenset({int, slice, type(None), type(...), np.int64, np.int32})


def as_element(value: Any, dtype: np.dtype[Any]) -> Any:
    return (
        value if type(value.value_) is dtype.type else Scalar(dtype.type(value.value_), SAME, value)
    )


def element(array: Array, position: int) -> Any:
    buffer = array.buffer_
    if (found := buffer.cells.get(position)) is None:
        found = buffer.data.flat[position]
        if buffer.node is not None:
            found = buffer.cells[position] = Scalar(found, None, buffer.node, position)
    return found


def set_element(array: Array, position: int, value: Any) -> None:
    buffer = array.buffer_
    if (flat := buffer.flat) is None:
        flat = buffer.writable().reshape(-1)
    if type(value) is not Scalar:
        flat[position] = value = flat.dtype.type(value)
    else:
        if type(value.value_) is not flat.dtype.type:
            value = as_element(value, flat.dtype)
        flat[position] = value.value_
    buffer.cells[position] = buffer.dirty[position] = value


def position_of(array: Array, key: Any) -> int | None:
    """The position of the one element that integers select. None leaves other keys to NumPy."""
    position, shape, strides = array.frame_
    if type(key) is not tuple:
        if type(key) is int and len(shape) == 1 and 0 <= key < shape[0]:
            return position + key * strides[0]
        key = (key,)
    if len(key) != len(shape):
        return None
    if len(key) == 2:
        i, j = key
        if type(i) is int and type(j) is int and 0 <= i < shape[0] and 0 <= j < shape[1]:
            return position + i * strides[0] + j * strides[1]
    for index, extent, stride in zip(key, shape, strides):  # noqa: B905
        if type(index) is not int:
            if not isinstance(index, np.integer):
                return None
            index = int(index)
        if not -extent <= index < extent:
            return None
        position += (index + extent if index < 0 else index) * stride
    return position


def is_basic(key: Any) -> bool:
    """Whether NumPy gives a view for it."""
    classes = set(map(type, key)) if type(key) is tuple else {type(key)}
    return classes <= _BASIC or all(map(_is_integer, classes - _BASIC))


def _is_integer(cls: type) -> bool:
    return hasattr(cls, "__index__") and not issubclass(cls, bool | np.bool_ | np.ndarray | Active)


def counting(length: int) -> NDArray:
    """`np.arange(length)`, not to be written. A run makes each once, so a small gather is quick."""
    ranges = run.ranges if (run := running()) else {}
    if length not in ranges:
        if len(ranges) >= _MOST_RANGES:
            ranges.clear()
        ranges[length] = np.arange(length)
    found: NDArray = ranges[length]
    return found


def positions_of(array: Array, key: Any) -> Any:
    """The positions that a key selects, in a time that does not depend on the array's size."""
    offset, shape, strides = array.frame_
    if len(shape) == 1 and type(key) is np.ndarray and key.dtype.kind == "i":
        array.value_[key]  # for its errors
        key = key.astype(np.intp, copy=False)
        return offset + np.where(key < 0, key + shape[0], key) * strides[0]
    found = np.broadcast_to(np.intp(offset), shape)[key]
    for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
        indices = counting(extent).reshape(-1, *[1] * (len(shape) - axis - 1))
        found = found + np.broadcast_to(indices, shape)[key] * stride
    return np.asarray(found)


def view_of(array: Array, key: tuple[Any, ...]) -> Array:
    view = array.value_[key]
    return Array(array.buffer_, view, array.frame_.indexed(key, view))


def load(array: Array, key: Any) -> Any:
    if (position := position_of(array, key)) is not None:
        found = array.buffer_.cells.get(position)
        return element(array, position) if found is None else found
    if is_basic(key):
        return view_of(array, key if type(key) is tuple else (key,))
    at = positions_of(array, key)
    return graph.take(array, at) if at.ndim else element(array, int(at))


def moved(array: Any, rearrange: Callable[[Any], Any]) -> Any:
    """The result of a function that only moves and repeats elements: a view, if NumPy's is."""
    if type(array) is not Array:
        return rearrange(array)
    view, positions = array.value_, list[Any]()

    def result(found: Any, k: int | None = None) -> Any:
        if found is view:
            return array
        if type(found) is np.ndarray and np.may_share_memory(found, array.buffer_.data):
            return Array(array.buffer_, found)
        if not positions:
            positions.append(rearrange(_laid_out_like(array.frame_.positions(), view)))
        at = np.asarray(positions[0] if k is None else positions[0][k])
        return graph.take(array, at) if type(found) is np.ndarray else element(array, int(at))

    found = rearrange(view)
    if type(found) in (list, tuple):  # as from `np.split`
        return type(found)(result(each, k) for k, each in enumerate(found))
    return result(found)


def _laid_out_like(positions: NDArray, view: NDArray) -> NDArray:
    """The positions in the view's layout, so that the orders "K" and "A" mean the same for both."""
    found = np.empty_like(view, np.intp)
    found[...] = positions
    return found
