"""Calls of Python's own functions for their effect, such as `print`. See Note [Exactly once]."""

import ast
import contextlib
import gc
import io
import json
import logging
import pprint
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    Number,
    Object,
    deferred,
    dict_of,
    entries_of,
    kind_of,
    tuple_of,
)
from retrograd.frontend.objects.exports import for_python
from retrograd.frontend.objects.iterators import Suspended
from retrograd.frontend.objects.leaves import exported_leaves
from retrograd.frontend.objects.strings import on_known_text, on_text
from retrograd.frontend.python.calls import Keywords, call, is_assertion, is_manager_class
from retrograd.frontend.source.scopes import own_nodes
from retrograd.ir import ops
from retrograd.ir.nodes import Value, const
from retrograd.ir.ops.calls import READ_CLOCK
from retrograd.ir.types import F64, I64, Array
from retrograd.library.python import standard
from retrograd.library.registry import emits, emitter
from retrograd.runtime.journal import CLOCKS, Action
from retrograd.trees.flatten import to_python
from retrograd.trees.kinds import NONE, Static, leaf_types
from retrograd.trees.sorts import PARTIAL, Sort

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


def acting(
    function: Callable[..., object], frame: Frame, /, *args: Object, **keywords: Object
) -> Object:
    perform(frame, function, args, keywords)
    return NONE


_LEVELS = "debug", "info", "warning", "error", "critical", "log"
_function: Any
for _function in (
    print,
    time.sleep,
    warnings.simplefilter,
    warnings.filterwarnings,
    pprint.pprint,
    logging.basicConfig,
    *(getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS),
):
    emits(_function)(partial(acting, _function))


for _function in (json.dumps, pprint.pformat):
    emits(_function)(partial(on_text, _function))


@emits(gc.collect)
def _collect(frame: Frame) -> Object:
    """Compiled code leaves no garbage, so this runs only if its count is shown."""
    return deferred(int, gc.collect, ())


@emits(is_assertion)
def _assert(frame: Frame, function: Static, /, *args: Object, **keywords: Object) -> Object:
    return acting(function.object, frame, *args, **keywords)


def _on_stream(name: str, frame: Frame, stream: Static, /, *args: Object) -> Object:
    return acting(getattr(stream.object, name), frame, *args)


for _name in ("write", "flush"):  # of any text stream, such as a notebook's
    emits(vars(io.TextIOWrapper)[_name])(partial(_on_stream, _name))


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

    return acting(warn, frame, message, category)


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


INERT = Compound(InertSort(), ())


def error_state(frame: Frame, modes: Keywords) -> Object:
    """`np.errstate`. Compiled code neither warns of float errors nor raises them."""
    harmless = Static("ignore"), Static("warn"), NONE
    if not all(mode in harmless or _is_earlier_mode(mode) for mode in modes.values()):
        raise frame.refusal("float errors can only be ignored", "test the result with np.isfinite")
    return INERT


def _is_earlier_mode(mode: Object) -> bool:
    return getattr(getattr(mode, "sort", None), "function", None) is _earlier_mode


def _earlier_mode(saved: threading.local, name: str) -> Any:
    return saved.modes[name]


def set_error_state(frame: Frame, /, **modes: Object) -> Object:
    """`np.seterr`. It matters only to the Python that runs later."""
    error_state(frame, modes)
    saved = threading.local()
    perform(frame, lambda **given: setattr(saved, "modes", np.seterr(**given)), (), modes)
    earlier = {name: [Static(saved), Static(name)] for name in np.geterr()}
    return dict_of({name: deferred(str, _earlier_mode, args) for name, args in earlier.items()})


@emits(contextlib.nullcontext)
def _do_nothing(frame: Frame) -> Object:
    return INERT


@dataclass(frozen=True)
class ManagerSort(Sort):
    """What `contextlib.contextmanager` makes of its one item, a call of a generator function."""

    def describe(self, count: int) -> str:
        return "context manager"


@emits(is_manager_class)
def _manage(frame: Frame, function: Object, args: Compound, keywords: Object) -> Object:
    generator = call(frame, function, [*args.items], entries_of(keywords) or {})
    if not (isinstance(generator, Compound) and isinstance(generator.sort, Suspended)):
        raise frame.refusal("a context manager needs a generator", "give the function a `yield`")
    for node in ast.walk(generator.sort.closure.scope.node):
        guarded = node.body if isinstance(node, ast.Try) and node.handlers else []
        if any(isinstance(each, ast.Yield) for each in own_nodes(guarded)):
            message = "a context manager cannot catch what its `with` raises"
            raise frame.refusal(message, "use `try` and `except` in place of the `with`")
    return Compound(ManagerSort(), (generator,))


@emits(warnings.catch_warnings)
def _catch_warnings(frame: Frame) -> Object:
    stack = threading.local()

    def enter() -> None:
        vars(stack).setdefault("open", []).append(manager := warnings.catch_warnings())
        manager.__enter__()

    steps = enter, lambda: stack.open.pop().__exit__(None, None, None)
    actions = [Compound(PARTIAL, (Static(_act), tuple_of([Static(s)]), dict_of({}))) for s in steps]
    return Compound(ManagerSort(), (call(frame, Static(standard.between), [*actions]),))


@emitter
def _act(frame: Frame, function: Static) -> Object:
    return acting(function.object, frame)
