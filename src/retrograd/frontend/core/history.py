"""What earlier translations found in the outside values that they read.

Note [Numbers that change]. A number is baked in, so that it folds: `x ** 2.0` becomes a product.
One that turns out to change, as a temperature does in annealing, is captured instead from then on.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from retrograd.ir.types import LARGEST_STATIC_EXTENT

MOST_REMEMBERED = 10_000
_INTEGERS_BAKED = 3  # values, since constant counts and sizes make better code
_EXPONENTS = {k / 2 for k in range(-8, 9)}


@dataclass
class _Past:
    latest: Hashable
    floats: set[str] = field(default_factory=set)
    integers: set[tuple[int, ...]] = field(default_factory=set)

    @property
    def changes(self) -> bool:
        return len(self.floats) > 1 or len(self.integers) > _INTEGERS_BAKED


@dataclass
class Observations:
    """What one translation has seen of the outside values."""

    captures_numbers: bool
    captured: bool = False  # whether it has captured any
    changed: list[str] = field(default_factory=list)  # the names of what differs from last time


class History:
    """A place is known by its code or its class, so the closures of one factory share it."""

    def __init__(self) -> None:
        self._past: dict[Hashable, _Past] = {}
        self._observations = Observations(captures_numbers=False)

    @contextmanager
    def translating(self, observations: Observations) -> Iterator[None]:
        outer, self._observations = self._observations, observations
        try:
            yield
        finally:
            self._observations = outer

    def note(self, place: Hashable, name: str, fingerprint: Hashable) -> None:
        if len(self._past) > MOST_REMEMBERED:
            self._past.clear()
        past = self._past.setdefault(place, _Past(fingerprint))
        if past.latest != fingerprint:
            past.latest = fingerprint
            self._observations.changed.append(name)

    def should_capture(self, place: Hashable, parts: list[Any]) -> bool:
        """Whether to capture the value with these parts, which has just been noted."""
        floats, integers = (tuple(filter(test, parts)) for test in (_is_measure, _is_count))
        if not (floats or integers) or not self._observations.captures_numbers:
            return False
        past = self._past[place]
        if not past.changes:
            past.floats.add(repr(floats))
            past.integers.add(integers)
        self._observations.captured |= past.changes
        return past.changes


def _is_measure(part: Any) -> bool:
    """Whether it is a float, but for the few that are likely exponents."""
    return isinstance(part, float | np.floating) and float(part) not in _EXPONENTS


def _is_count(part: Any) -> bool:
    """Whether it is an integer, but for the few that are likely axes or flags."""
    return type(part) in (int, np.int64) and LARGEST_STATIC_EXTENT < abs(int(part)) < 2**63


history = History()
