"""Interval reasoning: bounds on forms, and the simplifications that those bounds allow."""

import math
from collections.abc import Iterable
from typing import TypeAlias

from retrograd.prover import algebra
from retrograd.prover.forms import (
    FALSE,
    TRUE,
    UNKNOWNS,
    Atom,
    Form,
    Kind,
    atoms_below,
    constant,
    single,
)

# Inclusive. An end is an integer or an infinity. The two never meet in arithmetic, where a huge
# integer would overflow.
Interval: TypeAlias = tuple[float, float]

INF = math.inf
EVERYTHING: Interval = (-INF, INF)
_ROUNDS = 8
_HUGE = 1 << 512  # an atom's bound beyond this is dropped


def inequalities(conditions: Iterable[Form]) -> list[Form]:
    """The forms that these conditions plainly say are not negative."""
    rows = []
    for condition in conditions:
        if condition.terms:
            test, holds = algebra.literal(condition)
            operand = test.operands[0]
            if test.kind is Kind.NONNEGATIVE:
                rows.append(operand if holds else -operand - 1)
            elif test.kind is Kind.IS_ZERO and holds:
                rows += [operand, -operand]
    return rows


class Box:
    """An interval for each atom."""

    def __init__(self, learnt: dict[Atom, Interval] | None = None) -> None:
        self.learnt = dict(learnt or {})
        self._cache: dict[Atom, Interval] = {}

    def __getitem__(self, x: Form) -> Interval:
        cache = self._cache
        low: float = x.constant
        high: float = x.constant
        for each, coefficient in x.terms:
            least, most = cache.get(each) or self._compute(each)
            if coefficient < 0:
                least, most = most, least
            low = -INF if low == -INF or abs(least) == INF else low + coefficient * least
            high = INF if high == INF or abs(most) == INF else high + coefficient * most
        return low, high

    def _compute(self, root: Atom) -> Interval:
        if root.kind in UNKNOWNS:
            self._cache[root] = self.learnt.get(root, EVERYTHING)
            return self._cache[root]
        for each in atoms_below((single(root),), self._cache):
            low, high = _interval(each, [self[operand] for operand in each.operands])
            least, most = self.learnt.get(each, EVERYTHING)
            low, high = (low if abs(low) < _HUGE else -INF), (high if abs(high) < _HUGE else INF)
            self._cache[each] = max(low, least), min(high, most)
        return self._cache[root]

    def learn(self, rows: list[Form]) -> bool:
        """Narrow the intervals, given that no row is negative. False if that cannot be."""
        rows = sorted(rows, key=lambda row: len(row.terms))
        for _ in range(_ROUNDS):
            before = self.learnt.copy()
            if not all(map(self._learn, rows)):
                return False
            if self.learnt == before:
                break
            self._cache = {}
        return True

    def _learn(self, row: Form) -> bool:
        cache = self._cache
        slack, unbounded = row.constant, []
        for term in row.terms:
            each, coefficient = term
            end = (cache.get(each) or self._compute(each))[coefficient > 0]
            if abs(end) == INF:
                unbounded.append(term)
            else:
                slack += coefficient * int(end)
        if len(unbounded) > 1 or (slack < 0 and not unbounded):
            return bool(unbounded)
        for each, coefficient in unbounded or row.terms:
            low, high = cache[each]
            start = 0 if unbounded else (high if coefficient > 0 else low)
            if coefficient > 0 and low < (bound := start - slack // coefficient):
                narrowed = bound, high
            elif coefficient < 0 and high > (bound := start + slack // -coefficient):
                narrowed = low, bound
            else:
                continue
            if abs(bound) < _HUGE:
                self.learnt[each] = cache[each] = narrowed
        return True

    def rows(self, x: Form) -> list[Form]:
        """The bounds of `x`, as forms that are not negative."""
        low, high = self[x]
        return [*([x - int(low)] if low > -INF else []), *([-x + int(high)] if high < INF else [])]


def _times(x: float, y: float) -> float:
    if abs(x) == INF or abs(y) == INF:
        return 0 if x == 0 or y == 0 else (INF if (x > 0) == (y > 0) else -INF)
    return x * y


def _divide(x: float, divisor: float) -> float:
    """Floor division by a positive divisor, either of which may be infinite."""
    if abs(x) == INF:
        return x
    return -(x < 0) if divisor == INF else x // divisor


def _less_one(x: float) -> float:
    return x if abs(x) == INF else x - 1


def all_ones(x: float) -> float:
    """The least 2**k - 1 that is not below `x`."""
    return x if x == INF else (1 << int(max(x, 0)).bit_length()) - 1


def _product(each: Atom, operands: list[Interval]) -> Interval:
    result: Interval = (1, 1)
    for operand in operands:
        corners = [_times(x, y) for x in result for y in operand]
        result = min(corners), max(corners)
    is_square = each.operands[::2] == each.operands[1::2]
    return (max(result[0], 0), result[1]) if is_square else result


def _interval(each: Atom, operands: list[Interval]) -> Interval:
    if each.kind in UNKNOWNS:
        return EVERYTHING
    (low, high), (least, most) = operands[0], operands[-1]
    match each.kind:
        case Kind.PRODUCT:
            return _product(each, operands)
        case Kind.QUOTIENT if least > 0:
            corners = [_divide(x, y) for x in operands[0] for y in (least, max(least, most))]
            return min(corners), max(corners)
        case Kind.QUOTIENT if least == 0:
            return min(low, 0), max(high, 0)
        case Kind.QUOTIENT:
            return min(low, -high, 0), max(high, -low, 0)
        case Kind.REMAINDER:
            top = max(_less_one(most), 0)
            return min(-_less_one(-least), 0), min(top, high) if low >= 0 else top
        case Kind.MAXIMUM:
            return max(low, least), max(high, most)
        case Kind.SELECT:
            return min(operands[1][0], least), max(operands[1][1], most)
        case Kind.BIT_AND:
            if tops := [top for bottom, top in operands if bottom >= 0]:
                return 0, min(tops)
            return _less_one(-all_ones(-min(low, least))), max(high, most)
        case Kind.POWER_OF_TWO:
            bottom = 1 << int(min(low, 256)) if low >= 0 else 0
            return bottom, 1 << int(max(high, 0)) if high < 512 else INF
    return 0, 1


class Simplifier:
    """Rewrites forms into ones that are equal inside a box.

    Most wraps, clamps and overflows that a program could have vanish here, before any search.
    """

    def __init__(self, box: Box) -> None:
        self._box = box
        self._done: dict[Atom, Form] = {}

    def __call__(self, x: Form) -> Form:
        for each in atoms_below((x,), self._done):
            self._done[each] = self._decided(each) or algebra.rebuilt(each, self._done)
        return algebra.replaced(x, self._done)

    def constraint(self, condition: Form) -> Form:
        """Simplify only inside a condition, which the box may have been learnt from."""
        test, holds = algebra.literal(condition)
        for operand in test.operands:
            self(operand)
        inside = algebra.rebuilt(test, self._done)
        return inside if holds else algebra.negation(inside)

    def _decided(self, each: Atom) -> Form | None:
        box = self._box
        if each.kind is Kind.VARIABLE:
            low, high = box.learnt.get(each, EVERYTHING)
            return constant(int(low)) if low == high else None
        if each.kind in (Kind.READ, Kind.PRODUCT, Kind.SELECT, Kind.ALL):
            return None
        first, *others = [algebra.replaced(operand, self._done) for operand in each.operands]
        low, high = box[first - others[0] if each.kind is Kind.MAXIMUM else first]
        match each.kind:
            case Kind.NONNEGATIVE if low >= 0 or high < 0:
                return TRUE if low >= 0 else FALSE
            case Kind.IS_ZERO if low > 0 or high < 0:
                return FALSE
            case Kind.MAXIMUM if low >= 0 or high <= 0:
                return first if low >= 0 else others[0]
            case Kind.QUOTIENT | Kind.REMAINDER if not others[0].terms and others[0].constant > 0:
                divisor = others[0].constant
                if (whole := _divide(low, divisor)) == _divide(high, divisor):
                    is_quotient = each.kind is Kind.QUOTIENT
                    return constant(int(whole)) if is_quotient else first - int(whole) * divisor
        return None
