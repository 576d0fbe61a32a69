"""Machine code for a program or for some of its derivatives: from the disk cache, or compiled."""

import builtins
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from retrograd.autodiff.reverse import Reversed
from retrograd.autodiff.reverse.metering import TapeOverflow
from retrograd.autodiff.shadows import Shadowed
from retrograd.backends.cpu import Executable, Function, ObjectCode
from retrograd.ir import ops
from retrograd.ir.nodes import Program
from retrograd.ir.printer import format_attr, format_program
from retrograd.language.errors import CompileError, SerialLoopWarning
from retrograd.runtime import cache

RECURSION_WHILE_COMPILING = 20_000
COLLECTION_THRESHOLDS = 3_000_000, 1, 1  # while compiling

_ADDED_BY_PASSES = TapeOverflow, SerialLoopWarning

# Held across a fork, or the child would wait for a thread that it does not have.
_compiler = threading.RLock()
os.register_at_fork(
    before=_compiler.acquire, after_in_parent=_compiler.release, after_in_child=_compiler.release
)


@contextmanager
def compiling() -> Iterator[None]:
    """One compilation at a time, with room for passes that recurse on the source's nesting.

    Each pass turns a whole program into cyclic garbage, so frequent collections find nothing.
    """
    with _compiler:
        limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
        try:
            sys.setrecursionlimit(max(limit, RECURSION_WHILE_COMPILING))
            gc.set_threshold(*COLLECTION_THRESHOLDS)
            yield
        except RecursionError:
            hint = "shorten its longest chain of operations that each need the one before"
            raise CompileError("the code nests too deeply to compile", hint=hint) from None
        finally:
            sys.setrecursionlimit(limit)
            gc.set_threshold(*thresholds)


@dataclass(frozen=True, slots=True)
class Compilation:
    program: Program
    derivatives: list[Reversed | Shadowed]
    executable: Executable
    timings: dict[str, float]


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
            code, shadowed, lent = entry.facts
            functions = ObjectCode.restore(entry.image, code, exceptions).load()
        else:
            executable, derivatives = self.compilation.executable, self.compilation.derivatives
            shadowed = [each.shadowed for each in derivatives]
            lent = next((each.lent for each in derivatives if isinstance(each, Reversed)), ())
            functions, code = executable.functions, executable.code
            named = exceptions and code.reports.exceptions().issubset(exceptions.values())
            if named and executable.self_contained:
                cache.store(key, cache.Entry((code.facts(), shadowed, lent), code.image))
        self._functions = list(functions.values())
        self.shadowed: Sequence[Sequence[int]] = shadowed  # for each derivative
        self.lent: Sequence[int] = lent  # to the tape of the reverse one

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
