"""Answers what a program asks about its machine."""

from collections.abc import Sequence

from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Region, Value, const
from retrograd.ir.rewriter import Rewriter

# The host has one thread. A launch bounds its own threads' tapes, by running fewer blocks at once.
_ANSWERS = {ops.HAS_BLAS: FALSE, ops.THREAD_COUNT: const(1)}


def answer_for_device(program: Program) -> Program:
    def each(body: Region) -> Region:
        asks = any(op.code in _ANSWERS for op in body.walk())
        return _Answerer().function(body) if asks else body

    return program.map(each)


class _Answerer(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        return [_ANSWERS[op.code]] if op.code in _ANSWERS else self.copy(op)
