"""Puts arrays on the device, and each run of serial code that touches them in a one-thread kernel.

    u[0] = u[1]; x = 2 * u[2]   ->   kernel(1) { u[0] = u[1]; cell[0] = 2 * u[2] }; x = cell[0]

What the host needs from a run comes back through cells. A host that loads from the device waits
for it, so a run is as long as it can be.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64, Array, is_reference
from retrograd.language.errors import SerialLoopWarning
from retrograd.schedule.offload.residence import Residence

MOST_QUIET_TRIPS = 1_000_000  # of a one-thread kernel, which then takes about a second
_SLOW = "one thread of the GPU runs {0} iterations of this loop; rg.explain says why"


def offload_serial_code(program: Program) -> Program:
    residence = Residence(program)
    return program.map(lambda body: _Host(residence).function(body))


def _inputs(op: Op) -> Sequence[Value]:
    return Region((), (op,), ()).free_values() if op.regions else op.args


def _is_simple_transfer(run: Sequence[Op], outputs: int) -> bool:
    """Whether the host can copy these elements at no more cost than a kernel would have."""
    if any(op.regions or op.code is ops.ACCUMULATE for op in run):
        return False
    loads, stores = (sum(op.code is code for op in run) for code in (ops.LOAD, ops.STORE))
    return loads <= outputs and stores <= 1


class _Host(Rewriter):
    def __init__(self, residence: Residence) -> None:
        super().__init__()
        self.residence = residence

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is ops.KERNEL:
            return self.plain().copy(op)
        if op.code is ops.ALLOC:
            space = "device" if op.result in self.residence.device else ""
            return [self.b.emit(op.code, *self.each(op.args), attr=replace(op.attr, space=space))]
        return self.copy(op)

    def visit_all(self, region: Region) -> None:
        inputs = [*map(_inputs, region.ops), region.yields]
        last_use = {value: index for index, used in enumerate(inputs) for value in used}
        run: list[Op] = []
        pending: set[Value] = set()  # the run's results

        def end_run(index: int) -> None:
            if run:
                needed = [v for op in run for v in op.results if last_use.get(v, -1) >= index]
                self.offload(run, needed)
            run.clear()
            pending.clear()

        for index, op in enumerate(region.ops):
            is_pure = op.code.effect is Effect.NONE and not op.code.needs_host
            waits = not pending.isdisjoint(inputs[index])
            follows = waits and (is_pure or self.residence.can_move(op))
            if follows or self.residence.must_move(op) or (run and op.code.effect is Effect.REPORT):
                run.append(op)
                pending.update(op.results)
                continue
            if not is_pure and (waits or op.code is not ops.ALLOC):
                end_run(index)
            self.visit(op)
        end_run(len(region.ops))

    def trips(self, op: Op, known: set[Value]) -> Value | None:
        """The most that a nest within `op` makes, as far as the host knows its counts."""
        b, inner = self.b, (each for region in op.regions for each in region.ops)
        counts = [n for each in inner if (n := self.trips(each, known)) is not None]
        most = reduce(partial(b.emit, ops.MAX), counts) if counts else None
        if op.code is not ops.FOR:
            return most
        count = op.args[0]
        if not (isinstance(count, Const) or count in known):
            return None
        own = b.emit(ops.MAX, self[count], 0)
        return own if most is None else b.mul(own, b.emit(ops.MAX, most, 1))

    def offload(self, run: Sequence[Op], needed: Sequence[Value]) -> None:
        # A view cannot pass through a cell, so the host makes it again from its operands.
        wanted, views = set(needed), list[Op]()
        for op in reversed(run):
            if op.code in ops.VIEWS and op.result in wanted:
                views.insert(0, op)
                wanted.update(op.args)
        outputs = [v for op in run for v in op.results if v in wanted and not is_reference(v.type)]
        if _is_simple_transfer(run, len(outputs)):
            for op in run:
                self.visit(op)
            return

        b, device = self.b, self.plain()
        known = set(Region((), tuple(run), ()).free_values())
        for op in run:
            if (trips := self.trips(op, known)) is not None:
                b.at = op.at
                b.check(b.emit(ops.LT, trips, MOST_QUIET_TRIPS), SerialLoopWarning, _SLOW, trips)
        b.at = run[0].at
        allocations = (ops.Allocation(Array(v.type, (1,)), space="device") for v in outputs)
        cells = [b.emit(ops.ALLOC, 1, attr=each) for each in allocations]

        def alone(*_: Value) -> None:
            for op in run:
                device.visit(op)
            for cell, value in zip(cells, outputs, strict=True):
                b.store(cell, self[value], [0])

        body = b.region([I64, I64], alone, arm=False)
        b.emit_all(ops.KERNEL, 1, attr=ops.Grid(1, proved=True), regions=(body,))
        self.bind(outputs, [b.load(cell, [0]) for cell in cells])
        for op in views:
            self.visit(op)
