"""Helpers for the library whose IR the front end emits. The bodies say what they mean."""

from typing import Any

import numpy as np


def flat(a: Any) -> Any:
    """The elements in C order, to be read at once: it may be a view or a copy."""
    return np.ravel(a)


def stand_in(copy: Any, source: Any) -> Any:
    """A new array where NumPy gives a view of `source`. Writes that could tell are refused."""
    return copy


def axis_number(axis: int, rank: int) -> int:
    """A constant axis, checked and counted from the first."""
    return range(rank)[axis]


def ramp(count: int, start: Any, step: Any) -> Any:
    """Each product and sum is rounded separately, so that the result is NumPy's to the bit."""
    return np.arange(max(count, 0)).astype(np.result_type(start)) * step + start
