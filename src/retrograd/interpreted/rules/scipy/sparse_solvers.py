"""`scipy.sparse.linalg`. The values are SciPy's, and the derivatives those of `A x = b`."""

import operator
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, values_of
from retrograd.interpreted.elementwise import times
from retrograd.interpreted.graph import plain
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.callbacks import on_plain, plain_copy
from retrograd.interpreted.rules.equations import (
    Inverse,
    corrected,
    failed,
    inverse_of_pull,
    linearised,
    order,
    solved,
    with_value,
)
from retrograd.interpreted.rules.numpy.linalg import solve
from retrograd.interpreted.rules.results import underived
from retrograd.interpreted.rules.scipy.sparse import assembled, product, triplets, values_only
from retrograd.library.scipy.sparse import plans

_APART = 1e-10  # the least relative gap of an eigenvalue whose vector has a derivative
_REPEATS = "the eigenvalue repeats"
_MISS = 1e-7  # the relative residual that a solve for a derivative may leave
_MOST_DENSE = 4000  # unknowns


class _System:
    """A sparse matrix, and a way to solve with its plain values."""

    def __init__(self, A: Any, inverse: Inverse) -> None:
        self.shape, self.inverse = A.shape, inverse
        self._rows, self._columns, self._values = (each.copy() for each in triplets(A))

    def _outer(self, u: Any, v: Any) -> Any:
        terms = times(u[self._rows], v[self._columns])
        return terms if terms.ndim == 1 else terms.sum(-1)

    def solve(self, rhs: Any, trans: str = "N", value: Any = None) -> Any:
        if trans == "H":
            return self.solve(asarray(rhs).conj(), "T").conj()
        return solved(self._values, asarray(rhs), self.inverse, self._outer, value, trans == "T")


def _by_factors(matrix: Any, known: Any = None, **options: Any) -> Inverse:
    """An inverse by LU factors. Unless they are `known`, they are found when first needed."""
    dtype = np.result_type(matrix.dtype, np.float32)
    factors = cache(lambda: known or linalg.splu(matrix.astype(dtype, copy=False), **options))

    def inverse(b: Any, transposed: bool) -> Any:
        if np.iscomplexobj(b) and dtype.kind != "c":
            return inverse(b.real, transposed) + 1j * inverse(b.imag, transposed)
        return factors().solve(np.array(b, dtype), "T" if transposed else "N")

    return inverse


class _Factors(_System):
    """The result of `splu`."""

    def __init__(self, A: Any, **options: Any) -> None:
        A = A if sparse.issparse(A) else call(sparse.csc_array, A)
        matrix = values_only(A)
        own = linalg.splu(matrix.astype(np.result_type(matrix.dtype, np.float32)), **options)
        super().__init__(A, _by_factors(matrix, own))
        self._own, self.perm_r, self.perm_c, self.nnz = own, own.perm_r, own.perm_c, own.nnz

    L = property(lambda self: self._triangles[0])
    U = property(lambda self: self._triangles[1])

    @cached_property
    def _triangles(self) -> list[Any]:
        """`L` and `U`. Their derivatives are dense Newton steps on `L U = A`, at fixed pivots."""
        own = self._own.L, self._own.U
        if self.shape[0] > _MOST_DENSE:
            what = "a factor of so large a matrix"
            return [plans.with_data(x, underived(x.data, self._values, what)) for x in own]
        places = self.perm_r[self._rows], self.perm_c[self._columns]
        matrix = call(assembled(sparse.csr_array, self.shape, *places, self._values).toarray)
        first = lower, upper = [each.toarray() for each in own]
        left, right = map(np.linalg.inv, first)
        for _ in range(order()):
            step = left @ with_value(0 * left, matrix - lower @ upper) @ right
            lower = lower + first[0] @ call(np.tril, step, -1)
            upper = upper + call(np.triu, step) @ first[1]
        pairs = zip(own, (lower, upper), strict=True)
        return [plans.with_data(x, dense[plans.places(x)[:2]]) for x, dense in pairs]


@rule(linalg.splu)
def _splu(A: Any, **options: Any) -> _Factors:
    return _Factors(A, **options)


rule(linalg.factorized)(lambda A: _splu(A).solve)


class _Preconditioner:
    """The result of `spilu`. It may guide a solver, whose answer does not depend on it."""

    def __init__(self, A: Any, **options: Any) -> None:
        self.shape, self._values = A.shape, triplets(A)[2]
        self._factors = linalg.spilu(values_only(A), **options)

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        found = self._factors.solve(np.array(values_of(rhs)), trans)
        return underived(found, self._values, "a solve with incomplete factors")


rule(linalg.spilu)(_Preconditioner)


@rule(linalg.SuperLU.solve)
def _with_plain_factors(factors: Any, rhs: Any, trans: str = "N") -> Any:
    def inverse(b: Any, transposed: bool) -> Any:
        return factors.solve(np.array(b), "T" if transposed else "N")

    if trans == "H":
        return _with_plain_factors(factors, asarray(rhs).conj(), "T").conj()
    return solved(None, asarray(rhs), inverse, np.multiply, None, trans == "T")


@rule(linalg.spsolve)
def _spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    """UMFPACK would only be another way to the same solution."""
    is_sparse = sparse.issparse(b)
    b = call(b.toarray) if is_sparse else asarray(b)
    b = b[:, 0] if b.shape[1:] == (1,) else b
    if not sparse.issparse(A):
        return solve(A, b)
    matrix = values_only(A)
    matrix = matrix.astype(np.promote_types(matrix.dtype, plain(b).real.dtype), copy=False)
    x = _System(A, _by_factors(matrix, permc_spec=permc_spec)).solve(b)
    return call(type(A), x) if is_sparse and x.ndim == 2 else x


@rule(linalg.spsolve_triangular)
def _spsolve_triangular(A: Any, b: Any, lower: bool = True, unit_diagonal: bool = False) -> Any:
    rows, columns, values = triplets(A if sparse.issparse(A) else call(sparse.csr_array, A))
    (kept,) = np.nonzero((rows - columns if lower else columns - rows) >= unit_diagonal)
    ones = np.arange(A.shape[0] * unit_diagonal)
    places = np.r_[rows[kept], ones], np.r_[columns[kept], ones]
    values = call(np.concatenate, [values[kept], np.ones(len(ones))])
    A = assembled(sparse.csc_array, A.shape, *places, values)
    inverse = _by_factors(values_only(A), permc_spec="NATURAL", diag_pivot_thresh=0)
    return _System(A, inverse).solve(b)


def _plain_operator(A: Any) -> Any:
    if sparse.issparse(A):
        return values_only(A)
    if isinstance(A, linalg.LinearOperator):
        return linalg.LinearOperator(
            A.shape, on_plain(A.matvec), on_plain(A.rmatvec), dtype=A.dtype
        )
    return stripped(A)


def _times(A: Any, x: Any) -> Any:
    if isinstance(A, linalg.LinearOperator):
        return call(A.matvec, x)
    return product(A, x) if sparse.issparse(A) else operator.matmul(A, x)


def _iterative(solver: Any, A: Any, b: Any, x0: Any = None, M: Any = None, **options: Any) -> Any:
    b, options = asarray(b).ravel(), plain_copy(options)
    matrix, M = _plain_operator(A), _plain_operator(M)
    x, status = solver(matrix, stripped(b), values_of(x0), M=M, **options)
    if status:
        return failed(x, f"`{solver.__name__}` did not converge"), status

    def residual(x: Any) -> Any:
        return _times(A, x) - options.get("shift", 0) * x - b

    if options.get("shift"):
        return corrected(residual, x), status
    again = partial(plans.iteration_again, solver.__name__, matrix, options=options | {"M": M})
    if sparse.issparse(A):
        return _System(A, _or_else(again, _by_factors(matrix))).solve(b, value=x), status
    at_root, pull = linearised(residual, x)
    inverse = inverse_of_pull(at_root, pull, x.size)
    if solver.__name__ in plans.SYMMETRIC_SOLVERS and x.dtype.kind != "c":  # it needs no `rmatvec`
        inverse = _or_else(partial(_confirmed, again, pull), inverse)
    return corrected(residual, x, inverse, at_root), status


def _or_else(attempt: Callable[..., Any], inverse: Inverse) -> Inverse:
    """An inverse that first makes an attempt, which may give None."""

    def either(b: Any, transposed: bool) -> Any:
        found = attempt(b, transposed=transposed)
        return inverse(b, transposed) if found is None else found

    return either


def _confirmed(attempt: Callable[..., Any], product: Any, b: Any, transposed: bool) -> Any:
    """A solution, if the recorded product agrees. The user's operator may have changed since."""
    found = attempt(b, transposed=transposed)
    is_right = found is not None and np.linalg.norm(product(found) - b) <= _MISS * np.linalg.norm(b)
    return found if is_right else None


for _name in ("cg", "cgs", "bicg", "bicgstab", "gmres", "lgmres", "gcrotmk", "minres", "tfqmr"):
    rule(getattr(linalg, _name))(partial(_iterative, getattr(linalg, _name)))


class _Spectrum:
    """ARPACK's plain `values` and `vectors` for `A v = w M v`."""

    def __init__(self, solver: Any, A: Any, k: int, M: Any, options: dict[str, Any]) -> None:
        operators = _plain_operator(A), k, _plain_operator(M)
        self._solve = partial(solver, *operators, **plain_copy(options))
        self.values, self.vectors = self._solve()
        self.mass = sparse.eye_array(A.shape[0], format="csc") if M is None else M

    def pairs(self) -> Iterator[tuple[Any, Any, bool]]:
        """Each value, its vector, and whether the value repeats."""
        margin = _APART * np.abs(self.values).max()
        for w, v in zip(self.values, self.vectors.T, strict=True):
            yield w, v, (np.abs(self.values - w) <= margin).sum() > 1

    def alone(self) -> Any:
        """The values in the order that they have without their vectors."""
        return self._solve(return_eigenvectors=False)


@rule(linalg.eigsh)
def _eigsh(
    A: Any, k: int = 6, M: Any = None, return_eigenvectors: bool = True, **options: Any
) -> Any:
    """Each pair solves `A v = w M v` with `v M v = 1`."""
    spectrum = _Spectrum(linalg.eigsh, A, k, M, options)
    mass, quotients, vectors = spectrum.mass, [], []
    for w, v, repeats in spectrum.pairs():
        if return_eigenvectors or order() > 1:
            vectors.append(failed(v, _REPEATS) if repeats else _eigenvector(A, mass, w, v))
        # To first order, Rayleigh's quotient does not feel the vector move.
        own = vectors[-1] if order() > 1 else v
        quotients.append((own.conj() @ _times(A, own)).real / (own.conj() @ _times(mass, own)).real)
    found = with_value(spectrum.values, asarray(quotients))
    if return_eigenvectors:
        return found, asarray(vectors).T
    return found[np.argsort(spectrum.values)[np.argsort(np.argsort(spectrum.alone()))]]


def _eigenvector(A: Any, mass: Any, w: float, v: Any) -> Any:
    """An eigenvector of a Hermitian problem, with its derivatives."""
    if v.dtype.kind == "c":
        return failed(v, "the phase of a complex eigenvector is arbitrary")
    found = _eigenpair(A, mass, w, v, v)[1:]
    return with_value(v, found / np.sqrt(found @ _times(mass, found)))


def _eigenpair(A: Any, mass: Any, w: Any, v: Any, gauge: Any) -> Any:
    """The value and then the vector, whose product with the `gauge` stays as it is."""

    def residual(x: Any) -> Any:
        return call(np.append, gauge @ x[1:], _times(A, x[1:]) - x[0] * _times(mass, x[1:]))

    if not (sparse.issparse(A) and sparse.issparse(mass)):
        return corrected(residual, np.r_[w, v])
    a, m = values_only(A), values_only(mass)

    @cache
    def factors() -> Inverse:
        row, column = sparse.csc_array(gauge[None]), sparse.csc_array(-(m @ v)[:, None])
        return _by_factors(sparse.block_array([[None, row], [column, a - w * m]], format="csc"))

    return corrected(residual, np.r_[w, v], lambda b, transposed: factors()(b, transposed))


@rule(linalg.eigs)
def _eigs(
    A: Any, k: int = 6, M: Any = None, return_eigenvectors: bool = True, **options: Any
) -> Any:
    """Each pair solves `A v = w M v`. A vector keeps its length, and the phase of ARPACK's."""
    spectrum, pairs = _Spectrum(linalg.eigs, A, k, M, options), []
    for w, v, repeats in spectrum.pairs():
        if repeats:
            pairs.append(failed(np.r_[w, v], _REPEATS))
            continue
        pair = _eigenpair(A, spectrum.mass, w, v, v.conj())
        length = np.sqrt((pair[1:].conj() @ pair[1:]).real) / np.linalg.norm(v)
        pairs.append(call(np.append, pair[0], pair[1:] / length))
    found = with_value(np.vstack([spectrum.values, spectrum.vectors]), asarray(pairs).T)
    if return_eigenvectors:
        return found[0], found[1:]
    return found[0][np.abs(spectrum.alone()[:, None] - spectrum.values).argmin(1)]
