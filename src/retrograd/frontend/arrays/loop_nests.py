"""Loop nests over the elements of arrays and lazy arrays.

Note [Run-time broadcasting]. An extent of 1 is broadcast to meet any other. Where that is known
when compiling, its index is just zero. Otherwise the nest has two versions: the usual one, in which
nothing broadcasts and every stride is as it looks, and a fallback that chooses each index at run
time.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import TypeAlias

from retrograd.analysis.aliases import base
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import LazyArray, NdArray, Number, Object, is_sequence
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Const, Value, const
from retrograd.ir.types import BOOL
from retrograd.library.registry import overridden

Index: TypeAlias = tuple[Value, ...]
Shape: TypeAlias = tuple[Value, ...]
Step: TypeAlias = Callable[[Mapping[int, Value], Sequence[Value]], Sequence[Value]]

ZERO: Value = const(0)
ONE: Value = const(1)
_MOST_UNROLLED = 32  # elements
_LEAST_THREADED = 256


def shape_of(b: Builder, value: Object) -> Shape:
    if isinstance(value, NdArray):
        return b.shape(value.value)
    return value.shape if isinstance(value, LazyArray) else ()


def extents_met(b: Builder, value: Object) -> tuple[tuple[Value, ...], ...]:
    """For each axis, the extents that have been broadcast together to make it."""
    if isinstance(value, LazyArray):
        return value.met
    return tuple((extent,) for extent in shape_of(b, value))


def is_small(shape: Sequence[Value]) -> bool:
    """Whether its elements are handled one by one, with no loop."""
    extents = [math.inf if n is None else n for n in map(ops.static_extent, shape)]
    return math.prod(extents) <= _MOST_UNROLLED


def all_of(b: Builder, conditions: Sequence[Value]) -> Value:
    every: list[Value] = [TRUE, *dict.fromkeys(conditions)]
    return reduce(partial(b.emit, ops.AND), every)


def within(value: Object) -> Iterator[Object]:
    """A value, and all that it is a lazy array or a tuple of."""
    yield value
    items = value.items if is_sequence(value) else ()
    for part in value.parts if isinstance(value, LazyArray) else items:
        yield from within(part)


class LoopNest:
    """One version of a nest over a shape. Its trips may conflict only through accumulations."""

    def __init__(self, frame: Frame, shape: Shape, broadcasting: bool = False) -> None:
        self.b = frame.b
        self.shape = shape
        self.broadcasting = broadcasting
        size = math.prod(n.value if isinstance(n, Const) else math.inf for n in shape)
        self._serial = broadcasting or size < _LEAST_THREADED  # and inside the one threaded loop

    def read(self, value: Object, index: Index) -> Object:
        """The element that broadcasting puts at `index`. What is not an array is itself."""
        if isinstance(value, NdArray):
            return Number(self.b.load(value.value, self._own(value, index)), weak=False)
        if not isinstance(value, LazyArray):
            return value
        parts = [self.read(part, index) for part in value.parts]
        at, self.b.at = self.b.at, value.at
        element = value.compute(self._own(value, index), parts)
        self.b.at = at
        return Number(element, weak=False)

    def element(self, value: Object, index: Index) -> Value:
        number = self.read(value, index)
        assert isinstance(number, Number)
        return number.value

    def _own(self, value: Object, index: Index) -> Index:
        own = []
        for axis, extent in enumerate(shape := shape_of(self.b, value)):
            axis += len(index) - len(shape)
            if axis < 0 or extent is ONE:
                own.append(ZERO)
            elif self.broadcasting and extent is not self.shape[axis]:
                own.append(self.b.emit(ops.SELECT, self.b.emit(ops.EQ, extent, 1), 0, index[axis]))
            else:
                own.append(index[axis])
        return tuple(own)

    def index(self, at: Mapping[int, Value]) -> Index:
        return tuple(at.get(axis, ZERO) for axis in range(len(self.shape)))

    def each(self, body: Callable[[Index], object], order: Sequence[int] | None = None) -> None:
        """Emit `body` for every index."""

        def step(at: Mapping[int, Value], state: Sequence[Value]) -> Sequence[Value]:
            body(self.index(at))
            return ()

        self.loops(range(len(self.shape)) if order is None else order, {}, (), step)

    def loops(
        self, axes: Sequence[int], at: Mapping[int, Value], state: Sequence[Value], step: Step
    ) -> Sequence[Value]:
        """Carry `state` through `step` along `axes`, at fixed positions `at` on others."""
        if not axes:
            return step(at, state)

        def trip(position: Value, *now: Value) -> Sequence[Value]:
            return self.loops(axes[1:], {**at, axes[0]: position}, now, step)

        extent, serial = self.shape[axes[0]], self._serial
        if extent is ONE or is_small([self.shape[axis] for axis in axes]):
            assert isinstance(extent, Const)
            for position in range(extent.value):
                state = trip(const(position), *state)
            return state
        threaded = not serial and ops.static_extent(extent) is None
        self._serial |= threaded
        info = ops.LoopInfo(fallback=self.broadcasting)
        state = self.b.for_loop(extent, state, trip, const(threaded, BOOL), info)
        self._serial = serial
        return state


def in_versions(
    frame: Frame,
    shape: Shape,
    source: Object,
    emit: Callable[[LoopNest], Sequence[Value] | None],
    usual: Value = TRUE,
) -> tuple[Value, ...]:
    """Emit a nest that reads `source`. The fallback also runs where `usual` fails."""
    b = frame.b
    if is_small(shape):
        return tuple(emit(LoopNest(frame, shape, broadcasting=True)) or ())
    tests = [
        b.emit(ops.EQ, extent, wanted)
        for met, wanted in zip(extents_met(b, source)[::-1], shape[::-1], strict=False)
        for extent in met
        if not isinstance(extent, Const) and wanted is not ONE
    ]
    return b.if_else(
        all_of(b, [*tests, usual]),
        lambda: emit(LoopNest(frame, shape)),
        lambda: emit(LoopNest(frame, shape, broadcasting=True)),
    )


def stored(frame: Frame, source: NdArray | LazyArray) -> NdArray:
    """The elements, in a new C-ordered array."""
    b, shape = frame.b, shape_of(frame.b, source)
    array = b.alloc(source.element, shape)

    def fill(nest: LoopNest) -> None:
        nest.each(lambda index: b.store(array, nest.element(source, index), index))

    in_versions(frame, shape, source, fill)
    return NdArray(array)


def computed(frame: Frame, value: Object) -> Object:
    """The value, with an array in place of a lazy array."""
    if not isinstance(value, LazyArray):
        return value
    if value.element.kind == "c":  # it is stored as its two parts
        pair: Object = overridden(frame, computed, [value])
        return pair
    array = stored(frame, value)
    note_models(frame, array, [value])
    return array


def note_models(frame: Frame, made: Object, operands: Iterable[Object]) -> None:
    """Note that NumPy would order a new array in memory as it finds these operands."""
    if not isinstance(made, NdArray) or made.type.rank < 2:
        return
    reshapes, parts = frame.session.reshapes, [p for each in operands for p in within(each)]
    gathers = [part for part in parts if isinstance(part, LazyArray) and part.gathered]
    models = [part.value for part in parts if isinstance(part, NdArray)]
    models += [array for gather in gathers for array in gather.gathered]
    if base(made.value) not in map(base, models):
        reshapes.models.setdefault(made.value, []).extend(models)
    for gather in gathers:  # NumPy puts the axes of its indices outermost
        if all(len(shape_of(frame.b, part)) < len(gather.shape) for part in gather.parts):
            reshapes.permuted.add(made.value)
