"""The derivatives of a solution, which are those of a Runge-Kutta method on a fixed grid.

The grid is the solver's own, refined where it would not resolve a disturbance. An explicit method
is differentiated as it stands. For a stiff problem, the collocation equations of all the steps are
one system, whose root the solution already is; so its derivatives take a solve for each step.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, values_of
from retrograd.interpreted.graph import plain
from retrograd.interpreted.rules.callbacks import Callback, holds_zeros, in_both_tiers, nudged
from retrograd.interpreted.rules.equations import (
    SINGULAR,
    Inverse,
    corrected,
    jacobian_entries,
    pullback,
    with_value,
)
from retrograd.interpreted.rules.scipy.ode.explicit import tableau_of
from retrograd.interpreted.rules.scipy.ode.radau import NODES, TABLEAU
from retrograd.interpreted.rules.scipy.ode.solutions import EXPLICIT, Field, Solution, step_of
from retrograd.interpreted.rules.scipy.ode.switches import Switch, switches_of
from retrograd.interpreted.sweeps import fresh

_FEWEST_STEPS = 24
_LONGEST_EXPLICIT = 1.5  # a step times the Jacobian's spectral radius; about half of what is stable
_SAMPLES, _POWER_STEPS = 16, 6  # for that radius
_SHORTENING = 16  # of the steps beside a jump
_KEPT_FACTORS = 2**23  # elements


@in_both_tiers
def _march(field: Any, times: Any, y0: Any, a: Any, c: Any) -> Any:
    states = np.zeros((len(times), len(y0)))
    states[0] = y0
    for k in range(len(times) - 1):
        t, h = times[k], times[k + 1] - times[k]
        stages = np.zeros((len(c) + 1, len(y0))) + states[k]
        for i in range(len(c)):
            stages[i + 1 :] += a[i + 1 :, i, None] * (h * field(t + c[i] * h, stages[i].copy()))
        states[k + 1] = stages[-1]
    return states


@in_both_tiers
def _slopes_at(field: Any, times: Any, states: Any) -> Any:
    slopes = np.zeros(states.shape)
    for k in range(len(times)):
        slopes[k] = field(times[k], states[k].copy())
    return slopes


@in_both_tiers
def _on_parts(field: Any, t: float, parts: Any) -> Any:
    slope = field(t, parts[: len(parts) // 2] + 1j * parts[len(parts) // 2 :])
    return np.concatenate((slope.real, slope.imag))


class Trajectory:
    """`solve(field, y0)` has given the plain `solution`. `start` and `y0` may be differentiated."""

    def __init__(
        self,
        solve: Callable[[Field, Any], Solution],
        field: Field,
        start: Any,
        y0: Any,
        solution: Solution,
    ) -> None:
        self._field, self._start, self._y0, self._solution = field, start, y0, solution
        self.steps, self._switches = solution.steps, list[Switch]()
        if solution.method in ("BDF", "LSODA") and len(self.steps) > 2 * _FEWEST_STEPS:
            self.steps = np.r_[self.steps[:-1:2], self.steps[-1]]  # Radau's error is far smaller
        if self.steps[0] == self.steps[-1]:
            return
        if len(solution.steps) < _FEWEST_STEPS or holds_zeros(field.slope.function, y0):
            self._resolve_disturbance(solve)
        if solution.method in EXPLICIT:
            self._keep_stable()
        self._switches = switches_of(field, solution)
        for each in self._switches:
            self._close_in(each.before.t, each.after.t)

    def _close_in(self, before: float, after: float) -> None:
        """Put short steps beside a jump, as a stage of one that ends there may fall beyond it."""
        sign, k = np.sign(after - before), step_of(self.steps, after)
        margin = (self.steps[k + 1] - self.steps[k]) / _SHORTENING
        extra = sign * np.array([before - margin, before, after, after + margin])
        ends = sign * self.steps[[0, -1]]
        self.steps = sign * np.union1d(sign * self.steps, extra.clip(*ends))

    def _resolve_disturbance(self, solve: Callable[[Field, Any], Solution]) -> None:
        """Refine steps that, at rest, are too long for a disturbance that a derivative follows."""
        self._refine(np.linspace(self.steps[0], self.steps[-1], _FEWEST_STEPS))
        # The function owes no answer but at the user's own point.
        with (
            warnings.catch_warnings(action="ignore"),
            suppress(ArithmeticError, ValueError, AssertionError),
        ):
            near = solve(self._field.nearby(), nudged(self._y0))
            if not near.failure:
                self._refine(near.steps)

    def _refine(self, other: Any) -> None:
        """Cut each step into about as many as the other grid has there, at its spacing."""
        sign, numbers = np.sign(self.steps[-1] - self.steps[0]), np.arange(len(other))
        places = np.interp(sign * self.steps, sign * other, numbers)
        extra = _cut(places, np.round(np.diff(places)))
        self.steps = sign * np.union1d(
            sign * self.steps, np.interp(np.setdiff1d(extra, places), numbers, sign * other)
        )

    def _keep_stable(self) -> None:
        """A solver oversteps a fast mode that its solution does not excite. A derivative does."""
        chosen = np.unique(np.linspace(0, len(self.steps) - 1, _SAMPLES).astype(int))
        times, slope = self.steps[chosen], self._field.plain
        states = self._solution.at(times)

        def slopes(points: Any) -> Any:
            return np.array([slope(t, y.copy()) for t, y in zip(times, points, strict=True)])

        sizes = np.abs(states).max(0)
        sizes = 1e-7 * np.where(sizes > 0, sizes, sizes.max() or 1)
        v, gains = np.random.default_rng(0).uniform(-1, 1, states.shape), []
        with np.errstate(all="ignore"), suppress(ArithmeticError, ValueError):
            base = slopes(states)
            for _ in range(_POWER_STEPS):
                v = (slopes(states + sizes * v) - base) / sizes
                gains.append(np.abs(v).max(1))
                v = np.nan_to_num(v / gains[-1][:, None])
            radii = np.nan_to_num(np.sqrt(gains[-1] * gains[-2]), posinf=0)
            radius = np.maximum(radii[:-1], radii[1:]).repeat(np.diff(chosen))
            counts = np.ceil(np.abs(np.diff(self.steps)) * radius / _LONGEST_EXPLICIT)
            self.steps = _cut(self.steps, np.minimum(counts, 64))  # a jump has no radius

    def states(self, times: Any) -> Any:
        """The states at these times, one to a row. The values are only near SciPy's."""
        times, sign = asarray(times, float), -1 if self.steps[-1] < self.steps[0] else 1
        passed = np.searchsorted([sign * x.before.t for x in self._switches], sign * plain(times))
        start, y, parts = self._start, self._y0, []
        for k, switch in enumerate(self._switches[: passed.max()]):
            own = call(np.append, times[passed == k], switch.before.t)
            found = self._smoothly(start, y, own, sign)
            parts.append(found[:-1])
            start, y = switch.after.t, switch.crossed(found[-1])
        if not parts:
            return self._smoothly(start, y, times, sign)
        parts.append(self._smoothly(start, y, times[passed == passed.max()], sign))
        return call(np.concatenate, parts)[np.argsort(np.argsort(passed, kind="stable"))]

    def _smoothly(self, start: Any, y0: Any, times: Any, sign: int) -> Any:
        """The states at times that no jump divides from the start."""
        inner = self.steps[1:-1]
        inner = inner[sign * inner > sign * plain(start)]
        grid = call(np.concatenate, [asarray([start], float), inner, times])
        order = np.r_[0, 1 + np.argsort(sign * plain(grid)[1:], kind="stable")]
        places = np.argsort(order)[1 + len(inner) :]
        grid, field, at = grid[order[: places.max() + 1]], self._field.slope, self._solution.at
        if is_complex := y0.dtype.kind == "c":
            field = Callback(partial(_on_parts, field.function), is_eager=True)
            y0, at = call(np.concatenate, [y0.real, y0.imag]), partial(_in_parts, at)
        if self._solution.method in EXPLICIT:
            a, c, last, *_ = tableau_of("DOP853" if self._solution.method == "DOP853" else "RK45")
            found = field.recorded(_march, grid, y0, a[: last + 1, :last].copy(), c[:last])[places]
        else:
            found = _collocated(field, grid, y0, at)[places - 1]
        half = len(self._y0)
        return found[:, :half] + 1j * found[:, half:] if is_complex else found

    def dense(self) -> "DenseOutput":
        degree = 7 if self._solution.method == "DOP853" else 5
        nodes = (1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2
        times = np.r_[
            (self.steps[:-1, None] + np.diff(self.steps)[:, None] * nodes[:-1]).ravel(),
            self.steps[-1],
        ]
        at = self._solution.at
        return DenseOutput(self.steps, nodes, with_value(at(times), self.states(times)), at)


def _in_parts(at: Callable[[Any], Any], times: Any) -> Any:
    states = at(times)
    return np.hstack([states.real, states.imag])


def _cut(points: Any, counts: Any) -> Any:
    """The points, with each interval cut into so many equal parts."""
    ends = np.r_[0, np.cumsum(np.maximum(counts, 1))]
    return np.interp(np.arange(ends[-1] + 1), ends, points)


class DenseOutput:
    """SciPy's dense output, with the derivatives of a polynomial through each step's states."""

    def __init__(self, steps: Any, nodes: Any, states: Any, at: Callable[[Any], Any]) -> None:
        self.ts, self._nodes, self._states, self._at = steps, nodes, states, at
        self.t_min, self.t_max = steps.min(), steps.max()

    def __call__(self, t: Any) -> Any:
        times, nodes = asarray(t, float).reshape(-1), self._nodes
        k = step_of(self.ts, plain(times))
        x = (times - self.ts[k]) / np.where((widths := self.ts[k + 1] - self.ts[k]) == 0, 1, widths)
        weights: Any = 1.0
        for shift in range(1, len(nodes)):
            others = np.roll(nodes, shift)
            weights = weights * (x[:, None] - others) / (nodes - others)
        own = self._states[(len(nodes) - 1) * k[:, None] + np.arange(len(nodes))]
        found = with_value(self._at(plain(times)), (weights[:, :, None] * own).sum(1))
        return found.T if np.ndim(values_of(t)) else found[0]


def _collocated(field: Callback, grid: Any, y0: Any, at: Callable[[Any], Any]) -> Any:
    """The state after each step."""
    h = grid[1:] - grid[:-1]
    times, shape = (grid[:-1, None] + h[:, None] * NODES).reshape(-1), (len(h), 3, len(y0))

    def residual(stages: Any, slopes: Any = None) -> Any:
        slopes = field.recorded(_slopes_at, times, stages) if slopes is None else slopes
        stages = stages.reshape(shape)
        before = call(np.concatenate, [y0[None], stages[:-1, 2]])
        return stages - before[:, None] - h[:, None, None] * (TABLEAU @ slopes.reshape(shape))

    stages = np.ascontiguousarray(at(plain(times)))
    own, node = fresh(stages)
    slopes = field.recorded(_slopes_at, times, own)
    pull, lengths = pullback(slopes, node), np.array(plain(h))
    inverse = cache(
        lambda: _inverse_of_steps(lengths, *jacobian_entries(pull, len(stages), len(y0), field.key))
    )
    found = corrected(
        residual, stages, lambda b, flip: inverse()(b, flip), residual(stages, slopes)
    )
    return found.reshape(shape)[:, 2]


def _inverse_of_steps(lengths: Any, rows: Any, columns: Any, entries: Any, n: int) -> Inverse:
    """The inverse for all steps. Each has `1 - h A J` for its stages, and `-1` before them."""
    entries, stage = entries.reshape(len(lengths), 1, 3, -1), n * np.arange(3)
    full_rows, full_columns = (
        each.ravel()
        for each in np.broadcast_arrays(stage[:, None, None] + rows, stage[:, None] + columns)
    )
    is_dense = len(rows) > n * n / 8 or n < 50

    def factors(k: int) -> Callable[[Any, bool], Any]:
        values = (-lengths[k] * TABLEAU[:, :, None] * entries[k]).ravel()
        if not is_dense:
            matrix = sparse.csc_array((values, (full_rows, full_columns)), (3 * n, 3 * n))
            solve = splu(matrix + sparse.eye_array(3 * n, format="csc")).solve
            return lambda b, flip: solve(b, "T" if flip else "N")
        flat = np.zeros(9 * n * n)
        flat[places] = values
        flat[:: 3 * n + 1] += 1
        lu, pivots, is_singular = lapack.dgetrf(flat.reshape(3 * n, -1).T, True)
        if is_singular:
            raise np.linalg.LinAlgError(SINGULAR)
        return lambda b, flip: lapack.dgetrs(lu, pivots, b, flip)[0]

    places = full_columns * 3 * n + full_rows
    kept = cache(factors) if 9 * n * n * len(lengths) <= _KEPT_FACTORS else factors

    def inverse(b: Any, transposed: bool) -> Any:
        x, carried = np.array(b).reshape(len(lengths), 3, n), np.zeros(n)
        for k in reversed(range(len(x))) if transposed else range(len(x)):
            x[k, 2 if transposed else slice(None)] += carried
            x[k] = kept(k)(x[k].ravel(), transposed).reshape(3, n)
            carried = x[k].sum(0) if transposed else x[k, 2]
        return x.ravel()

    return inverse
