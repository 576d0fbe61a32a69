"""Finds where a matrix has entries, by asking which rows a set of columns reaches.

The columns start as one block. Each round cuts every block in eight, and asks about many blocks at
once if no row may meet two of them. So a band takes a few dozen questions for each eightfold size.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from retrograd.dispatch.derivatives.colouring import colour_columns

# From a stack of sets of columns to a stack of sets of rows, both as booleans.
Reach = Callable[[Any], Any]

_PARTS = 8
_COLOURS_AT_ONCE = 4
# So few rows that meet so many blocks are not looked into further.
_FEW_ROWS, _MANY_BLOCKS = 16, 64

is_marking = ContextVar("is_marking", default=False)


@contextmanager
def marking() -> Iterator[None]:
    """Forward sweeps made meanwhile carry marks, as in `autodiff/dependences.py`."""
    token = is_marking.set(True)
    try:
        yield
    finally:
        is_marking.reset(token)


def find_pattern(reach: Reach, shape: tuple[int, int]) -> Any:
    """A CSR array that covers the entries, and is exact but for a few nearly dense rows."""
    width = _PARTS
    while width < shape[1]:
        width *= _PARTS
    rows = np.arange(shape[0] if shape[1] else 0)
    blocks, full = np.zeros_like(rows), []
    while width > 1:
        counts = np.bincount(rows, minlength=shape[0])
        usual = np.sort(counts)[-_FEW_ROWS - 1] if len(counts) > _FEW_ROWS else 0
        is_full = counts[rows] > _MANY_BLOCKS + 4 * usual
        if is_full.any():
            columns = (width * blocks[is_full, None] + np.arange(width)).ravel()
            full.append((np.repeat(rows[is_full], width), columns))
        rows, blocks, is_exact = _cut(reach, shape, rows[~is_full], blocks[~is_full], width)
        width //= _PARTS
        if width == 1 and not is_exact:
            rows, blocks, _ = _cut(reach, shape, rows, blocks, 1)
    rows, columns = map(np.concatenate, zip((rows, blocks), *full, strict=True))
    return _ones(rows[columns < shape[1]], columns[columns < shape[1]], shape)


def _cut(reach: Reach, shape: tuple[int, int], rows: Any, blocks: Any, width: int) -> Any:
    """The parts of these blocks that each row meets, and whether it surely meets them all.

    Scattered entries would give every large block a colour of its own. Colours are then shared, at
    the price of some parts that a later round rules out.
    """
    parts = min(width, _PARTS)
    colours = colour_columns(_ones(rows, blocks, (shape[0], -(-shape[1] // width))))
    count, most = colours.max(initial=0) + 1, 4 * np.bincount(rows).max(initial=1)
    if not (is_exact := count <= most or width == 1):
        count, colours = most, np.random.default_rng(width).integers(most, size=len(colours))
    block, within = np.divmod(np.arange(shape[1]), width)
    question, own = colours[block] * parts + within * parts // width, colours[blocks]
    found = []
    for start in range(0, count, _COLOURS_AT_ONCE):
        stop = min(start + _COLOURS_AT_ONCE, count)
        reached = reach(question == np.arange(start * parts, stop * parts)[:, None])
        (asked,) = np.nonzero((start <= own) & (own < stop))
        by_part = reached.reshape(stop - start, parts, shape[0])
        which, part = np.nonzero(by_part[own[asked] - start, :, rows[asked]])
        found.append((rows[asked[which]], blocks[asked[which]] * parts + part))
    rows, blocks = map(np.concatenate, zip(*found, strict=True))
    is_inside = blocks * (width // parts) < shape[1]
    return rows[is_inside], blocks[is_inside], is_exact


def _ones(rows: Any, columns: Any, shape: tuple[int, int]) -> Any:
    from scipy import sparse  # which is slow to import

    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def probe(size: int) -> Any:
    """A vector with which a product shows any entry that a pattern has missed."""
    return np.random.default_rng(0).uniform(1, 2, size)


def accounts_for(product: Any, expected: Any, size: Any) -> bool:
    """Whether a product with the `probe` is what a pattern's entries give, up to the rounding of
    terms whose absolute values add up to `size`."""
    slack = np.finfo(product.dtype).eps ** 0.75 * size
    with np.errstate(invalid="ignore"):
        is_unknown = ~(np.isfinite(product) | np.isfinite(expected))
        return bool(np.all((np.abs(product - expected) <= slack) | is_unknown))
