"""The indices of a loop nest as exact integer forms over what is known before it.

Note [Small before the nest]. Machine integers wrap and forms do not. So every value from before
the nest is taken to be within a limit, which the emitted test verifies. An operation that looks at
a value's size, as a comparison or a division does, is translated only if its operands then fit in
64 bits. Otherwise its result is an unknown.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from retrograd.analysis.integers.bridge import is_modelled
from retrograd.analysis.integers.symbols import LARGEST_EXTENT, type_bounds
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, OpCode, Region, Value
from retrograd.ir.types import BOOL, I64, Scalar
from retrograd.optimize.bounds.wraps import wraps_of
from retrograd.prover import algebra
from retrograd.prover.forms import ONE, ZERO, Form, Symbol, constant
from retrograd.prover.intervals import Box

U64 = Scalar("u", 64)
_DEEPEST = 40

# These commute with wrapping, so their operands need not fit.
_RING: dict[OpCode, Callable[..., Form]] = {
    ops.ADD: lambda x, y: x + y,
    ops.SUB: lambda x, y: x - y,
    ops.NEG: lambda x: -x,
    ops.MUL: algebra.multiply,
}
_EXACT: dict[OpCode, Callable[..., Form]] = {
    ops.MIN: algebra.minimum,
    ops.MAX: algebra.maximum,
    ops.ABS: lambda x: algebra.maximum(x, -x),
    ops.FLOORDIV: algebra.quotient,
    ops.MOD: algebra.remainder,
    ops.WRAP: lambda i, n: algebra.select(algebra.nonnegative(i), i, i + n),
    ops.SELECT: algebra.select,
    ops.LT: algebra.less,
    ops.LE: algebra.at_most,
    ops.EQ: algebra.equal,
    ops.NE: lambda x, y: algebra.negation(algebra.equal(x, y)),
}
_LOGICAL: dict[OpCode, Callable[..., Form]] = {
    ops.AND: algebra.bit_and,
    ops.OR: algebra.bit_or,
    ops.NOT: algebra.negation,
}


class IndexCheck(NamedTuple):
    """A `check_index`, or one `wrap` as one access uses it."""

    op: Op
    user: Op  # the access, or the check itself


@dataclass(frozen=True, slots=True)
class Exact:
    """A value's form, and the variables whose limits make it right."""

    form: Form
    relied: frozenset[Symbol] = frozenset()


# The regions around a site, outermost first, each with the op that owns it.
Path = tuple[tuple[Op, Region], ...]


def sites_in(op: Op, path: Path = ()) -> Iterator[tuple[IndexCheck, Path]]:
    if op.code is ops.CHECK_INDEX:
        yield IndexCheck(op, op), path
    for wrap in wraps_of(op):
        yield IndexCheck(wrap, op), path
    for region in op.regions:
        inside = (*path, (op, region))
        for inner in region.ops:
            yield from sites_in(inner, inside)


def split_offset(value: Value) -> tuple[Value, int]:
    """A value as another plus a small constant."""
    op = value.op
    if (
        op
        and op.code is ops.ADD
        and isinstance(step := op.args[1], Const)
        and abs(step.value) < 1 << 32
    ):
        return op.args[0], step.value
    return value, 0


class Nest:
    """Translates the values in one loop, given a limit on those from before it."""

    def __init__(self, loop: Op, limit: int) -> None:
        self.limit = limit
        self.box = Box()
        self.fixed: dict[Symbol, Value] = {}
        self.ranks: dict[Symbol, int] = {}  # of what varies, in order of nesting
        self.trips: set[Symbol] = set()
        self.overflowed = False  # whether a lower limit might translate more
        self._depth = loop.regions[0].params[0].depth
        self._forms: dict[Value, Exact] = {}
        self._exact: dict[Value, Exact] = {}
        self._conditions: dict[Region, list[Exact]] = {}

    def is_fixed(self, value: Value) -> bool:
        return value.depth < self._depth

    def is_always_small(self, value: Value) -> bool:
        low, high = _natural_bounds(value)
        return max(-low, high) <= self.limit

    def fits(self, form: Form) -> bool:
        low, high = self.box[form]
        fits = low >= -(1 << 63) and high < 1 << 63
        self.overflowed |= not fits and (form.symbols & self.ranks.keys()) <= self.trips
        return fits

    def exact(self, value: Value, depth: int = 0) -> Exact:
        """The form that equals a value."""
        if value not in self._exact:
            wrapped = self._modular(value, depth)
            self._exact[value] = wrapped if self.fits(wrapped.form) else self._unknown(value)
        return self._exact[value]

    def conditions(self, path: Path) -> list[Exact]:
        """What holds inside these regions. Call it before translating the values there."""
        for op, region in path:
            if region not in self._conditions:
                self._conditions[region] = list(self._entered(op, region))
        return [each for _, region in path for each in self._conditions[region]]

    def _entered(self, op: Op, region: Region) -> Iterator[Exact]:
        if op.code is ops.IF:
            yield from self._conjuncts(op.args[0], region is op.regions[0])
        elif op.code is ops.FOR:
            count, counter = self.exact(op.args[0]), region.params[0]
            trip = self._variable(counter, 0, max(int(self.box[count.form][1]) - 1, 0))
            self.trips |= trip.symbols
            self._forms[counter] = Exact(trip, count.relied)
            yield Exact(algebra.nonnegative(trip))
            yield Exact(algebra.less(trip, count.form), count.relied)
            yield Exact(algebra.less(ZERO, count.form), count.relied)

    def _conjuncts(self, test: Value, holds: bool) -> Iterator[Exact]:
        pending = [(test, holds)]
        while pending:
            test, holds = pending.pop()
            if test.op and test.op.code is ops.NOT:
                pending.append((test.op.args[0], not holds))
            elif test.op and test.op.code is (ops.AND if holds else ops.OR) and len(pending) < 8:
                pending += [(arg, holds) for arg in test.op.args]
            else:
                exact = self.exact(test)
                yield exact if holds else Exact(algebra.negation(exact.form), exact.relied)

    def _modular(self, value: Value, depth: int) -> Exact:
        """The form that equals a value modulo 2**64."""
        if value not in self._forms:
            self._forms[value] = self._translate(value, depth + 1) or self._unknown(value)
        return self._forms[value]

    def _translate(self, value: Value, depth: int) -> Exact | None:
        if isinstance(value, Const):
            return Exact(constant(int(value.value)))
        if self.is_fixed(value):
            base, offset = split_offset(value)
            if offset and value.type == I64:
                inner = self._modular(base, depth)
                return Exact(inner.form + offset, inner.relied)
            low, high = _natural_bounds(value)
            return self._leaf(value, max(low, -self.limit), min(high, self.limit))
        op = value.op
        if op is None or depth > _DEEPEST or not all(map(is_modelled, op.args)):
            return None
        if op.code is ops.CONVERT and value.type == I64:
            return self.exact(op.args[0], depth) if op.args[0].type != U64 else None
        if any(each.type not in (I64, BOOL) for each in (value, *op.args)):
            return None
        if op.code in _RING:
            return _applied(_RING[op.code], [self._modular(arg, depth) for arg in op.args])
        if rule := _EXACT.get(op.code) or (value.type == BOOL and _LOGICAL.get(op.code)):
            return _applied(rule, [self.exact(arg, depth) for arg in op.args])
        if (
            op.code in (ops.SHL, ops.SHR)
            and isinstance(by := op.args[1], Const)
            and 0 <= by.value < 63
        ):
            scale = algebra.multiply if op.code is ops.SHL else algebra.quotient
            return _applied(scale, [self.exact(op.args[0], depth), Exact(ONE * (1 << by.value))])
        return None

    def _unknown(self, value: Value) -> Exact:
        variable = self._variable(value, *_natural_bounds(value))
        return Exact(algebra.truth(variable) if value.type == BOOL else variable)

    def _variable(self, value: Value, low: int, high: int) -> Form:
        variable = self._new(low, high)
        self.ranks[variable.terms[0][0].label] = (value.depth << 32) + len(self.ranks)
        return variable

    def _leaf(self, value: Value, low: int, high: int) -> Exact:
        variable = self._new(low, high)
        self.fixed[variable.terms[0][0].label] = value
        return Exact(algebra.truth(variable) if value.type == BOOL else variable, variable.symbols)

    def _new(self, low: int, high: int) -> Form:
        variable = algebra.variable(f"v{len(self.box.learnt)}")
        self.box.learnt[variable.terms[0][0]] = low, high
        return variable


def _natural_bounds(value: Value) -> tuple[int, int]:
    assert isinstance(value.type, Scalar)
    return (0, LARGEST_EXTENT) if value.op and value.op.code is ops.DIM else type_bounds(value.type)


def _applied(rule: Callable[..., Form], operands: Sequence[Exact]) -> Exact:
    relied = reduce(frozenset.union, [operand.relied for operand in operands])
    return Exact(rule(*[operand.form for operand in operands]), relied)
