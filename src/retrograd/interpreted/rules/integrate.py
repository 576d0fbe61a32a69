"""`scipy.integrate`. The values are SciPy's own, and `ode` has the work behind its integrators."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import integrate

from retrograd.interpreted.calls import call
from retrograd.interpreted.graph import plain
from retrograd.interpreted.memory import asarray, holds_active, values_of
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.callbacks import (
    Callback,
    holds_zeros,
    in_both_tiers,
    on_plain,
    plain_copy,
)
from retrograd.interpreted.rules.equations import agreeing, corrected, failed, with_value
from retrograd.interpreted.rules.ode.solutions import (
    Field,
    Request,
    by_odeint,
    slope_of,
    with_arguments,
)
from retrograd.interpreted.rules.ode.trajectories import Trajectory
from retrograd.interpreted.runs import refusal

_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(21)


@in_both_tiers
def _on_column(function: Any, t: float, y: Any, *args: Any) -> Any:
    return function(t, y[:, None], *args)


@in_both_tiers
def _time_second(function: Any, t: float, y: Any, *args: Any) -> Any:
    return function(y, t, *args)


def _first_state(y0: Any) -> Any:
    y0 = asarray(y0)
    return y0.astype(complex if y0.dtype.kind == "c" else float)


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
    args, y0, (start, end) = tuple(() if args is None else args), _first_state(y0), t_span
    events = [events] if callable(events) else events
    if isinstance(method, type) and vars(integrate).get(method.__name__) is method:
        method = method.__name__

    def watched(event: Any) -> Any:
        made = partial(on_plain(partial(with_arguments, event, args)))
        vars(made).update(
            {k: getattr(event, k) for k in ("terminal", "direction") if hasattr(event, k)}
        )
        return made

    jacobian = (
        partial(with_arguments, options["jac"], args) if callable(options.get("jac")) else None
    )
    slope = partial(slope_of, partial(_on_column, fun) if vectorized else fun, args)
    field = Field.of(slope, jacobian, stripped(y0))
    request = Request(
        (float(plain(start)), float(plain(end))),
        method,
        None if t_eval is None else np.array(values_of(t_eval)),
        None if events is None else list(map(watched, events)),
        dense_output,
        plain_copy(options) | ({"jac": on_plain(jacobian)} if jacobian else {}),
    )
    solution = request.solve(field, stripped(y0))
    found = solution.result
    found.sol = None
    if solution.failure:
        found.y = failed(np.asarray(found.y), f"`solve_ivp` failed ({solution.failure})")
        return found
    trajectory = Trajectory(request.solve, field, start, y0, solution)
    dense: Any = trajectory.dense() if dense_output or events else None
    for k, event in enumerate(events or ()):
        if len(found.t_events[k]):
            times = [
                _moment(partial(with_arguments, event, args), dense, t) for t in found.t_events[k]
            ]
            end = times[-1] if found.status == 1 and times[-1] == solution.steps[-1] else end
            found.t_events[k], found.y_events[k] = asarray(times), dense(times).T
    if t_eval is None:
        found.t = asarray([start, *found.t[1:-1], end], float)
    elif holds_active(t_eval):
        found.t = asarray(t_eval)[: len(found.t)]
    if len(found.t):
        found.y = with_value(found.y, dense(found.t) if dense else trajectory.states(found.t).T)
    found.sol = dense if dense_output else None
    return found


def _moment(event: Callable[..., Any], dense: Callable[[Any], Any], t: float) -> Any:
    """An event happens where its function is zero, so its time has derivatives."""
    return corrected(lambda t: call(event, t[()], dense(t[()])), t)[()]


@rule(integrate.odeint)
def _odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    full_output: bool = False,
    tfirst: bool = False,
    **options: Any,
) -> Any:
    if (y0 := _first_state(y0)).ndim > 1 or y0.dtype != float or type(args) is not tuple:
        return NotImplemented

    def in_order(function: Any) -> Any:
        return function if tfirst else partial(_time_second, function)

    y0, t = y0.reshape(-1), asarray(t, float).reshape(-1)
    field = Field.of(partial(slope_of, in_order(func), args), None, stripped(y0))
    jacobian = Dfun and on_plain(partial(with_arguments, in_order(Dfun), args))
    solve = partial(by_odeint, stripped(t), stripped(options) | {"Dfun": jacobian})
    solution = solve(field, stripped(y0))
    y, record = solution.result
    if solution.failure:
        y = failed(y, f"`odeint` failed ({solution.failure})")
    else:
        y = with_value(y, Trajectory(solve, field, t[0], y0, solution).states(t))
    return (y, record) if full_output else y


@in_both_tiers
def _at_point(function: Any, args: Any, x: float) -> Any:
    return function(x, *args)


@in_both_tiers
def _weighted_sum(function: Any, points: Any, weights: Any) -> Any:
    total = 0.0
    for k in range(len(points)):
        total = total + weights[k] * function(float(points[k]))
    return total


def _substitution(a: Any, b: Any, u: Any) -> tuple[list[Any], Any]:
    """The points that stand for `u` in [0, 1], and their weight. It allows singular ends."""
    t, slope = u * u * (3 - 2 * u), 6 * u * (1 - u)
    low, high, sign = (a, b, 1) if a < b else (b, a, -1)
    has_low, has_high = np.isfinite(plain(low)), np.isfinite(plain(high))
    if has_low and has_high:
        return [a + (b - a) * t], (b - a) * slope
    far = t / (1 - t)
    points = [low + far] if has_low else [high - far] if has_high else [far, -far]
    return points, sign * slope / (1 - t) ** 2


def _cuts(function: Callable[[float], Any], a: float, b: float) -> Any:
    """The ends of the intervals that SciPy needs, after the `_substitution`."""

    def integrand(u: float) -> Any:
        points, weight = _substitution(a, b, u)
        return weight * sum(map(function, points))

    record = integrate.quad(integrand, 0, 1, (), 1, 0, 1e-10, 200)[2]
    return np.union1d(record["alist"][: record["last"]], 1.0)


@rule(integrate.quad)
def _quad(
    func: Any, a: Any, b: Any, args: Any = (), complex_func: bool = False, **options: Any
) -> Any:
    """Gauss's rule, on intervals that suit the integrand."""
    if options.get("weight") or complex_func:
        return NotImplemented
    function = Callback(partial(_at_point, func, args if isinstance(args, tuple) else (args,)))
    own, (low, high) = function.plain(), values_of((a, b))
    value, error, *rest = integrate.quad(own, low, high, **stripped(options))
    if options.get("points") is not None:  # each of which may move, and be a jump
        inside = [x for x in options["points"] if min(low, high) < x < max(low, high)]
        ends = [a, *sorted(inside, reverse=bool(high < low)), b]
    else:
        ends = [a, b]
    total = sum(_by_gauss(function, *pair) for pair in pairwise(ends))
    slack = 1e-6 * abs(value) + 10 * error
    return call(float, agreeing(value, total, "this integral", slack)), error, *rest


def _by_gauss(function: Callback, a: Any, b: Any) -> Any:
    cuts = _cuts(function.plain(), plain(a), plain(b))
    # The derivative of a jump that moves is not the integral of any derivative.
    if ((np.diff(cuts) < 1e-7) & (cuts[:-1] > 1e-3) & (cuts[1:] < 1 - 1e-3)).any():
        raise refusal("the integrand of `quad` jumps", "give the place of the jump in `points`")
    if holds_zeros(function.function):
        with np.errstate(all="ignore"), suppress(ArithmeticError, ValueError):
            cuts = np.union1d(cuts, _cuts(function.nearby().plain(), plain(a), plain(b)))
    halves = np.diff(cuts)[:, None] / 2
    points, weight = _substitution(a, b, (cuts[:-1, None] + halves * (_GAUSS_NODES + 1)).ravel())
    weights = weight * (halves * _GAUSS_WEIGHTS).ravel()
    return sum(function.recorded(_weighted_sum, each, weights) for each in points)
