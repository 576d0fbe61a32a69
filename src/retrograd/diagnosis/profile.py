"""Where a call's time and its tapes go, line by line."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median

from retrograd.language.position import Position

LEAST_SECONDS = 1.0  # that are sampled, by repeating the call

Shares = Mapping[tuple[Position, bool], float]  # by line, and whether of the reverse sweep


@dataclass(frozen=True, slots=True)
class LineProfile(Position):
    """The profile of one call.

    Values that the reverse sweep computes again count as forward time.
    """

    forward_seconds: float
    reverse_seconds: float
    tape_bytes: int

    @property
    def seconds(self) -> float:
        return self.forward_seconds + self.reverse_seconds


def repeated(timed_call: Callable[[], float]) -> float:
    """The seconds of a typical call, after enough of them for a profile."""
    end, seconds = time.perf_counter() + LEAST_SECONDS, [timed_call()]
    while time.perf_counter() < end:
        seconds.append(timed_call())
    return median(seconds)


def scaled(shares: Shares, seconds: float) -> Shares:
    total = sum(shares.values())
    return {key: seconds * share / total for key, share in shares.items()}


def line_profiles(seconds: Shares, tapes: Counter[Position]) -> list[LineProfile]:
    """The slowest first."""
    rows = [
        LineProfile(
            at.file, at.line, seconds.get((at, False), 0.0), seconds.get((at, True), 0.0), tapes[at]
        )
        for at in sorted({at for at, _ in seconds}.union(+tapes))
    ]
    return sorted(rows, key=lambda row: -row.seconds)
