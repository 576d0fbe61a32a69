"""Integers and truth values as symbols: a linear form, an interval and a prover expression.

Note [Wrapping]. A symbol's `expr` is exactly the value that the machine computes: where its
interval does not show that an operation fits its type, the result is narrowed. Its linear form
is that value modulo 2**64, which is all that a comparison of two indices for equality needs.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeAlias

from retrograd import prover
from retrograd.ir import ops
from retrograd.ir.nodes import OpCode, Value
from retrograd.ir.types import BOOL, I64, Scalar
from retrograd.prover import Expr, Var

LARGEST_EXTENT = 2**48 - 1
LARGEST_SYMBOL = 120  # in nodes; anything larger becomes an unknown, which keeps the work linear

Interval: TypeAlias = tuple[int, int]


class Source(Enum):
    """Where the value of a leaf comes from."""

    PARAMETER = auto()  # a parameter of the outermost function, or an extent of one
    TRIP = auto()  # the counter of a `for`, which takes every value below its count
    UNKNOWN = auto()


@dataclass(eq=False)
class Symbol:
    """An interned value, so equal symbols are identical."""

    build: Callable[[], Expr]
    bounds: Interval
    depth: int = 0  # of the innermost region in which it can change
    size: int = 1
    leaves: tuple[Leaf, ...] = ()
    terms: dict[Symbol, int] = field(default_factory=dict)  # with `offset`, its linear form
    offset: int = 0
    unwrapped: Symbol | None = None  # of a `wrap`, its index
    has_product: bool = False  # it multiplies or divides by something that is not constant

    @cached_property
    def expr(self) -> Expr:
        return self.build()

    @property
    def constant(self) -> int | None:
        return None if self.terms else self.offset


@dataclass(frozen=True, slots=True, eq=False)
class Leaf:
    """A variable, or a read of memory, and the interval that its type allows."""

    name: str | None  # None for a read
    expr: Expr
    bounds: Interval
    source: Source
    depth: int
    value: Value
    axis: int | None = None  # set if it is an extent of `value`
    choices: list[Symbol] = field(default_factory=list)  # if any are known, it equals one

    @property
    def range(self) -> Expr:
        return (self.expr >= self.bounds[0]) & (self.expr <= self.bounds[1])


def type_bounds(type: Scalar) -> Interval:
    if type.kind == "i":
        return -(2 ** (type.bits - 1)), 2 ** (type.bits - 1) - 1
    return 0, 1 if type.kind == "b" else 2**type.bits - 1


def leaves_of(symbols: Iterable[Symbol]) -> tuple[Leaf, ...]:
    return tuple(dict.fromkeys(leaf for symbol in symbols for leaf in symbol.leaves))


def _fits(bounds: Interval, type: Scalar) -> bool:
    lowest, highest = type_bounds(type)
    return lowest <= bounds[0] and bounds[1] <= highest


def _hull(*numbers: int) -> Interval:
    return min(numbers), max(numbers)


class Symbols:
    """Makes and interns symbols. A truth value is 0 or 1."""

    def __init__(self) -> None:
        self._interned: dict[Hashable, Symbol] = {}
        self._memories: dict[Hashable, str] = {}
        self._names = 0

    def number(self, value: int) -> Symbol:
        return self.linear([], value, Scalar("u", 64) if value >= 0 else I64)

    def variable(
        self, value: Value, bounds: Interval, source: Source, depth: int, axis: int | None = None
    ) -> Symbol:
        """A new leaf that stands for `value`, or for one of its extents."""
        name = self.new_name()
        return self._leaf(Leaf(name, Var(name), bounds, source, depth, value, axis), ())

    def read(self, value: Value, memory: Hashable, indices: Sequence[Symbol]) -> Symbol:
        """The element `value` of memory that does not change."""
        key = (memory, *indices)
        if key not in self._interned:
            assert isinstance(value.type, Scalar)
            name = self._memories.setdefault(memory, f"memory{len(self._memories)}")
            expr = prover.read(name, 0, *(index.expr for index in indices))
            depth = max((index.depth for index in indices), default=0)
            leaf = Leaf(None, expr, type_bounds(value.type), Source.UNKNOWN, depth, value)
            self._interned[key] = self._leaf(leaf, indices)
        return self._interned[key]

    def new_name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def _leaf(self, leaf: Leaf, parts: Sequence[Symbol]) -> Symbol:
        expr = leaf.expr != 0 if leaf.value.type == BOOL else leaf.expr
        size = 1 + sum(part.size for part in parts)
        symbol = Symbol(lambda: expr, leaf.bounds, leaf.depth, size, (leaf, *leaves_of(parts)))
        symbol.terms[symbol] = 1
        return symbol

    def linear(
        self, parts: Iterable[tuple[Symbol, int]], offset: int = 0, type: Scalar = I64
    ) -> Symbol:
        """The sum of `offset` and of symbols times integers."""
        terms: dict[Symbol, int] = {}
        for part, scale in parts:
            offset += scale * part.offset
            for atom, factor in part.terms.items():
                terms[atom] = terms.get(atom, 0) + scale * factor
        terms = {atom: factor for atom, factor in terms.items() if factor}
        if not terms:
            offset = (offset - type_bounds(type)[0]) % 2**type.bits + type_bounds(type)[0]
        spans = [_hull(*(k * end for end in atom.bounds)) for atom, k in terms.items()]
        bounds = offset + sum(span[0] for span in spans), offset + sum(span[1] for span in spans)
        fits = _fits(bounds, type)
        if fits and not offset and list(terms.values()) == [1]:
            return next(iter(terms))

        def build() -> Expr:
            total = sum((k * atom.expr for atom, k in terms.items()), prover.as_expr(offset))
            return total if fits else prover.narrow(total, type.bits, type.kind == "i")

        key = (frozenset(terms.items()), offset, None if fits else type)
        if not fits and type != I64:
            return self._atom(key, build, type_bounds(type), list(terms))
        if key not in self._interned:
            self._interned[key] = _compound(build, bounds if fits else type_bounds(type), terms)
            self._interned[key].terms, self._interned[key].offset = terms, offset
        return self._interned[key]

    def apply(self, code: OpCode, type: Scalar, *args: Symbol) -> Symbol | None:
        """The result of an op on integers or truth values, if the prover has words for it."""
        x, y = args[0], args[-1]
        if code in _SIGNS:
            return self.linear(zip(args, _SIGNS[code], strict=True), type=type)
        if code is ops.MUL and not (x.terms and y.terms):
            return self.linear([(x, y.offset) if x.terms else (y, x.offset)], type=type)
        if code is ops.SHL and y.constant is not None and 0 <= y.constant < type.bits:
            return self.linear([(x, 2**y.constant)], type=type)
        if code is ops.NOT and type != BOOL:
            return self.linear([(x, -1)], -1, type)
        if code is ops.WRAP and x.bounds[0] >= 0:
            return x
        if code in (ops.MIN, ops.MAX):
            for low, high in ((x, y), (y, x)):
                if low.bounds[1] <= high.bounds[0]:
                    return low if code is ops.MIN else high
        rule = _logical(code) if type == BOOL else _arithmetic(code, type, args)
        if rule is None:
            return None
        formula, bounds = rule
        fits = _fits(bounds, type)

        def build() -> Expr:
            exact: Expr = formula(*(arg.expr for arg in args))
            return exact if fits else prover.narrow(exact, type.bits, type.kind == "i")

        symbol = self._atom((code, type, *args), build, bounds if fits else type_bounds(type), args)
        if symbol.terms:
            symbol.unwrapped = x if code is ops.WRAP else None
            symbol.has_product |= code in (ops.MUL, ops.FLOORDIV, ops.MOD) and bool(y.terms)
        return symbol

    def convert(self, x: Symbol, to: Scalar) -> Symbol:
        if to == BOOL:
            return self._atom((ops.CONVERT, x), lambda: x.expr != 0, (0, 1), [x])
        return self.linear([(x, 1)], type=to)

    def held_last_trip(self, condition: Symbol, trip: Symbol) -> Symbol:
        """That this is the first trip, or else that `condition` was true of the one before."""
        earlier = {leaf.name: leaf.expr - 1 for leaf in trip.leaves if leaf.name}

        def build() -> Expr:
            return (trip.expr == 0) | condition.expr.substitute(earlier)

        return self._atom((ops.WHILE, condition, trip), build, (0, 1), [condition, trip])

    def _atom(
        self, key: Hashable, build: Callable[[], Expr], bounds: Interval, parts: Sequence[Symbol]
    ) -> Symbol:
        if bounds[0] == bounds[1]:
            return self.number(bounds[0])
        if key not in self._interned:
            atom = self._interned[key] = _compound(build, bounds, parts)
            atom.terms[atom] = 1
        return self._interned[key]


def _compound(build: Callable[[], Expr], bounds: Interval, parts: Iterable[Symbol]) -> Symbol:
    parts = list(parts)
    depth = max((part.depth for part in parts), default=0)
    size, has_product = 1 + sum(part.size for part in parts), any(p.has_product for p in parts)
    return Symbol(build, bounds, depth, size, leaves_of(parts), has_product=has_product)


_Rule: TypeAlias = tuple[Callable[..., Any], Interval]

_SIGNS = {ops.ADD: (1, 1), ops.SUB: (1, -1), ops.NEG: (-1,)}
_COMPARISONS = {ops.LT: operator.lt, ops.LE: operator.le, ops.EQ: operator.eq, ops.NE: operator.ne}
_BITWISE = {ops.AND: operator.and_, ops.OR: operator.or_, ops.XOR: operator.xor}
_CONNECTIVES: dict[OpCode, Callable[..., Any]] = {
    ops.AND: operator.and_,
    ops.OR: operator.or_,
    ops.NOT: operator.invert,
    ops.XOR: operator.ne,
    ops.SELECT: prover.select,
}


def _logical(code: OpCode) -> _Rule | None:
    formula = _CONNECTIVES.get(code) or _COMPARISONS.get(code)
    return (formula, (0, 1)) if formula else None


def _arithmetic(code: OpCode, type: Scalar, args: Sequence[Symbol]) -> _Rule | None:
    (low, high), (other_low, other_high) = args[0].bounds, args[-1].bounds
    largest = max(-low, high)
    match code:
        case ops.MUL:
            corners = (x * y for x in (low, high) for y in (other_low, other_high))
            return operator.mul, _hull(*corners)
        case ops.MIN:
            return prover.minimum, (min(low, other_low), min(high, other_high))
        case ops.MAX:
            return prover.maximum, (max(low, other_low), max(high, other_high))
        case ops.ABS:
            return abs, (0, largest)
        case ops.SELECT:
            return prover.select, _hull(*args[1].bounds, other_low, other_high)
        case ops.WRAP:  # its result is used only where the extent is a real one
            return prover.wrap_index, (low, max(high, other_high - 1))
        case ops.FLOORDIV if other_low > 0:
            corners = (x // y for x in (low, high) for y in (other_low, other_high))
            return operator.floordiv, _hull(*corners)
        case ops.FLOORDIV:
            bounds = _hull(0, low, high) if other_low == 0 else (-largest, largest)
            return operator.floordiv, bounds
        case ops.MOD if other_low > 0:
            return operator.mod, (0, other_high - 1)
        case ops.MOD:
            return operator.mod, (min(other_low + 1, 0), max(other_high - 1, 0))
        case ops.SHR if other_low >= 0 and other_high < type.bits:
            return operator.rshift, _hull(0, low >> other_low, high >> other_low)
        case ops.SHL if other_low >= 0 and other_high < type.bits:
            return operator.lshift, _hull(0, low << other_high, high << other_high)
        case ops.AND if max(low, other_low) >= 0:
            return operator.and_, (0, min(arg.bounds[1] for arg in args if arg.bounds[0] >= 0))
        case ops.OR | ops.XOR if min(low, other_low) >= 0:
            return _BITWISE[code], (0, 2 ** max(high, other_high).bit_length() - 1)
        case ops.AND | ops.OR | ops.XOR:
            return _BITWISE[code], type_bounds(type)
    return None
