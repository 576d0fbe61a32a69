"""Symbolic lower bounds: the least that a form can be, in terms of the variables that stay fixed.

Varying variables are eliminated innermost first, each by the rows that bound it, so that
`n - 1 - j` under `j <= i` and `i < n` comes out as 0. Where a bound would be far from tight there
is none, since its user would then fail a test on every run.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from retrograd.prover import algebra
from retrograd.prover.forms import ONE, TESTS, ZERO, Atom, Form, Kind, Symbol, combine, single
from retrograd.prover.intervals import inequalities

_MOST_STEPS = 200


class Extremes:
    """One bounding problem. `ranks` numbers the varying variables, the innermost highest."""

    def __init__(self, ranks: Mapping[Symbol, int]) -> None:
        self._ranks = ranks
        self._steps = 0
        self.side_conditions: list[Form] = []  # the bounds hold if none of these is negative

    def varying(self, x: Form | Atom) -> frozenset[Symbol]:
        return frozenset(symbol for symbol in x.symbols if symbol in self._ranks)

    def least(self, x: Form, conditions: Sequence[Form]) -> Form | None:
        """A lower bound of `x` wherever the conditions hold."""
        bound = self._least(x, inequalities(conditions))
        for condition in conditions:
            if bound is None or not condition.terms:
                continue
            test, holds = algebra.literal(condition)
            if test.kind is Kind.IS_ZERO and not holds:  # as in `if i != 0: a[i - 1]`
                for excluded in (x - test.operands[0], x + test.operands[0]):
                    if not self.varying(excluded):
                        bound = algebra.select(algebra.equal(bound, excluded), bound + 1, bound)
        return bound

    def _rank(self, x: Form | Atom) -> int:
        return max([self._ranks[symbol] for symbol in self.varying(x)], default=-1)

    def _least(self, x: Form, rows: list[Form]) -> Form | None:
        if not self.varying(x):
            return x
        self._steps += 1
        factors = [factor for each, _ in x.terms for factor in algebra.factors(each)]
        innermost = max(factors, key=lambda f: (self._rank(f), bool(f.terms[0][0].operands)))
        if (pivot := innermost.atom) is None or self._steps > _MOST_STEPS:
            return None
        slope = _slope(x, innermost)
        rest = x - algebra.multiply(slope, innermost)

        def at(value: Form, *conditions: Form) -> Form | None:
            more = inequalities(algebra.conjuncts(algebra.all_of(conditions)))
            return self._least(rest + algebra.multiply(slope, value), rows + more)

        if pivot.kind is Kind.MAXIMUM:
            rising = not slope.terms and slope.constant > 0
            return (_best if rising else _worst)(map(at, pivot.operands))
        if pivot.kind is Kind.SELECT:
            condition, first, second = pivot.operands
            return _worst([at(first, condition), at(second, algebra.negation(condition))])
        if pivot.operands and self.varying(pivot) & (self.varying(rest) | self.varying(slope)):
            return self._least_with_quotient(rest, slope, pivot, rows)
        sides = (1, -1) if slope.terms else (1 if slope.constant > 0 else -1,)
        return _worst(_best(map(at, self._ends(pivot, side, rows))) for side in sides)

    def _least_with_quotient(
        self, rest: Form, slope: Form, pivot: Atom, rows: list[Form]
    ) -> Form | None:
        """Bound `rest + slope * (x // d)` as a whole, where `rest` varies with `x`."""
        x, divisor = pivot.operands[0], pivot.operands[-1]
        if pivot.kind is not Kind.QUOTIENT or divisor.terms or slope.terms:
            return None
        multiple = x - divisor + 1 if slope.constant > 0 else x
        scaled = self._least(rest * divisor.constant + multiple * slope.constant, rows)
        return scaled and -algebra.quotient(-scaled, divisor)

    def _ends(self, pivot: Atom, side: int, rows: list[Form]) -> list[Form]:
        """Bounds of an atom: lower ones for a `side` of 1, and upper ones for -1."""
        if pivot.kind in TESTS:
            return [ZERO if side > 0 else ONE]
        if pivot.kind is Kind.VARIABLE:
            ends = []
            for row in rows:
                if (size := side * dict(row.terms).get(pivot, 0)) > 0:
                    rest = row - single(pivot) * (side * size)
                    if self._rank(rest) < self._rank(pivot):
                        ends.append(algebra.quotient(rest, ONE * size) * -side)
            return ends
        if pivot.kind not in (Kind.QUOTIENT, Kind.REMAINDER) or self.varying(pivot.operands[1]):
            return []
        x, divisor = pivot.operands
        self.side_conditions.append(divisor - 1)
        if pivot.kind is Kind.REMAINDER:
            return [ZERO if side > 0 else divisor - 1]
        end = self._least(x * side, rows)
        return [algebra.quotient(end * side, divisor)] if end else []


def _slope(x: Form, factor: Form) -> Form:
    """What multiplies one occurrence of `factor` in the terms of `x`."""
    parts = []
    for each, coefficient in x.terms:
        others = list(algebra.factors(each))
        if factor in others:
            others.remove(factor)
            parts.append((algebra.monomial(others), coefficient))
    return combine(parts)


def _best(bounds: Iterable[Form | None]) -> Form | None:
    """Of lower bounds that all hold."""
    found = [bound for bound in bounds if bound]
    return reduce(algebra.maximum, found) if found else None


def _worst(bounds: Iterable[Form | None]) -> Form | None:
    """Of lower bounds of which one holds."""
    found = []
    for bound in bounds:
        if bound is None:
            return None
        found.append(bound)
    return reduce(algebra.minimum, found)
