"""Writes each group of nests as one loop. An array that only they use loses that loop's axis.

    t = alloc(n, m)
    for i in range(n): t[i, :] = a[i, :] * 2          for i in range(n):
    for i in range(n): s[i] = sum(t[i, :])      ->        t = alloc(m)
                                                          t[:] = a[i, :] * 2
                                                          s[i] = sum(t[:])

The loops inside are fused in the next round, until what is left of `t` fits in registers. A
derivative then recomputes it, where it would have kept the whole array and given it a shadow.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import use_counts
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64
from retrograd.optimize.fusion.grouping import Grouper, Item
from retrograd.optimize.fusion.nests import Axis, is_nest


def fuse_nests(program: Program) -> Program:
    fused: set[Region] | None = None  # the bodies of the loops that the last round made
    if sum(map(is_nest, program.walk())) < 2:
        return program
    while fused is None or fused:
        grouper, orders = Grouper(Aliases(program)), {}
        inner = (region for op in program.walk() for region in op.regions)
        for region in [*program.functions.values(), *inner] if fused is None else fused:
            if order := grouper.order(region, inner=fused is not None):
                orders[region] = order
        fused = set()
        if orders:
            program = program.map(partial(_merged, orders, fused))
    return program


def _merged(orders: dict[Region, list[Item]], fused: set[Region], body: Region) -> Region:
    return _Merger(orders, fused, use_counts(body)).function(body)


class _Merger(Rewriter):
    def __init__(
        self, orders: dict[Region, list[Item]], fused: set[Region], uses: Counter[Value]
    ) -> None:
        super().__init__()
        self.orders, self.fused, self.uses = orders, fused, uses
        self.dropped: dict[Value, int] = {}  # the axis that each shrunken array has lost
        self.lifted: tuple[Op, Value] | None = None  # an inner loop that takes the fused trip

    def visit_all(self, region: Region) -> None:
        if (items := self.orders.get(region)) is None:
            super().visit_all(region)
            return
        own = {op.result for op in region.ops if op.code is ops.ALLOC}
        groups = {item: item.choices[0] for item in items if len(item.ops) > 1}
        shrunken = {item: self.shrinkable(axes, own) for item, axes in groups.items()}
        for arrays in shrunken.values():
            self.dropped |= arrays
        for item in items:
            if item in groups:
                self.merge(groups[item], list(shrunken[item]))
            elif item.ops[0].code is not ops.ALLOC or item.ops[0].result not in self.dropped:
                self.visit(item.ops[0])

    def shrinkable(self, axes: Sequence[Axis], candidates: set[Value]) -> dict[Value, int]:
        inside = (op for axis in axes for op in axis.nest.regions[0].walk())
        accesses = Counter(op.args[0] for op in inside if op.code in ops.ACCESSES)
        found = {}
        for array, count in accesses.items():
            if array in candidates and count == self.uses[array]:
                planes = [axis.planes[array] for axis in axes if array in axis.planes]
                if common := frozenset.intersection(*planes):
                    found[array] = min(common)[0]
        return found

    def merge(self, axes: Sequence[Axis], arrays: Sequence[Value]) -> None:
        b, first = self.b, axes[0].nest

        def trip(number: Value, *state: Value) -> list[Value]:
            for array in arrays:
                self.allocate(array)
            following: list[Value] = []
            for axis in axes:
                own = state[len(following) :][: len(axis.nest.results)]
                following += self.one_trip(axis, number, own)
            return following

        initial = self.each(value for axis in axes for value in axis.nest.args[2:])
        body = b.region([I64, *(value.type for value in initial)], trip, arm=False)
        self.fused.add(body)
        b.at, count, info = first.at, self[axes[0].count], first.attr
        results = b.emit_all(ops.FOR, count, first.args[1], *initial, attr=info, regions=(body,))
        self.bind([result for axis in axes for result in axis.nest.results], results)

    def allocate(self, array: Value) -> None:
        assert array.op is not None
        extents = self.each(array.op.args)
        del extents[self.dropped[array]]
        self.b.at, element = array.op.at, ops.array_type(array).element
        self.values[array] = self.b.alloc(element, extents, array.op.attr.zeroed)

    def one_trip(self, axis: Axis, number: Value, state: Sequence[Value]) -> list[Value]:
        if axis.loop is axis.nest:
            return self.inline(axis.nest.regions[0], [number, *state])
        self.b.at, self.lifted = axis.nest.at, (axis.loop, number)
        self.restate(axis.nest, FALSE)
        self.lifted = None
        return []

    def rewrite(self, op: Op) -> Sequence[Value]:
        if self.lifted and op is self.lifted[0]:
            return self.inline(op.regions[0], [self.lifted[1]])
        if op.code in ops.ACCESSES and op.args[0] in self.dropped:
            args = self.each(op.args)
            del args[len(args) - len(ops.indices(op)) + self.dropped[op.args[0]]]
            return self.b.emit_all(op.code, *args, attr=op.attr)
        return self.copy(op)
