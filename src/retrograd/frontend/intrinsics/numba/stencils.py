"""`numba.stencil`: a kernel that indexes relative to each element of its first argument."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from retrograd.frontend.arrays.assignment import assign_all
from retrograd.frontend.arrays.creation import element_value
from retrograd.frontend.core.conversions import as_index, as_number
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import get_item
from retrograd.frontend.core.values import (
    Compound,
    NdArray,
    Number,
    Object,
    has_sort,
    is_sequence,
    literal,
    tuple_of,
)
from retrograd.frontend.python.calls import bind_function
from retrograd.frontend.source.numba_objects import Declarations
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Value
from retrograd.ir.types import I64
from retrograd.trees.kinds import NONE
from retrograd.trees.sorts import SliceSort, Sort


@dataclass(frozen=True)
class _Relative(Sort):
    """An array, its first item, seen from the position that the others give."""

    offsets: list[list[int | None]] = field(compare=False)  # those read; None if not a constant


@get_item.register(_Relative)
def _neighbour(frame: Frame, around: Compound, key: Object) -> Object:
    assert isinstance(around.sort, _Relative)
    array, *position = around.items
    keys = key.items if is_sequence(key) else (key,)
    if len(keys) != len(position):
        raise frame.refusal("a stencil needs an index for each axis", "check the array's rank")

    def moved(key: Object, start: Object) -> Object:
        if has_sort(key, SliceSort):
            return key.rebuild([*(moved(end, start) for end in key.items[:2]), key.items[2]])
        return Number(frame.b.add(as_index(frame, key), as_index(frame, start)))

    given = (getattr(each, "value", None) for each in keys)
    around.sort.offsets.append([int(k.value) if isinstance(k, Const) else None for k in given])
    return get_item(frame, array, tuple_of(map(moved, keys, position)))


def apply_stencil(frame: Frame, stencil: Any, args: Sequence[Object], out: Object = NONE) -> Object:
    """Elements whose neighbours are not all inside the array are `cval`, or stay as in `out`."""
    b, options, offsets = frame.b, stencil.options, list[list[int | None]]()
    closure, values = bind_function(frame, stencil.kernel_ir.func_id.func, [*args], {})
    closure = replace(closure, numba=Declarations())
    if not isinstance(values[0], NdArray):
        raise frame.refusal("a stencil's first argument must be an array", "pass an array")
    shape, absolute = b.shape(values[0].value), options.get("standard_indexing", ())

    def kernel(*position: Value) -> Number:
        given = [
            Compound(_Relative(offsets), (value, *map(Number, position)))
            if isinstance(value, NdArray) and parameter.name not in absolute
            else value
            for value, parameter in zip(values, closure.scope.parameters, strict=True)
        ]
        return as_number(frame, frame.functions.inline(frame, closure, given, in_library=False))

    with b.inside(b.block([I64] * len(shape), conditional=True)) as sample:
        element = kernel(*sample.params).type
    reach = stencil.neighborhood or [[row[axis] for row in offsets] for axis in range(len(shape))]
    if any(None in axis for axis in reach):
        raise frame.refusal("this stencil's reach is not constant", "give it a `neighborhood`")
    result = out if isinstance(out, NdArray) else NdArray(b.alloc(element, shape, zeroed=True))
    if "cval" in options:
        assign_all(frame, result, literal(options["cval"]))
    lows, highs = [-min(0, *axis) for axis in reach], [max(0, *axis) for axis in reach]

    def store(index: tuple[Value, ...]) -> None:
        position = list(map(b.add, index, lows))
        value = element_value(frame, result, kernel(*position))
        for axis, k in enumerate(position):
            b.emit_all(ops.CHECK_INDEX, k, b.dim(result.value, axis), attr=axis)
        b.store(result.value, value, position)

    b.for_each([b.sub(n, lo + hi) for n, lo, hi in zip(shape, lows, highs, strict=True)], store)
    return result
