"""Where the next checkpoint goes: Griewank's binomial schedule, with room left for a tape.

With `c` slots, a tape of `a` trips when all are full, `rho` more trips for each that is not, and
`r` extra runs of each trip, this many trips can be reversed:

    reach(r, c) = C(c + r, r) * (a + rho * c / (r + 1))

It follows from reach(r, c) = reach(r - 1, c) + reach(r, c - 1): the trips before a checkpoint
have been run once more, and those after it have one slot fewer.
"""

from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Value, const
from retrograd.ir.terms import Term
from retrograd.ir.types import F64, I64


def fits(b: Builder, trips: Value, free: Value, step: Value) -> Value:
    """Whether `trips` can be taped in `free` bytes, at `step` bytes each."""
    return b.emit(ops.LE, trips, b.emit(ops.FLOORDIV, free, step))


def has_slot(b: Builder, free: Value, checkpoint: Value, step: Value) -> Value:
    return b.emit(ops.LE, b.add(checkpoint, step), free)


def advance(b: Builder, trips: Value, free: Value, checkpoint: Value, step: Value) -> Value:
    """How many of `trips`, which do not fit, to run before the next checkpoint or the tape."""
    slots = b.emit(ops.MAX, b.emit(ops.FLOORDIV, b.sub(free, step), checkpoint), 1)
    tightest = b.emit(ops.MAX, b.emit(ops.FLOORDIV, b.sub(free, b.mul(slots, checkpoint)), step), 1)
    m, c, a, size, per_trip = (
        b.term(b.coerce(value, F64)) for value in (trips, slots, tightest, checkpoint, step)
    )

    def reach(binomial: Term, r: Term, c: Term) -> Term:
        return binomial * (a + size / per_trip * c / (r + 1))

    def next_binomial(binomial: Term, r: Term) -> Term:
        return binomial * (c + r + 1) / (r + 1)

    def falls_short(binomial: Term, r: Term) -> Value:
        return (reach(next_binomial(binomial, r), r + 1, c) < m).value

    def one_more(_: Value, *found: Value) -> tuple[Value, ...]:
        binomial, r = map(b.term, found)
        binomial, r = next_binomial(binomial, r), r + 1
        return falls_short(binomial, r), binomial.value, r.value

    start = const(1, F64), const(0, F64)
    binomial, r = map(b.term, b.while_loop(falls_short(*map(b.term, start)), start, one_more)[1:])
    best = reach(binomial, r, c).op("min", m - reach(binomial * c / (c + r), r, c - 1))
    without_slot = b.sub(trips, b.emit(ops.FLOORDIV, free, step))
    count = b.emit(
        ops.SELECT, has_slot(b, free, checkpoint, step), b.coerce(best.value, I64), without_slot
    )
    return b.emit(ops.MAX, b.emit(ops.MIN, count, b.sub(trips, 1)), 1)
