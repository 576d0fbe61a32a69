"""Running part of the primal again in the reverse sweep, with a tape for that part alone.

A parallel loop is replayed a trip at a time, so its tape stays small and in the cache. A
checkpointed loop is replayed a segment at a time.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from retrograd.analysis.aliases import base
from retrograd.analysis.nesting import is_outside
from retrograd.analysis.reductions import reductions
from retrograd.autodiff.reverse.primal import Primal
from retrograd.autodiff.reverse.snapshots import Snapshot, Snapshots
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Effect, Op, Value
from retrograd.ir.types import is_reference


@dataclass(frozen=True)
class Replay:
    omitted: frozenset[Op] = frozenset()  # done by the first run, and not to be done again
    pinned: frozenset[Op] = frozenset()  # sums kept in source order, so that all runs agree
    private: dict[Value, Snapshot] = field(default_factory=dict)  # arrays replayed on a copy


def replay_of(loop: Op, omitted: set[Op], private: dict[Value, Snapshot]) -> Replay:
    """Checks have passed already. Sums that only leave the loop may still be reordered."""
    body = list(loop.regions[0].walk())
    totals = {update for found in reductions(loop).values() for update in found.updates}
    sums = {op for op in body if op.attr is ops.Rounding.REORDER or op.code is ops.ACCUMULATE}
    checks = {op for op in body if op.code.effect is Effect.REPORT or op.code is ops.PERFORM}
    return Replay(frozenset(omitted | checks), frozenset(sums - totals - omitted), private)


def parallel_replay(primal: Primal, loop: Op, snapshots: Snapshots) -> Replay | None:
    """How each trip can see the same inputs again, and leave shared memory alone; if it can.

    Trips do not read each other's writes, so a copy from before the loop serves them all.
    """
    if loop.code is not ops.FOR or loop.args[1] is FALSE:
        return None
    if sum(found.operator == "add" for found in reductions(loop).values()) < len(loop.results):
        return None
    aliases, body = primal.aliases, loop.regions[0]
    shared = aliases.reachable(body.free_values())
    touching = [
        op
        for op in body.walk()
        if not op.regions and (aliases.read(op) | aliases.written(op)) & shared
    ]
    changed = [op for op in touching if aliases.read(op) and not primal.overwrites.is_unchanged(op)]
    if any(op.code is not ops.LOAD or not is_outside(op.args[0], loop) for op in changed):
        return None
    copied = dict.fromkeys(load.args[0] for load in changed)
    accesses: dict[Value, list[Op]] = defaultdict(list)
    omitted = set()
    for op in touching:
        if not op.code.is_call and op.args[0] in copied:
            accesses[op.args[0]].append(op)
        elif is_outward_write(op, loop):
            omitted.add(op)
        elif aliases.written(op) & shared:
            return None
    writes = [op for op in touching if op.code.effect is Effect.WRITE]
    private = {}
    for array in copied:
        aliased = any(
            w.args[0] is not array and aliases.may_alias(w.args[0], array) for w in writes
        )
        snapshot = snapshots.covering(accesses[array], loop, at_any_cost=loop.attr.role == "blocks")
        if aliased or snapshot is None:
            return None
        private[array] = snapshot
    return replay_of(loop, omitted, private)


def is_outward_write(op: Op, loop: Op) -> bool:
    """Whether the op writes a scalar to memory that is named outside the loop."""
    writes_scalar = op.code.effect is Effect.WRITE and not is_reference(op.args[1].type)
    return writes_scalar and is_outside(base(op.args[0]), loop)
