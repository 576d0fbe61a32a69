"""SciPy's differential equations. The values are its own, and `ode` has the work behind them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import integrate, interpolate

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, holds_active, values_of
from retrograd.interpreted.graph import plain
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.callbacks import (
    in_both_tiers,
    on_plain,
    plain_copy,
)
from retrograd.interpreted.rules.equations import corrected, failed, with_value
from retrograd.interpreted.rules.scipy.ode.solutions import (
    Field,
    Request,
    by_odeint,
    slope_of,
    with_arguments,
)
from retrograd.interpreted.rules.scipy.ode.trajectories import Trajectory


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


@rule(integrate.ode.integrate)
def _advance(solver: Any, t: Any) -> Any:
    """The object's own integrator gives the value, and `solve_ivp` the derivative."""
    own, start, y0 = solver._integrator, solver.t, solver._y
    if type(solver) is not integrate.ode or getattr(own, "solout", None):
        return NotImplemented
    kept = {name: vars(solver)[name] for name in ("f", "jac", "f_params", "jac_params")}
    vars(solver).update(plain_copy(kept), f=on_plain(solver.f), t=plain(start), _y=stripped(y0))
    try:
        value = np.array(solver.integrate(plain(t)))
    finally:
        vars(solver).update(kept)
    if not solver.successful():
        solver._y = failed(value, "`ode` failed")
        return solver._y
    is_stiff = getattr(own, "meth", 0) == 2 or type(own).__name__ == "lsoda"
    limits = {"rtol": np.max(own.rtol), "atol": own.atol}
    limits |= {"max_step": own.max_step} if own.max_step else {}
    method, args = "BDF" if is_stiff else "RK45", solver.f_params
    path = _solve_ivp(solver.f, (start, t), y0, method, args=args, **limits)
    solver.t, solver._y = with_value(solver.t, t), with_value(value, path.y[:, -1])
    return solver._y


@rule(integrate.solve_bvp)
def _solve_bvp(fun: Any, bc: Any, x: Any, y: Any, p: Any = None, **options: Any) -> Any:
    """SciPy's solution is the root of Simpson's rule on its last mesh, which stretches with `x`."""
    if options.get("S") is not None:
        return NotImplemented
    options = {k: on_plain(v) if callable(v) else stripped(v) for k, v in options.items()}
    found = integrate.solve_bvp(on_plain(fun), on_plain(bc), *map(plain_copy, (x, y, p)), **options)
    first, last, shape = asarray(x)[0], asarray(x)[-1], found.y.shape
    share = (found.x - found.x[0]) / (found.x[-1] - found.x[0])
    mesh = with_value(found.x, first + (last - first) * share)
    h = mesh[1:] - mesh[:-1]

    def split(unknowns: Any) -> tuple[Any, tuple[Any, ...]]:
        size = shape[0] * shape[1]
        return unknowns[:size].reshape(shape), () if p is None else (unknowns[size:],)

    def residual(unknowns: Any) -> Any:
        y, extra = split(unknowns)
        f = asarray(call(fun, mesh, y.copy(), *extra))
        middle = (y[:, 1:] + y[:, :-1]) / 2 - h / 8 * (f[:, 1:] - f[:, :-1])
        between = asarray(call(fun, mesh[:-1] + h / 2, middle, *extra))
        misses = y[:, 1:] - y[:, :-1] - h / 6 * (f[:, 1:] + 4 * between + f[:, :-1])
        return call(np.append, misses, asarray(call(bc, y[:, 0].copy(), y[:, -1].copy(), *extra)))

    root = np.append(found.y, () if p is None else found.p)
    y, extra = split(
        corrected(residual, root) if found.success else failed(root, "`solve_bvp` did not converge")
    )
    slopes = with_value(found.yp, asarray(call(fun, mesh, y.copy(), *extra)))
    spline = call(interpolate.CubicHermiteSpline, mesh, y, slopes, axis=1)
    found.update(x=mesh, y=y, yp=slopes, sol=spline, p=extra[0] if extra else None)
    return found
