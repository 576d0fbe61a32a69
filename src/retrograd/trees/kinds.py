"""What is known of a Python value at compile time, and how that widens where paths join."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from retrograd.ir.types import BOOL, F64, I64, Array, Record, Scalar, Type, holds_floats
from retrograd.trees.sorts import (
    LIST,
    MAYBE,
    METHOD,
    MISSING,
    TUPLE,
    UNION,
    ColumnSort,
    ComplexSort,
    InstanceSort,
    Sort,
)
from retrograd.trees.subclasses import FOREIGN_PACKAGES
from retrograd.trees.walk import nodes


class Atom:
    """A kind or a front-end value in which `trees.walk` finds nothing."""

    __slots__ = ()
    children = None


class _Interned(type):
    """Equal instances are one object, which makes hashing a call's signature cheap."""

    _instances: dict[tuple[Any, ...], Any] = {}  # noqa: RUF012

    def __call__(cls, *args: Any) -> Any:
        key = (cls, *args)
        return cls._instances.get(key) or cls._instances.setdefault(key, super().__call__(*args))


@dataclass(frozen=True, slots=True, eq=False)
class NumberKind(Atom, metaclass=_Interned):
    """A NumPy scalar or, if `weak`, a Python bool, int or float."""

    type: Scalar
    weak: bool


class Listed(IntEnum):
    """Whether an array stands for a list that the caller passed in, and what the list holds."""

    NO = 0
    PYTHON_NUMBERS = 1
    NUMPY_SCALARS = 2


@dataclass(frozen=True, slots=True, eq=False)
class ArrayKind(Atom, metaclass=_Interned):
    """An ndarray or, if `listed`, a list of numbers that the caller passed in."""

    type: Array
    listed: Listed


@dataclass(frozen=True, slots=True)
class CompoundKind:
    """A container that compiled code holds as its items, such as a tuple, a range or a closure."""

    sort: Sort
    items: tuple[Kind, ...]

    @property
    def children(self) -> tuple[Kind, ...]:
        return self.items

    def rebuild(self, children: Sequence[Kind]) -> CompoundKind:
        return CompoundKind(self.sort, tuple(children))


@dataclass(frozen=True, slots=True)
class InstanceKind:
    """A mutable object: an instance, a container that changes, or a `nonlocal` cell."""

    cls: Any
    names: tuple[str, ...]
    items: tuple[Kind, ...]

    @property
    def fields(self) -> dict[str, Kind]:
        return dict(zip(self.names, self.items, strict=True))

    @property
    def sort(self) -> InstanceSort:
        return InstanceSort(self.cls, self.names)

    @property
    def children(self) -> tuple[Kind, ...]:
        return self.items

    def rebuild(self, children: Sequence[Kind]) -> InstanceKind:
        return InstanceKind(self.cls, self.names, tuple(children))


@dataclass(frozen=True, slots=True)
class RepeatedInstance:
    """In a signature, the very instance that was met `back` instances earlier."""

    kind: InstanceKind
    back: int

    @property
    def sort(self) -> InstanceSort:
        return self.kind.sort

    @property
    def children(self) -> tuple[Kind, ...]:
        return self.kind.items

    def rebuild(self, children: Sequence[Kind]) -> InstanceKind:
        return self.kind.rebuild(children)


_BY_VALUE = str, int, np.dtype


@dataclass(frozen=True, slots=True, eq=False)
class Static(Atom):
    """An object known in full at compile time. It is both a value and its own kind."""

    object: Any

    def _key(self) -> Any:
        by_value = isinstance(self.object, _BY_VALUE)
        return (type(self.object), self.object) if by_value else id(self.object)

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Static) or type(self.object) is not type(other.object):
            return False
        return self.object is other.object or bool(self._key() == other._key())

    def __hash__(self) -> int:
        return hash(self.object if type(self.object) is str else self._key())


@dataclass(frozen=True, slots=True)
class MaybeKind:
    """A variable or field that is assigned on some paths only."""

    kind: Kind

    sort = MAYBE

    @property
    def children(self) -> tuple[Kind, ...]:
        return NumberKind(BOOL, True), self.kind

    def rebuild(self, children: Sequence[Kind]) -> MaybeKind:
        return MaybeKind(children[1])


@dataclass(frozen=True, slots=True)
class Conflicting(Atom):
    """Kinds with no join, which is an error only if it is read. Both a value and a kind."""

    between: str = field(compare=False)
    hint: str = field(default="", compare=False)  # where one suits these kinds in particular


Kind: TypeAlias = (
    NumberKind
    | ArrayKind
    | CompoundKind
    | InstanceKind
    | RepeatedInstance
    | Static
    | MaybeKind
    | Conflicting
)
Container: TypeAlias = CompoundKind | InstanceKind | RepeatedInstance | MaybeKind
Unifier: TypeAlias = Callable[[Kind, Kind], Kind | None]

NONE = Static(None)
UNBOUND = Static(MISSING)
PYTHON_TYPES: dict[Scalar, type] = {BOOL: bool, I64: int, F64: float}
NOTHING = Static(object())  # the kind of no value at all, such as the items of an empty list
TAG = NumberKind(I64, True)
MOST_ALTERNATIVES = 64
_MOST_SHAPES = 4  # of arrays and tuples, so that one which grows in a loop is refused soon


def is_pinned(kind: Kind) -> TypeGuard[Static]:
    """Whether it is a bool or an int that stays a constant across a call, or in a field."""
    known = kind.object if isinstance(kind, Static) else None
    return type(known) in (bool, int) and abs(known or 0) < 2**63


def alternatives(kind: Kind) -> tuple[Kind, ...]:
    """What a value of this kind may turn out to be."""
    return kind.items[1:] if isinstance(kind, CompoundKind) and kind.sort == UNION else (kind,)


def column_kind(item: Kind) -> CompoundKind:
    arrays = (ArrayKind(Array(type, (None,)), Listed.NO) for type in ir_types(item))
    return CompoundKind(ColumnSort(item), tuple(arrays))


def held_children(kind: Kind) -> Sequence[Kind] | None:
    """The `children` of a walk that stops at instances, which are held by reference."""
    return None if isinstance(kind, InstanceKind) else kind.children


def ir_types(kind: Kind) -> list[Type]:
    """The types of the IR values that hold a value of this kind."""
    return [
        record_type(each) if isinstance(each, InstanceKind) else each.type
        for each in nodes(kind, held_children)
        if isinstance(each, NumberKind | ArrayKind | InstanceKind)
    ]


def record_type(kind: InstanceKind) -> Record:
    """An instance's memory: its place among the arguments' instances or -1, then its fields."""
    return Record((I64, *(type for item in kind.items for type in ir_types(item))))


def leaf_types(kind: Kind) -> list[Type]:
    """The scalars and arrays that carry a value between Python and compiled code."""
    return [each.type for each in nodes(kind) if isinstance(each, NumberKind | ArrayKind)]


def join(a: Kind, b: Kind, unify: Unifier) -> Kind:
    """The narrowest kind that holds values of both. `unify` joins mutable objects, if it can."""
    if a == b or isinstance(a, Conflicting) or b == NOTHING:
        return a
    if isinstance(b, Conflicting) or a == NOTHING:
        return b
    if UNBOUND in (a, b) or isinstance(a, MaybeKind) or isinstance(b, MaybeKind):
        bound = [k.kind if isinstance(k, MaybeKind) else k for k in (a, b) if k != UNBOUND]
        inner = join(bound[0], bound[-1], unify)
        return inner if isinstance(inner, Conflicting) else MaybeKind(inner)
    found = list(alternatives(a))
    for new in alternatives(b):
        for position, old in enumerate(found):
            if (both := merge(old, new, unify)) is not None:
                found[position] = both
                break
        else:
            found.append(new)
    if conflict := next((each for each in found if isinstance(each, Conflicting)), None):
        return conflict
    if len(found := list(dict.fromkeys(found))) == 1:
        return found[0]
    shapes = sum(isinstance(k, ArrayKind) or getattr(k, "sort", 0) in (TUPLE, LIST) for k in found)
    if len(found) > MOST_ALTERNATIVES or shapes > _MOST_SHAPES:
        return Conflicting(f"{describe(found[0])} on one path and {describe(b)} on another")
    return CompoundKind(UNION, (TAG, *found))


def merge(a: Kind, b: Kind, unify: Unifier) -> Kind | None:
    """The join of two kinds that are not unions, if it is not a union either."""
    if a == b:
        return a
    match _unpinned(a), _unpinned(b):
        case NumberKind() as first, NumberKind() as second:
            return _join_numbers(first, second)
        case ArrayKind(x, listed), ArrayKind(y, also_listed):
            if (x.element, x.rank, listed) == (y.element, y.rank, also_listed):
                pairs = zip(x.extents, y.extents, strict=True)
                extents = tuple(m if m == n else None for m, n in pairs)
                return ArrayKind(Array(x.element, extents, max(x.layout, y.layout)), listed)
        case CompoundKind(ColumnSort(one)), CompoundKind(ColumnSort(another)):
            return column_kind(join(one, another, unify))
        case CompoundKind(ComplexSort() as sort, xs), CompoundKind(ComplexSort(), ys):
            real, imag = (merge(x, y, unify) for x, y in zip(xs, ys, strict=True))
            return real and imag and CompoundKind(sort, (real, imag))
        case CompoundKind(sort, xs), CompoundKind(other, ys) if (sort, len(xs)) == (other, len(ys)):
            if sort == METHOD and xs[0] != ys[0]:  # each function belongs with its own owner
                return None
            items = tuple(join(x, y, unify) for x, y in zip(xs, ys, strict=True))
            conflicts = (item for item in items if isinstance(item, Conflicting))
            return next(conflicts, None) or CompoundKind(sort, items)
        case NumberKind(), CompoundKind(ComplexSort() as sort, (NumberKind(), _)):
            return merge(CompoundKind(sort, (a, a)), b, unify)
        case CompoundKind(ComplexSort(), (NumberKind(), _)), NumberKind():
            return merge(b, a, unify)
    return unify(a, b)


def _unpinned(kind: Kind) -> Kind:
    if is_pinned(kind):
        return NumberKind(BOOL if isinstance(kind.object, bool) else I64, True)
    return kind


def _join_numbers(a: NumberKind, b: NumberKind) -> NumberKind | None:
    samples: list[Any] = [PYTHON_TYPES[k.type]() if k.weak else k.type.dtype for k in (a, b)]
    type = Scalar.of(np.result_type(*samples))
    if type.kind == "f" and "f" not in (a.type.kind, b.type.kind):
        return None  # NumPy would round uint64 and a signed integer to a float
    return NumberKind(type, a.weak and b.weak)


_UNNAMED = "builtins", "io", "retrograd"  # modules that a user does not write, as in `open`


def describe(kind: Kind) -> str:
    """A kind in the user's words."""
    match kind:
        case NumberKind(scalar, weak):
            name = PYTHON_TYPES[scalar].__name__ if weak else scalar.dtype.name
        case ArrayKind(Array(Scalar() as element) as array, listed):
            name = f"{array.rank}-d {element.dtype.name} {'list' if listed else 'array'}"
        case CompoundKind(sort) if sort == UNION:
            return " on one path and ".join(map(describe, alternatives(kind)[:2])) + " on another"
        case CompoundKind(sort, items):
            name = sort.describe(len(items))
        case InstanceKind(cls):
            name = getattr(cls, "stands_for", cls).__name__
        case MaybeKind(inner) | RepeatedInstance(inner):
            return describe(inner)
        case Static(None | str() | int() as known):
            return repr(known)
        case Static(known) if isinstance(getattr(known, "__name__", None), str):
            return f"`{_public_name(known)}`"
        case _:
            name = type(getattr(kind, "object", kind)).__name__
    return f"{'an' if name[0].lower() in 'aeio' else 'a'} {name}"


def _public_name(known: Any) -> str:
    """A library's function by the shortest path that leads to it, and the user's by its own."""
    name: str = known.__name__
    owner = getattr(known, "__self__", None)
    if isinstance(owner, type) and owner.__module__ != "builtins":  # a class method
        return f"{_public_name(owner)}.{name}"
    parts = str(getattr(known, "__module__", None)).lstrip("_").split(".")
    if isinstance(known, np.ufunc) and getattr(np, name, None) is not known:
        parts = ["scipy", "special"]
    if parts[0] in _UNNAMED or parts[0] not in FOREIGN_PACKAGES | sys.stdlib_module_names:
        return name
    paths = (".".join(parts[: k + 1]) for k in range(len(parts)))
    path = next((p for p in paths if getattr(sys.modules.get(p), name, None) is known), None)
    return f"{path.replace('numpy', 'np', 1)}.{name}" if path else name


def is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or (dtype.kind == "f" and dtype.itemsize in (4, 8))


def differentiable_children(kind: Kind) -> Sequence[Kind] | None:
    """The `children` of a walk that leaves out what a function captures."""
    is_closed = isinstance(kind, CompoundKind) and not kind.sort.is_differentiable
    return None if is_closed else kind.children


def float_leaves(kind: Kind, start: int = 0) -> list[int]:
    """The positions of the leaves that have derivatives, counting all leaves from `start`."""
    found = []
    for part in nodes(kind, differentiable_children):
        if isinstance(part, NumberKind | ArrayKind):
            found += [start] if holds_floats(part.type) else []
            start += 1
        elif differentiable_children(part) is None:
            start += len(leaf_types(part))
    return found
