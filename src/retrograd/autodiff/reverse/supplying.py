"""Completes a draft: each mirrored region starts by fetching the primal values that it uses.

No tape is consumed, and only a checkpointed loop rewinds memory. So the arguments keep their
final values, and a pullback can sweep again.
"""

from collections.abc import Sequence
from functools import partial

from retrograd.autodiff.reverse.checkpoints.driver import run_reverse
from retrograd.autodiff.reverse.checkpoints.state import Checkpoints
from retrograd.autodiff.reverse.metering import Meter
from retrograd.autodiff.reverse.recording import PrimalEmitter, Recorder, Reversal
from retrograd.autodiff.reverse.replay import Replay
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Region, Value, const, zero


class Supplier(PrimalEmitter):
    def __init__(self, b: Builder, reversal: Reversal, meter: Meter) -> None:
        super().__init__(b, reversal, Replay())
        self.meter = meter

    def visit_all(self, region: Region) -> None:
        if (primal := self.reversal.draft.mirrors.get(region)) is not None:
            for value in self.layout.taped.get(primal, ()):
                self.values[value] = self.b.load(*self.slot(value))
            for op in filter(self.plan.recomputed.__contains__, primal.ops):
                self.visit(op)
        for op in filter(self.plan.used.__contains__, region.ops):
            self.visit(op)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if (snapshot := self.plan.served.get(op)) is not None:
            return self.b.emit_all(op.code, *self.within(snapshot, op))
        body = self.reversal.draft.mirrors.get(op.regions[0]) if op.code is ops.FOR else None
        if body is None:
            return self.copy(op)
        loop = self.reversal.primal.nesting.owner[body]
        if loop in self.plan.states:
            return self.checkpointed(op, loop)
        self.mirror_loop(op, loop)
        return None

    def mirror_loop(self, mirror: Op, loop: Op) -> None:
        b, rotated = self.b, self.plan.rotated.get(loop, [])
        share = self.prepare_replays(loop) if loop in self.plan.replays else None

        def trip(after: Sequence[Value]) -> list[Value]:
            counter = self[mirror.regions[0].params[0]]
            if loop not in self.reversal.draft.unordered:
                counter = b.sub(b.sub(self[mirror.args[0]], 1), counter)
            named = [loop.regions[0].params[0], *(each.next for each in rotated)]
            self.bind(named, [counter, *after])
            before = self.each(each.param for each in rotated)
            outer = self.meter
            if loop in self.plan.replays:
                self.meter = Meter(b, share)
                self.record(
                    loop, [counter, *(zero(total.type) for total in loop.results)], self.meter
                )
            self.visit_all(mirror.regions[0])
            if self.meter is not outer:
                outer.note_transient(self.meter.peak())
            self.meter = outer
            return before

        self.copy_loop(mirror, ops.carried(mirror), self.each(e.result for e in rotated), trip)

    def prepare_replays(self, loop: Op) -> Value | None:
        """Gives one thread's share of the budget."""
        b = self.b
        for snapshot in self.plan.replays[loop].private.values():
            if self.reversal.primal.lasting and any(
                a.code is not ops.LOAD for a in snapshot.accesses
            ):
                self.bind([snapshot.copy], [b.copy(self[snapshot.copy])])
        if self.meter.limit is None:
            return None
        return b.emit(ops.FLOORDIV, self.meter.available(), b.emit(ops.THREAD_COUNT))

    def record(self, loop: Op, params: Sequence[Value], meter: Meter) -> list[Value]:
        """Run a replayed loop's body with its tapes, and take over what it keeps."""
        body = loop.regions[0]
        recorder = Recorder(self.b, self.reversal, self.plan.replays[loop], meter)
        recorder.values = dict(self.values)
        yields = recorder.inline(body, params)
        self.bind(self.layout.direct[body], recorder.each(self.layout.direct[body]))
        return yields

    def checkpointed(self, mirror: Op, wrapper: Op) -> Sequence[Value]:
        state = self.plan.states[wrapper]
        untaped = PrimalEmitter(self.b, self.reversal, state.replay)
        untaped.values = dict(self.values)

        def record(start: Value, count: Value, values: Sequence[Value]) -> list[Value]:
            return self.record(wrapper, [const(0), start, count, *values], Meter(self.b, None))[2:]

        def sweep(adjoints: Sequence[Value]) -> list[Value]:
            return self.inline(mirror.regions[0], [const(0), *adjoints])

        checkpoints = Checkpoints(self.b, state, self.__getitem__)
        advance = partial(untaped.segment, wrapper)
        return run_reverse(
            checkpoints, self.meter, self.each(mirror.args[2:]), advance, record, sweep
        )
