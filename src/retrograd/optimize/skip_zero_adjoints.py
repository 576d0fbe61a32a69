"""Skips the loops of a derivative that would only add zeros.

    d = select(z > 0, seed, 0)                   d = select(z > 0, seed, 0)
    for j in range(n):                    ->     if d != 0:
        dw[j] += scale(d, x[j])                      for j in range(n): dw[j] += scale(d, x[j])

The reverse of a `min` or a ReLU hands on an adjoint that is usually zero, to a loop that scales
everything by it. The test comes after the last derivative, which must not see it: it would hide
the slope of an adjoint that is zero at one point only.
"""

from collections.abc import Sequence

from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Scalar

Zeros = tuple[Value, ...]  # values from outside a loop; if all are zero, so is some value within
_EVERY_OPERAND = {ops.ADD, ops.SUB, ops.NEG, ops.CONVERT}


def skip_zero_loops(program: Program) -> Program:
    if not any(op.code is ops.SCALE for op in program.walk()):
        return program
    return program.map(lambda body: _Skipper().function(body))


class _Skipper(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is not ops.FOR or not (zeros := _idle_when(op)):
            return self.copy(op)
        b = self.b
        needed = b.any(b.emit(ops.NE, self[value], 0) for value in zeros)
        return b.if_else(needed, lambda: self.plain().copy(op), lambda: self.each(op.args[2:]))


def _idle_when(loop: Op) -> Zeros | None:
    """Values that are often zero, and whose being so leaves the loop with no effect."""
    known: dict[Value, Zeros | None] = {}

    def zeros(value: Value) -> Zeros | None:
        if isinstance(value, Const):
            return () if value.value == 0 else None
        if is_outside(value, loop):
            return (value,) if _is_often_zero(value) else None
        return known.get(value)

    body, terms = loop.regions[0], []
    for op in body.walk():
        if op.code is ops.ACCUMULATE and op.attr.operator == "add":
            terms.append(zeros(op.args[1]))
        elif op.code.effect in (Effect.WRITE, Effect.REPORT) or op.code.is_call:
            return None
        elif op.code.elementwise:
            known[op.result] = _vanishes(op, list(map(zeros, op.args)))
    for each in ops.carried(loop):
        update = each.next.op
        if update is None or update.code is not ops.ADD or each.param not in update.args:
            return None
        terms.append(zeros(update.args[update.args[0] is each.param]))
    return _all(terms)


def _vanishes(op: Op, operands: Sequence[Zeros | None]) -> Zeros | None:
    """See Note [Zero absorbs]: these products are zero whatever their other factor is."""
    if op.code is ops.SCALE:
        return operands[0]
    if op.code is ops.ABSORB:
        return operands[1] if operands[0] is None else operands[0]
    if op.code is ops.MUL and isinstance(factor := op.args[1], Const):
        return operands[0] if factor.value * 0 == 0 else None
    if op.code is ops.SELECT:
        return _all(operands[1:])
    return _all(operands) if op.code in _EVERY_OPERAND else None


def _all(parts: Sequence[Zeros | None]) -> Zeros | None:
    if None in parts:
        return None
    return tuple(dict.fromkeys(value for part in parts for value in part or ()))


def _is_often_zero(value: Value, depth: int = 4) -> bool:
    """Whether it is a float that a test may have set to zero, or a multiple of one."""
    op, type = value.op, value.type
    if op is None or not depth or not (isinstance(type, Scalar) and type.kind == "f"):
        return False
    if op.code is ops.SELECT and type.lanes == 1:
        return any(isinstance(arm, Const) and arm.value == 0 for arm in op.args[1:])
    is_multiple = op.code in (ops.SCALE, ops.ABSORB, ops.NEG, ops.MUL) and type.lanes == 1
    return is_multiple and _is_often_zero(op.args[0], depth - 1)
