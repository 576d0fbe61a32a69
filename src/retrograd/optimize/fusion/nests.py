"""The loop nests that array statements leave, and which of their loops can share trips."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.integers.bridge import split_offset
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, Effect, Op, Value
from retrograd.ir.types import Array, Layout, is_reference

# (axis, offset): in each trip, every access has the index `trip + offset` on that axis.
Planes: TypeAlias = frozenset[tuple[int, int]]


def is_nest(op: Op, inner: bool = False) -> bool:
    """Whether it is the outermost loop of an array statement; or, if `inner`, any plain loop."""
    if op.code is not ops.FOR or not (inner or op.args[1] is TRUE):
        return False
    if op.attr.prange or op.attr.role or op.attr.fallback or op.attr.identity:
        return False
    return not any(is_reference(result.type) for result in op.results) and all(
        map(_is_plain, op.regions[0].walk())
    )


def _is_plain(op: Op) -> bool:
    if op.code in ops.ACCESSES:
        memory = op.args[0].type
        return isinstance(memory, Array) and not is_reference(memory.element)
    if op.code is ops.FOR:
        return not (op.attr.prange or op.attr.role)
    return op.code is ops.IF or not (op.regions or op.code.is_call)


@dataclass(frozen=True, slots=True)
class Axis:
    """A nest, seen with one of its loops as the outermost."""

    nest: Op
    loop: Op
    planes: dict[Value, Planes]  # for each array that it touches
    written: frozenset[Value]

    @property
    def count(self) -> Value:
        return self.loop.args[0]

    def can_join(self, later: Axis, aliases: Aliases) -> bool:
        """Whether each trip of `later` needs only the same trip of this one to have run."""
        for mine, planes in self.planes.items():
            for theirs, others in later.planes.items():
                if mine in self.written or theirs in later.written:
                    shared = planes & others if mine is theirs else None
                    if not shared and aliases.may_alias(mine, theirs):
                        return False
        return True


def axes_of(nest: Op, aliases: Aliases) -> list[Axis]:
    """The nest's outermost loop, and those that can take that place. The innermost never does."""
    found = [own for own in [_axis(nest, nest)] if not _finds_an_extreme(own)]
    for loop in list(perfectly_nested(nest))[:-1] if nest.args[1] is TRUE else ():
        axis = _axis(nest, loop)
        independent = all(axis.planes[array] for array in axis.written)
        if independent and axis.can_join(axis, aliases) and not _checks_depend_on(nest, loop):
            found.append(axis)
    return found


def _finds_an_extreme(axis: Axis) -> bool:
    """Whether the loop finds a minimum or a maximum.

    It is then better alone: it is not vectorised, and its derivative skips most trips.
    """
    updates = (value.op.code.name for value in axis.loop.regions[0].yields if value.op)
    sums = (op for op in axis.loop.regions[0].walk() if op.code is ops.ACCUMULATE)
    shared = (op.attr.operator for op in sums if not axis.planes.get(op.args[0], True))
    return any(name in ("minimum", "maximum") for name in (*updates, *shared))


def perfectly_nested(nest: Op) -> Iterator[Op]:
    """The loops inside, for as long as each is all that the one around it does."""
    loop = nest
    while not loop.results:
        working = [op for op in loop.regions[0].ops if op.code.effect is not Effect.NONE]
        if len(working) != 1 or working[0].code is not ops.FOR:
            return
        (loop,) = working
        if not is_outside(loop.args[0], nest):
            return
        yield loop


def _axis(nest: Op, loop: Op) -> Axis:
    trip = loop.regions[0].params[0]
    found: dict[Value, list[Planes]] = defaultdict(list)
    written: set[Value] = set()
    for op in nest.regions[0].walk():
        if op.code in ops.ACCESSES and not _is_own(op.args[0], nest):
            forms = enumerate(map(split_offset, ops.indices(op)))
            planes = frozenset((axis, offset) for axis, (index, offset) in forms if index is trip)
            # Other layouts can have a stride of zero, or one that makes two indices meet.
            dense = ops.array_type(op.args[0]).layout is Layout.CONTIGUOUS
            found[op.args[0]].append(
                planes if dense and is_outside(op.args[0], nest) else frozenset()
            )
            written.update(op.args[: op.code is not ops.LOAD])
    common = {array: frozenset.intersection(*each) for array, each in found.items()}
    return Axis(nest, loop, common, frozenset(written))


def _is_own(array: Value, nest: Op) -> bool:
    return array.op is not None and array.op.code is ops.ALLOC and not is_outside(array, nest)


def _checks_depend_on(nest: Op, loop: Op) -> bool:
    """Whether the nest's checks depend on the loop's trip.

    If not, the first to fail is the same whichever loop is outermost.
    """
    moving = {loop.regions[0].params[0]}
    inside = list(nest.regions[0].walk())
    if not any(op.may_raise for op in inside):
        return False
    written = {op.args[0] for op in inside if op.code.effect is Effect.WRITE}
    for op in inside:
        moves = not moving.isdisjoint(op.args) or (op.code is ops.LOAD and op.args[0] in written)
        if op.code is ops.IF or (op.regions and op.results) or (moves and op.may_raise):
            return True
        if moves and op.regions:
            return True
        moving.update(op.results if moves else ())
    return False
