"""The sorts of callables that hold values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any

from retrograd.trees.sorts.base import DataSort, Sort, Split


@dataclass(frozen=True)
class PartialSort(DataSort):
    """Its items are the function, a tuple of arguments and a dict of keywords."""

    python_class = partial

    @classmethod
    def split(cls, value: Any) -> Split | None:
        return (
            (PARTIAL, (value.func, value.args, value.keywords)) if type(value) is partial else None
        )

    def build(self, items: list[Any]) -> Any:
        return partial(items[0], *items[1], **items[2]) if callable(items[0]) else None


@dataclass(frozen=True)
class MethodSort(Sort):
    """A bound method. Its items are the function and its owner."""

    is_differentiable = True
    python_class = MethodType

    @classmethod
    def split(cls, value: Any) -> Split | None:
        return (METHOD, (value.__func__, value.__self__)) if type(value) is MethodType else None


PARTIAL, METHOD = PartialSort(), MethodSort()
