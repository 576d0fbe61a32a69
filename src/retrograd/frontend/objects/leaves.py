"""Values as the scalars and arrays inside them, in which they enter and leave a program."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

from retrograd.frontend.core.conversions import empty_array, widen
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.layouts import HELD, Promotable
from retrograd.frontend.core.values import (
    Instance,
    Maybe,
    Number,
    Object,
    assemble,
    atom,
    container,
    has_sort,
    ir_values,
    kind_of,
)
from retrograd.frontend.objects.instances import load_field, new_instance
from retrograd.ir import ops
from retrograd.ir.nodes import Value, zero
from retrograd.ir.types import Array, Type, is_reference
from retrograd.trees.kinds import (
    CompoundKind,
    Conflicting,
    Container,
    InstanceKind,
    Kind,
    describe,
    ir_types,
    leaf_types,
)
from retrograd.trees.sorts import SITE, ColumnSort, InstanceSort, UnionSort
from retrograd.trees.walk import fold, joined, nodes


def take_apart(frame: Frame, value: Object, instances: list[Instance]) -> list[Value]:
    """A value's leaves, none of them null. The instances met are noted, inner ones first."""

    def children(part: Object) -> Sequence[Object] | None:
        if isinstance(part, Instance):
            _require_flat_columns(frame, part.kind)
            return [load_field(frame, part, name) for name in part.kind.names]
        if isinstance(part, Maybe):
            return Number(part.assigned), _or_blank(frame, part.assigned, part.content)
        if has_sort(part, UnionSort):
            (tag, *options), which = part.items, ir_values(part)[0]
            taken = (frame.b.emit(ops.EQ, which, k) for k in range(len(options)))
            return [tag, *map(partial(_or_blank, frame), taken, options)]
        return part.children

    def node(part: Object, leaves: list[list[Value]]) -> list[Value]:
        if isinstance(part, Instance):
            instances.append(part)
        return joined(part, leaves)

    return fold(value, ir_values, node, children)


def _require_flat_columns(frame: Frame, kind: InstanceKind) -> None:
    sorts = (getattr(item, "sort", None) for item in kind.items)
    items = (sort.item for sort in sorts if isinstance(sort, ColumnSort))
    if any(is_reference(type) for item in items for type in ir_types(item)):
        message = "a list of arrays or objects that changes cannot be handed on here"
        refusal = Promotable(message, frame.b.at, hint="make it an array first, with np.array")
        raise refusal.lifted_by(f"{getattr(kind.fields[SITE], 'object', '')}{HELD}")


def exported_leaves(
    frame: Frame, value: Object, subject: str, instances: list[Instance], lent: Collection[Any] = ()
) -> list[Value]:
    """As `take_apart`, for a value that Python is to put together again.

    Values of the sorts in `lent` came from Python, which still has them.
    """
    for part in nodes(kind_of(value)):
        if isinstance(part, Conflicting):
            frame.settled(part, subject)
        if isinstance(part, CompoundKind) and not (part.sort.is_data or part.sort in lent):
            raise frame.refusal(
                f"{subject} holds {describe(part)}, which cannot be handed back to Python",
                "use numbers, arrays, and containers or objects of them",
            )
    return take_apart(frame, value, instances)


def put_together(
    frame: Frame,
    kind: Kind,
    leaves: Iterator[Value],
    make: Callable[[Any, dict[str, Object]], Instance] | None = None,
) -> Object:
    """The inverse of `take_apart`. Instances are new, unless `make` finds others."""

    def node(part: Container, items: list[Object]) -> Object:
        if make is None or not isinstance(part.sort, InstanceSort):
            return new_container(frame, part, items)
        return make(part, dict(zip(part.sort.names, items, strict=True)))

    return fold(kind, lambda leaf: atom(leaf, leaves), node)


def new_container(frame: Frame, kind: Container, items: Sequence[Object]) -> Object:
    if isinstance(sort := kind.sort, InstanceSort):
        return new_instance(frame, sort.cls, dict(zip(sort.names, items, strict=True)))
    return container(kind, items)


def _or_blank(frame: Frame, assigned: Value, content: Object) -> Object:
    """The content of a variable or, if it was never assigned, harmless memory in its place."""
    b, kind = frame.b, kind_of(content)
    if not any(map(is_reference, ir_types(kind))):
        return content

    def blank(type: Type) -> Value:
        return empty_array(frame, type) if isinstance(type, Array) else zero(type)

    def absent() -> list[Value]:
        return widen(frame, put_together(frame, kind, map(blank, leaf_types(kind))), kind)

    return assemble(kind, iter(b.if_else(assigned, lambda: ir_values(content), absent)))
