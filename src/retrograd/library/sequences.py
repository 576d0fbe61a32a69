"""Sums, products and tests over anything that can be looped over."""

import math
from typing import Any

from retrograd.library.registry import implements, internal


@internal
def total(iterable: Any, start: Any) -> Any:
    for item in iterable:
        start = start + item
    return start


@internal
def any_true(iterable: Any) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


@internal
def all_true(iterable: Any) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


@implements(math.prod)
def product(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


@implements(math.dist)
def distance(p: Any, q: Any, /) -> float:
    length = 0.0
    for x, y in zip(p, q, strict=True):
        length = math.hypot(length, float(x) - float(y))
    return length
