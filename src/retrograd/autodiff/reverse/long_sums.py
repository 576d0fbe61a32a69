"""Has the long sums of float32 adjoints taken in float64.

An element that every trip of a loop reads gets a term of its adjoint from each. If it is read from
a float64 copy, no value changes, and the terms are summed in the copy's shadow:

    for i: for k: w[k]   ->   wide = float64(w); for i: for k: float32(wide[k])

A loop that steps a state through time is left alone: its trips are few beside the elements that
each reads, and a wider array would slow them all.
"""

from collections.abc import Sequence

from retrograd.analysis.activity import Activity
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Program, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F32, F64, Array, is_reference


def widen_shared_reads(program: Program, wrt: Sequence[int], outputs: Sequence[int]) -> Program:
    if not any(map(_reads_single, program.walk())):
        return program
    return program.map(_Widener(Activity(program, wrt, outputs)).function)


def _reads_single(op: Op) -> bool:
    return op.code is ops.LOAD and op.result.type == F32 and isinstance(op.args[0].type, Array)


class _Widener(Rewriter):
    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.activity, self.aliases = activity, activity.aliases
        self.copies: dict[Op, Value] = {}  # by the load that reads each
        self.loops: list[Op] = []

    def rewrite(self, op: Op) -> Sequence[Value]:
        b = self.b
        if op in self.copies:
            return [b.coerce(b.load(self.copies[op], self.each(op.args[1:])), F32)]
        if op.code not in ops.LOOPS:
            return self.copy(op)
        made: dict[Value, Value] = {}
        for load in self.shared_loads(op):
            if (array := load.args[0]) not in made:
                made[array] = self.widened(self[array])
            self.copies[load] = made[array]
        self.loops.append(op)
        results = self.copy(op)
        self.loops.pop()
        return results

    def widened(self, array: Value) -> Value:
        b = self.b
        wide = b.alloc(F64, b.shape(array))
        b.for_each(b.shape(array), lambda at: b.store(wide, b.coerce(b.load(array, at), F64), at))
        return wide

    def shared_loads(self, loop: Op) -> list[Op]:
        """The loads that different trips may well make of one element, if a copy costs little."""
        if any(each.code is ops.FOR and each.attr.role for each in (*self.loops, loop)):
            return []
        body, aliases = loop.regions[0], self.aliases
        loads = [
            op
            for op in filter(_reads_single, body.walk())
            if op not in self.copies and self.activity.is_active_access(op)
            if is_outside(op.args[0], loop) and not aliases.may_be_missing(op.args[0])
            if not aliases.changes(loop, op.args[0])
        ]
        if not loads:
            return []
        trips = _following(loop)
        stores = (op for op in body.walk() if op.code is ops.STORE and is_outside(op.args[0], loop))
        rewrites = any(trips.isdisjoint(ops.indices(store)) for store in stores)
        if rewrites or any(is_reference(each.param.type) for each in ops.carried(loop)):
            return []
        shared = (load for load in loads if trips.isdisjoint(ops.indices(load)))
        return [load for load in shared if not self.loops or _covers(load, loop)]


def _following(loop: Op) -> set[Value]:
    """The values that are computed from a loop's counter, other than by looking it up."""
    found = set(loop.regions[0].params)
    for op in loop.regions[0].walk():
        if op.code.elementwise and not found.isdisjoint(op.args):
            found.add(op.result)
    return found


def _covers(load: Op, loop: Op) -> bool:
    """Whether each trip reads about all of the array: its indices count inner loops, or are few."""
    extents = ops.array_type(load.args[0]).extents
    return all(
        extent is not None
        or (index.op is None and not isinstance(index, Const) and not is_outside(index, loop))
        for index, extent in zip(ops.indices(load), extents, strict=True)
    )
