"""The race check: decides, for each `prange` loop, between threads, a warning and an error.

What can be proved for all arguments is proved once. The rest is put to the prover again with
the integers and shapes of a call in place of their variables.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.loops import Dependence
from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.language.errors import RaceError, SerialLoopWarning
from retrograd.prover import Expr, Unknown, Witness
from retrograd.races.call_values import CallValues, Measure
from retrograd.races.conflicts import Conflict, Findings, examine
from retrograd.races.guards import emit_test
from retrograd.races.messages import RUN_TIME_FAILURE, SerialReason, race_error

MOST_CALLERS = 16  # a loop in a function that is reached in more ways is checked on its own
MOST_VERDICTS = 4096

Caller: TypeAlias = tuple[FunctionFacts, Op]


@dataclass(frozen=True, slots=True)
class Verdict:
    """Equal verdicts give equal programs."""

    serial: tuple[tuple[int, str], ...] = ()  # the numbers of loops, and why
    warnings: tuple[SerialLoopWarning, ...] = field(default=(), compare=False)


class RaceCheck:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._findings: dict[Op, Findings] = {}
        if loops := [op for op in program.walk() if op.code is ops.FOR and op.attr.prange]:
            examiner = _ProgramExaminer(program)
            self._findings = {op: examiner.examine(op) for op in loops if op.args[1] is not FALSE}
        conflicts = (conflict for found in self._findings.values() for conflict in found.conflicts)
        self.measures = list(dict.fromkeys(m for each in conflicts for m in each.measures.values()))
        self._verdicts: dict[tuple[int, ...], Verdict] = {}

    def decide(
        self, leaves: Sequence[Any], alone: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> Verdict:
        """The verdict for these arguments of the entry, or a RaceError.

        `alone` keeps other threads out of the prover, whose tables they share.
        """
        key = tuple([measure.take(leaves) for measure in self.measures])
        verdict = self._verdicts.get(key)
        if verdict is None:
            if len(self._verdicts) >= MOST_VERDICTS:
                self._verdicts.clear()
            with alone():
                verdict = self._judge(dict(zip(self.measures, key, strict=True)))
            self._verdicts[key] = verdict
        return verdict

    def apply(self, verdict: Verdict) -> Program:
        """The program with each loop threaded or not, and with its reason."""
        loops = list(self._findings)
        if not any(op.code is ops.ITERATION for op in self.program.walk()) and not loops:
            return self.program
        serial = {loops[number]: reason for number, reason in verdict.serial}
        return self.program.map(_Settler(self._findings, serial).function)

    def _judge(self, measured: Mapping[Measure, int]) -> Verdict:
        serial, warnings = [], {}
        for number, (loop, found) in enumerate(self._findings.items()):
            serial_reasons = list(found.serial_reasons)
            for conflict in found.conflicts:
                if conflict.exact or not any(why_serial.warns for why_serial in serial_reasons):
                    undecided = _settle(conflict, loop, measured)
                    serial_reasons += [undecided] if undecided and not loop.attr.promised else []
            if serial_reasons:
                why_serial = max(serial_reasons, key=lambda each: each.warns)
                serial.append((number, why_serial.reason))
                if why_serial.warns and not loop.attr.promised:
                    warnings[loop.at] = why_serial.warning(loop)
        return Verdict(tuple(serial), tuple(warnings.values()))


def _settle(conflict: Conflict, loop: Op, measured: Mapping[Measure, int]) -> SerialReason | None:
    values = {name: measured[measure] for name, measure in conflict.measures.items()}
    exact = conflict.exact
    for name, choices in conflict.choices.items():
        extents = {choice.evaluate(values) for choice in choices}
        if len(extents) == 1:
            values[name] = extents.pop()
        else:
            exact = False
    facts, apart = (
        conflict.conflict_query.facts.substitute(values),
        conflict.conflict_query.apart.substitute(values),
    )
    answer = facts.decide(apart, thorough=False)
    if isinstance(answer, Unknown):
        answer = facts.decide(apart)
    if isinstance(answer, Witness) and exact:
        raise _race(conflict, loop, {**answer.values, **values})
    return conflict.why_serial if isinstance(answer, Witness | Unknown) else None


def _race(conflict: Conflict, loop: Op, values: Mapping[str, int]) -> RaceError:
    renamings: tuple[Mapping[str, Expr], ...] = {}, conflict.conflict_query.second
    sides = []
    for touch, renaming in zip(conflict.touches, renamings, strict=True):
        names = [symbol.expanded.substitute(renaming) for symbol in conflict.names]
        name = next(each for each in names if each.variables() <= values.keys())
        indices = [
            each.expanded.substitute(renaming).evaluate(values) for each in touch.indices or ()
        ]
        sides.append((names[-1].evaluate(values), (name.evaluate(values), touch, indices)))
    return race_error(loop, *(side for _, side in sorted(sides, key=lambda each: each[0])))


class _ProgramExaminer:
    """Examines a loop on its own and, if that leaves anything open, as each caller reaches it."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.dependence = Dependence(program, Aliases(program))
        self.call_values = CallValues(program)
        self.calls: dict[str, list[tuple[str, Op]]] = defaultdict(list)
        for name, body in program.functions.items():
            for op in body.walk():
                for callee in ops.callees(op):
                    self.calls[callee].append((name, op))

    def examine(self, loop: Op) -> Findings:
        alone = examine(self.dependence.trips(loop), self.call_values)
        callers = self._callers(self.dependence.function_of(loop), ()) if alone else None
        if not callers:
            return alone
        found = Findings()
        for caller in callers:
            found.include(examine(self.dependence.trips(loop, caller), self.call_values))
        return found

    def _callers(self, function: str, active: tuple[str, ...]) -> list[Caller] | None:
        """Every way to reach a function from the entry; None if there are too many."""
        if function in active:
            return None
        found = []
        for name, call in self.calls[function]:
            if (earlier := self._callers(name, (*active, function))) is None:
                return None
            dominators = self.dependence.dominators(name)
            frames = [FunctionFacts(dominators, caller=each) for each in earlier]
            found += [(frame, call) for frame in frames or [FunctionFacts(dominators)]]
            if len(found) > MOST_CALLERS:
                return None
        return found


class _Settler(Rewriter):
    def __init__(self, findings: Mapping[Op, Findings], serial: Mapping[Op, str]) -> None:
        super().__init__()
        self.findings, self.serial = findings, serial

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.code is ops.ITERATION:
            return None
        if op not in self.findings:
            return self.copy(op)
        b, count = self.b, self[op.args[0]]
        threaded: Value
        if op in self.serial:
            threaded, reason = FALSE, self.serial[op]
        else:
            threaded, reason = emit_test(self, op, self.findings[op].guards), self._reason(op)
            if self.findings[op].guards:
                no_loss = b.emit(ops.OR, threaded, b.emit(ops.LE, count, 1))
                b.check(no_loss, SerialLoopWarning, RUN_TIME_FAILURE)
        return self.restate(op, threaded, reason=reason)

    def _reason(self, loop: Op) -> str:
        found = self.findings[loop]
        if loop.attr.promised:
            return "its iterations are promised to be independent"
        reason = "its iterations are proved independent"
        if found.conflicts:
            reason += " for these arguments"
        return reason + (", given a test before it starts" if found.guards else "")
