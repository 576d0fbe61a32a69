"""Decides, for each quantity that several switches turn on, which side its zero counts as.

A *switch* is an `abs`, a `copysign`, a `min`, a `max` or a test of floats. In
`max(z, 0) + abs(z)`, the `max` keeps `z` at a tie, so the zero of `z` counts as above.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from retrograd.autodiff.reverse.steepness import is_steep
from retrograd.autodiff.special.branches import can_compare, cell, inside
from retrograd.autodiff.special.quantities import (
    DEEPEST,
    Quantities,
    Quantity,
    is_number,
)
from retrograd.autodiff.special.thresholds import edges_among
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Region, Value, zero
from retrograd.ir.types import BOOL, is_float

MOST_FOLLOWED = 4  # quantities, for one value

_TESTS = {ops.LT, ops.LE}
_SWITCHES = {ops.ABS, ops.COPYSIGN, *_TESTS, *ops.EXTREMES}
_SIGN_KEEPING = {ops.EXPM1, ops.LOG1P, ops.SINH, ops.TANH, ops.ASINH, ops.ATAN, ops.ERF}
_AS_IF_GREATER = {ops.LT, ops.MAX, ops.MAXIMUM}  # at a tie, as if the first operand were


@dataclass(frozen=True, slots=True)
class Switch:
    quantity: Quantity
    rises: bool  # with the op's operand, or with the difference of its two


def is_switch(op: Op) -> bool:
    return op.code in _SWITCHES and is_float(op.args[0].type)


def is_open_power(op: Op) -> bool:
    """Whether it raises an `abs` to a power that is not a constant."""
    base = op.args[0].op if op.code is ops.POW else None
    return base is not None and base.code is ops.ABS and not isinstance(op.args[1], Const)


def _compared(op: Op) -> tuple[Value, ...]:
    """What a switch compares. Of the two bounds of a clip, each is on the clipped value."""
    inner, bound = op.args[0].op, op.args[-1]
    is_about_zero = op.code is ops.ABS or (op.code in ops.EXTREMES and bound is zero(bound.type))
    if is_about_zero and inner is not None and inner.code in _SIGN_KEEPING:
        return inner.args
    if op.code in ops.EXTREMES and inner is not None and inner.code in ops.EXTREMES:
        other = inner.args[1]
        if isinstance(bound, Const) and isinstance(other, Const) and bound.value != other.value:
            return inner.args[0], bound
    return op.args[op.code is ops.COPYSIGN :]


class Sides:
    """`above` has the quantities whose zeros count as above, or as below."""

    def __init__(self, quantities: Quantities, bodies: Sequence[Region]) -> None:
        code = [op for body in bodies for op in body.walk()]
        self.quantities, self.aliases = quantities, quantities.origins.aliases
        self.switches: dict[Op, Switch] = {}
        self.followed: dict[Value, tuple[Quantity, ...]] = {}  # those whose switches it depends on
        self.groups: dict[Quantity, list[Op]] = defaultdict(list)
        steering = _steering(code)
        for op in filter(is_switch, code):
            if op.code not in _TESTS or op.result in steering:
                switch = Switch(*quantities.of(*_compared(op)))
                self.switches[op] = switch
                self.groups[switch.quantity].append(op)
        for op in (op for body in bodies for op in _innermost_first(body)):
            self._follow(op)
        for op in (op for op in code if is_steep(op) and not is_open_power(op)):
            for quantity in self.followed.get(op.args[0], ()):
                if self.vanishes(op.args[0], quantity):
                    self.groups.pop(quantity, None)
        self.above: dict[Quantity, bool] = {}
        torn = {quantity for quantity in self.groups if not self._vote(quantity)}
        for op in (op for op in code if op.code.elementwise and is_float(op.result.type)):
            for quantity in torn.intersection(self.followed[op.result]):
                if self.can_turn(op, quantity, True):
                    self.above[quantity] = True
        for op in code:
            if op.code is ops.IF and (test := self.test_of(op.args[0])):
                quantity = self.switches[test].quantity
                if quantity in torn and self.can_turn_branch(op, True):
                    self.above[quantity] = True
        lone = (group[0] for group in self.groups.values() if len(group) == 1)
        self.edges = edges_among(lone, quantities)

    def side_of(self, op: Op) -> bool:
        """The side that a test, a `min` or a `max` takes as it stands."""
        return self.switches[op].rises == (op.code in _AS_IF_GREATER)

    def test_of(self, condition: Value) -> Op | None:
        """The switch that it comes from, perhaps by way of a mask."""
        is_truth = condition.type == BOOL
        test = self.quantities.stored.get(condition, condition).op
        return test if is_truth and test in self.switches else None

    def vanishes(self, value: Value, quantity: Quantity) -> bool:
        return is_number(found := self.quantities.at_zero(value, quantity)) and found == 0

    def can_turn(self, op: Op, quantity: Quantity, above: bool) -> bool:
        """Whether it chooses, or multiplies, by a test that takes the other side to no effect."""
        if op.code is ops.SELECT and (test := self.test_of(op.args[0])):
            differs = self.switches[test].quantity == quantity and self.side_of(test) != above
            return differs and self.may_meet(op.args[1:], quantity)
        if op.code is not ops.MUL or isinstance(op.args[1], Const):
            return False
        return any(
            self.vanishes(other, quantity) and self.stepping(factor, quantity, above)
            for factor, other in (op.args, op.args[::-1])
        )

    def may_meet(self, values: Sequence[Value], quantity: Quantity) -> bool:
        """At its zero. What an assignment through a mask overwrites is known only as it runs."""
        found = {value: self.quantities.at_zero(value, quantity) for value in values}
        new = {there for value, there in found.items() if not self.is_overwritten(value)}
        return len(set(found.values())) <= 1 or (len(new) == 1 and is_number(*new))

    def is_overwritten(self, value: Value) -> bool:
        if (load := value.op) is None or load.code is not ops.LOAD:
            return False
        return any(cell(write) == cell(load) for write in self.quantities.origins.all_writes(load))

    def can_turn_branch(self, branch: Op, above: bool | None = None) -> bool:
        """As `can_turn`, for an `if`. By default, to the side that its quantity takes."""
        if (test := self.test_of(branch.args[0])) is None:
            return False
        quantity = self.switches[test].quantity
        above = self.above.get(quantity) if above is None else above
        if above in (None, self.side_of(test)) or not can_compare(branch, self.aliases):
            return False
        written = [op.args[1] for op in inside(branch) if op.code.effect is Effect.WRITE]
        alike = [*zip(*(arm.yields for arm in branch.regions), strict=True), written]
        moves = any(is_float(v.type) and not isinstance(v, Const) for each in alike for v in each)
        return moves and all(self.may_meet(each, quantity) for each in alike)

    def stepping(self, product: Value, quantity: Quantity, above: bool) -> list[Value]:
        """The way down to a factor that jumps between the quantity's zero and this side of it."""
        paths = [[product]]
        for path in paths:
            if quantity in self.followed.get(value := path[-1], ()) and len(path) < DEEPEST:
                op = value.op
                if op is not None and op.code in (ops.MUL, ops.DIV, ops.NEG):
                    paths += ([*path, arg] for arg in op.args[: 1 + (op.code is ops.MUL)])
                elif is_number(there := self.quantities.at_zero(value, quantity)):
                    beside = self.quantities.at_zero(value, quantity, above)
                    if is_number(beside) and 0 < abs(beside - there) < 1e30:
                        return path
        return []

    def _follow(self, op: Op) -> None:
        for k, result in enumerate(op.results):
            if op.code is ops.IF:
                sources = [op.args[0], *(arm.yields[k] for arm in op.regions)]
            elif op.code.elementwise:
                sources = list(op.args)
            else:
                sources = [self.quantities.stored.get(result, result)]
            found = [self.switches[op].quantity] if op in self.switches else []
            found += (quantity for source in sources for quantity in self.followed.get(source, ()))
            self.followed[result] = tuple(dict.fromkeys(found))[:MOST_FOLLOWED]

    def _vote(self, quantity: Quantity) -> bool:
        """Tests that agree decide, and otherwise the first `min` or `max`."""
        group = self.groups[quantity]
        tests = {self.side_of(op) for op in group if op.code in _TESTS}
        extremes = [self.side_of(op) for op in group if op.code in ops.EXTREMES]
        if len(tests) == 1 or extremes:
            self.above[quantity] = tests.pop() if len(tests) == 1 else extremes[0]
        return quantity in self.above or not tests


def _steering(code: Iterable[Op]) -> set[Value]:
    """The truth values that can change a float, unlike those that are only checked or counted."""
    pending = []
    for op in code:
        if op.code is ops.IF or (op.code in (ops.SELECT, ops.CONVERT) and is_float(op.result.type)):
            pending.append(op.args[0])
        elif op.code is ops.STORE and op.args[1].type == BOOL:
            pending.append(op.args[1])
    found: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in found and not is_float(value.type):
            found.add(value)
            pending += value.op.args if value.op is not None and value.op.code.elementwise else ()
    return found


def _innermost_first(region: Region) -> Iterator[Op]:
    for op in region.ops:
        for inner in op.regions:
            yield from _innermost_first(inner)
        yield op
