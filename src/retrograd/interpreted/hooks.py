"""What rewritten code calls. Each hook does what Python would, for any object."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from retrograd.interpreted import kinks
from retrograd.interpreted.adoption import bare, is_adopted, is_subclassed, lift, lifted, roots
from retrograd.interpreted.calls import call, callee
from retrograd.interpreted.conversions import asarray, holds_active, values_of
from retrograd.interpreted.elementwise import NUMBERS, is_complex
from retrograd.interpreted.formulas import Formula, Step
from retrograd.interpreted.graph import ACTIVE, Array, Scalar
from retrograd.interpreted.loads import load
from retrograd.interpreted.operators import special_method as _special
from retrograd.interpreted.protocols import Flat
from retrograd.interpreted.reach import is_users
from retrograd.interpreted.records import is_records
from retrograd.interpreted.registry import replacements
from retrograd.interpreted.specials import entered_context, seen, stepping
from retrograd.interpreted.stores import assign, copied_records, store, writable
from retrograd.interpreted.subclasses import dressed

__all__ = ["callee", "entered_context", "lift", "seen"]

Slice = slice

_CONTAINERS = frozenset({list, tuple, dict, str, range})


def formula(steps: list[tuple[Any, ...]]) -> Formula:
    """The formula of one expression, from the steps that the rewriter found."""
    return Formula(tuple(Step(*each) for each in steps))


def method(owner: Any, name: str) -> Any:
    """`callee(attribute(owner, name))`."""
    cls = type(owner)
    if cls is ModuleType:
        return replacements.get(id(found := getattr(owner, name))) or callee(found)
    return owner.append if cls is list and name == "append" else callee(attribute(owner, name))


def attribute(owner: Any, name: str) -> Any:
    if (cls := type(owner)) is ModuleType:
        return getattr(owner, name)
    if cls is np.ndarray:
        owner = lift(owner)
        return Flat(owner) if name == "flat" and owner.dtype.kind in "fc" else getattr(owner, name)
    if cls not in ACTIVE:
        if (found := _declared(cls, name)) is None:
            return _absent(owner, name) if hasattr(cls, "__getattr__") else getattr(owner, name)
        if type(found) is FunctionType:
            return getattr(owner, name)
        if type(found) is property and found.fget:
            try:
                return call(found.fget, owner)
            except AttributeError:
                if not hasattr(cls, "__getattr__"):
                    raise
                return call(cls.__getattr__, owner, name)
        if type(found) is cached_property and name not in vars(owner):
            vars(owner)[name] = call(found.func, owner)
        elif hasattr(found, "__set__") and is_users(type(found)) and hasattr(found, "__get__"):
            return call(type(found).__get__, found, owner, cls)
        elif name == "flat" and is_subclassed(owner) and owner.dtype.kind in "fc":
            return Flat(bare(owner))
    return getattr(owner, name)


def _declared(cls: type, name: str) -> Any:
    """`getattr` would run a descriptor."""
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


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
    if type(own := type(owner).__setattr__) is FunctionType:
        call(own, owner, name, value)
    else:
        store_attribute(owner, name, value, setattr)


def store_attribute(owner: Any, name: str, value: Any, write: Any = object.__setattr__) -> None:
    """`object.__setattr__`."""
    if (found := _declared(type(owner), name)) is None:
        write(owner, name, value)
    elif issubclass(type(owner), np.ndarray) and name in ("real", "imag", "flat"):
        setattr(writable(owner, value), name, value)
    elif type(found) is property and found.fset:
        call(found.fset, owner, value)
    elif own := _special(found, "__set__"):
        own(found, owner, value)
    else:
        write(lift(owner), name, value)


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
            return array_item(owner, key) if owner.dtype.names else owner[key]
        return load(found, key)
    if cls is Scalar:  # which has no `__getitem__`, or it would pass for a sequence
        owner.value_[key]
        return load(asarray(owner), key)
    if cls in _CONTAINERS:
        return owner[key]
    if method := _special(owner, "__getitem__"):
        return method(owner, key)
    if isinstance(owner, dict) and key not in owner:
        if method := _special(owner, "__missing__"):
            return method(owner, key)
        if cls is defaultdict and owner.default_factory:  # type: ignore[attr-defined]
            owner[key] = call(owner.default_factory)  # type: ignore[attr-defined]
    return array_item(owner, key) if isinstance(owner, np.ndarray | np.void) else owner[key]


def array_item(owner: Any, key: Any) -> Any:
    """The native `__getitem__` of an array of any class or dtype, or of one record."""
    if type(owner := lift(owner)) is Array:
        return load(owner, key)
    found = owner[key] if isinstance(owner, np.void) else np.ndarray.__getitem__(owner, key)
    if not is_adopted(owner) or (isinstance(found, np.ndarray | np.void) and is_adopted(found)):
        return found
    if not is_records(owner):
        numbers = load(bare(owner), key)
        return dressed(numbers, found) if is_subclassed(found) else numbers
    if isinstance(owner, np.void):
        return item(np.asarray(owner)[key if type(key) is str else owner.dtype.names[key]], ())  # type: ignore[index]
    return copied_records(owner, itemgetter(key)) if is_records(found) else found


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


def part(whole: Any, name: str) -> Any:
    """`part(z, "real")[key] = value`, where a plain `z` may have to be adopted whole."""
    is_plain = type(lift(whole)) is np.ndarray and is_complex(whole)
    return _Part(whole, name) if is_plain else attribute(whole, name)


class _Part:
    __slots__ = ("name", "whole")

    def __init__(self, whole: Any, name: str) -> None:
        self.whole, self.name = whole, name

    def __getitem__(self, key: Any) -> Any:
        return attribute(item(self.whole, key), self.name) * 1

    def __setitem__(self, key: Any, value: Any) -> None:
        put(value, getattr(writable(self.whole, value), self.name), key)


def set_item(owner: Any, key: Any, value: Any) -> None:
    put(value, owner, key)


def put(value: Any, owner: Any, key: Any) -> None:
    """`set_item`, with its arguments in the order of an assignment's."""
    if type(key) is np.ndarray and type(value) is Array:
        kinks.note_store(key)
    if type(owner) is list:
        owner[key] = value
    elif type(owner := lift(owner)) is Array:
        store(owner, key, value)
    elif type(owner) is np.ndarray and type(value) in NUMBERS and not owner.dtype.names:
        owner[key] = value
    elif method := _special(owner, "__setitem__"):
        method(owner, key, value)
    elif isinstance(owner, np.ndarray | np.void):
        set_array_item(owner, key, value)
    elif type(owner) is np.flatiter and owner.base.dtype.kind in "biu":
        owner[key] = values_of(value)  # an integer has no derivative
    else:
        owner[key] = value


def set_array_item(owner: Any, key: Any, value: Any) -> None:
    """The native `__setitem__`."""
    if holds_active(value := _stored(owner, value)) or (
        owner.dtype != object and holds_active(owner)
    ):
        assign(owner, key, value)
    else:
        (np.void if isinstance(owner, np.void) else np.ndarray).__setitem__(owner, key, value)


def _stored(array: Any, value: Any) -> Any:
    """The value as an array of numbers stores it: by its `__array__`, if that is in Python."""
    has_array = type(getattr(type(value), "__array__", None)) is FunctionType
    return asarray(value) if has_array and array.dtype != object else value


def item_of(owner: Any, key: Any) -> tuple[Any, ...]:
    return put, owner, key, item(owner, key)


def attribute_of(owner: Any, name: str) -> tuple[Any, ...]:
    old = attribute(owner, name)
    is_part = name in ("real", "imag") and type(old) is np.ndarray  # as in `part`
    return put_attribute, owner, name, +old if is_part else old


def update(place: tuple[Any, ...], run: Callable[..., Any], *operands: Any) -> None:
    """An augmented assignment to what `item_of` or `attribute_of` has read."""
    write, owner, key, old = place
    write(run(old, *operands), owner, key)


def iterable(value: Any, depth: int = 0) -> Any:
    """The items of a loop, whose target unpacks each to this depth: 1 for `for a, b in ...`."""
    cls = type(value)
    if cls is np.ndarray and value.dtype.kind in "fc" and value.ndim:
        value = _rows(value)
    elif cls in _CONTAINERS:
        pass
    elif method := _special(value, "__iter__"):
        value = method(value)
        if type(getattr(cls := type(value), "__next__", None)) is FunctionType and is_users(cls):
            value = stepping(value)
    elif isinstance(value, np.void) or (is_subclassed(value) and value.ndim):
        value = map(partial(item, value), range(len(value)))
    return (unpacked(each, depth) for each in value) if depth else value


def _rows(array: Any) -> Iterator[Any]:
    """The loop's own body may make the array differentiated."""
    for k in range(len(array)):
        yield array[k] if (found := lift(array)) is array else load(found, k)


def unpacked(value: Any, depth: int) -> Any:
    if depth > 1 and type(value) in (tuple, list):
        return [unpacked(each, depth - 1) for each in value]
    return lift(value) if type(value) in (tuple, np.ndarray) else iterable(value)
