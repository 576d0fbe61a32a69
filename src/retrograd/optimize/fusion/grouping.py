"""Puts the ops of a region in an order in which the nests that can fuse are neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from retrograd.analysis.aliases import Aliases, Sites
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Region, Value
from retrograd.ir.types import Array
from retrograd.optimize.fusion.nests import Axis, axes_of, is_nest

MOST_OPS = 1200  # in a fused loop
_LOOKBACK = 200  # items, which keeps the pass linear


@dataclass(eq=False)
class Item:
    """One op, or several nests that are to be one loop."""

    ops: list[Op]
    reads: Sites
    writes: Sites
    uses: set[Value]
    raises: bool
    seen: bool  # it writes memory that the caller can see after an error
    size: int
    is_nest: bool
    choices: list[list[Axis]] = field(default_factory=list)  # each has an axis for each nest

    @property
    def is_pure(self) -> bool:
        code = self.ops[0].code
        return code.effect is Effect.NONE and code is not ops.RESHAPE

    @property
    def is_barrier(self) -> bool:
        return not self.is_nest and self.ops[0].code.effect in (Effect.NESTED, Effect.SYNCHRONISE)

    def feeds(self, later: Item) -> bool:
        return any(result in later.uses for op in self.ops for result in op.results)

    def must_precede(self, later: Item) -> bool:
        if self.feeds(later):
            return True
        if self.is_pure or later.is_pure:
            return False
        if self.raises or (self.seen and later.raises):  # whatever follows a check may rely on it
            return True
        return bool(self.writes & (later.reads | later.writes) or self.reads & later.writes)


class Grouper:
    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.visible = aliases.reachable(aliases.program.main.params)
        self._only_large = False  # whether nests fuse only over the largest array that they write

    def order(self, region: Region, inner: bool) -> list[Item] | None:
        """The region's items in their new order; None if nothing fuses.

        `inner` is for the body of a loop that has just been fused.
        """
        nests = {op for op in region.ops if is_nest(op, inner)}
        if len(nests) < 2:
            return None
        items = [self._item(op, op in nests) for op in region.ops]
        # Fusing settles which loop is outermost, so the largest arrays have the first say.
        for self._only_large in (True, False):
            pending, items = items, []
            for item in pending:
                if not (item.choices and self._join(items, item)):
                    items.append(item)
        return items if len(items) < len(region.ops) else None

    def _item(self, op: Op, fusible: bool) -> Item:
        inside = [op, *op.regions[0].walk()] if fusible else [op]
        uses = {*op.args, *(op.regions[0].free_values() if fusible else ())}
        reads, writes = self.aliases.read(op), self.aliases.written(op)
        raises, seen = any(each.may_raise for each in inside), bool(writes & self.visible)
        axes = axes_of(op, self.aliases) if fusible else []
        choices = [[each] for each in axes if each.loop is op or not (raises and seen)]
        return Item([op], reads, writes, uses, raises, seen, len(inside), fusible, choices)

    def _join(self, items: list[Item], new: Item) -> bool:
        """Fuse `new` with the nearest item that allows it. What it needs moves above them."""
        needed: list[Item] = []
        for position in reversed(range(max(len(items) - _LOOKBACK, 0), len(items))):
            item = items[position]
            if item.is_barrier:
                return False
            blocked = any(map(item.must_precede, needed))
            if not blocked and (choices := self._choices(item, new)):
                others = [each for each in items[position + 1 :] if each not in needed]
                items[position:] = [*reversed(needed), _fused(item, new, choices), *others]
                self._join_again(items, position + len(needed))
                return True
            if blocked or item.must_precede(new):
                needed.append(item)
        return False

    def _join_again(self, items: list[Item], position: int) -> None:
        """A nest that reads two earlier ones has now joined the nearer; so may both the other."""
        before = items[:position]
        if self._join(before, items[position]):
            items[: position + 1] = before

    def _choices(self, first: Item, second: Item) -> list[list[Axis]]:
        if not first.choices or first.feeds(second) or first.size + second.size > MOST_OPS:
            return []
        if first.ops[0].args[1] is not second.ops[0].args[1]:
            return []
        if (first.raises and (second.raises or second.seen)) or (first.seen and second.raises):
            return []
        if not (first.reads | first.writes) & (second.reads | second.writes):
            return []
        if self._only_large and _rank(first.writes & second.reads) < _rank(
            first.writes | second.writes
        ):
            return []
        return [
            [*earlier, *later]
            for earlier in first.choices
            for later in second.choices
            if earlier[0].count is later[0].count and self._agree(earlier, later)
        ]

    def _agree(self, earlier: Sequence[Axis], later: Sequence[Axis]) -> bool:
        return all(one.can_join(other, self.aliases) for one in earlier for other in later)


def _rank(sites: Sites) -> int:
    return max((site.type.rank for site in sites if isinstance(site.type, Array)), default=0)


def _fused(first: Item, second: Item, choices: list[list[Axis]]) -> Item:
    return Item(
        first.ops + second.ops,
        first.reads | second.reads,
        first.writes | second.writes,
        first.uses | second.uses,
        first.raises or second.raises,
        first.seen or second.seen,
        first.size + second.size,
        True,
        choices[:4],
    )
