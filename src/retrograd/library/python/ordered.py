"""`bisect` and `heapq`, which keep a list in order."""

import bisect
import heapq
from typing import Any

from retrograd.library.registry import implements, internal


@implements(bisect.bisect_left)
def bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None) -> int:
    low, high = _searched(a, lo, hi)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if a[middle] < x else (low, middle)
    return low


@implements(bisect.bisect_right)
def bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None) -> int:
    low, high = _searched(a, lo, hi)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if x < a[middle] else (middle + 1, high)
    return low


@internal
def _searched(a: Any, low: int, high: Any) -> tuple[int, int]:
    if low < 0:
        raise ValueError("lo must be non-negative")
    return low, len(a) if high is None else high


@implements(bisect.insort_left)
def insort_left(a: Any, x: Any) -> None:
    a.insert(bisect.bisect_left(a, x), x)


@implements(bisect.insort_right)
def insort_right(a: Any, x: Any) -> None:
    a.insert(bisect.bisect_right(a, x), x)


@internal
def _raise_into_place(heap: Any, position: int, item: Any, top: int) -> None:
    while position > top and item < heap[(position - 1) // 2]:
        heap[position] = heap[(position - 1) // 2]
        position = (position - 1) // 2
    heap[position] = item


@internal
def _sink_into_place(heap: Any, top: int, item: Any) -> None:
    """To the bottom and back up, so that ties fall as they do in `heapq`."""
    position = top
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], position = heap[child], child
    _raise_into_place(heap, position, item, top)


@implements(heapq.heappush)
def heappush(heap: Any, item: Any, /) -> None:
    heap.append(item)
    _raise_into_place(heap, len(heap) - 1, item, 0)


@implements(heapq.heappop)
def heappop(heap: Any, /) -> Any:
    least, last = heap[0], heap.pop()
    if heap:
        _sink_into_place(heap, 0, last)
    return least


@implements(heapq.heapify)
def heapify(heap: Any, /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink_into_place(heap, top, heap[top])


@implements(heapq.nsmallest)
def smallest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[: max(n, 0)]


@implements(heapq.nlargest)
def largest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]
