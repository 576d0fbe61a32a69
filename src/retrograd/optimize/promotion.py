"""Moves records and small arrays into registers, where every access names a constant element."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from retrograd.analysis.nesting import Nesting, is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Region, Value, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array

Cell = tuple[Value, tuple[Value, ...]]


def promote_to_registers(program: Program) -> Program:
    return program.map(_promote)


def _promote(body: Region) -> Region:
    promoted = {
        op.result
        for op in body.walk()
        if op.code is ops.ALLOC
        and not op.attr.space
        and all(ops.static_extent(arg) is not None for arg in op.args)
    }
    if not promoted:
        return body
    nesting = Nesting([body])
    promoted -= set(body.yields)
    for op in body.walk():
        promoted.difference_update(value for region in op.regions for value in region.yields)
        if not promoted.isdisjoint(op.args):
            promoted.difference_update(op.args[_is_promotable_access(op, nesting) :])
    changes: dict[Op, dict[Cell, None]] = defaultdict(dict)
    for op in body.walk():
        if op.code.effect is Effect.WRITE and op.args[0] in promoted:
            for around in nesting.enclosing(nesting.home[op]):
                if nesting.home[op.args[0]] in around.regions:
                    break
                changes[around][_cell(op)] = None
    return _Promoter(promoted, changes).function(body) if promoted else body


def _cell(access: Op) -> Cell:
    return access.args[0], access.args[1 if access.code is ops.LOAD else 2 :]


def _is_promotable_access(op: Op, nesting: Nesting) -> bool:
    if op.code not in ops.ACCESSES:
        return False
    memory, indices = _cell(op)
    if op.code is not ops.LOAD and isinstance(memory.type, Array):
        # An element that parallel trips share stays an element, for the race check to name.
        loops = (loop for loop in nesting.loops(nesting.home[op]) if is_outside(memory, loop))
        if any(map(ops.is_threaded, loops)):
            return False
    return all(isinstance(index, Const) for index in indices)


class _Promoter(Rewriter):
    def __init__(self, promoted: set[Value], changes: dict[Op, dict[Cell, None]]) -> None:
        super().__init__()
        self.promoted = promoted
        self.changes = changes
        self.contents: dict[Cell, Value] = {}

    def read(self, cells: Iterable[Cell]) -> list[Value]:
        return [self.contents.get(cell) or zero(ops.element_type(*cell)) for cell in cells]

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op in self.changes:
            self.thread_through(op, list(self.changes[op]))
            return None
        if op.code is ops.ALLOC and op.result in self.promoted:
            return None
        if not op.args or op.args[0] not in self.promoted:
            return self.copy(op)
        if op.code is ops.LOAD:
            return self.read([_cell(op)])
        value = self[op.args[1]]
        if op.code is ops.ACCUMULATE:
            value = self.b.combine(op.attr, self.read([_cell(op)])[0], value)
        self.contents[_cell(op)] = value
        return ()

    def thread_through(self, op: Op, cells: list[Cell]) -> None:
        def run(region: Region, state: Sequence[Value]) -> list[Value]:
            self.contents.update(zip(cells, state, strict=True))
            self.visit_all(region)
            return self.read(cells)

        before = self.read(cells)
        if op.code is ops.IF:
            after = self.copy_branch(op, range(len(op.results)), lambda arm: run(arm, before))
        else:
            after = self.copy_loop(op, ops.carried(op), before, lambda now: run(op.regions[0], now))
        self.contents.update(zip(cells, after, strict=True))
