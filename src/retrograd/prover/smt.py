"""Hands to z3 what the built-in search gave up on. This is the only module that imports it."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import z3

from retrograd.prover import algebra
from retrograd.prover.forms import TESTS, UNKNOWNS, Atom, Form, Kind, Model, atoms_below, single
from retrograd.prover.intervals import INF, Box, inequalities
from retrograd.prover.search import NoModel, Outcome

# In z3's own units of work. Unlike a timeout it repeats exactly, given a fresh context.
_RESOURCE_LIMIT = 1_000_000
_WIDEST = 136  # bits: enough for the product of two machine integers


def solve(conditions: Sequence[Form], known: Box) -> Outcome:
    """A model of the conditions, which imply the intervals in `known`."""
    box = Box(known.learnt)
    if not box.learn(inequalities(algebra.conjuncts(algebra.all_of(conditions)))):
        return NoModel.IMPOSSIBLE
    atoms: dict[Atom, None] = {}
    for each in atoms_below(conditions, atoms):
        atoms[each] = None
    bitwise = any(each.kind in (Kind.BIT_AND, Kind.POWER_OF_TWO) for each in atoms)
    width = _width([x for each in atoms for x in (single(each), *each.operands)], box)
    encoding = _BitVectors(box, int(width)) if bitwise and width <= _WIDEST else _Integers(box)
    for each in atoms:
        encoding.define(each)
    encoding.solver.add(*map(encoding.condition, conditions))
    answer = encoding.solver.check()
    if answer != z3.sat:
        return NoModel.IMPOSSIBLE if answer == z3.unsat else NoModel.UNKNOWN
    model = Model({each: encoding.value(each) for each in atoms if each.kind in UNKNOWNS})
    return model if model.satisfies(conditions) else NoModel.UNKNOWN


def _width(forms: Sequence[Form], box: Box) -> float:
    """The bits of a signed integer that holds any of these forms, or the difference of two."""
    largest = max([abs(end) for each in forms for end in box[each]], default=0)
    return INF if largest == INF else int(largest).bit_length() + 2


class _Integers:
    """Atoms as unbounded integers. Bitwise ones are exact only where their operands are bounded."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.context = z3.Context()
        self.solver = self.new_solver()
        self.solver.set("rlimit", _RESOURCE_LIMIT)
        self.solver.set("ctrl_c", False)  # or it would swallow the signal, and answer "unknown"
        self.terms: dict[Atom, Any] = {}
        self.tests: dict[Atom, Any] = {}
        self.functions: dict[Hashable, Any] = {}

    def new_solver(self) -> Any:
        return z3.SimpleSolver(ctx=self.context)

    def number(self, value: int) -> Any:
        return z3.IntVal(value, self.context)

    def value(self, each: Atom) -> int:
        return int(self.solver.model().eval(self.terms[each], model_completion=True).as_long())

    def form(self, x: Form) -> Any:
        parts = [self.terms[each] * self.number(c) for each, c in x.terms]
        return sum(parts, self.number(x.constant))

    def condition(self, x: Form) -> Any:
        if not x.terms:
            return z3.BoolVal(bool(x.constant), self.context)
        test, holds = algebra.literal(x)
        return self.tests[test] if holds else z3.Not(self.tests[test])

    def unknown(self, name: Hashable, operands: list[Any]) -> Any:
        if name not in self.functions:
            sorts = [self.number(0).sort()] * (len(operands) + 1)
            self.functions[name] = z3.Function(f"f{len(self.functions)}", *sorts)
        return self.functions[name](*operands)

    def define(self, each: Atom) -> None:
        operands = list(map(self.form, each.operands))
        if each.kind in TESTS:
            self.tests[each] = self._test(each, operands[0])
            self.terms[each] = z3.If(self.tests[each], self.number(1), self.number(0))
            return
        term = self.terms[each] = self._term(each, operands)
        if each.kind in (*UNKNOWNS, Kind.BIT_AND, Kind.POWER_OF_TWO):
            low, high = self.box[single(each)]
            if low > -INF:
                self.solver.add(term >= low)
            if high < INF:
                self.solver.add(term <= high)

    def _test(self, each: Atom, operand: Any) -> Any:
        if each.kind is Kind.ALL:
            return z3.And(*map(self.condition, each.operands))
        return operand == 0 if each.kind is Kind.IS_ZERO else operand >= 0

    def _term(self, each: Atom, operands: list[Any]) -> Any:
        if each.kind in UNKNOWNS:
            return self.unknown(each.label, operands)
        x, y = operands[0], operands[-1]
        match each.kind:
            case Kind.PRODUCT:
                return math.prod(operands[1:], start=x)
            case Kind.QUOTIENT | Kind.REMAINDER:
                return z3.If(y == 0, y, self.divide(x, y)[each.kind is Kind.REMAINDER])
            case Kind.MAXIMUM:
                return z3.If(x > y, x, y)
            case Kind.SELECT:
                return z3.If(self.condition(each.operands[0]), operands[1], y)
            case Kind.BIT_AND:
                return self.bit_and(each, x, y)
        return z3.If(x < 0, self.number(0), self.power_of_two(each, x))

    def divide(self, x: Any, y: Any) -> tuple[Any, Any]:
        # z3 keeps the remainder positive, which is floor division only for a positive divisor.
        return z3.If(y > 0, x / y, -x / -y), z3.If(y > 0, x % y, -(-x % -y))

    def bit_and(self, each: Atom, x: Any, y: Any) -> Any:
        bits = int(min(*[_width([operand], self.box) for operand in each.operands], 65))
        total = self.number(0)
        for bit in range(bits if bits < 65 else 1):
            total += z3.If(z3.And(x % 2 == 1, y % 2 == 1), self.number(1 << bit), self.number(0))
            x, y, weight = x / 2, y / 2, 2 << bit
        rest = self.unknown(Kind.BIT_AND, [x, y])
        for one, other in ((x, y), (y, x)):
            self.solver.add(z3.Implies(one >= 0, z3.And(rest >= 0, rest <= one)))
            self.solver.add(z3.Implies(one < 0, z3.And(rest <= other, rest > one + other)))
        return total + rest * weight

    def power_of_two(self, each: Atom, exponent: Any) -> Any:
        largest = int(max(min(self.box[each.operands[0]][1], _WIDEST), 0))
        power = self.unknown(Kind.POWER_OF_TWO, [exponent])
        self.solver.add(z3.Implies(exponent > largest, power > 1 << largest))
        for count in range(largest + 1):
            power = z3.If(exponent == count, self.number(1 << count), power)
        return power


class _BitVectors(_Integers):
    """Atoms as signed vectors so wide that no value that satisfies the conditions overflows."""

    def __init__(self, box: Box, width: int) -> None:
        super().__init__(box)
        self.width = width

    def new_solver(self) -> Any:
        return z3.SolverFor("QF_UFBV", ctx=self.context)

    def number(self, value: int) -> Any:
        return z3.BitVecVal(value, self.width, self.context)

    def value(self, each: Atom) -> int:
        half = 1 << self.width - 1
        return (super().value(each) ^ half) - half

    def divide(self, x: Any, y: Any) -> tuple[Any, Any]:
        return (x - x % y) / y, x % y

    def bit_and(self, each: Atom, x: Any, y: Any) -> Any:
        return x & y

    def power_of_two(self, each: Atom, exponent: Any) -> Any:
        return self.number(1) << exponent
