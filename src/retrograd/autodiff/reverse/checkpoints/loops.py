"""The loops that run a checkpointed loop's segments: once forwards, then in reverse."""

from collections.abc import Callable, Sequence

from retrograd.autodiff.reverse.checkpoints import binomial
from retrograd.autodiff.reverse.checkpoints.state import HELD, TRIP, Checkpoints
from retrograd.autodiff.reverse.metering import Meter, bytes_of
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Value, const, zero
from retrograd.ir.types import OPAQUE

FIRST_HORIZON = 64  # the trips that a `while` is first assumed to take
HORIZON_GROWTH = 4

# (start, count, carried values) -> the carried values after those trips
Run = Callable[[Value, Value, Sequence[Value]], Sequence[Value]]


def run_first(
    checkpoints: Checkpoints,
    meter: Meter,
    step: Callable[[Value, Sequence[Value]], tuple[Sequence[Value], Value]],
    shares: bool,
) -> tuple[list[Value], list[Value]]:
    """The wrapper's results, and its state's summary.

    `step(trip, values)` runs one trip, and also gives the bytes that its tape would take. With
    `shares`, some room is left for the tapes of later code. A `while` is scheduled online: for a
    guessed length, and afresh for a longer one each time that it outruns the guess.
    """
    b, state = checkpoints.b, checkpoints.state
    _, count, *initial = map(checkpoints.primal, state.wrapper.args[2:])
    is_open = state.wrapper.attr.segments == "open"
    available = meter.available()
    room = b.sub(available, b.emit(ops.FLOORDIV, available, 4)) if shares else available
    finals = [checkpoints.primal(v) for v in state.visible if v not in state.wrapper.results]
    reserve = bytes_of(b, *finals)

    def trip(counter: Value, *carried: Value) -> list[Value]:
        latest, size, tape, due, horizon, *values = carried
        after, taped = step(counter, values)
        now, go = (
            b.add(counter, 1),
            after[0] if is_open else b.emit(ops.LT, b.add(counter, 1), count),
        )
        size, tape = b.emit(ops.MAX, size, checkpoints.size(after)), b.emit(ops.MAX, tape, taped)
        meter.require(b.add(b.add(size, reserve), tape))

        def free(checkpoint: Value) -> Value:
            return b.sub(b.sub(room, reserve), checkpoints.field(checkpoint, HELD))

        def reschedule() -> list[Value]:
            outrun = b.emit(ops.AND, b.emit(ops.LE, horizon, now), go)
            kept = checkpoints.pop_while(latest, lambda _: outrun)
            end = b.emit(ops.SELECT, outrun, b.mul(now, HORIZON_GROWTH), horizon)
            wanted = b.emit(ops.AND, go, b.emit(ops.LT, 0, counter))
            possible = b.emit(ops.AND, wanted, binomial.has_slot(b, free(kept), size, tape))
            (top,) = b.if_else(
                possible, lambda: [checkpoints.push(kept, now, after)], lambda: [kept]
            )
            left = b.sub(end, now)
            (ahead,) = b.if_else(
                binomial.fits(b, left, free(top), tape),
                lambda: [left],
                lambda: [binomial.advance(b, left, free(top), size, tape)],
            )
            return [top, b.add(now, ahead), end]

        planned = b.if_else(b.emit(ops.LE, due, now), reschedule, lambda: [latest, due, horizon])
        return [go, planned[0], size, tape, *planned[1:], *after]

    first = checkpoints.save(zero(OPAQUE), const(0), const(0), initial)
    horizon = const(FIRST_HORIZON) if is_open else count
    start = [first, checkpoints.size(initial), const(1), const(1), horizon, *initial]
    go = initial[0] if is_open else b.emit(ops.LT, 0, count)
    trips, latest, size, tape, _, _, *final = b.while_loop(go, start, trip)
    meter.charge(checkpoints.field(latest, HELD))
    return [trips, count, *final], [latest, size, tape]


def run_reverse(
    checkpoints: Checkpoints,
    meter: Meter,
    adjoints: Sequence[Value],
    advance: Run,
    record: Run,
    sweep: Callable[[Sequence[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """The adjoints at the loop's start, from those at its end.

    `advance` runs a segment; `record` runs it with a tape, which `sweep` then reverses.
    """
    b, state, primal = checkpoints.b, checkpoints.state, checkpoints.primal
    last, size, tape = map(primal, state.summary)
    visible = list(map(primal, state.visible))
    finals = list(map(b.copy, visible))
    meter.refund(checkpoints.field(last, HELD))
    reserve = bytes_of(b, *finals)
    room = b.sub(meter.available(), reserve)

    def free(checkpoint: Value) -> Value:
        left = b.sub(room, checkpoints.field(checkpoint, HELD))
        return b.emit(ops.MAX, left, tape)  # the first run has checked that one trip fits

    def segment(_: Value, end: Value, latest: Value, *carried: Value) -> list[Value]:
        later_shadows, adjoints = carried[: len(state.shadows)], carried[len(state.shadows) :]

        def is_spent(checkpoint: Value) -> Value:
            crowded = b.emit(ops.LT, b.sub(room, checkpoints.field(checkpoint, HELD)), tape)
            return b.emit(ops.OR, b.emit(ops.LE, end, checkpoints.field(checkpoint, TRIP)), crowded)

        def too_long(start: Value, checkpoint: Value) -> Value:
            return b.emit(ops.NOT, binomial.fits(b, b.sub(end, start), free(checkpoint), tape))

        def descend(_: Value, start: Value, top: Value, *values: Value) -> list[Value]:
            count = binomial.advance(b, b.sub(end, start), free(top), size, tape)
            after, now = advance(start, count, values), b.add(start, count)
            wanted = b.emit(
                ops.AND, too_long(now, top), binomial.has_slot(b, free(top), size, tape)
            )
            (new,) = b.if_else(wanted, lambda: [checkpoints.push(top, now, after)], lambda: [top])
            return [too_long(now, new), now, new, *after]

        latest = checkpoints.pop_while(latest, is_spent)
        start, values = checkpoints.field(latest, TRIP), checkpoints.restore(latest)
        _, start, latest, *values = b.while_loop(
            too_long(start, latest), [start, latest, *values], descend
        )
        count = b.sub(end, start)
        meter.note_transient(
            b.add(b.add(checkpoints.field(latest, HELD), reserve), b.mul(count, tape))
        )
        after = record(start, count, values)
        for k, later in zip(state.shadows, later_shadows, strict=True):
            _move(b, later, after[k])
        return [
            b.emit(ops.LT, 0, start),
            start,
            latest,
            *(values[k] for k in state.shadows),
            *sweep(adjoints),
        ]

    trips = primal(state.wrapper.results[0])
    shadows = [primal(state.carried[k].result) for k in state.shadows]
    results = b.while_loop(b.emit(ops.LT, 0, trips), [trips, last, *shadows, *adjoints], segment)
    for array, contents in zip(visible, finals, strict=True):
        b.copy_into(array, contents)
    return results[3 + len(shadows) :]


def _move(b: Builder, source: Value, target: Value) -> None:
    """Hand adjoints to the shadow that a replay has made, which may be the same one."""

    def move(at: tuple[Value, ...]) -> None:
        adjoint = b.load(source, at)
        b.store(source, zero(adjoint.type), at)
        b.accumulate(target, adjoint, at)

    b.for_each(b.shape(source), move)
