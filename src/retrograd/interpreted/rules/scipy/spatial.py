"""`scipy.spatial`: distances, and the searches whose results are indices."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import spatial
from scipy.spatial import distance

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, values_of, zeros
from retrograd.interpreted.graph import plain
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import with_value
from retrograd.interpreted.rules.results import delivered
from retrograd.interpreted.runs import refusal


def _between(
    a: Any, b: Any, metric: Any, p: Any = 2, w: Any = None, V: Any = None, VI: Any = None
) -> Any:
    weights = 1.0 if w is None else asarray(w)
    if metric in ("cosine", "correlation"):
        if metric == "correlation":
            a, b = (x - call(np.average, x, -1, w, keepdims=True) for x in (a, b))
        squares = (weights * a * a).sum(-1) * (weights * b * b).sum(-1)
        return 1 - (weights * a * b).sum(-1) / np.sqrt(squares)
    if metric == "chebyshev" or (metric == "minkowski" and p == np.inf):
        return ((weights > 0) * abs(a - b)).max(-1)
    if metric in ("cityblock", "minkowski"):
        p = 1 if metric == "cityblock" else p
        return (weights * abs(a - b) ** p).sum(-1) ** (1 / p)
    if metric == "braycurtis":
        return (weights * abs(a - b)).sum(-1) / (weights * abs(a + b)).sum(-1)
    if metric == "canberra":
        size = abs(a) + abs(b)
        return (weights * abs(a - b) / (size + (size == 0))).sum(-1)
    apart = a - b
    if metric == "mahalanobis" and VI is not None:
        return np.sqrt((apart @ asarray(VI) * apart).sum(-1))
    if metric == "seuclidean" and V is not None:
        weights = 1 / asarray(V)
    elif metric not in ("euclidean", "sqeuclidean"):
        raise refusal(f"the metric {metric!r} has no rule for these arguments")
    squares = (weights * apart**2).sum(-1)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


@rule(distance.cdist)
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    XA, XB = asarray(XA), asarray(XB)
    if callable(metric):
        return delivered(asarray([[call(metric, a, b, **options) for b in XB] for a in XA]), out)
    value = distance.cdist(plain(XA), plain(XB), metric, **stripped(options))
    return delivered(with_value(value, _between(XA[:, None], XB, metric, **options)), out)


@rule(distance.pdist)
def _pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    first, second = (asarray(X)[at] for at in np.triu_indices(len(X), 1))
    if callable(metric):
        pairs = zip(first, second, strict=True)
        return delivered(asarray([call(metric, a, b, **options) for a, b in pairs]), out)
    value = distance.pdist(values_of(X), metric, **stripped(options))
    return delivered(with_value(value, _between(first, second, metric, **options)), out)


@rule(distance.squareform)
def _squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    shape = distance.squareform(values_of(X), force, checks).shape
    if (X := asarray(X)).ndim == 2:
        return X[np.triu_indices(len(X), 1)]
    upper: Any = zeros(shape, X)
    upper[np.triu_indices(shape[0], 1)] = X
    return upper + upper.T


# SciPy has rotations in Python as well, for other libraries' arrays.
with suppress(ImportError):
    from scipy.spatial.transform import _rotation_cy, _rotation_xp

    # The two forms of `reduce` differ where a side is left out.
    for _name in vars(_rotation_cy).keys() & vars(_rotation_xp).keys() - {"reduce"}:
        if getattr(vars(_rotation_xp)[_name], "__module__", "") == _rotation_xp.__name__:
            rule(vars(_rotation_cy)[_name])(partial(call, vars(_rotation_xp)[_name]))


class _Tree:
    """A k-d tree of differentiated points. Which are neighbours has no derivative."""

    def __init__(self, cls: Any, data: Any, *args: Any, **keywords: Any) -> None:
        self.data = asarray(data).copy()
        self._tree = cls(np.array(values_of(self.data)), *args, **keywords)
        self.n, self.m = self.data.shape

    def query_pairs(self, r: Any, *args: Any, **keywords: Any) -> Any:
        return self._tree.query_pairs(values_of(r), *args, **keywords)

    def query_ball_point(self, x: Any, r: Any, *args: Any, **keywords: Any) -> Any:
        return self._tree.query_ball_point(values_of(x), values_of(r), *args, **keywords)

    def query(self, x: Any, k: Any = 1, eps: float = 0, p: float = 2, **keywords: Any) -> Any:
        return _query(self._tree, x, k, eps, p, points=self.data, **keywords)


def _query(
    tree: Any, x: Any, k: Any = 1, eps: float = 0, p: float = 2, points: Any = None, **more: Any
) -> Any:
    value, at = tree.query(values_of(x), k, eps, p, **more)
    near = (tree.data if points is None else points)[np.minimum(at, tree.n - 1)]
    apart = near - (asarray(x) if np.ndim(at) < np.ndim(values_of(x)) else asarray(x)[..., None, :])
    if tree.boxsize is not None:
        apart = apart - tree.boxsize * np.round(values_of(apart) / tree.boxsize)
    return with_value(value, np.linalg.norm(apart, p, -1) * np.isfinite(value)), at


for _class in (spatial.KDTree, spatial.cKDTree):
    rule(_class)(partial(_Tree, _class))
    rule(_class.query)(_query)
