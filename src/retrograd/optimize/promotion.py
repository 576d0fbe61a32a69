"""Moves records and small arrays into registers, where every access names a constant element.

A record that is passed to a call must be in memory. So a callee that has no other way to the record
takes the fields that it uses instead, and gives back those that it writes:

    step(self)      ->      self.x = step(self.x, self.dt)
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from retrograd.analysis.aliases import Aliases, accessed_field
from retrograd.analysis.flow import called_by_threads, named_functions, reachable_functions
from retrograd.analysis.nesting import Nesting, is_outside
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Effect, Op, Program, Region, Value, const, types_of, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, Record
from retrograd.language.position import NOWHERE

Cell = tuple[Value, tuple[Value, ...]]


def promote_to_registers(program: Program) -> Program:
    return program.map(_promote)


def pass_fields_to_calls(program: Program) -> Program:
    callers = reachable_functions(program, program.entry)
    if not any(isinstance(p.type, Record) for n in callers for p in program.functions[n].params):
        return program
    aliases, functions = Aliases(program), dict(program.functions)
    missing = {p for n in callers for p in functions[n].params if aliases.may_be_missing(p)}
    named = {n for op in program.walk() if op.code is not ops.CALL for n in ops.callees(op)}
    shared = called_by_threads(program)
    plans: dict[str, list[_Passed]] = {}
    for name in callers:  # callees come first
        params, called = functions[name].params, named_functions(functions[name])
        if not plans.keys().isdisjoint(called):
            functions[name] = _FieldPasser(plans).function(functions[name])
        beneath = reachable_functions(program, *called)
        if name not in (program.entry, *program.exports, *named, *beneath):
            plan = [
                each
                for each in _passable(functions[name], [functions[n] for n in beneath])
                if params[each.position] not in missing and not (each.written and name in shared)
            ]
            if plan:
                plans[name], functions[name] = plan, _taking_fields(functions[name], plan)
    return replace(program, functions=functions) if plans else program


@dataclass(frozen=True, slots=True)
class _Passed:
    """A parameter that is replaced by some of its record's fields."""

    position: int
    used: list[int]
    written: list[int]


def _passable(body: Region, callees: Sequence[Region]) -> Iterator[_Passed]:
    """Records of different types are different, and so is a new one from any parameter."""
    accesses = [
        op
        for code in (body, *callees)
        for op in code.walk()
        if op.code in ops.ACCESSES and isinstance(op.args[0].type, Record)
        if op.args[0].op is None or op.args[0].op.code is not ops.ALLOC
    ]
    escaping = set(body.yields)
    for op in body.walk():
        escaping.update(op.args[op.code in ops.ACCESSES :], *(each.yields for each in op.regions))
    for position, param in enumerate(body.params):
        if isinstance(param.type, Record) and param not in escaping:
            alike = [op for op in accesses if op.args[0].type == param.type]
            own = [op for op in alike if op.args[0] is param]
            if len(own) == len(alike) or all(op.code is ops.LOAD for op in alike):
                yield _Passed(
                    position, _fields(own), _fields(op for op in own if op.code is not ops.LOAD)
                )


def _fields(accesses: Iterable[Op]) -> list[int]:
    return sorted({field for op in accesses if (field := accessed_field(op)) is not None})


def _taking_fields(body: Region, plan: Sequence[_Passed]) -> Region:
    """The fields follow the other parameters, and go into a new record that can be promoted."""
    passed = {each.position for each in plan}
    kept = [param for position, param in enumerate(body.params) if position not in passed]
    types = [ops.element_type(body.params[p.position], (const(k),)) for p in plan for k in p.used]
    b = Builder([*types_of(kept), *types], body.ops[0].at if body.ops else NOWHERE)
    args, fields = dict(zip(kept, b.params, strict=False)), iter(b.params[len(kept) :])
    for each in plan:
        param = body.params[each.position]
        assert isinstance(param.type, Record)
        args[param] = b.record(param.type)
        for field in each.used:
            b.store(args[param], next(fields), [field])
    results = Rewriter(b).inline(body, [args[param] for param in body.params])
    finals = [b.load(args[body.params[p.position]], [k]) for p in plan for k in p.written]
    return b.finish([*results, *finals])


class _FieldPasser(Rewriter):
    def __init__(self, plans: dict[str, list[_Passed]]) -> None:
        super().__init__()
        self.plans = plans

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is not ops.CALL or (plan := self.plans.get(op.attr.name)) is None:
            return self.copy(op)
        b, args, passed = self.b, self.each(op.args), {each.position for each in plan}
        operands = [arg for position, arg in enumerate(args) if position not in passed]
        operands += [b.load(args[each.position], [k]) for each in plan for k in each.used]
        places = [(args[each.position], (const(k),)) for each in plan for k in each.written]
        types = [*op.attr.results, *(ops.element_type(*place) for place in places)]
        results = b.call(op.attr.name, operands, types)
        for (record, field), value in zip(places, results[len(op.results) :], strict=True):
            b.store(record, value, field)
        return results[: len(op.results)]


def _promote(body: Region) -> Region:
    promoted = {
        op.result
        for op in body.walk()
        if op.code is ops.ALLOC
        and not op.attr.space
        and all(ops.static_extent(arg) is not None for arg in op.args)
    }
    if not promoted:
        return body
    nesting = Nesting([body])
    promoted -= set(body.yields)
    for op in body.walk():
        promoted.difference_update(value for region in op.regions for value in region.yields)
        if not promoted.isdisjoint(op.args):
            promoted.difference_update(op.args[_is_promotable_access(op, nesting) :])
    changes: dict[Op, dict[Cell, None]] = defaultdict(dict)
    for op in body.walk():
        if op.code.effect is Effect.WRITE and op.args[0] in promoted:
            for around in nesting.enclosing(nesting.home[op]):
                if nesting.home[op.args[0]] in around.regions:
                    break
                changes[around][_cell(op)] = None
    return _Promoter(promoted, changes).function(body) if promoted else body


def _cell(access: Op) -> Cell:
    return access.args[0], ops.indices(access)


def _is_promotable_access(op: Op, nesting: Nesting) -> bool:
    if op.code not in ops.ACCESSES:
        return False
    memory, indices = _cell(op)
    if op.code is not ops.LOAD and isinstance(memory.type, Array):
        # An element that parallel trips share stays an element, for the race check to name.
        loops = (loop for loop in nesting.loops(nesting.home[op]) if is_outside(memory, loop))
        if any(map(ops.is_threaded, loops)):
            return False
    return all(isinstance(index, Const) for index in indices)


class _Promoter(Rewriter):
    def __init__(self, promoted: set[Value], changes: dict[Op, dict[Cell, None]]) -> None:
        super().__init__()
        self.promoted = promoted
        self.changes = changes
        self.contents: dict[Cell, Value] = {}

    def read(self, cells: Iterable[Cell]) -> list[Value]:
        return [self.contents.get(cell) or zero(ops.element_type(*cell)) for cell in cells]

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op in self.changes:
            self.thread_through(op, list(self.changes[op]))
            return None
        if op.code is ops.ALLOC and op.result in self.promoted:
            return None
        if not op.args or op.args[0] not in self.promoted:
            return self.copy(op)
        if op.code is ops.LOAD:
            return self.read([_cell(op)])
        value = self[op.args[1]]
        if op.code is ops.ACCUMULATE:
            value = self.b.combine(op.attr, self.read([_cell(op)])[0], value)
        self.contents[_cell(op)] = value
        return ()

    def thread_through(self, op: Op, cells: list[Cell]) -> None:
        def run(region: Region, state: Sequence[Value]) -> list[Value]:
            self.contents.update(zip(cells, state, strict=True))
            self.visit_all(region)
            return self.read(cells)

        before = self.read(cells)
        if op.code is ops.IF:
            after = self.copy_branch(op, range(len(op.results)), lambda arm: run(arm, before))
        else:
            after = self.copy_loop(op, ops.carried(op), before, lambda now: run(op.regions[0], now))
        self.contents.update(zip(cells, after, strict=True))
