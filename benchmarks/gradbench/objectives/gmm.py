"""The log posterior of a Gaussian mixture with a Wishart prior."""

import math
from functools import partial

import numpy as np

import retrograd as rg

from .lse import log_sum_exp

ACTIVE = ("alpha", "mu", "q", "l")


def triangular_factors(q, below):
    k, d = q.shape
    factors = np.zeros((k, d, d))
    for c in range(k):
        taken = 0
        for j in range(d):
            factors[c, j, j] = math.exp(q[c, j])
            for i in range(j + 1, d):
                factors[c, i, j] = below[c, taken]
                taken += 1
    return factors


def squared_distance(factor, offset):
    total = 0.0
    for i in range(len(offset)):
        row = 0.0
        for j in range(i + 1):
            row += factor[i, j] * offset[j]
        total += row * row
    return total


def log_multigamma(a, d):
    return d * (d - 1) / 4 * math.log(math.pi) + sum(math.lgamma(a - j / 2) for j in range(d))


def log_posterior(parameters, x, m, gamma):
    alpha, mu, q = parameters["alpha"], parameters["mu"], parameters["q"]
    (n, d), k = x.shape, len(alpha)
    factors, log_dets = triangular_factors(q, parameters["l"]), q.sum(axis=1)
    total = -n * (log_sum_exp(alpha) + d / 2 * math.log(2 * math.pi))
    for i in rg.prange(n):
        scores = np.empty(k)
        for c in range(k):
            scores[c] = alpha[c] + log_dets[c] - squared_distance(factors[c], x[i] - mu[c]) / 2
        total += log_sum_exp(scores)
    freedom = d + m + 1
    total += m * log_dets.sum() - gamma**2 / 2 * (factors**2).sum()
    return total + k * (
        freedom * d * math.log(gamma / math.sqrt(2)) - log_multigamma(freedom / 2, d)
    )


def arguments(x, m, gamma, **fields):
    return {name: np.array(fields[name], float) for name in ACTIVE}, np.array(x, float), m, gamma


def objective(**fields):
    return partial(rg.jit(log_posterior), *arguments(**fields))


def jacobian(**fields):
    return partial(rg.grad(log_posterior), *arguments(**fields))
