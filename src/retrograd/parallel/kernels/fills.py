"""Whether the zeros of a block's new array can ever be read."""

import math
from itertools import product

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.facts import FunctionFacts
from retrograd.analysis.symbols import Source, leaves_of
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region
from retrograd.parallel.kernels.structure import constant, is_threads, surely_runs

MOST_CASES = 2**14  # of one store, that are tried one by one

Elements = set[tuple[int, ...]]


def is_written_first(alloc: Op, home: Region, facts: FunctionFacts, aliases: Aliases) -> bool:
    """Whether every element is stored before any is read. The extents must be constants."""
    size = math.prod(map(constant, alloc.args))

    def reads(op: Op) -> bool:
        inside = (op, *(each for region in op.regions for each in region.walk()))
        uses = (each for each in inside if each.code in (ops.LOAD, ops.ACCUMULATE))
        return any(alloc.result in aliases.sites(each.args[0]) for each in uses)

    def is_safe(region: Region, written: Elements) -> bool:
        for op in region.ops:
            if len(written) == size:
                break
            if op.regions and not is_threads(op):
                for inner in op.regions:
                    if not is_safe(inner, written if surely_runs(op) else set(written)):
                        return False
            elif reads(op):
                return False
            else:
                for store in op.regions[0].walk() if op.regions else [op]:
                    if store.code is ops.STORE and store.args[0] is alloc.result:
                        written |= _surely_stored(store, region, facts)
        return True

    return is_safe(home, set())


def _surely_stored(store: Op, within: Region, facts: FunctionFacts) -> Elements:
    """The elements that a store reaches whenever `within` runs, as far as constants tell."""
    conditions, counts = [], {}
    for guard in facts.outline.regions_at(store):
        if guard.region is within:
            break
        if guard.op.code is ops.IF:
            conditions += facts.conditions(guard)
        elif guard.op.code is ops.FOR and isinstance(guard.op.args[0], Const):
            (trip,) = facts.symbol(guard.op.regions[0].params[0]).leaves
            counts[str(trip.name)] = constant(guard.op.args[0])
        else:
            return set()
    indices = list(map(facts.symbol, ops.indices(store)))
    leaves = leaves_of((*indices, *conditions))
    known = all(leaf.source is Source.TRIP and leaf.name in counts for leaf in leaves)
    if not known or math.prod(counts.values()) > MOST_CASES:
        return set()
    cases = (dict(zip(counts, each, strict=True)) for each in product(*map(range, counts.values())))
    return {
        tuple(index.expr.evaluate(case) for index in indices)
        for case in cases
        if all(condition.expr.evaluate(case) for condition in conditions)
    }
