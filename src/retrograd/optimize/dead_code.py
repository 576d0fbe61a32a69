"""Removes what cannot affect a result, an argument or an error: ops, carried values and stores.

t = alloc(n); t[i] = sin(x); a[0] = 1; a[0] = 2   ->   a[0] = 2
"""

from collections import defaultdict
from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.flow import needs
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Program, Region, Value
from retrograd.ir.rewriter import Pruner


def remove_dead_code(program: Program) -> Program:
    live = _Liveness(program).live
    return program.map(lambda b: Pruner(live).function(b) if _holds_dead(b, live) else b)


def _holds_dead(body: Region, live: set[Op | Value]) -> bool:
    return not live.issuperset(body.walk()) or not all(
        live.issuperset(op.regions[0].params[1:] if op.code in ops.LOOPS else op.results)
        for op in body.walk()
        if op.regions
    )


class _Liveness:
    """Marks from the roots. A write is live only once something live can read its site."""

    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.owners: dict[Op, Op | None] = {}
        self.live: set[Op | Value] = set()
        self.pending: list[Op | Value] = []
        self.writes: dict[Value, list[Op]] = defaultdict(list)
        self.sources: dict[Value, tuple[Op | Value, ...]] = {}

        # Python sees the exports' memory, and a derivative op copies its function's.
        public = {program.entry, *program.exports}
        calls = [op for body in program.functions.values() for op in body.calls]
        public |= {name for op in calls if op.code is not ops.CALL for name in ops.callees(op)}
        bodies = [program.functions[name] for name in public]
        requests = (op for op in calls if op.code in (ops.GRADIENT, ops.TANGENT))
        passed = [value for f in bodies for value in (*f.params, *f.yields)]
        self.visible = self.aliases.reachable([*passed, *(v for op in requests for v in op.args)])
        for body in program.functions.values():
            self.pending += body.yields
            self.scan(body)
        for site in self.visible:
            self.pending += self.writes.pop(site, ())
        self.mark()

    def scan(self, region: Region, owner: Op | None = None) -> None:
        self.owners.update(dict.fromkeys(region.ops, owner))
        effects = [op for op in region.ops if not op.code.elementwise]
        overwritten = self.overwritten_stores(effects)
        for op in effects:
            if op.may_raise:
                self.pending.append(op)
            elif op.code.declare or (op.code.effect is Effect.WRITE and op not in overwritten):
                for site in self.aliases.written(op):
                    self.writes[site].append(op)
            elif op.regions:
                self.sources.update(needs(op))
            for inner in op.regions:
                self.scan(inner, op)

    def overwritten_stores(self, code: Sequence[Op]) -> set[Op]:
        """Stores that a later one replaces before any read, or any error that would show them."""
        dead = set()
        coming: dict[Value, set[tuple[Value, ...]]] = {}
        for op in reversed(code):
            if op.code is ops.STORE:
                elements = coming.setdefault(op.args[0], set())
                if op.args[2:] in elements:
                    dead.add(op)
                elements.add(op.args[2:])
            elif op.code.effect is Effect.NESTED:
                coming.clear()
            elif coming and op.code.effect is not Effect.NONE:
                seen = self.aliases.read(op) if op.code.effect is Effect.READ else self.visible
                coming = {m: at for m, at in coming.items() if not self.aliases.sites(m) & seen}
        return dead

    def mark(self) -> None:
        pending, live, reads = self.pending, self.live, Effect.READ
        while pending:
            if (node := pending.pop()) in live:
                continue
            live.add(node)
            if isinstance(node, Value):
                pending += self.sources.get(node) or ([node.op] if node.op else ())
                continue
            if (owner := self.owners[node]) is not None:
                pending.append(owner)
            if (code := node.code) is ops.WHILE:
                pending += (node.args[0], node.regions[0].yields[0])
            else:
                pending += node.args[:2] if code is ops.FOR else node.args
            if code.effect is reads or code.declare:
                for site in self.aliases.read(node):
                    pending += self.writes.pop(site, ())
