"""Refuses a program in which it matters whether NumPy would reshape by a view or by a copy.

NumPy decides by the strides that it finds, and gives a new array the memory order of the arrays
that it was made from. Here a reshape is a view just where the static layout is contiguous, and new
arrays are in C order. Where the two could disagree, the result is still the same unless one side
of the reshape is written while the other is in use.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from retrograd.analysis.aliases import Aliases, Sites, base
from retrograd.analysis.nesting import Nesting
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Program, Region, Value
from retrograd.ir.types import Layout
from retrograd.language.errors import CompileError


@dataclass(slots=True)
class Reshapes:
    """What a translation notes for the check."""

    sources: dict[Value, list[Value]] = field(default_factory=dict)  # by each `reshape`'s result
    models: dict[Value, list[Value]] = field(default_factory=dict)  # whose order an `alloc` takes
    permuted: set[Value] = field(default_factory=set)  # allocations that NumPy orders otherwise

    def check(self, program: Program) -> None:
        made = [op for op in program.walk() if op.code is ops.RESHAPE and op.result in self.sources]
        if not made:
            return
        timeline = _Timeline(program)
        sites, permuted = timeline.aliases.sites, self._all_permuted(timeline.aliases)
        for op, source in ((view, each) for view in made for each in self.sources[view.result]):
            is_copy = source is not op.args[0]
            if not (is_copy or (_long_axes(source) > 1 and sites(source) & permuted)):
                continue
            culprits = timeline.writes(sites(source), timeline.while_in_use(op, sites(op.result)))
            if is_copy:  # only the stores that fill it name it directly
                own = timeline.writes(sites(op.result), timeline.every_write)
                culprits += (write for write in own if write.args[0] is not op.args[0])
            if culprits:
                raise CompileError(
                    "NumPy may give a view or a copy here, and a write could tell them apart",
                    op.at,
                    culprits[0].at,
                    hint="call .copy() on the array first, or index the array itself",
                )

    def _all_permuted(self, aliases: Aliases) -> set[Value]:
        found = {site for array in self.permuted for site in aliases.sites(array)}
        while True:
            more = {
                site
                for made, models in self.models.items()
                for model in models
                if _long_axes(model) > 1 and (_is_permuted(model) or aliases.sites(model) & found)
                for site in aliases.sites(made)
            }
            if more <= found:
                return found
            found |= more


def memory_order(array: Value) -> list[int]:
    """The axes from the widest stride to the narrowest, as far as its views tell."""
    op = array.op
    if op is None or op.code not in (ops.PICK, ops.SLICE, ops.TRANSPOSE, ops.EXPAND):
        return list(range(ops.array_type(array).rank))
    inner, axis = memory_order(op.args[0]), op.attr
    match op.code:
        case ops.PICK:
            return [k - (k > axis) for k in inner if k != axis]
        case ops.TRANSPOSE:
            return [op.attr.index(k) for k in inner]
        case ops.EXPAND:
            return [axis, *(k + (k >= axis) for k in inner)]
    return inner


def _long_axes(array: Value) -> int:
    return sum(extent != 1 for extent in ops.array_type(array).extents)


def _is_permuted(view: Value) -> bool:
    """Whether its strides may be out of C order."""
    root, extents = ops.array_type(base(view)), ops.array_type(view).extents
    order = [axis for axis in memory_order(view) if extents[axis] != 1]
    is_unknown = root.layout is Layout.STRIDED or (root.layout is Layout.ROWS and root.rank > 2)
    return is_unknown or order != sorted(order)


class _Timeline:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.aliases = Aliases(program)
        self.nesting = Nesting(program.functions.values())
        self.every_write = [op for op in program.walk() if op.code.effect is Effect.WRITE]
        self.held = self.aliases.reachable(write.args[1] for write in self.every_write)

    def writes(self, sites: Sites, among: Iterable[Op]) -> list[Op]:
        return [op for op in among if self.aliases.written(op) & sites]

    def while_in_use(self, start: Op, sites: Sites) -> Iterator[Op]:
        """The ops that can run after `start` while this memory is still to be used."""
        reached = [start]
        for op in reached:
            region = self.nesting.home[op]
            later = region.ops[region.ops.index(op) + (op.code not in ops.LOOPS) :]
            if sites & (self.held | self.aliases.reachable(region.yields)):
                yield from later
                reached += (each for each in self._around(region) if each not in reached)
            else:
                uses = (k + 1 for k, each in enumerate(later) if self._touches(each, sites))
                yield from later[: max(uses, default=0)]

    def _touches(self, op: Op, sites: Sites) -> bool:
        return bool((self.aliases.read(op) | self.aliases.written(op)) & sites)

    def _around(self, region: Region) -> list[Op]:
        """The op that holds a region, or the calls of a function."""
        if region in self.nesting.owner:
            return [self.nesting.owner[region]]
        functions = self.program.functions
        return [op for op in self.program.walk() if region in map(functions.get, ops.callees(op))]
