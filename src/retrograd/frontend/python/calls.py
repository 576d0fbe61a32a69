"""Calls: finding out what is called, and matching arguments to its parameters."""

import contextlib
import dataclasses
import inspect
import io
import os
import sys
from collections import deque, namedtuple
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from functools import cache, lru_cache, partial, singledispatch
from inspect import Parameter
from types import ClassMethodDescriptorType, FunctionType, MappingProxyType
from typing import Any, TypeAlias, cast

import numpy as np

from retrograd.frontend.arrays.assignment import assign_output
from retrograd.frontend.arrays.creation import from_sequence
from retrograd.frontend.arrays.lazy import elementwise, is_array
from retrograd.frontend.arrays.loop_nests import computed, note_models
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_attribute, read_fixed
from retrograd.frontend.core.layouts import Promotable
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Function,
    Instance,
    NdArray,
    Object,
    class_of,
    deferred,
    dict_of,
    has_sort,
    is_sequence,
    kind_of,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.objects.closures import freeze, storable
from retrograd.frontend.objects.columns import new_container, size_of
from retrograd.frontend.objects.exports import LONGEST_HELD
from retrograd.frontend.objects.iterators import Generator, Suspended, is_iterator, unpack
from retrograd.frontend.objects.strings import known as known_value
from retrograd.frontend.objects.unions import Blank, distribute, is_blank, is_union, on_present
from retrograd.frontend.python.float_errors import check_function
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.frontend.source.numba_objects import (
    Declarations,
    is_numba_object,
    overloads_of,
    special_function_at,
)
from retrograd.frontend.source.scopes import Scope, default_nodes
from retrograd.ir.nodes import Const
from retrograd.language.errors import CompileError
from retrograd.language.signatures import PLACEHOLDER, signature_of
from retrograd.language.transforms import is_transform, unwrap
from retrograd.library.python import containers, standard
from retrograd.library.registry import Arrays, Implementation, find, overridden
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.packing import has_columns
from retrograd.trees.sorts import LIST, MISSING, DictSort, MethodSort, PartialSort, Sort
from retrograd.trees.subclasses import FOREIGN_PACKAGES, is_ordinary
from retrograd.trees.walk import nodes

Keywords: TypeAlias = Mapping[str, Object]
_Default: TypeAlias = Callable[[str], Object | None]

_IN_C_ORDER = (np.ndarray.copy, np.ascontiguousarray, np.matmul, np.dot, np.outer, np.full)
_JOINING = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.dstack)
_RECEIVERS: dict[type, Any] = {io.TextIOWrapper: io.TextIOBase, set: set | frozenset}
NO_KEYWORDS: Keywords = MappingProxyType({})
_LIBRARIES = FOREIGN_PACKAGES | sys.stdlib_module_names
_SAMPLE = cast(Any, namedtuple)(
    "Sample", ""
)  # every class of named tuple has copies of its methods
_OF_NAMED_TUPLES = {
    _SAMPLE._make.__code__: standard.make_named_tuple,
    _SAMPLE._replace.__code__: standard.replace_fields,
}
_CACHED: Any = type(cache(len))
_DISPATCHING = cast(Any, singledispatch(len)).__code__
_STANDARD_FILES = os.path.dirname(inspect.__file__), "<frozen"
_OUTSIDE_WORLD = frozenset({"_io", "io", "csv", "json", "matplotlib", "os", "pathlib", "pickle"})
_signature = cache(signature_of)


@dataclasses.dataclass(frozen=True)
class Spread(Sort):
    """An argument that stands for all of a function's `*args`. Its one item is their tuple."""

    def describe(self, count: int) -> str:
        return "starred argument whose length is not a constant"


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
        if _package_of(implementation.target) in ("numpy", "scipy") or _is_method_of_array(callee):
            whole = any(implementation.target is each for each in _JOINING)
            args = [as_data(frame, value, whole) for value in args]
            keywords = {name: as_data(frame, value, whole) for name, value in keywords.items()}
    if implementation is not None:
        taken_over: Object | None = overridden(frame, implementation.target, args, keywords)
        if taken_over:
            return taken_over
    if implementation is not None and implementation.arrays is not Arrays.STORED:
        return _call_on_arrays(frame, what(callee), implementation, args, keywords)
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
            arguments = _bind_scope(frame, closure.scope, args, keywords, defaults.get)
            return _call_compiled(frame, closure, items[: len(closure.names)], arguments)
        case Compound(sort) if method := find(sort.python_class.__call__):
            return _call_library(frame, what(callee), method, [callee, *args], keywords)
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
    """The others only keep their arguments or hand them on, so that a union can stay one."""
    module = getattr(implementation.function, "__module__", "")
    return not module.endswith((".containers", ".columns", ".actions", ".classes"))


def _is_method_of_array(callee: Object) -> bool:
    return isinstance(callee, Static) and getattr(callee.object, "__objclass__", 0) is np.ndarray


def as_data(frame: Frame, value: Object, whole: bool = False) -> Object:
    """What NumPy can take in place of a list that changes. If `whole`, it is left a list."""
    if is_sequence(value) and any(has_columns(kind_of(item)) for item in value.items):
        return value.rebuild([as_data(frame, item) for item in value.items])
    if not (isinstance(value, Instance) and class_of(value) in (list, deque, tuple)):
        return value
    if isinstance(size := size_of(frame, value), Const) and size.value <= LONGEST_HELD:
        return Compound(LIST, tuple(as_data(frame, item) for item in unpack(frame, value)))
    if whole:
        return value
    return overridden(frame, np.ndarray.__array__, [value]) or from_sequence(frame, value)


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
        elif getattr(known, "__name__", "") == "__init__" and _is_generated(known):
            known, args = is_handwritten, [Static(known), *args]
        elif getattr(known, "__code__", None) in _OF_NAMED_TUPLES:
            known = _OF_NAMED_TUPLES[known.__code__]
        elif is_manager_class(known):
            known = is_manager_class
        elif is_assertion(known):
            known, args = is_assertion, [Static(known), *args]
        elif is_progress_bar(known):
            known, args = is_progress_bar, [Static(known), *args]
        elif isinstance(known, type) and _can_construct(known):
            known, args = type.__call__, [Static(known), *args]
        elif not isinstance(known, type) and find(type(known).__call__):
            known, args = type(known).__call__, [Static(known), *args]
    if (implementation := find(known)) is not None:
        return _call_library(frame, what(Static(known)), implementation, args, keywords)
    if _package_of(known) not in FOREIGN_PACKAGES:
        if _is_standard(known) and not _is_standard(frame.function):
            return _call_standard(frame, known, args, keywords)
        if isinstance(known, FunctionType):
            return call_function(frame, known, args, keywords, frame.numba and Declarations())
        if is_handwritten(type(known).__call__):
            return _call_method(frame, type(known), "__call__", [Static(known), *args], keywords)
    raise _unsupported(frame, known)


def _unsupported(frame: Frame, known: Any) -> CompileError:
    package = str(getattr(known, "__module__", None) or _package_of(known)).partition(".")[0]
    if isinstance(known, type) and package not in _LIBRARIES:
        hint = (
            "derive it only from classes written in Python, so not from `list` or `dict`, and give"
            " it no `__array__`, `__getattribute__` or `__del__`"
        )
    elif package in _OUTSIDE_WORLD:
        hint = "leave files and figures to the caller, and pass or return their values"
    elif package in sys.stdlib_module_names:
        hint = "write it with the supported functions"
    else:
        hint = "write it with the supported functions, or give it a rule with rg.custom_jvp"
    return frame.refusal(f"{what(Static(known))} is not supported in compiled code", hint)


def _is_standard(known: Any) -> bool:
    """Whether it is Python code of the standard library, and not of a module with such a name."""
    is_named = isinstance(known, FunctionType) and _package_of(known) in sys.stdlib_module_names
    return is_named and known.__code__.co_filename.startswith(_STANDARD_FILES)


def _call_standard(frame: Frame, known: Any, args: list[Object], keywords: Keywords) -> Object:
    """Much of the standard library compiles from its source. The rest is refused by name."""
    at = frame.b.at
    try:
        with frame.functions.tentatively():
            return call_function(frame, known, args, keywords, frame.numba and Declarations())
    except CompileError as error:
        file = error.positions[0].file if error.positions else ""
        is_inside = file.startswith(_STANDARD_FILES) and "-packages" not in file
        if isinstance(error, Promotable) or not is_inside:
            raise
    frame.b.at = at
    raise _unsupported(frame, known)


def _call_for_class(frame: Frame, generic: Any, keywords: Keywords, *args: Object) -> Object:
    """`functools.singledispatch`."""
    cls = class_of(args[0])
    chosen = frame.session.environment.guard((id(generic), cls), partial(generic.dispatch, cls))
    return call(frame, read_fixed(frame, chosen), [*args], keywords)


def _call_cached(frame: Frame, cached: Any, args: list[Object], keywords: Keywords) -> Object:
    """`functools.cache`. Python makes a call whose arguments are known. No other is cached."""
    if (given := known_value(tuple_of([tuple_of(args), dict_of(keywords)]))) is not MISSING:
        with contextlib.suppress(
            Exception
        ):  # the compiled call then raises it, if control gets there
            return read_fixed(frame, cached(*given[0], **given[1]))
    function = cached.__wrapped__
    if is_handwritten(function) and frame.closure_of(function).scope.may_repeat(function.__name__):
        raise frame.refusal(
            f"`{function.__name__}` needs its cache, since it calls itself more than once",
            "pass it a dict in which to keep its results",
        )
    return call(frame, read_fixed(frame, function), args, keywords)


def _is_generated(known: Any) -> bool:
    return isinstance(known, FunctionType) and not is_handwritten(known)


def is_manager_class(known: Any) -> bool:
    """Whether it is what a function under `contextlib.contextmanager` makes an instance of."""
    return known is contextlib._GeneratorContextManager


def is_assertion(known: Any) -> bool:
    is_numpys = str(getattr(known, "__module__", "")).startswith("numpy.testing")
    return is_numpys and getattr(known, "__name__", "").startswith("assert_")


def is_progress_bar(known: Any) -> bool:
    return str(getattr(known, "__module__", "")).partition(".")[0] == "tqdm"


def _can_construct(cls: type) -> bool:
    if is_handwritten(type(cls).__call__) and not issubclass(cls, Enum):
        return False
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    if issubclass(cls, BaseException | Enum | np.errstate):
        return True
    is_plain = is_ordinary(cls) or is_named_tuple or dataclasses.is_dataclass(cls)
    return is_plain and not is_handwritten(cls.__new__)


def call_function(
    frame: Frame,
    function: FunctionType,
    args: list[Object],
    keywords: Keywords,
    numba: Declarations | None = None,
) -> Object:
    closure, arguments = bind_function(frame, function, args, keywords)
    return _call_compiled(frame, dataclasses.replace(closure, numba=numba), (), arguments)


def _package_of(known: Any) -> str:
    """Where its code comes from, whatever `functools.wraps` may have made it say."""
    if isinstance(known, FunctionType):
        module = known.__globals__.get("__name__", "")
    elif isinstance(known, np.ufunc):
        module = "numpy"
    else:
        module = (known if isinstance(known, type) else type(known)).__module__
    return str(module).partition(".")[0]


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
        return _call_library(frame, name, implementation, [*values[: len(args)]], given)

    values = (*(masked(each, literal(True)) for each in args), *named.values())  # 1 cannot fail
    result = elementwise(frame, apply, *values) if is_elementwise else apply(*values)
    return result if out == NONE else assign_output(frame, out, masked(result, out))


def _call_library(
    frame: Frame, name: str, implementation: Implementation, args: list[Object], keywords: Keywords
) -> Object:
    function = implementation.function
    owner = getattr(implementation.target, "__objclass__", object)
    is_array_method = owner is np.ndarray and any(isinstance(x, NdArray) for x in args[:1])
    owner = _RECEIVERS.get(owner, owner)
    if isinstance(implementation.target, ClassMethodDescriptorType):
        owner = type
    if args and not is_array_method and not issubclass(class_of(args[0]), owner):
        raise frame.refusal(f"{name} is not a method of {what(args[0])}", "call it on the value")
    result: Object
    if implementation.emits_ir:
        if not _accepts(function, 1 + len(args), *keywords):
            match_arguments(frame, name, partial(_signature(function).bind, frame), args, keywords)
        result = function(frame, *args, **keywords)
    else:
        assert isinstance(function, FunctionType)
        if not _accepts(function, len(args), *keywords):
            match_arguments(frame, name, _signature(function).bind, args, keywords)
        closure, arguments = bind_function(frame, function, args, keywords)
        frozen = [freeze(frame, argument) for argument in arguments]
        if closure.scope.is_generator:
            return Compound(Suspended(closure, in_library=True), tuple(frozen))
        fusing = implementation.arrays is Arrays.FUSED
        result = frame.functions.inline(frame, closure, frozen, in_library=True, fusing=fusing)
    check_function(frame, implementation.target, args, result)
    if not any(implementation.target is each for each in _IN_C_ORDER):
        note_models(frame, result, (*args, *keywords.values()))
    return result


@lru_cache(maxsize=4096)
def _accepts(function: Callable[..., Any], count: int, *keywords: str) -> bool:
    try:
        _signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _call_compiled(
    frame: Frame, closure: Closure, captured: Iterable[Object], arguments: list[Object]
) -> Object:
    pairs = zip(arguments, closure.scope.parameters, strict=True)
    frozen = [kept(frame, freeze(frame, value), closure.scope, p.name) for value, p in pairs]
    if closure.scope.is_generator:
        return Compound(Suspended(closure), (*captured, *frozen))
    return frame.functions.call(frame, closure, [*captured, *frozen])


def kept(frame: Frame, value: Object, scope: Scope, name: str) -> Object:
    """A value on its way into a variable. An iterator must remember how far it has been used."""
    iterators = [part for part in nodes(value, _outside_functions) if is_iterator(part)]
    if not iterators or (iterators[0] is value and scope.is_read_once(name)):
        return value
    if iterators[0] is value and not any(
        has_sort(part, Generator | Suspended) for part in iterators
    ):
        return cursor_over(frame, value)
    raise frame.refusal(
        f"{what(iterators[0])} can be kept only in a variable that is read once",
        "make a list of it",
    )


def _outside_functions(value: Object) -> Sequence[Object] | None:
    return None if has_sort(value, Closure) else value.children


def cursor_over(frame: Frame, iterable: Object) -> Instance:
    fields = {"_source": storable(frame, iterable), "_position": literal(0)}
    return new_container(frame, containers.Cursor, frame.site, **fields)


def bind_function(
    frame: Frame,
    function: FunctionType,
    args: list[Object],
    keywords: Keywords,
) -> tuple[Closure, list[Object]]:
    closure = frame.closure_of(function)

    def watched(attribute: str, getter: Callable[[], Any]) -> Any:
        return frame.session.environment.guard((id(function), attribute), getter)

    def default(name: str) -> Object | None:
        code = function.__code__
        if name in (positional := code.co_varnames[: code.co_argcount]):
            values = watched("__defaults__", partial(getattr, function, "__defaults__")) or ()
            value = dict(zip(positional[::-1], values[::-1], strict=False)).get(name, MISSING)
        else:
            value = watched(f"{name}=", lambda: (function.__kwdefaults__ or {}).get(name, MISSING))
        return None if value is MISSING else read_fixed(frame, value)

    watched("__code__", partial(getattr, function, "__code__"))
    return closure, _bind_scope(frame, closure.scope, args, keywords, default)


def _bind_scope(
    frame: Frame, scope: Scope, args: list[Object], keywords: Keywords, default: _Default
) -> list[Object]:
    """A value for each parameter, in order."""
    name = f"`{scope.name}`"
    given = match_arguments(frame, name, scope.signature.bind_partial, args, keywords)
    values: list[Object] = []
    for parameter in scope.parameters:
        if parameter.kind is Parameter.VAR_POSITIONAL:
            rest = given.get(parameter.name, ())
            is_spread = len(rest) == 1 and has_sort(rest[0], Spread)
            values.append(rest[0].items[0] if is_spread else tuple_of(rest))
        elif parameter.kind is Parameter.VAR_KEYWORD:
            values.append(dict_of(given.get(parameter.name, {})))
        elif (value := given.get(parameter.name) or default(parameter.name)) is not None:
            values.append(value)
        else:
            raise frame.refusal(
                f"{name} is missing its argument `{parameter.name}`", "pass a value for it"
            )
    return values


def match_arguments(
    frame: Frame, name: str, bind: Callable[..., Any], args: Iterable[Object], keywords: Keywords
) -> dict[str, Any]:
    try:
        return dict(bind(*args, **keywords).arguments)
    except TypeError as error:
        raise frame.refusal(
            f"{name} cannot be called like this in compiled code: {error}",
            "check the arguments; library functions take only their common ones",
        ) from None
