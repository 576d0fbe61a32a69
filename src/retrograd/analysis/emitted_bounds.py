"""The least and greatest value that an integer takes in a loop nest, computed before the nest."""

from collections.abc import Callable
from functools import partial, reduce

from retrograd.analysis.nesting import Nesting, is_outside
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Op, Value, const
from retrograd.ir.types import I64

TYPICAL_TRIPS = 100  # the guess for a count that is not a constant

Interval = tuple[Value, Value]


def estimated_trips(loop: Op) -> int:
    count = ops.trip_count(loop)
    return max(int(count.value), 1) if isinstance(count, Const) else TYPICAL_TRIPS


class Ranges:
    """Interval arithmetic over the trips of `loop` and of the counted loops inside it."""

    def __init__(self, loop: Op, nesting: Nesting) -> None:
        self.loop = loop
        self.nesting = nesting
        self._widths: dict[Value, int | None] = {}

    def width(self, value: Value) -> int | None:
        """A guess at greatest minus least; None if the value cannot be bounded."""
        if value not in self._widths:
            self._widths[value] = self._width(value)
        return self._widths[value]

    def _counted_loop(self, value: Value) -> Op | None:
        region = self.nesting.home[value]
        owner = self.nesting.owner[region]
        return owner if owner.code is ops.FOR and value is region.params[0] else None

    def _width(self, value: Value) -> int | None:
        if is_outside(value, self.loop):
            return 0
        if (op := value.op) is None:
            loop = self._counted_loop(value)
            bounded = loop is not None and self.width(loop.args[0]) is not None
            return estimated_trips(loop) - 1 if loop and bounded else None
        if value.type != I64 or op.code not in _MONOTONE | {ops.SUB, ops.MUL, ops.WRAP, ops.MOD}:
            return None
        widths = [width for width in map(self.width, op.args) if width is not None]
        if op.code is ops.MOD:
            return TYPICAL_TRIPS if is_outside(op.args[1], self.loop) else None
        if len(widths) < len(op.args):
            return None
        factor = op.args[-1]
        if op.code is ops.FLOORDIV:
            return widths[0] if isinstance(factor, Const) and factor.value > 0 else None
        if op.code is ops.MUL:
            return sum(widths) * (abs(factor.value) if isinstance(factor, Const) else TYPICAL_TRIPS)
        return sum(widths)

    def emit(self, b: Builder, outside: Callable[[Value], Value], value: Value) -> Interval:
        """Code for the bounds of a value that has a width. They hold wherever it is computed."""
        known: dict[Value, Interval] = {}

        def bounds(value: Value) -> Interval:
            if is_outside(value, self.loop):
                return outside(value), outside(value)
            if value not in known:
                if value.op is not None:
                    known[value] = _combine(b, value.op, bounds)
                else:
                    count = self.nesting.owner[self.nesting.home[value]].args[0]
                    known[value] = const(0), b.sub(bounds(count)[1], 1)
            return known[value]

        return bounds(value)


_MONOTONE = {ops.ADD, ops.MIN, ops.MAX, ops.FLOORDIV, ops.NEG}


def _combine(b: Builder, op: Op, bounds: Callable[[Value], Interval]) -> Interval:
    least, greatest = partial(b.emit, ops.MIN), partial(b.emit, ops.MAX)
    other_low, other_high = bounds(op.args[-1])
    if op.code is ops.MOD:
        return least(b.add(other_low, 1), 0), greatest(b.sub(other_high, 1), 0)
    low, high = bounds(op.args[0])
    match op.code:
        case ops.NEG:
            return b.emit(ops.NEG, high), b.emit(ops.NEG, low)
        case ops.SUB:
            return b.sub(low, other_high), b.sub(high, other_low)
        case ops.MUL:
            corners = [b.mul(x, y) for x in (low, high) for y in (other_low, other_high)]
            return reduce(least, corners), reduce(greatest, corners)
        case ops.WRAP:
            some_wrap, all_wrap = b.emit(ops.LT, low, 0), b.emit(ops.LT, high, 0)
            wrapped_low = b.add(low, other_low)
            wrapped_high = b.add(least(high, -1), other_high)
            mixed = least(wrapped_low, 0), greatest(wrapped_high, high)
            return (
                b.emit(
                    ops.SELECT, all_wrap, wrapped_low, b.emit(ops.SELECT, some_wrap, mixed[0], low)
                ),
                b.emit(ops.SELECT, some_wrap, mixed[1], high),
            )
    return b.emit(op.code, low, other_low), b.emit(op.code, high, other_high)
