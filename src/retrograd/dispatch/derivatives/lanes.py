"""Splits a batch of seeds or tangents into groups of SIMD lanes, and joins what comes back.

Users see the batch as a leading axis. In compiled code the lanes are innermost.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from retrograd.dispatch.derivatives.values import Shape, as_arrays
from retrograd.ir.types import Type, lanes_for


@dataclass(frozen=True, slots=True)
class Batch:
    """Many seeds or tangents. `part(start, stop)` makes some of them, stacked for each leaf."""

    count: int
    part: Callable[[int, int], Sequence[Any]]

    @staticmethod
    def stacked(arrays: Sequence[Any]) -> "Batch":
        return Batch(len(arrays[0]), lambda start, stop: [each[start:stop] for each in arrays])

    @staticmethod
    def basis(types: Sequence[Type], shapes: Sequence[Shape], colours: Any = None) -> "Batch":
        """Member k is one at the elements of colour k. By default each has a colour of its own."""
        colours = np.arange(total_size(shapes)) if colours is None else colours

        def part(start: int, stop: int) -> list[Any]:
            pieces = split_rows(colours[:, None] == np.arange(start, stop), shapes)
            return as_arrays([np.moveaxis(piece, -1, 0) for piece in pieces], types)

        return Batch(colours.max(initial=-1) + 1, part)


def total_size(shapes: Sequence[Shape]) -> int:
    return sum(map(math.prod, shapes))


def split_rows(stack: Any, shapes: Sequence[Shape]) -> list[Any]:
    """Cut the leading axis into pieces of these shapes."""
    ends = list(accumulate(map(math.prod, shapes)))
    pieces = zip(np.split(stack, ends[:-1]), shapes, strict=True)
    return [piece.reshape(shape + stack.shape[1:]) for piece, shape in pieces]


def split_columns(stack: Any, shapes: Sequence[Shape]) -> list[Any]:
    """The same, with each piece's axes moved to the back."""
    pieces = zip(split_rows(stack, shapes), map(len, shapes), strict=True)
    return [np.moveaxis(piece, range(rank), range(-rank, 0)).copy() for piece, rank in pieces]


def map_lanes(run: Callable[[list[Any], int, bool], Sequence[Any]], batch: Batch) -> list[Any]:
    """`run(inputs, lanes, is_last)` on each group of a batch; its results, batched."""
    count, width = batch.count, lanes_for(batch.count)
    joined: list[Any] = []
    for start in range(0, max(count, 1), width):
        stop = min(start + width, count)
        results = run(
            [_pack(each, width) for each in batch.part(start, stop)], width, stop == count
        )
        arrays = map(np.asarray, results)
        lanes = [np.moveaxis(each, -1, 0) if width > 1 else each[None] for each in arrays]
        joined = joined or [np.empty((count, *each.shape[1:]), each.dtype) for each in lanes]
        for whole, each in zip(joined, lanes, strict=True):
            whole[start:stop] = each[: stop - start]
    return joined


def _pack(group: Any, width: int) -> Any:
    """Spare lanes repeat the last, since a user's rule may not be defined for a zero seed."""
    packed = np.zeros((*group.shape[1:], width), group.dtype)
    packed[...] = group[-1][..., None] if 0 < len(group) < width else 0
    packed[..., : len(group)] = np.moveaxis(group, 0, -1)
    return packed if width > 1 else packed[..., 0]
