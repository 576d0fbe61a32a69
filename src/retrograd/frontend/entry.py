"""A whole program: the entry function, which stands between Python's values and the user's code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from retrograd.frontend.core.environment import Environment
from retrograd.frontend.core.frame import PathEnds
from retrograd.frontend.core.globals import read_fixed
from retrograd.frontend.core.layouts import Promotable, Restart
from retrograd.frontend.core.overflow import overflowing_sites
from retrograd.frontend.core.session import Session
from retrograd.frontend.core.values import (
    Instance,
    Object,
    kind_of,
)
from retrograd.frontend.derivatives import check_rules
from retrograd.frontend.functions import FunctionTable
from retrograd.frontend.objects.exports import for_python
from retrograd.frontend.objects.instances import IDENTITY, load_field
from retrograd.frontend.python.boundary import ENTRY, Boundary, kind_as_built
from retrograd.frontend.python.calls import call
from retrograd.frontend.source.definitions import file_of
from retrograd.ir import ops
from retrograd.ir.nodes import Program
from retrograd.language.errors import CompileError, Unsupported
from retrograd.language.position import NOWHERE, Position
from retrograd.language.transforms import CustomDerivative, Differentiated, python_function
from retrograd.runtime.journal import Action
from retrograd.trees.flatten import flatten
from retrograd.trees.kinds import (
    NONE,
    UNBOUND,
    Kind,
)
from retrograd.trees.limits import LimitExceeded

_MOST_RESTARTS = 500


@dataclass(frozen=True, slots=True)
class FieldUpdate:
    """A field of one of the caller's instances that the program may have assigned.

    With no name, it is the contents of one of the caller's lists or dicts.
    """

    instance: int  # a position in `Flat.instances`, or else in `Flat.containers`
    name: str
    kind: Kind


@dataclass(frozen=True, slots=True)
class Translation:
    """A function as IR, for one signature.

    The entry takes the leaves of the arguments, then those of `captured()`. It gives the
    `result_count` leaves of the result, then those of each of `updates`, then an integer for each
    instance among all these, inner ones first: which of the caller's it is, or -1.
    """

    program: Program
    kinds: tuple[Kind, ...]  # of the arguments, then of the captured values
    result: Kind
    result_count: int
    returns: bool  # if not, every path raises or runs for ever, and `result` is that of None
    may_refuse: bool  # at run time, by raising `Unsupported`
    updates: tuple[FieldUpdate, ...]
    tied: frozenset[int]  # leaves of instances that are passed twice and assigned to
    actions: tuple[Action, ...]  # what its `perform` ops call
    environment: Environment
    _captured_kinds: tuple[Kind, ...]

    def captured(self) -> tuple[Any, ...]:
        """The current values of the outside arrays and dataclasses that the code reads."""
        return self.environment.captured() if self._captured_kinds else ()

    def is_current(self) -> bool:
        """Whether all that was baked in still holds."""
        if not self.environment.guards_hold():
            return False
        try:
            return (
                not self._captured_kinds or flatten(self.captured()).kinds == self._captured_kinds
            )
        except (TypeError, OverflowError, CompileError):
            return False


def translate(
    function: Callable[..., Any],
    kinds: tuple[Kind, ...],
    keywords: tuple[str, ...] = (),
    *,
    strict_float: bool = False,
    check_bounds: bool = True,
    on_device: bool = False,
) -> Translation:
    """`kinds` has one entry for each argument. The last of them are passed as these `keywords`."""
    session, at = Session(strict_float, check_bounds, on_device), _position_of(function)
    for _ in range(_MOST_RESTARTS):
        try:
            return _translate(FunctionTable(session), function, kinds, keywords, at)
        except Restart:
            session.start_again()
        except CompileError as error:
            if isinstance(error, Promotable) and error.origin not in session.layouts.promoted:
                session.layouts.promote(error.origin)
                session.start_again()
                continue
            raise error.with_traceback(None) from None  # our own frames would bury the message
        except LimitExceeded as exceeded:
            message, hint = exceeded.args
            raise CompileError(message, session.at, at, hint=hint) from None
        except RecursionError:
            hint = "split its longest expression into several statements"
            raise CompileError("the code nests too deeply to compile", at, hint=hint) from None
    hint = "keep each field to one type"
    raise CompileError("the types of fields and items never settle", at, hint=hint)


def _translate(
    table: FunctionTable,
    function: Any,
    kinds: tuple[Kind, ...],
    keywords: tuple[str, ...],
    at: Position,
) -> Translation:
    # Only translating the call shows what is captured, and the entry must build that first. So
    # the call is made twice, and the second time finds every function already translated.
    session, environment = table.session, table.session.environment
    environment.as_built = partial(kind_as_built, table, function, at)
    with _until_settled(session):
        _call(Boundary(table, function, at, kinds), function, keywords)
    captured = flatten(environment.captured()).kinds
    with _until_settled(session):
        boundary = Boundary(
            table, function, at, kinds, [*zip(environment.keys, captured, strict=True)]
        )
        boundary.frame.unit.captures.update(enumerate(boundary.captured))
        returned = _call(boundary, function, keywords)
    result = NONE if returned is None else for_python(boundary.frame, returned)

    leaves = boundary.export(result, "the result")
    result_count, updates = len(leaves), []
    for number, instance in enumerate(boundary.instances):
        if (instance.kind, IDENTITY) in session.layouts.assigned:
            updates.append(FieldUpdate(number, IDENTITY, UNBOUND))  # so that aliases are checked
        for name in instance.kind.names:
            if (instance.kind, name) in table.session.layouts.assigned:
                final = for_python(boundary.frame, load_field(boundary.frame, instance, name))
                updates.append(FieldUpdate(number, name, kind_of(final)))
                leaves += boundary.export(final, f"the field `{name}`")
    for number, contents in enumerate(boundary.containers):
        if isinstance(contents, Instance):
            final = for_python(boundary.frame, contents)
            updates.append(FieldUpdate(number, "", kind_of(final)))
            leaves += boundary.export(final, "an argument")
    entry = boundary.frame.b.finish([*leaves, *boundary.identities])
    program = Program({ENTRY: entry, **table.needed_by(entry)}, ENTRY)
    if session.overflowing is None:
        session.overflowing = overflowing_sites(program, session.wrapping)
        if session.overflowing:
            raise Restart
    check_rules(program)
    table.session.reshapes.check(program)
    environment.as_built = None
    return Translation(
        program,
        kinds + captured,
        kind_of(result),
        result_count,
        returned is not None,
        any(
            op.code is ops.CHECK and issubclass(op.attr.exception, Unsupported)
            for op in program.walk()
        ),
        tuple(updates),
        frozenset(boundary.tied),
        tuple(table.session.actions),
        table.session.environment,
        captured,
    )


@contextmanager
def _until_settled(session: Session) -> Iterator[None]:
    """Nothing that a stale attempt gives or raises counts. See Note [Record layouts]."""
    try:
        yield
    except LimitExceeded:
        raise
    except Exception:
        if not session.layouts.stale:
            raise
    if session.layouts.stale:
        raise Restart


def _call(boundary: Boundary, function: Any, names: tuple[str, ...]) -> Object | None:
    frame, values = boundary.frame, boundary.arguments
    split = len(values) - len(names)
    keywords = dict(zip(names, values[split:], strict=True))
    try:
        return call(frame, read_fixed(frame, function), values[:split], keywords)
    except PathEnds:
        return None


def _position_of(function: Any) -> Position:
    function = python_function(function)
    if isinstance(function, CustomDerivative | Differentiated):
        return _position_of(function.function)
    if isinstance(function, MethodType | partial):
        return _position_of(function.func if isinstance(function, partial) else function.__func__)
    if not isinstance(function, FunctionType):
        return NOWHERE
    return Position(file_of(function), function.__code__.co_firstlineno)
