"""What a value that moves in steps, such as a rounded one or a count of trips, goes on to do.

    i = int(x); w = x - i; (1 - w) * a[i] + w * a[i + 1]

Here the step is subtracted from a differentiated value, which makes a fraction, and the result is
continuous. In `table[int(x)]` or `round(x) * y` it is not, and a derivative is lost.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from retrograd.analysis.activity import Activity
from retrograd.analysis.flow import transfers
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Value
from retrograd.ir.types import BOOL, is_float, is_reference


class Staircases:
    def __init__(self, activity: Activity, outputs: Sequence[int]) -> None:
        self.activity, self.aliases, program = activity, activity.aliases, activity.aliases.program
        self.onward: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.indexed: dict[Hashable, list[Hashable]] = defaultdict(list)  # what an index chooses
        self.users: dict[Hashable, list[Op]] = defaultdict(list)
        for op in program.walk():
            for source, target in self._edges(op):
                self.onward[source].append(target)
            if op.code.elementwise:
                for arg in op.args:
                    self.users[arg].append(op)
            elif op.code in (ops.LOAD, ops.ACCUMULATE):
                self._note_indices(op)
        self.results = {node for k in outputs for node in self._nodes(program.main.yields[k])}

    def matter(self, steps: Iterable[Value]) -> bool:
        """Whether they reach a result."""
        return any(node in self.results or self._is_active(node) for node in self._spread(steps))

    def are_evened_out(self, steps: Iterable[Value], codes: Sequence[object]) -> bool:
        """Whether a multiple of one meets a differentiated value in one of these ops."""
        reached = self._spread(steps)
        multiples = {node for node in reached if not self._is_varied(node) or _is_product(node)}
        return any(
            op.code in codes
            and self.activity.is_active(op.result)
            and any(arg is not node and self.activity.is_active(arg) for arg in op.args)
            for node in multiples
            for op in self.users[node]
        )

    def _spread(self, steps: Iterable[Value]) -> set[Hashable]:
        """What the steps reach, as far as the first differentiated values.

        Only an index that is itself a step counts: one that was loaded names a neighbour, as in a
        cell list, and has no slope to lose.
        """
        pending: list[tuple[Hashable, bool]] = [(step, True) for step in steps]
        found = set(pending)
        while pending:
            node, is_direct = pending.pop()
            if not self._is_varied(node):
                following = [(n, is_direct and isinstance(n, Value)) for n in self.onward[node]]
                following += [(each, False) for each in self.indexed[node] if is_direct]
                pending += (each for each in following if each not in found)
                found.update(following)
        return {node for node, _ in found}

    def _is_varied(self, node: Hashable) -> bool:
        return isinstance(node, Value) and self.activity.is_varied(node)

    def _is_active(self, node: Hashable) -> bool:
        return isinstance(node, Value) and self.activity.is_active(node)

    def _nodes(self, value: Value) -> list[Hashable]:
        if is_reference(value.type):
            return [(site, None) for site in self.aliases.sites(value)]
        return [] if isinstance(value, Const) or value.type == BOOL else [value]

    def _edges(self, op: Op) -> Iterator[tuple[Hashable, Hashable]]:
        pairs: Iterable[tuple[Value, Value]] = ()
        if op.code is ops.LOAD and not is_reference(op.result.type):
            yield from (
                (slot, n) for slot in self.aliases.slots(op) for n in self._nodes(op.result)
            )
        elif op.code.effect is Effect.WRITE and not is_reference(op.args[1].type):
            yield from (
                (n, slot) for slot in self.aliases.slots(op) for n in self._nodes(op.args[1])
            )
        elif (op.code.elementwise and op.code is not ops.STOP_GRADIENT) or op.declared:
            pairs = ((arg, result) for arg in op.args for result in op.results)
        elif op.code.effect is Effect.NESTED:
            pairs = (p for p in transfers(op, self.aliases.program) if not is_reference(p[0].type))
        yield from ((a, b) for x, y in pairs for a in self._nodes(x) for b in self._nodes(y))

    def _note_indices(self, access: Op) -> None:
        """A lookup in a table of constants, or a histogram of them."""
        is_load = access.code is ops.LOAD
        value = access.result if is_load else access.args[1]
        if not self.activity.is_varied(value) and (is_float(value.type) or not is_load):
            for index in ops.indices(access):
                self.indexed[index] += [value] if is_load else self.aliases.slots(access)


def _is_product(node: Hashable) -> bool:
    return isinstance(node, Value) and node.op is not None and node.op.code is ops.MUL
