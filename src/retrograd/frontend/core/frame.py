"""The state of one Python call while it is being translated."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NoReturn, Protocol, TypeAlias

from retrograd.frontend.core.session import Session
from retrograd.frontend.core.values import Closure, Maybe, Object
from retrograd.frontend.source.numba_objects import Declarations
from retrograd.frontend.source.scopes import Scope
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import FALSE, Region, Value
from retrograd.language.errors import CompileError
from retrograd.language.position import Position
from retrograd.trees.kinds import UNBOUND, Conflicting, Kind, join


class PathEnds(Exception):
    """Control never gets past the op just emitted, so the current path ends."""


class Explicit(BaseException):
    """Stands, among the classes that are caught, for whatever a `raise` statement raises."""


Catching: TypeAlias = tuple[type[BaseException], ...]


@dataclass(slots=True, eq=False)
class IrFunction:
    """An IR function under construction."""

    builder: Builder
    signature: Hashable
    captures: dict[int, Object] = field(default_factory=dict)  # hidden parameters, by number
    catching: Catching = ()  # what its callers catch; see Note [Exceptions]
    attempts: list[Attempt] = field(default_factory=list)

    def caught(self, deeper: int = 0) -> Catching:
        """The exceptions that can be turned into jumps here, or else so many blocks further out."""
        if not self.attempts:
            return self.catching
        last = self.attempts[-1]
        is_reachable = len(self.builder.blocks) - deeper == last.depth + len(last.detours)
        return last.catching if is_reachable else ()


@dataclass(slots=True, eq=False)
class Attempt:
    """Code that is being translated, and that gives a `Flow` when it ends."""

    frame: Frame
    depth: int  # the number of blocks when it began
    catching: Catching
    # For each exception that may be raised: whether it was not, and the variables if it was.
    detours: list[tuple[Value, dict[str, Object]]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Consumer:
    """The loop that a generator's frame yields to. See Note [Generators]."""

    names: list[str]  # the loop's variables, which the generator carries for it
    take: Callable[[Frame, Object], Any]  # runs the loop's body, and gives the generator's flow


class Functions(Protocol):
    """The table of IR functions, as frames use it. It is in `frontend/functions.py`."""

    session: Session

    def call(self, caller: Frame, closure: Closure, values: list[Object]) -> Object: ...
    def inline(
        self,
        caller: Frame,
        closure: Closure,
        values: list[Object],
        in_library: bool,
        fusing: bool = False,
    ) -> Object: ...
    def frame_for(self, caller: Frame, closure: Closure, values: list[Object]) -> Frame: ...
    def tentatively(self) -> AbstractContextManager[None]: ...
    def function_for(
        self, caller: Frame, closure: Closure, kinds: tuple[Kind, ...]
    ) -> tuple[str, Kind | None]: ...
    def promise(self, caller: Frame, closure: Closure, kinds: tuple[Kind, ...]) -> str: ...
    def new_name(self, stem: str) -> str: ...
    def define(
        self, name: str, body: Region, key: Hashable = None, description: object = None
    ) -> None: ...
    def recall(self, key: Hashable) -> object: ...
    def executed_by(self, code: Region) -> list[Region]: ...
    def attempting_rule(self, rule: Hashable) -> AbstractContextManager[None]: ...


@dataclass(slots=True, eq=False)
class Frame:
    """A function's variables, and the place where its ops go."""

    session: Session
    functions: Functions
    unit: IrFunction
    scope: Scope
    function: FunctionType  # the outermost one around the scope, which supplies the globals
    variables: dict[str, Object] = field(default_factory=dict)  # one that is absent is dead
    enclosing: dict[str, Object] = field(default_factory=dict)  # what a closure captured
    unsettled: frozenset[Scope] = frozenset()  # see Note [Closures]
    loop_kinds: dict[Hashable, dict[str, Kind]] = field(default_factory=dict)  # fixed points
    in_library: bool = False  # errors then belong to the user's line, not to this source
    fusing_depth: int = 0  # of the block from which it may return a lazy array, if any
    numba: Declarations | None = None  # if it means what Numba computes
    consumer: Consumer | None = None
    context: str = ""  # tells apart calls that may put different kinds in their containers
    node: ast.stmt | ast.expr | None = None  # the one being translated
    handling: tuple[Object, ...] = ()  # the exceptions of the `except` clauses that it is in
    parallel: bool = False  # it is within a `prange`
    b: Builder = field(init=False)

    def __post_init__(self) -> None:
        self.b = self.unit.builder

    @property
    def site(self) -> str:
        """A name for the present place, which is the same in every attempt at translation."""
        corners = ("lineno", "col_offset", "end_lineno", "end_col_offset")
        span = [getattr(self.node, corner, 0) for corner in corners]
        return f"{self.context}{self.scope.file}{span}"

    def move_to(self, node: ast.stmt | ast.expr) -> None:
        """Attribute the ops and errors that follow to this node's line."""
        at, self.node = self.b.at, node
        if not self.in_library and (at.line != node.lineno or at.file != self.scope.file):
            self.b.at = Position(self.scope.file, node.lineno)
        self.session.enter(self.b)

    def closure_of(self, function: FunctionType) -> Closure:
        """A top-level function, which captures nothing."""
        return Closure(self.session.scope_of(function, self.b.at), function, (), frozenset())

    def refusal(self, message: str, hint: str) -> CompileError:
        return CompileError(message, self.b.at, *self.session.nearest_callers(), hint=hint)

    def catches(self, exception: type[BaseException]) -> bool:
        return issubclass(exception, self.unit.caught())

    def mistake(self, exception: type[Exception], message: str, hint: str) -> CompileError:
        """The refusal of what Python would raise an error for, unless that error is expected."""
        if self.catches(exception):
            self.fail(exception, message)
        return self.refusal(message, hint)

    def fail(self, exception: type[BaseException], message: str) -> NoReturn:
        """Raise at run time, if control gets here."""
        self.b.check(FALSE, exception, escape(message))
        raise PathEnds

    def join(self, a: Kind, b: Kind) -> Kind:
        return join(a, b, self.session.layouts.unify)

    def content(self, held: Object, name: str, exception: type[Exception]) -> Object:
        """What a variable or a field holds, now that it is read."""
        message = f"`{name}` is read before it is assigned"
        if isinstance(held, Maybe):
            self.b.check(held.assigned, exception, message)
            return held.content
        if held is UNBOUND:
            self.fail(exception, message)
        return self.settled(held, f"`{name}`")

    def settled(self, value: Object, subject: str) -> Object:
        """The value, unless it has no one kind."""
        if isinstance(value, Conflicting):
            raise self.refusal(
                f"{subject} is {value.between}",
                value.hint or "keep a tuple's length and an array's rank fixed, or use a list",
            )
        return value


def escape(text: str) -> str:
    """Text as part of a check's format string."""
    return text.replace("{", "{{").replace("}", "}}")
