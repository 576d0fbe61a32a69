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
from retrograd.frontend.core.branches import RESULT, Flow, Way, attempt, branch, leave, resume
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import set_item
from retrograd.frontend.core.values import Compound, NdArray, Object, class_of, tuple_of
from retrograd.frontend.objects.closures import freeze, load_name, make_cells, store_name
from retrograd.frontend.objects.iterators import unpack
from retrograd.frontend.python.arithmetic import OPERATORS, on_elements
from retrograd.frontend.python.attributes import call_special, get_attribute, set_attribute
from retrograd.frontend.python.calls import call, refuse_iterator
from retrograd.frontend.python.comprehensions import all_items, is_generator
from retrograd.frontend.python.expressions import (
    condition,
    define,
    evaluate,
    evaluate_call,
    evaluate_lazily,
    evaluate_together,
    operate,
    subscript,
)
from retrograd.frontend.python.fancy_indexing import is_selection, scatter
from retrograd.frontend.python.loops import for_loop, while_loop
from retrograd.frontend.python.raising import assert_statement, raise_statement
from retrograd.ir.nodes import TRUE
from retrograd.library.registry import overridden
from retrograd.trees.kinds import NONE, UNBOUND, Static
from retrograd.trees.sorts import LIST

_DEEPEST_NESTING = 24  # beyond this, what follows an early exit is guarded by flags instead
_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.Try: ("`try`", "test for the problem with `if`, or catch the exception in the caller"),
    ast.With: ("`with`", "move the `with` around the call of the compiled function"),
    ast.Match: ("`match`", "use `if` and `elif`"),
    ast.ClassDef: ("a class definition", "define the class outside the function"),
}


def run_function(frame: Frame) -> Object | None:
    """Translate a function's body. The result is None if it never returns."""
    make_cells(frame)
    flow = resume(frame, _block(frame, frame.scope.body), lambda: _returning(NONE))
    return flow.variables[RESULT] if flow.ways else None


def _block(frame: Frame, body: Sequence[ast.stmt]) -> Flow:
    pending = deque(body)
    flow = attempt(lambda: _until_jump(frame, pending))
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
            if not pending:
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
        case ast.For(target, iterable, body):
            flow = for_loop(
                frame,
                node,
                evaluate(frame, iterable),
                lambda item: _assign(frame, target, item),
                lambda: _block(frame, body),
            )
            return _after_loop(frame, node, flow)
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
            refuse_iterator(frame, result)
            return _returning(freeze(frame, result, returning=True))
    return None


def _returning(result: Object) -> Flow:
    return Flow({Way.RETURN: TRUE}, {RESULT: result})


def _if(frame: Frame, node: ast.If, rest: deque[ast.stmt]) -> Flow:
    then, otherwise = node.body, node.orelse
    if len(frame.b.blocks) < _DEEPEST_NESTING and _always_jumps(then) != _always_jumps(otherwise):
        (then, otherwise) = (
            (then, [*otherwise, *rest]) if _always_jumps(then) else ([*then, *rest], otherwise)
        )
        rest.clear()

    def arm(body: list[ast.stmt]) -> Callable[[], Flow]:
        if body:
            return lambda: _block(frame, body)
        return lambda: leave(frame, Way.ONWARD, frame.scope.liveness.after[node])

    return branch(frame, condition(frame, node.test), arm(then), arm(otherwise))


def _always_jumps(body: Sequence[ast.stmt]) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, ast.Return | ast.Break | ast.Continue)


def _after_loop(frame: Frame, node: ast.For | ast.While, flow: Flow) -> Flow:
    if not node.orelse:
        flow = flow.landing(frame.b, Way.BREAK)
        live, holds = frame.scope.liveness.after[node], frame.scope.liveness.holds
        kept = {n: v for n, v in flow.variables.items() if n == RESULT or holds(live, n)}
        return Flow(flow.ways, kept)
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
            _store_item(frame, computed(frame, place[0]), computed(frame, place[1]), result)
        case ast.Assign(targets, value):
            result = evaluate(frame, value)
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
        case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
            for name in [target.id for target in targets if isinstance(target, ast.Name)]:
                store_name(frame, name, UNBOUND)
        case ast.Import() | ast.ImportFrom():
            _import(frame, node)
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            pass
        case _:
            name, hint = _UNSUPPORTED.get(type(node), ("this statement", "do it in the caller"))
            raise frame.refusal(f"{name} is not supported", hint)


def _assign(frame: Frame, target: ast.expr, value: Object) -> None:
    match target:
        case ast.Name(name):
            refuse_iterator(frame, value)
            store_name(frame, name, value)
        case ast.Attribute(owner, name):
            set_attribute(frame, evaluate(frame, owner), name, value)
        case ast.Subscript(container, key):
            _store_item(frame, evaluate(frame, container), evaluate(frame, key), value)
        case ast.Starred(inner):
            _assign(frame, inner, value)
        case ast.Tuple(targets) | ast.List(targets):
            for each, item in zip(targets, _distribute(frame, targets, value), strict=True):
                _assign(frame, each, item)


def _distribute(frame: Frame, targets: list[ast.expr], value: Object) -> list[Object]:
    """One value for each target of an unpacking assignment."""
    star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is None:
        known = tuple_of(all_items(frame, value)) if is_generator(value) else value
        return unpack(frame, known, len(targets))
    items = all_items(frame, value)
    end = len(items) - (len(targets) - star - 1)
    if end < star:
        frame.fail(ValueError, f"not enough values to unpack, got {len(items)}")
    return [*items[:star], Compound(LIST, tuple(items[star:end])), *items[end:]]


def _store_item(frame: Frame, container: Object, key: Object, value: Object) -> None:
    if isinstance(container, NdArray) and is_selection(container, key):
        scatter(frame, container, key, value)
    elif call_special(frame, "__setitem__", container, key, value) is None:
        set_item(frame, container, key, value)


def _update(frame: Frame, node: ast.AugAssign) -> None:
    def updated(old: Object) -> Object:
        operand = evaluate_lazily(frame, node.value)
        if class_of(old) is list:
            raise frame.refusal("a list cannot be changed", "use an array, such as np.zeros(n)")
        if overridden(frame, ast.AugAssign, [old, Static(type(node.op)), operand]):
            return old
        if isinstance(old, NdArray):
            return _update_array(frame, node.op, old, operand)
        method = OPERATORS[type(node.op)].method if type(node.op) in OPERATORS else "matmul"
        in_place = call_special(frame, f"__i{method}__", old, operand)
        return in_place or computed(frame, operate(frame, node.op, old, operand))

    match node.target:
        case ast.Name(name):
            store_name(frame, name, updated(load_name(frame, name)))
        case ast.Attribute(source, name):
            owner = evaluate(frame, source)
            set_attribute(frame, owner, name, updated(get_attribute(frame, owner, name)))
        case ast.Subscript(source, index):
            container, key = evaluate(frame, source), evaluate(frame, index)
            old = computed(frame, subscript(frame, container, key))
            new = updated(old)
            if not _is_view_of(container, old):
                _store_item(frame, container, key, new)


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
            raise frame.refusal(str(error), "check the module's name") from None

    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            source = module("." * node.level + (node.module or ""), alias.name)
            store_name(frame, alias.asname or alias.name, get_attribute(frame, source, alias.name))
        else:
            imported, top = module(alias.name), alias.name.partition(".")[0]
            store_name(frame, alias.asname or top, imported if alias.asname else module(top))
