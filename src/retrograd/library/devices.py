"""The forms that some functions take on a GPU, where one thread must never walk a whole array."""

from typing import Any

import numpy as np

from retrograd.library.primitives import intrinsic
from retrograd.library.registry import internal

# on_device(): whether the code is for one. It is a constant, so a CPU's code never sees these.
on_device = intrinsic("on_device")
# vendor(routine, target, *operands): whether one of NVIDIA's libraries has written the target.
vendor = intrinsic("vendor")


@internal
def places_of_set(flags: Any) -> Any:
    """`flatnonzero`, by a running count."""
    ends = np.cumsum(flags != 0)
    places = np.empty(ends[-1] if len(ends) else 0, np.int64)
    for k in range(len(places)):
        low, high = k, len(ends) - 1
        while low < high:
            middle = (low + high) >> 1
            if ends[middle] > k:
                high = middle
            else:
                low = middle + 1
        places[k] = low
    return places


@internal
def order_by_merging(before: Any, line: Any) -> Any:
    """A stable merge sort, in which each place of a merged run finds its own element."""
    n = len(line)
    order, merged, run = np.arange(n), np.empty(n, np.int64), 1
    while run < n:
        for k in range(n):
            start = k - k % (2 * run)
            middle, end = min(start + run, n), min(start + 2 * run, n)
            # The places before k take the left run up to i, and the right one up to middle + k - i.
            i, high = max(start, middle + k - end), min(k, middle)
            while i < high:
                probe = (i + high) >> 1
                if before(line[order[middle + k - probe - 1]], line[order[probe]]):
                    high = probe
                else:
                    i = probe + 1
            j = middle + k - i
            is_right = i == middle or (j < end and before(line[order[j]], line[order[i]]))
            merged[k] = order[j if is_right else i]
        order[:] = merged
        run *= 2
    return order
