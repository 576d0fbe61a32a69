"""The statistics of samples in `scipy.stats`."""

import math
from typing import Any

import numpy as np
import scipy.special as sp
from scipy import stats

from retrograd.library.primitives import instance_of, refuse
from retrograd.library.registry import implements


@implements(stats.zscore)
def zscore(a: Any, axis: Any = 0, ddof: int = 0) -> Any:
    centre, spread = np.mean(a, axis, keepdims=True), np.std(a, axis, ddof=ddof, keepdims=True)
    is_rounding = spread <= np.abs(centre) * np.finfo(spread.dtype).eps
    return (a - centre) / np.where(is_rounding, math.nan, spread)


@implements(stats.sem)
def sem(a: Any, axis: Any = 0, ddof: int = 1) -> Any:
    return np.std(a, axis, ddof=ddof) / math.sqrt(np.size(a, axis))


@implements(stats.skew)
def skew(a: Any, axis: Any = 0) -> Any:
    return np.mean(stats.zscore(a, axis) ** 3, axis)


@implements(stats.kurtosis)
def kurtosis(a: Any, axis: Any = 0, fisher: bool = True) -> Any:
    return np.mean(stats.zscore(a, axis) ** 4, axis) - (3 if fisher else 0)


@implements(stats.entropy)
def entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Any:
    if qk is not None:
        pk, qk = np.broadcast_arrays(pk, qk)
    p = pk / np.sum(pk, axis, keepdims=True)
    terms = sp.entr(p) if qk is None else sp.rel_entr(p, qk / np.sum(qk, axis, keepdims=True))
    return np.sum(terms, axis) / (1.0 if base is None else math.log(base))


@implements(stats.moment)
def moment(a: Any, order: int = 1, axis: Any = 0) -> Any:
    return np.mean((a - np.mean(a, axis, keepdims=True)) ** order, axis) * (order != 1)


@implements(stats.gmean)
def gmean(a: Any, axis: Any = 0, *, weights: Any = None) -> Any:
    return np.exp(np.average(np.log(a), axis, weights))


@implements(stats.gaussian_kde)
def new_kde(dataset: Any, bw_method: Any = None, weights: Any = None) -> Any:
    points = np.atleast_2d(dataset) * 1.0
    d, n = points.shape
    if n <= d:
        raise ValueError("`dataset` must have more points than dimensions")
    shares = np.ones(n) if weights is None else np.asarray(weights, float)
    shares = shares / np.sum(shares)
    count = 1 / np.sum(shares * shares)
    if bw_method in (None, "scott", "silverman"):
        factor = (count * ((d + 2) / 4 if bw_method == "silverman" else 1)) ** (-1 / (d + 4))
    else:
        factor = np.float64(bw_method)
    centred = points - (points @ shares)[:, None]
    covariance = (centred * shares) @ centred.T * (factor**2 / (1 - 1 / count))
    settings = {"covariance": covariance, "factor": factor, "d": d, "n": n}
    return instance_of(stats.gaussian_kde, dataset=points, weights=shares, **settings)


@implements(stats.gaussian_kde.logpdf)
def kde_logpdf(kde: Any, x: Any) -> Any:
    if np.ndim(x) > 2:
        refuse("the points must be the columns of a matrix", "reshape them")
    points, d = np.atleast_2d(x), len(kde.dataset)
    if len(points) != d and points.shape != (1, d):
        raise ValueError(f"points have dimension {len(points)}, dataset has dimension {d}")
    lower = np.linalg.cholesky(kde.covariance)
    whiten = np.linalg.inv(lower)
    centres, white = whiten @ kde.dataset, whiten @ points.copy().reshape(d, -1)
    squares = np.sum((white[:, :, None] - centres[:, None, :]) ** 2, 0)
    normaliser = d * math.log(math.tau) / 2 + np.sum(np.log(np.diag(lower)))
    return sp.logsumexp(-squares / 2, 1, kde.weights) - normaliser


@implements(stats.gaussian_kde.evaluate, stats.gaussian_kde.pdf)  # which a call is too
def kde_pdf(kde: Any, points: Any) -> Any:
    return np.exp(kde.logpdf(points))
