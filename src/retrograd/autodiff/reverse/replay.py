"""When the reverse of a parallel loop may run each trip again, with a tape for that trip alone."""

from retrograd.analysis.aliases import base
from retrograd.analysis.nesting import is_outside
from retrograd.analysis.reductions import reductions
from retrograd.autodiff.reverse.primal import Primal
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Effect, Op
from retrograd.ir.types import is_reference


def can_replay(primal: Primal, loop: Op) -> bool:
    """A trip must see the same inputs again, and its outward writes must be safe to leave out."""
    if loop.code is not ops.FOR or loop.args[1] is FALSE:
        return False
    if sum(found.operator == "add" for found in reductions(loop).values()) < len(loop.results):
        return False
    aliases, body = primal.aliases, loop.regions[0]
    shared = aliases.reachable(body.free_values())
    for op in body.walk():
        if op.regions:
            continue
        if aliases.read(op) & shared and not primal.overwrites.is_unchanged(op):
            return False
        if aliases.written(op) & shared and not is_outward_write(op, loop):
            return False
    return True


def is_outward_write(op: Op, loop: Op) -> bool:
    """Whether the op writes a scalar to memory that the loop's trips share."""
    writes_scalar = op.code.effect is Effect.WRITE and not is_reference(op.args[1].type)
    return writes_scalar and is_outside(base(op.args[0]), loop)
