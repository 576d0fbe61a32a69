"""What the factorisations of complex matrices share: LAPACK's layout, and stacks of matrices."""

from typing import Any

import numpy as np

from retrograd.library.linalg.tools import floating, swapped, tabulate
from retrograd.library.primitives import pair
from retrograd.library.registry import internal

WORK_FOR_A_ROW = 66  # elements, which let LAPACK work in blocks


@internal
def complex_matrices(a: Any, square: bool = False) -> Any:
    a = np.asarray(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError("Array must be at least two-dimensional")
    if square and a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return pair(*floating(a.real, a.imag))


@internal
def each_matrix(function: Any, a: Any, *results: Any) -> Any:
    """`function` of each matrix in a stack. It gives a tuple, of these shapes and dtypes."""
    if a.ndim == 2:
        return function(a)
    stacks = tuple(np.empty((*a.shape[:-2], *shape), dtype) for shape, dtype in results)
    for index in np.ndindex(a.shape[:-2]):
        for stack, found in tuple(zip(stacks, function(a[index]), strict=True)):
            stack[index] = found
    return stacks


@internal
def to_fortran(real: Any, imag: Any) -> Any:
    """By columns, with the parts of each element side by side."""
    shape = real.shape[1], len(real), 2
    return tabulate(shape, real.dtype, lambda j, i, part: imag[i, j] if part else real[i, j])


@internal
def from_fortran(columns: Any) -> Any:
    """The two parts."""
    return swapped(columns[:, :, 0]), swapped(columns[:, :, 1])


@internal
def adjoint(a: Any) -> Any:
    return np.conj(np.swapaxes(a, -1, -2))
