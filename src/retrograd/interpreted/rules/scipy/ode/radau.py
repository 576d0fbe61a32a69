"""Radau IIA collocation of order five, as Hairer and Wanner describe it.

In the eigenvectors of the tableau, Newton's equations part into a real system and a complex one,
which is held as a real system of twice the size.
"""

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

_NEWTON_STEPS = 6

NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
_POWERS = NODES[:, None] ** np.arange(4)
TABLEAU = _POWERS[:, 1:] / np.arange(1, 4) @ np.linalg.inv(_POWERS[:, :3])
_TERMS = np.linalg.inv(_POWERS[:, 1:])  # of the polynomial through the stages
_ERROR = np.array([-13 - 7 * 6**0.5, -13 + 7 * 6**0.5, -1]) / 3


def _real_eigenvectors() -> Any:
    values, vectors = np.linalg.eig(TABLEAU)
    real, pair = (vectors[:, k] / vectors[-1, k] for k in np.argsort(np.abs(values.imag))[:2])
    return np.column_stack([real.real, pair.real, pair.imag])


_BASIS = _real_eigenvectors()
_TO_BASIS = np.linalg.inv(_BASIS)
_RATES = _TO_BASIS @ np.linalg.inv(TABLEAU) @ _BASIS  # a number, and then a block of two


@internal
def _mix(matrix: Any, rows: Any, into: Any) -> None:
    for k in range(3):
        for i in range(rows.shape[1]):
            into[k, i] = (
                matrix[k, 0] * rows[0, i] + matrix[k, 1] * rows[1, i] + matrix[k, 2] * rows[2, i]
            )


@internal
def integrate_by_collocation(functions: Any, problem: Problem) -> Any:
    field, counts, n = functions[0], np.zeros(3, np.int64), len(problem.y0)
    sign, first, planned = opening(field, problem, 3, counts)
    t, y, slope, size = problem.start, problem.y0.copy(), first.copy(), planned
    jacobian, increments = np.empty((n, n)), first_increments(n)
    single, double = np.empty((n, n)), np.empty((2 * n, 2 * n))
    pivots, more_pivots = np.empty(n, np.int32), np.empty(2 * n, np.int32)
    z, w, slopes, change = np.empty((3, n)), np.empty((3, n)), np.empty((3, n)), np.empty(3 * n)
    piece = np.zeros((4, n + 2))
    times, pieces, last_size, last_error = [t], [piece], 0.0, -1.0
    is_retry, was_rejected, wants_jacobian, is_fresh, is_factorised = (
        False,
        False,
        True,
        True,
        False,
    )
    while True:
        if wants_jacobian:
            find_jacobian(functions, problem, t, y, increments, jacobian)
            wants_jacobian, is_fresh, is_factorised = False, True, False
            counts[JACOBIANS] += 1
        if not is_retry:
            size = min(max(planned, least_step(t, sign)), problem.max_step)
            last_error = last_error if size == planned else -1.0
        if t == problem.end or not size >= least_step(t, sign):
            break
        after = problem.end if sign * (t + sign * size - problem.end) > 0 else t + sign * size
        h, size, is_retry = after - t, abs(after - t), True
        if not is_factorised:
            for j in range(n):
                for i in range(n):
                    unit, own = (i == j) / h, jacobian[j, i]
                    single[j, i] = _RATES[0, 0] * unit - own
                    double[j, i] = double[n + j, n + i] = _RATES[1, 1] * unit - own
                    double[n + j, i], double[j, n + i] = _RATES[1, 2] * unit, _RATES[2, 1] * unit
            factorise(single, pivots)
            factorise(double, more_pivots)
            is_factorised = True
            counts[FACTORISATIONS] += 2

        for k in range(3):  # the last step's polynomial, carried on
            x = (t + h * NODES[k] - piece[0, n]) / piece[0, n + 1]
            for i in range(n):
                guess = piece[0, i] + x * (piece[1, i] + x * (piece[2, i] + x * piece[3, i]))
                z[k, i] = guess - y[i] if len(times) > 1 else 0.0
        _mix(_TO_BASIS, z, w)
        scale, before, rate, taken = tolerances(problem, y, y), 0.0, 0.0, 0
        is_hopeless, is_done, steps = False, False, change.reshape(3, n)
        while taken < _NEWTON_STEPS and not (is_hopeless or is_done):
            for k in range(3):
                point = y.copy()
                for i in range(n):
                    point[i] += z[k, i]
                slopes[k] = field(t + h * NODES[k], point)
            _mix(_TO_BASIS, slopes, steps)
            _mix(_RATES, w, slopes)
            for k in range(3):
                for i in range(n):
                    steps[k, i] -= slopes[k, i] / h
            solve_in_place(single, pivots, change[:n])
            solve_in_place(double, more_pivots, change[n:])
            squares = 0.0
            for k in range(3):
                for i in range(n):
                    squares += (steps[k, i] / scale[i]) ** 2
                    w[k, i] += steps[k, i]
            now = (squares / (3 * n)) ** 0.5
            is_hopeless, is_done = verdict(
                now, before, _NEWTON_STEPS - taken, newton_tolerance(problem)
            )
            rate, before, taken = now / before if before else 0.0, now, taken + 1
            _mix(_BASIS, w, z)
        counts[SLOPES] += 3 * taken
        if is_hopeless or not is_done:
            size, wants_jacobian, is_factorised = (
                size * (0.5 if is_fresh else 1),
                not is_fresh,
                False,
            )
            continue

        # An estimate that fails twice running is filtered once more. One that passes needs the
        # slope at the result, so each trip ends by asking for one of those two.
        result, estimate, own, error = y.copy(), np.empty(n), slope, 0.0
        for i in range(n):
            result[i] += z[2, i]
        scale = tolerances(problem, y, result)
        for turn in range(2):
            for i in range(n):
                estimate[i] = (
                    own[i] + (_ERROR[0] * z[0, i] + _ERROR[1] * z[1, i] + _ERROR[2] * z[2, i]) / h
                )
            solve_in_place(single, pivots, estimate)
            error = scaled_norm(estimate, scale)
            if error > 1 and (turn or not was_rejected):
                break
            for i in range(n):
                estimate[i] += y[i]
            own = field(t if error > 1 else after, estimate if error > 1 else result)
            counts[SLOPES] += 1
            if not error > 1:
                break
        factor = SAFETY * (2 * _NEWTON_STEPS + 1) / (2 * _NEWTON_STEPS + taken) * error**-0.25
        if last_error >= 0 and error:
            factor *= min(1, size / last_size * (last_error / error) ** 0.25)
        if error > 1:
            size, was_rejected, is_factorised = size * max(LEAST_FACTOR, factor), True, False
            continue
        wants_jacobian = taken > 2 and rate > 1e-3
        is_factorised = not wants_jacobian and factor < 1.2
        last_size, last_error = planned, error
        planned = size * (1 if is_factorised else min(MOST_FACTOR, factor))
        piece = np.zeros((4, n + 2))
        _mix(_TERMS, z, piece[1:])
        for k in range(4):
            piece[k, n], piece[k, n + 1] = t, h
        piece[0, :n] = y
        t, y, slope, is_retry, was_rejected, is_fresh = after, result, own, False, False, False
        times.append(t)
        pieces.append(piece)
    return np.array(times), np.array(pieces), counts
