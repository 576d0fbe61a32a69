"""Moves derivatives between the lanes of one value and the rows of a stack."""

from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Value
from retrograd.ir.types import element_of


def pack_lanes(b: Builder, stack: Value, first: Value, lanes: int, is_array: bool) -> Value:
    """The rows of a stack from `first` on, in a new array or a scalar. Spare lanes repeat one."""
    packed = b.alloc(element_of(stack.type).with_lanes(lanes), b.shape(stack)[1:])

    def fill(lane: Value) -> None:
        row = b.emit(ops.MIN, b.add(first, lane), b.sub(b.dim(stack, 0), 1)) if lanes > 1 else first
        b.copy_into(_lane(b, packed, lane), b.emit(ops.PICK, stack, row, attr=0))

    b.for_loop(lanes, (), fill)
    return packed if is_array else b.load(packed, ())


def unpack_lanes(b: Builder, stack: Value, packed: Value, first: Value) -> None:
    """Copy lanes to the rows of a stack from `first` on, as many as it has room for."""
    source = b.in_memory(packed)

    def empty(lane: Value) -> None:
        b.copy_into(b.emit(ops.PICK, stack, b.add(first, lane), attr=0), _lane(b, source, lane))

    b.for_loop(b.sub(b.dim(stack, 0), first) if element_of(source.type).lanes > 1 else 1, (), empty)


def _lane(b: Builder, array: Value, lane: Value) -> Value:
    return b.emit(ops.LANE, array, lane) if element_of(array.type).lanes > 1 else array
