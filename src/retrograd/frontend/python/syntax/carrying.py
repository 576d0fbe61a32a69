"""What a loop carries from trip to trip. Its body is traced until their kinds stop widening.

total = 0                 first trace:   total is an int, and the body makes it a float64
for x in xs: total += x   second trace:  total is a float64, and stays one
"""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from retrograd.frontend.core.branches import (
    RAISED,
    RESULT,
    Flow,
    Way,
    attempt,
)
from retrograd.frontend.core.conversions import widen
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Number,
    Object,
    assemble,
    kind_of,
)
from retrograd.frontend.source.scopes import bound_names, own_nodes
from retrograd.ir import ops
from retrograd.ir.builder import Block
from retrograd.ir.nodes import TRUE, Value, const
from retrograd.ir.types import BOOL, I64
from retrograd.trees.kinds import Kind, ir_types

_MOST_TRACES = 64
JUMPS = {Way.BREAK: "<broke>", Way.RETURN: "<returned>", Way.RAISE: "<failed>"}
HIDDEN = (RESULT, RAISED, *JUMPS.values())


@dataclass(frozen=True, slots=True)
class Trace:
    """A loop body whose carried kinds have settled."""

    block: Block
    kinds: dict[str, Kind]
    last: Flow  # at the end of a trip
    initial: list[Value]
    next: list[Value]


def carried_names(frame: Frame, node: ast.For | ast.While | ast.With) -> list[str]:
    liveness = frame.scope.liveness
    live = liveness.between_trips[node] | liveness.after[node]
    head: ast.AST = (
        node.items[0]
        if isinstance(node, ast.With)
        else node.target
        if isinstance(node, ast.For)
        else node.test
    )
    assigned = set(bound_names([head, *node.body])) - frame.scope.cells
    names = sorted(name for name in assigned if liveness.holds(live, name))
    yields = any(isinstance(each, ast.Yield) for each in own_nodes(node.body))
    return names + frame.consumer.names if frame.consumer and yields else names


def _noting_jumps(flow: Flow) -> Flow:
    """Put the flags of jumps out of the loop among the variables, so that they are carried."""
    flags = {name: Number(flow.ways[way]) for way, name in JUMPS.items() if way in flow.ways}
    return Flow(flow.ways, {**flow.variables, **flags})


def settle(
    frame: Frame,
    node: ast.For | ast.While,
    names: list[str],
    runs: Value,
    trip: Callable[[Value], Flow],
) -> Trace:
    b, liveness, at = frame.b, frame.scope.liveness, frame.b.at
    before = {name: value for name, value in frame.variables.items() if name not in HIDDEN}
    wanted = (liveness.entering if runs is TRUE else liveness.between_trips)[node]
    first = {n: before[n] for n in names if n in before and liveness.holds(wanted, n)}
    kinds = {name: kind_of(value) for name, value in first.items()}
    key = (node, tuple(kinds.items()))
    kinds = frame.loop_kinds.get(key, kinds)
    for _ in range(_MOST_TRACES):
        block = b.block([I64, *(type for kind in kinds.values() for type in ir_types(kind))])
        params = iter(block.params[1:])
        carried = {name: assemble(kind, params) for name, kind in kinds.items()}
        frame.variables = before | {name: carried[name] for name in first}
        with b.inside(block):
            last = _noting_jumps(attempt(frame, partial(trip, block.params[0]), deeper=1))
        b.at = at
        wider = dict(kinds)
        for name in (*names, *HIDDEN):
            if last.ways and name in last.variables:
                kind = kind_of(last.variables[name])
                wider[name] = frame.join(wider.get(name, kind), kind)
        if wider == kinds:
            break
        kinds = wider
    else:
        raise frame.refusal("the types in this loop never settle", "keep each variable to one type")
    frame.loop_kinds[key] = kinds
    with b.inside(block):
        following = _widen_all(frame, last.variables if last.ways else {}, kinds)
    return Trace(block, kinds, last, _widen_all(frame, first, kinds), following)


def _widen_all(frame: Frame, variables: dict[str, Object], kinds: dict[str, Kind]) -> list[Value]:
    return [v for name, kind in kinds.items() for v in widen(frame, variables.get(name), kind)]


def after_trips(
    before: dict[str, Object], trace: Trace, results: Sequence[Value]
) -> dict[str, Object]:
    values = iter(results)
    kept = {name: value for name, value in before.items() if name not in HIDDEN}
    return kept | {name: assemble(kind, values) for name, kind in trace.kinds.items()}


def exits(frame: Frame, can_finish: bool) -> Flow:
    b = frame.b
    ways: dict[Way, Value] = {}
    finished: Value = const(can_finish, BOOL)
    for way, name in JUMPS.items():
        if isinstance(flag := frame.variables.pop(name, None), Number):
            ways[way] = flag.value
            finished = b.emit(ops.AND, finished, b.emit(ops.NOT, flag.value))
    return Flow({**ways, Way.ONWARD: finished}, frame.variables)
