"""Answers what a program asks about its machine."""

from collections.abc import Sequence

from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Value, const
from retrograd.ir.rewriter import Rewriter

# The host has one thread. A launch bounds its own threads' tapes, by running fewer blocks at once.
_ANSWERS = {ops.HAS_BLAS: FALSE, ops.THREAD_COUNT: const(1)}


def answer_for_device(program: Program) -> Program:
    return program.map(lambda body: _Answerer().function(body))


class _Answerer(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        return [_ANSWERS[op.code]] if op.code in _ANSWERS else self.copy(op)
