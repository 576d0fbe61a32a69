"""One fixed set of conditions, prepared once for every query that involves it."""

from enum import Enum, auto
from functools import cached_property, lru_cache

from retrograd.prover.forms import FALSE, Form, Kind, order, single
from retrograd.prover.intervals import EVERYTHING, Box, Interval, Simplifier, inequalities
from retrograd.prover.lemmas import Case
from retrograd.prover.linear import Budget, Conflict
from retrograd.prover.search import Branch, NoModel, Outcome, search

_SIMPLIFYING_ROUNDS = 3
# What a search may spend, in rows of the linear solver.
_HASTY_WORK = 800
_WORK = 20_000
_WORK_PER_CONDITION = 200


class Effort(Enum):
    """How far a query goes before it gives up."""

    HASTY = auto()
    BUILT_IN = auto()
    THOROUGH = auto()  # with z3


class Context:
    """Tries intervals, then the built-in search, then z3. Its answers depend only on the set."""

    def __init__(self, conditions: frozenset[Form]) -> None:
        self.conditions = conditions
        self._sorted = self._simplified = sorted(conditions, key=order)
        self._box = Box()
        self._simplify = Simplifier(self._box)
        self._outcomes: dict[tuple[Form, Effort], Outcome] = {}
        self._possible = FALSE not in conditions and self._narrow()

    def interval(self, x: Form) -> Interval:
        """Bounds that are quick to find, if not tight."""
        return self._box[self._simplify(x)] if self._possible else EVERYTHING

    def solve(self, goal: Form, effort: Effort) -> Outcome:
        """A model of the conditions and `goal`. It is shared: copy it before using it."""
        key = (goal, effort)
        if key not in self._outcomes:
            thorough = effort is Effort.THOROUGH
            self._outcomes[key] = self._ask_z3(goal) if thorough else self._search(goal, effort)
        return self._outcomes[key]

    def _narrow(self) -> bool:
        """Learn intervals and simplify the conditions by them, each helping the other."""
        for _ in range(_SIMPLIFYING_ROUNDS):
            before = self._simplified
            if not self._box.learn(inequalities(before)):
                return False
            self._simplify = Simplifier(self._box)
            self._simplified = list(map(self._simplify.constraint, self._sorted))
            if self._simplified == before:
                break
        return FALSE not in self._simplified

    @cached_property
    def _start(self) -> Branch | None:
        # A simplified condition equals the original only inside the box.
        changed = [
            old for old, new in zip(self._sorted, self._simplified, strict=True) if old is not new
        ]
        symbols = frozenset[object]().union(*[each.symbols for each in changed])
        variables = [x for x in self._box.learnt if x.kind is Kind.VARIABLE and x.label in symbols]
        limits = [row for each in variables for row in self._box.rows(single(each))]
        branch = Branch(self._box)
        try:
            branch.add(Case(limits, (), self._simplified), 0)
        except Conflict:
            return None
        return branch

    def _search(self, goal: Form, effort: Effort) -> Outcome:
        if not self._possible or (simple := self._simplify(goal)) is FALSE or self._start is None:
            return NoModel.IMPOSSIBLE
        work = _WORK + _WORK_PER_CONDITION * len(self._sorted)
        budget = Budget(_HASTY_WORK if effort is Effort.HASTY else work)
        return search(self._start, simple, [goal, *self._sorted], budget)

    def _ask_z3(self, goal: Form) -> Outcome:
        if (outcome := self.solve(goal, Effort.BUILT_IN)) is not NoModel.UNKNOWN:
            return outcome
        from retrograd.prover import smt  # importing z3 takes longer than most compilations

        return smt.solve([goal, *self._sorted], self._box)


prepared = lru_cache(maxsize=2048)(Context)
