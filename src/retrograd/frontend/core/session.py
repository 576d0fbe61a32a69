"""What all the frames of one translation share."""

from collections.abc import Hashable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from retrograd.frontend.core.environment import Environment
from retrograd.frontend.core.layouts import Layouts
from retrograd.frontend.core.overflow import Wrapping
from retrograd.frontend.core.view_or_copy import Reshapes
from retrograd.frontend.source.definitions import Definition, file_of, find_definition
from retrograd.frontend.source.desugaring import desugared
from retrograd.frontend.source.scopes import Scope
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Value
from retrograd.language.position import NOWHERE, Position
from retrograd.runtime.journal import Action
from retrograd.trees.limits import LimitCounter

_CALLERS_SHOWN = 2


class Session:
    """Options, outside values, layouts and limits. What is learnt outlives a restart."""

    def __init__(self, strict_float: bool, check_bounds: bool, on_device: bool) -> None:
        self.strict_float = strict_float
        self.check_bounds = check_bounds
        self.on_device = on_device
        self.trusting = False  # in library code whose variable indices are known to be in range
        self.layouts = Layouts()
        self.overflowing: set[Hashable] | None = None  # see Note [Overflow]; None until known
        self._scopes: dict[tuple[CodeType, str], Scope] = {}
        self.start_again()

    def start_again(self) -> None:
        """Forget all but the layouts. See Note [Record layouts]."""
        self.layouts.stale = False
        self.environment = Environment()
        self.wrapping: dict[Value, list[Wrapping]] = {}  # the results of Python's integer operators
        self.actions: list[Action] = []  # by the number that each `perform` has
        self.reshapes = Reshapes()
        self.limits = LimitCounter()
        self.at = NOWHERE  # the line last entered
        self.callers: list[Position] = []  # of the function being translated, outermost first
        self.open_rules: list[Any] = []  # the custom rules being translated, outermost first

    def enter(self, b: Builder) -> None:
        """Note where a statement or an expression is about to be emitted."""
        self.at = b.at
        self.limits.reach(len(b.blocks))

    def nearest_callers(self) -> list[Position]:
        """The innermost calls that led here, and the outermost."""
        callers = list(dict.fromkeys(self.callers[:0:-1]))
        return callers[:_CALLERS_SHOWN] + callers[-1:]

    def scope_of(self, function: FunctionType, called_at: Position) -> Scope:
        key = (function.__code__, function.__code__.co_filename)
        if key not in self._scopes:
            callers = [called_at] if self.callers else []
            self._scopes[key] = _scope(find_definition(function, *callers), file_of(function))
        return self._scopes[key]


@lru_cache(maxsize=1024)
def _scope(definition: Definition, file: str) -> Scope:
    return Scope(desugared(definition), file)
