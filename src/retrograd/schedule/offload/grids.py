"""Rewrites each outermost threaded loop as a kernel, with a thread for each trip of its nest.

for i in prange(n):                  kernel(ceil(n * m / 128)) { block, thread ->
    for j in prange(m):       ->         k = block * 128 + thread
        f(i, j)                          if k < n * m: f(k // m, k % m) }
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.blocks import apart
from retrograd.analysis.dependence.loops import Dependence
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import FALSE, TRUE, Const, Op, Program, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64
from retrograd.races.carried import LAST, Cells, may_reorder, merge_operators
from retrograd.races.messages import ROUNDED_IN_ORDER
from retrograd.schedule.blocks.obstacles import obstacle
from retrograd.schedule.offload.nests import nested_loop

WIDTH = 128
# A loop gives way to one inside it that has this many trips, and this many times its own.
LONG_LOOP, ADVANTAGE = 4096, 8


def form_grids(program: Program) -> Program:
    """No threaded loop is left: each is in a grid, or made serial with a reason."""
    dependence = Dependence(program, Aliases(program))
    return program.map(lambda body: _GridFormer(dependence).function(body))


def launch_grid(b: Builder, count: Value, grid: ops.Grid, run: Callable[[Value], None]) -> None:
    """A kernel that does `run(number)` on a thread for each number below `count`."""

    def each_thread(block: Value, thread: Value) -> None:
        number = b.add(b.mul(block, grid.width), thread)
        b.if_else(b.emit(ops.LT, number, count), lambda: apart(b, lambda: run(number)))

    body = b.region([I64, I64], each_thread, arm=False)
    blocks = b.emit(ops.FLOORDIV, b.add(count, grid.width - 1), grid.width)
    b.emit_all(ops.KERNEL, blocks, attr=grid, regions=(body,))


@dataclass(slots=True)
class _Plan:
    nest: list[Op]  # outermost first
    operators: list[str]  # that merge what the outermost carries
    atomic: set[Op]


def _plan_loop(dependence: Dependence, loop: Op) -> _Plan | str:
    """A plan for it alone, or why it must stay serial."""
    if isinstance(operators := merge_operators(loop), str):
        return operators
    colliding = dependence.colliding(loop)
    return (
        _Plan([loop], operators, colliding)
        if all(map(may_reorder, colliding))
        else ROUNDED_IN_ORDER
    )


def _plan_nest(dependence: Dependence, loop: Op) -> _Plan | str:
    if reason := obstacle(loop, dependence.aliases):
        return reason
    if isinstance(plan := _plan_loop(dependence, loop), str):
        return plan
    while (inner := nested_loop(plan.nest[-1], dependence.aliases)) and inner.args[1] is TRUE:
        if not is_outside(inner.args[0], loop):  # a grid has one extent for each level
            break
        own = _plan_loop(dependence, inner)
        if isinstance(own, str) or LAST in (*plan.operators, *own.operators):
            break
        plan.nest.append(inner)
        plan.atomic |= own.atomic
    return plan


def _inner_nests(plan: _Plan, aliases: Aliases) -> list[list[Value]]:
    """The counts, known beforehand, of each parallel nest within it that could be longer."""
    nests, own = [], Counter(loop.args[0] for loop in plan.nest)
    for loop in filter(ops.is_threaded, plan.nest[-1].regions[0].walk()):
        counts, level = [], loop
        while is_outside(level.args[0], plan.nest[0]):
            counts.append(level.args[0])
            if not level.attr.spans_inner or (inner := nested_loop(level, aliases)) is None:
                break
            level = inner
        if Counter(counts) - own and not loop.attr.fallback:
            nests.append(counts)
    return nests


def _width(loop: Op) -> int:
    """The threads of a block. They are few if each needs a heap, as idle ones get one too."""
    sizes = (n for op in loop.regions[0].walk() if op.code is ops.ALLOC for n in op.args)
    return WIDTH if all(isinstance(size, Const) for size in sizes) else ops.WARP


class _GridFormer(Rewriter):
    def __init__(self, dependence: Dependence) -> None:
        super().__init__()
        self.dependence = dependence
        self.plan: _Plan | None = None  # of the kernel that is being emitted
        self.trips: dict[Op, Value] = {}  # this thread's, of each loop in its nest

    def rewrite(self, op: Op) -> Sequence[Value]:
        if self.plan and op in self.plan.atomic:
            return self.b.emit_all(op.code, *self.each(op.args), attr=replace(op.attr, atomic=True))
        if not ops.is_threaded(op):
            return self.copy(op)
        if self.plan:
            joined = op in self.plan.nest
            return self.own_trip(op) if joined else self.serial(op, "a loop around it is parallel")
        if isinstance(plan := _plan_nest(self.dependence, op), str):
            return self.serial(op, plan)
        b, crowded = self.b, self.gives_way(plan)

        def otherwise() -> Sequence[Value]:
            reason = "the test before it failed, or a loop inside it is far longer"
            return self.restate(op, FALSE, reason=reason, fallback=crowded is not TRUE)

        allowed = b.emit(ops.AND, self[op.args[1]], b.emit(ops.NOT, crowded))
        return b.if_else(allowed, lambda: self.launch(plan, crowded is not FALSE), otherwise)

    def gives_way(self, plan: _Plan) -> Value:
        """Whether its trips are better run in turn, each with kernels of its own."""
        b = self.b

        def trips(counts: Iterable[Value]) -> Value:
            return reduce(b.mul, [b.emit(ops.MAX, count, 0) for count in self.each(counts)])

        own = trips(loop.args[0] for loop in plan.nest)
        others = map(trips, _inner_nests(plan, self.dependence.aliases))
        longest = reduce(partial(b.emit, ops.MAX), [const(0), *others])
        is_long = b.emit(ops.LE, LONG_LOOP, longest)
        return b.emit(ops.AND, is_long, b.emit(ops.LE, b.mul(own, ADVANTAGE), longest))

    def serial(self, loop: Op, reason: str) -> Sequence[Value]:
        return self.restate(loop, FALSE, reason=reason)

    def launch(self, plan: _Plan, may_give_way: bool) -> Sequence[Value]:
        b, (loop, *inner), width = self.b, plan.nest, _width(plan.nest[0])
        # An inner loop with no trips still has a thread, for the checks before it.
        extents = [b.emit(ops.MAX, self[each.args[0]], 1) for each in inner]
        count = reduce(b.mul, extents, b.emit(ops.MAX, self[loop.args[0]], 0))
        cells = Cells(b, self.each(loop.args[2:]), plan.operators)

        def run(number: Value) -> None:
            trip = number
            for each, extent in zip(reversed(inner), reversed(extents), strict=True):
                self.trips[each] = b.emit(ops.MOD, trip, extent)
                trip = b.emit(ops.FLOORDIV, trip, extent)
            parts = self.inline(loop.regions[0], [trip, *cells.starts])
            b.at = loop.at
            cells.merge(parts, number, count)

        reason = f"it is a kernel: {loop.attr.reason or 'its elements are independent'}"
        reason += "; if a loop inside it is far longer, that one is the kernel" * may_give_way
        proved = not any(each.attr.promised for each in plan.nest)
        grid = ops.Grid(width, reason, tuple(each.at for each in inner), proved, loop.attr.fallback)
        self.plan = plan
        launch_grid(b, count, grid, run)
        self.plan = None
        return cells.results()

    def own_trip(self, loop: Op) -> Sequence[Value]:
        (count, _, *initial), trip = self.each(loop.args), self.trips[loop]
        return self.b.if_else(
            self.b.emit(ops.LT, 0, count),
            lambda: self.inline(loop.regions[0], [trip, *initial]),
            lambda: initial,
        )
