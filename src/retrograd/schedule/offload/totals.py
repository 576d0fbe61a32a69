"""Moves a sum that a loop carries into memory.

                                       cell[0] = loss
    for t in range(steps):             for t in range(steps):
        loss += np.sum(u * u)    ->        cell[0] += np.sum(u * u)
                                       loss = cell[0]

The host then need not wait for each step's part of it.
"""

from collections.abc import Callable, Sequence

from retrograd.analysis.reductions import reductions
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, is_float
from retrograd.races.carried import identity


def keep_totals_on_device(program: Program) -> Program:
    """Move to the device the totals of the serial loops around parallel sums."""

    def waits(loop: Op) -> bool:
        inside = loop.regions[0].walk()
        return not _is_parallel(loop) and any(_is_parallel(op) and op.results for op in inside)

    return totals_in_memory(program, waits, "device")


def totals_in_memory(program: Program, wanted: Callable[[Op], bool], space: str = "") -> Program:
    """Move to memory the reorderable float sums of `wanted` loops outside any parallel one."""

    def each(body: Region) -> Region:
        has_any = any(op.code in ops.LOOPS and op.results and wanted(op) for op in body.walk())
        return _Mover(wanted, space).function(body) if has_any else body

    return program.map(each)


def _is_parallel(op: Op) -> bool:
    return op.code is ops.FOR and (ops.is_threaded(op) or bool(op.attr.role))


def _free_sums(loop: Op) -> list[ops.Carried]:
    sums = {
        param
        for param, found in reductions(loop).items()
        if is_float(param.type) and {op.attr for op in found.updates} == {ops.Rounding.REORDER}
    }
    return [each for each in ops.carried(loop) if each.param in sums]


class _Mover(Rewriter):
    def __init__(self, wanted: Callable[[Op], bool], space: str) -> None:
        super().__init__()
        self.wanted, self.space, self.in_parallel = wanted, space, False

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.code not in ops.LOOPS or self.in_parallel:
            return self.copy(op)
        b, cells = self.b, dict[ops.Carried, Value]()
        for each in _free_sums(op) if self.wanted(op) else ():
            where = ops.Allocation(Array(each.param.type, (1,)), space=self.space)
            cells[each] = b.emit(ops.ALLOC, 1, attr=where)
            b.store(cells[each], self[each.initial], [0])

        def trip(_: Sequence[Value]) -> Sequence[Value]:
            for each in cells:
                self.bind([each.param], [identity("add", each.param.type)])
            self.visit_all(op.regions[0])
            b.at, how = op.at, ops.Accumulation(rounding=ops.Rounding.REORDER)
            for each, cell in cells.items():
                b.emit_all(ops.ACCUMULATE, cell, self[each.next], 0, attr=how)
            return ()

        self.in_parallel = _is_parallel(op)
        self.copy_loop(op, [each for each in ops.carried(op) if each not in cells], trip=trip)
        self.in_parallel = False
        self.bind([each.result for each in cells], [b.load(cell, [0]) for cell in cells.values()])
        return None
