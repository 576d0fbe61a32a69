"""Follows the inputs through a run, and logs where a value that depends on one loses its slope.

A float's tag has a bit for each input that it depends on. Unlike a tangent, that survives a slope
of zero, as in `x * x < 1e-12` at the origin. Unlike activity, it knows that an empty cell of a grid
depends on nothing.

    y = abs(x)   ->   y = abs(x); tag_y = tag_x; if x == 0: log[site] |= tag_x
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from retrograd.analysis.activity import Activity
from retrograd.diagnosis.cautions import DROPS, LOOSEST_TOLERANCE, TINY, Loss, Way
from retrograd.diagnosis.source import purpose_of_test, users_line
from retrograd.diagnosis.staircases import Staircases
from retrograd.diagnosis.tags import Tagger
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Op, Program, Region, Value, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64, Array, is_float, is_integer, is_reference
from retrograd.language.position import Position

_BITS = 31  # further inputs share them
_ROUNDINGS = {ops.FLOOR, ops.CEIL, ops.TRUNC, ops.RINT, ops.FLOORDIV}
_LENGTHS = {ops.ABS, ops.SQRT, ops.HYPOT}
_LOGARITHMS = {ops.LOG, ops.LOG2, ops.LOG10, ops.LOG1P}


def bit_of(input: int) -> int:
    return 1 << input % _BITS


def inputs_in(tag: int, count: int) -> frozenset[int]:
    return frozenset(k for k in range(count) if tag & bit_of(k))


class _Site(NamedTuple):
    at: Position
    way: Way


class Watch:
    """A program with tags, and how to read its log. Only `with_drops` are those logged too."""

    def __init__(
        self, program: Program, wrt: Sequence[int], outputs: Sequence[int], with_drops: bool
    ) -> None:
        program = program.map(_Serial().function)
        watcher = _Watcher(program, Activity(program, wrt, outputs), outputs, with_drops)
        self.program, self._sites, self._count = watcher.tagged(), watcher.sites, len(wrt)

    def new_log(self) -> Any:
        return np.zeros(2 * len(self._sites), np.int64)

    def losses(self, log: Any) -> Iterator[Loss]:
        for (at, way), (tag, other) in zip(self._sites, log.reshape(-1, 2).tolist(), strict=True):
            if tag and (other or way is not Way.STEPS):  # a test that never changed ended nothing
                yield Loss(at, way, inputs_in(tag, self._count))


class _Serial(Rewriter):
    """All trips share the log."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is not ops.FOR:
            return self.copy(op)
        return self.restate(op, FALSE, independent=False, commutes=False)


class _Watcher(Tagger):
    common_types = (Array(I64, (None,)),)

    def __init__(
        self, program: Program, activity: Activity, outputs: Sequence[int], with_drops: bool
    ) -> None:
        super().__init__(program, activity)
        self.staircases, self.with_drops = Staircases(activity, outputs), with_drops
        self.sites: list[_Site] = []
        self.whiles: list[Op] = []  # around here

    def log(self, op: Op, way: Way, hit: Value, tag: Value, otherwise: Value = FALSE) -> None:
        """A site has two words: for the tags at which `hit` held, and `otherwise`."""
        if way in DROPS and not self.with_drops:
            return
        b, log = self.b, self.common[0]

        def add(place: int) -> None:
            b.store(log, b.emit(ops.OR, b.load(log, [place]), b.coerce(tag, I64)), [place])

        for place, condition in enumerate((hit, otherwise), 2 * len(self.sites)):
            b.if_else(condition, partial(add, place))
        self.sites.append(_Site(users_line(op.at), way))

    def union(self, tags: Sequence[Value]) -> Value:
        return reduce(partial(self.b.emit, ops.OR), tags)

    def unless(self, condition: Value, tag: Value) -> Value:
        return self.b.emit(ops.SELECT, condition, 0, tag)

    def visit_all(self, region: Region) -> None:
        for op in region.ops:
            self.whiles += [op] * (op.code is ops.WHILE)
            self.visit(op)
            if op.code is ops.WHILE:
                self.whiles.pop()

    def elementwise(self, op: Op) -> None:
        if not any(is_float(arg.type) and self.activity.is_varied(arg) for arg in op.args):
            return
        floats = [arg for arg in op.args if is_float(arg.type)]
        args, tags = self.each(floats), list(map(self.shadow, floats))
        if op.code in (ops.LT, ops.LE, ops.EQ, ops.NE):
            self.comparison(op, args, tags)
        elif op.code in _ROUNDINGS or is_integer(op.result.type):
            self.rounding(op, self.union(tags))
        elif op.code is ops.STOP_GRADIENT:
            self.log(op, Way.STOPPED, TRUE, tags[0])
        elif is_float(op.result.type):
            self.set_shadows([op.result], [self.computed(op, args, tags)])

    def computed(self, op: Op, args: Sequence[Value], tags: Sequence[Value]) -> Value:
        b, result, every = self.b, self[op.result], self.union(tags)
        if op.code is ops.SELECT or op.code in ops.EXTREMES:
            # At a tie both stay, as in the `where(u == 0, 0, u)` of a norm.
            passed = [b.emit(ops.NE, arg, result) for arg in args]
            passed = [b.emit(ops.AND, each, b.emit(ops.EQ, result, result)) for each in passed]
            way = Way.PASSED_OVER
            if op.code in ops.EXTREMES and self.activity.is_active(op.result):
                self.special_points(op, Way.KINK, args, tags)
        elif op.code is ops.MUL:
            zeros = [b.emit(ops.EQ, *pair) for pair in zip(args, (0, 0), strict=True)]
            fixed = [b.emit(ops.EQ, tag, 0) for tag in tags]
            passed = [b.emit(ops.AND, zeros[k], fixed[k]) for k in (1, 0)]
            way = Way.ZERO_FACTOR
        elif op.code is ops.EXP:
            passed, way = [b.emit(ops.EQ, result, 0)], Way.UNDERFLOW
        else:
            if op.code in _LENGTHS and self.activity.is_active(op.result):
                self.log(op, Way.KINK, b.emit(ops.EQ, result, 0), every)
            elif op.code in _LOGARITHMS and self.activity.is_active(op.result):
                self.log(op, Way.LOGARITHM, b.emit(ops.EQ, result, -np.inf), every)
            return every
        kept = self.union(list(map(self.unless, passed, tags)))
        self.log(op, way, b.emit(ops.NE, kept, every), b.emit(ops.XOR, kept, every))
        return kept

    def comparison(self, op: Op, args: Sequence[Value], tags: Sequence[Value]) -> None:
        purpose = purpose_of_test(users_line(op.at))
        if purpose == "choice" or (purpose == "break" and op.code in (ops.EQ, ops.NE)):
            self.special_points(
                op, Way.KINK if op.code in (ops.LT, ops.LE) else Way.EQUAL, args, tags
            )
        elif purpose and self.whiles and self.counts_steps(op, purpose):
            b, held = self.b, self[op.result]
            marches = b.emit(ops.NOT, self.is_under(LOOSEST_TOLERANCE, args, tags, False))
            is_fixed = self.union([b.emit(ops.EQ, tag, 0) for tag in tags])
            tag = b.emit(ops.SELECT, b.emit(ops.AND, marches, is_fixed), self.union(tags), 0)
            self.log(op, Way.STEPS, held, tag, b.emit(ops.NOT, held))
        if purpose or not self.whiles:
            self.log(op, Way.COMPARED, TRUE, self.union(tags))

    def counts_steps(self, test: Op, purpose: str) -> bool:
        """Whether the moment at which the loop ends matters, and is not interpolated."""
        activity, staircases = self.activity, self.staircases
        results = [each for each in self.whiles[-1].results if not is_reference(each.type)]
        counts = [each for each in results if not activity.is_varied(each)]
        loads = (arg.op for arg in test.args if arg.op and arg.op.code is ops.LOAD)
        is_used = any([*map(activity.is_active, test.args), *map(activity.is_active_access, loads)])
        may_be_evened = is_used or any(map(activity.is_active, results))
        if may_be_evened and staircases.are_evened_out(counts, (ops.ADD, ops.SUB)):
            return False
        return (purpose == "while" and not is_used) or staircases.matter(counts)

    def special_points(
        self, op: Op, at_tie: Way, args: Sequence[Value], tags: Sequence[Value]
    ) -> None:
        self.log(op, at_tie, self.b.emit(ops.EQ, *args), self.union(tags))
        if at_tie is Way.KINK:
            self.log(op, Way.THRESHOLD, self.is_under(TINY, args, tags, True), self.union(tags))

    def is_under(
        self, most: float, args: Sequence[Value], tags: Sequence[Value], both: bool
    ) -> Value:
        """Whether one operand is a small constant, not zero; if `both`, the other is smaller."""
        b, found = self.b, []
        sizes = [b.emit(ops.ABS, arg) for arg in args]
        for size, bound, tag in zip(sizes, sizes[::-1], tags[::-1], strict=True):
            tests = [b.emit(ops.EQ, tag, 0), b.emit(ops.LT, 0, bound), b.emit(ops.LE, bound, most)]
            tests += [b.emit(ops.LT, size, bound)] * both
            found.append(b.all(tests))
        return self.union(found)

    def rounding(self, op: Op, tag: Value) -> None:
        steps, staircases = [op.result], self.staircases
        is_lost = staircases.matter(steps) and not staircases.are_evened_out(steps, (ops.SUB,))
        self.log(op, Way.INTEGER if is_lost else Way.INDEX, TRUE, tag)

    def accumulate(self, op: Op) -> None:
        b, tags, at = self.b, self.shadow(op.args[0]), self.each(op.args[2:])
        self.copy(op)
        b.store(tags, b.emit(ops.OR, b.load(tags, at), self.shadow(op.args[1])), at)

    def black_box(self, op: Op) -> None:
        b, read = self.b, ops.varied(op) if op.code is ops.OPAQUE_CALL else op.args
        (every,) = self.fold_elements(
            read, [zero(I64)], lambda _, tag, every: [b.emit(ops.OR, every, b.coerce(tag, I64))]
        )
        self.tag_outputs(op, lambda _: every)
