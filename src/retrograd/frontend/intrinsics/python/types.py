"""Questions about types, and `partial`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    NdArray,
    Number,
    Object,
    class_of,
    dict_of,
    is_sequence,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.python.attributes import member_of
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.library.registry import emits
from retrograd.trees.kinds import Static
from retrograd.trees.sorts import MISSING, PARTIAL
from retrograd.trees.walk import nodes


def _known(frame: Frame, value: Object) -> Any:
    if is_sequence(value):
        return tuple(_known(frame, item) for item in value.items)
    if not isinstance(value, Static):
        raise frame.refusal(f"expected a type or a name, not {what(value)}", "write a constant")
    return value.object


def _at_compile_time(function: Callable[..., Any], frame: Frame, /, *args: Object) -> Object:
    try:
        return literal(function(*(_known(frame, arg) for arg in args)))
    except (TypeError, ValueError) as error:
        raise frame.refusal(str(error), "check the arguments") from None


for _function in (np.dtype, np.finfo, np.iinfo, np.issubdtype, issubclass):
    emits(_function)(functools.partial(_at_compile_time, _function))


@emits(np.result_type)
def result_type(frame: Frame, /, *args: Object) -> Object:
    def sample(value: Object) -> Object:
        if isinstance(value, NdArray):
            return Static(value.element.dtype)
        return Static(class_of(value)()) if isinstance(value, Number) else value

    return _at_compile_time(np.result_type, frame, *map(sample, args))


@emits(isinstance)
def is_instance(frame: Frame, value: Object, classes: Object, /) -> Object:
    for part in nodes(classes):
        check: Any = getattr(type(getattr(part, "object", None)), "__instancecheck__", None)
        if is_handwritten(check) and check.__module__ not in ("abc", "typing"):
            message = f"{what(part)} decides for itself what its instances are"
            raise frame.refusal(message, "test for a plain class")
    return _at_compile_time(issubclass, frame, Static(class_of(value)), classes)


@emits(type)
def type_of(frame: Frame, value: Object, /) -> Object:
    return Static(class_of(value))


@emits(callable)
def is_callable(frame: Frame, value: Object, /) -> Object:
    return literal(member_of(frame, value, "__call__") is not MISSING)


@emits(functools.partial)
def make_partial(frame: Frame, function: Object, /, *args: Object, **keywords: Object) -> Object:
    return Compound(PARTIAL, (function, tuple_of(args), dict_of(keywords)))
