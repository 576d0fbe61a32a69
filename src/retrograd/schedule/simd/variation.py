"""What differs between the trips of a loop, if they are to run in lockstep.

A value is *varying* if two trips that reach it together can disagree on it, and else *uniform*.
A region is *masked* if only some of those trips may enter it. References are always uniform: the
memory that trips make for themselves is allocated once for all of them, with its elements
*interleaved* by lane.
"""

from dataclasses import replace

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.integers.bridge import split_offset
from retrograd.analysis.nesting import use_counts
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value
from retrograd.ir.types import Array, Scalar, Type, is_float, is_reference

_MEASURES = frozenset({ops.DIM, ops.STRIDE, ops.RESHAPE, ops.OVERLAPS})
_KNOWN = ops.ACCESSES | ops.VIEWS | ops.LOOPS | _MEASURES
_KNOWN |= {ops.IF, ops.ALLOC, ops.CHECK, ops.CHECK_INDEX, ops.THREAD_COUNT}


class Variation:
    def __init__(self, loop: Op, aliases: Aliases) -> None:
        self.loop, self.aliases = loop, aliases
        self.body = body = loop.regions[0]
        self.inside = list(body.walk())
        self.own = frozenset(op.result for op in self.inside if op.code is ops.ALLOC)
        self.varying: set[Value] = set(body.params)
        self.masked: set[Op] = set()
        self._uneven_elements: set[Type] = set()  # integers that differ between lanes, by type
        self._uses = use_counts(body)
        self.countdowns = {op: down for op in self.inside if (down := self._countdown(op))}
        self._counted_down = set(self.countdowns.values())
        self.possible = all(map(_is_understood, self.inside))
        known = -1
        while self.possible and known < (now := len(self.varying) + len(self._uneven_elements)):
            known = now
            self._spread(body, masked=False)
        self.possible = self.possible and self._memory_can_be_shared()

    def varies(self, *values: Value) -> bool:
        return not self.varying.isdisjoint(values)

    def diverges(self, op: Op) -> bool:
        """Whether trips can disagree on which arm runs, or on when a loop ends."""
        return self.varies(op.args[0], *op.regions[0].yields[: op.code is ops.WHILE])

    def is_own(self, reference: Value) -> bool:
        return not self.own.isdisjoint(self.aliases.sites(reference))

    def is_interleaved(self, memory: Value) -> bool:
        return self.is_own(memory) and self._by_lane(ops.array_type(memory).element)

    def is_consecutive(self, access: Op) -> bool:
        """Whether successive trips touch successive elements."""
        *others, last = ops.indices(access)
        array = ops.array_type(access.args[0])
        if self.varies(*others) or array.layout is array.layout.STRIDED:
            return False
        while last.op is not None and last.op.code in (ops.ADD, ops.SUB):
            x, y = last.op.args
            if self.varies(y) and (last.op.code is ops.SUB or self.varies(x)):
                return False
            last = y if self.varies(y) else x
        return last is self.body.params[0]

    def type(self, value: Value, lanes: int) -> Type:
        """The value's type for so many trips at once."""
        if isinstance(value.type, Scalar):
            return value.type.with_lanes(lanes if value in self.varying else 1)
        return self._interleaved(value.type, lanes) if self.is_own(value) else value.type

    def _interleaved(self, type: Type, lanes: int) -> Type:
        if isinstance(type, Array):
            return replace(type, element=self._interleaved(type.element, lanes))
        return type.with_lanes(lanes) if isinstance(type, Scalar) and self._by_lane(type) else type

    def _by_lane(self, element: Type) -> bool:
        return is_float(element) or element in self._uneven_elements

    def _countdown(self, loop: Op) -> Op | None:
        """`count - 1 - trip`, if a loop has no other use for its trip, as in a reverse sweep.

        Lanes can then end together instead of starting together, which makes that uniform.
        """
        if loop.code is not ops.FOR or self._uses[trip := loop.regions[0].params[0]] != 1:
            return None
        count, offset = split_offset(loop.args[0])
        for op in loop.regions[0].ops:
            if op.code is ops.SUB and op.args[1] is trip:
                return op if split_offset(op.args[0]) == (count, offset - 1) else None
        return None

    def _spread(self, region: Region, masked: bool) -> None:
        varying = self.varying
        for op in region.ops:
            if masked:
                self.masked.add(op)
            if op.regions:
                self._spread_through(op, masked)
            elif op.code in (ops.STORE, ops.ACCUMULATE):
                differs = masked or self.varies(*op.args)
                if differs and self.is_own(op.args[0]) and not is_reference(op.args[1].type):
                    self._uneven_elements.add(op.args[1].type)
            elif op.code is not ops.ALLOC and op not in self._counted_down:
                by_lane = op.code is ops.LOAD and self.is_interleaved(op.args[0])
                if by_lane or self.varies(*op.args):
                    varying.update(op.results)

    def _spread_through(self, op: Op, masked: bool) -> None:
        varying, diverges = self.varying, self.diverges(op)
        for region in op.regions:
            self._spread(region, masked or diverges)
        if op.code is ops.IF:
            for result, x, y in zip(op.results, *(arm.yields for arm in op.regions), strict=True):
                one_sided = is_reference(result.type) and Const in (type(x), type(y))
                if self.varies(x, y) or (diverges and not one_sided):
                    varying.add(result)
            return
        if diverges and op.code is ops.WHILE:
            varying.add(op.results[0])
        for each in ops.carried(op):
            # Lanes that count down do not start together.
            if self.varies(each.initial, each.next) or (diverges and op in self.countdowns):
                varying.update((each.param, each.result))
            elif diverges and not _only_grows(each):
                varying.add(each.result)

    def _memory_can_be_shared(self) -> bool:
        """Whether each reference is the same for all trips, and the trips' own stay inside."""
        sites = self.aliases.sites
        inner = (region for op in self.inside for region in op.regions)
        for value in (value for region in (self.body, *inner) for value in region.values()):
            mixed = is_reference(value.type) and self.is_own(value) and not sites(value) <= self.own
            if mixed or (is_reference(value.type) and value in self.varying):
                return False
        # One buffer serves all lanes, so its extents are not each lane's own.
        padded = {site for site in self.own if site.op and self.varies(*site.op.args)}
        for op in self.inside:
            if op.code is ops.IF and self.diverges(op):
                padded.update(site for result in op.results for site in sites(result))
        for op in self.inside:
            if op.code in _MEASURES and any(padded & sites(arg) for arg in op.args):
                return False
            if op.code is ops.STORE and is_reference(op.args[1].type):
                memory, stored = op.args[:2]
                private = self.is_own(memory) and sites(stored) <= self.own
                if not private or op in self.masked or self.varies(*op.args):
                    return False
        return True


def _is_understood(op: Op) -> bool:
    if not op.code.elementwise and op.code not in _KNOWN:
        return False
    for value in (*op.args, *op.results):
        type = value.type
        while isinstance(type, Array):
            type = type.element
        if not isinstance(type, Scalar) or type.lanes > 1:
            return False
    return True


def _only_grows(carried: ops.Carried) -> bool:
    """Whether it is a tape, whose later copies also serve the lanes that left the loop early."""
    branch = carried.next.op
    if branch is None or branch.code is not ops.IF:
        return False
    larger, same = (arm.yields[branch.results.index(carried.next)] for arm in branch.regions)
    if same is not carried.param or larger.op is None or larger.op.code is not ops.ALLOC:
        return False
    copied = any(op.code is ops.STORE and op.args[0] is larger for op in branch.regions[0].walk())
    return bool(larger.op.attr.extends) and copied
