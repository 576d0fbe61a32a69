"""The way back from the prover to IR: code that computes a form."""

from collections.abc import Hashable, Mapping
from functools import partial, reduce

from retrograd.ir import ops
from retrograd.ir.nodes import Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64
from retrograd.prover import algebra
from retrograd.prover.forms import Atom, Form, Kind

_CODES = {
    Kind.PRODUCT: ops.MUL,
    Kind.QUOTIENT: ops.FLOORDIV,
    Kind.REMAINDER: ops.MOD,
    Kind.MAXIMUM: ops.MAX,
}


class FormEmitter:
    """`variables` has the value, in the code that `rewriter` reads, that each name stands for."""

    def __init__(self, rewriter: Rewriter, variables: Mapping[Hashable, Value]) -> None:
        self.b = rewriter.b
        self._rewriter = rewriter
        self._variables = variables
        self._atoms: dict[Atom, Value] = {}

    def integer(self, x: Form) -> Value:
        terms = [self.b.mul(self.b.coerce(self._atom(each), I64), c) for each, c in x.terms]
        return reduce(self.b.add, [*terms, const(x.constant)])

    def implies(self, condition: Form, consequence: Value) -> Value:
        return self.b.emit(ops.OR, self.condition(algebra.negation(condition)), consequence)

    def condition(self, x: Form) -> Value:
        if not x.terms:
            return self.b.emit(ops.NE, x.constant, 0)
        test, holds = algebra.literal(x)
        return self._atom(test) if holds else self.b.emit(ops.NOT, self._atom(test))

    def _atom(self, each: Atom) -> Value:
        if each not in self._atoms:
            self._atoms[each] = self._emit(each)
        return self._atoms[each]

    def _emit(self, each: Atom) -> Value:
        b, operands = self.b, each.operands
        match each.kind:
            case Kind.VARIABLE:
                return self._rewriter[self._variables[each.label]]
            case Kind.ALL:
                return self.b.all(list(map(self.condition, operands)))
            case Kind.NONNEGATIVE | Kind.IS_ZERO:
                code = ops.EQ if each.kind is Kind.IS_ZERO else ops.LE
                return b.emit(code, 0, self.integer(operands[0]))
            case Kind.SELECT:
                choices = map(self.integer, operands[1:])
                return b.emit(ops.SELECT, self.condition(operands[0]), *choices)
        return reduce(partial(b.emit, _CODES[each.kind]), map(self.integer, operands))
