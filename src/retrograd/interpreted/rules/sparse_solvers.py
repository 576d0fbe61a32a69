"""`scipy.sparse.linalg`. The values are SciPy's, and the derivatives those of `A x = b`."""

from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from retrograd.interpreted.calls import call
from retrograd.interpreted.graph import plain
from retrograd.interpreted.memory import asarray, values_of
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import corrected, on_plain, solved
from retrograd.interpreted.rules.linalg import solve
from retrograd.interpreted.rules.sparse import product, triplets, values_only


class _Factors:
    """What `splu` gives. The adjoint uses the same factors."""

    def __init__(self, A: Any, *args: Any, **options: Any) -> None:
        self.shape = A.shape
        self._rows, self._columns, self._values = triplets(A)
        self._factors = cache(partial(linalg.splu, values_only(A), *args, **options))

    def _inverse(self, b: Any, transposed: bool) -> Any:
        if np.iscomplexobj(b) and self._values.dtype.kind != "c":
            return self._inverse(b.real, transposed) + 1j * self._inverse(b.imag, transposed)
        return self._factors().solve(np.array(b, self._values.dtype), "T" if transposed else "N")

    def _outer(self, u: Any, v: Any) -> Any:
        return (u[self._rows] * v[self._columns]).reshape(len(self._rows), -1).sum(-1)

    def solve(self, rhs: Any, trans: str = "N", value: Any = None) -> Any:
        if trans == "H":
            return self.solve(asarray(rhs).conj(), "T").conj()
        return solved(self._values, asarray(rhs), self._inverse, self._outer, value, trans == "T")


rule(linalg.splu)(_Factors)
rule(linalg.factorized)(lambda A: _Factors(A).solve)


@rule(linalg.SuperLU.solve)
def _with_plain_factors(factors: Any, rhs: Any, trans: str = "N") -> Any:
    def inverse(b: Any, transposed: bool) -> Any:
        return factors.solve(np.array(b), "T" if transposed else "N")

    if trans == "H":
        return _with_plain_factors(factors, asarray(rhs).conj(), "T").conj()
    return solved(None, asarray(rhs), inverse, np.multiply, None, trans == "T")


@rule(linalg.spsolve, linalg.spsolve_triangular)
def _spsolve(A: Any, b: Any, *_: Any, **options: Any) -> Any:
    if options.get("unit_diagonal"):
        return NotImplemented
    b = call(b.toarray) if sparse.issparse(b) else asarray(b)
    b = b[:, 0] if b.shape[1:] == (1,) else b
    return _Factors(A).solve(b) if sparse.issparse(A) else solve(A, b)


def _plain_operator(A: Any) -> Any:
    if sparse.issparse(A):
        return values_only(A)
    if isinstance(A, linalg.LinearOperator):
        return linalg.LinearOperator(A.shape, on_plain(A.matvec), dtype=A.dtype)
    return stripped(A)


def _iterative(function: Any, A: Any, b: Any, x0: Any = None, **options: Any) -> Any:
    b, own = asarray(b).ravel(), stripped(options) | {"M": _plain_operator(options.get("M"))}
    x, failed = function(_plain_operator(A), plain(b), values_of(x0), **own)
    if failed:
        raise np.linalg.LinAlgError(
            f"`{function.__name__}` did not converge, so it has no derivative"
        )
    if sparse.issparse(A):
        return _Factors(A).solve(b, value=x), failed
    apply = A.matvec if isinstance(A, linalg.LinearOperator) else partial(np.matmul, A)
    return corrected(lambda x: call(apply, x) - b, x), failed


for _name in ("cg", "cgs", "bicg", "bicgstab", "gmres", "lgmres", "minres"):
    rule(getattr(linalg, _name))(partial(_iterative, getattr(linalg, _name)))


@rule(linalg.eigsh)
def _eigsh(A: Any, k: int = 6, M: Any = None, *args: Any, **options: Any) -> Any:
    """Each pair solves `A v = w M v` with `v M v = 1`. They must be simple if vectors are used."""
    if not (sparse.issparse(A) and (M is None or sparse.issparse(M))) or A.dtype.kind == "c":
        return NotImplemented
    mass = sparse.eye_array(A.shape[0], format="csc") if M is None else M
    a, m = values_only(A), values_only(mass)
    own = stripped(options) | {"return_eigenvectors": True}
    values, vectors = linalg.eigsh(a, k, None if M is None else m, *stripped(args), **own)

    def residual(x: Any) -> Any:
        weighted = product(mass, x[1:])
        return call(np.append, (1 - x[1:] @ weighted) / 2, product(A, x[1:]) - x[0] * weighted)

    pairs = []
    for w, v in zip(values, vectors.T, strict=True):
        border = sparse.csc_array(-(m @ v)[:, None])
        jacobian = sparse.block_array([[None, border.T], [border, a - w * m]], format="csc")
        pairs.append(corrected(residual, np.r_[w, v], _Factors(jacobian)._inverse))
    found = asarray(pairs).T
    if options.get("return_eigenvectors", True):
        return found[0], found[1:]
    alone = linalg.eigsh(a, k, None if M is None else m, *stripped(args), **stripped(options))
    return found[0][np.argsort(values)[np.argsort(np.argsort(alone))]]
