"""What is known of a Python value at compile time, and how that widens where paths join."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from retrograd.ir.types import BOOL, F64, I64, Array, Record, Scalar, Type


class _Interned(type):
    """Equal instances are one object, which makes hashing a call's signature cheap."""

    _instances: dict[tuple[Any, ...], Any] = {}  # noqa: RUF012

    def __call__(cls, *args: Any) -> Any:
        key = (cls, *args)
        return cls._instances.get(key) or cls._instances.setdefault(key, super().__call__(*args))


@dataclass(frozen=True, slots=True, eq=False)
class NumberKind(metaclass=_Interned):
    """A NumPy scalar or, if `weak`, a Python bool, int or float."""

    type: Scalar
    weak: bool


class Listed(IntEnum):
    """Whether an array stands for a list that the caller passed in, and what the list holds."""

    NO = 0
    PYTHON_NUMBERS = 1
    NUMPY_SCALARS = 2


@dataclass(frozen=True, slots=True, eq=False)
class ArrayKind(metaclass=_Interned):
    """An ndarray or, if `listed`, a list of numbers that the caller passed in."""

    type: Array
    listed: Listed


@dataclass(frozen=True, slots=True)
class CompoundKind:
    """An immutable bundle, such as a tuple, a range or a closure. `tag` says which."""

    tag: Hashable
    items: tuple[Kind, ...]


@dataclass(frozen=True, slots=True)
class Keys:
    """The tag of a dict with these string keys."""

    names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class InstanceKind:
    """A mutable object: a dataclass instance, or the cell of a `nonlocal` variable."""

    cls: Any
    names: tuple[str, ...]
    items: tuple[Kind, ...]

    @property
    def fields(self) -> dict[str, Kind]:
        return dict(zip(self.names, self.items, strict=True))


@dataclass(frozen=True, slots=True)
class RepeatedInstance:
    """In a signature, the very instance that was met `back` instances earlier."""

    kind: InstanceKind
    back: int


@dataclass(frozen=True, slots=True, eq=False)
class Static:
    """An object known in full at compile time. It is both a value and its own kind."""

    object: Any

    def _key(self) -> Any:
        by_value = isinstance(self.object, str | int | np.dtype)
        return (type(self.object), self.object) if by_value else id(self.object)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Static) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


@dataclass(frozen=True, slots=True)
class MaybeKind:
    """A variable or field that is assigned on some paths only."""

    kind: Kind


@dataclass(frozen=True, slots=True)
class Conflicting:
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
Unifier: TypeAlias = Callable[[InstanceKind, InstanceKind], Kind]

NONE = Static(None)
UNBOUND = Static(object())
PYTHON_TYPES: dict[Scalar, type] = {BOOL: bool, I64: int, F64: float}
_TUPLE_METHODS = [f"__{n}__" for n in ("eq", "ne", "lt", "le", "gt", "ge", "iter", "len", "bool")]
_START_FROM_AN_ARRAY = (
    "make it an array on every path; start a sum of arrays from np.zeros(shape) or"
    " np.zeros_like(x), not from 0"
)


def is_sequence_tag(tag: Hashable) -> bool:
    """Whether a compound with this tag is a tuple, a list or a named tuple that acts as one."""
    if tag is tuple or tag is list:
        return True
    if not (isinstance(tag, type) and issubclass(tag, tuple)):
        return False
    return all(getattr(tag, name, None) is getattr(tuple, name, None) for name in _TUPLE_METHODS)


def ir_types(kind: Kind) -> list[Type]:
    """The types of the IR values that hold a value of this kind."""
    match kind:
        case NumberKind() | ArrayKind():
            return [kind.type]
        case CompoundKind():
            return [type for item in kind.items for type in ir_types(item)]
        case InstanceKind():
            return [record_type(kind)]
        case MaybeKind():
            return [BOOL, *ir_types(kind.kind)]
    return []


def record_type(kind: InstanceKind) -> Record:
    """An instance's memory: its place among the arguments' instances or -1, then its fields."""
    return Record((I64, *(type for item in kind.items for type in ir_types(item))))


def leaf_types(kind: Kind) -> list[Type]:
    """The scalars and arrays that carry a value between Python and compiled code."""
    match kind:
        case CompoundKind() | InstanceKind():
            return [type for item in kind.items for type in leaf_types(item)]
        case RepeatedInstance():
            return leaf_types(kind.kind)
        case MaybeKind():
            return [BOOL, *leaf_types(kind.kind)]
    return ir_types(kind)


def parts(kind: Kind) -> Iterator[Kind]:
    """A kind and all those inside it."""
    yield kind
    if isinstance(kind, CompoundKind | InstanceKind):
        for item in kind.items:
            yield from parts(item)
    elif isinstance(kind, MaybeKind | RepeatedInstance):
        yield from parts(kind.kind)


def join(a: Kind, b: Kind, unify: Unifier) -> Kind:
    """The narrowest kind that holds values of both. `unify` joins instances of one class."""
    if a == b or isinstance(a, Conflicting):
        return a
    if isinstance(b, Conflicting):
        return b
    if UNBOUND in (a, b) or isinstance(a, MaybeKind) or isinstance(b, MaybeKind):
        bound = [k.kind if isinstance(k, MaybeKind) else k for k in (a, b) if k != UNBOUND]
        inner = join(bound[0], bound[-1], unify)
        return inner if isinstance(inner, Conflicting) else MaybeKind(inner)
    match a, b:
        case NumberKind(), NumberKind():
            if (number := _join_numbers(a, b)) is not None:
                return number
        case ArrayKind(x, listed), ArrayKind(y, also_listed):
            if (x.element, x.rank, listed) == (y.element, y.rank, also_listed):
                pairs = zip(x.extents, y.extents, strict=True)
                extents = tuple(m if m == n else None for m, n in pairs)
                return ArrayKind(Array(x.element, extents, max(x.layout, y.layout)), listed)
        case CompoundKind(tag, xs), CompoundKind(other, ys) if (tag, len(xs)) == (other, len(ys)):
            items = tuple(join(x, y, unify) for x, y in zip(xs, ys, strict=True))
            clashes = (item for item in items if isinstance(item, Conflicting))
            return next(clashes, None) or CompoundKind(tag, items)
        case InstanceKind() as first, InstanceKind() as second if first.cls == second.cls:
            return unify(first, second)
    hint = _START_FROM_AN_ARRAY if {type(a), type(b)} == {NumberKind, ArrayKind} else ""
    return Conflicting(f"{describe(a)} on one path and {describe(b)} on another", hint)


def _join_numbers(a: NumberKind, b: NumberKind) -> NumberKind | None:
    samples: list[Any] = [PYTHON_TYPES[k.type]() if k.weak else k.type.dtype for k in (a, b)]
    type = Scalar.of(np.result_type(*samples))
    if type.kind == "f" and "f" not in (a.type.kind, b.type.kind):
        return None  # NumPy would round uint64 and a signed integer to a float
    return NumberKind(type, a.weak and b.weak)


def describe(kind: Kind) -> str:
    """A kind in the user's words."""
    match kind:
        case NumberKind(scalar, weak):
            name = PYTHON_TYPES[scalar].__name__ if weak else scalar.dtype.name
        case ArrayKind(Array(Scalar() as element) as array, listed):
            name = f"{array.rank}-d {element.dtype.name} {'list' if listed else 'array'}"
        case CompoundKind(type() as tag, items):
            name = f"{tag.__name__} of {len(items)}" if is_sequence_tag(tag) else tag.__name__
        case CompoundKind(tag):
            name = "dict" if isinstance(tag, Keys) else type(tag).__name__.lower()
        case InstanceKind(cls):
            name = cls.__name__
        case MaybeKind(inner) | RepeatedInstance(inner):
            return describe(inner)
        case Static(None | str() | int() as known):
            return repr(known)
        case Static(known) if isinstance(getattr(known, "__name__", None), str):
            is_numpy = getattr(known, "__module__", None) == "numpy"
            return f"`{'np.' * is_numpy}{known.__name__}`"
        case _:
            name = type(getattr(kind, "object", kind)).__name__
    return f"{'an' if name[0].lower() in 'aeio' else 'a'} {name}"
