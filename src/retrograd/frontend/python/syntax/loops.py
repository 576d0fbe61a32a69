"""`for` and `while`, as loops of the IR or unrolled."""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial

from retrograd.frontend.core.branches import (
    Flow,
    Way,
    attempt,
    branch,
    leave,
    resume,
    speculating,
)
from retrograd.frontend.core.conversions import as_index
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, items_of
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Maybe,
    Number,
    Object,
    has_sort,
    kind_of,
)
from retrograd.frontend.objects.instances import slots
from retrograd.frontend.objects.ranges import Prange, is_range
from retrograd.frontend.python.syntax.carrying import (
    JUMPS,
    Trace,
    after_trips,
    carried_names,
    exits,
    settle,
)
from retrograd.frontend.source.scopes import bound_names
from retrograd.ir import ops
from retrograd.ir.builder import Block
from retrograd.ir.nodes import FALSE, TRUE, Const, Value, const
from retrograd.ir.types import BOOL
from retrograd.language.errors import CompileError
from retrograd.trees.kinds import UNBOUND, Conflicting, Static, alternatives

_GO = "<go>"  # whether another trip follows
_MOST_RETRIED = 32  # trips of a loop that is unrolled because its body needs a constant


def for_loop(
    frame: Frame,
    node: ast.For,
    iterable: Object,
    bind: Callable[[Object], None],
    body: Callable[[], Flow],
) -> Flow:
    """Run a `for` up to its `else`. The flow still tells `break` from running out."""
    items = items_of(frame, iterable)
    flow = _loop_over(frame, node, iterable, items, bind, body)
    items.finish()
    return flow


def _loop_over(
    frame: Frame,
    node: ast.For,
    iterable: Object,
    items: Items,
    bind: Callable[[Object], None],
    body: Callable[[], Flow],
) -> Flow:
    rolled = partial(_rolled, frame, node, iterable, items, bind, body)
    if not isinstance(count := items.count, Const):
        return rolled()
    if not items.unroll and count.value > 0:
        if (count.value > _MOST_RETRIED and not items.differ) or has_sort(iterable, Prange):
            return rolled()
        with suppress(CompileError), speculating(frame):
            flow = rolled()
            if not any(map(_has_no_kind, flow.variables.values())):
                return flow
            raise frame.refusal("the types in this loop never settle", "")
    return _unrolled(frame, node, items, bind, body)


def _has_no_kind(value: Object) -> bool:
    """Whether it is a tuple or an array that has grown with each trip, say."""
    options = alternatives(kind_of(value))
    return isinstance(value, Conflicting) or sum(not isinstance(k, Static) for k in options) > 2


def _rolled(
    frame: Frame,
    node: ast.For,
    iterable: Object,
    items: Items,
    bind: Callable[[Object], None],
    body: Callable[[], Flow],
) -> Flow:
    b, parallel = frame.b, iterable.sort if isinstance(iterable, Compound) else None

    def trip(number: Value) -> Flow:
        item = items.item(number)
        if isinstance(parallel, Prange):
            b.emit_all(ops.ITERATION, as_index(frame, item))
        earlier = {name: frame.variables[name] for name in private if name in frame.variables}
        frame.variables.update(dict.fromkeys(earlier, UNBOUND))
        bind(item)
        flow = _in_parallel(frame, body) if isinstance(parallel, Prange) else body()
        return _keeping(frame, flow.landing(b, Way.CONTINUE), earlier)

    names = carried_names(frame, node)
    # A counter that the body leaves alone is known afterwards without being carried.
    counter = node.target.id if isinstance(node.target, ast.Name) and is_range(iterable) else ""
    per_thread = isinstance(parallel, Prange) and parallel.role == "threads"
    if counter not in names or counter in bound_names(node.body) or per_thread:
        counter = ""
    names = [name for name in names if name != counter]
    before = frame.variables
    # What is not surely assigned before a parallel loop is a temporary of each iteration, even if
    # only an inner loop or a branch assigns it.
    unsure = [n for n in names if before.get(n) is UNBOUND or isinstance(before.get(n), Maybe)]
    private = unsure if isinstance(parallel, Prange) else []
    runs = b.emit(ops.LT, 0, items.count)
    trace = settle(frame, node, names, runs, trip)

    is_resized = any(_may_resize(frame, trace.block, each) for each in items.growing)
    if is_resized or any(way in trace.last.ways for way in JUMPS):
        if isinstance(parallel, Prange):
            raise frame.refusal(
                f"a {parallel.role or 'prange'} loop cannot be left by `break` or `return`",
                "use range, or skip the remaining work with `continue`",
            )
        with b.inside(trace.block):
            count = items_of(frame, iterable).count if is_resized else items.count
            more = b.emit(ops.LT, b.add(trace.block.params[0], 1), count)
            go = b.emit(ops.AND, trace.last.ways.get(Way.ONWARD, FALSE), more)
        trips, *results = _emit_while(frame, runs, go, trace)
    else:
        info = ops.LoopInfo()
        if isinstance(parallel, Prange):
            info = ops.LoopInfo(prange=True, **asdict(parallel))
        operands = (items.count, const(info.prange, BOOL), *trace.initial)
        region = trace.block.close(trace.next)
        trips, results = (
            items.count,
            [*b.emit_all(ops.FOR, *operands, attr=info, regions=(region,))],
        )

    frame.variables = after_trips(before, trace, results)
    if counter:
        last = items.item(b.sub(trips, 1))
        frame.variables = _assigned_if(frame, runs, frame.variables, counter, last)
    return exits(frame, can_finish=True)


def _in_parallel(frame: Frame, body: Callable[[], Flow]) -> Flow:
    """No exception jumps out of it, and its integer sums may be reductions."""
    outer, frame.parallel = frame.parallel, True
    try:
        return attempt(frame, body, catching=())
    finally:
        frame.parallel = outer


def _may_resize(frame: Frame, block: Block, container: Instance) -> bool:
    code, (slot,) = block.close(), slots(container.kind, "_size") or (-1,)
    record = container.value
    return any(
        op.code is ops.STORE
        and op.args[0].type == record.type
        and op.args[2] is const(slot)
        and not (_is_new(op.args[0]) and _is_new(record) and op.args[0] is not record)
        for region in (code, *frame.functions.executed_by(code))
        for op in region.walk()
    )


def _is_new(record: Value) -> bool:
    return record.op is not None and record.op.code is ops.ALLOC


def while_loop(
    frame: Frame, node: ast.While, test: Callable[[], Value], body: Callable[[], Flow]
) -> Flow:
    """Run a `while` up to its `else`. The flow still tells `break` from a false test."""
    between = frame.scope.liveness.between_trips[node]
    tests = [test()]
    if tests[0] is FALSE:
        return leave(frame, Way.ONWARD, between)

    def test_again() -> Flow:
        tests.append(test())
        flow = leave(frame, Way.ONWARD, between)
        return Flow(flow.ways, {**flow.variables, _GO: Number(tests[-1])})

    def trip(number: Value) -> Flow:
        return resume(frame, body().landing(frame.b, Way.CONTINUE), test_again)

    before = frame.variables
    trace = settle(frame, node, carried_names(frame, node), tests[0], trip)
    passed = trace.last.variables.get(_GO, Number(FALSE))
    assert isinstance(passed, Number)
    with frame.b.inside(trace.block):
        go = frame.b.emit(ops.AND, trace.last.ways.get(Way.ONWARD, FALSE), passed.value)
    _, *results = _emit_while(frame, tests[0], go, trace)
    frame.variables = after_trips(before, trace, results)
    return exits(frame, can_finish=any(each is not TRUE for each in tests))


def _unrolled(
    frame: Frame,
    node: ast.For,
    items: Items,
    bind: Callable[[Object], None],
    body: Callable[[], Flow],
) -> Flow:
    assert isinstance(items.count, Const)
    flow = leave(frame, Way.ONWARD, frame.scope.liveness.between_trips[node])

    def trip(position: int) -> Flow:
        frame.loop_kinds = {}  # they may not hold for an item of another kind
        bind(items.item(const(position)))
        return body().landing(frame.b, Way.CONTINUE)

    with frame.session.limits.unrolling(items.count.value):
        for position in range(items.count.value):
            flow = resume(frame, flow, partial(trip, position))
    return flow


def _emit_while(frame: Frame, start: Value, go: Value, trace: Trace) -> tuple[Value, ...]:
    region = trace.block.close([go, *trace.next])
    return frame.b.emit_all(ops.WHILE, start, *trace.initial, regions=(region,))


def _keeping(frame: Frame, flow: Flow, earlier: dict[str, Object]) -> Flow:
    """Give each variable that a trip has not assigned its `earlier` value again."""
    variables = dict(flow.variables)
    for name in sorted(earlier.keys() & variables):
        value, variables[name] = variables[name], earlier[name]
        if isinstance(value, Maybe):
            variables = _assigned_if(frame, value.assigned, variables, name, value.content)
        elif value is not UNBOUND:
            variables[name] = value
    return Flow(flow.ways, variables)


def _assigned_if(
    frame: Frame, condition: Value, variables: dict[str, Object], name: str, value: Object
) -> dict[str, Object]:
    changed = Flow({Way.ONWARD: TRUE}, {**variables, name: value})
    unchanged = Flow({Way.ONWARD: TRUE}, variables)
    return branch(frame, condition, lambda: changed, lambda: unchanged).variables
