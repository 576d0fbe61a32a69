"""Whether the accesses of a loop can meet, in different trips or in one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, combinations, combinations_with_replacement, product
from typing import TypeAlias

from retrograd.analysis.aliases import Aliases, Sites
from retrograd.analysis.dependence.accesses import READ, Access, accesses
from retrograd.analysis.dependence.queries import (
    AccessInstance,
    ConflictQuery,
    access_instance,
    conflict_query,
)
from retrograd.analysis.dominators import Dominators
from retrograd.analysis.integers.bridge import FunctionFacts, WatchedRegion
from retrograd.analysis.integers.symbols import Symbol, about
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Value, const
from retrograd.ir.types import Array

# Two lines this steep or less cannot meet by wrapping around 2**64 before 2**54 trips have run.
STEEPEST_SLOPE = 2**10
MOST_PAIRS = 200  # to ask the prover about, where the answer only makes one loop faster

Pair: TypeAlias = tuple[Access, Access]


class Sharing(Enum):
    """How the memory of two accesses is related."""

    NONE = auto()
    SAME = auto()  # one name, so their indices can be compared
    MAYBE = auto()


@dataclass(frozen=True, slots=True)
class AffineIndex:
    """An index that is `slope * trip + start + offset`, with `start` the same in every trip."""

    slope: int
    start: frozenset[tuple[Symbol, int]]
    offset: int

    def is_parallel_to(self, other: AffineIndex | None) -> bool:
        return other is not None and (self.slope, self.start) == (other.slope, other.start)


class Dependence:
    """Questions about any `for` of one program."""

    def __init__(self, program: Program, aliases: Aliases) -> None:
        self.program, self.aliases = program, aliases
        self._dominators: dict[str, Dominators] = {}

    def dominators(self, function: str) -> Dominators:
        if function not in self._dominators:
            self._dominators[function] = Dominators(self.program.functions[function])
        return self._dominators[function]

    def function_of(self, op: Op) -> str:
        return next(name for name in self.program.functions if op in self.dominators(name).depths)

    def trips(
        self, loop: Op, caller: tuple[FunctionFacts, Op] | None = None, own: Sites = frozenset()
    ) -> LoopAccesses:
        dominators = self.dominators(self.function_of(loop))
        frame = FunctionFacts(dominators, WatchedRegion(self.aliases, loop.regions[0]), caller)
        return LoopAccesses(self, loop, frame, own)

    def trips_are_independent(self, loop: Op) -> bool:
        """Whether it is proved that no trip touches what another writes, even by accumulating."""
        trips = self.trips(loop)
        pairs = (
            (a, b)
            for a, b in trips.candidate_pairs()
            if not loop.attr.commutes or commute(a, b) or trips.sharing(a, b) is not Sharing.SAME
        )
        return not any(k == MOST_PAIRS or trips.may_meet(*pair) for k, pair in enumerate(pairs))

    def trips_commute(self, loop: Op) -> bool:
        """Whether trips are proved to share written elements only by accumulating alike."""
        trips = self.trips(loop)
        return not any(
            trips.may_meet(a, b) for a, b in trips.candidate_pairs() if not commute(a, b)
        )

    def colliding(self, loop: Op) -> set[Op]:
        """The accumulations that can meet those of another trip."""
        if loop.args[0] is const(1):
            return set()
        trips, found = self.trips(loop), set[Op]()
        for a, b in trips.candidate_pairs(
            [access for access in trips.accesses if access.accumulates]
        ):
            pair = {*a.ops, *b.ops}
            if commute(a, b) and not pair <= found and trips.may_meet(a, b):
                found |= pair
        return found


def commute(a: Access, b: Access) -> bool:
    return a.accumulates and a.kind == b.kind


class LoopAccesses:
    """The accesses of one loop. Nothing here needs z3."""

    def __init__(self, dependence: Dependence, loop: Op, frame: FunctionFacts, own: Sites) -> None:
        self.aliases, self.loop, self.frame = dependence.aliases, loop, frame
        self.trip = frame.symbol(loop.regions[0].params[0])
        self.accesses = accesses(frame, dependence.dominators, own)
        self._lines: dict[tuple[Access, bool], list[AffineIndex | None]] = {}
        self._instances: dict[Access, AccessInstance] = {}
        self._signs: dict[Hashable, bool] = {}

    def candidate_pairs(self, among: Sequence[Access] | None = None) -> Iterator[Pair]:
        """The pairs, one of them a write, that a glance does not keep in the same trip."""
        by_memory: dict[Hashable, list[Access]] = defaultdict(list)
        for each in self.accesses if among is None else among:
            by_memory[each.place or (each.location.reference, each.sites), each.field].append(each)
        written = [group for group in by_memory.values() if any(a.kind != READ for a in group)]
        only_read = [group for group in by_memory.values() if all(a.kind == READ for a in group)]
        pairs = chain(
            (combinations_with_replacement(g, 2) for g in written if not self._has_own_plane(g)),
            (
                product(one, other)
                for one, other in chain(combinations(written, 2), product(written, only_read))
                if self.sharing(one[0], other[0]) is not Sharing.NONE
            ),
        )
        for a, b in chain.from_iterable(pairs):
            if (a.kind, b.kind) != (READ, READ) and not self.stay_apart(a, b):
                yield a, b

    def _has_own_plane(self, group: Sequence[Access]) -> bool:
        """Whether, on some axis, every access has the same index, and each trip a different one."""
        axes = zip(*map(self.lines, group), strict=True) if group[0].place else ()
        return any(lines[0] and lines[0].slope and len(set(lines)) == 1 for lines in axes)

    def sharing(self, a: Access, b: Access) -> Sharing:
        if a.field != b.field or a.sites.isdisjoint(b.sites):
            return Sharing.NONE
        if a.place is None or b.place is None:
            return Sharing.MAYBE
        if a.place == b.place:
            return Sharing.SAME
        loaded = a.place.fields or b.place.fields
        distinct = not loaded and not self.aliases.may_alias(a.place.root, b.place.root)
        return Sharing.NONE if distinct else Sharing.MAYBE

    # By the form of the indices

    def lines(self, access: Access, guarded: bool = False) -> list[AffineIndex | None]:
        """The access's index on each axis.

        If `guarded`, the values of `wrapped` are not negative.
        """
        if (access, guarded) not in self._lines:
            sign_guards = self.wrapped(access) if guarded else {}
            self._lines[access, guarded] = [
                self._line(
                    self.frame.symbol(sign_guards[axis]) if axis in sign_guards else index, access
                )
                for axis, index in enumerate(access.indices)
            ]
        return self._lines[access, guarded]

    def _line(self, index: Symbol, access: Access) -> AffineIndex | None:
        parts = [(self._unwrap(atom, access), factor) for atom, factor in index.terms.items()]
        index = self.frame.symbols.linear(parts, index.offset)
        start = {atom: factor for atom, factor in index.terms.items() if atom is not self.trip}
        slope = index.terms.get(self.trip, 0)
        if abs(slope) > STEEPEST_SLOPE or any(atom.depth >= self.trip.depth for atom in start):
            return None
        if abs(index.offset) > 2**62:
            return None
        return AffineIndex(slope, frozenset(start.items()), index.offset)

    def _unwrap(self, atom: Symbol, access: Access) -> Symbol:
        index = atom.unwrapped
        if index is None or self.trip not in index.terms:
            return atom
        key = atom, access.frame, access.frame.dominators.innermost(access.point)
        if key not in self._signs:
            premises = access_instance(access.frame, access.point, self.trip, [index]).premises
            facts = about([index], premises)
            self._signs[key] = facts.entails(index.expr >= 0, thorough=False)
        return index if self._signs[key] else atom

    def wrapped(self, access: Access) -> dict[int, Value]:
        """By axis, indices that may be negative, and whose sign can be tested before the loop."""
        found = {}
        trip = self.loop.regions[0].params[0]
        for axis, index in enumerate(ops.indices(access.op) if access.direct else ()):
            if index.op and index.op.code is ops.WRAP and self.lines(access)[axis] is None:
                signed = index.op.args[0]
                line = self._line(self.frame.symbol(signed), access)
                if line and line.start and follows_from(signed, trip.depth, [trip]):
                    found[axis] = signed
        return found

    def distances(self, a: Access, b: Access, guarded: bool = False) -> set[int] | None:
        """How many trips after `a` it is that `b` can touch its element; None if it is unknown."""
        if self.sharing(a, b) is not Sharing.SAME:
            return None
        found: set[int] | None = None
        for x, y in zip(self.lines(a, guarded), self.lines(b, guarded), strict=True):
            if x is None or y is None or not x.is_parallel_to(y):
                continue
            gap = x.offset - y.offset
            if gap % x.slope if x.slope else gap:
                return set()
            if x.slope:
                found = {gap // x.slope} if found is None else found & {gap // x.slope}
        return found

    def stay_apart(self, a: Access, b: Access, guarded: bool = False) -> bool:
        """Whether the form of their indices shows that they never meet in different trips."""
        distances = self.distances(a, b, guarded)
        return distances is not None and distances <= {0}

    # By the prover

    def access_instance(self, access: Access) -> AccessInstance:
        if access not in self._instances:
            where, in_range = access.location, []
            if isinstance(where.reference.type, Array):
                zero = self.frame.symbols.number(0)
                for axis, index in enumerate(where.indices):
                    extent = where.frame.extent(where.reference, axis)
                    in_range += self.frame.within(index, zero, extent)
            self._instances[access] = access_instance(
                access.frame, access.point, self.trip, where.indices, in_range
            )
        return self._instances[access]

    def conflict_query(self, a: Access, b: Access, same_trip: bool = False) -> ConflictQuery:
        return conflict_query(
            self.access_instance(a), self.access_instance(b), self.trip, same_trip
        )

    def may_meet(self, a: Access, b: Access, same_trip: bool = False) -> bool:
        """False only if it is proved that they cannot."""
        sharing = self.sharing(a, b)
        if sharing is not Sharing.SAME:
            return sharing is Sharing.MAYBE
        distances = self.distances(a, b)
        if distances is not None and (0 not in distances if same_trip else distances <= {0}):
            return False
        return not self.conflict_query(a, b, same_trip).is_impossible()

    def may_meet_later(self, a: Access, b: Access) -> bool:
        """As `may_meet`, for `b` in a later trip than `a`."""
        if self.sharing(a, b) is not Sharing.SAME:
            return self.may_meet(a, b)
        if (distances := self.distances(a, b)) is not None and max(distances, default=0) <= 0:
            return False
        both = self.conflict_query(a, b)
        ordered = both.facts.assume(self.trip.expr < self.trip.expr.substitute(both.second))
        return not ordered.entails(both.apart, thorough=False)


def follows_from(value: Value, depth: int, given: Iterable[Value]) -> bool:
    """Whether ops with no effect compute it from `given` and from values outside `depth`."""
    pending, seen = [value], set(given)
    while pending:
        if (each := pending.pop()) in seen or each.depth < depth:
            continue
        if each.op is None or not each.op.code.elementwise or len(seen) > 64:
            return False
        seen.add(each)
        pending += each.op.args
    return True
