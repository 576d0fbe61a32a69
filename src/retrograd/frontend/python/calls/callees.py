"""Finds out what is called, and hands the call to whatever translates that."""

import contextlib
from collections import namedtuple
from collections.abc import Sequence
from functools import cache, partial, singledispatch
from types import FunctionType
from typing import Any, cast

import numpy as np

from retrograd.frontend.arrays.assignment import assign_output
from retrograd.frontend.arrays.lazy import elementwise, is_array
from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_attribute, read_fixed
from retrograd.frontend.core.layouts import Promotable
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Function,
    Instance,
    Object,
    class_of,
    deferred,
    dict_of,
    has_sort,
    is_sequence,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.objects.closures import freeze
from retrograd.frontend.objects.strings import known as known_value
from retrograd.frontend.objects.unions import Blank, distribute, is_blank, is_union, on_present
from retrograd.frontend.python.calls.binding import NO_KEYWORDS, Keywords, bind_scope
from retrograd.frontend.python.calls.functions import call_compiled, call_function
from retrograd.frontend.python.calls.library import as_data, call_library
from retrograd.frontend.python.calls.recognising import (
    STANDARD_FILES,
    can_construct,
    is_assertion,
    is_generated,
    is_manager_class,
    is_progress_bar,
    is_standard,
    package_of,
    unsupported,
)
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.frontend.source.numba_objects import (
    Declarations,
    is_numba_object,
    overloads_of,
    special_function_at,
)
from retrograd.frontend.source.scopes import default_nodes
from retrograd.language.errors import CompileError
from retrograd.language.signatures import PLACEHOLDER
from retrograd.language.transforms import is_transform, unwrap
from retrograd.library.python import standard
from retrograd.library.registry import Arrays, Implementation, find, overridden
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import MISSING, DictSort, MethodSort, PartialSort
from retrograd.trees.subclasses import FOREIGN_PACKAGES

_JOINING = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.dstack)
# Every class of named tuple has copies of these methods.
_SAMPLE = cast(Any, namedtuple)("Sample", "")
_OF_NAMED_TUPLES = {
    _SAMPLE._make.__code__: standard.make_named_tuple,
    _SAMPLE._replace.__code__: standard.replace_fields,
}
# What these implement only keeps its arguments or hands them on, so a union can stay one.
_KEEPING_UNIONS = (
    "retrograd.library.python.containers",
    "retrograd.frontend.objects.columns",
    "retrograd.frontend.python.actions",
    "retrograd.frontend.python.containers",
    "retrograd.frontend.intrinsics.python.classes",
)
_CACHED: Any = type(cache(len))
_DISPATCHING = cast(Any, singledispatch(len)).__code__


def call(
    frame: Frame, callee: Object, args: list[Object], keywords: Keywords = NO_KEYWORDS
) -> Object:
    """The result, which is `Conflicting` if the function returns different sorts of thing."""
    return computed(frame, call_lazily(frame, callee, args, keywords))


def call_lazily(frame: Frame, callee: Object, args: list[Object], keywords: Keywords) -> Object:
    """As `call`, but the result may be a lazy array."""
    if is_union(callee):
        return on_present(frame, lambda each: call_lazily(frame, each, args, keywords), callee)
    if has_sort(callee, MethodSort):
        return call_lazily(frame, callee.items[0], [callee.items[1], *args], keywords)
    implementation = find(callee.object) if isinstance(callee, Static) else None
    if implementation is not None and _takes_plain_values(implementation):
        if any(map(is_union, given := (*args, *keywords.values()))):

            def call_on(*values: Object) -> Object:
                named = dict(zip(keywords, values[len(args) :], strict=True))
                return call_lazily(frame, callee, [*values[: len(args)]], named)

            return distribute(frame, call_on, *given)
        if (
            implementation.target is np.array
            and args
            and is_sequence(args[0])
            and is_blank(args[0])
        ):
            return deferred(Blank, np.array, args, keywords)
        if package_of(implementation.target) in ("numpy", "scipy") or _is_method_of_array(callee):
            whole = any(implementation.target is each for each in _JOINING)
            args = [as_data(frame, value, whole) for value in args]
            keywords = {name: as_data(frame, value, whole) for name, value in keywords.items()}
    if implementation is not None:
        taken_over: Object | None = overridden(frame, implementation.target, args, keywords)
        if taken_over:
            return taken_over
    if implementation is not None and implementation.arrays is not Arrays.STORED:
        return _call_on_arrays(frame, what(callee), implementation, args, keywords)
    if implementation is not None and "out" in keywords and _has_output(implementation.target):
        out = (others := dict(keywords)).pop("out")
        result = call(frame, callee, args, others)
        return result if out == NONE else assign_output(frame, out, result)
    args = [computed(frame, value) for value in args]
    keywords = {name: computed(frame, value) for name, value in keywords.items()}
    match callee:
        case Compound(
            PartialSort(), (function, Compound(_, given), Compound(DictSort(names), named))
        ):
            earlier = dict(zip(names, named, strict=True))
            return call(frame, function, _after_partial(frame, given, args), earlier | {**keywords})
        case Compound(Function()):
            return call(frame, freeze(frame, callee), args, keywords)
        case Compound(Closure() as closure, items):
            defaults = dict(
                zip(default_nodes(closure.scope.node), items[len(closure.names) :], strict=True)
            )
            arguments = bind_scope(frame, closure.scope, args, keywords, defaults.get)
            return call_compiled(frame, closure, items[: len(closure.names)], arguments)
        case Compound(sort) if method := find(sort.python_class.__call__):
            return call_library(frame, what(callee), method, [callee, *args], keywords)
        case Static(known):
            return _call_known(frame, known, args, keywords)
        case Instance(_, kind) if is_handwritten(kind.cls.__call__):
            return _call_method(frame, kind.cls, "__call__", [callee, *args], keywords)
    raise frame.refusal(f"{what(callee)} cannot be called", "call a function")


def _after_partial(frame: Frame, given: Sequence[Object], args: list[Object]) -> list[Object]:
    holes = [k for k, each in enumerate(given) if each == Static(PLACEHOLDER)]
    if len(args) < len(holes):
        raise frame.refusal("a partial's Placeholder is not filled", "pass an argument for each")
    filled = dict(zip(holes, args, strict=False))
    return [*(filled.get(k, each) for k, each in enumerate(given)), *args[len(holes) :]]


def _takes_plain_values(implementation: Implementation) -> bool:
    """Whether it must be called once for each alternative of a union among its arguments."""
    return not getattr(implementation.function, "__module__", "").startswith(_KEEPING_UNIONS)


def _has_output(target: Any) -> bool:
    """Whether its `out` is only a place for the result. That of a draw gives its size too."""
    is_method = getattr(target, "__objclass__", None) in (np.ndarray, np.ufunc)
    return is_method or getattr(target, "__module__", None) in ("numpy", "numpy.fft")


def _is_method_of_array(callee: Object) -> bool:
    return isinstance(callee, Static) and getattr(callee.object, "__objclass__", 0) is np.ndarray


def _call_known(frame: Frame, known: Any, args: list[Object], keywords: Keywords) -> Object:
    if (inner := unwrap(known)) is not known:
        return call(frame, read_fixed(frame, inner), args, keywords)
    if find(known) is None:
        # One emitter serves all the transforms, one all of Numba's objects, and one all classes.
        if isinstance(known, _CACHED):
            return _call_cached(frame, known, args, keywords)
        if getattr(known, "__code__", None) is _DISPATCHING and args:
            return distribute(frame, partial(_call_for_class, frame, known, keywords), *args)
        if is_transform(known):
            known, args = is_transform, [Static(known), *args]
        elif frame.numba and (special := special_function_at(known)):
            return call(frame, Static(special), args[: special.nin])
        elif is_numba_object(known) or (frame.numba and overloads_of(known)):
            known, args = is_numba_object, [Static(known), *args]
        elif getattr(known, "__name__", "") == "__init__" and is_generated(known):
            known, args = is_handwritten, [Static(known), *args]
        elif getattr(known, "__code__", None) in _OF_NAMED_TUPLES:
            known = _OF_NAMED_TUPLES[known.__code__]
        elif is_manager_class(known):
            known = is_manager_class
        elif is_assertion(known):
            known, args = is_assertion, [Static(known), *args]
        elif is_progress_bar(known):
            known, args = is_progress_bar, [Static(known), *args]
        elif isinstance(known, type) and can_construct(known):
            known, args = type.__call__, [Static(known), *args]
        elif not isinstance(known, type) and find(type(known).__call__):
            known, args = type(known).__call__, [Static(known), *args]
    if (implementation := find(known)) is not None:
        return call_library(frame, what(Static(known)), implementation, args, keywords)
    if package_of(known) not in FOREIGN_PACKAGES:
        if is_standard(known) and not is_standard(frame.function):
            return _call_standard(frame, known, args, keywords)
        if isinstance(known, FunctionType):
            return call_function(frame, known, args, keywords, frame.numba and Declarations())
        if is_handwritten(type(known).__call__):
            return _call_method(frame, type(known), "__call__", [Static(known), *args], keywords)
    raise unsupported(frame, known)


def _call_standard(frame: Frame, known: Any, args: list[Object], keywords: Keywords) -> Object:
    """Much of the standard library compiles from its source. The rest is refused by name."""
    at = frame.b.at
    try:
        with frame.functions.tentatively():
            return call_function(frame, known, args, keywords, frame.numba and Declarations())
    except CompileError as error:
        file = error.positions[0].file if error.positions else ""
        is_inside = file.startswith(STANDARD_FILES) and "-packages" not in file
        if isinstance(error, Promotable) or not is_inside:
            raise
    frame.b.at = at
    raise unsupported(frame, known)


def _call_for_class(frame: Frame, generic: Any, keywords: Keywords, *args: Object) -> Object:
    """`functools.singledispatch`."""
    cls = class_of(args[0])
    chosen = frame.session.environment.guard((id(generic), cls), partial(generic.dispatch, cls))
    return call(frame, read_fixed(frame, chosen), [*args], keywords)


def _call_cached(frame: Frame, cached: Any, args: list[Object], keywords: Keywords) -> Object:
    """`functools.cache`. Python makes a call whose arguments are known. No other is cached."""
    if (given := known_value(tuple_of([tuple_of(args), dict_of(keywords)]))) is not MISSING:
        with contextlib.suppress(Exception):  # the compiled call raises it, if control gets there
            return read_fixed(frame, cached(*given[0], **given[1]))
    function = cached.__wrapped__
    if is_handwritten(function) and frame.closure_of(function).scope.may_repeat(function.__name__):
        raise frame.refusal(
            f"`{function.__name__}` needs its cache, since it calls itself more than once",
            "pass it a dict in which to keep its results",
        )
    return call(frame, read_fixed(frame, function), args, keywords)


def _call_method(frame: Frame, cls: type, name: str, args: list[Object], named: Keywords) -> Object:
    method = read_attribute(frame, cls, name)
    assert method is not None
    return call(frame, method, args, named)


def _call_on_arrays(
    frame: Frame, name: str, implementation: Implementation, args: list[Object], keywords: Keywords
) -> Object:
    target, named = implementation.target, dict(keywords)
    if isinstance(target, np.ufunc) and len(args) == target.nin + 1 and "out" not in named:
        *args, named["out"] = args
    out = named.pop("out", NONE)
    if is_sequence(out) and len(out.items) == 1:
        (out,) = out.items
    is_elementwise = implementation.arrays is Arrays.ELEMENTWISE
    mask = named.pop("where", None) if is_elementwise and out != NONE else None

    def masked(value: Object, otherwise: Object) -> Object:
        if mask is None or not (is_array(value) or otherwise is out):
            return value
        return call_lazily(frame, Static(np.where), [mask, value, otherwise], {})

    def apply(*values: Object) -> Object:
        given = dict(zip(named, values[len(args) :], strict=True))
        return call_library(frame, name, implementation, [*values[: len(args)]], given)

    values = (*(masked(each, literal(True)) for each in args), *named.values())  # 1 cannot fail
    result = elementwise(frame, apply, *values) if is_elementwise else apply(*values)
    return result if out == NONE else assign_output(frame, out, masked(result, out))
