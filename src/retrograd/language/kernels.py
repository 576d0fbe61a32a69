"""The parts of a cooperative kernel. Under CPython they are plain ranges and zeroed arrays."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def blocks(count: int, /, *, independent: bool = False) -> range:
    """A `prange` whose iterations are blocks of threads that can cooperate."""
    return range(count)


def threads(first: int, stop: int | None = None, /, *, independent: bool = False) -> range:
    """A `prange` inside `blocks`, whose iteration `t` runs on thread `t` of the block.

    The compiler places whatever barriers the threads need between one such loop and the next.
    """
    return range(first) if stop is None else range(first, stop)


def shared(shape: int | tuple[int, ...], dtype: DTypeLike = float) -> NDArray[Any]:
    """Zeros that all the threads of a block can read and write."""
    return np.zeros(shape, dtype)


def private(n: int, shape: int | tuple[int, ...] = (), dtype: DTypeLike = float) -> NDArray[Any]:
    """Zeros of this shape for each of `n` threads. Thread `t` may use only element `t`."""
    return np.zeros((n, *shape) if isinstance(shape, tuple | list) else (n, shape), dtype)
