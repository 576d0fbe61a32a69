"""Splits a loop at its boundaries, so that the interior needs no `%`, wrap or clamp.

    for i in range(n): u[(i + 1) % n]   ->   for i in range(n - 1): u[i + 1]; then the last trip

The interior's indices are then linear, so it loses its checks, gathers its stencils and is
vectorised. The bounds are computed before the loop, and hold for any `n` and any offset.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from retrograd.analysis.dependence.loops import follows_from
from retrograd.analysis.integers.bridge import split_offset
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Op, Program, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64
from retrograd.races.guards import replay
from retrograd.schedule.simd.independence import is_innermost

MOST_OPS = 600  # in a loop, which is written three times
_TAME = 1 << 60  # sums of a few such numbers cannot overflow
_FEW_TRIPS = 16


@dataclass(frozen=True, slots=True)
class _Edge:
    """An op that gives `index` itself wherever `low <= index < stop`."""

    index: Value
    slope: int
    low: Value | None
    stop: Value | None
    inclusive: bool = False  # of `stop`


def split_boundaries(program: Program) -> Program:
    loops = (op for op in program.walk() if is_innermost(op) and op.args[1] is FALSE)
    found = {loop: edges for loop in loops if (edges := _edges(loop))}
    return program.map(_Splitter(found).function) if found else program


def _edges(loop: Op) -> dict[Op, _Edge]:
    """The edges that some access's index comes from."""
    inside, count = list(loop.regions[0].walk()), loop.args[0]
    short = isinstance(count, Const) and count.value <= _FEW_TRIPS
    if loop.attr.fallback or short or len(inside) > MOST_OPS:
        return {}
    pending = [index for op in inside if op.code in ops.ACCESSES for index in ops.indices(op)]
    found, seen = {}, set()
    while pending:
        op = pending.pop().op
        if op is None or op in seen or not op.code.elementwise or is_outside(op.result, loop):
            continue
        seen.add(op)
        pending += op.args
        if op.result.type == I64 and (edge := _edge(op, loop)):
            found[op] = edge
    return found


def _edge(op: Op, loop: Op) -> _Edge | None:
    if op.code not in (ops.MOD, ops.WRAP, ops.MIN, ops.MAX):
        return None
    index, bound = op.args
    if op.code in (ops.MIN, ops.MAX) and is_outside(index, loop):
        index, bound = bound, index
    trip = loop.regions[0].params[0]
    if not (slope := _slope(index, trip)) or not is_outside(bound, loop):
        return None
    if not follows_from(index, trip.depth, [trip]):
        return None
    match op.code:
        case ops.MOD:  # a constant modulus makes a pattern that repeats, and no boundary
            return None if isinstance(bound, Const) else _Edge(index, slope, const(0), bound)
        case ops.WRAP:  # others are seldom negative, which one test before the loop will show
            return _Edge(index, slope, const(0), None) if split_offset(index)[1] < 0 else None
        case ops.MIN:
            return _Edge(index, slope, None, bound, inclusive=True)
    return _Edge(index, slope, bound, None)


def _slope(index: Value, trip: Value) -> int:
    """1 or -1 if that is how the index moves with each trip, and else 0."""
    slope = 1
    while (op := index.op) is not None and op.code in (ops.ADD, ops.SUB, ops.NEG):
        moving = [k for k, arg in enumerate(op.args) if arg.depth >= trip.depth]
        if len(moving) != 1:
            return 0
        if op.code is ops.NEG or (op.code is ops.SUB and moving == [1]):
            slope = -slope
        index = op.args[moving[0]]
    return slope if index is trip else 0


class _Splitter(Rewriter):
    def __init__(self, edges: dict[Op, dict[Op, _Edge]]) -> None:
        super().__init__()
        self.edges = edges
        self.idle: dict[Op, _Edge] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.idle:
            return [self[self.idle[op].index]]
        if op not in self.edges:
            return self.copy(op)
        b, edges = self.b, self.edges[op]
        count = b.emit(ops.MAX, self[op.args[0]], 0)
        first, end = self.interior(op, list(edges.values()), count)
        state = self.trips(op, const(0), first, self.each(op.args[2:]))
        self.idle = edges
        state = self.trips(op, first, end, state)
        self.idle = {}
        return self.trips(op, end, count, state)

    def trips(self, loop: Op, first: Value, end: Value, state: Sequence[Value]) -> Sequence[Value]:
        def trip(number: Value, *carried: Value) -> list[Value]:
            return self.inline(loop.regions[0], [self.b.add(number, first), *carried])

        self.b.at = loop.at
        return self.b.for_loop(self.b.sub(end, first), state, trip, info=loop.attr)

    def interior(self, loop: Op, edges: Sequence[_Edge], count: Value) -> tuple[Value, Value]:
        """The first trip in which all the edges are idle, and the end of those."""
        b, trip = self.b, loop.regions[0].params[0]
        firsts: list[Value] = [const(0)]
        ends, operands = [count], []
        for edge in edges:
            operands.append(start := replay(self, edge.index, trip.depth, {trip: const(0)}))
            rises = edge.slope > 0
            if edge.low is not None:
                operands.append(low := self[edge.low])
                gap = b.sub(low, start)
                (firsts if rises else ends).append(gap if rises else b.sub(1, gap))
            if edge.stop is not None:
                operands.append(stop := self[edge.stop])
                room = b.add(b.sub(stop, start), int(edge.inclusive))
                (ends if rises else firsts).append(room if rises else b.sub(1, room))
        for value in operands:
            tame = b.emit(ops.AND, b.emit(ops.LT, -_TAME, value), b.emit(ops.LT, value, _TAME))
            ends.append(b.emit(ops.SELECT, tame, count, 0))
        first = b.emit(ops.MIN, reduce(partial(b.emit, ops.MAX), firsts), count)
        return first, b.emit(ops.MAX, reduce(partial(b.emit, ops.MIN), ends), first)
