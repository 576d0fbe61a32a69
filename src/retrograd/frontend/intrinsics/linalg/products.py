"""`@`, `dot` and their kin.

Most products are sums of lazy arrays, which fuse with their operands, unroll where they are small,
and need no derivative rule. Only float matrices of unknown size go to BLAS.
"""

import ast
import operator
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from retrograd.analysis.aliases import base
from retrograd.frontend.arrays.assignment import assign_output
from retrograd.frontend.arrays.lazy import (
    as_array,
    as_operand,
    elementwise,
    is_array,
    require_shapes,
)
from retrograd.frontend.arrays.loop_nests import ONE, Shape, all_of, shape_of, stored
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import LazyArray, NdArray, Number, Object, literal
from retrograd.frontend.intrinsics.linalg.batches import over_stack
from retrograd.frontend.intrinsics.linalg.helpers import first_items, invoke
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.scalars.arithmetic import OPERATORS, on_elements
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Value
from retrograd.ir.types import BOOL, Layout, Scalar
from retrograd.library.linalg import gemm
from retrograd.library.registry import Arrays, emits
from retrograd.trees.kinds import Static

_Operand: TypeAlias = NdArray | LazyArray
_UNALIGNED = "shapes {} and {} not aligned"


@emits(np.matmul, np.linalg.matmul, arrays=Arrays.FUSED)
def matmul(frame: Frame, x1: Object, x2: Object, /) -> Object:
    a, b = as_array(frame, x1), as_array(frame, x2)
    if not (a.type.rank and b.type.rank):
        frame.fail(ValueError, "matmul: an operand does not have enough dimensions")
    _require_aligned(frame, a, b, -min(b.type.rank, 2), f"matmul: {_UNALIGNED}")
    return _product(frame, a, b)


@emits(operator.imatmul)
def in_place(frame: Frame, a: Object, b: Object, /) -> Object:
    """`a @= b`. Unlike other in-place operators, it does not broadcast its result to fit."""
    result = matmul(frame, a, b)
    found, wanted = shape_of(frame.b, result), shape_of(frame.b, a)
    same = [frame.b.emit(ops.EQ, *pair) for pair in zip(found, wanted, strict=False)]
    fits = all_of(frame.b, same) if len(found) == len(wanted) else FALSE
    message = "a product of shape {} cannot replace an array of shape {}"
    require_shapes(frame, fits, ValueError, message, found, wanted)
    return assign_output(frame, a, result)


@emits(np.dot, np.ndarray.dot, arrays=Arrays.FUSED)
def dot(frame: Frame, a: Object, b: Object) -> Object:
    x, y = as_operand(frame, a), as_operand(frame, b)
    if not (is_array(x) and is_array(y)):
        return _times(frame, as_array(frame, x), as_array(frame, y))
    _require_aligned(frame, x, y, -min(y.type.rank, 2), _UNALIGNED)
    if x.type.rank == 1 or y.type.rank <= 2:
        return _product(frame, x, y)
    rows = _in_memory(frame, x)  # each meets every matrix of the stack
    for _ in range(y.type.rank - 1):
        rows = _expanded(frame, rows, -2)
    return _without(frame, _product(frame, rows, y), -2)


@emits(np.inner, arrays=Arrays.FUSED)
def inner(frame: Frame, a: Object, b: Object, /) -> Object:
    x, y = as_operand(frame, a), as_operand(frame, b)
    if is_array(x) and is_array(y) and y.type.rank > 1:
        _require_aligned(frame, x, y, -1, _UNALIGNED)
        y = _swapped(frame, _in_memory(frame, y))
    return dot(frame, x, y)


@emits(np.vdot)
def vdot(frame: Frame, a: Object, b: Object, /) -> Object:
    return dot(frame, *(call(frame, Static(np.ravel), [as_array(frame, each)]) for each in (a, b)))


def _require_aligned(frame: Frame, a: _Operand, b: _Operand, axis: int, message: str) -> None:
    first, second = shape_of(frame.b, a), shape_of(frame.b, b)
    aligned = frame.b.emit(ops.EQ, first[-1], second[axis])
    require_shapes(frame, aligned, ValueError, message, first, second)


def _product(frame: Frame, a: _Operand, b: _Operand) -> Object:
    """`a @ b`, for operands that are aligned."""
    element = Scalar.of(np.result_type(a.element.dtype, b.element.dtype))
    if a.type.rank > 1 and b.type.rank > 1:
        return _of_matrices(frame, _in_memory(frame, a), _in_memory(frame, b), element)
    if a.type.rank > 1:
        column = _in_memory(frame, b)
        if _has_unknown_order(a):
            return _without(frame, _product(frame, a, _expanded(frame, column, -1)), -1)
        return _summed(frame, a, column, -1, element)
    if b.type.rank > 1:
        row = _in_memory(frame, a)
        if _has_unknown_order(b):
            return _without(frame, _product(frame, _expanded(frame, row, -2), b), -2)
        return _summed(frame, b, _expanded(frame, row, -1), -2, element)
    return _summed(frame, a, b, -1, element)


def _has_unknown_order(matrix: _Operand) -> bool:
    """Whether only the strides can tell which way loops should run, as in a Fortran array."""
    if not isinstance(matrix, NdArray) or any(matrix.type.extents[-2:]):
        return False
    return ops.array_type(base(matrix.value)).layout is Layout.STRIDED


def _of_matrices(frame: Frame, a: NdArray, b: NdArray, element: Scalar) -> Object:
    inner_extent = a.type.extents[-1] or b.type.extents[-2]
    if inner_extent:
        rows, columns = _expanded(frame, a, -2), _expanded(frame, _swapped(frame, b), -3)
        return _summed(frame, rows, columns, -1, element)
    narrow = b.type.extents[-1] and not _has_unknown_order(a)
    if element.kind != "f" or narrow:
        return _summed(frame, _expanded(frame, a, -1), _expanded(frame, b, -3), -2, element)
    x, y = (_converted(frame, each, element) for each in (a, b))
    (*stack, m, k), n = frame.b.shape(x), frame.b.shape(y)[-1]
    multiply = partial(_by_blas, frame)
    if stack and b.type.rank == 2:  # the rows of the whole stack are one matrix
        x = x if ops.array_type(x).layout is Layout.CONTIGUOUS else frame.b.copy(x)
        tall = frame.b.emit(ops.RESHAPE, x, reduce(frame.b.mul, stack, m), k)
        (result,) = multiply(NdArray(tall), NdArray(y))
        return NdArray(frame.b.emit(ops.RESHAPE, result.value, *stack, m, n))
    return over_stack(frame, multiply, (x, y), (2, 2), [(m, n)])[0]


def _by_blas(frame: Frame, a: NdArray, b: NdArray) -> list[NdArray]:
    gram = _swapped(frame, a).value is b.value or _swapped(frame, b).value is a.value
    result = invoke(frame, Static(gemm.product), [a, b, literal(False), literal(gram)])
    assert isinstance(result, NdArray)
    return [result]


@emits(gemm.in_tiles)
def in_tiles(frame: Frame, a: NdArray, b: NdArray, c: NdArray) -> Object:
    has_nan = frame.b.alloc(BOOL, [])
    frame.b.emit_all(ops.MULTIPLY, a.value, b.value, c.value, has_nan)
    return Number(frame.b.load(has_nan, ()))


def _summed(frame: Frame, a: _Operand, b: _Operand, axis: int, element: Scalar) -> Object:
    """The sum of `a * b` along an axis on which they are known to agree."""
    sizes: Shape = (shape_of(frame.b, a)[axis], shape_of(frame.b, b)[axis])
    second = ops.static_extent(sizes[1]) is not None or isinstance(b, LazyArray)
    terms = _times(frame, *(_with_extent(frame, each, axis, sizes[second]) for each in (a, b)))
    return call(frame, Static(np.sum), [terms, literal(axis), Static(element.dtype)])


def _with_extent(frame: Frame, operand: _Operand, axis: int, extent: Value) -> _Operand:
    """One name for equal extents leaves nothing to broadcast."""
    if isinstance(operand, LazyArray):
        return operand
    return NdArray(first_items(frame.b, operand.value, operand.type.rank + axis, extent))


def _times(frame: Frame, a: Object, b: Object) -> Object:
    return elementwise(frame, partial(on_elements, frame, OPERATORS[ast.Mult]), a, b)


def _in_memory(frame: Frame, operand: _Operand) -> NdArray:
    return stored(frame, operand) if isinstance(operand, LazyArray) else operand


def _converted(frame: Frame, array: NdArray, element: Scalar) -> Value:
    result = call(frame, Static(np.asarray), [array, Static(element.dtype)])
    assert isinstance(result, NdArray)
    return result.value


def _expanded(frame: Frame, array: NdArray, axis: int) -> NdArray:
    return NdArray(frame.b.emit(ops.EXPAND, array.value, ONE, attr=array.type.rank + 1 + axis))


def _swapped(frame: Frame, array: NdArray) -> NdArray:
    *stack, row, column = range(array.type.rank)
    return NdArray(frame.b.emit(ops.TRANSPOSE, array.value, attr=(*stack, column, row)))


def _without(frame: Frame, result: Object, axis: int) -> Object:
    """A new array, less an axis of extent 1."""
    assert isinstance(result, NdArray)
    shape = list(frame.b.shape(result.value))
    del shape[axis]
    return NdArray(frame.b.emit(ops.RESHAPE, result.value, *shape))
