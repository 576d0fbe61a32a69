"""Recognises one quantity under several spellings, and works out values where it is zero.

Each float is a linear form over *atoms*. Forms are compared by the structure of their atoms, with
the indices of loads left out, so that `z[i]` in one loop is `z[j]` in the next, and an element of a
temporary array is what was stored there. That is a guess at what the author meant: a rewrite that
relies on it must be right whatever the guess.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from retrograd.autodiff.origins import Origins
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value, zero
from retrograd.ir.types import BOOL, dtype_of, is_float

MOST_TERMS = 6
DEEPEST = 14  # ops, between a quantity and a value that is worked out from it
MAXIMA = {ops.MAX, ops.MAXIMUM}

Terms: TypeAlias = tuple[tuple[int, float], ...]  # the structures of atoms, and their weights


@dataclass(frozen=True, slots=True)
class Quantity:
    """`terms + offset`, with a first weight of one."""

    terms: Terms
    offset: float


@dataclass(frozen=True, slots=True)
class _Atom:
    structure: int
    indexed: tuple[int, ...]  # the same with indices, which orders `x[i]` and `x[i + 1]`
    identity: Hashable


@dataclass(frozen=True)
class _Form:
    weights: tuple[tuple[_Atom, float], ...]
    constant: float = 0.0

    @property
    def lead(self) -> float:
        return self.weights[0][1] if self.weights else 1.0

    @cached_property
    def quantity(self) -> Quantity:
        terms = tuple((atom.structure, _rounded(w / self.lead)) for atom, w in self.weights)
        return Quantity(terms, _rounded(self.constant / self.lead))


class Quantities:
    def __init__(self, origins: Origins, bodies: Iterable[Region]) -> None:
        self.origins = origins
        self.stored: dict[Value, Value] = {}  # for a load, what all that write there have stored
        self._forms: dict[Value, _Form] = {}
        self._indices: dict[Value, int] = {}
        self._numbers: dict[Hashable, int] = {}
        for body in bodies:
            self._scan(body, 0)

    def of(self, x: Value, y: Value | None = None) -> tuple[Quantity, bool]:
        """The quantity of which `x - y` is a multiple, and whether the multiple is positive."""
        form = self._form(x) if y is None else self._sum((self._form(x), 1), (self._form(y), -1))
        return form.quantity, form.lead > 0

    def ratio(self, x: Value, y: Value, indexed: bool) -> float | None:
        """`x / y`, if they are multiples of one quantity; if `indexed`, at the same indices."""
        one, other = self._form(x), self._form(y)
        places = [[atom.indexed for atom, _ in form.weights] for form in (one, other)]
        is_same = one.quantity == other.quantity and (not indexed or places[0] == places[1])
        return _rounded(one.lead / other.lead) if is_same else None

    def at_zero(self, value: Value, quantity: Quantity, above: bool | None = None) -> Any:
        """A number, or else a value that it equals there.

        With `above`, the tests of the quantity come out as they do just above zero, or just below.
        """
        known: dict[Value, Any] = {}

        def find(value: Value, depth: int) -> Any:
            if value not in known:
                known[value] = value if depth > DEEPEST else work_out(value, depth + 1)
            return known[value]

        def work_out(value: Value, depth: int) -> Any:
            if isinstance(value, Const):
                return value.value
            if (
                is_float(value.type)
                and (form := self._form(value)).quantity.terms == quantity.terms
            ):
                return form.lead * (form.quantity.offset - quantity.offset)
            if value in self.stored:
                return found if is_number(found := find(self.stored[value], depth)) else value
            if (op := value.op) is None:
                return value
            if op.code is ops.IF and is_number(taken := find(op.args[0], depth)):
                return find(op.regions[not taken].yields[op.results.index(value)], depth)
            if op.code in (ops.LT, ops.LE) and is_float(op.args[0].type):
                tested, rises = self.of(*op.args)
                if tested == quantity:
                    return op.code is ops.LE if above is None else above != rises
            if not op.code.elementwise:
                return value
            if (parts := shrunk(op)) and find(parts[1], depth) == 0:
                return 0  # a threshold is taken not to be negative
            return _evaluate(op, [find(arg, depth) for arg in op.args])

        return find(value, 0)

    def _scan(self, region: Region, loops: int) -> None:
        for op in region.ops:
            if op.code in ops.LOOPS:
                self._indices[op.regions[0].params[0]] = self._number("counter", loops)
            for inner in op.regions:
                self._scan(inner, loops + (op.code in ops.LOOPS))
            if op.code is ops.LOAD and is_float(op.result.type):
                self._forms[op.result] = self._loaded(op)
            elif op.code is ops.LOAD and op.result.type == BOOL:
                self._note_mask(op)
            elif op.code.elementwise and is_float(op.result.type):
                self._forms[op.result] = self._computed(op)
            elif op.code.elementwise:
                self._indices[op.result] = self._indexing(op)
            else:
                self._forms.update((v, self._form(v)) for v in op.results if is_float(v.type))

    def _note_mask(self, load: Op) -> None:
        if len(stored := self.origins.stored(load)) == 1:
            self.stored[load.result] = stored[0]

    def _number(self, *key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _index(self, value: Value) -> int:
        return self._indices[value] if value in self._indices else self._number(value)

    def _indexing(self, op: Op) -> int:
        """Wrapping and broadcasting do not make another index."""
        if op.code in (ops.WRAP, ops.SELECT):
            return self._index(op.args[0 if op.code is ops.WRAP else 2])
        return self._number(op.code, *map(self._index, op.args))

    def _form(self, value: Value) -> _Form:
        if isinstance(value, Const) and is_float(value.type):
            return _Form((), value.value)
        if value not in self._forms:
            self._forms[value] = _single(self._index(value), (), value)
        return self._forms[value]

    def _loaded(self, load: Op) -> _Form:
        place = self._number(*map(self._index, ops.indices(load)))
        writes = self.origins.all_writes(load)
        forms = [self._forms.get(w.args[1]) if w.code is ops.STORE else None for w in writes]
        first = (
            forms[0] if len({form and (form.quantity, form.lead) for form in forms}) == 1 else None
        )
        if first is None:
            structure = self._number(frozenset(self.origins.aliases.slots(load)))
            return _single(structure, (place,), load)
        self.stored[load.result] = writes[0].args[1]
        weights = (
            (_Atom(atom.structure, (*atom.indexed[:3], place), self._number(atom, load)), weight)
            for atom, weight in first.weights
        )
        return replace(first, weights=tuple(weights))

    def _computed(self, op: Op) -> _Form:
        forms, last = [self._form(arg) for arg in op.args], op.args[-1]
        if op.code in (ops.ADD, ops.SUB):
            return self._sum((forms[0], 1), (forms[1], 1 if op.code is ops.ADD else -1))
        if op.code is ops.NEG or (op.code is ops.CONVERT and is_float(last.type)):
            return self._sum((forms[0], -1 if op.code is ops.NEG else 1))
        if (
            op.code in (ops.MUL, ops.DIV)
            and isinstance(last, Const)
            and 1e-30 < abs(last.value) < 1e30
        ):
            return self._sum((forms[0], last.value if op.code is ops.MUL else 1 / last.value))
        operands = [self._number(form.quantity, form.lead) for form in forms]
        places = [self._number(*(atom.indexed for atom, _ in form.weights)) for form in forms]
        if op.code is ops.MUL:
            operands, places = sorted(operands), sorted(places)
        return _single(self._number(op.code, *operands), (self._number(*places),), op)

    def _sum(self, *parts: tuple[_Form, float]) -> _Form:
        totals: dict[_Atom, float] = defaultdict(float)
        for form, factor in parts:
            for atom, weight in form.weights:
                totals[atom] += factor * weight
        order = sorted(totals, key=lambda a: (a.structure, a.indexed, self._number(a.identity)))
        weights = tuple((atom, totals[atom]) for atom in order if totals[atom])
        form = _Form(weights, sum(factor * form.constant for form, factor in parts))
        if len(weights) <= MOST_TERMS:
            return form
        terms, place = form.quantity.terms, self._number(*(atom.indexed for atom in order))
        whole = _Atom(self._number(terms), (place,), self._number(terms, *order))
        return replace(form, weights=((whole, form.lead),))


def shrunk(op: Op) -> tuple[Value, Value] | None:
    """Of `max(abs(x) - t, 0)` in either order: the difference, and the `abs`."""
    for difference, other in (op.args, op.args[::-1]) if op.code in MAXIMA else ():
        if other is zero(other.type) and (inner := difference.op) and inner.code is ops.SUB:
            size = inner.args[0]
            return (difference, size) if size.op and size.op.code is ops.ABS else None
    return None


def is_number(found: Any) -> bool:
    return not isinstance(found, Value)


def _single(structure: int, indexed: tuple[int, ...], identity: Hashable) -> _Form:
    return _Form(((_Atom(structure, indexed, identity), 1.0),))


def _rounded(number: float) -> float:
    return float(f"{number:.12g}")


def _evaluate(op: Op, operands: list[Any]) -> Any:
    """Operands that are unknown are taken to be finite, and exponents to be positive."""
    if all(map(is_number, operands)):
        assert op.code.evaluate is not None
        with np.errstate(all="ignore"):
            typed = [dtype_of(arg.type).type(x) for arg, x in zip(op.args, operands, strict=True)]
            return np.asarray(op.code.evaluate(op, *typed)).item()
    if op.code is ops.SELECT and is_number(operands[0]):
        return operands[1 if operands[0] else 2]
    zeros = [is_number(operand) and operand == 0 for operand in operands]
    if (op.code is ops.MUL and any(zeros)) or (op.code in (ops.DIV, ops.POW) and zeros[0]):
        return 0
    if op.code in (ops.ADD, ops.SUB) and zeros[1]:
        return operands[0]
    return operands[1] if op.code is ops.ADD and zeros[0] else op.result
