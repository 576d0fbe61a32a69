"""The product of two float matrices whose sizes are known only at run time."""

from typing import Any

import numpy as np

from retrograd.ir.ops import LARGEST_FACTOR, NARROWEST_PRODUCT
from retrograd.library.devices import on_device, vendor
from retrograd.library.linalg.tools import (
    LARGEST_BLAS_INTEGER,
    NO,
    TRANSPOSED,
    UPPER,
    block,
    has_blas,
    in_parallel,
    opaque,
    routine,
    stride,
    tabulate,
    thread_count,
)
from retrograd.library.primitives import absorb
from retrograd.library.registry import internal

# In multiplications.
_MOST_BY_LOOPS = 128
_MOST_IN_TILES = 1 << 19
_NEVER_SHARED = 1 << 13  # by BLAS itself
_LEAST_FOR_A_THREAD = 1 << 19
_LEAST_FOR_CUBLAS = 1 << 21  # since the call goes through Python

_MIRRORED_ROWS = 16  # at a time, so that they stay in the cache
_BANDS_FOR_A_THREAD = 3  # of a Gram matrix. They differ in speed, so threads must be able to trade.


def in_tiles(a: Any, b: Any, c: Any) -> bool:
    """The `multiply` op. Gives whether the product holds a NaN."""
    raise RuntimeError("in_tiles exists only in compiled code")


@internal
def product(a: Any, b: Any, absorbing: Any = False, gram: Any = False) -> Any:
    """If `absorbing`, zero times anything is zero, as it is for a derivative.

    `gram` promises that `b` is the transpose of `a`, so half of the product gives the other half.
    """
    return opaque(_product, (a, b, absorbing, gram), 2, _product_jvp, _product_vjp)[0]


@internal
def _product(a: Any, b: Any, absorbing: Any, gram: Any) -> Any:
    (m, k), n = a.shape, b.shape[1]
    c = np.empty((m, n), a.dtype)
    work = float(m) * n * k
    fits = (work > 0) & (work <= _MOST_IN_TILES) & (n * k <= LARGEST_FACTOR)
    if has_blas() and fits & (n >= NARROWEST_PRODUCT):
        by_loops = in_tiles(a, b, c) and absorbing
    elif has_blas() and work > _MOST_BY_LOOPS and max(m, n, k) <= LARGEST_BLAS_INTEGER:
        _by_blas(a, b, c, work, gram)
        by_loops = absorbing and _has_nan(c)
    elif on_device() and work >= _LEAST_FOR_CUBLAS and vendor("gemm", c, a, b):
        by_loops = absorbing and _has_nan(c)
    else:
        by_loops = True
    if by_loops:
        for i in range(m):
            for j in range(n):
                total = a.dtype.type(0)
                for p in range(k):
                    x, y = a[i, p], b[p, j]
                    total += absorb(x, y) if absorbing else x * y
                c[i, j] = total
    return (c,)


@internal
def _has_nan(c: Any) -> Any:
    found = 0
    for element in c.reshape(c.size):
        found += element != element
    return found > 0


@internal
def _by_blas(a: Any, b: Any, c: Any, work: Any, gram: Any) -> None:
    """Our own threads take strips of the result, so that BLAS's pool never competes with them."""
    if len(c) == 1:  # a row is the same memory as a column
        a, b, c = b.T, a.T, c.T
    (m, n), k = c.shape, a.shape[1]
    symmetric = gram and m >= _MIRRORED_ROWS
    a, a_order, a_step = _addressable(a)
    b, b_order, b_step = _addressable(b)
    most = thread_count() * (_BANDS_FOR_A_THREAD if symmetric else 1)
    strips = int(max(1.0, min(float(most), work / _LEAST_FOR_A_THREAD)))
    one, zero, limit = a.dtype.type(1), a.dtype.type(0), int(work > _NEVER_SHARED)

    def multiply(top: Any, bottom: Any, left: Any, right: Any) -> None:
        rows, columns = block(a, top, bottom, 0, k), block(b, 0, k, left, right)
        height, result = bottom - top, (zero, block(c, top, bottom, left, right), n)
        # Fortran sees every matrix transposed, so it is asked for the transposed product.
        if n == 1:
            form = (TRANSPOSED, k, height) if a_order == NO else (NO, height, k)
            step = b_step if b_order == NO else 1
            routine("gemv", limit, *form, one, rows, a_step, columns, step, *result)
        else:
            sizes = right - left, height, k
            routine(
                "gemm", limit, b_order, a_order, *sizes, one, columns, b_step, rows, a_step, *result
            )

    def finish_band(top: Any, bottom: Any) -> None:
        """The square on the diagonal, and the mirror image of all these rows."""
        columns, corner = block(b, 0, k, top, bottom), block(c, top, bottom, top, bottom)
        size = bottom - top
        routine("syrk", limit, UPPER, b_order, size, k, one, columns, b_step, zero, corner, n)
        for first in range(top, bottom, _MIRRORED_ROWS):
            last = min(first + _MIRRORED_ROWS, bottom)
            for j in range(last):
                for i in range(max(first, j + 1), last):
                    c[j, i] = c[i, j]

    def multiply_strip(strip: Any) -> None:
        low, high = max(m, n) * strip // strips, max(m, n) * (strip + 1) // strips
        top, bottom, left, right = (low, high, 0, n) if m >= n else (0, m, low, high)
        if symmetric:  # the rows up to the diagonal, in bands of equal area
            top, bottom = int(m * (strip / strips) ** 0.5), int(m * ((strip + 1) / strips) ** 0.5)
            right = top
        multiply(top, bottom, left, right)
        if symmetric:
            finish_band(top, bottom)

    in_parallel(strips, multiply_strip)


@internal
def _addressable(a: Any) -> Any:
    """The matrix, copied only if BLAS cannot walk it; its order; and its leading dimension."""
    rows, columns = a.shape
    down = stride(a, 0) if rows > 1 else columns
    along = stride(a, 1) if columns > 1 else 1
    if along == 1 and columns <= down <= LARGEST_BLAS_INTEGER:
        return a, NO, down
    if (down == 1 or rows == 1) and rows <= along <= LARGEST_BLAS_INTEGER:
        return a, TRANSPOSED, along
    return a.copy(), NO, columns


@internal
def _product_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    (a, b, _, _), (da, db) = args, tangents
    if not active[0]:
        return (product(a, db, True),)
    first = product(da, b, True)
    if not active[1]:
        return (first,)
    second = product(a, db, True)
    return (tabulate(first.shape, a.dtype, lambda i, j: first[i, j] + second[i, j]),)


@internal
def _product_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    (a, b, _, _), (g,) = args, seeds
    return (
        product(g, b.T, True) if active[0] else np.empty((0, 0), g.dtype),
        product(a.T, g, True) if active[1] else np.empty((0, 0), g.dtype),
    )
