"""Follows each infinity and NaN from the op that made it.

An op that gives one, and was not merely handed one, is an *event*, and events are numbered as they
happen. The tag of an infinity or a NaN is the number of its event, so one that is masked out leaves
no trace in a result. The tag of a finite value means nothing.

    y = sqrt(x)   ->   y = sqrt(x); tag_y = 0 if isfinite(y) else note(site, y, x, tag_x)

A negative tag stands for a constant or for an element of an argument.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from retrograd.analysis.activity import Activity
from retrograd.diagnosis.nans import Event, formula
from retrograd.diagnosis.source import counters, is_own, users_line, users_lines
from retrograd.diagnosis.tags import Tagger, tag_type
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Op, Program, Region, Value, const, zero
from retrograd.ir.types import F64, I64, Array, element_of, is_float
from retrograd.language.errors import located
from retrograd.language.position import Position

EVENTS_KEPT = 4096  # by one run; for a later one, the code runs again
_DEEPEST = 48  # loops and calls
_OPERANDS = 3

# The trail holds these, and then a site and a trip for each loop and call that is in progress.
_COUNT, _FIRST_KEPT, _DEPTH, _LEVELS = range(4)
_TRAIL = _LEVELS + 2 * _DEEPEST
# An event is a row of these, then the operands, then the trail.
_SITE, _CAUSE, _VALUE, _GIVEN = range(4)

_NOTE = "note"
_LOG = Array(I64, (None,)), Array(F64, (None, None))


@dataclass(frozen=True, slots=True)
class _Site:
    name: str
    at: Position
    operands: int = 0


class Trace:
    """A program that has had its derivatives taken, with tags; and how to read its log."""

    def __init__(self, derived: Program) -> None:
        functions = {**derived.functions, _NOTE: _note()}
        tracer = _Tracer(replace(derived, functions=functions), Activity(derived, (), ()))
        self.program, self._sites = tracer.tagged(), tracer.sites
        self.constants = tracer.constants  # what the first negative tags stand for

    @staticmethod
    def new_log(first: int) -> tuple[Any, Any]:
        """The last arguments of a run that keeps the events from this one on."""
        trail = np.zeros(_TRAIL, np.int64)
        trail[_FIRST_KEPT] = first
        return trail, np.zeros((EVENTS_KEPT, _GIVEN + _OPERANDS + _TRAIL))

    def event(self, row: Any) -> tuple[Event, int]:
        """The event in a row, and the tag of the operand that was not finite, if any."""
        site, trail = self._sites[int(row[_SITE])], row[_GIVEN + _OPERANDS :].astype(np.int64)
        levels = trail[_LEVELS:].reshape(-1, 2)[: trail[_DEPTH]].tolist()
        around = [(self._sites[number], trip) for number, trip in levels]
        calls = users_lines(site.at, *(each.at for each, _ in around[::-1] if each.name == "call"))
        trips = [(each.at, trip) for each, trip in around if each.name != "call"]
        # A loop that is run in parts, or by a recursion, has several counters and no one trip.
        depths = Counter(at for at, _ in trips if at.text.startswith(("for ", "while ")))
        shown = counters((at, trip) for at, trip in trips if depths[at] < 2 and not is_own(at.file))
        operands = tuple(row[_GIVEN : _GIVEN + site.operands].tolist())
        derivation = calls[0].derivation if calls else site.at.derivation
        facts = site.name, operands, float(row[_VALUE])
        return Event(*facts, formula(*facts), calls, shown, derivation), int(row[_CAUSE])


class _Tracer(Tagger):
    common_types = _LOG

    def __init__(self, program: Program, activity: Activity) -> None:
        super().__init__(program, activity)
        self.sites: list[_Site] = []
        self.constants: list[str] = []
        self.depth: Value = const(0)  # of the loops and calls around here
        self.bodies = set(program.functions.values())
        self.loops: dict[Region, Op] = {}

    def site(self, name: str, at: Position, operands: int = 0) -> Value:
        self.sites.append(_Site(name, at, operands))
        return const(len(self.sites) - 1)

    def shadow(self, value: Value) -> Value:
        if not (isinstance(value, Const) and is_float(value.type)) or math.isfinite(value.value):
            return super().shadow(value)
        self.constants.append(
            located(f"It began as a constant {value.value}", users_line(self.b.at))
        )
        return const(-len(self.constants), self.type_of(value))

    # The trail

    def enter(self, site: Value, trip: Value) -> Value:
        """Gives the depth within."""
        b = self.b
        place = b.add(b.mul(b.emit(ops.MIN, self.depth, _DEEPEST - 1), 2), _LEVELS)
        b.store(self.common[0], site, [place])
        b.store(self.common[0], trip, [b.add(place, 1)])
        return b.add(self.depth, 1)

    def visit_all(self, region: Region) -> None:
        b, outer = self.b, self.depth
        if region in self.bodies:
            self.depth = b.load(self.common[0], [_DEPTH])
        elif loop := self.loops.get(region):
            trip = self[region.params[0]]
            if loop.at.derivation and loop.at.derivation.descends:
                trip = b.sub(b.sub(self[loop.args[0]], 1), trip)
            self.depth = self.enter(self.site("loop", loop.at), trip)
        super().visit_all(region)
        self.depth = outer

    def loop(self, op: Op) -> None:
        self.loops[op.regions[0]] = op
        super().loop(op)

    def call(self, op: Op) -> None:
        self.b.store(self.common[0], self.enter(self.site("call", op.at), const(0)), [_DEPTH])
        super().call(op)

    # Tags

    def elementwise(self, op: Op) -> None:
        if not is_float(op.result.type) or not is_float(op.args[-1].type):
            return
        args, tags = self.each(op.args), list(map(self.shadow, op.args))
        if op.code is ops.SELECT:
            tag = self.b.emit(ops.SELECT, args[0], *tags[1:])
        elif op.code in (ops.NEG, ops.ABS):
            tag = tags[0]
        else:
            site = self.site(op.code.name, op.at, min(len(args), _OPERANDS))
            tag = self.explained(site, self[op.result], list(zip(args, tags, strict=True)))
        self.set_shadows([op.result], [tag])

    def accumulate(self, op: Op) -> None:
        b, (memory, term, *at), tags = self.b, self.each(op.args), self.shadow(op.args[0])
        operands = [(b.load(memory, at), b.load(tags, at)), (term, self.shadow(op.args[1]))]
        self.copy(op)
        site = self.site(op.attr.operator, op.at, 2)
        b.store(tags, self.explained(site, b.load(memory, at), operands), at)

    def black_box(self, op: Op) -> None:
        b = self.b

        def worse(x: Value, tag: Value, worst: Value, its_tag: Value) -> list[Value]:
            is_known = b.emit(ops.AND, _is_bad(b, x), b.emit(ops.NE, tag, 0))
            wins = b.emit(ops.AND, is_known, b.emit(ops.EQ, worst, worst))
            pairs = (b.coerce(x, F64), worst), (b.coerce(tag, I64), its_tag)
            return [b.emit(ops.SELECT, wins, *pair) for pair in pairs]

        read = op.args if op.outputs or op.results else ()
        worst, tag = self.fold_elements(read, [zero(F64), zero(I64)], worse)
        site = self.site(getattr(op.attr, "name", op.code.name).rpartition(".")[2], op.at)
        self.tag_outputs(op, lambda value: self.explained(site, value, [(worst, tag)]))

    def explained(self, site: Value, value: Value, given: Sequence[tuple[Value, Value]]) -> Value:
        """The tag of a result, from its operands and their tags."""
        b, type = self.b, tag_type(value.type)
        lanes = element_of(type).lanes
        # A special function may have more operands than an event holds.
        padded = [*given, *[(zero(F64), zero(I64))] * _OPERANDS][:_OPERANDS]

        def lane(vector: Value, k: int) -> Value:
            if element_of(vector.type).lanes > 1:
                vector = b.emit(ops.EXTRACT, vector, attr=k)
            return b.coerce(vector, F64 if is_float(vector.type) else I64)

        def noted() -> list[Value]:
            tags = []
            for k in range(lanes):
                facts = [lane(each, k) for pair in ((value,), *padded) for each in pair]
                (tag,) = b.call(_NOTE, [*self.common, self.depth, site, *facts], [I64])
                tags.append(b.coerce(tag, element_of(type).with_lanes(1)))
            return [b.emit(ops.PACK, *tags)] if lanes > 1 else tags

        is_bad = _is_bad(b, value)
        is_any = b.emit(ops.TOTAL, is_bad) if lanes > 1 else is_bad
        return b.if_else(is_any, noted, lambda: [zero(type)])[0]


def _is_bad(b: Builder, x: Value) -> Value:
    return b.emit(ops.NOT, b.emit(ops.LT, b.emit(ops.ABS, x), math.inf))


def _note() -> Region:
    """The tag of a result that may not be finite: an operand's, or else that of a new event."""
    b = Builder([*_LOG, I64, I64, F64, *[F64, I64] * _OPERANDS])
    trail, events, depth, site, value, *given = b.params
    operands, tags = given[::2], given[1::2]
    cause: Value = const(0)
    is_handed: Value = b.emit(ops.EQ, value, value)  # an infinity comes of any infinite operand
    for x, tag in reversed(list(zip(operands, tags, strict=True))):
        cause = b.emit(ops.SELECT, _is_bad(b, x), tag, cause)
    for x, tag in reversed(list(zip(operands, tags, strict=True))):
        cause = b.emit(ops.SELECT, b.emit(ops.NE, x, x), tag, cause)
        is_handed = b.emit(ops.OR, is_handed, b.emit(ops.NE, x, x))

    def new_event() -> list[Value]:
        number = b.add(b.load(trail, [_COUNT]), 1)
        b.store(trail, number, [_COUNT])
        row = b.sub(number, b.load(trail, [_FIRST_KEPT]))

        def keep() -> None:
            b.store(trail, depth, [_DEPTH])
            for column, fact in enumerate([site, cause, value, *operands]):
                b.store(events, b.coerce(fact, F64), [row, column])

            def copy(k: Value) -> None:
                word = b.coerce(b.load(trail, [k]), F64)
                b.store(events, word, [row, b.add(k, _GIVEN + _OPERANDS)])

            b.for_loop(_TRAIL, (), copy)

        b.if_else(b.in_range(events, [row, const(0)]), keep)
        return [number]

    is_old = b.emit(ops.AND, is_handed, b.emit(ops.LT, 0, cause))
    is_new = b.emit(ops.AND, _is_bad(b, value), b.emit(ops.NOT, is_old))
    return b.finish(b.if_else(is_new, new_event, lambda: [cause]))
