"""Whether the zeros of a block's new array can ever be read."""

import math
from itertools import product
from typing import TypeAlias

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.blocks import constant, is_threads, surely_runs
from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.analysis.integers.symbols import Symbol, leaves_of
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region

MOST_CASES = 2**14  # of one access, that are tried one by one

Elements: TypeAlias = set[tuple[int, ...]]
_ANY = None, False  # what `_reached` gives where it knows nothing


def is_written_first(alloc: Op, home: Region, facts: FunctionFacts, aliases: Aliases) -> bool:
    """Whether no element is read in `home` before it is stored. The extents must be constants."""
    array, size = alloc.result, math.prod(map(constant, alloc.args))

    def is_safe(region: Region, written: Elements) -> bool:
        for op in region.ops:
            if len(written) == size:
                break
            if op.regions and not is_threads(op):
                known = (written if surely_runs(op) else set(written) for _ in op.regions)
                if not all(map(is_safe, op.regions, known)):
                    return False
                continue
            inside = op.regions[0].walk() if op.regions else [op]
            uses = [
                u for u in inside if u.code in ops.ACCESSES and array in aliases.sites(u.args[0])
            ]
            for use in sorted(uses, key=lambda use: use.code is ops.STORE):
                elements, surely = _reached(use, region, facts) if use.args[0] is array else _ANY
                if use.code is ops.STORE:
                    written |= elements if elements and surely else set()
                elif elements is None or not elements <= written:
                    return False
        return True

    return is_safe(home, set())


def _reached(access: Op, within: Region, facts: FunctionFacts) -> tuple[Elements | None, bool]:
    """The elements that it may touch, if constants tell, and whether `within` touches them all."""
    conditions: list[Symbol] = []
    counts: dict[str, int] = {}
    surely = True
    for guard in facts.dominators.regions_at(access):
        if guard.region is within:
            break
        if guard.op.code is ops.IF:
            conditions += facts.conditions(guard)
        elif guard.op.code is ops.FOR and isinstance(guard.op.args[0], Const):
            (trip,) = facts.symbol(guard.op.regions[0].params[0]).leaves
            counts[str(trip.name)] = constant(guard.op.args[0])
        else:
            surely = False

    def is_known(*symbols: Symbol) -> bool:
        return all(leaf.name in counts for leaf in leaves_of(symbols))

    indices, tests = list(map(facts.symbol, ops.indices(access))), [*filter(is_known, conditions)]
    if not is_known(*indices) or math.prod(counts.values()) > MOST_CASES:
        return _ANY
    cases = (dict(zip(counts, each, strict=True)) for each in product(*map(range, counts.values())))
    elements = {
        tuple(index.expanded.evaluate(case) for index in indices)
        for case in cases
        if all(test.expanded.evaluate(case) for test in tests)
    }
    return elements, surely and len(tests) == len(conditions)
