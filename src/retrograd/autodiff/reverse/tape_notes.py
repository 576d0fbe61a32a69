"""What a plan keeps, in the user's terms."""

from collections.abc import Iterator
from dataclasses import dataclass

from retrograd.autodiff.reverse.emit_forward import Reversal
from retrograd.autodiff.reverse.tapes.layout import Tape
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Value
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
            sizing = _sizing(reversal, snapshot.copy, "launch")
            yield TapeNote(snapshot.accesses[0].at, sizing, reason)
    for wrapper, state in plan.states.items():
        bookkeeping.update(state.summary)
        sizing = "growing" if wrapper.attr.segments == "open" else "launch"
        yield TapeNote(wrapper.at, sizing, "checkpoints, to stay within the memory budget")
    calls = {frame: call for call, frame in reversal.draft.frames.items()}
    nesting = reversal.primal.nesting
    for region, values in layout.taped.items():
        for value in (each for each in values if each not in bookkeeping):
            op = calls.get(value) or value.op
            at = (op or nesting.owner[region]).at
            yield TapeNote(at, _sizing(reversal, value, "constant"), _reason(op))


def _sizing(reversal: Reversal, value: Value, own: str) -> str:
    """A tape that is kept on another is as hard to size as that one."""
    tape: Tape | None = reversal.layout.tape_of.get(value)
    if tape is None:
        return own
    if tape.nest and tape.nest[0].code is ops.WHILE:
        return "growing"
    constant = all(isinstance(loop.args[0], Const) for loop in tape.nest)
    outer = _sizing(reversal, tape.array, "constant" if constant else "launch")
    return own if outer == "constant" else outer


def _reason(op: Op | None) -> str:
    if op is None:
        return "a value that changes on every trip"
    if op.code is ops.LOAD:
        return "an element that is overwritten later"
    if op.code is ops.ALLOC:
        return "an array made on every trip"
    if op.code.elementwise:
        return "a result that costs less to keep than to compute again"
    return "the outcome of an inner loop, a branch or a call"
