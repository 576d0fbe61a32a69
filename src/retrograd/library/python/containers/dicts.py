"""Dicts, with those of `collections`."""

import collections
from collections import defaultdict
from typing import Any, ClassVar

from retrograd.library.python.containers.base import Container, write
from retrograd.library.python.containers.tables import Table

_ABSENT = object()


class Dict(Table):
    COLUMNS = (*Table.COLUMNS, "_values")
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
