"""Finds out, as the program runs, whether the two arms of an `if` would do the same.

    if v > 0: total += w[i] * v   ->   w = w[i] if 0 <= i < n else 0; total + w * v == total

Both arms are worked out with no effect: a load is guarded, a check only votes, and a write goes to
a variable. Where they agree, the `if` may take either.
"""

from collections.abc import Callable, Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Effect, Op, Region, Value, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, Scalar, is_float

MOST_OPS = 60

_Cell = tuple[Value, ...]  # an array, and indices


def inside(branch: Op) -> list[Op]:
    return [op for arm in branch.regions for op in arm.walk()]


def can_compare(branch: Op, aliases: Aliases) -> bool:
    """Whether the arms can be compared.

    Each array that they write must be touched at one element, which is known beforehand.
    """
    code = inside(branch)
    made = {result for op in code for result in op.results}
    known = ops.IF, ops.CHECK, ops.CHECK_INDEX, *ops.ACCESSES
    accesses = [op for op in code if op.code in ops.ACCESSES]
    if len(code) > MOST_OPS or not all(op.code.elementwise or op.code in known for op in code):
        return False
    if not all(isinstance(value.type, Scalar) for value in (*made, *branch.results)):
        return False
    if any(not isinstance(op.args[0].type, Array) for op in accesses):
        return False
    if any(aliases.may_be_missing(op.args[0]) or _is_shared(op) for op in accesses):
        return False
    for write in (op for op in accesses if op.code is not ops.LOAD):
        is_sum = write.code is ops.ACCUMULATE
        if not made.isdisjoint(cell(write)) or not is_float(write.args[1].type):
            return False
        for other in (op for op in accesses if aliases.may_alias(op.args[0], write.args[0])):
            if cell(other) != cell(write) or (other.code is ops.ACCUMULATE) != is_sum:
                return False
        if is_sum and write.attr.operator != "add":
            return False
    return True


def _is_shared(access: Op) -> bool:
    """Whether a block's threads share the array, so that one more read could be a hazard."""
    made = access.args[0].op
    return made is not None and made.code is ops.ALLOC and bool(made.attr.space)


def cell(access: Op) -> _Cell:
    return access.args[0], *ops.indices(access)


def arms_agree(b: Builder, outer: Callable[[Value], Value], branch: Op) -> Value:
    """Whether neither arm would fail, and both would give and write the same."""
    trial = _Trial(b, outer, branch)
    pairs = zip(*trial.outcomes(branch), strict=True)
    (safe, also_safe), *others = pairs
    return b.all([safe, also_safe, *(b.emit(ops.EQ, *pair) for pair in others)])


class _Trial(Rewriter):
    def __init__(self, b: Builder, outer: Callable[[Value], Value], branch: Op) -> None:
        super().__init__(b)
        self.values = {v: outer(v) for arm in branch.regions for v in arm.free_values()}
        self.is_safe: Value = TRUE
        # Others may be adding to an element too, so of a sum only the terms are compared.
        self.cells = {
            cell(op): self.guarded(op) if op.code is ops.STORE else zero(op.args[1].type)
            for op in inside(branch)
            if op.code.effect is Effect.WRITE
        }

    def outcomes(self, branch: Op) -> list[list[Value]]:
        """For each arm: whether it is safe, the elements that are written, and its results."""
        is_safe, cells = self.is_safe, self.cells

        def outcome(arm: Region) -> list[Value]:
            self.is_safe, self.cells = is_safe, dict(cells)
            results = self.inline(arm)
            return [self.is_safe, *self.cells.values(), *results]

        return list(map(outcome, branch.regions))

    def guarded(self, access: Op) -> Value:
        b, (array, *at) = self.b, self.each(cell(access))
        nothing = zero(ops.array_type(array).element)
        return b.if_else(b.in_range(array, at), lambda: [b.load(array, at)], lambda: [nothing])[0]

    def require(self, condition: Value) -> None:
        self.is_safe = self.b.emit(ops.AND, self.is_safe, condition)

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, args = self.b, self.each(op.args)
        if op.code is ops.IF:
            pairs = zip(*self.outcomes(op), strict=True)
            self.is_safe, *merged = (b.emit(ops.SELECT, args[0], *pair) for pair in pairs)
            self.cells = dict(zip(self.cells, merged, strict=False))
            return merged[len(self.cells) :]
        if op.code is ops.LOAD:
            return [self.cells.get(cell(op)) or self.guarded(op)]
        if op.code is ops.STORE:
            self.cells[cell(op)] = args[1]
        elif op.code is ops.ACCUMULATE:
            self.cells[cell(op)] = b.add(self.cells[cell(op)], args[1])
        elif op.code is ops.CHECK:
            self.require(args[0])
        elif op.code is ops.CHECK_INDEX:
            self.require(b.emit(ops.LT, *args))
            self.require(b.emit(ops.LE, b.emit(ops.NEG, args[1]), args[0]))
        else:
            return self.copy(op)
        return ()
