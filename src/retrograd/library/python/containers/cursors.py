"""Iterators that are kept in variables."""

from collections.abc import Iterator
from typing import Any

from retrograd.library.python.containers.base import Container, item_of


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
