"""Which region holds each value and op, and which op holds each region."""

from collections import Counter
from collections.abc import Iterable, Iterator

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region, Value


class Nesting:
    def __init__(self, bodies: Iterable[Region]) -> None:
        self.home: dict[Value | Op, Region] = {}
        self.owner: dict[Region, Op] = {}
        pending = list(bodies)
        while pending:
            region = pending.pop()
            self.home.update(dict.fromkeys([*region.values(), *region.ops], region))
            for op in region.ops:
                for inner in op.regions:
                    self.owner[inner] = op
                    pending.append(inner)

    def enclosing(self, region: Region) -> Iterator[Op]:
        """The ops around a region, innermost first."""
        while (op := self.owner.get(region)) is not None:
            yield op
            region = self.home[op]

    def loops(self, region: Region) -> list[Op]:
        return [op for op in self.enclosing(region) if op.code in ops.LOOPS]


def is_outside(value: Value, loop: Op) -> bool:
    """Whether a value that is in scope within a loop is defined before it."""
    return value.depth < loop.regions[0].params[0].depth


def use_counts(body: Region) -> Counter[Value]:
    uses = list(body.yields)
    for op in body.walk():
        uses += op.args
        for region in op.regions:
            uses += region.yields
    return Counter(uses)
