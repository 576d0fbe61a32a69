"""What each kind of atom means, in linear terms: axioms, and cases of which one must hold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from retrograd.prover import algebra
from retrograd.prover.forms import (
    TESTS,
    UNKNOWNS,
    Atom,
    Form,
    Kind,
    atoms_below,
    constant,
    single,
)
from retrograd.prover.intervals import INF, Box, all_ones

NONLINEAR = frozenset({Kind.PRODUCT, Kind.BIT_AND, Kind.POWER_OF_TWO})
_LARGEST_EXPONENT = 256


class Case(NamedTuple):
    """Forms that are not negative, forms that are zero, and conditions that hold."""

    nonnegative: Sequence[Form] = ()
    zero: Sequence[Form] = ()
    conditions: Sequence[Form] = ()
    mentioned: Sequence[Atom] = ()  # to be given values, though no row may hold them


def reads_in(x: Form) -> list[Atom]:
    seen: dict[Atom, None] = {}
    if not all(isinstance(symbol, str) for symbol in x.symbols):
        for each in atoms_below((x,), seen):
            seen[each] = None
    return [each for each in seen if each.kind is Kind.READ]


def _divides_by_constant(each: Atom) -> bool:
    return each.kind in (Kind.QUOTIENT, Kind.REMAINDER) and not each.operands[1].terms


def axioms(each: Atom, box: Box) -> Case:
    """What always holds of an atom. For division by a constant, that is all there is to say."""
    if each.kind in UNKNOWNS:
        return Case(mentioned=reads_in(single(each)))
    value, x, y = single(each), each.operands[0], each.operands[-1]
    if _divides_by_constant(each):
        rest = x - algebra.quotient(x, y) * y.constant
        if each.kind is Kind.REMAINDER:
            return Case(zero=[value - rest])
        return Case([rest, y - rest - 1])
    rows = box.rows(value)
    if each.kind is Kind.MAXIMUM:
        rows += [value - x, value - y]
    elif each.kind is Kind.BIT_AND:
        either = x + y - value
        for one, other in ((x, y), (y, x)):
            if box[one][0] >= 0:
                rows.append(one - value)
            if box[one][0] >= 0 and box[other][0] > -INF:
                rows.append(either - int(box[other][0]))
        if (top := all_ones(max(box[x][1], box[y][1]))) < INF:
            rows.append(-either + int(top))
    if each.kind in NONLINEAR:
        return Case(rows, mentioned=[part for x in each.operands for part, _ in x.terms])
    return Case(rows, mentioned=reads_in(value))


def has_cases(each: Atom) -> bool:
    piecewise = each.kind in (Kind.MAXIMUM, Kind.SELECT, Kind.QUOTIENT, Kind.REMAINDER)
    return each.kind in TESTS or (piecewise and not _divides_by_constant(each))


def cases(each: Atom) -> list[Case]:
    """The pieces of an atom that `has_cases`."""
    value, x, y = single(each), each.operands[0], each.operands[-1]
    if each.kind is Kind.MAXIMUM:
        return [Case(zero=[value - x]), Case([y - x - 1], [value - y])]
    if each.kind is Kind.SELECT:
        otherwise = Case((), [value - y], [algebra.negation(x)])
        return [Case((), [value - each.operands[1]], [x]), otherwise]
    if each.kind in TESTS:
        return [Case((), [value], [algebra.negation(value)]), Case((), [value - 1], [value])]
    whole, rest = algebra.quotient(x, y), algebra.remainder(x, y)
    exact = [algebra.multiply(whole, y) + rest - x]
    positive, negative = Case([rest, y - rest - 1], exact), Case([-rest, rest - y - 1], exact)
    return [positive, negative, Case(zero=[y, whole, rest])]


def alternatives(condition: Form) -> list[Case]:
    """The ways in which an equation or a conjunction can fail."""
    test, _ = algebra.literal(condition)
    if test.kind is Kind.IS_ZERO:
        return by_sign(test.operands[0])[1:]
    return [Case(conditions=[algebra.negation(part)]) for part in test.operands]


def by_sign(x: Form, *if_zero: Form) -> list[Case]:
    """`x` is zero, and then so are `if_zero`; or it is positive; or negative."""
    return [Case(zero=[x, *if_zero]), Case([x - 1]), Case([-x - 1])]


def by_value(each: Atom, values: Mapping[Atom, int], box: Box) -> list[Case]:
    """Fixing its most confined operand makes a product or a bitwise atom linear."""
    value = single(each)
    if each.kind is Kind.POWER_OF_TWO:
        (exponent,) = each.operands
        if (at := min(exponent.value(values), _LARGEST_EXPONENT)) < 0:
            return [Case([-exponent - 1], [value]), Case([exponent, value - 1])]
        return [
            Case(zero=[exponent - at, value - (1 << at)]),
            Case([exponent - at - 1, value - (2 << at)]),
            Case([-exponent + at - 1, -value + (1 << at >> 1)]),
        ]
    others = list(each.operands)
    fixed = min([x for x in others if x.terms], key=lambda x: _width(*box[x]))
    others.remove(fixed)
    at = fixed.value(values)
    if each.kind is Kind.PRODUCT:
        linear = algebra.monomial(others) * at
    else:
        linear = algebra.bit_and(others[0], constant(at))
    return by_sign(fixed - at, value - linear)


def _width(low: float, high: float) -> float:
    return INF if low == -INF or high == INF else high - low


def same_or_apart(first: Atom, second: Atom) -> list[Case]:
    """Two reads of one memory have one value, or else their indices differ."""
    gaps = [x - y for x, y in zip(first.operands, second.operands, strict=True)]
    apart = [case for gap in gaps for case in by_sign(gap)[1:]]
    return [Case(zero=[single(first) - single(second), *gaps]), *apart]
