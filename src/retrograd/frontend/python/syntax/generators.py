"""Loops over generators, and the `with` that a generator manages.

Note [Generators]. A loop over a generator is the generator's own code, with the loop's body at each
`yield`. Meanwhile the generator's frame carries the variables that the body assigns, under names
of their own. When the body jumps out of the loop, the generator returns. A `with` that a generator
manages is such a loop too, except that only an exception stops the generator.
"""

import ast
from collections.abc import Callable

from retrograd.frontend.core.branches import (
    RAISED,
    Flow,
    Way,
    attempt,
    divert,
    leave,
)
from retrograd.frontend.core.frame import Consumer, Explicit, Frame
from retrograd.frontend.core.values import (
    Number,
    Object,
)
from retrograd.frontend.python.syntax.carrying import HIDDEN, JUMPS, carried_names, exits
from retrograd.frontend.source.scopes import OUTER
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE


def generator_loop(
    frame: Frame,
    node: ast.For | ast.With,
    generator: Frame,
    run: Callable[[], Flow],
    bind: Callable[[Object], None],
    body: Callable[[], Flow],
) -> Flow:
    """As `for_loop`. `run` translates the generator's body. See Note [Generators]."""
    b, liveness, is_with = frame.b, frame.scope.liveness, isinstance(node, ast.With)
    names = [*carried_names(frame, node), *HIDDEN]
    fixed = {name: value for name, value in frame.variables.items() if name not in names}
    no_jumps: dict[str, Object] = dict.fromkeys(JUMPS.values(), Number(FALSE))

    taken: set[Way] = set()
    catching = (*frame.unit.caught(), Explicit) if is_with else frame.unit.caught()

    def lent(variables: dict[str, Object]) -> dict[str, Object]:
        return {OUTER + name: variables[name] for name in names if name in variables}

    def take_back(variables: dict[str, Object]) -> None:
        held = {name: variables[OUTER + name] for name in names if OUTER + name in variables}
        frame.variables = fixed | held

    def take(inner: Frame, item: Object) -> Flow:
        take_back(inner.variables)

        def trip() -> Flow:
            bind(item)
            return body() if is_with else body().landing(b, Way.CONTINUE)

        # What the generator catches around its `yield` is not caught for the loop's body.
        flow = attempt(frame, trip, catching=catching if frame.unit.caught() else ())
        if not flow.ways:
            return flow
        taken.update(flow.ways)
        onward, own = flow.ways.get(Way.ONWARD, FALSE), inner.variables
        if is_with:
            if Way.CONTINUE in flow.ways:
                raise frame.refusal("`continue` cannot leave this `with`", "use `if` and `else`")
            onward = b.emit(ops.NOT, flow.ways.get(Way.RAISE, FALSE))
        own = {name: value for name, value in own.items() if not name.startswith(OUTER)}
        flags = {name: Number(flow.ways.get(way, FALSE)) for way, name in JUMPS.items()}
        ways = {Way.ONWARD: onward, Way.RETURN: b.emit(ops.NOT, onward)}
        return Flow(ways, own | lent(flow.variables | flags))

    start = leave(frame, Way.ONWARD, liveness.between_trips[node]).variables
    generator.variables |= lent(start | no_jumps)
    generator.consumer = Consumer([OUTER + name for name in names], take)
    flow = run()
    if not flow.ways:
        return flow
    take_back(flow.variables)
    frame.variables |= {name: Number(FALSE) for way, name in JUMPS.items() if way not in taken}
    if Way.RAISE in flow.ways:
        divert(frame.unit, b.emit(ops.NOT, flow.ways[Way.RAISE]), flow.variables[RAISED])
    return exits(frame, can_finish=True)
