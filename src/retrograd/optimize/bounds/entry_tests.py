"""The test before a loop nest that makes the checks and wraps inside it needless."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import TypeAlias

from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, Op, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64
from retrograd.optimize.bounds.nests import Exact, IndexCheck, Nest, Path
from retrograd.optimize.bounds.samples import Sample
from retrograd.optimize.bounds.tails import is_below
from retrograd.prover import algebra
from retrograd.prover.extremes import Extremes
from retrograd.prover.forms import Atom, Form, Kind, Model, Symbol, atoms_below
from retrograd.prover.intervals import Simplifier

# See Note [Small before the nest]. The lower limits leave room for products of two and of three.
_LIMITS = (1 << 48, 1 << 30, 1 << 20)

_CODES = {
    Kind.PRODUCT: ops.MUL,
    Kind.QUOTIENT: ops.FLOORDIV,
    Kind.REMAINDER: ops.MOD,
    Kind.MAXIMUM: ops.MAX,
}

# A lower bound, and the forms that must not be negative for it to hold.
_Bound: TypeAlias = tuple[Form, list[Form]]


def entry_test(
    loop: Op, sites: Sequence[tuple[IndexCheck, Path]], samples: Sequence[Sample]
) -> EntryTest:
    """The test that covers the most sites, with the highest limit that does."""
    tests = []
    for limit in _LIMITS:
        tests.append(test := EntryTest(Nest(loop, limit), samples))
        for site, path in sites:
            test.cover(site, path)
        if not test.nest.overflowed:
            break
    return max(tests, key=lambda test: len(test.covered))


class EntryTest:
    """Conditions on values from before a nest. If all hold, no `covered` site does anything."""

    def __init__(self, nest: Nest, samples: Sequence[Sample]) -> None:
        self.nest = nest
        self.covered: set[IndexCheck] = set()
        self._samples = samples
        self._simplify = Simplifier(nest.box)
        self._relied: set[Symbol] = set()
        self._bounds: dict[tuple[Form, ...], _Bound | None] = {}
        self._safe: dict[Atom, bool] = {}
        # By the condition under which sites are reached, and then by terms: the least of the
        # forms that must not be negative. So `a[i - 1]` and `a[i]` share one comparison.
        self._rows: dict[Form, dict[object, Form]] = {}

    def cover(self, site: IndexCheck, path: Path) -> None:
        """Extend the test to a site, unless ordinary runs would then fail it."""
        nest, is_check = self.nest, site.op.code is ops.CHECK_INDEX
        if not is_check and nest.is_fixed(site.op.result):
            return
        around = nest.conditions(path)
        index, extent = map(nest.exact, site.op.args)
        usable = [each for each in around if self._bears_on(each, index)]
        conditions = [part for each in usable for part in algebra.conjuncts(each.form)]
        lowest = self._least(index.form, conditions)
        if lowest and (nest.is_fixed(site.op.args[0]) or self._looks_negative(lowest[0])):
            lowest = self._least(index.form + extent.form, conditions) if is_check else None
        needed = [lowest]
        if lowest and is_check:
            needed.append(self._least(extent.form - index.form - 1, conditions))
        rows = [row for bound in needed if bound for row in (bound[0], *bound[1])]
        reached = algebra.all_of([each for each in conditions if each.symbols <= nest.fixed.keys()])
        if None in needed or not all(map(self._is_safe, (reached, *rows))):
            return
        if any(nest.box[row][1] < 0 for row in rows):
            return
        self.covered.add(site)
        self._relied.update(*[each.relied for each in (index, extent, *usable)])
        least = self._rows.setdefault(reached, {})
        for row in rows:
            if nest.box[row][0] < 0 and row.constant <= least.get(row.terms, row).constant:
                least[row.terms] = row

    def _bears_on(self, condition: Exact, index: Exact) -> bool:
        """A condition on unrelated data is left out, lest its operands have to be small."""
        symbols = condition.form.symbols & self.nest.ranks.keys()
        return symbols <= self.nest.trips | index.form.symbols

    def _least(self, x: Form, conditions: list[Form]) -> _Bound | None:
        key = (x, *conditions)
        if key not in self._bounds:
            extremes = Extremes(self.nest.ranks)
            known = [self._simplify.constraint(each) for each in conditions if each.terms]
            bound = extremes.least(self._simplify(x), known)
            self._bounds[key] = (self._simplify(bound), extremes.side_conditions) if bound else None
        return self._bounds[key]

    def _looks_negative(self, bound: Form) -> bool:
        for sample in self._samples:
            model = Model()
            model.variables = {name: sample(self.nest.fixed[name]) for name in bound.symbols}
            if model[bound] < 0:
                return True
        return False

    def _is_safe(self, x: Form) -> bool:
        """Whether machine integers compute a form exactly."""

        def fits(x: Form) -> bool:
            numbers = x.constant, *[coefficient for _, coefficient in x.terms]
            parts = all(self._safe[each] for each, _ in x.terms)
            return parts and self.nest.fits(x) and max(map(abs, numbers)) < 1 << 63

        for each in atoms_below((x,), self._safe):
            self._safe[each] = each.kind is not Kind.BIT_AND and all(map(fits, each.operands))
        return fits(x)

    def emit(self, rewriter: Rewriter) -> Value:
        emitter = _Emitter(rewriter, self.nest.fixed)
        b, limit, tests = rewriter.b, self.nest.limit, []
        for name, value in self.nest.fixed.items():
            if name in self._relied and not self.nest.is_always_small(value):
                raised = b.add(b.coerce(rewriter[value], I64), limit)
                tests.append(is_below(b, raised, const(2 * limit + 1)))
        for reached, rows in self._rows.items():
            holds = emitter.all([b.emit(ops.LE, 0, emitter.integer(row)) for row in rows.values()])
            tests.append(b.emit(ops.OR, emitter.condition(algebra.negation(reached)), holds))
        return emitter.all(tests)


class _Emitter:
    """Turns forms back into IR."""

    def __init__(self, rewriter: Rewriter, variables: dict[Symbol, Value]) -> None:
        self.b = rewriter.b
        self._rewriter = rewriter
        self._variables = variables
        self._atoms: dict[Atom, Value] = {}

    def all(self, tests: Sequence[Value]) -> Value:
        return reduce(partial(self.b.emit, ops.AND), tests) if tests else TRUE

    def integer(self, x: Form) -> Value:
        terms = [self.b.mul(self.b.coerce(self._atom(each), I64), c) for each, c in x.terms]
        return reduce(self.b.add, [*terms, const(x.constant)])

    def condition(self, x: Form) -> Value:
        if not x.terms:
            return self.b.emit(ops.NE, x.constant, 0)
        test, holds = algebra.literal(x)
        return self._atom(test) if holds else self.b.emit(ops.NOT, self._atom(test))

    def _atom(self, each: Atom) -> Value:
        if each not in self._atoms:
            self._atoms[each] = self._emit(each)
        return self._atoms[each]

    def _emit(self, each: Atom) -> Value:
        b, operands = self.b, each.operands
        match each.kind:
            case Kind.VARIABLE:
                return self._rewriter[self._variables[each.label]]
            case Kind.ALL:
                return self.all(list(map(self.condition, operands)))
            case Kind.NONNEGATIVE | Kind.IS_ZERO:
                code = ops.EQ if each.kind is Kind.IS_ZERO else ops.LE
                return b.emit(code, 0, self.integer(operands[0]))
            case Kind.SELECT:
                choices = map(self.integer, operands[1:])
                return b.emit(ops.SELECT, self.condition(operands[0]), *choices)
        return reduce(partial(b.emit, _CODES[each.kind]), map(self.integer, operands))
