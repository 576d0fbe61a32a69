"""Machine code for a program or for some of its derivatives: from the disk cache, or compiled."""

from collections.abc import Callable, Sequence

from retrograd.autodiff.reverse.driver import Reversed
from retrograd.backends.cpu import Function
from retrograd.compiler.lock import compiling
from retrograd.compiler.pipeline import Compilation
from retrograd.compiler.storage import Shelf
from retrograd.diagnosis import perf
from retrograd.ir.nodes import Program
from retrograd.ir.printer import format_program


class Variant:
    """`compile` must depend on nothing but the `source` program and the reprs of its `choices`.

    It is told whether it may take parts from the disk, of which no report could then speak.
    """

    def __init__(
        self, source: Program, choices: Sequence[object], compile: Callable[[bool], Compilation]
    ) -> None:
        self._compile = compile
        self._compilation: Compilation | None = None
        shelf = Shelf(source, [format_program(source), *map(repr, choices)])
        may_reuse = not perf.is_wanted()  # code on disk has no lines
        if may_reuse and (stored := shelf.load()):
            (*parts, code), (shadowed, borrowed) = stored
            functions = code.load(parts)
        else:
            made = compile(may_reuse)
            self._compilation, executable = made if made.is_whole else None, made.executable
            shadowed = [each.shadowed for each in made.derivatives]
            reverse = (each for each in made.derivatives if isinstance(each, Reversed))
            functions, borrowed = executable.functions, next((e.borrowed for e in reverse), ())
            if executable.self_contained:
                shelf.store([*executable.parts, executable.code], (shadowed, borrowed))
            if made.pieces and not may_reuse:
                functions = perf.named_functions(made.pieces)
        self._functions = list(functions.values())
        self.shadowed: Sequence[Sequence[int]] = shadowed  # for each derivative
        self.borrowed: Sequence[int] = borrowed  # to the tape of the reverse one

    def function(self, export: int = 0) -> Function:
        return self._functions[export]

    @property
    def compilation(self) -> Compilation:
        """The compilation. Code that came from disk is compiled after all."""
        with compiling():
            self._compilation = self._compilation or self._compile(False)
            return self._compilation
