"""The derivative of a root, from its equation. It is written in the compiled subset.

Take Newton's steps from the root, with the Jacobian held fixed and the residual's value removed.
They do not move it, and each makes one more order of its derivatives exact.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from retrograd.api.custom import custom_jvp, custom_vjp, stop_gradient
from retrograd.api.transforms import jvp, vjp
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Compound, Number, Object
from retrograd.frontend.python.calls import call
from retrograd.interpreted import calls
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import replacements
from retrograd.interpreted.rules.equations import EXACT, corrected, linearised, reach_of
from retrograd.interpreted.sweeps import transposed
from retrograd.ir import ops
from retrograd.library.primitives import as_root, constant
from retrograd.library.registry import emits, implements, internal

T = TypeVar("T")

_ALWAYS_DENSE, _MOST_DENSE = 200, 4000  # unknowns
_BASIS_ELEMENTS, _SHORTEST_BASIS, _LONGEST_BASIS = 10_000_000, 30, 200
_WRONG_SHAPE = "implicit: the residual must have the shape of x"
_LEAST_GAIN = 0.9  # by which each restart must shrink the remainder


def _not_inlined(function: Any) -> Any:
    """Compile it as a function of its own, as the user's are, so that it may recur."""

    def emit(frame: Frame, *args: Object) -> Object:
        return call(frame, Compound(frame.closure_of(function), ()), list(args))

    emits(function)(emit)
    return function


@internal
def implicit(residual: Callable[..., Any], x: T, *args: Any, solve: Any = None) -> T:
    """`x`, with the derivative that the equation `residual(x, *args) == 0` implies.

    That is by `args` and by what `residual` captures. How `x` was found is not differentiated.
    `solve(apply, b)` replaces the linear solver: it returns the `y` for which `apply(y)` is `b`.

    >>> def square_root(a):
    ...     low, high = 0.0, 1.0 + a
    ...     for _ in range(60):
    ...         middle = (low + high) / 2
    ...         low, high = (middle, high) if middle**2 < a else (low, middle)
    ...     return rg.implicit(lambda x: x**2 - a, low)
    >>> round(rg.grad(square_root)(4.0), 12)
    0.25
    """

    def equation(y: Any) -> Any:
        return residual(y, *args)

    root: Any = stop_gradient(x)
    linear = stop_gradient((equation, root, solve))
    for _ in range(_order()):
        miss = equation(root)
        if np.shape(miss) != np.shape(root):
            raise ValueError(_WRONG_SHAPE)
        root = root - _solved(linear, miss - stop_gradient(miss))
    return cast(T, root)


@implements(as_root)
def _as_root(equation: Any, x: Any) -> Any:
    """The same steps for one number. They copy nothing that the equation captures."""
    root = constant(x)
    if _order():
        miss, slope = jvp(equation, (root,), (np.float64(1),))
        is_root = abs(miss) < EXACT or abs(miss) < abs(slope) * reach_of(abs(root))
        slope = constant(slope if is_root else 0 * slope)
        for _ in range(_order()):
            root = root - _step(equation(root), slope)
    return root


@internal
def _no_step(miss: Any, slope: Any) -> Any:
    return np.float64(0)


@internal
def _step_tangent(tangent: Any, result: Any, miss: Any, slope: Any) -> Any:
    if not abs(slope) > 0:
        raise np.linalg.LinAlgError("the solver stopped at a jump, or at a root with no slope")
    return tangent / slope


_step = custom_jvp(_no_step)
_step.defjvps(_step_tangent, None)


def _interpreted(residual: Any, x: Any, *args: Any, solve: Any = None) -> Any:
    """The interpreted tier takes the same steps, on its own record."""
    root = np.array(stripped(x))

    def equation(y: Any) -> Any:
        if np.shape(miss := calls.call(residual, _unboxed(y), *args)) != root.shape:
            raise ValueError(_WRONG_SHAPE)
        return miss

    if solve is None:
        return _unboxed(corrected(equation, root))
    value, pull = linearised(equation, root)
    push = transposed(lambda seed: [pull(seed)], [stripped(value)], False)

    def inverse(b: Any, flipped: bool) -> Any:
        def apply(v: Any) -> Any:
            found = pull(np.ravel(v)) if flipped else push([np.ravel(v)])[0]
            return found.reshape(root.shape)[()]

        return np.ravel(stripped(calls.call(solve, apply, b.reshape(root.shape)[()])))

    return _unboxed(corrected(equation, root, inverse, value))


def _unboxed(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) else value


replacements[id(implicit)] = _interpreted


def _order() -> int:
    """How often the caller is differentiated. Plain Python is not."""
    return 0


@emits(_order)
def _compiled_order(frame: Frame) -> Number:
    return Number(frame.b.emit(ops.ORDER))


@internal
def _by_jacobian(linear: Any, b: Any) -> Any:
    equation, root, solve = linear
    return _solution(lambda v: jvp(equation, (root,), (v,))[1], b, solve)


@internal
def _by_transpose(linear: Any, b: Any) -> Any:
    equation, root, solve = linear
    return _solution(lambda v: vjp(equation, root)[1](v)[0], b, solve)


@internal
def _keep_nothing(linear: Any, b: Any) -> Any:
    return b, ()


@_not_inlined
def _pull_jacobian(linear: Any, kept: Any, seed: Any) -> Any:
    return (_transposed(linear, seed),)


@_not_inlined
def _pull_transpose(linear: Any, kept: Any, seed: Any) -> Any:
    return (_solved(linear, seed),)


_solved, _transposed = custom_vjp(_by_jacobian, (0,)), custom_vjp(_by_transpose, (0,))
_solved.defvjp(_keep_nothing, _pull_jacobian)
_transposed.defvjp(_keep_nothing, _pull_transpose)


@internal
def _solution(apply: Any, b: Any, solve: Any) -> Any:
    if not np.any(b != 0):
        return b * 1
    if solve is not None:
        return solve(apply, b)
    if not isinstance(b, np.ndarray):
        if (slope := apply(b * 0 + 1)) == 0:
            raise np.linalg.LinAlgError("implicit: the residual has no slope at this root")
        return b / slope

    def on_vector(v: Any) -> Any:
        return apply(v.astype(b.dtype).reshape(b.shape)).flatten().astype(np.float64)

    wanted: Any = b.flatten().astype(np.float64)
    n = len(wanted)
    found, has_converged = np.zeros(n), False
    if n > _ALWAYS_DENSE:
        has_converged = _by_gmres(on_vector, wanted, found, float(np.finfo(b.dtype).eps) ** 0.7)
    if not has_converged:
        if n > _MOST_DENSE:
            raise np.linalg.LinAlgError("implicit: GMRES did not converge; pass solve=")
        columns = np.eye(n)
        for k in range(n):
            columns[k] = on_vector(columns[k])
        found = np.linalg.solve(columns.T, wanted)
    return found.astype(b.dtype).reshape(b.shape)


@internal
def _by_gmres(apply: Any, b: Any, x: Any, tolerance: float) -> bool:
    """Improve `x` in place, restarting for as long as that helps. Gives whether it converged."""
    length = min(max(_BASIS_ELEMENTS // len(b), _SHORTEST_BASIS), _LONGEST_BASIS)
    basis, goal, before = np.empty((length + 1, len(b))), tolerance * np.linalg.norm(b), np.inf
    while True:
        remainder = b - apply(x)
        size = float(np.linalg.norm(remainder))
        if not goal < size < _LEAST_GAIN * before:
            return bool(size <= goal)
        basis[0], before = remainder / size, size
        _add_best_step(apply, basis, size, goal, x)


@internal
def _add_best_step(apply: Any, basis: Any, size: Any, goal: Any, x: Any) -> None:
    """Arnoldi's process, with Givens' rotations keeping its least-squares problem triangular."""
    length, k = len(basis) - 1, 0
    h, sides = np.zeros((length, length + 1)), np.zeros(length + 1)
    cosines, sines = np.empty(length), np.empty(length)
    sides[0] = size
    while k < length and abs(sides[k]) > goal / 2:
        w = apply(basis[k])
        for j in range(k + 1):
            h[k, j] = overlap = w @ basis[j]
            w -= overlap * basis[j]
        rest = np.linalg.norm(w)
        for j in range(k):
            upper, lower = h[k, j], h[k, j + 1]
            h[k, j] = cosines[j] * upper + sines[j] * lower
            h[k, j + 1] = cosines[j] * lower - sines[j] * upper
        if not (radius := np.hypot(h[k, k], rest)) > 0:
            break
        cosines[k], sines[k], h[k, k] = h[k, k] / radius, rest / radius, radius
        sides[k], sides[k + 1] = cosines[k] * sides[k], -sines[k] * sides[k]
        basis[k + 1], k = w / (rest or 1.0), k + 1
    for j in range(k - 1, -1, -1):
        weight = sides[j] / h[j, j]
        x += weight * basis[j]
        sides[:j] -= weight * h[j, :j]
