"""The attributes and the operators of sparse matrices, by name."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from retrograd.library.primitives import refuse
from retrograd.library.registry import Function, internal
from retrograd.library.scipy.sparse import arithmetic, builders
from retrograd.library.scipy.sparse.forms import converted, format_of, like, moved, stored, triplets
from retrograd.library.scipy.sparse.products import times_dense
from retrograd.library.scipy.sparse.tools import BUILDERS, matrix, parts

METHODS: dict[str, Callable[..., Any]] = {
    "toarray": arithmetic.dense,
    "sum": arithmetic.total,
    "mean": arithmetic.mean,
    "diagonal": arithmetic.diagonal,
}
PROPERTIES: dict[str, Callable[..., Any]] = {}

_LARGEST_BLOCK = 4096  # elements of a builder, which are looked up one by one


def _in(table: dict[str, Any], *names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        table.update(dict.fromkeys(names, function))
        return internal(function)

    return register


_in(PROPERTIES, "format")(lambda a: format_of(type(a)))
_in(PROPERTIES, "shape")(lambda a: parts(a)[-1])
_in(PROPERTIES, "ndim")(lambda a: 2)
_in(PROPERTIES, "dtype")(lambda a: parts(a)[0][0].dtype if a.format in BUILDERS else a.data.dtype)
_in(PROPERTIES, "nnz", "size")(lambda a: len(triplets(a)[0]))
_in(PROPERTIES, "T")(lambda a: a.transpose())
_in(PROPERTIES, "real")(lambda a: _with_entries(a, lambda x: x.real.copy()))
_in(PROPERTIES, "imag")(lambda a: _with_entries(a, lambda x: x.imag.copy()))

_in(METHODS, "tocsr")(lambda a, copy=False: a.asformat("csr", copy))
_in(METHODS, "tocsc")(lambda a, copy=False: a.asformat("csc", copy))
_in(METHODS, "tocoo")(lambda a, copy=False: a.asformat("coo", copy))
_in(METHODS, "todia")(lambda a, copy=False: a.asformat("dia", copy))
_in(METHODS, "tolil")(lambda a, copy=False: a.asformat("lil", copy))
_in(METHODS, "todok")(lambda a, copy=False: a.asformat("dok", copy))
_in(METHODS, "todense")(lambda a: arithmetic.as_dense_of(a, a.toarray()))
_in(METHODS, "trace")(lambda a, offset=0: a.diagonal(offset).sum())
_in(METHODS, "astype")(lambda a, dtype: _with_entries(a, lambda x: x.astype(dtype)))
_in(METHODS, "conj", "conjugate")(lambda a: _with_entries(a, np.conj))
_in(METHODS, "eliminate_zeros")(lambda a: None)
_in(METHODS, "power")(lambda a, n: _with_entries(_canonical(a), lambda x: x**n))
_in(METHODS, "__abs__")(lambda a: _with_entries(_canonical(a), np.abs))
_in(METHODS, "__neg__")(lambda a: _with_entries(a, np.negative))
_in(METHODS, "__add__", "__radd__")(lambda a, b: arithmetic.added(a, b, 1, 1))
_in(METHODS, "__sub__")(lambda a, b: arithmetic.added(a, b, 1, -1))
_in(METHODS, "__rsub__")(lambda a, b: arithmetic.added(a, b, -1, 1))


@internal
def _with_entries(a: Any, function: Any) -> Any:
    data, *pattern = parts(own := stored(a))
    made = matrix(type(own), function(data), *pattern)
    return converted(made, type(a)) if a.format in BUILDERS else made


@internal
def _canonical(a: Any) -> Any:
    return converted(a, like(a, "csc" if a.format == "csc" else "csr"))


@internal
def _is_number(b: Any) -> bool:
    return not sparse.issparse(b) and np.ndim(b) == 0


@_in(METHODS, "copy")
def _copy(a: Any) -> Any:
    if a.format in BUILDERS:
        return converted(a, type(a))
    data, first, second, shape = parts(a)
    return matrix(type(a), data.copy(), first.copy(), second.copy(), shape)


@_in(METHODS, "asformat")
def _as_format(a: Any, format: Any, copy: bool = False) -> Any:
    if format is None or format == a.format:
        return a.copy() if copy else a
    return converted(a, like(a, format))


@_in(METHODS, "transpose")
def _transpose(a: Any) -> Any:
    if a.format in BUILDERS or a.format == "dia":
        return moved("transpose", type(a), a)
    data, first, second, (height, width) = parts(a)
    if a.format == "coo":
        return matrix(type(a), data, second, first, (width, height))
    return matrix(
        like(a, "csr" if a.format == "csc" else "csc"), data, first, second, (width, height)
    )


@_in(METHODS, "multiply")
def _multiply(a: Any, b: Any) -> Any:
    return _with_entries(a, lambda x: x * b) if _is_number(b) else arithmetic.multiplied(a, b)


@_in(METHODS, "__matmul__", "dot")
def _matmul(a: Any, b: Any) -> Any:
    return arithmetic.sparse_product(a, b) if sparse.issparse(b) else times_dense(stored(a), b)


@_in(METHODS, "__rmatmul__")
def _reflected_matmul(a: Any, b: Any) -> Any:
    return times_dense(stored(a).T, np.asarray(b).T).T


@_in(METHODS, "__mul__")
def _mul(a: Any, b: Any) -> Any:
    return _multiply(a, b) if _is_number(b) or isinstance(a, sparse.sparray) else _matmul(a, b)


@_in(METHODS, "__rmul__")
def _reflected_mul(a: Any, b: Any) -> Any:
    is_entrywise = _is_number(b) or isinstance(a, sparse.sparray)
    return _multiply(a, b) if is_entrywise else _reflected_matmul(a, b)


@_in(METHODS, "__truediv__")
def _divide(a: Any, b: Any) -> Any:
    if sparse.issparse(b):
        refuse("a division by a sparse matrix is not supported", "divide its `data`")
    return _multiply(a, 1 / b)


@_in(METHODS, "__imul__")
def _multiply_in_place(a: Any, b: Any) -> Any:
    """None leaves it to the plain operator."""
    if not _is_number(b):
        return None
    entries = parts(a)[0]
    if a.format in BUILDERS:
        for k in range(1, len(entries)):
            entries[k] *= b
    else:
        entries *= b
    return a


@_in(METHODS, "__itruediv__")
def _divide_in_place(a: Any, b: Any) -> Any:
    return _multiply_in_place(a, 1 / b) if _is_number(b) else None


@_in(METHODS, "__iadd__")
def _add_in_place(a: Any, b: Any, sign: int = 1) -> Any:
    if a.format not in BUILDERS:
        return None
    if not sparse.issparse(b) or a.shape != b.shape:
        a[:, :] = arithmetic.added(a, b, 1, sign)
        return a
    rows, columns, values = triplets(b)
    for k in range(len(rows)):
        a[rows[k], columns[k]] += sign * values[k]
    return a


_in(METHODS, "__isub__")(lambda a, b: _add_in_place(a, b, -1))


@internal
def _pair(key: Any) -> Any:
    return key if isinstance(key, tuple) else (key, slice(None))


@internal
def _rank(index: Any) -> int:
    """A slice counts as -1."""
    return -1 if isinstance(index, slice) else np.ndim(index)


@_in(METHODS, "__getitem__")
def _get(a: Any, key: Any) -> Any:
    first, second = _pair(key)
    ranks = _rank(first), _rank(second)
    if ranks == (0, 0):
        return (
            parts(a)[0][builders.find(a, first, second)]
            if a.format in BUILDERS
            else _element(a, first, second)
        )
    is_pointwise = min(ranks) > 0 and ranks != (2, 2)
    if (is_pointwise and a.format not in BUILDERS) or (
        isinstance(a, sparse.sparray) and (0 in ranks or is_pointwise)
    ):
        refuse("this index of a sparse matrix is not supported", "select rows and columns")
    if a.format not in BUILDERS:
        own = a if a.format in ("csr", "csc") else a.tocsr()
        return moved("__getitem__", type(own), own, (first, second))
    rows, columns, shape = builders.selected(a.shape, first, second)
    if shape[0] * shape[1] > _LARGEST_BLOCK and rows.shape[1] == len(columns) == 1:
        return moved("__getitem__", like(a, "coo"), a.tocsr(), (rows, columns))
    down, across, values = builders.block(a, rows, columns, shape)
    return matrix(like(a, "coo"), values, down, across, shape)


@internal
def _element(a: Any, i: Any, j: Any) -> Any:
    a = a if a.format in ("csr", "csc") else a.tocsr()
    i, j = builders.in_range(i, a.shape[0]), builders.in_range(j, a.shape[1])
    major, minor = (i, j) if a.format == "csr" else (j, i)
    found = a.dtype.type(0)
    for k in range(a.indptr[major], a.indptr[major + 1]):
        if a.indices[k] == minor:
            found += a.data[k]
    return found


@internal
def _require_builder(a: Any) -> None:
    if a.format not in BUILDERS:
        refuse("compiled code assigns only to the entries of a LIL or DOK matrix", "use tolil")


@_in(METHODS, "__setitem__")
def _set(a: Any, key: Any, value: Any, is_nothing: bool) -> None:
    _require_builder(a)
    first, second = _pair(key)
    if _rank(first) == _rank(second) == 0 and _is_number(value):
        builders.assign(a, first, second, value, is_nothing)
    elif not sparse.issparse(value):
        builders.assign_block(a, first, second, np.asarray(value), is_nothing)
    else:
        rows, columns, shape = builders.selected(a.shape, first, second)
        if shape != value.shape:
            raise ValueError("the value does not have the shape of the sparse matrix's block")
        down, across, values = triplets(value)
        values = values.copy()
        builders.assign_block(a, first, second, 0, True)
        for k in range(len(values)):
            a[builders.at(rows, down[k], across[k]), builders.at(columns, down[k], across[k])] += (
                values[k]
            )


@_in(METHODS, "setdiag")
def _set_diagonal(a: Any, values: Any, k: int = 0) -> None:
    _require_builder(a)
    count, values = min(a.shape[0] + min(k, 0), a.shape[1] - max(k, 0)), np.asarray(values)
    if count <= 0:
        raise ValueError("k exceeds array dimensions")
    for i in range(min(count, len(values)) if values.ndim else count):
        a[i - min(k, 0), i + max(k, 0)] = values[i] if values.ndim else values[()]
