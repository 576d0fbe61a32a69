"""The sorts that only compiled code makes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrograd.trees.sorts.base import MISSING, DataSort, Sort, python_children
from retrograd.trees.walk import nodes


@dataclass(frozen=True)
class MaybeSort(DataSort):
    """A variable that only some paths assign. Its items are whether it is, and its content."""

    def build(self, items: list[Any]) -> Any:
        return items[1] if items[0] else MISSING


@dataclass(frozen=True)
class UnionSort(DataSort):
    """One of several kinds of value. Its items are which one, then each. See Note [Unions]."""

    def build(self, items: list[Any]) -> Any:
        which, *alternatives = items
        if which is not None:
            return alternatives[which]
        # A derivative has no tag, but the arrays of an alternative that was not taken are empty.
        possible = [each for each in alternatives if each is not None and not _is_blank(each)]
        arrays = [each for each in possible if isinstance(each, np.ndarray)]
        if len(possible) > 1 and len(arrays) != 1:
            raise TypeError("a derivative needs a result that has one structure on every path")
        return (arrays or possible or [None])[0]


def _is_blank(value: Any) -> bool:
    return any(isinstance(v, np.ndarray) and not v.size for v in nodes(value, python_children))


@dataclass(frozen=True)
class ColumnSort(Sort):
    """Any number of values of one kind. Its items are an array for each of that kind's types."""

    item: Any


@dataclass(frozen=True)
class DeferredSort(Sort):
    """What `function` gives, once Python has its items: a tuple of arguments and a dict.

    Compiled code can only hand such a value on, as it does a message or an exception.
    """

    function: Callable[..., Any]
    cls: type

    is_data = True

    def build(self, items: list[Any]) -> Any:
        return self.function(*items[0], **items[1])

    @property
    def python_class(self) -> type:
        return self.cls

    def describe(self, count: int) -> str:
        return "string that is made at run time" if self.cls is str else self.cls.__name__


UNION, MAYBE = UnionSort(), MaybeSort()
