"""Ops that work across the lanes of a vector. Only loops that run in lockstep hold them."""

from itertools import compress
from typing import Any

import numpy as np

from retrograd.ir.nodes import Effect, Op, OpCode, Value
from retrograd.ir.ops.registry import BY_NAME, array_type, register, require, require_types
from retrograd.ir.types import BOOL, I64, Scalar, Type, element_of

IN_LOCKSTEP = "several iterations share each vector"  # among the reasons of such a loop


def _lane_of(args: tuple[Value, ...], attr: Any) -> tuple[Type, ...]:
    (vector,) = args
    if not isinstance(vector.type, Scalar) or vector.type.lanes == 1:
        raise TypeError(f"{vector.type} has no lanes")
    return (vector.type.with_lanes(1),)


def _pack_type(args: tuple[Value, ...], attr: None) -> tuple[Type, ...]:
    first = args[0].type
    if not isinstance(first, Scalar):
        raise TypeError(f"a lane cannot be {first}")
    require(len(args) > 1, "wrong number of operands")
    require_types(args, (first.with_lanes(1),) * len(args))
    return (first.with_lanes(len(args)),)


# pack(*scalars): a vector of them.
PACK = register(OpCode("pack", Effect.NONE, _pack_type, lambda op, *lanes: np.array(lanes)))
# extract(vector; lane)
EXTRACT = register(OpCode("extract", Effect.NONE, _lane_of, lambda op, vector: vector[op.attr]))
# total(vector): the sum of its lanes, in any order. Of truth values, whether any holds.
TOTAL = register(OpCode("total", Effect.NONE, _lane_of, lambda op, vector: vector.sum()))


def _gather_type(args: tuple[Value, ...], attr: Any) -> tuple[Type, ...]:
    array, indices = array_type(args[0]), args[1:]
    lanes = max((getattr(index.type, "lanes", 1) for index in indices), default=1)
    types, varying = {index.type for index in indices}, I64.with_lanes(lanes)
    require(len(indices) == array.rank and types - {I64} == {varying}, "expected varying indices")
    if not isinstance(array.element, Scalar) or array.element.lanes not in (1, lanes):
        raise TypeError(f"{array} has no element for each of {lanes} lanes")
    return (array.element.with_lanes(lanes),)


def _scatter_type(args: tuple[Value, ...], attr: Any) -> tuple[Type, ...]:
    (type,) = _gather_type((args[0], *args[3:]), None)
    require_types(args[1:3], (type, BOOL.with_lanes(element_of(type).lanes)))
    return ()


def _places(memory: Any, indices: Any) -> list[tuple[int, ...]]:
    lanes = enumerate(zip(*np.broadcast_arrays(*indices), strict=True))
    return [(*place, lane)[: memory.ndim] for lane, place in lanes]


def _gather(op: Op, memory: Any, *indices: Any) -> Any:
    places = np.transpose(_places(memory, indices))
    return memory.flat[np.ravel_multi_index(places, memory.shape, "clip" if op.attr else "raise")]


def _scatter(op: Op, memory: Any, values: Any, mask: Any, *indices: Any) -> None:
    combine = op.attr and BY_NAME[op.attr.operator].evaluate
    for place, value in compress(zip(_places(memory, indices), values, strict=True), mask):
        memory[place] = combine(op, memory[place], value) if combine else value


# Some of the indices have lanes. If the array's elements have too, each lane touches its own.
# gather(array, *indices; masked): if masked, all lanes but one may be out of range, and what those
# give is unspecified.
GATHER = register(OpCode("gather", Effect.READ, _gather_type, _gather))
# scatter(array, values, mask, *indices; Accumulation or None): store or accumulate, lane by lane.
SCATTER = register(OpCode("scatter", Effect.WRITE, _scatter_type, _scatter))
