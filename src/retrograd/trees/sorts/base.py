"""What every sort has, and how a Python value finds its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

MISSING = object()  # in place of a field or a variable that has no value

Split: TypeAlias = tuple["Sort", Sequence[Any]]

PYTHON_SORTS: list[type[Sort]] = []  # those that Python passes in, in the order they are tried


@dataclass(frozen=True)
class Sort:
    """The base of all sorts. Containers join only if their sorts are equal."""

    is_data: ClassVar[bool] = False  # it can be built again around other items
    is_differentiable: ClassVar[bool] = False  # the floats in it can be differentiated by
    is_mutable: ClassVar[bool] = False
    is_partial: ClassVar[bool] = False  # the real object has more attributes than its `labels`

    @classmethod
    def split(cls, value: Any) -> Split | None:
        """The sort and the items of a Python value, if it is of this class of sorts."""
        return None

    def build(self, items: list[Any]) -> Any:
        """The Python value with these items. Only data can be built."""
        return None

    @property
    def python_class(self) -> type:
        return object

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the items, if they have any."""
        return ()

    def describe(self, count: int) -> str:
        named = type(self) if self.python_class is object else self.python_class
        return named.__name__.lower() if named is type(self) else named.__name__


@dataclass(frozen=True)
class DataSort(Sort):
    is_data = is_differentiable = True


def split(value: Any) -> Split | None:
    """The sort and the items of a Python container; None for anything else."""
    for sort in PYTHON_SORTS:
        if (found := sort.split(value)) is not None:
            return found
    return None


def python_children(value: Any) -> Sequence[Any] | None:
    """The `children` with which `trees.walk` walks Python's own values."""
    return found[1] if (found := split(value)) else None


def sort_of(container: Any) -> Sort:
    found = split(container)
    assert found is not None
    return found[0]
