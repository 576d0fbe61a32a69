"""Arrays in a device's memory, and copies of arrays in either direction.

Each operation here is complete when it returns.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from retrograd.runtime.cuda.streams import Stream

NdArray: TypeAlias = np.ndarray[Any, Any]

_ALIGNMENT = 16  # a copy keeps its address modulo this


class Window(np.ndarray[Any, Any]):
    """The shape, strides and address of a device's array, in the form that compiled code and
    NumPy's overlap tests take. Reading an element would crash, so even printing does not."""

    def __repr__(self) -> str:
        return f"<{self.dtype} window of shape {self.shape} on a device>"

    __str__ = __repr__


class DeviceArray:
    """An array on a device, with as much of an ndarray's interface as the transforms use on their
    own arrays.
    """

    def __init__(self, window: NdArray, stream: Stream) -> None:
        self.window, self.stream = window.view(Window), stream
        self.shape, self.strides, self.dtype = window.shape, window.strides, window.dtype
        self.ndim, self.size, self.flags = window.ndim, window.size, window.flags

    @staticmethod
    def zeros(stream: Stream, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        buffer = stream.allocate(math.prod(shape) * np.dtype(dtype).itemsize, zeroed=True)
        stream.synchronise()
        return DeviceArray(Window(shape, dtype, np.asarray(buffer)), stream)

    def copy(self) -> DeviceArray:
        """A copy with the same strides."""
        (copy,) = upload(self.stream, [self.window], self.stream.driver.copy)
        return copy

    def __getitem__(self, index: tuple[Any, ...]) -> DeviceArray:
        """A view. The index must hold `...`, so that NumPy reads no element."""
        assert ... in index
        return DeviceArray(self.window[index], self.stream)

    def __setitem__(self, everything: Any, source: DeviceArray | int) -> None:
        """From an array with the same strides, or zero. Any gaps are left alone."""
        driver, stream, target = self.stream.driver, self.stream.handle, self.window.ctypes.data
        for offset, size in _runs(self.window):
            if isinstance(source, DeviceArray):
                driver.copy(target + offset, source.window.ctypes.data + offset, size, stream)
            else:
                driver.clear(target + offset, size, stream)
        self.stream.synchronise()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NdArray:
        return np.asarray(download(self.stream, [self.window])[0], dtype)

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on {self.stream.driver.name}>"


def window_of(array: Any) -> Any:
    """What tells where an array lies, on the host or on a device."""
    return array.window if isinstance(array, DeviceArray) else array


def upload(stream: Stream, arrays: Sequence[NdArray], transfer: Any = None) -> list[DeviceArray]:
    """Copies with the same strides, which overlap just as the arrays do."""
    copies: dict[int, NdArray] = {}
    for low, high, members in clusters(arrays):
        buffer = np.asarray(stream.allocate(high - low + _ALIGNMENT))[low % _ALIGNMENT :]
        if high > low:
            (transfer or stream.driver.upload)(buffer.ctypes.data, low, high - low, stream.handle)
        copies |= {k: placed_in(buffer, low, arrays[k]) for k in members}
    stream.synchronise()
    return [DeviceArray(copies[k], stream) for k in range(len(arrays))]


def download(stream: Stream, windows: Sequence[NdArray]) -> list[NdArray]:
    """The reverse of `upload`."""
    copies: dict[int, NdArray] = {}
    for low, high, members in clusters(windows):
        buffer = np.empty(high - low + _ALIGNMENT, np.uint8)[low % _ALIGNMENT :]
        if high > low:
            stream.driver.download(buffer.ctypes.data, low, high - low, stream.handle)
        copies |= {k: placed_in(buffer, low, windows[k]) for k in members}
    stream.synchronise()
    return [copies[k] for k in range(len(windows))]


def placed_in(buffer: NdArray, origin: int, like: NdArray) -> NdArray:
    """An array that lies as far into `buffer` as `like` does from `origin`."""
    if not like.size:
        return np.ndarray(like.shape, like.dtype, buffer)
    return np.ndarray(like.shape, like.dtype, buffer, like.ctypes.data - origin, like.strides)


def clusters(arrays: Sequence[NdArray]) -> list[tuple[int, int, list[int]]]:
    """Each unbroken range of addresses that the arrays span, and the positions of those in it."""
    found = [(0, 0, [k]) for k, array in enumerate(arrays) if not array.size]
    spans = sorted((*byte_bounds(array), k) for k, array in enumerate(arrays) if array.size)
    for low, high, k in spans:
        if found and low < found[-1][1]:
            first, last, members = found[-1]
            found[-1] = first, max(last, high), [*members, k]
        else:
            found.append((low, high, [k]))
    return found


def _runs(array: NdArray) -> Iterator[tuple[int, int]]:
    """The offset and size of each unbroken stretch of its bytes."""
    if not array.size:
        return
    axes = sorted(
        (abs(step), n) for step, n in zip(array.strides, array.shape, strict=True) if n > 1
    )
    size, first = array.itemsize, byte_bounds(array)[0] - array.ctypes.data
    while axes and axes[0][0] <= size:
        step, n = axes.pop(0)
        size += step * (n - 1)
    for index in np.ndindex(*(n for _, n in axes)):
        yield first + sum(k * step for k, (step, _) in zip(index, axes, strict=True)), size
