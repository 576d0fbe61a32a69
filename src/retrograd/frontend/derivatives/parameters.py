"""Finds the arguments that `argnums` names, in a call of any sort of callee."""

import inspect
from collections.abc import Sequence
from functools import partial
from inspect import Parameter
from types import MethodType

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Closure, Compound, Function, Instance, Object
from retrograd.frontend.python.calls import Keywords
from retrograd.language.transforms import Argnums
from retrograd.trees.kinds import Keys, Static


class Forwarding:
    """The tag of a callable that takes the arguments of its first item."""


def locate(
    frame: Frame, callee: Object, args: Sequence[Object], keywords: Keywords, argnums: Argnums
) -> int | list[int]:
    """Positions among the arguments and then the keywords."""
    parameters = _parameters(callee)
    names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    names += [f"argument {k}" for k in range(len(names), len(args))]
    names += [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    passed = [*names[: len(args)], *keywords]

    def position(argnum: int | str) -> int:
        known = isinstance(argnum, int) and -len(names) <= argnum < len(names)
        if (name := names[int(argnum)] if known else argnum) not in passed:
            raise frame.refusal(
                f"argnums has {argnum!r}, but the call passes {', '.join(passed) or 'nothing'}",
                "name one of those; in compiled code, a default cannot be differentiated by",
            )
        return passed.index(str(name))

    if not isinstance(argnums, tuple):
        return position(argnums)
    if len(set(positions := list(map(position, argnums)))) < len(positions):
        raise frame.refusal("argnums names an argument twice", "name each once")
    return positions


def _parameters(callee: Object) -> list[Parameter]:
    match callee:
        case Compound(Function(scope) | Closure(scope)):
            return scope.parameters
        case Compound(tag, (function, _)) if tag is MethodType:
            return _parameters(function)[1:]
        case Compound(tag, (function, Compound(_, given), Compound(Keys()))) if tag is partial:
            return _parameters(function)[len(given) :]
        case Compound(type() as tag, (function, *_)) if issubclass(tag, Forwarding):
            return _parameters(function)
        case Instance(_, kind):
            return _parameters(Static(kind.cls.__call__))[1:]
        case Static(known):
            try:
                plain = inspect.isfunction(known)
                return list(inspect.signature(known, follow_wrapped=not plain).parameters.values())
            except (TypeError, ValueError):
                pass
    return []
