"""What the compiled integrators share. Their choices of step are SciPy's, and so are their values.

Each gives its times, a polynomial for the step that ends at each, and its counts of work. That is a
stack of rows `(*term, shift, width)`, and means `term0 + (t - shift0) / width0 * (term1 + ...)`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from retrograd.library.linalg.tools import NO, routine, threads_for
from retrograd.library.registry import internal

EPS = float(np.finfo(float).eps)
LEAST_FACTOR, MOST_FACTOR, SAFETY = 0.2, 10.0, 0.9  # by which a step may change
SLOPES, JACOBIANS, FACTORISATIONS = range(3)  # the counts

# A difference quotient's change in the slope, over the slope itself.
_LOST, _SMALL, _LARGE = EPS**0.875, EPS**0.75, EPS**0.25


class Problem(NamedTuple):
    start: float
    end: float
    y0: Any
    rtol: float
    atol: Any  # one for each unknown
    max_step: float
    first_step: float  # zero leaves it open


@internal
def scaled_norm(v: Any, scale: Any) -> float:
    total = 0.0
    for i in range(len(v)):
        total += (v[i] / scale[i]) ** 2
    return math.sqrt(total / len(v))


@internal
def tolerances(problem: Problem, y: Any, z: Any) -> Any:
    """The error allowed in each unknown, for a step between these two states."""
    scale = np.empty(len(y))
    for i in range(len(y)):
        scale[i] = problem.atol[i] + problem.rtol * max(abs(y[i]), abs(z[i]))
    return scale


@internal
def least_step(t: float, sign: float) -> float:
    return 10 * abs(math.nextafter(t, sign * math.inf) - t)


@internal
def opening(field: Any, problem: Problem, order: int, counts: Any) -> Any:
    """The direction, the first slope and the first step, by Hairer, Norsett and Wanner's rule."""
    y0, length = problem.y0, abs(problem.end - problem.start)
    sign, scale = math.copysign(1.0, problem.end - problem.start), tolerances(problem, y0, y0)
    slopes, y, trial, speed = np.zeros((2, len(y0))), y0.copy(), 0.0, 0.0
    for k in range(1 if problem.first_step else 2):
        found = field(problem.start + sign * trial, y)
        counts[SLOPES] += 1
        if k == 0:
            size, speed = scaled_norm(y0, scale), scaled_norm(found, scale)
            trial = min(1e-6 if min(size, speed) < 1e-5 else 0.01 * size / speed, length)
        for i in range(len(y)):
            slopes[k, i], y[i] = found[i] - slopes[0, i], y0[i] + sign * trial * found[i]
    change = max(speed, scaled_norm(slopes[1], scale) / trial)
    step = max(1e-6, trial / 1000) if change <= 1e-15 else (0.01 / change) ** (1 / (order + 1))
    return sign, slopes[0], problem.first_step or min(100 * trial, step, length, problem.max_step)


@internal
def newton_tolerance(problem: Problem) -> float:
    return max(10 * EPS / problem.rtol, min(0.03, math.sqrt(problem.rtol)))


@internal
def verdict(size: float, before: float, left: int, tolerance: float) -> Any:
    """Whether Newton's method is hopeless, and whether it is done, after a step of this size.

    `before` is the size of the step before, or zero if there was none.
    """
    rate = size / before if before else 0.0
    is_slow = rate >= 1 or rate**left / (1 - rate) * size > tolerance
    is_done = size == 0 or (before > 0 and rate / (1 - rate) * size < tolerance)
    return is_slow or not math.isfinite(size), is_done


@internal
def first_increments(n: int) -> Any:
    return np.full(n, math.sqrt(EPS))


@internal
def find_jacobian(
    functions: Any, problem: Problem, t: float, y: Any, increments: Any, columns: Any
) -> None:
    """The user's, or else forward differences, whose relative `increments` adapt."""
    field, jacobian = functions
    if jacobian is not None:
        columns[:] = np.asarray(jacobian(t, y.copy())).reshape(columns.shape).T
        return
    n, base = len(y), np.empty(len(y))
    for j in range(-1, n):  # the first is the point itself
        change = level = 0.0
        for attempt in range(2):
            moved, h, increment = y.copy(), 1.0, 0.0
            if j >= 0:
                unit = max(problem.atol[j], abs(y[j])) * (1 if base[j] >= 0 else -1)
                increment = increments[j] * (10 if attempt else 1)
                moved[j] = y[j] + increment * unit
                h = moved[j] - y[j]
            found, largest = field(t, moved), 0
            for i in range(n):
                if j < 0:
                    base[i] = found[i]
                if abs(found[i] - base[i]) > abs(found[largest] - base[largest]):
                    largest = i
            own = abs(found[largest] - base[largest])
            own_level = max(abs(found[largest]), abs(base[largest]))
            if j >= 0 and (attempt == 0 or change * own_level < own * level):
                change, level, increments[j] = own, own_level, increment
                for i in range(n):
                    columns[j, i] = (found[i] - base[i]) / h
            if not change < _LOST * level:
                break
        if j >= 0:
            factor = 10 if change < _SMALL * level else 0.1 if change > _LARGE * level else 1
            increments[j] = max(increments[j] * factor, 1000 * EPS)


@internal
def factorise(columns: Any, pivots: Any) -> None:
    n = len(pivots)
    routine("getrf", threads_for(n), n, n, columns, n, pivots, np.empty(1, np.int32))


@internal
def solve_in_place(columns: Any, pivots: Any, b: Any) -> None:
    n = len(pivots)
    routine("getrs", 0, NO, n, 1, columns, n, pivots, b, n, np.empty(1, np.int32))
