"""The shape of a function: which op owns each value, and what control has passed at each op."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from retrograd.ir import ops
from retrograd.ir.guesses import WrongGuess
from retrograd.ir.nodes import Op, Region, Value

NEAREST_GUARDS = 96  # looking at them all would take quadratic time in a long function
_NO_GUARDS = Warning, MemoryError, WrongGuess


@dataclass(frozen=True, slots=True, eq=False)
class Guard:
    """A region that control has entered, or a check or an allocation that it has passed."""

    op: Op
    region: Region | None  # None for an op that was passed
    previous: Guard | None
    enclosing: Guard | None  # the nearest earlier guard that has a region
    depth: int


class Dominators:
    def __init__(self, body: Region) -> None:
        self.body = body
        self.owners: dict[Value, Op] = {}  # of region parameters
        self.depths: dict[Op, int] = {}
        self.guards: dict[Op | Region, Guard | None] = {}  # the last before an op, or a yield
        self.sources: dict[Value, tuple[Value, ...]] = {}  # what a merged value may equal
        self._scan(body, None, 0)

    def guards_at(self, point: Op | Region) -> Iterator[Guard]:
        """Innermost first: the nearest of any kind, and beyond those only the regions."""
        guard, seen = self.guards[point], 0
        while guard is not None:
            yield guard
            seen += 1
            guard = guard.previous if seen < NEAREST_GUARDS else guard.enclosing

    def regions_at(self, point: Op | Region) -> Iterator[Guard]:
        """Only the guards of the regions around `point`, innermost first."""
        guard = self.innermost(point)
        while guard is not None:
            yield guard
            guard = guard.enclosing

    def innermost(self, point: Op | Region) -> Guard | None:
        """The guard of the region that holds `point`."""
        guard = self.guards[point]
        return guard if guard is None or guard.region is not None else guard.enclosing

    def _scan(self, region: Region, entered: Guard | None, depth: int) -> None:
        last = entered
        for op in region.ops:
            self.guards[op], self.depths[op] = last, depth
            for inner in op.regions:
                self.owners.update(dict.fromkeys(inner.params, op))
                self._scan(inner, Guard(op, inner, last, entered, depth + 1), depth + 1)
            if op.code is ops.IF:
                arms = zip(*(arm.yields for arm in op.regions), strict=True)
                self.sources.update(zip(op.results, arms, strict=True))
            elif op.code in ops.LOOPS:
                for each in ops.carried(op):
                    self.sources[each.param] = self.sources[each.result] = each.initial, each.next
            elif op.code in (ops.CHECK, ops.CHECK_INDEX, ops.ALLOC) and _is_guard(op):
                last = Guard(op, None, last, entered, depth)
        self.guards[region] = last


def _is_guard(op: Op) -> bool:
    """A warning stops nothing, and sums of bytes and guesses would only burden later proofs."""
    return op.code is not ops.CHECK or not issubclass(op.attr.exception, _NO_GUARDS)
