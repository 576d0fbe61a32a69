"""The one test of whether the reverse sweep may read memory again. It denies by default."""

from typing import NamedTuple

from retrograd.analysis.aliases import Aliases, accessed_field, base
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Program, Region, Value


class _Write(NamedTuple):
    site: Value
    field: int | None  # None: any
    direct: bool  # through the result of the site's own `alloc`, so only to its latest buffer


class Overwrites:
    """Finds the reads whose memory no later write can reach.

    It walks backwards with the set of writes that are still to come. A direct write leaves that
    set at its `alloc`: it cannot change a buffer that an earlier trip made.
    """

    def __init__(self, program: Program, aliases: Aliases, lasting: bool) -> None:
        self.aliases = aliases
        self._summaries: dict[Op, frozenset[_Write]] = {}
        self._unchanged: dict[Op, bool] = {}
        self._after: dict[str, set[_Write]] = {program.entry: set()}
        if lasting:
            self._after[program.entry] = {_Write(s, None, False) for s in exposed(program, aliases)}
        self._pending = [program.entry]
        while self._pending:
            name = self._pending.pop()
            self._walk(program.functions[name], self._after[name])

    def is_unchanged(self, read: Op) -> bool:
        """Whether a load, or all that a call reads, would give the same in the reverse sweep."""
        return self._unchanged.get(read, False)

    def _walk(self, region: Region, after: set[_Write]) -> None:
        later = set(after)
        for op in reversed(region.ops):
            if op.code is ops.ALLOC:
                later -= {write for write in later if write.direct and write.site is op.result}
            elif op.code is ops.IF:
                for arm in op.regions:
                    self._walk(arm, later)
            later |= self._summary(op)
            if op.code in ops.LOOPS:
                self._walk(op.regions[0], later)
            elif op.code is ops.LOAD or op.code in ops.CALLS:
                field, sites = (
                    accessed_field(op) if op.code is ops.LOAD else None,
                    self.aliases.read(op),
                )
                self._unchanged[op] = not any(
                    write.site in sites and (None in (field, write.field) or field == write.field)
                    for write in later
                )
            if op.code is ops.CALL:
                self._enter(op.attr.name, later)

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
            return frozenset(_Write(*slot, direct) for slot in self.aliases.slots(op))
        if not op.regions:
            return frozenset(_Write(site, None, False) for site in self.aliases.written(op))
        if op not in self._summaries:
            inner = [each for region in op.regions for each in region.ops]
            made = {each.result for each in inner if each.code is ops.ALLOC}
            writes = (write for each in inner for write in self._summary(each))
            self._summaries[op] = frozenset(w for w in writes if not (w.direct and w.site in made))
        return self._summaries[op]


def exposed(program: Program, aliases: Aliases) -> frozenset[Value]:
    """The memory that a caller must be left with, and so may change afterwards.

    A pullback runs on its own copies of the other arguments.
    """
    main = program.main
    written = (main.params[k] for k in aliases.written_params())
    return aliases.reachable((*main.yields, *written))
