"""The table of the outside functions that compiled code may call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Implementation:
    """How calls of `target` are compiled."""

    target: object
    function: Callable[..., Any]
    emits_ir: bool  # it takes a frame and front-end values; otherwise it is compiled itself


IMPLEMENTATIONS: dict[int, Implementation] = {}  # by the identity of the target


def find(target: object) -> Implementation | None:
    return IMPLEMENTATIONS.get(id(target))


def implements(*targets: object) -> Callable[[Function], Function]:
    """Compile the decorated function, in place, wherever one of `targets` is called."""
    return _registering(targets, emits_ir=False)


def internal(function: Function) -> Function:
    """A helper that only the library and its emitters call."""
    return implements(function)(function)


def emits(*targets: object) -> Callable[[Function], Function]:
    """Have the decorated function emit the IR for calls of `targets`."""
    return _registering(targets, emits_ir=True)


def _registering(targets: tuple[object, ...], emits_ir: bool) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for target in targets:
            IMPLEMENTATIONS[id(target)] = Implementation(target, function, emits_ir)
        return function

    return register
