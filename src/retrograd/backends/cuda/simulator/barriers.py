"""The barriers and flags of one block: who waits, who may go on, and what that puts in order.

Hardware counts whole warps at a barrier, so each warp has a vector clock, whose times are rounds
of the schedule. The threads of a warp are not assumed to run in step.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from retrograd.backends.cuda.simulator.machine import ROUND, THREAD, Integers
from retrograd.backends.cuda.simulator.races import Ordering
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.language.errors import located


class SynchronisationError(RuntimeError):
    """A kernel would hang on a GPU, or its barriers would pair up by chance."""


@dataclass(frozen=True, slots=True)
class _Arrival:
    warp: int
    op: Op
    clock: Integers  # the warp's, and its own round


class Barriers:
    def __init__(self, block: int, width: int) -> None:
        self.block = block
        self.warps = -(-width // ops.WARP)
        self.ready = set(range(self.warps))
        # The last round of each warp (a column) that each warp (a row) is known to follow.
        self._clocks = np.full((self.warps, self.warps), -1)
        self._history: list[Integers] = []  # the clocks in each round since all were in step
        self._first_round = 0
        self._arrived: dict[int, list[_Arrival]] = {}
        self._completed: dict[int, list[_Arrival]] = {}  # the last use of each id

    def fault(self, message: str, *where: Op) -> SynchronisationError:
        return SynchronisationError(
            located(f"in block {self.block}, {message}", *(op.at for op in where))
        )

    def begin_round(self) -> int:
        self._history.append(self._clocks.copy())
        return self._round

    @property
    def _round(self) -> int:
        return self._first_round + len(self._history) - 1

    def ordering(self) -> Ordering:
        """Which accesses since the block last met happen before which, in every schedule."""
        history, since = np.array(self._history), self._first_round

        def precedes(first: Integers, second: Integers) -> Any:
            earlier, later = first[:, THREAD] // ops.WARP, second[:, THREAD] // ops.WARP
            return history[second[:, ROUND] - since, later, earlier] >= first[:, ROUND]

        return precedes

    def forget_history(self) -> None:
        """Once the whole block has met, no later access can race with an earlier one."""
        self._first_round, self._history = self._round + 1, []

    def finish(self, warp: int) -> None:
        self.ready.remove(warp)

    def arrive(self, warp: int, op: Op, id: int) -> bool:
        """A warp has stopped at a barrier or a flag. Gives whether the whole block has now met."""
        arrived = self._arrived.setdefault(id, [])
        if op.code is not ops.BARRIER:
            self._check_flag(warp, op, id)
        elif arrived and arrived[0].op is not op:
            raise self.fault("threads wait at different barriers", arrived[0].op, op)
        clock = self._clocks[warp].copy()
        clock[warp] = self._round
        arrived.append(_Arrival(warp, op, clock))
        if op.code is not ops.FLAG_SET:
            self.ready.remove(warp)
        if len(arrived) < (self.warps if op.code is ops.BARRIER else op.attr.threads // ops.WARP):
            return False
        self._complete(id)
        return op.code is ops.BARRIER

    def _check_flag(self, warp: int, op: Op, id: int) -> None:
        threads = op.attr.threads
        if id not in ops.FLAG_IDS:
            raise self.fault(f"a flag has id {id}, and ids run from 1 to {ops.FLAG_IDS[-1]}", op)
        if threads % ops.WARP or not 0 < threads <= self.warps * ops.WARP:
            raise self.fault(f"flag {id} counts {threads} threads, not some of its warps", op)
        for other in self._arrived[id]:
            if other.warp == warp:
                raise self.fault(f"flag {id} is set, then used again before a wait", other.op, op)
            if other.op.attr.threads != threads:
                counts = f"{other.op.attr.threads} threads and for {threads}"
                raise self.fault(f"flag {id} is in use for {counts} at once", other.op, op)
        # In another schedule, this warp would have been counted with the last use.
        for other in self._completed.get(id, ()):
            if self._clocks[warp, other.warp] < other.clock[other.warp] and other.warp != warp:
                message = f"flag {id} can be used again before its last use is over"
                raise self.fault(message, other.op, op)

    def _complete(self, id: int) -> None:
        arrived = self._completed[id] = self._arrived.pop(id)
        waiting = [each.warp for each in arrived if each.op.code is not ops.FLAG_SET]
        if not waiting:
            message = f"flag {id} is set by all of its threads, and none waits for it"
            raise self.fault(message, *(each.op for each in arrived))
        self._clocks[waiting] = np.max([each.clock for each in arrived], axis=0)
        self.ready.update(waiting)

    def check_end(self) -> None:
        """No warp can go on, so all must have finished, with no flag left set."""
        left = [(id, each) for id, arrived in self._arrived.items() for each in arrived]
        if stuck := [(id, each) for id, each in left if each.op.code is not ops.FLAG_SET]:
            waits = dict.fromkeys(f"flag {id}" if id else "a barrier" for id, _ in stuck)
            message = f"there is a deadlock: threads wait for ever at {' and at '.join(waits)}"
            raise self.fault(message, *(each.op for _, each in stuck))
        if left:
            id, arrival = left[0]
            raise self.fault(f"flag {id} is set and never waited for", arrival.op)
