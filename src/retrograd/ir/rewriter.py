"""The one sweep that every pass is made of."""

from collections.abc import Iterable, Sequence

from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Op, Region, Value


class Rewriter:
    """Copies a function through a builder. A pass overrides `rewrite` for the ops it changes.

    `self[old]` is the new value for an old one. It always has the old one's type.
    """

    def __init__(self, builder: Builder | None = None) -> None:
        self.b = builder or Builder()
        self.values: dict[Value, Value] = {}

    def __getitem__(self, old: Value) -> Value:
        return old if isinstance(old, Const) else self.values[old]

    def each(self, old: Iterable[Value]) -> list[Value]:
        return [self[value] for value in old]

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.values[before] = self.b.coerce(after, before.type)

    def function(self, body: Region) -> Region:
        self.b = Builder(param.type for param in body.params)
        return self.b.finish(self.inline(body, self.b.params))

    def inline(self, region: Region, args: Sequence[Value] = ()) -> list[Value]:
        """Emit a region's ops here, and give its yields."""
        self.bind(region.params, args)
        for op in region.ops:
            self.visit(op)
        return self.each(region.yields)

    def visit(self, op: Op) -> None:
        self.b.at = op.at
        if (results := self.rewrite(op)) is not None:
            self.bind(op.results, results)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        """Emit what replaces `op`. Give its new results, or None if they are dead or bound."""
        return self.copy(op)

    def copy(self, op: Op) -> Sequence[Value]:
        args = self.each(op.args)
        if op.code is ops.IF and isinstance(args[0], Const):
            return self.inline(op.regions[0 if args[0].value else 1])
        regions = tuple(self.region(op, region) for region in op.regions)
        return self.b.emit_all(op.code, *args, attr=op.attr, regions=regions)

    def region(self, op: Op, region: Region) -> Region:
        types = [param.type for param in region.params]
        return self.b.region(types, lambda *new: self.inline(region, new), arm=op.code is ops.IF)
