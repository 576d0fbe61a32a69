"""Tuples, named tuples, and lists whose length is known when compiling."""

from collections.abc import Hashable, Sequence
from enum import Enum
from functools import reduce

from retrograd.frontend.core.conversions import as_index, widen
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, contains, get_item, items_of, truth
from retrograd.frontend.core.values import (
    Compound,
    Object,
    assemble,
    has_sort,
    ir_values,
    is_sequence,
    kind_of,
    literal,
    what,
)
from retrograd.frontend.objects.comparisons import are_equal_items
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import FALSE, Const, Value, const
from retrograd.ir.types import BOOL, Scalar
from retrograd.trees.kinds import (
    MOST_ALTERNATIVES,
    NONE,
    ArrayKind,
    Conflicting,
    Container,
    InstanceKind,
    Kind,
    Static,
    ir_types,
    is_pinned,
)
from retrograd.trees.sorts import LIST, TUPLE, ListSort, SliceSort, TupleSort
from retrograd.trees.walk import fold

_LONGEST_UNROLLED = 8  # for tuples whose items could share one loop body
_LONGEST_SPECIALISED = 32  # for arrays that differ in their extents or strides


@get_item.register(TupleSort, ListSort)
def _item(frame: Frame, sequence: Compound, key: Object) -> Object:
    b, items = frame.b, sequence.items
    if not is_sequence(sequence):
        return get_item.default(frame, sequence, key)
    if has_sort(key, SliceSort):
        window = slice(*(_constant_bound(frame, bound) for bound in key.items))
        if window.step == 0:
            frame.fail(ValueError, "slice step cannot be zero")
        return Compound(LIST if sequence.sort == LIST else TUPLE, items[window])
    index = as_index(frame, key)
    if not items:
        frame.fail(IndexError, "tuple index out of range")
    inside = b.emit(ops.LE, -len(items), index), b.emit(ops.LT, index, len(items))
    b.check(b.emit(ops.AND, *inside), IndexError, "tuple index out of range")
    return pick_item(frame, items, b.emit(ops.WRAP, index, len(items)))


@items_of.register(TupleSort, ListSort)
def _items(frame: Frame, sequence: Compound) -> Items:
    if not is_sequence(sequence):
        return items_of.default(frame, sequence)
    items = sequence.items
    is_long = len(items) > _LONGEST_UNROLLED
    differ = is_long and not _are_alike(items)
    unroll = not is_long or (differ and not _are_alike(items, but_for_labels=True))
    return Items(const(len(items)), lambda k: pick_item(frame, items, k), unroll, differ=differ)


def _are_alike(items: Sequence[Object], but_for_labels: bool = False) -> bool:
    """Whether one loop body can serve them all, with each keeping its own type.

    Labels are strings, flags and the like, of which a value can hold one of a few.
    """
    labels = set[Kind]()

    def outline(kind: Kind) -> Hashable:
        if but_for_labels and is_pinned(kind):
            return kind_of(literal(kind.object))
        if but_for_labels and isinstance(kind, Static) and isinstance(kind.object, str | Enum):
            labels.add(kind)
            return type(kind.object)
        if isinstance(kind, ArrayKind) and len(items) > _LONGEST_SPECIALISED:
            return kind.type.element, kind.type.rank, kind.listed
        return kind

    def node(kind: Container, parts: list[Hashable]) -> Hashable:
        is_exact = isinstance(kind, InstanceKind) and not but_for_labels
        return kind if is_exact else (kind.sort, *parts)

    outlines = {fold(kind_of(item), outline, node) for item in items}
    return len(outlines) == 1 and len(labels) <= MOST_ALTERNATIVES


@truth.register(TupleSort, ListSort)
def _is_filled(frame: Frame, sequence: Compound) -> Value:
    if not is_sequence(sequence):
        return truth.default(frame, sequence)
    return const(bool(sequence.items), BOOL)


@contains.register(TupleSort, ListSort)
def _contains(frame: Frame, sequence: Compound, item: Object) -> Value:
    if not is_sequence(sequence):
        return contains.default(frame, sequence, item)
    found: Value = FALSE
    for member in sequence.items:
        found = frame.b.emit(ops.OR, found, are_equal_items(frame, item, member))
    return found


def pick_item(frame: Frame, items: Sequence[Object], index: Value) -> Object:
    """The item at an index that is in range."""
    if isinstance(index, Const):
        return items[int(index.value) % len(items)]
    b, kind = frame.b, reduce(frame.join, map(kind_of, items))
    if isinstance(kind, Conflicting):
        raise frame.refusal(
            f"a tuple of {', '.join(dict.fromkeys(map(what, items)))} needs a constant index",
            "give its items one type, or loop over the tuple itself",
        )
    if len(items) > _LONGEST_UNROLLED:
        return assemble(kind, (b.load(column, [index]) for column in _table(frame, items, kind)))
    chosen = widen(frame, items[-1], kind)
    for position in reversed(range(len(items) - 1)):
        here = b.emit(ops.EQ, index, position)
        pairs = zip(widen(frame, items[position], kind), chosen, strict=True)
        chosen = [_either(b, here, x, y) for x, y in pairs]
    return assemble(kind, iter(chosen))


def _table(frame: Frame, items: Sequence[Object], kind: Kind) -> tuple[Value, ...]:
    """The items in arrays, which are filled once, as far out as all the items are known."""
    b, key = frame.b, (_table, kind, *items)
    depth = max((each.depth for item in items for each in ir_values(item)), default=0)
    inner, b.blocks[depth + 1 :] = b.blocks[depth + 1 :], []
    try:
        if key not in (known := b.blocks[depth].known):
            columns = tuple(b.alloc(type, [len(items)]) for type in ir_types(kind))
            for position, item in enumerate(items):
                for column, value in zip(columns, widen(frame, item, kind), strict=True):
                    b.store(column, value, [position])
            known[key] = columns
        return known[key]
    finally:
        b.blocks += inner


def _either(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    if isinstance(x.type, Scalar):
        return b.emit(ops.SELECT, condition, x, y)
    return b.if_else(condition, lambda: [x], lambda: [y])[0]


def _constant_bound(frame: Frame, bound: Object) -> int | None:
    if bound == NONE:
        return None
    if not isinstance(index := as_index(frame, bound), Const):
        raise frame.refusal("a slice of a tuple needs constant bounds", "use an array")
    return int(index.value)
