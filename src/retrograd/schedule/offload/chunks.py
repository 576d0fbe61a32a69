"""Cuts a long serial loop into about as many chunks as each has trips."""

from collections.abc import Callable, Iterable, Sequence

from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import FALSE, TRUE, Const, Op, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F64, I64
from retrograd.language.position import NOWHERE

FEWEST_TRIPS = 1024  # below this, the further kernels cost more than they save

Trip = Callable[..., Iterable[Value]]  # (number, *carried) to the next carried values


def may_be_long(loop: Op) -> bool:
    count = loop.args[0]
    return not (isinstance(count, Const) and count.value < FEWEST_TRIPS)


def if_long(
    rewriter: Rewriter, loop: Op, split: Callable[["Chunks"], Sequence[Value]]
) -> Sequence[Value]:
    b, count = rewriter.b, rewriter[loop.args[0]]
    return b.if_else(
        b.emit(ops.LE, FEWEST_TRIPS, count),
        lambda: split(Chunks(b, loop, count)),
        lambda: rewriter.restate(loop, FALSE, fallback=True),
    )


class Chunks:
    def __init__(self, b: Builder, loop: Op, trips: Value) -> None:
        self.b, self._at, self._trips = b, loop.at, trips
        root = b.coerce(b.emit(ops.SQRT, b.coerce(trips, F64)), I64)
        self._length = b.emit(ops.MAX, root, 1)
        self.count = b.emit(ops.FLOORDIV, b.add(trips, b.sub(self._length, 1)), self._length)

    def in_parallel(self, reason: str, each: Callable[[Value], None]) -> None:
        self.b.at = self._at
        self.b.for_loop(self.count, (), each, TRUE, ops.LoopInfo(reason=reason))

    def in_turn(self, initial: Sequence[Value], each: Trip) -> Sequence[Value]:
        """The short loop that joins the chunks. It is no line of the user's."""

        def unplaced(*args: Value) -> Iterable[Value]:
            following = list(each(*args))
            self.b.at = NOWHERE
            return following

        self.b.at = NOWHERE
        return self.b.for_loop(self.count, initial, unplaced)

    def run(self, chunk: Value, initial: Sequence[Value], trip: Trip) -> Sequence[Value]:
        """The trips of one chunk, in order."""
        b = self.b
        first = b.mul(chunk, self._length)

        def placed(number: Value, *carried: Value) -> Iterable[Value]:
            following = list(trip(b.add(first, number), *carried))
            b.at = self._at
            return following

        return b.for_loop(b.emit(ops.MIN, self._length, b.sub(self._trips, first)), initial, placed)
