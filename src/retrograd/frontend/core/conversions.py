"""Turns values into numbers, truth values and wider kinds, with Python's checks."""

from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import truth
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    LazyArray,
    Maybe,
    NdArray,
    Number,
    Object,
    has_sort,
    ir_values,
    kind_of,
    literal,
    what,
)
from retrograd.frontend.source.numba_objects import dtype_named_by
from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, Const, Value, const, zero
from retrograd.ir.types import BOOL, F64, I64, Array, Scalar, Type
from retrograd.language.errors import DoesNotFit
from retrograd.trees.kinds import (
    NONE,
    NOTHING,
    UNBOUND,
    ArrayKind,
    CompoundKind,
    InstanceKind,
    Kind,
    MaybeKind,
    NumberKind,
    Static,
    alternatives,
    describe,
    ir_types,
    is_supported,
    merge,
)
from retrograd.trees.sorts import MISSING, ColumnSort, ComplexSort, UnionSort

_WIDEN_HINT = ", which this variable is on another path; convert the other value with int()"


def as_number(frame: Frame, value: Object) -> Number:
    match value:
        case Number():
            return value
        case NdArray() if value.type.rank == 0:
            return Number(frame.b.load(value.value, ()), weak=False)
        case NdArray() | LazyArray():
            raise frame.refusal(
                f"expected a number, not {what(value)}",
                "index one element, reduce it as with np.any, or use NumPy's function on arrays",
            )
        case Static(Enum() as member) if isinstance(member, int | float):
            return as_number(frame, literal(member.value))
        case Compound(UnionSort()) if (present := not_none(frame, value)) is not value:
            return as_number(frame, present)
        case Static(int()):
            raise frame.refusal(f"{value.object} does not fit in 64 bits", "write it as a float")
    raise frame.refusal(f"expected a number, not {what(value)}", "use a float, an int or a bool")


def not_none(frame: Frame, value: Object, exception: type[Exception] = TypeError) -> Object:
    """A value that is None on some paths, where None would be an error. See Note [Unions]."""
    holds, present = as_optional(frame, value)
    if present is not value:
        frame.b.check(holds, exception, "a 'NoneType' object cannot be used here")
    return present


def as_optional(frame: Frame, value: Object) -> tuple[Value, Object]:
    """For a value that is None on some paths, whether this is another, and what it is on those."""
    if not has_sort(value, UnionSort) or len(value.items) != 3 or NONE not in value.items:
        return TRUE, value
    tag, first, second = value.items
    holds = frame.b.emit(ops.EQ, as_number(frame, tag).value, int(first == NONE))
    return holds, second if first == NONE else first


def as_float(frame: Frame, value: Object) -> Value:
    """A float64, as the functions of `math` take it."""
    if isinstance(value, Static) and isinstance(value.object, int):
        if value.object.bit_length() >= 1024:
            frame.fail(OverflowError, "int too large to convert to float")
        return const(float(value.object), F64)
    return frame.b.coerce(as_number(frame, value).value, F64)


def as_index(frame: Frame, value: Object) -> Value:
    """An int64, from something that Python accepts as an integer."""
    number = as_number(frame, value)
    if number.type.kind == "f":
        raise frame.refusal(
            f"expected an integer, not {what(value)}",
            "use int() or //; a variable is a float if any path makes it one",
        )
    return checked_cast(frame, number.value, I64)


def as_dtype(frame: Frame, value: Object) -> Scalar:
    try:
        known: Any = value.object if isinstance(value, Static) else MISSING
        dtype = np.dtype(known if (named := dtype_named_by(known)) is None else named)
    except TypeError:
        dtype = None
    if dtype is None or not is_supported(dtype) or not dtype.isnative:
        raise frame.refusal(
            f"{what(value) if dtype is None else dtype} is not a supported dtype",
            "use float64, float32, an integer type or bool",
        )
    return Scalar.of(dtype)


@truth.register(Number, NdArray)
def _truth_of_number(frame: Frame, value: Number | NdArray) -> Value:
    if isinstance(value, NdArray) and value.listed:
        return frame.b.emit(ops.LT, 0, frame.b.dim(value.value, 0))
    number = as_number(frame, value).value
    return number if number.type == BOOL else frame.b.emit(ops.NE, number, 0)


def constant_truth(frame: Frame, value: Object, name: str) -> bool:
    if not isinstance(flag := truth(frame, value), Const):
        raise frame.refusal(f"`{name}` must be a constant", "write True or False")
    return bool(flag.value)


def checked_cast(frame: Frame, value: Value, to: Scalar, is_joined: bool = False) -> Value:
    """Convert as `int` does, raising if an integer type cannot hold the result."""
    b, source = frame.b, value.type
    assert isinstance(source, Scalar)
    if source in (to, BOOL) or to.kind in "fb":
        return b.coerce(value, to)
    limits = np.iinfo(to.dtype)
    if source.kind == "f":
        b.check(b.emit(ops.EQ, value, value), ValueError, "cannot convert float NaN to integer")
        wide = b.coerce(value, F64)
        below = min(limits.min - 1.0, np.nextafter(float(limits.min), -np.inf))
        fits = [b.emit(ops.LT, below, wide), b.emit(ops.LT, wide, float(limits.max + 1))]
    else:
        own = np.iinfo(source.dtype)
        fits = [
            b.emit(ops.LE, limits.min, value) if own.min < limits.min else TRUE,
            b.emit(ops.LE, value, limits.max) if own.max > limits.max else TRUE,
        ]
    message = f"{{0}} is out of bounds for {to.dtype.name}{_WIDEN_HINT * is_joined}"
    b.check(b.emit(ops.AND, *fits), DoesNotFit if is_joined else OverflowError, message, value)
    return b.coerce(value, to)


def cast(frame: Frame, value: Object, to: Scalar) -> Value:
    """Convert as NumPy does: its own scalars wrap, and Python's must fit."""
    if isinstance(value, Static) and isinstance(value.object, int):
        if to.kind == "f":
            return frame.b.coerce(as_float(frame, value), to)
        if to.kind == "u" and 0 <= value.object < 2**to.bits:
            return const(value.object, to)
    number = as_number(frame, value)
    return (
        checked_cast(frame, number.value, to) if number.weak else frame.b.coerce(number.value, to)
    )


def widen(frame: Frame, value: Object | None, kind: Kind) -> list[Value]:
    """The IR values for `value` as a kind that includes its own. None is a dead value."""
    if value is None or value == NOTHING or (value is UNBOUND and isinstance(kind, MaybeKind)):
        return [zero(type) for type in ir_types(kind)]
    match value, kind:
        case Maybe(assigned, content), MaybeKind(inner):
            return [assigned, *widen(frame, content, inner)]
        case _, MaybeKind(inner):
            return [TRUE, *widen(frame, value, inner)]
        case _, CompoundKind(UnionSort()):
            return _as_union(frame, value, kind)
        case Number(number), NumberKind(scalar):
            return [checked_cast(frame, number, scalar, is_joined=True)]
        case Number(), CompoundKind(ComplexSort(), (part, _)):  # a real number as a complex one
            return [*widen(frame, value, part), *widen(frame, None, part)]
        case NdArray(reference), ArrayKind(array):
            return [frame.b.coerce(reference, array)]
        case Compound(ColumnSort(item)), CompoundKind(ColumnSort()) if item == NOTHING:
            return [empty_array(frame, type) for type in ir_types(kind)]
        case Compound(sort, items), CompoundKind(wider_sort, kinds) if sort == wider_sort and len(
            items
        ) == len(kinds):
            pairs = zip(items, kinds, strict=True)
            return [each for item, wider in pairs for each in widen(frame, item, wider)]
        case Instance(record, own), _ if own == kind:
            return [record]
    assert not isinstance(value, LazyArray)
    if isinstance(kind, InstanceKind | CompoundKind) and not frame.session.layouts.stale:
        raise frame.refusal(
            f"{what(value)} meets {describe(kind)} that changes", "copy it first, as list(x) does"
        )
    return list(map(Value, ir_types(kind)))  # placeholders; see Note [Record layouts]


def empty_array(frame: Frame, type: Type) -> Value:
    """Harmless memory, for a place that must hold some."""
    assert isinstance(type, Array)
    extents = [n or 0 for n in type.extents]
    return frame.b.coerce(frame.b.alloc(type.element, extents, zeroed=True), type)


def _as_union(frame: Frame, value: Object, kind: Kind) -> list[Value]:
    b, wanted = frame.b, alternatives(kind)
    if kind_of(value) == kind:
        return ir_values(value)
    is_union = has_sort(value, UnionSort)
    given = value.children[1:] if is_union and value.children else (value,)
    old_tag = ir_values(value)[0] if is_union else const(0)
    tag: Value = const(0)
    held = [widen(frame, None, each) for each in wanted]
    filled = set[int]()
    for position, each in enumerate(given):
        place = _place_among(frame, kind_of(each), wanted)
        here, new = b.emit(ops.EQ, old_tag, position), widen(frame, each, wanted[place])
        tag = b.emit(ops.SELECT, here, place, tag)
        if place in filled:
            arms = (b.block(conditional=True).close(arm) for arm in (new, held[place]))
            new = [*b.branch(here, *arms)]
        held[place] = new
        filled.add(place)
    return [tag, *(each for values in held for each in values)]


def _place_among(frame: Frame, kind: Kind, kinds: tuple[Kind, ...]) -> int:
    if kind in kinds:
        return kinds.index(kind)
    unify = frame.session.layouts.unify
    return next(k for k, each in enumerate(kinds) if merge(each, kind, unify) is not None)


def numpy_types(frame: Frame, ufunc: np.ufunc, *operands: Object) -> list[Scalar]:
    """The types that NumPy converts a ufunc's operands to, and then that of its result."""
    inputs = [_promotion_key(frame, operand) for operand in operands]
    if len(inputs) == 1:
        inputs = [np.dtype(inputs[0])]
    if types := _resolved(ufunc, *inputs):
        return list(types)
    listed = " and ".join(map(what, operands))
    if types is None:
        hint = "convert with int() or float() first"
        raise frame.refusal(f"{ufunc.__name__} is not defined for {listed}", hint)
    message = f"{ufunc.__name__} of {listed} gives a float16, which is not supported"
    raise frame.refusal(message, "convert with float() first")


@lru_cache(maxsize=4096, typed=True)
def _resolved(ufunc: np.ufunc, *inputs: Any) -> tuple[Scalar, ...] | None:
    """None if NumPy has no loop for these, and empty if its loop is of a type that we lack."""
    try:
        dtypes = ufunc.resolve_dtypes((*inputs, *[None] * ufunc.nout))
    except TypeError:
        return None
    return tuple(map(Scalar.of, dtypes)) if all(map(is_supported, dtypes)) else ()


def _promotion_key(frame: Frame, value: Object) -> Any:
    if isinstance(value, Static) and isinstance(value.object, int):
        return int
    number = as_number(frame, value)
    weak_types: dict[Scalar, Callable[..., Any]] = {I64: int, F64: float} if number.weak else {}
    return weak_types.get(number.type, number.type.dtype)
