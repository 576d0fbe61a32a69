"""The sort of an instance, which is taken apart with no help from its class."""

from __future__ import annotations

import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from retrograd.language.transforms import Wrapped
from retrograd.trees.fields import is_structured
from retrograd.trees.limits import DEEPEST_VALUE, MOST_ITEMS
from retrograd.trees.sorts.base import MISSING, DataSort, Split, python_children
from retrograd.trees.subclasses import acts_as, is_ordinary
from retrograd.trees.variables import Variable

SITE = "<site>"  # the hidden field that says where compiled code made an instance


@dataclass(frozen=True)
class InstanceSort(DataSort):
    """An instance of a dataclass or an ordinary class, which has these attributes."""

    cls: Any
    names: tuple[str, ...]

    is_mutable = True

    @classmethod
    def split(cls, value: Any) -> Split | None:
        if isinstance(value, Variable):
            return InstanceSort(Variable, (value.name,)), [value.read(MISSING)]
        if dataclasses.is_dataclass(value):
            if isinstance(value, type | Wrapped):
                return None
        elif not (is_ordinary(type(value)) and _attributes(value) and _is_data(value)):
            return None
        state = _attributes(value)
        return InstanceSort(type(value), tuple(state)), list(state.values())

    def build(self, items: list[Any]) -> Any:
        is_native = issubclass(self.cls, SimpleNamespace)
        return self.fill((SimpleNamespace if is_native else object).__new__(self.cls), items)

    def fill(self, instance: Any, items: list[Any]) -> Any:
        for name, item in zip(self.names, items, strict=True):
            if item is not MISSING and name != SITE:
                set_stored(instance, name, item)
        return instance

    @property
    def python_class(self) -> Any:
        return self.cls

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names


def _attributes(instance: Any) -> dict[str, Any]:
    """What it stores, read with no help from its class. A dataclass's fields come first."""
    cls: Any = type(instance)
    state, (slots, declared) = dict(getattr(instance, "__dict__", ())), _storage_of(cls)
    for name, slot in slots:
        with suppress(AttributeError):
            state[name] = slot.__get__(instance)
    if declared is None or tuple(state) == declared:
        return state
    for name in declared:
        if name not in state and not hasattr(default := getattr(cls, name, _attributes), "__get__"):
            state[name] = default
    return {name: state[name] for name in (*declared, *sorted(state)) if name in state}


@lru_cache(maxsize=256)
def _storage_of(cls: type) -> tuple[list[tuple[str, Any]], tuple[str, ...] | None]:
    """Its slots and, if it is a dataclass, the names of its fields."""
    members = (
        each for base in cls.__mro__ if "__slots__" in vars(base) for each in vars(base).items()
    )
    slots = [(name, slot) for name, slot in members if isinstance(slot, MemberDescriptorType)]
    if not dataclasses.is_dataclass(cls):
        return slots, None
    return slots, tuple(field.name for field in dataclasses.fields(cls))


def set_stored(instance: Any, name: str, value: Any) -> None:
    """Assign an attribute without the hooks of its class, which compiled code has already run."""
    if isinstance(instance, Variable):
        instance.write(value)
    elif isinstance(getattr(type(instance), name, None), MemberDescriptorType):
        object.__setattr__(instance, name, value)
    else:
        vars(instance)[name] = value


def _is_data(root: Any) -> bool:
    """Whether all that an object reaches can be taken apart. If not, it is known by identity."""
    budget = MOST_ITEMS // 2

    def holds(value: Any, around: tuple[int, ...]) -> bool:
        nonlocal budget
        if is_structured(value):
            return True
        if isinstance(value, np.ndarray | np.number):
            is_plain = not isinstance(value, np.ndarray) or acts_as(value, np.ndarray)
            return is_plain and value.dtype.char in "?bhilqBHILQfdFD"
        if isinstance(value, int):
            return -(2**63) <= value < 2**63
        if type(value) is list and set(map(type, value)) <= {float, np.float64}:
            return True
        if isinstance(value, float | str | None):
            return True
        is_instance = is_ordinary(type(value)) or dataclasses.is_dataclass(type(value))
        items = [*(_attributes(value).values() if is_instance else python_children(value) or ())]
        budget -= len(items)
        if id(value) in around or budget < 0 or len(around) > DEEPEST_VALUE // 2:
            return False
        return all(holds(item, (*around, id(value))) for item in items)

    return holds(root, ())
