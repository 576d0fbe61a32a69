"""Runs the trips of a loop in groups, each trip in a lane of the processor's vectors.

    for p in prange(n):                  for first in range(0, n, 8):
        v = start[p]                         v = <start[first], ..., start[first + 7]>
        for t in range(steps):      ->       for t in range(steps):
            v = step(v)                          v = step(v)
        total += v                           totals += v

LLVM vectorises only innermost loops whose trips do not wait for each other. This takes any loop
whose trips commute, such as one over an ensemble, with whatever loops and branches it holds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.loops import Dependence
from retrograd.analysis.op_costs import GROUP
from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, Const, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import BOOL, Scalar
from retrograd.races.carried import identity, merge_operators
from retrograd.schedule.simd import costs
from retrograd.schedule.simd.independence import may_interleave, merges_in_any_order
from retrograd.schedule.simd.lanes import Lanes
from retrograd.schedule.simd.reruns import Rerun, needs_rerun, plan_rerun, raises
from retrograd.schedule.simd.variation import Variation
from retrograd.schedule.simd.widening import Widener

WORTHWHILE = 0.7  # of the time that LLVM's code would take
_CLEARLY = 0.8  # a share so much smaller is worth the shorter groups of an inner loop
_SMALL_LOSS = 2  # times; if a lone trip is no slower than this, the loop needs no scalar copy
MOST_OPS = 2500  # in a loop; its vector code takes about twice as long to compile
LEAST_WORK = 60.0  # of a trip, below which the group's own bookkeeping would show
LEAST_BESIDE_ROWS = 25.0  # the same, apart from loops that run lane by lane


@dataclass(frozen=True, slots=True)
class _Plan:
    variation: Variation
    share: float  # of the time that it would otherwise take
    rows: frozenset[Op]  # inner loops that run lane by lane, unless they turn out to be short
    rerun: Rerun | None = None


def run_in_lockstep(program: Program, arguments: int) -> Program:
    """The first so many `arguments` of the entry are those that a caller sees after an error."""
    planner = _Planner(program, arguments)
    for body in program.functions.values():
        planner.search(body)
    if not planner.plans:
        return program
    reruns: dict[str, Region] = {}
    program = program.map(_Grouper(planner.plans, reruns).function)
    return replace(program, functions={**program.functions, **reruns})


def may_run_in_lockstep(loop: Op, aliases: Aliases) -> bool:
    """A forecast for a threaded loop, whose chunks should then be whole groups."""
    return _if_it_pays(loop, aliases) is not None


class _Planner:
    def __init__(self, program: Program, arguments: int) -> None:
        self.aliases = Aliases(program)
        self.dependence = Dependence(program, self.aliases)
        self.visible = self.aliases.reachable(program.main.params[:arguments])
        self.plans: dict[Op, _Plan] = {}

    def search(self, region: Region) -> None:
        """The outermost loop that gains is taken, unless all its work gains more further in."""
        for op in region.ops:
            if op.code is ops.FOR and op.attr.fallback:
                continue
            if op.code is ops.FOR and (plan := self.plan(op)) and not self.is_bettered(plan):
                self.plans[op] = plan
            else:
                for inner in op.regions:
                    self.search(inner)

    def is_bettered(self, plan: _Plan) -> bool:
        inner = [op for op in plan.variation.body.ops if op.code in ops.LOOPS]
        rivals = (self.plan(op) if op.code is ops.FOR else None for op in inner)
        return bool(inner) and all(each and each.share < _CLEARLY * plan.share for each in rivals)

    def plan(self, loop: Op) -> _Plan | None:
        plan = _if_it_pays(loop, self.aliases)
        if plan is None or not self.is_legal(plan.variation):
            return None
        if not any(needs_rerun(plan.variation, op) for op in plan.variation.inside):
            return plan
        rerun = plan_rerun(plan.variation, self.aliases)
        return replace(plan, rerun=rerun) if rerun else None

    def is_legal(self, variation: Variation) -> bool:
        loop = variation.loop
        # An error would leave earlier trips unfinished.
        if any(map(raises, variation.inside)) and self.aliases.written(loop) & self.visible:
            return False
        return may_interleave(self.dependence, loop, variation.is_own)


def _if_it_pays(loop: Op, aliases: Aliases) -> _Plan | None:
    count, body = loop.args[0], loop.regions[0]
    if (isinstance(count, Const) and count.value < GROUP) or loop.attr.role:
        return None
    if any(not isinstance(each.type, Scalar) or each.type == BOOL for each in loop.results):
        return None
    if any(op.code.is_call for op in body.walk()) or sum(1 for _ in body.walk()) > MOST_OPS:
        return None
    if not merges_in_any_order(loop) or costs.suits_llvm(loop):
        return None
    if not (variation := Variation(loop, aliases)).possible:
        return None
    rows = costs.rows_of(variation)
    scalar = costs.scalar_cost(body, variation, rows)
    if scalar < (LEAST_BESIDE_ROWS if rows else LEAST_WORK):
        return None
    share = costs.lockstep_cost(body, variation, rows) / scalar
    return _Plan(variation, share, rows) if share <= WORTHWHILE else None


class _Grouper(Rewriter):
    def __init__(self, plans: dict[Op, _Plan], reruns: dict[str, Region]) -> None:
        super().__init__()
        self.plans, self.reruns = plans, reruns

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (plan := self.plans.get(op)) is None:
            return self.copy(op)
        b = self.b
        # A group costs the same however few of its lanes are real.
        fewest = math.ceil(GROUP * min(plan.share, 1))
        pays = b.emit(ops.LE, fewest, self[op.args[0]]) if fewest > _SMALL_LOSS else TRUE
        return b.if_else(pays, partial(self.in_groups, op, plan), partial(self.copy, op))

    def in_groups(self, op: Op, plan: _Plan) -> Sequence[Value]:
        b, lanes, name = self.b, Lanes(self.b, GROUP), f"rerun {len(self.reruns)}"
        if plan.rerun:
            self.reruns[name] = plan.rerun.function
        count = self[op.args[0]]

        def group(number: Value, *sums: Value) -> list[Value]:
            first = b.mul(number, GROUP)
            size = b.emit(ops.MIN, b.sub(count, first), GROUP)

            def rerun() -> None:
                assert plan.rerun is not None
                b.call(name, [first, size, *self.each(plan.rerun.inputs)], ())

            return Widener(self, plan.variation, plan.rows, GROUP, rerun).group(first, size, sums)

        last = b.emit(ops.FLOORDIV, b.add(b.emit(ops.MAX, count, 0), -1), GROUP)
        merges = list(zip(merge_operators(op), self.each(op.args[2:]), strict=True))
        nothing = [lanes.spread(identity(operator, start.type)) for operator, start in merges]
        reason = "; ".join(filter(None, [op.attr.reason, ops.IN_LOCKSTEP]))
        info = replace(op.attr, independent=False, reason=reason)
        sums = b.for_loop(b.add(last, 1), nothing, group, info=info)
        b.at = op.at
        return [
            reduce(partial(b.emit, ops.BY_NAME[operator]), [start, *lanes.each(total)])
            for (operator, start), total in zip(merges, sums, strict=True)
        ]
