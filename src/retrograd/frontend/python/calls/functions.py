"""Calls of the user's functions, whose parameters keep their arguments."""

import dataclasses
from collections.abc import Iterable, Sequence
from types import FunctionType

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Instance,
    Object,
    has_sort,
    literal,
    what,
)
from retrograd.frontend.objects.closures import freeze, storable
from retrograd.frontend.objects.columns import new_container
from retrograd.frontend.objects.iterators import Generator, Suspended, is_iterator
from retrograd.frontend.python.calls.binding import Keywords, bind_function
from retrograd.frontend.source.numba_objects import (
    Declarations,
)
from retrograd.frontend.source.scopes import Scope
from retrograd.library.python import containers
from retrograd.trees.walk import nodes


def call_function(
    frame: Frame,
    function: FunctionType,
    args: list[Object],
    keywords: Keywords,
    numba: Declarations | None = None,
) -> Object:
    closure, arguments = bind_function(frame, function, args, keywords)
    return call_compiled(frame, dataclasses.replace(closure, numba=numba), (), arguments)


def call_compiled(
    frame: Frame, closure: Closure, captured: Iterable[Object], arguments: list[Object]
) -> Object:
    pairs = zip(arguments, closure.scope.parameters, strict=True)
    frozen = [kept(frame, freeze(frame, value), closure.scope, p.name) for value, p in pairs]
    if closure.scope.is_generator:
        return Compound(Suspended(closure), (*captured, *frozen))
    return frame.functions.call(frame, closure, [*captured, *frozen])


def kept(frame: Frame, value: Object, scope: Scope, name: str) -> Object:
    """A value on its way into a variable. An iterator must remember how far it has been used."""
    iterators = [part for part in nodes(value, _outside_functions) if is_iterator(part)]
    if not iterators or (iterators[0] is value and scope.is_read_once(name)):
        return value
    if iterators[0] is value and not any(
        has_sort(part, Generator | Suspended) for part in iterators
    ):
        return cursor_over(frame, value)
    raise frame.refusal(
        f"{what(iterators[0])} can be kept only in a variable that is read once",
        "make a list of it",
    )


def _outside_functions(value: Object) -> Sequence[Object] | None:
    return None if has_sort(value, Closure) else value.children


def cursor_over(frame: Frame, iterable: Object) -> Instance:
    fields = {"_source": storable(frame, iterable), "_position": literal(0)}
    return new_container(frame, containers.Cursor, frame.site, **fields)
