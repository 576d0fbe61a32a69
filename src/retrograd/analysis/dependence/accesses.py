"""The accesses that one trip of a loop makes to memory that other trips can reach."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from retrograd.analysis.aliases import Sites, accessed_field, base
from retrograd.analysis.dominators import Dominators
from retrograd.analysis.flow import reachable_functions
from retrograd.analysis.integers.bridge import FunctionFacts, Place
from retrograd.analysis.integers.symbols import LARGEST_EXTENT, Source, Symbol
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region, Value
from retrograd.ir.types import I64, Array, is_reference

READ, STORE = "read", "store"  # any other kind of access is an accumulation's operator
MOST_CALLS_FOLLOWED = 200

Indices: TypeAlias = tuple[Symbol, ...]


@dataclass(frozen=True, slots=True)
class Location:
    """An element. With no `place`, it is some element of memory that the trip picks."""

    frame: FunctionFacts
    reference: Value  # in the function of `frame`
    indices: Indices
    place: Place | None = None
    certain: bool = True  # False if it is one of several that the access may touch


@dataclass(frozen=True, slots=True, eq=False)
class Access:
    """Ops of one kind that touch the same element under the same conditions."""

    ops: list[Op]
    kind: str
    location: Location
    sites: Sites
    frame: FunctionFacts
    point: Op  # in `frame`: the first of the ops, or a call that was not followed
    direct: bool = False  # the ops are in the loop's own function, and name the place as it is

    @property
    def op(self) -> Op:
        return self.ops[0]

    @property
    def writes(self) -> bool:
        return self.kind != READ

    @property
    def accumulates(self) -> bool:
        return self.kind not in (READ, STORE)

    @property
    def field(self) -> int | None:
        return accessed_field(self.op) if self.op.code in ops.ACCESSES else None

    @property
    def indices(self) -> Indices:
        return self.location.indices

    @property
    def place(self) -> Place | None:
        return self.location.place


def accesses(
    frame: FunctionFacts, dominators: Callable[[str], Dominators], own: Sites
) -> list[Access]:
    """The accesses of the loop whose body is the scope of `frame`, in source order.

    Of the memory that a trip makes itself, only `own` counts.
    """
    return _Collector(frame, dominators, own).collect()


def _kind(access: Op) -> str:
    if access.code is ops.ACCUMULATE:
        return str(access.attr.operator)
    return STORE if access.code is ops.STORE else READ


def _declared_accesses(call: Op) -> list[tuple[Value, str]]:
    """Each array that the call may touch anywhere, and how."""
    return [
        (arg, STORE if arg in call.outputs else READ) for arg in call.args if _holds_scalars(arg)
    ]


class _Collector:
    def __init__(
        self, frame: FunctionFacts, dominators: Callable[[str], Dominators], own: Sites
    ) -> None:
        assert frame.scope is not None
        self.frame, self.dominators, self.own = frame, dominators, own
        self.aliases, self.body = frame.scope.aliases, frame.scope.region
        self.shared = self.aliases.reachable([*self.body.free_values(), *self.body.params]) | own
        self.found: list[Access] = []
        self.calls_left = MOST_CALLS_FOLLOWED

    def collect(self) -> list[Access]:
        self._walk(self.frame, self.body, ())
        groups: dict[Hashable, Access] = {}
        for access in self._under_one_name():
            where = access.location
            memory = where.place or where.reference, where.indices, where.certain
            guard = access.frame, access.frame.dominators.innermost(access.point)
            key = access.kind, access.field, access.sites, access.direct, memory, guard
            first = groups.setdefault(key, access)
            if first is not access:
                first.ops.append(access.op)
        return list(groups.values())

    def _walk(self, frame: FunctionFacts, region: Region, active: tuple[str, ...]) -> None:
        for op in region.walk():
            if op.code in ops.ACCESSES:
                indices = tuple(map(frame.symbol, ops.indices(op)))
                self._record(op, frame, op, Location(frame, op.args[0], indices), _kind(op))
            elif op.code is ops.CALL and op.attr.name not in active and self.calls_left:
                self.calls_left -= 1
                callee = FunctionFacts(self.dominators(op.attr.name), frame.scope, (frame, op))
                self._walk(callee, callee.dominators.body, (*active, op.attr.name))
            elif op.code.declare:
                for array, kind in _declared_accesses(op):
                    self._record(op, frame, op, self._anywhere(frame, array), kind)
            elif op.code.is_call:
                self._summarise(frame, op)

    def _summarise(self, frame: FunctionFacts, call: Op) -> None:
        """Take each access in the callees to touch any element that the operands can reach."""
        program, aliases = self.aliases.program, self.aliases
        arrays = [arg for arg in call.args if _holds_scalars(arg)]
        held = aliases.reachable(arg for arg in call.args if arg not in arrays) & self.shared
        starts = {array: self._anywhere(frame, array) for array in arrays}
        for tangent in call.args[len(program.functions[call.attr.name].params) :]:
            if tangent in starts:
                self._record(call, frame, call, starts[tangent], READ)
        for name in reachable_functions(program, *ops.callees(call)):
            for op in program.functions[name].walk():
                plain = [(op.args[0], _kind(op))] if op.code in ops.ACCESSES else []
                for memory, kind in _declared_accesses(op) if op.code.declare else plain:
                    sites = aliases.sites(memory)
                    for array in arrays:
                        if sites & aliases.sites(array):
                            self._record(op, frame, call, starts[array], kind)
                    if sites & held:
                        where = Location(frame, memory, (), certain=False)
                        self.found.append(Access([op], kind, where, sites & held, frame, call))

    def _record(self, op: Op, frame: FunctionFacts, point: Op, start: Location, kind: str) -> None:
        for where in self._locate(start, set()):
            if sites := self.aliases.sites(where.reference) & self.shared:
                own = frame is self.frame and op.code in ops.ACCESSES and op is point
                direct = own and where.place is not None and where.place == frame.place(op.args[0])
                self.found.append(Access([op], kind, where, sites, frame, point, direct))

    def _locate(self, where: Location, merging: set[Value]) -> Iterator[Location]:
        """Follow a reference back to memory from outside the trip. New memory gives nothing."""
        frame, reference, op = where.frame, where.reference, where.reference.op
        if frame is not self.frame and frame.caller and reference in frame.arguments:
            passed = replace(where, frame=frame.caller[0], reference=frame.arguments[reference])
            yield from self._locate(passed, merging)
        elif (
            op and op.code in ops.VIEWS and not (op.code is ops.RESHAPE and frame.place(reference))
        ):
            yield from self._locate(_beneath(where, op), merging)
        elif place := frame.place(reference):
            yield replace(where, place=place)
        elif reference in self.own:
            yield replace(where, place=Place(reference))
        elif self._is_merged(frame, reference):
            yield from self._locate_merged(where, merging)
        elif op is None or op.code not in (ops.ALLOC, ops.OPAQUE_CALL):
            yield replace(where, certain=False)

    def _locate_merged(self, where: Location, merging: set[Value]) -> Iterator[Location]:
        """One location for each reference that a branch or an inner loop may hand on."""
        frame, sources = where.frame, where.frame.dominators.sources
        found, outermost = [where.reference], math.inf  # the depth of the outermost loop crossed
        for value in found:
            if self._is_merged(frame, value):
                owner = value.op or frame.dominators.owners[value]
                if owner.code is not ops.IF:
                    outermost = min(outermost, frame.dominators.depths[owner])
                found += [each for each in dict.fromkeys(sources[value]) if each not in found]
        for source in found:
            if self._is_merged(frame, source) or source in merging:
                continue
            start = replace(where, reference=source, certain=False)
            if isinstance(source.type, Array) and source.depth > outermost:
                # A view made in an earlier trip of an inner loop has operands that have moved on.
                start = self._anywhere(frame, base(source))
            yield from self._locate(start, merging | {source})

    def _is_merged(self, frame: FunctionFacts, value: Value) -> bool:
        inner = value in frame.dominators.sources and value not in self.body.params
        return inner and not frame.place(value)

    def _anywhere(self, frame: FunctionFacts, reference: Value) -> Location:
        rank = ops.array_type(reference).rank
        depth, bounds = self.frame.depth(self.body.params[0]), (0, LARGEST_EXTENT)
        new = frame.symbols.variable
        indices = tuple(new(reference, bounds, Source.UNKNOWN, depth, k) for k in range(rank))
        return Location(frame, reference, indices, certain=False)

    def _under_one_name(self) -> Iterator[Access]:
        """Where reshaping gave an array several names, restate its accesses on the array itself."""
        names: dict[Value, set[Value]] = defaultdict(set)
        for access in self.found:
            if access.place and not access.place.fields:
                names[base(access.place.root)].add(access.place.root)
        for access in self.found:
            where = access.location
            if where.place and len(names.get(base(where.place.root), ())) > 1:
                while (view := where.reference.op) is not None and view.code in ops.VIEWS:
                    where = _beneath(where, view)
                if where is not access.location:
                    where = replace(where, place=Place(where.reference))
                    access = replace(access, location=where, direct=False)
            yield access


def _holds_scalars(value: Value) -> bool:
    return isinstance(value.type, Array) and not is_reference(value.type.element)


def _beneath(where: Location, view: Op) -> Location:
    """The same element, as an element of what the view was taken from."""
    frame, indices, source = where.frame, list(where.indices), view.args[0]
    operands = [frame.symbol(arg) for arg in view.args[1:]]
    match view.code:
        case ops.PICK:
            indices.insert(view.attr, operands[0])
        case ops.SLICE:
            scaled = frame.apply(ops.MUL, I64, indices[view.attr], operands[2])
            indices[view.attr] = frame.apply(ops.ADD, I64, scaled, operands[0])
        case ops.TRANSPOSE:
            indices = [indices[view.attr.index(axis)] for axis in range(len(indices))]
        case ops.EXPAND:
            del indices[view.attr]
        case ops.RESHAPE:
            flat = frame.symbols.number(0)
            for index, extent in zip(indices, operands, strict=True):
                flat = frame.apply(ops.ADD, I64, frame.apply(ops.MUL, I64, flat, extent), index)
            indices = []
            for axis in reversed(range(ops.array_type(source).rank)):
                extent = frame.extent(source, axis)
                indices.insert(0, frame.apply(ops.MOD, I64, flat, extent) if axis else flat)
                flat = frame.apply(ops.FLOORDIV, I64, flat, extent)
    return replace(where, reference=source, indices=tuple(indices))
