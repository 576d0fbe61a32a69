"""Lays out what a kernel's threads allocate. See Note [Heaps].

Each size of element has a pool, which a thread uses as a stack. Where it can, a pool interleaves
its threads: element `k` of one thread's array lies beside element `k` of its neighbour's, so that
a warp reads and writes its tapes in whole lines.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import NamedTuple

from retrograd.analysis.aliases import Aliases, base
from retrograd.analysis.flow import reach
from retrograd.analysis.nesting import is_outside
from retrograd.backends.llvm.layout import record_layout, size_of
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Region, Value
from retrograd.ir.types import Array, Record, is_reference


class Arrangement(Enum):
    INTERLEAVED = auto()
    BY_THREAD = auto()  # for arrays that share a name with ordinary ones
    BY_BLOCK = auto()


class Pool(NamedTuple):
    element_size: int
    arrangement: Arrangement


class Written(NamedTuple):
    """An array from outside that a kernel may write, and the axes where it keeps to one index."""

    array: Value
    fixed: dict[int, Value]


class Heap:
    def __init__(self, kernel: Op, aliases: Aliases, elsewhere: Collection[Value]) -> None:
        """`elsewhere` are the buffers that lie on the stack or in shared memory."""
        self._kernel, self._aliases, body = kernel, aliases, kernel.regions[0]
        allocs = [op for op in body.walk() if op.code is ops.ALLOC and op.result not in elsewhere]
        self._interleaved = self._interleavable(allocs)
        self.pool_of = {op: self._pool(op) for op in allocs}
        self.pools = list(dict.fromkeys(self.pool_of.values()))
        self.freed_after: dict[Region, list[Pool]] = {}  # each trip of a loop
        self.known_sizes = [op for op in allocs if all(is_outside(n, kernel) for n in op.args)]
        self.is_sized = len(self.known_sizes) == len(allocs)
        for loop in (op for op in body.walk() if allocs and op.code in ops.LOOPS):
            self._plan_loop(loop.regions[0])

    def is_interleaved(self, reference: Value) -> bool:
        return not self._interleaved.isdisjoint(self._aliases.sites(reference))

    def _interleavable(self, allocs: list[Op]) -> set[Value]:
        """Code must know which kind it has, so no name may stand for arrays of both."""
        candidates = {op.result for op in allocs if not op.attr.space}
        named_alike: dict[Value, set[Value]] = defaultdict(set)
        for op in self._kernel.regions[0].walk() if candidates else ():
            for sites in (self._aliases.sites(v) for v in op.args if is_reference(v.type)):
                for site in sites:
                    named_alike[site] |= sites
        return candidates - reach(named_alike.keys() - candidates, named_alike)

    def _pool(self, alloc: Op) -> Pool:
        type = alloc.attr.type
        size = record_layout(type).size if isinstance(type, Record) else size_of(type.element)
        if alloc.attr.space == "block":
            return Pool(size, Arrangement.BY_BLOCK)
        interleaved = alloc.result in self._interleaved
        return Pool(size, Arrangement.INTERLEAVED if interleaved else Arrangement.BY_THREAD)

    def _plan_loop(self, body: Region) -> None:
        if made := [op for op in body.walk() if op in self.pool_of]:
            lasting = self._aliases.reachable([*body.yields, *body.free_values()])
            growing = {self.pool_of[op] for op in made if op.result in lasting}
            pools = dict.fromkeys(self.pool_of[op] for op in made)
            self.freed_after[body] = [pool for pool in pools if pool not in growing]
            self.is_sized &= not growing

    def written(self) -> list[Written]:
        """What a launch must be able to put back, to run the kernel again."""
        found: dict[Value, dict[int, Value]] = {}
        for array, fixed in self._writes():
            earlier = found.get(array, fixed)
            found[array] = {axis: at for axis, at in fixed.items() if earlier.get(axis) is at}
        return [Written(*each) for each in found.items()]

    def _writes(self) -> Iterator[Written]:
        kernel, sites = self._kernel, self._aliases.sites
        captured = [base(v) for v in kernel.regions[0].free_values() if isinstance(v.type, Array)]
        for op in (op for op in kernel.regions[0].walk() if op.code.effect is Effect.WRITE):
            if (memory := op.args[0]) in captured:
                axes = enumerate(ops.indices(op))
                yield Written(memory, {axis: at for axis, at in axes if is_outside(at, kernel)})
            elif base(memory) in captured:
                yield Written(base(memory), {})
            else:
                yield from (Written(each, {}) for each in captured if sites(each) & sites(memory))
