"""Python values while they are being translated: structure now, IR values for the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from types import FunctionType, UnionType
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from retrograd.frontend.source.numba_objects import Declarations
from retrograd.frontend.source.scopes import Scope
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Value, const
from retrograd.ir.types import BOOL, F64, I64, Array, Scalar
from retrograd.language.position import Position
from retrograd.trees.kinds import (
    PYTHON_TYPES,
    UNBOUND,
    ArrayKind,
    Atom,
    CompoundKind,
    Conflicting,
    Container,
    InstanceKind,
    Kind,
    Listed,
    MaybeKind,
    NumberKind,
    Static,
    describe,
    held_children,
    is_pinned,
    is_supported,
)
from retrograd.trees.limits import require_modest_value
from retrograd.trees.sorts import (
    COMPLEX,
    TUPLE,
    UNION,
    DeferredSort,
    DictSort,
    Sort,
    is_sequence_sort,
)
from retrograd.trees.subclasses import acts_as
from retrograd.trees.walk import fold, nodes


@dataclass(frozen=True, slots=True)
class Number(Atom):
    """A NumPy scalar or, if `weak`, a Python one."""

    value: Value
    weak: bool = True

    @property
    def type(self) -> Scalar:
        assert isinstance(self.value.type, Scalar)
        return self.value.type


@dataclass(frozen=True, slots=True)
class NdArray(Atom):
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
class LazyArray(Atom):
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
    """A container that is held as its items, such as a tuple, a range or a closure."""

    sort: Sort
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

    @property
    def children(self) -> tuple[Object, ...]:
        return self.items

    def rebuild(self, children: Sequence[Object]) -> Compound:
        return Compound(self.sort, tuple(children))


@dataclass(frozen=True, slots=True)
class Instance(Atom):
    """A mutable object, held in a record."""

    value: Value
    kind: InstanceKind


@dataclass(frozen=True, slots=True)
class Maybe:
    """The content of a variable or field, which means something only if `assigned`."""

    assigned: Value
    content: Object

    @property
    def children(self) -> tuple[Object, ...]:
        return Number(self.assigned), self.content

    def rebuild(self, children: Sequence[Object]) -> Maybe:
        return Maybe(self.assigned, children[1])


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
            return CompoundKind(value.sort, tuple(map(kind_of, value.items)))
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
            cls: type = getattr(value.kind.cls, "stands_for", value.kind.cls)
            return cls
        case Compound(sort):
            return sort.python_class
        case Static(known):
            return type(known)
    return object


def what(value: Object) -> str:
    """What sort of thing a value is, in the user's words."""
    return describe(kind_of(value))


def ir_values(value: Object) -> list[Value]:
    """The IR values that hold it, matching `ir_types` of its kind."""
    assert not isinstance(value, LazyArray)
    return [each.value for each in nodes(value) if isinstance(each, Number | NdArray | Instance)]


def assemble(kind: Kind, values: Iterator[Value]) -> Object:
    """The inverse of `ir_values`."""
    return fold(kind, lambda leaf: atom(leaf, values), container, held_children)


def atom(kind: Kind, values: Iterator[Value]) -> Object:
    """The value of a kind that is not held as its items. It takes one of `values`, or none."""
    match kind:
        case NumberKind():
            return Number(next(values), kind.weak)
        case ArrayKind():
            return NdArray(next(values), kind.listed)
        case InstanceKind():
            return Instance(next(values), kind)
    assert isinstance(kind, Static | Conflicting)
    if is_pinned(kind):
        return literal(kind.object)
    return UNBOUND if kind == UNBOUND else kind


def pinned_kind(value: Object, classes: tuple[type, ...] = (bool, int)) -> Kind:
    """Its kind, in which constants of these classes stay constants."""
    if isinstance(value, Compound) and value.sort != UNION:
        return CompoundKind(value.sort, tuple(pinned_kind(each, classes) for each in value.items))
    known = python_constant(value) if isinstance(value, Number) else None
    return Static(known) if type(known) in classes and is_pinned(Static(known)) else kind_of(value)


def container(kind: Container, items: Sequence[Object]) -> Object:
    """The value of a kind that is held as its items."""
    if isinstance(kind, MaybeKind):
        return Maybe(ir_values(items[0])[0], items[1])
    return Compound(kind.sort, tuple(items))


def tuple_of(items: Iterable[Object]) -> Compound:
    return Compound(TUPLE, tuple(items))


def is_sequence(value: Object) -> TypeGuard[Compound]:
    """Whether it is a tuple, a named tuple or a list display."""
    return isinstance(value, Compound) and is_sequence_sort(value.sort)


def literal(known: Any) -> Object:
    """A number as a constant, and any other object as itself."""
    if type(known) in (complex, np.complex64, np.complex128):
        return Compound(COMPLEX, (literal(known.real), literal(known.imag)))
    if isinstance(known, Enum):
        return Static(known)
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
    return int(value.object) if isinstance(value, Static) and acts_as(value.object, int) else None


@dataclass(frozen=True)
class Function(Sort):
    """The sort of a nested function in its defining frame. The items are its defaults."""

    scope: Scope
    python_class = FunctionType


@dataclass(frozen=True)
class Closure(Sort):
    """The sort of a frozen function. The items are the values of `names`, then its defaults."""

    scope: Scope
    outermost: FunctionType
    names: tuple[str, ...]
    unsettled: frozenset[Scope]
    numba: Declarations | None = None  # if it means what Numba computes
    python_class = FunctionType


def dict_of(entries: Mapping[str, Object]) -> Compound:
    return Compound(DictSort(tuple(entries)), tuple(entries.values()))


def entries_of(value: Object) -> dict[str, Object] | None:
    """The inverse of `dict_of`; None for anything but a dict."""
    if isinstance(value, Compound) and isinstance(value.sort, DictSort):
        return dict(zip(value.sort.names, value.items, strict=True))
    return None


def has_sort(value: Object, sort: type[Sort] | UnionType) -> TypeGuard[Compound]:
    return isinstance(value, Compound) and isinstance(value.sort, sort)


def deferred(
    cls: type,
    function: Callable[..., Any],
    args: Iterable[Object],
    keywords: Mapping[str, Object] = {},
) -> Compound:
    """The object of this class that a call will give, should Python come to need it."""
    return Compound(DeferredSort(function, cls), (tuple_of(args), dict_of(keywords)))
