"""Turns what compiled code gives back into Python's result, and updates the caller's objects."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from retrograd.frontend import Translation
from retrograd.language.errors import Unsupported
from retrograd.library.random.states import write_state
from retrograd.trees.flatten import Flat, as_list, python_number, to_python
from retrograd.trees.kinds import (
    ArrayKind,
    Container,
    InstanceKind,
    Kind,
    NumberKind,
    leaf_types,
)
from retrograd.trees.packing import PackedSort
from retrograd.trees.sorts import MISSING, RandomSort, set_stored
from retrograd.trees.walk import fold


def finish(
    flat: Flat,
    translation: Translation,
    results: Sequence[Any],
    deliver: Callable[[Any], Any] = np.asarray,
) -> Any:
    """The call's Python result. `deliver` makes that of an array which is still on a device."""
    if flat.copies:
        _write_back_copies(flat)
    kind, updates = translation.result, translation.updates
    if type(kind) is NumberKind and not updates:
        return python_number(kind, results[0])
    is_baked_in = translation.environment.is_baked_in
    is_stale = any(is_baked_in(flat.instances[each.instance]) for each in updates if each.name)
    if is_stale or (updates and flat.kinds != translation.kinds):
        raise ValueError(
            "an instance is both an argument and a global that the function reads,"
            " and its fields are assigned; pass it as an argument only"
        )
    count = translation.result_count + sum(len(leaf_types(update.kind)) for update in updates)
    reader = _Reader(flat, iter(results), iter(results[count:]), deliver)
    result = reader.read(kind)
    for update in updates:
        if (value := reader.read(update.kind)) is not MISSING and not update.name:
            _refill(flat, flat.containers[update.instance], value)
        elif value is not MISSING:
            set_stored(flat.instances[update.instance], update.name, value)
    return result


def _refill(flat: Flat, container: Any, contents: Any) -> None:
    if sum(each is container for each in flat.containers) > 1:
        raise ValueError("a list or dict that the function changes is passed twice; pass it once")
    if not isinstance(container, frozenset):
        container.clear()
        (container.extend if hasattr(container, "extend") else container.update)(contents)


class _Reader:
    """Turns results into Python values, giving back the caller's own objects where they occur."""

    def __init__(
        self,
        flat: Flat,
        leaves: Iterator[Any],
        identities: Iterator[Any],
        deliver: Callable[[Any], Any],
    ) -> None:
        self.flat, self.leaves, self.identities, self.deliver = flat, leaves, identities, deliver

    def read(self, kind: Kind) -> Any:
        return fold(kind, self._leaf, self._container)

    def _leaf(self, kind: Kind) -> Any:
        if isinstance(kind, ArrayKind):
            return self._array(kind, next(self.leaves))
        return to_python(kind, self.leaves)

    def _container(self, kind: Container, items: list[Any]) -> Any:
        if isinstance(kind.sort, PackedSort):
            return kind.sort.build(items, self.flat.instances)
        if isinstance(kind.sort, RandomSort):
            if id(items[0]) not in self.flat.generators:
                raise Unsupported("a generator that compiled code has made cannot be handed back")
            return self.flat.generators[id(items[0])]
        identity = next(self.identities) if isinstance(kind, InstanceKind) else -1
        known = 0 <= identity < len(self.flat.instances)
        return self.flat.instances[identity] if known else kind.sort.build(items)

    def _array(self, kind: ArrayKind, array: Any) -> Any:
        if array is None:
            return None
        if not isinstance(array, np.ndarray):
            return as_list(np.asarray(array), kind.listed) if kind.listed else self.deliver(array)
        for original, copy in self.flat.copies.values():
            if same_view(array, copy):
                return original
        if kind.listed:
            return as_list(array, kind.listed)
        arguments = (leaf for leaf in self.flat.leaves if type(leaf) is np.ndarray)
        return next((argument for argument in arguments if same_view(array, argument)), array)


def same_view(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    address = a.__array_interface__["data"][0]
    return a.strides == b.strides and bool(address == b.__array_interface__["data"][0])


def _write_back_copies(flat: Flat) -> None:
    """Only the elements that differ, by their bits: a list's other items keep their own types."""
    for original, copy in flat.copies.values():
        if not copy.flags.writeable:
            continue
        if not hasattr(original, "__len__"):  # a random generator
            write_state(original, copy)
            continue
        bits = f"u{copy.itemsize}"
        changed = np.asarray(original, copy.dtype).view(bits) != copy.view(bits)
        if isinstance(original, np.ndarray):
            np.copyto(original, copy, where=changed)
            continue
        for *rows, last in np.argwhere(changed):
            row, item = reduce(getitem, rows, original), copy[(*rows, last)]
            row[last] = item if type(row[last]) is type(item) else item.item()
