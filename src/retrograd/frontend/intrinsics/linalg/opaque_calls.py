"""Makes an `opaque` op of a library function and its rules. See Note [Opaque calls]."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    NdArray,
    Number,
    Object,
    assemble,
    has_sort,
    ir_values,
    kind_of,
    literal,
    python_constant,
    tuple_of,
)
from retrograd.frontend.intrinsics.linalg.helpers import invoke
from retrograd.frontend.objects.iterators import unpack
from retrograd.ir import ops
from retrograd.ir.types import BOOL, Array, Layout, holds_floats
from retrograd.library.linalg import tools
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, CompoundKind, Kind, NumberKind, ir_types
from retrograd.trees.sorts import TUPLE, Sort
from retrograd.trees.walk import fold, nodes, rebuilt

_NOTHING = literal(0)


@dataclass(frozen=True)
class _Elements(Sort):
    """The sort of a small matrix or vector that has been taken apart, in C order."""

    shape: tuple[int, ...]


@emits(tools.opaque)
def opaque(
    frame: Frame,
    function: Object,
    args: Object,
    varied: Object = _NOTHING,
    jvp: Object = NONE,
    vjp: Object = NONE,
    values: Object = _NOTHING,
) -> Object:
    given = unpack(frame, args)
    small = bool(python_constant(values)) and _is_small(given[0])
    operands = [_taken_apart(frame, each) if small else _general(frame, each) for each in given]
    kinds = [kind_of(operand) for operand in operands]
    name, result = frame.functions.function_for(frame, *_wrapped(frame, function, kinds))
    assert isinstance(result, CompoundKind)

    inputs = kinds[: python_constant(varied)]
    count = len(ir_types(_bundle(inputs)))
    outputs = [kind for kind in result.items if any(map(holds_floats, ir_types(kind)))]
    flags = _bundle([NumberKind(BOOL, True)] * count)
    known = _bundle(kinds), result
    rules = [
        frame.functions.promise(
            frame, *_wrapped(frame, rule, [*known, _bundle(derivatives), flags])
        )
        for rule, derivatives in ((jvp, inputs), (vjp, outputs))
        if rule != NONE
    ]
    spectrum = len(ir_types(result.items[0])) if python_constant(values) else 0
    forward, reverse = rules or ("", "")
    attr = ops.Rules(
        name, tuple(ir_types(result)), (*range(count),), forward, reverse, spectrum=spectrum
    )
    results = frame.b.emit_all(ops.OPAQUE_CALL, *ir_values(tuple_of(operands)), attr=attr)
    return _put_together(frame, assemble(result, iter(results)))


@emits(tools.unpacked)
def unpacked(frame: Frame, function: Object, *args: Object) -> Object:
    results = invoke(frame, function, [_put_together(frame, arg) for arg in args])
    return (
        _taken_apart(frame, results)
        if any(has_sort(part, _Elements) for part in nodes(tuple_of(args)))
        else results
    )


def _bundle(kinds: Sequence[Kind]) -> CompoundKind:
    return CompoundKind(TUPLE, tuple(kinds))


def _wrapped(
    frame: Frame, function: Object, kinds: Sequence[Kind]
) -> tuple[Closure, tuple[Kind, ...]]:
    body = tools.through_scalars
    assert isinstance(body, FunctionType)
    return frame.closure_of(body), (kind_of(function), _bundle(kinds))


def _is_small(matrix: Object) -> bool:
    """Whether it is static and square, so that all of its factors are static too."""
    assert isinstance(matrix, NdArray)
    rows, columns = matrix.type.extents
    return rows == columns and bool(rows)


def _general(frame: Frame, value: Object) -> Object:
    """Under one type for every layout, so that rules which call each other soon repeat."""
    if not isinstance(value, NdArray):
        return Number(value.value) if isinstance(value, Number) else value
    type = Array(value.element, (None,) * value.type.rank, Layout.STRIDED)
    return NdArray(frame.b.coerce(value.value, type))


def _taken_apart(frame: Frame, value: Object) -> Object:
    def elements(leaf: Object) -> Object:
        if not isinstance(leaf, NdArray) or None in leaf.type.extents:
            return leaf
        shape = tuple(extent or 0 for extent in leaf.type.extents)
        loads = (frame.b.load(leaf.value, index) for index in np.ndindex(shape))
        return Compound(_Elements(shape), tuple(Number(load, weak=False) for load in loads))

    return fold(value, elements, rebuilt)


def _put_together(frame: Frame, value: Object) -> Object:
    def node(part: Compound, items: list[Object]) -> Object:
        if not isinstance(part.sort, _Elements):
            return part.rebuild(items)
        elements = ir_values(part)
        array = frame.b.alloc(elements[0].type, part.sort.shape)
        for index, element in zip(np.ndindex(part.sort.shape), elements, strict=True):
            frame.b.store(array, element, index)
        return NdArray(array)

    return fold(value, lambda leaf: leaf, node)
