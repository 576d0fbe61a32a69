"""Gives a dead zone from `-t` to `t` no width where `t` turns out to be zero.

Its two edges are kinks on different quantities, which then coincide at `x = 0`. Both are made to
take the side of a positive `x`, so that a soft threshold of zero has the slope of the identity.

    max(x - t, 0) + min(x + t, 0)   ->   max(x - t, 0) + (0 if x == t == 0 else min(x + t, 0))
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from retrograd.autodiff.special.quantities import Quantities, Quantity
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Op, Value, zero


class Edge(NamedTuple):
    x: Value
    rises: bool  # the switch's first operand, less its second, with `x`


def edges_among(lone: Iterable[Op], quantities: Quantities) -> dict[Op, Edge]:
    """The switches on `x - t` for which there is one on `x + t`, and the reverse."""
    found: dict[tuple[Quantity, Quantity], dict[bool, dict[Op, Edge]]] = defaultdict(dict)
    for op in (op for op in lone if op.code not in (ops.ABS, ops.COPYSIGN)):
        first, second = op.args
        if op.code in ops.EXTREMES and first.op is not None and first.op.code in ops.EXTREMES:
            first = first.op.args[0]  # of a clip
        # The threshold is the one that is made further out, or else the one that is written last.
        terms = sorted([*_terms(first, True), *_terms(second, False)], key=lambda t: -t[0].depth)
        if len(terms) == 2 and not any(isinstance(value, Const) for value, _ in terms):
            (x, rises), (t, adds) = terms
            (moving, x_rises), (width, t_rises) = quantities.of(x), quantities.of(t)
            is_sum = (rises == x_rises) == (adds == t_rises)
            found[moving, width].setdefault(is_sum, {})[op] = Edge(x, rises)
    pairs = (sides.values() for sides in found.values() if len(sides) == 2)
    return {op: edge for pair in pairs for side in pair for op, edge in side.items()}


def _terms(value: Value, is_added: bool, splits: bool = True) -> Iterator[tuple[Value, bool]]:
    op = value.op
    if op is not None and op.code is ops.NEG:
        yield from _terms(op.args[0], not is_added, splits)
    elif op is not None and op.code in (ops.ADD, ops.SUB) and splits:
        yield from _terms(op.args[0], is_added, False)
        yield from _terms(op.args[1], is_added == (op.code is ops.ADD), False)
    elif value is not zero(value.type):
        yield value, is_added


def is_closed(b: Builder, x: Value, operands: Sequence[Value]) -> Value:
    """Whether the switch is at its tie with `x` at zero, and so with the threshold at zero too."""
    return b.emit(ops.AND, b.emit(ops.EQ, x, 0), b.emit(ops.EQ, *operands))
