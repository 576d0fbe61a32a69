"""LIL and DOK matrices, which take assignments. The entries of each row are a linked list.

The items are the entries' values, their columns, the entry after each, the first of each row, and
the shape. Entry 0 is a zero that stands for none.
"""

from typing import Any

import numpy as np

from retrograd.library.registry import internal
from retrograd.library.scipy.sparse.tools import matrix, parts


@internal
def empty(cls: Any, shape: Any, dtype: Any) -> Any:
    rows, columns = int(shape[0]), int(shape[1])
    if rows < 0 or columns < 0:
        raise ValueError("the shape of a sparse matrix cannot be negative")
    return matrix(cls, [np.zeros(1, dtype)[0]], [0], [0], np.zeros(rows, np.int64), (rows, columns))


@internal
def in_range(index: Any, size: int) -> int:
    if not -size <= index < size:
        raise IndexError("an index of a sparse matrix is out of range")
    return int(index | 0) + (size if index < 0 else 0)


@internal
def find(a: Any, i: Any, j: Any) -> int:
    _, columns, following, first, shape = parts(a)
    entry, column = int(first[in_range(i, shape[0])]), in_range(j, shape[1])
    while entry and columns[entry] != column:
        entry = following[entry]
    return entry


@internal
def assign(a: Any, i: Any, j: Any, value: Any, is_nothing: bool) -> None:
    values, columns, following, first, shape = parts(a)
    entry, own = find(a, i, j), values[0].dtype.type(value)
    if entry:
        values[entry] = own
    elif not is_nothing:
        values.append(own)
        columns.append(in_range(j, shape[1]))
        following.append(int(first[i]))
        first[i] = len(columns) - 1


@internal
def entries(a: Any) -> Any:
    """Their rows, their columns and their values."""
    values, columns, following, first, _ = parts(a)
    rows, order, count = np.empty(len(columns), np.int32), np.empty(len(columns), np.int64), 0
    own = np.empty(len(columns), np.int32)
    for i in range(len(first)):
        entry = int(first[i])
        while entry:
            rows[count], own[count], order[count] = i, columns[entry], entry
            entry, count = following[entry], count + 1
    found = np.empty(count, values[0].dtype)
    for k in range(count):
        found[k] = values[order[k]]
    return rows[:count], own[:count], found


@internal
def _along(index: Any, size: int) -> Any:
    if isinstance(index, slice):
        return np.arange(*index.indices(size))
    index = np.asarray(index)
    if index.dtype == np.bool_:
        if index.shape != (size,):
            raise IndexError("a mask of a sparse matrix has the wrong length")
        return np.flatnonzero(index)
    return index


@internal
def selected(shape: Any, first: Any, second: Any) -> Any:
    """The rows and the columns of a block, as matrices that broadcast; and its shape."""
    rows, columns = _along(first, shape[0]), _along(second, shape[1])
    if isinstance(first, slice) or isinstance(second, slice) or columns.ndim == 0:
        rows, columns = rows.reshape(-1, 1), columns.reshape(1, -1)
    rows, columns = np.atleast_2d(rows), np.atleast_2d(columns)
    height = len(rows) if len(columns) == 1 else len(columns)
    width = rows.shape[1] if columns.shape[1] == 1 else columns.shape[1]
    if len(rows) not in (1, height) or rows.shape[1] not in (1, width):
        raise IndexError("the rows and the columns of a sparse matrix's block do not broadcast")
    return rows, columns, (height, width)


@internal
def at(block: Any, i: int, j: int) -> Any:
    """An element of a matrix that broadcasts."""
    return block[min(i, block.shape[0] - 1), min(j, block.shape[1] - 1)]


@internal
def block(a: Any, rows: Any, columns: Any, shape: Any) -> Any:
    """The rows, the columns and the values of the entries in it."""
    values, size, count = parts(a)[0], shape[0] * shape[1], 0
    down, across = np.empty(size, np.int32), np.empty(size, np.int32)
    found = np.zeros(size, values[0].dtype)
    for i in range(shape[0]):
        for j in range(shape[1]):
            if entry := find(a, at(rows, i, j), at(columns, i, j)):
                down[count], across[count], found[count] = i, j, values[entry]
                count += 1
    return down[:count].copy(), across[:count].copy(), found[:count].copy()


@internal
def assign_block(a: Any, first: Any, second: Any, value: Any, is_nothing: bool) -> None:
    """`value` is dense."""
    rows, columns, (height, width) = selected(a.shape, first, second)
    if is_nothing and isinstance(second, slice) and width == a.shape[1]:
        for i in range(height):
            parts(a)[3][in_range(rows[i, 0], a.shape[0])] = 0
        return
    given = np.atleast_2d(value)
    is_turned = 1 in (height, width) and given.shape == (width, height)
    if not is_turned and (len(given) not in (1, height) or given.shape[1] not in (1, width)):
        raise ValueError("the value does not have the shape of the sparse matrix's block")
    for i in range(height):
        for j in range(width):
            own = at(given, j if is_turned else i, i if is_turned else j)
            assign(a, at(rows, i, j), at(columns, i, j), own, is_nothing)
