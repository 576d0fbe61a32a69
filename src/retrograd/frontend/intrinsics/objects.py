"""Questions about types, and functions on dataclasses and functions."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    Instance,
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
from retrograd.frontend.python.attributes import get_attribute, set_field
from retrograd.frontend.python.calls import call
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import PARTIAL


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
    return _at_compile_time(issubclass, frame, Static(class_of(value)), classes)


@emits(type)
def type_of(frame: Frame, value: Object, /) -> Object:
    return Static(class_of(value))


@emits(getattr)
def attribute(frame: Frame, owner: Object, name: Object, /) -> Object:
    return get_attribute(frame, owner, str(_known(frame, name)))


@emits(object.__setattr__)
def set_frozen_field(frame: Frame, owner: Object, name: Object, value: Object, /) -> Object:
    set_field(frame, _dataclass(frame, owner), str(_known(frame, name)), value)
    return NONE


@emits(dataclasses.replace)
def replace(frame: Frame, owner: Object, /, **changes: Object) -> Object:
    cls = _dataclass(frame, owner).kind.cls
    kept = [f.name for f in dataclasses.fields(cls) if f.init and f.name not in changes]
    fields = {name: get_attribute(frame, owner, name) for name in kept}
    return call(frame, Static(cls), [], fields | changes)


@emits(functools.partial)
def make_partial(frame: Frame, function: Object, /, *args: Object, **keywords: Object) -> Object:
    return Compound(PARTIAL, (function, tuple_of(args), dict_of(keywords)))


def _dataclass(frame: Frame, value: Object) -> Instance:
    if not isinstance(value, Instance):
        raise frame.refusal(f"expected a dataclass instance, not {what(value)}", "use a dataclass")
    return value
