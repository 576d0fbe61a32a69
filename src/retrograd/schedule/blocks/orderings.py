"""Finds the accesses of one block that different threads must make in order.

Note [Two executions]. Each access brings the facts that hold where it is made. Those of the second
are renamed, except for the values that both executions see alike, and the two sets are merged.
What is alike depends on the way from one to the other, so each way is a question of its own: in
one trip of all the loops around both, in the next trip of one of them, or in any later trip. Only
a proof that the threads are the same, or the elements different, removes a hazard.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

from retrograd.analysis.aliases import base
from retrograd.analysis.blocks import is_threads, thread_number, uniform_ops, width
from retrograd.analysis.dependence.accesses import READ, STORE, Access
from retrograd.analysis.dependence.loops import Dependence, Sharing, commute
from retrograd.analysis.dependence.queries import (
    AccessInstance,
    access_instance,
    merged,
    same_indices,
)
from retrograd.analysis.integers.symbols import Symbol
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region
from retrograd.prover import Expr, Facts, Unreachable, Var, as_expr
from retrograd.races.carried import may_reorder
from retrograd.schedule.blocks.barrier_sites import BarrierSites, Cut
from retrograd.schedule.blocks.memory import FILL

DEEPEST_RING = 4  # distances in trips are told apart up to this


@dataclass(frozen=True, slots=True, eq=False)
class Event:
    """An access, and who makes it."""

    access: Access
    op: Op
    step: Op
    thread: Symbol | None  # None if every thread does


@dataclass(frozen=True, slots=True, eq=False)
class Hazard:
    first: Event
    second: Event
    cut: Cut
    loop: Op | None = None  # the one that carries it
    distance: int = 0  # the fewest trips of `loop` that lie between the two

    @property
    def commutes(self) -> bool:
        """Whether atomics would do in place of an order."""
        a, b = self.first, self.second
        return commute(a.access, b.access) and may_reorder(a.op) and may_reorder(b.op)

    @property
    def is_of_fill(self) -> bool:
        return FILL in (self.first.step.attr, self.second.step.attr)

    @property
    def conflict(self) -> ops.Conflict:
        first, second = (
            {READ: "read", STORE: "write"}.get(event.access.kind, "update")
            for event in (self.first, self.second)
        )
        return ops.Conflict(f"{second} after {first}", self.first.op.at, self.second.op.at)


@dataclass(frozen=True, slots=True)
class _Pair:
    """What holds if two executions clash."""

    facts: Facts
    clash: Expr
    copies: dict[str, Var]

    def second(self, symbol: Symbol) -> Expr:
        return symbol.expr.substitute(self.copies)

    def given(self, condition: Expr) -> _Pair:
        return _Pair(self.facts, self.clash & condition, self.copies)

    def is_possible(self) -> bool:
        return not (self.facts.entails(~self.clash) or _is_unreachable(self.facts))


def _is_unreachable(facts: Facts) -> bool:
    """A claim is judged by the facts that bear on it, so a contradiction elsewhere goes unseen."""
    return isinstance(facts.decide(1), Unreachable)


class BlockAccesses:
    """Questions about one trip of a `blocks` loop."""

    def __init__(self, dependence: Dependence, loop: Op) -> None:
        body = loop.regions[0]
        made = (op for op in uniform_ops(body) if op.code is ops.ALLOC)
        own = frozenset(op.result for op in made if op.attr.space != "private")
        self.width = width(loop)
        self.sites = BarrierSites(body)
        self._trips = dependence.trips(loop, own=own)
        self._frame = self._trips.frame
        self._may_alias = dependence.aliases.may_alias

    def hazards(self) -> Iterator[Hazard]:
        events = [self._event(each, op) for each in self._trips.accesses for op in each.ops]
        for a, b in combinations_with_replacement(events if self.width > 1 else (), 2):
            if a.access.kind == b.access.kind == READ:
                continue
            if a.step is b.step and not self.sites.loops(a.step):
                continue
            if self._trips.sharing(a.access, b.access) is Sharing.NONE:
                continue
            if self._pair(a, b, self._depth(self.sites.body) + 1).is_possible():
                yield from self._ways(a, b)
                yield from self._ways(b, a) if a is not b else ()

    def exclude_each_other(self, one: Op, other: Op) -> bool:
        """Whether no block reaches both ops, in whatever trips of the loops around them."""
        first, second = (access_instance(self._frame, op, self._trips.trip) for op in (one, other))
        loops = (*self.sites.loops(one), *self.sites.loops(other))
        common = self._depth(self.sites.common_region(one, other)) + 1
        depth = min([common, *(self._depth(loop.regions[0]) for loop in loops)])
        return _is_unreachable(merged(first, second, depth)[0])

    def _event(self, access: Access, op: Op) -> Event:
        step = self.sites.step_of[op]
        if is_threads(step):
            return Event(access, op, step, thread_number(self._frame, step))
        return Event(
            access, op, step, None if access.kind == READ else self._frame.symbols.number(0)
        )

    def _depth(self, region: Region) -> int:
        """Of the values that it defines."""
        owner = self.sites.owner.get(region)
        return self._trips.trip.depth if owner is None else self._frame.depth(owner) + 1

    def _trip(self, loop: Op) -> Symbol:
        return self._frame.symbol(loop.regions[0].params[0])

    def _side(self, event: Event) -> AccessInstance:
        """An event's access, with the counters and counts of its loops, which questions about the
        way may name.
        """
        known, loops = self._trips.access_instance(event.access), self.sites.loops(event.step)
        counts = (self._frame.symbol(loop.args[0]) for loop in loops if loop.code is ops.FOR)
        named = [*map(self._trip, loops), *counts, *([event.thread] if event.thread else [])]
        return AccessInstance((*known.indices, *named), known.premises)

    def _pair(self, a: Event, b: Event, depth: int) -> _Pair:
        """The executions see values alike if they are defined outside `depth`."""
        facts, copies = merged(self._side(a), self._side(b), depth)
        pair = _Pair(facts, as_expr(1), copies)
        arrays = a.op.args[0], b.op.args[0]
        if all(base(each).depth < depth for each in arrays) and not self._may_alias(*arrays):
            return pair.given(as_expr(0))  # such as two tiles that trade names between trips
        if a.thread and b.thread:
            pair = pair.given(a.thread.expr != pair.second(b.thread))
        if self._trips.sharing(a.access, b.access) is Sharing.SAME:
            here = [index.expr for index in a.access.indices]
            pair = pair.given(same_indices(here, list(map(pair.second, b.access.indices))))
        return pair

    def _ways(self, a: Event, b: Event) -> Iterator[Hazard]:
        sites = self.sites
        common = [loop for loop in sites.loops(a.step) if loop in sites.loops(b.step)]
        if sites.follows(a.step, b.step):
            pair = self._pair(a, b, self._depth(sites.common_region(a.step, b.step)) + 1)
            if pair.is_possible():
                cut = sites.between(a.step, b.step) | self._whole_trips(a, b, pair, len(common))
                yield Hazard(a, b, cut)
        for level, loop in enumerate(common, start=1):
            pair, trip = self._pair(a, b, self._depth(loop.regions[0])), self._trip(loop)
            gap = pair.second(trip) - trip.expr
            if not (pair := pair.given(gap > 0)).is_possible():
                continue
            near = (d for d in range(1, DEEPEST_RING) if pair.given(gap == d).is_possible())
            distance = next(near, DEEPEST_RING)
            cut = sites.around(a.step, b.step, loop) | self._whole_trips(a, b, pair, level)
            yield Hazard(
                a, b, cut | sites.whole(loop.regions[0]) if distance > 1 else cut, loop, distance
            )

    def _whole_trips(self, a: Event, b: Event, pair: _Pair, level: int) -> Cut:
        """The sites of inner loops that must run another trip after `a`, or one before `b`."""
        found: Cut = frozenset()
        for loop in self.sites.loops(a.step)[level:]:
            if loop.code is ops.FOR:
                is_last = self._trip(loop).expr + 1 == self._frame.symbol(loop.args[0]).expr
                if not pair.given(is_last).is_possible():
                    found |= self.sites.whole(loop.regions[0])
        for loop in self.sites.loops(b.step)[level:]:
            if not pair.given(pair.second(self._trip(loop)) == 0).is_possible():
                found |= self.sites.whole(loop.regions[0])
        return found
