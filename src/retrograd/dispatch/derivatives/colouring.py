"""Groups the columns, or the rows, of a sparse matrix that can share a lane."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, slots=True)
class Colouring:
    """The product with each colour's indicator is a row of the *compressed* matrix."""

    pattern: Any  # a SciPy CSR array
    by_column: bool
    colours: Any

    @staticmethod
    def best(sparsity: Any, mode: str) -> Colouring:
        """By column, unless the mode says otherwise or rows need far fewer sweeps."""
        pattern = _canonical(sparsity)
        fullest_row = np.diff(pattern.indptr).max(initial=0)
        fullest_column = np.bincount(pattern.indices).max(initial=0)
        by_column = mode == "forward" or (mode == "auto" and fullest_row <= 4 * fullest_column + 8)
        return Colouring(pattern, by_column, colour_columns(pattern if by_column else pattern.T))

    @property
    def count(self) -> int:
        return int(self.colours.max(initial=-1)) + 1

    @property
    def entries(self) -> tuple[Any, Any]:
        """The row and the column of each."""
        counts = np.diff(self.pattern.indptr)
        return np.repeat(np.arange(len(counts)), counts), self.pattern.indices

    @property
    def places(self) -> tuple[Any, Any]:
        """Where each entry lies in the compressed matrix."""
        other, coloured = self.entries[:: 1 if self.by_column else -1]
        return self.colours[coloured], other

    def expand(self, compressed: Any) -> Any:
        pattern = self.pattern
        parts = compressed[self.places], pattern.indices.copy(), pattern.indptr.copy()
        return type(pattern)(parts, pattern.shape)


@dataclass(frozen=True, slots=True)
class StarColouring(Colouring):
    """Of a symmetric matrix. An entry is read in its column or in its row, whichever has the lower
    colour, so a dense row costs one colour and not all of them."""

    @staticmethod
    def of(sparsity: Any) -> StarColouring:
        pattern = _canonical(sparsity)
        if pattern.shape[0] != pattern.shape[1]:
            raise ValueError(f"the sparsity of a Hessian must be square, not {pattern.shape}")
        pattern.data = np.ones(pattern.nnz, bool)
        pattern = _canonical(pattern + pattern.T)
        return StarColouring(pattern, True, _colour_stars(pattern))

    @property
    def places(self) -> tuple[Any, Any]:
        rows, columns = self.entries
        first, second = self.colours[rows], self.colours[columns]
        return np.minimum(first, second), np.where(first < second, columns, rows)


def _canonical(sparsity: Any) -> Any:
    from scipy import sparse  # which is slow to import

    pattern = sparse.csr_array(sparsity, copy=True)
    pattern.sum_duplicates()
    return pattern


def colour_columns(pattern: Any) -> Any:
    """Greedily give each column the lowest colour that none of its rows has yet."""
    columns = pattern.tocsc()
    starts, rows_of = columns.indptr.tolist(), columns.indices.tolist()
    used_in_row = [0] * pattern.shape[0]  # bit sets
    colours = np.zeros(pattern.shape[1], np.int64)
    for column in range(len(colours)):
        rows, used = rows_of[starts[column] : starts[column + 1]], 0
        for row in rows:
            used |= used_in_row[row]
        lowest_free = ~used & (used + 1)
        colours[column] = lowest_free.bit_length() - 1
        for row in rows:
            used_in_row[row] |= lowest_free
    return colours


def _colour_stars(pattern: Any) -> Any:
    """Neighbours differ, and two vertices share a colour only across a neighbour of a lower one."""
    starts, neighbours_of = pattern.indptr.tolist(), pattern.indices.tolist()
    own, around = [0] * pattern.shape[0], [0] * pattern.shape[0]  # bit sets
    for vertex in np.argsort(-np.diff(pattern.indptr), kind="stable").tolist():
        neighbours, used = neighbours_of[starts[vertex] : starts[vertex + 1]], 0
        for each in neighbours:
            if each != vertex:
                used |= own[each] | (around[each] & (own[each] - 1))  # with no colour yet, all
        own[vertex] = lowest_free = ~used & (used + 1)
        for each in neighbours:
            around[each] |= lowest_free
    return np.array([each.bit_length() - 1 for each in own], np.int64)
