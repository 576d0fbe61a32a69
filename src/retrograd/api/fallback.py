"""Chooses the tier for a derivative: the compiled one, unless the function does not compile."""

import os
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from retrograd.dispatch.budget import restoring
from retrograd.dispatch.call import Call
from retrograd.dispatch.dispatcher import Dispatcher
from retrograd.interpreted import runs
from retrograd.interpreted.call import InterpretedCall, order_of
from retrograd.interpreted.reach import reaches
from retrograd.interpreted.watched.nan_checks import checked
from retrograd.language.errors import (
    CompileError,
    InterpretedWarning,
    RaceError,
    Unsupported,
    located,
    warn,
)
from retrograd.language.transforms import Argnums, Differentiated, Wrapped

T = TypeVar("T")

# For each function, the calls that did not compile, so that each is tried once.
_refused: WeakKeyDictionary[Dispatcher, set[Hashable]] = WeakKeyDictionary()


def is_jit_disabled() -> bool:
    return os.environ.get("RETROGRAD_DISABLE_JIT", "0") not in ("", "0")


def may_fall_back(function: Any, dispatcher: Dispatcher) -> bool:
    while isinstance(function, Differentiated):
        function = function.function
    options = dispatcher.options
    return (
        options.fallback and options.device in (None, "cpu") and not isinstance(function, Wrapped)
    )


def derive(
    transform: str,
    function: Any,
    dispatcher: Dispatcher,
    args: Sequence[Any],
    keywords: dict[str, Any],
    argnums: Argnums | None,
    compiled: Callable[[Call], T],
    interpreted: Callable[[InterpretedCall], T],
) -> T:
    """What `compiled` makes of the call or, failing that, what `interpreted` does."""
    options, order = dispatcher.options, order_of(transform)

    def interpret(**how: Any) -> T:
        make: Any = partial(InterpretedCall, function, argnums=argnums, order=order, **how)
        if options.check_nans and runs.current.get() is None:
            return checked(make, args, keywords, options, interpreted, transform == "vjp")
        return interpreted(make(args, keywords, options=options))

    if is_jit_disabled() and options.device in (None, "cpu"):
        return interpret(compiles=False)
    if runs.current.get() and reaches(function, args, keywords):
        return interpret()
    prepare = partial(dispatcher.prepare, tuple(args), keywords)
    if not may_fall_back(function, dispatcher):
        return compiled(prepare())
    key: Hashable = (
        transform,
        str(argnums),
        *map(_rough_kind, (*args, *keywords.values())),
        *keywords,
    )
    if key in _refused.get(dispatcher, ()):
        return interpret()
    prepared = None
    try:
        prepared = prepare()
        if not prepared.specialisation.translation.may_refuse:
            return compiled(prepared)
        with restoring(prepared, (Unsupported,)):
            return compiled(prepared)
    except RaceError:
        raise
    except Unsupported as error:
        if prepared is None or prepared.journal.done:  # what it has printed cannot be undone
            raise
        cause: Exception = error.with_traceback(None)
        key = None  # other values of the same types may do
    except (CompileError, TypeError, OverflowError) as error:
        if prepared and not isinstance(error, CompileError):
            raise  # the function's own, and not about what its arguments are
        cause = error.with_traceback(None)
    return interpret(announce=partial(_announce, function, dispatcher, key, cause))


def _rough_kind(value: Any) -> Any:
    return type(value), str(getattr(value, "dtype", "")), str(getattr(value, "ndim", ""))


def _announce(function: Any, dispatcher: Dispatcher, key: Hashable, cause: Exception) -> None:
    if dispatcher not in _refused:
        name = getattr(function, "__name__", type(function).__name__)
        message = f"the derivative of `{name}` is interpreted, but for its hot calls and loops: "
        if isinstance(cause, CompileError):
            message = located(message + cause.message, *cause.positions, hint=cause.hint)
        else:
            message += str(cause)
        warn(InterpretedWarning(message))
    _refused.setdefault(dispatcher, set()).add(key)
