"""The sorts of Python's built-in containers, and of those in `collections`."""

from __future__ import annotations

import dataclasses
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from retrograd.trees.sorts.base import MISSING, DataSort, Sort, Split
from retrograd.trees.subclasses import is_typed

_COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"
_TUPLE_METHODS = [f"__{name}__" for name in (*_COMPARISONS, "iter", "len", "bool", "contains")]


@dataclass(frozen=True)
class TupleSort(DataSort):
    """A tuple or a named tuple."""

    cls: type = tuple

    @classmethod
    def split(cls, value: Any) -> Split | None:
        own = type(value)
        if own is tuple:
            return TUPLE, value
        return (
            (TupleSort(own), value)
            if isinstance(value, tuple) and hasattr(own, "_fields")
            else None
        )

    def build(self, items: list[Any]) -> Any:
        return tuple.__new__(self.cls, items)

    @property
    def python_class(self) -> type:
        return self.cls

    @property
    def labels(self) -> tuple[str, ...]:
        return getattr(self.cls, "_fields", ())

    @property
    def is_plain(self) -> bool:
        """Whether it compares, loops and tests as a tuple does."""
        return self.cls is tuple or all(
            getattr(self.cls, name, None) is getattr(tuple, name, None) for name in _TUPLE_METHODS
        )

    def describe(self, count: int) -> str:
        return f"{self.cls.__name__} of {count}"


@dataclass(frozen=True)
class ContentsSort(DataSort):
    """A container of Python's whose contents can change, and are then written back."""

    is_mutable = True


@dataclass(frozen=True)
class ListSort(ContentsSort):
    """A list that compiled code never changes. See Note [Containers]."""

    origin: Hashable = dataclasses.field(default=None, compare=False)

    python_class = list

    @classmethod
    def split(cls, value: Any) -> Split | None:
        if is_typed(value, "List"):
            return LIST, list(value)
        return (LIST, value) if type(value) is list else None

    def build(self, items: list[Any]) -> Any:
        return items

    def describe(self, count: int) -> str:
        return f"list of {count}"


@dataclass(frozen=True)
class DictSort(ContentsSort):
    """A dict with these keys, which are mostly strings."""

    names: tuple[Any, ...]
    origin: Hashable = dataclasses.field(default=None, compare=False)  # see Note [Containers]

    python_class = dict

    @classmethod
    def split(cls, value: Any) -> Split | None:
        if (type(value) is dict or is_typed(value, "Dict")) and all(map(is_key, value)):
            return DictSort(tuple(value)), tuple(value.values())
        return None

    def build(self, items: list[Any]) -> Any:
        return {k: v for k, v in zip(self.names, items, strict=True) if v is not MISSING}

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names


@dataclass(frozen=True)
class ViewSort(Sort):
    """What this method gives of its one item, a dict: `keys`, `values` or `items`."""

    method: str
    is_data = True

    def build(self, items: list[Any]) -> Any:
        return getattr(items[0], self.method)()

    @property
    def python_class(self) -> type:
        return type(self.build([{}]))

    def describe(self, count: int) -> str:
        return "view of a dict"


@dataclass(frozen=True)
class SetSort(ContentsSort):
    """A set that compiled code never changes, in the order in which Python loops over it."""

    cls: type = set
    origin: Hashable = dataclasses.field(default=None, compare=False)

    is_differentiable = False

    @classmethod
    def split(cls, value: Any) -> Split | None:
        is_set = type(value) in (set, frozenset) and all(map(is_key, value))
        return (SetSort(type(value)), tuple(value)) if is_set else None

    def build(self, items: list[Any]) -> Any:
        return self.cls(items)

    @property
    def python_class(self) -> type:
        return self.cls


@dataclass(frozen=True)
class CollectionSort(ContentsSort):
    """A deque, or a dict from `collections` with these keys. Its items are its values."""

    cls: type
    setting: Any  # its `maxlen` or `default_factory`
    names: tuple[Any, ...] = ()

    @classmethod
    def split(cls, value: Any) -> Split | None:
        own = type(value)
        if own is deque:
            return CollectionSort(own, value.maxlen), tuple(value)
        if own in (defaultdict, OrderedDict, Counter) and all(map(is_key, value)):
            factory = getattr(value, "default_factory", None)
            return CollectionSort(own, factory, tuple(value)), tuple(value.values())
        return None

    def build(self, items: list[Any]) -> Any:
        contents = items if self.cls is deque else zip(self.names, items, strict=True)
        return collection(self.cls, self.setting, contents)

    @property
    def python_class(self) -> type:
        return deque if self.cls is deque else dict  # a plain dict serves as its tangent

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names


def collection(cls: Any, setting: Any, contents: Iterable[Any]) -> Any:
    """A container with these items or, if it is a dict, with these pairs."""
    if cls is deque:
        return deque(contents, setting)
    if cls is defaultdict:
        return defaultdict(setting, contents)
    return cls(dict(contents) if issubclass(cls, dict) else contents)


def is_key(key: Any) -> bool:
    """Whether it can be part of a dict's sort."""
    if type(key) is tuple:
        return all(map(is_key, key))
    return isinstance(key, str | Enum) or type(key) is int


@dataclass(frozen=True)
class BoundsSort(Sort):
    labels = "start", "stop", "step"

    @classmethod
    def split(cls, value: Any) -> Split | None:
        sort = {range: RANGE, slice: SLICE}.get(type(value))
        return (sort, (value.start, value.stop, value.step)) if sort else None


@dataclass(frozen=True)
class RangeSort(BoundsSort):
    python_class = range


@dataclass(frozen=True)
class SliceSort(BoundsSort):
    python_class = slice


TUPLE, LIST = TupleSort(), ListSort()
RANGE, SLICE = RangeSort(), SliceSort()


def is_sequence_sort(sort: Sort) -> bool:
    """Whether it is a list, a tuple, or a named tuple that acts as one."""
    return isinstance(sort, ListSort) or (isinstance(sort, TupleSort) and sort.is_plain)
