"""The errors and warnings that retrograd raises, and the one way that they quote source."""

import sys
import warnings

from retrograd.language.position import NOWHERE, Position


def located(message: str, *positions: Position, hint: str = "") -> str:
    """A message, then the source lines that it is about, then a way forward."""
    quotes = [at.quote() for at in dict.fromkeys(positions) if at != NOWHERE]
    return "\n".join([message, *quotes, *([f"Hint: {hint}"] if hint else [])])


def warn(warning: Warning) -> None:
    """Issue it at the line that called retrograd."""
    depth, frame = 1, sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(
        ("retrograd.", "functools")
    ):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(warning, stacklevel=depth)


class CompileError(Exception):
    """The function uses something that retrograd cannot compile."""

    def __init__(self, message: str, *positions: Position, hint: str = "") -> None:
        super().__init__(located(message, *positions, hint=hint))
        self.message, self.positions, self.hint = message, positions, hint

    def advise(self, hint: str) -> None:
        """Replace the way forward, for a caller that knows the cause better."""
        self.hint, self.args = hint, (located(self.message, *self.positions, hint=hint),)


class RaceError(CompileError):
    """Two iterations of a parallel loop conflict."""


class InterpretedWarning(UserWarning):
    """Part of a derivative runs in the interpreted tier, because a line did not compile."""


class SerialLoopWarning(UserWarning):
    """A parallel loop runs serially, because its iterations were not proved independent."""


class DerivativeWarning(UserWarning):
    """The derivative of the path taken is almost surely not the one that is wanted."""
