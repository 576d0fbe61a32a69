"""What compiled code takes from outside: globals, closure cells, attributes and defaults.

An immutable value is baked in, with a guard that notices when it changes. A value with mutable
parts is captured instead: read afresh for each call, and passed as a hidden argument.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any, TypeAlias

import numpy as np

from retrograd.frontend.flattening import Flat, is_instance, split_compound
from retrograd.frontend.frame import Frame
from retrograd.frontend.kinds import Kind, ir_types
from retrograd.frontend.source import nested_code
from retrograd.frontend.values import Compound, NdArray, Object, assemble, literal
from retrograd.ir.nodes import Value
from retrograd.ir.types import LARGEST_STATIC_EXTENT

Getter: TypeAlias = Callable[[], Any]
MISSING = object()


class Environment:
    """The outside values that one translation depends on."""

    def __init__(self) -> None:
        self._guards: dict[Hashable, tuple[Getter, Any]] = {}
        self._numbers: dict[Hashable, int] = {}
        self.getters: list[Getter] = []  # of the captured values
        self.kinds: list[Kind] = []  # of each captured value on its own

    def guard(self, key: Hashable, getter: Getter) -> Any:
        """What `getter` gives now, which it must go on giving."""
        return self._guards.setdefault(key, (getter, getter()))[1]

    def capture(self, key: Hashable, getter: Getter) -> int:
        """The position of a value among the captured ones."""
        if key not in self._numbers:
            self.kinds += Flat((getter(),)).kinds
            self._numbers[key] = len(self.getters)
            self.getters.append(getter)
        return self._numbers[key]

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


def read(frame: Frame, key: Hashable, getter: Getter) -> Object | None:
    """An outside value, or None if `getter` finds it MISSING."""
    if not _is_constant(current := getter()):
        return _capture(frame, key, getter)
    frame.translator.environment.guard(key, getter)
    return None if current is MISSING else _constant(current)


def read_attribute(frame: Frame, owner: object, name: str) -> Object | None:
    return read(frame, (id(owner), ".", name), partial(getattr, owner, name, MISSING))


def read_fixed(frame: Frame, value: object) -> Object:
    """An outside object that is already known to be the right one."""
    return _constant(value) if _is_constant(value) else _capture(frame, id(value), lambda: value)


def read_global(frame: Frame, name: str) -> Object | None:
    """A name that the outermost function finds in its closure, its module or the builtins."""
    function: Any = frame.function
    free = function.__code__.co_freevars
    if name in free and name not in frame.scope.globals:
        cell = function.__closure__[free.index(name)]
        return read(frame, id(cell), partial(_cell_contents, cell))
    for names in (function.__globals__, function.__builtins__):
        if (value := read(frame, (id(names), name), partial(names.get, name, MISSING))) is not None:
            return value
    return None


def captured_value(frame: Frame, number: int) -> Object:
    """A captured value, as hidden parameters of the function being built."""
    captures, translator = frame.unit.captures, frame.translator
    if number not in captures:
        kind = translator.layouts.resolve(translator.environment.kinds[number])
        captures[number] = assemble(kind, map(Value, ir_types(kind)))
    return captures[number]


def _capture(frame: Frame, key: Hashable, getter: Getter) -> Object:
    try:
        number = frame.translator.environment.capture(key, getter)
    except (TypeError, OverflowError) as error:
        raise frame.refusal(str(error), "convert it outside the compiled function") from None
    value = captured_value(frame, number)
    if not isinstance(value, NdArray) or value.listed or (length := _small_length(getter)) is None:
        return value
    # A constant vector or matrix seldom changes shape, and knowing it keeps results in registers.
    frame.translator.environment.guard((key, "length"), partial(_small_length, getter))
    known = replace(value.type, extents=(length, *value.type.extents[1:]))
    return NdArray(frame.b.coerce(value.value, known))


def _small_length(getter: Getter) -> int | None:
    array = getter()
    shape = array.shape if isinstance(array, np.ndarray) else ()
    return shape[0] if shape and max(shape) <= LARGEST_STATIC_EXTENT else None


def _cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _is_constant(value: Any) -> bool:
    if (split := split_compound(value)) is None:
        return not (isinstance(value, np.ndarray | list) or is_instance(value))
    return not isinstance(value, list | dict) and all(map(_is_constant, split[1]))


def _constant(value: Any) -> Object:
    split = split_compound(value)
    return literal(value) if split is None else Compound(split[0], tuple(map(_constant, split[1])))


def _equivalent(a: Any, b: Any, assumed: tuple[Any, ...] = ()) -> bool:
    """The same constant, or a function and its copy while they see the same values.

    A worker gets such copies of a class's methods with every instance that is sent to it.
    """
    if type(a) is type(b) is property:
        return _equivalent(a.fget, b.fget, assumed) and _equivalent(a.fset, b.fset, assumed)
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
        *map(_cell_contents, function.__closure__ or ()),
        *(function.__globals__.get(name, MISSING) for name in names),
    ]


def _same_constant(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same_constant, a, b))
    if isinstance(a, float | np.floating):
        return repr(a) == repr(b)  # which tells -0.0 from 0.0
    return isinstance(a, int | str | np.generic | np.dtype | MethodType) and bool(a == b)
