"""Has every kink, sign and branch that switches on one quantity take the same side at its zero.

The derivative there is then that of a neighbouring smooth piece: exact, if the kinks cancel.

    max(z, 0) + log1p(exp(-abs(z)))   ->   max(z, 0) + log1p(exp(-(-z if z < 0 else z)))

`abs`, `min` and `max` can take either side. A test can change sides only where the value is the
same on both: in a choice between equal things, or in a factor of something that vanishes. Those
rewrites check that as they run. A lone kink is left as it is, and so are those beneath a root,
where the neighbouring pieces have no finite slope. A power that is not a constant may be a root,
which it finds out as it runs. A test that is kept in a mask gets a second mask, of its ties.
"""

from collections.abc import Sequence
from dataclasses import replace

from retrograd.autodiff.origins import Origins
from retrograd.autodiff.special.branches import arms_agree
from retrograd.autodiff.special.companions import Companions
from retrograd.autodiff.special.quantities import (
    MAXIMA,
    Quantities,
    Quantity,
    is_number,
    shrunk,
)
from retrograd.autodiff.special.sides import Sides, Switch, is_open_power, is_switch
from retrograd.autodiff.special.thresholds import is_closed
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import BOOL, is_float


def align_kinks(origins: Origins, names: Sequence[str]) -> Program:
    program = origins.aliases.program
    bodies = [program.functions[name] for name in names]
    if sum(is_switch(op) for body in bodies for op in body.walk()) < 2:
        return program
    sides = Sides(Quantities(origins, bodies), bodies)
    aligned = {name: _Aligner(sides).function(program.functions[name]) for name in names}
    return replace(program, functions={**program.functions, **aligned})


class _Aligner(Rewriter):
    def __init__(self, sides: Sides) -> None:
        super().__init__()
        self.sides = sides
        loads = (value.op for value in sides.quantities.stored if sides.test_of(value))
        self.ties = Companions({load.args[0] for load in loads if load}, self.tie)

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, sides, aligned = self.b, self.sides, None
        self.ties.follow(self, op)
        if op.code is ops.IF and sides.can_turn_branch(op):
            return self.branch(op)
        if is_open_power(op) and self.is_aligned(op.args[0]):
            aligned = self.power(op)
        elif (parts := shrunk(op)) and self.is_aligned(parts[1]):
            closed = is_closed(b, self[parts[1]], self.each(op.args))
            aligned = b.emit(ops.SELECT, closed, self[parts[0]], self.copy(op)[0])
        elif op in sides.edges and op.code in ops.EXTREMES:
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

    def switch(self, op: Op, switch: Switch) -> Value | None:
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
        if op.code in ops.EXTREMES and above is not None and above != sides.side_of(op):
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
