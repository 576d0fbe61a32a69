"""Answers what a program asks about its machine."""

from collections.abc import Mapping, Sequence

from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Op, OpCode, Program, Region, Value, const
from retrograd.ir.rewriter import Rewriter

# The host has one thread. A launch bounds its own threads' tapes, by running fewer blocks at once.
_ANSWERS = {ops.HAS_BLAS: FALSE, ops.THREAD_COUNT: const(1)}


def choose_device_forms(program: Program) -> Program:
    return _answer(program, {ops.ON_DEVICE: TRUE})


def choose_host_forms(program: Program) -> Program:
    return _answer(program, {ops.ON_DEVICE: FALSE})


def answer_for_device(program: Program) -> Program:
    return _answer(program, _ANSWERS)


def _answer(program: Program, answers: Mapping[OpCode, Value]) -> Program:
    def each(body: Region) -> Region:
        asks = any(op.code in answers for op in body.walk())
        return _Answerer(answers).function(body) if asks else body

    return program.map(each)


class _Answerer(Rewriter):
    def __init__(self, answers: Mapping[OpCode, Value]) -> None:
        super().__init__()
        self.answers = answers

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [self.answers[op.code]] if op.code in self.answers else self.copy(op)
