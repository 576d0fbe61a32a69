"""Decides how each loop of a kernel is spread over the device, and leaves it carrying nothing.

    for t in threads(64): total += x[t]   ->   cell = [total]; for t in threads(64): cell[0] += x[t]

Afterwards the trips of every `blocks` and `threads` loop may all run at once. One that must keep
its order has become a plain loop on one block, or on one thread. What a loop carried passes
through memory, so the barriers that this takes are found like any others.
"""

from collections.abc import Sequence
from dataclasses import replace

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.blocks import is_blocks, is_threads
from retrograd.analysis.dependence.loops import Dependence
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.races.carried import Cells, may_reorder, merge_operators
from retrograd.races.messages import ROUNDED_IN_ORDER
from retrograd.schedule.blocks.obstacles import obstacle


def spread_kernels(program: Program) -> Program:
    dependence = Dependence(program, Aliases(program))
    return program.map(lambda body: _Spreader(dependence).function(body))


class _Spreader(Rewriter):
    def __init__(self, dependence: Dependence) -> None:
        super().__init__()
        self.dependence = dependence
        self.on_device = False
        self.atomic: set[Op] = set()

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.atomic:
            return self.b.emit_all(op.code, *self.each(op.args), attr=replace(op.attr, atomic=True))
        if op.code is ops.ALLOC and not self.on_device and op.attr.space != "device":
            return self.b.emit_all(op.code, *self.each(op.args), attr=replace(op.attr, space=""))
        if op.code is not ops.FOR:
            return self.copy(op)
        if is_blocks(op):
            if reason := obstacle(op, self.dependence.aliases):
                return self.serial(op, reason)
            self.on_device = True
            results = self.spread(op)
            self.on_device = False
            return results
        if is_threads(op):
            return self.spread(op) if self.on_device else self.serial(op, "it is on the host")
        if op.args[1] is not FALSE and self.on_device:
            return self.serial(op, "it is inside a kernel")
        return self.copy(op)

    def serial(self, loop: Op, reason: str) -> Sequence[Value]:
        return self.restate(loop, FALSE, role="", first_thread=0, reason=reason)

    def spread(self, loop: Op) -> Sequence[Value]:
        if loop.args[1] is FALSE:
            return self.in_order(loop, loop.attr.reason)
        if isinstance(operators := merge_operators(loop), str):
            return self.in_order(loop, operators)
        if not all(map(may_reorder, colliding := self.dependence.colliding(loop))):
            return self.in_order(loop, ROUNDED_IN_ORDER)
        return self.b.if_else(
            self[loop.args[1]],
            lambda: self.at_once(loop, operators, colliding),
            lambda: self.in_order(loop, "the test before it failed"),
        )

    def in_order(self, loop: Op, reason: str) -> Sequence[Value]:
        b = self.b
        cells = [b.alloc(result.type, [1]) for result in loop.results]

        def whole(_: Value) -> None:
            for cell, result in zip(cells, self.serial(loop, reason), strict=True):
                b.store(cell, result, [0])

        info = ops.LoopInfo(role=loop.attr.role, first_thread=loop.attr.first_thread, reason=reason)
        b.for_loop(1, (), whole, FALSE, info)
        return [b.load(cell, [0]) for cell in cells]

    def at_once(self, loop: Op, operators: Sequence[str], colliding: set[Op]) -> Sequence[Value]:
        b, count = self.b, self[loop.args[0]]
        cells = Cells(b, self.each(loop.args[2:]), operators)

        def each_trip(trip: Value) -> None:
            parts = self.inline(loop.regions[0], [trip, *cells.starts])
            b.at = loop.at
            cells.merge(parts, trip, count)

        outer, self.atomic = self.atomic, self.atomic | colliding
        b.for_loop(count, (), each_trip, FALSE, loop.attr)
        self.atomic = outer
        return cells.results()
