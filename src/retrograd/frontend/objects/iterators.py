"""Iterators, and the length and the items of anything that a loop can run over."""

import ast
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from types import GeneratorType

from retrograd.frontend.core.conversions import as_index
from retrograd.frontend.core.frame import Frame, PathEnds
from retrograd.frontend.core.operations import Items, items_of
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Number,
    Object,
    has_sort,
    is_sequence,
    tuple_of,
    what,
)
from retrograd.frontend.objects.unions import is_union, on_present
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Value, const
from retrograd.ir.types import F64
from retrograd.library.python import containers
from retrograd.library.registry import emits
from retrograd.trees.sorts import Sort

_LONGEST_UNPACKED = 1024
_TOO_MANY = "a product must have fewer than 2**62 items"


@dataclass(frozen=True)
class IteratorSort(Sort):
    """Python would use up such a value by looping over it."""


@dataclass(frozen=True)
class ReversedSort(IteratorSort):
    python_class = reversed


@dataclass(frozen=True)
class EnumerateSort(IteratorSort):
    """Its items are an iterable and the first number."""

    python_class = enumerate


@dataclass(frozen=True)
class ZipSort(IteratorSort):
    python_class = zip


@dataclass(frozen=True)
class ProductSort(IteratorSort):
    python_class = product


@dataclass(frozen=True)
class Generator(IteratorSort):
    """A generator expression.

    Its items are what the outermost `for` runs over, and a frozen function that holds the
    variables which the rest of it reads.
    """

    node: ast.GeneratorExp | ast.ListComp
    in_library: bool
    python_class = GeneratorType


@dataclass(frozen=True)
class Suspended(IteratorSort):
    """A call of a generator function, not yet begun. Its items are the values of its frame."""

    closure: Closure
    in_library: bool = False
    python_class = GeneratorType


def is_iterator(value: Object) -> bool:
    return has_sort(value, IteratorSort)


@items_of.register(ReversedSort)
def _backwards(frame: Frame, iterator: Compound) -> Items:
    source = items_of(frame, iterator.items[0])
    last = frame.b.sub(source.count, 1)
    return Items(
        source.count,
        lambda k: source.item(frame.b.sub(last, k)),
        source.unroll,
        differ=source.differ,
    )


@items_of.register(EnumerateSort)
def _numbered(frame: Frame, iterator: Compound) -> Items:
    source, first = items_of(frame, iterator.items[0]), as_index(frame, iterator.items[1])
    return replace(source, item=lambda k: tuple_of([Number(frame.b.add(k, first)), source.item(k)]))


@items_of.register(ZipSort)
def _together(frame: Frame, iterator: Compound) -> Items:
    sources = [items_of(frame, inner) for inner in iterator.items]
    counts = [source.count for source in sources] or [const(0)]
    return Items(
        reduce(lambda m, n: frame.b.emit(ops.MIN, m, n), counts),
        lambda k: tuple_of(source.item(k) for source in sources),
        any(source.unroll for source in sources),
        tuple(each for source in sources for each in source.growing),
        lambda: [source.finish() for source in sources],
        any(source.differ for source in sources),
    )


@items_of.register(ProductSort)
def _combinations(frame: Frame, iterator: Compound) -> Items:
    b, sources = frame.b, [items_of(frame, inner) for inner in iterator.items]
    counts = [b.emit(ops.MAX, source.count, 0) for source in sources]
    total: Value = const(1)
    size: Value = const(1.0, F64)  # the same, but it cannot wrap
    for count in counts:
        total, size = b.mul(total, count), b.mul(size, b.coerce(count, F64))
    b.check(b.emit(ops.LT, size, const(2.0**62, F64)), OverflowError, _TOO_MANY)

    def item(k: Value) -> Object:
        items: list[Object] = []
        for source, count in zip(sources[::-1], counts[::-1], strict=True):
            radix = b.emit(ops.MAX, count, 1)
            items.insert(0, source.item(b.emit(ops.MOD, k, radix)))
            k = b.emit(ops.FLOORDIV, k, radix)
        return tuple_of(items)

    return Items(total, item, all(source.unroll for source in sources))


def length(frame: Frame, iterable: Object) -> Value:
    return frame.b.emit(ops.MAX, items_of(frame, iterable).count, 0)


@emits(containers.item_of)
def _item_of(frame: Frame, iterable: Object, position: Object) -> Object:
    return items_of(frame, iterable).item(as_index(frame, position))


def known_length(frame: Frame, iterable: Object) -> int | None:
    """The number of its items, if that is a small constant."""
    count = length(frame, iterable)
    if isinstance(count, Const) and (count.value <= _LONGEST_UNPACKED or is_sequence(iterable)):
        return int(count.value)
    return None


def small_length(frame: Frame, iterable: Object) -> int:
    if (count := known_length(frame, iterable)) is not None:
        return count
    raise frame.refusal(
        f"the length of {what(iterable)} is not a small constant, as that of a tuple must be",
        "use a list or an array in place of the tuple",
    )


def unpack(frame: Frame, iterable: Object, expected: int | None = None) -> list[Object]:
    """All the items. Their number must be known, unless it is checked against `expected`."""
    if is_union(iterable):
        found = on_present(frame, lambda each: tuple_of(unpack(frame, each, expected)), iterable)
        if is_sequence(found):
            return list(found.items)
    if expected is None:
        expected = small_length(frame, iterable)
    count = length(frame, iterable)
    matches = frame.b.emit(ops.EQ, count, expected)
    frame.b.check(matches, ValueError, f"expected {expected} values to unpack, got {{0}}", count)
    if matches is FALSE:
        raise PathEnds
    item = items_of(frame, iterable).item
    return [item(const(position)) for position in range(expected)]
