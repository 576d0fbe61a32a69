"""Rewrites each `blocks` loop as a `kernel` with barriers and flags; see Note [Device form].

for b in blocks(n):                           kernel(n) { b, t ->
    for t in threads(64): s[t] = x[b, t]  ->      s[t] = x[b, t]; barrier
    for t in threads(32): f(s[t + 32])            if t < 32: f(s[t + 32]) }
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.blocks import (
    apart,
    is_blocks,
    is_threads,
    thread_range,
    uniform_ops,
)
from retrograd.analysis.dependence.loops import Dependence
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Effect, Op, OpCode, Program, Region, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64, Array
from retrograd.schedule.blocks.flags import FREE, FULL, Channel
from retrograd.schedule.blocks.orderings import BlockAccesses
from retrograd.schedule.blocks.plans import plan_block

_FIRST_THREAD = range(1)
_DRAIN = ops.LoopInfo(reason="it waits for the last flags")


def synchronise_kernels(program: Program) -> Program:
    dependence = Dependence(program, Aliases(program))
    return program.map(lambda body: _Host(dependence).function(body))


class _Host(Rewriter):
    def __init__(self, dependence: Dependence) -> None:
        super().__init__()
        self.dependence = dependence

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not is_blocks(op):
            return self.copy(op)
        block = BlockAccesses(self.dependence, op)
        body = self.b.region([I64, I64], _Device(self.b, self.values, block).run, arm=False)
        grid = ops.Grid(block.width, f"it is a kernel, with {block.width} threads in each block")
        return self.b.emit_all(ops.KERNEL, self[op.args[0]], attr=grid, regions=(body,))


class _Device(Rewriter):
    def __init__(self, b: Builder, values: dict[Value, Value], block: BlockAccesses) -> None:
        super().__init__(b)
        self.values, self.block, self.plan = values, block, plan_block(block)
        self.uniform = set(uniform_ops(block.sites.body))
        self.buffers: dict[Op, Value] = {}  # a shared array, or the handle of one on the heap

    def run(self, number: Value, thread: Value) -> None:
        self.thread = thread
        body = self.block.sites.body
        for op in (op for op in uniform_ops(body) if op.code is ops.ALLOC):
            self.b.at = op.at
            if op.attr.space == "shared":
                self.buffers[op] = self.copy(op)[0]
            elif op.attr.space == "block":
                handle = ops.Allocation(Array(op.result.type, (1,)), space="shared")
                self.buffers[op] = self.b.emit(ops.ALLOC, 1, attr=handle)
        self.inline(body, [number])

    def visit_all(self, region: Region) -> None:
        for op in region.ops:
            self.b.at = op.at
            self.barrier(op)
            self.visit(op)
        self.barrier(region)

    def barrier(self, before: Op | Region) -> None:
        if before in self.plan.barriers:
            self.b.emit_all(ops.BARRIER, attr=self.plan.barriers[before])

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.buffers:
            return [self.buffers[op] if op.attr.space == "shared" else self.from_heap(op)]
        if is_threads(op):
            self.on(thread_range(op), lambda: self.thread_loop(op))
        elif op.code.effect is Effect.WRITE:
            self.on(_FIRST_THREAD if op in self.uniform else None, lambda: self.write(op))
        else:
            results = self.copy(op)
            for channel in (each for each in self.plan.channels if each.loop is op):
                self.drain(channel, self[op.args[0]] if op.code is ops.FOR else results[0])
            return results
        for channel in self.plan.channels:
            if channel.repeats and not channel.loop and op is channel.consumers[-1]:
                self.on(channel.groups[0], self.signal(ops.FLAG_WAIT, channel, FREE, const(0)))
        return ()

    def on(self, threads: range | None, emit: Callable[[], None]) -> None:
        """Have only these threads run what `emit` emits."""
        b = self.b
        if threads is None or len(threads) == self.block.width:
            return emit()
        above = b.emit(ops.LE, threads.start, self.thread)
        b.if_else(b.emit(ops.AND, above, b.emit(ops.LT, self.thread, threads.stop)), emit)

    def write(self, op: Op) -> None:
        attr = replace(op.attr, atomic=True) if op in self.plan.atomic else op.attr
        self.b.emit_all(op.code, *self.each(op.args), attr=attr)

    def from_heap(self, alloc: Op) -> Value:
        b, handle = self.b, self.buffers[alloc]

        def make() -> None:
            b.store(handle, self.copy(alloc)[0], [0])

        self.on(_FIRST_THREAD, lambda: apart(b, make))
        b.emit_all(ops.BARRIER)
        memory = b.load(handle, [0])
        if self.repeats(alloc):
            b.emit_all(ops.BARRIER)
        return memory

    def repeats(self, op: Op) -> bool:
        loops = (each for each in self.uniform if each.code in ops.LOOPS)
        return any(op in loop.regions[0].walk() for loop in loops)

    # Flags: see Note [Channels]

    def thread_loop(self, loop: Op) -> None:
        b = self.b
        for channel in self.plan.channels:
            if loop is channel.consumers[0]:
                self.signal(ops.FLAG_WAIT, channel, FULL, self.trip(channel))()
            elif loop is channel.producers[0] and channel.loop:
                trip = self.trip(channel)
                reused = b.emit(ops.LE, channel.depth, trip)
                b.if_else(reused, self.signal(ops.FLAG_WAIT, channel, FREE, trip))
        apart(b, lambda: self.inline(loop.regions[0], [b.sub(self.thread, loop.attr.first_thread)]))
        b.at = loop.at
        for channel in self.plan.channels:
            if loop is channel.producers[-1]:
                self.signal(ops.FLAG_SET, channel, FULL, self.trip(channel))()
            elif loop is channel.consumers[-1] and channel.repeats:
                self.signal(ops.FLAG_SET, channel, FREE, self.trip(channel))()

    def drain(self, channel: Channel, trips: Value) -> None:
        b = self.b
        b.at = channel.producers[0].at

        def wait_for_each_slot() -> None:
            used = b.emit(ops.MIN, trips, channel.depth)
            b.for_loop(
                used, (), lambda k: self.signal(ops.FLAG_WAIT, channel, FREE, k)(), info=_DRAIN
            )

        self.on(channel.groups[0], wait_for_each_slot)

    def trip(self, channel: Channel) -> Value:
        return self[channel.loop.regions[0].params[0]] if channel.loop else const(0)

    def signal(self, code: OpCode, channel: Channel, flag: str, trip: Value) -> Callable[[], None]:
        def emit() -> None:
            slot = self.b.emit(ops.MOD, trip, channel.depth)
            self.b.emit_all(code, self.b.add(slot, channel.ids[flag][0]), attr=channel.attr(flag))

        return emit
