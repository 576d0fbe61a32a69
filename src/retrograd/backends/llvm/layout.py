"""How IR values lie in registers and in memory."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from retrograd.backends.llvm.text import NULL, ONE, ZERO, Code, Reg, i64, literal, vector
from retrograd.ir.nodes import Const
from retrograd.ir.types import Array, Layout, Record, Scalar, Type, is_reference
from retrograd.runtime.context import WORD


@dataclass(frozen=True, slots=True)
class Ref:
    """A reference, in pieces. A record has only an owner. Strides are in elements."""

    owner: Reg
    data: Reg = NULL
    extents: tuple[Reg, ...] = ()
    strides: tuple[Reg, ...] = ()

    @property
    def regs(self) -> tuple[Reg, ...]:
        return (self.owner, self.data, *self.extents, *self.strides)


Lowered: TypeAlias = Reg | Ref


def element_name(type: Scalar) -> str:
    if type.kind == "f":
        return {32: "float", 64: "double"}[type.bits]
    return "i1" if type.kind == "b" else f"i{type.bits}"


def register_type(type: Scalar) -> str:
    return vector(element_name(type), type.lanes)


def number(value: float, type: Scalar) -> Reg:
    """A literal. It must be exact in `type`."""
    text = f"0x{struct.pack('>d', value).hex()}" if type.kind == "f" else str(int(value))
    return literal(element_name(type), type.lanes, text)


def constant(code: Code, value: Const) -> Lowered:
    if isinstance(value.type, Scalar):
        return number(value.value, value.type)
    nothing = (NULL if part == "ptr" else ZERO for part in part_types(value.type))
    return assemble(code, value.type, nothing)


# The parts of a value are those pieces that its type leaves open. They are what a phi, a call or
# a slot in memory carries.


def _open_strides(type: Array) -> int:
    return {Layout.CONTIGUOUS: 0, Layout.ROWS: type.rank - 1}.get(type.layout, type.rank)


def part_types(type: Type) -> list[str]:
    if isinstance(type, Scalar):
        return [register_type(type)]
    if not isinstance(type, Array):
        return ["ptr"]
    return ["ptr", "ptr"] + ["i64"] * (type.extents.count(None) + _open_strides(type))


def parts(value: Lowered, type: Type) -> list[Reg]:
    if isinstance(value, Reg):
        return [value]
    if not isinstance(type, Array):
        return [value.owner]
    extents = zip(value.extents, type.extents, strict=True)
    open_extents = [extent for extent, static in extents if static is None]
    return [value.owner, value.data, *open_extents, *value.strides[: _open_strides(type)]]


def assemble(code: Code, type: Type, parts: Iterator[Reg]) -> Lowered:
    """The inverse of `parts`. It takes from the iterator only what it needs."""
    if isinstance(type, Scalar):
        return next(parts)
    if not isinstance(type, Array):
        return Ref(next(parts))
    owner, data = next(parts), next(parts)
    extents = tuple(next(parts) if static is None else i64(static) for static in type.extents)
    if type.layout is Layout.CONTIGUOUS:
        return Ref(owner, data, extents, contiguous_strides(code, extents))
    strides = [next(parts) for _ in range(_open_strides(type))]
    return Ref(owner, data, extents, (*strides, ONE)[: type.rank])


def conform(code: Code, reference: Ref, type: Type) -> Lowered:
    """The reference, with literals for all that its type states."""
    return assemble(code, type, iter(parts(reference, type)))


def contiguous_strides(code: Code, extents: Sequence[Reg]) -> tuple[Reg, ...]:
    strides = [ONE] if extents else []
    for extent in reversed(extents[1:]):
        strides.append(code.mul(strides[-1], extent))
    return tuple(reversed(strides))


def size_of(type: Type) -> int:
    """The bytes of an element. Lanes are packed; a reference is its parts, the owner first."""
    if isinstance(type, Scalar):
        return type.bits // 8 * type.lanes
    return WORD * len(part_types(type))


@dataclass(frozen=True, slots=True)
class RecordLayout:
    """The owners of all fields come first, so that the runtime finds them without a type."""

    owners: dict[int, int]  # the offset of each reference field's owner
    offsets: tuple[int, ...]  # of each scalar field, or of a reference field's other parts
    size: int


@cache
def record_layout(type: Record) -> RecordLayout:
    references = [index for index, field in enumerate(type.fields) if is_reference(field)]
    offsets, size = [], WORD * len(references)
    for field in type.fields:
        offsets.append(size)
        size += -(-size_of(field) // WORD) * WORD - WORD * is_reference(field)
    return RecordLayout({index: WORD * k for k, index in enumerate(references)}, (*offsets,), size)
