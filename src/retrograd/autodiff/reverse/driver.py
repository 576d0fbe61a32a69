"""Reverse mode: shadow, sweep, plan, lay out tapes, then emit both sweeps."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count, islice

from retrograd.analysis.flow import reachable_functions
from retrograd.analysis.overwrites import exposed
from retrograd.autodiff.call_rules import keep_for_rules
from retrograd.autodiff.muting import muted
from retrograd.autodiff.reverse.adjoints import draft_adjoints
from retrograd.autodiff.reverse.checkpoints.segments import loops_of, wrap_loops
from retrograd.autodiff.reverse.checkpoints.state import obstacle
from retrograd.autodiff.reverse.emit_backward import Supplier
from retrograd.autodiff.reverse.emit_forward import Recorder, Reversal
from retrograd.autodiff.reverse.frames import Frame
from retrograd.autodiff.reverse.last_loop import postponed_ops
from retrograd.autodiff.reverse.long_sums import widen_shared_reads
from retrograd.autodiff.reverse.metering import Meter, bytes_for
from retrograd.autodiff.reverse.planner import plan_supply, scope_loops
from retrograd.autodiff.reverse.pools import pooled_sweeps
from retrograd.autodiff.reverse.primal import Primal
from retrograd.autodiff.reverse.replay import Replay
from retrograd.autodiff.reverse.tape_notes import TapeNote, describe_tapes
from retrograd.autodiff.reverse.tapes.layout import lay_out
from retrograd.autodiff.shadows import called_functions
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import FALSE, Op, Program, Region, Value, const, types_of
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import OPAQUE, Record


@dataclass(frozen=True, slots=True)
class Taping:
    """How the tapes are to be kept."""

    split: bool = False  # export the two sweeps, so that the second can run later, and often
    budget: int | None = None  # in bytes; beyond it, the program raises TapeOverflow
    checkpointed: int = 0  # levels of nested time loops to run again in parts, for the budget
    measured: bool = False  # also return, last, the most bytes that the tapes took
    excuse: str = ""  # for the error, why a loop is not checkpointed
    guessing: bool = False  # the call can be made again; see Note [Guesses]


UNLIMITED = Taping()


@dataclass(frozen=True, slots=True)
class Reversed:
    """The entry takes its own parameters, a zeroed shadow for each of `shadowed`, and a seed for
    each output. It returns its own results and the adjoint of each of `wrt`, which for an array
    is its shadow. If it is split, the first export returns a tape after its results, and the
    second takes that tape and the seeds."""

    program: Program
    shadowed: tuple[int, ...]
    borrowed: tuple[int, ...]  # arrays that a reusable tape may read again: pass it private copies
    tapes: tuple[TapeNote, ...]
    sizing: Counter[str]  # the nodes, cycles, stacks and microseconds of the graphs
    # Parameters of callees' backward sweeps that never overlap, which their tapes no longer show.
    apart: frozenset[tuple[Value, Value]]


def pull_back(
    program: Program, wrt: Sequence[int], outputs: Sequence[int], lanes: int, taping: Taping
) -> Reversed:
    program = widen_shared_reads(program, wrt, outputs)
    program = keep_for_rules(program, wrt, outputs, taping.split)
    program = _identify_loops(program)

    def decide(program: Program) -> dict[str, Reversal]:
        return _decide(Primal(program, wrt, outputs, lanes, taping.split), wrt, outputs)

    reversals, excuse = _with_checkpoints(program, decide, taping.checkpointed)
    taping = replace(taping, excuse=excuse)
    primal = reversals[program.entry].primal
    functions = dict(primal.program.functions)
    exports = (f"{program.entry}.forward", f"{program.entry}.backward") if taping.split else ()
    for name, reversal in reversals.items():
        if name == program.entry and not taping.split:
            functions[name] = _joined(reversal, functions[name], taping)
        elif primal.is_pooled(functions[name]):
            functions.update(pooled_sweeps(name, reversal, functions[name]))
        elif frame := reversal.layout.frame:
            sweeps = _in_frame(reversal, functions[name], frame)
            functions[f"{name}.forward"], functions[f"{name}.backward"] = sweeps
        else:
            sweeps = _apart(reversal, functions[name], taping if name == program.entry else None)
            functions[f"{name}.forward"], functions[f"{name}.backward"] = sweeps
    if taping.split:
        functions[program.entry] = _calling_both(functions, *exports)
    changeable = exposed(primal.program, primal.aliases)
    own = map(primal.aliases.sites, primal.program.main.params[: len(program.main.params)])
    return Reversed(
        replace(primal.program, functions=functions, exports=exports),
        primal.shadowed_params,
        borrowed=tuple(k for k, sites in enumerate(own) if sites and not sites & changeable),
        tapes=tuple(sorted({note for each in reversals.values() for note in describe_tapes(each)})),
        sizing=sum((each.layout.tally for each in reversals.values()), Counter()),
        apart=frozenset(_pairs_apart(primal, functions)),
    )


def _pairs_apart(primal: Primal, functions: dict[str, Region]) -> Iterator[tuple[Value, Value]]:
    for name, frame in primal.frames.items():
        kept = [*frame.passed, *frame.windows, *frame.returned]
        params = zip(kept, functions[f"{name}.backward"].params, strict=False)
        known = {value: param for value, param in params if primal.aliases.sites(value)}
        for one, other in combinations(known, 2):
            if not primal.aliases.may_alias(one, other):
                yield known[one], known[other]


def _identify_loops(program: Program) -> Program:
    """Give each threaded loop an identity, which its reverse will share."""
    loops = [op for op in program.walk() if ops.is_threaded(op)]
    numbers = count(1 + max((loop.attr.identity for loop in loops), default=0))

    class Numberer(Rewriter):
        def rewrite(self, op: Op) -> Sequence[Value]:
            if not ops.is_threaded(op) or op.attr.identity:
                return self.copy(op)
            return self.restate(op, self[op.args[1]], identity=next(numbers))

    return program.map(Numberer().function) if loops else program


def _decide(primal: Primal, wrt: Sequence[int], outputs: Sequence[int]) -> dict[str, Reversal]:
    reversals = {}
    retained: set[Value] = set()
    called = called_functions(primal.program)
    for name in filter(called.__contains__, reachable_functions(primal.program, called[0])):
        body = primal.program.functions[name]
        if is_entry := name == primal.program.entry:
            seeded, varied = [body.yields[k] for k in outputs], [body.params[k] for k in wrt]
        elif primal.is_reversed(name):
            seeded = list(filter(primal.is_active_scalar, body.yields))
            varied = list(filter(primal.is_active_scalar, body.params))
        else:
            continue
        draft = draft_adjoints(primal, body, seeded, varied)
        plan = plan_supply(primal, draft, split=primal.reusable or not is_entry)
        retained |= primal.aliases.reachable(plan.kept)
        layout = lay_out(primal, draft, plan, name)
        if layout.frame:  # callees come first, so this is ready for their callers
            primal.frames[name] = layout.frame
        reversals[name] = Reversal(primal, draft, plan, layout, retained)
    return reversals


def _with_checkpoints(
    program: Program, decide: Callable[[Program], dict[str, Reversal]], levels: int
) -> tuple[dict[str, Reversal], str]:
    """The decisions for so many levels of checkpoints, and why some loop has none."""
    reversals, wrapped, excuses = decide(program), list[int](), list[str]()
    for _ in range(levels):
        numbers = _long_loops(reversals[program.entry], wrapped)
        while numbers:  # twice at most: the second time without those that cannot be checkpointed
            attempt = decide(wrap_loops(program, wanted := sorted([*wrapped, *numbers])))
            primal = attempt[program.entry].primal
            wrappers = zip(
                wanted, filter(ops.is_segmented, primal.program.main.walk()), strict=True
            )
            unable = {k: (op, why) for k, op in wrappers if (why := obstacle(primal, op))}
            if not unable:
                reversals, wrapped = attempt, wanted
                break
            excuses += (
                f"The loop at {op.at} has no checkpoints: {why}" for op, why in unable.values()
            )
            numbers = (
                [number for number in numbers if number not in unable]
                if unable.keys() <= {*numbers}
                else []
            )
    for name, callee in reversals.items() if levels else ():
        nests = (callee.primal.nesting.loops(region) for region in callee.layout.taped)
        if name != program.entry and (nest := next(filter(None, nests), None)):
            why = "its function is recursive, or too large to inline"
            excuses.append(f"The loop at {nest[-1].at} has no checkpoints: {why}")
    return reversals, "".join(f". {excuse}" for excuse in dict.fromkeys(excuses))


def _long_loops(entry: Reversal, wrapped: Sequence[int]) -> list[int]:
    """The serial loops that have tapes and are outermost in their scope, by number.

    Within a loop that is wrapped already, they are the next ones in.
    """
    primal, plan = entry.primal, entry.plan
    numbers = {loop: number for number, loop in enumerate(loops_of(primal.program.main))}
    taping: set[Op] = set()
    for region in entry.layout.taped:
        loops = scope_loops(primal, plan, region)
        taping.update([loop for loop in loops if numbers[loop] not in wrapped][-1:])

    def is_long(loop: Op) -> bool:
        around = primal.nesting.loops(primal.nesting.home[loop])
        on_copies = any(plan.replays[each].private for each in around if each in plan.replays)
        return not on_copies and (loop.code is ops.WHILE or loop.args[1] is FALSE)

    return sorted(numbers[loop] for loop in taping if is_long(loop))


def _meter(b: Builder, taping: Taping | None) -> Meter:
    if taping is None or taping.budget is None:
        return Meter(b, None)
    return Meter(b, const(taping.budget), taping.excuse)


def _joined(reversal: Reversal, body: Region, taping: Taping) -> Region:
    draft, kept = reversal.draft.body, reversal.layout.direct[body]
    b = Builder(types_of((*body.params, *draft.params)))
    meter = _meter(b, taping)
    postponed = postponed_ops(reversal, body)
    recorder = Recorder(b, reversal, Replay(omitted=frozenset(postponed)), meter)
    recorder.bind(body.params, b.params[: len(body.params)])
    recorder.visit_all(body)
    supplier = Supplier(b, reversal, meter)
    supplier.bind(kept, recorder.each(kept))
    supplier.sums = {loop: recorder.each(loop.args[2:]) for loop in postponed[:1]}
    with muted(b, reversal.primal.program, reversal.primal.program.entry):
        adjoints = supplier.inline(draft, b.params[len(body.params) :])
    for op in postponed:
        recorder.bind(op.results, supplier.sums[op] if op in supplier.sums else recorder.copy(op))
    results = recorder.each(body.yields)
    return b.finish([*results, *adjoints, *([meter.peak()] if taping.measured else [])])


def _in_frame(reversal: Reversal, body: Region, frame: Frame) -> tuple[Region, Region]:
    """The sweeps of a callee whose caller keeps its frame."""
    draft, own = reversal.draft.body, len(body.params)
    b = Builder([*types_of(body.params), *frame.window_types])
    recorder = Recorder(b, reversal, Replay(), Meter(b, None))
    recorder.borrow(frame, b.params[own:])
    results = recorder.inline(body, b.params[:own])
    forward = b.finish([*results, *recorder.each(frame.returned), recorder.meter.used()])

    kept = [*types_of(frame.passed), *frame.window_types, *types_of(frame.returned)]
    b = Builder([*kept, *types_of(draft.params)])
    supplier, params = Supplier(b, reversal, Meter(b, None)), iter(b.params)
    supplier.bind([*frame.passed], [*islice(params, len(frame.passed))])
    supplier.borrow(frame, [*islice(params, len(frame.windows))])
    supplier.bind(frame.returned, [*islice(params, len(frame.returned))])
    return forward, b.finish(supplier.inline(draft, [*params]))


def _apart(reversal: Reversal, body: Region, taping: Taping | None) -> tuple[Region, Region]:
    """A callee has no `taping` of its own: it tells its caller how many bytes it has kept."""
    draft, kept = reversal.draft.body, reversal.layout.direct[body]
    frame_type = Record(types_of(kept))

    b = Builder(types_of(body.params))
    recorder = Recorder(b, reversal, Replay(), _meter(b, taping))
    results = recorder.inline(body, b.params)
    results.append(b.coerce(b.record(frame_type, recorder.each(kept)), OPAQUE))
    if taping is None:
        results.append(b.add(recorder.meter.used(), bytes_for(b, frame_type, ())))
    forward = b.finish(results)

    b = Builder([OPAQUE, *types_of(draft.params)])
    supplier = Supplier(b, reversal, _meter(b, taping))
    frame = b.coerce(b.params[0], frame_type)
    supplier.bind(kept, [b.load(frame, [const(k)]) for k in range(len(kept))])
    return forward, b.finish(supplier.inline(draft, b.params[1:]))


def _calling_both(functions: dict[str, Region], forward: str, backward: str) -> Region:
    first, second = functions[forward], functions[backward]
    b = Builder(types_of((*first.params, *second.params[1:])))
    *results, tape = b.call(forward, b.params[: len(first.params)], types_of(first.yields))
    seeds = b.params[len(first.params) :]
    return b.finish([*results, *b.call(backward, [tape, *seeds], types_of(second.yields))])
