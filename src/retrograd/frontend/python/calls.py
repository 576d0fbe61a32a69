"""Calls: finding out what is called, and matching arguments to its parameters."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from inspect import Parameter, Signature
from types import FunctionType, MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from retrograd.frontend.arrays.assignment import assign_output
from retrograd.frontend.arrays.lazy import elementwise, is_array
from retrograd.frontend.arrays.loop_nests import computed, note_models
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_attribute, read_fixed
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Function,
    Instance,
    NdArray,
    Object,
    class_of,
    dict_of,
    has_sort,
    is_sequence,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.objects.closures import freeze, storable
from retrograd.frontend.objects.instances import new_instance
from retrograd.frontend.objects.iterators import is_iterator
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.frontend.source.scopes import Scope, default_nodes
from retrograd.language.loops import prange
from retrograd.language.transforms import is_transform, unwrap
from retrograd.library.registry import Arrays, Implementation, find, overridden
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import DictSort, MethodSort, PartialSort, TupleSort

Keywords: TypeAlias = Mapping[str, Object]
_Default: TypeAlias = Callable[[str], Object | None]

# Their Python functions are not written for compilers, so it is clearer to refuse them by name.
_FOREIGN_PACKAGES = frozenset({"jax", "numba", "numpy", "retrograd", "scipy", "torch"})
_IN_C_ORDER = (np.ndarray.copy, np.ascontiguousarray, np.matmul, np.dot, np.outer, np.full)
NO_KEYWORDS: Keywords = MappingProxyType({})
_signature = cache(inspect.signature)


def call(
    frame: Frame, callee: Object, args: list[Object], keywords: Keywords = NO_KEYWORDS
) -> Object:
    """The result, which is `Conflicting` if the function returns different sorts of thing."""
    return computed(frame, call_lazily(frame, callee, args, keywords))


def call_lazily(frame: Frame, callee: Object, args: list[Object], keywords: Keywords) -> Object:
    """As `call`, but the result may be a lazy array."""
    if has_sort(callee, MethodSort):
        return call_lazily(frame, callee.items[0], [callee.items[1], *args], keywords)
    implementation = find(callee.object) if isinstance(callee, Static) else None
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
            return call(frame, function, [*given, *args], {**earlier, **keywords})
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


def _call_known(frame: Frame, known: Any, args: list[Object], keywords: Keywords) -> Object:
    if (inner := unwrap(known)) is not known:
        return call(frame, read_fixed(frame, inner), args, keywords)
    if is_transform(known):
        known, args = is_transform, [Static(known), *args]  # one emitter serves them all
    package = _package_of(known)
    if package == "numba" and getattr(known, "__name__", "") == "prange":
        known = prange
    if (implementation := find(known)) is not None:
        return _call_library(frame, what(Static(known)), implementation, args, keywords)
    if package not in _FOREIGN_PACKAGES:
        if isinstance(known, FunctionType):
            closure, arguments = _bind_function(frame, known, args, keywords)
            return _call_compiled(frame, closure, (), arguments)
        if isinstance(known, type) and dataclasses.is_dataclass(known):
            return _construct(frame, known, args, keywords)
        if isinstance(known, type) and _is_named_tuple(known):
            fields = _bind_generated(frame, known, args, keywords)
            return Compound(TupleSort(known), tuple(fields.values()))
        if is_handwritten(type(known).__call__):
            return _call_method(frame, type(known), "__call__", [Static(known), *args], keywords)
    raise frame.refusal(
        f"{what(Static(known))} is not supported in compiled code",
        "use a dataclass or a named tuple"
        if isinstance(known, type) and package not in _FOREIGN_PACKAGES | sys.stdlib_module_names
        else "write it with loops and scalar functions, or call it outside and pass in the result",
    )


def _package_of(known: Any) -> str:
    """Where its code comes from, whatever `functools.wraps` may have made it say."""
    if isinstance(known, FunctionType):
        module = known.__globals__.get("__name__", "")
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
    if args and not issubclass(
        np.ndarray if isinstance(args[0], NdArray) else class_of(args[0]), owner
    ):
        raise frame.refusal(f"{name} is not a method of {what(args[0])}", "call it on the value")
    result: Object
    if implementation.emits_ir:
        _match(frame, name, partial(_signature(function).bind, frame), args, keywords)
        result = function(frame, *args, **keywords)
    else:
        assert isinstance(function, FunctionType)
        _match(frame, name, _signature(function).bind, args, keywords)
        closure, arguments = _bind_function(frame, function, args, keywords)
        frozen = [freeze(frame, argument) for argument in arguments]
        fusing = implementation.arrays is Arrays.FUSED
        result = frame.functions.inline(frame, closure, frozen, in_library=True, fusing=fusing)
    if not any(implementation.target is each for each in _IN_C_ORDER):
        note_models(frame, result, (*args, *keywords.values()))
    return result


def _call_compiled(
    frame: Frame, closure: Closure, captured: Iterable[Object], arguments: list[Object]
) -> Object:
    for value in arguments:
        refuse_iterator(frame, value)
    frozen = [freeze(frame, value) for value in arguments]
    return frame.functions.call(frame, closure, [*captured, *frozen])


def refuse_iterator(frame: Frame, value: Object) -> None:
    if is_iterator(value):
        raise frame.refusal(
            f"{what(value)} cannot be kept, since looping over it would use it up",
            "write it in the `for` statement itself",
        )


def _construct(frame: Frame, cls: Any, args: list[Object], keywords: Keywords) -> Instance:
    if is_handwritten(cls.__init__):
        instance = new_instance(frame, cls, {})
        _call_method(frame, cls, "__init__", [instance, *args], keywords)
        return instance
    given = _bind_generated(frame, cls, args, keywords)
    fields = {}
    for field in dataclasses.fields(cls):
        value = given.pop(field.name) if field.init else _field_default(frame, field)
        if value is not None:
            fields[field.name] = storable(frame, value)
    instance = new_instance(frame, cls, fields)
    if hasattr(cls, "__post_init__"):
        _call_method(frame, cls, "__post_init__", [instance, *given.values()], NO_KEYWORDS)
    return instance


def _field_default(frame: Frame, field: dataclasses.Field[Any]) -> Object | None:
    if field.default_factory is not dataclasses.MISSING:
        made = call(frame, read_fixed(frame, field.default_factory), [])
        return frame.settled(made, f"the default of `{field.name}`")
    return None if field.default is dataclasses.MISSING else read_fixed(frame, field.default)


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields") and not is_handwritten(cls.__new__)


def _bind_generated(
    frame: Frame, cls: type, args: list[Object], keywords: Keywords
) -> dict[str, Object]:
    """The arguments of a dataclass's or a named tuple's constructor."""
    signature = inspect.signature(cls)
    fields = {f.name: f for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else {}
    given = _match(frame, f"`{cls.__name__}`", signature.bind, args, keywords)
    return {
        name: given.get(name)
        or (_field_default(frame, fields[name]) if name in fields else None)
        or read_fixed(frame, parameter.default)
        for name, parameter in signature.parameters.items()
    }


def _bind_function(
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
            defaults = dict(zip(reversed(positional), reversed(values), strict=False))
        else:
            defaults = dict(
                watched("named", lambda: tuple((function.__kwdefaults__ or {}).items()))
            )
        return read_fixed(frame, defaults[name]) if name in defaults else None

    watched("__code__", partial(getattr, function, "__code__"))
    return closure, _bind_scope(frame, closure.scope, args, keywords, default)


def _bind_scope(
    frame: Frame, scope: Scope, args: list[Object], keywords: Keywords, default: _Default
) -> list[Object]:
    """A value for each parameter, in order."""
    name = f"`{scope.name}`"
    given = _match(frame, name, Signature(scope.parameters).bind_partial, args, keywords)
    values: list[Object] = []
    for parameter in scope.parameters:
        if parameter.kind is Parameter.VAR_POSITIONAL:
            values.append(tuple_of(given.get(parameter.name, ())))
        elif parameter.kind is Parameter.VAR_KEYWORD:
            values.append(dict_of(given.get(parameter.name, {})))
        elif (value := given.get(parameter.name) or default(parameter.name)) is not None:
            values.append(value)
        else:
            raise frame.refusal(
                f"{name} is missing its argument `{parameter.name}`", "pass a value for it"
            )
    return values


def _match(
    frame: Frame, name: str, bind: Callable[..., Any], args: Iterable[Object], keywords: Keywords
) -> dict[str, Any]:
    try:
        return dict(bind(*args, **keywords).arguments)
    except TypeError as error:
        raise frame.refusal(
            f"{name} cannot be called like this in compiled code: {error}",
            "check the arguments; library functions take only their common ones",
        ) from None
