"""The derivatives of a minimum, from the conditions of Karush, Kuhn and Tucker.

The limits that bind are held at zero, and the slope of the Lagrangian is zero.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import node_of
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.rules.equations import (
    corrected,
    failed,
    higher_order,
    linearised,
    order,
    with_inverse,
)
from retrograd.interpreted.sweeps import fresh, sweep

# How near to a limit, over the size of the unknowns, is taken to bind. The second is tried only if
# the first leaves the minimum undetermined.
_NEARNESS = 1e-8, 1e-4
_MOST_CHANGES = 8
_KINK_REACH = 1e-3  # how far from a kink a solver may stop, over the size of the unknowns
_ROUNDING = 1e-11  # a relative change in the function that may be rounding alone


class Limit(NamedTuple):
    """`slack(x) >= 0`, or where it `is_equality`, `== 0`. An infinite slack is no limit."""

    slack: Callable[[Any], Any]
    is_equality: Any


def minimum(objective: Callable[[Any], Any], x: Any, limits: Sequence[Limit]) -> tuple[Any, Any]:
    """The plain minimiser `x` with its derivatives, and a number with those of the minimum."""
    problem = _Problem(objective, np.array(x, float), limits)
    conditions = problem.binding()
    if conditions.is_at_kink():
        what = "the minimum lies at a kink of its function"
        return failed(problem.x[()], what), failed(stripped(problem.cost(problem.x)), what)
    found = conditions.point()[: problem.x.size].reshape(problem.x.shape)
    # To first order the minimum does not feel the minimiser move, which need not even be unique.
    least = (
        problem.cost(found)
        if order() > 1
        else conditions.lagrangian(problem.x, conditions.multipliers)
    )
    return found[()], least


class _Problem:
    def __init__(self, objective: Callable[[Any], Any], x: Any, limits: Sequence[Limit]) -> None:
        self._objective, self.x, self._limits = objective, x, limits

    def cost(self, x: Any) -> Any:
        return asarray(self._objective(x.copy()[()])).sum()

    def slacks(self, x: Any) -> Any:
        return call(np.concatenate, [np.empty(0), *(each.slack(x.copy()) for each in self._limits)])

    def binding(self) -> "_Conditions":
        """A solver may stop short of a limit. One binds if Newton's next step would cross it."""
        slacks = [stripped(each.slack(self.x.copy())) for each in self._limits]
        flags = [
            np.broadcast_to(x.is_equality, y.shape)
            for x, y in zip(self._limits, slacks, strict=True)
        ]
        slack, is_equality = np.concatenate([[], *slacks]), np.concatenate([[], *flags]) > 0
        tight, loose = (slack <= each * (np.abs(self.x).max() or 1) for each in _NEARNESS)
        binds = is_equality | tight
        for _ in range(_MOST_CHANGES):
            conditions = _Conditions(self, binds)
            if (is_equality | np.isinf(slack)).all():
                return conditions
            try:
                wanted = is_equality | self._revised(binds, slack, conditions.next_point())
            except np.linalg.LinAlgError:
                wanted = binds | loose
            if (wanted == binds).all():
                return conditions
            binds = wanted
        raise np.linalg.LinAlgError("it is unclear which limits bind at this minimum")

    def _revised(self, binds: Any, slack: Any, point: Any) -> Any:
        """The limits that bind, plus the first that a step crosses, or else less any that pull."""
        x, multipliers = np.split(point, [self.x.size])
        with np.errstate(all="ignore"):
            after = stripped(self.slacks(x.reshape(self.x.shape)))
            share = np.where(~binds & (after < 0), np.maximum(slack, 0) / (slack - after), np.inf)
        if np.isfinite(share).any():
            return binds | (share <= 10 * share.min())
        kept = binds.copy()
        kept[binds] = multipliers >= -1e-6 * np.abs(multipliers).max(initial=0)
        return kept


class _Conditions:
    """The equations of a minimum, in `x` and then a multiplier for each limit that `binds`."""

    def __init__(self, problem: _Problem, binds: Any) -> None:
        self._problem, self._binds = problem, np.flatnonzero(binds)
        x, self.multipliers = problem.x, np.zeros(len(self._binds))
        if len(self._binds):
            slope = linearised(problem.cost, x)[1](np.ones(1))
            pull = linearised(lambda x: problem.slacks(x)[self._binds], x)[1]
            normals = np.array([pull(row) for row in np.eye(len(self._binds))])
            self.multipliers = np.linalg.lstsq(normals.T, slope)[0]
        self._root = np.r_[x.ravel(), self.multipliers]
        self._at_root, self._inverse = with_inverse(self._residual, self._root)

    def lagrangian(self, x: Any, multipliers: Any) -> Any:
        cost = self._problem.cost(x)
        return (
            cost - multipliers @ self._problem.slacks(x)[self._binds] if len(self._binds) else cost
        )

    def _residual(self, point: Any) -> Any:
        (own, node), x = fresh(point), self._problem.x
        with higher_order():
            value = self.lagrangian(own[: x.size].reshape(x.shape), own[x.size :])
        (slope,) = sweep([node_of(value)], [1.0], [node], deep=True)
        return 0 * point if slope is None else slope

    def is_at_kink(self) -> bool:
        """Whether the slope is not zero because it jumps here, as that of `abs` does.

        A second difference across a kink grows as its step does, and a smooth one as the square.
        """
        x = self._problem.x
        slope = stripped(self._at_root)[: x.size].reshape(x.shape)
        size, step = np.linalg.norm(slope), _KINK_REACH * (np.abs(x).max() + 0.2)

        def height(t: float) -> Any:
            return stripped(self.lagrangian(np.array(x + t * slope / size), self.multipliers))

        with np.errstate(all="ignore"), suppress(ArithmeticError, ValueError):
            if size and (rise := size * step) > _ROUNDING * abs(middle := height(0)):
                near = height(step) + height(-step) - 2 * middle
                if rise / 2 < near < 100 * rise:  # so the slope is a good part of the jump
                    return bool(3 < (height(4 * step) + height(-4 * step) - 2 * middle) / near < 8)
        return False

    def next_point(self) -> Any:
        return self._root - self._inverse(stripped(self._at_root), False)

    def point(self) -> Any:
        return corrected(self._residual, self._root, self._inverse, self._at_root)
