"""Copies of the box of an array that a loop nest reads and something later overwrites.

An all-pairs loop then costs one copy of the positions a step, where taping its loads would cost
their square.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from retrograd.analysis.emitted_bounds import TYPICAL_TRIPS, Ranges
from retrograd.analysis.nesting import is_outside
from retrograd.autodiff.reverse.primal import Primal
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Op, Value, const
from retrograd.ir.types import I64, Array, is_reference


@dataclass(eq=False)
class Snapshot:
    """Taken just before `ranges.loop`. `copy` and `corner` stand in for what that gives."""

    array: Value
    ranges: Ranges
    copy: Value
    corner: tuple[Value, ...]
    accesses: list[Op]

    @property
    def stand_ins(self) -> tuple[Value, ...]:
        return self.copy, *(each for each in self.corner if not isinstance(each, Const))

    def indices(self, axis: int) -> list[Value]:
        return list(dict.fromkeys(ops.indices(access)[axis] for access in self.accesses))

    def estimated_size(self) -> int:
        return math.prod(
            extent or 1 + max(map(self._estimated_width, self.indices(axis)))
            for axis, extent in enumerate(ops.array_type(self.array).extents)
        )

    def _estimated_width(self, index: Value) -> int:
        return TYPICAL_TRIPS - 1 if (width := self.ranges.width(index)) is None else width

    def box(self, b: Builder, primal: Callable[[Value], Value]) -> list[Value]:
        """Emit a view of what is to be copied. Gives that, and then the corner's stand-ins."""
        box, corner = primal(self.array), list[Value]()
        for axis, static in enumerate(ops.array_type(self.array).extents):
            if static is None:
                indices = self.indices(axis)
                if None in map(self.ranges.width, indices):
                    corner.append(const(0))
                    continue
                lows, highs = zip(*(self.ranges.emit(b, primal, i) for i in indices), strict=True)
                # A guarded load can have bounds beyond the array.
                low = reduce(partial(b.emit, ops.MIN), lows)
                low = b.emit(ops.MAX, low, 0)
                end = b.add(reduce(partial(b.emit, ops.MAX), highs), 1)
                count = b.emit(ops.MAX, b.sub(b.emit(ops.MIN, end, b.dim(box, axis)), low), 0)
                box = b.emit(ops.SLICE, box, low, count, 1, attr=axis)
                corner.append(low)
        return [box, *corner]


class Snapshots:
    def __init__(self, primal: Primal) -> None:
        self.primal = primal
        self._ranges: dict[Op, Ranges] = {}
        self._found: dict[tuple[Op, Value], Snapshot] = {}

    def offer(self, load: Op, loops: Sequence[Op]) -> Snapshot | None:
        """A snapshot that would serve the load, before the outermost of `loops` that allows it."""
        array = load.args[0]
        for loop in reversed(loops):
            unchanged = is_outside(array, loop) and not self.primal.aliases.changes(loop, array)
            if unchanged and (new := self.covering([load], loop)):
                if (snapshot := self._found.setdefault((loop, array), new)) is not new:
                    snapshot.accesses.append(load)
                return snapshot
        return None

    def covering(self, accesses: list[Op], loop: Op, at_any_cost: bool = False) -> Snapshot | None:
        """A new snapshot for these accesses to one array, if their indices can be bounded.

        Where they cannot, it takes the whole of an axis only `at_any_cost`, or if a nest of loops
        gathers from it that has a trip for each of its items, as over a list of neighbours.
        """
        array = accesses[0].args[0]
        if not isinstance(type := array.type, Array) or is_reference(type.element):
            return None
        if self.primal.aliases.may_be_missing(array):
            return None
        ranges = self._ranges.setdefault(loop, Ranges(loop, self.primal.nesting))
        for access in accesses:
            for axis, (static, index) in enumerate(
                zip(type.extents, ops.indices(access), strict=True)
            ):
                bounded = static is not None or ranges.width(index) is not None
                if not (bounded or at_any_cost or self._is_swept(access, axis, loop)):
                    return None
        corner = tuple(Value(I64) if static is None else const(0) for static in type.extents)
        return Snapshot(array, ranges, Value(Array(type.element, type.extents)), corner, accesses)

    def _is_swept(self, access: Op, axis: int, loop: Op) -> bool:
        """Whether the count of some loop of the nest is that extent, so that a copy of the whole
        axis costs each trip a constant."""
        nesting, array = self.primal.nesting, access.args[0]
        around, extent = nesting.loops(nesting.home[access]), ops.stated_extent(array, axis)
        for count in (each.args[0] for each in around[: around.index(loop) + 1]):
            measures = count.op and (count.op.code, count.op.args, count.op.attr)
            if count is extent or measures == (ops.DIM, (array,), axis):
                return True
        return False
