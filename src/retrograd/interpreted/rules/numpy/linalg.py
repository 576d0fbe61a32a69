"""`np.linalg`. What has delicate rules, such as `svd`, is left to the compiler's library."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from retrograd.interpreted.calls import call, compiled_or_refused
from retrograd.interpreted.conversions import asarray, values_of
from retrograd.interpreted.elementwise import is_complex, times
from retrograd.interpreted.graph import is_active, plain, record
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import dense_outer, order, solved, with_value
from retrograd.interpreted.rules.numpy.defects import defective_pairs
from retrograd.interpreted.rules.numpy.spectra import repeats, with_limits
from retrograd.interpreted.rules.results import underived
from retrograd.library.complexes.eigen import lacks_vectors, ties
from retrograd.library.complexes.linalg import hermitian
from retrograd.library.complexes.spectra import complex_svd_from
from retrograd.library.linalg.eigen import eigh_from
from retrograd.library.linalg.spectra import WITHOUT_LIMITS
from retrograd.library.linalg.svd import svd_from

_NATIVE = import_module("numpy.linalg._umath_linalg")
_ILL_CONDITIONED = 1e3  # beyond which the inverse cancels in a determinant's curvature


def _compiled(function: Any, a: Any, *args: Any, **keywords: Any) -> Any:
    return compiled_or_refused(function, asarray(a), *args, **keywords)


rule(np.linalg.cholesky)(lambda a, *, upper=False: _compiled(np.linalg.cholesky, a, upper=upper))
rule(np.linalg.svdvals)(lambda x: np.linalg.svd(asarray(x), compute_uv=False))


@rule(np.linalg.svd)
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return _svd(a, False).S if order() > 1 else _compiled(np.linalg.svdvals, a)
    theirs = np.linalg.svd(values_of(a), full_matrices)
    decompose = complex_svd_from if is_complex(a := asarray(a)) else svd_from
    u, s, vh = compiled_or_refused(decompose, WITHOUT_LIMITS, a, full_matrices)
    left, right = _signs(u, theirs.U), _signs(vh.mT, theirs.Vh.mT)
    # The two vectors of a value that vanishes may each have either sign, and its slope has both.
    both = left[..., 0, : s.shape[-1]] * right[..., 0, : s.shape[-1]]
    s = with_value(plain(s).copy(), s * both.real)
    s, u, v = with_limits(a, s, u * left, (vh.mT * right).conj())
    return type(theirs)(u, s, v.mT.conj())


def signed_as(vectors: Any, others: Any) -> Any:
    """Columns with the signs that another routine has given them, if that is all the difference."""
    return vectors * _signs(vectors, others)


def _signs(vectors: Any, others: Any) -> Any:
    overlap = np.sum(np.conj(plain(vectors)) * others, -2, keepdims=True)
    is_alike = np.isclose(abs(overlap), np.sum(abs(others) ** 2, -2, keepdims=True), 1e-3, 0)
    return np.where(is_alike, np.sign(overlap), 1)


@rule(np.linalg.solve, _NATIVE.solve, _NATIVE.solve1)
def solve(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if b.ndim == 1 and a.ndim > 2:
        return solve(a, b[:, None])[..., 0]
    matrix = np.array(plain(a))

    def inverse(b: Any, flip: bool) -> Any:
        """See Note [Zero absorbs]: a column of zeros gives zeros, whatever the matrix holds."""
        x = np.linalg.solve(matrix.mT if flip else matrix, b)
        if np.isfinite(x).all():
            return x
        return np.where(np.any(b, -min(b.ndim, 2), keepdims=True), x, 0)

    return solved(a, b, inverse, dense_outer, np.linalg.solve(matrix, plain(b)))


@rule(np.linalg.inv)
def inv(a: Any) -> Any:
    a = asarray(a)
    return solve(a, np.eye(a.shape[-1], dtype=a.dtype))


@rule(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    found = np.linalg.slogdet(plain(a := asarray(a)))
    phase = 1j * np.angle(found.sign) if is_complex(a) else 0

    def pull(adjoint: Any, a: Any) -> Any:
        return (times(asarray(adjoint)[..., None, None], inv(a).mT),)

    log = record(found.logabsdet + phase, (a,), pull, a)
    return type(found)(np.exp(1j * log.imag) if is_complex(a) else found.sign, log.real)


@rule(np.linalg.det)
def det(a: Any) -> Any:
    value = np.linalg.det(plain(a := asarray(a)))
    is_delicate = order() > 1 and a.size and np.any(np.linalg.cond(plain(a)) > _ILL_CONDITIONED)
    if is_delicate or not np.all(value):
        return _compiled(np.linalg.det, a)
    sign, log = _slogdet(a)
    return with_value(value, sign * np.exp(log))


@rule(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None:
        return NotImplemented
    x = asarray(x)
    return np.sqrt((x * x.conj()).real.sum(axis, keepdims=keepdims))


@rule(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> Any:
    found = np.linalg.eigh(plain(a := asarray(a)), UPLO)
    whole = partial(call, hermitian, a, UPLO in "Uu")
    if is_complex(a):
        row = -1 if UPLO in "Uu" else 0  # which LAPACK keeps real
        values, vectors = _corrected(whole(), *found, repeats(found.eigenvalues))
        values, vectors = values.real.copy(), _normalised(vectors, found.eigenvectors, row)
    else:
        values, vectors = compiled_or_refused(eigh_from, WITHOUT_LIMITS, a, UPLO)
        vectors = signed_as(vectors, found.eigenvectors)
    if repeats(plain(values)).any():
        values, vectors, _ = with_limits(whole(), values, vectors)
    return type(found)(values, vectors)


rule(np.linalg.eigvalsh)(lambda a, UPLO="L": eigh(a, UPLO)[0])


@rule(np.linalg.eig)
def _eig(a: Any) -> Any:
    found = np.linalg.eig(plain(a := asarray(a)))
    return type(found)(*general_pairs(a, *found))


rule(np.linalg.eigvals)(lambda a: _eig(a)[0])


def general_pairs(a: Any, values: Any, vectors: Any) -> tuple[Any, Any]:
    """The plain eigenpairs of any matrices, with their derivatives."""
    are_tied, is_defective = np.zeros(values.shape, bool), False
    for k in np.ndindex(values.shape[:-1]):
        are_tied[k] = ties(values[k]).sum(0) > 1
        is_defective |= lacks_vectors(values[k], vectors[k])
    w, v = (defective_pairs if is_defective else _corrected)(a, values, vectors)
    v = _normalised(v, vectors)
    if are_tied.any():  # their vectors have no derivative, even where the terms seem to cancel
        moves = with_value(np.zeros_like(plain(a)), a).sum((-2, -1), keepdims=True)
        with np.errstate(invalid="ignore"):
            v = v + times(moves, np.where(are_tied, np.nan, 0).astype(w.real.dtype)[..., None, :])
    return w, v


def _corrected(a: Any, values: Any, vectors: Any, equal: Any = False) -> tuple[Any, Any]:
    """As in `equations.corrected`. Vectors whose values are `equal` do not turn into each other."""
    left, gaps = np.linalg.inv(vectors), values[..., None, :] - values[..., None]
    own = np.eye(a.shape[-1], dtype=bool)
    with np.errstate(all="ignore"):
        turns = np.where(own | equal, 0, 1 / gaps)
    w, v = values, vectors
    for _ in range(order()):
        error = with_value(np.zeros_like(left), left @ (a @ v - v * w[..., None, :]))
        with np.errstate(invalid="ignore"):
            w, v = w + error.diagonal(0, -2, -1), v + vectors @ times(error, turns)
    return w, v


def _normalised(v: Any, vectors: Any, anchor: int | None = None) -> Any:
    """Each keeps its length, and the phase of its element in the row `anchor`, or its largest."""
    if is_complex(v):
        rows = np.abs(vectors).argmax(-2)
        if anchor is not None:  # a zero there sets no phase
            least = np.finfo(vectors.dtype).eps ** (0.5 / order())
            rows = np.where(abs(vectors[..., anchor, :]) > least, anchor, rows)
        fixed = np.take_along_axis(v, rows[..., None, :], -2)
        v = v * (abs(fixed) / fixed * np.sign(plain(fixed)))
    return with_value(vectors, v / _norm(v, None, -2, True))


@rule(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    (rows, columns), found = (a := asarray(a)).shape[-2:], np.linalg.qr(plain(a))
    if mode == "raw" or (mode == "complete" and rows > columns):
        return NotImplemented
    if not np.all(found.R.diagonal(0, -2, -1)):
        own = type(found)(*(underived(each, a, "`qr` of a deficient rank") for each in found))
        return own.R if mode == "r" else own
    (q, r), inverse = found, np.linalg.inv(found.R[..., : min(rows, columns)])
    front = a[..., : min(rows, columns)]
    turned = front @ inverse  # which is orthonormal, here
    factor = np.linalg.cholesky(turned.mT.conj() @ turned)
    q = with_value(q, solve(factor, turned.mT.conj()).mT.conj())
    r = with_value(r, np.triu(q.mT.conj() @ a))
    return r if mode == "r" else type(found)(q, r)


def least_squares(a: Any, b: Any, plain_result: Any) -> Any:
    """The plain result of `lstsq` for these arguments, given its derivatives."""
    a, b, (x, squares, rank, singular) = asarray(a), asarray(b), plain_result
    if is_active(a) and rank < min(a.shape):
        return tuple(underived(x, a, "`lstsq` of a deficient rank") for x in plain_result)
    if not is_active(a):
        like = np.linalg.pinv(a, 0.999 * singular[rank - 1] / singular[0]) @ b
    elif rank == a.shape[1]:
        scale = np.linalg.inv(np.linalg.qr(plain(a), "r"))  # so the normal equations lose nothing
        scaled = a @ scale
        like = scale @ solve(scaled.T.conj() @ scaled, scaled.T.conj() @ b)
    else:
        like = a.T.conj() @ solve(a @ a.T.conj(), b)
    x = with_value(x, like)
    if np.size(squares):
        error = b - a @ x
        squares = asarray((error * error.conj()).real.sum(0)).reshape(np.shape(squares))[()]
    return x, squares, rank, underived(singular, a, "the last result of `lstsq`")


@rule(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    return least_squares(a, b, np.linalg.lstsq(values_of(a), values_of(b), rcond))
