"""The expanded constraints of a set of facts, and which of them a query has to look at."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from retrograd.prover import algebra
from retrograd.prover.context import Context, Effort, prepared
from retrograd.prover.forms import FALSE, TRUE, Form, Model, Symbol
from retrograd.prover.intervals import INF, Interval
from retrograd.prover.search import NoModel, Outcome

# A form that can exceed this is called unbounded.
_BEYOND_ANY_BOUND = 1 << 130


class Constraints:
    """Conditions in groups that share no symbol. A query involves only its own groups."""

    def __init__(
        self, ranges: dict[str, tuple[Form, ...]], assumed: list[tuple[Form, ...]]
    ) -> None:
        self._ranges: dict[Symbol, tuple[Form, ...]] = dict(ranges.items())
        self._conditions = frozenset[Form]().union(*ranges.values(), *assumed)
        self._groups: list[tuple[set[Symbol], Context]] | None = None
        self._contexts: dict[tuple[frozenset[Symbol], bool], Context] = {}
        self._contradictory: dict[Effort, bool] = {}

    def contradictory(self, effort: Effort) -> bool:
        if effort not in self._contradictory:
            outcomes = (group.solve(TRUE, effort) for _, group in self._grouped())
            self._contradictory[effort] = NoModel.IMPOSSIBLE in outcomes
        return self._contradictory[effort]

    def solve(self, goal: Form, effort: Effort) -> Outcome:
        """A model of `goal` and of the groups that it touches."""
        if goal is FALSE or FALSE in self._conditions:
            return NoModel.IMPOSSIBLE
        first = Effort.BUILT_IN if effort is Effort.THOROUGH else effort
        if self._around(goal, near=True).solve(goal, first) is NoModel.IMPOSSIBLE:
            return NoModel.IMPOSSIBLE
        return self._around(goal, near=False).solve(goal, effort)

    def complete(self, partial: Model, goal: Form, effort: Effort) -> Model | None:
        """What `solve` found for `goal`, extended to the other groups."""
        model = partial.copy()
        for symbols, group in self._grouped():
            if symbols.isdisjoint(goal.symbols):
                if not isinstance(other := group.solve(TRUE, effort), Model):
                    return None
                model.include(other)
        return model

    def bounds(self, x: Form, effort: Effort) -> Interval:
        context = self._around(x, near=False)
        low, high = context.interval(x)
        if low == high:
            return low, high

        def greatest(y: Form, limit: float) -> float:
            def reaches(level: int) -> int | NoModel:
                outcome = context.solve(algebra.nonnegative(y - level), effort)
                return outcome.copy()[y] if isinstance(outcome, Model) else outcome

            some = context.solve(TRUE, Effort.BUILT_IN)
            return _greatest(reaches, some.copy()[y] if isinstance(some, Model) else None, limit)

        try:
            return -greatest(-x, -low), greatest(x, high)
        except OverflowError:
            return low, high

    def _around(self, x: Form, near: bool) -> Context:
        key = (x.symbols, near)
        if key not in self._contexts:
            find = self._near if near else self._connected
            self._contexts[key] = prepared(frozenset(find(x.symbols)))
        return self._contexts[key]

    def _near(self, symbols: frozenset[Symbol]) -> Iterable[Form]:
        """The conditions on just these symbols and on those that their ranges depend on.

        An array's extent connects every index into it, but most proofs need only these.
        """
        reached, pending = set(symbols), list(symbols)
        for symbol in pending:
            for condition in self._ranges.get(symbol, ()):
                pending += condition.symbols - reached
                reached |= condition.symbols
        return [each for each in self._conditions if each.symbols <= reached]

    def _connected(self, symbols: frozenset[Symbol]) -> Iterable[Form]:
        touched = [group for theirs, group in self._grouped() if not theirs.isdisjoint(symbols)]
        return frozenset[Form]().union(*[group.conditions for group in touched])

    def _grouped(self) -> list[tuple[set[Symbol], Context]]:
        if self._groups is None:
            self._groups = [
                (symbols, prepared(group)) for symbols, group in _groups(self._conditions)
            ]
        return self._groups


def _groups(conditions: frozenset[Form]) -> Iterable[tuple[set[Symbol], frozenset[Form]]]:
    users: dict[Symbol, list[Form]] = {}
    for condition in conditions:
        for symbol in condition.symbols:
            users.setdefault(symbol, []).append(condition)
    if FALSE in conditions:
        yield set(), frozenset({FALSE})
    while users:
        symbol, members = users.popitem()
        symbols = {symbol}
        for member in members:
            for symbol in member.symbols - symbols:
                symbols.add(symbol)
                members += users.pop(symbol)
        yield symbols, frozenset(members)


def _greatest(reaches: Callable[[int], int | NoModel], found: int | None, limit: float) -> float:
    """The least upper bound that can be proved, given a value `found` and a proved `limit`.

    `reaches(level)` gives a value at or above the level. The answer tends to lie near one end,
    so probes step in from both by growing strides, and bisect once those meet.
    """
    if limit == INF:
        if reaches(_BEYOND_ANY_BOUND) is not NoModel.IMPOSSIBLE:
            return INF
        limit = _BEYOND_ANY_BOUND - 1
    low, high = -_BEYOND_ANY_BOUND if found is None else found, int(limit)
    stride, from_above = 1, True
    while low < high:
        step = min(stride, (high - low + 1) // 2)
        level = high + 1 - step if from_above else low + step
        match reaches(level):
            case NoModel.IMPOSSIBLE:
                high = level - 1
            case int(value):
                low = value
            case _:
                break
        stride, from_above = stride if from_above else 4 * stride, not from_above
    return INF if high == _BEYOND_ANY_BOUND - 1 else high
