"""The primitives with which the library acts at compile time. See `library/primitives.py`."""

from typing import Any, NoReturn

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_fixed
from retrograd.frontend.core.values import (
    Compound,
    Number,
    Object,
    entries_of,
    is_sequence,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.intrinsics.linalg.helpers import invoke
from retrograd.frontend.python.calls import call
from retrograd.ir.nodes import Const
from retrograd.library import primitives
from retrograd.library.registry import emits
from retrograd.trees.kinds import Static


def python_value(frame: Frame, value: Object) -> Any:
    """What a constant is in Python."""
    if is_sequence(value):
        return tuple(python_value(frame, item) for item in value.items)
    if isinstance(value, Number) and isinstance(value.value, Const):
        return value.value.value
    if not isinstance(value, Static):
        message = f"this argument must be known when compiling, and {what(value)} is not"
        raise frame.refusal(message, "write it in the call, or take it from a global")
    return value.object


@emits(primitives.known)
def known(frame: Frame, function: Static, *args: Object) -> Object:
    try:
        result = function.object(*(python_value(frame, arg) for arg in args))
    except ValueError as error:
        frame.fail(type(error), str(error))
    except (TypeError, LookupError, NotImplementedError) as error:
        raise frame.refusal(str(error.args[0]), "check the arguments") from None
    return read_fixed(frame, result)


@emits(primitives.refuse)
def refuse(frame: Frame, message: Static, hint: Static) -> NoReturn:
    raise frame.refusal(message.object, hint.object)


@emits(primitives.arguments)
def arguments(frame: Frame, signature: Static, args: Compound, keywords: Object) -> Object:
    try:
        given = signature.object.bind(*args.items, **(entries_of(keywords) or {})).arguments
    except TypeError as error:
        raise frame.refusal(str(error), "check the arguments") from None
    parameters = signature.object.parameters.values()
    return tuple_of(given.get(each.name) or literal(each.default) for each in parameters)


@emits(primitives.strictly)
def strictly(frame: Frame, function: Object, *args: Object) -> Object:
    before, frame.session.strict_float = frame.session.strict_float, True
    try:
        return call(frame, function, [*args])
    finally:
        frame.session.strict_float = before


@emits(primitives.in_bounds)
def in_bounds(frame: Frame, function: Object, *args: Object) -> Object:
    return invoke(frame, function, args)
