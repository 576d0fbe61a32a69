"""Stores in arrays. A plain one that is given a differentiated value is adopted first."""

from collections.abc import Callable
from contextlib import nullcontext
from operator import itemgetter
from typing import Any

import numpy as np

from retrograd.interpreted import graph
from retrograd.interpreted.adoption import (
    adopt,
    bare,
    lift,
    plain_instance,
)
from retrograd.interpreted.complex_parts import unlocked
from retrograd.interpreted.conversions import (
    asarray,
    holds_active,
    operand,
    truncated,
    values_of,
)
from retrograd.interpreted.elementwise import NUMBERS
from retrograd.interpreted.graph import ACTIVE, Array, Scalar, plain
from retrograd.interpreted.loads import (
    is_basic,
    moved,
    position_of,
    positions_of,
    set_element,
    view_of,
)
from retrograd.interpreted.places import NDArray
from retrograd.interpreted.records import float_fields, is_records


def _store_records(target: Any, value: Any) -> None:
    """`target[...] = value`, for a view of records."""
    if type(value) is list:
        for k, item in enumerate(value):
            _store_records(target[k, ...], item)
        return
    names = target.dtype.names
    if is_records(value):
        value = tuple(np.asarray(value)[name] for name in value.dtype.names)
    items = value if type(value) is tuple else [value] * len(names)
    for name, item in zip(names, items, strict=True):
        assign(target[name], ..., item)


def new_records(value: Any, dtype: Any) -> NDArray:
    """`np.array(value, dtype)`, for a structured dtype."""
    _store_records(made := np.array(values_of(value), dtype), value)
    return made


def copied_records(records: Any, select: Callable[[Any], Any]) -> Any:
    """The result of a function that only copies some of them."""
    made, whole = select(plain_instance(records)), np.asarray(records)
    at = select(np.arange(whole.size).reshape(whole.shape))
    for own, given in zip(float_fields(made), float_fields(whole), strict=True):
        assign(own, ..., lift(given).reshape(-1, *given.shape[whole.ndim :])[at])
    return made


def _with_ellipsis(key: Any) -> tuple[Any, ...]:
    """A basic key that gives a view even of one element."""
    key = key if type(key) is tuple else (key,)
    return key if ... in key else (*key, ...)


def store(array: Array, key: Any, value: Any) -> None:
    if array.window_ and not array.value_.flags.writeable:
        with unlocked(array, key) as own:
            return store(own, key, value)
    if type(value) is Scalar or type(value) in NUMBERS:
        if (position := position_of(array, key)) is not None:
            return set_element(array, position, value)
    else:
        value = asarray(value)
    if (
        key is ...
        and array.window_ is None
        and type(value) is Array
        and (value.value_.shape, value.value_.dtype) == (array.value_.shape, array.value_.dtype)
    ):
        return graph.replace(array, value)
    if is_basic(key):
        target = view_of(array, _with_ellipsis(key))
        if type(value) is Array and (value.buffer_, value.window_) == (
            array.buffer_,
            target.window_,
        ):
            return None  # the last step of `a[key] += x`
        place = target.place_
    else:
        place = positions_of(array, key)
    if (extra := np.ndim(plain(value)) - len(place.shape)) > 0:
        value = moved(value, lambda each: each.reshape(each.shape[extra:]))
    if type(place) is np.ndarray and place.size > 1:
        order, last = np.arange(place.size), np.empty(array.buffer_.data.size, np.intp)
        last[place.ravel()] = order
        if not (wins := last[place.ravel()] == order).all():  # a repeated position keeps its last
            value = moved(
                asarray(value), lambda each: np.broadcast_to(each, place.shape).flat[wins]
            )
            place = place.ravel()[wins]
    return graph.put(array, place, value)


def accumulate(array: Array, key: Any, values: Any) -> None:
    """`np.add.at`."""
    with nullcontext(array) if array.value_.flags.writeable else unlocked(array, key) as own:
        graph.add(own, positions_of(own, key), operand(values))


def writable(target: Any, value: Any) -> Any:
    """The array to store `value` in, where the program names `target`. It may get adopted."""
    target = bare(target)
    if type(target) not in ACTIVE and isinstance(target, np.ndarray) and holds_active(value):
        if target.dtype.kind in "fc":
            return adopt(target)
        if target.dtype != object:
            truncated(target)
    return target


def assign(target: Any, key: Any, value: Any) -> None:
    """`target[key] = value`, for an array of either sort."""
    if is_records(target):
        target = np.asarray(target)
        if type(key) is str:
            return assign(target[key], ..., value)
        if is_basic(key):
            return _store_records(target[_with_ellipsis(key)], value)
        _store_records(chosen := copied_records(target, itemgetter(key)), value)
        for name in target.dtype.names:
            assign(target[name], key, chosen[name])
        return None
    target = writable(target, value)
    if type(target) is Array:
        store(target, key, value)
    else:
        target[key] = lift(value) if target.dtype == object else values_of(value)
    return None
