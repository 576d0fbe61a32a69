"""Gives each array that a kernel makes its space, and turns zeroing into loops over threads.

    ds = alloc(64; zeroed)   ->   ds = alloc(64; shared); for t in threads(64): ds[t] = 0

The user's `shared` arrays come first. Shadows, tapes and temporaries take the shared memory that
is left, and then the heap, so a derivative never fails for want of room.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from retrograd.analysis.aliases import Aliases, base
from retrograd.analysis.blocks import (
    constant_bytes,
    foreign_use,
    is_blocks,
    uniform_ops,
    width,
)
from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.analysis.nesting import Nesting
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Region, Value, const, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, Scalar, is_reference
from retrograd.schedule.blocks.fills import is_written_first

_ROUNDS = ops.LoopInfo(reason="it zeroes new memory")
FILL = replace(_ROUNDS, role="threads")
LARGEST_ON_STACK = 4096  # bytes of one thread's temporary array
_ALIGNMENT = 16


def place_kernel_memory(program: Program) -> Program:
    aliases = Aliases(program)
    return program.map(lambda body: _Placer(body, aliases).function(body))


def handle_bytes(alloc: Op) -> int:
    """At most the shared memory through which a block's threads get an array from the heap."""
    return _ALIGNMENT * (2 + len(alloc.args))


def shared_bytes(kernel: Op) -> int:
    """At most what a kernel's shared arrays take."""

    def size(alloc: Op) -> int:
        element = alloc.attr.type.element
        rank = element.rank if isinstance(element, Array) else 0
        return constant_bytes(alloc) or _ALIGNMENT * (2 + rank)

    made = (op for op in kernel.regions[0].ops if op.code is ops.ALLOC)
    return sum(-(-size(op) // _ALIGNMENT) * _ALIGNMENT for op in made if op.attr.space == "shared")


class _Placer(Rewriter):
    def __init__(self, body: Region, aliases: Aliases) -> None:
        super().__init__()
        self.aliases, self.facts, self.nesting = aliases, FunctionFacts(body), Nesting([body])
        self.spaces: dict[Op, str] = {}
        self.of_block: set[Op] = set()  # the allocations that all of a block's threads use
        self.sliced: set[Value] = set()  # private arrays, of which each thread makes its own row
        self.handed_on: set[Value] = set()
        self.width = 1

    def rewrite(self, op: Op) -> Sequence[Value]:
        if is_blocks(op):
            self.plan(op)
        if op in self.spaces:
            return [self.allocate(op)]
        if op.args and op.args[0] in self.sliced:
            row = self.values[op.args[0]]
            if op.code is ops.PICK:
                return [row]
            stored = op.args[1 : 1 + (op.code is not ops.LOAD)]
            rest = self.each((*stored, *ops.indices(op)[1:]))
            return self.b.emit_all(op.code, row, *rest, attr=op.attr)
        return self.copy(op)

    def plan(self, blocks: Op) -> None:
        body, self.width = blocks.regions[0], width(blocks)
        uniform, self.handed_on = set(uniform_ops(body)), _handed_on(body)
        candidates = []
        for op in (op for op in body.walk() if op.code is ops.ALLOC):
            size = constant_bytes(op)
            self.spaces[op] = ""
            if op not in uniform:
                if (
                    size is not None
                    and size <= LARGEST_ON_STACK
                    and op.result not in self.handed_on
                ):
                    self.spaces[op] = "private"
            elif op.attr.space == "private" and not foreign_use(self.facts, op.result, body):
                self.spaces[op] = "private"
                self.sliced.add(op.result)
            else:
                self.spaces[op] = "block"
                self.of_block.add(op)
                repeated = self.nesting.loops(self.nesting.home[op])[0] is not blocks
                candidates.append((op, None if repeated and op.result in self.handed_on else size))
        self.share_out(candidates)

    def share_out(self, candidates: list[tuple[Op, int | None]]) -> None:
        """Give shared memory to the candidates.

        Each has its size, or None if one buffer cannot serve it.
        """
        room = ops.MOST_SHARED_BYTES - sum(handle_bytes(op) for op, _ in candidates)
        for op, size in sorted(candidates, key=lambda each: each[0].attr.space != "shared"):
            if size is not None:
                extra = -(-size // _ALIGNMENT) * _ALIGNMENT - handle_bytes(op)
                if extra <= room:
                    self.spaces[op], room = "shared", room - extra

    def visit(self, op: Op) -> None:
        if op.code is ops.ALLOC and op.result in self.sliced:
            self.b.at = op.at
            whole = ops.array_type(op.result)
            attr = replace(op.attr, type=Array(whole.element, whole.extents[1:]))
            self.values[op.result] = self.b.emit(ops.ALLOC, *op.args[1:], attr=attr)
        else:
            super().visit(op)

    def allocate(self, op: Op) -> Value:
        type, attr = op.result.type, replace(op.attr, space=self.spaces[op])
        of_numbers = isinstance(type, Array) and isinstance(type.element, Scalar)
        if op not in self.of_block or not of_numbers:
            return self.b.emit(ops.ALLOC, *self.each(op.args), attr=attr)
        array = self.b.emit(ops.ALLOC, *self.each(op.args), attr=replace(attr, zeroed=False))
        if op.attr.zeroed and self.needs_zeros(op):
            self.fill(array, self.each(op.args))
        return array

    def needs_zeros(self, alloc: Op) -> bool:
        home = self.nesting.home[alloc]
        outlives = alloc.result in self.handed_on and not is_blocks(self.nesting.owner[home])
        if outlives or constant_bytes(alloc) is None:
            return True
        return not is_written_first(alloc, home, self.facts, self.aliases)

    def fill(self, array: Value, extents: Sequence[Value]) -> None:
        """Thread `t` zeroes every element whose place in memory is `t` modulo the block's width."""
        b = self.b
        size = reduce(b.mul, [const(1), *extents])

        def clear(place: Value) -> None:
            indices: list[Value] = []
            for extent in reversed(extents[1:]):
                indices.insert(0, b.emit(ops.MOD, place, extent))
                place = b.emit(ops.FLOORDIV, place, extent)
            b.store(array, zero(ops.array_type(array).element), [place, *indices][: len(extents)])

        def each_thread(thread: Value) -> None:
            def each_round(number: Value) -> None:
                place = b.add(b.mul(number, self.width), thread)
                b.if_else(b.emit(ops.LT, place, size), lambda: clear(place))

            rounds = b.emit(ops.FLOORDIV, b.add(size, self.width - 1), self.width)
            b.for_loop(rounds, (), each_round, info=_ROUNDS)

        b.for_loop(self.width, (), each_thread, FALSE, FILL)


def _handed_on(body: Region) -> set[Value]:
    """The new arrays that may be used after the region that made them has ended."""
    handed = [op.args[1] for op in body.walk() if op.code is ops.STORE]
    handed += (value for op in body.walk() for region in op.regions for value in region.yields)
    handed += (value for op in body.walk() if op.code in ops.LOOPS for value in op.args)
    return {base(value) for value in handed if is_reference(value.type)}
