"""Ranges, serial and parallel."""

from dataclasses import dataclass

from retrograd.frontend.arrays.indexing import is_modest, range_length
from retrograd.frontend.core.conversions import as_index, as_number
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, contains, items_of
from retrograd.frontend.core.values import Compound, Number, Object, has_sort, python_constant
from retrograd.frontend.objects.comparisons import relate
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Value
from retrograd.trees.sorts import RangeSort, Sort

_TOO_WIDE = "the ends of a range must be less than 2**63 apart"


@dataclass(frozen=True)
class Prange(Sort):
    """The sort of a parallel range. Its items are those of a range: start, stop and step."""

    promised: bool
    role: str = ""  # "blocks" or "threads", in a cooperative kernel
    first_thread: int = 0
    python_class = range


def is_range(value: Object) -> bool:
    return has_sort(value, RangeSort | Prange)


@items_of.register(RangeSort, Prange)
def _items(frame: Frame, bounds: Compound) -> Items:
    b = frame.b
    start, stop, step = (as_index(frame, bound) for bound in bounds.items)
    if any(isinstance(end, Const) and not is_modest(end) for end in (start, stop)):
        low, high = b.emit(ops.MIN, start, stop), b.emit(ops.MAX, start, stop)
        b.check(b.emit(ops.LE, 0, b.sub(high, low)), OverflowError, _TOO_WIDE)
    return Items(range_length(b, start, stop, step), lambda k: Number(b.add(b.mul(k, step), start)))


@contains.register(RangeSort)
def _contains(frame: Frame, bounds: Compound, item: Object) -> Value:
    b, (start, stop, step) = frame.b, bounds.items
    if as_number(frame, item).type.kind == "f":
        return contains.default(frame, bounds, item)
    if python_constant(step) == 1:
        tests = relate(frame, ops.LE, start, item), relate(frame, ops.LT, item, stop)
        return b.emit(ops.AND, *(test.value for test in tests))
    offset, stride = b.sub(as_index(frame, item), as_index(frame, start)), as_index(frame, step)
    position = b.emit(ops.FLOORDIV, offset, stride)
    inside = b.emit(ops.LE, 0, position), b.emit(ops.LT, position, _items(frame, bounds).count)
    return b.emit(
        ops.AND, b.emit(ops.AND, *inside), b.emit(ops.EQ, b.mul(position, stride), offset)
    )
