"""What a plan keeps, in the user's terms."""

from collections.abc import Iterator
from dataclasses import dataclass

from retrograd.autodiff.reverse.emit_forward import Reversal
from retrograd.autodiff.reverse.tapes.layout import Tape
from retrograd.autodiff.reverse.tapes.stacks import counted_trips
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Value
from retrograd.language.position import Position


@dataclass(frozen=True, slots=True, order=True)
class TapeNote:
    at: Position
    sizing: str  # "constant", "launch" or "growing"
    reason: str

    @property
    def line(self) -> int:
        return self.at.line


def describe_tapes(reversal: Reversal) -> Iterator[TapeNote]:
    plan, layout = reversal.plan, reversal.layout
    bookkeeping = {tape.array for tape in layout.tape_of.values()}
    bookkeeping.update(tape.ragged.starts for tape in layout.ragged.values() if tape.ragged)
    for loop, snapshots in plan.snapshots.items():
        for snapshot in snapshots:
            bookkeeping.update(snapshot.stand_ins)
            reason = f"a snapshot of what the loop on line {loop.at.line} reads, overwritten later"
            yield _note(snapshot.accesses[0].at, reason, reversal, snapshot.copy, own="launch")
    for wrapper, state in plan.states.items():
        bookkeeping.update(state.summary)
        sizing = "growing" if wrapper.attr.segments == "open" else "launch"
        yield TapeNote(wrapper.at, sizing, "checkpoints, to stay within the memory budget")
    calls = {frame: call for call, frame in reversal.draft.frames.items()}
    nesting = reversal.primal.nesting
    for region, values in layout.taped.items():
        for value in (each for each in values if each not in bookkeeping):
            op = calls.get(value) or value.op
            yield _note((op or nesting.owner[region]).at, _reason(op), reversal, value)
    for call in calls.values() if layout.recurs else ():
        yield TapeNote(call.at, "growing", "the frames of a recursion, whose depth has no bound")


def _note(at: Position, kept: str, reversal: Reversal, value: Value, own: str = "") -> TapeNote:
    """A tape that is kept on another is as hard to size as that one. See Note [Tiers]."""
    tape_of, depths = reversal.layout.tape_of, reversal.layout.depths
    chain: list[Tape] = []
    while (tape := tape_of.get(value)) is not None:
        chain.append(tape)
        value = tape.array
    loops = [loop for tape in chain for loop in reversed(tape.nest)]
    if loops and (depth := depths[loops[0].regions[0]]) is None:
        growing = [loop for loop in loops if loop.code is ops.WHILE]
        cause = next(loop for loop in (*growing, *loops) if not counted_trips(loop))
        known = "has no count" if growing else "has a count that is known only when it starts"
        reason = f"{kept}; the loop on line {cause.at.line} {known}"
        return TapeNote(at, "growing" if growing else "launch", reason)
    if own:
        return TapeNote(at, own, kept)
    slots = chain[0].stack.depth * ((depth or 0) if loops else 1)
    return TapeNote(at, "constant", f"{kept}; no path takes its stack beyond a depth of {slots}")


def _reason(op: Op | None) -> str:
    if op is None:
        return "a value that changes on every trip"
    if op.code is ops.LOAD:
        return "an element that is overwritten later"
    if op.code is ops.ALLOC:
        return "an array made on every trip"
    if op.code.elementwise:
        return "a result that costs less to keep than to compute again"
    if op.code is ops.CALL:
        return "what a call keeps, or its result"
    return "the outcome of an inner loop or a branch"
