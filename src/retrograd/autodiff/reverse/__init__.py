"""Reverse mode: shadow, sweep, plan, lay out tapes, then emit both sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from retrograd.autodiff.reverse.overwrites import exposed
from retrograd.autodiff.reverse.planner import plan_supply
from retrograd.autodiff.reverse.primal import Primal
from retrograd.autodiff.reverse.recording import Recorder, Reversal
from retrograd.autodiff.reverse.report import TapeNote, describe_tapes
from retrograd.autodiff.reverse.supplying import Supplier
from retrograd.autodiff.reverse.sweep import sweep
from retrograd.autodiff.reverse.tapes import lay_out
from retrograd.autodiff.shadows import called_functions
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Program, Region, const, types_of
from retrograd.ir.types import OPAQUE, Record


@dataclass(frozen=True, slots=True)
class Reversed:
    """The entry takes its own parameters, a zeroed shadow for each of `shadowed`, and a seed for
    each output. It returns its own results and the adjoint of each of `wrt`, which for an array
    is its shadow."""

    program: Program
    shadowed: tuple[int, ...]
    tapes: tuple[TapeNote, ...]
    lent: tuple[int, ...]  # arrays that a lasting tape may read again: pass it private copies


def pull_back(
    program: Program,
    wrt: Sequence[int],
    outputs: Sequence[int],
    lanes: int = 1,
    split: bool = False,
) -> Reversed:
    """With `split`, the program exports its two sweeps: the first returns a tape after its
    results, and the second takes that tape and the seeds."""
    primal = Primal(program, wrt, outputs, lanes, lasting=split)
    functions = dict(primal.program.functions)
    notes: set[TapeNote] = set()
    for name in called_functions(primal.program):
        body = functions[name]
        if is_entry := name == program.entry:
            seeded = [body.yields[k] for k in outputs]
            varied = [body.params[k] for k in wrt]
        elif primal.is_reversed(name):
            seeded = list(filter(primal.is_active_scalar, body.yields))
            varied = list(filter(primal.is_active_scalar, body.params))
        else:
            continue
        draft = sweep(primal, body, seeded, varied)
        plan = plan_supply(primal, draft, split or not is_entry)
        reversal = Reversal(primal, draft, plan, lay_out(primal, plan, body))
        notes.update(describe_tapes(reversal))
        if is_entry and not split:
            functions[name] = _joined(reversal, body)
            continue
        functions[f"{name}.forward"], functions[f"{name}.backward"] = _apart(reversal, body)
    exports = (f"{program.entry}.forward", f"{program.entry}.backward") if split else ()
    if split:
        functions[program.entry] = _calling_both(functions, *exports)
    whole = replace(primal.program, functions=functions, exports=exports)
    changeable = exposed(primal.program, primal.aliases)
    own = map(primal.aliases.sites, primal.program.main.params[: len(program.main.params)])
    lent = tuple(k for k, sites in enumerate(own) if sites and not sites & changeable)
    return Reversed(whole, primal.shadowed_params, tuple(sorted(notes)), lent)


def _joined(reversal: Reversal, body: Region) -> Region:
    draft, kept = reversal.draft.body, reversal.layout.handed_out[body]
    b = Builder(types_of((*body.params, *draft.params)))
    recorder, supplier = Recorder(b, reversal), Supplier(b, reversal)
    results = recorder.inline(body, b.params[: len(body.params)])
    supplier.bind(kept, recorder.each(kept))
    return b.finish([*results, *supplier.inline(draft, b.params[len(body.params) :])])


def _apart(reversal: Reversal, body: Region) -> tuple[Region, Region]:
    draft, kept = reversal.draft.body, reversal.layout.handed_out[body]
    frame_type = Record(types_of(kept))

    b = Builder(types_of(body.params))
    recorder = Recorder(b, reversal)
    results = recorder.inline(body, b.params)
    forward = b.finish([*results, b.coerce(b.record(frame_type, recorder.each(kept)), OPAQUE)])

    b = Builder([OPAQUE, *types_of(draft.params)])
    supplier = Supplier(b, reversal)
    frame = b.coerce(b.params[0], frame_type)
    supplier.bind(kept, [b.load(frame, [const(k)]) for k in range(len(kept))])
    return forward, b.finish(supplier.inline(draft, b.params[1:]))


def _calling_both(functions: dict[str, Region], forward: str, backward: str) -> Region:
    first, second = functions[forward], functions[backward]
    b = Builder(types_of((*first.params, *second.params[1:])))
    *results, tape = b.call(forward, b.params[: len(first.params)], types_of(first.yields))
    seeds = b.params[len(first.params) :]
    return b.finish([*results, *b.call(backward, [tape, *seeds], types_of(second.yields))])
