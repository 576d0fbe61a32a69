"""Decides, as data, how the reverse sweep gets each primal value that it asks for.

A value is recomputed from others, reloaded from memory that is unchanged or from a snapshot, or
kept from the forward sweep. The choice is a minimum cut weighted by trip counts. Whatever is not
known to be recomputable is kept.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from retrograd.analysis.aliases import base
from retrograd.analysis.emitted_bounds import TYPICAL_TRIPS, estimated_trips
from retrograd.autodiff.reverse.adjoints import Draft
from retrograd.autodiff.reverse.checkpoints.state import State, state_of
from retrograd.autodiff.reverse.mincut import UNCUTTABLE, sink_side
from retrograd.autodiff.reverse.primal import Primal
from retrograd.autodiff.reverse.renewals import Renewal
from retrograd.autodiff.reverse.replay import Replay, parallel_replay
from retrograd.autodiff.reverse.snapshots import Snapshot, Snapshots
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Region, Value
from retrograd.ir.types import is_float, is_reference

# Costs for one execution. Memory comes first, except in a replay, whose tape stays in the cache.
KEEP_SCALAR = 10_000
KEEP_REFERENCE = 12 * KEEP_SCALAR
ALLOCATE = 20 * KEEP_SCALAR
RECOMPUTE = 1
_COST_IN_REPLAY = {ops.DIV: KEEP_SCALAR // 2, ops.SQRT: KEEP_SCALAR * 3 // 4}
_CHEAP = {ops.ADD, ops.SUB, ops.MUL, ops.FMA, ops.NEG, ops.ABS, ops.SELECT, ops.CONVERT}
_CHEAP |= {ops.MIN, ops.MAX, ops.SCALE, ops.ABSORB, ops.FLOOR, ops.STOP_GRADIENT}
REPLAY_MUST_SAVE = 1.5  # times the tape that it needs itself

Node: TypeAlias = Value | Snapshot


@dataclass
class SupplyPlan:
    used: set[Op]  # the draft's ops that are not dead
    replays: dict[Op, Replay]  # by loop
    states: dict[Op, State]  # of the checkpointed loops, by wrapper
    kept: dict[Value, Region] = field(default_factory=dict)  # with the region that defines each
    recomputed: set[Op] = field(default_factory=set)
    snapshots: dict[Op, list[Snapshot]] = field(default_factory=dict)  # by the loop that follows
    served: dict[Op, Snapshot] = field(default_factory=dict)  # by load
    rotated: dict[Op, list[ops.Carried]] = field(default_factory=dict)  # by loop
    renewed: dict[Op, list[Renewal]] = field(default_factory=dict)  # by loop


def plan_supply(primal: Primal, draft: Draft, split: bool) -> SupplyPlan:
    """Plan how each primal value is supplied.

    With `split`, the two sweeps are separate functions, so nothing is free.
    """
    used: set[Op] = set()
    wanted: dict[Value, None] = {}
    _find_used(draft.body, used, wanted)
    frames = set(draft.frames.values())
    asked = [value for value in wanted if value in frames or value in primal.nesting.home]
    wrappers = filter(ops.is_segmented, draft.mirrors[draft.body].walk())
    states = {op: state for op in wrappers if (state := state_of(primal, op))}
    replays = {op: state.replay for op, state in states.items()}
    first = _Planner(primal, draft, split, SupplyPlan(used, replays, states), asked)
    if worthwhile := first.worthwhile_replays():
        plan = SupplyPlan(used, {**replays, **worthwhile}, states)
        return _Planner(primal, draft, split, plan, asked).plan
    return first.plan


def scope_loops(primal: Primal, plan: SupplyPlan, region: Region) -> list[Op]:
    """The loops around a region, innermost first, whose trips share one tape."""
    loops = primal.nesting.loops(region)
    return loops[: next((k for k, loop in enumerate(loops) if loop in plan.replays), None)]


def in_parallel_replay(primal: Primal, plan: SupplyPlan, region: Region) -> bool:
    replayed = (loop for loop in primal.nesting.loops(region) if loop in plan.replays)
    return not ops.is_segmented(nearest) if (nearest := next(replayed, None)) else False


def _find_used(region: Region, used: set[Op], wanted: dict[Value, None]) -> None:
    wanted.update(dict.fromkeys(region.yields))
    for op in reversed(region.ops):
        if op.code.effect not in (Effect.NONE, Effect.READ) or op.result in wanted:
            used.add(op)
            wanted.update(dict.fromkeys(op.args))
            for inner in op.regions:
                _find_used(inner, used, wanted)


def _scratch_cost(node: Node) -> int:
    """What it costs that keeping a reference keeps a trip's own array alive."""
    if isinstance(node, Snapshot) or node.op is None or node.op.code is not ops.ALLOC:
        return 0
    extents = (n.value if isinstance(n, Const) else TYPICAL_TRIPS for n in node.op.args)
    return ALLOCATE + KEEP_SCALAR * math.prod(extents) if node.op.args else 0


class _Planner:
    """Fills in a plan whose replays are already chosen."""

    def __init__(
        self, primal: Primal, draft: Draft, split: bool, plan: SupplyPlan, asked: list[Value]
    ) -> None:
        self.primal = primal
        self.split = split
        self.plan = plan
        self.homes = {frame: primal.nesting.home[call] for call, frame in draft.frames.items()}
        self.offers: dict[Op, Snapshot] = {}
        self.snapshots = Snapshots(primal)
        self.frequencies: dict[Region, int] = {}
        self.adopted: list[Node] = []

        wanted: list[Node] = [*asked]
        for loop, replay in plan.replays.items():
            wanted += loop.regions[0].free_values()
            wanted += replay.private.values()
        for wrapper, state in plan.states.items():
            wanted += state.needs()
            plan.kept.update(dict.fromkeys(state.summary, primal.nesting.home[wrapper]))
        recipes = self.recipes(wanted)
        needed = sink_side(self.edges(wanted, recipes), "forward", "reverse")
        for node in recipes:
            if node in needed:
                self.adopt(node, recomputed=(node, "made") in needed)

    def home(self, node: Node) -> Region:
        if isinstance(node, Snapshot):
            return self.primal.nesting.home[node.ranges.loop]
        return self.homes.get(node) or self.primal.nesting.home[node]

    def worthwhile_replays(self) -> dict[Op, Replay]:
        """The outermost parallel loops whose inner loops and branches tape more than their
        inputs would take."""
        nesting = self.primal.nesting
        taped: Counter[Op] = Counter()
        nested: set[Op] = set()
        summing: set[Op] = (
            set()
        )  # a replay would run an inner loop again for the sake of one number
        for node in self.adopted:
            if isinstance(node, Value) and node.op and node.op.code in ops.LOOPS:
                summing.update(nesting.loops(self.home(node))[:1])
            for loop in scope_loops(self.primal, self.plan, self.home(node)):
                taped[loop] += self.costs(node)[0]
                if self.home(node) is not loop.regions[0]:
                    nested.add(loop)
                if scratch := _scratch_cost(node):
                    taped[loop] += scratch * self.frequencies[self.home(node)]
                    nested.add(loop)
        for wrapper in self.plan.states:
            nested.update(around := nesting.loops(nesting.home[wrapper]))
            taped.update(dict.fromkeys(around, UNCUTTABLE))
        chosen: dict[Op, Replay] = {}
        for loop in sorted(taped, key=lambda loop: loop.regions[0].params[0].depth):
            irregular = any(op.regions for op in loop.regions[0].ops)
            if not irregular or not chosen.keys().isdisjoint(nesting.enclosing(nesting.home[loop])):
                continue
            if self.is_replayed_further_in(loop):
                continue
            if (replay := parallel_replay(self.primal, loop, self.snapshots)) is not None:
                inputs = sum(self.costs(snapshot)[0] for snapshot in replay.private.values())
                is_large = loop in nested or (inputs and loop not in summing)
                saves = is_large and taped[loop] > int(REPLAY_MUST_SAVE * inputs)
                if saves or loop.attr.role == "blocks":  # whose shared memory no tape can keep
                    chosen[loop] = replay
        return chosen

    def is_replayed_further_in(self, loop: Op) -> bool:
        """A nest that shares a grid keeps a thread for each of its innermost trips that way."""
        inner = loop
        while inner.code is ops.FOR and inner.attr.spans_inner:
            if not (loops := [op for op in inner.regions[0].ops if op.code is ops.FOR]):
                break
            inner = loops[-1]
        replay = None if inner is loop else parallel_replay(self.primal, inner, self.snapshots)
        return replay is not None and not replay.private

    def recipes(self, wanted: list[Node]) -> dict[Node, list[Node] | None]:
        """What each value that may be needed can be recomputed from; None if it cannot be."""
        recipes: dict[Node, list[Node] | None] = {}
        pending = list(wanted)
        while pending:
            if (node := pending.pop()) not in recipes and not self.is_given(node):
                recipes[node] = recipe = self.recipe(node) if isinstance(node, Value) else None
                pending += recipe or ()
        return recipes

    def is_given(self, node: Node) -> bool:
        """Constants and trip counters cost nothing."""
        if isinstance(node, Snapshot | Const):
            return isinstance(node, Const)
        region = self.home(node)
        return region in self.primal.nesting.owner and region.params[:1] == (node,)

    def recipe(self, value: Value) -> list[Node] | None:
        op = value.op
        if renewal := self.primal.renewals.get(value):
            return [renewal.carried.initial, renewal.carried.result, *renewal.shape]
        if op is None:
            return [each.result for each in self.cycle(value)] or None
        if op.code.effect is Effect.NONE or value in self.primal.deferred:
            return list(op.args)
        if op.code is ops.IF and self.only_reads(op):
            return [*op.args, *(free for arm in op.regions for free in arm.free_values())]
        if op.code is not ops.LOAD:
            return None
        if self.primal.overwrites.is_unchanged(op):
            return list(op.args)
        if snapshot := self.offer(op):
            self.offers[op] = snapshot
            return [snapshot, *op.args[1:]]
        return None

    def only_reads(self, branch: Op) -> bool:
        """Whether it is flat, and gives scalars from unchanged memory, as a hoisted load does."""
        inner = (op for arm in branch.regions for op in arm.ops)
        unchanged = self.primal.overwrites.is_unchanged
        return not any(is_reference(result.type) for result in branch.results) and all(
            op.code.effect is Effect.NONE or (op.code is ops.LOAD and unchanged(op)) for op in inner
        )

    def offer(self, load: Op) -> Snapshot | None:
        region = self.primal.nesting.home[load]
        for loop in self.primal.nesting.loops(region):
            replay = self.plan.replays.get(loop)
            if replay and (private := replay.private.get(load.args[0])):
                return private if all(op.code is ops.LOAD for op in private.accesses) else None
        return self.snapshots.offer(load, scope_loops(self.primal, self.plan, region))

    def cycle(self, param: Value) -> list[ops.Carried]:
        """The reverse loop undoes a trade of places, which needs no tape and keeps the names
        distinct."""
        loop = self.primal.nesting.owner.get(self.home(param))
        return [] if loop is None or param in self.homes else ops.cycle(ops.carried(loop), param)

    def edges(
        self, wanted: list[Node], recipes: dict[Node, list[Node] | None]
    ) -> Iterator[tuple[Hashable, Hashable, int]]:
        """Cutting `made -> node` keeps the node; cutting `forward -> made` recomputes it."""
        for node, recipe in recipes.items():
            made = (node, "made")
            keep, recompute = self.costs(node)
            yield made, node, keep
            yield "forward", made, UNCUTTABLE if recipe is None else recompute
            for source in recipe or ():
                if source in recipes:
                    yield source, made, UNCUTTABLE
        for node in wanted:
            if node in recipes:
                yield node, "reverse", UNCUTTABLE

    def costs(self, node: Node) -> tuple[int, int]:
        """Of keeping it, and of recomputing it."""
        region = self.home(node)
        if region not in self.frequencies:
            loops = self.primal.nesting.loops(region)
            self.frequencies[region] = math.prod(map(estimated_trips, loops))
        frequency = self.frequencies[region]
        if isinstance(node, Snapshot):
            return (ALLOCATE + KEEP_SCALAR * node.estimated_size()) * frequency, 0
        keep = KEEP_REFERENCE if is_reference(node.type) else KEEP_SCALAR
        owner = self.primal.nesting.owner.get(region)
        if node in self.primal.deferred or base(node) in self.primal.renewals:
            keep = UNCUTTABLE
        elif owner in self.plan.replays or (owner is None and not self.split):
            keep = 0
        recompute, op = RECOMPUTE, node.op
        costly = op and op.code.elementwise and is_float(node.type) and op.code not in _CHEAP
        if op and costly and in_parallel_replay(self.primal, self.plan, region):
            recompute = _COST_IN_REPLAY.get(op.code, 5 * KEEP_SCALAR)
        return keep * frequency, recompute * frequency

    def adopt(self, node: Node, recomputed: bool) -> None:
        plan, region = self.plan, self.home(node)
        if isinstance(node, Snapshot):
            plan.kept.update(dict.fromkeys(node.stand_ins, region))
            plan.snapshots.setdefault(node.ranges.loop, []).append(node)
            self.adopted.append(node)
        elif not recomputed:
            plan.kept[node] = region
            self.adopted.append(node)
        elif renewal := self.primal.renewals.get(node):
            renewed = plan.renewed.setdefault(renewal.loop, [])
            renewed += [renewal] * (renewal not in renewed)
        elif node.op is None:
            rotated = plan.rotated.setdefault(self.primal.nesting.owner[region], [])
            rotated += [each for each in self.cycle(node) if each not in rotated]
        else:
            plan.recomputed.add(node.op)
            if node.op in self.offers:
                plan.served[node.op] = self.offers[node.op]
