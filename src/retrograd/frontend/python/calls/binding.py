"""Matches the arguments of a call to its function's parameters."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from inspect import Parameter
from types import FunctionType, MappingProxyType
from typing import Any, TypeAlias

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_fixed
from retrograd.frontend.core.values import (
    Closure,
    Object,
    dict_of,
    has_sort,
    tuple_of,
)
from retrograd.frontend.source.scopes import Scope
from retrograd.trees.sorts import MISSING, Sort

Keywords: TypeAlias = Mapping[str, Object]
_Default: TypeAlias = Callable[[str], Object | None]
NO_KEYWORDS: Keywords = MappingProxyType({})


@dataclasses.dataclass(frozen=True)
class Spread(Sort):
    """An argument that stands for all of a function's `*args`. Its one item is their tuple."""

    def describe(self, count: int) -> str:
        return "starred argument whose length is not a constant"


def bind_function(
    frame: Frame,
    function: FunctionType,
    args: list[Object],
    keywords: Keywords,
) -> tuple[Closure, list[Object]]:
    closure = frame.closure_of(function)

    def watched(attribute: str, getter: Callable[[], Any]) -> Any:
        return frame.session.environment.guard((id(function), attribute), getter)

    def default(name: str) -> Object | None:
        code = function.__code__
        if name in (positional := code.co_varnames[: code.co_argcount]):
            values = watched("__defaults__", partial(getattr, function, "__defaults__")) or ()
            value = dict(zip(positional[::-1], values[::-1], strict=False)).get(name, MISSING)
        else:
            value = watched(f"{name}=", lambda: (function.__kwdefaults__ or {}).get(name, MISSING))
        return None if value is MISSING else read_fixed(frame, value)

    watched("__code__", partial(getattr, function, "__code__"))
    return closure, bind_scope(frame, closure.scope, args, keywords, default)


def bind_scope(
    frame: Frame, scope: Scope, args: list[Object], keywords: Keywords, default: _Default
) -> list[Object]:
    """A value for each parameter, in order."""
    name = f"`{scope.name}`"
    given = match_arguments(frame, name, scope.signature.bind_partial, args, keywords)
    values: list[Object] = []
    for parameter in scope.parameters:
        if parameter.kind is Parameter.VAR_POSITIONAL:
            rest = given.get(parameter.name, ())
            is_spread = len(rest) == 1 and has_sort(rest[0], Spread)
            values.append(rest[0].items[0] if is_spread else tuple_of(rest))
        elif parameter.kind is Parameter.VAR_KEYWORD:
            values.append(dict_of(given.get(parameter.name, {})))
        elif (value := given.get(parameter.name) or default(parameter.name)) is not None:
            values.append(value)
        else:
            raise frame.refusal(
                f"{name} is missing its argument `{parameter.name}`", "pass a value for it"
            )
    return values


def match_arguments(
    frame: Frame, name: str, bind: Callable[..., Any], args: Iterable[Object], keywords: Keywords
) -> dict[str, Any]:
    try:
        return dict(bind(*args, **keywords).arguments)
    except TypeError as error:
        raise frame.refusal(
            f"{name} cannot be called like this in compiled code: {error}",
            "check the arguments; library functions take only their common ones",
        ) from None
