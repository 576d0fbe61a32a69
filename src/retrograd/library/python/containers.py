"""Lists, deques, dicts and sets that change at run time. See Note [Containers].

Each keeps its items in *columns*, which hold any number of values of one kind. The front end makes
the instances: every name in `COLUMNS` starts as an empty column, and every one in `COUNTERS` as 0.
A counter that nothing changes stays a constant, so a list that never grows has a known length.
"""

import collections
from collections import defaultdict, deque
from collections.abc import Iterator
from types import FunctionType
from typing import Any, ClassVar

import numpy as np

from retrograd.library.registry import internal

_LEAST_ROOM = 8
_ABSENT = object()
CALLED = "_place", "_unlink"  # the methods of tables that are too long to translate in place


def write(owner: Any, column: str, index: int, value: Any) -> None:
    """Store a value, widening the column's kind to hold it."""
    raise NotImplementedError


def relocate(owner: Any, column: str, room: int, start: int, count: int, to: int) -> None:
    """Give a column new memory, and copy `count` of its values from `start` to `to` there."""
    raise NotImplementedError


def bucket(key: Any, count: int) -> int:
    """A key's hash, below a `count` that is a power of two."""
    raise NotImplementedError


def item_of(iterable: Any, position: int) -> Any:
    """What a loop over it would take on this trip."""
    raise NotImplementedError


class Container:
    COLUMNS: ClassVar[tuple[str, ...]] = ()
    COUNTERS: ClassVar[tuple[str, ...]] = ("_size", "_room")
    stands_for: ClassVar[type]
    _size: int
    _room: int

    def __init_subclass__(cls) -> None:
        for method in {each for each in vars(cls).values() if isinstance(each, FunctionType)}:
            if method.__name__ not in CALLED:
                internal(method)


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
        room = start + max(2 * self._size, _LEAST_ROOM)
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


class _Table(Container):
    """Keys in the order of their arrival. Those of a bucket are chained, counting from one."""

    COLUMNS: ClassVar[tuple[str, ...]] = ("_keys", "_first", "_next")
    _keys: Any
    _first: Any
    _next: Any

    def __len__(self) -> int:
        return self._size

    def _at(self, position: int) -> Any:
        return self._keys[position]

    def __contains__(self, key: Any) -> bool:
        return self._find(key) >= 0

    def _find(self, key: Any) -> int:
        position: int = self._first[bucket(key, self._room)] - 1 if self._size else -1
        while position >= 0 and self._keys[position] != key:
            position = self._next[position] - 1
        return position

    def _link(self, position: int) -> None:
        chain = bucket(self._keys[position], self._room)
        write(self, "_next", position, self._first[chain])
        write(self, "_first", chain, position + 1)

    def _link_all(self) -> None:
        for chain in range(self._room):
            write(self, "_first", chain, 0)
        for position in range(self._size):
            self._link(position)

    def _unlink(self, position: int) -> None:
        chain, after = bucket(self._keys[position], self._room), self._next[position]
        before = self._first[chain] - 1
        if before == position:
            write(self, "_first", chain, after)
        else:
            while self._next[before] - 1 != position:
                before = self._next[before] - 1
            write(self, "_next", before, after)

    def _place(self, key: Any) -> int:
        """Where a key is, having been added if it was missing."""
        position = self._find(key)
        if position < 0:
            if self._size == self._room:
                self._room = max(2 * self._room, _LEAST_ROOM)
                for column in self.COLUMNS:
                    relocate(self, column, self._room, 0, self._size, 0)
                self._link_all()
            position = self._size
            self._size += 1
            write(self, "_keys", position, key)
            self._link(position)
        return position

    def clear(self) -> None:
        self._size = 0
        self._link_all()


class Dict(_Table):
    COLUMNS = (*_Table.COLUMNS, "_values")
    stands_for: ClassVar[type] = dict
    _values: Any

    def __getitem__(self, key: Any) -> Any:
        position = self._find(key)
        if position < 0:
            raise KeyError("the key is not in the dict")
        return self._values[position]

    def __setitem__(self, key: Any, value: Any) -> None:
        write(self, "_values", self._place(key), value)

    def __delitem__(self, key: Any) -> None:
        position = self._find(key)
        if position < 0:
            raise KeyError("the key is not in the dict")
        self._unlink(position)
        self._size -= 1
        for k in range(position, self._size):
            self._unlink(k + 1)
            write(self, "_keys", k, self._keys[k + 1])
            write(self, "_values", k, self._values[k + 1])
            self._link(k)

    def get(self, key: Any, default: Any = None, /) -> Any:
        position = self._find(key)
        return default if position < 0 else self._values[position]

    def pop(self, key: Any, default: Any = _ABSENT, /) -> Any:
        if default is not _ABSENT and key not in self:
            return default
        value = Dict.__getitem__(self, key)
        del self[key]
        return value

    def popitem(self) -> Any:
        if not self._size:
            raise KeyError("popitem(): dictionary is empty")
        key = self._keys[self._size - 1]
        return key, self.pop(key)


class DefaultDict(Dict):
    stands_for = defaultdict
    default_factory: Any

    def __getitem__(self, key: Any) -> Any:
        if self.default_factory is not None and key not in self:
            self[key] = self.default_factory()
        return Dict.__getitem__(self, key)


class OrderedDict(Dict):
    stands_for = collections.OrderedDict

    def move_to_end(self, key: Any) -> None:
        self[key] = self.pop(key)

    def popitem(self, last: bool = True) -> Any:
        if last or not self._size:
            return Dict.popitem(self)
        key = self._keys[0]
        return key, self.pop(key)


class Counter(Dict):
    stands_for = collections.Counter

    def __getitem__(self, key: Any) -> Any:
        return self.get(key, 0)

    def update(self, counted: Any = (), /) -> None:
        for key in counted:
            self[key] += counted[key] if isinstance(counted, dict) else 1

    def __delitem__(self, key: Any) -> None:
        if key in self:
            Dict.__delitem__(self, key)

    def __ior__(self: Any, other: Any) -> Any:
        for key, count in other.items():
            if count > self[key]:
                self[key] = count
        for key in [key for key, count in self.items() if not count > 0]:
            del self[key]
        return self

    def total(self: Any) -> Any:
        return sum(self.values())

    def most_common(self: Any, n: Any = None) -> Any:
        ranked = sorted(self.items(), key=lambda pair: pair[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]


class Entries(Container):
    """A dict whose keys are all strings that are known when compiling. They name its fields."""

    stands_for = dict


class Set(_Table):
    stands_for = set

    def add(self, key: Any, /) -> None:
        self._place(key)

    def update(self, *others: Any) -> None:
        for other in others:
            for key in other:
                self._place(key)

    def discard(self, key: Any, /) -> None:
        position = self._find(key)
        if position >= 0:
            self._unlink(position)
            self._size -= 1
            if position < self._size:
                self._unlink(self._size)
                write(self, "_keys", position, self._keys[self._size])
                self._link(position)

    def remove(self, key: Any, /) -> None:
        if key not in self:
            raise KeyError("the key is not in the set")
        self.discard(key)

    def pop(self) -> Any:
        if not self._size:
            raise KeyError("pop from an empty set")
        key = self._keys[self._size - 1]
        self.discard(key)
        return key

    def copy(self: Any) -> Any:
        return set(self)

    def union(self: Any, other: Any, /) -> Any:
        return {key for keys in (self, other) for key in keys}

    def intersection(self: Any, other: Any, /) -> Any:
        return {key for key in other if key in self}

    def difference(self: Any, other: Any, /) -> Any:
        return {key for key in self if key not in other}

    def issubset(self: Any, other: Any, /) -> bool:
        return all(key in other for key in self)

    def symmetric_difference(self: Any, other: Any, /) -> Any:
        others = set(other)
        return self.difference(others).union(others.difference(self))

    def issuperset(self, other: Any, /) -> bool:
        return all(key in self for key in other)

    def isdisjoint(self, other: Any, /) -> bool:
        return not any(key in self for key in other)

    def difference_update(self, other: Any, /) -> None:
        self.__isub__(other)

    def __lt__(self, other: Any) -> bool:
        return len(self) < len(other) and self.issubset(other)

    def __gt__(self, other: Any) -> bool:
        return len(self) > len(other) and self.issuperset(other)

    def __ixor__(self, other: Any) -> Any:
        for key in list(other):
            if key in self:
                self.discard(key)
            else:
                self.add(key)
        return self

    def __eq__(self, other: Any) -> bool:
        is_set = isinstance(other, set | frozenset)
        return is_set and len(self) == len(other) and self.issubset(other)

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def __isub__(self, other: Any) -> Any:
        for key in list(other):
            self.discard(key)
        return self

    def __iand__(self, other: Any) -> Any:
        return self.__isub__(self.difference(other))

    __or__, __and__, __sub__, __le__ = union, intersection, difference, issubset
    __xor__, __ge__ = symmetric_difference, issuperset


class Cursor(Container):
    """An iterator over something whose items can be had by position, such as a list or a `zip`."""

    stands_for = Iterator
    _source: Any
    _position: int

    def __iter__(self) -> Any:
        while self._position < len(self._source):
            self._position += 1
            yield item_of(self._source, self._position - 1)

    def __next__(self) -> Any:
        if self._position >= len(self._source):
            raise StopIteration
        self._position += 1
        return item_of(self._source, self._position - 1)
