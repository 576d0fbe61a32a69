"""Perfect nests: loops whose trips can share one grid."""

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Region


def nested_loop(outer: Op, aliases: Aliases) -> Op | None:
    """The `for` that ends the body, if a thread for each of its trips could repeat all the rest.

    It has the same count each time, and carries just what the outer loop does.
    """
    body = outer.regions[0]
    *before, inner = body.ops or [outer]
    if inner is outer or inner.code is not ops.FOR or not is_outside(inner.args[0], outer):
        return None
    if ops.static_extent(inner.args[0]) is not None:
        return None
    if set(zip(inner.args[2:], inner.results, strict=True)) != set(
        zip(body.params[1:], body.yields, strict=True)
    ) or len(inner.results) != len(outer.results):
        return None

    def can_repeat(op: Op) -> bool:
        if op.code is ops.LOAD:
            return not aliases.changes(inner, op.args[0])
        return op.code is ops.IF or op.code.effect in (Effect.NONE, Effect.REPORT)

    return inner if all(map(can_repeat, Region((), tuple(before), ()).walk())) else None
