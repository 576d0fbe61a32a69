"""Matches a call's arguments to its function's parameters."""

import inspect
from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from types import MethodType
from typing import Any

from retrograd.frontend.source.definitions import is_built_in
from retrograd.language.signatures import signature_of
from retrograd.language.transforms import undifferentiated
from retrograd.transforms.protocols import Names


class Binder:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        parameters = _signature(function).parameters
        positional = all(each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters.values())
        self._plain = Names(tuple(parameters)) if positional else None

    def __call__(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, Names]:
        if not keywords and self._plain is not None and len(args) == len(self._plain.all):
            return args, self._plain
        bound = _signature(self._function).bind(*args, **keywords)  # the defaults may have changed
        bound.apply_defaults()
        placed, named, unplaced = dict[str, Any](), dict[str, Any](), 0
        for name, value in bound.arguments.items():
            kind = bound.signature.parameters[name].kind
            if kind is Parameter.VAR_POSITIONAL:
                placed |= {f"{name}[{k}]": item for k, item in enumerate(value)}
            elif kind is Parameter.VAR_KEYWORD:
                named, unplaced = named | value, len(value)
            else:
                (named if kind is Parameter.KEYWORD_ONLY else placed)[name] = value
        return (*placed.values(), *named.values()), Names((*placed, *named), (*named,), unplaced)

    def holders_of_defaults(self) -> list[Callable[[], Any]] | None:
        """Getters, if any are known, whose results stay the same as long as its defaults do."""
        function = undifferentiated(self._function)
        function = function.__func__ if isinstance(function, MethodType) else function
        if not inspect.isfunction(function):
            return None
        named = function.__kwdefaults__ or {}
        holders = [partial(getattr, function, name) for name in ("__defaults__", "__kwdefaults__")]
        return [*holders, *(partial(named.get, name, Parameter.empty) for name in named)]


def _signature(function: Callable[..., Any]) -> Signature:
    """A decorator's wrapper has its own, since it need not pass on just what it is given."""
    function = undifferentiated(function)
    if inspect.isfunction(function):
        return signature_of(function, follow_wrapped=False)
    if is_built_in(function):
        return Signature([Parameter("args", Parameter.VAR_POSITIONAL)])
    if isinstance(function, MethodType):
        function = MethodType(_taking(function.__func__), function.__self__)
    elif isinstance(function, partial):
        function = partial(_taking(function.func), *function.args, **function.keywords)
    return signature_of(function, follow_wrapped=hasattr(function, "__wrapped__"))


def _taking(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function in which `inspect` finds the parameters that `_signature` does in this one."""

    def stand_in() -> None: ...

    vars(stand_in)["__signature__"] = _signature(function)
    return stand_in
