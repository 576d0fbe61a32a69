"""Sparse linear systems. SciPy factorises or iterates, and the derivative is that of `A x = b`.

A *method* is what a solve needs besides the matrix: its factors, which the adjoint uses again, or
the name and the options of an iteration.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from retrograd.library.linalg.tools import named, opaque
from retrograd.library.primitives import refuse
from retrograd.library.registry import implements, internal
from retrograd.library.scipy.sparse import plans
from retrograd.library.scipy.sparse.forms import converted, like, stored
from retrograd.library.scipy.sparse.products import on_pattern, product
from retrograd.library.scipy.sparse.tools import in_python, matrix, require_success


@internal
def _square(a: Any) -> Any:
    """In CSR or CSC form, with entries of its own."""
    if not sparse.issparse(a) or np.iscomplexobj(stored(a).data) or a.dtype == np.float32:
        refuse("compiled code solves only with a sparse matrix of float64", "convert the matrix")
    if a.shape[0] != a.shape[1]:
        raise ValueError("the matrix must be square")
    a = a if a.format in ("csr", "csc") else converted(a, like(a, "csc"))
    return matrix(type(a), a.data.astype(np.float64), a.indices, a.indptr, a.shape)


@internal
def _right_side(a: Any, b: Any) -> Any:
    if sparse.issparse(b) or np.iscomplexobj(b):
        refuse("compiled code solves only for a dense and real right side", "convert it")
    b = np.asarray(b, np.float64)
    if len(b) != a.shape[0]:
        raise ValueError("the matrix and the right side do not have the same number of rows")
    return b


@internal
def _solved(a: Any, b: Any, method: Any, transposed: Any, value: Any = None) -> Any:
    """`value` is the solution and its solver's status, if an iteration has found it already."""
    return _with_rules(a.data, b, a.indices, a.indptr, a.format == "csc", method, transposed, value)


@internal
def _with_rules(*args: Any) -> Any:
    x, status = opaque(_solve, args, 2, _solve_jvp, _solve_vjp)
    require_success(status)
    return x


@internal
def _solve(
    data: Any,
    b: Any,
    indices: Any,
    starts: Any,
    by_columns: Any,
    method: Any,
    transposed: Any,
    value: Any,
) -> Any:
    if value is not None:
        return value[0].copy(), 0
    if isinstance(method[0], str):
        a = matrix(sparse.csr_array, data, indices, starts, (len(b), len(b)))
        status, x = in_python(
            plans.solution_again, "d", method[0], a, b, method[1], transposed, by_columns
        )
        return x, status
    x = np.empty(b.shape)
    if b.ndim == 1:
        _substitute(method, b, x, transposed)
    else:
        for c in range(b.shape[1]):
            _substitute(method, b[:, c], x[:, c], transposed)
    return x, 0


@internal
def _substitute(factors: Any, b: Any, x: Any, transposed: Any) -> None:
    """The matrix, with its rows and its columns moved, is the product of the two triangles."""
    lower, below, lower_starts, upper, above, upper_starts, pivots, rows, columns = factors
    n, y = len(b), np.empty(len(b))
    for i in range(n):
        y[columns[i] if transposed else rows[i]] = b[i]
    for step in range(2 * n):  # down through one triangle, and up through the other
        j, is_upper = step if step < n else 2 * n - 1 - step, (step < n) == transposed
        entries, places = (upper, above) if is_upper else (lower, below)
        starts, pivot = (upper_starts, pivots[j]) if is_upper else (lower_starts, 1.0)
        own, y[j] = y[j], 0.0  # so that the diagonal, wherever it lies in its column, does no harm
        if transposed:
            for k in range(starts[j], starts[j + 1]):
                own -= entries[k] * y[places[k]]
        own /= pivot
        if not transposed and own != 0:
            for k in range(starts[j], starts[j + 1]):
                y[places[k]] -= entries[k] * own
        y[j] = own
    for i in range(n):
        x[i] = y[rows[i] if transposed else columns[i]]


@internal
def _again(args: Any, b: Any, flips: bool) -> Any:
    data, _, indices, starts, by_columns, method, transposed, value = args
    if value is not None and value[1] != 0:
        raise np.linalg.LinAlgError("the solver did not converge, so its result has no derivative")
    return _with_rules(data, b, indices, starts, by_columns, method, transposed != flips, None)


@internal
def _solve_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    (_, _, indices, starts, by_columns, _, transposed, _), x, rest = (
        args,
        results[0],
        tangents[1].copy(),
    )
    if active[0]:
        rest -= product(tangents[0], x, indices, starts, len(x), by_columns != transposed)
    return (_again(args, rest, False),)


@internal
def _solve_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    _, _, indices, starts, by_columns, _, transposed, _ = args
    by_b, by_data = _again(args, seeds[0], True), np.empty(0)
    if active[0]:
        by_data = on_pattern(-by_b, results[0], indices, starts, by_columns != transposed)
    return by_data, by_b


class Factors(NamedTuple):
    """What `splu` gives."""

    a: Any
    triangles: Any

    @internal
    def solve(self, rhs: Any, trans: str = "N") -> Any:
        if trans not in ("N", "T", "H"):
            raise ValueError("trans must be N, T, or H")
        return _solved(self.a, _right_side(self.a, rhs), self.triangles, trans != "N")


@internal
def _factorise(a: Any, ordering: Any) -> Any:
    return in_python(plans.factors, "diidiidii", a, ordering)


@implements(linalg.splu)
def splu(A: Any, permc_spec: Any = None) -> Any:
    a = _square(A)
    found = opaque(_factorise, (a, permc_spec))
    require_success(found[0])
    return named(Factors, (a, found[1:]))


@implements(linalg.factorized)
def factorized(A: Any) -> Any:
    return linalg.splu(A).solve


@implements(linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: Any = None) -> Any:
    b = _right_side(A, b)
    return linalg.splu(A, permc_spec).solve(b[:, 0] if b.ndim == 2 and b.shape[1] == 1 else b)


@internal
def _iterate(name: str, a: Any, b: Any, options: Any) -> Any:
    return in_python(plans.iteration, "dl", name, a, b, options)


def _implement_iteration(name: str) -> None:
    @implements(getattr(linalg, name))
    def solver(
        A: Any, b: Any, x0: Any = None, *, M: Any = None, callback: Any = None, **options: Any
    ) -> Any:
        if callback is not None or not (M is None or sparse.issparse(M)):
            refuse("a compiled solver takes no callback, and only a sparse `M`", "leave them out")
        a, b = _square(A), _right_side(A, np.ravel(b))
        options = {**options, "x0": x0, "M": None if M is None else stored(M)}
        status, x, info = opaque(_iterate, (name, a, b, options))
        require_success(status)
        return _solved(a, b, (name, options), False, (x, info[0])), int(info[0])


for _name in "cg", "cgs", "bicg", "bicgstab", "gmres", "lgmres":
    _implement_iteration(_name)
