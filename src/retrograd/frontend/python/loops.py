"""Loops. A body is traced again and again until the kinds of what it carries stop widening."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

from retrograd.frontend.core.branches import RESULT, Flow, Way, attempt, branch, leave, resume
from retrograd.frontend.core.conversions import as_index, widen
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, items_of
from retrograd.frontend.core.values import Compound, Maybe, Number, Object, assemble, kind_of
from retrograd.frontend.objects.ranges import Prange, is_range
from retrograd.frontend.source.scopes import bound_names
from retrograd.ir import ops
from retrograd.ir.builder import Block
from retrograd.ir.nodes import FALSE, TRUE, Const, Value, const
from retrograd.ir.types import BOOL, I64
from retrograd.trees.kinds import UNBOUND, Kind, ir_types

_MOST_TRACES = 64
_GO = "<go>"  # whether another trip follows
_JUMPS = {Way.BREAK: "<broke>", Way.RETURN: "<returned>"}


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
    b, items = frame.b, items_of(frame, iterable)
    if isinstance(items.count, Const) and (items.unroll or items.count.value <= 0):
        return _unrolled(frame, node, items, bind, body)
    parallel = iterable.sort if isinstance(iterable, Compound) else None

    def trip(number: Value) -> Flow:
        item = items.item(number)
        if isinstance(parallel, Prange):
            b.emit_all(ops.ITERATION, as_index(frame, item))
        earlier = {name: frame.variables[name] for name in private if name in frame.variables}
        frame.variables.update(dict.fromkeys(earlier, UNBOUND))
        bind(item)
        return _noting_jumps(_keeping(frame, body().landing(b, Way.CONTINUE), earlier))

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

    if any(way in trace.last.ways for way in _JUMPS):
        if isinstance(parallel, Prange):
            raise frame.refusal(
                f"a {parallel.role or 'prange'} loop cannot be left by `break` or `return`",
                "use range, or skip the remaining work with `continue`",
            )
        with b.inside(trace.block):
            more = b.emit(ops.LT, b.add(trace.block.params[0], 1), items.count)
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
        return _noting_jumps(resume(frame, body().landing(frame.b, Way.CONTINUE), test_again))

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


def _carried_names(frame: Frame, node: ast.For | ast.While) -> list[str]:
    liveness = frame.scope.liveness
    live = liveness.between_trips[node] | liveness.after[node]
    head = node.target if isinstance(node, ast.For) else node.test
    assigned = set(bound_names([head, *node.body])) - frame.scope.cells
    return sorted(name for name in assigned if liveness.holds(live, name))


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
    hidden = {RESULT, *_JUMPS.values()}
    before = {name: value for name, value in frame.variables.items() if name not in hidden}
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
            last = attempt(lambda: trip(block.params[0]))  # noqa: B023
        b.at = at
        wider = dict(kinds)
        for name in (*names, RESULT, *_JUMPS.values()):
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
    kept = {name: value for name, value in before.items() if name != RESULT}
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
