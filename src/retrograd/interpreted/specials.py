"""Has the special methods of an object entered, where CPython itself would call them."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from retrograd.interpreted.adoption import is_subclassed, lift, plain_instance
from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import holds_active
from retrograd.interpreted.elementwise import NUMBERS
from retrograd.interpreted.graph import ACTIVE
from retrograd.interpreted.runs import is_library

_BUILT_IN = NUMBERS | ACTIVE | {str, list, tuple, dict, type(None)}


def seen(value: Any) -> Any:
    """The stand-in for an operand of a comparison, a test, a format, `+` or `~`."""
    cls: Any = type(value)
    if cls in _BUILT_IN:
        return value
    if cls is np.ndarray:
        return lift(value)
    if is_subclassed(value):
        return plain_instance(value) if holds_active(value) else value
    return Entered(value) if _has_own(cls) else value


def entered_context(manager: Any) -> Any:
    cls: Any = type(manager)
    return Entered(manager) if hasattr(cls, "__enter__") and _has_own(cls) else manager


@lru_cache(1024)
def _has_own(cls: Any) -> bool:
    """Whether the user has written any of the methods that `Entered` passes on."""
    methods = (getattr(cls, f"__{name}__", None) for name in _NATIVE)
    files = (each.__code__.co_filename for each in methods if type(each) is FunctionType)
    return not all(map(is_library, files))


class Entered:
    __slots__ = ("operand_",)
    __array_ufunc__, __pandas_priority__ = None, math.inf  # so that arrays leave a comparison to it

    def __init__(self, value: Any) -> None:
        self.operand_ = value


def _passing_on(name: str, otherwise: Callable[..., Any] | None) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        given = [each.operand_ if type(each) is Entered else each for each in operands]
        own = getattr(type(given[0]), name, None)
        if type(own) is FunctionType and (found := call(own, *given)) is not NotImplemented:
            return found
        return (otherwise or own)(*given)  # type: ignore[misc]

    return method


_NATIVE: dict[str, Any] = {"bool": bool, "format": format, "str": str, "repr": repr}
_NATIVE |= {"enter": None, "exit": None}
for _name in "lt le gt ge eq ne contains invert pos neg".split():  # noqa: SIM905
    _NATIVE[_name] = getattr(operator, _name)
for _name, _native in _NATIVE.items():
    setattr(Entered, f"__{_name}__", _passing_on(f"__{_name}__", _native))


def stepping(iterator: Any) -> Iterator[Any]:
    """The items of an iterator whose `__next__` is written in Python."""
    while True:
        try:
            item = call(type(iterator).__next__, iterator)
        except StopIteration:
            return
        yield item
