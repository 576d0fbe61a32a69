"""The types of IR values: scalars, and reference-counted references to memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from typing import Any, TypeAlias

import numpy as np

LARGEST_STATIC_EXTENT = 4
MOST_LANES = 8

_scalars: dict[tuple[str, int, int], Scalar] = {}


@dataclass(frozen=True, slots=True, eq=False)
class Scalar:
    """A number or a truth value. Only derivatives have several `lanes`, one for each seed.

    Equal ones are one object, since every pass compares them at every op.
    """

    kind: str  # as in NumPy: "f", "i", "u" or "b"
    bits: int
    lanes: int = 1

    def __new__(cls, kind: str, bits: int, lanes: int = 1) -> Scalar:
        return _scalars.setdefault((kind, bits, lanes), object.__new__(cls))

    @staticmethod
    @cache
    def of(dtype: np.dtype[Any]) -> Scalar:
        return Scalar(dtype.kind, 8 * dtype.itemsize)

    @property
    def dtype(self) -> np.dtype[Any]:
        return _dtype(self.kind, self.bits)

    def with_lanes(self, lanes: int) -> Scalar:
        return self if lanes == self.lanes else Scalar(self.kind, self.bits, lanes)

    def __str__(self) -> str:
        name = "bool" if self.kind == "b" else f"{self.kind}{self.bits}"
        return name if self.lanes == 1 else f"{name}x{self.lanes}"


@cache
def _dtype(kind: str, bits: int) -> np.dtype[Any]:
    return np.dtype(f"{kind}{bits // 8}")


class Layout(IntEnum):
    """What is known of an array's strides. A greater layout knows less."""

    CONTIGUOUS = 0  # C order with no gaps
    ROWS = 1  # the last stride is one element
    STRIDED = 2


@dataclass(frozen=True, slots=True)
class Array:
    """A window on a buffer. An extent of None is known only at run time."""

    element: Type
    extents: tuple[int | None, ...]
    layout: Layout = Layout.CONTIGUOUS

    def __post_init__(self) -> None:
        if self.rank == 0 or (self.rank == 1 and self.layout is Layout.ROWS):
            object.__setattr__(self, "layout", Layout.CONTIGUOUS)

    @property
    def rank(self) -> int:
        return len(self.extents)

    def __str__(self) -> str:
        extents = ",".join("?" if extent is None else str(extent) for extent in self.extents)
        suffix = "" if self.layout is Layout.CONTIGUOUS else f";{self.layout.name.lower()}"
        return f"{self.element}[{extents}{suffix}]"


@dataclass(frozen=True, slots=True)
class Record:
    """Mutable fields of mixed types, loaded and stored at one constant index."""

    fields: tuple[Type, ...]

    def __str__(self) -> str:
        return "{" + ",".join(map(str, self.fields)) + "}"


@dataclass(frozen=True, slots=True)
class Opaque:
    """A record whose fields are not stated, which lets a recursive function's tape hold itself."""

    def __str__(self) -> str:
        return "opaque"


Type: TypeAlias = Scalar | Array | Record | Opaque

BOOL = Scalar("b", 8)
I64 = Scalar("i", 64)
F32 = Scalar("f", 32)
F64 = Scalar("f", 64)
OPAQUE = Opaque()


def is_float(type: Type) -> bool:
    return isinstance(type, Scalar) and type.kind == "f"


def is_integer(type: Type) -> bool:
    return isinstance(type, Scalar) and type.kind in "iu"


def is_reference(type: Type) -> bool:
    return not isinstance(type, Scalar)


def holds_numbers(type: Type) -> bool:
    return isinstance(type, Array) and isinstance(type.element, Scalar)


def leads_to(type: Type, other: Type) -> bool:
    """Whether a value of this type may be, or hold at any depth, one of the other."""
    match type:
        case Scalar():
            return type == other
        case Array():
            return type == other or leads_to(type.element, other)
        case Record():
            return type == other or any(leads_to(each, other) for each in type.fields)
    return True


def holds_floats(type: Type) -> bool:
    """Whether a value of this type can carry a derivative."""
    match type:
        case Scalar():
            return type.kind == "f"
        case Array():
            return holds_floats(type.element)
        case Record():
            return any(map(holds_floats, type.fields))
    return True


def shadow_type(type: Type, lanes: int) -> Type:
    """The type of a value's tangent or adjoint: the same, with `lanes` copies of each float."""
    if lanes == 1:
        return type
    match type:
        case Scalar(kind="f"):
            return type.with_lanes(lanes)
        case Array():
            return replace(type, element=shadow_type(type.element, lanes))
        case Record():
            return Record(tuple(shadow_type(field, lanes) for field in type.fields))
    return type


def element_of(type: Type) -> Scalar:
    """A scalar type itself, or the element type of an array of scalars."""
    element = type.element if isinstance(type, Array) else type
    assert isinstance(element, Scalar)
    return element


def dtype_of(type: Type) -> np.dtype[Any]:
    return element_of(type).dtype


def lanes_for(count: int) -> int:
    """The lanes for so many seeds: a power of two, so that few widths are ever compiled."""
    return min(MOST_LANES, 1 << max(int(count) - 1, 0).bit_length())
