"""How an access moves through memory from one trip of a loop to the next."""

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region, Value
from retrograd.ir.types import Array, Layout


def is_consecutive(access: Op, trip: Value) -> bool:
    """Whether the access stays on one element, or moves by one with each trip."""
    memory, where = access.args[0], ops.indices(access)
    if any(value.depth >= trip.depth for value in (memory, *where[:-1])):
        return False
    if not where or where[-1].depth < trip.depth:
        return True
    return _steps_with(where[-1], trip) and ops.array_type(memory).layout is not Layout.STRIDED


def leaping(body: Region, trip: Value) -> list[Op]:
    """The accesses that each trip moves by a stride that is unknown, and likely to be long.

    They go down a column, or along a row of an argument in Fortran order.
    """
    return [op for op in body.walk() if op.code in ops.ACCESSES and _leaps(op, trip)]


def _leaps(access: Op, trip: Value) -> bool:
    memory, where = access.args[0], ops.indices(access)
    if not isinstance(array := memory.type, Array) or array.rank < 2:
        return False
    if array.layout is Layout.STRIDED:
        return _steps_with(where[-1], trip)
    moving = (axis for axis, index in enumerate(where) if _steps_with(index, trip))
    return any(None in array.extents[axis + 1 :] for axis in moving)


def _steps_with(index: Value, trip: Value) -> bool:
    while index.op is not None and index.op.code in (ops.ADD, ops.SUB, ops.NEG):
        moving = [arg for arg in index.op.args if arg.depth >= trip.depth]
        if len(moving) != 1:
            return False
        (index,) = moving
    return index is trip
