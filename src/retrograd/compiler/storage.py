"""Object code on its way to the disk cache and back."""

import builtins
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from retrograd.autodiff.reverse.metering import TapeOverflow
from retrograd.backends.cpu import ObjectCode
from retrograd.ir import ops
from retrograd.ir.guesses import WrongGuess
from retrograd.ir.nodes import Program
from retrograd.ir.printer import format_attr
from retrograd.language.errors import DerivativeWarning, SerialLoopWarning
from retrograd.language.position import Position
from retrograd.runtime import cache

_ADDED_BY_PASSES = TapeOverflow, WrongGuess, DerivativeWarning, SerialLoopWarning


class Shelf:
    """The place of the code that is made from `source`, which the `description` must determine.

    The code's reports name `places` by their order, so the description may leave them out.
    """

    def __init__(
        self, source: Program, description: Sequence[str], places: Sequence[Position] = ()
    ) -> None:
        self._key, self._places = cache.key_for(*description), places
        self._exceptions = _exceptions_by_name(source)

    def load(self) -> tuple[list[ObjectCode], Any] | None:
        if not self._exceptions or not (entry := cache.load(self._key)):
            return None
        facts, lengths, more = entry.facts
        images = (entry.image[start:end] for start, end in pairwise([0, *accumulate(lengths)]))
        pairs = zip(images, facts, strict=True)
        return [ObjectCode.restore(*pair, self._exceptions, self._places) for pair in pairs], more

    def store(self, objects: Sequence[ObjectCode], more: Any = None, is_last: bool = True) -> None:
        """`more` is whatever else JSON can hold."""
        known = set((self._exceptions or {}).values())
        if known and all(each.reports.exceptions() <= known for each in objects):
            images = [b"".join(each.images) for each in objects]
            facts = [each.facts(self._places) for each in objects], [*map(len, images)], more
            cache.store(self._key, cache.Entry(facts, b"".join(images)), is_last)


def _exceptions_by_name(program: Program) -> dict[str, Any] | None:
    """All that its code could raise. None if two share a name, so that text cannot say which."""
    built_in = (each for each in vars(builtins).values() if isinstance(each, type))
    classes = {cls for cls in built_in if issubclass(cls, Exception)}.union(_ADDED_BY_PASSES)
    classes.update(op.attr.exception for op in program.walk() if op.code is ops.CHECK)
    named = {format_attr(cls): cls for cls in classes}
    return named if len(named) == len(classes) else None
