"""Simplifies control flow: tiny loops unroll, tiny branches become selects, and values that
pass through unchanged stop being carried.

    for k in range(2): s += a[k]       ->   s += a[0]; s += a[1]
    y = if c { x + 1 } else { x }      ->   y = select(c, x + 1, x)
"""

import math
from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Const, Op, Program, Region, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_reference

UNROLLED_TRIPS = 4
UNROLLED_OPS = 1500
SPECULATED_OPS = 6
_CHEAP = {ops.ADD, ops.SUB, ops.MUL, ops.FMA, ops.NEG, ops.ABS, ops.MIN, ops.MAX, ops.SELECT}


def simplify_control(program: Program) -> Program:
    aliases = Aliases(program)
    return program.map(lambda body: _Simplifier(aliases).function(body))


class _Simplifier(Rewriter):
    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self.aliases = aliases
        self.origins: dict[Value, Value] = {}

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.code is ops.OVERLAPS and not self.aliases.may_alias(*op.args):
            return (FALSE,)
        if op.code is ops.IF:
            return self.branch(op)
        if op.code is ops.FOR and (trips := self.unrolled_trips(op)) is not None:
            state = self.each(op.args[2:])
            for trip in range(trips):
                state = self.inline(op.regions[0], (const(trip), *state))
            return state
        if op.code in ops.LOOPS:
            self.loop(op)
            return None
        return self.copy(op)

    def origin(self, value: Value) -> Value:
        """The earliest value that this one is certain to equal."""
        op = value.op
        if op is None or not op.regions:
            return value
        if value not in self.origins:
            self.origins.update((result, result) for result in op.results)
            if op.code is ops.IF:
                for result, *yields in zip(
                    op.results, *(a.yields for a in op.regions), strict=True
                ):
                    if (origin := self.origin(yields[0])) is self.origin(yields[1]):
                        self.origins[result] = origin
            else:
                for each in filter(self.is_unchanged, ops.carried(op)):
                    self.origins[each.result] = self.origin(each.initial)
        return self.origins[value]

    def is_unchanged(self, carried: ops.Carried) -> bool:
        return self.origin(carried.next) in (carried.param, self.origin(carried.initial))

    def loop(self, op: Op) -> None:
        changing = []
        for each in ops.carried(op):
            if self.is_unchanged(each) or _stays_set(each, self[each.initial]):
                self.values[each.param] = self.values[each.result] = self[each.initial]
            else:
                changing.append(each)
        self.copy_loop(op, changing)

    def branch(self, op: Op) -> Sequence[Value] | None:
        condition = self[op.args[0]]
        if isinstance(condition, Const):
            return self.copy(op)
        if all(map(_can_speculate, op.regions)):
            pairs = zip(*(self.inline(arm) for arm in op.regions), strict=True)
            return [self.b.emit(ops.SELECT, condition, *pair) for pair in pairs]
        return [
            new if (origin := self.origin(old)) is old else self[origin]
            for old, new in zip(op.results, self.copy(op), strict=True)
        ]

    def unrolled_trips(self, loop: Op) -> int | None:
        count = self[loop.args[0]]
        if not isinstance(count, Const):
            return None
        if count.value <= 0:
            return 0
        return int(count.value) if _unrolled_size(loop, count) <= UNROLLED_OPS else None


def _stays_set(flag: ops.Carried, initial: Value) -> bool:
    """Whether it starts true, and inner loops and branches only pass it on or set it again.

    So it is with the flag that says that a variable is assigned, which must not look like a race.
    """
    pending, assumed = [flag.next], {TRUE, flag.param}
    while initial is TRUE and pending:
        if (value := pending.pop()) in assumed:
            continue
        if (op := value.op) is None or not op.regions:
            return False
        assumed.add(value)
        if op.code is ops.IF:
            pending += (arm.yields[op.results.index(value)] for arm in op.regions)
        else:
            (inner,) = (each for each in ops.carried(op) if each.result is value)
            assumed.add(inner.param)
            pending += inner.initial, inner.next
    return initial is TRUE


def _unrolled_size(op: Op, count: Value | None = None) -> float:
    """How many ops this one becomes; infinite if a loop would remain."""
    trips = 1
    if op.code in ops.LOOPS:
        count = count or op.args[0]
        serial = op.code is ops.FOR and op.args[1] is FALSE and not op.attr.prange
        if not (serial and isinstance(count, Const) and count.value <= UNROLLED_TRIPS):
            return math.inf
        trips = max(count.value, 1)
    return 1 + trips * sum(_unrolled_size(inner) for region in op.regions for inner in region.ops)


def _can_speculate(arm: Region) -> bool:
    cheap = len(arm.ops) <= SPECULATED_OPS and all(op.code in _CHEAP for op in arm.ops)
    return cheap and not any(is_reference(value.type) for value in arm.yields)
