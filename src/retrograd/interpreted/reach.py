"""Finds the differentiated values that an object leads to, and makes them plain again."""

import gc
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from types import (
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any

import numpy as np

from retrograd.frontend.source.definitions import nested_code
from retrograd.interpreted.adoption import is_adopted, lift, released
from retrograd.interpreted.conversions import holds_active, values_of
from retrograd.interpreted.elementwise import NUMBERS
from retrograd.interpreted.graph import ACTIVE, Array, ZeroSign
from retrograd.interpreted.runs import is_library
from retrograd.language.transforms import CustomDerivative, Differentiated, Wrapped

ATOMS = NUMBERS | {str, bytes, type(None), type(...), range, slice, np.ufunc, CodeType, FrameType}
ATOMS |= {type(np.sum), np.random.Generator, np.random.RandomState}
_INERT = "logging", "matplotlib", "threading", "numba", "torch", "jax", "jaxlib", "sympy", "_pytest"
# By class: how to make an instance plain, where replacing its attributes would not do.
releases: dict[type, Callable[[Any], Any]] = {}


def reaches(*values: Any) -> bool:
    """Whether any leads to a differentiated value. A miss is safe: see the package's docstring."""
    return any(
        type(each) in ACTIVE or (isinstance(each, np.ndarray | np.void) and is_adopted(each))
        for each in reachable(values)
    )


def reachable(values: Iterable[Any]) -> Iterator[Any]:
    """The objects that these lead to, breadth first, as what is sought is mostly near."""
    pending, seen = deque(values), dict[int, Any]()
    while pending:
        value = pending.popleft()
        if type(value) not in ATOMS and id(value) not in seen:
            seen[id(value)] = value
            yield value
            if not ATOMS.issuperset(map(type, inner := _inside(value))):
                pending += inner


def _inside(value: Any) -> Any:
    cls = type(value)
    if cls is list or cls is tuple:
        return value
    if cls is dict:
        return [*value, *value.values()]
    if cls in ACTIVE:
        return ()
    if cls is np.ndarray:
        return list(value.flat) if value.dtype == object else ()
    if cls is FunctionType:
        own = [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
        return own if is_library(value.__code__.co_filename) else own + _named_by(value)
    if isinstance(value, ModuleType | type):
        return list(vars(value).values()) if is_users(value) else ()
    if isinstance(value, Wrapped | Differentiated | CustomDerivative):
        return [getattr(value, "function", None)]
    if cls is GeneratorType:
        return list(value.gi_frame.f_locals.values()) if value.gi_frame else ()
    return () if is_inert(value) else gc.get_referents(value)


def is_inert(value: Any) -> bool:
    """Whether it belongs to a package that never keeps a differentiated value."""
    return str(getattr(type(value), "__module__", "")).partition(".")[0] in _INERT


def is_users(owner: Any) -> bool:
    module = owner if isinstance(owner, ModuleType) else sys.modules.get(owner.__module__)
    file = getattr(module, "__dict__", {}).get("__file__")
    if isinstance(owner, type) and getattr(module, "__name__", "__main__") == "__main__":
        return True
    return isinstance(file, str) and not is_library(file)


def _named_by(function: FunctionType) -> list[Any]:
    return [function.__globals__.get(name) for name in _names(function.__code__)]


@lru_cache(4096)
def _names(code: CodeType) -> frozenset[str]:
    return frozenset(name for each in nested_code(code) for name in each.co_names)


def release(roots: Iterable[Any]) -> None:
    """Replace every differentiated value that these lead to, in place."""
    for value in list(reachable(roots)):
        cls = type(value)
        if cls is FunctionType:
            if not is_library(value.__code__.co_filename):
                _release_items(value.__globals__, _names(value.__code__) & value.__globals__.keys())
        elif cls in ACTIVE or cls is tuple:
            pass
        elif cls in releases:
            releases[cls](value)
        elif isinstance(value, dict):
            _release_items(value, list(value))
            if any(released_whole(key) is not key for key in value):
                items = [(released_whole(key), item) for key, item in value.items()]
                value.clear()
                for key, item in items:
                    value[key] = item
        elif cls is set:
            if any(released_whole(key) is not key for key in value):
                keys = list(map(released_whole, value))
                value.clear()
                value.update(keys)
        elif isinstance(value, list | deque):
            if not ATOMS.issuperset(map(type, value)):
                _release_items(value, range(len(value)))
        elif cls is np.ndarray:
            _release_items(value.flat, range(value.size if value.dtype == object else 0))
        elif cls is CellType:
            with suppress(ValueError):  # it is empty
                value.cell_contents = released_whole(value.cell_contents)
        elif not isinstance(value, ModuleType | type) or is_users(value):
            _release_attributes(value)


def _release_items(container: Any, keys: Iterable[Any]) -> None:
    for key in keys:
        if (found := released_whole(container[key])) is not container[key]:
            container[key] = found


def attributes_of(owner: Any) -> dict[str, Any]:
    cls = type(owner)
    held = dict(getattr(owner, "__dict__", {})) if cls.__dictoffset__ else {}
    for base in cls.__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is MemberDescriptorType and hasattr(owner, name):
                held[name] = getattr(owner, name)
    return held


def _release_attributes(owner: Any) -> None:
    if is_inert(owner):
        return
    for name, value in attributes_of(owner).items():
        if (found := released_whole(value)) is not value:
            (setattr if isinstance(owner, type) else object.__setattr__)(owner, name, found)


def released_whole(value: Any) -> Any:
    """`released`, also within what cannot be changed in place."""
    cls = type(value)
    if cls in ACTIVE:
        return released(value)
    if cls is ZeroSign:
        return np.float64(value)
    if isinstance(value, tuple) and not ATOMS.issuperset(map(type, value)):
        items = list(map(released_whole, value))
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return tuple.__new__(cls, items)
    return value


def stripped(value: Any) -> Any:
    """A copy of nested lists, tuples and dicts, with plain values for differentiated ones."""
    cls = type(value := lift(value))
    if cls in ACTIVE:
        return value.value_.copy() if cls is Array else value.value_
    if cls is dict:
        return {key: stripped(item) for key, item in value.items()}
    if cls is list or (isinstance(value, tuple) and (cls is tuple or hasattr(cls, "_fields"))):
        items = list(map(stripped, value))
        return items if cls is list else tuple.__new__(cls, items)
    if cls in releases and reaches(value):
        return releases[cls](value.copy())
    if isinstance(value, np.ndarray | np.void) and holds_active(value):
        return np.array(values_of(value)) if value.dtype == object else values_of(value)
    return value
