"""Keeps a second value beside each element of some arrays, in an array of the same type.

a = alloc(n); a[i] = v; w = a[j]   ->   also: b = alloc(n); b[i] = companion(v); b[j] for w
"""

from collections.abc import Callable, Container

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Value
from retrograd.ir.rewriter import Rewriter


class Companions(dict[Value, Value]):
    """The companions of the `arrays`, and of the elements loaded from them.

    An unread one is dead code.
    """

    def __init__(self, arrays: Container[Value], of_stored: Callable[[Value], Value]) -> None:
        self.arrays, self.of_stored = arrays, of_stored

    def follow(self, r: Rewriter, op: Op) -> None:
        """Do to the companions what the op does to the arrays."""
        if op.code is ops.ALLOC and op.result in self.arrays:
            self[op.result] = r.b.emit(op.code, *r.each(op.args), attr=op.attr)
        elif op.code is ops.LOAD and op.args[0] in self.arrays:
            self[op.result] = r.b.load(self[op.args[0]], r.each(ops.indices(op)))
        elif op.code is ops.STORE and op.args[0] in self.arrays:
            r.b.store(self[op.args[0]], self.of_stored(op.args[1]), r.each(ops.indices(op)))
