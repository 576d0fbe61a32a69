"""Rewrites each outermost threaded loop as a launch of chunks that each run a serial loop.

    for i in prange(n):              launch(chunks) { c ->
        total += f(i)        ->          parts[c] = sum(f(i) for i in the trips of chunk c) }
                                     total += sum(parts)

The body is emitted once. A loop that must not or need not be split runs as one chunk, which
starts from the real initial values and accumulates in place, exactly as the serial loop would.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TypeAlias

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.blocks import is_threads
from retrograd.analysis.dependence.loops import Dependence
from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Const, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.races.carried import LAST, identity
from retrograd.races.guards import emit_test
from retrograd.schedule.threads.chunks import Chunks, split
from retrograd.schedule.threads.copies import Copies
from retrograd.schedule.threads.plans import ThreadPlan, plan_loop
from retrograd.schedule.threads.work import FunctionCosts, Work

FEW_TRIPS = 4  # a loop this short leaves the threads to the parallel loops inside it
_TOO_FEW = 64  # elements of an array statement, to be worth the test for threads

Forecast: TypeAlias = Callable[[Op, Aliases], bool]  # whether a loop will run in lockstep


def lower_parallel(program: Program, in_groups: Forecast = lambda loop, aliases: False) -> Program:
    """No threaded loop is left: each is launched, or made serial with a reason."""
    if not any(map(ops.is_threaded, program.walk())):
        return program
    dependence = Dependence(program, Aliases(program))
    plans: dict[Op, ThreadPlan | str] = {}

    def plan_region(region: Region, facts: FunctionFacts, enclosed: bool) -> None:
        for op in region.ops:
            if ops.is_threaded(op):
                plans[op] = _reason_to_defer(op, facts, enclosed) or plan_loop(dependence, op)
            for inner in op.regions:
                plan_region(inner, facts, enclosed or isinstance(plans.get(op), ThreadPlan))

    for name, body in program.functions.items():
        plan_region(body, FunctionFacts(dependence.dominators(name)), enclosed=False)

    def grouped(loop: Op) -> bool:
        return in_groups(loop, dependence.aliases)

    return program.map(_Launcher(plans, FunctionCosts(program), grouped).function)


def _reason_to_defer(loop: Op, facts: FunctionFacts, enclosed: bool) -> str:
    if is_threads(loop):
        return "a block's threads share one core"
    if enclosed:
        return "a loop around it is parallel"
    count = loop.args[0]
    # The slice `y[:3]` has no constant extent, but it is no longer than that.
    is_flat = not any(op.code in ops.LOOPS or op.code.is_call for op in loop.regions[0].walk())
    if is_flat and not loop.attr.prange and facts.symbol(count).bounds[1] <= _TOO_FEW:
        return "it is short"
    short = isinstance(count, Const) and count.value <= FEW_TRIPS
    if short and any(ops.is_threaded(op) and not is_threads(op) for op in loop.regions[0].walk()):
        return "it is short, and a loop inside it is parallel"
    return ""


class _Launcher(Rewriter):
    def __init__(
        self, plans: dict[Op, ThreadPlan | str], costs: FunctionCosts, grouped: Callable[[Op], bool]
    ) -> None:
        super().__init__()
        self.plans, self.costs, self.grouped = plans, costs, grouped
        self.atomic = {
            op for plan in plans.values() if isinstance(plan, ThreadPlan) for op in plan.atomic
        }
        self.redirected: dict[Op, tuple[Copies, Value]] = {}

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op in self.redirected:
            copies, target = self.redirected[op]
            _, value, *indices = self.each(op.args)
            return self.b.emit_all(op.code, target, value, *copies.indices(indices), attr=op.attr)
        if op in self.atomic:
            return self.b.emit_all(op.code, *self.each(op.args), attr=replace(op.attr, atomic=True))
        plan = self.plans.get(op)
        if isinstance(plan, ThreadPlan):
            return self._launch(op, plan)
        if plan is None:
            return self.copy(op)
        return self.restate(op, FALSE, reason=plan, commutes=op.args[1] is TRUE)

    def _launch(self, loop: Op, plan: ThreadPlan) -> list[Value]:
        b, initial = self.b, self.each(loop.args[2:])
        copies = [Copies(self, loop, private) for private in plan.private]
        chunks = self._split(loop, plan, copies)
        for each in copies:
            each.allocate(chunks)
        partials = [b.alloc(value.type, [chunks.count]) for value in initial]
        reasons = filter(None, [loop.attr.reason, *plan.describe()])
        info = replace(loop.attr, reason="; ".join(reasons), commutes=loop.args[1] is TRUE)

        def run_chunk(chunk: Value, start: Value, size: Value) -> None:
            targets = [(each, each.open(chunk)) for each in copies]
            for each, target in targets:
                self.redirected.update(dict.fromkeys(each.private.ops, (each, target)))
            starts = map(self._starting_value, [chunk] * len(initial), initial, plan.operators)
            results = b.for_loop(
                size,
                list(starts),
                lambda trip, *carried: self.inline(loop.regions[0], [b.add(trip, start), *carried]),
                info=info,
            )
            for partial, result in zip(partials, results, strict=True):
                b.store(partial, result, [chunk])
            for each, target in targets:
                each.close(chunk, target)

        chunks.launch(run_chunk)
        for each in copies:
            each.merge()
        return [self._merged(*each, chunks) for each in zip(partials, plan.operators, strict=True)]

    def _split(self, loop: Op, plan: ThreadPlan, copies: Sequence[Copies]) -> Chunks:
        b, work = self.b, Work(self, loop, self.costs)
        return split(
            b,
            self[loop.args[0]],
            work.total,
            allowed=b.emit(ops.AND, self[loop.args[1]], emit_test(self, loop, plan.guards)),
            uneven=work.uneven,
            halo=plan.halo,
            grouped=work.uneven and self.grouped(loop),
            copied=reduce(b.add, [each.weight() for each in copies]) if copies else None,
        )

    def _starting_value(self, chunk: Value, initial: Value, operator: str) -> Value:
        if operator == LAST:
            return initial
        first = self.b.emit(ops.EQ, chunk, 0)
        return self.b.emit(ops.SELECT, first, initial, identity(operator, initial.type))

    def _merged(self, partials: Value, operator: str, chunks: Chunks) -> Value:
        b, others = self.b, self.b.sub(chunks.count, 1)
        if operator == LAST:
            return b.load(partials, [others])

        def include(number: Value, total: Value) -> list[Value]:
            return [b.emit(ops.BY_NAME[operator], total, b.load(partials, [b.add(number, 1)]))]

        return b.for_loop(others, [b.load(partials, [0])], include)[0]
