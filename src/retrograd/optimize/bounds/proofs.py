"""Drops the checks, wraps, clamps and comparisons whose outcome is proved.

for i in range(len(a)): check_index(i, len(a)); a[wrap(i, len(a))]   ->   for i in ...: a[i]
"""

from collections import defaultdict
from collections.abc import Sequence

from retrograd.analysis.dominators import Guard
from retrograd.analysis.integers.bridge import FunctionFacts, is_modelled
from retrograd.analysis.integers.counterexamples import Trials
from retrograd.analysis.integers.symbols import Leaf, Symbol, about_leaves
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Const, Op, OpCode, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import BOOL, I64
from retrograd.optimize.bounds.wraps import copy_access, wraps_of

# A proof sees only so many conditions, the nearest first, which keeps the pass linear.
_MOST_CONDITIONS = 16
_MOST_PER_LEAF = 6
_COMPARISONS = frozenset({ops.LT, ops.LE, ops.EQ, ops.NE})


def remove_proved_checks(program: Program) -> Program:
    """The program without what cannot fail. What that leaves unused is for dead code removal."""
    return program.map(lambda body: _Remover(body).function(body))


class _Knowledge:
    """The conditions in force as a sweep goes through a function, by the leaves they mention."""

    def __init__(self, facts: FunctionFacts) -> None:
        self._facts = facts
        self._stack: list[Symbol] = []
        self._about: dict[Leaf, list[Symbol]] = defaultdict(list)
        self._answers: dict[tuple[Symbol, ...], bool] = {}
        self._trials = Trials()

    def mark(self) -> int:
        return len(self._stack)

    def learn(self, guard: Guard) -> None:
        for condition in self._facts.conditions(guard):
            self._stack.append(condition)
            for leaf in condition.leaves:
                self._about[leaf].append(condition)

    def forget(self, mark: int) -> None:
        while len(self._stack) > mark:
            for leaf in self._stack.pop().leaves:
                self._about[leaf].pop()

    def proves(self, claim: Symbol) -> bool:
        if claim.constant is not None:
            return bool(claim.constant)
        conditions = self._relevant(claim)
        if self._trials.refute(claim, conditions):
            return False
        key = (claim, *conditions)
        if key not in self._answers:
            self._answers[key] = about_leaves(claim, conditions).plainly_entails(claim.expanded)
        return self._answers[key]

    def _relevant(self, claim: Symbol) -> list[Symbol]:
        found: dict[Symbol, None] = {}
        leaves = list(claim.leaves)
        for leaf in leaves:
            for condition in reversed(self._about[leaf][-_MOST_PER_LEAF:]):
                if condition not in found and len(found) < _MOST_CONDITIONS:
                    found[condition] = None
                    leaves += [other for other in condition.leaves if other not in leaves]
        return list(found)


class _Remover(Rewriter):
    def __init__(self, body: Region) -> None:
        super().__init__()
        self.facts = FunctionFacts(body)
        self.known = _Knowledge(self.facts)
        # Nothing proves that there is enough memory, and trying to is slow.
        self.budgets = {
            op.args[0]
            for op in body.walk()
            if op.code is ops.CHECK and issubclass(op.attr.exception, MemoryError)
        }

    def inline(self, region: Region, args: Sequence[Value] = ()) -> list[Value]:
        mark, guards = self.known.mark(), self.facts.dominators.guards
        self.bind(region.params, args)
        last = None
        for op in region.ops:
            # A passed `check_index` says little, and there are a great many of them.
            if (guard := guards[op]) and guard is not last and guard.op.code is not ops.CHECK_INDEX:
                self.known.learn(guard)
            last = guard
            self.visit(op)
        self.known.forget(mark)
        return self.each(region.yields)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if not self.budgets.isdisjoint(op.args[:1] if op.code is ops.CHECK else op.results):
            return self.copy(op)
        if op.code is ops.CHECK_INDEX and self._is_in_range(*op.args):
            return ()
        if op.code is ops.CHECK and self._is_true(op.args[0]):
            return ()
        if wraps_of(op):
            return copy_access(self, op, self._unwrapped)
        if op.code.elementwise and all(map(is_modelled, op.args)) and (known := self._decided(op)):
            return [known]
        return self.copy(op)

    def _decided(self, op: Op) -> Value | None:
        if op.code is ops.WRAP:
            return self._unwrapped(op)
        if op.code in (ops.MIN, ops.MAX):
            x, y = map(self.facts.symbol, op.args)
            for low, high, place in ((x, y, 0), (y, x, 1)):
                if self._holds(ops.LE, low, high):
                    return self[op.args[place if op.code is ops.MIN else 1 - place]]
        return self._truth(op.result) if op.code in _COMPARISONS else None

    def _unwrapped(self, wrap: Op) -> Value | None:
        if (new := self.values.get(wrap.result)) and (not new.op or new.op.code is not ops.WRAP):
            return new
        index, zero = self.facts.symbol(wrap.args[0]), self.facts.symbols.number(0)
        if self._holds(ops.LE, zero, index):
            return self[wrap.args[0]]
        return self.b.add(*self.each(wrap.args)) if self._holds(ops.LT, index, zero) else None

    def _is_in_range(self, index_value: Value, extent_value: Value) -> bool:
        index, extent = self.facts.symbol(index_value), self.facts.symbol(extent_value)
        if not self._holds(ops.LT, index, extent):
            return False
        if self._holds(ops.LE, self.facts.symbols.number(0), index):
            return True
        return self._holds(ops.LT, self.facts.apply(ops.NOT, I64, index), extent)

    def _holds(self, code: OpCode, x: Symbol, y: Symbol) -> bool:
        """Whether x < y, or x <= y."""
        strict = code is ops.LT
        if x.bounds[1] + strict <= y.bounds[0] or x.bounds[0] + strict > y.bounds[1]:
            return x.bounds[1] + strict <= y.bounds[0]
        return self.known.proves(self.facts.apply(code, BOOL, x, y))

    def _is_true(self, condition: Value) -> bool:
        return self[condition] is TRUE or self.known.proves(self.facts.symbol(condition))

    def _truth(self, condition: Value) -> Const | None:
        test = self.facts.symbol(condition)
        if self.known.proves(test):
            return TRUE
        return FALSE if self.known.proves(self.facts.apply(ops.NOT, BOOL, test)) else None
