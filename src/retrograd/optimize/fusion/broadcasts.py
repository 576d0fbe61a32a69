"""Computes a cheap array again wherever it is read, if it is larger than what it is made from.

    t[i, j] = a[i] + b[j]
    top[j] = max(top[j], t[i, j])     ->     top[j] = max(top[j], a[i] + b[j])
    s[j] += exp(t[i, j] - top[j])            s[j] += exp(a[i] + b[j] - top[j])

Its readers need not be able to share their trips, as these two cannot. All must see the
same bits, so a product is rounded before any of them adds to it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import Nesting, is_outside, use_counts
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_float
from retrograd.optimize.fusion.nests import is_nest, perfectly_nested

_CHEAP = frozenset({ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.LOAD})
_MOST_OPS = 3


@dataclass(frozen=True, slots=True)
class _Formula:
    loops: Sequence[Op]  # one for each axis
    store: Op


def recompute_broadcasts(program: Program) -> Program:
    formulas = [each for op in program.walk() if (each := _formula(op))]
    if not formulas:
        return program
    aliases = Aliases(program)

    def rewrite(body: Region) -> Region:
        nesting, uses = Nesting([body]), use_counts(body)
        chosen: dict[Value, _Formula] = {}
        for each in (each for each in formulas if each.store in nesting.home):
            chained = any(op.args[0] in chosen for op in each.loops[-1].regions[0].ops)
            if not chained and _is_only_read_soon(each, nesting, uses, aliases):
                chosen[each.store.args[0]] = each
        return _Recomputer(chosen).function(body) if chosen else body

    return program.map(rewrite)


def _formula(nest: Op) -> _Formula | None:
    if nest.code is not ops.FOR or nest.results or not is_nest(nest):
        return None
    loops = [nest, *perfectly_nested(nest)]
    if len(loops) < 2 or loops[-1].results or not loops[-1].regions[0].ops:
        return None
    *work, store = loops[-1].regions[0].ops
    trips = tuple(loop.regions[0].params[0] for loop in loops)
    if store.code is not ops.STORE or ops.indices(store) != trips:
        return None
    made = store.args[0].op
    counts = tuple(loop.args[0] for loop in loops)
    if made is None or made.code is not ops.ALLOC or made.args != counts:
        return None
    if len(work) > _MOST_OPS or not all(op.code in _CHEAP for op in work):
        return None
    loads = [op for op in work if op.code is ops.LOAD]
    spreads = any(len(set(trips) & set(op.args)) < len(trips) for op in loads)
    plain = all(is_outside(arg, nest) or arg in trips for op in loads for arg in op.args)
    return _Formula(loops, store) if spreads and plain else None


def _is_only_read_soon(
    formula: _Formula, nesting: Nesting, uses: Counter[Value], aliases: Aliases
) -> bool:
    """Whether later nests read each element about once, before its operands change."""
    nest, array = formula.loops[0], formula.store.args[0]
    region, unread = nesting.home[nest], uses[array] - 1
    if nesting.home[array] is not region:
        return False
    for op in region.ops[region.ops.index(nest) + 1 :]:
        if not unread:
            break
        if aliases.written(op) & aliases.read(nest):
            return False
        for load in op.regions[0].walk() if is_nest(op) else ():
            if load.code is ops.LOAD and load.args[0] is array:
                depth = len(nesting.loops(nesting.home[load])) - len(nesting.loops(region))
                unread -= depth <= len(formula.loops)
    return not unread and not aliases.written(nest) & aliases.read(nest)


class _Recomputer(Rewriter):
    def __init__(self, formulas: dict[Value, _Formula]) -> None:
        super().__init__()
        self.formulas = formulas
        self.elements = {each.store.args[1] for each in formulas.values()}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if any(op is each.loops[0] for each in self.formulas.values()):
            return ()
        if op.code is ops.MUL and op.result in self.elements and is_float(op.result.type):
            return self.b.emit_all(op.code, *self.each(op.args), attr=ops.Rounding.REPEATED)
        if op.code is not ops.LOAD or (formula := self.formulas.get(op.args[0])) is None:
            return self.copy(op)
        for loop, index in zip(formula.loops, self.each(ops.indices(op)), strict=True):
            self.bind(loop.regions[0].params, [index])
            for each in loop.regions[0].ops:
                if each.code.effect in (Effect.NONE, Effect.READ):
                    self.visit(each)
        return [self[formula.store.args[1]]]
