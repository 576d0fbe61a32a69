"""Copies of Python containers, with other items."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from retrograd.trees.sorts.base import sort_of, split
from retrograd.trees.sorts.callables import PARTIAL
from retrograd.trees.sorts.instances import InstanceSort
from retrograd.trees.walk import fold


def copy_with(container: Any, items: list[Any]) -> Any:
    """A container like this one, with other items. An instance keeps its hidden state."""
    sort = sort_of(container)
    if isinstance(sort, InstanceSort):
        return sort.fill(copy.copy(container), items)
    return sort.build(items)


def map_leaves(
    value: Any, change: Callable[[Any], Any], build: Callable[[Any, list[Any]], Any] = copy_with
) -> Any:
    """A copy of the tuples, lists, dicts and instances in a value, with all else changed."""

    def children(value: Any) -> Sequence[Any] | None:
        found = split(value)
        return found[1] if found and found[0].is_data and found[0] != PARTIAL else None

    return fold(value, change, build, children)
