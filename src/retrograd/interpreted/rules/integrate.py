"""`scipy.integrate`. The values are SciPy's own.

The derivative of an initial-value problem is that of a Runge-Kutta method on the steps that SciPy
chose: an explicit one, or Radau's where the problem is stiff. Events end where their function is
zero, so their times have derivatives too.
"""

from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import integrate

from retrograd.interpreted.calls import call
from retrograd.interpreted.graph import is_active, plain
from retrograd.interpreted.memory import asarray, holds_active, values_of
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import (
    agreeing,
    corrected,
    inverse_of,
    jacobian_of,
    on_plain,
    with_value,
)
from retrograd.interpreted.runs import refusal

Field = Callable[[Any, Any], Any]

_FEWEST_STEPS = 24
_STIFF = 2.0  # the step times the Jacobian's spectral radius, beyond which a step is implicit
_LARGEST_JACOBIAN = 200
_RADAU_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
_POWERS = _RADAU_NODES[:, None] ** np.arange(4)
_RADAU = _POWERS[:, 1:] / np.arange(1, 4) @ np.linalg.inv(_POWERS[:, :3])


class _Trajectory:
    """A dense solution, with derivatives. It is called as SciPy's is."""

    def __init__(
        self, field: Field, start: Any, y0: Any, dense: Any, steps: Any, tableau: Any
    ) -> None:
        self._field, self._dense, self._tableau = field, dense, tableau
        self.t_min, self.t_max = dense.t_min, dense.t_max
        self._sign = 1 if steps[-1] >= steps[0] else -1
        self._times = [start, *steps[1:]]
        self._order = [self._sign * t for t in steps]
        self._states = [y0]
        for before, after in pairwise(self._times):
            self._states.append(self._step(before, self._states[-1], after))

    def __call__(self, t: Any) -> Any:
        if np.ndim(values_of(t)):
            return asarray([self(each) for each in asarray(t)]).reshape(len(t), -1).T
        k = max(bisect_right(self._order, self._sign * plain(t)) - 1, 0)
        if not is_active(t) and t == self._times[k] and not is_active(self._times[k]):
            return self._states[k].copy()
        return self._step(self._times[k], self._states[k], t)

    def _step(self, t: Any, y: Any, end: Any) -> Any:
        h, jacobians = end - t, []
        if self._tableau is None:
            times = plain(t) + plain(h) * _RADAU_NODES
            stages = self._dense(times).T
            jacobians.append(self._jacobian(times[1], stages[1]))
        if jacobians and abs(plain(h)) * np.abs(np.linalg.eigvals(jacobians[0])).max() > _STIFF:
            jacobians = [
                self._jacobian(times[0], stages[0]),
                *jacobians,
                self._jacobian(times[2], stages[2]),
            ]
            found = self._implicit(t, y, h, stages, jacobians)
        else:
            found = self._explicit(t, y, h, self._tableau or integrate.RK45)
        return with_value(self._dense(plain(end)), found)

    def _jacobian(self, t: Any, y: Any) -> Any:
        return jacobian_of(lambda y: self._field(t, y), y)

    def _explicit(self, t: Any, y: Any, h: Any, method: Any) -> Any:
        slopes = [self._field(t, y.copy())]
        for row, node in zip(method.A[1:], method.C[1:], strict=True):
            slopes.append(self._field(t + node * h, y + h * (row[: len(slopes)] @ asarray(slopes))))
        return y + h * (method.B @ asarray(slopes))

    def _implicit(self, t: Any, y: Any, h: Any, stages: Any, jacobians: Any) -> Any:
        def residual(stages: Any) -> Any:
            slopes = [self._field(t + c * h, x) for c, x in zip(_RADAU_NODES, stages, strict=True)]
            return stages - y - h * (_RADAU @ asarray(slopes))

        blocks = np.einsum("ij,jab->iajb", _RADAU, jacobians).reshape(stages.size, -1)
        return corrected(residual, stages, inverse_of(np.eye(stages.size) - plain(h) * blocks))[-1]


def _trajectory(
    field: Field, span: Any, y0: Any, method: Any, options: dict[str, Any], found: Any
) -> Any:
    """`found` is SciPy's dense solution."""
    steps = found.ts
    if len(steps) < _FEWEST_STEPS:
        # At rest, the steps are too long for a disturbance, which is what a derivative follows.
        size = 1e-3 * np.where(plain(y0) == 0, 1, np.abs(plain(y0)))
        start = plain(y0) + size * np.cos(np.arange(len(y0)))
        with np.errstate(all="ignore"):
            near = integrate.solve_ivp(on_plain(field), steps[[0, -1]], start, method, **options)
        steps = np.unique(np.r_[steps, near.t, np.linspace(steps[0], steps[-1], _FEWEST_STEPS)])
        steps = steps if found.ascending else steps[::-1]
    tableau = {"RK23": integrate.RK45, "RK45": integrate.RK45, "DOP853": integrate.DOP853}.get(
        method
    )
    if tableau is None and len(y0) > _LARGEST_JACOBIAN:
        raise refusal(
            f"a stiff method has no rule for more than {_LARGEST_JACOBIAN} unknowns",
            'use solve_ivp with method="RK45" or "DOP853", or step by hand with spsolve',
        )
    return _Trajectory(field, span[0], y0, found, steps.tolist(), tableau)


@rule(integrate.solve_ivp)
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    args, y0, method = (
        tuple(() if args is None else args),
        asarray(y0) * 1.0,
        getattr(method, "__name__", method),
    )
    events = [events] if callable(events) else events

    def field(t: Any, y: Any) -> Any:
        return asarray(call(fun, t, y[:, None] if vectorized else y, *args)).reshape(len(y))

    def watched(event: Any) -> Any:
        made = on_plain(event, args)
        vars(made).update(
            {k: getattr(event, k) for k in ("terminal", "direction") if hasattr(event, k)}
        )
        return made

    options = {k: on_plain(x, args) if callable(x) else stripped(x) for k, x in options.items()}
    watching = events and list(map(watched, events))
    span, start, times = stripped((list(t_span), y0, t_eval))
    found = integrate.solve_ivp(
        on_plain(field), span, start, method, times, True, watching, **options
    )
    if found.status < 0:
        raise RuntimeError(f"`solve_ivp` failed, so it has no derivative: {found.message}")
    at = _trajectory(field, t_span, y0, method, options, found.sol)
    end = t_span[-1]
    for k, event in enumerate(events or ()):
        if len(found.t_events[k]):
            times = [
                corrected(lambda t, event=event: call(event, t[()], at(t[()]), *args), t)[()]  # type: ignore[misc]
                for t in found.t_events[k]
            ]
            end = times[-1] if found.status == 1 and times[-1] == found.sol.ts[-1] else end
            found.t_events[k], found.y_events[k] = asarray(times), at(times).T
    if t_eval is None:
        found.t = asarray([t_span[0], *found.t[1:-1], end])
    elif holds_active(t_eval):
        found.t = asarray(t_eval)[: len(found.t)]
    if len(found.t):
        found.y = with_value(found.y, at(found.t))
    found.sol = at if dense_output else None
    return found


@rule(integrate.odeint)
def _odeint(func: Any, y0: Any, t: Any, args: Any = (), Dfun: Any = None, **options: Any) -> Any:
    y0, t, is_first = asarray(y0).ravel() * 1.0, asarray(t), options.get("tfirst")

    def field(t: Any, y: Any) -> Any:
        return asarray(call(func, *((t, y) if is_first else (y, t)), *args)).reshape(len(y))

    jacobian = Dfun and on_plain(Dfun, args)
    found = integrate.odeint(
        on_plain(func, args), *stripped((y0, t)), (), jacobian, **stripped(options)
    )
    own: Any = {name: options.get(name) or 1.49012e-8 for name in ("rtol", "atol")}
    own["max_step"] = options.get("hmax") or np.inf
    y = _solve_ivp(field, (t[0], t[-1]), y0, "LSODA", dense_output=True, **own).sol(t).T
    return (with_value(found[0], y), found[1]) if type(found) is tuple else with_value(found, y)


@rule(integrate.quad)
def _quad(func: Any, a: Any, b: Any, args: Any = (), full_output: int = 0, **options: Any) -> Any:
    """Gauss's rule on the intervals that SciPy chose, bent so as to allow singular ends."""
    if options.get("weight") or options.get("complex_func"):
        return NotImplemented
    args = args if isinstance(args, tuple) else (args,)
    value, error, *rest = integrate.quad(
        on_plain(func, args), *stripped((a, b)), (), full_output, **stripped(options)
    )

    def integrand(u: Any) -> Any:
        t, slope = u * u * (3 - 2 * u), 6 * u * (1 - u)
        if np.isfinite(plain(a)) and np.isfinite(plain(b)):
            return call(func, a + (b - a) * t, *args) * ((b - a) * slope)
        sign, far = 1 if a < b else -1, t / (1 - t)
        low, high = (a, b) if a < b else (b, a)
        places = (
            [low + far]
            if np.isfinite(plain(low))
            else [high - far]
            if np.isfinite(plain(high))
            else [far, -far]
        )
        return sum(call(func, x, *args) for x in places) * (sign * slope / (1 - t) ** 2)

    known = integrate.quad(on_plain(integrand), 0, 1, (), 1, 0, 1e-10, 200)
    intervals = zip(*(known[2][end][: known[2]["last"]] for end in ("alist", "blist")), strict=True)
    nodes, weights = np.polynomial.legendre.leggauss(21)
    total = sum(
        (high - low) / 2 * weight * integrand(float(low + (high - low) * (node + 1) / 2))
        for low, high in intervals
        for node, weight in zip(nodes, weights, strict=True)
    )
    # The derivative of a jump that moves is not the integral of any derivative.
    if _jumps(known[2]):
        raise refusal("the integrand of `quad` jumps", "integrate each smooth piece on its own")
    return (
        call(float, agreeing(value, total, "this integral", 1e-6 * abs(value) + 10 * error)),
        error,
        *rest,
    )


def _jumps(record: dict[str, Any]) -> bool:
    """Whether SciPy has closed in on a point inside the interval."""
    lows, highs = (record[end][: record["last"]] for end in ("alist", "blist"))
    return bool(((highs - lows < 1e-7) & (lows > 1e-3) & (highs < 1 - 1e-3)).any())
