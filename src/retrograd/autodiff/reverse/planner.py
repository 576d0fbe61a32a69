"""Decides, as data, how the reverse sweep gets each primal value that it asks for.

A value is recomputed from others, reloaded from memory that is unchanged or from a snapshot, or
kept from the forward sweep. The choice is a minimum cut weighted by trip counts. Whatever is not
known to be recomputable is kept.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from retrograd.analysis.ranges import estimated_trips
from retrograd.autodiff.reverse.mincut import UNCUTTABLE, sink_side
from retrograd.autodiff.reverse.primal import Primal
from retrograd.autodiff.reverse.replay import can_replay
from retrograd.autodiff.reverse.snapshots import Snapshot, Snapshots
from retrograd.autodiff.reverse.sweep import Draft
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


@dataclass
class Plan:
    used: set[Op]  # the draft's ops that are not dead
    replayed: set[Op] = field(default_factory=set)  # loops
    kept: dict[Value, Region] = field(default_factory=dict)  # with the region that defines each
    recomputed: set[Op] = field(default_factory=set)
    snapshots: dict[Op, Snapshot] = field(default_factory=dict)  # by the load that each serves
    rotated: dict[Op, list[ops.Carried]] = field(default_factory=dict)  # by loop


def plan_supply(primal: Primal, draft: Draft, split: bool) -> Plan:
    """With `split`, the two sweeps are separate functions, so nothing is free."""
    return _Planner(primal, draft, split).run()


def scope_loops(primal: Primal, plan: Plan, region: Region) -> list[Op]:
    """The loops around a region, innermost first, whose trips share one tape."""
    loops = primal.nesting.loops(region)
    return loops[: next((k for k, loop in enumerate(loops) if loop in plan.replayed), None)]


class _Planner:
    def __init__(self, primal: Primal, draft: Draft, split: bool) -> None:
        self.primal = primal
        self.draft = draft
        self.split = split
        self.plan = Plan(used=set())
        self.homes = {frame: primal.nesting.home[call] for call, frame in draft.frames.items()}
        self.offers: dict[Op, Snapshot] = {}
        self.snapshots = Snapshots(primal)
        self.frequencies: dict[Region, int] = {}

    def home(self, value: Value) -> Region:
        return self.homes.get(value) or self.primal.nesting.home[value]

    def run(self) -> Plan:
        wanted: dict[Value, None] = {}
        self.find_used(self.draft.body, wanted)
        asked = [v for v in wanted if v in self.homes or v in self.primal.nesting.home]
        self.choose_replays(asked)
        for loop in sorted(self.plan.replayed, key=lambda loop: loop.at):
            asked += loop.regions[0].free_values()
        recipes = self.recipes(asked, offer_snapshots=True)
        needed = sink_side(self.edges(asked, recipes), "forward", "reverse")
        for node in recipes:
            if node in needed:
                self.adopt(node, recomputed=(node, "made") in needed)
        for snapshot in self.plan.snapshots.values():
            snapshot.loads = [load for load in snapshot.loads if load in self.plan.snapshots]
        return self.plan

    def find_used(self, region: Region, wanted: dict[Value, None]) -> None:
        wanted.update(dict.fromkeys(region.yields))
        for op in reversed(region.ops):
            if op.code.effect not in (Effect.NONE, Effect.READ) or op.result in wanted:
                self.plan.used.add(op)
                wanted.update(dict.fromkeys(op.args))
                for inner in op.regions:
                    self.find_used(inner, wanted)

    def choose_replays(self, asked: list[Value]) -> None:
        """Replay the outermost parallel loop around each inner loop that would need a tape."""
        allowed: dict[Op, bool] = {}
        for node, recipe in self.recipes(asked, offer_snapshots=False).items():
            if recipe is None and isinstance(node, Value):
                for loop in reversed(self.primal.nesting.loops(self.home(node))[1:]):
                    if loop not in allowed:
                        allowed[loop] = can_replay(self.primal, loop)
                    if allowed[loop]:
                        self.plan.replayed.add(loop)
                        break

    def recipes(
        self, asked: list[Value], offer_snapshots: bool
    ) -> dict[Value | Snapshot, list[Value | Snapshot] | None]:
        """For all that may be needed, what it can be recomputed from; None if it cannot be."""
        recipes: dict[Value | Snapshot, list[Value | Snapshot] | None] = {}
        pending: list[Value | Snapshot] = list(asked)
        while pending:
            if (node := pending.pop()) not in recipes and not self.is_given(node):
                recipe = self.recipe(node, offer_snapshots) if isinstance(node, Value) else None
                recipes[node] = recipe
                pending += recipe or ()
        return recipes

    def is_given(self, node: Value | Snapshot) -> bool:
        """Constants and trip counters cost nothing."""
        if not isinstance(node, Value) or isinstance(node, Const):
            return isinstance(node, Const)
        region = self.home(node)
        return region in self.primal.nesting.owner and region.params[:1] == (node,)

    def recipe(self, value: Value, offer_snapshots: bool) -> list[Value | Snapshot] | None:
        op = value.op
        if op is None:
            return [each.result for each in self.cycle(value)] or None
        if op.code.effect is Effect.NONE or value in self.primal.deferred:
            return list(op.args)
        if op.code is not ops.LOAD:
            return None
        if self.primal.overwrites.is_unchanged(op):
            return list(op.args)
        loops = scope_loops(self.primal, self.plan, self.home(value))
        if offer_snapshots and (snapshot := self.snapshots.offer(op, loops)):
            self.offers[op] = snapshot
            return [snapshot, *op.args[1:]]
        return None

    def cycle(self, param: Value) -> list[ops.Carried]:
        """The carried values that this one only trades places with, as swapped buffers do.

        The reverse loop undoes the trade, which needs no tape and keeps the names distinct.
        """
        loop = self.primal.nesting.owner.get(self.home(param))
        if loop is None or param in self.homes:
            return []
        by_param = {each.param: each for each in ops.carried(loop)}
        cycle = [by_param[param]]
        while (each := by_param.get(cycle[-1].next)) is not None and each not in cycle:
            cycle.append(each)
        return cycle if each is cycle[0] else []

    def edges(
        self, asked: list[Value], recipes: dict[Value | Snapshot, list[Value | Snapshot] | None]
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
        for value in asked:
            if value in recipes:
                yield value, "reverse", UNCUTTABLE

    def costs(self, node: Value | Snapshot) -> tuple[int, int]:
        nesting = self.primal.nesting
        if isinstance(node, Snapshot):
            size = ALLOCATE + KEEP_SCALAR * node.estimated_size()
            return size * self.frequency(nesting.home[node.ranges.loop]), 0
        region = self.home(node)
        keep = KEEP_REFERENCE if is_reference(node.type) else KEEP_SCALAR
        owner = nesting.owner.get(region)
        if node in self.primal.deferred:
            keep = UNCUTTABLE
        elif owner in self.plan.replayed or (owner is None and not self.split):
            keep = 0
        recompute = RECOMPUTE
        op = node.op
        costly = op and op.code.elementwise and is_float(node.type) and op.code not in _CHEAP
        if op and costly and not self.plan.replayed.isdisjoint(nesting.enclosing(region)):
            recompute = _COST_IN_REPLAY.get(op.code, 5 * KEEP_SCALAR)
        return keep * self.frequency(region), recompute * self.frequency(region)

    def frequency(self, region: Region) -> int:
        if region not in self.frequencies:
            loops = self.primal.nesting.loops(region)
            self.frequencies[region] = math.prod(map(estimated_trips, loops))
        return self.frequencies[region]

    def adopt(self, node: Value | Snapshot, recomputed: bool) -> None:
        plan, nesting = self.plan, self.primal.nesting
        if isinstance(node, Snapshot):
            plan.kept.update(
                dict.fromkeys((node.copy, *node.corner), nesting.home[node.ranges.loop])
            )
        elif not recomputed:
            plan.kept[node] = self.home(node)
        elif node.op is None:
            rotated = plan.rotated.setdefault(nesting.owner[self.home(node)], [])
            rotated += [each for each in self.cycle(node) if each not in rotated]
        else:
            plan.recomputed.add(node.op)
            if node.op in self.offers:
                plan.snapshots[node.op] = self.offers[node.op]
