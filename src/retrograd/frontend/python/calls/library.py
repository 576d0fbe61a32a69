"""Calls of the functions in the registry."""

import io
from collections import deque
from collections.abc import Callable
from functools import cache, lru_cache, partial
from types import ClassMethodDescriptorType, FunctionType
from typing import Any

import numpy as np

from retrograd.frontend.arrays.creation import from_sequence
from retrograd.frontend.arrays.loop_nests import note_models
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    NdArray,
    Object,
    class_of,
    is_sequence,
    kind_of,
    what,
)
from retrograd.frontend.objects.closures import freeze
from retrograd.frontend.objects.columns import size_of
from retrograd.frontend.objects.exports import LONGEST_HELD
from retrograd.frontend.objects.iterators import Suspended, unpack
from retrograd.frontend.python.calls.binding import Keywords, bind_function, match_arguments
from retrograd.frontend.python.scalars.float_errors import check_function
from retrograd.ir.nodes import Const
from retrograd.language.signatures import signature_of
from retrograd.library.registry import Arrays, Implementation, overridden
from retrograd.trees.packing import has_columns
from retrograd.trees.sorts import LIST

_IN_C_ORDER = (np.ndarray.copy, np.ascontiguousarray, np.matmul, np.dot, np.outer, np.full)
_RECEIVERS: dict[type, Any] = {io.TextIOWrapper: io.TextIOBase, set: set | frozenset}
_signature = cache(signature_of)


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


def call_library(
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
