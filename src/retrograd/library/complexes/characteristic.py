"""`np.poly`: the polynomial with given zeros, or with the eigenvalues of a matrix."""

from typing import Any

import numpy as np

from retrograd.library.complex_forms import generic
from retrograd.library.complexes.eigen import eigenpairs
from retrograd.library.primitives import constant, derivative_order
from retrograd.library.registry import internal


@generic(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    """Of complex zeros it is complex, even where NumPy's is real."""
    given = np.atleast_1d(seq_of_zeros) * 1.0
    if given.ndim == 2:
        if derivative_order() > 0:
            values, vectors = eigenpairs(constant(given), False)
            if are_near(vectors):
                terms = _by_berkowitz(given)
                return _characteristic(given, values) - (constant(terms) - terms)
        return _characteristic(given, np.linalg.eigvals(given))
    terms = np.zeros(len(given) + 1, given.dtype)
    terms[0] = 1
    for zero in given:
        terms[1:] -= zero * terms[:-1]
    return terms


@internal
def are_near(vectors: Any) -> Any:
    """Whether eigenvectors are too near each other for their values to have accurate slopes."""
    sizes = np.linalg.svdvals(vectors)
    return len(sizes) > 1 and sizes[-1] < np.finfo(sizes.dtype).eps ** 0.375


@internal
def _characteristic(a: Any, eigenvalues: Any) -> Any:
    characteristic = np.poly(eigenvalues)
    return characteristic if np.iscomplexobj(a) else characteristic.real.copy()


@internal
def _by_berkowitz(a: Any) -> Any:
    """The characteristic polynomial of each leading block from the last, with no division."""
    terms = np.ones(1, a.dtype)
    for k in range(len(a)):
        factor, column = np.ones(k + 2, a.dtype), a[:k, k].copy()
        factor[1] = -a[k, k]
        for power in range(k):
            factor[power + 2], column = -(a[k, :k] @ column), a[:k, :k] @ column
        terms = np.convolve(factor, terms)[: k + 2].copy()
    return terms
