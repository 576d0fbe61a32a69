"""Has every kink, sign and branch that switches on one quantity take the same side at its zero.

The derivative there is then that of a neighbouring smooth piece: exact, if the kinks cancel.

    max(z, 0) + log1p(exp(-abs(z)))   ->   max(z, 0) + log1p(exp(-(-z if z < 0 else z)))

`abs`, `min` and `max` can take either side. A test can change sides only where the value is the
same on both: in a choice between equal things, or in a factor of something that vanishes. Those
rewrites check that as they run. A lone kink is left as it is, and so are those beneath a root,
where the neighbouring pieces have no finite slope. A power that is not a constant may be a root,
which it finds out as it runs. A test that is kept in a mask gets a second mask, of its ties.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from retrograd.autodiff.origins import Origins
from retrograd.autodiff.reverse.steepness import is_steep
from retrograd.autodiff.special.branches import arms_agree, can_compare, cell, inside
from retrograd.autodiff.special.companions import Companions
from retrograd.autodiff.special.quantities import (
    DEEPEST,
    MAXIMA,
    Quantities,
    Quantity,
    is_number,
    shrunk,
)
from retrograd.autodiff.special.thresholds import EXTREMES, edges_among, is_closed
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Effect, Op, Program, Region, Value, const, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import BOOL, is_float

MOST_FOLLOWED = 4  # quantities, for one value

_TESTS = {ops.LT, ops.LE}
_SWITCHES = {ops.ABS, ops.COPYSIGN, *_TESTS, *EXTREMES}
_SIGN_KEEPING = {ops.EXPM1, ops.LOG1P, ops.SINH, ops.TANH, ops.ASINH, ops.ATAN, ops.ERF}
_AS_IF_GREATER = {ops.LT, ops.MAX, ops.MAXIMUM}  # at a tie, as if the first operand were


@dataclass(frozen=True, slots=True)
class _Switch:
    quantity: Quantity
    rises: bool  # with the op's operand, or with the difference of its two


def align_kinks(origins: Origins, names: Sequence[str]) -> Program:
    program = origins.aliases.program
    bodies = [program.functions[name] for name in names]
    if sum(_is_switch(op) for body in bodies for op in body.walk()) < 2:
        return program
    sides = _Sides(Quantities(origins, bodies), bodies)
    aligned = {name: _Aligner(sides).function(program.functions[name]) for name in names}
    return replace(program, functions={**program.functions, **aligned})


def _is_switch(op: Op) -> bool:
    return op.code in _SWITCHES and is_float(op.args[0].type)


def _is_open_power(op: Op) -> bool:
    """Whether it raises an `abs` to a power that is not a constant."""
    base = op.args[0].op if op.code is ops.POW else None
    return base is not None and base.code is ops.ABS and not isinstance(op.args[1], Const)


def _compared(op: Op) -> tuple[Value, ...]:
    """What a switch compares. Of the two bounds of a clip, each is on the clipped value."""
    inner, bound = op.args[0].op, op.args[-1]
    is_about_zero = op.code is ops.ABS or (op.code in EXTREMES and bound is zero(bound.type))
    if is_about_zero and inner is not None and inner.code in _SIGN_KEEPING:
        return inner.args
    if op.code in EXTREMES and inner is not None and inner.code in EXTREMES:
        other = inner.args[1]
        if isinstance(bound, Const) and isinstance(other, Const) and bound.value != other.value:
            return inner.args[0], bound
    return op.args[op.code is ops.COPYSIGN :]


class _Sides:
    """Decides, for each quantity, whether its zero counts as above or as below."""

    def __init__(self, quantities: Quantities, bodies: Sequence[Region]) -> None:
        code = [op for body in bodies for op in body.walk()]
        self.quantities, self.aliases = quantities, quantities.origins.aliases
        self.switches: dict[Op, _Switch] = {}
        self.followed: dict[Value, tuple[Quantity, ...]] = {}  # those whose switches it depends on
        self.groups: dict[Quantity, list[Op]] = defaultdict(list)
        steering = _steering(code)
        for op in filter(_is_switch, code):
            if op.code not in _TESTS or op.result in steering:
                switch = _Switch(*quantities.of(*_compared(op)))
                self.switches[op] = switch
                self.groups[switch.quantity].append(op)
        for op in (op for body in bodies for op in _innermost_first(body)):
            self._follow(op)
        for op in (op for op in code if is_steep(op) and not _is_open_power(op)):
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
        """The same for an `if`. By default, to the side that its quantity takes."""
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
        extremes = [self.side_of(op) for op in group if op.code in EXTREMES]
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


class _Aligner(Rewriter):
    def __init__(self, sides: _Sides) -> None:
        super().__init__()
        self.sides = sides
        loads = (value.op for value in sides.quantities.stored if sides.test_of(value))
        self.ties = Companions({load.args[0] for load in loads if load}, self.tie)

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, sides, aligned = self.b, self.sides, None
        self.ties.follow(self, op)
        if op.code is ops.IF and sides.can_turn_branch(op):
            return self.branch(op)
        if _is_open_power(op) and self.is_aligned(op.args[0]):
            aligned = self.power(op)
        elif (parts := shrunk(op)) and self.is_aligned(parts[1]):
            closed = is_closed(b, self[parts[1]], self.each(op.args))
            aligned = b.emit(ops.SELECT, closed, self[parts[0]], self.copy(op)[0])
        elif op in sides.edges and op.code in EXTREMES:
            aligned = self.edge(op, op)
        elif op.code is ops.SELECT and is_float(op.result.type) and op.args[0].op in sides.edges:
            aligned = self.edge(op, op.args[0].op)
        elif op in sides.switches and sides.switches[op].quantity in sides.groups:
            aligned = self.switch(op, sides.switches[op])
        elif op.code in (ops.SELECT, ops.MUL) and is_float(op.result.type):
            for quantity in sides.followed[op.result]:
                above = sides.above.get(quantity)
                if not aligned and above is not None and sides.can_turn(op, quantity, above):
                    aligned = self.turned(op, quantity, above)
        return [aligned] if aligned else self.copy(op)

    def tie(self, condition: Value) -> Value:
        """Whether the test that it comes from had equal operands."""
        assert condition.op is not None
        return self.ties.get(condition) or self.b.emit(ops.EQ, *self.each(condition.op.args))

    def is_aligned(self, size: Value) -> bool:
        """Whether an `abs` has company on its quantity, and so may have a slope at zero."""
        switch = self.sides.switches.get(size.op) if size.op else None
        return switch is not None and len(self.sides.groups.get(switch.quantity, ())) > 1

    def power(self, op: Op) -> Value:
        b, (base, exponent) = self.b, self.each(op.args)
        is_root = b.emit(ops.AND, b.emit(ops.EQ, base, 0), b.emit(ops.LT, exponent, 1))
        return b.emit(ops.POW, b.emit(ops.SELECT, is_root, 0, base), exponent)

    def branch(self, op: Op) -> Sequence[Value]:
        b, is_tie = self.b, self.tie(op.args[0])
        (idle,) = b.if_else(is_tie, lambda: [arms_agree(b, self.__getitem__, op)], lambda: [FALSE])
        condition = b.emit(ops.XOR, self[op.args[0]], idle)
        return b.branch(condition, *(self.region(op, arm) for arm in op.regions))

    def edge(self, op: Op, switch: Op) -> Value:
        """A `min` or a `max` that is the switch, or a choice by it."""
        b, (x, rises), (first, second) = self.b, self.sides.edges[switch], self.each(op.args[-2:])
        closed = is_closed(b, self[x], self.each(switch.args))
        idle = b.emit(ops.AND, closed, b.emit(ops.EQ, first, second))
        chosen = first if rises == (switch.code in MAXIMA) else second
        return b.emit(ops.SELECT, idle, chosen, self.copy(op)[0])

    def switch(self, op: Op, switch: _Switch) -> Value | None:
        b, sides, x, y = self.b, self.sides, self[op.args[0]], self[op.args[-1]]
        above = sides.above.get(switch.quantity)
        if op.code is ops.COPYSIGN and sides.vanishes(op.args[0], switch.quantity):
            return b.mul(self.absolute(x, FALSE), b.emit(ops.COPYSIGN, 1, y))
        if op.code is ops.ABS:
            if above is not None:
                return self.absolute(x, const(above != switch.rises, BOOL))
            if any(each.code is ops.COPYSIGN for each in sides.groups[switch.quantity]):
                return b.mul(x, b.emit(ops.COPYSIGN, 1, x))  # which goes by the sign of zero
            return self.absolute_of_multiple(op.args[0])
        if op.code in EXTREMES and above is not None and above != sides.side_of(op):
            return b.emit(ops.SELECT, b.emit(ops.EQ, x, y), y, self.copy(op)[0])
        return None

    def absolute(self, x: Value, zero_is_negative: Value) -> Value:
        b = self.b
        negative = b.emit(ops.SELECT, zero_is_negative, b.emit(ops.LE, x, 0), b.emit(ops.LT, x, 0))
        return b.add(b.emit(ops.SELECT, negative, b.emit(ops.NEG, x), x), 0)  # never -0.0

    def absolute_of_multiple(self, x: Value) -> Value | None:
        """`abs(k * q)` takes its side from that of `q`, and the sign that `k` turns out to have."""
        if x.op is None or x.op.code not in (ops.MUL, ops.DIV):
            return None
        for factor, other in (x.op.args, x.op.args[::-1]):
            quantity, rises = self.sides.quantities.of(factor)
            if (above := self.sides.above.get(quantity)) is not None:
                ends = (self[other], 0) if above == rises else (0, self[other])
                return self.absolute(self[x], self.b.emit(ops.LT, *ends))
        return None

    def turned(self, op: Op, quantity: Quantity, above: bool) -> Value | None:
        b, sides = self.b, self.sides
        if op.code is ops.SELECT:
            condition, x, y = self.each(op.args)
            idle = b.emit(ops.AND, self.tie(op.args[0]), b.emit(ops.EQ, x, y))
            return b.emit(ops.SELECT, b.emit(ops.XOR, condition, idle), x, y)
        for factor, other in (op.args, op.args[::-1]):
            path = sides.stepping(factor, quantity, above)
            if path and sides.vanishes(other, quantity):
                moved = self.moved(path, quantity, above, b.emit(ops.EQ, self[other], 0))
                return moved and b.mul(moved, self[other])
        return None

    def moved(
        self, path: list[Value], quantity: Quantity, above: bool, idle: Value
    ) -> Value | None:
        """The product at the top of `path`, with the step at its foot as it is beside the zero."""
        b, step = self.b, path[-1]
        there, beside, opposite = (
            self.sides.quantities.at_zero(step, quantity, side) for side in (None, above, not above)
        )
        if is_number(opposite) and there != opposite:
            tie = b.emit(ops.EQ, self[step], there)
        elif condition := self.test_within(step, quantity):
            tie = self.tie(condition)
        else:
            return None
        jump = b.emit(ops.SELECT, b.emit(ops.AND, tie, idle), const(beside - there, step.type), 0)
        value = b.add(self[step], jump)
        for product, factor in zip(path[-2::-1], path[::-1], strict=False):
            assert product.op is not None
            operands = (value if arg is factor else self[arg] for arg in product.op.args)
            value = b.emit(product.op.code, *operands)
        return value

    def test_within(self, step: Value, quantity: Quantity) -> Value | None:
        """The outcome of the test that a step is computed from, if that is in scope."""
        sides = self.sides
        value: Value | None = step
        while value is not None and (op := value.op) is not None:
            if test := sides.test_of(value):
                return value if sides.switches[test].quantity == quantity else None
            if not (op.code.elementwise or op.code is ops.IF):
                break
            value = next((v for v in op.args if quantity in sides.followed.get(v, ())), None)
        return None
