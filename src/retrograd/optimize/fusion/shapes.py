"""Gives a run of array statements two versions in all, in place of two for each statement.

    if same(a, b): t = a + b  else: broadcasting           if same(a, b) and same(t, c):
    if same(t, c): u = t * c  else: broadcasting    ->         t = a + b; u = t * c
                                                           else: both, broadcasting

See Note [Run-time broadcasting]. In the first version, loops whose counts must be equal have one
count, which is what lets them fuse. The second is right whatever the shapes are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Effect, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64, is_float, is_reference
from retrograd.optimize.fusion.nests import is_nest


def assume_equal_shapes(program: Program) -> Program:
    return program.map(
        lambda body: _Versioner().function(body) if any(map(_has_versions, body.walk())) else body
    )


def _has_versions(op: Op) -> bool:
    """Whether it chooses between the usual loops of a statement and their fallback."""
    if op.code is not ops.IF:
        return False
    usual = [each for each in op.regions[0].ops if each.code.effect is not Effect.NONE]
    others = [each for each in op.regions[1].walk() if each.code is ops.FOR]
    if not (usual and others and all(is_nest(each, inner=True) for each in usual)):
        return False
    if not all(each.attr.fallback and each.at == op.at for each in others):
        return False
    return _outline(op.regions[0]) == _outline(op.regions[1])


def _outline(arm: Region) -> set[object]:
    """What the two versions of a statement have in common: all but their indices and buffers."""
    own = {op.result for op in arm.walk() if op.code is ops.ALLOC}
    found: set[object] = set()
    for op in arm.walk():
        if op.code is ops.FOR:
            found.add((op.args[0], op.at))
        elif op.code in ops.ACCESSES and op.args[0] not in own:
            found.add((op.code, op.args[0]))
        elif op.code.elementwise and is_float(op.result.type):
            found.add((op.code, *(arg for arg in op.args if isinstance(arg, Const))))
    return found


@dataclass(frozen=True, slots=True)
class _Run:
    early: list[Op]  # what can precede both versions: arithmetic on extents, and allocations
    rest: list[Op]
    tests: list[Value]
    results: list[Value]


def _runs(region: Region) -> Iterator[list[Op]]:
    """Stretches in which every test of shapes could be made at the start."""
    run: list[Op] = []
    late: set[Value] = set()
    for op in region.ops:
        waits = not late.isdisjoint(op.args) or _follows_its_check(op, run)
        if op.regions:
            belongs = is_nest(op) or _has_versions(op)
        else:
            belongs = not op.code.is_call and op.code is not ops.RESHAPE
            belongs &= not any(is_reference(each.type) for each in op.results) or _can_lead(op)
        needs_its_operands = _has_versions(op) or any(is_reference(r.type) for r in op.results)
        if not belongs or (waits and needs_its_operands):
            yield run
            run, late, waits = [], set(), False
        if belongs:
            run.append(op)
            late.update(op.results if waits or not _can_lead(op) else ())
    yield run


def _follows_its_check(op: Op, run: Sequence[Op]) -> bool:
    """Whether it allocates with an extent whose sign the run checks."""
    tests = (each.args[0].op for each in run if op.code is ops.ALLOC and each.code is ops.CHECK)
    return any(test and test.code is ops.LE and test.args[1] in op.args for test in tests)


def _can_lead(op: Op) -> bool:
    return op.code.effect in (Effect.NONE, Effect.ALLOCATE)


def _plan(run: Sequence[Op], region: Region) -> _Run | None:
    """The plan for a run.

    None unless one nest fills an array that another reads, and some nest has versions.
    """
    nests = [op for op in run if op.regions]
    if not any(map(_has_versions, nests)) or not _passes_an_array(run, nests):
        return None
    after = Region((), region.ops[region.ops.index(run[-1]) + 1 :], region.yields)
    live = set(after.free_values())
    live.update(op.args[0] for op in run if op.code in ops.VIEWS)
    early, rest, tests, late = [], [], [], set[Value]()
    for op in run:
        ready = late.isdisjoint(op.args)
        if ready and _can_lead(op) and (op.code is not ops.ALLOC or op.result in live):
            early.append(op)
            continue
        rest.append(op)
        late.update(op.results)
        if _has_versions(op) or (ready and op.code is ops.CHECK):
            tests.append(op.args[0])
    results = [value for op in rest for value in op.results if value in live]
    if any(is_reference(value.type) for value in results) or not late.isdisjoint(tests):
        return None
    return _Run(early, rest, tests, results)


def _passes_an_array(run: Sequence[Op], nests: Sequence[Op]) -> bool:
    made = {op.result for op in run if op.code is ops.ALLOC}
    filled: set[Value] = set()
    for nest in nests:
        accesses = [op for op in nest.regions[0].walk() if op.code in ops.ACCESSES]
        if any(op.code is ops.LOAD and op.args[0] in filled for op in accesses):
            return True
        filled.update(op.args[0] for op in accesses if op.args[0] in made)
    return False


class _Equalities:
    """The classes of extents that are equal when all the tests hold."""

    def __init__(self, tests: Sequence[Value]) -> None:
        self._leaders: dict[Value, Value] = {}
        pending, order = list(reversed(tests)), dict[Value, tuple[int, bool, int]]()
        while pending:
            op = pending.pop().op
            if op is not None and op.code is ops.AND:
                pending += reversed(op.args)
            elif op is not None and op.code is ops.EQ and op.args[0].type == I64:
                # An array's own extent says most to later analyses.
                for extent in op.args:
                    derived = extent.op is not None and extent.op.code is not ops.DIM
                    order.setdefault(extent, (extent.depth, derived, len(order)))
                first, second = sorted(map(self.leader, op.args), key=order.__getitem__)
                if first is not second and not isinstance(second, Const):
                    self._leaders[second] = first

    def leader(self, extent: Value) -> Value:
        while extent in self._leaders:
            extent = self._leaders[extent]
        return extent


class _Versioner(Rewriter):
    def visit_all(self, region: Region) -> None:
        plans = {run[0]: (run, _plan(run, region)) for run in _runs(region) if run}
        done: set[Op] = set()
        for op in region.ops:
            run, plan = plans.get(op, ((), None))
            if plan is not None:
                self.in_two_versions(plan)
                done.update(run)
            elif op not in done:
                self.visit(op)

    def in_two_versions(self, plan: _Run) -> None:
        for op in plan.early:
            self.visit(op)

        def version(writer: Rewriter) -> list[Value]:
            writer.values = self.values
            return writer.inline(Region((), tuple(plan.rest), tuple(plan.results)))

        usual = self.b.all(self.each(plan.tests))
        arms = (partial(version, each) for each in (_Usual(self, plan), _Fallback(self.b)))
        self.bind(plan.results, self.b.if_else(usual, *arms))


class _Usual(Rewriter):
    def __init__(self, outer: Rewriter, plan: _Run) -> None:
        super().__init__(outer.b)
        self.tests, self.equal = set(plan.tests), _Equalities(plan.tests)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code in (ops.IF, ops.CHECK) and op.args[0] in self.tests:
            return self.inline(op.regions[0]) if op.regions else ()
        if op.code is ops.ALLOC:
            extents = self.each(map(self.equal.leader, op.args))
            return self.b.emit_all(op.code, *extents, attr=op.attr)
        if op.code is not ops.FOR:
            return self.copy(op)
        operands = self.each([self.equal.leader(op.args[0]), *op.args[1:]])
        body = self.region(op, op.regions[0])
        return self.b.emit_all(op.code, *operands, attr=op.attr, regions=(body,))


class _Fallback(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if _has_versions(op):
            return self.inline(op.regions[1])
        if op.code is ops.FOR:
            return self.restate(op, FALSE, fallback=True)
        return self.copy(op)
