"""The smaller intrinsics of `library.linalg.tools`, where each is described."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from retrograd.frontend.arrays.creation import as_axes
from retrograd.frontend.arrays.lazy import as_array
from retrograd.frontend.arrays.loop_nests import LoopNest, is_small
from retrograd.frontend.core.conversions import as_dtype, as_index, as_number, cast
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    NdArray,
    Number,
    Object,
    ir_values,
    literal,
    tuple_of,
)
from retrograd.frontend.objects.closures import freeze
from retrograd.frontend.objects.iterators import unpack
from retrograd.frontend.python.calls import call
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Value
from retrograd.ir.types import F32, F64, Array
from retrograd.library import primitives
from retrograd.library.linalg import tools
from retrograd.library.registry import emits
from retrograd.runtime.blas import ROUTINES
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import TupleSort


@contextmanager
def unchecked(frame: Frame) -> Iterator[None]:
    """For library code whose shapes have been checked, so that its indices need not be."""
    before, frame.session.trusting = frame.session.trusting, True
    try:
        yield
    finally:
        frame.session.trusting = before


def invoke(frame: Frame, function: Object, args: Sequence[Object]) -> Object:
    """Translate one of the library's functions or closures in place."""
    with unchecked(frame):
        if isinstance(function, Static):
            return call(frame, function, [*args])
        frozen = freeze(frame, function)
        assert isinstance(frozen, Compound) and isinstance(frozen.sort, Closure)
        if frozen.sort.scope.node.args.vararg:
            args = [tuple_of(args)]
        return frame.functions.inline(frame, frozen.sort, [*frozen.items, *args], in_library=True)


def first_items(b: Builder, array: Value, axis: int, count: Value) -> Value:
    """A view whose extent is `count` itself, for an array known to be that long."""
    return (
        array if b.dim(array, axis) is count else b.emit(ops.SLICE, array, 0, count, 1, attr=axis)
    )


def extents(frame: Frame, shape: Object) -> tuple[Value, ...]:
    return tuple(as_index(frame, extent) for extent in unpack(frame, shape))


@emits(tools.routine)
def routine(frame: Frame, name: Static, *operands: Object) -> Object:
    args = [value for operand in operands for value in ir_values(operand)]
    elements = {arg.type.element for arg in args if isinstance(arg.type, Array)}
    frame.b.emit_all(
        ops.FOREIGN, *args, attr=ROUTINES[("d" if F64 in elements else "s") + name.object]
    )
    return NONE


@emits(tools.stride)
def stride(frame: Frame, array: NdArray, axis: Object) -> Object:
    (position,) = as_axes(frame, axis, array.type.rank)
    return Number(frame.b.emit(ops.STRIDE, array.value, attr=position))


@emits(tools.thread_count)
def thread_count(frame: Frame) -> Object:
    return Number(frame.b.emit(ops.THREAD_COUNT))


@emits(tools.has_blas)
def has_blas(frame: Frame) -> Object:
    return Number(frame.b.emit(ops.HAS_BLAS))


@emits(tools.in_parallel)
def in_parallel(frame: Frame, count: Number, function: Object) -> Object:
    def trip(number: Value) -> None:
        invoke(frame, function, [Number(number)])

    frame.b.for_loop(count.value, (), trip, TRUE)
    return NONE


@emits(tools.tabulate)
def tabulate(frame: Frame, shape: Object, dtype: Object, function: Object) -> Object:
    b, element, sizes = frame.b, as_dtype(frame, dtype), extents(frame, shape)
    array = b.alloc(element, sizes)

    def fill(index: tuple[Value, ...]) -> None:
        value = as_number(frame, invoke(frame, function, [*map(Number, index)])).value
        b.store(array, b.coerce(value, element), index)

    if is_small(sizes):
        LoopNest(frame, sizes).each(fill)
    else:  # too little beside the factorisations to be worth compiling for threads
        b.for_each(sizes, fill)
    return NdArray(array)


@emits(tools.each)
def each(frame: Frame, *bounds: Number) -> Object:
    known = [n for bound in bounds if (n := ops.static_extent(bound.value)) is not None]
    if len(known) < len(bounds):
        return call(frame, Static(range), [*bounds])
    return tuple_of(map(literal, range(*known)))


@emits(primitives.is_static)
def is_static(frame: Frame, *sizes: Number) -> Object:
    return literal(all(ops.static_extent(size.value) is not None for size in sizes))


@emits(tools.leading)
def leading(frame: Frame, array: NdArray, axis: Object, count: Number) -> Object:
    (position,) = as_axes(frame, axis, array.type.rank)
    return NdArray(first_items(frame.b, array.value, position, count.value))


@emits(tools.block)
def block(frame: Frame, matrix: NdArray, *bounds: Number) -> Object:
    b, view = frame.b, matrix.value
    for axis in range(2):
        start, stop = (bound.value for bound in bounds[2 * axis : 2 * axis + 2])
        view = b.emit(ops.SLICE, view, start, b.sub(stop, start), 1, attr=axis)
    return NdArray(view)


@emits(tools.moved_last)
def moved_last(frame: Frame, array: NdArray, axes: Object) -> Object:
    last = as_axes(frame, axes, array.type.rank)
    order = [*(axis for axis in range(array.type.rank) if axis not in last), *last]
    if order == sorted(order):
        return array
    return NdArray(frame.b.emit(ops.TRANSPOSE, array.value, attr=tuple(order)))


@emits(tools.named)
def named(frame: Frame, cls: Static, items: Compound) -> Object:
    return Compound(TupleSort(cls.object), items.items)


@emits(tools.minor)
def minor(frame: Frame, first: Number, *others: Object) -> Object:
    a, b, c, d = (cast(frame, number, first.type) for number in (first, *others))
    return Number(frame.b.sub(frame.b.mul(a, d), frame.b.mul(b, c)), weak=False)


@emits(primitives.absorb)
def absorb(frame: Frame, x: Number, y: Number) -> Object:
    return Number(frame.b.emit(ops.ABSORB, x.value, y.value), weak=False)


@emits(tools.floating)
def floating(frame: Frame, *operands: Object) -> Object:
    arrays = [as_array(frame, operand) for operand in operands]
    dtype = (F32 if all(array.element == F32 for array in arrays) else F64).dtype
    return tuple_of(call(frame, Static(np.asarray), [array, Static(dtype)]) for array in arrays)
