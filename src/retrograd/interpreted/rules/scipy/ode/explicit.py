"""Embedded Runge-Kutta pairs, from the tableaux of SciPy's classes."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from retrograd.interpreted.rules.scipy.ode.control import (
    LEAST_FACTOR,
    MOST_FACTOR,
    SAFETY,
    SLOPES,
    Problem,
    least_step,
    opening,
    scaled_norm,
    tolerances,
)
from retrograd.library.registry import internal


class Tableau(NamedTuple):
    """The stage `last` is at the step's result. Any after it serve only the polynomial."""

    a: Any
    c: Any
    last: int
    order: int  # of the error's estimate
    errors: Any  # the weights of that estimate, and of a coarser one that tempers it
    terms: Any  # the weights of each term of the polynomial, after the first
    roots: Any  # of the factor before each of those: 0 at the step's start, 1 at its end


@cache
def tableau_of(name: str) -> Tableau:
    method = getattr(integrate, name)
    last, extra = method.n_stages, getattr(method, "C_EXTRA", ())
    c = np.r_[method.C, 1, extra]
    a, errors, unit = np.zeros((len(c), len(c))), np.zeros((2, len(c))), np.eye(len(c))
    a[:last, : method.A.shape[1]], a[last, :last] = method.A, method.B
    if name == "DOP853":
        a[last + 1 :], errors[:, : last + 1] = method.A_EXTRA, (method.E5, method.E3)
        whole = a[last]
        terms = np.vstack([whole, unit[0] - whole, 2 * whole - unit[0] - unit[last], method.D])
        roots = np.arange(len(terms)) % 2.0
    else:
        errors[0], terms, roots = method.E, method.P.T.copy(), np.zeros(method.P.shape[1])
    return Tableau(a, c, last, method.error_estimator_order, errors, terms, roots)


@internal
def _combine(weights: Any, count: int, slopes: Any, h: float, into: Any) -> None:
    for j in range(count):
        for i in range(slopes.shape[1]):
            into[i] += h * weights[j] * slopes[j, i]


@internal
def integrate_explicitly(functions: Any, problem: Problem, tableau: Tableau) -> Any:
    field, counts, n, last = functions[0], np.zeros(3, np.int64), len(problem.y0), tableau.last
    sign, first, size = opening(field, problem, tableau.order, counts)
    t, y, slopes = problem.start, problem.y0.copy(), np.zeros((len(tableau.c), n))
    times, pieces, was_rejected = [t], [np.zeros((len(tableau.roots) + 1, n + 2))], False
    slopes[0] = first
    while t != problem.end:
        if not was_rejected:
            size = min(max(size, least_step(t, sign)), problem.max_step)
        if not size >= least_step(t, sign):
            break
        after = problem.end if sign * (t + sign * size - problem.end) > 0 else t + sign * size
        h, result, error = after - t, y, 0.0
        for stage in range(1, len(slopes)):
            point = y.copy()
            _combine(tableau.a[stage], stage, slopes, h, point)
            slopes[stage] = field(t + tableau.c[stage] * h, point)
            if stage == last:
                result, scale, sizes = point, tolerances(problem, y, point), np.empty(2)
                for k in range(2):
                    estimate = np.zeros(n)
                    _combine(tableau.errors[k], last + 1, slopes, h, estimate)
                    sizes[k] = scaled_norm(estimate, scale)
                error = sizes[0] and sizes[0] ** 2 / math.hypot(sizes[0], sizes[1] / 10)
                if not error < 1:
                    break
        counts[SLOPES] += last
        factor = SAFETY * error ** (-1 / (tableau.order + 1)) if error else MOST_FACTOR
        size = abs(h) * min(
            1 if was_rejected else MOST_FACTOR, factor if factor > LEAST_FACTOR else LEAST_FACTOR
        )
        was_rejected = not error < 1
        if not was_rejected:
            piece = np.zeros((len(tableau.roots) + 1, n + 2))
            piece[0, :n] = y
            for k, root in enumerate(tableau.roots):
                piece[k, n], piece[k, n + 1] = t + root * h, h * (1 - 2 * root)
                _combine(tableau.terms[k], len(slopes), slopes, h, piece[k + 1])
            t, y, slopes[0] = after, result, slopes[last]
            times.append(t)
            pieces.append(piece)
    return np.array(times), np.array(pieces), counts
