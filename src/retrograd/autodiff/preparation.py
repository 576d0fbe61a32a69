"""Rewrites the accumulations that are not linear as loads and stores, which have rules.

accumulate(a, x, i; mul)   ->   store(a, load(a, i) * x, i)
"""

from collections.abc import Sequence

from retrograd.analysis.activity import Activity
from retrograd.analysis.dependence.loops import Dependence
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Value
from retrograd.ir.rewriter import Rewriter


def prepare(
    program: Program, wrt: Sequence[int], outputs: Sequence[int]
) -> tuple[Program, Activity]:
    activity = Activity(program, wrt, outputs)
    nonlinear = {
        op
        for op in program.walk()
        if op.code is ops.ACCUMULATE and op.attr.operator != "add" and activity.is_active_access(op)
    }
    if not nonlinear:
        return program, activity
    program = program.map(lambda body: _Expander(nonlinear, activity).function(body))
    return program, Activity(program, wrt, outputs)


class _Expander(Rewriter):
    def __init__(self, nonlinear: set[Op], activity: Activity) -> None:
        super().__init__()
        self.nonlinear = nonlinear
        self.aliases = activity.aliases
        self.sites = {site for op in nonlinear for site in self.aliases.sites(op.args[0])}
        self.dependence = Dependence(self.aliases.program, self.aliases)

    def needs_order(self, loop: Op) -> bool:
        """Whether two trips may update one element with a product, min or max."""
        shared = self.aliases.reachable(loop.regions[0].free_values())
        touched = self.aliases.written(loop) & shared & self.sites
        return bool(touched) and not self.dependence.trips_are_independent(loop)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.nonlinear:
            memory, term, *indices = self.each(op.args)
            self.b.store(
                memory, self.b.combine(op.attr, self.b.load(memory, indices), term), indices
            )
            return ()
        if ops.is_threaded(op) and self.needs_order(op):
            reason = "the derivative of a product, min or max needs its order"
            return self.restate(op, FALSE, reason=reason)
        return self.copy(op)
