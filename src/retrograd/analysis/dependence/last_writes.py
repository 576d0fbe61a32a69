"""Proves that a loop nest never writes an element again once a given load has read it.

So it is with a history `u[t + 1] = f(u[t])`, a dynamic programme, or a factorisation in place.
"""

from collections.abc import Sequence

from retrograd.analysis.dependence.loops import Dependence, LoopAccesses, Sharing
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Value


class LastWrites:
    def __init__(self, dependence: Dependence) -> None:
        self.dependence = dependence
        self._trips: dict[Op, tuple[LoopAccesses, dict[Op, int]]] = {}

    def come_before(self, load: Op, nest: Sequence[Op]) -> bool:
        """`nest` is the loops around the load, outermost first."""
        if not nest or any(loop.code is not ops.FOR for loop in nest):
            return False
        # Most loops revisit their elements on every trip, and need no prover to say so.
        if not _moves_with(ops.indices(load), nest[0].regions[0].params[0]):
            return False
        return all(map(self._at_level, [load] * len(nest), nest, [*nest[1:], load]))

    def _at_level(self, load: Op, loop: Op, inner: Op) -> bool:
        """No later trip writes the element, nor does the rest of this trip after `inner`."""
        if loop not in self._trips:
            order = {op: place for place, op in enumerate(loop.regions[0].walk())}
            self._trips[loop] = self.dependence.trips(loop), order
        trips, order = self._trips[loop]
        read = next((each for each in trips.accesses if load in each.ops and each.direct), None)
        if read is None:
            return False
        end = order[inner] + sum(1 for region in inner.regions for _ in region.walk())
        for write in trips.accesses:
            if not write.writes or trips.sharing(read, write) is Sharing.NONE:
                continue
            if not write.direct or trips.may_meet_later(read, write):
                return False
            follows = any(order[op] > end for op in write.ops)
            if follows and trips.may_meet(read, write, same_trip=True):
                return False
        return True


def _moves_with(indices: Sequence[Value], trip: Value) -> bool:
    pending, seen = list(indices), set(indices)
    while pending:
        if (value := pending.pop()) is trip:
            return True
        if value.op is not None and value.op.code.elementwise and value.depth >= trip.depth:
            pending += (arg for arg in value.op.args if arg not in seen)
            seen.update(value.op.args)
    return False
