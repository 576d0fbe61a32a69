"""Calls of Python's own functions for their effect, such as `print`. See Note [Exactly once]."""

from collections.abc import Callable, Sequence
from typing import Any

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Object, dict_of, kind_of, tuple_of
from retrograd.frontend.objects.leaves import exported_leaves
from retrograd.frontend.python.calls import Keywords
from retrograd.ir import ops
from retrograd.ir.nodes import Value
from retrograd.ir.types import Array
from retrograd.library.registry import emits
from retrograd.runtime.journal import Action
from retrograd.trees.flatten import to_python
from retrograd.trees.kinds import NONE, leaf_types


def perform(
    frame: Frame, function: Callable[..., object], args: Sequence[Object], keywords: Keywords
) -> None:
    """At run time, call `function` on copies of these values."""
    b, values = frame.b, tuple_of([tuple_of(args), dict_of(keywords)])
    kind, operands = kind_of(values), list[Value]()
    for leaf in exported_leaves(frame, values, "an argument", []):
        operands += [*b.shape(leaf), b.copy(leaf)] if isinstance(leaf.type, Array) else [leaf]

    def act(leaves: list[Any]) -> None:
        given, named = to_python(kind, iter(leaves))
        function(*given, **named)

    frame.session.actions.append(Action(act, tuple(leaf_types(kind))))
    b.emit_all(ops.PERFORM, *operands, attr=len(frame.session.actions) - 1)


@emits(print)
def _print(frame: Frame, /, *args: Object, **keywords: Object) -> Object:
    perform(frame, print, args, keywords)
    return NONE
