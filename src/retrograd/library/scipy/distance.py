"""`scipy.spatial.distance`, for the metrics that kernels and potentials use."""

from typing import Any

import numpy as np
from scipy.spatial import distance

from retrograd.library.numpy.statistics import root_of_squares
from retrograd.library.primitives import refuse
from retrograd.library.registry import Arrays, implements, internal_on


@internal_on(Arrays.FUSED)
def _between(u: Any, v: Any, metric: str) -> Any:
    """Along the last axis."""
    if metric in ("euclidean", "sqeuclidean"):
        squares = np.sum((u - v) ** 2, -1)
        return squares if metric == "sqeuclidean" else root_of_squares(squares)
    if metric in ("cityblock", "chebyshev"):
        return (np.sum if metric == "cityblock" else np.max)(np.abs(u - v), -1)
    if metric != "cosine":
        refuse("this metric is not supported", "write its formula")
    return 1 - np.sum(u * v, -1) / np.sqrt(np.sum(u * u, -1) * np.sum(v * v, -1))


@implements(distance.cdist)
def cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    a, b = np.asarray(XA, float), np.asarray(XB, float)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must be 2-d, with the same number of columns")
    return _between(a[:, None], b[None], metric)


@implements(distance.pdist)
def pdist(X: Any, metric: str = "euclidean") -> Any:
    points = np.asarray(X, float)
    if points.ndim != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    first, second = np.triu_indices(len(points), 1)
    return _between(points[first], points[second], metric)


@implements(distance.squareform)
def squareform(X: Any, *, checks: bool = True) -> Any:
    X = np.asarray(X)
    if X.ndim == 2:
        if len(X) != X.shape[1] or (checks and (np.any(X != X.T) or np.any(np.diagonal(X)))):
            raise ValueError("Distance matrix 'X' must be symmetric, with a zero diagonal.")
        return X[np.triu_indices(len(X), 1)]
    n = int(np.sqrt(2 * len(X))) + 1
    if X.ndim != 1 or n * (n - 1) != 2 * len(X):
        raise ValueError("Incompatible vector size. It must be a binomial coefficient n choose 2.")
    result, (first, second) = np.zeros((n, n), X.dtype), np.triu_indices(n, 1)
    result[first, second] = result[second, first] = X
    return result
