"""Has each block make a single atomic, where all of a kernel's threads add to one element.

    atomic(total[0] += x)   ->   own += x; table[warp] = the warp's sum of `own`; barrier
                                 if thread == 0: atomic(total[0] += sum(table))

A thread sums its own terms in a register. Shuffles join those of a warp, and shared memory those
of the block's warps.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64
from retrograd.races.carried import identity
from retrograd.schedule.blocks.memory import shared_bytes
from retrograd.schedule.offload.scatters import unseen_accumulations

MOST_SUMS = 32  # in one kernel
_WIDEST_ELEMENT = 64  # bytes


class _Element(NamedTuple):
    memory: Value
    indices: tuple[Value, ...]
    how: ops.Accumulation


def sum_within_blocks(program: Program) -> Program:
    aliases = Aliases(program)
    return program.map(lambda body: _Summer(aliases).function(body))


def _shared_elements(kernel: Op, aliases: Aliases) -> dict[_Element, list[Op]]:
    """The elements that all threads share, with the accumulations into each."""
    warps, spare = divmod(kernel.attr.width, ops.WARP)
    if spare:
        return {}
    found: dict[_Element, list[Op]] = defaultdict(list)
    for op in unseen_accumulations(kernel, aliases):
        element = _Element(op.args[0], ops.indices(op), op.attr)
        if op.attr.atomic and all(is_outside(index, kernel) for index in element.indices):
            found[element].append(op)
    room = (ops.MOST_SHARED_BYTES - shared_bytes(kernel)) // (warps * _WIDEST_ELEMENT)
    return {each: found[each] for each in islice(found, min(room, MOST_SUMS))}


class _Summer(Rewriter):
    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self.aliases = aliases
        self.registers: dict[Op, Value] = {}  # that each accumulation goes to instead

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.registers:
            how = replace(op.attr, atomic=False)
            return self.b.emit_all(op.code, self.registers[op], self[op.args[1]], 0, attr=how)
        if op.code is not ops.KERNEL or not (elements := _shared_elements(op, self.aliases)):
            return self.copy(op)
        body = self.b.region([I64, I64], partial(self.run, op, elements), arm=False)
        return self.b.emit_all(op.code, *self.each(op.args), attr=op.attr, regions=(body,))

    def run(self, kernel: Op, elements: dict[_Element, list[Op]], *numbers: Value) -> None:
        b, thread, registers = self.b, numbers[1], []
        for element, updates in elements.items():
            type = updates[0].args[1].type
            registers.append(b.alloc(type, [1], space="private"))
            b.store(registers[-1], identity(element.how.operator, type), [0])
            self.registers.update(dict.fromkeys(updates, registers[-1]))
        self.inline(kernel.regions[0], numbers)

        b.at, warps = kernel.at, kernel.attr.width // ops.WARP
        tables = [
            self.post(self.warp_total(element.how, b.load(register, [0])), thread, warps)
            for element, register in zip(elements, registers, strict=True)
        ]
        b.emit_all(ops.BARRIER)
        for (element, updates), table in zip(elements.items(), tables, strict=True):
            b.at = updates[0].at
            inside = b.in_range(self[element.memory], self.each(element.indices))
            leads = b.emit(ops.AND, b.emit(ops.EQ, thread, 0), inside)
            b.if_else(leads, partial(self.deliver, element, table, warps))

    def warp_total(self, how: ops.Accumulation, total: Value) -> Value:
        for distance in (16, 8, 4, 2, 1):
            other = self.b.emit(ops.SHUFFLE, total, attr=distance)
            total = self.b.emit(ops.BY_NAME[how.operator], total, other)
        return total

    def post(self, total: Value, thread: Value, warps: int) -> Value:
        """A table of the warps' totals."""
        b = self.b
        table = b.alloc(total.type, [warps], space="shared")
        leads = b.emit(ops.EQ, b.emit(ops.MOD, thread, ops.WARP), 0)
        b.if_else(leads, lambda: b.store(table, total, [b.emit(ops.FLOORDIV, thread, ops.WARP)]))
        return table

    def deliver(self, element: _Element, table: Value, warps: int) -> None:
        b, (memory, indices, how) = self.b, element
        parts = [b.load(table, [const(warp)]) for warp in range(warps)]
        total = reduce(partial(b.emit, ops.BY_NAME[how.operator]), parts)
        b.emit_all(ops.ACCUMULATE, self[memory], total, *self.each(indices), attr=how)
