"""A sparse matrix times a dense one. Rows are shared among threads."""

from typing import Any

import numpy as np

from retrograd.library.linalg.tools import in_parallel, opaque
from retrograd.library.primitives import absorb
from retrograd.library.registry import internal

_ENTRIES_A_CHUNK = 16_384


@internal
def times_dense(a: Any, x: Any) -> Any:
    x = np.asarray(x)
    if x.ndim not in (1, 2) or len(x) != a.shape[1]:
        raise ValueError("dimension mismatch")
    if a.format == "dia":
        return _by_diagonals(a.data, a.offsets, a.shape[0], x)
    if a.format == "coo":
        found = np.zeros((a.shape[0], *x.shape[1:]), np.result_type(a.data, x))
        for k in range(len(a.data)):
            found[a.row[k]] += a.data[k] * x[a.col[k]]
        return found
    return _in_parts(a.data, x, (a.indices, a.indptr, a.shape[0], a.format == "csc"))


@internal
def _by_diagonals(data: Any, offsets: Any, height: int, x: Any) -> Any:
    found = np.zeros((height, *x.shape[1:]), np.result_type(data, x))
    for d in range(len(offsets)):
        offset = int(offsets[d])
        for j in range(max(offset, 0), min(height + offset, len(x), data.shape[1])):
            found[j - offset] += data[d, j] * x[j]
    return found


@internal
def _in_parts(data: Any, x: Any, pattern: Any) -> Any:
    if np.iscomplexobj(data):
        return _in_parts(data.real, x, pattern) + 1j * _in_parts(data.imag, x, pattern)
    if np.iscomplexobj(x):
        return _in_parts(data, x.real, pattern) + 1j * _in_parts(data, x.imag, pattern)
    dtype = np.result_type(data, x)
    if np.issubdtype(dtype, np.floating):
        return product(np.asarray(data, dtype), np.asarray(x, dtype), *pattern)
    return _product(np.asarray(data, dtype), np.asarray(x, dtype), *pattern)[0]


@internal
def product(data: Any, x: Any, indices: Any, starts: Any, height: int, by_columns: Any) -> Any:
    """For a matrix of this height, that is compressed by rows or `by_columns`."""
    args = data, x, indices, starts, height, by_columns
    return opaque(_product, args, 2, _product_jvp, _product_vjp)[0]


@internal
def _for_each_line(starts: Any, function: Any) -> None:
    lines = len(starts) - 1
    chunks = min(1 + int(starts[lines]) // _ENTRIES_A_CHUNK, max(lines, 1))

    def chunk(number: int) -> None:
        for line in range(number * lines // chunks, (number + 1) * lines // chunks):
            function(line)

    in_parallel(chunks, chunk)


@internal
def _product(data: Any, x: Any, indices: Any, starts: Any, height: int, by_columns: Any) -> Any:
    found = np.zeros((height, *x.shape[1:]), x.dtype)

    def row(i: int) -> None:
        if x.ndim == 1:
            total = x.dtype.type(0)
            for k in range(starts[i], starts[i + 1]):
                total += data[k] * x[indices[k]]
            found[i] = total
        else:
            for k in range(starts[i], starts[i + 1]):
                for c in range(x.shape[1]):
                    found[i, c] += data[k] * x[indices[k], c]

    if not by_columns:
        _for_each_line(starts, row)
    for j in range(len(x) if by_columns else 0):
        for k in range(starts[j], starts[j + 1]):
            if x.ndim == 1:
                found[indices[k]] += data[k] * x[j]
            else:
                for c in range(x.shape[1]):
                    found[indices[k], c] += data[k] * x[j, c]
    return (found,)


@internal
def on_pattern(u: Any, v: Any, indices: Any, starts: Any, by_columns: Any) -> Any:
    """The entries of `u @ v.T` in a pattern. Its rules are the products above."""
    return opaque(_on_pattern, (u, v, indices, starts, by_columns), 2, _outer_jvp, _outer_vjp)[0]


@internal
def _on_pattern(u: Any, v: Any, indices: Any, starts: Any, by_columns: Any) -> Any:
    found, major, minor = (
        np.zeros(len(indices), u.dtype),
        v if by_columns else u,
        u if by_columns else v,
    )

    def line(i: int) -> None:
        for k in range(starts[i], starts[i + 1]):
            if u.ndim == 1:
                found[k] = absorb(major[i], minor[indices[k]])
            else:
                total = u.dtype.type(0)
                for c in range(u.shape[1]):
                    total += absorb(major[i, c], minor[indices[k], c])
                found[k] = total

    _for_each_line(starts, line)
    return (found,)


@internal
def _product_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    (data, x, *pattern), found = args, np.zeros(results[0].shape, results[0].dtype)
    if active[0]:
        found += product(tangents[0], x, *pattern)
    if active[1]:
        found += product(data, tangents[1], *pattern)
    return (found,)


@internal
def _product_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    data, x, indices, starts, _, by_columns = args
    by_data, by_x = np.empty(0, x.dtype), np.empty((0,) * x.ndim, x.dtype)
    if active[0]:
        by_data = on_pattern(seeds[0], x, indices, starts, by_columns)
    if active[1]:
        by_x = product(data, seeds[0], indices, starts, len(x), not by_columns)
    return by_data, by_x


@internal
def _outer_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    u, v, *pattern = args
    return (on_pattern(tangents[0], v, *pattern) + on_pattern(u, tangents[1], *pattern),)


@internal
def _outer_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    u, v, indices, starts, by_columns = args
    by_u = product(seeds[0], v, indices, starts, len(u), by_columns)
    return by_u, product(seeds[0], u, indices, starts, len(v), not by_columns)
