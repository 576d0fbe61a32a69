"""Moves derivatives between the lanes of one value and the rows of a stack."""

from collections.abc import Callable

from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import Array, element_of


def pack_lanes(b: Builder, stack: Value, first: Value, lanes: int, is_array: bool) -> Value:
    """The rows of a stack from `first` on, as a new array or a scalar. Spare lanes are zero."""
    element, shape = element_of(stack.type), b.shape(stack)[1:]
    packed = b.alloc(element.with_lanes(lanes), shape, zeroed=lanes > 1)
    _each_row(b, stack, first, packed, b.copy_into)
    return packed if is_array else b.load(packed, ())


def unpack_lanes(b: Builder, stack: Value, packed: Value, first: Value) -> None:
    """Copy lanes to the rows of a stack from `first` on, as many as it has room for."""
    _each_row(b, stack, first, in_memory(b, packed), lambda lane, row: b.copy_into(row, lane))


def in_memory(b: Builder, value: Value) -> Value:
    """An array itself, or a scalar as a new 0-d array."""
    if isinstance(value.type, Array):
        return value
    b.copy_into(cell := b.alloc(value.type, []), value)
    return cell


def _each_row(
    b: Builder, stack: Value, first: Value, packed: Value, move: Callable[[Value, Value], None]
) -> None:
    def row(lane: Value) -> Value:
        return b.emit(ops.PICK, stack, b.add(first, lane), attr=0)

    if element_of(packed.type).lanes == 1:
        move(packed, row(const(0)))
    else:
        count = b.sub(b.dim(stack, 0), first)
        b.for_loop(count, (), lambda lane: move(b.emit(ops.LANE, packed, lane), row(lane)))
