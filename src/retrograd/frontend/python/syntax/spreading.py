"""Calls with a starred argument whose length is known only at run time.

The callee's parameters say which lengths are possible, and each gets a call of its own:

    def model(t, a, b=0): ...
    model(t, *p)      ->      model(t, p[0]) if len(p) == 1 else model(t, p[0], p[1])
"""

from collections.abc import Iterable
from contextlib import suppress
from inspect import Parameter
from itertools import chain
from typing import Any

from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.branches import choose
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Function,
    Instance,
    Object,
    class_of,
    has_sort,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.objects.iterators import length, unpack
from retrograd.frontend.python.actions import acting
from retrograd.frontend.python.calls import Keywords, Spread, call
from retrograd.frontend.python.containers import tuple_of_any_length
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.frontend.source.scopes import default_nodes
from retrograd.ir import ops
from retrograd.language.signatures import signature_of
from retrograd.language.transforms import python_function
from retrograd.library.python import iteration
from retrograd.library.registry import find
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import SLICE, MethodSort

_POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD


def call_spreading(frame: Frame, callee: Object, args: list[Object], keywords: Keywords) -> Object:
    args = [computed(frame, each) for each in args]
    place, *others = (k for k, each in enumerate(args) if has_sort(each, Spread))
    before, (values,), after = args[:place], args[place].children or (), args[place + 1 :]
    if callee == Static(zip) and len(args) == 1 and keywords in ({}, {"strict": literal(False)}):
        return call(frame, Static(iteration.transposed), [values])
    if callee == Static(print) and not others:
        split = tuple_of(before), values, tuple_of(after)
        return acting(_print_parts, frame, *split, **keywords)
    if callee in (Static(min), Static(max)) and not others and (before or after):
        listed = call(frame, Static(iteration.joined), [tuple_of(before), values, tuple_of(after)])
        is_several = frame.b.emit(ops.LT, 1, length(frame, listed))
        frame.b.check(is_several, TypeError, f"{what(callee)} needs more than one number")
        return call(frame, callee, [listed], keywords)
    parameters = _parameters(callee)
    is_open = any(each.kind is Parameter.VAR_POSITIONAL for each in parameters or ())
    is_library = isinstance(callee, Static) and find(callee.object) is not None
    if others or parameters is None or (is_open and (after or is_library)):
        raise frame.refusal(
            f"{what(callee)} cannot take a starred argument whose length is not a constant",
            "unpack it first, as in `a, b = values`",
        )
    free = [each for each in parameters if each.kind in _POSITIONAL and each.name not in keywords]
    most = len(free) - len(before) - len(after)
    least = max(most - sum(each.default is not Parameter.empty for each in free), 0)
    b, count = frame.b, length(frame, values)

    def items(start: int, stop: int | None) -> Object:
        window = Compound(SLICE, (literal(start), literal(stop), NONE))
        return call(frame, Static(iteration.sliced), [values, window])

    def from_length(size: int) -> Object:
        if size >= most and is_open:
            b.check(b.emit(ops.LE, most, count), TypeError, "the call has too few arguments")
            named = unpack(frame, items(0, max(most, 0)), max(most, 0))
            if most < 0:  # some of the arguments before it belong to `*args` too
                rest = call(frame, Static(iteration.joined), [tuple_of(before[most:]), values])
            else:
                rest = items(most, None)
            spread = Compound(Spread(), (tuple_of_any_length(frame, rest),))
            return call(frame, callee, [*before[: len(free)], *named, spread], keywords)
        if size > most:
            frame.fail(TypeError, f"{what(callee)} is given a wrong number of arguments")
        return choose(
            frame,
            b.emit(ops.EQ, count, size),
            lambda: call(frame, callee, [*before, *unpack(frame, values, size), *after], keywords),
            lambda: from_length(size + 1),
        )

    return from_length(least)


def _print_parts(*parts: Iterable[object], **options: Any) -> None:
    print(*chain(*parts), **options)


def _parameters(callee: Object) -> list[Parameter] | None:
    """Those that a call has yet to fill, if they can be found."""
    if has_sort(callee, MethodSort):
        return _after_first(_parameters(callee.items[0]))
    if isinstance(callee, Instance) and is_handwritten(method := class_of(callee).__call__):
        return _after_first(_parameters(Static(method)))
    if isinstance(callee, Compound) and isinstance(callee.sort, Function | Closure):
        scope = callee.sort.scope
        optional = default_nodes(scope.node)
        return [p.replace(default=None) if p.name in optional else p for p in scope.parameters]
    if isinstance(callee, Static):
        with suppress(TypeError, ValueError):
            signature = signature_of(python_function(callee.object), follow_wrapped=False)
            return list(signature.parameters.values())
    return None


def _after_first(parameters: list[Parameter] | None) -> list[Parameter] | None:
    return parameters and parameters[parameters[0].kind in _POSITIONAL :]
