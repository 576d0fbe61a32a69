"""Writes the body of a loop for a group of trips at once.

    x = a[i]                        x = <a[i], a[i + 1], ...>
    while x < 1:             ->     while any(mask := mask & (x < 1)):
        x = f(x)                        x = select(mask, f(x), x)

Masked code runs only if some lane is active, so whatever is uniform in it is safe as it stands.

Note [Spare lanes]. The last group may have fewer trips than lanes. Each spare lane then repeats
the last real trip. It loads what that trip loads, takes its branches and stores its values again,
so it needs no mask, except that it must add nothing to a sum that trips share.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial

from retrograd.analysis.aliases import base
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import FALSE, TRUE, Const, Op, Region, Value, const, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import BOOL, I64, Scalar, element_of, is_float, is_integer, is_reference
from retrograd.races.carried import identity
from retrograd.schedule.simd.lanes import Lanes, is_vector
from retrograd.schedule.simd.reruns import is_budget, needs_rerun
from retrograd.schedule.simd.rows import FEW_TRIPS, run_by_lane
from retrograd.schedule.simd.variation import Variation

_MOST_SPECULATED = 24  # ops with no effect, which cost less than a test of their mask
_UNREPEATED = "a check failed in a vectorised loop, but not when its trips ran again"


class Widener(Rewriter):
    """`rerun()` emits a call that raises the error of the group's lowest failing trip."""

    def __init__(
        self,
        outer: Rewriter,
        variation: Variation,
        rows: Container[Op],
        lanes: int,
        rerun: Callable[[], object],
    ) -> None:
        super().__init__(outer.b)
        self.values = outer.values
        self.variation, self.lanes, self.rerun = variation, Lanes(outer.b, lanes), rerun
        self.rows = rows
        self.mask: Value = TRUE
        self.counted_down: set[Value] = set()  # bound by their loops
        self.made_under: dict[Value, Value] = {}  # the mask of each allocation

    def group(self, first: Value, size: Value, sums: Sequence[Value]) -> list[Value]:
        """Emit `size` trips from the `first`. Gives the sums that they leave in each lane."""
        b, count, self.size = self.b, self.lanes.count, size
        numbers = b.emit(ops.PACK, *map(const, range(count)))
        self.full, self.real = b.emit(ops.EQ, size, count), b.emit(ops.LT, numbers, size)
        trips = b.add(b.emit(ops.MIN, numbers, b.add(size, -1)), first)
        following = self.inline(self.variation.body, [trips, *sums])
        return [self.lanes.where(self.real, *pair) for pair in zip(following, sums, strict=True)]

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.values[before] = self.fit(after, before)

    def fit(self, value: Value, old: Value) -> Value:
        """A new value, with the type that is due to an old one."""
        type = self.variation.type(old, self.lanes.count)
        is_null = isinstance(value, Const) and is_reference(type)
        return zero(type) if is_null else self.b.coerce(value, type)

    def yields(self, region: Region, places: Sequence[Value], skipped: int = 0) -> list[Value]:
        pairs = zip(region.yields[skipped:], places, strict=True)
        return [self.fit(self[value], place) for value, place in pairs]

    def under(self, mask: Value, region: Region) -> None:
        outer, self.mask = self.mask, mask
        self.visit_all(region)
        self.mask = outer

    def within(self, condition: Value) -> Value:
        return self.b.emit(ops.AND, self.mask, condition)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.results and op.results[0] in self.counted_down:
            return None
        if op.regions:
            if op.code is ops.IF:
                return self.branch(op)
            if op in self.rows:
                return self.row(op)
            return self.divergent_loop(op) if self.variation.diverges(op) else self.loop(op)
        b, args = self.b, self.each(op.args)
        match op.code:
            case ops.LOAD:
                return [self.load(op, args[0], args[1:])]
            case ops.STORE | ops.ACCUMULATE:
                self.write(op, args[0], args[1], args[2:])
                return ()
            case ops.CHECK | ops.CHECK_INDEX:
                self.check(op, args)
                return ()
            case ops.ALLOC:
                self.made_under[op.result] = self.mask
                extents = map(partial(self.lanes.greatest, self.mask), args)
                attr = replace(op.attr, type=self.variation.type(op.result, self.lanes.count))
                return b.emit_all(op.code, *extents, attr=attr)
            case ops.CAST:
                return [self.fit(args[0], op.result)]
        if op.code.elementwise and any(map(is_vector, args)):
            return [self.arithmetic(op, args)]
        return b.emit_all(op.code, *args, attr=op.attr)

    def arithmetic(self, op: Op, args: Sequence[Value]) -> Value:
        b, type = self.b, element_of(op.result.type)
        if is_integer(type) and op.code in (ops.FLOORDIV, ops.MOD):  # no processor has vector forms
            return self.lanes.map(partial(b.emit, op.code), *args)
        attr = type.with_lanes(self.lanes.count) if op.code is ops.CONVERT else op.attr
        return b.emit(op.code, *args, attr=attr)

    # Memory

    def window(self, op: Op, memory: Value, indices: Sequence[Value]) -> Value | None:
        """The elements of all lanes as one, if they are neighbours when the group is full."""
        if self.mask is not TRUE or self.variation.is_own(op.args[0]):
            return None
        if not self.variation.is_consecutive(op):
            return None
        first = self.lanes.split(*indices)[0]
        return self.b.emit(ops.WINDOW, memory, *first, attr=self.lanes.count)

    def load(self, op: Op, memory: Value, indices: Sequence[Value]) -> Value:
        b = self.b
        if not any(map(is_vector, indices)):
            return b.load(memory, indices)

        def gather() -> list[Value]:
            return [b.emit(ops.GATHER, memory, *indices, attr=self.mask is not TRUE)]

        if (window := self.window(op, memory, indices)) is None:
            return gather()[0]
        return b.if_else(self.full, lambda: [b.load(window, ())], gather)[0]

    def write(self, op: Op, memory: Value, value: Value, indices: Sequence[Value]) -> None:
        b, variation = self.b, self.variation
        own, scattered = variation.is_own(op.args[0]), any(map(is_vector, indices))
        if own and not scattered:
            self.write_own(op, memory, value, indices)
            return
        mask = self.mask if own or op.code is ops.STORE else b.emit(ops.AND, self.mask, self.real)
        plain = op.code is ops.STORE or not op.attr.atomic
        adds = op.code is ops.ACCUMULATE and op.attr.operator == "add" and op.args[1].type != BOOL
        if adds and (not scattered or self.mask is TRUE):  # a spare lane may add nothing instead
            value, mask = self.lanes.where(mask, value, identity("add", op.args[1].type)), TRUE
        if adds and not scattered:
            b.emit_all(op.code, memory, b.emit(ops.TOTAL, value), *indices, attr=op.attr)
            return
        if not scattered:
            for on, each in self.lanes.split(mask, value):
                b.if_else(on, partial(b.emit_all, op.code, memory, each, *indices, attr=op.attr))
            return
        values, mask = self.lanes.spread(value), self.lanes.spread(mask)
        scatter = partial(b.emit_all, ops.SCATTER, memory, values, mask, *indices, attr=op.attr)
        if plain and (window := self.window(op, memory, indices)) is not None:
            b.if_else(
                self.full, partial(b.emit_all, op.code, window, values, attr=op.attr), scatter
            )
        else:
            scatter()

    def write_own(self, op: Op, memory: Value, value: Value, indices: Sequence[Value]) -> None:
        b = self.b
        if is_reference(value.type):
            element = ops.array_type(memory).element
            value = zero(element) if isinstance(value, Const) else b.coerce(value, element)
        elif self.variation.is_interleaved(op.args[0]):
            value = self.lanes.spread(value)
            # Lanes that were idle when memory was made never read it.
            if self.mask is not self.made_under.get(base(op.args[0]), TRUE):
                before = b.load(memory, indices)
                after = value if op.code is ops.STORE else _combined(self, op, before, value)
                b.store(memory, self.lanes.where(self.mask, after, before), indices)
                return
        b.emit_all(op.code, memory, value, *indices, attr=op.attr)

    # Checks

    def check(self, op: Op, args: Sequence[Value]) -> None:
        b = self.b
        if is_budget(op):  # each lane has a tape of its own
            _, needed, limit = args
            needed = b.mul(needed, self.lanes.count)
            args = [b.emit(ops.LE, needed, limit), needed, limit]
        if op.code is ops.CHECK_INDEX:
            ok = b.emit(ops.LT, _unsigned(b, b.emit(ops.WRAP, *args)), _unsigned(b, args[1]))
        else:
            ok = args[0]
        failing = self.within(b.emit(ops.NOT, ok))

        def report() -> None:
            if needs_rerun(self.variation, op):
                self.rerun()
                b.check(FALSE, AssertionError, _UNREPEATED)
            else:
                b.emit_all(op.code, *(self.lanes.first(failing, arg) for arg in args), attr=op.attr)

        if needs_rerun(self.variation, op) or any(map(is_vector, args)):
            b.if_else(self.lanes.any(failing) if is_vector(ok) else b.emit(ops.NOT, ok), report)
        else:
            report()

    # Control

    def branch(self, op: Op) -> Sequence[Value]:
        b, condition = self.b, self[op.args[0]]

        def arm(region: Region, mask: Value) -> list[Value]:
            self.under(mask, region)
            return self.yields(region, op.results)

        if not self.variation.diverges(op):
            return b.if_else(condition, *(partial(arm, each, self.mask) for each in op.regions))

        def skipped() -> list[Value]:
            return [zero(self.variation.type(each, self.lanes.count)) for each in op.results]

        found = []
        for region, taken in zip(op.regions, (condition, b.emit(ops.NOT, condition)), strict=True):
            mask = self.within(taken)
            cheap = len(region.ops) <= _MOST_SPECULATED
            needed = TRUE if cheap and all(o.code.elementwise for o in region.ops) else None
            found.append(
                b.if_else(needed or self.lanes.any(mask), partial(arm, region, mask), skipped)
            )
        return [
            self.lanes.where(condition, x, y)
            if isinstance(old.type, Scalar)
            else (y if isinstance(old, Const) else x)
            for old, x, y in zip(op.regions[0].yields, *found, strict=True)
        ]

    def loop(self, op: Op) -> Sequence[Value]:
        body, carried = op.regions[0], ops.carried(op)
        initial = [self.fit(self[each.initial], each.param) for each in carried]
        is_while = op.code is ops.WHILE

        def trip(*params: Value) -> list[Value]:
            self.bind(body.params, params)
            self.visit_all(body)
            return self.each(body.yields[:is_while]) + self.yields(body, body.params[1:], is_while)

        if is_while:
            return self.b.while_loop(self[op.args[0]], initial, trip)
        info = replace(op.attr, independent=False)
        return self.b.for_loop(self[op.args[0]], initial, trip, info=info)

    def row(self, op: Op) -> Sequence[Value]:
        """The last axis of an array may hold a few coordinates, or a long row."""
        is_short = self.b.emit(ops.LE, self[op.args[0]], FEW_TRIPS)
        by_lane = partial(run_by_lane, self, op, self.size, self.lanes.count)

        def together() -> list[Value]:
            return list(map(self.fit, self.loop(op), op.results))

        return self.b.if_else(is_short, together, by_lane)

    def divergent_loop(self, op: Op) -> Sequence[Value]:
        """Emit a loop that runs until its last lane is done.

        Each lane's results stop changing when it is.
        """
        b, lanes, body, carried = self.b, self.lanes, op.regions[0], ops.carried(op)
        is_while, head = op.code is ops.WHILE, self[op.args[0]]
        # What the active lanes agree on is also carried as it is, to stay uniform.
        agreed = [each for each in carried if not self.variation.varies(each.param)]
        masked = [each for each in carried if self.variation.varies(each.result)]
        initial = [self.fit(self[each.initial], each.param) for each in agreed]
        initial += [self.fit(self[each.initial], each.result) for each in masked]

        def run(trip: Value, mask: Value, state: Sequence[Value]) -> list[Value]:
            kept = state[len(agreed) :]
            self.values[body.params[0]] = trip
            self.values.update(zip((each.param for each in masked), kept, strict=True))
            self.values.update(zip((each.param for each in agreed), state, strict=False))
            self.under(mask, body)
            following = [self.fit(self[each.next], each.param) for each in agreed]
            pairs = zip(masked, kept, strict=True)
            return following + [lanes.where(mask, self[each.next], old) for each, old in pairs]

        def while_trip(trip: Value, mask: Value, trips: Value, *state: Value) -> list[Value]:
            following = run(trip, mask, state)
            going = b.emit(ops.AND, mask, self[body.yields[0]])
            return [lanes.any(going), going, lanes.where(mask, b.add(trip, 1), trips), *following]

        def for_trip(trip: Value, *state: Value) -> list[Value]:
            number = trip
            if down := self.variation.countdowns.get(op):
                number = self.values[down.result] = b.sub(b.add(longest, -1), trip)
                self.counted_down |= {down.result}
            return run(trip, self.within(b.emit(ops.LT, number, head)), state)

        results: list[Value] = []
        if is_while:
            going, none = lanes.spread(self.within(head)), zero(I64.with_lanes(lanes.count))
            _, _, trips, *state = b.while_loop(
                lanes.any(going), [going, none, *initial], while_trip
            )
            results.append(trips)
        else:
            longest, info = lanes.greatest(self.mask, head), replace(op.attr, independent=False)
            state = list(b.for_loop(longest, initial, for_trip, info=info))
        final = dict(zip([*agreed, *masked], state, strict=True))
        return results + [final[each] for each in carried]


def _unsigned(b: Builder, value: Value) -> Value:
    return b.coerce(value, Scalar("u", 64, element_of(value.type).lanes))


def _combined(widener: Widener, accumulate: Op, before: Value, term: Value) -> Value:
    operator = accumulate.attr.operator
    if accumulate.args[1].type == BOOL:  # as in NumPy, a sum of truths is `or`
        operator = "or" if operator in ("add", "max", "maximum") else "and"
    elif not is_float(term.type):
        operator = operator[:3]
    return widener.b.emit(ops.BY_NAME[operator], before, term)
