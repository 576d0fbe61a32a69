"""Decides once, in the IR, which sums may be reordered and which fuse with a product.

    y = a * b + c; total += y   ->   y = fma(a, b, c); total = add(total, y; REORDER)

A derivative recomputes values, and they must come out bit for bit as they first did, or a
replayed branch could go the other way. So nothing after this pass may make these choices.
"""

from collections.abc import Sequence
from dataclasses import replace

from retrograd.analysis.nesting import use_counts
from retrograd.analysis.reductions import reductions
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter


def settle_rounding(program: Program) -> Program:
    return program.map(lambda body: _Settler(body).function(body))


class _Settler(Rewriter):
    def __init__(self, body: Region) -> None:
        super().__init__()
        self.uses = use_counts(body)
        self.reorderable = {
            update
            for op in body.walk()
            if op.code in ops.LOOPS
            for reduction in reductions(op).values()
            for update in reduction.updates
        }

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is ops.ACCUMULATE and op.attr.rounding is ops.Rounding.LOOSE:
            attr = replace(op.attr, rounding=ops.Rounding.REORDER)
            return self.b.emit_all(op.code, *self.each(op.args), attr=attr)
        if not isinstance(op.attr, ops.Rounding):
            return self.copy(op)
        if op in self.reorderable:
            return self.b.emit_all(op.code, *self.each(op.args), attr=ops.Rounding.REORDER)
        fused = self.fuse(op) if op.attr is ops.Rounding.LOOSE else None
        return (fused or self.b.emit(op.code, *self.each(op.args)),)

    def fuse(self, op: Op) -> Value | None:
        if _may_cancel(op):
            return None
        for side in (1, 0):
            product = op.args[side]
            # A product that is also used rounded must be seen rounded here: p - p is zero.
            made, is_alone = product.op, self.uses[product] == 1
            if made and made.code is ops.MUL and is_alone and made.attr is None:
                x, y, addend = self.each((*made.args, op.args[1 - side]))
                if op.code is ops.SUB and side == 1:
                    y = self.b.emit(ops.NEG, y)
                elif op.code is ops.SUB:
                    addend = self.b.emit(ops.NEG, addend)
                return self.b.emit(ops.FMA, x, y, addend)
        return None


def _may_cancel(op: Op) -> bool:
    """Whether its terms may be equal products, which cancel only if both are rounded.

    A square that is subtracted, or subtracted from, usually meets one that was rounded earlier.
    """
    products = [made for made in map(_product, op.args) if made is not None]
    squares = [made for made in products if made.args[0] is made.args[1]]
    if op.code is ops.SUB:
        return len(products) == 2 or bool(squares)
    return len(products) == 2 and not {made.result for made in squares}.issuperset(op.args)


def _product(value: Value) -> Op | None:
    """The product that a value is, up to its sign."""
    if value.op is not None and value.op.code is ops.NEG:
        return _product(value.op.args[0])
    return value.op if value.op is not None and value.op.code is ops.MUL else None
