"""The table of op codes, and the checks that their type rules share."""

from collections.abc import Callable
from typing import Any

from retrograd.ir.nodes import OpCode, Value
from retrograd.ir.types import I64, Array, Type

BY_NAME: dict[str, OpCode] = {}


def register(code: OpCode) -> OpCode:
    BY_NAME[code.name] = code
    return code


def require(condition: bool, message: str) -> None:
    if not condition:
        raise TypeError(message)


def require_types(values: tuple[Value, ...], types: tuple[Type, ...]) -> None:
    found = tuple([value.type for value in values])
    if found != types:
        expected, got = (", ".join(map(str, each)) for each in (types, found))
        raise TypeError(f"expected ({expected}), got ({got})")


def require_indices(values: tuple[Value, ...], count: int) -> None:
    require_types(values, (I64,) * count)


def takes_indices(count: int) -> Callable[[tuple[Value, ...], Any], tuple[Type, ...]]:
    """The type rule of an op that has no result."""

    def infer(args: tuple[Value, ...], attr: Any) -> tuple[Type, ...]:
        require_indices(args, count)
        return ()

    return infer


def array_type(value: Value) -> Array:
    if not isinstance(value.type, Array):
        raise TypeError(f"expected an array, got {value.type}")
    return value.type
