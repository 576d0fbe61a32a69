"""Sets."""

from typing import Any

from retrograd.library.python.containers.base import write
from retrograd.library.python.containers.tables import Table


class Set(Table):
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
