"""Takes the limit of a derivative that is zero times infinity at one point, by L'Hôpital's rule.

Note [Drifts and swings]. Two tangents are carried from such a point to the *meetings*, the ops
whose operands have both. The *drift* is a way out of the point. The *swing* is the rate of what
turns infinitely fast there, times the distance drifted. It is linear in a quantity that vanishes,
so its value is zero and its derivative is not. Each meeting gains the swing of its drift:

    y = x * f   ->   y = x * f + (swing(x) * drift(f) + drift(x) * swing(f))

No value changes, and the next derivative, in either mode, is the limit along the drift.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import permutations, product

from retrograd.analysis.activity import Activity
from retrograd.autodiff.between import Between
from retrograd.autodiff.forward import Tangents
from retrograd.autodiff.shadows import running_ops
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Effect, Op, OpCode, Program, Value, types_of
from retrograd.ir.types import Array, is_float

LINEAR = {ops.ADD, ops.SUB, ops.NEG, ops.CONVERT, ops.ABS}
CHOICES = {ops.SELECT, *ops.EXTREMES}
PRODUCTS = {ops.MUL, ops.FMA, ops.SCALE, ops.ABSORB}

# These two exist only between the passes. join(y, drift) is y, and hold(drift) has no swing.
_JOIN = OpCode("join", Effect.NONE, lambda args, _: (args[0].type,), elementwise=True)
_HOLD = replace(_JOIN, name="hold", partials=ops.flat)


def curved_pairs(op: Op) -> Iterable[tuple[Value, ...]]:
    """The pairs of operands by which an op may have a second derivative."""
    if op.code in PRODUCTS:
        return permutations(op.args[:2])
    if op.code is ops.OPAQUE_CALL:
        return () if op.attr.spectrum else product(ops.varied(op), repeat=2)
    if not op.code.elementwise or op.code in LINEAR | CHOICES or op.code.partials is ops.flat:
        return ()
    pairs = product(op.args, repeat=2) if is_float(op.result.type) else ()
    return [(x, y) for x, y in pairs if op.code is not ops.DIV or op.args[1] in (x, y)]


def is_meeting(op: Op, drifted: Activity, swung: Activity) -> bool:
    return any(swung.is_varied(x) and drifted.is_varied(y) for x, y in curved_pairs(op))


def plus_zero(b: Builder, value: Value, nothing: Value) -> Value:
    """The sum with a term whose value is zero. Unlike `add`, it leaves -0.0 as it is."""
    return b.sub(value, b.sub(0, nothing))


class ToMeetings(Between):
    """Activity that also ends at each drift that is joined."""

    def _dependences(self, op: Op, program: Program) -> Iterable[tuple[Hashable, Hashable]]:
        if op.code is _JOIN:
            return [(op.args[0], op.result), (op.args[1], self.end)]
        return super()._dependences(op, program)


class Channel(Tangents):
    """Tangents that start within a program. A subclass gives them their first values."""

    def apply(self) -> Program:
        """The entry keeps its parameters: those that need shadows get new ones."""
        shadowed, own = self.run((), tuple), self.program
        b, program = Builder(types_of(own.main.params)), shadowed.program
        zeros = [b.zeros_like(b.params[k]) for k in shadowed.shadowed]
        if not zeros:
            return program
        name, types = f"{program.entry}.part{len(program.functions)}", types_of(program.main.params)
        args = list(map(b.coerce, (*b.params, *zeros), types))
        entry = b.finish(b.call(name, args, types_of(program.main.yields)))
        functions = {**program.functions, name: program.main, program.entry: entry}
        return replace(program, functions=functions, overlaps=own.overlaps)


class Drifts(Channel):
    """The first pass, which joins each meeting to its drift."""

    swung: Activity

    def has_rules(self) -> bool:
        """Whether every opaque call on the way is the library's, with rules of every order."""
        calls = (op for op in running_ops(self.program) if op.code is ops.OPAQUE_CALL)
        passed = (op for op in calls if any(map(self.has_shadow, op.results)))
        return not any(op.attr.raises or op.attr.residuals or not op.attr.jvp for op in passed)

    def follow(self, op: Op) -> None:
        super().follow(op)
        if is_meeting(op, self.activity, self.swung):
            for result in filter(self.shadows.__contains__, op.results):
                self.join(result)

    def join(self, result: Value) -> None:
        b, value, drift = self.b, self[result], self.shadows[result]

        def in_place(at: tuple[Value, ...]) -> None:
            moved = b.load(drift, at)
            b.store(value, b.emit(_JOIN, b.load(value, at), moved), at)
            b.store(drift, b.emit(_HOLD, moved), at)

        if isinstance(value.type, Array):
            b.for_each(b.shape(value), in_place)
        elif drift.op is not None:
            self.values[result] = b.emit(_JOIN, value, drift)
            self.shadows[result] = b.emit(_HOLD, drift)


class Swings(Channel):
    """The second pass, which adds the swing of each drift that is joined."""

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.code is _HOLD:
            return self.each(op.args)
        if op.code is not _JOIN:
            return super().rewrite(op)
        value, drift = op.args
        if self.has_shadow(op.result):
            self.set_shadows([op.result], [self.shadow(value)])
        swing = self.shadows.get(drift)
        return [plus_zero(self.b, self[value], swing) if swing else self[value]]
