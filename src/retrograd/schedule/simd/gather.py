"""Turns the scatter of a reversed stencil into a gather, which vectorises.

    for j in range(1, n):               for j in range(1, n):
        a[j - 1] += p            ->         a[j - 1] += p + older
        a[j + 1] += q                       older, newer = newer, q

A scatter makes each trip depend on an earlier one, through memory. Instead each trip finishes one
element, and carries the terms that are still pending. Those left are flushed after the loop.

What keeps the trips apart may be known only at run time: that two arrays from a tape differ, or the
rows `(i - 1) % n` and `(i + 1) % n`. Then it is tested, with the loop as it was to fall back on.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.accesses import Access
from retrograd.analysis.dependence.loops import (
    Dependence,
    LoopAccesses,
    Sharing,
    commute,
    follows_from,
)
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Effect, Op, Program, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.races.carried import identity, may_reorder
from retrograd.races.guards import Apart, apart, emit_test, replay
from retrograd.schedule.simd.independence import is_candidate, is_innermost

WIDEST_STENCIL = 16


@dataclass(frozen=True, slots=True)
class Stencil:
    """`terms[k]` go to the element that `terms[0]` will reach `k` trips later."""

    terms: Sequence[Sequence[Op]]
    axis: int = 0
    direction: int = 0

    @property
    def leader(self) -> Op:
        return self.terms[0][0]


@dataclass(slots=True)
class _Plan:
    stencils: list[Stencil] = field(default_factory=list)
    arrays: list[Apart] = field(default_factory=list)  # that must not overlap
    rows: list[tuple[Value, Value]] = field(default_factory=list)  # indices that must differ
    independent: bool = False  # whether the trips then are, once gathered


def gather_stencils(program: Program) -> Program:
    """Threaded loops are left alone: their chunks qualify once lowered."""
    loops = [op for op in program.walk() if is_innermost(op) and op.args[1] is FALSE]
    loops = [loop for loop in loops if len(_sums(loop)) > 1 and not loop.attr.fallback]
    if not loops:
        return program
    dependence = Dependence(program, Aliases(program))
    found = {loop: plan for loop in loops if (plan := _plan(dependence.trips(loop))).stencils}
    return program.map(_Gatherer(found).function) if found else program


def _sums(loop: Op) -> set[Op]:
    """The plain additions to memory that every trip makes."""
    updates = (op for op in loop.regions[0].ops if op.code is ops.ACCUMULATE and may_reorder(op))
    return {op for op in updates if op.attr.operator == "add" and not op.attr.atomic}


def _plan(trips: LoopAccesses) -> _Plan:
    sums, body = _sums(trips.loop), trips.loop.regions[0]
    may_raise = any(op.code.effect is Effect.REPORT or op.code.is_call for op in body.walk())
    rows: dict[Hashable, dict[int, list[Access]]] = defaultdict(lambda: defaultdict(list))
    shapes: dict[Hashable, tuple[int, int]] = {}
    for access in trips.accesses:
        # If the loop raises, what was pending is lost, and the caller must not be able to tell.
        visible = may_raise and any(site.op is None for site in access.sites)
        if access.direct and sums.issuperset(access.ops) and not visible:
            row, axis, direction, position = _position(trips, access)
            rows[row][position].append(access)
            shapes[row] = axis, direction
    plan, followers = _Plan(), set[Access]()
    for row, positions in rows.items():
        members = [access for each in positions.values() for access in each]
        span = range(min(positions), max(positions) + 1)
        several = sum(len(access.ops) for access in members) > 1
        if not several or len(span) > WIDEST_STENCIL:
            continue
        if (guards := _unseen_if(trips, members)) is not None:
            terms = [[op for access in positions.get(k, ()) for op in access.ops] for k in span]
            plan.stencils.append(Stencil(terms, *shapes[row]))
            plan.arrays += guards
            followers.update(each for each in members if terms[0][0] not in each.ops)
    if plan.stencils and is_candidate(trips.loop):
        _separate(trips, [each for each in trips.accesses if each not in followers], plan)
    return plan


def _separate(trips: LoopAccesses, accesses: Sequence[Access], plan: _Plan) -> None:
    """Add the tests under which no two trips share these elements, if there are such tests."""
    arrays, rows = [], []
    for a, b in trips.candidate_pairs(accesses):
        if trips.sharing(a, b) is Sharing.MAYBE and (test := apart(a, b)):
            arrays.append(test)
        elif trips.sharing(a, b) is Sharing.SAME and (pair := _fixed_indices(a, b, trips.loop)):
            rows.append(pair)
        else:
            return
    plan.arrays += arrays
    plan.rows, plan.independent = rows, True


def _fixed_indices(a: Access, b: Access, loop: Op) -> tuple[Value, Value] | None:
    """The indices on some axis, if they are two values that no trip changes."""
    if not (a.direct and b.direct and a.op.args[0] is b.op.args[0]):
        return None
    pairs = zip(ops.indices(a.op), ops.indices(b.op), strict=True)
    fixed = (pair for pair in pairs if all(is_outside(index, loop) for index in pair))
    return next((pair for pair in fixed if pair[0] is not pair[1]), None)


def _position(trips: LoopAccesses, access: Access) -> tuple[Hashable, int, int, int]:
    """The row that an access moves along, its axis and direction, and how far ahead it is."""
    lines, trip = trips.lines(access), trips.loop.regions[0].params[0]
    moving = [axis for axis, line in enumerate(lines) if line is None or line.slope]
    line = lines[moving[0]] if len(moving) == 1 else None
    operands = access.op.args[0], *ops.indices(access.op)
    repeatable = all(follows_from(operand, trip.depth, [trip]) for operand in operands)
    if line is None or abs(line.slope) != 1 or not repeatable:
        return (access.place, access.indices), 0, 0, 0
    (axis,) = moving
    row = access.place, axis, line.slope, line.start, *lines[:axis], *lines[axis + 1 :]
    return row, axis, line.slope, line.slope * line.offset


def _unseen_if(trips: LoopAccesses, members: Sequence[Access]) -> list[Apart] | None:
    """The tests under which nothing else in the loop can see the pending terms."""
    guards = []
    for other in trips.accesses:
        if commute(members[0], other):
            continue
        if trips.sharing(members[0], other) is Sharing.MAYBE and (test := apart(members[0], other)):
            guards.append(test)
        elif any(trips.may_meet(each, other, same) for each in members for same in (True, False)):
            return None
    return guards


class _Gatherer(Rewriter):
    def __init__(self, plans: Mapping[Op, _Plan]) -> None:
        super().__init__()
        self.plans = plans
        every = (stencil for plan in plans.values() for stencil in plan.stencils)
        self.gathered = {op for stencil in every for terms in stencil.terms for op in terms}

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op in self.gathered:
            return None
        if (plan := self.plans.get(op)) is None:
            return self.copy(op)
        b = self.b
        tests = [b.emit(ops.NE, *self.each(pair)) for pair in plan.rows]
        return b.if_else(
            b.all([emit_test(self, op, dict.fromkeys(plan.arrays)), *tests]),
            partial(self._gather, op, plan),
            partial(self.plain().restate, op, FALSE, fallback=True),
        )

    def _gather(self, loop: Op, plan: _Plan) -> Sequence[Value]:
        stencils, info = plan.stencils, replace(loop.attr, independent=plan.independent)
        count, _, *initial = self.each(loop.args)
        kept = len(initial)
        for stencil in stencils:
            initial += [identity("add", stencil.leader.args[1].type)] * (len(stencil.terms) - 1)

        def body(trip: Value, *carried: Value) -> list[Value]:
            following = self.inline(loop.regions[0], [trip, *carried[:kept]])
            for stencil, pending in zip(stencils, _deal(stencils, carried[kept:]), strict=True):
                following += self._advance(stencil, pending)
            return following

        results = self.b.for_loop(count, initial, body, info=info)
        for stencil, pending in zip(stencils, _deal(stencils, results[kept:]), strict=True):
            for ahead, value in enumerate(pending, start=1):
                self._flush(loop, stencil, ahead, value)
        return results[:kept]

    def _advance(self, stencil: Stencil, pending: Sequence[Value]) -> list[Value]:
        """Finish this trip's element, and give what is pending for those after it."""
        self.b.at = stencil.leader.at
        totals = [
            reduce(self.b.add, [*pending[k : k + 1], *(self[op.args[1]] for op in terms)])
            for k, terms in enumerate(stencil.terms)
        ]
        memory, _, *indices = self.each(stencil.leader.args)
        self.b.emit_all(ops.ACCUMULATE, memory, totals[0], *indices, attr=stencil.leader.attr)
        return totals[1:]

    def _flush(self, loop: Op, stencil: Stencil, ahead: int, value: Value) -> None:
        b, count, trip = self.b, self[loop.args[0]], loop.regions[0].params[0]

        def flush() -> None:
            last = {trip: b.sub(count, 1)}
            indices = [replay(self, i, trip.depth, last) for i in ops.indices(stencil.leader)]
            indices[stencil.axis] = b.add(indices[stencil.axis], stencil.direction * ahead)
            memory = self[stencil.leader.args[0]]
            b.emit_all(ops.ACCUMULATE, memory, value, *indices, attr=stencil.leader.attr)

        # A short loop may never have reached this element, which another thread may then own.
        gap = next(k for k, terms in enumerate(stencil.terms[ahead:]) if terms)
        b.if_else(b.emit(ops.LT, gap, count), flush)


def _deal(stencils: Sequence[Stencil], values: Sequence[Value]) -> list[list[Value]]:
    """The pending values of each stencil."""
    remaining = iter(values)
    return [[next(remaining) for _ in stencil.terms[1:]] for stencil in stencils]
