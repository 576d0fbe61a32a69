"""Gives a smooth function of polar coordinates its slope at the origin.

    r = hypot(x, y); t = atan2(y, x)   ->   r += x if r == 0 else 0
    z = r * sin(t)                          z = r * sin(t) + (cos(t) * y if r == 0 else 0)

The slope is the limit along the ray whose angle `atan2` gives there. In the terms of Note [Drifts
and swings], the radius drifts at the rate one, and the angle's swing is `y`. Where that limit is
not taken, an angle that is at the origin warns.
"""

from collections.abc import Collection, Sequence
from itertools import permutations

from retrograd.analysis.activity import Activity
from retrograd.autodiff.between import Between
from retrograd.autodiff.limits import Drifts, Swings, ToMeetings, is_meeting, plus_zero
from retrograd.autodiff.origins import Origins
from retrograd.autodiff.shadows import called_functions, running_ops
from retrograd.autodiff.special.companions import Companions
from retrograd.autodiff.special.lengths import is_root, radicand
from retrograd.autodiff.special.quantities import Quantities, Quantity
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Op, Program, Value, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.language.errors import DerivativeWarning

MOST_MEETINGS = 64  # beyond these, all points would pay too much for the origin's sake
AT_ORIGIN = (
    "this angle is taken at the origin, where a derivative through polar coordinates may lack"
    " terms; use the Cartesian coordinates there"
)


def mend_polar_origins(program: Program, wrt: Sequence[int], outputs: Sequence[int]) -> Program:
    if not any(ops.ATAN2 in body.codes for body in program.functions.values()):
        return program
    activity = Activity(program, wrt, outputs)
    code = [op for op in running_ops(program) if any(map(activity.is_active, op.results))]
    if not (found := _Coordinates(Origins(activity.aliases), code)).angles:
        return program
    swung, drifted = (Between(program, each, ()) for each in (found.angles, found.radii))
    if not (meetings := [op for op in code if is_meeting(op, drifted, swung)]):
        return program
    drifts = _Radii(program, found, meetings, swung)
    if not (found.are_traced() and _is_modest(program, meetings) and drifts.has_rules()):
        return program.map(_Warner(found.angles).function)
    return _Angles(drifts.apply(), drifts.copies).apply()


class _Coordinates:
    """The angles and the radii of the same points."""

    def __init__(self, origins: Origins, code: Sequence[Op]) -> None:
        program, self.origins = origins.aliases.program, origins
        bodies = (program.functions[name] for name in called_functions(program))
        self.quantities = Quantities(origins, bodies)
        self.angles: set[Value] = set()
        self.radii: dict[Value, Value] = {}  # each with its square, or itself if it is a `hypot`
        self.abscissas: dict[
            Value, Value
        ] = {}  # the `x` in such a square, or in one that is stored
        lengths = [op for op in code if op.code is ops.HYPOT or is_root(op)]
        legs = {op: self._all_legs(op) for op in lengths}
        for angle in (op for op in code if op.code is ops.ATAN2):
            for length in lengths:
                if legs[length] and self._vanish_together(legs[length], angle.args):
                    self._pair(length, angle)

    def are_traced(self) -> bool:
        """Whether every radius can be given its `x`."""
        return all(each in self.abscissas for r in self.radii for each in self._squares(r))

    def _vanish_together(self, legs: Sequence[Value], operands: Sequence[Value]) -> bool:
        """Whether each value of either list has a factor in common with one of the other."""
        meets = [[self._factors(leg) & self._factors(each) for each in operands] for leg in legs]
        return all(map(any, meets)) and all(map(any, zip(*meets, strict=True)))

    def _factors(self, value: Value) -> set[Quantity]:
        op = self.quantities.stored.get(value, value).op
        is_product = op is not None and op.code in (ops.MUL, ops.DIV)
        parts = op.args[: 1 + (op.code is ops.MUL)] if op and is_product else ()
        return {self.quantities.of(each)[0] for each in (value, *parts) if type(each) is not Const}

    def _squares(self, radius: Value) -> list[Value]:
        op = (square := self.radii[radius]).op
        return (self.origins.stored(op) if op and op.code is ops.LOAD else []) or [square]

    def _pair(self, length: Op, angle: Op) -> None:
        self.angles.add(angle.result)
        self.radii[length.result] = radicand(length) if is_root(length) else length.result
        y, x = angle.args
        are_alike = self.quantities.of(x)[0] == self.quantities.of(y)[0]  # as in `p[0]`, `p[1]`
        for square in self._squares(length.result):
            legs = list(length.args) if square is length.result else _legs(square)
            for first, second in permutations(legs) if len(legs) == 2 else ():
                ratios = map(self.quantities.ratio, (first, second), (x, y), [are_alike] * 2)
                if tuple(ratios) in ((1, 1), (1, -1)):
                    self.abscissas[square] = first

    def _all_legs(self, length: Op) -> list[Value]:
        """The values whose squares it is made of, by way of memory and of weights too."""
        if length.code is ops.HYPOT:
            return list(length.args)
        values, legs = [length.args[0]], []
        for value in values:
            op = value.op
            if op is not None and _has_square(op):
                legs.append(op.args[0])
                terms = op.args[2:]
            elif op is not None and op.code is ops.DIV:
                terms = op.args[:1]
            elif not (terms := tuple(self.origins.terms(value))) and value is not zero(value.type):
                return []
            values += (term for term in terms if term not in values)
        return legs


def _has_square(op: Op) -> bool:
    return op.code in (ops.MUL, ops.FMA) and op.args[0] is op.args[1]


def _legs(total: Value) -> list[Value]:
    """The values whose squares one expression adds up; none if it has any other term."""
    terms, legs = [total], []
    for term in terms:
        if (op := term.op) is not None and _has_square(op):
            legs.append(op.args[0])
            terms += op.args[2:]
        elif op is not None and op.code is ops.ADD and len(terms) < 8:
            terms += op.args
        elif term is not zero(term.type):
            return []
    return legs


def _is_modest(program: Program, meetings: Sequence[Op]) -> bool:
    """Whether they are few, none is part of a derivative, and none is in a recurrence."""
    if len(meetings) > MOST_MEETINGS or any(op.at.derivation for op in meetings):
        return False
    return not any(any(map(Between(program, op.results, ()).is_varied, op.args)) for op in meetings)


def _is_at_origin(b: Builder, y: Value, x: Value) -> Value:
    return b.emit(ops.AND, b.emit(ops.EQ, y, 0), b.emit(ops.EQ, x, 0))


def _on_ray(b: Builder, coordinate: Value, x: Value) -> Value:
    """A coordinate in the frame of the ray, which points backwards if `x` is -0.0."""
    return b.mul(coordinate, b.emit(ops.COPYSIGN, 1, x))


class _Radii(Drifts):
    def __init__(
        self, program: Program, found: _Coordinates, meetings: Sequence[Op], swung: Activity
    ) -> None:
        ends = (value for op in meetings for value in op.results)
        super().__init__(program, ToMeetings(program, found.radii, ends), 1)
        self.found, self.swung = found, swung
        loads = (each.op for each in found.radii.values() if each.op and each.op.code is ops.LOAD)
        self.beside = Companions({load.args[0] for load in loads}, self.abscissa)
        self.copies: list[Value] = []  # of the angles

    def abscissa(self, square: Value) -> Value:
        return self.beside.get(square) or self[self.found.abscissas[square]]

    def follow(self, op: Op) -> None:
        super().follow(op)
        self.beside.follow(self, op)
        self.copies += (self[each] for each in op.results if each in self.found.angles)
        for old in filter(self.has_shadow, self.found.radii.keys() & op.results):
            b, x = self.b, self.abscissa(self.found.radii[old])
            at_origin = b.emit(ops.EQ, self[old], 0)
            along = b.emit(ops.SELECT, at_origin, _on_ray(b, x, x), 0)
            self.values[old] = plus_zero(b, self[old], along)
            self.set_shadows([old], [b.emit(ops.SELECT, at_origin, 1, self.shadow(old))])


class _Angles(Swings):
    def __init__(self, program: Program, angles: Collection[Value]) -> None:
        super().__init__(program, ToMeetings(program, angles, ()), 1)
        self.angles = angles

    def elementwise(self, op: Op) -> None:
        super().elementwise(op)
        if op.result in self.angles:
            b, (y, x) = self.b, self.each(op.args)
            at_origin = _is_at_origin(b, y, x)
            swing = b.emit(ops.SELECT, at_origin, _on_ray(b, y, x), self.shadow(op.result))
            self.set_shadows([op.result], [swing])


class _Warner(Rewriter):
    def __init__(self, angles: Collection[Value]) -> None:
        super().__init__()
        self.angles = angles

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is ops.ATAN2 and op.result in self.angles:
            elsewhere = self.b.emit(ops.NOT, _is_at_origin(self.b, *self.each(op.args)))
            self.b.check(elsewhere, DerivativeWarning, AT_ORIGIN)
        return self.copy(op)
