"""The distributions that are made of gamma draws, and those of vectors.

Gamma draws come by rejection, and so have no derivative by their shape parameters.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from retrograd.library.linalg.svd import singular_triple
from retrograd.library.primitives import constant, of_any_size, refuse, tied
from retrograd.library.random import legacy
from retrograd.library.random.draws import (
    affine,
    draw,
    one_by_one,
    require_not_negative,
    require_positive,
    result_shape,
)
from retrograd.library.random.numpy import in_both
from retrograd.library.registry import internal

_LEAST_GAMMA_SHAPE = 0.1  # below which `Generator.dirichlet` breaks a stick instead


@internal
def _by_rejection(rng: Any, way: Any, size: Any, *parameters: Any) -> Any:
    """The way is the name of one of NumPy's routines, or a function that makes one draw."""
    floats = [np.asarray(each, float) for each in parameters]
    if not isinstance(way, str):
        values = one_by_one(way, rng, float, size, *floats)
    elif isinstance(rng, RandomState):
        values = one_by_one(getattr(legacy, way), rng, float, size, *floats)
    else:
        values = draw(rng, way, float, size, *floats)
    for parameter in parameters:
        values = tied(values, parameter)
    return values


@in_both("standard_gamma")
def standard_gamma(rng: Any, shape: Any, size: Any = None) -> Any:
    if not np.all(np.greater_equal(shape, 0)):
        raise ValueError("shape < 0 or shape is NaN")
    return _by_rejection(rng, "standard_gamma", size, shape)


@in_both("gamma")
def gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    require_not_negative(scale, "scale")
    return affine(0.0, scale, rng.standard_gamma(shape, result_shape(size, shape, scale)))


@in_both("chisquare")
def chisquare(rng: Any, df: Any, size: Any = None) -> Any:
    require_positive(df, "df")
    return rng.gamma(np.divide(df, 2), 2.0, size)


@in_both("standard_t")
def standard_t(rng: Any, df: Any, size: Any = None) -> Any:
    require_positive(df, "df")
    return _by_rejection(rng, "standard_t", size, df)


@in_both("beta")
def beta(rng: Any, a: Any, b: Any, size: Any = None) -> Any:
    require_positive(a, "a")
    require_positive(b, "b")
    return _by_rejection(rng, "beta", size, a, b)


@internal
def _variance_ratio(rng: Any, m: float, n: float) -> Any:
    return rng.chisquare(m) * n / (rng.chisquare(n) * m)


@in_both("f")
def f(rng: Any, dfnum: Any, dfden: Any, size: Any = None) -> Any:
    return _by_rejection(rng, _variance_ratio, size, dfnum, dfden)


@internal
def _noncentral(rng: Any, df: float, nonc: float) -> Any:
    if nonc == 0 or df <= 1:
        return rng.chisquare(df + 2 * rng.poisson(nonc / 2))
    central, shifted = rng.chisquare(df - 1), rng.standard_normal() + math.sqrt(nonc)
    return central + shifted * shifted


@in_both("noncentral_chisquare")
def noncentral_chisquare(rng: Any, df: Any, nonc: Any, size: Any = None) -> Any:
    require_positive(df, "df")
    if not np.all(np.greater_equal(nonc, 0)):
        raise ValueError("nonc < 0 or nonc is NaN")
    return _by_rejection(rng, _noncentral, size, df, nonc)


@internal
def _failures(rng: Any, n: float, p: float) -> Any:
    return rng.poisson(rng.gamma(n, (1 - p) / p))


@in_both("negative_binomial")
def negative_binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    require_positive(n, "n")
    require_positive(p, "p")
    return one_by_one(_failures, rng, int, size, np.asarray(n, float), np.asarray(p, float))


# Vectors


@internal
def _rows(size: Any, vector: Any) -> Any:
    """The shape of so many draws of a vector."""
    if np.ndim(vector) != 1 or len(vector) == 0:
        raise ValueError("the parameters must be a vector, and not empty")
    return (*(result_shape(size) or ()), len(vector))


@in_both("dirichlet")
def dirichlet(rng: Any, alpha: Any, size: Any = None) -> Any:
    shape, alpha = _rows(size, alpha), np.asarray(alpha, float)
    require_positive(alpha, "alpha")
    if isinstance(rng, RandomState) or alpha.max() >= _LEAST_GAMMA_SHAPE:
        parts = rng.standard_gamma(alpha, shape)
        return parts * (1 / np.cumsum(parts, -1)[..., -1:])
    later, parts = np.cumsum(alpha[::-1])[-2::-1], np.ones(shape)
    parts[..., :-1] = rng.beta(alpha[:-1], later[: len(alpha) - 1], parts[..., 1:].shape)
    parts[..., 1:] *= np.cumprod(1 - parts[..., :-1], -1)
    return parts


@in_both("multinomial")
def multinomial(rng: Any, n: int, pvals: Any, size: Any = None) -> Any:
    counts, chances = np.zeros(_rows(size, pvals), int), constant(np.asarray(pvals, float))
    if n < 0 or not np.all((chances >= 0) & (chances <= 1)) or chances[:-1].sum() > 1 + 1e-12:
        raise ValueError("n must not be negative, and pvals must be probabilities")
    for row in counts.reshape(-1, len(chances)):
        left, chance = int(n), 1.0
        for k in range(len(row) - 1):
            row[k] = draw(rng, "own_binomial", int, None, chances[k] / chance, left)
            left, chance = left - int(row[k]), chance - chances[k]
            if left == 0:
                break
        row[-1] = left
    return counts


@in_both("multivariate_normal")
def multivariate_normal(
    rng: Any, mean: Any, cov: Any, size: Any = None, *, method: str = "svd"
) -> Any:
    shape, cov = _rows(size, mean), np.asarray(cov, float)
    if cov.shape != (len(mean), len(mean)):
        raise ValueError("cov must be square, and as long as mean")
    if method == "cholesky":
        factor = np.linalg.cholesky(cov).T
    elif method == "svd":  # by LAPACK at any size, since the draws depend on the vectors' signs
        u, s, vt, failed = singular_triple(of_any_size(cov), True, True)
        if failed:
            raise np.linalg.LinAlgError("SVD did not converge")
        factor = np.sqrt(s)[:, None] * (u.T if isinstance(rng, Generator) else vt)
    else:
        refuse("this method is not supported", 'use "svd" or "cholesky"')
    return np.asarray(mean) + rng.standard_normal(shape) @ factor
