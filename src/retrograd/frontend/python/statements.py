"""Statements, and blocks of them."""

import ast
import importlib
import operator
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from retrograd.analysis.aliases import base
from retrograd.frontend.arrays.assignment import update_all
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
    NdArray,
    Object,
    class_of,
    has_sort,
    is_sequence,
    literal,
)
from retrograd.frontend.objects.closures import freeze, load_name, make_cells, storable, store_name
from retrograd.frontend.objects.iterators import Suspended, unpack
from retrograd.frontend.objects.unions import on_present, without_none
from retrograd.frontend.python.actions import InertSort, ManagerSort
from retrograd.frontend.python.arithmetic import OPERATORS, on_elements
from retrograd.frontend.python.attributes import call_special, get_attribute, set_attribute
from retrograd.frontend.python.calls import call, kept
from retrograd.frontend.python.comprehensions import (
    as_suspended,
    is_generator,
    is_lazy,
    iterated,
    list_of,
)
from retrograd.frontend.python.containers import changeable, delete_item, make_list
from retrograd.frontend.python.expressions import (
    condition,
    define,
    evaluate,
    evaluate_call,
    evaluate_lazily,
    evaluate_together,
    tested_for_none,
)
from retrograd.frontend.python.loops import for_loop, generator_loop, while_loop
from retrograd.frontend.python.numba_arithmetic import as_declared
from retrograd.frontend.python.operators import (
    method_name,
    operate,
    store_item,
    subscript,
    update_list,
)
from retrograd.frontend.python.raising import (
    assert_statement,
    passing_on,
    raise_statement,
    try_statement,
    with_cleanup,
)
from retrograd.ir.nodes import FALSE, TRUE
from retrograd.library.python import iteration
from retrograd.library.registry import overridden
from retrograd.trees.kinds import NONE, UNBOUND, Static
from retrograd.trees.sorts import SetSort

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
    bind, body = partial(_assign, frame, node.target), partial(_block, frame, node.body)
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
        flow = _at_each_yield(frame, node, generator, partial(_assign, frame, target), body)
        return passing_on(frame, flow)
    is_inert = has_sort(manager, InertSort)
    entered = NONE if is_inert else call(frame, get_attribute(frame, manager, "__enter__"), [])
    if item.optional_vars:
        _assign(frame, item.optional_vars, entered)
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
                _assign(frame, target, result)
        case ast.AnnAssign(target, _, value):
            if value:
                _assign(frame, target, evaluate(frame, value))
        case ast.AugAssign():
            _update(frame, node)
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
                _delete(frame, target)
        case ast.Import() | ast.ImportFrom():
            _import(frame, node)
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            pass
        case ast.ClassDef():
            raise frame.refusal("a class cannot be defined here", "define it outside the function")
        case _:
            raise frame.refusal("this statement is not supported", "write it in plainer terms")


def _delete(frame: Frame, target: ast.expr) -> None:
    if isinstance(target, ast.Name):
        store_name(frame, target.id, UNBOUND)
    elif isinstance(target, ast.Tuple | ast.List):
        for each in target.elts:
            _delete(frame, each)
    elif isinstance(target, ast.Subscript):
        container, key = evaluate(frame, target.value), evaluate(frame, target.slice)
        on_present(frame, lambda each: delete_item(frame, each, key), container)
    else:
        raise frame.refusal("only names and items can be deleted", "assign None instead")


def _assign(frame: Frame, target: ast.expr, value: Object) -> None:
    match target:
        case ast.Name(name):
            if not frame.in_library:
                value = kept(frame, value, frame.scope, name)
                if is_generator(value):  # it holds the values that its variables have now
                    storable(frame, value)
            store_name(frame, name, as_declared(frame, name, value))
        case ast.Attribute(owner, name):
            set_attribute(frame, evaluate(frame, owner), name, value)
        case ast.Subscript(container, key):
            store_item(frame, evaluate(frame, container), evaluate(frame, key), value)
        case ast.Starred(inner):
            _assign(frame, inner, value)
        case ast.Tuple(targets) | ast.List(targets):
            for each, item in zip(targets, _distribute(frame, targets, value), strict=True):
                _assign(frame, each, item)


def _distribute(frame: Frame, targets: list[ast.expr], value: Object) -> list[Object]:
    """One value for each target of an unpacking assignment."""
    star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is None:
        value = iterated(frame, value)
        known = list_of(frame, value) if is_lazy(value) else value
        return unpack(frame, known, len(targets))
    if not is_sequence(value := value if is_sequence(value) else list_of(frame, value)):
        counts = literal(star), literal(len(targets) - star - 1)
        before, rest, after = unpack(frame, call(frame, Static(iteration.parted), [value, *counts]))
        return [*unpack(frame, before, star), rest, *unpack(frame, after, len(targets) - star - 1)]
    items = value.items
    end = len(items) - (len(targets) - star - 1)
    if end < star:
        frame.fail(ValueError, f"not enough values to unpack, got {len(items)}")
    return [*items[:star], make_list(frame, items[star:end]), *items[end:]]


def _update(frame: Frame, node: ast.AugAssign) -> None:
    def in_place(old: Object, operand: Object) -> Object:
        if class_of(old) is list:
            return update_list(frame, node.op, old, computed(frame, operand))
        if has_sort(old, SetSort) and class_of(old) is set:
            old = changeable(frame, old)
        if isinstance(node.op, ast.BitOr) and issubclass(class_of(old), dict):
            if not call_special(frame, "__ior__", old, operand):
                call(frame, get_attribute(frame, old, "update"), [operand])
            return old
        if overridden(frame, ast.AugAssign, [old, Static(type(node.op)), operand]):
            return old
        if isinstance(old, NdArray):
            return _update_array(frame, node.op, old, operand)
        special = call_special(frame, f"__i{method_name(node.op)}__", old, operand)
        return special or computed(frame, operate(frame, node.op, old, operand))

    def updated(old: Object) -> Object:
        return on_present(frame, in_place, old, evaluate_lazily(frame, node.value))

    match node.target:
        case ast.Name(name):
            store_name(frame, name, as_declared(frame, name, updated(load_name(frame, name))))
        case ast.Attribute(source, name):
            owner = evaluate(frame, source)
            set_attribute(frame, owner, name, updated(get_attribute(frame, owner, name)))
        case ast.Subscript(source, index):
            container, key = evaluate(frame, source), evaluate(frame, index)
            old = computed(frame, subscript(frame, container, key))
            new = updated(old)
            is_in_place = new is old and isinstance(old, NdArray) and class_of(container) is list
            is_there = is_in_place and not _may_move_items(frame, container, node.value)
            if not (is_there or _is_view_of(container, old)):
                store_item(frame, container, key, new)


def _may_move_items(frame: Frame, items: Object, operand: ast.expr) -> bool:
    """As in `rows[-1] += rows.pop()`, after which the array must be stored back."""
    has_call = any(isinstance(each, ast.Call) for each in ast.walk(operand))
    return has_call and not is_sequence(items) and not frame.parallel


def _update_array(frame: Frame, op: ast.operator, target: NdArray, operand: Object) -> Object:
    if type(op) not in OPERATORS:
        return call(frame, Static(operator.imatmul), [target, operand])
    update_all(frame, target, partial(on_elements, frame, OPERATORS[type(op)]), operand)
    return target


def _is_view_of(container: Object, item: Object) -> bool:
    arrays = [each.value for each in (container, item) if isinstance(each, NdArray)]
    return len(arrays) == 2 and base(arrays[0]) is base(arrays[1])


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
