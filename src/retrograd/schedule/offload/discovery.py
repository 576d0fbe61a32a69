"""Finds the serial loops whose trips are independent, or share elements only by accumulating.

    for i in range(n): y[bin[i]] += x[i]   ->   for i in prange(n): y[bin[i]] += x[i]

Before a derivative, this lets their reverse replay each trip in place of taping it. After one, it
finds the loops that the derivative has added.
"""

from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.loops import Dependence
from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, Const, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.races.carried import may_reorder, merge_operators
from retrograd.races.messages import ROUNDED_IN_ORDER
from retrograd.schedule.blocks.obstacles import obstacle
from retrograd.schedule.offload.nests import nested_loop

PROVED = "its iterations are proved independent, or only accumulate"


def thread_outer_loops(program: Program) -> Program:
    return _thread(program, looks_inside=False)


def thread_independent_loops(program: Program) -> Program:
    """Thread the loops that allow it, even inside a parallel loop, which can take its place if it
    has few trips.
    """
    return _thread(program, looks_inside=True)


def stay_serial(program: Program, aliases: Aliases) -> set[Op]:
    """The loops that one thread would run, outside any parallel loop."""
    finder = _Finder(Dependence(program, aliases), looks_inside=False)
    for body in program.functions.values():
        finder.search(body)
    return {loop for loop, reason in finder.reasons.items() if reason != PROVED}


def _thread(program: Program, looks_inside: bool) -> Program:
    finder = _Finder(Dependence(program, Aliases(program)), looks_inside)
    for body in program.functions.values():
        finder.search(body)
    return program.map(lambda body: _Marker(finder).function(body))


class _Finder:
    def __init__(self, dependence: Dependence, looks_inside: bool) -> None:
        self.looks_inside = looks_inside
        self.dependence, self.aliases = dependence, dependence.aliases
        self.reasons: dict[Op, str] = {}  # for each serial loop that was examined
        self.spanning: set[Op] = set()

    def search(self, region: Region) -> None:
        for op in region.ops:
            if op.code is ops.KERNEL or (op.code is ops.FOR and op.attr.role):
                continue
            if op.code is ops.FOR and not obstacle(op, self.aliases) and self.is_parallel(op):
                innermost = self.extend(op)
                if self.looks_inside:
                    self.search(innermost.regions[0])
            else:
                for inner in op.regions:
                    self.search(inner)

    def is_parallel(self, loop: Op) -> bool:
        if ops.is_threaded(loop):
            return True
        count, inner = loop.args[0], nested_loop(loop, self.aliases)
        if inner is None:
            is_short = isinstance(count, Const) and count.value < ops.WARP
            if is_short or any(map(ops.is_threaded, loop.regions[0].walk())):
                return False
        return self.examine(loop)

    def extend(self, outer: Op) -> Op:
        """Take in the loops that can share its grid. Gives the innermost."""
        inner = nested_loop(outer, self.aliases)
        if inner is None or inner.attr.role:
            return outer
        if not ops.is_threaded(inner):
            if self.sums_into_one_element(inner):
                self.reasons[inner] = "one thread sums it in a register"
                return outer
            if not self.examine(inner):
                return outer
        self.spanning.add(outer)
        return self.extend(inner)

    def sums_into_one_element(self, loop: Op) -> bool:
        """Whether all trips add to one element.

        One thread does that in a register, where many would need atomics.
        """
        depth = loop.regions[0].params[0].depth
        places = (
            (op.args[0], *ops.indices(op))
            for op in loop.regions[0].walk()
            if op.code is ops.ACCUMULATE
        )
        return any(max(value.depth for value in place) == depth - 1 for place in places)

    def examine(self, loop: Op) -> bool:
        if loop.attr.prange or loop in self.reasons:  # it is known why it is serial
            return False
        if isinstance(operators := merge_operators(loop), str):
            reason = operators
        elif not self.dependence.trips_commute(loop):
            reason = "its iterations are not proved independent"
        elif not all(map(may_reorder, self.dependence.colliding(loop))):
            reason = ROUNDED_IN_ORDER
        else:
            reason = PROVED
        self.reasons[loop] = reason
        return reason == PROVED


class _Marker(Rewriter):
    def __init__(self, finder: _Finder) -> None:
        super().__init__()
        self.reasons, self.spanning = finder.reasons, finder.spanning

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.reasons and op not in self.spanning:
            return self.copy(op)
        reason = self.reasons.get(op, op.attr.reason)
        threaded = TRUE if reason == PROVED else self[op.args[1]]
        return self.restate(op, threaded, reason=reason, spans_inner=op in self.spanning)
