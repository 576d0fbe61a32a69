"""Loops. A body is traced again and again until the kinds of what it carries stop widening.

Note [Generators]. A loop over a generator is the generator's own code, with the loop's body at each
`yield`. Meanwhile the generator's frame carries the variables that the body assigns, under names
of their own. When the body jumps out of the loop, the generator returns. A `with` that a generator
manages is such a loop too, except that only an exception stops the generator.
"""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial

from retrograd.frontend.core.branches import (
    RAISED,
    RESULT,
    Flow,
    Way,
    attempt,
    branch,
    divert,
    leave,
    resume,
    speculating,
)
from retrograd.frontend.core.conversions import as_index, widen
from retrograd.frontend.core.frame import Consumer, Explicit, Frame
from retrograd.frontend.core.operations import Items, items_of
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Maybe,
    Number,
    Object,
    assemble,
    has_sort,
    kind_of,
)
from retrograd.frontend.objects.instances import slots
from retrograd.frontend.objects.ranges import Prange, is_range
from retrograd.frontend.source.scopes import OUTER, bound_names, own_nodes
from retrograd.ir import ops
from retrograd.ir.builder import Block
from retrograd.ir.nodes import FALSE, TRUE, Const, Value, const
from retrograd.ir.types import BOOL, I64
from retrograd.language.errors import CompileError
from retrograd.trees.kinds import UNBOUND, Conflicting, Kind, Static, alternatives, ir_types

_MOST_TRACES = 64
_GO = "<go>"  # whether another trip follows
_JUMPS = {Way.BREAK: "<broke>", Way.RETURN: "<returned>", Way.RAISE: "<failed>"}
_HIDDEN = (RESULT, RAISED, *_JUMPS.values())
_MOST_RETRIED = 32  # trips of a loop that is unrolled because its body needs a constant


@dataclass(frozen=True, slots=True)
class _Trace:
    """A loop body whose carried kinds have settled."""

    block: Block
    kinds: dict[str, Kind]
    last: Flow  # at the end of a trip
    initial: list[Value]
    next: list[Value]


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

    names = _carried_names(frame, node)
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
    trace = _settle(frame, node, names, runs, trip)

    is_resized = any(_may_resize(frame, trace.block, each) for each in items.growing)
    if is_resized or any(way in trace.last.ways for way in _JUMPS):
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

    frame.variables = _after(before, trace, results)
    if counter:
        last = items.item(b.sub(trips, 1))
        frame.variables = _assigned_if(frame, runs, frame.variables, counter, last)
    return _exits(frame, can_finish=True)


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
    names = [*_carried_names(frame, node), *_HIDDEN]
    fixed = {name: value for name, value in frame.variables.items() if name not in names}
    no_jumps: dict[str, Object] = dict.fromkeys(_JUMPS.values(), Number(FALSE))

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
        flags = {name: Number(flow.ways.get(way, FALSE)) for way, name in _JUMPS.items()}
        ways = {Way.ONWARD: onward, Way.RETURN: b.emit(ops.NOT, onward)}
        return Flow(ways, own | lent(flow.variables | flags))

    start = leave(frame, Way.ONWARD, liveness.between_trips[node]).variables
    generator.variables |= lent(start | no_jumps)
    generator.consumer = Consumer([OUTER + name for name in names], take)
    flow = run()
    if not flow.ways:
        return flow
    take_back(flow.variables)
    frame.variables |= {name: Number(FALSE) for way, name in _JUMPS.items() if way not in taken}
    if Way.RAISE in flow.ways:
        divert(frame.unit, b.emit(ops.NOT, flow.ways[Way.RAISE]), flow.variables[RAISED])
    return _exits(frame, can_finish=True)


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
    trace = _settle(frame, node, _carried_names(frame, node), tests[0], trip)
    passed = trace.last.variables.get(_GO, Number(FALSE))
    assert isinstance(passed, Number)
    with frame.b.inside(trace.block):
        go = frame.b.emit(ops.AND, trace.last.ways.get(Way.ONWARD, FALSE), passed.value)
    _, *results = _emit_while(frame, tests[0], go, trace)
    frame.variables = _after(before, trace, results)
    return _exits(frame, can_finish=any(each is not TRUE for each in tests))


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


def _carried_names(frame: Frame, node: ast.For | ast.While | ast.With) -> list[str]:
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
    flags = {name: Number(flow.ways[way]) for way, name in _JUMPS.items() if way in flow.ways}
    return Flow(flow.ways, {**flow.variables, **flags})


def _settle(
    frame: Frame,
    node: ast.For | ast.While,
    names: list[str],
    runs: Value,
    trip: Callable[[Value], Flow],
) -> _Trace:
    b, liveness, at = frame.b, frame.scope.liveness, frame.b.at
    before = {name: value for name, value in frame.variables.items() if name not in _HIDDEN}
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
        for name in (*names, *_HIDDEN):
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
    return _Trace(block, kinds, last, _widen_all(frame, first, kinds), following)


def _widen_all(frame: Frame, variables: dict[str, Object], kinds: dict[str, Kind]) -> list[Value]:
    return [v for name, kind in kinds.items() for v in widen(frame, variables.get(name), kind)]


def _emit_while(frame: Frame, start: Value, go: Value, trace: _Trace) -> tuple[Value, ...]:
    region = trace.block.close([go, *trace.next])
    return frame.b.emit_all(ops.WHILE, start, *trace.initial, regions=(region,))


def _after(before: dict[str, Object], trace: _Trace, results: Sequence[Value]) -> dict[str, Object]:
    values = iter(results)
    kept = {name: value for name, value in before.items() if name not in _HIDDEN}
    return kept | {name: assemble(kind, values) for name, kind in trace.kinds.items()}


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


def _exits(frame: Frame, can_finish: bool) -> Flow:
    b = frame.b
    ways: dict[Way, Value] = {}
    finished: Value = const(can_finish, BOOL)
    for way, name in _JUMPS.items():
        if isinstance(flag := frame.variables.pop(name, None), Number):
            ways[way] = flag.value
            finished = b.emit(ops.AND, finished, b.emit(ops.NOT, flag.value))
    return Flow({**ways, Way.ONWARD: finished}, frame.variables)
