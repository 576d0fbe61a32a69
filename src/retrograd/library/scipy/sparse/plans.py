"""Where the entries of a sparse result come from. This is plain Python, for both tiers.

SciPy works on *twins*, whose entries are their own numbers, counting from one. So a pattern never
depends on a value that happens to be zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

SYMMETRIC_SOLVERS = "cg", "minres"

_ALWAYS_FACTORISED = 5000  # unknowns, above which an iterative solver also solves for derivatives
_LOOSEST = 1e-8  # tolerance of that solve


def class_like(like: Any, format: str | None) -> Any:
    """An array's class for an array, and a matrix's for a matrix."""
    is_array = issubclass(like, sparse.sparray)
    return getattr(sparse, f"{format or like.__name__[:3]}_{'array' if is_array else 'matrix'}")


def with_data(a: Any, data: Any) -> Any:
    made = object.__new__(type(a))
    vars(made).update(vars(a), data=data)
    return made


def numbers(shape: Any, start: int = 0) -> Any:
    return np.arange(start + 1.0, start + np.prod(shape, dtype=int) + 1).reshape(shape)


def places(a: Any) -> tuple[Any, Any, Any]:
    """The row and the column of each entry, and its position in the flattened `data`."""
    if a.format == "coo":
        return a.row, a.col, np.arange(len(a.row))
    if a.format in ("csr", "csc"):
        major = np.repeat(np.arange(len(a.indptr) - 1), np.diff(a.indptr))
        minor, positions = a.indices[: len(major)], np.arange(len(major))
        return (major, minor, positions) if a.format == "csr" else (minor, major, positions)
    twin = with_data(a, numbers(a.data.shape)).tocoo()
    return twin.row, twin.col, twin.data.astype(int) - 1


def assembly(format: str, shape: Any, rows: Any, columns: Any) -> tuple[Any, Any]:
    """The twin that has each of these places once, in CSR or CSC form; and the number of each."""
    at = (rows, columns)[-len(shape) :]  # a vector's entries have only columns
    twin = sparse.coo_array((np.ones(len(rows), bool), at), shape)
    twin = twin.tocsc() if format == "csc" else twin.tocsr()
    twin.data = numbers(twin.nnz)
    if len(shape) == 1:
        return twin, np.searchsorted(twin.indices, columns) + 1
    return twin, twin[at].astype(int) if len(rows) else np.empty(0, int)


def product_terms(inner: Any, rows: Any, size: int) -> tuple[Any, Any]:
    """Each pair of an entry in some column of one factor, and one in that row of the other."""
    order, counts = np.argsort(rows, kind="stable"), np.bincount(rows, minlength=size)
    starts, counts = (np.cumsum(counts) - counts)[inner], counts[inner]
    left = np.repeat(np.arange(len(inner)), counts)
    return left, order[np.arange(len(left)) + (starts - np.cumsum(counts) + counts)[left]]


def common_places(i: Any, j: Any, k: Any, m: Any) -> tuple[Any, Any]:
    """Each pair of entries of two matrices that lie in one place."""
    both = np.r_[i, k].astype(np.int64) << 32 | np.r_[j, m]
    distinct, own = np.unique(both, return_inverse=True)
    return product_terms(own[: len(i)], own[len(i) :], len(distinct))


def twins(nest: Any, entries: Callable[[Any], Any]) -> tuple[Any, Any]:
    """A nest of lists of matrices and arrays, as twins; and the number that each entry adds to.

    `entries` gives the rows and the columns of a matrix's, and the shape of an array.
    """
    slots, count = [np.empty(0, int)], 0

    def twin(value: Any) -> Any:
        nonlocal count
        if type(value) in (list, tuple) or value is None:
            return value and [twin(each) for each in value]
        if not sparse.issparse(value):
            made = numbers(entries(value), count)
            slots.append(made.ravel().astype(int))
            count += made.size
            return made[()]
        rows, columns = entries(value)
        is_compressed = value.format in ("csr", "csc")
        if is_compressed and (made := with_data(value, numbers(value.nnz))).has_canonical_format:
            own = made.data.astype(int)
        else:
            made, own = assembly(value.format, value.shape, rows, columns)
        slots.append(count + own)
        made.data += count
        count += made.nnz
        return class_like(type(value), value.format)(made)

    return twin(nest), np.concatenate(slots)


def _laid_out(twin: Any) -> tuple[Any, ...]:
    """Its numbers, its two arrays of indices, and its shape followed by that of its data."""
    names = {"coo": ("row", "col"), "dia": ("offsets", "offsets")}.get(
        twin.format, ("indices", "indptr")
    )
    return twin.data, *(getattr(twin, name) for name in names), (*twin.shape, *twin.data.shape)


def assembly_plan(format: str, shape: Any, rows: Any, columns: Any) -> tuple[Any, ...]:
    twin, slots = assembly(format, shape, rows, columns)
    return slots, twin.indices, twin.indptr


def moving_plan(name: str, format: str, nest: Any, args: Any, keywords: Any) -> tuple[Any, ...]:
    """For a function of `scipy.sparse`, or a method, that only moves the entries of `nest`."""
    own, slots = twins(nest, lambda x: places(x)[:2] if sparse.issparse(x) else np.shape(x))
    function = getattr(sparse, name, None) or getattr(type(own), name)
    return slots, *_laid_out(function(own, *args, **keywords).asformat(format))


def checked_shape(cls: Any, count: int, first: Any, second: Any, shape: Any) -> tuple[Any]:
    """That of a matrix with these indices, which compiled code will trust."""
    if cls.__name__[:3] == "coo":
        return (cls((np.ones(count, bool), (first, second)), shape).shape,)
    made = cls((np.ones(count, bool), first, second), shape)
    made.check_format()
    return (made.shape,)


def _superlu(a: Any, ordering: str | None) -> Any:
    try:
        return linalg.splu(a.tocsc(), ordering)
    except RuntimeError as error:
        raise np.linalg.LinAlgError from error


def factors(a: Any, ordering: str | None) -> tuple[Any, ...]:
    """SuperLU's, by columns; the diagonal of the upper one; and the two permutations."""
    found = _superlu(a, ordering)
    lower, upper = found.L, found.U
    triangles = (each for x in (lower, upper) for each in (x.data, x.indices, x.indptr))
    return *triangles, upper.diagonal(), found.perm_r, found.perm_c


def iteration(name: str, a: Any, b: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    found: tuple[Any, Any] = getattr(linalg, name)(a, b, **options)
    return found


def iteration_again(name: str, a: Any, b: Any, options: dict[str, Any], transposed: bool) -> Any:
    """The solve for a derivative, by the same solver. None if factors would be better."""
    flips = transposed and not (name in SYMMETRIC_SOLVERS and a.dtype.kind != "c")
    if len(b) <= _ALWAYS_FACTORISED:
        return None
    guide: Any = options.get("M")
    tolerance = min(options.get("rtol") or 1, _LOOSEST)
    guide = guide if not flips else guide.T if sparse.issparse(guide) else None
    found, status = iteration(name, a.T if flips else a, b, {"M": guide, "rtol": tolerance})
    return None if status else found


def solution_again(
    name: str, a: Any, b: Any, options: Any, transposed: bool, by_columns: bool
) -> tuple[Any]:
    """`a` is in CSR form, though it may stand for a matrix that is compressed `by_columns`."""
    a = a.T if by_columns else a
    if (found := iteration_again(name, a, b, options, transposed)) is None:
        found = _superlu(a, None).solve(b, "T" if transposed else "N")
    return (found,)
