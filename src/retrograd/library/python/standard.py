"""The parts of `itertools`, `collections`, `dataclasses`, `statistics` and `sys` in common use."""

import copy
import dataclasses
import itertools
import math
import operator
import statistics
import sys
from collections.abc import Iterator
from typing import Any

from retrograd.library.primitives import refuse
from retrograd.library.python.containers import item_of
from retrograd.library.registry import implements, internal

_ABSENT = object()


@implements(itertools.chain)
def chain(*iterables: Any) -> Any:
    for iterable in iterables:
        yield from iterable


@implements(itertools.count)
def count(start: Any = 0, step: Any = 1) -> Any:
    while True:
        yield start
        start = start + step


@implements(itertools.islice)
def some_items(iterable: Any, /, *bounds: Any) -> Any:
    window = slice(*bounds)
    start, step = window.start or 0, window.step or 1
    if start < 0 or step < 0 or (window.stop is not None and window.stop < 0):
        raise ValueError("the bounds of islice() must not be negative")
    if window.stop is None or max(start, window.stop) > 0:
        for position, item in enumerate(iterable):
            is_inside = position >= start and (window.stop is None or position < window.stop)
            if is_inside and (position - start) % step == 0:
                yield item
            if window.stop is not None and position + 1 >= max(start, window.stop):
                return


@implements(itertools.pairwise)
def pairwise(iterable: Any, /) -> Any:
    has_begun = False
    for item in iterable:
        if has_begun:
            yield earlier, item  # type: ignore[has-type]  # noqa: F821
        earlier, has_begun = item, True  # noqa: F841


@implements(itertools.combinations)
def combinations(iterable: Any, r: int) -> Any:
    items = list(iterable)
    yield from _combinations(items, 0, r, (), 1)


@implements(itertools.combinations_with_replacement)
def combinations_with_replacement(iterable: Any, r: int) -> Any:
    items = list(iterable)
    yield from _combinations(items, 0, r, (), 0)


@internal
def _combinations(items: Any, start: int, r: int, chosen: Any, gap: int) -> Any:
    if len(chosen) == r:
        yield chosen
    else:
        for k in range(start, len(items)):
            yield from _combinations(items, k + gap, r, (*chosen, items[k]), gap)


@implements(itertools.permutations)
def permutations(iterable: Any, r: Any = None) -> Any:
    items = list(iterable)
    for order in _orders(len(items), len(items) if r is None else r, ()):
        yield tuple(items[k] for k in order)


@internal
def _orders(count: int, r: int, chosen: Any) -> Any:
    if len(chosen) == r:
        yield chosen
    else:
        for k in range(count):
            if k not in chosen:
                yield from _orders(count, r, (*chosen, k))


@implements(vars(itertools.chain)["from_iterable"])
def chain_from(cls: Any, iterables: Any, /) -> Any:
    for iterable in iterables:
        yield from iterable


@implements(itertools.accumulate)
def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    total, step = initial, operator.add if func is None else func
    if total is not None:
        yield total
    for item in iterable:
        total = latest = item if total is None else step(total, item)
        yield latest


@implements(itertools.repeat)
def repeat(object: Any, times: Any = None) -> Any:
    done = 0
    while times is None or done < times:
        yield object
        done += 1


@implements(itertools.cycle)
def cycle(iterable: Any, /) -> Any:
    items = []
    for item in iterable:
        items.append(item)
        yield item
    while items:
        yield from items


@implements(itertools.zip_longest)
def zip_longest(*iterables: Any, fillvalue: Any = None) -> Any:
    for each in iterables:
        if isinstance(each, Iterator):
            refuse("`zip_longest` cannot take an iterator", "make a list of it first")
    k = 0
    while any(k < len(each) for each in iterables):
        yield tuple(item_of(each, k) if k < len(each) else fillvalue for each in iterables)
        k += 1


@implements(itertools.starmap)
def starmap(function: Any, iterable: Any, /) -> Any:
    for args in iterable:
        yield function(*args)


@implements(itertools.takewhile)
def takewhile(predicate: Any, iterable: Any, /) -> Any:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@implements(statistics.fmean, statistics.mean)
def fmean(data: Any) -> float:
    items = list(data)
    if not items:
        raise statistics.StatisticsError("mean requires at least one data point")
    return math.fsum(items) / len(items)


@implements(statistics.variance)
def variance(data: Any) -> float:
    return _squared_deviation(list(data), 1)


@implements(statistics.pvariance)
def population_variance(data: Any) -> float:
    return _squared_deviation(list(data), 0)


@implements(statistics.stdev)
def deviation(data: Any) -> float:
    return math.sqrt(_squared_deviation(list(data), 1))


@implements(statistics.pstdev)
def population_deviation(data: Any) -> float:
    return math.sqrt(_squared_deviation(list(data), 0))


@internal
def _squared_deviation(items: Any, lost: int) -> float:
    if len(items) <= lost:
        raise statistics.StatisticsError("there are too few data points")
    centre = math.fsum(items) / len(items)
    return math.fsum([(item - centre) ** 2 for item in items]) / (len(items) - lost)


@internal
def member_with(cls: Any, value: Any) -> Any:
    for member in cls:
        if member.value == value:
            return member
    raise ValueError(f"{value} is not a valid {cls.__name__}")


@implements(dataclasses.asdict)
def as_dict(obj: Any) -> Any:
    return {each.name: _plain(getattr(obj, each.name)) for each in dataclasses.fields(obj)}


@internal
def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return as_dict(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*[_plain(item) for item in value])
    if isinstance(value, list | tuple):
        return type(value)([_plain(item) for item in value])
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return copy.deepcopy(value)


@implements(float.is_integer)
def is_whole(x: float, /) -> bool:
    return bool(x % 1 == 0)


@implements(int.bit_length)
def bit_length(n: int, /) -> int:
    bits = 0
    while n != 0:
        n, bits = n // 2 if n > 0 else -((n + 1) // 2), bits + 1
    return bits


@implements(sys.exit)
def exit_with(status: Any = _ABSENT, /) -> None:
    raise SystemExit(0) if status is _ABSENT else SystemExit(status)


@internal
def between(enter: Any, leave: Any) -> Any:
    """A context manager."""
    enter()
    try:
        yield
    finally:
        leave()


@internal
def make_named_tuple(cls: Any, iterable: Any) -> Any:
    return cls(*iterable)


@internal
def replace_fields(old: Any, /, **changes: Any) -> Any:
    return type(old)(**{**old._asdict(), **changes})
