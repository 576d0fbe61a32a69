"""Recognises `a[i] = a[i] + v` as an accumulation, which commutes and needs no tape.

x = load(a, i); store(a, x + v, i)   ->   accumulate(a, v, i)
"""

from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import use_counts
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_float
from retrograd.races.rebinding import update_in_place

_COMMUTATIVE = {ops.ADD, ops.MUL, ops.MINIMUM, ops.MAXIMUM}
_OPERATORS = {*_COMMUTATIVE, ops.SUB, ops.MIN, ops.MAX}


def recognise_accumulations(program: Program) -> Program:
    program = update_in_place(program)
    aliases = Aliases(program)
    return program.map(lambda body: _Recogniser(body, aliases).function(body))


class _Recogniser(Rewriter):
    def __init__(self, body: Region, aliases: Aliases) -> None:
        super().__init__()
        self.aliases = aliases
        self.uses = use_counts(body)
        self.fresh: set[Op] = set()  # this region's loads, where nothing has been written since

    def visit_all(self, region: Region) -> None:
        outer, self.fresh = self.fresh, set()
        super().visit_all(region)
        self.fresh = outer

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is ops.STORE and (updates := self.updates(op.args[1], op)):
            for update, side in updates:
                self.accumulate(op, update, self[update.args[1 - side]])
            results: Sequence[Value] = ()
        else:
            results = self.copy(op)
        if op.code is ops.LOAD and self.uses[op.result] == 1:
            self.fresh.add(op)
        elif op.code.effect in (Effect.WRITE, Effect.NESTED):
            self.fresh = {load for load in self.fresh if not self.clobbers(op, load)}
        return results

    def clobbers(self, op: Op, load: Op) -> bool:
        memory = load.args[0]
        if op.code.effect is Effect.WRITE:
            if op.args[0] is memory and _are_apart(ops.indices(op), ops.indices(load)):
                return False
            return self.aliases.may_alias(op.args[0], memory)
        return bool(self.aliases.written(op) & self.aliases.sites(memory))

    def updates(self, value: Value, store: Op) -> list[tuple[Op, int]]:
        """The chain of one operator that leads from the element's old value to `value`."""
        pending: list[tuple[Value, list[tuple[Op, int]]]] = [(value, [])]
        while pending:
            value, chain = pending.pop()
            op = value.op
            if op is None or self.uses[value] != 1:
                continue
            if op in self.fresh and op.args == (store.args[0], *store.args[2:]):
                return chain
            if op.code in _OPERATORS and (not chain or _operator(op) == _operator(chain[0][0])):
                # Python's min and max favour their first operand where the other is NaN.
                swaps = op.code in _COMMUTATIVE or not (op.code is ops.SUB or is_float(value.type))
                pending += [(op.args[side], [(op, side), *chain]) for side in range(1 + swaps)]
        return []

    def accumulate(self, store: Op, update: Op, term: Value) -> None:
        if update.code is ops.SUB:
            term = self.b.emit(ops.NEG, term)
        exact = _operator(update) == "add" and is_float(term.type) and update.attr is None
        attr = ops.Accumulation(_operator(update), rounding=None if exact else ops.Rounding.LOOSE)
        memory, _, *indices = store.args
        self.b.emit_all(ops.ACCUMULATE, self[memory], term, *self.each(indices), attr=attr)


def _are_apart(first: Sequence[Value], second: Sequence[Value]) -> bool:
    """Whether two elements differ in a constant index, as those of a small array do."""
    pairs = zip(first, second, strict=True)
    return any(isinstance(i, Const) and isinstance(j, Const) and i is not j for i, j in pairs)


def _operator(update: Op) -> str:
    return "add" if update.code is ops.SUB else update.code.name
