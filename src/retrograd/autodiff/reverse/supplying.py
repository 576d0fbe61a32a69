"""Completes a draft: each mirrored region starts by fetching the primal values that it uses.

Nothing is rewound and no tape is consumed, so the arguments keep their final values and the
sweep can run again.
"""

from collections.abc import Sequence

from retrograd.autodiff.reverse.recording import Replayer, TapeUser
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region, Value, zero


class Supplier(TapeUser):
    def visit_all(self, region: Region) -> None:
        if (primal := self.reversal.draft.mirrors.get(region)) is not None:
            self.supply(primal)
        for op in region.ops:
            if op in self.plan.used:
                self.visit(op)

    def supply(self, region: Region) -> None:
        if (owner := self.reversal.primal.nesting.owner.get(region)) in self.plan.replayed:
            self.replay(owner)
        for value in reversed(self.layout.taped.get(region, [])):
            self.values[value] = self.b.load(*self.slot(value))
        for op in region.ops:
            if op in self.plan.recomputed:
                self.visit(op)

    def replay(self, loop: Op) -> None:
        body = loop.regions[0]
        replayer = Replayer(self.b, self.reversal, loop)
        free = body.free_values()
        replayer.bind(free, self.each(free))
        replayer.inline(body, [self[body.params[0]], *(zero(sum.type) for sum in loop.results)])
        handed = self.layout.handed_out[body]
        self.bind(handed, replayer.each(handed))

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if (snapshot := self.plan.snapshots.get(op)) is not None:
            indices = map(self.b.sub, self.each(op.args[1:]), self.each(snapshot.corner))
            return (self.b.load(self[snapshot.copy], indices),)
        if op.code is ops.FOR and op.regions[0] in self.reversal.draft.mirrors:
            self.mirror_loop(op)
            return None
        return self.copy(op)

    def mirror_loop(self, mirror: Op) -> None:
        b, draft = self.b, self.reversal.draft
        body = draft.mirrors[mirror.regions[0]]
        loop = self.reversal.primal.nesting.owner[body]
        rotated = self.plan.rotated.get(loop, [])

        def trip(after: Sequence[Value]) -> list[Value]:
            counter = self[mirror.regions[0].params[0]]
            if loop not in draft.unordered:
                counter = b.sub(b.sub(self[mirror.args[0]], 1), counter)
            self.bind([body.params[0], *(each.next for each in rotated)], [counter, *after])
            before = self.each(each.param for each in rotated)
            self.visit_all(mirror.regions[0])
            return before

        self.copy_loop(mirror, ops.carried(mirror), self.each(e.result for e in rotated), trip)
