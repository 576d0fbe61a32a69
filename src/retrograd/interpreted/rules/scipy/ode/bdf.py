"""The numerical differentiation formulas of Shampine and Reichelt, of orders one to five.

The history is a table of backward differences, at equal steps. A new step size resamples it.
"""

import math
from typing import Any

import numpy as np

from retrograd.interpreted.rules.scipy.ode.control import (
    FACTORISATIONS,
    JACOBIANS,
    LEAST_FACTOR,
    MOST_FACTOR,
    SAFETY,
    SLOPES,
    Problem,
    factorise,
    find_jacobian,
    first_increments,
    least_step,
    newton_tolerance,
    opening,
    scaled_norm,
    solve_in_place,
    tolerances,
    verdict,
)
from retrograd.library.registry import internal

_HIGHEST, _NEWTON_STEPS = 5, 4

# By order.
_KAPPA = np.array([0, -0.185, -1 / 9, -0.0823, -0.0415, 0])
_HARMONIC = np.r_[0, np.cumsum(1 / np.arange(1, _HIGHEST + 1))]
_LEADING = (1 - _KAPPA) * _HARMONIC
_ERROR = _KAPPA * _HARMONIC + 1 / np.arange(1, _HIGHEST + 2)


@internal
def _resample(table: Any, order: int, ratio: float) -> None:
    """Rescale a table of differences to a new step: to values there, and back to differences."""
    for turn in range(2):
        old = table.copy()
        for j in range(1, order + 1):
            weight, back = 1.0, j * (1.0 if turn else ratio)
            for m in range(1, order + 1):
                weight *= (m - 1 - back) / m
                for i in range(table.shape[1]):
                    table[j, i] = (table[j, i] if m > 1 else 0.0) + weight * old[m, i]


@internal
def integrate_by_differences(functions: Any, problem: Problem) -> Any:
    field, counts, n = functions[0], np.zeros(3, np.int64), len(problem.y0)
    sign, first, size = opening(field, problem, 1, counts)
    t, table = problem.start, np.zeros((_HIGHEST + 3, n))
    for i in range(n):
        table[0, i], table[1, i] = problem.y0[i], first[i] * size * sign
    jacobian, increments = np.empty((n, n)), first_increments(n)
    lu, pivots = np.empty((n, n)), np.empty(n, np.int32)
    y, history, correction, change = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    times, pieces, order, equal_steps, ratio = [t], [np.zeros((_HIGHEST + 1, n + 2))], 1, 0, 1.0
    is_retry, wants_jacobian, is_fresh, is_factorised = False, True, False, False
    while t != problem.end:
        wanted = size * ratio
        if not is_retry:
            wanted = min(max(wanted, least_step(t, sign)), problem.max_step)
        if not wanted >= least_step(t, sign):
            break
        after = t + sign * wanted
        if sign * (after - problem.end) > 0:
            after, wanted, is_factorised = problem.end, abs(problem.end - t), False
        if wanted != size:
            _resample(table, order, wanted / size)
            equal_steps = 0
        size, ratio, is_retry = abs(after - t), 1.0, True
        c = (after - t) / _LEADING[order]
        for i in range(n):
            y[i], history[i], correction[i] = table[0, i], 0.0, 0.0
            for m in range(1, order + 1):
                y[i] += table[m, i]
                history[i] += table[m, i] * _HARMONIC[m] / _LEADING[order]
        if wants_jacobian:
            at, state = (after, y) if is_fresh else (t, problem.y0)
            find_jacobian(functions, problem, at, state, increments, jacobian)
            wants_jacobian, is_factorised = False, False
            counts[JACOBIANS] += 1
        if not is_factorised:
            for j in range(n):
                for i in range(n):
                    lu[j, i] = (i == j) - c * jacobian[j, i]
            factorise(lu, pivots)
            is_factorised = True
            counts[FACTORISATIONS] += 1

        scale, before, taken, is_hopeless, is_done = tolerances(problem, y, y), 0.0, 0, False, False
        while taken < _NEWTON_STEPS and not (is_hopeless or is_done):
            slope = field(after, y)
            for i in range(n):
                change[i] = c * slope[i] - history[i] - correction[i]
            solve_in_place(lu, pivots, change)
            now = scaled_norm(change, scale)
            is_hopeless, is_done = verdict(
                now, before, _NEWTON_STEPS - taken, newton_tolerance(problem)
            )
            before, taken = now, taken + 1
            for i in range(n):
                y[i] += change[i]
                correction[i] += change[i]
        counts[SLOPES] += taken
        if is_hopeless or not is_done:
            ratio, wants_jacobian, is_fresh = 0.5 if is_fresh else 1.0, not is_fresh, True
            is_factorised = False
            continue

        safety = SAFETY * (2 * _NEWTON_STEPS + 1) / (2 * _NEWTON_STEPS + taken)
        scale = tolerances(problem, y, y)
        error = _ERROR[order] * scaled_norm(correction, scale)
        if error > 1:
            ratio = max(LEAST_FACTOR, safety * error ** (-1 / (order + 1)))
            continue
        for i in range(n):
            table[order + 2, i], table[order + 1, i] = (
                correction[i] - table[order + 1, i],
                correction[i],
            )
            for m in range(order, -1, -1):
                table[m, i] += table[m + 1, i]
        equal_steps, is_retry, is_fresh = equal_steps + 1, False, False
        if equal_steps > order:  # the order that allows the longest step
            best = -1.0
            for other in range(max(order - 1, 1), min(order + 1, _HIGHEST) + 1):
                error = _ERROR[other] * scaled_norm(table[other + 1], scale)
                if (factor := error ** (-1 / (other + 1)) if error else math.inf) > best:
                    best, order = factor, other
            ratio, equal_steps, is_factorised = min(MOST_FACTOR, safety * best), 0, False
        piece = np.zeros((_HIGHEST + 1, n + 2))
        for m in range(_HIGHEST + 1):
            piece[m, n], piece[m, n + 1] = after - m * (after - t), (m + 1) * (after - t)
            for i in range(n if m <= order else 0):
                piece[m, i] = table[m, i]
        t = after
        times.append(t)
        pieces.append(piece)
    return np.array(times), np.array(pieces), counts
