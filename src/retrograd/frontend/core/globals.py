"""Reads an outside value, as a guarded constant or a captured argument. See `environment.py`."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import is_dataclass, replace
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from retrograd.frontend.core.environment import Getter, cell_contents
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.history import history
from retrograd.frontend.core.values import Compound, NdArray, Object, assemble, kind_of, literal
from retrograd.ir.nodes import Value
from retrograd.ir.types import LARGEST_STATIC_EXTENT
from retrograd.runtime.cuda.dlpack import is_on_gpu
from retrograd.trees.kinds import Static, ir_types
from retrograd.trees.sorts import MISSING, python_children, sort_of
from retrograd.trees.subclasses import FOREIGN_PACKAGES, can_change, is_ordinary
from retrograd.trees.walk import fold, nodes

_CODE = frozenset({FunctionType, ModuleType, type, *map(type, (len, np.sin, np.sum))})
_LEAVES = _CODE | {bool, int, float, str, type(None)}


def read(
    frame: Frame, key: Hashable, getter: Getter, owner: Hashable = None, name: str = "a variable"
) -> Object | None:
    """An outside value, or None if `getter` finds it MISSING. `owner` is for its history."""
    owner = key if owner is None else owner
    if type(current := getter()) in _CODE or current is MISSING:  # most reads are of these
        history.note((owner, name), name, hash((id(current),)))
    elif not _is_constant(current):
        value = _capture(frame, key, getter)
        history.note((owner, name), name, hash(kind_of(value)))
        return value
    elif not _is_in_library(frame) and _keeps_changing(current, owner, name):
        return _capture(frame, key, getter)
    frame.session.environment.guard(key, getter)
    return None if current is MISSING else _constant(current)


def read_attribute(frame: Frame, owner: object, name: str) -> Object | None:
    frame.session.environment.note_owner(owner)
    lasting = id(owner if isinstance(owner, type | ModuleType | FunctionType) else type(owner))
    return read(
        frame, (id(owner), ".", name), partial(getattr, owner, name, MISSING), lasting, name
    )


def read_member(frame: Frame, classes: Iterable[type], name: str) -> Any:
    """What the first of these classes that defines `name` holds under it, or else MISSING."""
    for cls in classes:
        getter = partial(vars(cls).get, name, MISSING)
        if can_change(cls) and cls.__module__.partition(".")[0] not in FOREIGN_PACKAGES:
            frame.session.environment.guard((id(cls), "member", name), getter)
        if (member := getter()) is not MISSING:
            return member
    return MISSING


def has_own(frame: Frame, owner: object, name: str) -> bool:
    """Whether an outside object has an attribute of its own, which hides that of its class."""
    if not can_change(type(owner)) or not hasattr(owner, "__dict__"):
        return False
    guard = frame.session.environment.guard
    guard((id(owner), "type"), partial(type, owner))
    own = guard((id(owner), "vars"), partial(getattr, owner, "__dict__"))
    return bool(guard((id(own), "has", name), partial(own.__contains__, name)))


def as_changing(frame: Frame, value: Object) -> Object:
    """An outside object that compiled code assigns to is captured, in place of being guarded."""
    if isinstance(value, Static) and id(value.object) in frame.session.layouts.changing:
        return _capture(frame, id(value.object), lambda: value.object)
    return value


def read_fixed(frame: Frame, value: object) -> Object:
    """An outside object that is already known to be the right one."""
    return _constant(value) if _is_constant(value) else _capture(frame, id(value), lambda: value)


def read_global(frame: Frame, name: str) -> Object | None:
    """A name that the outermost function finds in its closure, its module or the builtins."""
    function: Any = frame.function
    free = function.__code__.co_freevars
    if name in free and name not in frame.scope.globals:
        cell = function.__closure__[free.index(name)]
        return read(frame, id(cell), partial(cell_contents, cell), id(function.__code__), name)
    for names in (function.__globals__, function.__builtins__):
        getter = partial(names.get, name, MISSING)
        if (value := read(frame, (id(names), name), getter, id(names), name)) is not None:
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
        raise frame.refusal(
            str(error), "convert the global or attribute to a supported type"
        ) from None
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


def _parts(value: Any) -> Sequence[Any] | None:
    """An ordinary object is a constant too, whose attributes are guarded as they are read."""
    if type(value) in _LEAVES:
        return None
    is_whole = is_ordinary(type(value)) and not is_dataclass(value)
    return None if is_whole else python_children(value)


def _is_in_library(frame: Frame) -> bool:
    """The library's numbers, such as an epsilon, go with a type, and its rules capture nothing."""
    return str(getattr(frame.function, "__module__", "")).startswith("retrograd.")


def _keeps_changing(constant: Any, owner: Hashable, name: str) -> bool:
    """See Note [Numbers that change]."""
    parts = [part for part in nodes(constant, _parts) if _parts(part) is None]
    plain = [repr(p) for p in parts if isinstance(p, int | float | np.number | str | None)]
    history.note((owner, name), name, hash(tuple(plain or map(id, parts))))
    return len(plain) == len(parts) and history.should_capture((owner, name), parts)


def _is_constant(value: Any) -> bool:
    def is_mutable(part: Any) -> bool:
        if _parts(part) is None:
            return isinstance(part, np.ndarray | list) or is_on_gpu(part)
        return sort_of(part).is_mutable

    return not any(map(is_mutable, nodes(value, _parts)))


def _constant(value: Any) -> Object:
    return fold(value, literal, lambda part, items: Compound(sort_of(part), tuple(items)), _parts)
