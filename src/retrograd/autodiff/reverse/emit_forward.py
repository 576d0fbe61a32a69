"""Emits the forward sweep: the primal's own work, plus the stores that the plan calls for.

for t in range(n): x = sin(x)   ->   tape = alloc(n); for t in range(n): tape[t] = x; x = sin(x)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from retrograd.analysis.emitted_bounds import Ranges
from retrograd.autodiff.reverse.adjoints import Draft
from retrograd.autodiff.reverse.checkpoints.loops import run_first
from retrograd.autodiff.reverse.checkpoints.state import Checkpoints
from retrograd.autodiff.reverse.frames import Frame
from retrograd.autodiff.reverse.metering import Meter, bytes_for, bytes_of
from retrograd.autodiff.reverse.planner import SupplyPlan
from retrograd.autodiff.reverse.primal import Primal
from retrograd.autodiff.reverse.replay import Replay
from retrograd.autodiff.reverse.snapshots import Snapshot
from retrograd.autodiff.reverse.tapes.forecast import count_rows
from retrograd.autodiff.reverse.tapes.layout import Tape, TapeLayout
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Region, Value, const, types_of
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64

FIRST_ROWS = 16


@dataclass(frozen=True, slots=True)
class Reversal:
    """All that is decided about one function."""

    primal: Primal
    draft: Draft
    plan: SupplyPlan
    layout: TapeLayout
    retained: set[Value]  # the sites, in any function, of memory that a tape keeps alive


class PrimalEmitter(Rewriter):
    """Emits the primal's ops, as one of the runs of a replay if it is given one."""

    def __init__(self, b: Builder, reversal: Reversal, replay: Replay) -> None:
        super().__init__(b)
        self.reversal = reversal
        self.plan = reversal.plan
        self.layout = reversal.layout
        self.replay = replay

    def slot(self, value: Value) -> tuple[Value, list[Value]]:
        """The array and the indices where a kept value lives in this trip."""
        tape = self.layout.tape_of[value]
        indices = self.each(tape.trips)
        if tape.ragged:
            indices = [self.b.add(self[tape.ragged.start], indices[-1])]
        return self[tape.array], [*indices, *([const(tape.stack.slots[value])] if tape.row else [])]

    def window(self, stand_in: Value) -> Value:
        """The slots of this trip that a callee has for one of its stacks."""
        array, (*trips, first) = self.slot(stand_in)
        for trip in trips:
            array = self.b.emit(ops.PICK, array, trip, attr=0)
        slots = self.reversal.draft.windows[stand_in]
        return self.b.emit(ops.SLICE, array, first, slots, 1, attr=0)

    def borrow(self, frame: Frame, windows: Sequence[Value]) -> None:
        """Take the caller's windows as a callee's own rows and fixed tapes."""
        tapes = {tape.array: tape for tape in self.layout.tape_of.values()}
        for array, window in zip(frame.windows, windows, strict=True):
            if not (extents := tapes[array].fixed):
                window = self.b.emit(ops.PICK, window, 0, attr=0)
            elif len(extents) > 1:
                window = self.b.emit(ops.RESHAPE, window, *extents)
            self.bind([array], [window])

    def find_rows(self, loop: Op) -> None:
        """Before a loop or its mirror: look up where its rows begin, if its tapes are ragged."""
        if (tape := self.layout.ragged.get(loop)) and tape.ragged:
            start = self.b.load(self[tape.ragged.starts], self.each(tape.trips[:-1]))
            self.bind([tape.ragged.start], [start])

    def within(self, snapshot: Snapshot, access: Op) -> list[Value]:
        """The operands of an access that is made to a snapshot instead."""
        indices = map(self.b.sub, self.each(ops.indices(access)), self.each(snapshot.corner))
        stored = self.each(access.args[1 : 1 + (access.code is not ops.LOAD)])
        return [self[snapshot.copy], *stored, *indices]

    def untaped(self, replay: Replay) -> PrimalEmitter:
        """An emitter for a run of `replay` within this run that keeps nothing."""
        joined = replace(self.replay, pinned=self.replay.pinned | replay.pinned)
        emitter = PrimalEmitter(self.b, self.reversal, joined)
        emitter.values = self.values
        return emitter

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op in self.replay.omitted:
            return None
        if op.code is ops.FOR and op.attr.segments == "open":
            return self.open_segments(op)
        if op.code is ops.ALLOC:
            attr = replace(op.attr, local_to=self.reversal.primal.local_to(op))
            return self.b.emit_all(op.code, *self.each(op.args), attr=attr)
        if op.regions or not op.args:
            return self.copy(op)
        private = None if op.code.is_call else self.replay.private.get(op.args[0])
        is_access = op.code in ops.ACCESSES
        args = self.within(private, op) if private and is_access else self.each(op.args)
        attr = op.attr
        if op in self.replay.pinned:
            attr = replace(attr, rounding=None) if op.code is ops.ACCUMULATE else None
        return self.b.emit_all(op.code, *args, attr=attr)

    def segment(
        self, wrapper: Op, start: Value, count: Value, values: Sequence[Value]
    ) -> list[Value]:
        """See Note [Segments]."""
        return self.inline(wrapper.regions[0], [const(0), start, count, *values])[2:]

    def open_segments(self, wrapper: Op) -> list[Value]:
        def trip(counter: Value, *values: Value) -> list[Value]:
            after = self.segment(wrapper, counter, const(1), values)
            return [after[0], *after]

        initial = self.each(wrapper.args[4:])
        trips, *final = self.b.while_loop(initial[0], initial, trip)
        return [trips, trips, *final]


class Recorder(PrimalEmitter):
    def __init__(self, b: Builder, reversal: Reversal, replay: Replay, meter: Meter) -> None:
        super().__init__(b, reversal, replay)
        self.meter = meter
        self.threaded = False  # where trips share the meter, they only add to it

    def charge(self, size: Value) -> None:
        self.meter.charge(size)
        if not self.threaded:
            self.meter.require()

    def keep(self, values: Sequence[Value]) -> None:
        for value in values:
            if value in self.layout.tape_of:
                array, indices = self.slot(value)
                self.b.store(array, self[value], indices)

    def define(self, stand_ins: Sequence[Value], values: Sequence[Value]) -> None:
        self.bind(stand_ins, values)
        self.keep(stand_ins)

    def visit_all(self, region: Region) -> None:
        for tape in self.layout.before.get(region, ()):
            if not (self.layout.frame and tape.array in self.layout.frame.windows):
                self.bind([tape.array], [self.allocate(tape)])
        self.keep(region.params)
        for op in region.ops:
            self.visit(op)
            self.keep(op.results)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op in self.replay.omitted:
            return None
        if op in self.plan.states:
            return self.checkpointed(op)
        if op.code in ops.LOOPS:
            return self.loop(op)
        if frame := self.reversal.draft.frames.get(op):
            return self.call(op, [], [frame])
        if op in self.reversal.draft.lent:
            return self.call(op, *self.reversal.draft.lent[op])
        if op.code is not ops.ALLOC:
            return super().rewrite(op)
        if (renewal := self.reversal.primal.renewals.get(op.result)) is None:
            return self.new_memory(op)
        # Until the last trip, any array will do.
        b, loop, type = self.b, renewal.loop, renewal.carried.param.type
        is_last = b.emit(ops.EQ, b.add(self[loop.regions[0].params[0]], 1), self[loop.args[0]])
        return b.if_else(
            is_last,
            lambda: [b.coerce(self.new_memory(op)[0], type)],
            lambda: [self[renewal.carried.param]],
        )

    def new_memory(self, alloc: Op) -> Sequence[Value]:
        if self.is_tape_memory(alloc):
            self.charge(bytes_for(self.b, alloc.result.type, self.each(alloc.args)))
        return super().rewrite(alloc) or ()

    def call(self, op: Op, windows: Sequence[Value], kept: Sequence[Value]) -> Sequence[Value]:
        args = [*self.each(op.args), *map(self.window, windows)]
        types = (*op.attr.results, *types_of(kept), I64)
        *results, size = self.b.call(f"{op.attr.name}.forward", args, types)
        self.charge(size)
        self.define(kept, results[len(op.results) :])
        return results[: len(op.results)]

    def is_tape_memory(self, alloc: Op) -> bool:
        """Whether this memory would have been freed, and made again, but for a tape."""
        nesting, program = self.reversal.primal.nesting, self.reversal.primal.program
        home = nesting.home[alloc]
        repeated = (
            nesting.loops(home)
            or self.reversal.draft.mirrors[self.reversal.draft.body] is not program.main
        )
        return bool(repeated) and alloc.result in self.reversal.retained

    def loop(self, op: Op) -> Sequence[Value] | None:
        for snapshot in self.plan.snapshots.get(op, ()):
            box, *corner = snapshot.box(self.b, self.__getitem__)
            self.charge(bytes_of(self.b, box))
            self.define(snapshot.stand_ins, [self.b.copy(box), *corner])
        if op in self.plan.replays:
            return self.untaped(self.plan.replays[op]).copy(op)
        tapes = self.layout.before.get(op, [])
        arrays = [tape.array for tape in tapes]
        for tape in tapes:
            if tape.ragged and self.layout.ragged[tape.nest[-1]] is tape:
                starts = self.new_tape(tape.ragged.starts, self.bounds(tape.nest[:-1]))
                total = count_rows(self.b, tape.nest, self.__getitem__, starts)
                self.define([tape.ragged.starts, tape.ragged.total], [starts, total])
        self.bind(arrays, list(map(self.allocate, tapes)))
        self.find_rows(op)
        growing = arrays if op.code is ops.WHILE else []

        def trip(current: Sequence[Value]) -> Sequence[Value]:
            self.bind(growing, self.make_room(current, self[op.regions[0].params[0]]))
            self.visit_all(op.regions[0])
            return self.each(growing)

        outer = self.threaded
        self.threaded |= ops.is_threaded(op)
        self.bind(growing, self.copy_loop(op, ops.carried(op), self.each(growing), trip))
        if self.threaded and not outer:
            self.meter.require()
        self.threaded = outer
        self.keep(arrays)
        return None

    def allocate(self, tape: Tape) -> Value:
        if tape.fixed is not None:
            return self.new_tape(tape.array, list(map(const, tape.fixed)), fixed=True)
        rows = [self[tape.ragged.total]] if tape.ragged else self.bounds(tape.nest)
        return self.new_tape(tape.array, [*rows, *map(const, tape.row)])

    def bounds(self, nest: Sequence[Op]) -> list[Value]:
        """The most trips of each loop; for a `while`, the rows to begin with."""

        def most_trips(loop: Op) -> Value:
            ranges = Ranges(nest[0], self.reversal.primal.nesting)
            return self.b.emit(ops.MAX, ranges.emit(self.b, self.__getitem__, loop.args[0])[1], 0)

        return [most_trips(loop) if loop.code is ops.FOR else const(FIRST_ROWS) for loop in nest]

    def new_tape(self, stand_in: Value, extents: Sequence[Value], fixed: bool = False) -> Value:
        self.charge(bytes_for(self.b, stand_in.type, extents))
        return self.b.alloc(ops.array_type(stand_in).element, extents, fixed=fixed)

    def make_room(self, arrays: Sequence[Value], trip: Value) -> Sequence[Value]:
        b = self.b

        def doubled(array: Value) -> Value:
            rows, *others = b.shape(array)
            self.charge(b.mul(bytes_of(b, array), 2))
            larger = b.alloc(ops.array_type(array).element, [b.mul(rows, 2), *others], extends=True)
            b.copy_into(larger, array)
            self.meter.refund(bytes_of(b, array))
            return b.coerce(larger, array.type)

        if not arrays:
            return ()
        full = b.emit(ops.EQ, trip, b.dim(arrays[0], 0))
        return b.if_else(full, partial(map, doubled, arrays), lambda: arrays)

    def checkpointed(self, wrapper: Op) -> list[Value]:
        """Emit a checkpointed loop.

        Each trip is emitted with its tape, to weigh it. The tape itself is dead code.
        """
        b, state, share = self.b, self.plan.states[wrapper], None
        if state.is_nested:  # just over half, so that a segment is one trip
            share = b.add(b.emit(ops.FLOORDIV, self.meter.available(), 2), 1)

        def step(trip: Value, values: Sequence[Value]) -> tuple[Sequence[Value], Value]:
            replay = self.untaped(state.replay).replay
            recorder = Recorder(self.b, self.reversal, replay, Meter(b, share))
            recorder.values = dict(self.values)
            return recorder.segment(wrapper, trip, const(1), values), share or recorder.meter.peak()

        others = self.reversal.primal.nesting.home[wrapper].ops
        later = Region((), others[others.index(wrapper) + 1 :], ()).walk()
        shares = any(op in self.layout.before or op in self.plan.snapshots for op in later)
        results, summary = run_first(
            Checkpoints(self.b, state, self.__getitem__), self.meter, step, shares
        )
        self.define(state.summary, summary)
        return results
