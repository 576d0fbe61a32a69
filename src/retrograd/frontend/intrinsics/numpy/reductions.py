"""Sums, products and extremes along axes. The other reductions are written in terms of these."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from retrograd.frontend.arrays.creation import as_axes
from retrograd.frontend.arrays.lazy import as_array, converted
from retrograd.frontend.arrays.loop_nests import (
    ONE,
    LoopNest,
    in_versions,
    is_small,
    shape_of,
    within,
)
from retrograd.frontend.core.conversions import as_dtype, cast, constant_truth
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import LazyArray, NdArray, Number, Object, literal
from retrograd.frontend.core.view_or_copy import memory_order
from retrograd.frontend.python.calls import call_lazily
from retrograd.ir import ops
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import BOOL, F32, F64, Scalar
from retrograd.library.registry import Arrays, emits
from retrograd.trees.kinds import NONE, Static

_NO = literal(False)
_BYTE = Scalar("u", 8)
_ON_BOOLS = {"add": "maximum", "mul": "minimum"}


@dataclass(frozen=True, slots=True)
class _Reduction:
    frame: Frame
    source: NdArray | LazyArray
    operator: str  # "add", "mul", "minimum" or "maximum"
    element: Scalar
    axes: Sequence[int]

    def run(self, keepdims: bool, initial: Object) -> Object:
        """The loops follow memory. Those inside the last kept axis reduce in a register."""
        frame, b, shape = self.frame, self.frame.b, shape_of(self.frame.b, self.source)
        order = [axis for axis in self._order() if shape[axis] is not ONE]
        split = max((k + 1 for k, axis in enumerate(order) if axis not in self.axes), default=0)
        outer, inner = order[:split], order[split:]
        start = None if initial == NONE else cast(frame, initial, self.element)
        kept = [axis for axis in range(len(shape)) if keepdims or axis not in self.axes]
        if not kept:
            (total,) = in_versions(
                frame, shape, self.source, lambda nest: [self._total(nest, inner, {}, start)]
            )
            return Number(total, weak=False)

        extents = tuple(ONE if axis in self.axes else shape[axis] for axis in kept)
        revisits = any(axis in self.axes for axis in outer)
        type = self._working if revisits else self.element
        result = b.alloc(type, extents)
        if revisits:
            first = b.coerce(start or self._identity(type), type)
            LoopNest(frame, extents).each(lambda index: b.store(result, first, index))

        def step(nest: LoopNest, at: Mapping[int, Value], _: object) -> Sequence[Value]:
            whole = nest.index({axis: k for axis, k in at.items() if axis not in self.axes})
            index = [whole[axis] for axis in kept]
            total = self._total(nest, inner, at, None if revisits else start)
            if revisits:
                b.emit_all(ops.ACCUMULATE, result, b.coerce(total, type), *index, attr=self._how)
            else:
                b.store(result, total, index)
            return ()

        in_versions(frame, shape, self.source, lambda s: s.loops(outer, {}, (), partial(step, s)))
        if type == self.element:
            return NdArray(result)
        return converted(frame, NdArray(result), self.element)

    @property
    def _working(self) -> Scalar:
        return _BYTE if self.element == BOOL else self.element

    def _order(self) -> Sequence[int]:
        b = self.frame.b
        long = [extent is not ONE for extent in shape_of(b, self.source)]
        for part in within(self.source):
            if isinstance(part, NdArray) and [n is not ONE for n in shape_of(b, part)] == long:
                return memory_order(part.value)
        return range(len(long))

    def _total(
        self, nest: LoopNest, axes: Sequence[int], at: Mapping[int, Value], start: Value | None
    ) -> Value:
        b, type = self.frame.b, self._working
        if type == F32 and self.operator == "add" and not is_small([nest.shape[k] for k in axes]):
            type = F64  # which loses no more than NumPy's pairwise sum does
        identity = self._identity(type)

        def step(at: Mapping[int, Value], state: Sequence[Value]) -> Sequence[Value]:
            term = b.coerce(nest.element(self.source, nest.index(at)), self.element)
            term = b.coerce(term, type)
            return [term if state[0] is identity else b.combine(self._how, state[0], term)]

        first = identity if start is None else b.coerce(start, type)
        return b.coerce(nest.loops(axes, at, [first], step)[0], self.element)

    def _identity(self, type: Scalar) -> Value:
        if self.operator in ("add", "mul"):
            return const(self.operator == "mul", type)
        low, high = (-math.inf, math.inf) if type.kind == "f" else _limits(self.element)
        return const(high if self.operator == "minimum" else low, type)

    @property
    def _how(self) -> ops.Accumulation:
        name = self.operator if self.element.kind == "f" else self.operator[:3]
        in_order = self.frame.session.strict_float and self.element.kind == "f" and name == "add"
        return ops.Accumulation(name, rounding=None if in_order else ops.Rounding.LOOSE)


def _limits(type: Scalar) -> tuple[int, int]:
    return (0, 1) if type == BOOL else (np.iinfo(type.dtype).min, np.iinfo(type.dtype).max)


def _axes(frame: Frame, source: Object, axis: Object) -> Sequence[int]:
    rank = len(shape_of(frame.b, source))
    return range(rank) if axis == NONE else as_axes(frame, axis, rank)


def _masked(frame: Frame, a: Object, where: Object, neutral: Object) -> NdArray | LazyArray:
    source = as_array(frame, a)
    if where == NONE:
        return source
    filler = Number(cast(frame, neutral, source.element), weak=False)
    return as_array(frame, call_lazily(frame, Static(np.where), [where, source, filler], {}))


def _arithmetic(
    operator: str,
    frame: Frame,
    a: Object,
    axis: Object = NONE,
    dtype: Object = NONE,
    *,
    keepdims: Object = _NO,
    initial: Object = NONE,
    where: Object = NONE,
) -> Object:
    source = _masked(frame, a, where, literal(operator == "mul"))
    widened = Scalar.of(np.zeros(0, source.element.dtype).sum().dtype)
    element = widened if dtype == NONE else as_dtype(frame, dtype)
    operator = _ON_BOOLS[operator] if element == BOOL else operator
    reduction = _Reduction(frame, source, operator, element, _axes(frame, source, axis))
    return reduction.run(constant_truth(frame, keepdims, "keepdims"), initial)


def _extreme(
    operator: str,
    frame: Frame,
    a: Object,
    axis: Object = NONE,
    *,
    keepdims: Object = _NO,
    initial: Object = NONE,
    where: Object = NONE,
) -> Object:
    if where != NONE and initial == NONE:
        message = f"reduction operation '{operator}' does not have an identity"
        frame.fail(ValueError, f"{message}, so to use a where mask one has to specify 'initial'")
    b, source = frame.b, _masked(frame, a, where, initial)
    axes = _axes(frame, source, axis)
    message = f"zero-size array to reduction operation {operator} which has no identity"
    for each in axes if initial == NONE else ():
        b.check(b.emit(ops.LT, 0, shape_of(b, source)[each]), ValueError, message)
    reduction = _Reduction(frame, source, operator, source.element, axes)
    return reduction.run(constant_truth(frame, keepdims, "keepdims"), initial)


emits(np.sum, np.ndarray.sum, arrays=Arrays.FUSED)(partial(_arithmetic, "add"))
emits(np.prod, np.ndarray.prod, arrays=Arrays.FUSED)(partial(_arithmetic, "mul"))
emits(np.min, np.amin, np.ndarray.min, arrays=Arrays.FUSED)(partial(_extreme, "minimum"))
emits(np.max, np.amax, np.ndarray.max, arrays=Arrays.FUSED)(partial(_extreme, "maximum"))
