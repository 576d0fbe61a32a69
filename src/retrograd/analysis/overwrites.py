"""The one test of whether the reverse sweep may read memory again. It denies by default."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, TypeAlias

from retrograd.analysis.aliases import Aliases, accessed_field, base
from retrograd.analysis.dependence.last_writes import LastWrites
from retrograd.analysis.dependence.loops import Dependence
from retrograd.analysis.flow import reach, transfers
from retrograd.analysis.nesting import Nesting
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Region, Value
from retrograd.ir.types import is_reference


class _Write(NamedTuple):
    site: Value
    field: int | None  # None: any
    direct: bool  # through the result of the site's own `alloc`, so only to its latest buffer
    within: Region | None = None  # one whose present run has made the buffer


Loops: TypeAlias = tuple[tuple[Op, frozenset[_Write]], ...]  # each with the writes after it


class Overwrites:
    """Finds the reads whose memory no later write can reach.

    It walks backwards with the set of writes that are still to come. A direct write leaves that
    set at its `alloc`: it cannot change a buffer that an earlier trip made. Nor can it
    change one that had its name before that `alloc`, as the old state has in `u = step(u)`.
    A write through a name that holds only this trip's buffers, as that of a growing list does,
    spares those of earlier trips too.
    """

    def __init__(self, dependence: Dependence, reusable: bool) -> None:
        program, aliases = dependence.program, dependence.aliases
        self.aliases = aliases
        self._last_writes = LastWrites(dependence)
        self._born = {
            value: position
            for position, op in enumerate(program.walk())
            for value in (*op.results, *(param for each in op.regions for param in each.params))
        }
        self._lifetimes = _Lifetimes(program)
        self._summaries: dict[Op, frozenset[_Write]] = {}
        self._unchanged: dict[Op, bool] = {}
        self._changing: dict[Op, set[Value]] = {}
        self._after: dict[str, set[_Write]] = {program.entry: set()}
        if reusable:
            self._after[program.entry] = {_Write(s, None, False) for s in exposed(program, aliases)}
        self._pending = [program.entry]
        while self._pending:
            name = self._pending.pop()
            self._walk(program.functions[name], self._after[name])

    def is_unchanged(self, read: Op) -> bool:
        """Whether a load, or all that a call reads, would give the same in the reverse sweep."""
        return self._unchanged.get(read, False)

    def changes_after(self, opaque: Op, operand: Value) -> bool:
        return not self.aliases.sites(operand).isdisjoint(self._changing.get(opaque, ()))

    def _walk(self, region: Region, after: set[_Write], loops: Loops = ()) -> None:
        later = set(after)
        for op in reversed(region.ops):
            if op.code is ops.ALLOC:
                later -= {write for write in later if write.direct and write.site is op.result}
            elif op.code is ops.IF:
                for arm in op.regions:
                    self._walk(arm, later, loops)
            inside = (*loops, (op, frozenset(later))) if op.code in ops.LOOPS else ()
            later |= self._summary(op)
            if inside:
                self._walk(op.regions[0], later, inside)
            elif op.code is ops.LOAD or op.code.is_call:
                self._unchanged[op] = not self._reaches(later, op) or self._is_final(op, loops)
            if op.code is ops.OPAQUE_CALL:
                self._changing[op] = {write.site for write in later}
            elif op.code is ops.CALL:
                self._enter(op.attr.name, later)

    def _reaches(self, writes: Iterable[_Write], read: Op) -> bool:
        field = accessed_field(read) if read.code is ops.LOAD else None
        sites = self.aliases.read(read)
        born = self._born.get(base(read.args[0]), -1) if read.code is ops.LOAD else math.inf
        return any(
            write.site in sites
            and (None in (field, write.field) or field == write.field)
            and not (write.direct and born < self._born.get(write.site, -1))
            for write in writes
        )

    def _is_final(self, read: Op, loops: Loops) -> bool:
        """Whether only the loops around a load write its array, and never again its element."""
        if read.code is not ops.LOAD or accessed_field(read) is not None:
            return False
        free = [k for k, (_, after) in enumerate(loops) if not self._reaches(after, read)]
        # Under a checkpointed loop, the trips of one segment are not all the trips.
        whole = not any(ops.is_segmented(loop) for loop, _ in loops)
        nest = [loop for loop, _ in loops[free[-1] :]] if free and whole else []
        return self._last_writes.come_before(read, nest)

    def _enter(self, callee: str, later: set[_Write]) -> None:
        writes = {write._replace(direct=False) for write in later}
        if callee not in self._after or not writes <= self._after[callee]:
            self._after[callee] = writes | self._after.get(callee, set())
            self._pending.append(callee)

    def _summary(self, op: Op) -> frozenset[_Write]:
        """The op's writes to memory that exists before it."""
        if op.code.effect is Effect.WRITE:
            target = base(op.args[0])
            direct = target.op is not None and target.op.code is ops.ALLOC
            within = None if direct else self._lifetimes.region_of(target)
            return frozenset(_Write(*slot, direct, within) for slot in self.aliases.slots(op))
        if not op.regions:
            return frozenset(_Write(site, None, False) for site in self.aliases.written(op))
        if op not in self._summaries:
            inner = [each for region in op.regions for each in region.ops]
            made = {each.result for each in inner if each.code is ops.ALLOC}
            writes = (write for each in inner for write in self._summary(each))
            self._summaries[op] = frozenset(
                w for w in writes if not (w.site in made if w.direct else w.within in op.regions)
            )
        return self._summaries[op]


class _Lifetimes:
    """Follows the references that loops and branches hand on back to their `alloc` ops."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        self.regions: dict[Value, Region | None] = {}
        for op in program.walk():
            for source, target in transfers(op, program) if op.regions else ():
                if is_reference(target.type) and not isinstance(source, Const):
                    self.sources[target].append(base(source))

    @cached_property
    def nesting(self) -> Nesting:
        return Nesting(self.program.functions.values())

    def region_of(self, name: Value) -> Region | None:
        """The innermost one whose present run has made whatever this name holds, if any has."""
        if name in self.sources and name not in self.regions:
            names = reach([name], self.sources)
            origins = (each.op for each in names if each not in self.sources)
            is_new = all(op is not None and op.code is ops.ALLOC for op in origins)
            self.regions[name] = min(map(self.home, names), key=self.depth) if is_new else None
        return self.regions.get(name)

    def home(self, name: Value) -> Region:
        """What a loop carries may come from an earlier trip, so it belongs outside."""
        home = self.nesting.home
        return home[name.op or self.nesting.owner[home[name]]]

    def depth(self, region: Region) -> int:
        return sum(1 for _ in self.nesting.enclosing(region))


def exposed(program: Program, aliases: Aliases) -> frozenset[Value]:
    """The memory that a caller must be left with, and so may change afterwards.

    A pullback runs on its own copies of the other arguments.
    """
    main = program.main
    written = (main.params[k] for k in aliases.written_params())
    return aliases.reachable((*main.yields, *written))
