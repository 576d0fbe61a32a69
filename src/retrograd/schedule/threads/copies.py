"""Private copies of what a loop accumulates into. The first chunk needs none: it works in place."""

from collections.abc import Sequence
from functools import reduce

from retrograd.ir import ops
from retrograd.ir.builder import Builder, Operand
from retrograd.ir.nodes import Op, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F64, Array, Record, Scalar
from retrograd.races.carried import identity
from retrograd.races.guards import fetch
from retrograd.schedule.threads.chunks import Chunks, split
from retrograd.schedule.threads.plans import Private

PADDING = 16  # elements between two copies, so that threads share no cache line


class Copies:
    """Emits, in order: `allocate` before the launch, `open` in each chunk, and `merge` after."""

    def __init__(self, r: Rewriter, loop: Op, private: Private) -> None:
        self.b, self.private = r.b, private
        self.shared = self.b.coerce(fetch(r, loop, private.place), private.type)
        self.element = private.ops[0].args[1].type
        self.neutral = identity(private.operator, self.element)
        self.fixed = {axis: r[index] for axis, index in private.fixed.items()}
        rank = len(ops.indices(private.ops[0]))
        self.axes = [axis for axis in range(rank) if axis not in self.fixed]
        self.shape = [self.b.dim(self.shared, axis) for axis in self.axes]
        self.size = reduce(self.b.mul, self.shape) if self.shape else const(1)

    def weight(self) -> Value:
        """The numbers in one copy, as a float."""
        assert isinstance(self.element, Scalar)
        return self.b.mul(self.b.coerce(self.size, F64), self.element.lanes)

    def allocate(self, chunks: Chunks) -> None:
        self.count = self.b.sub(chunks.count, 1)
        self.storage = self.b.alloc(self.element, [self.count, self.b.add(self.size, PADDING)])

    def open(self, chunk: Value) -> Value:
        """The memory that this chunk accumulates into."""
        b, shared = self.b, self.shared
        for axis in sorted(self.fixed, reverse=True) if isinstance(shared.type, Array) else ():
            shared = b.emit(ops.PICK, shared, self.fixed[axis], attr=axis)

        def private() -> list[Value]:
            if isinstance(shared.type, Record):
                record = b.record(shared.type)
                b.store(record, self.neutral, self.fixed.values())
                return [record]
            row = b.emit(ops.PICK, self.storage, b.sub(chunk, 1), attr=0)
            b.for_each([self.size], lambda at: b.store(row, self.neutral, at))
            return [b.coerce(self._copy(b.sub(chunk, 1)), shared.type)]

        return b.if_else(b.emit(ops.EQ, chunk, 0), lambda: [shared], private)[0]

    def indices(self, original: Sequence[Value]) -> Sequence[Value]:
        """The indices into what `open` gave, for those of the shared memory."""
        is_record = isinstance(self.shared.type, Record)
        return original if is_record else [original[axis] for axis in self.axes]

    def close(self, chunk: Value, target: Value) -> None:
        b = self.b
        if isinstance(target.type, Record):
            at: list[Operand] = [b.sub(chunk, 1), 0]
            b.if_else(
                b.emit(ops.LT, 0, chunk),
                lambda: b.store(self.storage, b.load(target, self.fixed.values()), at),
            )

    def merge(self) -> None:
        # A fixed index is out of range only if the accumulations never ran.
        b, needed = self.b, self.b.emit(ops.LT, 0, self.count)
        for axis, index in self.fixed.items() if isinstance(self.shared.type, Array) else ():
            needed = b.emit(ops.AND, needed, _is_within(b, index, b.dim(self.shared, axis)))
        b.if_else(needed, self._merge_in_parallel if self.axes else lambda: self._merge([], None))

    def _merge_in_parallel(self) -> None:
        b = self.b
        work = b.mul(b.mul(self.weight(), b.coerce(self.count, F64)), 3)
        rows = split(b, self.shape[0], work)
        rows.launch(lambda _, start, size: self._merge([size, *self.shape[1:]], start))

    def _merge(self, extents: Sequence[Value], first_row: Value | None) -> None:
        b, how = self.b, ops.Accumulation(self.private.operator, rounding=ops.Rounding.REORDER)

        def merge_element(indices: tuple[Value, ...]) -> None:
            number, *at = indices
            if first_row is not None:
                at[0] = b.add(at[0], first_row)
            everywhere = {**self.fixed, **dict(zip(self.axes, at, strict=True))}
            target = [everywhere[axis] for axis in sorted(everywhere)]
            b.emit_all(
                ops.ACCUMULATE, self.shared, b.load(self._copy(number), at), *target, attr=how
            )

        b.for_each([self.count, *extents], merge_element)

    def _copy(self, number: Value) -> Value:
        row = self.b.emit(ops.PICK, self.storage, number, attr=0)
        used = self.b.emit(ops.SLICE, row, 0, self.size, 1, attr=0)
        return self.b.emit(ops.RESHAPE, used, *self.shape)


def _is_within(b: Builder, index: Value, extent: Value) -> Value:
    return b.emit(ops.AND, b.emit(ops.LE, 0, index), b.emit(ops.LT, index, extent))
