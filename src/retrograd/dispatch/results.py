"""Python values on their way into compiled code and back."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import getitem
from types import MethodType
from typing import Any

import numpy as np

from retrograd.frontend import Translation
from retrograd.trees.flatten import Flat, flatten
from retrograd.trees.kinds import (
    PYTHON_TYPES,
    UNBOUND,
    ArrayKind,
    CompoundKind,
    InstanceKind,
    Keys,
    Kind,
    Listed,
    MaybeKind,
    NumberKind,
    RepeatedInstance,
    Static,
    leaf_types,
)

__all__ = ["Flat", "compound", "finish", "flatten", "leaf_count", "rebuild"]


def leaf_count(kind: Kind) -> int:
    return len(leaf_types(kind))


def rebuild(kind: Kind, leaves: Iterator[Any]) -> Any:
    """A new value with the structure of `kind`, holding these leaves. A float takes its dtype."""
    match kind:
        case CompoundKind():
            return compound(kind, [rebuild(item, leaves) for item in kind.items])
        case InstanceKind():
            return _instance(kind, [rebuild(item, leaves) for item in kind.items])
        case MaybeKind():
            next(leaves)
            return rebuild(kind.kind, leaves)
        case RepeatedInstance():
            return rebuild(kind.kind, leaves)
        case Static():
            return kind.object
    leaf = next(leaves)
    return _number(kind, leaf) if isinstance(kind, NumberKind) and type(leaf) is float else leaf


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
        return _number(kind, results[0])
    if updates and flat.kinds != translation.kinds:
        raise ValueError(
            "a dataclass instance is both an argument and a global that the function reads,"
            " and its fields are assigned; pass it as an argument only"
        )
    count = translation.result_count + sum(leaf_count(update.kind) for update in updates)
    reader = _Reader(flat, iter(results), iter(results[count:]), deliver)
    result = reader.read(kind)
    for update in updates:
        if (value := reader.read(update.kind)) is not UNBOUND.object:
            object.__setattr__(flat.instances[update.instance], update.name, value)
    return result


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
        match kind:
            case NumberKind():
                return _number(kind, next(self.leaves))
            case ArrayKind():
                return self._array(kind, next(self.leaves))
            case CompoundKind():
                return compound(kind, [self.read(item) for item in kind.items])
            case InstanceKind():
                fields = [self.read(item) for item in kind.items]
                identity = next(self.identities)
                known = 0 <= identity < len(self.flat.instances)
                return self.flat.instances[identity] if known else _instance(kind, fields)
            case MaybeKind():
                assigned, content = next(self.leaves), self.read(kind.kind)
                return content if assigned else UNBOUND.object
        return rebuild(kind, self.leaves)

    def _array(self, kind: ArrayKind, array: Any) -> Any:
        if array is None:
            return None
        if not isinstance(array, np.ndarray):
            return _as_list(np.asarray(array), kind.listed) if kind.listed else self.deliver(array)
        for original, copy in self.flat.copies.values():
            if same_view(array, copy):
                return original
        if kind.listed:
            return _as_list(array, kind.listed)
        arguments = (leaf for leaf in self.flat.leaves if type(leaf) is np.ndarray)
        return next((argument for argument in arguments if same_view(array, argument)), array)


def _number(kind: NumberKind, leaf: Any) -> Any:
    return PYTHON_TYPES[kind.type](leaf) if kind.weak else kind.type.dtype.type(leaf)


def compound(kind: CompoundKind, items: list[Any]) -> Any:
    tag: Any = kind.tag
    if isinstance(tag, Keys):
        return dict(zip(tag.names, items, strict=True))
    if tag is partial:
        return partial(items[0], *items[1], **items[2])
    if tag in (range, slice, MethodType):
        return None  # their leaves, once replaced, make no such object
    return items if tag is list else tuple.__new__(tag, items)


def _instance(kind: InstanceKind, fields: list[Any]) -> Any:
    instance = object.__new__(kind.cls)
    for name, value in zip(kind.names, fields, strict=True):
        if value is not UNBOUND.object:
            object.__setattr__(instance, name, value)
    return instance


def same_view(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    address = a.__array_interface__["data"][0]
    return a.strides == b.strides and bool(address == b.__array_interface__["data"][0])


def _as_list(array: np.ndarray[Any, Any], listed: Listed) -> Any:
    if listed is Listed.PYTHON_NUMBERS:
        return array.tolist()
    return [_as_list(row, listed) for row in array] if array.ndim > 1 else list(array)


def _write_back_copies(flat: Flat) -> None:
    """Only the elements that differ, by their bits: a list's other items keep their own types."""
    for original, copy in flat.copies.values():
        if not copy.flags.writeable:
            continue
        bits = f"u{copy.itemsize}"
        changed = np.asarray(original, copy.dtype).view(bits) != copy.view(bits)
        if isinstance(original, np.ndarray):
            np.copyto(original, copy, where=changed)
            continue
        for *rows, last in np.argwhere(changed):
            row, item = reduce(getitem, rows, original), copy[(*rows, last)]
            row[last] = item if type(row[last]) is type(item) else item.item()
