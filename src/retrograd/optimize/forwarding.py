"""Replaces a load by the value that is known to be in its element.

a[i] = x; a[i + 1] = y; z = a[i]   ->   a[i] = x; a[i + 1] = y; z = x
"""

from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter

REMEMBERED = 64  # elements of one array, which keeps the pass linear

Element = tuple[Value, ...]


def forward_loads(program: Program) -> Program:
    aliases = Aliases(program)
    return program.map(lambda body: _Forwarder(aliases).function(body))


class _Forwarder(Rewriter):
    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self.aliases = aliases
        self.known: dict[Value, dict[Element, Value]] = {}  # old memory, new indices and contents
        self.uniform = False  # in a block, outside its threads: barriers follow what is written

    def visit_all(self, region: Region) -> None:
        outer = self.known
        self.known = {memory: dict(elements) for memory, elements in outer.items()}
        super().visit_all(region)
        self.known = outer

    def rewrite(self, op: Op) -> Sequence[Value]:
        if self.uniform and op.code in ops.ACCESSES:
            return self.copy(op)
        if op.code is ops.LOAD:
            element = tuple(self.each(op.args[1:]))
            if element not in self.known.get(op.args[0], ()):
                self.remember(op.args[0], element, self.copy(op)[0])
            return (self.known[op.args[0]][element],)
        if op.code.effect is Effect.WRITE:
            return self.write(op)
        if op.code.effect is not Effect.NESTED:
            return self.copy(op)
        written = self.aliases.written(op)
        after = {m: known for m, known in self.known.items() if not self.aliases.sites(m) & written}
        if op.code is not ops.IF:
            self.known = after
        outer = self.uniform
        if op.code is ops.FOR and op.attr.role:
            self.uniform = op.attr.role == "blocks"
        results = self.copy(op)
        self.known, self.uniform = after, outer
        return results

    def write(self, op: Op) -> Sequence[Value]:
        memory, value, element = op.args[0], self[op.args[1]], tuple(self.each(op.args[2:]))
        elements = self.known.get(memory, {})
        self.known = {
            m: at for m, at in self.known.items() if not self.aliases.may_alias(m, memory)
        }
        self.known[memory] = {at: held for at, held in elements.items() if _differ(at, element)}
        if op.code is ops.ACCUMULATE:
            if element not in elements:
                return self.copy(op)
            value = self.b.combine(op.attr, elements[element], value)
        self.b.store(self[memory], value, element)
        self.remember(memory, element, value)
        return ()

    def remember(self, memory: Value, element: Element, value: Value) -> None:
        elements = self.known.setdefault(memory, {})
        if len(elements) >= REMEMBERED:
            del elements[next(iter(elements))]
        elements[element] = value


def _differ(first: Element, second: Element) -> bool:
    pairs = zip(map(_offset_form, first), map(_offset_form, second), strict=True)
    return any(a[0] is b[0] and a[1] != b[1] for a, b in pairs)


def _offset_form(index: Value) -> tuple[Value | None, int]:
    if isinstance(index, Const):
        return None, index.value
    if index.op and index.op.code is ops.ADD and isinstance(offset := index.op.args[1], Const):
        return index.op.args[0], offset.value
    return index, 0
