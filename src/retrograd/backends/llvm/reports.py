"""The failures that a program can report, and how they become exceptions and warnings."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from retrograd.backends.llvm.arithmetic import convert
from retrograd.backends.llvm.text import Code, Reg
from retrograd.ir.guesses import WrongGuess
from retrograd.ir.ops import Failure
from retrograd.ir.printer import format_attr
from retrograd.ir.types import Scalar
from retrograd.language.errors import CompileError, located
from retrograd.language.position import NOWHERE, Position
from retrograd.runtime.context import FAILURE_VALUES

_PACKAGE = Path(__file__).parents[2]


def _widened(type: Scalar) -> Scalar:
    return Scalar("u" if type.kind == "b" else type.kind, 64, type.lanes)


def shown_words(code: Code, value: Reg, type: Scalar) -> list[Reg]:
    """A value for a message, as one word for each lane."""
    return code.split(code.cast("bitcast", convert(code, value, type, _widened(type)), "i64"))


class _Site(NamedTuple):
    failure: Failure
    at: Position
    shown: tuple[Scalar, ...]

    @property
    def words(self) -> int:
        return sum(type.lanes for type in self.shown)

    def facts(self, places: Mapping[Position, int]) -> Any:
        failure, shown = self.failure, [(each.kind, each.bits, each.lanes) for each in self.shown]
        at = places.get(self.at, (self.at.file, self.at.line))
        return format_attr(failure.exception), failure.message, at, shown

    @staticmethod
    def restore(facts: Any, exceptions: Mapping[str, Any], places: Sequence[Position]) -> _Site:
        name, message, place, shown = facts
        at = places[place] if isinstance(place, int) else Position(*place)
        return _Site(Failure(exceptions[name], message), at, tuple(Scalar(*each) for each in shown))

    def message(self, words: np.ndarray[Any, Any]) -> str:
        values = []
        for type in self.shown:
            lanes = words[: type.lanes].view(_widened(type).dtype).astype(type.dtype)
            values.append(lanes.tolist() if type.lanes > 1 else lanes.item())
            words = words[type.lanes :]
        return located(self.failure.message.format(*values), self.at)


def first_error_of(symbol: str) -> int:
    """Code that is compiled apart numbers its errors from a place that its symbol decides."""
    return int.from_bytes(blake2b(symbol.encode(), digest_size=5).digest()) << 22 if symbol else 0


class Reports:
    """Numbers the errors of a program, and lays out its table of warnings."""

    def __init__(self, first: int = 0) -> None:
        self._first = first
        self._errors: dict[_Site, int] = {}
        self._warnings: dict[_Site, int] = {}
        self.warning_words = 0

    def error(self, failure: Failure, at: Position, shown: tuple[Scalar, ...]) -> int:
        site = _Site(failure, NOWHERE if failure.exception is WrongGuess else at, shown)
        if site.words > FAILURE_VALUES:
            raise CompileError(f"a message can show at most {FAILURE_VALUES} values", at)
        return self._errors.setdefault(site, self._first + len(self._errors))

    def warning(self, failure: Failure, at: Position, shown: tuple[Scalar, ...]) -> int:
        """The position in the table of this warning's flag, which its values follow."""
        site = _Site(failure, at, shown)
        if site not in self._warnings:
            self._warnings[site] = self.warning_words
            self.warning_words += 1 + site.words
        return self._warnings[site]

    @property
    def warning_flags(self) -> list[int]:
        return list(self._warnings.values())

    def exceptions(self) -> set[type[BaseException]]:
        return {site.failure.exception for site in (*self._errors, *self._warnings)}

    def facts(self, places: Sequence[Position] = ()) -> Any:
        """The reports, as JSON can hold them. They quote no source, which is read when a report is
        made.

        A position among `places` is given by its index there, so that the source can move.
        """
        numbers = {at: k for k, at in enumerate(places)}
        both = self._errors, self._warnings
        return self._first, [[site.facts(numbers) for site in sites] for sites in both]

    @staticmethod
    def restore(
        facts: Any, exceptions: Mapping[str, Any], places: Sequence[Position] = ()
    ) -> Reports:
        """`exceptions` has the classes, by their names in the IR's text form."""
        reports = Reports(facts[0])
        for add, sites in zip((reports.error, reports.warning), facts[1], strict=True):
            for site in sites:
                add(*_Site.restore(site, exceptions, places))
        return reports

    def deliver(self, failure: bytes, table: bytes, linked: Sequence[Reports] = ()) -> None:
        """Issue the warnings of a call that has ended, then raise its failure, if any."""
        words = np.frombuffer(table, np.int64)
        for site, position in self._warnings.items():
            if words[position]:
                message = site.message(words[position + 1 :])
                category: Any = site.failure.exception
                warnings.warn(message, category, stacklevel=_levels_to_user())
        if failure:
            words = np.frombuffer(failure, np.int64)
            errors = (each for reports in (self, *linked) for each in reports._errors.items())
            site = next(site for site, number in errors if number == words[0])
            raise site.failure.exception(site.message(words[1:]))


def _levels_to_user() -> int:
    frame, level = sys._getframe(1), 1
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, level = frame.f_back, level + 1
    return level
