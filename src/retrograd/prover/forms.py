"""Normal forms: every expression is an integer combination of atoms.

Forms are interned, so equal ones are identical. Each has an `order` that depends only on its
structure. Sorting by it is what makes answers independent of the order in which facts arrive.

A condition is a form whose value is 0 or 1: a constant, a test atom, or one minus a test atom.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from enum import IntEnum, auto
from typing import TypeAlias
from weakref import WeakValueDictionary

LARGEST_SHIFT = 1 << 16
_PRIME = (1 << 61) - 31  # Python's own hash of integers confuses -1 with -2, and 2**61 with 1


class Kind(IntEnum):
    """What an atom computes from its operands."""

    VARIABLE = auto()  # the label is its name
    READ = auto()  # an unknown function, named by the label
    PRODUCT = auto()
    QUOTIENT = auto()  # floored; zero for a zero divisor
    REMAINDER = auto()  # likewise
    MAXIMUM = auto()
    SELECT = auto()
    BIT_AND = auto()
    POWER_OF_TWO = auto()  # zero for a negative exponent
    NONNEGATIVE = auto()
    IS_ZERO = auto()
    ALL = auto()


TESTS = frozenset({Kind.NONNEGATIVE, Kind.IS_ZERO, Kind.ALL})
UNKNOWNS = frozenset({Kind.VARIABLE, Kind.READ})

# A variable's name, or the label of a read: forms that share no symbol are independent.
Symbol: TypeAlias = Hashable
# Memory contents, by the label of a read and the values of its operands.
Memory: TypeAlias = dict[tuple[Hashable, tuple[int, ...]], int]


class Atom:
    """A term that is not a sum. Made by `atom`."""

    __slots__ = ("__weakref__", "kind", "label", "operands", "order", "symbols")

    def __init__(self, kind: Kind, operands: tuple[Form, ...], label: Hashable) -> None:
        self.kind = kind
        self.operands = operands
        self.label = label
        self.symbols: frozenset[Symbol] = _union(each.symbols for each in operands)
        seed = 0
        if label is not None:
            self.symbols |= {label}
            seed = int.from_bytes(hashlib.blake2b(repr(label).encode(), digest_size=7).digest())
        self.order: int = hash((kind, seed, *[each.order for each in operands]))

    def __repr__(self) -> str:
        if self.kind is Kind.VARIABLE:
            return str(self.label)
        return f"{self.label or self.kind.name.lower()}({', '.join(map(repr, self.operands))})"


class Form:
    """`constant` plus each atom times its coefficient. Made by `form`."""

    __slots__ = ("__weakref__", "constant", "order", "symbols", "terms")

    def __init__(self, terms: tuple[tuple[Atom, int], ...], constant: int) -> None:
        self.terms = terms
        self.constant = constant
        self.symbols: frozenset[Symbol] = _union(each.symbols for each, _ in terms)
        self.order: int = hash((constant % _PRIME, *[(a.order, c % _PRIME) for a, c in terms]))

    @property
    def atom(self) -> Atom | None:
        """The atom that this form is, if it is no more than that."""
        if len(self.terms) == 1 and self.constant == 0 and self.terms[0][1] == 1:
            return self.terms[0][0]
        return None

    @property
    def is_condition(self) -> bool:
        if not self.terms:
            return self.constant in (0, 1)
        (first, coefficient), *others = self.terms
        signs = (self.constant, coefficient)
        return not others and first.kind in TESTS and signs in ((0, 1), (1, -1))

    def __add__(self, other: Form | int) -> Form:
        if isinstance(other, int):
            return _intern(self.terms, self.constant + other)
        return combine(((self, 1), (other, 1)))

    def __sub__(self, other: Form | int) -> Form:
        return self + -other if isinstance(other, int) else combine(((self, 1), (other, -1)))

    def __mul__(self, factor: int) -> Form:
        terms = tuple([(each, c * factor) for each, c in self.terms]) if factor else ()
        return _intern(terms, self.constant * factor)

    def __neg__(self) -> Form:
        return self * -1

    def value(self, values: Mapping[Atom, int]) -> int:
        total = self.constant
        for each, coefficient in self.terms:
            total += coefficient * values[each]
        return total

    def __repr__(self) -> str:
        parts = [repr(each) if c == 1 else f"{c}*{each!r}" for each, c in self.terms]
        return " + ".join([*parts, str(self.constant)] if self.constant or not parts else parts)


_atoms: WeakValueDictionary[Hashable, Atom] = WeakValueDictionary()
_forms: WeakValueDictionary[Hashable, Form] = WeakValueDictionary()
_NO_SYMBOLS: frozenset[Symbol] = frozenset()


def _union(sets: Iterable[frozenset[Symbol]]) -> frozenset[Symbol]:
    union = _NO_SYMBOLS
    for each in sets:
        union = each if union <= each else union | each
    return union


def _intern(terms: tuple[tuple[Atom, int], ...], constant: int) -> Form:
    key = (terms, constant)
    return _forms.get(key) or _forms.setdefault(key, Form(terms, constant))


def order(node: Atom | Form) -> int:
    return node.order


def constant(value: int) -> Form:
    return _intern((), value)


def single(each: Atom) -> Form:
    return _intern(((each, 1),), 0)


def atom(kind: Kind, *operands: Form, label: Hashable = None) -> Form:
    """The form of one atom, exactly as given. `algebra` has the constructors that simplify."""
    key = (kind, operands, label)
    return single(_atoms.get(key) or _atoms.setdefault(key, Atom(kind, operands, label)))


def form(terms: Iterable[tuple[Atom, int]], constant: int = 0) -> Form:
    """The sum of terms whose atoms all differ."""
    kept = [term for term in terms if term[1]]
    if len(kept) > 1:
        kept.sort(key=lambda term: term[0].order)
    return _intern(tuple(kept), constant)


def combine(parts: Iterable[tuple[Form, int]], constant: int = 0) -> Form:
    """The sum of forms, each times its factor."""
    terms: dict[Atom, int] = {}
    for part, factor in parts:
        constant += factor * part.constant
        for each, coefficient in part.terms:
            terms[each] = terms.get(each, 0) + factor * coefficient
    return form(terms.items(), constant)


FALSE = ZERO = constant(0)
TRUE = ONE = constant(1)


def atoms_below(forms: Iterable[Form], done: Container[Atom]) -> Iterator[Atom]:
    """The atoms not yet `done`, operands first. The caller adds each one that it is given."""
    pending = [(each, False) for root in forms for each, _ in root.terms if each not in done]
    while pending:
        current, ready = pending.pop()
        if current in done:
            continue
        if ready or not current.operands:
            yield current
        else:
            pending.append((current, True))
            pending += [(each, False) for part in current.operands for each, _ in part.terms]


def compute(kind: Kind, operands: list[int]) -> int:
    """The value of an atom that is not an unknown."""
    first = operands[0]
    match kind:
        case Kind.NONNEGATIVE:
            return int(first >= 0)
        case Kind.IS_ZERO:
            return int(first == 0)
        case Kind.ALL:
            return int(all(operands))
        case Kind.PRODUCT:
            return math.prod(operands)
        case Kind.QUOTIENT:
            return first // operands[1] if operands[1] else 0
        case Kind.REMAINDER:
            return first % operands[1] if operands[1] else 0
        case Kind.MAXIMUM:
            return max(operands)
        case Kind.SELECT:
            return operands[1] if first else operands[2]
        case Kind.BIT_AND:
            return first & operands[1]
    if first > LARGEST_SHIFT:
        raise OverflowError(f"a shift by {first} is too large to evaluate")
    return 1 << first if first >= 0 else 0


class Model:
    """Values for the unknowns. Any that it was not given takes its `hints` value, or zero."""

    def __init__(self, hints: Mapping[Atom, int] | None = None) -> None:
        self.variables: dict[Symbol, int] = {}
        self.memory: Memory = {}
        self._hints = hints or {}
        self._values: dict[Atom, int] = {}

    def __getitem__(self, root: Form) -> int:
        values = self._values
        for each in atoms_below((root,), values):
            operands = [operand.value(values) for operand in each.operands]
            if each.kind is Kind.VARIABLE:
                values[each] = self.variables.setdefault(each.label, self._hints.get(each, 0))
            elif each.kind is Kind.READ:
                cell = (each.label, tuple(operands))
                values[each] = self.memory.setdefault(cell, self._hints.get(each, 0))
            else:
                values[each] = compute(each.kind, operands)
        return root.value(values)

    def satisfies(self, conditions: Iterable[Form]) -> bool:
        try:
            return all(self[condition] for condition in conditions)
        except OverflowError:
            return False

    def copy(self) -> Model:
        copy = Model()
        copy.include(self)
        return copy

    def include(self, other: Model) -> None:
        """Take on the values of a model of other symbols."""
        self.variables.update(other.variables)
        self.memory.update(other.memory)
