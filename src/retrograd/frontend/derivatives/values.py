"""Values in compiled code, as the transforms take them apart and put derivatives together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from retrograd.frontend.arrays.creation import from_sequence
from retrograd.frontend.core.frame import Frame, escape
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    NdArray,
    Number,
    Object,
    atom,
    ir_values,
    is_sequence,
    what,
)
from retrograd.frontend.objects.instances import load_field
from retrograd.frontend.objects.leaves import new_container
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Value, zero
from retrograd.ir.types import Array, Scalar, dtype_of, element_of
from retrograd.transforms.protocols import Values
from retrograd.transforms.structure import mismatch
from retrograd.trees.kinds import NONE, ArrayKind, Container, Kind, Listed, NumberKind, describe
from retrograd.trees.sorts import Sort


class StagedValues(Values[Object, Value]):
    none = NONE

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def refusal(self, error: type[Exception], message: str, hint: str) -> Exception:
        return self.frame.refusal(message, hint)

    def split(self, value: Object) -> tuple[Sort, Sequence[Object]] | None:
        if isinstance(value, Instance):
            fields = [load_field(self.frame, value, name) for name in value.kind.names]
            return value.kind.sort, fields
        return (value.sort, value.items) if isinstance(value, Compound) else None

    def describe(self, value: Object) -> str:
        return what(value)

    def array_dtype(self, value: Object) -> np.dtype[Any] | None:
        is_array = isinstance(value, NdArray) and value.type.rank and not value.listed
        return dtype_of(ir_values(value)[0].type) if is_array else None

    def atom(self, kind: Kind, leaf: Value | None) -> Object:
        is_array = leaf is not None and isinstance(leaf.type, Array)
        return NdArray(leaf) if leaf and is_array else atom(kind, iter([leaf] if leaf else []))

    def container(self, kind: Container, items: list[Object]) -> Object:
        return new_container(self.frame, kind, items)

    def fitted(
        self, part: Object | None, like: Value, role: str, lanes: Sequence[Value] = ()
    ) -> Value:
        """A derivative for `like`, checked against it, after a leading axis of `lanes` if any.

        If it is an array, it is new and contiguous.
        """
        b, element = self.frame.b, element_of(like.type)
        shape = (*lanes, *b.shape(like))
        is_array = bool(lanes) or isinstance(like.type, Array)
        if part is None:
            return b.alloc(element, shape, zeroed=True) if is_array else zero(element)
        found = self.numbers(part, element, role)
        given = b.shape(found)
        if len(given) != len(shape):
            wanted = ArrayKind(Array(element, (None,) * len(shape)), Listed.NO)
            raise mismatch(
                self, role, describe(wanted if is_array else NumberKind(element, False)), what(part)
            )
        same: Value = TRUE
        for wanted_extent, extent in zip(shape, given, strict=True):
            same = b.emit(ops.AND, same, b.emit(ops.EQ, wanted_extent, extent))
        wanted_text, given_text = (_shape_text(start, len(shape)) for start in (0, len(shape)))
        message = f"{escape(role)} must have the shape {wanted_text}, not {given_text}"
        b.check(same, ValueError, message, *shape, *given)
        if not is_array:
            return b.coerce(b.element(found, ()), element)
        copy = b.alloc(element, shape)
        b.for_each(shape, lambda at: b.store(copy, b.coerce(b.element(found, at), element), at))
        return copy

    def numbers(self, part: Object, element: Scalar, role: str) -> Value:
        """A number or an array that is given as a derivative."""
        part = self.frame.settled(part, role)
        if is_sequence(part):
            part = from_sequence(self.frame, part, element)
        if not isinstance(part, Number | NdArray):
            raise mismatch(self, role, "a number or an array", what(part))
        return part.value


def copies(b: Builder, leaves: Sequence[Value]) -> list[Value]:
    """The same leaves, of the same types, with every array in new memory."""
    return [b.coerce(b.copy(v), v.type) if isinstance(v.type, Array) else v for v in leaves]


def _shape_text(start: int, rank: int) -> str:
    return f"({', '.join(f'{{{start + axis}}}' for axis in range(rank))}{',' * (rank == 1)})"
