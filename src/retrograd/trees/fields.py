"""A structured array as one array for each field, which is how compiled code holds it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

RECORD_OF: dict[type, type] = {np.ndarray: np.void, np.recarray: np.record}
_CLASSES = frozenset((*RECORD_OF, *RECORD_OF.values()))


def is_structured(value: Any) -> bool:
    """Whether it is a structured array, or one record of one."""
    return type(value) in _CLASSES and can_split(value.dtype)


def can_split(dtype: np.dtype[Any]) -> bool:
    return bool(dtype.names) and not dtype.hasobject


def is_readable(field: np.dtype[Any]) -> bool:
    """Any other field, such as a string or a date, is only carried along as its bytes."""
    return can_split(field.base) or field.base.char in "?bhilqBHILQfdFD"


def carriers(dtype: np.dtype[Any]) -> list[np.dtype[Any]]:
    """For each field, what a record holds of its array."""
    fields = (dtype[name] for name in dtype.names or ())
    return [each if is_readable(each) else np.dtype(("u1", each.itemsize)) for each in fields]


def fields_of(value: Any) -> list[Any]:
    """Views of its memory."""
    array: Any = np.asarray(value)
    names, places = array.dtype.names, array.dtype.fields
    layout = {"names": names, "formats": carriers(array.dtype), "itemsize": array.itemsize}
    carried = array.view({**layout, "offsets": [places[name][1] for name in names]})
    return [carried[name] for name in names]


def from_fields(dtype: np.dtype[Any], cls: type, fields: Sequence[Any]) -> Any:
    """None stands for zeros. Fields that are views of one such array give it, or a view of it."""
    given = [(k, np.asarray(field)) for k, field in enumerate(fields) if field is not None]
    if not given:
        return None
    k, first = given[0]
    rank = first.ndim - carriers(dtype)[k].ndim
    array = _holding(dtype, fields, rank) if len(given) == len(fields) else None
    if array is None:
        array = np.zeros(first.shape[:rank], dtype)
        targets = fields_of(array)
        for k, field in given:
            targets[k][...] = field
    if cls in (np.recarray, np.record):
        array = array.view(np.recarray)
    return array if cls in RECORD_OF else array[()]


def _holding(dtype: Any, fields: Sequence[Any], rank: int) -> Any:
    first = owner = np.asarray(fields[0])
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    start = first.ctypes.data - dtype.fields[dtype.names[0]][1] - owner.ctypes.data
    with suppress(ValueError, TypeError):  # it would not lie within the owner
        view = np.ndarray(first.shape[:rank], dtype, owner, start, first.strides[:rank])
        if [*map(_place, fields_of(view))] == [_place(np.asarray(each)) for each in fields]:
            return owner if type(owner) is np.ndarray and _place(owner) == _place(view) else view
    return None


def _place(array: Any) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides, array.dtype
