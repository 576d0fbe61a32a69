"""Builtins and methods that serve containers however they are held, and lazy iterators."""

from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

from retrograd.library.python.containers import index_of, item_of
from retrograd.library.registry import implements, internal

_ABSENT = object()

implements(list.index, tuple.index, deque.index)(index_of)


@internal
@implements(list.count, tuple.count, deque.count)
def count_of(sequence: Any, value: Any, /) -> int:
    return sum(1 for item in sequence if item == value)


@implements(list.copy)
def copy_list(items: Any, /) -> Any:
    return list(items)


@implements(dict.copy)
def copy_dict(entries: Any, /) -> Any:
    return dict(entries)


@internal
@implements(dict.update, OrderedDict.update)
def update(entries: Any, other: Any = (), /, **named: Any) -> None:
    for source in (other, named):
        for key, value in source.items() if isinstance(source, dict) else source:
            entries[key] = value


@implements(dict.setdefault, OrderedDict.setdefault)
def set_default(entries: Any, key: Any, default: Any = None, /) -> Any:
    if key not in entries:
        entries[key] = default
    return entries[key]


@implements(slice.indices)
def indices(bounds: slice, length: int, /) -> tuple[int, int, int]:
    step = 1 if bounds.step is None else bounds.step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, length) if step > 0 else (-1, length - 1)
    start = _clamped(bounds.start, length, low, high, low if step > 0 else high)
    return start, _clamped(bounds.stop, length, low, high, high if step > 0 else low), step


@internal
def _clamped(bound: Any, length: int, low: int, high: int, default: int) -> int:
    if bound is None:
        return default
    return int(min(max(bound + length if bound < 0 else bound, low), high))


@implements(sorted)
def in_order(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(iterable)
    items.sort(key=key, reverse=reverse)
    return items


@internal
def sliced(items: Any, key: slice) -> Any:
    return [items[k] for k in range(*key.indices(len(items)))]


@internal
def parted(items: Any, before: int, after: int) -> Any:
    """The values for the targets before a starred one, for that, and for those after it."""
    end = max(len(items) - after, before)
    return items[:before], items[before:end], items[end:]


@internal
def copied(container: Any, each: Any) -> Any:
    """A list, a dict or a set anew, with `each` applied to its values unless that is None."""
    if each is None or isinstance(container, set):
        return type(container)(container)
    if isinstance(container, dict):
        return {key: each(value) for key, value in container.items()}
    return [each(item) for item in container]


@internal
def memoised(originals: Any, copies: Any, value: Any, is_same: Any, copy: Any) -> Any:
    """The copy that has been made of this value, or else a new one."""
    position = 0
    while position < len(originals) and not is_same(originals[position], value):
        position += 1
    if position == len(originals):
        made = copy(value)
        position = len(originals)
        originals.append(value)
        copies.append(made)
    return copies[position]


@internal
def joined(*parts: Any) -> Any:
    return [item for part in parts for item in part]


@internal
def repeated(items: Any, times: int) -> Any:
    return [items[k % len(items)] for k in range(len(items) * max(times, 0))]


@internal
def are_equal(first: Any, second: Any) -> bool:
    return len(first) == len(second) and all(first[k] == second[k] for k in range(len(first)))


@internal
def extreme(iterable: Any, greatest: bool, key: Any = None, default: Any = _ABSENT) -> Any:
    """`min` or `max` of anything that `<` can order."""
    found = False
    for item in iterable:
        rank = item if key is None else key(item)
        if not found or (rank > best_rank if greatest else rank < best_rank):  # type: ignore[has-type]  # noqa: F821
            best, best_rank, found = item, rank, True  # noqa: F841
    if found:
        return best
    if default is _ABSENT:
        raise ValueError("the sequence is empty")
    return default


@internal
def collected(iterable: Any) -> Any:
    items: tuple[Any, ...] = ()
    for item in iterable:
        items = (*items, item)
    return items


@internal
def numbered(iterable: Any, number: int) -> Any:
    for item in iterable:
        yield number, item
        number += 1


@implements(map)
def mapped(function: Any, first: Any, /, *others: Any) -> Any:
    if others:
        for items in zip(first, *others):  # noqa: B905
            yield function(*items)
    else:
        for item in first:
            yield function(item)


@implements(filter)
def filtered(function: Any, iterable: Any, /) -> Any:
    for item in iterable:
        if item if function is None else function(item):
            yield item


@internal
def first(iterator: Any, default: Any = _ABSENT) -> Any:
    for item in iterator:
        return item
    if default is _ABSENT:
        raise StopIteration
    return default


@internal
def drained(iterator: Any) -> Any:
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


@internal
def indexed(sequence: Any) -> Any:
    """The items of an object that has `__getitem__` and no `__iter__`."""
    position = 0
    while True:
        try:
            item = sequence[position]
        except IndexError:
            return
        yield item
        position += 1


@internal
def zipped(before: Any, generator: Any, after: Any) -> Any:
    """The others are a `zip` on each side, or None. The generator runs as far as in Python."""
    if before is not None and len(before) == 0:
        return
    for position, item in enumerate(generator):
        if after is not None and position >= len(after):
            return
        left = () if before is None else item_of(before, position)
        yield *left, item, *(() if after is None else item_of(after, position))
        if before is not None and position + 1 >= len(before):
            return


@internal
def transposed(rows: Any) -> Any:
    """`zip(*rows)`, for any number of rows."""
    rows = list(rows)
    count = len(rows[0]) if isinstance(rows[0], tuple) else min(len(row) for row in rows)
    return [tuple(row[k] for row in rows) for k in range(count)]


@internal
def fill(sequence: Any, items: Any) -> None:
    for item in items:
        sequence._append(item)


@internal
def merged(entries: Any, other: Any) -> Any:
    """`entries | other`, which has the class of the first that is more than a dict."""
    made: Any
    if isinstance(entries, Counter) and isinstance(other, Counter):
        made = Counter(entries)
        made |= other
        return made
    model = entries if isinstance(entries, defaultdict | OrderedDict) else other
    if isinstance(model, defaultdict):
        made = defaultdict(model.default_factory, entries)
    else:
        made = OrderedDict(entries) if isinstance(model, OrderedDict) else dict(entries)
    made.update(other)
    return made


@implements(vars(dict)["fromkeys"])
def from_keys(cls: Any, keys: Any, value: Any = None, /) -> Any:
    return cls([(key, value) for key in keys])
