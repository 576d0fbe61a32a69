"""Structured arrays. Each field of floats is adopted apart; see Note [Adoption]."""

from typing import Any

import numpy as np

from retrograd.interpreted import places
from retrograd.interpreted.places import NDArray, Window


def is_records(value: Any) -> bool:
    return issubclass(type(value), np.ndarray | np.void) and value.dtype.names is not None


def float_fields(records: Any) -> list[NDArray]:
    """Views of the fields that hold floats, at any depth."""
    whole = np.asarray(records)
    if whole.dtype.names is None:
        return [whole] if whole.dtype.kind in "fc" else []
    return [each for name in whole.dtype.names for each in float_fields(whole[name])]


def window_in(field: NDArray, view: NDArray) -> Window | None:
    """Where a view lies in a contiguous copy of a field of flat records; None if elsewhere."""
    record, width = field.strides[0], field[:1].size

    def elements(distance: int) -> int:
        count, rest = divmod(abs(distance), record)
        return int(np.sign(distance)) * (count * width + rest // field.itemsize)

    start = places.address(view) - places.address(field)
    if view.dtype != field.dtype or start % record >= width * field.itemsize:
        return None
    strides = tuple(map(elements, view.strides))
    return Window(elements(start) if view.size else 0, view.shape, strides)
