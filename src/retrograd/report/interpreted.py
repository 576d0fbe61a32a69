"""The report on a derivative that is interpreted: which lines kept code from compiling."""

from collections.abc import Iterable
from dataclasses import dataclass

from retrograd.language.errors import CompileError
from retrograd.language.position import Position


@dataclass(frozen=True, slots=True, order=True)
class Obstacle(Position):
    reason: str
    hint: str


class InterpretedReport:
    def __init__(self, title: str, errors: Iterable[tuple[Position, CompileError]]) -> None:
        self._title = title
        found = {}
        for at, error in errors:
            found[at] = Obstacle(at.file, at.line, error.message, error.hint)
        self.interpreted = sorted(found.values())

    def __str__(self) -> str:
        lines = [self._title, "", "Interpreted, because of:"]
        for each in self.interpreted:
            lines += [each.quote(), f"      {each.reason}", f"      Hint: {each.hint}"]
        return "\n".join(lines)

    __repr__ = __str__
