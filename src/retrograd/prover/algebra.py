"""Constructors of forms. Each applies the identities that hold for all integers."""

import math
from collections.abc import Callable, Iterable, Sequence

from retrograd.prover.forms import (
    FALSE,
    LARGEST_SHIFT,
    ONE,
    TRUE,
    ZERO,
    Atom,
    Form,
    Kind,
    atom,
    atoms_below,
    combine,
    constant,
    form,
    order,
    single,
)

# Beyond these a product stays unexpanded, and a mask stays a bitwise operation.
_MOST_TERMS = 64
_HIGHEST_DEGREE = 8
_MOST_MASK_EDGES = 6


def variable(name: str) -> Form:
    return atom(Kind.VARIABLE, label=name)


# Conditions


def negation(condition: Form) -> Form:
    return combine(((condition, -1),), 1)


def literal(condition: Form) -> tuple[Atom, bool]:
    """The test of a condition that is not constant, and whether it is to hold."""
    return condition.terms[0][0], condition.constant == 0


def _content(x: Form) -> int:
    """The common factor of the coefficients, with the sign of the first."""
    factor = math.gcd(*[coefficient for _, coefficient in x.terms])
    return factor if x.terms[0][1] > 0 else -factor


def _divided(x: Form, factor: int) -> Form:
    if factor == 1:
        return x
    return form([(each, c // factor) for each, c in x.terms], x.constant // factor)


def _by_cases(x: Form, holds: Callable[[int], bool]) -> Form | None:
    """A test of a form that is constant, or that depends on one condition only."""
    if not x.terms:
        return TRUE if holds(x.constant) else FALSE
    if len(x.terms) > 1 or not (test := single(x.terms[0][0])).is_condition:
        return None
    without, with_ = holds(x.constant), holds(x.constant + x.terms[0][1])
    return test * (with_ - without) + int(without)


def nonnegative(x: Form) -> Form:
    if (simple := _by_cases(x, lambda value: value >= 0)) is not None:
        return simple
    if (factor := _content(x)) > 0:
        return atom(Kind.NONNEGATIVE, _divided(x, factor))
    return negation(atom(Kind.NONNEGATIVE, _divided(x + 1, factor)))


def is_zero(x: Form) -> Form:
    if (simple := _by_cases(x, lambda value: value == 0)) is not None:
        return simple
    factor = _content(x)
    return FALSE if x.constant % factor else atom(Kind.IS_ZERO, _divided(x, factor))


def at_most(x: Form, y: Form) -> Form:
    return nonnegative(y - x)


def less(x: Form, y: Form) -> Form:
    return nonnegative(combine(((y, 1), (x, -1)), -1))


def equal(x: Form, y: Form) -> Form:
    return is_zero(x - y)


def truth(x: Form) -> Form:
    return x if x.is_condition else negation(is_zero(x))


def conjuncts(condition: Form) -> tuple[Form, ...]:
    if (test := condition.atom) and test.kind is Kind.ALL:
        return test.operands
    return () if condition is TRUE else (condition,)


def all_of(conditions: Iterable[Form]) -> Form:
    parts = {part for condition in conditions for part in conjuncts(condition)}
    if FALSE in parts or len({literal(part)[0] for part in parts}) < len(parts):
        return FALSE
    if len(parts) < 2:
        return parts.pop() if parts else TRUE
    return atom(Kind.ALL, *sorted(parts, key=order))


def any_of(conditions: Iterable[Form]) -> Form:
    return negation(all_of(map(negation, conditions)))


def select(condition: Form, x: Form, y: Form) -> Form:
    if not condition.terms or x is y:
        return x if condition.constant else y
    if x.is_condition and y.is_condition:
        return any_of((all_of((condition, x)), all_of((negation(condition), y))))
    test, holds = literal(condition)
    return atom(Kind.SELECT, single(test), *((x, y) if holds else (y, x)))


# Arithmetic


def factors(each: Atom) -> tuple[Form, ...]:
    return each.operands if each.kind is Kind.PRODUCT else (single(each),)


def monomial(parts: Sequence[Form]) -> Form:
    """The product of factors, left unexpanded."""
    if len(parts) < 2:
        return parts[0] if parts else ONE
    return atom(Kind.PRODUCT, *sorted(parts, key=order))


def multiply(x: Form, y: Form) -> Form:
    if not x.terms or not y.terms:
        return x * y.constant if x.terms else y * x.constant
    left, right = ([(factors(each), c) for each, c in side.terms] for side in (x, y))
    degree = sum(max(len(parts) for parts, _ in side) for side in (left, right))
    if len(left) * len(right) > _MOST_TERMS or degree > _HIGHEST_DEGREE:
        return monomial((x, y))
    products = [(monomial(p + q), c * d) for p, c in left for q, d in right]
    return combine([*products, (x, y.constant), (y, x.constant)], -x.constant * y.constant)


def _split(x: Form, divisor: int) -> tuple[Form, Form, int]:
    """(whole, rest, d) such that x // divisor is whole + rest // d, for a positive divisor."""
    whole = form([(a, c // divisor) for a, c in x.terms if c % divisor == 0], x.constant // divisor)
    rest = x - whole * divisor
    common = math.gcd(divisor, *[c for _, c in rest.terms])
    return whole, _divided(rest, common), divisor // common


def quotient(x: Form, y: Form) -> Form:
    if x is ZERO or y is ZERO:
        return ZERO
    if y.terms:
        return atom(Kind.QUOTIENT, x, y)
    if y.constant < 0:
        return quotient(-x, -y)
    whole, rest, divisor = _split(x, y.constant)
    return whole + atom(Kind.QUOTIENT, rest, constant(divisor)) if rest.terms else whole


def remainder(x: Form, y: Form) -> Form:
    if x is ZERO or y is ZERO or x is y:
        return ZERO
    if y.terms:
        return atom(Kind.REMAINDER, x, y)
    if y.constant < 0:
        return -remainder(-x, -y)
    _, rest, divisor = _split(x, y.constant)
    common = y.constant // divisor
    reduced = atom(Kind.REMAINDER, rest, constant(divisor)) if rest.terms else ZERO
    return reduced * common + x.constant % common


def maximum(x: Form, y: Form) -> Form:
    if x.terms == y.terms:
        return x if x.constant > y.constant else y
    return atom(Kind.MAXIMUM, *sorted((x, y), key=order))


def minimum(x: Form, y: Form) -> Form:
    return -maximum(-x, -y)


# Bits. `or` and `xor` are sums of their operands and of their `and`.


def bit_and(x: Form, y: Form) -> Form:
    if x.is_condition and y.is_condition:
        return all_of((x, y))
    for one, other in ((x, y), (y, x)):
        if one.terms and one.is_condition:
            return select(one, remainder(other, constant(2)), ZERO)
    if not x.terms:
        x, y = y, x
    if x is y or not x.terms:
        return x if x is y else constant(x.constant & y.constant)
    if y.terms or (y.constant ^ y.constant << 1).bit_count() > _MOST_MASK_EDGES:
        return atom(Kind.BIT_AND, *sorted((x, y), key=order))
    if y.constant < 0:
        return x - bit_and(x, constant(~y.constant))
    mask, fields = y.constant, []
    while mask:
        lowest = mask & -mask
        run = mask & ~(mask + lowest)
        fields.append(
            (remainder(quotient(x, constant(lowest)), constant(run // lowest + 1)), lowest)
        )
        mask ^= run
    return combine(fields)


def bit_or(x: Form, y: Form) -> Form:
    return any_of((x, y)) if x.is_condition and y.is_condition else x + y - bit_and(x, y)


def bit_xor(x: Form, y: Form) -> Form:
    if x.is_condition and y.is_condition:
        return select(x, negation(y), y)
    return x + y - bit_and(x, y) * 2


def power_of_two(x: Form) -> Form:
    if x.terms or x.constant > LARGEST_SHIFT:
        return atom(Kind.POWER_OF_TWO, x)
    return constant(1 << x.constant) if x.constant >= 0 else ZERO


def shift_left(x: Form, count: Form) -> Form:
    return multiply(x, power_of_two(count))


def shift_right(x: Form, count: Form) -> Form:
    return select(nonnegative(count), quotient(x, power_of_two(count)), -less(x, ZERO))


# Rewriting


def _product(*parts: Form) -> Form:
    result = ONE
    for part in parts:
        result = multiply(result, part)
    return result


_CONSTRUCTORS: dict[Kind, Callable[..., Form]] = {
    Kind.PRODUCT: _product,
    Kind.QUOTIENT: quotient,
    Kind.REMAINDER: remainder,
    Kind.MAXIMUM: maximum,
    Kind.SELECT: select,
    Kind.BIT_AND: bit_and,
    Kind.POWER_OF_TWO: power_of_two,
    Kind.NONNEGATIVE: nonnegative,
    Kind.IS_ZERO: is_zero,
    Kind.ALL: lambda *conditions: all_of(conditions),
}


def replaced(x: Form, replacements: dict[Atom, Form]) -> Form:
    """`x` with every one of its own atoms replaced."""
    if each := x.atom:
        return replacements[each]
    return combine([(replacements[each], c) for each, c in x.terms], x.constant)


def rebuilt(each: Atom, replacements: dict[Atom, Form]) -> Form:
    """An atom with the atoms of its operands replaced."""
    operands = tuple([replaced(operand, replacements) for operand in each.operands])
    if operands == each.operands:
        return single(each)
    if each.kind is Kind.READ:
        return atom(Kind.READ, *operands, label=each.label)
    return _CONSTRUCTORS[each.kind](*operands)


class Substitution:
    """Replaces variables, all at once, and remembers its work from one form to the next."""

    def __init__(self, replacements: dict[str, Form]) -> None:
        self._names = frozenset(replacements)
        self._done = {variable(name).terms[0][0]: new for name, new in replacements.items()}

    def __call__(self, x: Form) -> Form:
        if self._names.isdisjoint(x.symbols):
            return x
        for each in atoms_below((x,), self._done):
            self._done[each] = rebuilt(each, self._done)
        return replaced(x, self._done)
