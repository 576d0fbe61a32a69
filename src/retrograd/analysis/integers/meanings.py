"""What each op on integers and truth values means to the prover: a formula, and its bounds.

The formula is exact, over unbounded integers. `symbols` narrows it where it may not fit its type.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

from retrograd import prover
from retrograd.ir import ops
from retrograd.ir.nodes import OpCode
from retrograd.ir.types import BOOL, Scalar

Interval: TypeAlias = tuple[int, int]
Meaning: TypeAlias = tuple[Callable[..., Any], Interval]

_COMPARISONS = {ops.LT: operator.lt, ops.LE: operator.le, ops.EQ: operator.eq, ops.NE: operator.ne}
_BITWISE = {ops.AND: operator.and_, ops.OR: operator.or_, ops.XOR: operator.xor}
_CONNECTIVES: dict[OpCode, Callable[..., Any]] = {
    ops.AND: operator.and_,
    ops.OR: operator.or_,
    ops.NOT: operator.invert,
    ops.XOR: operator.ne,
    ops.SELECT: prover.select,
}


@cache
def type_bounds(type: Scalar) -> Interval:
    if type.kind == "i":
        return -(2 ** (type.bits - 1)), 2 ** (type.bits - 1) - 1
    return 0, 1 if type.kind == "b" else 2**type.bits - 1


def hull(*numbers: int) -> Interval:
    return min(numbers), max(numbers)


def meaning(code: OpCode, type: Scalar, operands: Sequence[Interval]) -> Meaning | None:
    """The op's formula and bounds. None if the prover has no words for it."""
    if type != BOOL:
        return _arithmetic(code, type, operands)
    formula = _CONNECTIVES.get(code) or _COMPARISONS.get(code)
    return (formula, (0, 1)) if formula else None


def _arithmetic(code: OpCode, type: Scalar, args: Sequence[Interval]) -> Meaning | None:
    (low, high), (other_low, other_high) = args[0], args[-1]
    largest = max(-low, high)
    match code:
        case ops.MUL:
            corners = (x * y for x in (low, high) for y in (other_low, other_high))
            return operator.mul, hull(*corners)
        case ops.MIN:
            return prover.minimum, (min(low, other_low), min(high, other_high))
        case ops.MAX:
            return prover.maximum, (max(low, other_low), max(high, other_high))
        case ops.ABS:
            return abs, (0, largest)
        case ops.SELECT:
            return prover.select, hull(*args[1], other_low, other_high)
        case ops.WRAP:  # its result is used only where the extent is a real one
            return prover.wrap_index, (low, max(high, other_high - 1))
        case ops.FLOORDIV if other_low > 0:
            corners = (x // y for x in (low, high) for y in (other_low, other_high))
            return operator.floordiv, hull(*corners)
        case ops.FLOORDIV:
            bounds = hull(0, low, high) if other_low == 0 else (-largest, largest)
            return operator.floordiv, bounds
        case ops.MOD if other_low > 0:
            return operator.mod, (0, other_high - 1)
        case ops.MOD:
            return operator.mod, (min(other_low + 1, 0), max(other_high - 1, 0))
        case ops.SHR if other_low >= 0 and other_high < type.bits:
            return operator.rshift, hull(0, low >> other_low, high >> other_low)
        case ops.SHL if other_low >= 0 and other_high < type.bits:
            return operator.lshift, hull(0, low << other_high, high << other_high)
        case ops.SHR:
            return lambda x, count: x >> prover.minimum(count, type.bits), hull(0, low, high)
        case ops.SHL:
            bounds = hull(0, low << type.bits, high << type.bits)
            return lambda x, count: x << prover.minimum(count, type.bits), bounds
        case ops.AND if max(low, other_low) >= 0:
            return operator.and_, (0, min(most for least, most in args if least >= 0))
        case ops.OR | ops.XOR if min(low, other_low) >= 0:
            return _BITWISE[code], (0, 2 ** max(high, other_high).bit_length() - 1)
        case ops.AND | ops.OR | ops.XOR:
            return _BITWISE[code], type_bounds(type)
    return None
