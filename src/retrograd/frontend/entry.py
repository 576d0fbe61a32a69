"""A whole program: the entry function, which stands between Python's values and the user's code."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import length_hint
from types import FunctionType, MethodType
from typing import Any

from retrograd.frontend.core.environment import Environment
from retrograd.frontend.core.frame import Frame, IrFunction, PathEnds
from retrograd.frontend.core.globals import read_fixed
from retrograd.frontend.core.layouts import Restart
from retrograd.frontend.core.overflow import overflowing_sites
from retrograd.frontend.core.session import Session
from retrograd.frontend.core.values import (
    Instance,
    NdArray,
    Object,
    atom,
    container,
    has_sort,
    kind_of,
)
from retrograd.frontend.derivatives import check_rules
from retrograd.frontend.functions import FunctionTable
from retrograd.frontend.objects.dicts import keys_of
from retrograd.frontend.objects.exports import for_python
from retrograd.frontend.objects.instances import identity_of, load_field, new_instance
from retrograd.frontend.objects.leaves import exported_leaves, put_together
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.containers import growing_copy, make_dict, make_list, numbers_origin
from retrograd.frontend.source.definitions import file_of
from retrograd.frontend.source.scopes import Scope
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Program, Value
from retrograd.language.errors import CompileError
from retrograd.language.position import NOWHERE, Position
from retrograd.language.transforms import CustomDerivative, Differentiated, python_function
from retrograd.runtime.journal import Action
from retrograd.trees.flatten import flatten
from retrograd.trees.kinds import (
    NONE,
    Container,
    InstanceKind,
    Kind,
    RepeatedInstance,
    leaf_types,
)
from retrograd.trees.limits import LimitExceeded
from retrograd.trees.sorts import DictSort, ListSort
from retrograd.trees.walk import fold, nodes

ENTRY = "entry"
_MOST_RESTARTS = 500
_NO_CODE = ast.Lambda(ast.arguments([], [], None, [], [], None, []), ast.Constant(None))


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
) -> Translation:
    """`kinds` has one entry for each argument. The last of them are passed as these `keywords`."""
    session, at = Session(strict_float, check_bounds), _position_of(function)
    for _ in range(_MOST_RESTARTS):
        try:
            return _translate(FunctionTable(session), function, kinds, keywords, at)
        except Restart:
            session.start_again()
        except CompileError as error:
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
    session = table.session
    with _until_settled(session):
        _call(_Boundary(table, function, kinds, (), at), function, len(kinds), keywords)
    captured = flatten(session.environment.captured()).kinds
    with _until_settled(session):
        boundary = _Boundary(table, function, kinds, captured, at)
        boundary.frame.unit.captures.update(enumerate(boundary.values[len(kinds) :]))
        returned = _call(boundary, function, len(kinds), keywords)
    result = NONE if returned is None else for_python(boundary.frame, returned)

    leaves = boundary.export(result, "the result")
    result_count, updates = len(leaves), []
    for number, instance in enumerate(boundary.instances):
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
    return Translation(
        program,
        kinds + captured,
        kind_of(result),
        result_count,
        returned is not None,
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


class _Boundary:
    """An entry function: it builds values from their leaves, and takes results apart."""

    def __init__(
        self,
        table: FunctionTable,
        function: Any,
        kinds: tuple[Kind, ...],
        captured: tuple[Kind, ...],
        at: Position,
    ) -> None:
        b = Builder([type for kind in kinds + captured for type in leaf_types(kind)], at)
        self.frame = Frame(
            table.session, table, IrFunction(b, ENTRY), Scope(_NO_CODE, at.file), function
        )
        self.instances: list[Instance] = []
        self.identities: list[Value] = []
        self.tied: set[int] = set()
        self._spans: list[range] = []  # the leaves of each instance
        self._leaves = iter(b.params)
        self.containers: list[Object] = []  # the lists and dicts among the arguments
        self.values = [fold(kind, self._leaf, self._node) for kind in kinds]
        self.values += [put_together(self.frame, k, self._leaves, self._instance) for k in captured]

    def _leaf(self, kind: Kind) -> Object:
        value = atom(kind, self._leaves)
        if isinstance(value, NdArray) and value.listed:
            if numbers_origin(value) in self.frame.session.layouts.promoted:
                value = growing_copy(self.frame, value, f"argument {len(self.containers)}")
            self.containers.append(value)
        return value

    def _node(self, kind: Container, items: list[Object]) -> Object:
        """A list or a dict has an origin, so that it can be changed. See Note [Containers]."""
        if isinstance(kind, InstanceKind | RepeatedInstance):
            return self._instance(kind, dict(zip(kind.sort.names, items, strict=True)))
        value, origin = container(kind, items), f"argument {len(self.containers)}"
        if not has_sort(value, ListSort | DictSort):
            return value
        # The caller's objects would come back from a container's columns as copies.
        if not any(isinstance(each, InstanceKind | RepeatedInstance) for each in nodes(kind)):
            if isinstance(value.sort, ListSort):
                value = make_list(self.frame, items, origin)
            else:
                value = make_dict(self.frame, [*zip(keys_of(value), items, strict=True)], origin)
        self.containers.append(value)
        return value

    def _instance(
        self, kind: InstanceKind | RepeatedInstance, fields: dict[str, Object]
    ) -> Instance:
        frame, number = self.frame, len(self.instances)
        instance = new_instance(frame, kind.sort.cls, fields, number)
        stop = len(frame.b.params) - length_hint(self._leaves)
        self._spans.append(range(stop - len(leaf_types(kind)), stop))
        # A repeated instance that nothing assigns to is built twice, so each has its own gradient.
        assigned = {changed for changed, _ in frame.session.layouts.assigned}
        if isinstance(kind, RepeatedInstance) and assigned.intersection(nodes(instance.kind)):
            instance = self.instances[number - kind.back]
            self.tied.update(self._spans[number], self._spans[number - kind.back])
        self.instances.append(instance)
        return instance

    def export(self, value: Object, subject: str) -> list[Value]:
        met: list[Instance] = []
        leaves = exported_leaves(self.frame, value, subject, met)
        self.identities += [identity_of(self.frame, instance) for instance in met]
        return leaves


def _call(boundary: _Boundary, function: Any, count: int, names: tuple[str, ...]) -> Object | None:
    frame, values = boundary.frame, boundary.values[:count]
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
