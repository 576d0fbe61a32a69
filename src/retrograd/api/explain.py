"""A report on what the compiler made of a function, or of its gradient."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from retrograd.api.dispatch import Call, dispatcher_for
from retrograd.api.listing import html_listing
from retrograd.api.options import options_for
from retrograd.api.reverse import run_gradient
from retrograd.api.selection import select_arguments, select_result
from retrograd.api.synchronisation import barriers, flags
from retrograd.api.variants import Compilation
from retrograd.autodiff.reverse import Reversed
from retrograd.autodiff.reverse.report import TapeNote
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region
from retrograd.ir.printer import format_program
from retrograd.language.position import NOWHERE, Position
from retrograd.language.transforms import Argnums


@dataclass(frozen=True, slots=True)
class LoopNote:
    at: Position
    parallel: bool
    vectorised: bool
    reason: str

    @property
    def line(self) -> int:
        return self.at.line


class Report:
    """Print it for a summary, or read its fields."""

    def __init__(self, title: str, compiled: Compilation, tape_bytes: int) -> None:
        self._title, self._compiled = title, compiled
        reverse = (each for each in compiled.derivatives if isinstance(each, Reversed))
        self.tapes: list[TapeNote] = [tape for each in reverse for tape in each.tapes]
        self.tape_bytes = tape_bytes
        usual = [op for body in compiled.program.functions.values() for op, _ in _usual_path(body)]
        self.atomics = _positions(
            op for op in usual if op.code is ops.ACCUMULATE and op.attr.atomic
        )
        self.bounds_checks = _positions(op for op in usual if op.code is ops.CHECK_INDEX)
        self.barriers, self.flags = barriers(compiled.program), flags(compiled.program)
        self.flag_ids = len({number for flag in self.flags for number in flag.ids})
        self._has_kernels = any(op.code is ops.KERNEL for op in usual)
        self.timings = dict(compiled.timings)

    @cached_property
    def loops(self) -> list[LoopNote]:
        """In the order that they run. A gradient lists a loop again if its reverse differs."""
        program, vectorised = self._compiled.program, self._compiled.executable.vectorised
        found = [
            (op, launched)
            for body in program.functions.values()
            for op, launched in _usual_path(body)
            if (op.code in ops.LOOPS or op.code is ops.KERNEL) and op.at != NOWHERE
        ]
        # The other loops on a prange's line only serve it: they run its phases, or merge copies.
        pranges = {op.at for op, _ in found if _is_prange(op)}
        notes = (
            LoopNote(op.at, launched, op in vectorised, _reason(op, launched))
            for op, launched in found
            if _is_prange(op) or op.at not in pranges
        )
        return list(dict.fromkeys(notes))

    @cached_property
    def ir(self) -> str:
        return format_program(self._compiled.program)

    @property
    def llvm(self) -> str:
        return self._compiled.executable.llvm

    @property
    def ptx(self) -> str:
        return self._compiled.executable.ptx

    def _timing(self) -> str:
        slowest = sorted(self.timings, key=self.timings.__getitem__, reverse=True)[:3]
        shares = ", ".join(f"{name} {self.timings[name]:.2f} s" for name in slowest)
        return f"Compiled in {sum(self.timings.values()):.2f} s ({shares})"

    def _repr_html_(self) -> str:
        """For notebooks: the source, with each remark beside its line."""
        remarks = [
            *((note.at, "loop", _summary(note)) for note in self.loops),
            *((tape.at, "tape", f"{tape.sizing}: {tape.reason}") for tape in self.tapes),
            *((at, "atomic", "") for at in self.atomics),
            *((note.at, "barrier", note.reason) for note in self.barriers),
            *((note.at, "flag", note.reason) for note in self.flags),
            *((at, "bounds check", "") for at in self.bounds_checks),
        ]
        lines = {op.at for op in self._compiled.program.walk()}
        footer = f"Tapes take {self.tape_bytes:,} bytes at most. {self._timing()}"
        return html_listing(self._title, lines, remarks, footer)

    def __str__(self) -> str:
        return "\n".join(
            [
                self._title,
                *_section("Loops", [(note.at, _summary(note)) for note in self.loops]),
                *_section(
                    f"Tapes, {self.tape_bytes:,} bytes at most",
                    [(tape.at, f"{tape.sizing}: {tape.reason}") for tape in self.tapes],
                ),
                *_section("Atomics", [(at, "") for at in self.atomics]),
                *(self._synchronisation() if self._has_kernels else ()),
                *_section("Bounds checks", [(at, "") for at in self.bounds_checks]),
                f"\n{self._timing()}",
            ]
        )

    __repr__ = __str__

    def _synchronisation(self) -> Iterator[str]:
        yield from _section("Barriers", [(note.at, note.reason) for note in self.barriers])
        title = f"Flags, with {self.flag_ids} ids" if self.flags else "Flags"
        yield from _section(title, [(note.at, note.reason) for note in self.flags])


def explain(
    f: Callable[..., Any], *args: Any, argnums: Argnums | None = None, **options: Any
) -> Report:
    """A report on `f` for these arguments, or on its gradient if `argnums` is given.

    To weigh its tapes, a gradient is run once, on copies. `args` are left untouched.
    """
    chosen = options_for(f, options)
    if chosen.device == "cuda":  # the same code, which the simulator can run to weigh it
        chosen = replace(chosen, device="cuda-sim")
    call = dispatcher_for(f, chosen).prepare(args, {})
    name = getattr(f, "__name__", repr(f))
    if argnums is None:
        return Report(name, call.variant().compilation, 0)
    return Report(f"The gradient of {name}", *_weighed_gradient(call, argnums))


def _weighed_gradient(call: Call, argnums: Argnums) -> tuple[Compilation, int]:
    inputs, output = select_arguments(call, argnums), select_result(call)
    seeds = output.checked(None, output.result_shapes(call), "seed", batched=False)
    variant, results = run_gradient(
        call.rehearsal(), inputs, output, output.operands(seeds), weighed=True
    )
    return variant.compilation, results[-1]


def _usual_path(region: Region, launched: bool = False) -> Iterator[tuple[Op, bool]]:
    """Each op outside the fallback loops, and whether it is the loop that a launch shares out."""
    for op in region.ops:
        if op.code is ops.FOR and op.attr.fallback:
            continue
        yield op, op.code is ops.KERNEL or (launched and op.code is ops.FOR)
        for inner in op.regions:
            yield from _usual_path(inner, op.code is ops.LAUNCH or (launched and op.code is ops.IF))


def _is_prange(loop: Op) -> bool:
    return loop.code is ops.FOR and bool(loop.attr.prange)


def _reason(loop: Op, parallel: bool) -> str:
    if loop.code is ops.KERNEL:
        return f"it is a kernel, with {loop.attr} threads in each block"
    if loop.code is ops.WHILE:
        return "its trip count is not known beforehand"
    if loop.attr.reason:
        return str(loop.attr.reason)
    return "its elements are independent" if parallel else "it is not a prange"


def _summary(note: LoopNote) -> str:
    how = "parallel" if note.parallel else "serial"
    return f"{how}{', vectorised' * note.vectorised}: {note.reason}"


def _positions(found: Iterable[Op]) -> list[Position]:
    return sorted({op.at for op in found})


def _section(title: str, entries: list[tuple[Position, str]]) -> Iterator[str]:
    yield f"\n{title}:{'' if entries else ' none'}"
    previous = None
    for at, remark in sorted(entries, key=lambda entry: entry[0]):
        if at != previous:
            yield f"  {at.line:4}  {at.text}"
        if remark:
            yield f"          {remark}"
        previous = at
