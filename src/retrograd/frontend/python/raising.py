"""`raise` and `assert`, whose messages become format strings over run-time scalars."""

import ast
import inspect
from types import FunctionType
from typing import NoReturn

from retrograd.frontend.core.branches import choose
from retrograd.frontend.core.frame import Frame, PathEnds, escape
from retrograd.frontend.core.values import Compound, Number, Object, what
from retrograd.frontend.python.expressions import condition, evaluate
from retrograd.ir.nodes import FALSE, Value
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import TUPLE

_HINT = 'write it as raise SomeError("text") or raise SomeError(f"text {number}")'


def raise_statement(frame: Frame, node: ast.Raise) -> NoReturn:
    if node.exc is None:
        raise frame.refusal("a bare `raise` is not supported", _HINT)
    made = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc, [], [])
    named = evaluate(frame, made.func)
    cls = named.object if isinstance(named, Static) else None
    if not (isinstance(cls, type) and issubclass(cls, BaseException)) or issubclass(cls, Warning):
        raise frame.refusal(f"{what(named)} cannot be raised in compiled code", _HINT)
    if len(made.args) > 1 or made.keywords or not _takes_message(cls):
        raise frame.refusal("an exception must take just a message", _HINT)
    _fail(frame, cls, made.args[0] if made.args else None, cls.__name__)


def assert_statement(frame: Frame, node: ast.Assert) -> None:
    if __debug__:
        holds = condition(frame, node.test)
        choose(
            frame,
            holds,
            lambda: NONE,
            lambda: _fail(frame, AssertionError, node.msg, "assertion failed"),
        )


def _takes_message(cls: type[BaseException]) -> bool:
    if isinstance(cls.__init__, FunctionType):
        try:
            inspect.signature(cls.__init__).bind(None, "")
        except TypeError:
            return False
    return True


def _fail(
    frame: Frame, cls: type[BaseException], message: ast.expr | None, default: str
) -> NoReturn:
    shown: list[Value] = []
    template = default if message is None else _template(frame, message, shown)
    frame.b.check(FALSE, cls, template, *shown)
    raise PathEnds


def _template(frame: Frame, node: ast.expr, shown: list[Value]) -> str:
    match node:
        case ast.JoinedStr(pieces):
            return "".join(_template(frame, piece, shown) for piece in pieces)
        case ast.FormattedValue(value, conversion, spec):
            varying: list[Value] = []
            style = _template(frame, spec, varying) if spec else ""
            if varying:
                raise frame.refusal("a format must be constant", "write it as in {x:.3f}")
            return _placeholder(frame, evaluate(frame, value), shown, style, conversion == ord("r"))
    return _placeholder(frame, evaluate(frame, node), shown)


def _placeholder(
    frame: Frame, value: Object, shown: list[Value], style: str = "", quoted: bool = False
) -> str:
    try:
        match value:
            case Number():
                format(value.type.dtype.type().item(), style)
                shown.append(value.value)
                return f"{{{len(shown) - 1}{':' * bool(style)}{style}}}"
            case Static(known):
                return escape(format(repr(known) if quoted else known, style))
    except (TypeError, ValueError) as error:
        raise frame.refusal(str(error), "correct the format") from None
    if isinstance(value, Compound) and value.sort == TUPLE:
        items = [_placeholder(frame, item, shown, quoted=True) for item in value.items]
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    raise frame.refusal(f"a message cannot show {what(value)}", "show numbers, or tuples of them")
