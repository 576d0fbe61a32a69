"""What stands between a `prange` loop and a proof that its iterations are independent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

from retrograd.analysis.dependence.accesses import READ, STORE, Access
from retrograd.analysis.dependence.loops import LoopAccesses, Sharing, commute
from retrograd.analysis.dependence.queries import ConflictQuery, access_instance, conflict_query
from retrograd.analysis.flow import happening_once
from retrograd.analysis.integers.symbols import Leaf, Source, Symbol, leaves_of
from retrograd.analysis.nesting import is_outside, use_counts
from retrograd.analysis.reductions import reductions
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region, Value
from retrograd.ir.types import BOOL
from retrograd.prover import Expr
from retrograd.races.call_values import CallValues, Measure
from retrograd.races.carried import is_unread
from retrograd.races.guards import RuntimeGuard, apart, not_negative
from retrograd.races.messages import (
    NARROWED_EACH_TIME,
    SerialReason,
    Touch,
    reason_about,
    restarted_by_nan,
    scalar_reason,
    touch,
    touch_scalar,
)

_UPDATES = {ops.ADD, ops.SUB, ops.MUL, *ops.EXTREMES}


@dataclass(frozen=True, slots=True)
class Conflict:
    """Two executions that the cheap procedures did not keep apart for all arguments."""

    conflict_query: ConflictQuery
    touches: tuple[Touch, Touch]
    names: tuple[Symbol, ...]  # of a trip: the source's index if it is known, then the counter
    measures: dict[str, Measure]
    choices: dict[str, list[Expr]]  # the extents that a rotated buffer may have
    exact: bool  # the arguments settle it, so a witness is a real race if the choices agree
    why_serial: SerialReason


@dataclass(slots=True)
class Findings:
    conflicts: list[Conflict] = field(default_factory=list)
    serial_reasons: list[SerialReason] = field(default_factory=list)  # each makes the loop serial
    guards: dict[RuntimeGuard, None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.conflicts or self.serial_reasons or self.guards)

    def include(self, other: Findings) -> None:
        self.conflicts += other.conflicts
        self.serial_reasons += other.serial_reasons
        self.guards |= other.guards


def examine(trips: LoopAccesses, call: CallValues) -> Findings:
    return _Examiner(trips, call).run()


def _ordered_updates(body: Region) -> dict[Op, tuple[str, str]]:
    """The loads and stores of updates that are no race but do not commute: operator and why.

    These are `a[k] = max(v, a[k])`, and `a[k] += v` where `v` has a wider type than `a`.
    """
    found, uses = {}, use_counts(body)

    def source(value: Value) -> Op | None:
        """The op that makes a value, or what it is converted from, for this use alone."""
        op = value.op if uses[value] == 1 else None
        return source(op.args[0]) if op and op.code is ops.CONVERT else op

    for store in (op for op in body.walk() if op.code is ops.STORE):
        update = source(store.args[1])
        if update is None or update.code not in _UPDATES:
            continue
        operator = "add" if update.code is ops.SUB else update.code.name
        converted = update.result is not store.args[1]
        element = store.args[0], *ops.indices(store)
        for load in map(source, update.args[: 1 if update.code is ops.SUB else 2]):
            if load and load.code is ops.LOAD and load.args == element:
                why = NARROWED_EACH_TIME if converted else restarted_by_nan(operator)
                if converted or update.code in (ops.MIN, ops.MAX):
                    found[load] = found[store] = operator, why
    return found


class _Examiner:
    def __init__(self, trips: LoopAccesses, call: CallValues) -> None:
        self.trips, self.call = trips, call
        self.loop, self.frame = trips.loop, trips.frame
        self.body = self.loop.regions[0]
        self.promised: bool = self.loop.attr.promised
        self.indices = [op.args[0] for op in self.body.ops if op.code is ops.ITERATION]
        self.found = Findings()

    def run(self) -> Findings:
        if seen := happening_once(self.trips.aliases.program, self.body):
            why = "what it prints or reports must come in order"
            hint = "report after the loop, or use range"
            self.found.serial_reasons.append(SerialReason(why, (seen[0].at,), hint))
        reduced = reductions(self.loop)
        for each in ops.carried(self.loop):
            if each.param not in reduced and not self._is_harmless(each):
                self._scalar(each)
        ordered = _ordered_updates(self.body)

        def operators(access: Access) -> set[str]:
            return {ordered[op][0] if op in ordered else access.kind for op in access.ops}

        for a, b in self.trips.candidate_pairs():
            if commute(a, b):
                continue
            if len(used := operators(a) | operators(b)) == 1 and used.isdisjoint((READ, STORE)):
                if self.trips.may_meet(a, b):
                    _, why = ordered.get(a.op) or ordered[b.op]
                    self.found.serial_reasons.append(SerialReason(why, (), warns=False))
            elif self.trips.sharing(a, b) is Sharing.SAME:
                self._one_name(a, b)
            else:
                self._two_names(a, b)
        return self.found

    # Memory

    def _one_name(self, a: Access, b: Access) -> None:
        conflict = self._between(a, b, self.trips.conflict_query(a, b), {})
        if not conflict.exact and self.promised:
            return
        # A product of variables is slow to reason about, and a call's values make it linear.
        products = any(index.has_product for index in (*a.indices, *b.indices))
        if not (conflict.exact and products) and conflict.conflict_query.is_impossible():
            return
        if not conflict.exact and self.trips.stay_apart(a, b, guarded=True):
            self.found.guards |= dict.fromkeys(not_negative(self.trips, a, b))
        else:
            self.found.conflicts.append(conflict)

    def _two_names(self, a: Access, b: Access) -> None:
        arrays = a.location.reference, b.location.reference
        if all(array in self.call.positions for array in arrays):
            measures: dict[str, Measure] = {}

            def share_a_byte(first: Sequence[Expr], second: Sequence[Expr]) -> Expr:
                start, stop = self.call.bytes_of(arrays[0], first, measures)
                other_start, other_stop = self.call.bytes_of(arrays[1], second, measures)
                return (start < other_stop) & (other_start < stop)

            sides = self.trips.access_instance(a), self.trips.access_instance(b)
            overlap = conflict_query(*sides, self.trips.trip, coincide=share_a_byte)
            conflict = self._between(a, b, overlap, measures)
            if conflict.exact or not self.promised:
                self.found.conflicts.append(conflict)
        elif not self.promised:
            if guard := apart(a, b):
                self.found.guards[guard] = None
            else:
                self.found.serial_reasons.append(reason_about(a, b))

    def _between(
        self, a: Access, b: Access, met: ConflictQuery, measures: dict[str, Measure]
    ) -> Conflict:
        certain = a.location.certain and b.location.certain
        return self._conflict(met, (touch(a), touch(b)), measures, certain, reason_about(a, b))

    def _conflict(
        self,
        met: ConflictQuery,
        touches: tuple[Touch, Touch],
        measures: dict[str, Measure],
        certain: bool,
        why_serial: SerialReason,
    ) -> Conflict:
        names = (*map(self.frame.symbol, self.indices[:1]), self.trips.trip)

        def is_measured(leaf: Leaf) -> bool:
            if leaf.name and (measure := self.call.measure(leaf)):
                measures[leaf.name] = measure
            return leaf.name in measures

        choices = {
            leaf.name: [choice.expanded for choice in leaf.choices]
            for leaf in met.leaves
            if leaf.name and leaf.choices and all(map(is_measured, leaves_of(leaf.choices)))
        }
        unknown = {leaf for leaf in (*met.leaves, *names[0].leaves) if not is_measured(leaf)}
        exact = all(
            leaf.source is Source.TRIP or leaf.name in choices
            for leaf in unknown.intersection(met.leaves)
        )
        return Conflict(met, touches, names, measures, choices, certain and exact, why_serial)

    # Variables

    def _is_harmless(self, each: ops.Carried) -> bool:
        """Every trip may give a variable the same value, as long as none reads it."""
        if each.next is each.param:
            return True
        return is_outside(each.next, self.loop) and is_unread(each.param, self.body)

    def _scalar(self, each: ops.Carried) -> None:
        """A variable that outlives an iteration, and is not a reduction."""
        writes = list(self._assignments(each.next, self.body, (), {each.param}))
        touches = [touch_scalar(value, self.loop) for value, _, _ in writes]
        why_serial = scalar_reason([each.at for each in touches])
        self.found.serial_reasons.append(why_serial)
        sides = [
            access_instance(self.frame, point, self.trips.trip, known=known)
            for _, point, known in writes
        ]
        for i, k in combinations_with_replacement(range(len(writes)), 2):
            met = conflict_query(sides[i], sides[k], self.trips.trip)
            conflict = self._conflict(met, (touches[i], touches[k]), {}, True, why_serial)
            if conflict.exact:
                self.found.conflicts.append(conflict)

    def _assignments(
        self, value: Value, region: Region, known: tuple[Symbol, ...], seen: set[Value]
    ) -> Iterator[tuple[Value, Region, tuple[Symbol, ...]]]:
        """Each new value that a carried one may take: where, and under what further conditions."""
        op = value.op
        if value in seen:
            return
        if op is not None and op.code in (ops.AND, ops.OR) and value.type == BOOL:
            return  # `if c: flag = True` has been folded to this, and may never assign
        merges = op is not None and (op.regions or op.code is ops.SELECT)
        if op is None or not merges or is_outside(value, self.loop):
            yield value, region, known
            return
        seen.add(value)
        if op.code is ops.SELECT:
            test = self.frame.symbol(op.args[0])
            conditions = test, self.frame.apply(ops.NOT, BOOL, test)
            for arm, condition in zip(op.args[1:], conditions, strict=True):
                yield from self._assignments(arm, region, (*known, condition), seen)
        elif op.code is ops.IF:
            for inner in op.regions:
                yield from self._assignments(
                    inner.yields[op.results.index(value)], inner, known, seen
                )
        else:
            yield from self._assignments_in_loop(op, value, region, known, seen)

    def _assignments_in_loop(
        self, loop: Op, value: Value, region: Region, known: tuple[Symbol, ...], seen: set[Value]
    ) -> Iterator[tuple[Value, Region, tuple[Symbol, ...]]]:
        each = next((each for each in ops.carried(loop) if each.result is value), None)
        if each is None:  # the count of a `while`
            yield value, region, known
            return
        seen.add(each.param)
        yield from self._assignments(each.initial, region, known, seen)
        yield from self._assignments(each.next, loop.regions[0], known, seen)
