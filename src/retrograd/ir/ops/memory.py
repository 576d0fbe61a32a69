"""Ops that make, view, read and write memory.

Indices are i64 and already known to be in range: `check_index` and `wrap` come first. In the
interpreter an array is an ndarray (with lanes as a last axis), a record is a list, and a null
reference is None.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrograd.ir.nodes import Const, Effect, Op, OpCode, Value, const
from retrograd.ir.ops.registry import (
    BY_NAME,
    array_type,
    register,
    require,
    require_indices,
    require_types,
)
from retrograd.ir.ops.scalar import Rounding
from retrograd.ir.types import (
    BOOL,
    I64,
    LARGEST_STATIC_EXTENT,
    Array,
    Layout,
    Opaque,
    Record,
    Scalar,
    Type,
)


@dataclass(frozen=True, slots=True)
class Allocation:
    """The attr of `alloc`. References inside new memory start as null, zeroed or not."""

    type: Array | Record
    zeroed: bool = False
    space: str = ""  # "shared" or "private", in a cooperative kernel; see Note [Device form]
    local_to: tuple[int, ...] = ()  # the loops, by identity, in which no other trip can reach it
    extends: bool = False  # it becomes a longer copy of a tape, and then stands for that tape
    fixed: bool = False  # a tape whose depth has a bound, and which belongs on the stack


@dataclass(frozen=True, slots=True)
class Accumulation:
    """The attr of `accumulate`: element = operator(element, value)."""

    operator: str = "add"  # or "mul", "min", "max", "minimum", "maximum"
    atomic: bool = False
    rounding: Rounding | None = Rounding.LOOSE  # None: the terms must arrive in order


def static_extent(extent: Value) -> int | None:
    """What an array's type records of this extent."""
    if isinstance(extent, Const) and 0 <= extent.value <= LARGEST_STATIC_EXTENT:
        return int(extent.value)
    return None


def element_type(memory: Value, indices: tuple[Value, ...]) -> Type:
    if isinstance(memory.type, Record):
        (field,) = indices
        if not isinstance(field, Const):
            raise TypeError("a field's index must be a constant")
        return memory.type.fields[int(field.value)]
    array = array_type(memory)
    require_indices(indices, array.rank)
    return array.element


def indices(access: Op) -> tuple[Value, ...]:
    """The indices of a load, a store or an accumulation."""
    return access.args[1 if access.code is LOAD else 2 :]


def _lane_axis(type: Type) -> tuple[int, ...]:
    return (type.lanes,) if isinstance(type, Scalar) and type.lanes > 1 else ()


def _new_memory(type: Type, shape: tuple[int, ...], zeroed: bool) -> Any:
    if not isinstance(type, Scalar):
        return np.full(shape, None, dtype=object)
    poison = np.nan if type.kind == "f" and not zeroed else 0
    return np.full(shape + _lane_axis(type), poison, dtype=type.dtype)


def _alloc_type(args: tuple[Value, ...], attr: Allocation) -> tuple[Type, ...]:
    require_indices(args, attr.type.rank if isinstance(attr.type, Array) else 0)
    return (attr.type,)


def _alloc(op: Op, *extents: int) -> Any:
    type, zeroed = op.attr.type, op.attr.zeroed
    if isinstance(type, Record):
        return [_new_memory(field, (), zeroed)[()] for field in type.fields]
    return _new_memory(type.element, extents, zeroed)


def _write_type(args: tuple[Value, ...], attr: Any) -> tuple[Type, ...]:
    require_types(args[1:2], (element_type(args[0], args[2:]),))
    return ()


def _load(op: Op, memory: Any, *indices: int) -> Any:
    if isinstance(memory, list):
        return memory[indices[0]]
    if min(indices, default=0) < 0:
        raise AssertionError(f"a negative index reached {op}")
    return memory[indices] if memory.ndim == len(indices) else memory[indices].copy()


def _store(op: Op, memory: Any, value: Any, *indices: int) -> None:
    _load(op, memory, *indices)
    memory[indices[0] if isinstance(memory, list) else indices] = value


def _accumulate(op: Op, memory: Any, value: Any, *indices: int) -> None:
    combine = BY_NAME[op.attr.operator].evaluate
    assert combine is not None
    _store(op, memory, np.asarray(combine(op, _load(op, memory, *indices), value))[()], *indices)


# alloc(*extents): new memory. Extents are not negative.
ALLOC = register(OpCode("alloc", Effect.ALLOCATE, _alloc_type, _alloc))
# load(memory, *indices)
LOAD = register(
    OpCode("load", Effect.READ, lambda args, _: (element_type(args[0], args[1:]),), _load)
)
# store(memory, value, *indices)
STORE = register(OpCode("store", Effect.WRITE, _write_type, _store))
# accumulate(memory, value, *indices)
ACCUMULATE = register(OpCode("accumulate", Effect.WRITE, _write_type, _accumulate))


def _dim_type(args: tuple[Value, ...], axis: int) -> tuple[Type, ...]:
    require(len(args) == 1 and 0 <= axis < array_type(args[0]).rank, "no such axis")
    return (I64,)


def _stride(op: Op, array: Any) -> int:
    return 0 if array is None else int(array.strides[op.attr] // array.itemsize)


def _overlaps_type(args: tuple[Value, ...], attr: None) -> tuple[Type, ...]:
    require(len([array_type(arg) for arg in args]) == 2, "wrong number of operands")
    return (BOOL,)


# dim(array; axis): its extent; 0 for a null array.
DIM = register(
    OpCode("dim", Effect.NONE, _dim_type, lambda op, a: 0 if a is None else a.shape[op.attr])
)
# stride(array; axis): the step between neighbours, in elements.
STRIDE = register(OpCode("stride", Effect.NONE, _dim_type, _stride))
# overlaps(a, b): whether the address ranges of two arrays meet.
OVERLAPS = register(
    OpCode("overlaps", Effect.NONE, _overlaps_type, lambda op, a, b: np.may_share_memory(a, b))
)


def _view_op(name: str, infer: Callable[..., Type], evaluate: Callable[..., Any]) -> OpCode:
    """A view shares the memory of args[0]. One that is out of range is harmless until used."""

    def run(op: Op, array: Any, *operands: int) -> Any:
        try:
            return None if array is None else evaluate(op, array, *operands)
        except (IndexError, ValueError):
            return None

    return register(OpCode(name, Effect.NONE, lambda args, attr: (infer(attr, *args),), run))


def _replace_axis(array: Array, axis: int, *extents: int | None) -> tuple[int | None, ...]:
    return (*array.extents[:axis], *extents, *array.extents[axis + 1 :])


def _pick_type(axis: int, source: Value, index: Value) -> Type:
    array = array_type(source)
    require_indices((index,), 1)
    layout = array.layout if axis == 0 else max(array.layout, Layout.ROWS)
    if axis == array.rank - 1:
        layout = Layout.STRIDED
    return Array(array.element, _replace_axis(array, axis), layout)


def _slice_type(axis: int, source: Value, start: Value, count: Value, step: Value) -> Type:
    array = array_type(source)
    require_indices((start, count, step), 3)
    unit = isinstance(step, Const) and step.value == 1
    layout = array.layout if unit and axis == 0 else max(array.layout, Layout.ROWS)
    if axis == array.rank - 1 and not unit:
        layout = Layout.STRIDED
    return Array(array.element, _replace_axis(array, axis, static_extent(count)), layout)


def _slice(op: Op, array: Any, start: int, count: int, step: int) -> Any:
    before = (slice(None),) * op.attr
    return array[(*before, slice(start, None, step))][(*before, slice(count))]


def _transpose_type(order: tuple[int, ...], source: Value) -> Type:
    array = array_type(source)
    require(sorted(order) == list(range(array.rank)), "not a permutation")
    rows = order[-1:] == (array.rank - 1,)
    layout = max(array.layout, Layout.ROWS) if rows else Layout.STRIDED
    return Array(array.element, tuple(array.extents[axis] for axis in order), layout)


def _expand_type(axis: int, source: Value, count: Value) -> Type:
    array = array_type(source)
    extents = (*array.extents[:axis], static_extent(count), *array.extents[axis:])
    layout = Layout.STRIDED if axis == array.rank else max(array.layout, Layout.ROWS)
    return Array(array.element, extents, layout)


def _expand(op: Op, array: Any, count: int) -> Any:
    shape, strides = list(array.shape), list(array.strides)
    shape.insert(op.attr, count)
    strides.insert(op.attr, 0)
    return np.lib.stride_tricks.as_strided(array, shape, strides)


def _reshape_type(attr: None, source: Value, *extents: Value) -> Type:
    array = array_type(source)
    require(array.layout is Layout.CONTIGUOUS, "only a contiguous array can be reshaped")
    return Array(array.element, tuple(map(static_extent, extents)))


def _lane_type(attr: None, source: Value, lane: Value) -> Type:
    array = array_type(source)
    require_indices((lane,), 1)
    if not isinstance(array.element, Scalar) or array.element.lanes == 1:
        raise TypeError(f"{array} has no lanes")
    return Array(array.element.with_lanes(1), array.extents, Layout.STRIDED)


def _window_type(lanes: int, source: Value, *indices: Value) -> Type:
    array = array_type(source)
    require_indices(indices, array.rank)
    if not isinstance(array.element, Scalar) or array.layout is Layout.STRIDED:
        raise TypeError(f"{array} has no runs of scalars")
    return Array(array.element.with_lanes(lanes), ())


def _window(op: Op, array: Any, *indices: int) -> Any:
    return array[indices[:-1]][indices[-1] : indices[-1] + op.attr]


def _cast_type(to: Type, source: Value) -> Type:
    if isinstance(to, Array):
        array = array_type(source)
        require((array.element, array.rank) == (to.element, to.rank), "another element or rank")
    else:
        require({type(to), type(source.type)} == {Record, Opaque}, "a record casts only to opaque")
    return to


# pick(array, index; axis): drop an axis.
PICK = _view_op("pick", _pick_type, lambda op, a, i: a[(slice(None),) * op.attr + (i, ...)])
# slice(array, start, count, step; axis)
SLICE = _view_op("slice", _slice_type, _slice)
# transpose(array; order)
TRANSPOSE = _view_op(
    "transpose", _transpose_type, lambda op, a: a.transpose(*op.attr, *range(len(op.attr), a.ndim))
)
# expand(array, count; axis): insert an axis of stride zero.
EXPAND = _view_op("expand", _expand_type, _expand)
# reshape(array, *extents)
RESHAPE = _view_op(
    "reshape",
    _reshape_type,
    lambda op, a, *extents: a.reshape(extents + _lane_axis(array_type(op.result).element)),
)
# lane(array, index): one lane of every element.
LANE = _view_op("lane", _lane_type, lambda op, a, lane: a[..., lane])
# window(array, *indices; lanes): so many neighbours on the last axis, as one 0-d vector.
WINDOW = _view_op("window", _window_type, _window)
# cast(reference; type): the same reference under a type that is also true of it.
CAST = _view_op("cast", _cast_type, lambda op, reference: reference)

ACCESSES = frozenset({LOAD, STORE, ACCUMULATE})
VIEWS = frozenset({PICK, SLICE, TRANSPOSE, EXPAND, RESHAPE, LANE, WINDOW, CAST})


def stated_extent(array: Value, axis: int) -> Value | tuple[Value, int] | None:
    """The value, or the axis of another array, that an extent is defined to equal."""
    if (static := array_type(array).extents[axis]) is not None:
        return const(static)
    if (op := array.op) is None or (op.code is not ALLOC and op.code not in VIEWS):
        return None
    if op.code in (ALLOC, RESHAPE):
        return op.args[axis + (op.code is RESHAPE)]
    if op.code in (SLICE, EXPAND) and axis == op.attr:
        return op.args[2 if op.code is SLICE else 1]
    if op.code is EXPAND:
        axis -= axis > op.attr
    elif op.code is PICK:
        axis += axis >= op.attr
    elif op.code is TRANSPOSE:
        axis = op.attr[axis]
    return op.args[0], axis
