"""How an access moves through memory from one trip of a loop to the next."""

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Value
from retrograd.ir.types import Layout


def is_consecutive(access: Op, trip: Value) -> bool:
    """Whether the access stays on one element, or moves by one with each trip."""
    memory, where = access.args[0], ops.indices(access)
    if any(value.depth >= trip.depth for value in (memory, *where[:-1])):
        return False
    if not where or where[-1].depth < trip.depth:
        return True
    index = where[-1]
    while index.op is not None and index.op.code in (ops.ADD, ops.SUB, ops.NEG):
        moving = [arg for arg in index.op.args if arg.depth >= trip.depth]
        if len(moving) != 1:
            return False
        (index,) = moving
    return index is trip and ops.array_type(memory).layout is not Layout.STRIDED
