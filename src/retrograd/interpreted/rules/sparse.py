"""`scipy.sparse`. A differentiated matrix is SciPy's own object, with differentiated entries.

What only moves entries is done by SciPy, on a twin whose entries are their own numbers. So the
pattern never depends on a value that happens to be zero.
"""

import operator
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
from scipy import sparse

from retrograd.interpreted.calls import call
from retrograd.interpreted.graph import is_active, plain
from retrograd.interpreted.memory import accumulate, asarray, lift, values_of, zeros
from retrograd.interpreted.registry import rule

_FORMATS = "csr", "csc", "coo", "lil", "dok", "dia", "bsr"
_CLASSES = [getattr(sparse, f"{name}_{kind}") for name in _FORMATS for kind in ("array", "matrix")]


def triplets(a: Any) -> tuple[Any, Any, Any]:
    """The rows, the columns and the values of its entries. A position may repeat."""
    if a.format == "lil":
        rows = np.repeat(np.arange(a.shape[0]), [len(row) for row in a.rows])
        columns = np.array([j for row in a.rows for j in row], int)
        return rows, columns, asarray([x for row in a.data for x in row], a.dtype)
    if a.format == "dok":
        rows, columns = np.array(list(a.keys()), int).reshape(-1, 2).T
        return rows, columns, asarray(list(a.values()), a.dtype)
    if a.format == "coo":
        return a.row, a.col, lift(a.data).ravel()
    if a.format in ("csr", "csc"):
        major = np.repeat(np.arange(len(a.indptr) - 1), np.diff(a.indptr))
        minor, values = a.indices[: len(major)], lift(a.data)[: len(major)]
        return (major, minor, values) if a.format == "csr" else (minor, major, values)
    twin = _with_data(a, _numbers(a.data.size).reshape(a.data.shape)).tocoo()
    return twin.row, twin.col, lift(a.data).ravel()[twin.data.astype(int) - 1]


def _numbers(count: int, start: int = 0) -> Any:
    return np.arange(start + 1.0, start + count + 1)


def _with_data(a: Any, data: Any) -> Any:
    made = object.__new__(type(a))
    vars(made).update(vars(a), data=data)
    return made


def _pattern(a: Any) -> Any:
    return _with_data(a, np.ones(a.data.shape))


def _class_like(a: Any, format: str) -> Any:
    is_array = issubclass(a if isinstance(a, type) else type(a), sparse.sparray)
    return getattr(sparse, f"{format}_{'array' if is_array else 'matrix'}")


def assembled(cls: Any, shape: Any, rows: Any, columns: Any, values: Any) -> Any:
    """A matrix of this class, in which the entries at one position are summed."""
    places, at = np.unique(np.asarray(rows, np.int64) * shape[1] + columns, return_inverse=True)
    sums = zeros(len(places), values := asarray(values))
    accumulate(sums, at, values)
    twin = sparse.coo_array((_numbers(len(places)), np.divmod(places, shape[1])), shape)
    return _filled(cls(twin), sums)


def _filled(twin: Any, values: Any) -> Any:
    """What a result of the twins stands for. In it, zero is no entry."""
    if not sparse.issparse(twin):
        return call(np.concatenate, [np.zeros(1, values.dtype), values])[
            np.asarray(twin).astype(int)
        ]
    if twin.format not in ("lil", "dok"):
        return _with_data(twin, _filled(twin.data, values))
    made, own = type(twin)(twin.shape, dtype=values.dtype), twin.tocoo()
    for i, j, number in zip(own.row.tolist(), own.col.tolist(), own.data, strict=True):
        _set(made, i, j, values[int(number) - 1])
    return made


def values_only(a: Any) -> Any:
    """The plain matrix, in CSC form."""
    rows, columns, values = triplets(a)
    return sparse.csc_array((np.array(plain(values)), (rows, columns)), a.shape)


def _moving(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """A function that moves the entries of its first argument, or of a nest of matrices there."""
    parts: list[Any] = []

    def twin(value: Any) -> Any:
        start = sum(map(len, parts))
        if sparse.issparse(value):
            is_canonical = value.format in ("csr", "csc") and _pattern(value).has_canonical_format
            whole = (
                value
                if is_canonical
                else assembled(sparse.csr_array, value.shape, *triplets(value))
            )
            parts.append(lift(whole.data))
            numbered = _with_data(whole, _numbers(len(whole.data), start))
            return _class_like(value, value.format)(numbered)
        if type(value) in (list, tuple):
            return [twin(each) for each in value]
        if value is None:
            return None
        parts.append(asarray(value).ravel())
        return _numbers(len(parts[-1]), start).reshape(np.shape(plain(value)))

    dtype = keywords.pop("dtype", None)
    if keywords.get("out") is not None:
        return NotImplemented
    found = function(twin(args[0]), *args[1:], **keywords)
    return _filled(found, asarray(call(np.concatenate, parts), dtype))


def _construct(
    cls: Any, given: Any, shape: Any = None, dtype: Any = None, copy: bool = False
) -> Any:
    """The entries are always copied."""
    if type(given) is not tuple:
        return _moving(cls, given if sparse.issparse(given) else asarray(given), shape, dtype=dtype)
    values, *where = asarray(given[0], dtype), *given[1:]
    if len(where) == 1 and cls.__name__[:3] in ("coo", "csr", "csc"):
        rows, columns = (np.asarray(each, int) for each in where[0])
        shape = sparse.coo_array((np.ones(len(rows)), (rows, columns)), shape).shape
        if cls.__name__[:3] != "coo":
            return assembled(cls, shape, rows, columns, values)
    return _moving(lambda numbers: cls((numbers, *where), shape), values)


for _class in _CLASSES:
    rule(_class)(partial(_construct, _class))
for (
    _name
) in "diags diags_array spdiags hstack vstack bmat block_array block_diag triu tril".split():  # noqa: SIM905
    rule(getattr(sparse, _name))(partial(_moving, getattr(sparse, _name)))


def _method(*names: str) -> Callable[[Any], Any]:
    """The rule of these methods, in every class that defines one."""

    def register(function: Any) -> Any:
        for base in {base for cls in _CLASSES for base in cls.__mro__}:
            for name in names:
                if type(vars(base).get(name)) is FunctionType:
                    rule(vars(base)[name])(function)
        return function

    return register


def _by_name(name: str, /, a: Any, *args: Any, **keywords: Any) -> Any:
    return _moving(lambda twin: getattr(twin, name)(*args, **keywords), a)


for _name in (
    *(f"to{x}" for x in _FORMATS),
    "asformat",
    "transpose",
    "diagonal",
    "toarray",
):
    _method(_name)(partial(_by_name, _name))
for _name in ("reshape", "getrow", "getcol"):
    _method(_name)(partial(_by_name, _name))
_method("todense")(
    lambda a: _by_name("toarray", a) if isinstance(a, sparse.sparray) else NotImplemented
)
_method("eliminate_zeros")(lambda a: None)


@_method("copy")
def _copy(a: Any) -> Any:
    if a.format in ("lil", "dok"):
        return _by_name("copy", a)
    return _with_data(_pattern(a).copy(), lift(a.data).copy())


@_method("astype")
def _astype(a: Any, dtype: Any, copy: bool = True) -> Any:
    return _moving(lambda twin: twin, a, dtype=dtype) if copy or a.dtype != dtype else a


@_method("sum_duplicates", "sort_indices")
def _make_canonical(a: Any) -> None:
    vars(a).update(vars(assembled(type(a), a.shape, *triplets(a))))


def _single(a: Any, key: Any) -> tuple[int, int] | None:
    if type(key) is tuple and all(isinstance(each, int | np.integer) for each in key):
        return range(a.shape[0])[key[0]], range(a.shape[1])[key[1]]
    return None


def _get(a: Any, i: int, j: int) -> Any:
    if a.format == "dok":
        return a._dict.get((i, j), a.dtype.type(0))
    k = bisect_left(a.rows[i], j)
    return a.data[i][k] if a.rows[i][k : k + 1] == [j] else a.dtype.type(0)


def _set(a: Any, i: int, j: int, value: Any) -> None:
    if a.format == "dok":
        a._dict[i, j] = value
        return
    k = bisect_left(a.rows[i], j)
    own = slice(k, k + (a.rows[i][k : k + 1] == [j]))
    is_zero = not is_active(value) and value == 0
    a.rows[i][own], a.data[i][own] = ([], []) if is_zero else ([j], [value])


def _selected(a: Any, key: Any) -> tuple[Any, Any]:
    rows, columns = (np.broadcast_to(x, a.shape)[key] for x in np.indices(a.shape, sparse=True))
    return rows, columns


@_method("__getitem__")
def _getitem(a: Any, key: Any) -> Any:
    if a.format in ("lil", "dok"):
        if at := _single(a, key):
            return _get(a, *at)
        if type(key) is tuple and all(np.ndim(each) == 2 for each in key):  # an element's block
            rows, columns = _selected(a, key)
            block = [_get(a, i, j) for i, j in zip(rows.flat, columns.flat, strict=True)]
            i, j = np.indices(rows.shape).reshape(2, -1)
            return _entries(a, rows.shape, i, j, asarray(block))
    return _by_name("__getitem__", a, key)


def _entries(like: Any, shape: Any, rows: Any, columns: Any, values: Any) -> Any:
    twin = _class_like(like, "coo")((np.ones(len(rows)), (rows, columns)), shape)
    return _with_data(twin, values)


@_method("__setitem__")
def _setitem(a: Any, key: Any, value: Any) -> None:
    if a.format not in ("lil", "dok"):
        _setitem(rows := _by_name("tolil", a), key, value)
        vars(a).update(vars(_by_name("asformat", rows, a.format)))
        return None
    if (at := _single(a, key)) and not np.ndim(values_of(value)):
        return _set(a, *at, value)
    rows, columns = _selected(a, key)
    value = _dense(value) if sparse.issparse(value) else asarray(value)
    value = (
        value.reshape(rows.shape) if value.size == rows.size else np.broadcast_to(value, rows.shape)
    )
    for i, j, x in zip(rows.ravel().tolist(), columns.ravel().tolist(), value.ravel(), strict=True):
        _set(a, i, j, x)
    return None


@_method("setdiag")
def _setdiag(a: Any, values: Any, k: int = 0) -> None:
    count = min(a.shape[0] + min(k, 0), a.shape[1] - max(k, 0))
    at = np.arange(min(count, len(values)) if np.ndim(values_of(values)) else count)
    _setitem(
        a,
        (at - min(k, 0), at + max(k, 0)),
        values[: len(at)] if np.ndim(values_of(values)) else values,
    )


def _dense(a: Any) -> Any:
    rows, columns, values = triplets(a)
    accumulate(found := zeros(a.shape, values), (rows, columns), values)
    return found


def _compressed(a: Any) -> Any:
    return _class_like(a, "csc" if a.format == "csc" else "csr")


def _scaled(a: Any, factor: Any, function: Any) -> Any:
    rows, columns, values = triplets(a)
    factor = _dense(factor) if sparse.issparse(factor) else asarray(factor)
    own = np.broadcast_to(factor, a.shape)[rows, columns] if factor.ndim else factor[()]
    return assembled(_class_like(a, a.format), a.shape, rows, columns, function(values, own))


def _sum(a: Any, b: Any, signs: tuple[int, int]) -> Any:
    if not sparse.issparse(b):
        if not np.ndim(values_of(b)) and not is_active(b) and b == 0:
            return _scaled(a, signs[0], operator.mul)
        return signs[0] * _dense(a) + signs[1] * asarray(b)
    if a.shape != b.shape:
        raise ValueError("inconsistent shapes")
    (i, j, x), (k, m, y) = triplets(a), triplets(b)
    values = call(np.concatenate, [signs[0] * x, signs[1] * y])
    return assembled(_compressed(a), a.shape, np.r_[i, k], np.r_[j, m], values)


@_method("__matmul__", "dot")
def product(a: Any, b: Any) -> Any:
    rows, inner, values = triplets(a)
    if (b := b if sparse.issparse(b) else asarray(b)).shape[0] != a.shape[1]:
        raise ValueError(f"dimension mismatch: {a.shape} and {b.shape}")
    if not sparse.issparse(b):
        found = zeros((a.shape[0], *b.shape[1:]), values, b)
        accumulate(found, rows, values.reshape(-1, *[1] * (b.ndim - 1)) * b[inner])
        return found
    b = assembled(sparse.csr_array, b.shape, *triplets(b))
    counts = np.diff(b.indptr)[inner]
    left = np.repeat(np.arange(len(rows)), counts)
    right = np.arange(len(left)) + (b.indptr[inner] - np.cumsum(counts) + counts)[left]
    shape, terms = (a.shape[0], b.shape[1]), values[left] * b.data[right]
    return assembled(_compressed(a), shape, rows[left], b.indices[right], terms)


@_method("__rmatmul__")
def _reflected_product(a: Any, b: Any) -> Any:
    return (
        product(b, a) if sparse.issparse(b) else product(_by_name("transpose", a), asarray(b).T).T
    )


def _times(multiply: Any, a: Any, b: Any) -> Any:
    is_number = not sparse.issparse(b) and not np.ndim(values_of(b))
    return (
        _scaled(a, b, operator.mul)
        if is_number or isinstance(a, sparse.sparray)
        else multiply(a, b)
    )


def _in_place(function: Any, a: Any, b: Any) -> Any:
    vars(a).update(vars(_by_name("asformat", function(a, b), a.format)))
    return a


_method("__add__", "__radd__")(partial(_sum, signs=(1, 1)))
_method("__sub__")(partial(_sum, signs=(1, -1)))
_method("__rsub__")(partial(_sum, signs=(-1, 1)))
_method("__mul__")(partial(_times, product))
_method("__rmul__")(partial(_times, _reflected_product))
_method("multiply")(partial(_scaled, function=operator.mul))
_method("__truediv__")(partial(_scaled, function=operator.truediv))
_method("__neg__")(lambda a: _scaled(a, -1, operator.mul))
_method("__imul__")(partial(_in_place, partial(_scaled, function=operator.mul)))
_method("__itruediv__")(partial(_in_place, partial(_scaled, function=operator.truediv)))


@_method("sum")
def _total(a: Any, axis: Any = None) -> Any:
    """A matrix's sums along an axis are an array with two axes, and not an `np.matrix`."""
    rows, columns, values = triplets(a)
    if axis is None:
        return values.sum()
    found = call(np.bincount, (columns, rows)[axis], values, a.shape[1 - axis % 2])
    return found if isinstance(a, sparse.sparray) else np.expand_dims(found, axis)


@rule(sparse.kron)
def _kron(A: Any, B: Any, format: Any = None) -> Any:
    a, b = (x if sparse.issparse(x) else _construct(sparse.coo_matrix, asarray(x)) for x in (A, B))
    (i, j, x), (k, m, y), (height, width) = triplets(a), triplets(b), b.shape
    rows, columns = np.add.outer(i * height, k).ravel(), np.add.outer(j * width, m).ravel()
    cls = _class_like(a if isinstance(a, sparse.sparray) else b, format or "csr")
    shape = a.shape[0] * height, a.shape[1] * width
    return assembled(cls, shape, rows, columns, (x[:, None] * y).ravel())
