"""What rewritten code calls. Each hook does what Python would, for any object."""

import operator
from collections.abc import Iterator
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from retrograd.interpreted.calls import call, callee
from retrograd.interpreted.elementwise import NUMBERS, apply, rule_for
from retrograd.interpreted.graph import ACTIVE, Array, Scalar
from retrograd.interpreted.memory import asarray, assign, holds_active, lift, load, store, writable
from retrograd.interpreted.operators import binary, in_place
from retrograd.interpreted.protocols import Flat
from retrograd.interpreted.rewriting import OPERATORS

__all__ = ["callee", "lift"]

Slice = slice
IN_PLACE = {name: in_place(name, binary(name)) for name in OPERATORS.values()}
globals().update({f"{name}_": binary(name) for name in IN_PLACE})
globals().update({f"i{name}_": hook for name, hook in IN_PLACE.items()})

_CONTAINERS = frozenset({list, tuple, dict, str, range})
_NEGATIVE = rule_for("neg")


def _special(owner: Any, name: str) -> Any:
    """Its class's method of this name, if that is written in Python."""
    method = getattr(type(owner), name, None)
    return callee(method) if type(method) is FunctionType and type(owner) not in ACTIVE else None


def negative(value: Any) -> Any:
    if type(value) in NUMBERS:
        return -value
    if type(value) is Scalar:
        return Scalar(-value.value, _NEGATIVE, value)
    if type(value := lift(value)) is Array:
        return apply(_NEGATIVE, operator.neg, value)
    return method(value) if (method := _special(value, "__neg__")) else -value


def attribute(owner: Any, name: str) -> Any:
    cls = type(owner)
    if cls is np.ndarray:
        owner = lift(owner)
        return Flat(owner) if name == "flat" and owner.dtype.kind in "fc" else getattr(owner, name)
    if cls is not ModuleType and cls not in ACTIVE:
        found = getattr(cls, name, None)
        if type(found) is property and found.fget and not hasattr(cls, "__getattr__"):
            return call(found.fget, owner)
        if type(found) is cached_property and name not in vars(owner):
            vars(owner)[name] = call(found.func, owner)
    return getattr(owner, name)


class Attributes:
    """`Attributes(owner).name = value`."""

    __slots__ = ("_owner",)
    _owner: Any

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "_owner", owner)

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(self._owner, name, value)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    found = getattr(type(owner), name, None)
    if type(owner) is np.ndarray and name in ("real", "imag", "flat"):
        setattr(writable(owner, value), name, value)
    elif type(found) is property and found.fset and not _special(owner, "__setattr__"):
        call(found.fset, owner, value)
    else:
        setattr(lift(owner), name, value)


def item(owner: Any, key: Any) -> Any:
    cls = type(owner)
    if cls is Array:
        return load(owner, key)
    if cls is np.ndarray:
        return owner[key] if (found := lift(owner)) is owner else load(found, key)
    if cls is Scalar:  # which has no `__getitem__`, or it would pass for a sequence
        owner.value[key]
        return load(asarray(owner), key)
    if cls not in _CONTAINERS and (method := _special(owner, "__getitem__")):
        return method(owner, key)
    return owner[key]


def items(owner: Any) -> Any:
    """`items(owner)[key] = value`."""
    cls = type(owner)
    return owner if cls is Array or cls is list or cls is dict else _Items(owner)


class _Items:
    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(self.owner, key, value)


def set_item(owner: Any, key: Any, value: Any) -> None:
    if type(owner := lift(owner)) is Array:
        store(owner, key, value)
    elif type(owner) is np.ndarray and type(value) in NUMBERS:
        owner[key] = value
    elif method := _special(owner, "__setitem__"):
        method(owner, key, value)
    elif isinstance(owner, np.ndarray) and holds_active(value):
        assign(owner, key, value)
    else:
        owner[key] = value


def item_of(owner: Any, key: Any) -> tuple[Any, ...]:
    return set_item, owner, key, item(owner, key)


def attribute_of(owner: Any, name: str) -> tuple[Any, ...]:
    return set_attribute, owner, name, attribute(owner, name)


def update(place: tuple[Any, ...], name: str, value: Any) -> None:
    """An augmented assignment to what `item_of` or `attribute_of` has read."""
    write, owner, key, old = place
    write(owner, key, IN_PLACE[name](old, value))


def iterable(value: Any, depth: int = 0) -> Any:
    """For a loop whose target unpacks each item to this depth."""
    cls = type(value)
    if cls is np.ndarray and value.dtype.kind in "fc" and value.ndim:
        value = _rows(value)
    elif cls not in _CONTAINERS and (method := _special(value, "__iter__")):
        value = method(value)
    return (unpacked(each, depth) for each in value) if depth else value


def _rows(array: Any) -> Iterator[Any]:
    """The loop's own body may make the array differentiated."""
    for k in range(len(array)):
        yield array[k] if (found := lift(array)) is array else load(found, k)


def unpacked(value: Any, depth: int) -> Any:
    if depth > 1 and type(value) in (tuple, list):
        return [unpacked(each, depth - 1) for each in value]
    return lift(value) if type(value) in (tuple, np.ndarray) else iterable(value)
