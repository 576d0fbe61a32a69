"""Places in the user's source."""

import linecache
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, order=True)
class Position:
    """A line of a source file."""

    file: str
    line: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def quote(self) -> str:
        """The line as a traceback would show it."""
        return f'  File "{self.file}", line {self.line}\n    {self.text}'

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


NOWHERE = Position("<generated>", 0)
