"""Splits a batch of seeds or tangents into groups of SIMD lanes, and joins what comes back.

Users see the batch as a leading axis. In compiled code the lanes are innermost.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from retrograd.dispatch.call import Call

WIDEST = 8


def width_for(call: Call, count: int) -> int:
    """A power of two, so that few widths are ever compiled. A user's rule sees one lane."""
    if call.specialisation.has_rules:
        return 1
    return min(WIDEST, 1 << max(int(count) - 1, 0).bit_length())


def in_groups(batch: Sequence[Any]) -> tuple[Callable[[int, int], Sequence[Any]], int]:
    """A batch that is already in memory, and its size, as `map_lanes` takes them."""
    return lambda start, stop: [each[start:stop] for each in batch], len(batch[0])


def map_lanes(
    run: Callable[[list[Any], bool], Sequence[Any]],
    batch: Callable[[int, int], Sequence[Any]],
    count: int,
    width: int,
) -> list[Any]:
    """`run(inputs, is_last)` on each group of `batch(start, stop)`; its results, batched."""
    joined: list[Any] = []
    for start in range(0, max(count, 1), width):
        stop = min(start + width, count)
        results = run([_pack(each, width) for each in batch(start, stop)], stop == count)
        arrays = map(np.asarray, results)
        lanes = [np.moveaxis(each, -1, 0) if width > 1 else each[None] for each in arrays]
        joined = joined or [np.empty((count, *each.shape[1:]), each.dtype) for each in lanes]
        for whole, each in zip(joined, lanes, strict=True):
            whole[start:stop] = each[: stop - start]
    return joined


def _pack(group: Any, width: int) -> Any:
    packed = np.zeros((*group.shape[1:], width), group.dtype)
    packed[..., : len(group)] = np.moveaxis(group, 0, -1)
    return packed if width > 1 else packed[..., 0]
