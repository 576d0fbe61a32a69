"""Turns the small branches of an innermost loop into selects, before it is differentiated.

    if u[i] > 0: v[i] = u[i] - u[i - 1]
    else:        v[i] = u[i + 1] - u[i]      ->     v[i] = select(u[i] > 0, ..., ...)

Both sweeps of the loop can then be vectorised, and neither keeps or mispredicts the decision. An
arm's loads now always run, so each must be proved in range, and of memory that no trip writes.
"""

from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.analysis.integers.symbols import about
from retrograd.analysis.nesting import Nesting, is_outside
from retrograd.analysis.op_costs import cost_of
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, Scalar

MOST_WORK = 120.0  # of both arms: less than a vector saves over the one that would have run


def predicate_branches(program: Program) -> Program:
    if not any(map(_is_candidate, program.walk())):
        return program
    aliases = Aliases(program)

    def rewrite(body: Region) -> Region:
        chosen = _Judge(body, aliases).branches()
        return _Predicator(chosen).function(body) if chosen else body

    return program.map(rewrite)


def _is_candidate(loop: Op) -> bool:
    """Whether it is innermost, and all that keeps it from being vectorised may be its branches."""
    if loop.code is not ops.FOR or loop.attr.role or loop.attr.fallback:
        return False
    inside = list(loop.regions[0].walk())
    if not any(op.code is ops.IF for op in inside):
        return False
    return all(op.code is ops.IF or not (op.regions or op.code.is_call) for op in inside)


class _Judge:
    def __init__(self, body: Region, aliases: Aliases) -> None:
        self.body, self.aliases = body, aliases
        self.nesting, self.facts = Nesting([body]), FunctionFacts(body)

    def branches(self) -> set[Op]:
        """The branches of the loops that would have none left."""
        chosen: set[Op] = set()
        for loop in filter(_is_candidate, self.body.walk()):
            outermost = [op for op in loop.regions[0].ops if op.code is ops.IF]
            # LLVM takes a test that never changes out of the loop.
            changing = [op for op in outermost if not is_outside(op.args[0], loop)]
            if all(self.can_predicate(op, loop) for op in changing):
                for op in changing:
                    inside = (each for arm in op.regions for each in arm.walk())
                    chosen.update(each for each in (op, *inside) if each.code is ops.IF)
        return chosen

    def can_predicate(self, branch: Op, loop: Op) -> bool:
        inside = [op for arm in branch.regions for op in arm.walk()]
        if sum(map(cost_of, inside)) > MOST_WORK:
            return False
        for op in (branch, *inside):
            if not all(isinstance(result.type, Scalar) for result in op.results):
                return False
            if op.code is ops.LOAD and not self.can_speculate(op, branch, loop):
                return False
            if not (op.code.elementwise or op.code in (ops.IF, ops.CHECK_INDEX, *ops.ACCESSES)):
                return False
            if op.code is ops.CHECK_INDEX and not _is_ready(op.args, branch):
                return False
        return _outcome(branch, branch) is not None

    def can_speculate(self, load: Op, branch: Op, loop: Op) -> bool:
        array, around = load.args[0], self.nesting.loops(self.nesting.home[loop])
        if not isinstance(array.type, Array) or self.aliases.may_be_missing(array):
            return False
        racing = [loop, *filter(ops.is_threaded, around)]
        if any(self.aliases.changes(each, array) for each in racing):
            return False
        facts, inside = self.facts, []
        for axis, index in enumerate(ops.indices(load)):
            if not _is_ready([index], branch):
                return False
            zero, extent = facts.symbols.number(0), facts.extent(array, axis)
            inside += facts.within(facts.symbol(index), zero, extent)
        guards = facts.dominators.guards_at(branch)
        known = about(inside, [each for guard in guards for each in facts.conditions(guard)][:32])
        return all(known.entails(claim.expr, thorough=False) for claim in inside)


def _is_ready(values: Sequence[Value], branch: Op) -> bool:
    """Whether they are computed before the branch. The builder lifts all that can be."""
    return all(value.depth <= branch.args[0].depth for value in values)


def _outcome(branch: Op, outermost: Op) -> list[Op] | None:
    """The writes that every path through a branch makes, if all make the same in one order."""
    paths: list[list[Op]] = []
    for arm in branch.regions:
        paths.append([])
        for op in arm.ops:
            inner = (
                _outcome(op, outermost) if op.regions else [op] * (op.code.effect is Effect.WRITE)
            )
            # The checks of all paths will come first.
            checks = any(each.may_raise for each in Region((), (op,), ()).walk())
            if inner is None or (checks and paths[-1]):
                return None
            paths[-1] += inner
    targets = [[(op.code, op.attr, op.args[0], op.args[2:]) for op in path] for path in paths]
    ready = all(_is_ready((op.args[0], *op.args[2:]), outermost) for op in paths[0])
    return paths[0] if ready and targets[0] == targets[1] else None


class _Predicator(Rewriter):
    def __init__(self, chosen: set[Op]) -> None:
        super().__init__()
        self.chosen = chosen

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.chosen:
            return self.copy(op)
        results, writes = self.both_arms(op)
        self.checks(op)
        for write, value in writes:
            self.b.at, (memory, *indices) = write.at, self.each((write.args[0], *write.args[2:]))
            self.b.emit_all(write.code, memory, value, *indices, attr=write.attr)
        return results

    def both_arms(self, branch: Op) -> tuple[list[Value], list[tuple[Op, Value]]]:
        """Emit all that has no effect. Gives the results, and the writes with their values."""
        outcomes = []
        for arm in branch.regions:
            writes: list[tuple[Op, Value]] = []
            for op in arm.ops:
                if op.regions:
                    results, inner = self.both_arms(op)
                    self.bind(op.results, results)
                    writes += inner
                elif op.code.effect is Effect.WRITE:
                    writes.append((op, self[op.args[1]]))
                elif not op.may_raise:
                    self.visit(op)
            outcomes.append([*self.each(arm.yields), *(value for _, value in writes)])
        self.b.at, condition, count = branch.at, self[branch.args[0]], len(branch.results)
        merged = [self.b.emit(ops.SELECT, condition, *pair) for pair in zip(*outcomes, strict=True)]
        return merged[:count], list(zip((op for op, _ in writes), merged[count:], strict=True))

    def checks(self, branch: Op) -> None:
        """Emit the checks.

        They stay in their arms, and so name their own lines. Most leave the loop later.
        """

        def arm(region: Region) -> None:
            for op in region.ops:
                if op.regions:
                    self.checks(op)
                elif op.may_raise:
                    self.visit(op)

        if any(op.may_raise for region in branch.regions for op in region.walk()):
            then, otherwise = branch.regions
            self.b.if_else(self[branch.args[0]], lambda: arm(then), lambda: arm(otherwise))
