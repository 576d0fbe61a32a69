"""Python values while they are being translated: structure now, IR values for the rest."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from retrograd.frontend.source.scopes import Scope
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Value, const
from retrograd.ir.types import BOOL, F64, I64, Array, Scalar
from retrograd.language.position import Position
from retrograd.trees.kinds import (
    PYTHON_TYPES,
    ArrayKind,
    CompoundKind,
    Conflicting,
    InstanceKind,
    Keys,
    Kind,
    Listed,
    MaybeKind,
    NumberKind,
    RepeatedInstance,
    Static,
    describe,
    is_sequence_tag,
)
from retrograd.trees.limits import require_modest_value
from retrograd.trees.subclasses import acts_as


@dataclass(frozen=True, slots=True)
class Number:
    """A NumPy scalar or, if `weak`, a Python one."""

    value: Value
    weak: bool = True

    @property
    def type(self) -> Scalar:
        assert isinstance(self.value.type, Scalar)
        return self.value.type


@dataclass(frozen=True, slots=True)
class NdArray:
    """An array or, if `listed`, a list of numbers that the caller passed in."""

    value: Value
    listed: Listed = Listed.NO

    @property
    def type(self) -> Array:
        return ops.array_type(self.value)

    @property
    def element(self) -> Scalar:
        assert isinstance(self.type.element, Scalar)
        return self.type.element

    @property
    def weak(self) -> bool:
        """Whether its items are Python numbers."""
        return self.listed is Listed.PYTHON_NUMBERS


@dataclass(frozen=True, slots=True, eq=False)
class LazyArray:
    """An array whose elements have not been computed. See Note [Lazy arrays]."""

    shape: tuple[Value, ...]
    met: tuple[tuple[Value, ...], ...]  # for each axis, the extents that were broadcast together
    element: Scalar
    parts: tuple[Object, ...]  # the arrays among them broadcast to `shape`
    compute: Callable[[tuple[Value, ...], Sequence[Object]], Value]  # (index, elements of parts)
    at: Position
    gathered: tuple[Value, ...] = ()  # arrays that `compute` reads for itself

    @property
    def type(self) -> Array:
        return Array(self.element, tuple(map(ops.static_extent, self.shape)))


@dataclass(frozen=True, slots=True)
class Compound:
    """An immutable bundle, such as a tuple, a range or a closure. `tag` says which."""

    tag: Hashable
    items: tuple[Object, ...]
    size: int = field(init=False, compare=False)  # counting the items of its items
    depth: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        size, depth = len(self.items), 0
        for item in self.items:
            if isinstance(item, Compound):
                size, depth = size + item.size, max(depth, item.depth)
        require_modest_value(size, depth + 1)
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "depth", depth + 1)


@dataclass(frozen=True, slots=True)
class Instance:
    """A mutable object, held in a record."""

    value: Value
    kind: InstanceKind


@dataclass(frozen=True, slots=True)
class Maybe:
    """The content of a variable or field, which means something only if `assigned`."""

    assigned: Value
    content: Object


Object: TypeAlias = (
    Number | NdArray | LazyArray | Compound | Instance | Static | Maybe | Conflicting
)


def kind_of(value: Object) -> Kind:
    match value:
        case Number():
            return NumberKind(value.type, value.weak)
        case NdArray():
            return ArrayKind(value.type, value.listed)
        case LazyArray():
            return ArrayKind(value.type, Listed.NO)
        case Compound():
            return CompoundKind(value.tag, tuple(map(kind_of, value.items)))
        case Instance():
            return value.kind
        case Maybe():
            return MaybeKind(kind_of(value.content))
    return value


def class_of(value: Object) -> type:
    """What `type` would say."""
    match value:
        case Number():
            return PYTHON_TYPES[value.type] if value.weak else value.type.dtype.type
        case NdArray():
            return list if value.listed else np.ndarray
        case LazyArray():
            return np.ndarray
        case Instance():
            cls: type = value.kind.cls
            return cls
        case Compound(tag):
            return tag if isinstance(tag, type) else dict if isinstance(tag, Keys) else object
        case Static(known):
            return type(known)
    return object


def what(value: Object) -> str:
    """What sort of thing a value is, in the user's words."""
    return describe(kind_of(value))


def ir_values(value: Object) -> list[Value]:
    """The IR values that hold it, matching `ir_types` of its kind."""
    match value:
        case Number() | NdArray() | Instance():
            return [value.value]
        case Compound():
            return [each for item in value.items for each in ir_values(item)]
        case Maybe():
            return [value.assigned, *ir_values(value.content)]
    assert not isinstance(value, LazyArray)
    return []


def assemble(kind: Kind, values: Iterator[Value]) -> Object:
    """The inverse of `ir_values`."""
    match kind:
        case NumberKind():
            return Number(next(values), kind.weak)
        case ArrayKind():
            return NdArray(next(values), kind.listed)
        case CompoundKind():
            return Compound(kind.tag, tuple(assemble(item, values) for item in kind.items))
        case InstanceKind():
            return Instance(next(values), kind)
        case MaybeKind():
            return Maybe(next(values), assemble(kind.kind, values))
    assert not isinstance(kind, RepeatedInstance)
    return kind


def tuple_of(items: Iterable[Object]) -> Compound:
    return Compound(tuple, tuple(items))


def is_sequence(value: Object) -> TypeGuard[Compound]:
    """Whether it is a tuple, a named tuple or a list display."""
    return isinstance(value, Compound) and is_sequence_tag(value.tag)


def literal(known: Any) -> Object:
    """A number as a constant, and any other object as itself."""
    if isinstance(known, np.generic):
        if is_supported(known.dtype):
            return Number(const(known, Scalar.of(known.dtype)), weak=False)
    elif isinstance(known, bool):
        return Number(const(known, BOOL))
    elif acts_as(known, float):
        return Number(const(known, F64))
    elif acts_as(known, int) and -(2**63) <= known < 2**63:
        return Number(const(known, I64))
    return Static(known)


def python_constant(value: Object) -> Any:
    """The Python bool, int or float that it is known to be, or else None."""
    if isinstance(value, Number) and value.weak and isinstance(value.value, Const):
        return value.value.value
    return value.object if isinstance(value, Static) and acts_as(value.object, int) else None


def is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or (dtype.kind == "f" and dtype.itemsize in (4, 8))


@dataclass(frozen=True, slots=True)
class Function:
    """The tag of a nested function in its defining frame. The items are its defaults."""

    scope: Scope


@dataclass(frozen=True, slots=True)
class Closure:
    """The tag of a frozen function. The items are the values of `names`, then its defaults."""

    scope: Scope
    outermost: FunctionType
    names: tuple[str, ...]
    unsettled: frozenset[Scope]
