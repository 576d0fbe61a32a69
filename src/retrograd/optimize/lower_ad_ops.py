"""Spells out the ops that only differentiation needs, once all derivatives are taken.

scale(d, slope)   ->   d * select(d == 0, 0, slope)
stop_gradient(x)  ->   x
"""

from collections.abc import Sequence

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Value
from retrograd.ir.rewriter import Rewriter

_LOWERED = ops.SCALE, ops.ABSORB, ops.STOP_GRADIENT, ops.OPAQUE_CALL


def lower_to_primitives(program: Program) -> Program:
    return program.map(lambda body: _Lowering().function(body), *_LOWERED)


class _Lowering(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        b = self.b
        match op.code:
            case ops.SCALE:
                derivative, slope = self.each(op.args)
                return (b.mul(derivative, self.unless_zero(derivative, slope)),)
            case ops.ABSORB:
                x, y = self.each(op.args)
                return (b.mul(self.unless_zero(y, x), self.unless_zero(x, y)),)
            case ops.STOP_GRADIENT:
                return self.each(op.args)
            case ops.OPAQUE_CALL:
                return b.call(op.attr.name, self.each(op.args), op.attr.results)
        return self.copy(op)

    def unless_zero(self, test: Value, factor: Value) -> Value:
        """Masking the factor, not the product, leaves the product free to fuse with a sum."""
        return self.b.emit(ops.SELECT, self.b.emit(ops.EQ, test, 0), 0, factor)
