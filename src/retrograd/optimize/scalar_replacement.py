"""Carries small arrays and records round loops and out of branches as their elements.

    for t in range(n): v = array(v[1], -v[0])   ->   for t in range(n): v0, v1 = v1, -v0

Whoever receives the elements puts them in a new array, which promotion then moves to registers.
Such a copy cannot be told from the original in two cases, decided for each family of merges that
feed one another:

- It is moved: every array is new, and is never used again once it has been handed over.
- It is only read: nothing writes to the memory, from the first merge until the last use.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from retrograd.analysis.aliases import Aliases, base
from retrograd.analysis.nesting import Nesting
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Region, Value, const, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, Record, Scalar
from retrograd.optimize.promotion import pass_fields_to_calls

_MOST_ELEMENTS = 16


@dataclass(frozen=True, slots=True)
class _Use:
    """An operand of `op` or, if `region` is given, a yield of that region of it."""

    op: Op
    region: Region | None = None


@dataclass(frozen=True, slots=True)
class _Merge:
    op: Op
    targets: tuple[Value, ...]  # the result, and in a loop the parameter too
    sources: tuple[Value, ...]


def replace_with_scalars(program: Program) -> Program:
    program = pass_fields_to_calls(program)
    if not any(_merges(body) for body in program.functions.values()):
        return program
    aliases = Aliases(program)

    def rewrite(body: Region) -> Region:
        judge = _Judge(body, aliases)
        chosen = [family for family in _families(_merges(body)) if judge.allows(family)]
        results = {merge.targets[0] for family in chosen for merge in family}
        return _Splitter(results).function(body) if results else body

    return program.map(rewrite)


def _indices(array: Value) -> list[tuple[int, ...]]:
    """The indices of its elements; none unless it is a record or a small array of numbers."""
    if isinstance(array.type, Record):
        return [(field,) for field in range(len(array.type.fields))]
    if not (isinstance(array.type, Array) and isinstance(array.type.element, Scalar)):
        return []
    found = list(itertools.product(*(range(extent or 0) for extent in array.type.extents)))
    return found if len(found) <= _MOST_ELEMENTS else []


def _merges(body: Region) -> list[_Merge]:
    found = []
    for op in body.walk():
        if op.code is ops.IF:
            places = zip(op.results, *(arm.yields for arm in op.regions), strict=True)
            found += [_Merge(op, (result,), tuple(sources)) for result, *sources in places]
        elif op.code in ops.LOOPS:
            found += [_Merge(op, (c.result, c.param), (c.initial, c.next)) for c in ops.carried(op)]
    return [merge for merge in found if _indices(merge.targets[0])]


def _families(merges: Sequence[_Merge]) -> Iterator[list[_Merge]]:
    touching: dict[Value, list[_Merge]] = defaultdict(list)
    for merge in merges:
        for value in (*merge.targets, *merge.sources):
            if not isinstance(value, Const):
                touching[base(value)].append(merge)
    left = dict.fromkeys(merges)
    while left:
        family = [left.popitem()[0]]
        for merge in family:
            for other in (o for v in (*merge.targets, *merge.sources) for o in touching[base(v)]):
                if left.pop(other, False) is None:
                    family.append(other)
        yield family


class _Judge:
    def __init__(self, body: Region, aliases: Aliases) -> None:
        self.aliases = aliases
        self.nesting = Nesting([body])
        self.returned = set(body.yields)
        self.order = {op: k for k, op in enumerate(body.walk())}
        self.uses: dict[Value, list[_Use]] = defaultdict(list)
        for op in self.order:
            for arg in op.args:
                self.uses[arg].append(_Use(op))
            for region in op.regions:
                for value in region.yields:
                    self.uses[value].append(_Use(op, region))

    def allows(self, family: list[_Merge]) -> bool:
        targets = {value for merge in family for value in merge.targets}
        sources = {v for merge in family for v in merge.sources if not isinstance(v, Const)}
        if any(map(self.aliases.may_be_missing, sources - targets)):
            return False
        if all(self.is_moved(v) and (v in targets or _is_new(v)) for v in sources):
            return all(self.is_plain(value) for value in targets if value.op is None)
        reads_only = all(self.is_plain(value) and value not in self.returned for value in targets)
        return reads_only and self.is_unwritten(family, targets, sources)

    def is_plain(self, array: Value) -> bool:
        """Whether it is only handed over, or accessed at constant indices."""
        return all(use.op.regions or _is_fixed_access(use.op, array) for use in self.uses[array])

    def is_moved(self, array: Value) -> bool:
        if array in self.returned or not self.is_plain(array):
            return False
        uses = self.uses[array]
        around = len(self.nesting.loops(self.nesting.home[array]))
        for k, handover in enumerate(uses):
            if handover.op.regions:
                if len(self.nesting.loops(self.region_of(handover))) > around:
                    return False
                if not all(self.precedes(use, handover) for use in (*uses[:k], *uses[k + 1 :])):
                    return False
        return True

    def region_of(self, use: _Use) -> Region:
        return use.region or self.nesting.home[use.op]

    def path(self, use: _Use) -> list[tuple[Region, float]]:
        """The regions around a use, outermost first, each with the place in it."""
        steps: list[tuple[Region, float]] = [(use.region, float("inf"))] if use.region else []
        around = self.nesting.enclosing(self.nesting.home[use.op])
        steps += [(self.nesting.home[op], self.order[op]) for op in (use.op, *around)]
        return steps[::-1]

    def precedes(self, first: _Use, second: _Use) -> bool:
        """Whether, within one trip, `first` runs before `second` or never together with it."""
        for (region, m), (other, n) in zip(self.path(first), self.path(second), strict=False):
            if region is not other or m != n:
                return region is not other or m < n
        return False

    def is_unwritten(self, family: list[_Merge], targets: set[Value], sources: set[Value]) -> bool:
        uses = [_Use(merge.op) for merge in family]
        uses += (use for value in targets for use in self.uses[value])
        steps = zip(*map(self.path, uses), strict=False)
        innermost = [step for step in steps if len({region for region, _ in step}) == 1][-1]
        places = [place for _, place in innermost]
        span = [op for op in innermost[0][0].ops if min(places) <= self.order[op] <= max(places)]
        sites = frozenset().union(*map(self.aliases.sites, targets))
        return all(
            op.regions or not self.aliases.written(op) & sites or self.initialises(op, sources)
            for op in Region((), tuple(span), ()).walk()
        )

    def initialises(self, write: Op, sources: set[Value]) -> bool:
        """Whether it fills a new array, before any other name for that can exist."""
        array = write.args[0]
        if write.code.effect is not Effect.WRITE or not _is_new(array):
            return False
        names = [array, *(source for source in sources if base(source) is array)]
        return self.nesting.home[write] is self.nesting.home[array] and all(
            _is_fixed_access(use.op, name)
            or (use.op.code in ops.VIEWS and use.op.result in names)
            or self.precedes(_Use(write), use)
            for name in names
            for use in self.uses[name]
        )


def _is_fixed_access(op: Op, array: Value) -> bool:
    if op.code not in ops.ACCESSES or op.args[0] is not array:
        return False
    return all(isinstance(index, Const) for index in ops.indices(op))


def _is_new(value: Value) -> bool:
    return value.op is not None and value.op.code is ops.ALLOC


class _Splitter(Rewriter):
    def __init__(self, results: set[Value]) -> None:
        super().__init__()
        self.results = results

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if self.results.isdisjoint(op.results):
            return self.copy(op)
        if op.code is ops.IF:
            self.branch(op)
        else:
            self.loop(op)
        return None

    def branch(self, op: Op) -> None:
        split = [k for k, result in enumerate(op.results) if result in self.results]

        def arm(region: Region) -> list[Value]:
            self.visit_all(region)
            return self.unpack([region.yields[k] for k in split])

        kept = [k for k in range(len(op.results)) if k not in split]
        self.pack([op.results[k] for k in split], self.copy_branch(op, kept, arm))

    def loop(self, op: Op) -> None:
        split = [each for each in ops.carried(op) if each.result in self.results]

        def trip(elements: Sequence[Value]) -> list[Value]:
            self.pack([each.param for each in split], elements)
            self.visit_all(op.regions[0])
            return self.unpack([each.next for each in split])

        kept = [each for each in ops.carried(op) if each not in split]
        final = self.copy_loop(op, kept, self.unpack([each.initial for each in split]), trip)
        self.pack([each.result for each in split], final)

    def unpack(self, arrays: Sequence[Value]) -> list[Value]:
        return [
            zero(ops.element_type(array, tuple(map(const, index))))
            if isinstance(array, Const)
            else self.b.load(self[array], index)
            for array in arrays
            for index in _indices(array)
        ]

    def pack(self, arrays: Sequence[Value], elements: Sequence[Value]) -> None:
        remaining = iter(elements)
        for array in arrays:
            if isinstance(array.type, Record):
                fields = itertools.islice(remaining, len(array.type.fields))
                self.bind([array], [self.b.record(array.type, fields)])
                continue
            type = ops.array_type(array)
            new = self.b.alloc(type.element, [extent or 0 for extent in type.extents])
            for index in _indices(array):
                self.b.store(new, next(remaining), index)
            self.bind([array], [new])
