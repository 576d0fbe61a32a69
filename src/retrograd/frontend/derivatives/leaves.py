"""Values as the scalars and arrays inside them, and derivatives in a value's structure.

This is what `api/` does to Python's values at run time, done here to values being translated.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeGuard

from retrograd.frontend.arrays.creation import from_sequence
from retrograd.frontend.core.frame import Frame, escape
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Maybe,
    NdArray,
    Number,
    Object,
    assemble,
    ir_values,
    is_sequence,
    kind_of,
    what,
)
from retrograd.frontend.objects.instances import load_field, new_instance
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Value, zero
from retrograd.ir.types import Array, Type, holds_floats
from retrograd.language.errors import CompileError
from retrograd.trees.kinds import (
    NONE,
    ArrayKind,
    CompoundKind,
    InstanceKind,
    Keys,
    Kind,
    MaybeKind,
    NumberKind,
    describe,
    is_sequence_tag,
    leaf_types,
)

Part: TypeAlias = Number | NdArray | None  # a derivative for one leaf; None is zero


def take_apart(frame: Frame, value: Object, instances: list[Instance]) -> list[Value]:
    """Its leaves, none of them null. The instances met are noted, inner ones first."""
    match value:
        case Compound(_, items):
            return [leaf for item in items for leaf in take_apart(frame, item, instances)]
        case Instance(_, kind):
            fields = Compound(tuple, tuple(load_field(frame, value, name) for name in kind.names))
            leaves = take_apart(frame, fields, instances)
            instances.append(value)
            return leaves
        case Maybe(assigned, content):
            return [assigned, *take_apart(frame, _or_blank(frame, assigned, content), instances)]
    return ir_values(value)


def put_together(
    frame: Frame,
    kind: Kind,
    leaves: Iterator[Value],
    make: Callable[[InstanceKind, dict[str, Object]], Instance] | None = None,
) -> Object:
    """The inverse of `take_apart`. Instances are new, unless `make` finds others."""
    match kind:
        case CompoundKind(tag, items):
            return Compound(tag, tuple(put_together(frame, item, leaves, make) for item in items))
        case InstanceKind(cls):
            fields = {n: put_together(frame, item, leaves, make) for n, item in kind.fields.items()}
            return make(kind, fields) if make else new_instance(frame, cls, fields)
        case MaybeKind(inner):
            return Maybe(next(leaves), put_together(frame, inner, leaves, make))
    return assemble(kind, leaves)


def float_leaves(kind: Kind, start: int = 0) -> list[int]:
    """The positions of the leaves that have derivatives: not those that a function captures."""
    if isinstance(kind, NumberKind | ArrayKind):
        return [start] if holds_floats(kind.type) else []
    if isinstance(kind, MaybeKind):
        return float_leaves(kind.kind, start + 1)
    found: list[int] = []
    for item in kind.items if _is_container(kind) else ():
        found += float_leaves(item, start)
        start += len(leaf_types(item))
    return found


def shaped(frame: Frame, kind: Kind, make: Callable[[NumberKind | ArrayKind], Object]) -> Object:
    """The structure of `kind`, with what `make` gives for each float leaf, and else None."""
    match kind:
        case NumberKind() | ArrayKind() if holds_floats(kind.type):
            return make(kind)
        case MaybeKind(inner):
            return shaped(frame, inner, make)
        case CompoundKind(tag, items) if _is_container(kind):
            return Compound(tag, tuple(shaped(frame, item, make) for item in items))
        case InstanceKind(cls):
            fields = {name: shaped(frame, item, make) for name, item in kind.fields.items()}
            return new_instance(frame, cls, fields)
    return NONE if leaf_types(kind) or isinstance(kind, CompoundKind) else assemble(kind, iter(()))


def derivative_of(frame: Frame, kind: Kind, values: Iterator[Value]) -> Object:
    """One of `values` for each float leaf, in the structure of `kind`."""

    def make(leaf: NumberKind | ArrayKind) -> Object:
        if isinstance((value := next(values)).type, Array):
            return NdArray(value)
        return Number(value, isinstance(leaf, NumberKind) and leaf.weak)

    return shaped(frame, kind, make)


def parts_of(frame: Frame, kind: Kind, given: Object, role: str) -> list[Part]:
    """What `given` has where `kind` has floats. None means zero at any depth."""
    count, given = len(float_leaves(kind)), frame.settled(given, role)
    if given == NONE or not count:
        return [None] * count
    if isinstance(kind, MaybeKind):
        return parts_of(frame, kind.kind, given, role)
    if isinstance(kind, ArrayKind) and is_sequence(given):
        return [from_sequence(frame, given, _element(kind.type))]
    if isinstance(kind, NumberKind | ArrayKind) and isinstance(given, Number | NdArray):
        return [given]
    if _is_container(kind) and len(items := _items(frame, kind, given)) == len(kind.items):
        pairs = zip(kind.items, items, strict=True)
        return [part for item, own in pairs for part in parts_of(frame, item, own, role)]
    raise _mismatch(frame, role, describe(kind), given)


def fitted(frame: Frame, part: Part, like: Value, role: str) -> Value:
    """A derivative for `like`, checked against it. If an array, it is new and contiguous."""
    b, type = frame.b, like.type
    if part is None:
        return zeros_like(b, like)
    if isinstance(part, NdArray) and not part.type.rank:
        part = Number(b.load(part.value, ()))
    shape = b.shape(like) if isinstance(type, Array) else ()
    given = b.shape(part.value) if isinstance(part, NdArray) else ()
    if len(given) != len(shape) or (isinstance(part, NdArray) and part.element != _element(type)):
        wanted = kind_of(NdArray(like) if isinstance(type, Array) else Number(like, weak=False))
        raise _mismatch(frame, role, describe(wanted), part)
    if not isinstance(type, Array):
        return b.coerce(part.value, type)
    same: Value = TRUE
    for wanted_extent, extent in zip(shape, given, strict=True):
        same = b.emit(ops.AND, same, b.emit(ops.EQ, wanted_extent, extent))
    wanted_text, given_text = (_shape_text(start, len(shape)) for start in (0, len(shape)))
    message = f"{escape(role)} must have the shape {wanted_text}, not {given_text}"
    b.check(same, ValueError, message, *shape, *given)
    copy = b.alloc(type.element, shape)
    if shape:
        b.for_each(shape, lambda at: b.store(copy, b.load(part.value, at), at))
    else:
        b.store(copy, b.coerce(part.value, type.element), ())
    return copy


def zeros_like(b: Builder, like: Value) -> Value:
    if isinstance(like.type, Array):
        return b.alloc(like.type.element, b.shape(like), zeroed=True)
    return zero(like.type)


def copies(b: Builder, leaves: Sequence[Value]) -> list[Value]:
    """The same leaves, of the same types, with every array in new memory."""
    return [b.coerce(b.copy(v), v.type) if isinstance(v.type, Array) else v for v in leaves]


def _is_container(kind: Kind) -> TypeGuard[CompoundKind | InstanceKind]:
    if isinstance(kind, CompoundKind):
        return is_sequence_tag(kind.tag) or isinstance(kind.tag, Keys)
    return isinstance(kind, InstanceKind)


def _items(frame: Frame, kind: CompoundKind | InstanceKind, given: Object) -> Sequence[Object]:
    """In the order of `kind`; none, if `given` is another sort of thing."""
    match kind, given:
        case InstanceKind(cls, names), Instance(_, own) if own.cls is cls:
            return [load_field(frame, given, name) for name in names if name in own.names]
        case CompoundKind(Keys(names)), Compound(Keys(own), items):
            entries = dict(zip(own, items, strict=True))
            return [entries.get(name, NONE) for name in names]
    return given.items if is_sequence(given) else ()


def _or_blank(frame: Frame, assigned: Value, content: Object) -> Object:
    """The content of a variable or, if it was never assigned, harmless memory in its place."""
    b, kind = frame.b, kind_of(content)

    def blank(type: Type) -> Value:
        if not isinstance(type, Array):
            return zero(type)
        return b.coerce(b.alloc(type.element, [n or 0 for n in type.extents], zeroed=True), type)

    def absent() -> list[Value]:
        return ir_values(put_together(frame, kind, map(blank, leaf_types(kind))))

    return assemble(kind, iter(b.if_else(assigned, lambda: ir_values(content), absent)))


def _element(type: Type) -> Any:
    return type.element if isinstance(type, Array) else type


def _shape_text(start: int, rank: int) -> str:
    return f"({', '.join(f'{{{start + axis}}}' for axis in range(rank))}{',' * (rank == 1)})"


def _mismatch(frame: Frame, role: str, wanted: str, given: Object) -> CompileError:
    return frame.refusal(
        f"{role} must be {wanted}, not {what(given)}",
        "a derivative has the structure, shape and dtype of its value; None stands for zero",
    )
