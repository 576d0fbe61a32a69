"""The scalar root finders of `scipy.optimize`. They take SciPy's steps, and so have its values.

No derivative follows those steps: `as_root` gives the answer that of its equation.
"""

import math
from typing import Any

import numpy as np
from scipy import optimize

from retrograd.library.primitives import as_root, refuse
from retrograd.library.registry import implements, internal

_LEAST_RTOL = 4 * float(np.finfo(float).eps)
_UNFINISHED = "Failed to converge"


@internal
def _equation(f: Any, args: Any, full_output: bool, disp: bool) -> Any:
    if full_output or not disp:
        refuse("a compiled root finder gives only its root", "leave out `full_output` and `disp`")
    extra = args if isinstance(args, tuple) else (args,)
    return lambda x: f(x, *extra)


@internal
def _number(value: Any) -> Any:
    if np.ndim(value) or np.iscomplexobj(value):
        refuse("a compiled root finder takes one real number", "find the roots one by one")
    return np.float64(value)


@internal
def _defined(f: Any, x: Any) -> Any:
    if math.isnan(found := _number(f(float(x)))):
        raise ValueError("The function value is NaN; solver cannot continue.")
    return found


@internal
def _by_halving(f: Any, a: Any, b: Any, fa: Any, fb: Any, limits: Any) -> Any:
    (xtol, rtol, count), width = limits, b - a
    for _ in range(count):
        width /= 2
        found = _defined(f, middle := a + width)
        if found == 0 or abs(width) < xtol + rtol * abs(middle):
            return middle
        a = middle if (found < 0) == (fa < 0) else a
    raise RuntimeError(_UNFINISHED)


@internal
def _by_brent(f: Any, last: Any, x: Any, f_last: Any, fx: Any, limits: Any) -> Any:
    """The root lies between the best point `x` and the `far` one."""
    (xtol, rtol, count), far, f_far, step, older = limits, last, f_last, x - last, x - last
    for _ in range(count):
        if fx != 0 and (f_last < 0) != (fx < 0):
            far, f_far, step, older = last, f_last, x - last, x - last
        if abs(f_far) < abs(fx):
            last, x, far, f_last, fx, f_far = x, far, x, fx, f_far, fx
        least, half = (xtol + rtol * abs(x)) / 2, (far - x) / 2
        if fx == 0 or abs(half) < least:
            return x
        if last == far:
            trial = -fx * (x - last) / (fx - f_last)
        else:  # inverse quadratic interpolation
            near, away = (f_last - fx) / (last - x), (f_far - fx) / (far - x)
            trial = -fx * (f_far * away - f_last * near) / (away * near * (f_far - f_last))
        is_gaining = abs(older) > least and abs(fx) < abs(f_last)
        is_short = 2 * abs(trial) < min(abs(older), 3 * abs(half) - least)
        older, step = (step, trial) if is_gaining and is_short else (half, half)
        last, f_last = x, fx
        x += step if abs(step) > least else math.copysign(least, half)
        fx = _defined(f, x)
    raise RuntimeError(_UNFINISHED)


def _implement_bracketing(solver: Any, search: Any) -> None:
    @implements(solver)
    def bracketing(
        f: Any,
        a: Any,
        b: Any,
        args: Any = (),
        xtol: float = 2e-12,
        rtol: float = _LEAST_RTOL,
        maxiter: int = 100,
        full_output: bool = False,
        disp: bool = True,
    ) -> float:
        if xtol <= 0 or rtol < _LEAST_RTOL or maxiter < 0:
            raise ValueError("xtol, rtol or maxiter is too small")
        own, a, b = _equation(f, args, full_output, disp), _number(a), _number(b)
        fa, fb = _defined(own, a), _defined(own, b)
        if fa == 0 or fb == 0:
            x = a if fa == 0 else b
        elif (fa < 0) == (fb < 0):
            raise ValueError("f(a) and f(b) must have different signs")
        else:
            x = search(own, a, b, fa, fb, (xtol, rtol, maxiter))
        return float(as_root(lambda x: _number(own(float(x))), x))


_implement_bracketing(optimize.bisect, _by_halving)
_implement_bracketing(optimize.brentq, _by_brent)


@internal
def _by_tangents(f: Any, slope: Any, curvature: Any, x: Any, limits: Any) -> Any:
    """Newton's method or, given the curvature, Halley's."""
    tolerance, rtol, count = limits
    for _ in range(count):
        if (fx := _number(f(x))) == 0:
            return x
        if (rate := _number(slope(x))) == 0:
            raise RuntimeError("Derivative was zero.")
        step = fx / rate
        if curvature is not None:
            bend = step * _number(curvature(x)) / rate / 2
            step = step / (1 - bend) if abs(bend) < 1 else step
        last, x = x, x - step
        if abs(x - last) <= tolerance + rtol * abs(last):
            return x
    raise RuntimeError(_UNFINISHED)


@internal
def _by_secants(f: Any, last: Any, x: Any, limits: Any) -> Any:
    (tolerance, rtol, count), f_last, fx = limits, _number(f(last)), _number(f(x))
    if abs(fx) < abs(f_last):
        last, x, f_last, fx = x, last, fx, f_last
    for _ in range(count):
        if fx == f_last:
            if x != last:
                raise RuntimeError(_UNFINISHED)
            return x
        ratio, worse, better = (
            (f_last / fx, x, last) if abs(fx) > abs(f_last) else (fx / f_last, last, x)
        )
        last, f_last, x = x, fx, (better - ratio * worse) / (1 - ratio)
        if abs(x - last) <= tolerance + rtol * abs(last):
            return x
        fx = _number(f(x))
    raise RuntimeError(_UNFINISHED)


@implements(optimize.newton)
def newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    if tol <= 0 or maxiter < 1:
        raise ValueError("tol or maxiter is too small")
    f, x, limits = (
        _equation(func, tuple(args), full_output, disp),
        _number(x0),
        (tol, rtol, maxiter),
    )
    if fprime is not None:
        curvature = None if fprime2 is None else lambda x: fprime2(x, *args)
        x = _by_tangents(f, lambda x: fprime(x, *args), curvature, x, limits)
    else:
        other = x * (1 + 1e-4) + (1e-4 if x >= 0 else -1e-4) if x1 is None else _number(x1)
        if other == x:
            raise ValueError("x1 and x0 must be different")
        x = _by_secants(f, x, other, limits)
    return as_root(lambda x: _number(f(x)), x)
