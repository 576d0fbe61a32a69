"""Lays the arrays that a loop puts on its tape end to end, in a few large buffers.

    for t in range(n):                      for t in range(n):
        u = alloc(m)            ->              if used + m > len(slab): slab, used = alloc(...), 0
        tape[t] = u                             u = tape[t] = slab[used : used + m]

Such an array then costs no call of the allocator, and no visit to a cold header when it is freed.
A slab also gets huge pages, and the processor fetches ahead from one array into the next.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

from retrograd.analysis.aliases import Aliases, base
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F64, Array, is_float

SLAB = 1 << 20  # elements
_LINE = 8  # elements, at whose multiples arrays start
_PAGES = 2048  # elements. Longer arrays are a few lines apart, lest they share their cache sets.


def lay_tapes_in_slabs(program: Program) -> Program:
    taped = {alloc for body in program.functions.values() for alloc in _taped(body)}
    if taped:  # a result must not keep its neighbours alive
        results = Aliases(program).reachable(program.main.yields)
        taped = {alloc for alloc in taped if alloc.result not in results}
    return program.map(_Layer(taped).function) if taped else program


def _taped(region: Region) -> Iterator[Op]:
    """A launch's tapes are those of replays, which are short and stay in the cache."""
    for op in region.ops:
        if op.code is ops.FOR:
            yield from _taped_by(op)
        for inner in () if op.code is ops.LAUNCH else op.regions:
            yield from _taped(inner)


def _taped_by(loop: Op) -> Iterator[Op]:
    body = loop.regions[0]
    kept = {
        base(op.args[1])
        for op in body.ops
        if op.code is ops.STORE and is_outside(op.args[0], loop) and body.params[0] in op.args[2:]
    }
    kept |= {base(each.next) for each in ops.carried(loop) if each.param in kept}
    for op in body.ops:
        if op.code is ops.ALLOC and op.result in kept and op.args and not op.attr.zeroed:
            yield from [op] * is_float(op.attr.type.element)


class _Layer(Rewriter):
    def __init__(self, taped: set[Op]) -> None:
        super().__init__()
        self.taped = taped
        self.slabs: dict[Op, Sequence[Value]] = {}  # for each `alloc`, with the elements in use
        self.trips_left: dict[Op, Value] = {}

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op in self.taped:
            return [self.carve(op)]
        allocs = [each for each in op.regions[0].ops if each in self.taped] if op.regions else []
        if not allocs:
            return self.copy(op)
        b, body = self.b, op.regions[0]

        def trip(state: Sequence[Value]) -> list[Value]:
            self.slabs.update(zip(allocs, zip(state[::2], state[1::2], strict=True), strict=True))
            left = b.sub(self[op.args[0]], self[body.params[0]])
            self.trips_left.update(dict.fromkeys(allocs, left))
            self.visit_all(body)
            return [value for each in allocs for value in self.slabs[each]]

        empty = [(self.flat(b.alloc(each.attr.type.element, [0])), const(0)) for each in allocs]
        self.copy_loop(op, ops.carried(op), [value for pair in empty for value in pair], trip)
        return None

    def flat(self, slab: Value) -> Value:
        return self.b.coerce(slab, Array(ops.array_type(slab).element, (None,)))

    def carve(self, alloc: Op) -> Value:
        b, (slab, used), extents = self.b, self.slabs[alloc], self.each(alloc.args)
        size = reduce(b.mul, extents)
        # As floats, since an absurd size must reach the allocator and not wrap around.
        is_small = b.emit(ops.LE, reduce(b.mul, [b.coerce(each, F64) for each in extents]), SLAB)
        lines = b.add(b.emit(ops.FLOORDIV, b.add(size, -1), _LINE), 1)
        room = b.mul(b.add(lines, b.emit(ops.SELECT, b.emit(ops.LT, size, _PAGES), 0, 9)), _LINE)
        fits = b.emit(ops.AND, is_small, b.emit(ops.LE, b.add(used, room), b.dim(slab, 0)))

        def shared() -> list[Value]:
            most = b.emit(ops.MAX, b.emit(ops.FLOORDIV, SLAB, room), 1)
            count = b.emit(ops.MIN, most, self.trips_left[alloc])
            return [self.flat(b.alloc(alloc.attr.type.element, [b.mul(count, room)]))]

        def alone() -> list[Value]:
            return [self.flat(b.emit(ops.RESHAPE, self.copy(alloc)[0], size))]

        slab, start = b.if_else(
            fits, lambda: [slab, used], lambda: [*b.if_else(is_small, shared, alone), const(0)]
        )
        self.slabs[alloc] = slab, b.add(start, room)
        return b.emit(ops.RESHAPE, b.emit(ops.SLICE, slab, start, size, 1, attr=0), *extents)
