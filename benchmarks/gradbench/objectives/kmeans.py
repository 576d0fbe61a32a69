"""A Newton direction for the centroids of k-means."""

import math
from functools import partial

import numpy as np

import retrograd as rg


def spread(points, centroids):
    total = 0.0
    for i in rg.prange(len(points)):
        nearest = math.inf
        for centroid in centroids:
            nearest = min(nearest, ((points[i] - centroid) ** 2).sum())
        total += nearest
    return total


def direction(points, centroids):
    """The Hessian is diagonal, so its product with ones is its diagonal."""
    ones = np.ones_like(centroids)
    slope, curvature = rg.jvp(rg.grad(spread, 1), (points, centroids), (None, ones))
    return slope / curvature


def cost(points, centroids):
    return partial(rg.jit(spread), np.array(points, float), np.array(centroids, float))


def dir(points, centroids):
    return partial(rg.jit(direction), np.array(points, float), np.array(centroids, float))
