"""Marks the innermost loops that can be vectorised with no run-time test for aliasing."""

from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.loops import Dependence
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Program, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_reference


def is_innermost(op: Op) -> bool:
    if op.code is not ops.FOR:
        return False
    return all(inner.code is ops.IF or not inner.regions for inner in op.regions[0].walk())


def mark_independent(program: Program) -> Program:
    """Set `independent` where no trip touches memory that another writes, even by accumulating."""
    loops = [op for op in program.walk() if is_innermost(op) and is_candidate(op)]
    if not loops:
        return program
    dependence = Dependence(program, Aliases(program))
    proved = {loop for loop in loops if dependence.trips_are_independent(loop)}
    return program.map(_Marker(proved).function) if proved else program


def is_candidate(loop: Op) -> bool:
    """Calls, allocations and reference counts touch memory that the IR does not show."""
    inside = list(loop.regions[0].walk())
    if loop.attr.fallback or not any(op.code.effect is Effect.WRITE for op in inside):
        return False
    handled = (
        value
        for op in inside
        if op.code not in ops.VIEWS
        for value in (op.args[1:2] if op.code is ops.STORE else op.results)
    )
    calls = any(op.code.is_call for op in inside)
    return not calls and not any(is_reference(value.type) for value in (*handled, *loop.results))


class _Marker(Rewriter):
    def __init__(self, proved: set[Op]) -> None:
        super().__init__()
        self.proved = proved

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.proved:
            return self.copy(op)
        return self.restate(op, self[op.args[1]], independent=True)
