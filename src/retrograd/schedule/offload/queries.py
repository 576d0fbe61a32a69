"""Answers what a program asks about its machine, as a device would.

if has_blas(): gemm(a, b) else: loops(a, b)   ->   loops(a, b)
"""

from collections.abc import Sequence

from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Value, const
from retrograd.ir.rewriter import Rewriter

# The host has one thread. A launch bounds its own threads' tapes, by running fewer blocks at once.
_ANSWERS = {ops.HAS_BLAS: FALSE, ops.THREAD_COUNT: const(1)}


def answer_for_device(program: Program) -> Program:
    return program.map(_Answerer().function, *_ANSWERS)


class _Answerer(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        return [_ANSWERS[op.code]] if op.code in _ANSWERS else self.copy(op)
