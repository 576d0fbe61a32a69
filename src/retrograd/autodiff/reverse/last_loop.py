"""Skips the first run of a replayed loop that ends the function.

    for i: loss += f(i); for i: f(i) again, reversed   ->   for i: loss += f(i), reversed

If the reverse sweep does not need the loop's sums, as when they are the loss itself, the replay
can compute them. Each trip then runs once, and is reversed while its tape is in the cache.
"""

from retrograd.autodiff.reverse.emit_forward import Reversal
from retrograd.ir.nodes import Effect, Op, Region, Value

# A check after the loop, such as that of `total / n`, guards only arithmetic, and so it can wait.
_HARMLESS = (Effect.NONE, Effect.REPORT)


def postponed_ops(reversal: Reversal, body: Region) -> list[Op]:
    """The final replayed loop, the users of its sums and the checks after it; or nothing."""
    plan = reversal.plan
    loop = next((op for op in reversed(body.ops) if op.code.effect not in _HARMLESS), None)
    if loop not in plan.replays or loop in plan.states or loop not in reversal.draft.unordered:
        return []
    replay = plan.replays[loop]
    if replay.private or any(op.code.effect is Effect.WRITE for op in replay.omitted):
        return []
    postponed = [loop]
    late: set[Value] = set(loop.results)
    for op in body.ops[body.ops.index(loop) + 1 :]:
        if op.may_raise or not late.isdisjoint(op.args):
            postponed.append(op)
            late.update(op.results)
    return postponed if late.isdisjoint(plan.kept) else []
