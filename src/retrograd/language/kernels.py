"""The parts of a cooperative kernel. Under CPython they are plain ranges and zeroed arrays."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def blocks(count: int, /, *, independent: bool = False) -> range:
    """A `prange` whose iterations are blocks of threads that can cooperate.

    >>> def double(x):
    ...     for b in rg.blocks(len(x)):
    ...         for t in rg.threads(2):
    ...             x[b, t] *= 2
    ...     return x
    >>> rg.jit(double)(np.ones((1, 2)))
    array([[2., 2.]])
    """
    return range(count)


def threads(first: int, stop: int | None = None, /, *, independent: bool = False) -> range:
    """A `prange` inside `blocks`, whose iteration `t` runs on thread `t` of the block.

    The compiler places whatever barriers the threads need between one such loop and the next.

    >>> def halves(out):
    ...     for _ in rg.blocks(1):
    ...         for t in rg.threads(2):
    ...             out[t] = 1
    ...         for t in rg.threads(2, 4):
    ...             out[t] = out[t - 2] + 1
    ...     return out
    >>> rg.jit(halves)(np.zeros(4))
    array([1., 1., 2., 2.])
    """
    return range(first) if stop is None else range(first, stop)


def shared(shape: int | tuple[int, ...], dtype: DTypeLike = float) -> NDArray[Any]:
    """Zeros that all the threads of a block can read and write.

    >>> def reverse_rows(x):
    ...     for b in rg.blocks(len(x)):
    ...         tile = rg.shared(3)
    ...         for t in rg.threads(3):
    ...             tile[t] = x[b, t]
    ...         for t in rg.threads(3):
    ...             x[b, t] = tile[2 - t]
    ...     return x
    >>> rg.jit(reverse_rows)(np.array([[1.0, 2.0, 3.0]]))
    array([[3., 2., 1.]])
    """
    return np.zeros(shape, dtype)


def private(n: int, shape: int | tuple[int, ...] = (), dtype: DTypeLike = float) -> NDArray[Any]:
    """Zeros of this shape for each of `n` threads. Thread `t` may use only element `t`.

    >>> def rotate_rows(x):
    ...     for b in rg.blocks(len(x)):
    ...         kept = rg.private(3)
    ...         for t in rg.threads(3):
    ...             kept[t] = x[b, (t + 1) % 3]
    ...         for t in rg.threads(3):
    ...             x[b, t] = kept[t]
    ...     return x
    >>> rg.jit(rotate_rows)(np.array([[1.0, 2.0, 3.0]]))
    array([[2., 3., 1.]])
    """
    return np.zeros((n, *shape) if isinstance(shape, tuple | list) else (n, shape), dtype)
