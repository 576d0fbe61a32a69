"""Exchanges two loops whose inner one runs across the grain of memory.

    for j in range(m):                for i in range(n):
        for i in range(n):     ->         for j in range(m):
            b[i, j] = a[i, j]                 b[i, j] = a[i, j]

An argument in Fortran order has the other grain, which only its strides show. So they are tested.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.loops import Dependence
from retrograd.analysis.nesting import is_outside
from retrograd.analysis.strides import leaping
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Effect, Op, Program, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Layout
from retrograd.schedule.simd.independence import is_innermost, may_interleave, merges_in_any_order


def interchange_loops(program: Program) -> Program:
    found = {op: inner for op in program.walk() if (inner := _across_the_grain(op))}
    if not found:
        return program
    dependence = Dependence(program, Aliases(program))
    legal = {op: inner for op, inner in found.items() if may_interleave(dependence, op)}
    return program.map(_Exchanger(legal).function) if legal else program


def _across_the_grain(outer: Op) -> Op | None:
    """The loop that is all that this one does, if it leaps through memory and this one does not."""
    if outer.code is not ops.FOR or outer.attr.fallback or isinstance(outer.args[0], Const):
        return None
    body = outer.regions[0]
    working = [op for op in body.ops if op.code.effect is not Effect.NONE]
    if len(working) != 1 or not is_innermost(inner := working[0]) or inner.attr.fallback:
        return None
    plain = (Effect.NONE, Effect.READ, Effect.WRITE)
    if any(op.code is not ops.IF and op.code.effect not in plain for op in inner.regions[0].walk()):
        return None
    hands_on = inner.args[2:] == body.params[1:] and inner.results == body.yields
    if not hands_on or not is_outside(inner.args[0], outer) or not merges_in_any_order(outer):
        return None
    work = inner.regions[0]
    return inner if leaping(work, work.params[0]) and not leaping(work, body.params[0]) else None


class _Exchanger(Rewriter):
    def __init__(self, inner_loops: dict[Op, Op]) -> None:
        super().__init__()
        self.inner_loops = inner_loops

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (inner := self.inner_loops.get(op)) is None:
            return self.copy(op)
        b, body = self.b, inner.regions[0]
        arrays = dict.fromkeys(access.args[0] for access in leaping(body, body.params[0]))
        given = self.each(array for array in arrays if is_outside(array, op))
        strided = (each for each in given if ops.array_type(each).layout is Layout.STRIDED)
        strides = (b.emit(ops.STRIDE, each, attr=0) for each in strided)
        pays = b.all(b.emit(ops.EQ, stride, 1) for stride in strides)
        return b.if_else(pays, partial(self.exchanged, op, inner), partial(self.copy, op))

    def exchanged(self, outer: Op, inner: Op) -> Sequence[Value]:
        def trip(across: Value, along: Value, *sums: Value) -> list[Value]:
            self.bind(outer.regions[0].params, [along, *sums])
            for op in outer.regions[0].ops[: outer.regions[0].ops.index(inner)]:
                self.visit(op)
            return self.inline(inner.regions[0], [across, *sums])

        def row(across: Value, *sums: Value) -> Sequence[Value]:
            count, each = self[outer.args[0]], partial(trip, across)
            return self.b.for_loop(count, sums, each, FALSE, outer.attr)

        info = replace(inner.attr, independent=False, commutes=False)
        return self.b.for_loop(self[inner.args[0]], self.each(outer.args[2:]), row, FALSE, info)
