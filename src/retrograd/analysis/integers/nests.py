"""Bounds on the integers of a loop nest, in terms of what is known before it.

Note [Small before the nest]. Machine integers wrap, and a wrapped value has no useful bound. So
every value from before the nest is taken to be within a limit, which the emitted test verifies.
Under that assumption the prover removes the narrowing from each definition that fits in 64 bits.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.analysis.integers.symbols import Leaf, Source, Symbol
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region, Value
from retrograd.ir.types import BOOL
from retrograd.prover import algebra
from retrograd.prover.extremes import Extremes
from retrograd.prover.forms import Atom, Form, Kind, Model, atoms_below
from retrograd.prover.intervals import Box, Simplifier

# The regions around an op, outermost first, each with the op that owns it.
Path: TypeAlias = tuple[tuple[Op, Region], ...]
# A lower bound, and the forms that must not be negative for it to hold.
Bound: TypeAlias = tuple[Form, list[Form]]


@dataclass(frozen=True, slots=True)
class Exact:
    """A value's form, and the variables whose limits make it right."""

    form: Form
    relied: frozenset[Hashable] = frozenset()


class Nest:
    """The values of the loop that is the boundary of `facts`, given a limit on those before it."""

    def __init__(self, facts: FunctionFacts, limit: int) -> None:
        self.limit = limit
        self.fixed: dict[Hashable, Value] = {}  # the variables from before the nest
        self.small: set[Hashable] = set()  # those of them that can never pass the limit
        self.overflowed = False  # whether a lower limit might bound more
        self._facts, self._box = facts, Box()
        self._simplify = Simplifier(self._box)
        self._ranks: dict[Hashable, int] = {}  # of what varies, in order of nesting
        self._trips: set[Hashable] = set()
        self._relied: dict[Leaf, frozenset[Hashable]] = {}
        self._exact: dict[Symbol, Exact] = {}
        self._conditions: dict[Region, list[Exact]] = {}
        self._bounds: dict[tuple[Form, ...], Bound | None] = {}
        self._safe: dict[Atom, bool] = {}

    def is_fixed(self, value: Value) -> bool:
        return value.depth < self._facts.boundary

    def exact(self, value: Value) -> Exact:
        return self._exactly(self._facts.symbol(value))

    def conditions(self, path: Path, index: Exact) -> list[Exact]:
        """What holds inside these regions, and bears on an index.

        A condition on unrelated data is left out, lest its operands have to be small.
        """
        for op, region in path:
            if region not in self._conditions:
                self._conditions[region] = [
                    Exact(
                        self._simplify.constraint(part) if part.terms else part, self._limits(test)
                    )
                    for test in self._entered(op, region)
                    for part in self._conjuncts(test)
                ]
        related = self._trips | index.form.symbols | self.fixed.keys()
        around = (each for _, region in path for each in self._conditions[region])
        return [each for each in around if each.form.symbols <= related]

    def decided_before(self, conditions: Sequence[Form]) -> Form:
        """All of the conditions that code before the nest can test."""
        fixed = (each for each in conditions if each.symbols <= self.fixed.keys())
        return algebra.all_of(list(filter(self.is_safe, fixed)))

    def least(self, x: Form, conditions: Sequence[Form]) -> Bound | None:
        if (key := (x, *conditions)) not in self._bounds:
            extremes = Extremes(self._ranks)
            bound = extremes.least(x, [each for each in conditions if each.terms])
            self._bounds[key] = (self._simplify(bound), extremes.side_conditions) if bound else None
        return self._bounds[key]

    def interval(self, x: Form) -> tuple[float, float]:
        return self._box[x]

    def evaluate(self, x: Form, guess: Callable[[Value], int]) -> int:
        model = Model()
        model.variables = {name: guess(self.fixed[name]) for name in x.symbols}
        return model[x]

    def is_safe(self, x: Form) -> bool:
        """Whether machine integers compute a form exactly."""

        def fits(x: Form) -> bool:
            (low, high), parts = self._box[x], all(self._safe[each] for each, _ in x.terms)
            numbers = low + 1, high, x.constant, *[coefficient for _, coefficient in x.terms]
            return parts and max(map(abs, numbers)) < 1 << 63

        for each in atoms_below((x,), self._safe):
            is_plain = each.kind not in (Kind.BIT_AND, Kind.POWER_OF_TWO)
            self._safe[each] = is_plain and all(map(fits, each.operands))
        return fits(x)

    def note_failure(self, *forms: Form) -> None:
        """Note forms that could not be bounded.

        If that is for their size alone, a lower limit may do.
        """
        known = self._trips | self.fixed.keys()
        self.overflowed |= any(x.symbols <= known and not self.is_safe(x) for x in forms)

    def _exactly(self, symbol: Symbol) -> Exact:
        if symbol not in self._exact:
            relied = self._limits(symbol)
            self._exact[symbol] = Exact(self._simplify(symbol.expanded.form), relied)
        return self._exact[symbol]

    def _conjuncts(self, test: Symbol) -> Sequence[Form]:
        self._limits(test)
        return algebra.conjuncts(algebra.truth(test.expanded.form))

    def _limits(self, symbol: Symbol) -> frozenset[Hashable]:
        return frozenset[Hashable]().union(*map(self._declare, symbol.leaves))

    def _declare(self, leaf: Leaf) -> frozenset[Hashable]:
        """Give a variable its interval. Gives the variables whose limits that rests on."""
        if leaf not in self._relied:
            (low, high), relied = leaf.bounds, frozenset[Hashable]()
            if leaf.value and self.is_fixed(leaf.value):
                self.fixed[leaf.name], relied = leaf.value, frozenset({leaf.name})
                self.small.update([leaf.name] if max(-low, high) <= self.limit else [])
                low, high = max(low, -self.limit), min(high, self.limit)
            else:
                if leaf.value and leaf.source is Source.TRIP:
                    count = self.exact(self._facts.dominators.owners[leaf.value].args[0])
                    high, relied = max(int(self._box[count.form][1]) - 1, 0), count.relied
                    self._trips.add(leaf.name)
                self._ranks[leaf.name] = (leaf.depth << 32) + len(self._ranks)
            self._box.learnt[leaf.expr.form.terms[0][0]], self._relied[leaf] = (low, high), relied
        return self._relied[leaf]

    def _entered(self, op: Op, region: Region) -> Iterator[Symbol]:
        facts = self._facts
        if op.code is ops.FOR:
            trip, count = facts.symbol(region.params[0]), facts.symbol(op.args[0])
            yield from facts.within(trip, facts.symbols.number(0), count)
            yield facts.apply(ops.LT, BOOL, facts.symbols.number(0), count)
        pending = [(op.args[0], region is op.regions[0])] if op.code is ops.IF else []
        while pending:
            test, holds = pending.pop()
            if test.op and test.op.code is ops.NOT:
                pending.append((test.op.args[0], not holds))
            elif test.op and test.op.code is (ops.AND if holds else ops.OR) and len(pending) < 8:
                pending += [(arg, holds) for arg in test.op.args]
            else:
                yield (
                    facts.symbol(test) if holds else facts.apply(ops.NOT, BOOL, facts.symbol(test))
                )
