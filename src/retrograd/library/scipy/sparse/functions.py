"""The classes and the functions of `scipy.sparse`."""

from typing import Any

import numpy as np
from scipy import sparse

from retrograd.library.complex_forms import generic
from retrograd.library.primitives import known, refuse
from retrograd.library.registry import internal
from retrograd.library.scipy.sparse import arithmetic, builders, plans
from retrograd.library.scipy.sparse.forms import assembled, converted, format_of, like, moved
from retrograd.library.scipy.sparse.tools import BUILDERS, matrix, planned

generic(sparse.issparse)(lambda x: isinstance(x, (sparse.sparray, sparse.spmatrix)))


@internal
def _typed(a: Any, dtype: Any) -> Any:
    return a if dtype is None or a.dtype == dtype else a.astype(dtype)


@internal
def _indices(given: Any) -> Any:
    given = np.asarray(given)
    if given.ndim != 1:
        raise ValueError("the indices of a sparse matrix must be 1-D")
    return given if given.dtype == np.int32 else given.astype(np.int64)


@internal
def _constructed(cls: Any, given: Any, shape: Any, dtype: Any, copy: bool) -> Any:
    format = format_of(cls)
    if sparse.issparse(given):
        if shape is not None and given.shape != (shape[0], shape[1]):
            raise ValueError("the shape is not that of the matrix")
        is_same = type(given) is cls and format not in BUILDERS
        return _typed(
            (given.copy() if copy else given) if is_same else converted(given, cls), dtype
        )
    if not isinstance(given, tuple):
        message = "a dense array is made sparse, though its zeros may have derivatives"
        refuse(message, "give the entries with their rows and columns")
    if not isinstance(given[0], np.ndarray | list | tuple):
        own = known(plans.class_like, cls, "lil") if format not in BUILDERS else cls
        return builders.empty(own, given, np.float64 if dtype is None else dtype).asformat(format)
    data = np.asarray(given[0], dtype)
    if format == "dia":
        return moved("spdiags", cls, data, given[1], shape)
    data = data.copy() if copy else data
    first, second = given[1] if len(given) == 2 else given[1:]
    first, second = _indices(first), _indices(second)
    if data.shape != first.shape:
        raise ValueError("a sparse matrix needs as many indices as entries")
    own = cls if len(given) == 3 else known(plans.class_like, cls, "coo")
    (sizes,) = planned(plans.checked_shape, "l", own, len(data), first, second, shape)
    shape = int(sizes[0]), int(sizes[1])
    if own is cls:
        return matrix(cls, data, first, second, shape)
    return assembled(cls, shape, first, second, data)


def _implement_class(cls: Any) -> None:
    @generic(cls)
    def construct(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Any:
        return _constructed(cls, arg1, shape, dtype, copy)


for _format in ("csr", "csc", "coo", "dia", *BUILDERS):
    for _like in sparse.csr_array, sparse.csr_matrix:
        _implement_class(plans.class_like(_like, _format))


@internal
def _diagonals(cls: Any, diagonals: Any, offsets: Any, shape: Any, format: Any, dtype: Any) -> Any:
    made = moved(
        "diags", known(plans.class_like, cls, format), diagonals, offsets=offsets, shape=shape
    )
    is_integer = dtype is None and np.issubdtype(made.dtype, np.integer)
    return _typed(made, np.float64 if is_integer else dtype)


@generic(sparse.diags)
def diags(
    diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    return _diagonals(sparse.dia_matrix, diagonals, offsets, shape, format, dtype)


@generic(sparse.diags_array)
def diags_array(
    diagonals: Any, *, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    return _diagonals(sparse.dia_array, diagonals, offsets, shape, format, dtype)


@generic(sparse.spdiags)
def spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Any:
    cls = known(plans.class_like, sparse.dia_matrix, format)
    return moved("spdiags", cls, np.asarray(data), diags, m, n)


@internal
def _eye(cls: Any, m: int, n: Any, k: int, dtype: Any, format: Any) -> Any:
    width = m if n is None else n
    made = matrix(
        cls,
        np.ones((1, width), dtype),
        np.full(1, k, np.int32),
        np.full(1, k, np.int32),
        (int(m), int(width)),
    )
    return made.asformat(format)


@generic(sparse.eye)
def eye(m: int, n: Any = None, k: int = 0, dtype: Any = float, format: Any = None) -> Any:
    return _eye(sparse.dia_matrix, m, n, k, dtype, format)


@generic(sparse.eye_array)
def eye_array(m: int, n: Any = None, *, k: int = 0, dtype: Any = float, format: Any = None) -> Any:
    return _eye(sparse.dia_array, m, n, k, dtype, format)


@generic(sparse.identity)
def identity(n: int, dtype: Any = float, format: Any = None) -> Any:
    return _eye(sparse.dia_matrix, n, n, 0, dtype, format)


@internal
def _require_sparse(nest: Any) -> bool:
    """Gives whether any is an array, as against a matrix."""
    if isinstance(nest, tuple | list):
        return any([_require_sparse(each) for each in nest])  # noqa: C419
    if nest is not None and not sparse.issparse(nest):
        refuse("compiled code joins only matrices that are sparse already", "convert it outside")
    return isinstance(nest, sparse.sparray)


@generic(sparse.kron)
def kron(A: Any, B: Any, format: Any = None) -> Any:
    _require_sparse((A, B))
    return arithmetic.kronecker(A, B, format)


@generic(sparse.kronsum)
def kronsum(A: Any, B: Any, format: Any = None) -> Any:
    first, second = (_eye(like(x, "dia"), x.shape[0], None, 0, x.dtype, None) for x in (A, B))
    return (sparse.kron(second, A) + sparse.kron(B, first)).asformat(format)


def _implement_joining(name: str) -> None:
    @generic(getattr(sparse, name))
    def join(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
        is_array = _require_sparse(blocks) or name == "block_array"
        cls = known(plans.class_like, sparse.coo_array if is_array else sparse.coo_matrix, format)
        return _typed(moved(name, cls, blocks), dtype)


def _implement_triangle(name: str) -> None:
    @generic(getattr(sparse, name))
    def triangle(A: Any, k: int = 0, format: Any = None) -> Any:
        _require_sparse(A)
        return moved(name, like(A, format or "coo"), A, k)


for _name in "hstack", "vstack", "bmat", "block_array", "block_diag":
    _implement_joining(_name)
for _name in "triu", "tril":
    _implement_triangle(_name)
