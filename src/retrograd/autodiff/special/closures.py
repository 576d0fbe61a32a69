"""Works out each `closure` op: its truth value again, with the strict tests that made it relaxed.

    mask[i] = x[i] < 0       ->       mask[i] = x[i] < 0; closed[i] = x[i] <= 0
    closure(mask[j])                  closed[j]

A truth value that cannot be traced to its tests is its own closure.
"""

from collections.abc import Sequence

from retrograd.autodiff.origins import Origins
from retrograd.autodiff.special.companions import Companions
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_float

_CONNECTIVES = ops.AND, ops.OR, ops.NOT


def close_masks(origins: Origins) -> Program:
    return origins.aliases.program.map(
        lambda body: _Closer(_masks(body, origins)).function(body), ops.CLOSURE
    )


def _masks(body: Region, origins: Origins) -> set[Value]:
    """The arrays that the closures come through, of those that only this function stores to."""
    pending, found = [op.args[0] for op in body.walk() if op.code is ops.CLOSURE], set[Value]()
    while pending:
        op = pending.pop().op
        if op is not None and op.code in _CONNECTIVES:
            pending += op.args
        elif op is not None and op.code is ops.LOAD and (mask := op.args[0]) not in found:
            stored = origins.stored(op)
            found.update([mask] if stored else ())
            pending += stored
    return found


class _Closer(Rewriter):
    def __init__(self, masks: set[Value]) -> None:
        super().__init__()
        self.beside = Companions(masks, self.closure)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is ops.CLOSURE:
            return [self.closure(op.args[0])]
        self.beside.follow(self, op)
        return self.copy(op)

    def closure(self, truth: Value, grows: bool = True) -> Value:
        """Beneath a `not`, the set must shrink instead."""
        b, op = self.b, truth.op
        if op is not None and op.code in _CONNECTIVES:
            operands = (self.closure(arg, grows != (op.code is ops.NOT)) for arg in op.args)
            return b.emit(op.code, *operands)
        if op is not None and op.code in (ops.LT, ops.LE) and is_float(op.args[0].type):
            return b.emit(ops.LE if grows else ops.LT, *self.each(op.args))
        return self.beside.get(truth, self[truth]) if grows else self[truth]
