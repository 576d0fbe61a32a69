"""Hands a call to its rule, so that no rule can lose an argument.

The real function's signature names the arguments. Those that it requires go by position, and the
others by name. One that the rule has no parameter for declines the call, unless it is a hint.
A rule with `*args` passes its arguments on, and gets them as they were written.
"""

from collections.abc import Callable
from functools import cached_property
from inspect import Parameter, Signature, ismethoddescriptor
from typing import Any

from retrograd.language.signatures import signature_of

# They choose how a result is computed or checked, and never what it is.
_HINTS = frozenset({"check_finite", "workers", "plan", "casting", "subok", "like", "device"})
_POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def is_hint(name: str) -> bool:
    return name in _HINTS or name.startswith("overwrite_")


class Binding:
    def __init__(self, target: Any, rule: Callable[..., Any]) -> None:
        self.target, self.rule = target, rule

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        """The rule's result, or NotImplemented."""
        if not keywords and len(args) in self._plain_counts:
            return self.rule(*args)
        args, keywords = self._arranged(args, keywords)
        try:
            self.own.bind(*args, **keywords)
        except TypeError:
            return NotImplemented
        return self.rule(*args, **keywords)

    def untaken(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[str]:
        """The arguments that keep the rule from this call."""
        if _has(self.own, Parameter.VAR_KEYWORD):
            return []
        given = self._arranged(args, keywords)[1]
        return [name for name in given if name not in self.own.parameters]

    @cached_property
    def own(self) -> Signature:
        return signature_of(self.rule)

    @cached_property
    def real(self) -> Signature | None:
        """The target's signature. None if that names nothing, as for much native code."""
        try:
            found = signature_of(self.target)
        except (TypeError, ValueError):
            return None
        is_vague = _has(found, Parameter.VAR_KEYWORD) and ismethoddescriptor(self.target)
        return None if is_vague or _has(found, Parameter.VAR_POSITIONAL) else found

    @cached_property
    def _plain_counts(self) -> range:
        """How many arguments mean the same to both functions, by position alone."""
        ours, theirs = _positional(self.own), _positional(self.real or self.own)
        fewest = sum(each.default is each.empty for each in ours)
        if _has(self.own, Parameter.VAR_POSITIONAL):
            names = [each.name for each in theirs]
            return range(fewest, names.index("out") + 1 if "out" in names else 1 << 30)
        agree = [x.default is x.empty or x.name == y.name for x, y in zip(theirs, ours)]  # noqa: B905
        return range(fewest, [*agree, False].index(False) + 1)

    def _arranged(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Arguments:
        if self.real is None or len(args) > len(_positional(self.real)):
            return args, {name: x for name, x in keywords.items() if not is_hint(name)}
        if _has(self.own, Parameter.VAR_POSITIONAL):  # `out` is written, so it must be told apart
            count, names = self._plain_counts.stop - 1, [x.name for x in _positional(self.real)]
            return args[:count], dict(zip(names[count:], args[count:], strict=False)) | keywords
        required, named = [], dict[str, Any]()
        for name, value in self.real.bind(*args, **keywords).arguments.items():
            parameter = self.real.parameters[name]
            if parameter.kind is Parameter.VAR_KEYWORD:
                named |= value
            elif parameter.default is parameter.empty and parameter.kind in _POSITIONAL:
                required.append(value)
            elif not _is_default(value, parameter.default):
                named[name] = value
        return tuple(required), {name: x for name, x in named.items() if not is_hint(name)}


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) is str and value == default)


def _positional(of: Signature) -> list[Parameter]:
    return [each for each in of.parameters.values() if each.kind in _POSITIONAL]


def _has(of: Signature, kind: Any) -> bool:
    return any(each.kind is kind for each in of.parameters.values())
