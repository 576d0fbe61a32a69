"""Derivatives that come from an equation, whichever way its solution was found."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from retrograd.interpreted.calls import call
from retrograd.interpreted.elementwise import SAME, apply
from retrograd.interpreted.graph import RESULT, is_active, node_of, plain, record
from retrograd.interpreted.memory import asarray
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.runs import refusal, running
from retrograd.interpreted.sweeps import fresh, sweep, transposed

# `inverse(b, transposed)` solves with a matrix or its transpose, on plain arrays.
Inverse = Callable[[Any, bool], Any]

_DENSE_UNKNOWNS = 400
_TOLERANCE = 1e-11  # of an iterative solve for a derivative


def solved(
    coefficients: Any,
    b: Any,
    inverse: Inverse,
    outer: Callable[[Any, Any], Any],
    value: Any = None,
    transposed: bool = False,
) -> Any:
    """`x` in `A x = b`, where `A` is linear in its coefficients. `value` is `x`, if that is known.

    `outer(u, v)` is the derivative of `u @ A @ v` by the coefficients.
    """
    is_varied = is_active(coefficients)

    def pull(adjoint: Any, coefficients: Any, x: Any) -> tuple[Any, Any]:
        by_b = solved(coefficients, adjoint, inverse, outer, None, not transposed)
        return -(outer(x, by_b) if transposed else outer(by_b, x)) if is_varied else None, by_b

    x = inverse(plain(b), transposed) if value is None else value
    return record(
        x, (coefficients, b), pull, *((coefficients, RESULT) if is_varied else (None, None))
    )


def dense_outer(u: Any, v: Any) -> Any:
    return u[:, None] * v if u.ndim == 1 else u @ v.mT


def order() -> int:
    """How many derivatives may be taken of what is computed now."""
    run = running()
    return max(run.order, 1) if run else 1


@contextmanager
def higher_order() -> Iterator[None]:
    """For code whose derivative is itself what gets differentiated."""
    run: Any = running()
    run.order += 1
    try:
        yield
    finally:
        run.order -= 1


def agreeing(value: Any, like: Any, what: str, tolerance: float | None = None) -> Any:
    """`with_value`, for a formula that stands for native code, and is checked against it."""
    if tolerance is None:
        precision = np.finfo(np.result_type(value, np.float32)).eps
        tolerance = precision**0.5 * np.abs(np.nan_to_num(value)).max(initial=0)
    if not np.allclose(plain(like), value, 0, tolerance, True):
        raise refusal(f"the rule of {what} does not cover these arguments")
    return with_value(value, like)


def with_value(value: Any, like: Any) -> Any:
    """`value`, with the derivatives of `like`."""
    return apply(SAME, lambda _: np.array(value)[()], like) if is_active(like) else value


def corrected(residual: Callable[[Any], Any], x: Any, inverse: Inverse | None = None) -> Any:
    """The plain root `x` of `residual`, with the derivatives that the equation gives it.

    A step of Newton's method with a frozen Jacobian does not move a root, and makes one more of its
    derivatives exact.
    """
    found = x = np.array(x)
    for _ in range(order()):
        if not is_active(error := asarray(residual(found.copy()))):
            break
        inverse = inverse or _inverse_of_jacobian(residual, x)
        step = solved(
            None, error.reshape(x.size), inverse, dense_outer, np.zeros(x.size, error.dtype)
        )
        found = asarray(found - step.reshape(x.shape))
    return found


def linearised(function: Callable[[Any], Any], x: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The function's plain value, and the product of a vector with its Jacobian."""
    own, node = fresh(np.array(x))
    value = asarray(function(own)).ravel()
    outputs = [node_of(value)]

    def pull(seed: Any) -> Any:
        (found,) = sweep(outputs, [seed], [node])
        return np.zeros(np.size(x)) if found is None else np.ravel(found)

    return stripped(value), pull


def jacobian_of(function: Callable[[Any], Any], x: Any) -> Any:
    value, pull = linearised(function, x)
    return np.array([pull(row) for row in np.eye(value.size, dtype=value.dtype)])


def _inverse_of_jacobian(residual: Callable[[Any], Any], x: Any) -> Inverse:
    if x.size <= _DENSE_UNKNOWNS:
        return inverse_of(jacobian_of(residual, x))
    value, pull = linearised(residual, x)
    push = transposed(lambda seed: [pull(seed)], [value], False)
    return iterative_inverse(lambda v: push([v])[0], pull, x.size, value.dtype)


def inverse_of(matrix: Any) -> Inverse:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{matrix.shape[0]} equations cannot determine {matrix.shape[1]} unknowns")

    def inverse(b: Any, transposed: bool) -> Any:
        try:
            return np.linalg.solve(matrix.T if transposed else matrix, b)
        except np.linalg.LinAlgError as error:
            message = "the equation's Jacobian is singular at its solution, which has no derivative"
            raise np.linalg.LinAlgError(message) from error

    return inverse


def iterative_inverse(product: Any, by_transpose: Any, size: int, dtype: Any) -> Inverse:
    from scipy.sparse.linalg import LinearOperator, gmres

    def inverse(b: Any, transposed: bool) -> Any:
        matrix = LinearOperator((size, size), by_transpose if transposed else product, dtype=dtype)
        x, failed = gmres(matrix, b, rtol=_TOLERANCE, restart=min(size, 200), maxiter=20)
        if failed:
            raise np.linalg.LinAlgError("the linear solve for the derivative did not converge")
        return x

    return inverse


def on_plain(function: Any, args: Sequence[Any] = ()) -> Callable[..., Any]:
    """A callback for a native solver. What it captures may still be differentiated."""
    fixed = stripped(tuple(args))
    return lambda *x: stripped(call(function, *x, *fixed))
