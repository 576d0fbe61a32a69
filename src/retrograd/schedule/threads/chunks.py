"""Splits trips into chunks. The split depends only on the count, the work and the threads."""

from collections.abc import Callable
from dataclasses import dataclass

from retrograd.analysis.op_costs import GROUP
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Value, const
from retrograd.ir.types import F64, I64

LEAST_WORK = 20_000.0  # of a chunk: a few microseconds, to repay the launch and the cache traffic
UNEVEN_CHUNKS = 8  # for each thread
COPY_WORK = 8.0  # to fill and to merge one element of a private copy
_ONE = const(1)


@dataclass(frozen=True, slots=True)
class Chunks:
    """At least one chunk. None is empty, unless there are no trips at all."""

    b: Builder
    trips: Value
    count: Value
    phased: bool = False
    unit: Value = _ONE  # chunks start at its multiples

    def launch(self, body: Callable[[Value, Value, Value], object]) -> None:
        """Emit `body(chunk, start, size)`, once, to run for every chunk."""
        b = self.b
        units = b.emit(ops.FLOORDIV, b.add(self.trips, b.sub(self.unit, 1)), self.unit)
        size, longer = (b.emit(code, units, self.count) for code in (ops.FLOORDIV, ops.MOD))

        def run(chunk: Value) -> None:
            start = b.add(b.mul(chunk, size), b.emit(ops.MIN, chunk, longer))
            length = b.add(size, b.coerce(b.emit(ops.LT, chunk, longer), I64))
            if self.unit is not _ONE:
                start = b.mul(start, self.unit)
                length = b.emit(ops.MIN, b.mul(length, self.unit), b.sub(self.trips, start))
            body(chunk, start, length)

        def launch(count: Value, chunk: Callable[[Value], Value]) -> None:
            region = b.region([I64], lambda index: run(chunk(index)), arm=False)
            b.emit_all(ops.LAUNCH, count, regions=(region,))

        def run_phase(phase: Value) -> None:
            half = b.emit(ops.FLOORDIV, b.add(self.count, 1), 2)
            launch(half, lambda index: b.add(b.mul(index, 2), phase))

        if self.phased:
            b.for_loop(b.emit(ops.MIN, self.count, 2), (), run_phase)
        else:
            launch(self.count, lambda index: index)


def split(
    b: Builder,
    trips: Value,
    work: Value,
    *,
    allowed: Value = TRUE,
    uneven: bool = False,
    halo: int = 0,
    grouped: bool = False,
    copied: Value | None = None,
) -> Chunks:
    """Split the trips. With a `halo`, there is one chunk or an even number, each at least that
    long.

    `copied` is how many elements each chunk would keep a private copy of, as a float. If the trips
    are `grouped` in lockstep, chunks are whole groups as long as each thread can have one.
    """
    phases = 2 if halo else 1
    trips, threads = b.emit(ops.MAX, trips, 0), b.emit(ops.THREAD_COUNT)
    wanted = b.mul(threads, UNEVEN_CHUNKS if uneven else 1)
    wanted = b.emit(ops.MIN, wanted, b.emit(ops.FLOORDIV, trips, max(phases * halo, 1)))
    unit: Value = _ONE
    if grouped and not halo:
        groups = b.emit(ops.FLOORDIV, trips, GROUP)
        wanted = b.emit(ops.MIN, wanted, b.emit(ops.MAX, groups, threads))
        unit = b.emit(ops.SELECT, b.emit(ops.LE, threads, groups), GROUP, 1)
    overhead = LEAST_WORK if copied is None else b.add(b.mul(copied, COPY_WORK), LEAST_WORK)
    repaid = b.emit(ops.DIV, b.mul(work, 1 / phases), overhead)
    at_once = b.coerce(b.emit(ops.MIN, b.coerce(wanted, F64), repaid), I64)
    worthwhile = b.emit(ops.LT, 1, b.emit(ops.MIN, threads, at_once))
    count = b.emit(ops.SELECT, b.emit(ops.AND, allowed, worthwhile), b.mul(at_once, phases), 1)
    return Chunks(b, trips, count, bool(halo), unit)
