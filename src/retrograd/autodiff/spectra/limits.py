"""Supplies the terms that a spectrum's rules leave out where values repeat, by L'Hôpital's rule.

See Note [Repeated values] and Note [Drifts and swings]. The drift moves equal values apart. The
swing turns their vectors, at the rate that the rules would give if the drifts were the gaps. It is
linear in `a - stop_gradient(a)`:

    w, v = eigh(a); y = v * f(w)   ->   y = v * f(w) + swing(v) * drift(f(w))
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from enum import IntEnum

from retrograd.analysis.activity import Activity
from retrograd.autodiff.call_rules import is_differentiated
from retrograd.autodiff.forward import Tangents
from retrograd.autodiff.limits import Channel, Drifts, Swings, ToMeetings
from retrograd.autodiff.shadows import running_ops
from retrograd.autodiff.spectra.meetings import Meetings, is_spectrum, parts_of
from retrograd.autodiff.spectra.scales import scale_of
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Op, Program, Value, const, types_of
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F64, Array, element_of


class _Limit(IntEnum):
    """A spectrum's last operand."""

    NONE = 0
    TAKEN = 1  # by an earlier derivative
    ASKED = 2  # of its forward rule, which then gives the drifts and the swings
    LEFT = 3  # to the interpreted tier, which would count it twice


def prepare_spectra(program: Program, wrt: Sequence[int], outputs: Sequence[int]) -> Program:
    """Tell each spectrum of the derivative that is about to be taken, and add the limits."""
    if not any(map(is_spectrum, running_ops(program))):
        return program
    activity = Activity(program, wrt, outputs)
    spectra = [
        op for op in filter(is_spectrum, running_ops(program)) if is_differentiated(op, activity)
    ]
    ours = [op for op in spectra if op.args[-1] is not const(_Limit.LEFT)]
    coupled = [op for op in ours if all(any(map(activity.is_active, p)) for p in parts_of(op))]
    exact = [op for op in coupled if set(op.args[-2:]) == {const(0)}]
    meetings = Meetings(activity.aliases, spectra)
    drifts = _Drifts(program, exact, meetings.found)
    if meetings.are_left_apart(program.main.yields[k] for k in outputs) or not drifts.has_rules():
        exact = []
    elif not meetings.found:
        coupled = exact = []
    counter = _Counter(spectra, coupled, exact, scale_of(meetings, running_ops(program)))
    if not exact:
        return program.map(counter.function)
    drifts.counter = counter
    program = drifts.apply()
    return _Swings(program, drifts.copies).apply()


class _Counter(Rewriter):
    """Updates the last four operands of each spectrum."""

    def __init__(
        self, spectra: Sequence[Op], coupled: Sequence[Op], exact: Sequence[Op], scale: float
    ) -> None:
        super().__init__()
        self.spectra, self.coupled, self.exact, self.scale = spectra, coupled, exact, scale

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.spectra:
            return self.copy(op)
        return self.counted(self.b, op, self.each(op.args))

    def counted(self, b: Builder, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        *args, derivatives, scale, gaps, limit = operands
        if derivatives is const(0):  # later, the rules' own arithmetic would hide it
            scale = const(self.scale, F64)
        if op in self.exact:
            limit = const(_Limit.TAKEN)
        elif op in self.coupled:  # with gaps, the earlier derivative divides by them too
            gaps, limit = b.add(b.add(gaps, limit), 1), const(_Limit.NONE)
        return b.emit_all(op.code, *args, b.add(derivatives, 1), scale, gaps, limit, attr=op.attr)


class _Between(ToMeetings):
    """Activity that stops at any spectrum."""

    def _dependences(self, op: Op, program: Program) -> Iterable[tuple[Hashable, Hashable]]:
        return self.ends(op) if is_spectrum(op) else super()._dependences(op, program)


class _Channel(Channel):
    """Tangents that start at one part of each spectrum: its values (0) or its vectors (1)."""

    part: int

    def __init__(self, program: Program, spectra: Sequence[Op], sinks: Iterable[Value]) -> None:
        sources = (value for op in spectra for value in parts_of(op)[self.part])
        super().__init__(program, _Between(program, sources, sinks), 1)
        self.spectra = spectra

    def follow(self, op: Op) -> None:
        if op in self.spectra and any(map(self.has_shadow, parts_of(op)[self.part])):
            super(Tangents, self).follow(op)
            found = dict(zip(ops.differentiable(op.results), self.asked(op), strict=True))
            started = list(filter(self.has_shadow, parts_of(op)[self.part]))
            self.set_shadows(started, (found[value] for value in started))
        elif is_spectrum(op):
            super(Tangents, self).follow(op)
        else:
            super().follow(op)

    def asked(self, op: Op) -> Sequence[Value]:
        """What the forward rule gives in the limit, for the matrix less its own value."""
        b, rule = self.b, self.program.functions[op.attr.jvp]
        counted = self[op.results[0]].op
        assert counted is not None
        known = [self.mapped(value, False) for value in (*counted.args, *counted.results)]
        known[len(op.args) - 1] = const(_Limit.ASKED)
        moves = [self.mapped(self[arg], self.part == 1) for arg in ops.varied(op)]
        args = map(b.coerce, (*known, *moves, *[TRUE] * len(moves)), types_of(rule.params))
        return Rewriter(b).inline(rule, list(args))

    def mapped(self, value: Value, keeps_derivative: bool) -> Value:
        """A copy with its value and no derivative, or with its derivative and no value."""
        b = self.b

        def each(x: Value) -> Value:
            fixed = b.emit(ops.STOP_GRADIENT, x)
            return b.sub(x, fixed) if keeps_derivative else fixed

        if not ops.differentiable([value]):
            return value
        if not isinstance(value.type, Array):
            return each(value)
        copy = b.alloc(element_of(value.type), b.shape(value))
        b.for_each(b.shape(value), lambda at: b.store(copy, each(b.load(value, at)), at))
        return copy


class _Drifts(Drifts, _Channel):
    part = 0
    counter: _Counter

    def __init__(self, program: Program, spectra: Sequence[Op], meetings: Collection[Op]) -> None:
        super().__init__(program, spectra, (value for op in meetings for value in op.results))
        self.swung = _Between(program, (v for op in spectra for v in parts_of(op)[1]), ())
        self.copies: list[Op] = []  # of the spectra

    def copy(self, op: Op) -> Sequence[Value]:
        if op not in self.counter.spectra:
            return super().copy(op)
        results = self.counter.counted(self.b, op, self.each(op.args))
        self.copies += [results[0].op] if results[0].op and op in self.spectra else []
        return results


class _Swings(Swings, _Channel):
    part = 1

    def __init__(self, program: Program, spectra: Sequence[Op]) -> None:
        super().__init__(program, spectra, ())
