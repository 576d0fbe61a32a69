"""Completes a draft: each mirrored region starts by fetching the primal values that it uses.

    for back: d = scale(d, cos(x))   ->   for back: x = tape[n - 1 - back]; d = scale(d, cos(x))

No tape is consumed, and only a checkpointed loop rewinds memory. So the arguments keep their
final values, and a pullback can sweep again.
"""

from collections.abc import Sequence
from functools import partial

from retrograd.autodiff.reverse.checkpoints.loops import run_reverse
from retrograd.autodiff.reverse.checkpoints.state import Checkpoints
from retrograd.autodiff.reverse.emit_forward import PrimalEmitter, Recorder, Reversal
from retrograd.autodiff.reverse.metering import Meter
from retrograd.autodiff.reverse.replay import Replay
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Region, Value, const, zero


class Supplier(PrimalEmitter):
    def __init__(self, b: Builder, reversal: Reversal, meter: Meter) -> None:
        super().__init__(b, reversal, Replay())
        self.meter = meter
        # For a loop whose first run was skipped: its sums' initial values, and then their final.
        self.sums: dict[Op, Sequence[Value]] = {}

    def visit_all(self, region: Region) -> None:
        if (primal := self.reversal.draft.mirrors.get(region)) is not None:
            for value in self.layout.taped.get(primal, ()):
                is_window = value in self.reversal.draft.windows
                found = self.window(value) if is_window else self.b.load(*self.slot(value))
                self.values[value] = found
            self.renew(primal)
            for op in filter(self.plan.recomputed.__contains__, primal.ops):
                (self.untaped(Replay()) if op.regions else self).visit(op)
        for op in filter(self.plan.used.__contains__, region.ops):
            self.visit(op)

    def renew(self, primal: Region) -> None:
        loop = self.reversal.primal.nesting.owner.get(primal)
        for each in self.plan.renewed.get(loop, ()) if loop else ():
            for measure in (extent.op for extent in each.shape):
                if measure is not None and measure in self.plan.recomputed:
                    self.visit(measure)
            trip, first = self[primal.params[0]], self[each.carried.initial]
            shadow = each.before(self.b, trip, first, self.each(each.shape))
            self.bind([each.carried.param], [shadow])

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if (snapshot := self.plan.served.get(op)) is not None:
            return self.b.emit_all(op.code, *self.within(snapshot, op))
        body = self.reversal.draft.mirrors.get(op.regions[0]) if op.code is ops.FOR else None
        if body is None:
            return self.copy(op)
        loop = self.reversal.primal.nesting.owner[body]
        if loop in self.plan.states:
            return self.checkpointed(op, loop)
        (self.replayed_loop if loop in self.plan.replays else self.mirror_loop)(op, loop)
        return None

    def mirror_loop(self, mirror: Op, loop: Op) -> None:
        rotated, renewed = self.plan.rotated.get(loop, []), self.plan.renewed.get(loop, [])
        self.find_rows(loop)

        def trip(after: Sequence[Value]) -> list[Value]:
            self.count_down(mirror, loop)
            self.bind([*(each.next for each in rotated), *(each.made for each in renewed)], after)
            before = self.each(each.param for each in rotated)
            self.visit_all(mirror.regions[0])
            return [*before, *self.each(each.carried.param for each in renewed)]

        final = self.each(each.result for each in (*rotated, *(each.carried for each in renewed)))
        self.copy_loop(mirror, ops.carried(mirror), final, trip)

    def replayed_loop(self, mirror: Op, loop: Op) -> None:
        share, is_only_run = self.prepare_replays(loop), loop in self.sums
        replay = Replay() if is_only_run else self.plan.replays[loop]

        def trip(sums: Sequence[Value]) -> list[Value]:
            outer, self.meter = self.meter, Meter(self.b, share)
            running = sums if is_only_run else [zero(total.type) for total in loop.results]
            params = [self.count_down(mirror, loop), *running]
            totals = self.record(loop, params, replay, self.meter)
            self.visit_all(mirror.regions[0])
            outer.note_transient(self.meter.peak())
            self.meter = outer
            return totals if is_only_run else []

        final = self.copy_loop(mirror, ops.carried(mirror), self.sums.get(loop, ()), trip)
        if is_only_run:
            self.sums[loop] = final

    def count_down(self, mirror: Op, loop: Op) -> Value:
        """Bind, and give, the number of the primal's trip that this one reverses."""
        counter = self[mirror.regions[0].params[0]]
        if loop not in self.reversal.draft.unordered:
            counter = self.b.sub(self.b.sub(self[mirror.args[0]], 1), counter)
        self.bind(loop.regions[0].params[:1], [counter])
        return counter

    def prepare_replays(self, loop: Op) -> Value | None:
        """Gives one thread's share of the budget."""
        b = self.b
        for snapshot in self.plan.replays[loop].private.values():
            if self.reversal.primal.reusable and any(
                a.code is not ops.LOAD for a in snapshot.accesses
            ):
                self.bind([snapshot.copy], [b.copy(self[snapshot.copy])])
        if self.meter.limit is None:
            return None
        return b.emit(ops.FLOORDIV, self.meter.available(), b.emit(ops.THREAD_COUNT))

    def record(
        self, loop: Op, params: Sequence[Value], replay: Replay, meter: Meter
    ) -> list[Value]:
        """Run a replayed loop's body with its tapes, and take over what it keeps."""
        body = loop.regions[0]
        recorder = Recorder(self.b, self.reversal, replay, meter)
        recorder.values = dict(self.values)
        yields = recorder.inline(body, params)
        self.bind(self.layout.direct[body], recorder.each(self.layout.direct[body]))
        return yields

    def checkpointed(self, mirror: Op, wrapper: Op) -> Sequence[Value]:
        state = self.plan.states[wrapper]
        untaped = PrimalEmitter(self.b, self.reversal, state.replay)
        untaped.values = dict(self.values)

        outer, share = self.meter, self[state.summary[2]] if state.is_nested else None

        def record(start: Value, count: Value, values: Sequence[Value]) -> list[Value]:
            own, params = Meter(self.b, share), [const(0), start, count, *values]
            self.meter = own if share else outer
            return self.record(wrapper, params, state.replay, own)[2:]

        def sweep(adjoints: Sequence[Value]) -> list[Value]:
            found = self.inline(mirror.regions[0], [const(0), *adjoints])
            self.meter = outer
            return found

        checkpoints = Checkpoints(self.b, state, self.__getitem__)
        advance = partial(untaped.segment, wrapper)
        return run_reverse(
            checkpoints, self.meter, self.each(mirror.args[2:]), advance, record, sweep
        )
