"""The one sweep that every pass is made of."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from typing import Any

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
        return old if type(old) is Const else self.values[old]

    def each(self, old: Iterable[Value]) -> list[Value]:
        values = self.values
        return [values.get(value) or self[value] for value in old]

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        assert len(old) == len(new)
        position = 0  # a zip takes several times as long, and every op comes through here
        for before in old:
            type, after = before.type, new[position]
            self.values[before] = after if after.type is type else self.b.coerce(after, type)
            position += 1  # noqa: SIM113

    def plain(self) -> "Rewriter":
        """A rewriter that shares this one's builder and values, and only copies."""
        plain = Rewriter(self.b)
        plain.values = self.values
        return plain

    def function(self, body: Region) -> Region:
        self.b = Builder(param.type for param in body.params)
        return self.b.finish(self.inline(body, self.b.params))

    def inline(self, region: Region, args: Sequence[Value] = ()) -> list[Value]:
        """Emit a region's ops here, and give its yields."""
        self.bind(region.params, args)
        self.visit_all(region)
        return self.each(region.yields)

    def visit_all(self, region: Region) -> None:
        for op in region.ops:
            self.visit(op)

    def visit(self, op: Op) -> None:
        self.b.at = op.at
        if results := self.rewrite(op):
            self.bind(op.results, results)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        """Emit what replaces `op`. Give its new results, or None if they are dead or bound."""
        return self.copy(op)

    def copy(self, op: Op) -> Sequence[Value]:
        code, values, found = op.code, self.values, []
        for old in op.args:  # as `each` does, without its calls
            found.append(old if old.__class__ is Const else values.get(old) or self[old])
        args = tuple(found)
        if code.elementwise or code is ops.DIM:
            return (self.b.emit_pure(code, args, op.attr, op.results[0].type),)
        if code in ops.ACCESSES:
            return self.b.emit_typed(
                code, args, op.attr, [op.results[0].type] if op.results else ()
            )
        if code is ops.IF and isinstance(args[0], Const):
            return self.inline(op.regions[0 if args[0].value else 1])
        regions = op.regions and tuple([self.region(op, region) for region in op.regions])
        return self.b.emit_all(code, *args, attr=op.attr, regions=regions)

    def region(self, op: Op, region: Region) -> Region:
        types = [param.type for param in region.params]
        return self.b.region(types, lambda *new: self.inline(region, new), arm=op.code is ops.IF)

    def restate(self, loop: Op, threaded: Value, **changes: Any) -> Sequence[Value]:
        """Copy a `for`, with another test for threads and these changes to its `LoopInfo`."""
        (count, _, *initial), body = self.each(loop.args), self.region(loop, loop.regions[0])
        info = replace(loop.attr, **changes)
        return self.b.emit_all(ops.FOR, count, threaded, *initial, attr=info, regions=(body,))

    def copy_loop(
        self,
        loop: Op,
        kept: Sequence[ops.Carried],
        extra: Sequence[Value] = (),
        trip: Callable[[Sequence[Value]], Iterable[Value]] | None = None,
    ) -> Sequence[Value]:
        """Copy a loop, carrying only `kept` of its own values, and `extra` new ones.

        `trip(extra)` emits the body and gives the next extra values. The final ones are returned.
        """
        body, is_while = loop.regions[0], loop.code is ops.WHILE

        def each_trip(counter: Value, *state: Value) -> list[Value]:
            params = (body.params[0], *(each.param for each in kept))
            self.bind(params, (counter, *state[: len(kept)]))
            following = trip(state[len(kept) :]) if trip else self._plainly(body)
            nexts = (*body.yields[:is_while], *(each.next for each in kept))
            return [*self.each(nexts), *following]

        initial = [*self.each(each.initial for each in kept), *extra]
        if is_while:
            results = self.b.while_loop(self[loop.args[0]], initial, each_trip)
        else:
            count, threaded = self.each(loop.args[:2])
            results = self.b.for_loop(count, initial, each_trip, threaded, loop.attr)
        own = (*loop.results[:is_while], *(each.result for each in kept))
        self.bind(own, results[: len(own)])
        return results[len(own) :]

    def copy_branch(
        self,
        branch: Op,
        kept: Sequence[int],
        arm: Callable[[Region], Iterable[Value]] | None = None,
    ) -> Sequence[Value]:
        """Copy an `if`, giving only the `kept` positions of its results, and extra new ones.

        `arm(region)` emits an arm and gives its extra values. The merged ones are returned.
        """

        def each_arm(region: Region) -> list[Value]:
            extra = (arm or self._plainly)(region)
            return [*self.each(region.yields[k] for k in kept), *extra]

        then, otherwise = branch.regions
        condition = self[branch.args[0]]
        results = self.b.if_else(condition, lambda: each_arm(then), lambda: each_arm(otherwise))
        self.bind([branch.results[k] for k in kept], results[: len(kept)])
        return results[len(kept) :]

    def _plainly(self, region: Region) -> Iterable[Value]:
        self.visit_all(region)
        return ()


class Pruner(Rewriter):
    """Copies only the live ops, and of what loops and branches give, only the live values."""

    def __init__(self, live: Container[Op | Value], builder: Builder | None = None) -> None:
        super().__init__(builder)
        self.live = live

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op not in self.live:
            return None
        if op.code in ops.LOOPS:
            self.copy_loop(op, [each for each in ops.carried(op) if each.param in self.live])
        elif op.code is ops.IF:
            self.copy_branch(op, [k for k, result in enumerate(op.results) if result in self.live])
        else:
            return self.copy(op)
        return None
