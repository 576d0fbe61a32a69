"""Groups the columns, or the rows, of a sparse Jacobian that can share a lane."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrograd.dispatch.lanes import total_size
from retrograd.language.transforms import Argnums
from retrograd.transforms.protocols import Differentiable
from retrograd.transforms.selection import select_arguments, select_float_result


@dataclass(frozen=True, slots=True)
class Colouring:
    pattern: Any  # a SciPy CSR array
    by_column: bool
    colours: Any

    @staticmethod
    def best(sparsity: Any, mode: str) -> Colouring:
        """By column, unless the mode says otherwise or rows need far fewer sweeps."""
        from scipy import sparse  # whoever has a pattern has SciPy

        pattern = sparse.csr_array(sparsity, copy=True)
        pattern.sum_duplicates()
        fullest_row = np.diff(pattern.indptr).max(initial=0)
        fullest_column = np.bincount(pattern.indices).max(initial=0)
        by_column = mode == "forward" or (mode == "auto" and fullest_row <= 4 * fullest_column + 8)
        return Colouring(pattern, by_column, _colour(pattern if by_column else pattern.T.tocsr()))

    def jacobian(self, call: Differentiable[Any, Any], argnums: Argnums) -> Any:
        """One sweep for each colour, over the flattened result and arguments."""
        inputs, output = select_arguments(call, argnums), select_float_result(call, "Jacobian")
        columns = int(call.size(inputs, of_result=False))
        self._require_shape(None, columns)
        linear: Any = call.linearise(inputs, output, reverse=not self.by_column)
        if not self.by_column:
            self._require_shape(total_size(linear.shapes), columns)
            stacks = linear.rows(self.colours)
        else:
            stacks = linear.columns(self.colours)
            linear.finish()
            self._require_shape(total_size([each.shape[1:] for each in stacks]), columns)
        flat = [each.reshape(len(each), math.prod(each.shape[1:])) for each in stacks]
        return self._expand(np.concatenate(flat, axis=1))

    def _require_shape(self, rows: int | None, columns: int) -> None:
        if rows not in (None, self.pattern.shape[0]) or columns != self.pattern.shape[1]:
            expected = f"({'any' if rows is None else rows}, {columns})"
            raise ValueError(f"expected a sparsity of shape {expected}, got {self.pattern.shape}")

    def _expand(self, compressed: Any) -> Any:
        """The matrix, from one derivative for each colour."""
        pattern = self.pattern
        rows = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))
        coloured, other = (pattern.indices, rows) if self.by_column else (rows, pattern.indices)
        values = compressed[self.colours[coloured], other]
        return type(pattern)((values, pattern.indices.copy(), pattern.indptr.copy()), pattern.shape)


def _colour(pattern: Any) -> Any:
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
