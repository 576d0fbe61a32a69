"""The built-in decision procedure: linear solving, refined only where its answer is wrong.

The linear solver treats every atom as free, apart from its axioms. If its values really satisfy
the conditions, they are a model. If not, some disjunction or atom is violated, and the search
splits on that one alone. Each row remembers the choices behind it, so a split that had no part
in a conflict is not tried further.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from enum import Enum, auto
from typing import TypeAlias

from retrograd.prover import algebra, lemmas, linear, products
from retrograd.prover.forms import TRUE, Atom, Form, Kind, Model, compute, single
from retrograd.prover.intervals import Box
from retrograd.prover.lemmas import Case
from retrograd.prover.linear import Budget, Conflict, Exhausted, Row

_DEEPEST = 100


class NoModel(Enum):
    """The outcome of a search that finds no model."""

    IMPOSSIBLE = auto()
    UNKNOWN = auto()


Outcome: TypeAlias = Model | NoModel


class Branch:
    """What is assumed on one path of the search. Adding to it may raise Conflict."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.columns: dict[Atom, int] = {}
        self.rows: dict[Form, Row] = {}
        self.equations: dict[Form, Row] = {}
        self.conditions: dict[Form, int] = {}  # with their blame
        self.agenda: dict[Form | Atom, int] = {}  # disjunctions and atoms not yet split

    def fork(self) -> Branch:
        fork = copy(self)
        fork.columns, fork.rows = self.columns.copy(), self.rows.copy()
        fork.equations, fork.conditions = self.equations.copy(), self.conditions.copy()
        fork.agenda = self.agenda.copy()
        return fork

    def add(self, case: Case, blame: int) -> None:
        pending = [(case, blame)]
        for case, blame in pending:
            for each in case.mentioned:
                self._column(each, pending)
            for forms, table in ((case.nonnegative, self.rows), (case.zero, self.equations)):
                for form in forms:
                    if form not in table:
                        terms = [(self._column(each, pending), c) for each, c in form.terms]
                        table[form] = Row(tuple(sorted(terms)), form.constant, blame)
            for condition in case.conditions:
                if condition is not TRUE and condition not in self.conditions:
                    pending.append((self._meaning(condition, blame), blame))

    def _meaning(self, condition: Form, blame: int) -> Case:
        if not condition.terms:
            raise Conflict(blame)
        if (denied := self.conditions.get(algebra.negation(condition))) is not None:
            raise Conflict(blame | denied)
        self.conditions[condition] = blame
        test, holds = algebra.literal(condition)
        if test.kind is Kind.NONNEGATIVE:
            return Case(test.operands if holds else [-test.operands[0] - 1])
        if holds:
            return (
                Case(conditions=test.operands) if test.kind is Kind.ALL else Case((), test.operands)
            )
        self.agenda[condition] = blame
        return Case(mentioned=lemmas.reads_in(condition))

    def _column(self, each: Atom, pending: list[tuple[Case, int]]) -> int:
        if each not in self.columns:
            # Equations are solved for their lowest column, which leaves the variables to be
            # picked freely and so keeps witnesses small.
            number = len(self.columns)
            self.columns[each] = number if each.kind is Kind.VARIABLE else -1 - number
            if each.kind is not Kind.VARIABLE:
                pending.append((lemmas.axioms(each, self.box), 0))
                if lemmas.has_cases(each):
                    self.agenda[each] = 0
        elif each in self.agenda:
            self.agenda[each] = self.agenda.pop(each)
        return self.columns[each]


def search(start: Branch, goal: Form, required: Sequence[Form], budget: Budget) -> Outcome:
    """A model of `required`, which `start` and `goal` restate, or a proof that there is none."""
    try:
        branch = start.fork()
        branch.add(Case(conditions=[goal]), 0)
        return _explore(branch, required, budget, 0)
    except Conflict:
        return NoModel.IMPOSSIBLE
    except (Exhausted, OverflowError):
        return NoModel.UNKNOWN


def _explore(branch: Branch, required: Sequence[Form], budget: Budget, depth: int) -> Model:
    if depth == _DEEPEST:
        raise Exhausted
    solution = linear.solve([*branch.rows.values()], [*branch.equations.values()], budget)
    values = {each: solution[column] for each, column in branch.columns.items()}
    model = Model(values)
    for each in values:  # first, so that a cell of memory takes the value picked for it
        if each.kind is Kind.READ:
            model[single(each)]
    if model.satisfies(required):
        return model
    choice = 1 << depth
    cases, blame = _split(branch, model, values, choice - 1)
    for case in cases:
        budget.spend(len(required))
        try:
            fork = branch.fork()
            fork.add(case, choice)
            return _explore(fork, required, budget, depth + 1)
        except Conflict as conflict:
            if not conflict.blame & choice:
                raise
            blame |= conflict.blame ^ choice
    raise Conflict(blame)


def _split(
    branch: Branch, model: Model, values: dict[Atom, int], everything: int
) -> tuple[list[Case], int]:
    """Cases that address what `values` get wrong, and the choices that make them exhaustive."""
    for item in reversed(branch.agenda):
        if isinstance(item, Form):
            if not model[item]:
                return lemmas.alternatives(item), branch.agenda.pop(item)
        elif model[single(item)] != values[item]:
            return lemmas.cases(item), branch.agenda.pop(item)
    nonlinear = [each for each in values if each.kind in lemmas.NONLINEAR and _is_off(each, values)]
    if not nonlinear:
        return _clashing_reads(model, values), 0
    box = Box(branch.box.learnt)
    if not box.learn([*branch.rows, *branch.equations, *(-row for row in branch.equations)]):
        raise Conflict(everything)
    if multiplied := [each for each in nonlinear if each.kind is Kind.PRODUCT]:
        known, seen = Case([*branch.rows], [*branch.equations]), branch.rows | branch.equations
        if any(implied := products.multiples(multiplied, known, values, box, seen)):
            return [implied], everything
        for each in multiplied:
            if cases := products.ordering(each, values, box, seen):
                return cases, 0
    return lemmas.by_value(nonlinear[0], values, box), 0


def _is_off(each: Atom, values: dict[Atom, int]) -> bool:
    return values[each] != compute(each.kind, [x.value(values) for x in each.operands])


def _clashing_reads(model: Model, values: dict[Atom, int]) -> list[Case]:
    cells: dict[object, Atom] = {}
    for each in values:
        if each.kind is Kind.READ:
            other = cells.setdefault((each.label, *[model[x] for x in each.operands]), each)
            if values[other] != values[each]:
                return lemmas.same_or_apart(other, each)
    raise Exhausted
