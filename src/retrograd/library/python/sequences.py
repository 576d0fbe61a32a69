"""Sums, products and tests over anything that can be looped over."""

import math
from functools import reduce
from typing import Any

import numpy as np

from retrograd.library.registry import implements, internal

_MOST_PARTIALS = 2100  # floats that share no bit position, from the least subnormal to the greatest


@internal
def fold(function: Any, iterable: Any, total: Any) -> Any:
    for item in iterable:
        total = function(total, item)
    return total


@internal
def fold_from_first(function: Any, iterable: Any) -> Any:
    has_begun = False
    for item in iterable:
        result, has_begun = function(result, item) if has_begun else item, True  # type: ignore[has-type]  # noqa: F821
    if not has_begun:
        raise TypeError("reduce() of empty iterable with no initial value")
    return result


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


@internal
def _plus(x: Any, y: Any) -> Any:
    return x + y


@internal
def _times(x: Any, y: Any) -> Any:
    return x * y


@implements(sum)
def total(iterable: Any, /, start: Any = 0) -> Any:
    return reduce(_plus, iterable, start)


@implements(math.prod)
def product(iterable: Any, /, *, start: Any = 1) -> Any:
    return reduce(_times, iterable, start)


@implements(math.dist)
def distance(p: Any, q: Any, /) -> float:
    """The largest goes first, since a partial length of zero would have no second derivative."""
    length, largest = 0.0, -1
    for k, (x, y) in enumerate(zip(p, q, strict=True)):
        if (size := abs(float(x) - float(y))) > length:
            length, largest = size, k
    for k, (x, y) in enumerate(zip(p, q, strict=True)):
        if k != largest:
            length = math.hypot(length, float(x) - float(y))
    return length


@internal
def _two_sum(x: float, y: float) -> tuple[float, float]:
    """The rounded sum, and what the rounding lost."""
    rounded = x + y
    part = rounded - x
    return rounded, (x - (rounded - part)) + (y - part)


@internal
def _add_exactly(state: Any, item: Any) -> Any:
    """The partials grow in size, share no bit, and add up to all the finite items so far."""
    partials, count, unbounded = state
    carry, kept = float(item), 0
    if not math.isfinite(carry):
        return partials, count, unbounded + carry
    for k in range(count):
        carry, lost = _two_sum(carry, float(partials[k]))
        if lost != 0.0:
            partials[kept] = lost
            kept += 1
    if not math.isfinite(carry):
        raise OverflowError("intermediate overflow in fsum")
    partials[kept] = carry
    return partials, kept + 1, unbounded


@implements(math.fsum)
def exact_sum(iterable: Any, /) -> float:
    partials, count, unbounded = reduce(_add_exactly, iterable, (np.empty(_MOST_PARTIALS), 0, 0.0))
    rounded = lost = 0.0
    while count > 0 and lost == 0.0:
        count -= 1
        rounded, lost = _two_sum(rounded, float(partials[count]))
    # If that was a tie, a smaller partial of the same sign breaks it.
    if count > 0 and (lost < 0.0) == (partials[count - 1] < 0.0):
        away = rounded + 2.0 * lost
        if away - rounded == 2.0 * lost:
            rounded = away
    return rounded if unbounded == 0.0 else unbounded
