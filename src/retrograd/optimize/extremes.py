"""Finds which term is the extreme first, and then differentiates that term alone.

    for j in range(n):                     for j in range(n):  # not differentiated
        top = max(top, f(j))       ->          if f(j) > best: best, winner = f(j), j
                                           top = f(winner) if winner >= 0 else top

The reverse sweep then needs one integer, where it would have kept every running maximum and
visited every term. Ties go as the op's own partials say.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from retrograd.analysis.activity import Activity
from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import is_outside, use_counts
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Effect, Op, OpCode, Program, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64, Layout, is_float, is_reference

_NONE = const(-1)


@dataclass(frozen=True, slots=True)
class _Search:
    """`update` takes in a term on each trip of a loop. If it accumulates into an array, each trip
    of the `inner` loops has an element of its own."""

    update: Op
    code: OpCode
    term: Value
    inner: Sequence[Op] = ()


def single_out_extremes(program: Program, wrt: Sequence[int], outputs: Sequence[int]) -> Program:
    loops = [op for op in program.walk() if op.code is ops.FOR and not op.attr.role]
    found = {op: each for op in loops if (each := _in_a_register(op) or _in_an_array(op))}
    if not found:
        return program
    activity = Activity(program, wrt, outputs)
    searches = {
        loop: search
        for loop, search in found.items()
        if activity.is_active(search.term) and _only_reads(loop, search, activity.aliases)
    }
    return program.map(_Singler(searches).function) if searches else program


def _in_a_register(loop: Op) -> _Search | None:
    if len(loop.results) != 1 or not is_float(loop.result.type):
        return None
    (best,) = ops.carried(loop)
    update = best.next.op
    if update is None or update.code not in ops.EXTREMES or update.args[0] is not best.param:
        return None
    uses = use_counts(loop.regions[0])
    alone = uses[best.param] == uses[best.next] == 1
    return _Search(update, update.code, update.args[1]) if alone else None


def _in_an_array(loop: Op) -> _Search | None:
    nest = [loop]
    while not nest[-1].results and (working := nest[-1].regions[0].ops):
        if working[-1].code is not ops.FOR or not is_outside(working[-1].args[0], loop):
            break
        nest.append(working[-1])
    if len(nest) < 2 or nest[-1].results or not (working := nest[-1].regions[0].ops):
        return None
    update, inner = working[-1], nest[1:]
    if update.code is not ops.ACCUMULATE or not is_float(update.args[1].type):
        return None
    code, trips = ops.BY_NAME[update.attr.operator], [each.regions[0].params[0] for each in inner]
    moving = [index for index in ops.indices(update) if not is_outside(index, loop)]
    dense = ops.array_type(update.args[0]).layout is Layout.CONTIGUOUS if moving else False
    if (
        code not in ops.EXTREMES
        or moving != trips
        or not dense
        or not is_outside(update.args[0], loop)
    ):
        return None
    return _Search(update, code, update.args[1], inner)


def _only_reads(loop: Op, search: _Search, aliases: Aliases) -> bool:
    """Whether a trip can run again after the loop, and give the same term."""
    if loop.attr.prange or loop.attr.identity or loop.attr.spans_inner:
        return False
    for op in loop.regions[0].walk():
        if op is not search.update and (op.code.is_call or op.code.effect is Effect.WRITE):
            return False
        if op.may_raise and search.inner:  # the elements may be touched only once it has passed
            return False
        if op.code is ops.LOAD and (
            is_reference(op.result.type) or aliases.changes(loop, op.args[0])
        ):
            return False
    return True


class _Singler(Rewriter):
    def __init__(self, searches: dict[Op, _Search]) -> None:
        super().__init__()
        self.searches = searches

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (search := self.searches.get(op)) is None:
            return self.copy(op)
        return self.in_an_array(op, search) if search.inner else self.in_a_register(op, search)

    def compete(self, search: _Search, best: Value, winner: Value, trip: Value) -> list[Value]:
        """Who leads after this trip, whose term has been emitted."""
        b, partials = self.b, search.code.partials
        assert partials is not None
        term = b.emit(ops.STOP_GRADIENT, self[search.term])
        leading = b.emit(search.code, best, term)
        wins = partials(*map(b.term, (best, term, leading)))[1].condition.value
        return [leading, b.emit(ops.SELECT, wins, trip, winner)]

    def term_of(self, loop: Op, search: _Search, trips: Sequence[Value]) -> Value:
        """Emit what one trip of the nest does, apart from its update."""
        for each, trip in zip((loop, *search.inner), trips, strict=True):
            self.before_update(each, search, trip)
        return self[search.term]

    def before_update(self, loop: Op, search: _Search, trip: Value) -> None:
        self.bind(loop.regions[0].params[:1], [trip])
        for op in loop.regions[0].ops:
            if op is not search.update and op not in search.inner:
                self.visit(op)

    def in_a_register(self, loop: Op, search: _Search) -> Sequence[Value]:
        b, (count, _, initial) = self.b, self.each(loop.args)

        def trip(number: Value, best: Value, winner: Value) -> list[Value]:
            self.term_of(loop, search, [number])
            return self.compete(search, best, winner, number)

        start = [b.emit(ops.STOP_GRADIENT, initial), _NONE]
        _, winner = b.for_loop(count, start, trip, FALSE, loop.attr)
        return b.if_else(
            b.emit(ops.LE, 0, winner),
            lambda: [self.term_of(loop, search, [winner])],
            lambda: [initial],
        )

    def in_an_array(self, loop: Op, search: _Search) -> Sequence[Value]:
        b, target = self.b, self[search.update.args[0]]
        count, extents = self[loop.args[0]], self.each(each.args[0] for each in search.inner)
        extents = [b.emit(ops.MAX, extent, 0) for extent in extents]
        bests, winners = b.alloc(search.term.type, extents), b.alloc(I64, extents)

        def element(at: Sequence[Value]) -> list[Value]:
            self.bind([each.regions[0].params[0] for each in search.inner], at)
            return self.each(ops.indices(search.update))

        def start(at: Sequence[Value]) -> None:
            b.store(bests, b.emit(ops.STOP_GRADIENT, b.load(target, element(at))), at)
            b.store(winners, _NONE, at)

        def search_all(trips: Sequence[Value]) -> None:
            """Emit the search.

            Each loop keeps its own ops, so that the innermost can be vectorised.
            """
            if trips:
                self.before_update((loop, *search.inner)[len(trips) - 1], search, trips[-1])
            if len(trips) <= len(extents):
                b.for_loop((count, *extents)[len(trips)], (), lambda k: search_all([*trips, k]))
                return
            number, *at = trips
            best, winner = self.compete(search, b.load(bests, at), b.load(winners, at), number)
            b.store(bests, best, at)
            b.store(winners, winner, at)

        def finish(at: Sequence[Value]) -> None:
            winner = b.load(winners, at)
            b.if_else(
                b.emit(ops.LE, 0, winner),
                lambda: b.store(target, self.term_of(loop, search, [winner, *at]), element(at)),
            )

        def whole() -> None:
            b.for_each(extents, start)
            search_all(())
            b.for_each(extents, finish)

        return b.if_else(b.emit(ops.LT, 0, count), whole)
