"""Which arrays lie on the device.

Arguments and results do, and what a kernel touches or a pass has put there. Whatever serial code
touches along with one of those joins them. The rest, such as a time loop's tape of scalars, stays
on the host.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from retrograd.analysis.aliases import Aliases, Sites
from retrograd.analysis.flow import reach
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.ir.types import holds_numbers
from retrograd.schedule.blocks.obstacles import obstacle


class Residence:
    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self._touched: dict[Op, Sites] = {}  # by each op that could be in a kernel as a whole
        self._neighbours: dict[Value, set[Value]] = defaultdict(set)
        seeds = self._sites(v for v in (*program.main.params, *program.main.yields))
        allocs = (op for op in program.walk() if op.code is ops.ALLOC)
        seeds |= {op.result for op in allocs if op.attr.space == "device"}
        for body in program.functions.values():
            for op in self._units(body):
                self._touched[op] = self._sites(_memories(op))
                self._join(self._touched[op])
                if op.code is ops.KERNEL:
                    seeds |= self._touched.pop(op)
        self.device = frozenset(reach(seeds, self._neighbours))

    def can_move(self, op: Op) -> bool:
        """Whether a kernel could run it."""
        return op in self._touched and self._touched[op] <= self.device

    def must_move(self, op: Op) -> bool:
        return not self.device.isdisjoint(self._touched.get(op, ()))

    def _sites(self, values: Iterable[Value]) -> Sites:
        arrays = (value for value in values if holds_numbers(value.type))
        return frozenset(x for v in arrays for x in self.aliases.sites(v) if _may_be_numbers(x))

    def _join(self, sites: Sites) -> None:
        first = next(iter(sites), None)
        for site in sites:
            assert first is not None
            self._neighbours[first].add(site)
            self._neighbours[site].add(first)

    def _units(self, region: Region) -> Iterator[Op]:
        for op in region.ops:
            if op.code in (ops.FOREIGN, ops.PERFORM):
                for arg in op.args:
                    self._join(self._sites([arg]))
            elif op.code in ops.ACCESSES:
                if holds_numbers(op.args[0].type):
                    yield op
            elif op.code is ops.KERNEL or (op.regions and not obstacle(op, self.aliases)):
                yield op
            else:
                for inner in op.regions:
                    yield from self._units(inner)


def _may_be_numbers(site: Value) -> bool:
    """Fields of opaque tapes are told apart by index alone, so sites of other types turn up."""
    return holds_numbers(site.type) or site.op is None or site.op.code is not ops.ALLOC


def _memories(op: Op) -> Iterator[Value]:
    return (each.args[0] for each in Region((), (op,), ()).walk() if each.code in ops.ACCESSES)
