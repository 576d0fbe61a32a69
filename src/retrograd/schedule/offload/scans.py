"""Runs a loop with running totals, such as `cumsum`, on many threads.

    for i in range(n):          for chunk in parallel: parts[chunk] = sum of its x[i]
        total += x[i]     ->    starts = the running total of parts
        out[i] = total          for chunk in parallel: its trips, from total = starts[chunk]

This comes before rounding is settled, and before derivatives, whose sweeps are then parallel too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.loops import Dependence
from retrograd.analysis.reductions import reductions
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_float, is_reference
from retrograd.races.carried import identity
from retrograd.schedule.offload.chunks import Chunks, if_long, may_be_long
from retrograd.schedule.offload.discovery import stay_serial

_REASON = "each thread takes a chunk of its running totals"
# A product may overflow in one grouping and not in another, and `max` treats a NaN by its place.
_ASSOCIATIVE = ("add", "minimum", "maximum")


@dataclass(frozen=True, slots=True)
class _Scan:
    totals: Region  # a trip, less all that does not go into the carried values
    operators: Sequence[str]


def split_scans(program: Program) -> Program:
    loops = (op for op in program.walk() if op.code is ops.FOR and may_be_long(op))
    scans = {loop: scan for loop in loops if (scan := _as_scan(loop))}
    if not scans:
        return program
    aliases = Aliases(program)
    serial, dependence = stay_serial(program, aliases), Dependence(program, aliases)
    scans = {
        loop: scan
        for loop, scan in scans.items()
        if loop in serial
        and _reads_before_writing(loop, scan, aliases)
        and dependence.trips_are_independent(loop)
    }
    return program.map(lambda body: _Splitter(scans).function(body))


def _as_scan(loop: Op) -> _Scan | None:
    body = loop.regions[0]
    if not loop.results or any(is_reference(each.type) for each in loop.results):
        return None
    if any(op.code in ops.LOOPS or op.code.needs_host for op in body.walk()):
        return None
    totals, results = _totals_alone(body), tuple(Value(each.type) for each in loop.results)
    found = reductions(Op(loop.code, loop.args, results, loop.attr, (totals,)))
    if len(found) != len(loop.results):
        return None
    for param, reduction in found.items():
        if reduction.operator not in _ASSOCIATIVE:
            return None
        sums = is_float(param.type) and reduction.operator == "add"
        if sums and not all(isinstance(each.attr, ops.Rounding) for each in reduction.updates):
            return None
    return _Scan(totals, [found[param].operator for param in body.params[1:]])


def _inputs(op: Op) -> Sequence[Value]:
    return Region((), (op,), ()).free_values() if op.regions else op.args


def _totals_alone(body: Region) -> Region:
    """The checks that need no total stay, since they guard its loads."""
    running, checks = set(body.params[1:]), set[Op]()
    for op in body.ops:
        if not running.isdisjoint(_inputs(op)):
            running.update(op.results)
        elif op.may_raise:
            checks.add(op)
    needed, kept = set(body.yields), list[Op]()
    for op in reversed(body.ops):
        if op in checks or not needed.isdisjoint(op.results):
            kept.append(op)
            needed.update(_inputs(op))
    return Region(body.params, tuple(reversed(kept)), body.yields)


def _reads_before_writing(loop: Op, scan: _Scan, aliases: Aliases) -> bool:
    """Whether the totals come out the same with none of the loop's writes made."""
    kept, written = set(scan.totals.walk()), set[Value]()
    running = set(loop.regions[0].params[1:])
    for op in loop.regions[0].walk():
        if op in kept and (op.code.effect is Effect.WRITE or written & aliases.read(op)):
            return False
        if op.may_raise and not running.isdisjoint(op.args):
            return False
        if not op.regions:
            written |= aliases.written(op)
        if not running.isdisjoint(_inputs(op)):
            running.update(op.results)
    return True


class _Splitter(Rewriter):
    def __init__(self, scans: dict[Op, _Scan]) -> None:
        super().__init__()
        self.scans = scans

    def rewrite(self, op: Op) -> Sequence[Value]:
        return if_long(self, op, partial(self.split, op)) if op in self.scans else self.copy(op)

    def split(self, loop: Op, chunks: Chunks) -> Sequence[Value]:
        b, scan, initial = self.b, self.scans[loop], self.each(loop.args[2:])
        parts, starts = ([b.alloc(v.type, [chunks.count]) for v in initial] for _ in range(2))

        def find_part(chunk: Value) -> None:
            nothing = [
                identity(how, v.type) for how, v in zip(scan.operators, initial, strict=True)
            ]
            found = chunks.run(chunk, nothing, lambda *args: self.inline(scan.totals, args))
            for array, part in zip(parts, found, strict=True):
                b.store(array, part, [chunk])

        def pass_on(chunk: Value, *totals: Value) -> list[Value]:
            for array, total in zip(starts, totals, strict=True):
                b.store(array, total, [chunk])
            joined = zip(scan.operators, totals, parts, strict=True)
            return [b.emit(ops.BY_NAME[how], v, b.load(part, [chunk])) for how, v, part in joined]

        def run(chunk: Value) -> None:
            start = [b.load(array, [chunk]) for array in starts]
            ended = chunks.run(chunk, start, lambda *args: self.inline(loop.regions[0], args))
            for array, total in zip(ends, ended, strict=True):
                b.store(array, total, [chunk])

        ends = [b.alloc(v.type, [chunks.count]) for v in initial]
        chunks.in_parallel(_REASON, find_part)
        chunks.in_turn(initial, pass_on)
        chunks.in_parallel(_REASON, run)
        return [b.load(array, [b.sub(chunks.count, 1)]) for array in ends]
