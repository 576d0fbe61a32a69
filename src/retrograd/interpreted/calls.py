"""What a call does under a derivative.

The user's own functions are entered. Any other just runs, unless a differentiated value reaches it.
Then it takes its rule; or its Python source is entered; or it is compiled, if the compiler knows
it. Native code is left to try, since a differentiated value refuses to turn into a plain one.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import partial
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
)
from typing import Any

import numpy as np

from retrograd.frontend.source.definitions import is_handwritten
from retrograd.interpreted import readback, registry
from retrograd.interpreted.adoption import bare, is_subclassed, lift
from retrograd.interpreted.compiled import library_call
from retrograd.interpreted.conversions import callers, holds_active, is_foreign
from retrograd.interpreted.entering import entered
from retrograd.interpreted.graph import ACTIVE
from retrograd.interpreted.reach import ATOMS, reaches, stripped
from retrograd.interpreted.records import is_records
from retrograd.interpreted.registry import replacements
from retrograd.interpreted.runs import OWN_FOLDER, current, is_library, refusal, running
from retrograd.interpreted.subclasses import has_subclassed, with_classes
from retrograd.language.errors import CompileError
from retrograd.language.transforms import python_function

# How to call an instance of a class, or of one derived from it. Each takes it, then the arguments.
by_class: dict[type, Callable[..., Any]] = {}

_COMPILERS_LIBRARY = os.path.join(OWN_FOLDER, "library", "")
_DISPATCHER = type(np.sum)
_STORING = frozenset({"append", "appendleft", "get", "items", "values", "keys", "pop", "insert"})
# They show values, so they get plain ones.
_PLOTS = frozenset({"matplotlib", "mpl_toolkits", "seaborn"})
_DISPLAYS = _PLOTS | {"logging", "warnings", "tqdm", "pprint"}
_POOLS = frozenset({"threading", "concurrent", "multiprocessing"})
_HANDED_ON = frozenset({"sum", "prod", "mean", "std", "var", "min", "max", "amin", "amax", "clip"})
_HANDED_ON |= {"cumsum", "cumprod", "round", "transpose", "argmin", "argmax"}
# These handle any object, so their errors are the user's own. Their arguments are not searched,
# which for a push on a long list would take far longer than the call.
_GENERIC = frozenset({"builtins", "itertools", "_operator", "_functools", "_heapq", "_bisect"})
_GENERIC |= {"collections", "_collections"}
_BUFFERS = memoryview, bytes, bytearray


def callee(function: Any) -> Any:
    """The function to call in place of this one, as `math.sin` -> its rule."""
    if (found := replacements.get(id(function))) is not None:
        return found
    cls = type(function)
    if cls is FunctionType:
        if (run := current.get()) and (known := run.functions.get(id(function))) and known[2]:
            return known[1]
        file = function.__code__.co_filename
        is_entered = not is_library(file) or file.startswith(_COMPILERS_LIBRARY)
        if is_entered:
            return entered(function, True)
        if run and _package_of(function) in _DISPLAYS:
            return partial(displayed, function, len(run.shown))
        return partial(_library, function)
    if cls is MethodType:
        return MethodType(callee(function.__func__), function.__self__)
    if cls is BuiltinFunctionType:
        owner = function.__self__
        if isinstance(owner, list | dict) and function.__name__ in _STORING:
            return function
        if function is print and (run := current.get()):
            return partial(displayed, function, len(run.shown))
        if owner is not None and type(owner).__name__ != "module":
            for base in type(owner).__mro__:  # by `super`, it may be one that is overridden
                if type(unbound := vars(base).get(function.__name__)) is MethodDescriptorType:
                    return partial(_native, unbound, owner)
        return partial(_native, function)
    if cls is MethodWrapperType:
        unbound = getattr(function.__objclass__, function.__name__)
        return partial(callee(unbound), function.__self__)
    if cls is partial:
        return partial(callee(function.func), *function.args, **function.keywords)
    if cls is _DISPATCHER:
        return partial(_library, function)
    for base in cls.__mro__:
        if base in by_class:
            return partial(by_class[base], function)
    if (inner := python_function(function)) is not function:
        return partial(_jitted, function, inner)
    if type(method := getattr(cls, "__call__", None)) is FunctionType:  # noqa: B004
        return MethodType(callee(method), function)
    if isinstance(function, type):
        return partial(_construct, function)
    return partial(_native, function)


def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """A call from a rule, whose own code has no hooks to choose the callee or lift the result."""
    return lift(callee(function)(*args, **keywords))


callers.append(call)


def is_involved(args: tuple[Any, ...], keywords: dict[str, Any], *others: Any) -> bool:
    if not ACTIVE.isdisjoint(map(type, args)):
        return True
    return reaches(*[x for x in (*args, *keywords.values(), *others) if type(x) not in ATOMS])


def _by_rule(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if (rule := registry.find(function)) is None:
        return NotImplemented
    is_numpys = type(function) is _DISPATCHER or _package_of(function) == "numpy"
    return _ruled(rule, function if is_numpys else None, args, keywords)


def _ruled(rule: Any, numpys: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """`numpys` is the function, if it is one of those that keep the class of an array."""
    if numpys and has_subclassed((*args, *keywords.values())):
        return with_classes(rule, numpys, args, keywords)
    return rule(*map(lift, args), **{name: lift(each) for name, each in keywords.items()})


def displayed(function: Any, shown: int, /, *args: Any, **keywords: Any) -> Any:
    """`shown` is how many numbers had been made text before the arguments were evaluated."""
    run, package = running(), _package_of(function)
    if run is None:
        return function(*args, **keywords)
    if function is print:
        print(*map(_printed, args), **keywords)
        found = None
    elif not is_involved(args, keywords):
        found = readback.checked(function, args, function(*args, **keywords))
    elif package == "tqdm" and function.__name__ != "set_postfix":  # it hands its items on
        found = function(*map(lift, args), **{name: lift(x) for name, x in keywords.items()})
    else:
        found = function(*stripped(args), **stripped(keywords))
        if package in _PLOTS:
            run.has_drawn, found = True, readback.drawn(found)
    if isinstance(found, str):
        return readback.noted(found) if is_involved(args, keywords) else found
    if keywords.get("file") in (None, sys.stdout, sys.stderr):
        del run.shown[shown:]
    return found


def _printed(value: Any) -> Any:
    if is_subclassed(value) or is_records(value) or is_foreign(value):
        return readback.noted(str(stripped(value))) if reaches(value) else value
    return lift(value)


def _library(function: Any, /, *args: Any, **keywords: Any) -> Any:
    reader = None if keywords else registry.readers.get(id(function))
    if not is_involved(reader(*args) if reader else args, keywords, function):
        return readback.checked(function, args, function(*args, **keywords))
    # NumPy's own source hands `np.sum(table)` to the table's method.
    has_own = args and (is_foreign(args[0]) or is_subclassed(args[0]))
    is_handed_on = has_own and type(function) is _DISPATCHER and function.__name__ in _HANDED_ON
    if not is_handed_on and (found := _by_rule(function, args, keywords)) is not NotImplemented:
        return found
    registry.load()
    if (package := _package_of(function)) in registry.packages:
        return registry.packages[package](function, *args, **keywords)
    if package in _POOLS:
        args, keywords = tuple(map(_hooked, args)), {k: _hooked(x) for k, x in keywords.items()}
    try:
        return through_source(function, *args, **keywords)
    except CompileError as error:
        if (rule := registry.find(function)) and (names := rule.untaken(args, keywords)):
            error.advise(f"`{function.__name__}` has a rule if it is not given `{names[0]}`")
        raise


def _hooked(value: Any) -> Any:
    """A function of the user's, for another thread to call."""
    return partial(call, value) if type(value) in (FunctionType, MethodType, partial) else value


def through_source(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """The call of a library's function, as if it had no rule."""
    source = getattr(function, "_implementation", function)
    if type(source) is not FunctionType:
        return compiled_or_refused(function, *args, **keywords)
    if source.__code__.co_filename.startswith(OWN_FOLDER):
        return source(*map(lift, args), **{name: lift(each) for name, each in keywords.items()})
    return entered(source)(*args, **keywords)


def compiled_or_refused(function: Any, /, *args: Any, **keywords: Any) -> Any:
    if (found := library_call(function, args, keywords)) is NotImplemented:
        raise no_rule(function)
    return found


def no_rule(function: Any) -> Exception:
    name = getattr(function, "__name__", type(function).__name__)
    return refusal(f"a differentiated value reaches `{name}`, which is native code with no rule")


def _jitted(function: Any, inner: Any, /, *args: Any, **keywords: Any) -> Any:
    return (callee(inner) if is_involved(args, keywords, inner) else function)(*args, **keywords)


def _native(function: Any, /, *args: Any, **keywords: Any) -> Any:
    owner = getattr(function, "__objclass__", None)
    is_generic = _package_of(owner or function) in _GENERIC and function not in _BUFFERS
    if is_generic and registry.find(function) is None:
        return function(*map(lift, args), **{name: lift(x) for name, x in keywords.items()})
    if not is_involved(args, keywords):
        return readback.checked(function, args, function(*args, **keywords))
    if (found := _by_rule(function, args, keywords)) is not NotImplemented:
        return found
    if type(function) is MethodDescriptorType and owner in (np.ndarray, np.generic):
        return call_method(function.__name__, *args, **keywords)
    if not any(map(holds_active, (*args, *keywords.values()))):
        return function(*args, **keywords)
    if (found := library_call(function, args, keywords)) is not NotImplemented:
        return found
    try:
        return function(*map(_lifted, args), **{name: _lifted(x) for name, x in keywords.items()})
    except (TypeError, ValueError, ctypes.ArgumentError) as error:
        raise no_rule(function) from error


def call_method(name: str, owner: Any, /, *args: Any, **keywords: Any) -> Any:
    """A method of ndarrays, on an array or a number of either sort."""
    registry.load()
    if (rule := registry.methods.get(name)) is None:
        raise refusal(f"the method `{name}` would take the values out of a differentiated array")
    if (found := _ruled(rule, rule.target, (owner, *args), keywords)) is NotImplemented:
        raise refusal(f"the method `{name}` has no rule for these arguments")
    return found


def _lifted(value: Any) -> Any:
    if type(value) in (list, tuple) and holds_active(value):
        return type(value)(map(_lifted, value))
    if is_records(value) and holds_active(value):
        raise refusal("differentiated records reach native code", "pass their fields one by one")
    return bare(value)


def _package_of(thing: Any) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def _construct(cls: Any, /, *args: Any, **keywords: Any) -> Any:
    if FunctionType not in (type(cls.__new__), type(cls.__init__)):
        return _native(cls, *args, **keywords)
    has_rule = registry.find(cls) and is_involved(args, keywords)
    if has_rule and (found := _by_rule(cls, args, keywords)) is not NotImplemented:
        return found
    is_written = type(cls.__new__) is FunctionType and is_handwritten(cls.__new__)
    if cls.__new__ is object.__new__:
        made = object.__new__(cls)
    else:
        made = (callee(cls.__new__) if is_written else cls.__new__)(cls, *args, **keywords)
    if not isinstance(made, cls) or (initialise := type(made).__init__) is object.__init__:
        return made
    if is_handwritten(initialise):
        callee(initialise)(made, *args, **keywords)
    elif is_dataclass(made) and hasattr(made, "__post_init__"):
        _initialise_dataclass(made, args, keywords)
    else:
        initialise(made, *args, **keywords)
    return made


class _Fields:
    """Takes what a dataclass's `__init__`, which has no source, would do to an instance."""

    __slots__ = ("__dict__", "_later")

    def __post_init__(self, *args: Any) -> None:
        self._later = args


def _initialise_dataclass(made: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    type(made).__init__(fields := _Fields(), *args, **keywords)
    assign = object.__setattr__ if made.__dataclass_params__.frozen else setattr
    for name, value in vars(fields).items():
        assign(made, name, value)
    if hasattr(fields, "_later"):
        call(made.__post_init__, *fields._later)
