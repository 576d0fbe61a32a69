"""Nested functions, and reading and writing variables that they may share.

Note [Closures]. In its defining frame a nested function is just its code, and reads that frame's
variables as they are when it is called. When it crosses a call it is frozen, together with the
current values of all that it and its sibling functions capture. That is exact while the frame
waits for the call. It would be stale if it came back and a variable then changed, so a frozen
closure names the `unsettled` scopes that could do that, and may not return to them. Variables
that a nested function assigns (`nonlocal`) live in cells, which are records.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_global
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Function,
    Instance,
    Object,
    has_sort,
    kind_of,
)
from retrograd.frontend.objects.instances import load_field, new_instance, store_field
from retrograd.frontend.objects.variables import assign_variable, variable_of
from retrograd.frontend.source.numba_objects import Declarations
from retrograd.trees.kinds import UNBOUND, CompoundKind
from retrograd.trees.sorts import TUPLE
from retrograd.trees.walk import fold, nodes, rebuilt


@dataclass(frozen=True, slots=True)
class _Cell:
    """The class of one variable's cell."""

    signature: Hashable
    name: str


def load_name(frame: Frame, name: str) -> Object:
    held = _held(frame, name)
    if held is None and _is_global(frame, name):
        held = variable_of(frame, frame.function.__globals__, name)
    if held is None:
        if (value := read_global(frame, name)) is None:
            raise frame.refusal(f"name `{name}` is not defined", "define or import it first")
        return value
    if isinstance(held, Instance) and isinstance(held.kind.cls, _Cell):
        held = load_field(frame, held, name)
    return frame.content(held, name, UnboundLocalError if name in frame.scope.locals else NameError)


def store_name(frame: Frame, name: str, value: Object) -> None:
    held = _held(frame, name)
    if isinstance(held, Instance) and isinstance(held.kind.cls, _Cell):
        store_field(frame, held, name, storable(frame, value))
    elif name in frame.scope.locals:
        frame.variables[name] = value
    elif name in frame.scope.globals:
        assign_variable(frame, frame.function.__globals__, name, storable(frame, value))
    else:
        raise frame.refusal(
            f"`{name}` belongs to code that is not compiled, so it cannot be assigned",
            "return the value, or keep it in an array or an attribute of an object",
        )


def _is_global(frame: Frame, name: str) -> bool:
    return name in frame.scope.globals or name not in frame.function.__code__.co_freevars


def make_cells(frame: Frame) -> None:
    for name in sorted(frame.scope.cells):
        cell = _Cell(frame.unit.signature, name)
        frame.variables[name] = new_instance(frame, cell, {name: frame.variables[name]})


def freeze(frame: Frame, value: Object, returning: bool = False) -> Object:
    """The value with no function in it that depends on this frame."""
    return _map_functions(value, lambda function: _frozen(frame, function, returning))


def storable(frame: Frame, value: Object) -> Object:
    """The value, ready to be kept in a record."""
    return _unless_stale(frame, freeze(frame, value), lambda closure: bool(closure.unsettled))


def received(frame: Frame, result: Object) -> Object:
    """The result of a call, on its way back into this frame."""
    return _unless_stale(frame, result, lambda closure: frame.scope in closure.unsettled)


def _unless_stale(frame: Frame, value: Object, is_stale: Callable[[Closure], bool]) -> Object:
    for part in nodes(kind_of(value)):
        if (
            isinstance(part, CompoundKind)
            and isinstance(part.sort, Closure)
            and is_stale(part.sort)
        ):
            name = part.sort.scope.name
            raise frame.refusal(
                f"`{name}` is kept for later, but a variable it captures may change",
                "assign each captured variable once, or pass it as a default argument",
            )
    return value


def _held(frame: Frame, name: str) -> Object | None:
    """What a variable of this frame or an enclosing one holds. None if there is no such."""
    if name in frame.scope.locals:
        return frame.variables.get(name, UNBOUND)
    if name not in frame.enclosing or name in frame.scope.globals:
        return None

    def sibling(function: Compound) -> Object:
        assert isinstance(function.sort, Function)
        sort = Closure(
            function.sort.scope,
            frame.function,
            tuple(frame.enclosing),
            frame.unsettled,
            _dialect(frame),
        )
        defaults = (_map_functions(item, sibling) for item in function.items)
        return Compound(sort, (*frame.enclosing.values(), *defaults))

    return _map_functions(frame.enclosing[name], sibling)


def _frozen(frame: Frame, function: Compound, returning: bool) -> Object:
    scope, captured = frame.scope, dict[str, Object]()

    def gather(each: Compound) -> Object:
        assert isinstance(each.sort, Function)
        for name in sorted(each.sort.scope.free):
            if name not in captured and (held := _held(frame, name)) is not None:
                captured[name] = held
                _map_functions(held, gather)
        return _map_functions(Compound(TUPLE, each.items), gather)

    gather(function)
    own = captured.keys() & scope.locals - scope.cells
    unsettled = frame.unsettled if captured.keys() - scope.locals else frozenset()
    if not returning and any(name in scope.rebound or captured[name] is UNBOUND for name in own):
        unsettled |= {scope}
    assert isinstance(function.sort, Function)
    sort = Closure(function.sort.scope, frame.function, tuple(captured), unsettled, _dialect(frame))
    defaults = (freeze(frame, item, returning) for item in function.items)
    return Compound(sort, (*captured.values(), *defaults))


def _dialect(frame: Frame) -> Declarations | None:
    """A function inside one of Numba's is Numba's too, with nothing declared."""
    return frame.numba and Declarations()


def _map_functions(value: Object, change: Callable[[Compound], Object]) -> Object:
    """Change each function that is not yet frozen."""
    return fold(
        value,
        lambda leaf: change(leaf) if has_sort(leaf, Function) else leaf,
        rebuilt,
        lambda part: None if has_sort(part, Function | Closure) else part.children,
    )
