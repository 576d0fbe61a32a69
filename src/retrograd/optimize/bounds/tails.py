"""Tests for indices that are read from memory, and so cannot be bounded before the loop.

    j = cell[p]; a[j - 1]; a[j]; a[j + 1]   ->   if unsigned(j - 1) < len(a) - 2: with no checks

Once such an index is known, one unsigned comparison shows that `base + c` is in range and not
negative for all the offsets `c` that the rest of the block uses on that axis.
"""

from collections.abc import Container
from dataclasses import dataclass, field

from retrograd.analysis.integers.bridge import split_offset
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Effect, Op, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.optimize.bounds.index_checks import U64, IndexCheck, checks_in

_MOST_STARTS = 16


def is_below(b: Builder, x: Value, stop: Value) -> Value:
    """Whether 0 <= x < stop, for a `stop` that is not negative."""
    return b.emit(ops.LT, b.coerce(x, U64), b.coerce(stop, U64))


@dataclass(slots=True)
class TailTest:
    """A test before `ops[start:]` of a region. If it holds, no `covered` check does anything."""

    start: int
    covered: set[IndexCheck] = field(default_factory=set)
    offsets: dict[tuple[Value, Value], list[int]] = field(default_factory=dict)  # by base, extent

    @property
    def saving(self) -> int:
        """The checks and wraps that go, less the comparisons that come."""
        return len({check.op for check in self.covered}) - len(self.offsets)

    def emit(self, rewriter: Rewriter) -> Value:
        b = rewriter.b
        test: Value = TRUE
        for (base, extent), offsets in self.offsets.items():
            span = max(offsets) - min(offsets)
            room = b.sub(b.emit(ops.MAX, rewriter[extent], span), span)
            test = b.emit(ops.AND, test, is_below(b, b.add(rewriter[base], min(offsets)), room))
        return test


def tail_test(region: Region, dropped: Container[IndexCheck]) -> TailTest | None:
    """The test that saves the most in the straight end of a region, if any saves enough."""
    places: dict[Value, int] = {}
    loaded: set[Value] = set()
    checks: list[tuple[int, IndexCheck]] = []
    for place, op in enumerate(region.ops):
        places.update(dict.fromkeys(op.results, place))
        if op.code.effect is not Effect.NONE or not loaded.isdisjoint(op.args):
            loaded.update(op.results)
        if not op.regions:
            checks += [(place, check) for check, _ in checks_in(op) if check not in dropped]
        elif _has_loop(op):
            checks.clear()

    def starting_at(start: int) -> TailTest:
        test = TailTest(start)
        for place, check in checks:
            (base, offset), extent = split_offset(check.op.args[0]), check.op.args[1]
            known = max(places.get(base, -1), places.get(extent, -1)) < start <= place
            # Another index joins only to be checked: a wrap alone is there to be used.
            wanted = base in loaded or check.user is check.op or (base, extent) in test.offsets
            if known and wanted and (base in places or base in region.params):
                test.covered.add(check)
                test.offsets.setdefault((base, extent), []).append(offset)
        return test

    firsts: dict[Value, int] = {}
    for place, check in checks:
        if (base := split_offset(check.op.args[0])[0]) in loaded:
            firsts.setdefault(base, place)
    tests = map(starting_at, list(firsts.values())[:_MOST_STARTS])
    best = max(tests, key=lambda test: test.saving, default=None)
    return best if best and best.saving > 0 else None


def _has_loop(op: Op) -> bool:
    inside = (each for region in op.regions for each in region.walk())
    return any(each.regions and each.code is not ops.IF for each in (op, *inside))
