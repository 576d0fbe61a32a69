"""The wraps behind a memory access.

Note [Wraps belong to accesses]. A `wrap` has no effect, so the builder lifts it out of branches
and loops: that of `if i > 0: a[i - 1]` sits above the `if`. What is known about an index is known
at the access, so that is where a wrap is judged, and the index is rebuilt there without it.
"""

from collections.abc import Callable, Iterator, Sequence

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Value
from retrograd.ir.rewriter import Rewriter

_DEEPEST = 6  # each slice beneath an access adds a product and a sum


def _wraps(index: Value, depth: int) -> Iterator[Op]:
    if (op := index.op) is None:
        return
    if op.code is ops.WRAP:
        yield op
    elif depth and op.code in (ops.ADD, ops.SUB, ops.MUL, ops.NEG):
        for arg in op.args:
            yield from _wraps(arg, depth - 1)


def wraps_of(op: Op) -> list[Op]:
    """The wraps in the indices of an op, if it is an access."""
    indices = ops.indices(op) if op.code in ops.ACCESSES else ()
    return [wrap for index in indices for wrap in _wraps(index, _DEEPEST)]


def copy_access(
    rewriter: Rewriter, access: Op, unwrapped: Callable[[Op], Value | None]
) -> Sequence[Value]:
    """Emit an access with each wrap replaced by what `unwrapped` gives for it, if anything."""

    def rebuilt(index: Value, depth: int) -> Value:
        if (op := index.op) is None or not any(_wraps(index, depth)):
            return rewriter[index]
        if op.code is ops.WRAP:
            return unwrapped(op) or rewriter[index]
        return rewriter.b.emit(op.code, *[rebuilt(arg, depth - 1) for arg in op.args])

    indices = [rebuilt(index, _DEEPEST) for index in ops.indices(access)]
    operands = *rewriter.each(access.args[: len(access.args) - len(indices)]), *indices
    return rewriter.b.emit_all(access.code, *operands, attr=access.attr)
