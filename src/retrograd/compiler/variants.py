"""Machine code for a program or for some of its derivatives: from the disk cache, or compiled."""

import builtins
from collections.abc import Callable, Sequence
from typing import Any

from retrograd.autodiff.reverse.driver import Reversed
from retrograd.autodiff.reverse.metering import TapeOverflow
from retrograd.backends.cpu import Function, ObjectCode
from retrograd.compiler.lock import compiling
from retrograd.compiler.pipeline import Compilation
from retrograd.ir import ops
from retrograd.ir.guesses import WrongGuess
from retrograd.ir.nodes import Program
from retrograd.ir.printer import format_attr, format_program
from retrograd.language.errors import DerivativeWarning, SerialLoopWarning
from retrograd.runtime import cache

_ADDED_BY_PASSES = TapeOverflow, WrongGuess, DerivativeWarning, SerialLoopWarning


class Variant:
    """`compile` must depend on nothing but the `source` program and the reprs of its `choices`."""

    def __init__(
        self, source: Program, choices: Sequence[object], compile: Callable[[], Compilation]
    ) -> None:
        self._compile = compile
        self._compilation: Compilation | None = None
        exceptions = _exceptions_by_name(source)
        key = cache.key_for(format_program(source), *map(repr, choices))
        if exceptions and (entry := cache.load(key)):
            code, shadowed, borrowed = entry.facts
            functions = ObjectCode.restore(entry.image, code, exceptions).load()
        else:
            executable, derivatives = self.compilation.executable, self.compilation.derivatives
            shadowed = [each.shadowed for each in derivatives]
            borrowed = next(
                (each.borrowed for each in derivatives if isinstance(each, Reversed)), ()
            )
            functions, code = executable.functions, executable.code
            named = exceptions and code.reports.exceptions().issubset(exceptions.values())
            if named and executable.self_contained:
                cache.store(key, cache.Entry((code.facts(), shadowed, borrowed), code.image))
        self._functions = list(functions.values())
        self.shadowed: Sequence[Sequence[int]] = shadowed  # for each derivative
        self.borrowed: Sequence[int] = borrowed  # to the tape of the reverse one

    def function(self, export: int = 0) -> Function:
        return self._functions[export]

    @property
    def compilation(self) -> Compilation:
        """For code that came from disk, this compiles it after all."""
        with compiling():
            self._compilation = self._compilation or self._compile()
            return self._compilation


def _exceptions_by_name(program: Program) -> dict[str, Any] | None:
    """All that its code could raise. None if two share a name, so that text cannot say which."""
    built_in = (each for each in vars(builtins).values() if isinstance(each, type))
    classes = {cls for cls in built_in if issubclass(cls, Exception)}.union(_ADDED_BY_PASSES)
    classes.update(op.attr.exception for op in program.walk() if op.code is ops.CHECK)
    named = {format_attr(cls): cls for cls in classes}
    return named if len(named) == len(classes) else None
