"""What the linear algebra is written with. The front end emits IR for each intrinsic."""

from typing import Any

import numpy as np

from retrograd.library.primitives import intrinsic, is_static
from retrograd.library.registry import internal

LARGEST_BLAS_INTEGER = 2**31 - 1
NO, YES, LOWER, UPPER, TRANSPOSED = (ord(letter) for letter in "NVLUT")

_NEVER_SHARED = 32  # rows of a factorisation, below which LAPACK would not use threads anyway
_WORTH_SHARING = 1024  # since its threads then spin for a while, and hold up our own

# opaque(function, args, varied, jvp, vjp, values): `function(*args)`, a tuple, as one op with
# these rules. Each takes four tuples: arguments, results, derivatives and flags. `values` says
# that the first result is a spectrum. See Note [Opaque calls].
opaque = intrinsic("opaque")
# routine(name, threads, *arguments): a call of BLAS or LAPACK, in the precision of its arrays.
routine = intrinsic("routine")
stride = intrinsic("stride")  # (array, axis), in elements
thread_count = intrinsic("thread_count")
has_blas = intrinsic("has_blas")
# in_parallel(count, function): `function(k)` for each k, in any order.
in_parallel = intrinsic("in_parallel")
# tabulate(shape, dtype, function): a new array of `function(*index)`.
tabulate = intrinsic("tabulate")
# each([start,] stop): a range, which is unrolled if it is static.
each = intrinsic("each")
# stacked(function, arrays, ranks, shapes): `function(*arrays)`, for operands of these ranks and
# results of these shapes, over any leading axes.
stacked = intrinsic("stacked")
# leading(array, axis, count): the first `count` items, with no clamping.
leading = intrinsic("leading")
block = intrinsic("block")  # (matrix, top, bottom, left, right), likewise
moved_last = intrinsic("moved_last")  # (array, axes): a view with those axes at its end
named = intrinsic("named")  # (cls, items): one of NumPy's named tuples
# minor(a, b, c, d): a * d - b * c, unfused, so that equal products cancel.
minor = intrinsic("minor")
# floating(*arrays): a tuple of them, in the one float type that np.linalg gives them.
floating = intrinsic("floating")
# unpacked(function, *args): as in `through_scalars`.
unpacked = intrinsic("unpacked")


def through_scalars(function: Any, args: Any) -> Any:
    """The body of every opaque and rule. Small arrays pass in and out as their elements, so
    that they stay in registers, and are taped as numbers."""
    return unpacked(function, *args)


@internal
def matrices(a: Any) -> Any:
    """A float array whose last two axes are matrices."""
    (a,) = floating(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(
            f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    return a


@internal
def square(a: Any) -> Any:
    """Square matrices, static on both axes if either is."""
    a = matrices(a)
    rows, columns = a.shape[-2:]
    if rows != columns:
        raise np.linalg.LinAlgError(f"Last 2 dimensions of the array must be square: {a.shape}")
    return leading(a, -1, rows) if is_static(rows) else leading(a, -2, columns)


@internal
def identity(n: Any, dtype: Any) -> Any:
    return tabulate((n, n), dtype, lambda i, j: i == j)


@internal
def swapped(a: Any) -> Any:
    """A C-ordered transpose, which is also the matrix as Fortran lays it out."""
    return tabulate((a.shape[1], a.shape[0]), a.dtype, lambda i, j: a[j, i])


@internal
def from_lower(a: Any) -> Any:
    """The symmetric matrix that a lower triangle stands for."""
    return tabulate(a.shape, a.dtype, lambda i, j: a[max(i, j), min(i, j)])


@internal
def onto_lower(g: Any) -> Any:
    """The transpose of `from_lower`."""
    return tabulate(
        g.shape, g.dtype, lambda i, j: g[i, j] + g[j, i] if j < i else g[i, j] if j == i else 0
    )


@internal
def threads_for(rows: Any) -> Any:
    """How many threads a factorisation may use."""
    return 0 if rows < _NEVER_SHARED else 1 if rows < _WORTH_SHARING else thread_count()


@internal
def require_workspace(words: Any) -> None:
    if words > LARGEST_BLAS_INTEGER:
        raise ValueError("the matrix is too large for LAPACK's 32-bit integers")


@internal
def workspace(asked: Any) -> Any:
    """What LAPACK has asked for in `asked[0]`, where a float32 may have been rounded down."""
    return np.empty(min(int(float(asked[0]) * 1.000001) + 1, LARGEST_BLAS_INTEGER), asked.dtype)
