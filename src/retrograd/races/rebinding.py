"""Updates in place an array that a `prange` loop replaces, element by element, in every trip.

    for i in prange(n): total = total + x[i]   ->   total[:] = total + x[i], in a copy

That is an accumulation, where the other is a variable that all trips assign. If broadcasting would
change the array's shape, a serial copy of the loop runs instead.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from retrograd.analysis.nesting import Nesting, is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Effect, Op, Program, Value, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, Scalar


def update_in_place(program: Program) -> Program:
    if not any(map(_carried_arrays, program.walk())):
        return program
    return program.map(lambda body: _Updater(Nesting([body])).function(body))


def _carried_arrays(op: Op) -> list[ops.Carried]:
    return [
        each
        for each in (ops.carried(op) if ops.is_threaded(op) and op.attr.prange else ())
        if isinstance(each.param.type, Array) and isinstance(each.param.type.element, Scalar)
    ]


@dataclass
class _Lineage:
    """The arrays by which a trip gets from its parameter to the next, each made from the last."""

    loop: Op
    nesting: Nesting
    arrays: set[Value] = field(default_factory=set)
    loads: dict[Op, Op] = field(default_factory=dict)  # each with the store that it is for
    stores: set[Op] = field(default_factory=set)
    handovers: Counter[Value] = field(default_factory=Counter)

    def holds(self, each: ops.Carried) -> bool:
        """Whether one buffer can stand for them all, because nothing else sees them."""
        if not self.hands_over(each.next, each.param) or not self.stores:
            return False
        body, passed = self.loop.regions[0], Counter(self.loop.regions[0].yields)
        for op in body.walk():
            passed.update(value for region in op.regions for value in region.yields)
            if op.code is not ops.DIM and op not in self.loads and op not in self.stores:
                passed.update(op.args)
        extents = (n for array in self.made() for n in array.args)
        is_private = all(passed[array] == self.handovers[array] for array in self.arrays)
        return is_private and all(map(self.is_settled, extents))

    def made(self) -> list[Op]:
        code = self.loop.regions[0].walk()
        return [op for op in code if op.code is ops.ALLOC and op.result in self.arrays]

    def hands_over(self, value: Value, start: Value) -> bool:
        self.handovers[value] += 1
        return self.descends(value, start)

    def descends(self, value: Value, start: Value) -> bool:
        if value is start or value in self.arrays:
            self.arrays.add(value)
            return True
        if (op := value.op) is None or value.depth < start.depth:
            return False
        if op.code is ops.IF:
            k = op.results.index(value)
            found = all(self.hands_over(arm.yields[k], start) for arm in op.regions)
        elif op.code in ops.LOOPS:
            (inner,) = (each for each in ops.carried(op) if each.result is value)
            found = self.hands_over(inner.next, inner.param) and self.hands_over(
                inner.initial, start
            )
        else:
            found = op.code is ops.ALLOC and not op.attr.zeroed and self.is_filled(op, start)
        self.arrays.update([value] if found else [])
        return found

    def is_filled(self, alloc: Op, start: Value) -> bool:
        """Whether one statement fills it, each element from the same one of an earlier array."""
        code = self.nesting.home[alloc].walk()
        stores = [op for op in code if op.code is ops.STORE and op.args[0] is alloc.result]
        loads: dict[Op, Op] = {}
        for store in stores:
            region = self.nesting.home[store]
            inner = (op for op in self.nesting.loops(region) if is_outside(alloc.result, op))
            counters = {loop.regions[0].params[0] for loop in inner}
            if counters != {k for k in ops.indices(store) if not isinstance(k, Const)}:
                return False
            earlier = region.ops[: region.ops.index(store)]
            loads |= {op: store for op in earlier if _reads_same_element(op, store)}
        for source in dict.fromkeys(load.args[0] for load in loads):
            own = {load: store for load, store in loads.items() if load.args[0] is source}
            is_whole = set(own.values()) == set(stores) and len({op.at for op in stores}) == 1
            if is_whole and source is not alloc.result and self.descends(source, start):
                self.loads |= own
                self.stores.update(stores)
                return True
        return False

    def is_settled(self, extent: Value) -> bool:
        """Whether it is the same in every trip, as long as the shapes of these arrays are."""
        if is_outside(extent, self.loop):
            return True
        if (op := extent.op) is None or op.code.effect is not Effect.NONE:
            return False
        return (
            op.args[0] in self.arrays if op.code is ops.DIM else all(map(self.is_settled, op.args))
        )


def _reads_same_element(load: Op, store: Op) -> bool:
    if load.code is not ops.LOAD or load.args[0].type != store.args[0].type:
        return False
    pairs = enumerate(zip(ops.indices(load), ops.indices(store), strict=True))
    return all(i is j or _broadcasts(i, j, load.args[0], axis) for axis, (i, j) in pairs)


def _broadcasts(index: Value, plain: Value, array: Value, axis: int) -> bool:
    """Whether `index` is `0 if array.shape[axis] == 1 else plain`."""
    op = index.op
    if op is None or op.code is not ops.SELECT or op.args[1:] != (zero(index.type), plain):
        return False
    test = op.args[0].op
    if test is None or test.code is not ops.EQ or not isinstance(one := test.args[1], Const):
        return False
    dim = test.args[0].op
    measured = dim is not None and (dim.code, dim.args, dim.attr) == (ops.DIM, (array,), axis)
    return one.value == 1 and (measured or test.args[0] is ops.stated_extent(array, axis))


class _Updater(Rewriter):
    def __init__(self, nesting: Nesting) -> None:
        super().__init__()
        self.nesting = nesting
        self.buffers: dict[Value, Value] = {}  # for each array of a lineage
        self.loads: dict[Op, Op] = {}

    def __getitem__(self, old: Value) -> Value:
        return self.buffers.get(old) or super().__getitem__(old)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        b = self.b
        if op.code is ops.ALLOC and op.result in self.buffers:
            return None
        if op in self.loads:
            return [b.load(self[op.args[0]], self.each(ops.indices(self.loads[op])))]
        arrays = [each for each in _carried_arrays(op) if each.param not in self.buffers]
        tried = {each: _Lineage(op, self.nesting) for each in arrays}
        if not (found := {each: line for each, line in tried.items() if line.holds(each)}):
            return self.copy(op)

        def in_place() -> list[Value]:
            outer = self.buffers, self.loads
            for each, line in found.items():
                buffer = b.coerce(b.copy(self[each.initial]), each.param.type)
                self.buffers = self.buffers | dict.fromkeys([*line.arrays, each.result], buffer)
                self.loads = self.loads | line.loads
            self.copy_loop(op, [each for each in ops.carried(op) if each not in found])
            results = self.each(op.results)
            self.buffers, self.loads = outer
            return results

        def serially() -> Sequence[Value]:
            reason = "broadcasting changes the shape of an array that it sums into"
            return self.restate(op, FALSE, prange=False, fallback=True, reason=reason)

        tests = [t for each, line in found.items() for t in self.shape_tests(each, line)]
        return b.if_else(b.all(tests), in_place, serially)

    def shape_tests(self, each: ops.Carried, line: _Lineage) -> list[Value]:
        b, first = self.b, self[each.initial]

        def before(extent: Value) -> Value:
            if is_outside(extent, line.loop):
                return self[extent]
            op = extent.op
            assert op is not None
            args = [first] if op.code is ops.DIM else map(before, op.args)
            return b.emit(op.code, *args, attr=op.attr)

        pairs = (pair for op in line.made() for pair in zip(op.args, b.shape(first), strict=True))
        return [b.emit(ops.EQ, before(extent), wanted) for extent, wanted in pairs]
