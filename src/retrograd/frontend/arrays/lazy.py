"""Elementwise operations on whole arrays, with broadcasting.

Note [Lazy arrays]. Such an operation checks its shapes at once, but gives only a `LazyArray` for
its elements. Lazy arrays nest, so a whole expression becomes one loop nest at the place that
consumes it: an assignment to elements, a reduction, or else a new array. A lazy array reads its
operands late. So it lives only within one statement, or within a library function that writes to no
operand, and `Operands` computes it in its proper place if a write turns out to come between.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from retrograd.analysis.aliases import base
from retrograd.analysis.op_costs import cost_of
from retrograd.frontend.arrays.creation import from_sequence, shape_format
from retrograd.frontend.arrays.loop_nests import (
    ONE,
    Index,
    Shape,
    all_of,
    computed,
    extents_met,
    is_small,
    shape_of,
    stored,
    within,
)
from retrograd.frontend.core.conversions import as_number
from retrograd.frontend.core.frame import Frame, PathEnds
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    LazyArray,
    NdArray,
    Number,
    Object,
    class_of,
    is_sequence,
    tuple_of,
)
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Effect, Region, Value, const
from retrograd.ir.types import Scalar

_MISMATCH = "operands could not be broadcast together with shapes"
_MOST_REPEATED = 5.0  # arithmetic operations; a division is more


def is_array(value: Object) -> TypeGuard[NdArray | LazyArray]:
    """Whether it is an ndarray with at least one axis."""
    if isinstance(value, NdArray):
        return value.type.rank > 0 and not value.listed
    return isinstance(value, LazyArray)


def is_array_like(value: Object) -> bool:
    """Whether NumPy would make it an array with at least one axis."""
    return (
        is_array(value)
        or is_sequence(value)
        or class_of(value) is list
        or (isinstance(value, Instance) and class_of(value) is tuple)
    )


def as_array(frame: Frame, value: Object) -> NdArray | LazyArray:
    if isinstance(value, NdArray):
        return NdArray(value.value)
    return value if isinstance(value, LazyArray) else from_sequence(frame, value)


def as_operand(frame: Frame, value: Object) -> Object:
    """An array with at least one axis, or else something that is the same for every element."""
    if is_array_like(value):
        return as_array(frame, value)
    return as_number(frame, value) if isinstance(value, NdArray) else value


@dataclass(frozen=True, slots=True, eq=False)
class Formula:
    """How a lazy array's element comes from those of its parts."""

    apply: Callable[..., Value]
    work: float

    def __call__(self, index: Index, elements: Sequence[Object]) -> Value:
        return self.apply(*elements)


def _would_repeat_work(part: Object, shape: Shape) -> bool:
    """Whether it is costly, and broadcasting would compute each of its elements many times."""
    if not isinstance(part, LazyArray) or is_small(shape):
        return False
    if sum(n is not ONE for n in part.shape) >= sum(n is not ONE for n in shape):
        return False
    formulas = (each.compute for each in within(part) if isinstance(each, LazyArray))
    return sum(each.work for each in formulas if isinstance(each, Formula)) > _MOST_REPEATED


def elementwise(frame: Frame, function: Callable[..., Object], *operands: Object) -> Object:
    """`function`, which takes and gives scalars, at every element of the broadcast operands."""
    parts = tuple(as_operand(frame, operand) for operand in operands)
    if not any(map(is_array, parts)):
        return function(*parts)
    shape, met = broadcast(frame, parts)
    parts = tuple(computed(frame, p) if _would_repeat_work(p, shape) else p for p in parts)
    sample, work = _sample(frame, function, parts)

    def lazy(number: Object, choose: Callable[[Object], Object]) -> LazyArray:
        compute = Formula(lambda *xs: as_number(frame, choose(function(*xs))).value, work)
        return LazyArray(shape, met, as_number(frame, number).type, parts, compute, frame.b.at)

    if isinstance(sample, Compound):
        outputs = [lazy(number, _item(k)) for k, number in enumerate(sample.items)]
        return tuple_of([stored(frame, output) for output in outputs])
    return lazy(sample, lambda result: result)


def converted(frame: Frame, source: NdArray | LazyArray, element: Scalar) -> LazyArray:
    b = frame.b

    def compute(index: Index, elements: Sequence[Object]) -> Value:
        return b.coerce(as_number(frame, elements[0]).value, element)

    return LazyArray(shape_of(b, source), extents_met(b, source), element, (source,), compute, b.at)


def _item(position: int) -> Callable[[Object], Object]:
    return lambda result: result.items[position] if isinstance(result, Compound) else result


def _sample(
    frame: Frame, function: Callable[..., Object], parts: Sequence[Object]
) -> tuple[Object, float]:
    """A result that is good only for its type, since its ops are thrown away; and their cost."""
    b = frame.b
    block = b.block([part.element for part in parts if is_array(part)], conditional=True)
    params = iter(block.params)
    try:
        with b.inside(block):
            result = function(*(Number(next(params), False) if is_array(p) else p for p in parts))
        return result, sum(map(cost_of, block.ops))
    except PathEnds:  # it always fails, and that must not be thrown away
        function(*(Number(const(1, p.element), False) if is_array(p) else p for p in parts))
        raise


def broadcast(
    frame: Frame,
    operands: Sequence[Object],
    mismatch: str = _MISMATCH,
    exception: type[Exception] = ValueError,
) -> tuple[Shape, tuple[tuple[Value, ...], ...]]:
    """The common shape, now checked, and the extents that have met on each of its axes."""
    b, arrays = frame.b, [operand for operand in operands if is_array(operand)]
    shapes = [shape_of(b, array) for array in arrays]
    rank = max(map(len, shapes), default=0)
    shape: list[Value] = [ONE] * rank
    met: list[dict[Value, None]] = [{} for _ in range(rank)]
    fits = []
    for array, own in zip(arrays, shapes, strict=True):
        for axis, n, sources in zip(range(-len(own), 0), own, extents_met(b, array), strict=True):
            m, known = shape[axis], met[axis].keys() >= set(sources)
            met[axis] |= dict.fromkeys(sources)
            if m is n or n is ONE or known:
                continue
            single = b.emit(ops.EQ, m, 1)
            fits.append(b.emit(ops.OR, single, broadcasts_to(frame, n, m)))
            shape[axis] = n if isinstance(n, Const) else b.emit(ops.SELECT, single, n, m)
    require_shapes(frame, all_of(b, fits), exception, f"{mismatch}{' {}' * len(shapes)}", *shapes)
    return tuple(shape), tuple(map(tuple, met))


def broadcasts_to(frame: Frame, extent: Value, wanted: Value) -> Value:
    b = frame.b
    return b.emit(ops.OR, b.emit(ops.EQ, extent, wanted), b.emit(ops.EQ, extent, 1))


def require_shapes(
    frame: Frame, holds: Value, exception: type[Exception], message: str, *shapes: Shape
) -> None:
    """A check whose message has a `{}` for each of `shapes`."""
    starts = [sum(map(len, shapes[:k])) for k in range(len(shapes))]
    texts = [shape_format(start, len(shape)) for start, shape in zip(starts, shapes, strict=True)]
    frame.b.check(holds, exception, message.format(*texts), *(n for s in shapes for n in s))
    if holds is FALSE:
        raise PathEnds


class Operands:
    """Values that are evaluated one after another, and used together."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._values: list[tuple[Object, int]] = []  # each with the number of ops before it

    def add(self, *values: Object) -> None:
        self._values += [(value, len(self._frame.b.blocks[-1].ops)) for value in values]

    def finish(self) -> list[Object]:
        # Last first, since computing one moves the ops that follow it.
        return [self._protected(*each) for each in reversed(self._values)][::-1]

    def _protected(self, value: Object, position: int) -> Object:
        if not isinstance(value, LazyArray):
            return value
        block = self._frame.b.blocks[-1]
        later, known = block.ops[position:], block.known
        if not _may_write(Region((), tuple(later), ())):
            return value
        block.ops, block.known = block.ops[:position], {}
        array = computed(self._frame, value)
        block.ops, block.known = block.ops + later, known
        return array


def _may_write(region: Region) -> bool:
    """Whether it can change memory that existed before it."""
    inside = list(region.walk())
    fresh = {op.result for op in inside if op.code is ops.ALLOC}
    return any(
        (op.code.is_call and (not op.declared or bool(op.outputs)))
        or (op.code.effect is Effect.WRITE and base(op.args[0]) not in fresh)
        for op in inside
    )
