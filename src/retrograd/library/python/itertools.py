"""`itertools`, as generators that read their sources no sooner than Python does."""

import itertools
import operator
from collections.abc import Iterator
from typing import Any

from retrograd.library.primitives import refuse
from retrograd.library.python.containers import item_of
from retrograd.library.registry import implements, internal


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
