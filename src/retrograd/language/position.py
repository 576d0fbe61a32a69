"""Places in the user's source."""

from __future__ import annotations

import linecache
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Derivation(NamedTuple):
    """Marks code that computes a line's derivative, and not its value."""

    reverse: bool
    of: str  # the name of the op
    descends: bool = False  # of a loop: its first trip reverses the primal's last


@dataclass(frozen=True, slots=True, order=True)
class Position:
    """A line of a source file. The other fields serve diagnosis, and take no part in equality."""

    file: str
    line: int
    caller: Position | None = field(default=None, kw_only=True, compare=False, repr=False)
    derivation: Derivation | None = field(default=None, kw_only=True, compare=False, repr=False)

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def quote(self) -> str:
        """The line as a traceback would show it."""
        return f'  File "{self.file}", line {self.line}\n    {self.text}'

    def chain(self) -> Iterator[Position]:
        """This line, then the inlined calls that led to it."""
        link: Position | None = self
        while link is not None:
            yield link
            link = link.caller

    def called_from(self, call: Position) -> Position:
        caller = call if self.caller is None else self.caller.called_from(call)
        return Position(self.file, self.line, caller=caller, derivation=self.derivation)

    def derived(self, reverse: bool, of: str, descends: bool = False) -> Position:
        """A tangent of the reverse sweep is still part of that sweep."""
        if self.derivation and not reverse:
            return self
        derivation = Derivation(reverse, of, descends)
        return Position(self.file, self.line, caller=self.caller, derivation=derivation)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


NOWHERE = Position("<generated>", 0)
