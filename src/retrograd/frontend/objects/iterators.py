"""Everything that a loop can run over, as a count and a way to get each item."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import product

from retrograd.frontend.arrays.indexing import array_item, is_modest, pick_item, range_length
from retrograd.frontend.core.conversions import as_index
from retrograd.frontend.core.frame import Frame, PathEnds
from retrograd.frontend.core.values import (
    Compound,
    NdArray,
    Number,
    Object,
    is_sequence,
    kind_of,
    tuple_of,
    what,
)
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Value, const
from retrograd.ir.types import F64
from retrograd.trees.kinds import Keys, Static

_LONGEST_UNROLLED = 8  # for tuples whose items could share one loop body
_LONGEST_UNPACKED = 1024
_TOO_WIDE = "the ends of a range must be less than 2**63 apart"
_TOO_MANY = "a product must have fewer than 2**62 items"


@dataclass(frozen=True, slots=True)
class Prange:
    """The tag of a parallel range. Its items are those of a range: start, stop and step."""

    promised: bool
    role: str = ""  # "blocks" or "threads", in a cooperative kernel
    first_thread: int = 0


@dataclass(frozen=True, slots=True)
class Generator:
    """The tag of a generator expression.

    Its items are what the outermost `for` runs over, and a frozen function that holds the
    variables which the rest of it reads.
    """

    node: ast.GeneratorExp | ast.ListComp
    in_library: bool


@dataclass(frozen=True, slots=True)
class Items:
    """A negative count means no items."""

    count: Value
    item: Callable[[Value], Object]
    unroll: bool = False  # the items are better taken one by one, at constant positions


def is_range(value: Object) -> bool:
    return isinstance(value, Compound) and (value.tag is range or isinstance(value.tag, Prange))


def is_iterator(value: Object) -> bool:
    """Whether Python would use it up by looping over it."""
    if not isinstance(value, Compound):
        return False
    return value.tag in (enumerate, zip, reversed, product) or isinstance(value.tag, Generator)


def items_of(frame: Frame, iterable: Object) -> Items:
    b = frame.b
    match iterable:
        case NdArray() as array if array.type.rank:
            return Items(b.dim(array.value, 0), lambda k: array_item(frame, array, k))
        case Compound(_, bounds) if is_range(iterable):
            start, stop, step = (as_index(frame, bound) for bound in bounds)
            if any(isinstance(end, Const) and not is_modest(end) for end in (start, stop)):
                low, high = b.emit(ops.MIN, start, stop), b.emit(ops.MAX, start, stop)
                b.check(b.emit(ops.LE, 0, b.sub(high, low)), OverflowError, _TOO_WIDE)
            count = range_length(b, start, stop, step)
            return Items(count, lambda k: Number(b.add(b.mul(k, step), start)))
        case Compound(_, items) if is_sequence(iterable):
            unroll = len(items) <= _LONGEST_UNROLLED or len(set(map(kind_of, items))) > 1
            return Items(const(len(items)), lambda k: pick_item(frame, items, k), unroll)
        case Compound(Keys(names)):
            return items_of(frame, tuple_of(map(Static, names)))
        case Compound(tag, (inner,)) if tag is reversed:
            source = items_of(frame, inner)
            last = b.sub(source.count, 1)
            return Items(source.count, lambda k: source.item(b.sub(last, k)), source.unroll)
        case Compound(tag, (inner, Number(first))) if tag is enumerate:
            source = items_of(frame, inner)
            return Items(
                source.count,
                lambda k: tuple_of([Number(b.add(k, first)), source.item(k)]),
                source.unroll,
            )
        case Compound(tag, inners) if tag is zip:
            sources = [items_of(frame, inner) for inner in inners]
            counts = [source.count for source in sources] or [const(0)]
            return Items(
                reduce(lambda m, n: b.emit(ops.MIN, m, n), counts),
                lambda k: tuple_of(source.item(k) for source in sources),
                any(source.unroll for source in sources),
            )
        case Compound(tag, inners) if tag is product:
            return _combinations(frame, [items_of(frame, inner) for inner in inners])
    raise frame.refusal(
        f"{what(iterable)} cannot be looped over",
        "loop over a range, an array or a tuple, or over enumerate, zip or reversed of them",
    )


def _combinations(frame: Frame, sources: list[Items]) -> Items:
    b = frame.b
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


def small_length(frame: Frame, iterable: Object) -> int:
    count = length(frame, iterable)
    if isinstance(count, Const) and (count.value <= _LONGEST_UNPACKED or is_sequence(iterable)):
        return int(count.value)
    raise frame.refusal(
        f"the length of {what(iterable)} is not a small constant, as that of a tuple must be",
        "fill an array in a loop, or pass a generator to sum, min, max, any or all",
    )


def unpack(frame: Frame, iterable: Object, expected: int | None = None) -> list[Object]:
    """All the items. Their number must be known, unless it is checked against `expected`."""
    if expected is None:
        expected = small_length(frame, iterable)
    count = length(frame, iterable)
    matches = frame.b.emit(ops.EQ, count, expected)
    frame.b.check(matches, ValueError, f"expected {expected} values to unpack, got {{0}}", count)
    if matches is FALSE:
        raise PathEnds
    item = items_of(frame, iterable).item
    return [item(const(position)) for position in range(expected)]
