"""Linear constraints over the integers.

Equations are removed by substitution, with Euclid's algorithm where no coefficient is one, which
decides congruences. Inequalities go by Fourier-Motzkin elimination, each rounded to the integers.
Values are then picked in reverse, nearest zero, branching where no integer fits.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Terms: TypeAlias = tuple[tuple[int, int], ...]  # (variable, coefficient), sorted
Values: TypeAlias = defaultdict[int, int]

_DEEPEST_BRANCH = 24
_MOST_SPLINTERS = 32


class Row(NamedTuple):
    """A sum that is zero or that is not negative. `blame` has a bit for each choice behind it."""

    terms: Terms
    constant: int
    blame: int


_Case: TypeAlias = tuple[list[Row], list[Row]]  # further inequalities and equations


class Conflict(Exception):
    """The choices in `blame` cannot all hold."""

    def __init__(self, blame: int) -> None:
        self.blame = blame


class Exhausted(Exception):
    """The budget is spent."""


@dataclass(slots=True)
class Budget:
    """A limit on work, counted in rows, so that giving up is repeatable."""

    left: int

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise Exhausted


def solve(rows: list[Row], equations: list[Row], budget: Budget, depth: int = 0) -> Values:
    """Small values that satisfy all the constraints. Raises Conflict if there are none."""
    system = _System(rows, equations, budget)
    steps = system.eliminate()
    values: Values = defaultdict(int)
    while steps:
        step = steps.pop()
        if isinstance(step, _Shift):
            values[step.variable] += _value(step.change, values)
        elif splinters := step.pick(values):
            break
    else:
        return values
    if depth == _DEEPEST_BRANCH:
        raise Exhausted
    blame = 0
    for more_rows, more_equations in splinters:
        try:
            more = _restated(more_rows, steps), _restated(more_equations, steps)
            return solve(rows + more[0], equations + more[1], budget, depth + 1)
        except Conflict as conflict:
            blame |= conflict.blame
    raise Conflict(blame)


def _combined(first: Terms, a: int, second: Terms, b: int) -> Terms:
    total = {variable: a * c for variable, c in first}
    for variable, c in second:
        total[variable] = total.get(variable, 0) + b * c
    return tuple(sorted([term for term in total.items() if term[1]]))


def _value(row: Row, values: Values) -> int:
    total = row.constant
    for variable, coefficient in row.terms:
        total += coefficient * values[variable]
    return total


class _Shift(NamedTuple):
    """A change of variable: the old value is the new one plus `change`."""

    variable: int
    change: Row

    @property
    def is_final(self) -> bool:
        """Whether the change cancels the variable, so that there is no new one."""
        return (self.variable, -1) in self.change.terms

    def apply(self, row: Row, sign: int = 1) -> Row:
        """The row in terms of the new variable or, with a sign of -1, of the old one."""
        for variable, coefficient in row.terms:
            if variable == self.variable:
                terms, constant, blame = self.change
                terms = _combined(row.terms, 1, terms, sign * coefficient)
                return Row(terms, row.constant + sign * coefficient * constant, row.blame | blame)
        return row


class _Projection(NamedTuple):
    """An eliminated variable, with the rows that bounded it and its coefficient's size in each."""

    variable: int
    lower: list[tuple[int, Row]]
    upper: list[tuple[int, Row]]

    def pick(self, values: Values) -> list[_Case]:
        """Give it the value nearest zero. If none fits, return cases that exclude this point."""
        lows = [(-(_value(row, values) // size), row) for size, row in self.lower]
        high = min([_value(row, values) // size for size, row in self.upper], default=None)
        low = max(lows, default=(None,))[0]
        if low is None or high is None or low <= high:
            values[self.variable] = low if low is not None and low > 0 else min(high or 0, 0)
            return []
        size, row = next(
            bound for bound, (end, _) in zip(self.lower, lows, strict=True) if end == low
        )
        slack = _value(row, values) + size * low
        if size > _MOST_SPLINTERS:
            above, below = ((self.variable, 1),), ((self.variable, -1),)
            cases: list[_Case] = [([Row(above, -low, 0)], []), ([Row(below, low - 1, 0)], [])]
            return cases if low <= 0 else cases[::-1]
        # Splitting on the variable may never end if it is unbounded. Its row's slack is small.
        exact: list[_Case] = [
            ([], [row._replace(constant=row.constant - k)]) for k in range(slack + 1)
        ]
        return [([row._replace(constant=row.constant - slack - 1)], []), *exact]


def _restated(rows: list[Row], steps: list[_Shift | _Projection]) -> list[Row]:
    """Rows as they would have read before these steps."""
    for step in reversed(steps):
        if isinstance(step, _Shift) and not step.is_final:
            rows = [step.apply(row, -1) for row in rows]
    return rows


class _System:
    """The constraints that are left."""

    def __init__(self, rows: list[Row], equations: list[Row], budget: Budget) -> None:
        self.budget = budget
        self.equations = list(equations)
        self.rows: dict[Terms, Row] = {}
        # For each variable, the size of its coefficient in the rows that bound it below and above.
        self.uses: dict[int, tuple[dict[Terms, int], dict[Terms, int]]] = {}
        for row in rows:
            self.add(*row)

    def add(self, terms: Terms, constant: int, blame: int) -> None:
        self.budget.spend(1)
        if not terms:
            if constant < 0:
                raise Conflict(blame)
            return
        if (factor := math.gcd(*[c for _, c in terms])) > 1:
            terms, constant = tuple([(v, c // factor) for v, c in terms]), constant // factor
        if (known := self.rows.get(terms)) is not None and known.constant <= constant:
            return
        if (opposite := self.rows.get(tuple([(v, -c) for v, c in terms]))) is not None:
            if constant + opposite.constant < 0:
                raise Conflict(blame | opposite.blame)
            if constant + opposite.constant == 0:
                self.equations.append(Row(terms, constant, blame | opposite.blame))
        self.rows[terms] = Row(terms, constant, blame)
        for variable, coefficient in terms:
            if variable not in self.uses:
                self.uses[variable] = ({}, {})
            self.uses[variable][coefficient < 0][terms] = abs(coefficient)

    def eliminate(self) -> list[_Shift | _Projection]:
        steps: list[_Shift | _Projection] = []
        while self.equations or self.uses:
            if not self.equations:
                steps.append(self._project(min(self.uses, key=self._cost)))
            elif shift := self._reduce(self.equations.pop()):
                steps.append(shift)
                self.equations = list(map(shift.apply, self.equations))
                _, lower, upper = self._take(shift.variable)
                for _, row in lower + upper:
                    self.add(*shift.apply(row))
        return steps

    def _reduce(self, equation: Row) -> _Shift | None:
        """A change of variable that solves an equation, or else shrinks its coefficients."""
        terms, constant, blame = equation
        factor = math.gcd(*[c for _, c in terms])
        if constant % factor if terms else constant:
            raise Conflict(blame)
        if not terms:
            return None
        variable, pivot = min(terms, key=lambda term: abs(term[1]))
        if abs(pivot) == factor:
            change = tuple([(v, -c // pivot) for v, c in terms])
            return _Shift(variable, Row(change, -constant // pivot, blame))
        self.equations.append(equation)
        nearest = [(v, -((2 * c + pivot) // (2 * pivot))) for v, c in terms if v != variable]
        return _Shift(variable, Row(tuple(nearest), 0, 0))

    def _cost(self, variable: int) -> tuple[bool, int]:
        """Whether eliminating it may admit points with no integer above them; the rows gained."""
        lower, upper = self.uses[variable]
        inexact = bool(lower and upper) and max(lower.values()) > 1 and max(upper.values()) > 1
        return inexact, len(lower) * len(upper) - len(lower) - len(upper)

    def _project(self, variable: int) -> _Projection:
        projection = self._take(variable)
        for a, lower in projection.lower:
            for b, upper in projection.upper:
                terms = _combined(lower.terms, b, upper.terms, a)
                self.add(terms, b * lower.constant + a * upper.constant, lower.blame | upper.blame)
        return projection

    def _take(self, variable: int) -> _Projection:
        """Remove the rows that bound a variable."""
        sides = []
        for side in self.uses.pop(variable, ({}, {})):
            sides.append([(size, self.rows.pop(terms)) for terms, size in side.items()])
            for terms in side:
                for other, coefficient in terms:
                    if other != variable:
                        del self.uses[other][coefficient < 0][terms]
        return _Projection(variable, *sides)
