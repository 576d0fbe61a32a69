"""A matrix as its entries, and back."""

from typing import Any

import numpy as np
from scipy import sparse

from retrograd.library.primitives import known, refuse
from retrograd.library.registry import internal
from retrograd.library.scipy.sparse import builders, plans
from retrograd.library.scipy.sparse.tools import BUILDERS, matrix, planned

_HELD = "csr", "csc", "coo", "dia", *BUILDERS


@internal
def like(a: Any, format: Any) -> Any:
    """The class for this format, or else for its own."""
    return known(plans.class_like, type(a), format)


@internal
def format_of(cls: Any) -> Any:
    found = known(_format, cls)
    if found not in _HELD:
        refuse("this sparse format is not supported in compiled code", "use CSR, CSC, COO or LIL")
    return found


def _format(cls: Any) -> str:
    return str(cls.__name__[:3])


@internal
def triplets(a: Any) -> Any:
    """The rows, the columns and the values of its entries. A position may repeat."""
    if a.format in BUILDERS:
        return builders.entries(a)
    if a.format == "coo":
        return a.row, a.col, a.data
    if a.format == "dia":
        rows, columns, positions = planned(plans.places, "iil", a)
        return rows, columns, a.data.ravel()[positions]
    major = np.empty(a.indptr[-1], np.int32)
    for i in range(len(a.indptr) - 1):
        for k in range(a.indptr[i], a.indptr[i + 1]):
            major[k] = i
    minor, values = a.indices[: len(major)], a.data[: len(major)]
    return (major, minor, values) if a.format == "csr" else (minor, major, values)


@internal
def _summed(slots: Any, values: Any, count: int) -> Any:
    """By their numbers, so that the first is zero."""
    sums = np.zeros(count + 1, values.dtype)
    for k in range(len(slots)):
        sums[slots[k]] += values[k]
    return sums


@internal
def assembled(cls: Any, shape: Any, rows: Any, columns: Any, values: Any) -> Any:
    """A matrix of this class, in which the entries at one position are summed."""
    format, shape = format_of(cls), (int(shape[0]), int(shape[1]))
    if format in ("csr", "csc"):
        slots, indices, starts = planned(plans.assembly_plan, "lii", format, shape, rows, columns)
        return matrix(cls, _summed(slots, values, len(indices))[1:], indices, starts, shape)
    loose = matrix(known(plans.class_like, cls, "coo"), values, rows, columns, shape)
    return moved("copy", cls, loose)


@internal
def stored(a: Any) -> Any:
    """Itself, unless it is a builder."""
    if a.format not in BUILDERS:
        return a
    rows, columns, values = triplets(a)
    return matrix(like(a, "coo"), values, rows, columns, a.shape)


@internal
def converted(a: Any, cls: Any) -> Any:
    """A new matrix with its entries."""
    format = format_of(cls)
    rows, columns, values = triplets(a)
    if format == "coo":
        return matrix(cls, values.copy(), rows.copy(), columns.copy(), a.shape)
    return assembled(cls, a.shape, rows, columns, values)


@internal
def _with_stored(nest: Any) -> Any:
    if isinstance(nest, tuple | list):
        return [_with_stored(each) for each in nest]
    return stored(nest) if sparse.issparse(nest) else nest


@internal
def _values_in(nest: Any) -> Any:
    if isinstance(nest, tuple | list):
        return np.concatenate([_values_in(each) for each in nest if each is not None])
    return triplets(nest)[2] if sparse.issparse(nest) else np.asarray(nest).flatten()


@internal
def moved(name: str, cls: Any, nest: Any, *args: Any, **keywords: Any) -> Any:
    """A function of `scipy.sparse`, or a method, that only moves the entries of a nest of lists."""
    nest, format = _with_stored(nest), format_of(cls)
    laid_out = "coo" if format in BUILDERS else format
    slots, numbers, first, second, sizes = planned(
        plans.moving_plan, "lliil", name, laid_out, nest, args, keywords
    )
    data = _summed(slots, _values_in(nest), len(slots))[numbers]
    shape = int(sizes[0]), int(sizes[1])
    if format not in BUILDERS:
        return matrix(
            cls, data.reshape(sizes[2], sizes[3]) if format == "dia" else data, first, second, shape
        )
    made = builders.empty(cls, shape, data.dtype)
    for k in range(len(data)):
        builders.assign(made, first[k], second[k], data[k], False)
    return made
