"""Calls of Python's own functions for their effect, such as `print`. See Note [Exactly once]."""

import io
import logging
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Compound, Number, Object, dict_of, kind_of, tuple_of
from retrograd.frontend.objects.exports import for_python
from retrograd.frontend.objects.leaves import exported_leaves
from retrograd.frontend.objects.strings import on_known_text
from retrograd.frontend.python.calls import Keywords
from retrograd.ir import ops
from retrograd.ir.nodes import Value, const
from retrograd.ir.ops.calls import READ_CLOCK
from retrograd.ir.types import F64, I64, Array
from retrograd.library.registry import emits
from retrograd.runtime.journal import CLOCKS, Action
from retrograd.trees.flatten import to_python
from retrograd.trees.kinds import NONE, Static, leaf_types
from retrograd.trees.sorts import Sort

_USER_WARNING = Static(UserWarning)


def perform(
    frame: Frame, function: Callable[..., object], args: Sequence[Object], keywords: Keywords
) -> None:
    """At run time, call `function` on copies of these values."""
    b, values = frame.b, for_python(frame, tuple_of([tuple_of(args), dict_of(keywords)]))
    kind, operands = kind_of(values), list[Value]()
    for leaf in exported_leaves(frame, values, "an argument", []):
        operands += [*b.shape(leaf), b.copy(leaf)] if isinstance(leaf.type, Array) else [leaf]

    def act(leaves: list[Any]) -> None:
        given, named = to_python(kind, iter(leaves))
        function(*given, **named)

    frame.session.actions.append(Action(act, tuple(leaf_types(kind))))
    b.emit_all(ops.PERFORM, *operands, attr=len(frame.session.actions) - 1)


def _acting(
    function: Callable[..., object], frame: Frame, /, *args: Object, **keywords: Object
) -> Object:
    perform(frame, function, args, keywords)
    return NONE


_LEVELS = "debug", "info", "warning", "error", "critical", "log"
_function: Any
for _function in (
    print,
    time.sleep,
    io.TextIOWrapper.write,
    io.TextIOWrapper.flush,
    *(getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS),
):
    emits(_function)(partial(_acting, _function))


@emits(logging.getLogger)
def _logger(frame: Frame, name: Object = NONE) -> Object:
    return on_known_text(logging.getLogger, frame, name)


@emits(warnings.warn)
def _warn(
    frame: Frame, message: Object, category: Object = _USER_WARNING, stacklevel: Object = NONE
) -> Object:
    at, names = frame.b.at, frame.function.__globals__

    def warn(message: Any, category: Any) -> None:
        registry = names.setdefault("__warningregistry__", {})
        module = names.get("__name__")
        warnings.warn_explicit(message, category or UserWarning, at.file, at.line, module, registry)

    return _acting(warn, frame, message, category)


@dataclass(frozen=True)
class ReadingSort(Sort):
    """A time from a clock, its one item. It can be subtracted, scaled, shown and returned.

    Nothing else may depend on it, since code that is run again would read another time.
    """

    is_data = True

    def build(self, items: list[Any]) -> Any:
        return items[0]

    def describe(self, count: int) -> str:
        return "reading of a clock"


READING = ReadingSort()


def _read_clock(number: int, frame: Frame) -> Object:
    b = frame.b
    cell = b.alloc(I64, [1], zeroed=True)
    b.emit_all(ops.PERFORM, cell, const(number), attr=READ_CLOCK)
    return Compound(READING, (Number(b.emit(ops.DIV, b.coerce(b.load(cell, [0]), F64), 1e9)),))


for _number, _name in enumerate(CLOCKS):
    emits(getattr(time, _name))(partial(_read_clock, _number))


@dataclass(frozen=True)
class InertSort(Sort):
    """A context manager that makes no difference to compiled code."""

    def describe(self, count: int) -> str:
        return "context manager"


def error_state(frame: Frame, modes: Keywords) -> Object:
    """`np.errstate`. Compiled code neither warns of float errors nor raises them."""
    if not {*modes.values()} <= {Static("ignore"), Static("warn"), NONE}:
        raise frame.refusal("float errors can only be ignored", "test the result with np.isfinite")
    return Compound(InertSort(), ())
