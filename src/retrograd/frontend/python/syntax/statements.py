"""Statements, and blocks of them."""

import ast
import importlib
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.branches import (
    RAISED,
    RESULT,
    Flow,
    Way,
    attempt,
    branch,
    leave,
    resume,
)
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import truth
from retrograd.frontend.core.values import (
    Compound,
    Object,
    has_sort,
)
from retrograd.frontend.objects.closures import freeze, make_cells, store_name
from retrograd.frontend.objects.iterators import Suspended
from retrograd.frontend.objects.unions import without_none
from retrograd.frontend.python.actions import InertSort, ManagerSort
from retrograd.frontend.python.attributes import get_attribute
from retrograd.frontend.python.calls import call, kept
from retrograd.frontend.python.operators import (
    store_item,
)
from retrograd.frontend.python.syntax.assignments import assign, delete, update
from retrograd.frontend.python.syntax.comprehensions import (
    as_suspended,
    is_generator,
    iterated,
)
from retrograd.frontend.python.syntax.expressions import (
    condition,
    define,
    evaluate,
    evaluate_call,
    evaluate_lazily,
    evaluate_together,
    tested_for_none,
)
from retrograd.frontend.python.syntax.generators import generator_loop
from retrograd.frontend.python.syntax.loops import for_loop, while_loop
from retrograd.frontend.python.syntax.raising import (
    assert_statement,
    passing_on,
    raise_statement,
    try_statement,
    with_cleanup,
)
from retrograd.ir.nodes import FALSE, TRUE
from retrograd.trees.kinds import NONE, Static

_DEEPEST_NESTING = 24  # beyond this, what follows an early exit is guarded by flags instead


def run_function(frame: Frame) -> Flow:
    """Translate a function's body, which ends by returning or raising."""
    make_cells(frame)
    return resume(frame, _block(frame, frame.scope.body), lambda: _returning(frame, NONE))


def _block(frame: Frame, body: Sequence[ast.stmt]) -> Flow:
    pending = deque(body)
    flow = attempt(frame, lambda: _until_jump(frame, pending))
    while pending and Way.ONWARD in flow.ways:
        flow = resume(frame, flow, lambda: _until_jump(frame, pending))
    return flow


def _until_jump(frame: Frame, pending: deque[ast.stmt]) -> Flow:
    """Take statements from `pending`, up to the first that may not go onward."""
    while True:
        node = pending.popleft()
        frame.move_to(node)
        flow = _control(frame, node, pending)
        if flow is None:
            _simple(frame, node)
            if not pending or frame.unit.attempts[-1].detours:
                return leave(frame, Way.ONWARD, frame.scope.liveness.after[node])
        elif pending and list(flow.ways) == [Way.ONWARD]:
            frame.variables = flow.variables
        else:
            return flow


def _control(frame: Frame, node: ast.stmt, rest: deque[ast.stmt]) -> Flow | None:
    """Run a statement that directs control. None if it is of another sort."""
    match node:
        case ast.If():
            return _if(frame, node, rest)
        case ast.For():
            return _after_loop(frame, node, _for(frame, node, evaluate(frame, node.iter)))
        case ast.Try():
            return try_statement(frame, node, partial(_block, frame))
        case ast.With([item], body):
            return _with(frame, node, item, partial(_block, frame, body))
        case ast.Expr(ast.Yield(value)):
            assert frame.consumer is not None
            given: Flow = frame.consumer.take(frame, evaluate(frame, value) if value else NONE)
            return given
        case ast.While(test, body):
            flow = while_loop(
                frame, node, lambda: condition(frame, test), lambda: _block(frame, body)
            )
            return _after_loop(frame, node, flow)
        case ast.Break() | ast.Continue():
            way = Way.BREAK if isinstance(node, ast.Break) else Way.CONTINUE
            return leave(frame, way, frame.scope.liveness.after[node])
        case ast.Return(value):
            fusing = frame.fusing_depth == len(frame.b.blocks)
            result = (evaluate_lazily if fusing else evaluate)(frame, value) if value else NONE
            return _returning(frame, freeze(frame, result, returning=True))
    return None


def _returning(frame: Frame, result: Object) -> Flow:
    wanted = leave(frame, Way.RETURN, 0).variables if frame.scope.outlives_return else {}
    return Flow({Way.RETURN: TRUE}, {**wanted, RESULT: result})


def _for(frame: Frame, node: ast.For, iterable: Object) -> Flow:
    bind, body = partial(assign, frame, node.target), partial(_block, frame, node.body)
    iterable = iterated(frame, iterable)
    if is_generator(iterable):
        iterable = as_suspended(iterable)
    if has_sort(iterable, Suspended):
        return _at_each_yield(frame, node, iterable, bind, body)
    return for_loop(frame, node, iterable, bind, body)


def _at_each_yield(
    frame: Frame,
    node: ast.For | ast.With,
    called: Compound,
    bind: Callable[[Object], None],
    body: Callable[[], Flow],
) -> Flow:
    sort = called.sort
    assert isinstance(sort, Suspended)
    generator, at = frame.functions.frame_for(frame, sort.closure, [*called.items]), frame.b.at
    generator.in_library = sort.in_library
    flow = generator_loop(frame, node, generator, partial(run_function, generator), bind, body)
    frame.b.at = at
    return flow


def _with(frame: Frame, node: ast.With, item: ast.withitem, body: Callable[[], Flow]) -> Flow:
    manager = evaluate(frame, item.context_expr)
    if has_sort(manager, ManagerSort):
        target = item.optional_vars or ast.Constant(None)
        (generator,) = manager.items
        assert isinstance(generator, Compound)
        flow = _at_each_yield(frame, node, generator, partial(assign, frame, target), body)
        return passing_on(frame, flow)
    is_inert = has_sort(manager, InertSort)
    entered = NONE if is_inert else call(frame, get_attribute(frame, manager, "__enter__"), [])
    if item.optional_vars:
        assign(frame, item.optional_vars, entered)
    if is_inert:
        return body()

    def leave_manager(exception: Object) -> Flow:
        cls = NONE if exception == NONE else call(frame, Static(type), [exception])
        swallows = call(frame, get_attribute(frame, manager, "__exit__"), [cls, exception, NONE])
        if truth(frame, swallows) is not FALSE:
            raise frame.refusal("`__exit__` may swallow an exception", "use `try` and `except`")
        return Flow({Way.ONWARD: TRUE}, frame.variables)

    return with_cleanup(frame, node, body, leave_manager)


def _if(frame: Frame, node: ast.If, rest: deque[ast.stmt]) -> Flow:
    then, otherwise = node.body, node.orelse
    if len(frame.b.blocks) < _DEEPEST_NESTING and _always_jumps(then) != _always_jumps(otherwise):
        (then, otherwise) = (
            (then, [*otherwise, *rest]) if _always_jumps(then) else ([*then, *rest], otherwise)
        )
        rest.clear()

    def arm(body: list[ast.stmt], holds: bool) -> Flow:
        present = tested_for_none(node.test, holds)
        if isinstance(present, ast.Name) and present.id in frame.variables:
            narrowed = without_none(frame, frame.variables[present.id])
            frame.variables = {**frame.variables, present.id: narrowed}
        if body:
            return _block(frame, body)
        return leave(frame, Way.ONWARD, frame.scope.liveness.after[node])

    return branch(
        frame, condition(frame, node.test), partial(arm, then, True), partial(arm, otherwise, False)
    )


def _always_jumps(body: Sequence[ast.stmt]) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, ast.Return | ast.Break | ast.Continue)


def _after_loop(frame: Frame, node: ast.For | ast.While, flow: Flow) -> Flow:
    if not node.orelse:
        flow = flow.landing(frame.b, Way.BREAK)
        live, holds = frame.scope.liveness.after[node], frame.scope.liveness.holds
        names = [name for name in flow.variables if name in (RESULT, RAISED) or holds(live, name)]
        return Flow(flow.ways, {name: flow.variables[name] for name in names})
    # A `break` in the `else` leaves an outer loop, so this loop's own must land apart from it.
    frame.variables = flow.variables
    if Way.ONWARD not in flow.ways:
        return flow.landing(frame.b, Way.BREAK)
    return branch(
        frame,
        flow.ways[Way.ONWARD],
        lambda: _block(frame, node.orelse),
        lambda: flow.without(Way.ONWARD).landing(frame.b, Way.BREAK),
    )


def _simple(frame: Frame, node: ast.stmt) -> None:
    match node:
        case ast.Assign([ast.Subscript(container, key)], value):
            result, *place = evaluate_together(frame, value, container, key)
            store_item(frame, computed(frame, place[0]), computed(frame, place[1]), result)
        case ast.Assign(targets, value):
            result = evaluate(frame, value)
            if len(targets) > 1:
                result = kept(frame, result, frame.scope, "")
            for target in targets:
                assign(frame, target, result)
        case ast.AnnAssign(target, _, value):
            if value:
                assign(frame, target, evaluate(frame, value))
        case ast.AugAssign():
            update(frame, node)
        case ast.Expr(ast.Call() as called):
            computed(frame, evaluate_call(frame, called))
        case ast.Expr(value):
            evaluate(frame, value)
        case ast.FunctionDef():
            decorators = [evaluate(frame, decorator) for decorator in node.decorator_list]
            function = define(frame, node)
            for decorator in reversed(decorators):
                function = call(frame, decorator, [function])
            store_name(frame, node.name, function)
        case ast.Assert():
            assert_statement(frame, node)
        case ast.Raise():
            raise_statement(frame, node)
        case ast.Delete(targets):
            for target in targets:
                delete(frame, target)
        case ast.Import() | ast.ImportFrom():
            _import(frame, node)
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            pass
        case ast.ClassDef():
            raise frame.refusal("a class cannot be defined here", "define it outside the function")
        case _:
            raise frame.refusal("this statement is not supported", "write it in plainer terms")


def _import(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    def module(name: str, *wanted: str) -> Static:
        try:
            found = importlib.import_module(name, frame.function.__globals__.get("__package__"))
            if not all(hasattr(found, each) for each in wanted):
                __import__(found.__name__, fromlist=wanted)  # which loads submodules
            return Static(found)
        except ImportError as error:
            raise frame.mistake(type(error), str(error), "check the module's name") from None

    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            source = module("." * node.level + (node.module or ""), alias.name)
            store_name(frame, alias.asname or alias.name, get_attribute(frame, source, alias.name))
        else:
            imported, top = module(alias.name), alias.name.partition(".")[0]
            store_name(frame, alias.asname or top, imported if alias.asname else module(top))
