"""The hash table beneath dicts and sets."""

from typing import Any, ClassVar

from retrograd.library.python.containers.base import LEAST_ROOM, Container, bucket, relocate, write


class Table(Container):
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
                self._room = max(2 * self._room, LEAST_ROOM)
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
