"""Refuses, before anything runs, a call whose writes to its arguments would go astray."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from retrograd.trees.flatten import Flat, share_memory


def require_writable(flat: Flat, written: Iterable[int], name_of: Callable[[int], str]) -> None:
    for leaf in written:
        array = flat.leaves[leaf]
        if not array.flags.writeable:
            raise ValueError(f"{name_of(leaf)} is read-only, and the function writes to it")
        original = flat.original_of(array) if flat.copies else array
        if isinstance(original, np.ndarray) and _overlaps_itself(original):
            raise ValueError(
                f"the elements of {name_of(leaf)} overlap, and the function writes to it;"
                " pass a copy"
            )
        if flat.copies and (other := _parted_from(flat, array)) is not None:
            raise ValueError(
                f"the function writes to {name_of(leaf)}, which overlaps {name_of(other)}, and one"
                " of them is a list or an unaligned or byte-swapped array; pass aligned arrays in"
                " native byte order"
            )


def _overlaps_itself(array: np.ndarray[Any, Any]) -> bool:
    """If two elements meet, so do two that are at 0 on every axis before the first that differs."""
    if array.flags.forc:
        return False
    while array.ndim:
        if share_memory(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def _parted_from(flat: Flat, array: np.ndarray[Any, Any]) -> int | None:
    """A leaf that shared memory with `array`, until one of the two was replaced by a copy."""
    original = flat.original_of(array)
    for position, leaf in enumerate(flat.leaves):
        if isinstance(leaf, np.ndarray) and leaf is not array:
            other = flat.original_of(leaf)
            if (original is not array or other is not leaf) and _meet(original, other):
                return position
    return None


def _meet(a: Any, b: Any) -> bool:
    if isinstance(a, list) and isinstance(b, list):
        return not _rows(a).isdisjoint(_rows(b))
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and share_memory(a, b)


def _rows(nest: list[Any]) -> set[int]:
    """The identities of the innermost lists of a rectangular nest."""
    level = [nest]
    while level[0] and isinstance(level[0][0], list):
        level = [row for rows in level for row in rows]
    return set(map(id, level))
