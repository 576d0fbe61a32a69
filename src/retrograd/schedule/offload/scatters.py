"""Accumulations that many threads make into one array."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import reduce

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Value, const
from retrograd.ir.types import BOOL


def unseen_accumulations(loop: Op, aliases: Aliases) -> list[Op]:
    """The accumulations into outside memory that a loop or kernel could not tell had arrived only
    after it.
    """
    accesses = [op for op in loop.regions[0].walk() if op.code in ops.ACCESSES]
    uses: dict[Value, set[Hashable]] = defaultdict(set)
    for op in accesses:
        is_sum = op.code is ops.ACCUMULATE
        uses[op.args[0]].add((op.attr.operator, op.attr.atomic) if is_sum else op.code)

    def is_unseen(memory: Value) -> bool:
        if not is_outside(memory, loop) or aliases.may_be_missing(memory):
            return False
        sharing = (uses[other] for other in uses if aliases.may_alias(memory, other))
        return len(uses[memory].union(*sharing)) == 1

    unseen = set(filter(is_unseen, uses))
    return [
        op
        for op in accesses
        if op.code is ops.ACCUMULATE and op.args[0] in unseen and op.args[1].type != BOOL
    ]


def size_of(b: Builder, extents: Sequence[Value]) -> Value:
    return reduce(b.mul, [const(1), *extents])


def ravel(b: Builder, indices: Sequence[Value], extents: Sequence[Value]) -> Value:
    place: Value = const(0)
    for index, extent in zip(indices, extents, strict=True):
        place = b.add(b.mul(place, extent), index)
    return place


def unravel(b: Builder, place: Value, extents: Sequence[Value]) -> list[Value]:
    if len(extents) < 2:
        return [place] * len(extents)
    outer = unravel(b, b.emit(ops.FLOORDIV, place, extents[-1]), extents[:-1])
    return [*outer, b.emit(ops.MOD, place, extents[-1])]
