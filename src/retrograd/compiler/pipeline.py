"""The whole way from source to machine code.

    Python function --translate--> IR --check--> race-checked IR --compile--> machine code

`translate` runs once for a signature, `check` once for each overlap of the arguments, and `compile`
once for each derivative. The lists below name the passes of each stage, in order.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

from retrograd.autodiff.choose_rules import choose_rules
from retrograd.autodiff.dependences import spread_marks
from retrograd.autodiff.forward import push_forward
from retrograd.autodiff.nested import Freedom, Step, expand_derivatives
from retrograd.autodiff.reverse.driver import UNLIMITED, Reversed, Taping, pull_back
from retrograd.autodiff.shadows import Shadowed
from retrograd.autodiff.special import mend_special_points
from retrograd.backends.cpu import Executable, ObjectCode, Whole, compile_program
from retrograd.backends.cuda import compile_for_device
from retrograd.compiler.lock import compiling
from retrograd.compiler.options import Options
from retrograd.compiler.parts import Part, separate
from retrograd.compiler.progress import showing_progress
from retrograd.compiler.storage import Shelf
from retrograd.diagnosis.line_table import Piece
from retrograd.frontend import Translation, translate
from retrograd.ir import ops
from retrograd.ir.nodes import Program
from retrograd.ir.verifier import InvalidProgram, verify
from retrograd.optimize.accumulations import recognise_accumulations
from retrograd.optimize.bounds import guess_checks_pass, hoist_checks, remove_proved_checks
from retrograd.optimize.control import simplify_control
from retrograd.optimize.dead_code import remove_dead_code
from retrograd.optimize.extremes import single_out_extremes
from retrograd.optimize.forwarding import forward_loads
from retrograd.optimize.fusion import assume_equal_shapes, fuse_nests, recompute_broadcasts
from retrograd.optimize.inlining import inline_calls, inline_eagerly, inline_for_kernels
from retrograd.optimize.invariants import hoist_element_loads, hoist_field_loads, sink_accumulations
from retrograd.optimize.lower_ad_ops import lower_to_primitives
from retrograd.optimize.predication import predicate_branches
from retrograd.optimize.promotion import promote_to_registers
from retrograd.optimize.rounding import settle_rounding
from retrograd.optimize.rows import store_items_as_rows
from retrograd.optimize.scalar_replacement import replace_with_scalars
from retrograd.optimize.skip_zero_adjoints import skip_zero_loops
from retrograd.optimize.slabs import lay_tapes_in_slabs
from retrograd.optimize.speculation import guess_equal_shapes, guess_slices_fit
from retrograd.races.check import RaceCheck
from retrograd.races.kernel_limits import check_kernels
from retrograd.runtime.cuda.driver import Driver
from retrograd.schedule.blocks import place_kernel_memory, spread_kernels, synchronise_kernels
from retrograd.schedule.offload import (
    answer_for_device,
    choose_repeatable_sums,
    form_grids,
    keep_totals_on_device,
    lower_repeatable_sums,
    offload_serial_code,
    split_scans,
    split_searches,
    spread_crowded_atomics,
    sum_within_blocks,
    sums_through_memory,
    thread_independent_loops,
    thread_outer_loops,
)
from retrograd.schedule.simd.boundaries import split_boundaries
from retrograd.schedule.simd.gather import gather_stencils
from retrograd.schedule.simd.independence import mark_independent
from retrograd.schedule.simd.interchange import interchange_loops
from retrograd.schedule.simd.lockstep import may_run_in_lockstep, run_in_lockstep
from retrograd.schedule.threads import lower_parallel
from retrograd.schedule.threads.snapshots import thread_copies
from retrograd.trees.kinds import Kind

T = TypeVar("T")
Pass = Callable[[Program], Program]

TIDY: list[Pass] = [inline_calls, simplify_control, promote_to_registers, remove_dead_code]

BEFORE_RACE_CHECK: list[Pass] = [
    *TIDY,
    simplify_control,
    replace_with_scalars,
    hoist_field_loads,
    promote_to_registers,
    store_items_as_rows,
    recognise_accumulations,
    remove_dead_code,
    forward_loads,
    remove_dead_code,
    check_kernels,
]
PROVING: list[Pass] = [remove_proved_checks, simplify_control]
# A device does better with a grid for each statement.
FUSING: list[Pass] = [assume_equal_shapes, recompute_broadcasts, fuse_nests]
AFTER_FUSING: list[Pass] = [remove_dead_code, promote_to_registers]
BEFORE_DERIVATIVES: list[Pass] = [
    forward_loads,
    hoist_element_loads,
    remove_dead_code,
    settle_rounding,
]
AFTER_A_DERIVATIVE: list[Pass] = [
    *TIDY,
    simplify_control,
    forward_loads,
    remove_dead_code,
    remove_proved_checks,
    settle_rounding,
]
LOWERING: list[Pass] = [skip_zero_loops, lower_to_primitives]
# Small arrays that had to be in memory to pass through a derivative op no longer do.
AFTER_EXPANSION: list[Pass] = [*TIDY, simplify_control, replace_with_scalars, *AFTER_A_DERIVATIVE]
# A checkpoint holds the entry's variables and arrays, so calls and records must go. Each round
# opens one level of records within records.
FOR_CHECKPOINTS: list[Pass] = [
    inline_for_kernels,
    *[promote_to_registers, simplify_control, remove_dead_code, replace_with_scalars] * 3,
    promote_to_registers,
    remove_dead_code,
]


def launch_threads(program: Program) -> Program:
    return lower_parallel(program, may_run_in_lockstep)


SCHEDULING: list[Pass] = [
    thread_copies,
    launch_threads,
    split_boundaries,
    hoist_checks,
    interchange_loops,
    gather_stencils,
    sink_accumulations,
    remove_dead_code,
    mark_independent,
]
GUESSED_SCHEDULING = [guess_checks_pass if each is hoist_checks else each for each in SCHEDULING]
# No pass that moves or drops an access may follow the barriers.
DEVICE_SCHEDULING: list[Pass] = [
    answer_for_device,
    remove_dead_code,
    inline_for_kernels,
    simplify_control,
    hoist_field_loads,
    promote_to_registers,
    remove_dead_code,
    lower_repeatable_sums,
    split_searches,
    keep_totals_on_device,
    spread_kernels,
    place_kernel_memory,
    synchronise_kernels,
    thread_independent_loops,
    form_grids,
    spread_crowded_atomics,
    sum_within_blocks,
    offload_serial_code,
]


@dataclass(frozen=True, slots=True)
class Compilation:
    program: Program
    derivatives: list[Reversed | Shadowed]
    executable: Executable
    timings: dict[str, float]
    is_whole: bool = True  # if not, `program` and `executable` say nothing of parts from the disk
    pieces: Sequence[Piece] = ()  # of code for the CPU, the entry's last


class Pipeline:
    """Runs passes, and adds up the seconds that each takes."""

    verifying = False  # the tests check the IR after every pass

    def __init__(self, earlier: Mapping[str, float] = {}) -> None:
        self.timings: dict[str, float] = defaultdict(float, earlier)
        self._expanding = 0
        self._stage = "translate"
        self._idle: dict[Pass, Program] = {}  # the last program that each pass left as it was

    def translate(
        self, function: Any, kinds: tuple[Kind, ...], keywords: tuple[str, ...], options: Options
    ) -> Translation:
        """Python to IR."""
        flags = {"strict_float": options.strict_float, "check_bounds": options.check_bounds}
        on_device = options.device not in (None, "cpu")
        return self.timed(translate, function, kinds, keywords, **flags, on_device=on_device)

    def check(self, program: Program) -> RaceCheck:
        """Simplify, then prove what can be proved of the parallel loops for all arguments."""
        return self.timed(RaceCheck, self.run(BEFORE_RACE_CHECK, program))

    def compile(
        self,
        checked: Program,
        steps: Sequence[Step],
        inner: Taping,
        options: Options,
        driver: Driver | None,
        reuse: bool = True,
    ) -> Compilation:
        """Differentiate, schedule, and generate code. `inner` is for the code's own gradients.

        With `reuse`, parts may come from the disk cache. See Note [Parts].
        """
        if driver is not None:
            program, derivatives = self.schedule(checked, steps, "cuda", inner)
            executable = compile_for_device(program, driver, options.strict_float, options.memory)
            return Compilation(program, derivatives, self.counted(executable), self.timings)
        # Each lane has tapes of its own, for which a tight budget has no room.
        tapings = (inner, *(step.taping for step in steps))
        in_lockstep = options.memory is None and not any(each.checkpointed for each in tapings)
        passes = [*_after(steps), *_scheduling(steps, inner)]
        choices = repr((options.strict_float, in_lockstep, [each.__name__ for each in passes]))

        def generate(
            program: Program, arguments: int, parts: Sequence[ObjectCode] = (), symbol: str = ""
        ) -> Executable:
            program = self.run(passes, program)
            program = self.vectorise(program, arguments) if in_lockstep else program
            program = self.run([lay_tapes_in_slabs], program)
            pieces.append(Piece(program, options.strict_float, symbol))
            self._stage = "generate code"
            return self.counted(compile_program(program, options.strict_float, parts, symbol))

        derived, derivatives = self.take_derivatives(checked, steps, "cpu", inner)
        main, parts = self.separate(derived, derivatives)
        pieces, others, objects = list[Piece](), list[Executable](), list[ObjectCode]()
        for part in parts:
            description, places = part.description()
            shelf = Shelf(part.program, [*description, choices], places)
            if reuse and (stored := shelf.load()):
                objects += stored[0]
                continue
            others.append(generate(part.program, len(part.program.main.params), (), part.symbol))
            objects.append(others[-1].code)
            shelf.store(objects[-1:], is_last=False)
        executable = generate(main, len(checked.main.params), objects)
        scheduled = [each.program for each in pieces]
        functions = {name: body for each in scheduled for name, body in each.functions.items()}
        program, is_whole = replace(scheduled[-1], functions=functions), len(others) == len(parts)
        executable = Whole(executable, others) if parts else executable
        return Compilation(program, derivatives, executable, self.timings, is_whole, pieces)

    def separate(
        self, derived: Program, derivatives: Sequence[Reversed | Shadowed]
    ) -> tuple[Program, list[Part]]:
        rules = {op.attr.name for op in derived.walk() if op.code is ops.OPAQUE_CALL}
        last = derivatives[-1] if derivatives else None
        known = last.apart if isinstance(last, Reversed) else frozenset()

        def apart(name: str, j: int, k: int) -> bool:
            params = derived.functions[name].params
            return (params[j], params[k]) in known

        return self.timed(separate, self.run(LOWERING, derived), rules, apart)

    def counted(self, executable: Executable) -> Executable:
        for name, seconds in executable.timings.items():
            self.timings[name] += seconds
        return executable

    def fuse(self, program: Program) -> Program:
        fused = self.run(FUSING, program)
        return program if fused.functions == program.functions else self.run(AFTER_FUSING, fused)

    def vectorise(self, program: Program, arguments: int) -> Program:
        """Run loops in lockstep. The entry's first `arguments` are the user's own."""
        grouped = self.timed(run_in_lockstep, program, arguments)
        return program if grouped is program else self.run([remove_dead_code], grouped)

    def timed(self, work: Callable[..., T], *args: Any, **keywords: Any) -> T:
        start = time.perf_counter()
        stage = self._stage = work.__name__.replace("_", " ")
        result = work(*args, **keywords)
        self.timings[stage] += time.perf_counter() - start
        return result

    @contextmanager
    def compiling(self, name: str) -> Iterator[None]:
        """Hold the compiler's lock, and show the progress of the function of this name."""
        with compiling(), showing_progress(name, sum(self.timings.values()), lambda: self._stage):
            yield

    def run(self, passes: Sequence[Pass], program: Program) -> Program:
        for each in passes:
            if self._idle.get(each) is program:
                continue
            before, program = program, self.timed(each, program)
            if program == before:
                program = self._idle[each] = before
            elif self.verifying:
                try:
                    verify(program)
                except InvalidProgram as error:
                    raise InvalidProgram(f"after {each.__name__}, {error}") from error
        return program

    def expand(self, program: Program, freedom: Freedom) -> Program:
        """Replace the derivatives that compiled code asks for by code that computes them."""

        def inner(program: Program, step: Step) -> tuple[Program, Sequence[int]]:
            derived = self.differentiate(self.run(AFTER_A_DERIVATIVE, program), step)
            return self.run(AFTER_A_DERIVATIVE, derived.program), derived.shadowed

        self._expanding += 1
        expanded = expand_derivatives(program, inner, freedom, self._expanding)
        self._expanding -= 1
        return program if expanded is program else self.run(AFTER_EXPANSION, expanded)

    def differentiate(self, program: Program, step: Step) -> Reversed | Shadowed:
        """Residuals may ask for derivatives before this one is taken, and rules after it."""
        program = self.expand(choose_rules(program, step), Freedom())
        if step.taping.checkpointed:
            program = self.run(FOR_CHECKPOINTS, program)
        derived: Reversed | Shadowed
        if step.reverse:
            program = self.timed(single_out_extremes, program, step.wrt, step.outputs)
            derived = self.timed(
                pull_back, program, step.wrt, step.outputs, step.lanes, step.taping
            )
            self.timings["stack depth"] += (seconds := derived.sizing["microseconds"] / 1e6)
            self.timings["pull back"] -= seconds
        else:
            forward = spread_marks if step.marks else push_forward
            derived = self.timed(forward, program, step.wrt, step.outputs, step.lanes)
        return replace(derived, program=self.expand(derived.program, Freedom()))

    def schedule(
        self,
        program: Program,
        steps: Sequence[Step],
        device: str = "cpu",
        inner: Taping = UNLIMITED,
    ) -> tuple[Program, list[Reversed | Shadowed]]:
        """From a race-checked program to what the back end takes, by way of each derivative."""
        program, derivatives = self.derive(program, steps, device, inner)
        passes = _scheduling(steps, inner) if device == "cpu" else DEVICE_SCHEDULING
        return self.run(passes, program), derivatives

    def derive(
        self, program: Program, steps: Sequence[Step], device: str, inner: Taping
    ) -> tuple[Program, list[Reversed | Shadowed]]:
        """All but the scheduling. The back end for a CPU takes this too, and runs it serially."""
        program, derivatives = self.take_derivatives(program, steps, device, inner)
        return self.run([*LOWERING, *_after(steps)], program), derivatives

    def take_derivatives(
        self, program: Program, steps: Sequence[Step], device: str, inner: Taping
    ) -> tuple[Program, list[Reversed | Shadowed]]:
        if device != "cpu" and (inlined := self.run([inline_eagerly], program)) is not program:
            program = self.run(BEFORE_RACE_CHECK, inlined)
        freedom = reduce(Freedom.beneath, (step.reverse for step in steps), Freedom(True, inner))
        if _is_guessing(steps, inner):
            program = self.run([guess_slices_fit, guess_equal_shapes, remove_dead_code], program)
        program = self.timed(mend_special_points, program, len(steps))
        program, on_device = self.run(PROVING, program), device != "cpu"
        if not on_device:
            program = self.run([predicate_branches], self.fuse(program))
        else:
            program = self.run([split_scans], program)
        program, derivatives = self.expand(self.run(BEFORE_DERIVATIVES, program), freedom), []
        if on_device and steps:
            program = self.run([thread_outer_loops], program)
            if any(step.taping.checkpointed for step in steps):
                program = self.run([sums_through_memory, choose_repeatable_sums], program)
        for step in steps:
            derivatives.append(self.differentiate(program, step))
            program = derivatives[-1].program
            if step is not steps[-1]:
                program = self.run(AFTER_A_DERIVATIVE, program)
        return program, derivatives


def _after(steps: Sequence[Step]) -> list[Pass]:
    """Parts have been set aside, so the calls that are left need not stay for their sake."""
    return [inline_eagerly, *AFTER_A_DERIVATIVE[1:]] if steps else [inline_eagerly]


def _scheduling(steps: Sequence[Step], inner: Taping) -> list[Pass]:
    return GUESSED_SCHEDULING if _is_guessing(steps, inner) else SCHEDULING


def _is_guessing(steps: Sequence[Step], inner: Taping) -> bool:
    """The first derivative decides, so that it has the same shadows whatever follows it."""
    return (steps[0].taping if steps else inner).guessing
