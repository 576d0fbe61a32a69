"""The standard library's settings and factories, which are consulted when compiling."""

import collections
import logging
import os
from functools import cache, partial
from typing import Any

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Object, literal, what
from retrograd.frontend.objects.strings import known, on_known_text
from retrograd.library.registry import emits
from retrograd.trees.kinds import Static
from retrograd.trees.sorts import MISSING


def _asked(frame: Frame, owner: Object, method: str, *args: Object) -> Any:
    """What a method of an outside object gives, which is checked again on each call."""
    given = tuple(map(known, args))
    if not isinstance(owner, Static) or MISSING in given:
        message = f"{what(owner)} can be asked only about what is known when compiling"
        raise frame.refusal(message, "pass a constant")
    getter = partial(getattr(owner.object, method), *given)
    return frame.session.environment.guard((id(owner.object), method, given), getter)


@emits(logging.Logger.isEnabledFor)
def _is_enabled(frame: Frame, logger: Object, level: Object) -> Object:
    return literal(_asked(frame, logger, "isEnabledFor", level))


@emits(type(os.environ).__getitem__)
def _variable(frame: Frame, variables: Object, name: Object) -> Object:
    if (value := _asked(frame, variables, "get", name)) is None:
        frame.fail(KeyError, str(known(name)))
    return literal(value)


@emits(collections.namedtuple)
def _named_tuple(frame: Frame, /, *args: Object, **options: Object) -> Object:
    def namedtuple(*given: Any, **named: Any) -> Any:
        return _class_for(*map(_hashable, given), **{k: _hashable(v) for k, v in named.items()})

    return on_known_text(namedtuple, frame, *args, **options)


_class_for: Any = cache(collections.namedtuple)  # every attempt at translation must get one class


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
