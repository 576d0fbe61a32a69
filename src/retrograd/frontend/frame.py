"""The state of one Python call while it is being translated."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import FunctionType
from typing import TYPE_CHECKING, NoReturn

from retrograd.frontend.kinds import UNBOUND, Clash, Kind, join
from retrograd.frontend.scopes import Scope
from retrograd.frontend.values import Maybe, Object
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import FALSE
from retrograd.language.errors import CompileError
from retrograd.language.position import Position

if TYPE_CHECKING:
    from retrograd.frontend.translator import Translator


class Unreachable(Exception):
    """Control never gets past the op just emitted, so the current path ends."""


@dataclass(slots=True, eq=False)
class Unit:
    """An IR function under construction."""

    builder: Builder
    signature: Hashable
    captures: dict[int, Object] = field(default_factory=dict)  # hidden parameters, by number


@dataclass(slots=True, eq=False)
class Frame:
    """A function's variables, and the place where its ops go."""

    translator: Translator
    unit: Unit
    scope: Scope
    function: FunctionType  # the outermost one around the scope, which supplies the globals
    variables: dict[str, Object] = field(default_factory=dict)  # one that is absent is dead
    enclosing: dict[str, Object] = field(default_factory=dict)  # what a closure captured
    unsettled: frozenset[Scope] = frozenset()  # see Note [Closures]
    loop_kinds: dict[Hashable, dict[str, Kind]] = field(default_factory=dict)  # fixed points
    in_library: bool = False  # errors then belong to the user's line, not to this source
    fusing_depth: int = 0  # of the block from which it may return a formula, if any

    @property
    def b(self) -> Builder:
        return self.unit.builder

    def move_to(self, node: ast.stmt | ast.expr) -> None:
        """Attribute the ops and errors that follow to this node's line."""
        at = self.b.at
        if not self.in_library and (at.line != node.lineno or at.file != self.scope.file):
            self.b.at = Position(self.scope.file, node.lineno)
        self.translator.enter(self.b)

    def refusal(self, message: str, hint: str) -> CompileError:
        return CompileError(message, self.b.at, *self.translator.nearest_callers(), hint=hint)

    def fail(self, exception: type[BaseException], message: str) -> NoReturn:
        """Raise at run time, if control gets here."""
        self.b.check(FALSE, exception, escape(message))
        raise Unreachable

    def join(self, a: Kind, b: Kind) -> Kind:
        return join(a, b, self.translator.layouts.unify)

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
        if isinstance(value, Clash):
            raise self.refusal(
                f"{subject} is {value.between}",
                value.hint
                or "give it the same sort of value on every path (for arrays, one rank and dtype),"
                " or use separate names; in place of None, start from a number such as math.inf",
            )
        return value


def escape(text: str) -> str:
    """Text as part of a check's format string."""
    return text.replace("{", "{{").replace("}", "}}")
