"""Guesses that extents which array statements bring together are equal, and that slices fit.

    n = len(b) if len(a) == 1 else len(a)           guess(len(b) == len(a))
    if len(a) == n and len(b) == n: t = a + b   ->  t = a + b, of len(a)
    else: the same, broadcasting

Each class of extents becomes one value, so the tests of shapes fold away with their fallbacks, and
loops have the same count. See Note [Guesses] and Note [Run-time broadcasting].
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from retrograd.analysis.flow import reach
from retrograd.analysis.integers.bridge import is_modelled
from retrograd.ir import ops
from retrograd.ir.guesses import guess
from retrograd.ir.nodes import Const, Effect, Op, Program, Region, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64

_LONGEST_SLICE = 16  # a constant length gains nothing beyond this


def guess_slices_fit(program: Program) -> Program:
    """Guess that slices fit, so that `y[3:6]` has three elements, and its loops unroll into
    registers.
    """

    def rewrite(body: Region) -> Region:
        stops = {op.result: stop for op in body.walk() if (stop := _clamped_stop(op))}
        return _Guesser(stops).function(body) if stops else body

    return program.map(rewrite, ops.MIN)


def _clamped_stop(op: Op) -> Value | None:
    """The `stop` of `min(stop, extent)`, if it is a small constant."""
    if op.code is not ops.MIN or not isinstance(stop := op.args[0], Const):
        return None
    is_extent = op.args[1].op is not None and op.args[1].op.code is ops.DIM
    return stop if is_extent and 1 < stop.value <= _LONGEST_SLICE else None


def guess_equal_shapes(program: Program) -> Program:
    return program.map(_guess, ops.IF)


def _guess(body: Region) -> Region:
    equal: dict[Value, list[Value]] = defaultdict(list)
    for one, other in _wished_equal(body):
        equal[one].append(other)
        equal[other].append(one)
    leaders: dict[Value, Value] = {}
    for first in [*(each for each in equal if isinstance(each, Const)), *_in_order(body)]:
        if first in equal and first not in leaders:
            leaders.update(dict.fromkeys(reach([first], equal), first))
    return _Guesser(leaders).function(body) if leaders else body


def _wished_equal(body: Region) -> Iterator[tuple[Value, Value]]:
    """The extents that the usual version of some statement takes to be equal."""
    pending, seen = [op.args[0] for op in body.walk() if _has_fallback(op)], set[Op]()
    while pending:
        if (op := pending.pop().op) is None or op in seen:
            continue
        seen.add(op)
        if op.code is ops.AND:
            pending += op.args
        elif op.code is ops.EQ and op.args[0].type == I64:
            pending += op.args
            yield op.args[0], op.args[1]
        elif _broadcasts(op):
            pending += op.args[1:]
            yield from ((op.result, extent) for extent in op.args[1:])


def _has_fallback(op: Op) -> bool:
    """Whether it chooses between the usual loops of an array statement and the others."""
    arm = op.regions[1].ops if op.code is ops.IF else ()
    return any(each.code is ops.FOR and each.attr.fallback and not each.attr.reason for each in arm)


def _broadcasts(op: Op) -> bool:
    """Whether it is `other if extent == 1 else extent`."""
    test = op.args[0].op if op.code is ops.SELECT else None
    return test is not None and test.code is ops.EQ and test.args == (op.args[2], const(1))


def _in_order(region: Region) -> Iterator[Value]:
    """The values as they are defined. The first of a class is in scope at all the others."""
    yield from region.params
    for op in _extents_first(region):
        for inner in op.regions:
            yield from _in_order(inner)
        yield from op.results


def _extents_first(region: Region) -> tuple[Op, ...]:
    """Integers come as early as they can, so that no guess stands between loops that fuse."""
    ready: dict[Value | Op, int] = {}
    for position, op in enumerate(region.ops):
        moves = op.code.effect is Effect.NONE and op.args and is_modelled(op.result)
        time = max(ready.get(arg, -1) for arg in op.args) if moves else position
        ready.update(dict.fromkeys((op, *op.results), time))
    return tuple(sorted(region.ops, key=ready.__getitem__))


class _Guesser(Rewriter):
    def __init__(self, leaders: dict[Value, Value]) -> None:
        super().__init__()
        self.leaders = leaders

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        super().bind(old, new)
        for extent in filter(self.leaders.__contains__, old):
            leader = self[self.leaders[extent]]
            guess(self.b, self.b.emit(ops.EQ, self[extent], leader))
            self.values[extent] = leader

    def visit_all(self, region: Region) -> None:
        super().visit_all(Region((), _extents_first(region), ()))
