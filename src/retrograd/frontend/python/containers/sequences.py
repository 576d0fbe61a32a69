"""Lists and tuples joined and repeated, and tuples of any length."""

import ast
from functools import partial

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.layouts import Promotable
from retrograd.frontend.core.values import (
    Object,
    class_of,
    is_sequence,
    python_constant,
    tuple_of,
)
from retrograd.frontend.objects.columns import (
    new_container,
)
from retrograd.frontend.objects.exports import LONGEST_HELD
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.containers.holding import make_list
from retrograd.library.python import containers, iteration
from retrograd.trees.kinds import Static
from retrograd.trees.limits import require_modest_value


def is_list_or_tuple(value: Object) -> bool:
    return is_sequence(value) or class_of(value) is list


def on_sequences(frame: Frame, op: ast.operator, left: Object, right: Object) -> Object:
    """`+` and `*`."""
    sequence, other = (left, right) if is_list_or_tuple(left) else (right, left)
    is_list = class_of(sequence) is list
    make = partial(make_list, frame) if is_list else tuple_of
    if isinstance(op, ast.Add) and is_list_or_tuple(other) and (class_of(other) is list) == is_list:
        if is_sequence(sequence) and is_sequence(other):
            return make(sequence.items + other.items)
        return call(frame, Static(iteration.joined), [left, right])
    if isinstance(op, ast.Mult):
        count = python_constant(other)
        if (
            is_sequence(sequence)
            and isinstance(count, int)
            and (count <= LONGEST_HELD or not is_list)
        ):
            require_modest_value(sequence.size * count)
            return make(sequence.items * count)
        if is_list:
            return call(frame, Static(iteration.repeated), [sequence, other])
    raise frame.refusal(
        "tuples can only be joined with +, or repeated a constant number of times",
        "use a list, or an array for arithmetic",
    )


def allow_any_length(frame: Frame, message: str) -> None:
    """A tuple has a length of run time only if no constant or unrolling can give it a fixed one."""
    if (origin := f"tuple {frame.site}") not in frame.session.layouts.promoted:
        raise Promotable(message, frame.b.at, hint="use a list or an array").lifted_by(origin)


def tuple_of_any_length(frame: Frame, iterable: Object) -> Object:
    made = new_container(frame, containers.Tuple, frame.site)
    call(frame, Static(iteration.fill), [made, iterable])
    return made
