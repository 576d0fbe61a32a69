"""Runs a function whose source is not to be had, as from `exec`, `lambdify` or the prompt.

It cannot be rewritten, so its globals stand in for the hooks: what it finds there is what a hook
would have given. Whatever they miss is refused, as anywhere else.
"""

import builtins
import dis
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from retrograd.frontend.source.definitions import nested_code
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.calls import callee
from retrograd.interpreted.graph import made

_STORES = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL"})
_BLANKS = np.zeros, np.ones, np.empty, np.zeros_like, np.ones_like, np.empty_like, np.eye


def with_hooked_globals(function: FunctionType) -> FunctionType:
    code = function.__code__
    steps = (step for each in nested_code(code) for step in dis.get_instructions(each))
    if any(step.opname in _STORES for step in steps):  # which would not reach the real globals
        return function
    scope = _Globals(function.__globals__)
    found = FunctionType(code, scope, None, function.__defaults__, function.__closure__)
    found.__kwdefaults__ = function.__kwdefaults__
    return found


class _Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__(real)
        self._real = real

    def __getitem__(self, name: str) -> Any:
        return _hooked(self._real[name] if name in self._real else vars(builtins)[name])


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        return _hooked(getattr(self.__module, name))


class _AnyFloat(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, float)


class _Float(float, metaclass=_AnyFloat):
    dtype = np.dtype(float)

    def __new__(cls, *args: Any) -> Any:
        return callee(float)(*args)


def _hooked(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return _Module(value)
    if value is float:
        return _Float
    if any(value is each for each in _BLANKS):
        return _storable(value)
    is_function = type(value) in (FunctionType, type(len), type(np.sum))
    return callee(value) if is_function else lift(value)


def _storable(function: Callable[..., Any]) -> Callable[..., Any]:
    """A maker of arrays that are differentiated from the start, as no hook will see a store."""

    def make(*args: Any, **keywords: Any) -> Any:
        found = callee(function)(*args, **keywords)
        return made(None, found, False) if found.dtype.kind in "fc" else found

    return make
