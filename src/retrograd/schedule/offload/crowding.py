"""Spreads a kernel's atomics on a small array over a copy for each thread of a block.

    slope[k] += term    ->    copies[k, thread] += term
                              # and in a second kernel
                              slope[k] += sum(copies[k])

The threads of a warp then never collide, and where they agree on `k` they share a transaction.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.language.position import NOWHERE
from retrograd.races.carried import identity
from retrograd.schedule.offload.grids import WIDTH, launch_grid
from retrograd.schedule.offload.scatters import ravel, size_of, unravel, unseen_accumulations

FEWEST_BLOCKS = 16  # below this, the second kernel costs more than the collisions
JOINERS = 8  # threads that share the copies of one element
MOST_ARRAYS = 8  # for one kernel, whose arguments are limited
_SERVING = ops.Grid(WIDTH, "it joins the copies of a small array", proved=True)


class _Copies(NamedTuple):
    target: Value
    array: Value  # with no rows if the target is too large to be crowded
    how: ops.Accumulation


def spread_crowded_atomics(program: Program) -> Program:
    aliases = Aliases(program)
    return program.map(lambda body: _Spreader(aliases).function(body))


def _scattered(kernel: Op, aliases: Aliases) -> list[Op]:
    """An element that is fixed for the whole kernel is left to `block_sums`."""
    return [
        op
        for op in unseen_accumulations(kernel, aliases)
        if op.attr.atomic and not all(is_outside(index, kernel) for index in ops.indices(op))
    ]


class _Spreader(Rewriter):
    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self.aliases = aliases
        self.diverted: dict[Op, tuple[_Copies, Value]] = {}  # with the thread's number

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.diverted:
            return self.divert(op, *self.diverted[op])
        if op.code is not ops.KERNEL:
            return self.copy(op)
        scattered, copies = _scattered(op, self.aliases), dict[Value, _Copies]()
        for each in scattered:
            if (memory := each.args[0]) not in copies and len(copies) < MOST_ARRAYS:
                copies[memory] = self.make_copies(op, each)
            if memory in copies:
                self.diverted[each] = copies[memory], op.regions[0].params[1]
        self.b.at = op.at
        self.copy(op)
        self.b.at = NOWHERE
        for made in copies.values():
            count = self.b.mul(self.b.dim(made.array, 0), JOINERS)
            launch_grid(self.b, count, _SERVING, partial(self.join, made))
        return ()

    def make_copies(self, kernel: Op, accumulate: Op) -> _Copies:
        b, blocks, width = self.b, self[kernel.args[0]], kernel.attr.width
        b.at, target, how = NOWHERE, self[accumulate.args[0]], accumulate.attr
        size, type = size_of(b, b.shape(target)), accumulate.args[1].type
        crowded = b.emit(ops.LE, b.emit(ops.MAX, size, FEWEST_BLOCKS), blocks)
        rows = b.emit(ops.SELECT, crowded, size, const(0))
        array = b.alloc(type, [rows, width], zeroed=how.operator == "add")
        if how.operator != "add":
            start, extents = identity(how.operator, type), [rows, const(width)]
            count = size_of(b, extents)
            launch_grid(b, count, _SERVING, lambda k: b.store(array, start, unravel(b, k, extents)))
        return _Copies(target, array, how)

    def divert(self, op: Op, copies: _Copies, thread: Value) -> Sequence[Value]:
        b = self.b

        def into_copy() -> None:
            row = ravel(b, self.each(ops.indices(op)), b.shape(copies.target))
            b.emit_all(op.code, copies.array, self[op.args[1]], row, self[thread], attr=op.attr)

        in_use = b.emit(ops.LT, 0, b.dim(copies.array, 0))
        return b.if_else(in_use, into_copy, lambda: self.copy(op))

    def join(self, copies: _Copies, number: Value) -> None:
        b, (target, array, how) = self.b, copies
        row, first = unravel(b, number, [b.dim(array, 0), const(JOINERS)])
        count = b.emit(ops.FLOORDIV, b.add(b.sub(b.dim(array, 1), first), JOINERS - 1), JOINERS)

        def take_in(turn: Value, total: Value) -> list[Value]:
            copy = b.load(array, [row, b.add(first, b.mul(turn, JOINERS))])
            return [b.emit(ops.BY_NAME[how.operator], total, copy)]

        start = identity(how.operator, ops.array_type(array).element)
        (total,) = b.for_loop(count, [start], take_in)
        indices = unravel(b, row, b.shape(target))
        b.emit_all(ops.ACCUMULATE, target, total, *indices, attr=how)
