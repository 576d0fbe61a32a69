"""The report on a derivative that is interpreted: which lines kept code from compiling."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from retrograd.diagnosis.cautions import Caution
from retrograd.diagnosis.profile import LineProfile
from retrograd.language.errors import CompileError
from retrograd.language.position import Position
from retrograd.report.findings import Findings


@dataclass(frozen=True, slots=True, order=True)
class Obstacle(Position):
    reason: str
    hint: str


class InterpretedReport(Findings):
    def __init__(
        self,
        title: str,
        errors: Iterable[tuple[Position, CompileError]],
        cautions: Callable[[], list[Caution]],
        profile: list[LineProfile],
    ) -> None:
        super().__init__(title, cautions, profile)
        found = {}
        for at, error in errors:
            found[at] = Obstacle(at.file, at.line, error.message, error.hint)
        self.interpreted = sorted(found.values())

    def __str__(self) -> str:
        lines = [*self._opening(), "", "Interpreted, because of:"]
        for each in self.interpreted:
            lines += [each.quote(), f"      {each.reason}", f"      Hint: {each.hint}"]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        remarks = [(at, "interpreted", f"{at.reason}; {at.hint}") for at in self.interpreted]
        return self._listing(set(), remarks, "It runs in the interpreted tier.")
