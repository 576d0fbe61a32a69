"""Sizes the stacks of one function, on a graph of the pushes and pops in both of its sweeps.

    for i in prange(n):        Replayed: a cycle of the backward sweep that frees what it pushes.
        for _ in range(40):    Counted: no cycle, and 40 rows. Bounded, so the tape is fixed.
            y = f(y)           A row holds f's whole frame, as f's own graph has sized it.
    while y > 1: ...           A cycle that only pushes. Unbounded, so the tape is on the heap.

Note [Three stacks]. A *row* has the slots of one trip or one call, where the arms of a branch take
turns. A loop's *tape* has a row for each of its trips in one scope. A function's *frames* pile up
as it recurs. `analysis/stack_depth.py` finds the depth of each, and nothing else does.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from retrograd.analysis import stack_depth
from retrograd.analysis.nesting import Nesting
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value


class Push(NamedTuple):
    value: Value
    stack: Hashable  # values with the same share rows
    width: int


@dataclass
class Row:
    slots: dict[Value, int] = field(default_factory=dict)  # where each value begins
    depth: int = 0


@dataclass
class Sizes:
    """A depth of None has no bound."""

    rows: dict[Region, dict[Hashable, Row]]  # by a loop's body or a scope, and by stack
    tapes: dict[Region, int | None]  # by a loop's body
    frames: int | None


_Changes: TypeAlias = dict[int, tuple[int, int]]


class SweepGraph:
    """A scope, the body of a function or a replayed loop, runs both ways and frees its tapes."""

    def __init__(
        self, body: Region, nesting: Nesting, replayed: Collection[Op], recursive: Collection[Op]
    ) -> None:
        self.successors: list[list[int]] = [[]]
        self.tally = Counter[str]()  # of nodes, cycles, stacks and microseconds
        self._body, self._nesting = body, nesting
        self._replayed, self._recursive = replayed, recursive
        self._entered: dict[Region, int] = {}
        self._left: dict[Region | Op, int] = {}  # a trip, a branch, or a scope in both sweeps
        self._reversed: dict[Region, int] = {}
        self._suspended: list[int] = []  # where a recursive call sets this call's stacks aside
        self._scope(body, 0)
        self.tally["nodes"] = len(self.successors)

    def size(self, pushes: Mapping[Region, Sequence[Push]]) -> Sizes:
        start = time.perf_counter()
        pushed: dict[tuple[Region | Op, Hashable], _Changes] = defaultdict(dict)
        for region, each in pushes.items():
            widths = Counter[Hashable]()
            for push in each:
                widths[push.stack] += push.width
            holders: list[Region | Op] = [*self._branches(region), self._frame(region)]
            for holder in holders:
                for stack, width in widths.items():
                    pushed[holder, stack][self._entered[region]] = width, width
        rows = {key: self._freed(changes, key[0]) for key, changes in pushed.items()}
        frames = list(dict.fromkeys(map(self._frame, pushes)))
        tapes = {frame: self._tape(frame) for frame in frames if frame in self._reversed}
        calls = {self._entered[self._body]: (1, 1), self._left[self._body]: (-1, 0)}
        stacks = [calls, *rows.values(), *tapes.values()]
        nested, *found = stack_depth.max_depths(self.successors, stacks)
        depths: dict[Hashable, int | None] = dict(zip([*rows, *tapes], found, strict=True))
        self.tally.update(stacks=len(stacks), microseconds=int(1e6 * (time.perf_counter() - start)))
        return Sizes(
            {frame: _rows(frame, pushes, depths) for frame in frames},
            {frame: depths[frame] for frame in tapes},
            nested,
        )

    def _branches(self, region: Region) -> list[Op]:
        """The branches around a region, within its trip."""
        return list(takewhile(lambda op: op.code is ops.IF, self._nesting.enclosing(region)))

    def _frame(self, region: Region) -> Region:
        """The body of the loop or the function on whose row a region pushes."""
        return self._nesting.home[branches[-1]] if (branches := self._branches(region)) else region

    def _tape(self, body: Region) -> _Changes:
        """A counted loop is no cycle, so one pass through it stands for all of its trips."""
        nest = list(takewhile(lambda loop: loop not in self._replayed, self._nesting.loops(body)))
        rows = math.prod(counted_trips(loop) or 1 for loop in nest)
        scope = self._frame(self._nesting.home[nest[-1]])
        changes = self._freed({self._entered[body]: (rows, rows)}, scope)
        return changes | {self._reversed[body]: (-rows, 0)}

    def _freed(self, pushes: _Changes, holder: Region | Op) -> _Changes:
        """These pushes, and pops of as much as any path can have pushed where the holder ends."""
        pop = -sum(net for net, _ in pushes.values()), 0
        return pushes | dict.fromkeys([self._left[holder], *self._suspended], pop)

    # The graph. Each method adds nodes after a given one, and gives its last.

    def _after(self, *predecessors: int) -> int:
        for node in predecessors:
            self.successors[node].append(len(self.successors))
        self.successors.append([])
        return len(self.successors) - 1

    def _scope(self, body: Region, node: int) -> int:
        self._left[body] = self._after(self._backwards(body, self._forwards(body, node)))
        return self._left[body]

    def _forwards(self, region: Region, node: int) -> int:
        node = self._entered[region] = self._after(node)
        for op in region.ops:
            if op in self._recursive:
                self._suspended.append(self._after(node))
                self._close_cycle(self._suspended[-1], 0)
            elif op.code is ops.IF:
                node = self._left[op] = self._after(*(self._forwards(a, node) for a in op.regions))
            elif op.regions and op not in self._replayed:
                node = self._loop(op, node, self._trip)
        return node

    def _backwards(self, region: Region, node: int) -> int:
        for op in reversed(region.ops):
            if op.code is ops.IF:
                node = self._after(*{self._backwards(arm, node) for arm in op.regions})
            elif op.regions:
                node = self._loop(op, node, self._scope if op in self._replayed else self._mirror)
        return node

    def _trip(self, body: Region, node: int) -> int:
        self._left[body] = self._after(self._forwards(body, node))
        return self._left[body]

    def _mirror(self, body: Region, node: int) -> int:
        self._reversed[body] = self._after(node)
        return self._backwards(body, self._reversed[body])

    def _loop(self, loop: Op, node: int, trip: Callable[[Region, int], int]) -> int:
        if counted_trips(loop) and loop not in self._replayed:
            return trip(loop.regions[0], node)
        head = self._after(node)
        self._close_cycle(trip(loop.regions[0], head), head)
        return head

    def _close_cycle(self, last: int, head: int) -> None:
        self.successors[last].append(head)
        self.tally["cycles"] += 1


def counted_trips(loop: Op) -> int | None:
    """The trips of a loop whose count is a constant."""
    count = loop.args[0]
    return max(int(count.value), 1) if loop.code is ops.FOR and isinstance(count, Const) else None


def _rows(
    frame: Region, pushes: Mapping[Region, Sequence[Push]], depths: Mapping[Hashable, int | None]
) -> dict[Hashable, Row]:
    """Slots follow one another, and a branch takes as many as its depth."""
    rows: dict[Hashable, Row] = defaultdict(Row)

    def depth(holder: Region | Op, stack: Hashable) -> int:
        found = depths.get((holder, stack), 0)
        assert found is not None, "each cycle frees the rows that it pushes on"
        return found

    def place(region: Region, next_slots: Counter[Hashable]) -> None:
        for value, stack, width in pushes.get(region, ()):
            rows[stack].slots[value], rows[stack].depth = next_slots[stack], depth(frame, stack)
            next_slots[stack] += width
        for branch in (op for op in region.ops if op.code is ops.IF):
            for arm in branch.regions:
                place(arm, next_slots.copy())
            next_slots.update({stack: depth(branch, stack) for stack in rows})

    place(frame, Counter())
    return rows
