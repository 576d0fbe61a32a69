"""The whole way from source to machine code.

    Python function --translate--> IR --check--> race-checked IR --compile--> machine code

`translate` runs once for a signature, `check` once for each overlap of the arguments, and `compile`
once for each derivative. `passes` lists what each stage runs.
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
from retrograd.compiler import passes
from retrograd.compiler.lock import compiling
from retrograd.compiler.options import Options
from retrograd.compiler.parts import Part, separate
from retrograd.compiler.passes import Pass
from retrograd.compiler.progress import showing_progress
from retrograd.compiler.storage import Shelf
from retrograd.diagnosis.line_table import Piece
from retrograd.frontend import Translation, translate
from retrograd.ir import ops
from retrograd.ir.nodes import Program
from retrograd.ir.verifier import InvalidProgram, verify
from retrograd.optimize.dead_code import remove_dead_code
from retrograd.optimize.extremes import single_out_extremes
from retrograd.optimize.inlining import inline_eagerly
from retrograd.optimize.predication import predicate_branches
from retrograd.optimize.slabs import lay_tapes_in_slabs
from retrograd.races.check import RaceCheck
from retrograd.runtime.cuda.driver import Driver
from retrograd.schedule.offload import (
    choose_repeatable_sums,
    split_scans,
    sums_through_memory,
    thread_outer_loops,
)
from retrograd.schedule.simd.lockstep import run_in_lockstep
from retrograd.trees.kinds import Kind

T = TypeVar("T")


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
        return self.timed(RaceCheck, self.run(passes.BEFORE_RACE_CHECK, program))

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
        late = [*_after(steps), *_scheduling(steps, inner)]
        choices = repr((options.strict_float, in_lockstep, [each.__name__ for each in late]))

        def generate(
            program: Program, arguments: int, parts: Sequence[ObjectCode] = (), symbol: str = ""
        ) -> Executable:
            program = self.run(late, program)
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

        return self.timed(separate, self.run(passes.LOWERING, derived), rules, apart)

    def counted(self, executable: Executable) -> Executable:
        for name, seconds in executable.timings.items():
            self.timings[name] += seconds
        return executable

    def fuse(self, program: Program) -> Program:
        fused = self.run(passes.FUSING, program)
        return (
            program
            if fused.functions == program.functions
            else self.run(passes.AFTER_FUSING, fused)
        )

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

    def run(self, stage: Sequence[Pass], program: Program) -> Program:
        for each in stage:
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
            derived = self.differentiate(self.run(passes.AFTER_A_DERIVATIVE, program), step)
            return self.run(passes.AFTER_A_DERIVATIVE, derived.program), derived.shadowed

        self._expanding += 1
        expanded = expand_derivatives(program, inner, freedom, self._expanding)
        self._expanding -= 1
        return program if expanded is program else self.run(passes.AFTER_EXPANSION, expanded)

    def differentiate(self, program: Program, step: Step) -> Reversed | Shadowed:
        """Residuals may ask for derivatives before this one is taken, and rules after it."""
        program = self.expand(choose_rules(program, step), Freedom())
        if step.taping.checkpointed:
            program = self.run(passes.FOR_CHECKPOINTS, program)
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
        stage = _scheduling(steps, inner) if device == "cpu" else passes.DEVICE_SCHEDULING
        return self.run(stage, program), derivatives

    def derive(
        self, program: Program, steps: Sequence[Step], device: str, inner: Taping
    ) -> tuple[Program, list[Reversed | Shadowed]]:
        """All but the scheduling. The back end for a CPU takes this too, and runs it serially."""
        program, derivatives = self.take_derivatives(program, steps, device, inner)
        return self.run([*passes.LOWERING, *_after(steps)], program), derivatives

    def take_derivatives(
        self, program: Program, steps: Sequence[Step], device: str, inner: Taping
    ) -> tuple[Program, list[Reversed | Shadowed]]:
        if device != "cpu" and (inlined := self.run([inline_eagerly], program)) is not program:
            program = self.run(passes.BEFORE_RACE_CHECK, inlined)
        freedom = reduce(Freedom.beneath, (step.reverse for step in steps), Freedom(True, inner))
        if _is_guessing(steps, inner):
            program = self.run(passes.GUESSING, program)
        program = self.timed(mend_special_points, program, len(steps))
        program, on_device = self.run(passes.PROVING, program), device != "cpu"
        if not on_device:
            program = self.run([predicate_branches], self.fuse(program))
        else:
            program = self.run([split_scans], program)
        program, derivatives = (
            self.expand(self.run(passes.BEFORE_DERIVATIVES, program), freedom),
            [],
        )
        if on_device and steps:
            program = self.run([thread_outer_loops], program)
            if any(step.taping.checkpointed for step in steps):
                program = self.run([sums_through_memory, choose_repeatable_sums], program)
        for step in steps:
            derivatives.append(self.differentiate(program, step))
            program = derivatives[-1].program
            if step is not steps[-1]:
                program = self.run(passes.AFTER_A_DERIVATIVE, program)
        return program, derivatives


def _after(steps: Sequence[Step]) -> list[Pass]:
    """Parts have been set aside, so the calls that are left need not stay for their sake."""
    return [inline_eagerly, *passes.AFTER_A_DERIVATIVE[1:]] if steps else [inline_eagerly]


def _scheduling(steps: Sequence[Step], inner: Taping) -> list[Pass]:
    return passes.GUESSED_SCHEDULING if _is_guessing(steps, inner) else passes.SCHEDULING


def _is_guessing(steps: Sequence[Step], inner: Taping) -> bool:
    """The first derivative decides, so that it has the same shadows whatever follows it."""
    return (steps[0].taping if steps else inner).guessing
