"""NumPy's functions of structured arrays that are made of others."""

import math
from typing import Any

import numpy as np

from retrograd.library.primitives import known, refuse
from retrograd.library.registry import internal


@internal
def converted(rows: Any, dtype: Any) -> Any:
    """From a tuple for each record, in lists, or from another structured array."""
    result = np.zeros(_extents(rows), dtype)
    _fill(result, rows)
    return result


@internal
def _extents(rows: Any) -> Any:
    if isinstance(rows, list):
        return (len(rows), *_extents(rows[0])) if len(rows) else (0,)
    return () if isinstance(rows, tuple) else np.shape(rows)


@internal
def _fill(target: Any, rows: Any) -> None:
    if not isinstance(rows, list):
        target[...] = rows
    elif len(rows) != len(target):
        raise ValueError("setting an array element with a sequence: the rows differ in shape")
    elif len(rows):
        for k, row in enumerate(rows):
            _fill(target[k, ...], row)


@internal
def size(a: Any) -> int:
    return math.prod(a.shape)


@internal
def concatenate(arrays: Any) -> Any:
    first, start = arrays[0], 0
    result = np.empty((sum([len(each) for each in arrays]), *first.shape[1:]), first.dtype)
    for each in arrays:
        if each.dtype != first.dtype:
            refuse("these arrays have different fields", "convert them with astype first")
        if each.shape[1:] != first.shape[1:]:
            raise ValueError("all the input array dimensions except the first must match exactly")
        result[start : start + len(each)] = each
        start += len(each)
    return result


def _least_first(dtype: Any, order: Any) -> tuple[str, ...]:
    """The fields that `order` leaves out still break ties."""
    first = (order,) if isinstance(order, str) else order or ()
    return (*first, *(name for name in dtype.names if name not in first))[::-1]


@internal
def argsort(a: Any, *, kind: Any = None, order: Any = None) -> Any:
    keys = tuple([a[name] for name in known(_least_first, a.dtype, order)])
    if any(key.ndim != 1 for key in keys):
        refuse("only a 1-d array of plain fields can be sorted", "index by np.argsort(a['x'])")
    return np.lexsort(keys)


@internal
def sort(a: Any, *, kind: Any = None, order: Any = None) -> Any:
    return a[argsort(a, order=order)]


@internal
def sort_in_place(a: Any, *, kind: Any = None, order: Any = None) -> None:
    a[...] = sort(a, order=order)


FORMS: dict[object, Any] = {
    np.size: size,
    np.concatenate: concatenate,
    np.argsort: argsort,
    np.sort: sort,
    np.ndarray.sort: sort_in_place,
}
