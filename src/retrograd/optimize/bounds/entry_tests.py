"""The test before a loop nest that makes the checks and wraps inside it needless."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.analysis.integers.emitting import FormEmitter
from retrograd.analysis.integers.nests import Nest, Path
from retrograd.ir import ops
from retrograd.ir.nodes import Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64
from retrograd.optimize.bounds.index_checks import IndexCheck
from retrograd.optimize.bounds.samples import Sample
from retrograd.optimize.bounds.tails import is_below
from retrograd.prover import Form

# See Note [Small before the nest]. The lower limits leave room for products of two and of three.
_LIMITS = (1 << 48, 1 << 30, 1 << 20)


def entry_test(
    facts: FunctionFacts, checks: Sequence[tuple[IndexCheck, Path]], samples: Sequence[Sample]
) -> EntryTest:
    """The test that covers the most checks, with the highest limit that does."""
    tests = []
    for limit in _LIMITS:
        tests.append(test := EntryTest(Nest(facts, limit), samples))
        for check, path in checks:
            test.cover(check, path)
        if not test.nest.overflowed:
            break
    return max(tests, key=lambda test: len(test.covered))


class EntryTest:
    """Conditions on values from before a nest. If all hold, no `covered` check does anything."""

    def __init__(self, nest: Nest, samples: Sequence[Sample]) -> None:
        self.nest = nest
        self.covered: set[IndexCheck] = set()
        self._samples = samples
        self._relied: set[Hashable] = set()
        # By the condition under which checks are reached, and then by terms: the least of the
        # forms that must not be negative. So `a[i - 1]` and `a[i]` share one comparison.
        self._rows: dict[Form, dict[object, Form]] = {}

    def cover(self, check: IndexCheck, path: Path) -> None:
        """Extend the test to a check, unless ordinary runs would then fail it."""
        nest, is_check = self.nest, check.op.code is ops.CHECK_INDEX
        if not is_check and nest.is_fixed(check.op.result):
            return
        index, extent = map(nest.exact, check.op.args)
        usable = nest.conditions(path, index)
        conditions = [each.form for each in usable]
        lowest = nest.least(index.form, conditions)
        if lowest and (nest.is_fixed(check.op.args[0]) or self._looks_negative(lowest[0])):
            lowest = nest.least(index.form + extent.form, conditions) if is_check else None
        needed = [lowest]
        if lowest and is_check:
            needed.append(nest.least(extent.form - index.form - 1, conditions))
        rows = [row for bound in needed if bound for row in (bound[0], *bound[1])]
        reached = nest.decided_before(conditions)
        if None in needed or not all(nest.is_safe(x) and nest.interval(x)[1] >= 0 for x in rows):
            nest.note_failure(index.form, extent.form, *conditions, *rows)
            return
        self.covered.add(check)
        self._relied.update(*[each.relied for each in (index, extent, *usable)])
        least = self._rows.setdefault(reached, {})
        for row in rows:
            if nest.interval(row)[0] < 0 and row.constant <= least.get(row.terms, row).constant:
                least[row.terms] = row

    def _looks_negative(self, bound: Form) -> bool:
        return self.nest.is_safe(bound) and any(
            self.nest.evaluate(bound, each) < 0 for each in self._samples
        )

    def emit(self, rewriter: Rewriter) -> Value:
        emitter = FormEmitter(rewriter, self.nest.fixed)
        b, limit, tests = rewriter.b, self.nest.limit, []
        for name, value in self.nest.fixed.items():
            if name in self._relied and name not in self.nest.small:
                raised = b.add(b.coerce(rewriter[value], I64), limit)
                tests.append(is_below(b, raised, const(2 * limit + 1)))
        for reached, rows in self._rows.items():
            holds = b.all([b.emit(ops.LE, 0, emitter.integer(row)) for row in rows.values()])
            tests.append(emitter.implies(reached, holds))
        return b.all(tests)
