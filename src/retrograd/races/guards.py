"""What a proof may assume, because it can be tested at run time just before the loop."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from retrograd.analysis.dependence.accesses import Access
from retrograd.analysis.dependence.loops import LoopAccesses
from retrograd.analysis.integers.bridge import Place
from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, Op, Value, const, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Record


@dataclass(frozen=True, slots=True)
class Apart:
    """Two arrays share no memory."""

    first: Place
    second: Place


@dataclass(frozen=True, slots=True)
class NotNegative:
    """An index that moves steadily with the trip never wraps around."""

    index: Value


RuntimeGuard: TypeAlias = Apart | NotNegative


def apart(a: Access, b: Access) -> Apart | None:
    """The guard that two names are different arrays, if that can be tested."""
    return Apart(a.place, b.place) if a.place and b.place and a.field is None else None


def not_negative(trips: LoopAccesses, *accesses: Access) -> list[NotNegative]:
    return [NotNegative(index) for each in accesses for index in trips.wrapped(each).values()]


def emit_test(r: Rewriter, loop: Op, guards: Iterable[RuntimeGuard]) -> Value:
    """Whether they all hold. `r` is about to rewrite `loop`."""
    b, trip = r.b, loop.regions[0].params[0]
    holds: Value = TRUE
    for guard in guards:
        if isinstance(guard, Apart):
            arrays = fetch(r, loop, guard.first), fetch(r, loop, guard.second)
            holds = b.emit(ops.AND, holds, b.emit(ops.NOT, b.emit(ops.OVERLAPS, *arrays)))
            continue
        for end in (const(0), b.sub(r[loop.args[0]], 1)):
            index = replay(r, guard.index, trip.depth, {trip: end})
            holds = b.emit(ops.AND, holds, b.emit(ops.LE, 0, index))
    return holds


def fetch(r: Rewriter, loop: Op, place: Place) -> Value:
    """The memory of a place, ahead of the loop. A loop with no trips must not load fields."""
    if not place.fields:
        return r[place.root]

    def load() -> list[Value]:
        reference = r[place.root]
        for record, field in place.fields:
            reference = r.b.load(r.b.coerce(reference, record), [field])
        return [reference]

    record, field = place.fields[-1]
    assert isinstance(record, Record)
    runs = r.b.emit(ops.LT, 0, r[loop.args[0]])
    return r.b.if_else(runs, load, lambda: [zero(record.fields[field])])[0]


def replay(r: Rewriter, value: Value, depth: int, given: Mapping[Value, Value]) -> Value:
    """Compute a value of a loop outside it. It must follow from `given`; see `follows_from`."""
    known = dict(given)

    def compute(old: Value) -> Value:
        if old.depth < depth:
            return r[old]
        if old not in known:
            assert old.op is not None
            known[old] = r.b.emit(old.op.code, *map(compute, old.op.args), attr=old.op.attr)
        return known[old]

    return compute(value)
