"""Makes a `builtin` op of a library function and its rules. See Note [Builtins]."""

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

_NOTHING = literal(0)


@dataclass(frozen=True, slots=True)
class _Elements:
    """The tag of a small matrix or vector that has been taken apart, in C order."""

    shape: tuple[int, ...]


@emits(tools.builtin)
def builtin(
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
    attr = ops.Builtin(name, tuple(ir_types(result)), count, forward, reverse, spectrum)
    results = frame.b.emit_all(ops.BUILTIN, *ir_values(tuple_of(operands)), attr=attr)
    return _put_together(frame, assemble(result, iter(results)))


@emits(tools.unpacked)
def unpacked(frame: Frame, function: Object, *args: Object) -> Object:
    results = invoke(frame, function, [_put_together(frame, arg) for arg in args])
    return _taken_apart(frame, results) if any(map(_is_apart, args)) else results


def _bundle(kinds: Sequence[Kind]) -> CompoundKind:
    return CompoundKind(tuple, tuple(kinds))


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


def _is_apart(value: Object) -> bool:
    if not isinstance(value, Compound):
        return False
    return isinstance(value.tag, _Elements) or any(map(_is_apart, value.items))


def _taken_apart(frame: Frame, value: Object) -> Object:
    if isinstance(value, Compound):
        return Compound(value.tag, tuple(_taken_apart(frame, item) for item in value.items))
    if not isinstance(value, NdArray) or None in value.type.extents:
        return value
    shape = tuple(extent or 0 for extent in value.type.extents)
    loads = (frame.b.load(value.value, index) for index in np.ndindex(shape))
    return Compound(_Elements(shape), tuple(Number(load, weak=False) for load in loads))


def _put_together(frame: Frame, value: Object) -> Object:
    if not isinstance(value, Compound):
        return value
    if not isinstance(value.tag, _Elements):
        return Compound(value.tag, tuple(_put_together(frame, item) for item in value.items))
    elements = ir_values(value)
    array = frame.b.alloc(elements[0].type, value.tag.shape)
    for index, element in zip(np.ndindex(value.tag.shape), elements, strict=True):
        frame.b.store(array, element, index)
    return NdArray(array)
