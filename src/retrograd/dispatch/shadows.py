"""Arrays that stand beside the arguments: their shadows, and private copies of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from retrograd.runtime.cuda.arrays import DeviceArray, window_of
from retrograd.trees.flatten import native_copy

Groups = Sequence[Sequence[int]]
ARRAYS = np.ndarray, DeviceArray


def make_shadows(
    args: Sequence[Any],
    positions: Sequence[int],
    aliased: Groups,
    lanes: int = 1,
    given: Mapping[int, Any] = {},
) -> list[Any]:
    """For each position what is `given`, or zeros. Those of a group overlap as its arrays do."""
    made = dict(given)
    for group in aliased:
        if members := [k for k in group if k in positions]:
            if len({args[k].dtype for k in group}) > 1:
                raise ValueError(
                    "two arguments share memory under different dtypes, so a write to one would"
                    " hide from the other's derivative; pass a copy"
                )
            made.update(zip(members, _alike([args[k] for k in members], lanes), strict=True))
    lane_axis = (lanes,) if lanes > 1 else ()
    return [
        made[k] if k in made else zeros_beside(args[k], args[k].shape + lane_axis, args[k].dtype)
        for k in positions
    ]


def shadow_groups(aliased: Groups, positions: Sequence[int], start: int) -> list[list[int]]:
    """The groups among shadows that were appended to the arguments at `start`."""
    return [[start + positions.index(k) for k in group if k in positions] for group in aliased]


def with_copies(args: Sequence[Any], positions: Iterable[int], aliased: Groups) -> list[Any]:
    """The arguments, with copies at `positions` and throughout the groups."""
    copies = list(args)
    for k in set(positions).difference(*aliased):
        copies[k] = args[k].copy() if isinstance(args[k], DeviceArray) else native_copy(args[k])
    for group in aliased:
        for k, copy in zip(group, _alike([args[k] for k in group], 1), strict=True):
            copy[...] = args[k]
            copies[k] = copy
    return copies


def zeros_beside(beside: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    if isinstance(beside, DeviceArray):
        return DeviceArray.zeros(beside.stream, shape, dtype)
    # Loops over an argument in Fortran order follow its grain, and so must suit its shadow too.
    return np.zeros(shape, dtype, "F" if shape == beside.shape and beside.flags.fnc else "C")


def _alike(given: Sequence[Any], lanes: int) -> list[Any]:
    """Zeroed arrays that lie in one new buffer just as these lie in memory."""
    arrays = list(map(window_of, given))
    lows, highs = zip(*map(byte_bounds, arrays), strict=True)
    origin = min(lows) // 16 * 16
    buffer = zeros_beside(given[0], (-((origin - max(highs)) // 16) * 16 * lanes,), np.uint8)
    made = []
    for array in arrays:
        first = window_of(buffer)[(array.ctypes.data - origin) * lanes :].view(array.dtype)
        shape, strides = array.shape, tuple(stride * lanes for stride in array.strides)
        if lanes > 1:
            shape, strides = (*shape, lanes), (*strides, array.itemsize)
        made.append(as_strided(first, shape, strides))
    return (
        [DeviceArray(each, buffer.stream) for each in made]
        if isinstance(buffer, DeviceArray)
        else made
    )
