"""Parallel float sums whose bits do not depend on the order of their terms.

A checkpointed loop must repeat exactly, and atomic float sums do not. Integer ones do. So the loop
only logs its terms. Each is then scaled by the largest term of its element, and added as two
integers, which keep 61 bits below that largest.

    force[j] += pull    ->    terms[slot], places[slot] = pull, j
                              # and after the loop, each in a kernel
                              peaks[j] = max(peaks[j], abs(pull))
                              high[j], low[j] += the digits of pull / peaks[j]
                              force[j] += (high[j], low[j]) * peaks[j]

The accumulations are chosen before differentiation, so every copy of a loop sums in the same way.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.loops import Dependence
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Op, Program, Region, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F32, F64, I64
from retrograd.language.position import NOWHERE
from retrograd.schedule.offload.scatters import ravel, size_of, unravel, unseen_accumulations
from retrograd.schedule.offload.totals import totals_in_memory

_HIGH, _LOW = 2.0**30, 2.0**31  # a scaled term is below 4, so 2**31 of them cannot overflow


def sums_through_memory(program: Program) -> Program:
    return totals_in_memory(program, ops.is_threaded)


def choose_repeatable_sums(program: Program) -> Program:
    """Marks them `atomic`. Reverse mode takes the `rounding` from those that must repeat."""
    aliases = Aliases(program)
    dependence, chosen = Dependence(program, aliases), set[Op]()
    for loop in _outermost(program):
        if free := [op for op in _loggable(loop, aliases) if op.attr.rounding is not None]:
            targets = {op.args[0] for op in dependence.colliding(loop)}
            chosen.update(op for op in free if op.args[0] in targets)
    return program.map(lambda body: _Marker(chosen).function(body))


def lower_repeatable_sums(program: Program) -> Program:
    def must_repeat(op: Op) -> bool:
        return op.code is ops.ACCUMULATE and op.attr.atomic and op.attr.rounding is None

    if not any(map(must_repeat, program.walk())):
        return program
    aliases = Aliases(program)
    sums = {
        loop: {op: nest for op, nest in _loggable(loop, aliases).items() if must_repeat(op)}
        for loop in _outermost(program)
    }
    return program.map(lambda body: _Logger(sums).function(body))


def _outermost(program: Program) -> Iterator[Op]:
    def search(region: Region) -> Iterator[Op]:
        for op in region.ops:
            if op.code is ops.FOR and op.attr.role:
                continue
            if ops.is_threaded(op):
                yield op
            else:
                yield from (loop for inner in op.regions for loop in search(inner))

    return (loop for body in program.functions.values() for loop in search(body))


def _loggable(loop: Op, aliases: Aliases) -> dict[Op, tuple[Op, ...]]:
    """The sums whose terms can be counted beforehand, each with the loops around it."""
    unseen, found = set(unseen_accumulations(loop, aliases)), {}

    def search(region: Region, nest: tuple[Op, ...]) -> None:
        for op in region.ops:
            if op in unseen and op.attr.operator == "add" and op.args[1].type in (F32, F64):
                found[op] = nest
            elif op.code is ops.IF:
                for arm in op.regions:
                    search(arm, nest)
            elif op.code is ops.FOR and is_outside(op.args[0], loop):
                search(op.regions[0], (*nest, op))

    search(loop.regions[0], (loop,))
    return found


class _Marker(Rewriter):
    def __init__(self, chosen: set[Op]) -> None:
        super().__init__()
        self.chosen = chosen

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.chosen:
            return self.copy(op)
        return self.b.emit_all(op.code, *self.each(op.args), attr=replace(op.attr, atomic=True))


@dataclass(frozen=True, slots=True)
class _Log:
    """A row for each term that a trip may make, and a column for each trip."""

    target: Value
    terms: Value
    places: Value


class _Logger(Rewriter):
    def __init__(self, sums: dict[Op, dict[Op, tuple[Op, ...]]]) -> None:
        super().__init__()
        self.sums = sums
        self.slots: dict[Op, tuple[_Log, Value, tuple[Op, ...]]] = {}  # with its first row and nest

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.slots:
            return self.log(op, *self.slots[op])
        by_target: dict[Value, dict[Op, tuple[Op, ...]]] = defaultdict(dict)
        for each, nest in self.sums.get(op, {}).items():
            by_target[each.args[0]][each] = nest
        logs = [self.open_log(op, *each) for each in by_target.items()]
        results = self.copy(op)
        for log in logs:
            _add_up(self.b, log)
        return results

    def counts(self, nest: Sequence[Op]) -> list[Value]:
        return [self.b.emit(ops.MAX, self[loop.args[0]], 0) for loop in nest]

    def open_log(self, loop: Op, target: Value, sums: dict[Op, tuple[Op, ...]]) -> _Log:
        b, firsts = self.b, list[Value]([const(0)])
        for nest in sums.values():
            firsts.append(b.add(firsts[-1], size_of(b, self.counts(nest[1:]))))
        shape, type = [firsts[-1], *self.counts([loop])], ops.array_type(target).element
        log = _Log(self[target], b.alloc(type, shape, zeroed=True), b.alloc(I64, shape))
        for (op, nest), first in zip(sums.items(), firsts, strict=False):
            self.slots[op] = log, first, nest
        return log

    def log(self, op: Op, log: _Log, first: Value, nest: Sequence[Op]) -> Sequence[Value]:
        b, (trip, *inner) = self.b, self.each(loop.regions[0].params[0] for loop in nest)
        slot = [b.add(first, ravel(b, inner, self.counts(nest[1:]))), trip]
        b.store(log.terms, self[op.args[1]], slot)
        b.store(log.places, ravel(b, self.each(ops.indices(op)), b.shape(log.target)), slot)
        return ()


def _add_up(b: Builder, log: _Log) -> None:
    b.at, shape = NOWHERE, b.shape(log.target)
    size = size_of(b, shape)
    peaks, highs, lows = (b.alloc(type, [size], zeroed=True) for type in (F64, I64, I64))

    def for_each_term(use: Callable[[Value, Value], Any]) -> None:
        def each(number: Value) -> None:
            slot = unravel(b, number, b.shape(log.terms))
            term = b.coerce(b.load(log.terms, slot), F64)
            b.if_else(b.emit(ops.NE, term, 0.0), lambda: use(term, b.load(log.places, slot)))

        b.for_loop(size_of(b, b.shape(log.terms)), (), each, TRUE)

    def is_finite(term: Value) -> Value:
        return b.emit(ops.LT, b.emit(ops.ABS, term), math.inf)

    def add_to_target(value: Value, place: Value) -> None:
        value = b.coerce(value, ops.array_type(log.target).element)
        b.accumulate(log.target, value, unravel(b, place, shape))

    def unit(place: Value) -> Value:
        """A power of two, so that scaling is exact."""
        exponent = b.emit(ops.FLOOR, b.emit(ops.LOG2, b.load(peaks, [place])))
        return b.emit(ops.EXP2, b.emit(ops.MIN, exponent, 1023.0))

    def measure(term: Value, place: Value) -> None:
        how = ops.Accumulation("maximum")
        b.if_else(
            is_finite(term),
            lambda: b.emit_all(ops.ACCUMULATE, peaks, b.emit(ops.ABS, term), place, attr=how),
            lambda: add_to_target(term, place),  # infinities and NaNs give one sum in any order
        )

    def add_digits(term: Value, place: Value) -> None:
        scaled = b.mul(b.emit(ops.DIV, term, unit(place)), _HIGH)
        high = b.emit(ops.RINT, scaled)
        low = b.emit(ops.RINT, b.mul(b.sub(scaled, high), _LOW))
        b.accumulate(highs, b.coerce(high, I64), [place])
        b.accumulate(lows, b.coerce(low, I64), [place])

    def deliver(place: Value) -> None:
        high, low = (b.coerce(b.load(digits, [place]), F64) for digits in (highs, lows))
        scaled = b.mul(b.add(high, b.mul(low, 1 / _LOW)), 1 / _HIGH)
        has_terms = b.emit(ops.LT, 0.0, b.load(peaks, [place]))
        b.if_else(has_terms, lambda: add_to_target(b.mul(scaled, unit(place)), place))

    for_each_term(measure)
    for_each_term(lambda term, place: b.if_else(is_finite(term), lambda: add_digits(term, place)))
    b.for_loop(size, (), deliver, TRUE)
