"""The outside values that a translation depends on: globals, closure cells, attributes, defaults.

An immutable value is baked in, with a guard that notices when it changes. A value with mutable
parts is captured instead: read afresh for each call, and passed as a hidden argument.
"""

from collections.abc import Callable, Hashable
from types import CellType, FunctionType, MethodType
from typing import Any, TypeAlias

import numpy as np

from retrograd.frontend.source.definitions import nested_code
from retrograd.trees.flatten import Flat
from retrograd.trees.kinds import Kind
from retrograd.trees.sorts import MISSING

Getter: TypeAlias = Callable[[], Any]


class Environment:
    """The outside values that one translation depends on."""

    def __init__(self) -> None:
        self._guards: dict[Hashable, tuple[Getter, Any]] = {}
        self._numbers: dict[Hashable, int] = {}
        self._owners: set[int] = set()
        self.getters: list[Getter] = []  # of the captured values
        self.keys: list[Hashable] = []
        self.kinds: list[Kind] = []  # of each on its own, once the entry has built it
        self.as_built: Callable[[Hashable, Kind], Kind] | None = None  # set while translating

    def guard(self, key: Hashable, getter: Getter) -> Any:
        """What `getter` gives now, which it must go on giving."""
        return self._guards.setdefault(key, (getter, getter()))[1]

    def capture(self, key: Hashable, getter: Getter) -> int:
        """The position of a value among the captured ones."""
        if key not in self._numbers:
            (kind,) = Flat((getter(),)).kinds
            kind = self.as_built(key, kind) if self.as_built else kind
            self._numbers[key] = len(self.getters)
            self.keys.append(key)
            self.kinds.append(kind)
            self.getters.append(getter)
        return self._numbers[key]

    def note_owner(self, owner: object) -> None:
        """Its attributes are read through guards, which keep it alive."""
        self._owners.add(id(owner))

    def is_baked_in(self, owner: object) -> bool:
        return id(owner) in self._owners

    def captured(self) -> tuple[Any, ...]:
        return tuple([getter() for getter in self.getters])

    def guards_hold(self) -> bool:
        for getter, expected in self._guards.values():
            if (current := getter()) is not expected and not _equivalent(current, expected):
                return False
        return True

    def standing_guards(self) -> list[tuple[Getter, Any]] | None:
        """Getters and objects such that the guards hold while each gives that very object."""
        found = []
        for getter, expected in self._guards.values():
            if (current := getter()) is not getter() or not _same_constant(current, expected):
                return None
            found.append((getter, current))
        return found


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _equivalent(a: Any, b: Any, assumed: tuple[Any, ...] = ()) -> bool:
    """The same constant, or a function and its copy while they see the same values.

    A worker gets such copies of a class's methods with every instance that is sent to it.
    """
    if type(a) is type(b) is property:
        return _equivalent(a.fget, b.fget, assumed) and _equivalent(a.fset, b.fset, assumed)
    if type(a) is type(b) and isinstance(a, classmethod | staticmethod):
        return _equivalent(a.__func__, b.__func__, assumed)
    if not type(a) is type(b) is FunctionType or a.__globals__ is b.__globals__:
        return _same_constant(a, b)
    if a.__code__ != b.__code__:
        return False
    seen = zip(_values_seen(a), _values_seen(b), strict=True)
    return (a, b) in assumed or all(_equivalent(x, y, (*assumed, (a, b))) for x, y in seen)


def _values_seen(function: FunctionType) -> list[Any]:
    names = (name for code in nested_code(function.__code__) for name in code.co_names)
    return [
        function.__defaults__,
        tuple((function.__kwdefaults__ or {}).items()),
        *map(cell_contents, function.__closure__ or ()),
        *(function.__globals__.get(name, MISSING) for name in names),
    ]


def _same_constant(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same_constant, a, b))
    if isinstance(a, float | complex | np.inexact):
        return repr(a) == repr(b)  # which tells -0.0 from 0.0
    return isinstance(a, int | str | np.generic | np.dtype | MethodType) and bool(a == b)
