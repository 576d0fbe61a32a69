"""Drafts the reverse sweep: a load becomes an accumulation, an accumulation a load, and a store
a read-then-zero.

    x = a[i]; b[j] = sin(x)   ->   d = db[j]; db[j] = 0; da[i] += scale(d, cos(x))

The sweep only *asks* for primal values. What it builds is a draft whose regions mirror the
primal's and use the primal's values as if they were in scope; the planner decides how each is
supplied.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from retrograd.analysis.reductions import reductions
from retrograd.autodiff.call_rules import apply_rule, is_differentiated
from retrograd.autodiff.chain_rule import chain, plus, slopes
from retrograd.autodiff.reverse.frames import Frame
from retrograd.autodiff.reverse.primal import Primal
from retrograd.ir import ops
from retrograd.ir.builder import PLAIN_LOOP, Builder
from retrograd.ir.nodes import FALSE, TRUE, Effect, Op, Region, Value, const, zero
from retrograd.ir.types import (
    F32,
    F64,
    I64,
    OPAQUE,
    Array,
    Record,
    Type,
    is_float,
    is_reference,
    shadow_type,
)


@dataclass(frozen=True, slots=True)
class Draft:
    body: Region  # from the adjoints of results to those of parameters
    mirrors: dict[Region, Region]  # the primal region that each draft region reverses
    unordered: set[Op]  # primal loops whose mirror may run from the first trip to the last
    frames: dict[Op, Value]  # for a call that recurs, a stand-in for the tape that it returns
    # For any other, stand-ins for its callee's windows and returned references. See `frames`.
    lent: dict[Op, tuple[list[Value], list[Value]]]
    windows: dict[Value, int]  # the slots of each


def draft_adjoints(
    primal: Primal, body: Region, outputs: Sequence[Value], inputs: Sequence[Value]
) -> Draft:
    sweeper = _Sweeper(primal, body, [primal.seed_type(output) for output in outputs])
    for output, seed in zip(outputs, sweeper.b.params, strict=True):
        sweeper.contribute(output, seed)
    sweeper.region(body)
    adjoints = (primal.shadows.get(value) or sweeper.take([value])[0] for value in inputs)
    draft = sweeper.b.finish(adjoints)
    mirrors = {**sweeper.mirrors, draft: body}
    return Draft(draft, mirrors, sweeper.unordered, sweeper.frames, sweeper.lent, sweeper.windows)


class _Sweeper:
    def __init__(self, primal: Primal, body: Region, seeds: Iterable[Type]) -> None:
        self.primal = primal
        self.body = body
        self.b = Builder(seeds)
        self.adjoints: dict[Value, Value] = {}
        self.mirrors: dict[Region, Region] = {}
        self.unordered: set[Op] = set()
        self.frames: dict[Op, Value] = {}
        self.lent: dict[Op, tuple[list[Value], list[Value]]] = {}
        self.windows: dict[Value, int] = {}

    def contribute(self, value: Value, adjoint: Value) -> None:
        b = self.b
        if not self.primal.activity.is_active(value):
            return
        if is_reference(value.type):
            shadow = self.primal.shadows[value]
            b.for_each(b.shape(adjoint), lambda at: b.accumulate(shadow, b.load(adjoint, at), at))
        elif adjoint is not zero(adjoint.type):
            adjoint = b.coerce(adjoint, self.primal.seed_type(value))
            self.adjoints[value] = plus(b, self.adjoints.get(value), adjoint)

    def take(self, values: Iterable[Value]) -> list[Value]:
        return [self.adjoints.pop(v, zero(self.primal.seed_type(v))) for v in values]

    def region(self, region: Region) -> None:
        for op in filter(self.primal.has_adjoint, reversed(region.ops)):
            self.b.at = op.at.derived(True, op.code.name)
            self.op(op)

    def op(self, op: Op) -> None:
        b, shadows = self.b, self.primal.shadows
        if op.code.elementwise:
            if (adjoint := self.adjoints.pop(op.result, None)) is not None:
                self.elementwise(op, adjoint)
        elif op.code is ops.LOAD:
            if op.result in self.adjoints:
                b.accumulate(shadows[op.args[0]], self.adjoints.pop(op.result), op.args[1:])
        elif op.code.effect is Effect.WRITE:
            shadow, element = shadows[op.args[0]], op.args[2:]
            adjoint = b.load(shadow, element)
            if op.code is ops.STORE:
                b.store(shadow, zero(adjoint.type), element)
            self.contribute(op.args[1], adjoint)
        elif op.code is ops.ALLOC:
            self.clear(shadows[op.result])
        elif op.code is ops.IF:
            self.branch(op)
        elif op.code is ops.CALL:
            self.call(op)
        elif op.code is ops.OPAQUE_CALL:
            self.opaque(op)
        else:
            assert op.code in ops.LOOPS, f"`{op.code.name}` has no adjoint"
            self.loop(op)

    def elementwise(self, op: Op, adjoint: Value) -> None:
        b, steepness = self.b, self.primal.steepness
        adjoint = steepness.bypassed(b, op, adjoint, self.contribute)
        bounded = not steepness.may_be_infinite(op.result)
        for arg, slope in zip(op.args, slopes(b, op, op.args, op.result), strict=True):
            if slope is not None and self.primal.is_active_scalar(arg):
                term = chain(b, adjoint, slope, bounded)
                self.contribute(arg, steepness.stopped(b, op, arg, term))

    def clear(self, shadow: Value) -> None:
        """Leave a shadow as the forward sweep made it, so that the tape can be swept again."""
        b, type = self.b, shadow.type
        if isinstance(type, Record):
            for index, field in enumerate(type.fields):
                if is_float(field):
                    b.store(shadow, zero(field), [const(index)])
        elif isinstance(type, Array) and is_float(element := type.element):
            b.for_each(b.shape(shadow), lambda at: b.store(shadow, zero(element), at))

    def free_scalars(self, op: Op) -> list[Value]:
        free = dict.fromkeys(value for region in op.regions for value in region.free_values())
        return list(filter(self.primal.is_active_scalar, free))

    def resume(self, values: Sequence[Value], adjoints: Sequence[Value]) -> None:
        for value, adjoint in zip(values, adjoints, strict=True):
            self.contribute(value, adjoint)

    def branch(self, op: Op) -> None:
        positions = self.primal.active_positions(op.results)
        incoming = self.take(op.results[k] for k in positions)
        free = self.free_scalars(op)
        before = self.take(free)

        def mirror(arm: Region) -> Region:
            def body() -> list[Value]:
                self.resume(free, before)
                self.resume([arm.yields[k] for k in positions], incoming)
                self.region(arm)
                return self.take(free)

            draft = self.b.region((), body, arm=True)
            self.mirrors[draft] = arm
            return draft

        self.resume(free, self.b.branch(op.args[0], *map(mirror, op.regions)))

    def loop(self, op: Op) -> None:
        body, is_active = op.regions[0], self.primal.is_active_scalar
        active = [
            each for each in ops.carried(op) if is_active(each.param) or is_active(each.result)
        ]
        # Every term of a sum has the sum's adjoint, so that one need not be carried.
        summed = {param for param, found in reductions(op).items() if found.operator == "add"}
        sums = [each for each in active if each.param in summed]
        states = [each for each in active if each.param not in summed]
        sum_adjoints = self.take(each.result for each in sums)
        b, read = self.b, self.free_scalars(op)
        # A float32 that every trip reads has its terms summed in float64.
        narrow = [v for v in read if v.type == F32 and not (op.attr and op.attr.role)]
        free, wide = [v for v in read if v not in narrow], F64.with_lanes(self.primal.lanes)

        def trip(counter: Value, *carried: Value) -> list[Value]:
            totals, adjoints = carried[: len(narrow)], carried[len(narrow) :]
            self.resume([*free, *(each.next for each in states)], adjoints)
            self.resume([each.next for each in sums], sum_adjoints)
            self.region(body)
            terms = (b.coerce(term, wide) for term in self.take(narrow))
            added = map(partial(plus, b), totals, terms)
            return [*added, *self.take([*free, *(each.param for each in states)])]

        initial = [b.coerce(adjoint, wide) for adjoint in self.take(narrow)]
        initial += self.take([*free, *(each.result for each in states)])
        draft = self.b.region([I64, *(value.type for value in initial)], trip, arm=False)
        self.mirrors[draft] = body
        threaded, info = (op.args[1], op.attr) if op.code is ops.FOR else (FALSE, PLAIN_LOOP)
        if len(summed) == len(ops.carried(op)) and (threaded is TRUE or self.primal.commutes(op)):
            self.unordered.add(op)
        b.at = op.at.derived(True, op.code.name, descends=op not in self.unordered)
        final = self.b.emit_all(
            ops.FOR, ops.trip_count(op), threaded, *initial, attr=info, regions=(draft,)
        )
        self.resume([*narrow, *free, *(each.initial for each in states)], final)
        self.resume([each.initial for each in sums], sum_adjoints)

    def call(self, op: Op) -> None:
        primal = self.primal
        callee = primal.program.functions[op.attr.name]
        if frame := primal.frames.get(op.attr.name):
            kept = self.lend(op, frame)
        else:
            is_pooled = callee is self.body and primal.is_pooled(callee)
            self.frames[op] = Value(I64 if is_pooled else OPAQUE, len(self.b.blocks) - 1)
            kept = [self.frames[op]]
        seeds = self.take(op.results[k] for k in primal.active_positions(callee.yields))
        args = [op.args[k] for k in primal.active_positions(callee.params)]
        name = f"{op.attr.name}.backward"
        self.resume(args, self.b.call(name, [*kept, *seeds], map(primal.seed_type, args)))

    def lend(self, call: Op, frame: Frame) -> list[Value]:
        """What the callee's backward sweep takes. The planner sees its frame as more results."""

        def stand_in(type: Type) -> Value:
            value = Value(type, len(self.b.blocks) - 1)
            value.op, self.primal.nesting.home[value] = call, self.primal.nesting.home[call]
            return value

        windows = list(map(stand_in, frame.window_types))
        self.windows.update(zip(windows, frame.windows.values(), strict=True))
        self.lent[call] = windows, (returned := [stand_in(each.type) for each in frame.returned])
        known = (*call.args, *call.results)
        return [*(known[k] for k in frame.passed.values()), *windows, *returned]

    def opaque(self, op: Op) -> None:
        primal, results = self.primal, ops.differentiable(op.results)
        seeds = list(map(self.seed, results))
        if is_differentiated(op, primal.activity):  # if not, its results become active only later
            for found in apply_rule(self.b, primal.activity, op, lambda v: v, seeds, reverse=True):
                self.contribute(*found)
        for shadow in filter(None, map(primal.shadows.get, results)):
            if primal.reusable and shadow not in primal.deferred:
                self.clear(shadow)

    def seed(self, result: Value) -> Value:
        """The adjoint of a result that is a scalar or new memory, which nothing earlier can use."""
        if not isinstance(result.type, Array):
            return self.take([result])[0]
        lanes = self.primal.lanes
        adjoint = self.primal.shadows.get(result) or self.b.zeros_like(result, lanes)
        return self.b.coerce(adjoint, shadow_type(result.type, lanes))
