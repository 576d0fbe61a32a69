"""The places in a block's uniform code where a barrier can stand, and which lie between two ops."""

from dataclasses import dataclass

from retrograd.analysis.blocks import is_threads, surely_runs
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region

Cut = frozenset[int]  # sites, by their number in source order; a barrier at any one will do

_TRIPS = 8  # what a loop is taken to multiply the cost of a barrier by


@dataclass(frozen=True, slots=True)
class BarrierSite:
    before: Op | Region  # a region stands for its end
    cost: int


class BarrierSites:
    """A step is a loop over threads or a uniform access. There is a site on each side of it."""

    def __init__(self, body: Region) -> None:
        self.body = body
        self.all: list[BarrierSite] = []
        self.home: dict[Op, Region] = {}
        self.owner: dict[Region, Op] = {}
        self.step_of: dict[Op, Op] = {}
        self.number: dict[Op | Region, int] = {}
        self._passed: dict[Region, list[int]] = {}  # by every run of the region
        self._scan(body, 1)

    def _scan(self, region: Region, cost: int) -> None:
        passed = self._passed[region] = []

        def add(before: Op | Region) -> None:
            passed.append(len(self.all))
            self.number[before] = len(self.all)
            self.all.append(BarrierSite(before, cost))

        for op in (op for op in region.ops if op.regions or op.code in ops.ACCESSES):
            add(op)
            self.home[op] = region
            if is_threads(op) or not op.regions:
                self.step_of |= dict.fromkeys(op.regions[0].walk() if op.regions else [op], op)
                continue
            for inner in op.regions:
                self.owner[inner] = op
                self._scan(inner, cost * _TRIPS if op.code in ops.LOOPS else cost)
                passed += self._passed[inner] if surely_runs(op) else ()
        add(region)

    def path(self, op: Op) -> list[Op]:
        """The uniform ops around it, outermost first, and then itself."""
        region = self.home[op]
        return [op] if region is self.body else [*self.path(self.owner[region]), op]

    def loops(self, op: Op) -> list[Op]:
        return [each for each in self.path(op)[:-1] if each.code in ops.LOOPS]

    def common_region(self, a: Op, b: Op) -> Region:
        homes = {self.home[op] for op in self.path(a)}
        return [self.home[op] for op in self.path(b) if self.home[op] in homes][-1]

    def last(self, op: Op) -> int:
        """The last site before its end."""
        return self.number[op if is_threads(op) or not op.regions else op.regions[-1]]

    def whole(self, region: Region) -> Cut:
        return frozenset(self._passed[region])

    def after(self, op: Op, region: Region) -> Cut:
        """The sites passed on every way from the end of `op` to the end of a region around it."""
        found: set[int] = set()
        for each in self._within(op, region):
            found.update(site for site in self._passed[self.home[each]] if site > self.last(each))
        return frozenset(found)

    def before(self, op: Op, region: Region) -> Cut:
        """The sites passed on every way from the start of a region around `op` to `op`."""
        return frozenset(
            site
            for each in self._within(op, region)
            for site in self._passed[self.home[each]]
            if site <= self.number[each]
        )

    def between(self, first: Op, second: Op) -> Cut:
        """The sites passed from one op to a later one, in one run of the region that holds both."""
        region = self.common_region(first, second)
        start, stop = self.last(first), self.number[second]
        leaving, entering = self.after(first, region), self.before(second, region)
        return frozenset(site for site in leaving | entering if start < site <= stop)

    def around(self, first: Op, second: Op, loop: Op) -> Cut:
        """The sites passed from one op to another in the next trip of a loop."""
        return self.after(first, loop.regions[0]) | self.before(second, loop.regions[0])

    def follows(self, first: Op, second: Op) -> bool:
        """Whether `second` can run after `first` with no loop around both starting a new trip."""
        region = self.common_region(first, second)
        one, other = self._within(first, region)[0], self._within(second, region)[0]
        return self.number[one] < self.number[other]

    def _within(self, op: Op, region: Region) -> list[Op]:
        path = self.path(op)
        return path[[self.home[each] for each in path].index(region) :]
