"""Runs a function of matrices or vectors over broadcast stacks of them."""

from collections.abc import Callable, Sequence

from retrograd.frontend.arrays.lazy import broadcasts_to, require_shapes
from retrograd.frontend.arrays.loop_nests import ONE, Index, LoopNest, Shape, all_of
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import NdArray, Object, ir_values, python_constant, tuple_of
from retrograd.frontend.intrinsics.linalg.helpers import extents, invoke
from retrograd.frontend.objects.iterators import unpack
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Value
from retrograd.ir.types import Array
from retrograd.library.linalg import tools
from retrograd.library.registry import emits


@emits(tools.stacked)
def stacked(
    frame: Frame, function: Object, arrays: Object, ranks: Object, shapes: Object
) -> Object:
    results = over_stack(
        frame,
        lambda *cores: unpack(frame, invoke(frame, function, cores)),
        ir_values(arrays),
        [python_constant(rank) for rank in unpack(frame, ranks)],
        [extents(frame, shape) for shape in unpack(frame, shapes)],
    )
    return tuple_of(results)


def over_stack(
    frame: Frame,
    function: Callable[..., Sequence[Object]],
    arrays: Sequence[Value],
    ranks: Sequence[int],
    shapes: Sequence[Shape],
) -> list[Object]:
    """The results have the dtype of the first array."""
    b = frame.b
    stacks = [b.shape(array)[:-rank] for array, rank in zip(arrays, ranks, strict=True)]
    if not any(stacks):
        pairs = zip(function(*map(NdArray, arrays)), shapes, strict=True)
        return [_with_shape(b, result, shape) for result, shape in pairs]
    whole = _common_stack(frame, arrays, stacks)
    outputs = [b.alloc(ops.array_type(arrays[0]).element, (*whole, *shape)) for shape in shapes]

    def core(array: Value, stack: Shape, index: Index) -> Value:
        for axis, extent in enumerate(stack, len(whole) - len(stack)):
            position = index[axis]
            if extent is not whole[axis]:
                position = b.emit(ops.SELECT, b.emit(ops.EQ, extent, 1), 0, position)
            array = b.emit(ops.PICK, array, position, attr=0)
        return array

    def fill(index: Index) -> None:
        cores = (NdArray(core(*pair, index)) for pair in zip(arrays, stacks, strict=True))
        for output, result, shape in zip(outputs, function(*cores), shapes, strict=True):
            target, (value,) = core(output, whole, index), ir_values(result)
            if shape:
                b.for_each(shape, lambda at: b.store(target, b.load(value, at), at))  # noqa: B023
            else:
                b.store(target, value, ())

    LoopNest(frame, whole).each(fill)
    return [NdArray(output) for output in outputs]


def _with_shape(b: Builder, result: Object, shape: Shape) -> Object:
    """An opaque's result, with the static extents that its type had left open."""
    if not isinstance(result, NdArray):
        return result
    type = Array(result.element, tuple(map(ops.static_extent, shape)), result.type.layout)
    array = b.coerce(result.value, type)
    if len(shape) == 2 and shape[1] is ONE and type.extents[0] is None:  # a vector keeps its length
        array = b.emit(ops.SLICE, array, 0, shape[0], 1, attr=0)
    return NdArray(array)


def _common_stack(frame: Frame, arrays: Sequence[Value], stacks: Sequence[Shape]) -> Shape:
    longest = max(stacks, key=len)
    b, whole, fits = frame.b, [*longest], []
    for stack in stacks:
        for axis, n in enumerate(stack, len(whole) - len(stack)):
            if (m := whole[axis]) is not n and n is not ONE:
                single = b.emit(ops.EQ, m, 1)
                fits.append(b.emit(ops.OR, single, broadcasts_to(frame, n, m)))
                whole[axis] = n if isinstance(n, Const) else b.emit(ops.SELECT, single, n, m)
    message = "operands could not be broadcast together with shapes" + " {}" * len(arrays)
    require_shapes(frame, all_of(b, fits), ValueError, message, *map(b.shape, arrays))
    return tuple(whole)
