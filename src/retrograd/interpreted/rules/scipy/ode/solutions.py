"""Plain solutions. Each has SciPy's values, by the quickest way that its arguments allow."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import integrate

from retrograd.interpreted.rules.callbacks import Callback, in_both_tiers
from retrograd.interpreted.rules.scipy.ode.bdf import integrate_by_differences
from retrograd.interpreted.rules.scipy.ode.control import EPS, Problem
from retrograd.interpreted.rules.scipy.ode.explicit import integrate_explicitly, tableau_of
from retrograd.interpreted.rules.scipy.ode.radau import integrate_by_collocation
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.ir.types import is_float

EXPLICIT = "RK23", "RK45", "DOP853"

_IMPLICIT = {"BDF": integrate_by_differences, "Radau": integrate_by_collocation}
_COMMON: dict[str, Any] = {"rtol": 1e-3, "atol": 1e-6, "max_step": np.inf, "first_step": None}
_MOST_STEPS = 2**30
_PIECEWISE = {ops.LT, ops.LE, ops.ABS, ops.COPYSIGN, ops.FLOORDIV, ops.MOD, ops.FMOD}
_PIECEWISE |= {ops.FLOOR, ops.CEIL, ops.TRUNC, ops.RINT}
_IVP = import_module(integrate.solve_ivp.__module__)


@dataclass(frozen=True)
class Solution:
    result: Any  # what SciPy returns
    failure: str  # empty if it succeeded
    steps: Any = None
    at: Any = None  # from a vector of times to the states there, one to a row
    method: str = ""  # one of EXPLICIT, unless the problem was taken to be stiff


@in_both_tiers
def slope_of(function: Any, args: Any, t: float, y: Any) -> Any:
    return np.array(function(t, y, *args), y.dtype).reshape(len(y))


@in_both_tiers
def with_arguments(function: Any, args: Any, t: float, y: Any) -> Any:
    return function(t, y, *args)


@in_both_tiers
def _evaluate(field: Any, t: float, y: Any) -> Any:
    return field(t, y)


def _is_piecewise(op: Op) -> bool:
    if op.code is ops.CONVERT:
        return is_float(op.args[0].type) and not is_float(op.results[0].type)
    return op.code in _PIECEWISE and is_float(op.args[0].type)


class Field:
    """A right-hand side `slope(t, y)`, and the user's `jacobian(t, y)` of it, if there is one."""

    def __init__(self, slope: Callback, both: Callback, y0: Any) -> None:
        self.slope, self.both, self._y0 = slope, both, y0

    @staticmethod
    def of(slope: Any, jacobian: Any, y0: Any) -> "Field":
        return Field(Callback(slope, is_eager=True), Callback((slope, jacobian), is_eager=True), y0)

    def nearby(self) -> "Field":
        return Field(self.slope.nearby(), self.both.nearby(), self._y0)

    def may_jump(self) -> bool:
        """Whether the slope may jump. It cannot if its code neither compares nor rounds floats."""
        program = self.slope.program(_evaluate, 0.0, self._y0.copy())
        functions = program.functions.values() if program else ()
        return not program or any(_is_piecewise(op) for each in functions for op in each.walk())

    @cached_property
    def plain(self) -> Callable[[Any, Any], Any]:
        is_real = self._y0.dtype == float
        if not (is_real and (entry := self.slope.entry(_evaluate, 0.0, self._y0.copy()))):
            return self.slope.plain()
        contiguous = np.ascontiguousarray
        return lambda t, y: entry(float(t), contiguous(y, float))[0]


@dataclass(frozen=True)
class Request:
    """The plain arguments of `solve_ivp`, but for its function and its first state."""

    span: tuple[float, float]
    method: Any
    t_eval: Any
    events: Any
    is_dense: bool
    options: dict[str, Any]

    def solve(self, field: Field, y0: Any) -> Solution:
        found = None
        if self.events is None and (problem := self._problem(y0)):
            found = (self._by_lsoda if self.method == "LSODA" else self._compiled)(field, problem)
        return found or self._by_scipy(field, y0)

    def _problem(self, y0: Any) -> Problem | None:
        """The compiled integrators' problem. None leaves rare or invalid arguments to SciPy."""
        (start, end), own = self.span, _COMMON | self.options
        if self.method not in EXPLICIT and (own.get("jac") is None or callable(own["jac"])):
            own.pop("jac", None)
        rtol, atol, first = own["rtol"], np.asarray(own["atol"], float), own["first_step"]
        times = (
            np.sign(end - start)
            * np.r_[start, () if self.t_eval is None else np.ravel(self.t_eval), end]
        )
        is_valid = (
            own.keys() == _COMMON.keys()
            and (y0.dtype, y0.ndim, np.ndim(rtol)) == (float, 1, 0)
            and np.isfinite(np.r_[y0, start, end]).all()
            and len(y0) and start != end and rtol >= 100 * EPS and own["max_step"] > 0
            and atol.shape in ((), y0.shape) and (atol > 0).all()
            and (first is None or 0 < first <= abs(end - start))
            and (self.t_eval is None or (np.ndim(self.t_eval) == 1 and len(times) > 2))
            and (np.diff(times) >= 0).all() and (np.diff(times[1:-1]) > 0).all()
        )  # fmt: skip
        if not is_valid:
            return None
        limits = float(rtol), atol + np.zeros(len(y0)), float(own["max_step"]), float(first or 0)
        return Problem(start, end, y0, *limits)

    def _compiled(self, field: Field, problem: Problem) -> Solution | None:
        if self.method in EXPLICIT:
            found = field.both.compiled(integrate_explicitly, problem, tableau_of(self.method))
        else:
            kernel = _IMPLICIT.get(self.method)
            found = kernel and field.both.compiled(kernel, problem)
        if found is None or found[0][-1] != problem.end:
            return None
        steps, pieces, counts = found
        at = partial(_on_polynomials, steps, pieces[1:])
        return self._solution(problem, steps, at, self.method, counts.tolist())

    def _by_lsoda(self, field: Field, problem: Problem) -> Solution | None:
        """`odeint` takes the same steps, with no Python between them."""
        if self.is_dense or problem.end < problem.start:
            return None
        options = {
            "Dfun": self.options.get("jac"),
            "rtol": problem.rtol,
            "atol": problem.atol,
            "tcrit": [problem.end],
            "h0": problem.first_step,
            "hmax": problem.max_step if problem.max_step < np.inf else 0.0,
            "mxstep": _MOST_STEPS,
        }
        with warnings.catch_warnings(action="ignore", category=integrate.ODEintWarning):
            found = by_odeint(np.array(self.span), options, field, problem.y0)
        if found.failure:
            return None
        counts = [int(found.result[1][name][-1]) for name in ("nfe", "nje", "nje")]
        return self._solution(problem, found.steps, found.at, found.method, counts)

    def _solution(
        self, problem: Problem, steps: Any, at: Any, method: str, counts: Any
    ) -> Solution:
        times = steps if self.t_eval is None else np.array(self.t_eval)
        states = at(times)
        states[times == problem.start] = problem.y0
        result = _IVP.OdeResult(t=times, y=states.T, sol=None, t_events=None, y_events=None)
        result.update(zip(("nfev", "njev", "nlu"), counts, strict=True))
        result.update(status=0, message=_IVP.MESSAGES[0], success=True)
        return Solution(result, "", steps, at, method)

    def _by_scipy(self, field: Field, y0: Any) -> Solution:
        given = self.span, y0, self.method, self.t_eval, True, self.events
        found = integrate.solve_ivp(field.plain, *given, **self.options)
        if not found.success:
            return Solution(found, found.message)
        method = "RK45" if self.method == "LSODA" and not found.njev else self.method
        return Solution(found, "", found.sol.ts, partial(_transposed, found.sol), method)


def _transposed(dense: Any, times: Any) -> Any:
    return dense(times).T


def step_of(steps: Any, times: Any) -> Any:
    """The number of the step that each time lies in, or nearest to."""
    sign = 1 if steps[-1] >= steps[0] else -1
    return np.clip(np.searchsorted(sign * steps, sign * times) - 1, 0, len(steps) - 2)


def _on_polynomials(steps: Any, pieces: Any, times: Any) -> Any:
    own = step_of(steps, times)
    found = pieces[own, -1, :-2]
    for k in reversed(range(pieces.shape[1] - 1)):
        rows = pieces[own, k]
        found = rows[:, :-2] + ((times - rows[:, -2]) / rows[:, -1])[:, None] * found
    return found


def by_odeint(times: Any, options: dict[str, Any], field: Field, y0: Any) -> Solution:
    """`odeint` does not tell its steps, but they are the times that it asks about and keeps."""
    asked: list[float] = []
    note, slope = asked.append, field.plain

    def noting(t: float, y: Any) -> Any:
        note(t)
        return slope(t, y)

    options = options | {"tfirst": True, "full_output": True}
    _, record = result = integrate.odeint(noting, y0, times, **options)
    if not asked:  # all the times are one
        return Solution(result, "", times[[0, -1]], lambda t: np.tile(y0, (len(t), 1)), "RK45")
    if record["message"] != "Integration successful.":
        return Solution(result, record["message"])
    sign, start, end = np.sign(times[-1] - times[0]), times[0], times[-1]
    kept = np.unique(np.minimum.accumulate(sign * np.array(asked[::-1])))
    inside = sign * kept[(sign * start < kept) & (kept < sign * end)]
    again = options | {"h0": next(t - start for t in asked if t != start), "mxstep": _MOST_STEPS}

    def at(wanted: Any) -> Any:
        # It will not start towards a time that is within rounding of the start.
        is_start = np.abs(wanted - start) <= 4 * EPS * abs(start)
        own, place = np.unique(
            sign * np.r_[start, np.where(is_start, start, wanted)], return_inverse=True
        )
        return integrate.odeint(slope, y0, sign * own, **again)[0][place[1:]]

    return Solution(
        result, "", np.r_[start, inside, end], at, "LSODA" if record["nje"][-1] else "RK45"
    )
