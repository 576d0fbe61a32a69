"""Reads an outside value, as a guarded constant or a captured argument. See `environment.py`."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from retrograd.frontend.core.environment import Getter, cell_contents
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Compound, NdArray, Object, assemble, literal
from retrograd.ir.nodes import Value
from retrograd.ir.types import LARGEST_STATIC_EXTENT
from retrograd.trees.kinds import ir_types
from retrograd.trees.sorts import MISSING, python_children, sort_of, split
from retrograd.trees.walk import fold, nodes


def read(frame: Frame, key: Hashable, getter: Getter) -> Object | None:
    """An outside value, or None if `getter` finds it MISSING."""
    if not _is_constant(current := getter()):
        return _capture(frame, key, getter)
    frame.session.environment.guard(key, getter)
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
        return read(frame, id(cell), partial(cell_contents, cell))
    for names in (function.__globals__, function.__builtins__):
        if (value := read(frame, (id(names), name), partial(names.get, name, MISSING))) is not None:
            return value
    return None


def captured_value(frame: Frame, number: int) -> Object:
    """A captured value, as hidden parameters of the function being built."""
    captures, session = frame.unit.captures, frame.session
    if number not in captures:
        kind = session.layouts.resolve(session.environment.kinds[number])
        captures[number] = assemble(kind, map(Value, ir_types(kind)))
    return captures[number]


def _capture(frame: Frame, key: Hashable, getter: Getter) -> Object:
    try:
        number = frame.session.environment.capture(key, getter)
    except (TypeError, OverflowError) as error:
        raise frame.refusal(str(error), "convert it outside the compiled function") from None
    value = captured_value(frame, number)
    if not isinstance(value, NdArray) or value.listed or (length := _small_length(getter)) is None:
        return value
    # A constant vector or matrix seldom changes shape, and knowing it keeps results in registers.
    frame.session.environment.guard((key, "length"), partial(_small_length, getter))
    known = replace(value.type, extents=(length, *value.type.extents[1:]))
    return NdArray(frame.b.coerce(value.value, known))


def _small_length(getter: Getter) -> int | None:
    array = getter()
    shape = array.shape if isinstance(array, np.ndarray) else ()
    return shape[0] if shape and max(shape) <= LARGEST_STATIC_EXTENT else None


def _is_constant(value: Any) -> bool:
    def is_mutable(part: Any) -> bool:
        found = split(part)
        return found[0].is_mutable if found else isinstance(part, np.ndarray | list)

    return not any(map(is_mutable, nodes(value, python_children)))


def _constant(value: Any) -> Object:
    return fold(
        value, literal, lambda part, items: Compound(sort_of(part), tuple(items)), python_children
    )
