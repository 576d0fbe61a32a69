"""What the compiler made of a function, as fields, as text and as HTML."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from retrograd.autodiff.reverse.driver import Reversed
from retrograd.autodiff.reverse.tape_notes import TapeNote
from retrograd.compiler.pipeline import Compilation
from retrograd.diagnosis.cautions import Caution
from retrograd.diagnosis.profile import LineProfile
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.ir.printer import format_program
from retrograd.language.position import NOWHERE, Position
from retrograd.report.barriers import barriers, flags
from retrograd.report.findings import Findings
from retrograd.report.loops import LoopNote, loop_notes, usual_path


class Report(Findings):
    """Print it for a summary, or read its fields."""

    def __init__(
        self,
        title: str,
        compiled: Compilation,
        tape_bytes: int,
        cautions: Callable[[], list[Caution]],
        profile: list[LineProfile],
    ) -> None:
        super().__init__(title, cautions, profile)
        self._compiled = compiled
        reverse = (each for each in compiled.derivatives if isinstance(each, Reversed))
        self.tapes: list[TapeNote] = [tape for each in reverse for tape in each.tapes]
        self.tape_bytes = tape_bytes
        self.interpreted: list[Position] = []
        usual = [op for body in compiled.program.functions.values() for op, _ in usual_path(body)]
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
        return loop_notes(self._compiled.program, self._compiled.executable.vectorised)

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
            *((note.at, "loop", note.summary) for note in self.loops),
            *((tape.at, "tape", f"{tape.sizing}: {tape.reason}") for tape in self.tapes),
            *((at, "atomic", "") for at in self.atomics),
            *((note.at, "barrier", note.reason) for note in self.barriers),
            *((note.at, "flag", note.reason) for note in self.flags),
            *((at, "bounds check", "") for at in self.bounds_checks),
        ]
        lines = {op.at for op in self._compiled.program.walk()}
        footer = f"Tapes take {self.tape_bytes:,} bytes at most. {self._timing()}"
        return self._listing(lines, remarks, footer)

    def __str__(self) -> str:
        return "\n".join(
            [
                *self._opening(),
                *_section("Loops", [(note.at, note.summary) for note in self.loops]),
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

    def _synchronisation(self) -> Iterator[str]:
        yield from _section("Barriers", [(note.at, note.reason) for note in self.barriers])
        title = f"Flags, with {self.flag_ids} ids" if self.flags else "Flags"
        yield from _section(title, [(note.at, note.reason) for note in self.flags])


def _positions(found: Iterable[Op]) -> list[Position]:
    return sorted({op.at for op in found} - {NOWHERE})


def _section(title: str, entries: list[tuple[Position, str]]) -> Iterator[str]:
    yield f"\n{title}:{'' if entries else ' none'}"
    previous = None
    for at, remark in sorted(entries, key=lambda entry: entry[0]):
        if at != previous:
            yield f"  {at.line:4}  {at.text}"
        if remark:
            yield f"          {remark}"
        previous = at
