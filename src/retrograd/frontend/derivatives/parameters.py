"""The names of the parameters of any sort of callee, which `argnums` may use."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from inspect import Parameter

from retrograd.frontend.core.values import Closure, Compound, Function, Instance, Object
from retrograd.language.signatures import PLACEHOLDER, signature_of
from retrograd.transforms.protocols import Names
from retrograd.trees.kinds import Static
from retrograd.trees.sorts import MethodSort, PartialSort, Sort


@dataclass(frozen=True)
class Forwarding(Sort):
    """The sort of a callable that takes the arguments of its first item."""

    @property
    def python_class(self) -> type:
        return type(self)

    def describe(self, count: int) -> str:
        return "derivative"


def parameter_names(callee: Object, positional: int, keywords: Sequence[str]) -> Names:
    """For a call with so many positional arguments, and these keywords."""
    parameters = _parameters(callee)
    names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    names += [f"argument {k}" for k in range(len(names), positional)]
    names += [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    unplaced = [name for name in keywords if name not in names]
    return Names((*names, *unplaced), unplaced=len(unplaced))


def _parameters(callee: Object) -> list[Parameter]:
    match callee:
        case Compound(Function(scope) | Closure(scope)):
            return scope.parameters
        case Compound(MethodSort(), (function, _)):
            return _parameters(function)[1:]
        case Compound(PartialSort(), (function, Compound(_, given), _)):
            taken = [k for k, each in enumerate(given) if each != Static(PLACEHOLDER)]
            return [each for k, each in enumerate(_parameters(function)) if k not in taken]
        case Compound(Forwarding(), (function, *_)):
            return _parameters(function)
        case Instance(_, kind):
            return _parameters(Static(kind.cls.__call__))[1:]
        case Static(known):
            try:
                plain = inspect.isfunction(known)
                return list(signature_of(known, follow_wrapped=not plain).parameters.values())
            except (TypeError, ValueError):
                pass
    return []
