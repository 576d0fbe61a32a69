"""Gives even functions of a length, such as `norm(x) ** 2` and `cos(abs(x))`, their curvature at 0.

A length `r` has the slope zero there, so nothing passes through it. But its square `u` is smooth,
and `g(r) = g(0) + g'(0) r + g''(0) u / 2 + ...`. So a value that depends on a length gets that
third term, which is zero, as it leaves the expression that made it:

    yield(g(r))   ->   yield(g(r) + (g''(r) * u / 2 if r == 0 else 0))

An element that is stored and loaded again counts as a length in its turn, whose `u` is the square
of its second term. That is kept in an array beside its own.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from retrograd.analysis.reductions import reductions
from retrograd.autodiff.chain_rule import chain, plus, slopes
from retrograd.autodiff.limits import CHOICES, LINEAR
from retrograd.autodiff.origins import Origins
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Program, Region, Value, const, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, is_float

MOST_LENGTHS, LONGEST = 4, 40  # in one expression: lengths, and ops from one of them


class Unscaler(Rewriter):
    """Gives the multiples of a value one length, so that a product of two has its curvature.

    abs(-2 * x)   ->   2 * abs(x)
    """

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is ops.ABS and is_float(op.result.type):
            return [self.size(self[op.args[0]])]
        return self.copy(op)

    def size(self, x: Value) -> Value:
        b, op = self.b, x.op
        if op is not None and op.code is ops.NEG:
            return self.size(op.args[0])
        if op is not None and op.code in (ops.MUL, ops.DIV) and isinstance(op.args[1], Const):
            return b.emit(op.code, self.size(op.args[0]), b.emit(ops.ABS, op.args[1]))
        return b.emit(ops.ABS, x)


def curve_lengths(origins: Origins, orders: Mapping[str, int]) -> Program:
    """`orders` says how often each function to be changed is differentiated."""
    program = origins.aliases.program
    functions = dict(program.functions)
    for name, order in orders.items():
        if (found := _Expressions(origins, functions[name])).curved:
            functions[name] = _Curver(found, order).function(functions[name])
    return replace(program, functions=functions)


class _Expressions:
    """Finds the lengths that each value depends on, within the expression that computes it."""

    def __init__(self, origins: Origins, body: Region) -> None:
        self.origins = origins
        self.lengths: dict[Value, dict[Value, int]] = {}  # each with how many ops lie between
        self.curved: set[tuple[Value, Value]] = set()  # a value, and a length it is not linear in
        self.arrays: set[Value] = set()  # those that have their elements' squares beside them
        loops = (op for op in body.walk() if op.code in ops.LOOPS)
        updates = {
            op for loop in loops for each in reductions(loop).values() for op in each.updates
        }
        singular = _divisors(body)
        for op in body.walk():
            if op.code.elementwise and op.code.partials and op not in updates:
                self._extend(op)
            if self._is_length(op) and op.result not in singular:
                self.lengths.setdefault(op.result, {})[op.result] = 0

    def _extend(self, op: Op) -> None:
        if not is_float(op.result.type) or op.code.partials is ops.flat or op.code is ops.HYPOT:
            return
        found: dict[Value, int] = {}
        for arg in op.args:
            for length, distance in self.lengths.get(arg, {}).items():
                found[length] = max(found.get(length, 0), distance + 1)
        if not found or len(found) > MOST_LENGTHS or max(found.values()) > LONGEST:
            return
        self.lengths[op.result] = found
        for length in found:
            moved = [length in self.lengths.get(arg, ()) for arg in op.args]
            scales = sum(moved) == 1 and (op.code is ops.MUL or (op.code is ops.DIV and moved[0]))
            is_linear = scales or op.code in LINEAR | CHOICES
            if not is_linear or any((arg, length) in self.curved for arg in op.args):
                self.curved.add((op.result, length))

    def _is_length(self, op: Op) -> bool:
        if op.code is ops.LOAD and isinstance(op.args[0].type, Array):
            array = op.args[0]
            if any(len(self.lengths.get(each, ())) == 1 for each in self.origins.stored(op)):
                self.arrays.add(array)
            return array in self.arrays
        if is_root(op):
            return self._is_quadratic(op.args[0])
        return op.code in (ops.ABS, ops.HYPOT) and is_float(op.result.type)

    def _is_quadratic(self, total: Value) -> bool:
        """Whether it is a sum of products, with no constant to keep it from zero."""
        pending, seen = [total], set()
        while pending:
            if (value := pending.pop()) in seen or value is zero(value.type):
                continue
            seen.add(value)
            if terms := self.origins.terms(value):
                pending += terms
            elif value.op is not None and value.op.code is ops.DIV:
                pending.append(value.op.args[0])
            elif value.op is None or value.op.code is not ops.MUL:
                return False
        return len(seen) > 1 or _has_square(total)


def _has_square(product: Value) -> bool:
    factors = [product]
    for factor in factors:
        if factor.op is not None and factor.op.code is ops.MUL and len(factors) < LONGEST:
            factors += factor.op.args
    return len(set(factors)) < len(factors)


def _divisors(body: Region) -> set[Value]:
    """Values that are divided by wherever they are made, so that their zeros are not smooth."""
    pending = [
        op.args[1]
        for op in body.walk()
        if op.code is ops.DIV and op.args[1].depth == op.result.depth
    ]
    found = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += value.op.args if value.op is not None and value.op.code is ops.MUL else ()
    return found


class _Curver(Rewriter):
    def __init__(self, found: _Expressions, order: int) -> None:
        super().__init__()
        self.found, self.order = found, order
        self.squares: dict[Value, Value] = {}  # of arrays, and of the elements loaded from them

    def inline(self, region: Region, args: Sequence[Value] = ()) -> list[Value]:
        super().inline(region, args)
        return list(map(self.completed, region.yields))

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, found = self.b, self.found
        if op.code.elementwise:
            lengths = found.lengths.get(op.result, {})
            if lengths.keys() - {op.result} or not is_float(op.result.type):
                return self.copy(op)
        regions = tuple(self.region(op, region) for region in op.regions)
        results = b.emit_all(op.code, *map(self.completed, op.args), attr=op.attr, regions=regions)
        if op.code is ops.ALLOC and op.result in found.arrays:
            self.squares[op.result] = b.emit(op.code, *self.each(op.args), attr=op.attr)
        elif op.code is ops.LOAD and op.result in found.lengths:
            self.squares[op.result] = b.load(self.squares[op.args[0]], self.each(op.args[1:]))
        elif op.code is ops.STORE and op.args[0] in found.arrays:
            b.store(self.squares[op.args[0]], self.deviation(op.args[1]), self.each(op.args[2:]))
        return results

    def completed(self, value: Value) -> Value:
        total = self[value]
        for length in self.found.lengths.get(value, ()):
            if (value, length) in self.found.curved:
                term = self.at_zero(value, length, lambda x, by: self.b.mul(by(by(x)), 0.5), -0.0)
                total = self.b.add(total, term)
        return total

    def deviation(self, value: Value) -> Value:
        """The square of a value's second term; or one, if its length is not zero."""
        if len(lengths := self.found.lengths.get(value, {})) != 1:
            return const(1, value.type)
        (length,) = lengths
        return self.at_zero(value, length, lambda x, by: self.b.mul(by(x), by(x)), 1)

    def at_zero(
        self,
        value: Value,
        length: Value,
        coefficient: Callable[[Value, Callable[[Value], Value]], Value],
        elsewhere: float,
    ) -> Value:
        """The length's square, times a coefficient that is made of the value's slopes by it."""
        b = self.b

        def term() -> Iterable[Value]:
            factor = coefficient(self[value], self.slopes_by(length, value))
            finite = b.emit(ops.LT, b.emit(ops.ABS, factor), float("inf"))
            factor = b.emit(ops.SELECT, finite, factor, 0)
            if self.order == 2:  # its own slope meets that of the square, which is zero
                factor = b.emit(ops.STOP_GRADIENT, factor)
            return [b.mul(factor, b.coerce(self.square(length), value.type))]

        vanishes = b.emit(ops.EQ, self.squares.get(length) or self[length], 0)
        return b.if_else(vanishes, term, lambda: [const(elsewhere, value.type)])[0]

    def square(self, length: Value) -> Value:
        b, op = self.b, length.op
        assert op is not None
        if op.code is ops.LOAD:
            return self.squares[length]
        if op.code in (ops.ABS, ops.HYPOT):
            parts = [
                self.square(x) if x.op and x.op.code is ops.HYPOT else b.mul(self[x], self[x])
                for x in op.args
            ]
            return b.add(*parts) if op.code is ops.HYPOT else parts[0]
        return self[radicand(op)]

    def slopes_by(self, length: Value, top: Value) -> Callable[[Value], Value]:
        """Differentiates by a length: the expression under `top`, and the slopes of that."""
        b, depth, within = self.b, len(self.b.blocks) - 1, {top}
        pending = [top]
        while pending:
            op = pending.pop().op
            inner = (arg for arg in (op.args if op else ()) if arg not in within)
            fresh = [arg for arg in inner if length in self.found.lengths.get(arg, ())]
            within.update(fresh)
            pending += fresh
        moving = set(self.each(within))
        known: dict[Value, Value | None] = {self[length]: const(1, length.type)}

        def slope(value: Value) -> Value | None:
            op, total = value.op, None
            if value in known or op is None or not (value in moving or value.depth == depth):
                return known.get(value)
            moved = [slope(arg) if is_float(arg.type) else None for arg in op.args]
            if any(moved) and op.code.partials:
                for inner, partial in zip(moved, slopes(b, op, op.args, value), strict=True):
                    if inner and not isinstance(partial, ops.Underived | None):
                        total = plus(b, total, b.coerce(chain(b, inner, partial), value.type))
            known[value] = total
            return total

        return lambda value: slope(value) or zero(value.type)


def is_root(op: Op) -> bool:
    return op.code is ops.SQRT or (op.code is ops.POW and op.args[1] is const(0.5, op.result.type))


def radicand(root: Op) -> Value:
    """A root's operand, without the `where(u == 0, 0, u)` by which a norm has its slope."""
    if (guard := root.args[0].op) is None or guard.code is not ops.SELECT:
        return root.args[0]
    test, nothing = guard.args[0].op, zero(guard.result.type)
    is_test = test is not None and test.code is ops.EQ and test.args == (guard.args[2], nothing)
    return guard.args[2] if is_test and guard.args[1] is nothing else root.args[0]
