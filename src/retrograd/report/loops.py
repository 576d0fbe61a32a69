"""What a report says of each loop: where it runs, and why."""

from collections.abc import Container, Iterator
from dataclasses import dataclass

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region
from retrograd.language.position import NOWHERE, Position

_ALONE = "it runs in a one-thread kernel"


@dataclass(frozen=True, slots=True)
class LoopNote:
    at: Position
    parallel: bool
    vectorised: bool
    reason: str

    @property
    def line(self) -> int:
        return self.at.line

    @property
    def summary(self) -> str:
        how = "parallel" if self.parallel else "serial"
        return f"{how}{', vectorised' * self.vectorised}: {self.reason}"


def usual_path(region: Region, around: Op | None = None) -> Iterator[tuple[Op, Op | None]]:
    """Each op outside the fallback loops, with the kernel that holds it, or the launch that shares
    out its trips."""
    for op in region.ops:
        if op.code in (ops.FOR, ops.KERNEL) and op.attr.fallback:
            continue
        yield op, around
        stays = op.code is ops.IF or (around is not None and around.code is ops.KERNEL)
        holder = op if op.code in (ops.LAUNCH, ops.KERNEL) else around if stays else None
        for inner in op.regions:
            yield from usual_path(inner, holder)


def loop_notes(program: Program, vectorised: Container[Op]) -> list[LoopNote]:
    found = [each for body in program.functions.values() for each in usual_path(body)]
    # The other loops on a parallel loop's line only serve it: they run phases, or merge sums.
    served = {op.at for op, _ in found if _speaks_for_its_line(op)}
    notes = (
        note
        for op, around in found
        if op.at != NOWHERE
        and (_speaks_for_its_line(op) or op.at not in served or _is_long_and_alone(op, around))
        for note in _notes(op, around, op in vectorised)
    )
    return list(dict.fromkeys(notes))


def _speaks_for_its_line(op: Op) -> bool:
    if op.code is ops.KERNEL:
        return bool(op.attr.reason)
    return op.code is ops.FOR and bool(op.attr.prange)


def _is_long_and_alone(op: Op, around: Op | None) -> bool:
    """A loop on one thread of a GPU, which no kernel of the same line may hide."""
    is_alone = around is not None and around.code is ops.KERNEL and not around.attr.reason
    return is_alone and op.code is ops.FOR and ops.static_extent(op.args[0]) is None


def _notes(op: Op, around: Op | None, vectorised: bool) -> Iterator[LoopNote]:
    if op.code is ops.KERNEL and op.attr.reason:
        yield LoopNote(op.at, True, False, op.attr.reason)
        for at in (at for at in op.attr.joined if at != op.at):
            yield LoopNote(at, True, False, f"it shares the kernel of line {op.at.line}")
    elif op.code is ops.KERNEL:
        if not any(each.code in ops.LOOPS for each in op.regions[0].walk()):
            yield LoopNote(op.at, False, False, f"{_ALONE}, as it touches the device's arrays")
    elif op.code in ops.LOOPS:
        in_kernel = around is not None and around.code is ops.KERNEL
        launched = around is not None and not in_kernel and op.code is ops.FOR
        reason = _reason(op, launched, in_kernel)
        if around is not None and in_kernel and not around.attr.reason:
            reason = f"{_ALONE}; {reason}"
        yield LoopNote(op.at, launched, vectorised, reason)


def _reason(loop: Op, parallel: bool, in_kernel: bool) -> str:
    if loop.code is ops.WHILE:
        return "its trip count is not known beforehand"
    if loop.attr.reason:
        return str(loop.attr.reason)
    if parallel:
        return "its elements are independent"
    return "one thread runs all of its iterations" if in_kernel else "it is not a prange"
