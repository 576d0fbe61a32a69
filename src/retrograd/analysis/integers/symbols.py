"""Integers and truth values as symbols, each a name that the prover binds to its definition.

    j = i << k          bind(v3, narrow(v1 << min(v2, 64)))
    if 0 <= k < 4: ...  assume(0 <= v2 < 4), entered before or after, which removes the `narrow`

A symbol's `bounds` hold everywhere, and only spare the prover what they show already. They never
decide whether an op is modelled: see Note [Definitions, not snapshots].

Note [Wrapping]. A symbol is exactly the value that the machine computes: where its bounds do not
show that an operation fits its type, its definition narrows the result. Its linear form is that
value modulo 2**64, which is all that a comparison of two indices for equality needs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, reduce
from typing import NamedTuple

from retrograd import prover
from retrograd.analysis.integers.meanings import Interval, hull, meaning, type_bounds
from retrograd.ir import ops
from retrograd.ir.nodes import OpCode, Value
from retrograd.ir.types import BOOL, I64, Scalar
from retrograd.prover import Expr, Facts, Var

LARGEST_EXTENT = 2**48 - 1
# A query binds so many of a symbol's definitions, the nearest first, which keeps the work linear.
MOST_DEFINITIONS = 64
MOST_TERMS = 64  # of a linear form; a longer sum is an atom
_PRODUCTS = {ops.MUL, ops.FLOORDIV, ops.MOD, ops.SHL, ops.SHR}
_SIGNS = {ops.ADD: (1, 1), ops.SUB: (1, -1), ops.NEG: (-1,)}


class Source(Enum):
    """Where the value of a leaf comes from."""

    PARAMETER = auto()  # a parameter of the outermost function, or an extent of one
    TRIP = auto()  # the counter of a `for`, which takes every value below its count
    UNKNOWN = auto()


@dataclass(eq=False)
class Symbol:
    """An interned value, so equal symbols are identical."""

    bounds: Interval
    depth: int = 0  # of the innermost region in which it can change
    name: str | None = None  # None for a sum that is just its linear form
    is_truth: bool = False
    define: Callable[[], Expr] | None = None  # in terms of `parts`; None for a variable
    parts: tuple[Symbol, ...] = ()
    leaf: Leaf | None = None  # of a variable or a read
    terms: dict[Symbol, int] = field(default_factory=dict)  # with `offset`, its linear form
    offset: int = 0
    unwrapped: Symbol | None = None  # of a `wrap`, its index
    code: OpCode | None = None  # of an atom that is this op of its `parts`, in 64 bits or fewer
    has_product: bool = False  # it multiplies or divides by something that is not constant

    @cached_property
    def expr(self) -> Expr:
        """How a query names it. `about` gives the facts that say what that means."""
        if self.name is None:
            return self.definition
        return Var(self.name) != 0 if self.is_truth else Var(self.name)

    @cached_property
    def definition(self) -> Expr:
        assert self.define is not None
        return self.define()

    @cached_property
    def expanded(self) -> Expr:
        """The symbol in terms of its leaves alone."""
        return about([self]).expand(self.expr)

    @property
    def constant(self) -> int | None:
        return None if self.terms else self.offset

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return self.support.leaves

    @cached_property
    def support(self) -> Support:
        found, bound, leaves = [self], list[Symbol](), dict[Leaf, Symbol]()
        seen = {self}
        for symbol in found:
            if symbol.name and symbol.define:
                if len(bound) == MOST_DEFINITIONS:
                    leaves[symbol._as_unknown] = symbol
                    continue
                bound.append(symbol)
            if symbol.leaf:
                leaves[symbol.leaf] = symbol
            found += (part for part in dict.fromkeys(symbol.parts) if part not in seen)
            seen.update(symbol.parts)
        return Support(tuple(bound), tuple(leaves), tuple(leaves.values()))

    @cached_property
    def _as_unknown(self) -> Leaf:
        assert self.name is not None
        return Leaf(self.name, Var(self.name), self.bounds, Source.UNKNOWN, self.depth, None)


class Support(NamedTuple):
    """What a symbol depends on. Those whose definitions are too far off count as leaves."""

    bound: tuple[Symbol, ...]
    leaves: tuple[Leaf, ...]
    leaf_symbols: tuple[Symbol, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Leaf:
    """A variable, or a read of memory, and the interval that its type allows."""

    name: str | None  # None for a read
    expr: Expr
    bounds: Interval
    source: Source
    depth: int
    value: Value | None
    axis: int | None = None  # set if it is an extent of `value`
    choices: list[Symbol] = field(default_factory=list)  # if any are known, it equals one


def leaves_of(symbols: Iterable[Symbol]) -> tuple[Leaf, ...]:
    return tuple(dict.fromkeys(leaf for symbol in symbols for leaf in symbol.leaves))


def about(symbols: Iterable[Symbol], given: Sequence[Symbol] = ()) -> Facts:
    """The facts that define these symbols, and that the `given` conditions hold."""
    facts, every = Facts(), [*symbols, *given]
    for symbol in dict.fromkeys(each for root in every for each in root.support.bound):
        facts = facts.bind(Var(str(symbol.name)), symbol.definition)
    return _assuming(facts, leaves_of(every), [condition.expr for condition in given])


def about_leaves(claim: Symbol, given: Sequence[Symbol]) -> Facts:
    """As `about`, for `claim.expanded`.

    A symbol is expanded once, however many queries it is in.
    """
    return _assuming(Facts(), leaves_of([claim, *given]), [each.expanded for each in given])


def _assuming(facts: Facts, leaves: Iterable[Leaf], conditions: Iterable[Expr]) -> Facts:
    for leaf in leaves:
        if leaf.name and leaf.value:
            facts = facts.bind_range(Var(leaf.name), leaf.bounds[0], leaf.bounds[1] + 1)
        else:  # a read, or a symbol that another's support may define
            facts = facts.assume((leaf.expr >= leaf.bounds[0]) & (leaf.expr <= leaf.bounds[1]))
    return reduce(Facts.assume, conditions, facts)


def names_from(symbols: Iterable[Symbol], depth: int) -> list[str]:
    """The names in `about(symbols)` whose values can change in regions of this depth or deeper."""
    named = (each for root in symbols for each in (*root.support.bound, *root.support.leaf_symbols))
    return list(dict.fromkeys(each.name for each in named if each.name and each.depth >= depth))


def _fits(bounds: Interval, type: Scalar) -> bool:
    lowest, highest = type_bounds(type)
    return lowest <= bounds[0] and bounds[1] <= highest


class Symbols:
    """Makes and interns symbols. A truth value is 0 or 1."""

    def __init__(self) -> None:
        self._interned: dict[Hashable, Symbol] = {}
        self._memories: dict[Hashable, str] = {}
        self._numbers: dict[int, Symbol] = {}
        self._names = 0

    def number(self, value: int) -> Symbol:
        if value not in self._numbers:
            self._numbers[value] = self.linear([], value, Scalar("u", 64) if value >= 0 else I64)
        return self._numbers[value]

    def variable(
        self, value: Value, bounds: Interval, source: Source, depth: int, axis: int | None = None
    ) -> Symbol:
        """A new leaf that stands for `value`, or for one of its extents."""
        name = self._new_name()
        leaf = Leaf(name, Var(name), bounds, source, depth, value, axis)
        symbol = Symbol(bounds, depth, name, value.type == BOOL, leaf=leaf)
        symbol.terms[symbol] = 1
        return symbol

    def read(self, value: Value, memory: Hashable, indices: Sequence[Symbol]) -> Symbol:
        """The element `value` of memory that does not change."""
        assert isinstance(value.type, Scalar)
        label = self._memories.setdefault(memory, f"memory{len(self._memories)}")

        def define() -> Expr:
            return prover.read(label, 0, *(index.expr for index in indices))

        bounds = type_bounds(value.type)
        symbol = self._atom((memory, *indices), define, bounds, indices, value.type == BOOL)
        if symbol.leaf is None:
            symbol.leaf = Leaf(
                None, Var(str(symbol.name)), bounds, Source.UNKNOWN, symbol.depth, value
            )
            symbol.has_product = False
        return symbol

    def _new_name(self) -> str:
        self._names += 1
        return f"v{self._names}"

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
        spans = [hull(*(k * end for end in atom.bounds)) for atom, k in terms.items()]
        bounds = offset + sum(span[0] for span in spans), offset + sum(span[1] for span in spans)
        fits = _fits(bounds, type)
        if fits and not offset and list(terms.values()) == [1]:
            return next(iter(terms))

        def build() -> Expr:
            total = sum((k * atom.expr for atom, k in terms.items()), prover.as_expr(offset))
            return total if fits else prover.narrow(total, type.bits, type.kind == "i")

        key = (frozenset(terms.items()), offset, None if fits else type)
        bounds = bounds if fits else type_bounds(type)
        if (not fits and type != I64) or len(terms) > MOST_TERMS:
            return self._atom(key, build, bounds, terms)
        if key not in self._interned:
            self._interned[key] = _defined(None if fits else self._new_name(), build, bounds, terms)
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
        rule = meaning(code, type, [arg.bounds for arg in args])
        if rule is None:
            return None
        formula, bounds = rule
        fits = _fits(bounds, type)

        def build() -> Expr:
            exact: Expr = formula(*(arg.expr for arg in args))
            return exact if fits else prover.narrow(exact, type.bits, type.kind == "i")

        symbol = self._atom(
            (code, type, *args), build, bounds if fits else type_bounds(type), args, type == BOOL
        )
        if symbol.terms:
            symbol.unwrapped = x if code is ops.WRAP else None
            symbol.code = code if fits or type == I64 else None
            symbol.has_product |= code in _PRODUCTS and bool(y.terms)
        return symbol

    def convert(self, x: Symbol, to: Scalar) -> Symbol:
        if to == BOOL:
            return self._atom((ops.CONVERT, x), lambda: x.expr != 0, (0, 1), [x], is_truth=True)
        return self.linear([(x, 1)], type=to)

    def held_last_trip(self, condition: Symbol, trip: Symbol) -> Symbol:
        """The claim that this is the first trip, or else that `condition` was true of the one
        before.
        """

        def define() -> Expr:
            return (trip.expr == 0) | condition.expanded.substitute({str(trip.name): trip.expr - 1})

        parts = [trip, *condition.support.leaf_symbols]
        held = self._atom((ops.WHILE, condition, trip), define, (0, 1), parts, is_truth=True)
        held.code = ops.WHILE
        return held

    def _atom(
        self,
        key: Hashable,
        define: Callable[[], Expr],
        bounds: Interval,
        parts: Iterable[Symbol],
        is_truth: bool = False,
    ) -> Symbol:
        if bounds[0] == bounds[1]:
            return self.number(bounds[0])
        if key not in self._interned:
            atom = self._interned[key] = _defined(self._new_name(), define, bounds, parts)
            atom.terms[atom], atom.is_truth = 1, is_truth
        return self._interned[key]


def _defined(
    name: str | None, define: Callable[[], Expr], bounds: Interval, parts: Iterable[Symbol]
) -> Symbol:
    parts = tuple(parts)
    depth, has_product = max((p.depth for p in parts), default=0), any(p.has_product for p in parts)
    return Symbol(bounds, depth, name, define=define, parts=parts, has_product=has_product)
