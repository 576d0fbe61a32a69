"""What a report leads with, in either tier: where derivatives are lost, and where time goes."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from textwrap import fill

from retrograd.diagnosis.cautions import Caution
from retrograd.diagnosis.profile import LineProfile
from retrograd.language.position import Position
from retrograd.report.html import Remark, html_listing
from retrograd.report.units import in_bytes, in_seconds

_MOST_LINES = 10  # of a printed profile
_INDENT = " " * 10


class Findings:
    """The base of both reports."""

    def __init__(
        self, title: str, cautions: Callable[[], list[Caution]], profile: list[LineProfile]
    ) -> None:
        self._title, self._find_cautions, self.profile = title, cautions, profile

    @cached_property
    def cautions(self) -> list[Caution]:
        """They take another compilation and some more runs, so they are found on demand."""
        return self._find_cautions()

    def __repr__(self) -> str:
        return str(self)

    def _opening(self) -> Iterator[str]:
        yield self._title
        if self.cautions:
            yield "\nCautions:"
        for each in self.cautions:
            yield f"  {each.line:4}  {each.text}"
            yield fill(each.reason, 100, initial_indent=_INDENT, subsequent_indent=_INDENT)
        if self.profile:
            yield from _table(self.profile)

    def _listing(self, lines: set[Position], remarks: Sequence[Remark], footer: str) -> str:
        cautions = [(each, "caution", each.reason) for each in self.cautions]
        if self.profile:
            footer = f"{_total(self.profile)}. {footer}"
        return html_listing(self._title, lines, [*cautions, *remarks], self.profile, footer)


def _total(profile: Sequence[LineProfile]) -> str:
    forward = sum(row.forward_seconds for row in profile)
    reverse = sum(row.reverse_seconds for row in profile)
    parts = f": {in_seconds(forward)} forward, {in_seconds(reverse)} reverse" if reverse else ""
    return f"A call takes {in_seconds(forward + reverse)}{parts}"


def _table(profile: Sequence[LineProfile]) -> Iterator[str]:
    total, largest = sum(row.seconds for row in profile), max(profile, key=lambda r: r.tape_bytes)
    yield f"\n{_total(profile)}"
    yield "  Line  Share   Forward   Reverse      Tape"
    for rank, row in enumerate(profile):
        matters = rank < _MOST_LINES and row.seconds >= total / 100
        if matters or (row is largest and row.tape_bytes):
            times = (
                f"{in_seconds(each):>9}" for each in (row.forward_seconds, row.reverse_seconds)
            )
            yield (
                f"  {row.line:4}  {row.seconds / total:5.0%} {' '.join(times)}"
                f" {in_bytes(row.tape_bytes):>9}  {row.text}"
            )
