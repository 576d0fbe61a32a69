"""Lists, deques, and tuples of any length."""

from collections import deque
from typing import Any

import numpy as np

from retrograd.library.python.containers.base import LEAST_ROOM, Container, relocate, write
from retrograd.library.registry import internal


class _Sequence(Container):
    """Its items are those from `_start` on."""

    COLUMNS = ("_items",)
    COUNTERS = ("_size", "_room", "_start")
    _items: Any
    _start: int

    def __len__(self) -> int:
        return self._size

    def _at(self, position: int) -> Any:
        return self._items[self._start + position]

    def _put(self, position: int, value: Any) -> None:
        write(self, "_items", self._start + position, value)

    def _position(self, index: Any) -> int:
        position = int(index | 0)
        if position < -self._size or position >= self._size:
            raise IndexError("list index out of range")
        return position + self._size if position < 0 else position

    def _make_room(self, start: int) -> None:
        room = start + max(2 * self._size, LEAST_ROOM)
        relocate(self, "_items", room, self._start, self._size, start)
        self._start, self._room = start, room

    def _append(self, value: Any) -> None:
        if self._start + self._size == self._room:
            self._make_room(0)
        self._put(self._size, value)
        self._size += 1

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self._at(k) for k in range(*key.indices(self._size))]
        return self._at(self._position(key))

    def __contains__(self, value: Any) -> bool:
        return any(self._at(k) == value for k in range(self._size))


class Tuple(_Sequence):
    """A tuple whose length is known only at run time."""

    stands_for = tuple

    def __getitem__(self, key: Any) -> Any:
        found = _Sequence.__getitem__(self, key)
        return tuple(found) if isinstance(key, slice) else found

    def __add__(self: Any, other: Any) -> Any:
        return tuple([*self, *other])  # noqa: C409

    def __radd__(self: Any, other: Any) -> Any:
        return tuple([*other, *self])  # noqa: C409


class _Mutable(_Sequence):
    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, slice):
            self._set_slice(key, list(value))
        else:
            self._put(self._position(key), value)

    def _set_slice(self, key: slice, values: list[Any]) -> None:
        start, stop, step = key.indices(self._size)
        if len(values) == len(range(start, stop, step)):
            for k, value in enumerate(values):
                self._put(start + k * step, value)
        elif step == 1:
            tail = self[max(start, stop) :]
            self._size = start
            self.extend(values)
            self.extend(tail)
        else:
            raise ValueError("attempt to assign a sequence to an extended slice of another size")

    def __delitem__(self, key: Any) -> None:
        if isinstance(key, slice):
            gone, kept = range(*key.indices(self._size)), 0
            for k in range(self._size):
                if k not in gone:
                    self._put(kept, self._at(k))
                    kept += 1
            self._size = kept
        else:
            for k in range(self._position(key), self._size - 1):
                self._put(k, self._at(k + 1))
            self._size -= 1

    def append(self, value: Any, /) -> None:
        self._append(value)

    def extend(self, values: Any, /) -> None:
        if isinstance(values, list | deque):  # which may be this one
            for k in range(len(values)):
                self.append(values[k])
        else:
            for value in values:
                self.append(value)

    def __iadd__(self, values: Any) -> Any:
        self.extend(values)
        return self

    def insert(self, index: int, value: Any, /) -> None:
        position = min(max(index + self._size if index < 0 else index, 0), self._size)
        self._append(value)
        for k in range(self._size - 1, position, -1):
            self._put(k, self._at(k - 1))
        self._put(position, value)

    def pop(self, index: int = -1, /) -> Any:
        if not self._size:
            raise IndexError("pop from empty list")
        value = self[index]
        del self[index]
        return value

    def remove(self, value: Any, /) -> None:
        del self[index_of(self, value)]

    def clear(self) -> None:
        self._size = 0

    def reverse(self) -> None:
        for k in range(self._size // 2):
            self[k], self[-1 - k] = self[-1 - k], self[k]


class List(_Mutable):
    stands_for = list

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        items = self[:]
        keys = items if key is None else [key(item) for item in items]
        for position, k in enumerate(_sorting_order(keys, reverse)):
            self._put(position, items[k])


class Deque(_Mutable):
    stands_for = deque
    maxlen: Any

    def append(self, value: Any, /) -> None:
        self._append(value)
        if self.maxlen is not None and self._size > self.maxlen:
            self.popleft()

    def appendleft(self, value: Any, /) -> None:
        if self._start == 0:
            self._make_room(self._size + 1)
        self._start, self._size = self._start - 1, self._size + 1
        self._put(0, value)
        if self.maxlen is not None and self._size > self.maxlen:
            self._size -= 1

    def extendleft(self, values: Any, /) -> None:
        for value in list(values):
            self.appendleft(value)

    def copy(self: Any) -> Any:
        return deque(self, self.maxlen)

    def popleft(self) -> Any:
        if not self._size:
            raise IndexError("pop from an empty deque")
        self._start, self._size = self._start + 1, self._size - 1
        return self._at(-1)

    def rotate(self, n: int = 1, /) -> None:
        for _ in range(n if self._size else 0):
            self.appendleft(self.pop())
        for _ in range(-n if self._size else 0):
            self.append(self.popleft())


@internal
def index_of(sequence: Any, value: Any, /) -> int:
    for position, item in enumerate(sequence):
        if item == value:
            return position
    raise ValueError("the value is not in the sequence")


@internal
def _sorting_order(keys: Any, reverse: bool) -> Any:
    """A stable merge sort, which uses only `<`, as Python's does."""
    size, width = len(keys), 1
    order, merged = np.arange(size), np.arange(size)
    while width < size:
        for low in range(0, size, 2 * width):
            middle, high = min(low + width, size), min(low + 2 * width, size)
            left, right = low, middle
            for k in range(low, high):
                takes_right = left == middle
                if left < middle and right < high:
                    first, second = keys[order[left]], keys[order[right]]
                    takes_right = bool(first < second if reverse else second < first)
                merged[k] = order[right if takes_right else left]
                left, right = left + (not takes_right), right + takes_right
        order, merged, width = merged, order, 2 * width
    return order
