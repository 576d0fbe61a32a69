"""The bridge from IR to the prover: values as expressions, and the facts in force at each op."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from retrograd.analysis.aliases import Aliases, accessed_field
from retrograd.analysis.dominators import Dominators, Guard
from retrograd.analysis.flow import reachable_functions
from retrograd.analysis.integers.meanings import type_bounds
from retrograd.analysis.integers.symbols import (
    LARGEST_EXTENT,
    Source,
    Symbol,
    Symbols,
)
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Effect, Op, OpCode, Region, Value
from retrograd.ir.types import BOOL, I64, Scalar, Type

Axis: TypeAlias = tuple[Value, int]


@dataclass(frozen=True, slots=True)
class Place:
    """A name for the same memory throughout a scope: a reference, then fields loaded from it."""

    root: Value
    fields: tuple[tuple[Type, int], ...] = ()  # each a record's type and an index


class WatchedRegion:
    """A region over which memory is watched: a function's body, or a loop's."""

    def __init__(self, aliases: Aliases, region: Region) -> None:
        self.aliases = aliases
        self.region = region
        inside = list(region.walk())
        called = (name for op in inside for name in ops.callees(op))
        for name in reachable_functions(aliases.program, *called):
            inside += aliases.program.functions[name].walk()
        writes = (op for op in inside if op.code.effect is Effect.WRITE)
        self._written = {slot for op in writes for slot in aliases.slots(op)}
        routines = (op for op in inside if op.outputs)
        self._written |= {(site, None) for op in routines for site in aliases.written(op)}

    def preserves(self, load: Op) -> bool:
        return self._written.isdisjoint(self.aliases.slots(load))


class FunctionFacts:
    """What is known of one function's integers and truth values. All of it is found on demand.

    A load is an unknown, unless `scope` never writes what it reads. With a `caller`, the
    function is seen from that call, and its parameters are the call's operands. With a
    `boundary`, values from regions of a lesser depth are variables, as code there can test them.
    """

    def __init__(
        self,
        function: Region | Dominators,
        scope: WatchedRegion | None = None,
        caller: tuple[FunctionFacts, Op] | None = None,
        boundary: int = 0,
    ) -> None:
        self.boundary = boundary
        self.dominators = function if isinstance(function, Dominators) else Dominators(function)
        self.scope = scope
        self.caller = caller
        self.symbols: Symbols = caller[0].symbols if caller else Symbols()
        self._base: int = caller[0].depth(caller[1]) + 1 if caller else 0
        params = self.dominators.body.params
        self.arguments = dict(zip(params, caller[1].args, strict=False)) if caller else {}
        self._values: dict[Value, Symbol] = {}
        self._extents: dict[tuple[Value | Place, int], Symbol] = {}
        # Values at this depth or deeper are defined within the scope.
        self._scope_depth = 0
        if scope is not None and scope.region in self.dominators.guards:
            entered = self.dominators.innermost(scope.region)
            self._scope_depth = entered.depth if entered else 0
        self._called_in_scope = bool(caller and scope and caller[0].scope is scope)

    # Conditions

    def conditions(self, guard: Guard) -> list[Symbol]:
        """What is true beyond a guard."""
        op = guard.op
        if op.code is ops.CHECK:
            return [self.symbol(op.args[0])]
        if op.code is ops.IF:
            test = self.symbol(op.args[0])
            return [test if guard.region is op.regions[0] else self.apply(ops.NOT, BOOL, test)]
        if op.code is ops.WHILE:
            return [self.symbol(op.args[0]), *self._tests_on_the_counter(op.regions[0])]
        if guard.region is not None:
            trip = self.symbol(guard.region.params[0])
            return [self.apply(ops.LT, BOOL, trip, self.symbol(op.args[0]))]
        if op.code is ops.CHECK_INDEX:
            index, extent = map(self.symbol, op.args)
            lowest = self.apply(ops.NEG, I64, extent)
            return [*self.within(index, lowest, extent), *self._is_extent(extent)]
        return [each for extent in op.args for each in self._is_extent(self.symbol(extent))]

    def _tests_on_the_counter(self, body: Region) -> Iterator[Symbol]:
        """The parts of a `while` test that change only with the trip, such as `j < n`."""
        trip = self.symbol(body.params[0])
        for test in map(self.symbol, _conjuncts(body.yields[0])):
            if [leaf for leaf in test.leaves if leaf.depth >= trip.depth] == [trip.leaf]:
                yield self.symbols.held_last_trip(test, trip)

    def within(self, symbol: Symbol, start: Symbol, stop: Symbol) -> list[Symbol]:
        return [self.apply(ops.LE, BOOL, start, symbol), self.apply(ops.LT, BOOL, symbol, stop)]

    def _is_extent(self, symbol: Symbol) -> list[Symbol]:
        if symbol.bounds[0] >= 0 and symbol.bounds[1] <= LARGEST_EXTENT:
            return []
        return self.within(symbol, *map(self.symbols.number, (0, LARGEST_EXTENT + 1)))

    def apply(self, code: OpCode, type: Scalar, *args: Symbol) -> Symbol:
        symbol = self.symbols.apply(code, type, *args)
        assert symbol is not None
        return symbol

    def depth(self, node: Op | Value) -> int:
        """How many regions enclose it, counting those around the calls that led here."""
        return self._base + (self.dominators.depths[node] if isinstance(node, Op) else node.depth)

    # Scalars

    def symbol(self, value: Value) -> Symbol:
        if value in self._values:
            return self._values[value]
        pending = [value]  # not recursion: a chain of operations can be very long
        while pending:
            top = pending[-1]
            if top in self._values:
                pending.pop()
            elif missing := [each for each in self._operands(top) if each not in self._values]:
                pending += missing
            else:
                self._values[top] = self._translate(top) or self._unknown(top)
        return self._values[value]

    def _unknown(self, value: Value) -> Symbol:
        assert isinstance(value.type, Scalar)
        is_extent = value.op is not None and value.op.code is ops.DIM
        bounds = (0, LARGEST_EXTENT) if is_extent else type_bounds(value.type)
        return self.symbols.variable(value, bounds, Source.UNKNOWN, self.depth(value))

    def _is_given(self, value: Value) -> bool:
        """Whether it is beyond the boundary. `n - 1` is not, so that it stays related to `n`."""
        return value.depth < self.boundary and not (value.type == I64 and split_offset(value)[1])

    def _operands(self, value: Value) -> Sequence[Value]:
        if (op := value.op) is None or self._is_given(value):
            return ()
        if op.code is ops.LOAD:
            return op.args[1:]
        return op.args if op.code.elementwise and all(map(is_modelled, op.args)) else ()

    def _translate(self, value: Value) -> Symbol | None:
        type, op = value.type, value.op
        assert isinstance(type, Scalar)
        if isinstance(value, Const):
            return self.symbols.number(int(value.value))
        if self._is_given(value):
            return None
        if op is None:
            return self._parameter(value, type)
        if op.code is ops.DIM:
            return None if self.boundary else self.extent(op.args[0], op.attr)
        if op.code is ops.WHILE and value is op.results[0]:
            return self.symbols.variable(value, _COUNTER, Source.UNKNOWN, self.depth(value))
        args = [self._values[arg] for arg in self._operands(value)]
        if op.code is ops.LOAD:
            place = self.place(op.args[0]) if self._is_preserved(op) else None
            return self.symbols.read(value, place, args) if place else None
        if not args:
            return None
        if op.code is ops.CONVERT:
            return self.symbols.convert(args[0], type)
        return self.symbols.apply(op.code, type, *args)

    def _parameter(self, value: Value, type: Scalar) -> Symbol | None:
        if self.caller and value in self.arguments:
            return self.caller[0].symbol(self.arguments[value])
        owner, depth = self.dominators.owners.get(value), self.depth(value)
        if owner is None:
            return self.symbols.variable(value, type_bounds(type), Source.PARAMETER, depth)
        if value is not owner.regions[0].params[0]:
            return self._induction(value, owner.regions[0].params[0]) if type == I64 else None
        if owner.code is ops.WHILE:
            return self.symbols.variable(value, _COUNTER, Source.UNKNOWN, depth)
        last = max(self.symbol(owner.args[0]).bounds[1] - 1, 0)
        return self.symbols.variable(value, (0, last), Source.TRIP, depth)

    def _induction(self, carried: Value, trip: Value) -> Symbol | None:
        """A carried integer that every trip advances by the same step."""
        initial, following = self.dominators.sources[carried]
        op = following.op
        if op is None or op.code is not ops.ADD or carried not in op.args:
            return None
        step = op.args[op.args[0] is carried]
        if step.depth >= trip.depth:
            return None
        advance = self.apply(ops.MUL, I64, self.symbol(trip), self.symbol(step))
        return self.apply(ops.ADD, I64, self.symbol(initial), advance)

    # Memory

    def place(self, reference: Value) -> Place | None:
        """The reference's name, if it is the same memory whenever the scope runs through it."""
        op = reference.op
        if op is not None and op.code is ops.CAST:
            return self.place(op.args[0])
        outside = reference.depth < self._scope_depth or (op is None and not reference.depth)
        if outside and not self._called_in_scope:
            return Place(reference)
        if self.caller and reference in self.arguments:
            return self.caller[0].place(self.arguments[reference])
        if op is None or op.code is not ops.LOAD or not self._is_preserved(op):
            return None
        record, field = self.place(op.args[0]), accessed_field(op)
        if record is None or field is None:
            return None
        return Place(record.root, (*record.fields, (op.args[0].type, field)))

    def _is_preserved(self, load: Op) -> bool:
        if self.scope is None:
            return False
        around = (
            self.dominators.body,
            *(guard.region for guard in self.dominators.regions_at(load)),
        )
        inside = self._called_in_scope or self.scope.region in around
        return inside and self.scope.preserves(load)

    def extent(self, array: Value, axis: int) -> Symbol:
        """Rotated buffers that all have one extent share its symbol."""
        if (array, axis) not in self._extents:
            origins = self._extent_origins(array, axis)
            origin = origins[0] if len(origins) == 1 else (array, axis)
            symbol = self._extents[array, axis] = self._evaluate(origin)
            defined = (each if isinstance(each, Value) else each[0] for each in origins)
            if len(origins) > 1 and not any(each.depth for each in defined):
                symbol.leaves[0].choices[:] = map(self._evaluate, origins)
        return self._extents[array, axis]

    def _evaluate(self, origin: Value | Axis) -> Symbol:
        return self.symbol(origin) if isinstance(origin, Value) else self._measure(*origin)

    def _measure(self, array: Value, axis: int) -> Symbol:
        if self.caller and array in self.arguments:
            return self.caller[0].extent(self.arguments[array], axis)
        return self._measure_place(self.place(array), array, axis)

    def _measure_place(self, place: Place | None, array: Value, axis: int) -> Symbol:
        if self._called_in_scope and self.caller and place:
            return self.caller[0]._measure_place(place, array, axis)
        key = (place if place and place.fields else array, axis)
        if key not in self._extents:
            source = Source.PARAMETER if array in self.dominators.body.params else Source.UNKNOWN
            depth = self.depth(place.root if place else array)
            bounds = 0, LARGEST_EXTENT
            self._extents[key] = self.symbols.variable(array, bounds, source, depth, axis)
        return self._extents[key]

    def _extent_origins(self, array: Value, axis: int) -> list[Value | Axis]:
        origins: list[Value | Axis] = []
        seen: set[Value | Axis] = set()
        pending: list[Value | Axis] = [(array, axis)]
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            earlier: list[Value | Axis] = []
            if not isinstance(node, Value):
                merged = [(source, node[1]) for source in self.dominators.sources.get(node[0], ())]
                earlier = [stated] if (stated := ops.stated_extent(*node)) else [*merged]
            elif node.op is not None and node.op.code is ops.DIM:
                earlier = [(node.op.args[0], node.op.attr)]
            pending += earlier
            if not earlier:
                origins.append(node)
        return origins


_COUNTER = 0, 2**62  # of a `while`, which would need centuries to count further


def _conjuncts(test: Value) -> list[Value]:
    """Truth values that are all true if `test` is."""
    found = [test]
    for value in found:
        op = value.op
        if op is not None and op.code is ops.AND:
            found += [arg for arg in op.args if arg not in found]
        elif op is not None and op.code is ops.IF:
            then, otherwise = (arm.yields[op.results.index(value)] for arm in op.regions)
            found += [op.args[0], then] if otherwise in (FALSE, op.args[0]) else []
            found += [otherwise] if then is FALSE else []
    return found


def is_modelled(value: Value) -> bool:
    """Whether it is an integer or a truth value."""
    return isinstance(value.type, Scalar) and value.type.kind != "f" and value.type.lanes == 1


def split_offset(value: Value) -> tuple[Value, int]:
    """A value as another plus a small constant."""
    op = value.op
    if (
        op
        and op.code is ops.ADD
        and isinstance(step := op.args[1], Const)
        and abs(step.value) < 1 << 32
    ):
        return op.args[0], step.value
    return value, 0
