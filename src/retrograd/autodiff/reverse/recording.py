"""The forward sweep: the primal's own work, plus the stores that the plan calls for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from retrograd.analysis.ranges import Ranges
from retrograd.analysis.reductions import reductions
from retrograd.autodiff.reverse.planner import Plan
from retrograd.autodiff.reverse.primal import Primal
from retrograd.autodiff.reverse.replay import is_outward_write
from retrograd.autodiff.reverse.sweep import Draft
from retrograd.autodiff.reverse.tapes import Layout, Tape
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Effect, Op, Region, Value, const, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import OPAQUE

FIRST_ROWS = 16


@dataclass(frozen=True, slots=True)
class Reversal:
    """All that is decided about one function."""

    primal: Primal
    draft: Draft
    plan: Plan
    layout: Layout


class TapeUser(Rewriter):
    def __init__(self, builder: Builder, reversal: Reversal) -> None:
        super().__init__(builder)
        self.reversal = reversal
        self.plan = reversal.plan
        self.layout = reversal.layout

    def slot(self, value: Value) -> tuple[Value, list[Value]]:
        """The array and the indices where a kept value lives in this trip."""
        tape = self.layout.tape_of[value]
        indices = [self[i] if isinstance(i, Value) else const(i) for i in tape.indices(value)]
        return self[tape.array], indices


class Recorder(TapeUser):
    def keep(self, values: Sequence[Value]) -> None:
        for value in values:
            if value in self.layout.tape_of:
                array, indices = self.slot(value)
                self.b.store(array, self[value], indices)

    def define(self, stand_ins: Sequence[Value], values: Sequence[Value]) -> None:
        self.bind(stand_ins, values)
        self.keep(stand_ins)

    def visit_all(self, region: Region) -> None:
        self.keep(region.params)
        for op in region.ops:
            self.visit(op)
            self.keep(op.results)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op in self.plan.replayed:
            return _FirstRun(self, op).copy(op)
        if op.code in ops.LOOPS:
            self.loop(op)
        elif op.code is ops.IF:
            self.branch(op)
        elif frame := self.reversal.draft.frames.get(op):
            name, types = f"{op.attr.name}.forward", (*op.attr.results, OPAQUE)
            *results, tape = self.b.call(name, self.each(op.args), types)
            self.define([frame], [tape])
            return results
        else:
            return self.copy(op)
        return None

    def branch(self, op: Op) -> None:
        handed = {arm: self.layout.handed_out.get(arm, []) for arm in op.regions}
        every = [value for values in handed.values() for value in values]

        def arm(region: Region) -> list[Value]:
            self.visit_all(region)
            own = set(handed[region])
            return [self[value] if value in own else zero(value.type) for value in every]

        self.bind(every, self.copy_branch(op, range(len(op.results)), arm))

    def loop(self, op: Op) -> None:
        for snapshot in dict.fromkeys(self.plan.snapshots.values()):
            if snapshot.ranges.loop is op:
                self.define(
                    (snapshot.copy, *snapshot.corner), snapshot.take(self.b, self.__getitem__)
                )
        tapes = self.layout.before.get(op, [])
        arrays = [tape.array for tape in tapes]
        self.bind(arrays, list(map(self.allocate, tapes)))
        growing = arrays if op.code is ops.WHILE else []

        def trip(current: Sequence[Value]) -> Sequence[Value]:
            self.bind(growing, self.make_room(current, self[op.regions[0].params[0]]))
            self.visit_all(op.regions[0])
            return self.each(growing)

        self.bind(growing, self.copy_loop(op, ops.carried(op), self.each(growing), trip))
        self.keep(arrays)

    def allocate(self, tape: Tape) -> Value:
        ranges = Ranges(tape.nest[0], self.reversal.primal.nesting)
        extents = [
            self.b.emit(ops.MAX, ranges.emit(self.b, self.__getitem__, loop.args[0])[1], 0)
            if loop.code is ops.FOR
            else const(FIRST_ROWS)
            for loop in tape.nest
        ]
        width = [len(tape.members)] if len(tape.members) > 1 else []
        return self.b.alloc(tape.members[0].type, [*extents, *width])

    def make_room(self, arrays: Sequence[Value], trip: Value) -> Sequence[Value]:
        b = self.b

        def doubled(array: Value) -> Value:
            rows, *others = b.shape(array)
            larger = b.alloc(ops.array_type(array).element, [b.mul(rows, 2), *others])
            b.copy_into(larger, array)
            return b.coerce(larger, array.type)

        if not arrays:
            return ()
        full = b.emit(ops.EQ, trip, b.dim(arrays[0], 0))
        return b.if_else(full, partial(map, doubled, arrays), lambda: arrays)


class Replayer(Recorder):
    """Runs one trip of a replayed loop again, without what the first run has already done."""

    def __init__(self, builder: Builder, reversal: Reversal, loop: Op) -> None:
        super().__init__(builder, reversal)
        self.replayed = loop

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.code.effect is Effect.REPORT or is_outward_write(op, self.replayed):
            return None
        return super().rewrite(op) if op.code.effect is Effect.NESTED else _pinned(self, op)


class _FirstRun(Rewriter):
    """A replayed loop in the forward sweep: it keeps nothing, and rounds as its replay will."""

    def __init__(self, recorder: Recorder, loop: Op) -> None:
        super().__init__(recorder.b)
        self.values = recorder.values
        self.replayed = loop
        self.totals = {update for found in reductions(loop).values() for update in found.updates}

    def rewrite(self, op: Op) -> Sequence[Value]:
        unread = op in self.totals or is_outward_write(op, self.replayed)
        return self.copy(op) if unread else _pinned(self, op)


def _pinned(rewriter: Rewriter, op: Op) -> Sequence[Value]:
    """The op with its sum in source order, so that two runs of it agree bit for bit."""
    if op.attr is ops.Rounding.REORDER:
        return rewriter.b.emit_all(op.code, *rewriter.each(op.args))
    if op.code is ops.ACCUMULATE:
        attr = replace(op.attr, rounding=None)
        return rewriter.b.emit_all(op.code, *rewriter.each(op.args), attr=attr)
    return rewriter.copy(op)
