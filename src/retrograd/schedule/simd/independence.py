"""Finds the loops that may mix their trips, and marks inner ones, so that LLVM tests no aliasing.

for i in range(n): a[i] += b[i]   ->   for i in range(n; independent): a[i] += b[i]
"""

from collections.abc import Callable, Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.loops import Dependence
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Program, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_integer, is_reference
from retrograd.races.carried import may_reorder, merge_operators


def is_innermost(op: Op) -> bool:
    if op.code is not ops.FOR:
        return False
    return all(inner.code is ops.IF or not inner.regions for inner in op.regions[0].walk())


def may_interleave(
    dependence: Dependence, loop: Op, is_own: Callable[[Value], bool] = lambda memory: False
) -> bool:
    """Whether its trips may take turns in any way, apart from memory that is each one's own."""
    if not (loop.attr.commutes or dependence.trips_commute(loop)):
        return False
    sums = (op for op in loop.regions[0].walk() if op.code is ops.ACCUMULATE)
    ordered = {op for op in sums if not is_own(op.args[0]) and not _ignores_order(op)}
    return not ordered or ordered.isdisjoint(dependence.colliding(loop))


def _ignores_order(accumulate: Op) -> bool:
    """Python's `min` and `max` do not: they keep the first of equal zeros, and a first NaN."""
    return may_reorder(accumulate) and accumulate.attr.operator not in ("min", "max")


def merges_in_any_order(loop: Op) -> bool:
    operators = merge_operators(loop)
    return not isinstance(operators, str) and all(
        operator == "add" or (operator in ("min", "max") and is_integer(result.type))
        for operator, result in zip(operators, loop.results, strict=True)
    )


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
