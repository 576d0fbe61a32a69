"""Which references can share memory, and what memory an op reads and writes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TypeAlias

from retrograd.analysis.flow import reach, reachable_functions, transfers
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Region, Value
from retrograd.ir.types import Array, Record, Scalar, Type, is_reference

Sites: TypeAlias = frozenset[Value]
Slot: TypeAlias = tuple[Value, int | None]  # a site, and a field if it holds records
_ON_SCALARS = frozenset({ops.DIM, ops.CHECK, ops.CHECK_INDEX})


def base(reference: Value) -> Value:
    """The value beneath all views."""
    while reference.op is not None and reference.op.code in ops.VIEWS:
        reference = reference.op.args[0]
    return reference


def accessed_field(access: Op) -> int | None:
    """The field that a load or a write names, or None in an array."""
    index = access.args[-1]
    if isinstance(access.args[0].type, Record) and isinstance(index, Const):
        return int(index.value)
    return None


def _reference_fields(type: Type) -> Sequence[int | None]:
    """Where memory of this type can hold references."""
    if isinstance(type, Record):
        return range(len(type.fields))
    return [None] if isinstance(type, Array) and is_reference(type.element) else []


def _on_references(body: Region) -> Iterator[Op]:
    """The ops that may make a reference or pass one on."""
    for op in body.walk():
        if (code := op.code).elementwise or code in _ON_SCALARS:
            continue
        if code not in ops.ACCESSES or type((op.results or op.args[1:])[0].type) is not Scalar:
            yield op


def _is_on_new_memory(op: Op) -> bool:
    """Whether an access is to memory that this very call of its function has allocated."""
    made = base(op.args[0]).op if op.args else None
    return made is not None and made.code is ops.ALLOC


class SiteClasses:
    """Sites in classes, such that each of the given groups lies within one."""

    def __init__(self, groups: Iterable[Sites]) -> None:
        self._above: dict[Value, Value] = {}
        for group in groups:
            leaders = [self._leader(site) for site in group]
            self._above.update((leader, leaders[0]) for leader in leaders)

    def of(self, group: Sites) -> Value | None:
        """The site that names a group's class; None if it is empty."""
        return next(map(self._leader, group), None)

    def _leader(self, site: Value) -> Value:
        while (parent := self._above.get(site, site)) is not site:
            self._above[site] = self._above.get(parent, parent)
            site = parent
        return site


class Aliases:
    """Whole-program points-to sets, refined by what is distinct at one moment.

    A site stands for all the memory that one `alloc` ever makes, or for one group of the entry's
    parameters. It is named by that result, or by the group's first parameter.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self._points: dict[Value | Slot, set[Value]] = defaultdict(set)
        self._fields: dict[Value, set[Slot]] = defaultdict(set)
        self._order: dict[Value, int] = {}
        self._merges: dict[Value, tuple[Op, int]] = {}
        self._frozen: dict[Value, Sites] = {}
        self._distinct: dict[tuple[Value, Value], bool] = {}
        self._changes: dict[tuple[Op, Value], bool] = {}
        self._touched: dict[tuple[Op | str, Effect], Sites] = {}
        self._nullable: set[Value | Slot] = set()
        self._calls: dict[str, list[Op]] = defaultdict(list)  # the ops that name each function
        self._solve()

    def sites(self, reference: Value) -> Sites:
        if reference not in self._frozen:
            self._frozen[reference] = frozenset(self._points.get(reference, ()))
        return self._frozen[reference]

    def reachable(self, references: Iterable[Value]) -> Sites:
        """The sites of these references and of all that they hold."""
        found = {site for reference in references for site in self.sites(reference)}
        pending = list(found)
        while pending:
            for slot in self._fields.get(pending.pop(), ()):
                pending += self._points[slot] - found
                found |= self._points[slot]
        return frozenset(found)

    def slots(self, access: Op) -> list[Slot]:
        """The places that a load or a write may touch."""
        field = accessed_field(access)
        return [(site, field) for site in self.sites(access.args[0])]

    def may_alias(self, a: Value, b: Value) -> bool:
        """Whether two references that are in scope together can share a buffer."""
        pair = base(a), base(b)
        if pair not in self._distinct:
            self._distinct[pair] = self._always_distinct(*pair)
        return not self._distinct[pair]

    def may_be_missing(self, reference: Value) -> bool:
        """Whether it can be null with no extent to show that, so no access may move ahead.

        A variable that only some paths assign is null on the others.
        """
        measured = isinstance(reference.type, Array) and None in reference.type.extents
        return not measured and (isinstance(reference, Const) or reference in self._nullable)

    def written(self, op: Op) -> Sites:
        return self._touches(op, Effect.WRITE)

    def read(self, op: Op) -> Sites:
        return self._touches(op, Effect.READ)

    def changes(self, loop: Op, memory: Value) -> bool:
        """Whether a loop may write to the buffer of a reference that is in scope within it."""
        if (loop, memory) not in self._changes:
            sites = self.sites(memory)
            self._changes[loop, memory] = bool(self.written(loop) & sites) and any(
                self.may_alias(op.args[0], memory)
                if op.code.effect is Effect.WRITE
                else not op.regions and self.written(op) & sites
                for op in loop.regions[0].walk()
            )
        return self._changes[loop, memory]

    def written_params(self) -> list[int]:
        """The positions of the entry's parameters whose memory it may change."""
        main = self.program.main
        written = frozenset().union(*map(self.written, main.ops))
        return [k for k, param in enumerate(main.params) if self.sites(param) & written]

    def _touches(self, op: Op, effect: Effect) -> Sites:
        if op.code.declare:
            return self.reachable(op.args if effect is Effect.READ else op.outputs)
        if op.code.effect is not Effect.NESTED:
            return self.sites(op.args[0]) if op.code.effect is effect and op.args else frozenset()
        if (op, effect) not in self._touched:
            if op.regions:
                inner = (each for region in op.regions for each in region.ops)
                sites = frozenset().union(*(self._touches(each, effect) for each in inner))
            else:  # memory that exists before a call is reached only through its arguments
                inside = frozenset().union(*(self._inside(f, effect) for f in ops.callees(op)))
                sites = inside & self.reachable(op.args)
            self._touched[op, effect] = sites
        return self._touched[op, effect]

    def _inside(self, function: str, effect: Effect) -> Sites:
        if (function, effect) not in self._touched:
            self._touched[function, effect] = frozenset(
                site
                for name in reachable_functions(self.program, function)
                for op in self.program.functions[name].walk()
                if (op.code.effect is effect and not _is_on_new_memory(op)) or op.code.declare
                for site in self._touches(op, effect)
            )
        return self._touched[function, effect]

    def _always_distinct(self, a: Value, b: Value) -> bool:
        """Follow both names back through merges; a pair met again holds by induction.

        After `u, v = v, u` in a loop, both names point to both sites, yet never to the same one.
        """
        pending, assumed = [(a, b)], set()
        while pending:
            first, last = sorted(map(base, pending.pop()), key=lambda v: self._order.get(v, -1))
            if (first, last) in assumed or not self.sites(first) & self.sites(last):
                continue
            assumed.add((first, last))
            if first is last:
                return False
            if (passed := self._across_calls(first, last)) is not None:
                pending += passed
                continue
            if self._is_new(last):
                continue
            if last not in self._merges:
                return False
            sources = self._sources(last)
            together = first in self._merges and self._merges[first][0] is self._merges[last][0]
            others = self._sources(first) if together else [first] * len(sources)
            pending += zip(others, sources, strict=True)
        return True

    def _across_calls(self, first: Value, last: Value) -> list[tuple[Value, Value]] | None:
        """What two results of one call were in the callee, or two parameters in each caller."""
        if (call := last.op) is not None and call.code is ops.CALL and call is first.op:
            yields = self.program.functions[call.attr.name].yields
            return [(yields[call.results.index(first)], yields[call.results.index(last)])]
        if first not in self._parameters or last not in self._parameters:
            return None
        (name, j), (other, k) = self._parameters[first], self._parameters[last]
        return [(op.args[j], op.args[k]) for op in self._calls[name]] if name == other else None

    @cached_property
    def _parameters(self) -> dict[Value, tuple[str, int]]:
        """The parameters of the functions that only plain calls reach, with their positions."""
        public = self.program.entry, *self.program.exports
        return {
            param: (name, position)
            for name, calls in self._calls.items()
            if name not in public and all(op.code is ops.CALL for op in calls)
            for position, param in enumerate(self.program.functions[name].params)
        }

    def _is_new(self, reference: Value) -> bool:
        """Whether its op, or that op's callee, has just allocated its buffer."""
        seen = set()
        while (op := reference.op) is not None and op.code is ops.CALL and op not in seen:
            seen.add(op)
            callee = self.program.functions[op.attr.name]
            reference = base(callee.yields[op.results.index(reference)])
        if op is not None and op.code is ops.LINKED:
            return all(op.results[k] is not reference for k, _ in op.attr.shares)
        return op is not None and op.code in (ops.ALLOC, ops.OPAQUE_CALL)

    def _sources(self, merged: Value) -> list[Value]:
        op, index = self._merges[merged]
        if op.code is ops.IF:
            return [arm.yields[index] for arm in op.regions]
        each = ops.carried(op)[index]
        return [each.initial, each.next]

    def _solve(self) -> None:
        edges: dict[Value | Slot, set[Value | Slot]] = defaultdict(set)
        accesses: dict[Value | Slot, list[Op]] = defaultdict(list)
        pending: list[Value | Slot] = []

        def include(target: Value | Slot, sites: set[Value]) -> None:
            if not sites <= self._points[target]:
                self._points[target] |= sites
                pending.append(target)

        def connect(source: Value | Slot, target: Value | Slot) -> None:
            edges[source].add(target)
            include(target, self._points[source])

        def originate(values: Iterable[Value], leader: Value | None = None) -> None:
            """Memory that comes from outside the IR is one site, with all that it holds."""
            for value in (each for each in values if is_reference(each.type)):
                include(value, {site := leader or value})
                for field in _reference_fields(value.type):
                    self._fields[site].add((site, field))
                    include((site, field), {site})

        params = self.program.main.params
        leaders = {params[k]: params[group[0]] for group in self.program.overlaps for k in group}
        originate(param for param in params if param not in leaders)
        for param, leader in leaders.items():
            originate([param], leader)
        for op in chain.from_iterable(map(_on_references, self.program.functions.values())):
            self._number(op)
            for name in ops.callees(op):
                self._calls[name].append(op)
            if op.code is ops.ALLOC:
                include(op.result, {op.result})
            elif op.code in ops.VIEWS:
                connect(op.args[0], op.result)
            elif op.code in (ops.LOAD, ops.STORE):
                accesses[op.args[0]].append(op)
            elif op.code.declare:
                originate(op.results)
                for k, position in op.attr.shares if op.code is ops.LINKED else ():
                    shared, result = (*op.args, *op.results)[position], op.results[k]
                    connect(shared, result)
                    for field in _reference_fields(result.type):
                        connect(shared, (result, field))
                for name in ops.callees(op):
                    originate(self.program.functions[name].params)
            elif op.code.effect is Effect.NESTED:
                for source, target in transfers(op, self.program):
                    if is_reference(source.type):
                        connect(source, target)
                if op.code.is_call:
                    originate(op.results[len(self.program.functions[op.attr.name].yields) :])
        while pending:
            node = pending.pop()
            for access in accesses.get(node, ()):
                for slot in [(site, accessed_field(access)) for site in self._points[node]]:
                    self._fields[slot[0]].add(slot)
                    if access.code is ops.LOAD:
                        connect(slot, access.result)
                    else:
                        connect(access.args[1], slot)
            for successor in edges.get(node, ()):
                include(successor, self._points[node])
        self._nullable = reach((node for node in edges if isinstance(node, Const)), edges)

    def _number(self, op: Op) -> None:
        """Of two values in scope together, the one defined later gets the greater number."""
        for value in (*op.results, *(param for region in op.regions for param in region.params)):
            if is_reference(value.type):
                self._order[value] = len(self._order)
        if op.code is ops.IF:
            self._merges.update((result, (op, k)) for k, result in enumerate(op.results))
        elif op.code in ops.LOOPS:
            for k, each in enumerate(ops.carried(op)):
                self._merges[each.param] = self._merges[each.result] = (op, k)
