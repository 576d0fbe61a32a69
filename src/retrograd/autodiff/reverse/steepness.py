"""Finds where an adjoint may be infinite, so that only there does a zero slope have to absorb it.

See Note [Zero absorbs]. An infinite adjoint starts at a *steep* op: one whose slope can be infinite
where its value is finite. Where the value is infinite too, whatever made it finite again has handed
on a zero. The commonest steep op is the root of a sum of squares, at whose zero every square has a
zero slope, so its adjoint is stopped at once.

Two infinite adjoints have no sum. So where the operands of an op are made of the same values, as in
`sqrt(x - x)`, their slopes are added first, and an infinite adjoint goes straight to those values.
"""

import math
from collections.abc import Callable

from retrograd.analysis.activity import Activity
from retrograd.analysis.aliases import Slot
from retrograd.autodiff.chain_rule import chain, slopes
from retrograd.autodiff.origins import Origins
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Op, Value, const, zero
from retrograd.ir.ops.special import UFUNC_LOOPS
from retrograd.ir.types import is_reference

_STEEP = {ops.SQRT, ops.CBRT, ops.POW, ops.ASIN, ops.ACOS, ops.ACOSH}
_OF_DERIVATIVES = {ops.SCALE, ops.ABSORB}
_MAY_CANCEL = {ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.FMA, ops.MOD, ops.FMOD, ops.ATAN2}
_MOST_BETWEEN = 10  # ops, from those values to the op


class Steepness:
    def __init__(self, activity: Activity) -> None:
        self.activity, self.origins = activity, Origins(activity.aliases)
        self._lengths: dict[Op, list[Value]] = {}  # each with the addends that are not squares
        self._order: dict[Op | None, int] = {None: -1}
        starts: list[Value] = []
        for op in activity.aliases.program.walk():
            self._order[op] = len(self._order)
            if op.code is ops.POW and not _is_positive(op.args[0]):  # by the base's logarithm
                starts.append(op.args[1])
            if op.code in _OF_DERIVATIVES or _has_singular_points(op):
                starts += op.args
            elif op.code is ops.OPAQUE_CALL and self._has_steep_rule(op):
                starts += ops.varied(op)
            elif is_steep(op) and activity.is_active(op.args[0]):
                is_root = op.code in (ops.SQRT, ops.POW)
                if is_root and (addends := self._beside_squares(op.args[0])) is not None:
                    self._lengths[op] = addends
                else:
                    starts.append(op.args[0])
        self._unbounded = self._upstream(starts)

    def may_be_infinite(self, value: Value) -> bool:
        """Whether its adjoint may be."""
        return value in self._unbounded

    def stopped(self, b: Builder, op: Op, operand: Value, adjoint: Value) -> Value:
        """What an op hands to an operand, or zero if that is a sum of squares that all vanish."""
        if op not in self._lengths or operand is not op.args[0]:
            return adjoint
        vanishes = b.emit(ops.EQ, op.result if op.code is ops.SQRT else operand, 0)
        for addend in self._lengths[op]:
            vanishes = b.emit(ops.AND, vanishes, b.emit(ops.EQ, addend, 0))
        return b.emit(ops.SELECT, vanishes, 0, adjoint)

    def bypassed(
        self, b: Builder, op: Op, adjoint: Value, contribute: Callable[[Value, Value], None]
    ) -> Value:
        """Where the op's slopes may cancel, hands on an infinite adjoint. Gives what is left."""
        between = self._between(op) if self.may_be_infinite(op.result) else []
        if not between:
            return adjoint
        totals: dict[Value, Value] = {op.result: const(1, op.result.type)}
        for each in between:
            total = totals.pop(each.result, zero(each.result.type))
            for arg, slope in zip(each.args, slopes(b, each, each.args, each.result), strict=True):
                if slope is not None and self.activity.is_active(arg):
                    term = b.coerce(chain(b, total, slope), arg.type)
                    totals[arg] = b.add(totals[arg], term) if arg in totals else term
        is_infinite = b.emit(ops.EQ, b.emit(ops.ABS, adjoint), math.inf)
        infinite = b.emit(ops.SELECT, is_infinite, adjoint, 0)
        for value, total in totals.items():
            contribute(value, b.emit(ops.ABSORB, infinite, b.coerce(total, op.result.type)))
        return b.emit(ops.SELECT, is_infinite, 0, adjoint)

    def _has_steep_rule(self, call: Op) -> bool:
        """A rule of the user's, which is one that may raise, may give anything."""
        body = self.activity.aliases.program.functions[call.attr.name]
        return call.attr.raises or any(map(_has_singular_points, body.walk()))

    def _between(self, top: Op) -> list[Op]:
        """The op, and those back to where all its operands are made of the same values; if any."""
        is_active, found = self.activity.is_active, [top]
        sides = [{arg} for arg in top.args if is_active(arg)]
        if top.code not in _MAY_CANCEL or len(sides) < 2 or _is_square(top.result):
            return []
        while own := set.union(*sides) - set.intersection(*sides):
            latest = max(own, key=lambda value: self._order[value.op])
            op, is_near = (
                latest.op,
                latest.depth == top.result.depth and len(found) <= _MOST_BETWEEN,
            )
            if op is None or not op.code.elementwise or not is_near:
                return []
            found.append(op)
            for side in (side for side in sides if latest in side):
                side.remove(latest)
                side.update(filter(is_active, op.args))
        return found

    def _beside_squares(self, total: Value) -> list[Value] | None:
        """The inactive terms of a sum whose others are all squares; None if it is no such sum."""
        addends, seen = [], set()
        pending = [(total, True)]  # with whether each is in scope wherever the total is
        while pending:
            value, in_scope = pending.pop()
            if value in seen or _is_square(value):
                continue
            seen.add(value)
            if in_scope and not isinstance(value, Const) and not self.activity.is_active(value):
                addends.append(value)
            elif terms := self.origins.terms(value):
                direct = in_scope and value.op is not None and value.op.code.elementwise
                pending += ((term, direct) for term in terms)
            else:
                return None
        return addends

    def _upstream(self, starts: list[Value]) -> set[Value | Slot]:
        aliases, found = self.activity.aliases, set[Value | Slot]()
        pending: list[Value | Slot] = [*starts]
        while pending:
            node = pending.pop()
            if node in found or (isinstance(node, Value) and not self.activity.is_active(node)):
                continue
            found.add(node)
            if not isinstance(node, Value):
                pending += (write.args[1] for write in self.origins.writes([node]))
                if (maker := node[0].op) is not None and maker.code is ops.OPAQUE_CALL:
                    pending += ops.varied(maker)
            elif is_reference(node.type):
                pending += ((site, None) for site in aliases.sites(node))
            elif (op := node.op) is None or node in self.origins.passed:
                pending += self.origins.passed.get(node, ())
            else:
                pending += aliases.slots(op) if op.code is ops.LOAD else op.args
        return found


def is_steep(op: Op) -> bool:
    is_gentle = op.code is ops.POW and isinstance(p := op.args[1], Const) and not 0 < p.value < 1
    return op.code in _STEEP and not is_gentle


def _has_singular_points(op: Op) -> bool:
    """As `arctan2` has at the origin, `jv(0.5, x)` at 0 and `ellipe` at 1."""
    if op.code.name in UFUNC_LOOPS:
        return len(op.args) > 1 or op.code.name == "scipy.ellipe"
    return op.code is ops.ATAN2


def _is_positive(value: Value) -> bool:
    return isinstance(value, Const) and bool(value.value > 0)


def _is_square(value: Value) -> bool:
    if isinstance(value, Const):
        return bool(value.value >= 0)
    return (op := value.op) is not None and op.code is ops.MUL and op.args[0] is op.args[1]
