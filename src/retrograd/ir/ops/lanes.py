"""Ops that work across the lanes of a vector. Only loops that run in lockstep hold them."""

from typing import Any

import numpy as np

from retrograd.ir.nodes import Effect, OpCode, Value
from retrograd.ir.ops.registry import register, require, require_types
from retrograd.ir.types import Scalar, Type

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
