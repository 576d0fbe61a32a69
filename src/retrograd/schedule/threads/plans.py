"""Chooses how a threaded loop keeps its accumulations from colliding.

Note [Accumulations]. The trips of a threaded loop conflict at most through accumulations with
one operator, so loads and stores need no proof here. For each array, the cheapest that is legal:

1. Plain, when no two trips can meet.
2. Phases, when trips meet only within `halo` of each other. Chunks are at least that long, and
   the even ones run before the odd ones, so no two chunks that run together can meet.
3. Private copies, one for each chunk, merged in chunk order. That postpones the accumulations,
   so no load or store of the same trip may touch their elements.
4. Atomics.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from retrograd.analysis.dependence.accesses import Access
from retrograd.analysis.dependence.loops import Dependence, LoopAccesses, Sharing, commute
from retrograd.analysis.integers.bridge import Place
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Value
from retrograd.ir.types import Type
from retrograd.races.carried import may_reorder, merge_operators
from retrograd.races.guards import RuntimeGuard, apart, not_negative
from retrograd.races.messages import ROUNDED_IN_ORDER

WIDEST_HALO = 64


@dataclass(frozen=True, slots=True)
class Private:
    """Accumulations into private copies. Axes with one index throughout are not copied."""

    place: Place
    type: Type  # under which the ops see it
    operator: str
    ops: tuple[Op, ...]
    fixed: dict[int, Value]


@dataclass(slots=True)
class ThreadPlan:
    operators: list[str]  # that merge the carried values
    guards: dict[RuntimeGuard, None] = field(default_factory=dict)
    halo: int = 0
    private: list[Private] = field(default_factory=list)
    atomic: set[Op] = field(default_factory=set)

    def describe(self) -> list[str]:
        ways = {
            "stencil accumulations run in two phases": self.halo,
            "accumulations go to private copies": self.private,
            "accumulations are atomic": self.atomic,
        }
        return [way for way, used in ways.items() if used]


@dataclass(slots=True)
class _Collision:
    """The accumulations into one memory that can meet another trip's."""

    accesses: dict[Access, None] = field(default_factory=dict)
    halo: int | None = 0  # None if they are not a stencil
    sign_guards: list[RuntimeGuard] = field(default_factory=list)  # on which the halo rests
    named: bool = True  # False if they can also meet memory under another name


def plan_loop(dependence: Dependence, loop: Op) -> ThreadPlan | str:
    """A plan, or why the loop must stay serial."""
    operators = merge_operators(loop)
    if isinstance(operators, str):
        return operators
    plan, trips = ThreadPlan(operators), dependence.trips(loop)
    if any(_may_be_missing(trips, access) for access in trips.accesses):
        return "it uses a small array or a dataclass that may be unassigned"
    collisions = _collisions(trips, plan)
    if not all(
        may_reorder(op) for collision in collisions for a in collision.accesses for op in a.ops
    ):
        return ROUNDED_IN_ORDER
    for collision in collisions:
        accesses = list(collision.accesses)
        if collision.halo is not None:
            plan.halo = max(plan.halo, collision.halo)
            plan.guards |= dict.fromkeys(collision.sign_guards)
        elif collision.named and (guards := _may_postpone(trips, accesses)) is not None:
            plan.private.append(_private(trips, accesses))
            plan.guards |= dict.fromkeys(guards)
        else:
            plan.atomic.update(op for access in accesses for op in access.ops)
    return plan


def _may_be_missing(trips: LoopAccesses, access: Access) -> bool:
    """Whether a plan could reach for this memory outside the loop, and find it null."""
    if access.place is None or not (access.accumulates or access.place.fields):
        return False
    return any(map(trips.aliases.may_be_missing, (access.place.root, access.op.args[0])))


def _collisions(trips: LoopAccesses, plan: ThreadPlan) -> list[_Collision]:
    collisions: dict[Hashable, _Collision] = {}

    def join(access: Access) -> _Collision:
        collision = collisions.setdefault((access.place, access.field, access.kind), _Collision())
        collision.accesses[access] = None
        return collision

    def is_scattered(access: Access) -> bool:
        collision = collisions.get((access.place, access.field, access.kind))
        return collision is not None and collision.halo is None and access in collision.accesses

    shared = [a for a in trips.accesses if a.accumulates and not _is_taped(trips, a)]
    for a, b in trips.candidate_pairs(shared):
        if not commute(a, b):
            continue
        if trips.sharing(a, b) is Sharing.MAYBE:
            if guard := apart(a, b):
                plan.guards[guard] = None
            else:
                for collision in (join(a), join(b)):
                    collision.halo, collision.named = None, False
            continue
        if is_scattered(a) and is_scattered(b):
            continue
        distances, sign_guards = trips.distances(a, b), []
        if distances is None:
            if not trips.may_meet(a, b):
                continue
            distances, sign_guards = trips.distances(a, b, guarded=True), not_negative(trips, a, b)
        if distances is not None and distances <= {0}:
            plan.guards |= dict.fromkeys(sign_guards)
            continue
        join(a)
        collision = join(b)
        reach = max(map(abs, distances)) if distances else WIDEST_HALO + 1
        collision.halo = (
            None if collision.halo is None or reach > WIDEST_HALO else max(collision.halo, reach)
        )
        collision.sign_guards += sign_guards
    return list(collisions.values())


def _is_taped(trips: LoopAccesses, access: Access) -> bool:
    """Whether it is memory that one forward trip made, and that its reverse finds on the tape."""
    if access.place is not None:
        return False
    for site in access.sites:
        if site.op is None or site.op.code is not ops.ALLOC:
            return False
        if trips.loop.attr.identity not in site.op.attr.local_to:
            return False
    op = access.location.reference.op
    while op is not None and (op.code is ops.LOAD or op.code in ops.VIEWS):
        if op.code is ops.LOAD and access.location.frame is trips.frame:
            symbols = map(trips.frame.symbol, ops.indices(op))
            if any(trips.trip in index.terms for index in symbols):
                return True
        op = op.args[0].op
    return False


def _may_postpone(trips: LoopAccesses, accesses: Sequence[Access]) -> list[RuntimeGuard] | None:
    """The guards under which nothing in their own trip sees these accumulations."""
    if not all(access.direct for access in accesses):
        return None
    guards: list[RuntimeGuard] = []
    for other in trips.accesses:
        if commute(accesses[0], other):
            continue
        if trips.sharing(accesses[0], other) is Sharing.MAYBE:
            if (guard := apart(accesses[0], other)) is None:
                return None
            guards.append(guard)
        elif any(trips.may_meet(access, other, same_trip=True) for access in accesses):
            return None
    return guards


def _private(trips: LoopAccesses, accesses: Sequence[Access]) -> Private:
    first = accesses[0]
    assert first.place is not None
    updates = tuple(op for access in accesses for op in access.ops)
    axes = enumerate(zip(*map(ops.indices, updates), strict=True))
    fixed = {
        axis: at[0] for axis, at in axes if len(set(at)) == 1 and is_outside(at[0], trips.loop)
    }
    return Private(first.place, first.op.args[0].type, first.kind, updates, fixed)
