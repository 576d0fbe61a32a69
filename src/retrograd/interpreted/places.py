"""Where some elements lie in a buffer, in terms that hold for its adjoint as well."""

import math
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

NDArray: TypeAlias = np.ndarray[Any, Any]


class Window(NamedTuple):
    """A strided view of a contiguous array, counted in elements."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(view: NDArray, whole: NDArray) -> "Window":
        size = whole.itemsize
        offset = (address(view) - address(whole)) // size if view.size else 0
        return Window(offset, view.shape, tuple([stride // size for stride in view.strides]))

    def indexed(self, key: tuple[Any, ...], view: NDArray) -> "Window":
        """The window of the `view` that a key of integers, slices, None and `...` has given."""
        offset, axis, size = self.offset, 0, view.itemsize
        for index in key if view.size else ():
            if index is ...:
                axis += len(self.shape) - sum(each is not None for each in key) + 1
            elif index is not None:
                extent = self.shape[axis]
                first = index.indices(extent)[0] if type(index) is slice else int(index) % extent
                offset, axis = offset + first * self.strides[axis], axis + 1
        strides = tuple([stride // size for stride in view.strides])
        return Window(offset if view.size else 0, view.shape, strides)

    def on(self, whole: NDArray) -> NDArray:
        size = whole.itemsize
        strides = tuple([stride * size for stride in self.strides])
        return np.ndarray(self.shape, whole.dtype, whole, self.offset * size, strides)

    def may_repeat(self) -> bool:
        """Whether two of its elements may be one, as in a broadcast."""
        span = 1
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1:
                if stride < span:
                    return True
                span += stride * (extent - 1)
        return False

    def positions(self) -> NDArray:
        found = np.full((), self.offset)
        for extent, stride in zip(self.shape, self.strides, strict=True):
            found = found[..., None] + np.arange(extent) * stride
        return found


# A window whose elements are distinct, or positions in the flattened array, which may repeat.
Place: TypeAlias = Window | NDArray


def address(array: NDArray) -> int:
    found: int = array.__array_interface__["data"][0]
    return found


@lru_cache(1024)
def whole_window(shape: tuple[int, ...]) -> Window:
    return Window(0, shape, tuple([math.prod(shape[k + 1 :]) for k in range(len(shape))]))


def outermost_first(array: NDArray) -> list[int]:
    """An array's axes, by falling strides: `[1, 0]` for a matrix in Fortran's order."""
    return sorted(range(array.ndim), key=array.strides.__getitem__, reverse=True)


def take(whole: NDArray, place: Place) -> NDArray:
    """A copy of the elements."""
    return place.on(whole).copy() if isinstance(place, Window) else np.asarray(whole.take(place))


def put(whole: NDArray, place: Place, values: Any) -> None:
    if isinstance(place, Window):
        place.on(whole)[...] = values
    else:
        whole.reshape(-1)[place] = values


def add(whole: NDArray, place: Place, values: Any) -> None:
    if isinstance(place, Window):
        view = place.on(whole)
        view += values
    else:
        np.add.at(whole.reshape(-1), place.ravel(), np.broadcast_to(values, place.shape).ravel())


def root_of(array: NDArray) -> NDArray:
    """The outermost ndarray among those whose memory this one shares."""
    base: Any = array.base
    while base is not None:
        array = base if isinstance(base, np.ndarray) else array
        base = base.obj if type(base) is memoryview else getattr(base, "base", None)
    return array
