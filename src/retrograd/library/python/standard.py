"""The parts of `collections`, `dataclasses`, `enum`, `sys` and the numbers in common use."""

import copy
import dataclasses
import sys
from typing import Any

from retrograd.library.registry import implements, internal

_ABSENT = object()


@internal
def member_with(cls: Any, value: Any) -> Any:
    for member in cls:
        if member.value == value:
            return member
    raise ValueError(f"{value} is not a valid {cls.__name__}")


@internal
def has_attribute(owner: Any, name: str) -> bool:
    try:
        getattr(owner, name)
    except AttributeError:
        return False
    return True


@internal
def attribute_or(owner: Any, name: str, default: Any) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        return default


@implements(dataclasses.asdict)
def as_dict(obj: Any) -> Any:
    return {each.name: _plain(getattr(obj, each.name)) for each in dataclasses.fields(obj)}


@internal
def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return as_dict(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*[_plain(item) for item in value])
    if isinstance(value, list | tuple):
        return type(value)([_plain(item) for item in value])
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return copy.deepcopy(value)


@implements(float.is_integer)
def is_whole(x: float, /) -> bool:
    return bool(x % 1 == 0)


@implements(int.bit_length)
def bit_length(n: int, /) -> int:
    bits = 0
    while n != 0:
        n, bits = n // 2 if n > 0 else -((n + 1) // 2), bits + 1
    return bits


@implements(sys.exit)
def exit_with(status: Any = _ABSENT, /) -> None:
    raise SystemExit(0) if status is _ABSENT else SystemExit(status)


@internal
def between(enter: Any, leave: Any) -> Any:
    """A context manager."""
    enter()
    try:
        yield
    finally:
        leave()


@internal
def make_named_tuple(cls: Any, iterable: Any) -> Any:
    return cls(*iterable)


@internal
def replace_fields(old: Any, /, **changes: Any) -> Any:
    return type(old)(**{**old._asdict(), **changes})
