"""Immutable sets of facts, and the questions that they answer.

Note [Definitions, not snapshots]. A bind stores its definition, never the bounds that held when it
was entered. A query expands the definitions that it mentions and sorts the constraints by
structure, so the order of the entries cannot matter: `v = t` before `t < 64` bounds `v`, and a
named boolean guards whether it was defined earlier, later or in another set.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from retrograd.prover import algebra
from retrograd.prover.answers import Answer, Proved, Unknown, Unreachable, Witness
from retrograd.prover.constraints import Constraints
from retrograd.prover.context import Effort
from retrograd.prover.definitions import Definitions, Meaning
from retrograd.prover.expressions import Expr, Operand, Var, as_expr, substitution
from retrograd.prover.forms import Form, Model
from retrograd.prover.intervals import Interval
from retrograd.prover.search import NoModel

_Assumptions: TypeAlias = "tuple[Expr, _Assumptions] | None"


class Facts:
    """Binds and assumptions. Adding one takes constant time and leaves this set as it was.

    Without `thorough`, a query uses only the built-in procedures and never imports z3.
    """

    __slots__ = ("_assumptions", "_constraints", "_definitions")

    def __init__(self) -> None:
        self._definitions = Definitions()
        self._assumptions: _Assumptions = None
        self._constraints: Constraints | None = None

    def bind(self, var: Var, expr: Operand) -> Facts:
        """Define `var`. A second, different definition is a ValueError."""
        return self._define(var.name, (as_expr(expr),))

    def bind_range(self, var: Var, start: Operand, stop: Operand) -> Facts:
        """Let `var` be any member of `range(start, stop)`, which therefore is not empty."""
        return self._define(var.name, (as_expr(start), as_expr(stop)))

    def assume(self, condition: Operand) -> Facts:
        return _facts(self._definitions, (as_expr(condition), self._assumptions))

    def merge(self, other: Facts) -> Facts:
        """The union of two sets. A variable that they bind differently is a ValueError."""
        merged = _facts(self._definitions.merge(other._definitions), self._assumptions)
        known = {(each.key, each.variables()) for each in self._assumed()}
        for condition in other._assumed():
            if (condition.key, condition.variables()) not in known:
                merged = merged.assume(condition)
        return merged

    def rename(self, names: Mapping[str, str]) -> Facts:
        """The same facts about other variables, such as those of a second iteration."""
        replace = substitution({old: Var(new) for old, new in names.items()})
        renamed = Facts()
        for name, meaning in self._definitions.items():
            renamed = renamed._define(names.get(name, name), tuple(map(replace, meaning)))
        for condition in self._assumed():
            renamed = renamed.assume(replace(condition))
        return renamed

    def substitute(self, replacements: Mapping[str, Operand]) -> Facts:
        """The facts with variables replaced. The bind of a replaced one becomes an assumption."""
        replace = substitution(replacements)
        result = Facts()
        for name, meaning in self._definitions.items():
            meaning = tuple(map(replace, meaning))
            if name not in replacements:
                result = result._define(name, meaning)
            elif len(meaning) == 1:
                result = result.assume(meaning[0] == replacements[name])
            else:
                start, stop = meaning
                result = result.assume((start <= replacements[name]) & (stop > replacements[name]))
        for condition in self._assumed():
            result = result.assume(replace(condition))
        return result

    def expand(self, expr: Operand) -> Expr:
        """`expr` with each bound variable replaced by its definition, at any depth."""
        form = self._definitions.expand(as_expr(expr).form)
        return Expr(form, frozenset(name for name in form.symbols if isinstance(name, str)))

    def proves(self, claim: Operand, thorough: bool = True) -> bool:
        """Whether `decide` would answer `Proved`."""
        return self.entails(claim, thorough) and not self._solver().contradictory(_effort(thorough))

    def entails(self, claim: Operand, thorough: bool = True) -> bool:
        """Whether the claim is proved wherever the facts hold, even if that is nowhere."""
        return self._solver().solve(self._denial(claim), _effort(thorough)) is NoModel.IMPOSSIBLE

    def plainly_entails(self, claim: Operand) -> bool:
        """`entails`, giving up within milliseconds: for optimisations that are asked very often."""
        return self._solver().solve(self._denial(claim), Effort.HASTY) is NoModel.IMPOSSIBLE

    def decide(self, claim: Operand, thorough: bool = True) -> Answer:
        solver, effort = self._solver(), _effort(thorough)
        if solver.contradictory(effort):
            return Unreachable()
        denial = self._denial(claim)
        outcome = solver.solve(denial, effort)
        if outcome is NoModel.IMPOSSIBLE:
            return Proved()
        if isinstance(outcome, Model) and (model := solver.complete(outcome, denial, effort)):
            return self._witness(model, as_expr(claim))
        return Unknown()

    def bounds(self, expr: Operand, thorough: bool = True) -> Interval:
        """Inclusive bounds, infinite where there are none. Contradictory facts give none."""
        solver, effort = self._solver(), _effort(thorough)
        if solver.contradictory(effort):
            return -math.inf, math.inf
        return solver.bounds(self._definitions.expand(as_expr(expr).form), effort)

    def _define(self, name: str, meaning: Meaning) -> Facts:
        return _facts(self._definitions.extended(name, meaning), self._assumptions)

    def _assumed(self) -> Iterator[Expr]:
        link = self._assumptions
        while link is not None:
            condition, link = link
            yield condition

    def _denial(self, claim: Operand) -> Form:
        return algebra.is_zero(self._definitions.expand(as_expr(claim).form))

    def _solver(self) -> Constraints:
        if self._constraints is None:
            assumed = [self._definitions.conditions(each.form) for each in self._assumed()]
            self._constraints = Constraints(self._definitions.ranges(), assumed)
        return self._constraints

    def _witness(self, model: Model, claim: Expr) -> Witness | Unknown:
        names = set(claim.variables()).union(*[each.variables() for each in self._assumed()])
        for name, meaning in self._definitions.items():
            names.update((name,), *[each.variables() for each in meaning])
        expand = self._definitions.expand
        try:
            values = {name: model[expand(algebra.variable(name))] for name in sorted(names)}
        except OverflowError:
            return Unknown()
        return Witness(values, model.memory)


def _effort(thorough: bool) -> Effort:
    return Effort.THOROUGH if thorough else Effort.BUILT_IN


def _facts(definitions: Definitions, assumptions: _Assumptions) -> Facts:
    facts = Facts.__new__(Facts)
    facts._definitions, facts._assumptions, facts._constraints = definitions, assumptions, None
    return facts
