"""Runs code without its checks and wraps where one test shows that they would do nothing.

    for i in range(n):                       if 0 <= k and n + k <= len(a):
        check_index(i + k, len(a))    ->         for i in range(n): a[i + k]
        a[wrap(i + k, len(a))]               else: the loop as it was

Where the test fails the original runs, so an error comes exactly when it always did. The unit is a
loop nest whose indices can be bounded before it, or else the end of a loop's body.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from retrograd.analysis.dominators import Dominators
from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.analysis.integers.nests import Path
from retrograd.ir import ops
from retrograd.ir.guesses import guess
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.optimize.bounds.entry_tests import EntryTest, entry_test
from retrograd.optimize.bounds.index_checks import IndexCheck, checks_in
from retrograd.optimize.bounds.samples import samples
from retrograd.optimize.bounds.tails import TailTest, tail_test
from retrograd.optimize.bounds.wraps import copy_access, wraps_of

_OPS_PER_CHECK = 100  # the most that are worth copying to be rid of one check or wrap
_SHORT_TAIL = 40  # in ops: only such a tail is copied again inside a copied nest
_TRIPS = 8  # a guess, to weigh a check by the loops around it
_CHECKS = ops.CHECK_INDEX, ops.WRAP


def hoist_checks(program: Program) -> Program:
    """The program with checked loops in two versions."""
    return program.map(lambda body: _Versioner(body, False).function(body), *_CHECKS)


def guess_checks_pass(program: Program) -> Program:
    """As `hoist_checks`, with only the first version of each nest. See Note [Guesses]."""
    return program.map(lambda body: _Versioner(body, True).function(body), *_CHECKS)


def _size(code: Sequence[Op]) -> int:
    return sum(1 + sum(region.size for region in op.regions) for op in code)


def _weight(path: Path) -> int:
    return int(_TRIPS ** sum(op.code in ops.LOOPS for op, _ in path))


@dataclass(slots=True)
class _Plan:
    """The nests to version in some code, and the number of ops that this copies."""

    tests: dict[Op, EntryTest] = field(default_factory=dict)
    size: int = 0
    stays_whole: bool = False  # it holds a launch or a long tail, so no loop around it is copied

    @property
    def covered(self) -> set[IndexCheck]:
        return set[IndexCheck]().union(*[test.covered for test in self.tests.values()])


class _Versioner(Rewriter):
    def __init__(self, body: Region, guessing: bool) -> None:
        super().__init__()
        self.guessing = guessing
        self.samples, self.dominators = samples(body), Dominators(body)
        self.tests = self._plan([body], in_loop=False).tests
        self.dropped: set[IndexCheck] = set()
        self.longest_tail: float = float("inf")
        self.in_loop = self.in_fallback = False

    def _plan(self, regions: Sequence[Region], in_loop: bool) -> _Plan:
        plan = _Plan()
        for region in regions:
            tail = in_loop and _worthwhile_tail(region, set())
            plan.stays_whole |= bool(tail and _size(region.ops[tail.start :]) > _SHORT_TAIL)
            for op in region.ops:
                if op.regions and not _is_fallback(op):
                    inner = self._plan(op.regions, in_loop or op.code is not ops.IF)
                    if op.code is ops.FOR and not inner.stays_whole:
                        inner = self._as_one_nest(op, inner) or inner
                    plan.tests |= inner.tests
                    plan.size += inner.size
                    plan.stays_whole |= inner.stays_whole or op.code is ops.LAUNCH
        return plan

    def _as_one_nest(self, loop: Op, inner: _Plan) -> _Plan | None:
        """Version a loop instead of those in it, if that saves as much and copies little more."""
        if not (checks := dict(checks_in(loop))):
            return None
        facts = FunctionFacts(self.dominators, boundary=loop.regions[0].params[0].depth)
        test = entry_test(facts, list(checks.items()), self.samples)
        size, before = _size([loop]), inner.covered
        gained, lost = test.covered - before, before - test.covered
        if sum(_weight(checks[check]) for check in lost) > sum(
            _weight(checks[check]) for check in gained
        ):
            return None
        # Beside an inner loop, a check runs too seldom to justify much.
        allowance = _OPS_PER_CHECK // _TRIPS if inner.tests else _OPS_PER_CHECK
        if not test.covered or size > 2 * inner.size + allowance * len(gained):
            return None
        return _Plan({loop: test}, size)

    def inline(self, region: Region, args: Sequence[Value] = ()) -> list[Value]:
        tail = self.in_loop and self.longest_tail and _worthwhile_tail(region, self.dropped)
        if not tail or _size(end := region.ops[tail.start :]) > self.longest_tail:
            return super().inline(region, args)
        super().inline(Region(region.params, region.ops[: tail.start], ()), args)
        rest = Region((), end, region.yields)
        return list(self._in_two_versions(tail, lambda: self.inline(rest), longest_tail=0))

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.code is ops.CHECK_INDEX and IndexCheck(op, op) in self.dropped:
            return ()
        if self.dropped and wraps_of(op):
            return copy_access(
                self, op, lambda wrap: self[wrap.args[0]] if (wrap, op) in self.dropped else None
            )
        if op in self.tests and not self.in_fallback:
            return self._in_two_versions(self.tests[op], lambda: self.copy(op), _SHORT_TAIL)
        return self.copy(op)

    def copy(self, op: Op) -> Sequence[Value]:
        if not op.regions or op.code is ops.IF:
            return super().copy(op)
        outer = self.in_loop, self.longest_tail
        self.in_loop, self.longest_tail = True, 0 if _is_fallback(op) else self.longest_tail
        regions = tuple(self.region(op, region) for region in op.regions)
        self.in_loop, self.longest_tail = outer
        info = (
            replace(op.attr, fallback=True) if self.in_fallback and op.code is ops.FOR else op.attr
        )
        return self.b.emit_all(op.code, *self.each(op.args), attr=info, regions=regions)

    def _in_two_versions(
        self, test: EntryTest | TailTest, emit: Callable[[], Sequence[Value]], longest_tail: int
    ) -> Sequence[Value]:
        outer = self.dropped, self.longest_tail, self.in_fallback

        def version(fast: bool) -> Sequence[Value]:
            self.dropped = outer[0] | test.covered if fast else outer[0]
            self.longest_tail, self.in_fallback = longest_tail if fast else 0, not fast
            return emit()

        if self.guessing and isinstance(test, EntryTest):
            guess(self.b, test.emit(self))
            results = version(True)
        else:
            results = self.b.if_else(test.emit(self), lambda: version(True), lambda: version(False))
        self.dropped, self.longest_tail, self.in_fallback = outer
        return results


def _is_fallback(op: Op) -> bool:
    return op.code is ops.FOR and bool(op.attr.fallback)


def _worthwhile_tail(region: Region, dropped: set[IndexCheck]) -> TailTest | None:
    tail = tail_test(region, dropped)
    return (
        tail if tail and _size(region.ops[tail.start :]) <= _OPS_PER_CHECK * tail.saving else None
    )
