"""`raise`, `assert` and `try`. See Note [Exceptions]."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, NoReturn, TypeAlias

from retrograd.frontend.core.branches import (
    RAISED,
    RESULT,
    Flow,
    Way,
    attempt,
    branch,
    choose,
    divert,
    is_caught,
    resume,
)
from retrograd.frontend.core.frame import Catching, Explicit, Frame, PathEnds
from retrograd.frontend.core.operations import truth
from retrograd.frontend.core.values import (
    Compound,
    Object,
    class_of,
    deferred,
    has_sort,
    is_sequence,
    literal,
    what,
)
from retrograd.frontend.objects.closures import store_name
from retrograd.frontend.objects.strings import as_template
from retrograd.frontend.objects.unions import distribute
from retrograd.frontend.python.actions import perform
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.syntax.expressions import condition, evaluate
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Region, Value
from retrograd.language.errors import Unsupported
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import DeferredSort

Body: TypeAlias = Callable[[Sequence[ast.stmt]], Flow]


def raise_statement(frame: Frame, node: ast.Raise) -> NoReturn:
    if node.exc is not None:
        throw(frame, evaluate(frame, node.exc))
    if not frame.handling:
        raise frame.refusal("a bare `raise` needs an `except` around it", "name the exception")
    throw(frame, frame.handling[-1])


def assert_statement(frame: Frame, node: ast.Assert) -> None:
    def fail() -> NoReturn:
        message = evaluate(frame, node.msg) if node.msg else Static("assertion failed")
        throw(frame, deferred(AssertionError, AssertionError, [message]))

    if __debug__:
        choose(frame, condition(frame, node.test), lambda: NONE, fail)


def throw(frame: Frame, exception: Object) -> NoReturn:
    distribute(frame, partial(_throw, frame), exception)
    raise PathEnds


def _throw(frame: Frame, exception: Object) -> NoReturn:
    if isinstance(exception, Static) and isinstance(exception.object, type):
        exception = call(frame, exception, [])
    if not has_sort(exception, DeferredSort) or not issubclass(
        cls := class_of(exception), BaseException
    ):
        raise frame.refusal(f"{what(exception)} cannot be raised", 'write raise SomeError("text")')
    catching = () if cls is Unsupported else frame.unit.caught()
    if issubclass(cls, catching) or Explicit in catching:
        divert(frame.unit, FALSE, exception)
    shown: list[Value] = []
    if (template := _template(cls, exception, shown)) is None:
        perform(frame, _raise, [exception], {})
        # A run that performs nothing must end here too.
        template, shown = cls.__name__, []
        cls = RuntimeError if issubclass(cls, Warning) else cls
    frame.b.check(FALSE, cls, template, *shown)
    raise PathEnds


def _template(cls: type[BaseException], exception: Compound, shown: list[Value]) -> str | None:
    """The message with which a check can raise it, if it needs no more than that."""
    args, keywords = (part.children or () for part in exception.items)
    if keywords or len(args) > 1 or issubclass(cls, Warning):
        return None
    if not args:
        return None if _has_own_arguments(cls) else cls.__name__
    return as_template(args[0], shown) if class_of(args[0]) is str else None


def _has_own_arguments(cls: type[BaseException]) -> bool:
    return isinstance(cls.__init__, FunctionType)


def _raise(exception: BaseException) -> NoReturn:
    raise exception


def try_statement(frame: Frame, node: ast.Try, run: Body) -> Flow:
    if node.finalbody:
        return with_cleanup(frame, node, lambda: run(node.body), lambda _: run(node.finalbody))
    caught = [_classes(frame, handler) for handler in node.handlers]
    own = tuple(cls for classes in caught for cls in classes)
    flow = _catching(frame, own, lambda: run(node.body))
    frame.variables = flow.variables

    def completed() -> Flow:
        rest = flow.without(Way.RAISE)
        return resume(frame, rest, lambda: run(node.orelse)) if node.orelse else rest

    def handle(position: int, exception: Object) -> Flow:
        if position == len(caught):
            throw(frame, exception)
        handler = node.handlers[position]

        def matched() -> Flow:
            if handler.name:
                store_name(frame, handler.name, exception)
            frame.handling += (exception,)
            try:
                return run(handler.body)
            finally:
                frame.handling = frame.handling[:-1]

        matches = distribute(
            frame, lambda e: literal(issubclass(class_of(e), caught[position])), exception
        )
        return branch(
            frame, truth(frame, matches), matched, lambda: handle(position + 1, exception)
        )

    if Way.RAISE not in flow.ways:
        return completed()
    return branch(frame, flow.ways[Way.RAISE], lambda: handle(0, flow.variables[RAISED]), completed)


def with_cleanup(
    frame: Frame, node: ast.stmt, body: Callable[[], Flow], cleanup: Callable[[Object], Flow]
) -> Flow:
    """Run `cleanup` however `body` ends. It takes the exception on its way out, or None."""
    flow = attempt(frame, body, catching=(*frame.unit.caught(), Explicit))
    if not flow.ways:
        return flow
    frame.variables = dict(flow.variables)

    def finish(exception: Object) -> Flow:
        def go_on() -> Flow:
            if exception != NONE:
                throw(frame, exception)
            result = {name: value for name, value in flow.variables.items() if name == RESULT}
            return Flow(flow.without(Way.RAISE).ways, {**frame.variables, **result})

        return resume(frame, cleanup(exception), go_on)

    raised = flow.ways.get(Way.RAISE, FALSE)
    return branch(frame, raised, lambda: finish(flow.variables[RAISED]), lambda: finish(NONE))


def passing_on(frame: Frame, flow: Flow) -> Flow:
    """Raise again what was caught only so that something could be cleaned up."""
    if Way.RAISE not in flow.ways:
        return flow
    frame.variables, exception = flow.variables, flow.variables[RAISED]
    rest = flow.without(Way.RAISE)
    return branch(frame, flow.ways[Way.RAISE], lambda: throw(frame, exception), lambda: rest)


def _classes(frame: Frame, handler: ast.ExceptHandler) -> Catching:
    named = evaluate(frame, handler.type) if handler.type else Static(BaseException)
    found: list[Any] = [
        getattr(each, "object", None) for each in (named.items if is_sequence(named) else [named])
    ]
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in found):
        raise frame.refusal(f"{what(named)} cannot be caught", "name a class of exceptions")
    return tuple(found)


def _catching(frame: Frame, classes: Catching, body: Callable[[], Flow]) -> Flow:
    """Run the body of a `try`, and make sure that nothing which it catches can get past."""
    block = frame.b.blocks[-1]
    start = len(block.ops)
    flow = attempt(frame, body, catching=tuple(dict.fromkeys((*frame.unit.caught(), *classes))))
    code = Region((), tuple(block.ops[start:]), ())
    for op in (op for region in (code, *frame.functions.executed_by(code)) for op in region.walk()):
        failure = op.attr.exception if op.code is ops.CHECK else IndexError
        if op.code in (ops.CHECK, ops.CHECK_INDEX) and is_caught(failure, classes):
            raise frame.refusal(
                f"the {failure.__name__} that line {op.at.line} may raise cannot be caught",
                "test for the problem with `if`, or catch a narrower class",
            )
    return flow
