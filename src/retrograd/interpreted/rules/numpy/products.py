"""Functions that are linear in each operand: matrix products, `einsum` and convolutions."""

import string
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy._core.einsumfunc import _parse_einsum_input  # type: ignore[attr-defined]

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, operand, values_of
from retrograd.interpreted.elementwise import has_nan
from retrograd.interpreted.graph import is_active, plain, record
from retrograd.interpreted.loads import moved
from retrograd.interpreted.registry import method, rule
from retrograd.interpreted.rules.results import delivered


def bilinear(value: Any, a: Any, b: Any, by_a: Any, by_b: Any) -> Any:
    """`by_a(adjoint, b)` and `by_b(adjoint, a)` are the transposes."""
    has_a, has_b = is_active(a), is_active(b)

    def pull(adjoint: Any, a: Any, b: Any) -> tuple[Any, Any]:
        return (
            _absorbing(by_a, adjoint, b) if has_a else None,
            _absorbing(by_b, adjoint, a) if has_b else None,
        )

    return record(value, (a, b), pull, a if has_b else None, b if has_a else None)


def _absorbing(transpose: Any, adjoint: Any, *factors: Any) -> Any:
    """A transpose in which a zero adjoint hides a NaN in a factor. See Note [Zero absorbs]."""
    found = transpose(adjoint, *factors)
    if not has_nan(plain(found)):
        return found
    finite = [np.isfinite(plain(each)) for each in factors]
    if all(map(np.all, finite)):
        return found
    seen = (plain(adjoint) != 0) * 1.0
    terms = transpose(seen, *(np.ones(at.shape) for at in finite))
    sound = transpose(seen, *(at * 1.0 for at in finite))
    cleaned = (np.where(at, each, 0) for at, each in zip(finite, factors, strict=True))
    return np.where(terms - sound > 0.5, found, transpose(adjoint, *cleaned))[()]


@rule(np.matmul)
def matmul(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    value, ranks = plain(a) @ plain(b), (a.ndim, b.ndim)
    if ranks == (1, 1):
        return bilinear(value, a, b, np.multiply, np.multiply)
    if ranks == (2, 1):
        return bilinear(value, a, b, lambda g, b: g[:, None] * b, np.matmul)
    if b.ndim == 1:
        return matmul(a, b[:, None])[..., 0]
    if a.ndim == 1:
        return matmul(b.mT, a)
    return bilinear(value, a, b, lambda g, b: g @ b.mT, lambda g, a: a.mT @ g)


@rule(np.dot)
@method("dot")
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = operand(a), operand(b)
    ranks = np.ndim(plain(a)), np.ndim(plain(b))
    if 0 in ranks:
        return delivered(a * b, out)
    return delivered(matmul(a, b) if ranks[1] <= 2 else call(np.tensordot, a, b, (-1, -2)), out)


@rule(np.inner)
def _inner(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return _dot(a, b.mT if a.ndim and b.ndim > 1 else b)


rule(np.vdot)(lambda a, b: matmul(asarray(a).conj().ravel(), asarray(b).ravel()))
rule(np.outer)(
    lambda a, b, out=None: delivered(asarray(a).reshape(-1, 1) * asarray(b).ravel(), out)
)
rule(np.vecdot)(lambda a, b: (a.conj() * b).sum(-1))
if hasattr(np, "matvec"):
    rule(np.matvec)(lambda a, b: matmul(a, b[..., None])[..., 0])
    rule(np.vecmat)(lambda a, b: matmul(a.conj()[..., None, :], b)[..., 0, :])


@rule(np.cross)
def _cross(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if (a.shape[-1:], b.shape[-1:]) != ((3,), (3,)):
        return NotImplemented
    value = np.cross(plain(a), plain(b))
    if has_nan(value):  # by elements, so that a zero absorbs it
        return NotImplemented
    return bilinear(value, a, b, lambda g, b: np.cross(b, g), np.cross)


@rule(np.einsum)
def _einsum(*given: Any, out: Any = None, optimize: Any = False, dtype: Any = None) -> Any:
    inputs, output, _ = _parse_einsum_input(values_of(given))
    arrays = given[1:] if isinstance(given[0], str) else given[: len(given) // 2 * 2 : 2]
    arrays, terms = tuple(asarray(each, dtype) for each in arrays), inputs.split(",")
    value = np.einsum(f"{inputs}->{output}", *map(plain, arrays), optimize=optimize)
    if len(arrays) == 1 and np.may_share_memory(value, plain(arrays[0])):  # as for "ii->i"
        return delivered(moved(arrays[0], partial(np.einsum, f"{inputs}->{output}")), out)
    live = {k: each.shape for k, each in enumerate(arrays) if is_active(each)}

    def share(k: int, adjoint: Any, arrays: Any) -> Any:
        others = [
            (output, adjoint),
            *(x for j, x in enumerate(zip(terms, arrays, strict=True)) if j != k),
        ]
        spare, own = (x for x in string.ascii_letters if x not in inputs), ""
        for letter, extent in zip(terms[k], live[k], strict=True):
            if letter in own:  # a diagonal
                others.append((letter + (letter := next(spare)), np.eye(extent, dtype=value.dtype)))
            elif all(letter not in term for term, _ in others):
                others.append((letter, np.ones(extent, value.dtype)))
            own += letter
        subscripts = f"{','.join(term for term, _ in others)}->{own}"
        return np.einsum(subscripts, *(each for _, each in others), optimize=bool(optimize))

    def pull(adjoint: Any, *arrays: Any) -> list[Any]:
        def transpose(k: int, adjoint: Any, *others: Any) -> Any:
            return share(k, adjoint, (*others[:k], None, *others[k:]))

        return [
            _absorbing(partial(transpose, k), adjoint, *arrays[:k], *arrays[k + 1 :]) for k in live
        ]

    saved = [each if live.keys() - {k} else None for k, each in enumerate(arrays)]
    return delivered(record(np.array(value)[()], [arrays[k] for k in live], pull, *saved), out)


def convolved(a: Any, b: Any, is_full: bool, method: str = "auto") -> Any:
    """A convolution on every axis. Unless it `is_full`, `b` is smaller, and stays inside `a`."""
    if not a.ndim:
        return a * b
    convolve: Any = np.convolve
    if a.ndim != 1 or method == "fft":
        convolve = partial(import_module("scipy.signal").convolve, method=method)
    value = convolve(plain(a), plain(b), "full" if is_full else "valid")

    def by_a(adjoint: Any, b: Any) -> Any:
        return convolved(adjoint, np.flip(b), not is_full, method)

    def by_b(adjoint: Any, a: Any) -> Any:
        return by_a(adjoint, a) if is_full else convolved(np.flip(a), adjoint, False, method)

    return bilinear(value, a, b, by_a, by_b)


@rule(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = sorted((asarray(a).ravel(), asarray(v).ravel()), key=len, reverse=True)
    length = len(np.convolve(np.ones(3), np.ones(2), mode))  # which takes other spellings too
    found = convolved(a, v, length > 2)
    return found[(len(v) - 1) // 2 :][: len(a)] if length == 3 else found


@rule(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = asarray(a), asarray(v)
    if len(v) > len(a):
        return _correlate(v, a, mode).conj()[::-1]
    return _convolve(a, v.conj()[::-1], mode)
