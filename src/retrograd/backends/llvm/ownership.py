"""Who holds each reference and until when, and which buffers can live on the stack.

Note [Ownership]. Every reference borrows from a root. A function's parameters are roots that the
caller keeps alive. Every other root holds one count from its definition to its last use, where
the count is released, or moves on: into a loop's carried value, a yield, a slot in memory, or
the arms of an `if`. Only a reference that is handed on while its root lives on costs a retain.
A branch's result holds no count if it is `lent`: each arm gives what outlives the launch it is in.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from retrograd.analysis.flow import reach
from retrograd.analysis.nesting import is_outside
from retrograd.backends.llvm.layout import record_layout, size_of
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value
from retrograd.ir.types import Array, Record, Type, is_reference

LARGEST_ON_STACK = 1024  # bytes; such a buffer is always cleared. A fixed tape may be larger.
SPARE_BYTES = 256  # for each lane of a buffer of unknown size, in case it turns out to be small
STACK_BUDGET = 32 * 1024  # for all those of one function


def stored_types(all_ops: Iterable[Op]) -> set[Type]:
    """The types of the references that these ops put in memory."""
    stored = (op.args[1].type for op in all_ops if op.code is ops.STORE)
    return set(filter(is_reference, stored))


class Ownership:
    """The plan for one function. `stored_by_calls` bounds what any callee may overwrite, and
    `kept_by` gives the operands of a call that it may store or return."""

    def __init__(
        self,
        body: Region,
        stored_by_calls: set[Type],
        kept_by: Callable[[Op], Iterable[Value]] = attrgetter("args"),
    ) -> None:
        self._stored_by_calls, self._kept_by = stored_by_calls, kept_by
        self._lenders: dict[Value, Value] = {}
        self._last_use: dict[Region, dict[Value, int]] = {}
        self._deaths: dict[Region, dict[int, list[Value]]] = {}
        self._find_lenders(body)
        self._find_last_uses(body)
        branches = list(self._lending_branches(body))
        self.lending = {arm for op in branches for arm in op.regions}
        self.lent = {result for op in branches for result in op.results}
        self.escaping = self._escaping(body)
        allocations = (op for op in body.walk() if op.code is ops.ALLOC)
        local = [op for op in allocations if op.result not in self.escaping]
        self.on_stack = _stack_sizes(local)
        room = STACK_BUDGET - sum(self.on_stack.values())
        self.on_stack_if_small: dict[Value, int] = {}  # with the bytes set aside for each
        for op in filter(_may_be_small, local):
            if (room := room - (spare := SPARE_BYTES * op.attr.type.element.lanes)) >= 0:
                self.on_stack_if_small[op.result] = spare

    def root(self, reference: Value) -> Value:
        while reference in self._lenders:
            reference = self._lenders[reference]
        return reference

    def is_used(self, root: Value, region: Region) -> bool:
        return root in self._last_use[region]

    def last_used_by(self, region: Region, index: int) -> list[Value]:
        """The roots that nothing in the region uses after its op at `index`."""
        return self._deaths[region].get(index, [])

    def _find_lenders(self, region: Region) -> set[Type]:
        """A loaded reference borrows from its container if the slot cannot change meanwhile."""
        stored_later: set[Type] = set()
        for op in reversed(region.ops):
            if op.code in ops.VIEWS:
                self._lenders[op.result] = op.args[0]
            elif op.code is ops.LOAD:
                if is_reference(op.result.type) and op.result.type not in stored_later:
                    self._lenders[op.result] = op.args[0]
            elif op.code is ops.STORE:
                stored_later |= stored_types([op])
            elif op.code is ops.CALL:
                stored_later |= self._stored_by_calls
            for inner in op.regions:
                stored_later |= self._find_lenders(inner)
        return stored_later

    def _lending_branches(self, body: Region) -> Iterator[Op]:
        for launch in (op for op in body.walk() if op.code is ops.LAUNCH):
            for branch in (op for op in launch.regions[0].ops if op.code is ops.IF):
                given = self._roots(value for arm in branch.regions for value in arm.yields)
                if all(is_outside(root, launch) for root in given):
                    yield branch

    def _roots(self, values: Iterable[Value]) -> list[Value]:
        return [self.root(value) for value in values if is_reference(value.type)]

    def _find_last_uses(self, region: Region) -> list[Value]:
        """Gives the roots from outside that the region uses."""
        last: dict[Value, int] = {}
        for index, op in enumerate(region.ops):
            if op.code.elementwise or op.code is ops.DIM or op.code in ops.VIEWS:
                continue  # these do not touch the buffer
            last.update(dict.fromkeys(self._roots(op.args), index))
            for inner in op.regions:
                last.update(dict.fromkeys(self._find_last_uses(inner), index))
        last.update(dict.fromkeys(self._roots(region.yields), len(region.ops)))
        self._last_use[region], self._deaths[region] = last, defaultdict(list)
        for root, index in last.items():
            self._deaths[region][index].append(root)
        own = set(region.values())
        return [root for root in last if root not in own]

    def _escaping(self, body: Region) -> set[Value]:
        """The roots that are not only loaded from, stored to, viewed, and chosen by branches."""
        escaping = set(self._roots(body.yields))
        choices: list[tuple[Value, Value]] = []  # a branch's result, and what one arm gives for it
        for op in body.walk():
            if op.code is ops.STORE:
                escaping.update(self._roots(op.args[1:2]))
            elif op.code is ops.CALL:
                escaping.update(self._roots(self._kept_by(op)))
            elif op.code is ops.LINKED:
                shared = (op.args[k] for _, k in op.attr.shares if k < len(op.args))
                escaping.update(self._roots(shared))
            elif op.code is ops.IF:
                choices += (
                    each for arm in op.regions for each in zip(op.results, arm.yields, strict=True)
                )
            elif op.regions:
                escaping.update(self._roots(op.args))
                for region in op.regions:
                    escaping.update(self._roots(region.yields))
        # Only the heap can count references to a record.
        chosen = [(result, given) for result, given in choices if is_reference(given.type)]
        lost = [*escaping, *(result for result, _ in chosen if not isinstance(result.type, Array))]
        sources: dict[Value, set[Value]] = defaultdict(set)
        for result, given in chosen:
            sources[result].add(self.root(given))
        return reach(lost, sources)


def _stack_sizes(allocations: Iterable[Op]) -> dict[Value, int]:
    sizes = {op.result: size for op in allocations if (size := _plain_size(op)) is not None}
    chosen, total = {}, 0
    for buffer in sorted(sizes, key=sizes.__getitem__):
        total += sizes[buffer]
        is_fixed = buffer.op is not None and buffer.op.attr.fixed
        if (is_fixed or sizes[buffer] <= LARGEST_ON_STACK) and total <= STACK_BUDGET:
            chosen[buffer] = sizes[buffer]
    return chosen


def _may_be_small(alloc: Op) -> bool:
    """At the top of a function, the allocator's time is not worth the code that avoids it."""
    varies = not all(isinstance(extent, Const) for extent in alloc.args)
    return varies and alloc.result.depth > 0 and not is_reference(alloc.attr.type.element)


def _plain_size(alloc: Op) -> int | None:
    """The bytes of an allocation, if they are constant and hold no references."""
    type = alloc.attr.type
    if isinstance(type, Record):
        layout = record_layout(type)
        return None if layout.owners else layout.size
    extents = [extent.value for extent in alloc.args if isinstance(extent, Const)]
    if is_reference(type.element) or len(extents) < type.rank or min(extents, default=0) < 0:
        return None
    return int(size_of(type.element) * math.prod(extents))
