"""Finds the error that the lowest failing trip of a group would have raised.

    check(ok)   ->   if any(not ok): for k in range(first, first + 8): the checks of trip k

Lanes that run together meet their checks in another order than trips do. So when a check fails,
the group's trips run again one by one, with only what their checks depend on, until one raises.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.flow import needs
from retrograd.analysis.nesting import Nesting
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Effect, Op, Region, Value
from retrograd.ir.rewriter import Pruner
from retrograd.ir.types import I64
from retrograd.schedule.simd.variation import Variation


def is_budget(check: Op) -> bool:
    """Whether it is `check(bytes <= limit, bytes, limit)`, as a tape's meter makes."""
    test = check.args[0].op
    if check.code is not ops.CHECK or not issubclass(check.attr.exception, MemoryError):
        return False
    return test is not None and test.code is ops.LE and test.args == check.args[1:]


def raises(op: Op) -> bool:
    """Whether it is a check whose failure the program's author can see."""
    if op.code is ops.CHECK:
        return not issubclass(op.attr.exception, Warning) and not is_budget(op)
    return op.code is ops.CHECK_INDEX


def needs_rerun(variation: Variation, op: Op) -> bool:
    """Whether a check may fail in only some lanes.

    If all fail together, the lowest is among them.
    """
    return raises(op) and (op in variation.masked or variation.varies(*op.args))


@dataclass(frozen=True, slots=True)
class Rerun:
    function: Region  # of the first trip, the number of trips, and `inputs`
    inputs: Sequence[Value]


def plan_rerun(variation: Variation, aliases: Aliases) -> Rerun | None:
    """The rerun of a group.

    None if the checks depend on memory that the first run may have changed.
    """
    needed = _needed(variation)
    shared = (op.args[0] for op in needed if isinstance(op, Op) and op.code is ops.LOAD)
    written = aliases.written(variation.loop) - variation.own
    if any(aliases.sites(memory) & written for memory in shared):
        return None
    body = variation.body
    if not needed.isdisjoint(body.params[1:]):
        return None
    inputs = [value for value in body.free_values() if value in needed]
    b = Builder([I64, I64, *(value.type for value in inputs)], variation.loop.at)
    checker = Pruner(needed, b)
    checker.bind(inputs, b.params[2:])

    def trip(number: Value) -> None:
        checker.bind(body.params[:1], [b.add(number, b.params[0])])
        checker.visit_all(body)

    b.for_loop(b.params[1], (), trip, info=ops.LoopInfo(fallback=True))
    return Rerun(b.finish(()), inputs)


def _needed(variation: Variation) -> set[Op | Value]:
    """The checks, and all that decides whether they are reached and whether they pass."""
    nesting, sites = Nesting([variation.body]), variation.aliases.sites
    writes = [op for op in variation.inside if op.code.effect is Effect.WRITE]
    sources = dict(each for op in variation.inside for each in needs(op))
    needed: set[Op | Value] = set()
    pending: list[Op | Value] = [op for op in variation.inside if raises(op)]
    while pending:
        if (node := pending.pop()) in needed:
            continue
        needed.add(node)
        if isinstance(node, Value):
            pending += sources.get(node) or (
                [node.op] if node.op and node.op in nesting.home else []
            )
            continue
        if (owner := nesting.owner.get(nesting.home[node])) is not None:
            pending.append(owner)
        pending += node.args[:1] if node.regions else node.args
        if node.code is ops.WHILE:
            pending.append(node.regions[0].yields[0])
        elif node.code is ops.LOAD and variation.is_own(node.args[0]):
            pending += (op for op in writes if sites(op.args[0]) & sites(node.args[0]))
    return needed
