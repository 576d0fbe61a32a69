"""`scipy.sparse`. A differentiated matrix is SciPy's own object, with differentiated entries.

Arithmetic is the compiler's own source, in `library/scipy/sparse/`, over the `triplets` and the
`assembled` that are here. What only moves entries is done by SciPy, on the twins of its `plans`.
"""

import operator
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
from scipy import sparse

from retrograd.interpreted.adoption import lift
from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, values_of, zeros
from retrograd.interpreted.graph import is_active, linear, plain
from retrograd.interpreted.loads import counting
from retrograd.interpreted.reach import reaches, stripped
from retrograd.interpreted.registry import reads, replaces, rule
from retrograd.interpreted.runs import refusal
from retrograd.interpreted.stores import accumulate, assign
from retrograd.library.scipy.sparse import arithmetic, forms, plans, tools
from retrograd.library.scipy.sparse.plans import with_data

_FORMATS = "csr", "csc", "coo", "lil", "dok", "dia", "bsr"
_BY_ELEMENT = "lil", "dok"  # the formats that keep Python's numbers, and no array of entries
_LARGEST_BLOCK = 4096  # elements; a larger one is cut from the whole matrix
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
    rows, columns, positions = plans.places(a)
    values = lift(a.data).ravel()
    return rows, columns, values[positions] if a.format in ("dia", "bsr") else values[: len(rows)]


@replaces(forms.triplets)
def _triplets_of_matrix(a: Any) -> tuple[Any, Any, Any]:
    if a.ndim != 2:
        raise refusal("this arithmetic has no rule for a sparse vector", "use its toarray()")
    return triplets(a)


@replaces(forms.assembled)
def assembled(cls: Any, shape: Any, rows: Any, columns: Any, values: Any) -> Any:
    """A matrix of this class, in which the entries at one position are summed."""
    twin, slots = plans.assembly(cls.__name__[:3], shape, rows, columns)
    return _filled(cls(twin), _summed(slots, asarray(values)))


replaces(forms.like)(lambda a, format: plans.class_like(type(a), format))
replaces(tools.dense_matrix)(lambda x: lift(x).view(np.matrix))
replaces(tools.planned)(lambda function, codes, *args: function(*args))


def _summed(slots: Any, values: Any) -> Any:
    """The sum of the values in each slot. Slots count from one, so the first sum is zero."""
    if not is_active(values):
        np.add.at(sums := np.zeros(slots.max(initial=0) + 1, values.dtype), slots, values)
        return sums
    return linear(_summed(slots, plain(values)), values, lambda adjoint: adjoint[slots])


def _filled(twin: Any, values: Any) -> Any:
    """A result of the twins, with each entry's value in place of its number."""
    if not sparse.issparse(twin):
        found = values[np.asarray(twin).astype(int)]
        return call(tools.dense_matrix, found) if isinstance(twin, np.matrix) else found
    if twin.format not in _BY_ELEMENT:
        return with_data(twin, _filled(twin.data, values))
    made, own = type(twin)(twin.shape, dtype=values.dtype), twin.tocoo()
    for i, j, number in zip(own.row.tolist(), own.col.tolist(), own.data, strict=True):
        _set(made, i, j, values[int(number)])
    return made


def values_only(a: Any) -> Any:
    """The plain matrix, in CSC form."""
    if a.format in ("csr", "csc"):
        return sparse.csc_array(with_data(a, stripped(a.data)), copy=True)
    rows, columns, values = triplets(a)
    return sparse.csc_array((np.array(plain(values)), (rows, columns)), a.shape)


def _moving(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """A function that moves the entries of its first argument, or of a nest of matrices there."""
    parts: list[Any] = []

    def entries(value: Any) -> Any:
        *places, own = triplets(value) if sparse.issparse(value) else (asarray(value),)
        parts.append(own.ravel())
        return places or own.shape

    dtype = keywords.pop("dtype", None)
    if keywords.get("out") is not None:
        return NotImplemented
    twins, slots = plans.twins(args[0], entries)
    values = asarray(parts[0] if len(parts) == 1 else call(np.concatenate, parts), dtype)
    return _filled(function(twins, *args[1:], **keywords), _summed(slots, values))


def _sharing(function: Callable[[Any], Any], given: Any) -> Any:
    """SciPy's result for a matrix or its entries, if that shares their memory. Else None."""
    is_matrix = sparse.issparse(given)
    if is_matrix and given.format in _BY_ELEMENT:
        return None
    entries = lift(given.data) if is_matrix else given
    blank = np.ones(entries.shape, entries.dtype)
    found = function(with_data(given, blank) if is_matrix else blank)
    if found.format in _BY_ELEMENT or found.data.__array_interface__ != blank.__array_interface__:
        return None
    return with_data(found, entries)


def _construct(
    cls: Any, given: Any, shape: Any = None, dtype: Any = None, copy: bool = False
) -> Any:
    format = cls.__name__[:3]
    if type(given) is not tuple:
        may_share = sparse.issparse(given) and format in (given.format, "coo")
        found = _sharing(lambda a: cls(a, shape, dtype, copy), given) if may_share else None
        given = given if sparse.issparse(given) else asarray(given)
        return _moving(cls, given, shape, dtype=dtype) if found is None else found
    values, *where = asarray(given[0], dtype), *given[1:]
    if len(where) == 1 and format in ("csr", "csc"):
        rows, columns = (np.asarray(each, int) for each in where[0])
        shape = sparse.coo_array((np.ones(len(rows)), (rows, columns)), shape).shape
        return assembled(cls, shape, rows, columns, values)

    def build(entries: Any) -> Any:
        return cls((entries, *where), shape, copy=copy)

    return _moving(build, values) if (found := _sharing(build, values)) is None else found


for _class in _CLASSES:
    rule(_class)(partial(_construct, _class))
for _name in "diags diags_array hstack vstack bmat block_array block_diag triu tril".split():  # noqa: SIM905
    rule(getattr(sparse, _name))(partial(_moving, getattr(sparse, _name)))


def _defined(*names: str) -> list[FunctionType]:
    """The methods of these names, from every class that defines one."""
    bases = {base for cls in _CLASSES for base in cls.__mro__}
    found = {vars(base).get(name) for base in bases for name in names}
    return [each for each in found if type(each) is FunctionType]


def _method(*names: str) -> Callable[[Any], Any]:
    return rule(*_defined(*names))


def _by_name(name: str, /, a: Any, *args: Any, **keywords: Any) -> Any:
    return _moving(lambda twin: getattr(twin, name)(*args, **keywords), a)


def _converted(name: str, /, a: Any, *args: Any, **keywords: Any) -> Any:
    """A method whose result may share the entries, as `A.T` does."""
    if name == f"to{a.format}":  # whose source gives the matrix itself, or its copy
        return NotImplemented
    if name in ("transpose", "reshape", "tocoo"):
        found = _sharing(lambda twin: getattr(twin, name)(*args, **keywords), a)
        if found is not None:
            return found
    return _by_name(name, a, *args, **keywords)


for _name in (*(f"to{x}" for x in _FORMATS), "transpose", "reshape"):
    _method(_name)(partial(_converted, _name))
for _name in ("diagonal", "toarray", "getrow", "getcol"):
    _method(_name)(partial(_by_name, _name))
_method("todense")(lambda a: call(arithmetic.as_dense_of, a, _by_name("toarray", a)))
_method("eliminate_zeros")(lambda a: None)


@_method("copy")
def _copy(a: Any) -> Any:
    if a.format in _BY_ELEMENT:
        return _by_name("copy", a)
    return with_data(with_data(a, np.ones(a.data.shape)).copy(), lift(a.data).copy())


@_method("astype")
def _astype(a: Any, dtype: Any, copy: bool = True) -> Any:
    return _moving(lambda twin: twin, a, dtype=dtype) if copy or a.dtype != dtype else a


@_method("sum_duplicates", "sort_indices")
def _make_canonical(a: Any) -> None:
    vars(a).update(vars(assembled(type(a), a.shape, *triplets(a))))


def _become(a: Any, other: Any) -> None:
    """Give `a` the entries of the other matrix: in its own memory, if they have the same places."""
    if other.format != a.format:
        other = _by_name("asformat", other, a.format)
    has_data = a.format not in _BY_ELEMENT and a.dtype.kind == other.dtype.kind
    if has_data and np.array_equal(plans.places(a), plans.places(other)):
        assign(a.data, ..., other.data)
    else:
        vars(a).update(vars(other))


def _single(a: Any, key: Any) -> tuple[int, int] | None:
    if (
        type(key) is tuple
        and len(key) == 2
        and all(isinstance(each, int | np.integer) for each in key)
    ):
        return range(a.shape[0])[key[0]], range(a.shape[1])[key[1]]
    return None


def _get(a: Any, i: int, j: int) -> Any:
    if a.format == "dok":
        return a._dict.get((i, j), a.dtype.type(0))
    k = bisect_left(a.rows[i], j)
    return a.data[i][k] if a.rows[i][k : k + 1] == [j] else a.dtype.type(0)


def _set(a: Any, i: int, j: int, value: Any) -> None:
    is_zero = not is_active(value) and value == 0
    if a.format == "lil":
        k = bisect_left(a.rows[i], j)
        own = slice(k, k + (a.rows[i][k : k + 1] == [j]))
        a.rows[i][own], a.data[i][own] = ([], []) if is_zero else ([j], [value])
    elif is_zero:
        a._dict.pop((i, j), None)
    else:
        a._dict[i, j] = value


def _selected(a: Any, key: Any) -> tuple[Any, Any]:
    """The row and the column of each element that a key selects."""
    rows, columns = counting(a.shape[0])[:, None], counting(a.shape[1])
    return np.broadcast_to(rows, a.shape)[key], np.broadcast_to(columns, a.shape)[key]


def _block(a: Any, key: Any) -> list[list[Any]] | None:
    """The elements of a small block of a LIL or DOK matrix, as assembly reads; else None."""
    if a.format not in _BY_ELEMENT or a.ndim != 2 or type(key) is not tuple or len(key) != 2:
        return None
    if at := _single(a, key):
        return [[_get(a, *at)]]
    if not all(type(x) is slice for x in key) and not all(np.ndim(x) == 2 for x in key):
        return None
    rows, columns = _selected(a, key)
    if not 0 < rows.size <= _LARGEST_BLOCK:
        return None
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [list(map(partial(_get, a), *pair)) for pair in pairs]


@_method("__getitem__")
def _getitem(a: Any, key: Any) -> Any:
    if (block := _block(a, key)) is None:
        position = _position(a, key)
        return _by_name("__getitem__", a, key) if position is None else lift(a.data)[position]
    if _single(a, key):
        return block[0][0]
    made = type(a)((len(block), len(block[0])), dtype=a.dtype)
    for i, j in np.ndindex(made.shape):
        _set(made, i, j, block[i][j])
    return made


reads(*_defined("__getitem__"))(lambda a, key: (_block(a, key) or a,))
reads(*_defined("__setitem__"))(lambda a, _, x: (x,) if a.format in _BY_ELEMENT else (a, x))


def _position(a: Any, key: Any) -> int | None:
    """The position in `data` of a compressed matrix's one entry at this key; else None."""
    if a.format not in ("csr", "csc") or not (at := _single(a, key)):
        return None
    major, minor = at if a.format == "csr" else at[::-1]
    found = np.flatnonzero(a.indices[a.indptr[major] : a.indptr[major + 1]] == minor)
    return int(a.indptr[major] + found[0]) if len(found) == 1 else None


@_method("__setitem__")
def _setitem(a: Any, key: Any, value: Any) -> None:
    if a.format not in _BY_ELEMENT:
        if (position := _position(a, key)) is not None and not np.ndim(values_of(value)):
            return assign(a.data, position, value)
        _setitem(rows := _by_name("tolil", a), key, value)
        return _become(a, rows)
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
    return call(arithmetic.dense, a) if a.ndim == 2 else _by_name("toarray", a)


def _scaled(a: Any, factor: Any, function: Any) -> Any:
    if sparse.issparse(factor) and function is operator.mul and factor.shape == a.shape:
        return call(arithmetic.multiplied, a, factor)
    factor = _dense(factor) if sparse.issparse(factor) else asarray(factor)
    if not factor.ndim and a.format not in _BY_ELEMENT:
        return with_data(own := _copy(a), function(own.data, factor[()]))
    if (shape := np.broadcast_shapes(a.shape, factor.shape)) != a.shape:
        a = _construct(type(a), np.broadcast_to(_by_name("toarray", a), shape))
    rows, columns, values = triplets(a)
    own = (
        np.atleast_2d(np.broadcast_to(factor, shape))[rows, columns] if factor.ndim else factor[()]
    )
    return assembled(type(a), a.shape, rows, columns, function(values, own))


def _sum(a: Any, b: Any, signs: tuple[int, int]) -> Any:
    return call(arithmetic.added, a, b, *signs)


@_method("__matmul__", "dot")
def product(a: Any, b: Any) -> Any:
    if sparse.issparse(b):
        if min(a.ndim, b.ndim) == 2:
            return call(arithmetic.sparse_product, a, b)
        found = _by_name("toarray", a) @ _by_name("toarray", b)
        return _construct(sparse.coo_array, found) if found.ndim else found
    if not np.ndim(values_of(b)):
        return _scaled(a, b, operator.mul)
    if a.ndim == 1:
        return _by_name("toarray", a) @ asarray(b)
    if (b := asarray(b)).shape[0] != a.shape[1]:
        raise ValueError(f"dimension mismatch: {a.shape} and {b.shape}")
    if not reaches(a):
        return _by_plain(a.copy() if a.format in ("csr", "csc", "dia") else values_only(a), b)
    rows, columns, values = triplets(a)
    found = zeros((a.shape[0], *b.shape[1:]), values, b)
    accumulate(found, rows, values.reshape(-1, *[1] * (b.ndim - 1)) * b[columns])
    return found


def _by_plain(a: Any, b: Any) -> Any:
    return linear(a @ plain(b), b, lambda adjoint: _by_plain(a.T, adjoint))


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
    _become(a, function(a, b))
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


_method("max")(lambda a: _extreme(a, np.max))
_method("min")(lambda a: _extreme(a, np.min))


def _reduced(of_matrix: Any, of_vector: Any, a: Any, axis: Any = None) -> Any:
    return call(of_matrix, a, axis) if a.ndim == 2 else of_vector(_by_name("toarray", a), axis)


_method("sum")(partial(_reduced, arithmetic.total, np.sum))
_method("mean")(partial(_reduced, arithmetic.mean, np.mean))


def _extreme(a: Any, function: Any) -> Any:
    values = _by_name("tocsr", a).data
    return call(function, call(np.append, values, np.zeros(int(len(values) < np.prod(a.shape)))))


@rule(sparse.kron)
def _kron(A: Any, B: Any, format: Any = None) -> Any:
    a, b = (x if sparse.issparse(x) else _construct(sparse.coo_matrix, asarray(x)) for x in (A, B))
    return call(arithmetic.kronecker, a, b, format)
