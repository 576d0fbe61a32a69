"""Sparse Jacobians and Hessians: one sweep for each colour, over flattened values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from retrograd.dispatch.budget import evaluate
from retrograd.dispatch.derivatives.colouring import Colouring, StarColouring
from retrograd.dispatch.derivatives.eager import EagerCall
from retrograd.dispatch.derivatives.lanes import split_rows, total_size
from retrograd.dispatch.derivatives.patterns import accounts_for, find_pattern, marking, probe
from retrograd.dispatch.derivatives.values import as_arrays
from retrograd.ir.types import MOST_LANES
from retrograd.transforms.derivatives import Request
from retrograd.transforms.protocols import Differentiable
from retrograd.transforms.selection import (
    select_arguments,
    select_float_result,
    select_scalar_result,
)

_MOST_SIZES = 8  # of arguments, whose patterns are kept
_SWEEPS_AT_ONCE = 8 * MOST_LANES
_HIDDEN = (
    "sparsity='auto' missed some entries, as it does if a custom rule drops NaNs from its tangents;"
    " give the pattern itself"
)


@dataclass(frozen=True, slots=True)
class Discovery:
    """What `sparsity="auto"` has found so far, by the number of columns."""

    known: dict[Any, Colouring] = field(default_factory=dict)


def colouring_for(sparsity: Any, request: Request) -> Colouring | Discovery | None:
    if isinstance(sparsity, str):
        if sparsity != "auto":
            raise ValueError(f"unknown sparsity {sparsity!r}; give 'auto' or a SciPy pattern")
        return Discovery()
    return None if sparsity is None else _coloured(sparsity, request)


def _coloured(pattern: Any, request: Request) -> Colouring:
    is_symmetric = request.transform == "hessian"
    return StarColouring.of(pattern) if is_symmetric else Colouring.best(pattern, request.mode)


def sparse_derivative(
    call: Differentiable[Any, Any], request: Request, colouring: Colouring | Discovery
) -> Any:
    matrix = _Matrix(call, request)
    if isinstance(colouring, Discovery):
        return _discovered(matrix, colouring.known)
    linear, columns = matrix.linear(call, not colouring.by_column), matrix.columns
    _require_shape(colouring, None if colouring.by_column else total_size(linear.shapes), columns)
    compressed = _flat((linear.columns if colouring.by_column else linear.rows)(colouring.colours))
    linear.finish()
    _require_shape(colouring, compressed.shape[1] if colouring.by_column else None, columns)
    return colouring.expand(compressed)


def _require_shape(colouring: Colouring, rows: int | None, columns: int) -> None:
    shape = colouring.pattern.shape
    if rows not in (None, shape[0]) or columns != shape[1]:
        expected = f"({'any' if rows is None else rows}, {columns})"
        raise ValueError(f"expected a sparsity of shape {expected}, got {shape}")


def _flat(stacks: Sequence[Any]) -> Any:
    return np.concatenate([x.reshape(len(x), math.prod(x.shape[1:])) for x in stacks], axis=1)


class _Matrix:
    """A derivative, known by its products. These leave the call's arguments as they are."""

    def __init__(self, call: Differentiable[Any, Any], request: Request) -> None:
        self.call, self.request = call, request
        self.inputs = select_arguments(call, request.argnums)
        self.is_hessian = request.transform == "hessian"
        self.output = (
            select_scalar_result(call) if self.is_hessian else select_float_result(call, "Jacobian")
        )
        self.columns = int(call.size(self.inputs, of_result=False))

    def linear(self, call: Differentiable[Any, Any], reverse: bool) -> Any:
        if self.is_hessian:
            return call.curvature(self.inputs, self.output)
        return call.linearise(self.inputs, self.output, reverse)

    def _dry(self, reverse: bool) -> Any:
        call = self.call
        return self.linear(
            EagerCall(call.call.dry_run()) if isinstance(call, EagerCall) else call, reverse
        )

    @cached_property
    def backwards(self) -> Any:
        return self._dry(reverse=True)

    def times(self, vectors: Any, transposed: bool = False) -> Any:
        linear = self.backwards if transposed else self._dry(reverse=False)
        parts = [np.moveaxis(each, -1, 0) for each in split_rows(vectors.T, linear.shapes)]
        types = (self.output if transposed else self.inputs).types
        return _flat(linear.apply(as_arrays(parts, types), "a tangent", batched=True))

    def reach(self, columns: Any) -> Any:
        with marking():
            return np.isnan(self.times(np.where(columns, np.nan, 0.0)))

    def pattern(self) -> Any:
        # Not with marks: an interpreted rule may keep what its first sweep computes, such as a
        # solver's Jacobian.
        rows = self.times(probe(self.columns)[None]).shape[1]
        found = find_pattern(self.reach, (rows, self.columns))
        return found.multiply(found.T) if self.is_hessian else found

    def entries(self, colouring: Colouring, is_new: bool = False) -> tuple[Any, bool]:
        """The matrix, if it has this pattern; and whether it does.

        A pattern that `is_new` is doubted only for a mismatch that no cancellation explains.
        """
        transposed, (rows, columns) = not colouring.by_column, colouring.pattern.shape
        if transposed and total_size(self.backwards.shapes) != rows:
            return None, False
        vector, products = probe(len(colouring.colours)), []
        for start in range(-1, colouring.count, _SWEEPS_AT_ONCE):
            numbers = np.arange(start, min(start + _SWEEPS_AT_ONCE, colouring.count))[:, None]
            vectors = np.where(numbers < 0, vector, colouring.colours == numbers)
            products.append(self.times(vectors, transposed))
        compressed = np.concatenate(products)
        if compressed.shape[1] != (columns if transposed else rows):
            return None, False
        found = colouring.expand(compressed[1:])
        own = found.T if transposed else found
        size = abs(own) @ vector
        if is_new:
            size = np.max(size[np.isfinite(size)], initial=0) / np.finfo(found.dtype).eps ** 0.375
        return found, accounts_for(compressed[0], own @ vector, size)

    def finish(self) -> None:
        """Leave what one plain call would."""
        if isinstance(self.call, EagerCall):
            call = self.call.call
            if call.specialisation.written or call.specialisation.translation.updates:
                call.finish(evaluate(call))


def _discovered(matrix: _Matrix, known: dict[Any, Colouring]) -> Any:
    """One more lane checks the last pattern. On another path it fails, and a new one is found."""
    colouring = known.get(matrix.columns)
    found, is_right = matrix.entries(colouring) if colouring else (None, False)
    if not is_right:
        if len(known) >= _MOST_SIZES:
            known.clear()
        colouring = known[matrix.columns] = _coloured(matrix.pattern(), matrix.request)
        found, is_right = matrix.entries(colouring, is_new=True)
        if not is_right:
            raise ValueError(_HIDDEN)
    matrix.finish()
    return found
