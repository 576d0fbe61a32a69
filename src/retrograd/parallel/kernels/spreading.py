"""Decides how each loop of a kernel is spread over the device, and leaves it carrying nothing.

Afterwards the trips of every `blocks` and `threads` loop may all run at once. One that must keep
its order has become a plain loop on one block, or on one thread. What a loop carried passes
through memory, so the barriers that this takes are found like any others.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence import Dependence, commute
from retrograd.analysis.flow import reachable_functions
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_reference
from retrograd.parallel.carried import LAST, identity, may_reorder, merge_operators
from retrograd.parallel.kernels.structure import is_blocks, is_threads
from retrograd.parallel.messages import ROUNDED_IN_ORDER


def spread_kernels(program: Program) -> Program:
    dependence = Dependence(program, Aliases(program))
    return program.map(lambda body: _Spreader(dependence).function(body))


def _reason_for_host(loop: Op, aliases: Aliases) -> str:
    """Why a `blocks` loop cannot take the form of Note [Device form], if it cannot."""
    body = loop.regions[0]
    if any(op.code in ops.CALLS for op in body.walk()):
        return "it makes a call that cannot be inlined"
    outside = aliases.reachable(body.free_values())
    stores = (op for op in body.walk() if op.code is ops.STORE and is_reference(op.args[1].type))
    kept = any(aliases.sites(op.args[0]) & outside for op in stores)
    if kept or any(is_reference(result.type) for result in loop.results):
        return "an array that a block makes or picks is kept after the block ends"
    return ""


def _colliding(dependence: Dependence, loop: Op) -> set[Op]:
    """The accumulations that can meet those of another trip."""
    if loop.args[0] is const(1):
        return set()
    trips, found = dependence.trips(loop), set[Op]()
    for a, b in trips.suspects([access for access in trips.accesses if access.accumulates]):
        pair = {*a.ops, *b.ops}
        if commute(a, b) and not pair <= found and trips.may_meet(a, b):
            found |= pair
    return found


class _Spreader(Rewriter):
    def __init__(self, dependence: Dependence) -> None:
        super().__init__()
        self.dependence = dependence
        self.on_device = False
        self.atomic: set[Op] = set()

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.atomic:
            return self.b.emit_all(op.code, *self.each(op.args), attr=replace(op.attr, atomic=True))
        if op.code is not ops.FOR:
            return self.copy(op)
        if is_blocks(op):
            if reason := _reason_for_host(op, self.dependence.aliases):
                return self.plain(op, self[op.args[1]], f"it runs on the host, as {reason}")
            self.on_device = True
            results = self.spread(op)
            self.on_device = False
            return results
        if is_threads(op):
            return self.spread(op) if self.on_device else self.plain(op, FALSE, "it is on the host")
        if op.args[1] is not FALSE and self.on_device:
            return self.plain(op, FALSE, "it is inside a kernel")
        if op.args[1] is not FALSE and self.launches(op):
            return self.plain(op, FALSE, "it launches kernels")
        return self.copy(op)

    def launches(self, loop: Op) -> bool:
        program, inside = self.dependence.program, list(loop.regions[0].walk())
        called = reachable_functions(program, *(name for op in inside for name in ops.callees(op)))
        inside += (op for name in called for op in program.functions[name].walk())
        return any(map(is_blocks, inside))

    def plain(self, loop: Op, threaded: Value, reason: str) -> Sequence[Value]:
        (count, _, *initial), body = self.each(loop.args), self.region(loop, loop.regions[0])
        info = replace(loop.attr, role="", first_thread=0, reason=reason)
        return self.b.emit_all(ops.FOR, count, threaded, *initial, attr=info, regions=(body,))

    def spread(self, loop: Op) -> Sequence[Value]:
        if loop.args[1] is FALSE:
            return self.in_order(loop, loop.attr.reason)
        if isinstance(operators := merge_operators(loop), str):
            return self.in_order(loop, operators)
        if not all(map(may_reorder, colliding := _colliding(self.dependence, loop))):
            return self.in_order(loop, ROUNDED_IN_ORDER)
        return self.b.if_else(
            self[loop.args[1]],
            lambda: self.at_once(loop, operators, colliding),
            lambda: self.in_order(loop, "the test before it failed"),
        )

    def in_order(self, loop: Op, reason: str) -> Sequence[Value]:
        cells = [self.b.alloc(result.type, [1]) for result in loop.results]

        def whole(_: Value) -> None:
            for cell, result in zip(cells, self.plain(loop, FALSE, reason), strict=True):
                self.b.store(cell, result, [0])

        info = ops.LoopInfo(role=loop.attr.role, first_thread=loop.attr.first_thread, reason=reason)
        return self.emit_loop(const(1), info, whole, cells)

    def at_once(self, loop: Op, operators: Sequence[str], colliding: set[Op]) -> Sequence[Value]:
        b, count, initial = self.b, self[loop.args[0]], self.each(loop.args[2:])
        cells = [b.alloc(value.type, [1]) for value in initial]
        for cell, value in zip(cells, initial, strict=True):
            b.store(cell, value, [0])
        starts = [
            value if operator == LAST else identity(operator, value.type)
            for value, operator in zip(initial, operators, strict=True)
        ]

        def merge(cell: Value, operator: str, part: Value, trip: Value) -> None:
            if operator == LAST:
                b.if_else(b.emit(ops.EQ, trip, b.sub(count, 1)), lambda: b.store(cell, part, [0]))
            else:
                how = ops.Accumulation(operator, atomic=True)
                b.emit_all(ops.ACCUMULATE, cell, part, const(0), attr=how)

        def each_trip(trip: Value) -> None:
            parts = self.inline(loop.regions[0], [trip, *starts])
            b.at = loop.at
            for each in zip(cells, operators, parts, strict=True):
                merge(*each, trip)

        outer, self.atomic = self.atomic, self.atomic | colliding
        results = self.emit_loop(count, loop.attr, each_trip, cells)
        self.atomic = outer
        return results

    def emit_loop(
        self,
        count: Value,
        info: ops.LoopInfo,
        body: Callable[[Value], None],
        cells: Sequence[Value],
    ) -> list[Value]:
        self.b.for_loop(count, (), body, FALSE, info)
        return [self.b.load(cell, [0]) for cell in cells]
