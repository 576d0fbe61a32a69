"""What rewritten code calls. Each hook does what Python would, for any object."""

from collections.abc import Callable, Iterator
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from retrograd.interpreted.calls import call, callee
from retrograd.interpreted.elementwise import NUMBERS
from retrograd.interpreted.formulas import Formula, Step
from retrograd.interpreted.graph import ACTIVE, Array, Scalar
from retrograd.interpreted.memory import (
    asarray,
    assign,
    holds_active,
    lift,
    lifted,
    load,
    roots,
    store,
    writable,
)
from retrograd.interpreted.operators import special_method as _special
from retrograd.interpreted.protocols import Flat
from retrograd.interpreted.registry import replacements

__all__ = ["callee", "lift"]

Slice = slice

_CONTAINERS = frozenset({list, tuple, dict, str, range})


def formula(steps: list[tuple[Any, ...]]) -> Formula:
    """For the rewriter, which makes one for each expression."""
    return Formula(tuple(Step(*each) for each in steps))


def method(owner: Any, name: str) -> Any:
    """`callee(attribute(owner, name))`."""
    cls = type(owner)
    if cls is ModuleType:
        return replacements.get(id(found := getattr(owner, name))) or callee(found)
    return owner.append if cls is list and name == "append" else callee(attribute(owner, name))


def attribute(owner: Any, name: str) -> Any:
    cls = type(owner)
    if cls is np.ndarray:
        owner = lift(owner)
        return Flat(owner) if name == "flat" and owner.dtype.kind in "fc" else getattr(owner, name)
    if cls is not ModuleType and cls not in ACTIVE:
        if (found := getattr(cls, name, None)) is None:
            return _absent(owner, name) if hasattr(cls, "__getattr__") else getattr(owner, name)
        if type(found) is property and found.fget:
            try:
                return call(found.fget, owner)
            except AttributeError:
                if not hasattr(cls, "__getattr__"):
                    raise
                return call(cls.__getattr__, owner, name)
        if type(found) is cached_property and name not in vars(owner):
            vars(owner)[name] = call(found.func, owner)
    return getattr(owner, name)


def _absent(owner: Any, name: str) -> Any:
    cls: Any = type(owner)
    try:
        return cls.__getattribute__(owner, name)
    except AttributeError:
        return call(cls.__getattr__, owner, name)


class Attributes:
    """`Attributes(owner).name = value`."""

    __slots__ = ("_owner",)
    _owner: Any

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "_owner", owner)

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(self._owner, name, value)


def put_attribute(value: Any, owner: Any, name: str) -> None:
    """`set_attribute`, with its arguments in the order of an assignment's."""
    set_attribute(owner, name, value)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if (found := getattr(type(owner), name, None)) is None:
        setattr(owner, name, value)
    elif type(owner) is np.ndarray and name in ("real", "imag", "flat"):
        setattr(writable(owner, value), name, value)
    elif type(found) is property and found.fset and not _special(owner, "__setattr__"):
        call(found.fset, owner, value)
    else:
        setattr(lift(owner), name, value)


def item(owner: Any, key: Any) -> Any:
    cls = type(owner)
    if cls is list:
        return owner[key]
    if cls is Array:
        return load(owner, key)
    if cls is np.ndarray:
        if not roots:
            return owner[key]
        found: Any = lifted.get(id(owner))
        if found is None and (found := lift(owner)) is owner:
            return owner[key]
        return load(found, key)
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
    put(value, owner, key)


def put(value: Any, owner: Any, key: Any) -> None:
    """`set_item`, with its arguments in the order of an assignment's."""
    if type(owner) is list:
        owner[key] = value
    elif type(owner := lift(owner)) is Array:
        store(owner, key, value)
    elif type(owner) is np.ndarray and type(value) in NUMBERS:
        owner[key] = value
    elif method := _special(owner, "__setitem__"):
        method(owner, key, value)
    elif isinstance(owner, np.ndarray) and holds_active(value := _stored(owner, value)):
        assign(owner, key, value)
    else:
        owner[key] = value


def _stored(array: Any, value: Any) -> Any:
    """What an array of numbers makes of an object that says how to convert it."""
    has_array = type(getattr(type(value), "__array__", None)) is FunctionType
    return asarray(value) if has_array and array.dtype != object else value


def item_of(owner: Any, key: Any) -> tuple[Any, ...]:
    return put, owner, key, item(owner, key)


def attribute_of(owner: Any, name: str) -> tuple[Any, ...]:
    return put_attribute, owner, name, attribute(owner, name)


def update(place: tuple[Any, ...], run: Callable[..., Any], *operands: Any) -> None:
    """An augmented assignment to what `item_of` or `attribute_of` has read."""
    write, owner, key, old = place
    write(run(old, *operands), owner, key)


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
