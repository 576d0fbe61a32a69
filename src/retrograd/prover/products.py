"""Linear consequences for products of unknowns, which the linear solver sees as free.

From `i + 1 <= k` and `n >= 1` follows `(k - i - 1) * (n - 1) >= 0`, which is linear in `k * n`
and `i * n`. That one step shows that `i * n + j` is one-to-one for `0 <= j < n`.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import combinations

from retrograd.prover import algebra
from retrograd.prover.forms import Atom, Form, Kind, single
from retrograd.prover.intervals import Box
from retrograd.prover.lemmas import Case, by_sign

# The limits of machine integers say nothing useful about products, and are slow to reason with.
_USELESS = 1 << 24


def _key(factors: Sequence[Form]) -> tuple[int, ...]:
    return tuple(sorted([factor.order for factor in factors]))


def _divisors(product: Atom) -> Iterator[tuple[Form, ...]]:
    for size in range(1, len(product.operands)):
        yield from combinations(product.operands, size)


def _is_useful(row: Form) -> bool:
    return bool(row.terms) and abs(row.constant) < _USELESS


def _useful_bounds(x: Form, box: Box) -> list[Form]:
    low, high = box[x]
    rows = x - int(max(min(low, 1 << 8), -_USELESS)), -x + int(min(max(high, -1 << 8), _USELESS))
    return list(filter(_is_useful, rows))


def multiples(
    wrong: Sequence[Atom], known: Case, values: Mapping[Atom, int], box: Box, seen: Container[Form]
) -> Case:
    """Products of `known` rows with factors of the `wrong` products that `values` violate."""
    products = [each for each in values if each.kind is Kind.PRODUCT]
    wanted = {_key(part) for each in products for part in (each.operands, *_divisors(each))}
    multipliers = dict.fromkeys(part for each in wrong for part in _divisors(each))
    bounds = {part: _useful_bounds(algebra.monomial(part), box) for part in multipliers}
    rows = [
        *filter(_is_useful, known.nonnegative),
        *(row for each in bounds.values() for row in each),
    ]

    def is_new(lemma: Form, equation: bool) -> bool:
        if any(each not in values for each, _ in lemma.terms):
            return lemma not in seen
        return lemma.value(values) != 0 if equation else lemma.value(values) < 0

    nonnegative = [row for each in bounds.values() for row in each]
    zero: list[Form] = []
    for part in multipliers:

        def fits(row: Form, part: tuple[Form, ...] = part) -> bool:
            return all(_key(algebra.factors(each) + part) in wanted for each, _ in row.terms)

        for row in dict.fromkeys(filter(fits, rows)):
            nonnegative += [algebra.multiply(row, bound) for bound in bounds[part]]
        zero += [algebra.multiply(row, algebra.monomial(part)) for row in known.zero if fits(row)]
    return Case(
        [lemma for lemma in dict.fromkeys(nonnegative) if is_new(lemma, equation=False)],
        [lemma for lemma in dict.fromkeys(zero) if is_new(lemma, equation=True)],
    )


def _splits(product: Atom) -> Iterator[tuple[Form, Form]]:
    """Each factor, with the product of the others."""
    for place, factor in enumerate(product.operands):
        yield factor, algebra.monomial(product.operands[:place] + product.operands[place + 1 :])


def ordering(
    product: Atom, values: Mapping[Atom, int], box: Box, seen: Container[Form]
) -> list[Case]:
    """A comparison that would give `multiples` a row to work with, if there is one."""
    others = [each for each in values if each.kind is Kind.PRODUCT and each is not product]
    for factor, shared in _splits(product):
        if any(each not in values for each, _ in shared.terms):
            continue
        scale = shared.value(values)
        for other in others:
            for rival in (rival for rival, rest in _splits(other) if rest is shared):
                gap, found = factor - rival, values[product] - values[other]
                expected = gap.value(values) * scale
                monotonic = found * expected > 0 and abs(found) >= abs(scale)
                settled = gap - 1 in seen or -gap - 1 in seen or not gap.terms
                if found != expected and not monotonic and not settled:
                    return by_sign(gap, single(product) - single(other))
    for factor in product.operands:
        low, high = box[factor]
        if low <= 0 <= high and factor - 1 not in seen and -factor - 1 not in seen:
            zero, positive, negative = by_sign(factor, single(product))
            return [positive, zero, negative]
    return []
