"""Derivatives that come from an equation, whichever way its solution was found."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NoReturn

import numpy as np

from retrograd.dispatch.derivatives.colouring import Colouring
from retrograd.dispatch.derivatives.patterns import accounts_for, find_pattern, probe
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.elementwise import SAME, apply, times
from retrograd.interpreted.graph import RESULT, Node, is_active, made, node_of, plain, record
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.runs import refusal, running, user_position
from retrograd.interpreted.sweeps import fresh, sweep, transposed
from retrograd.language.errors import located
from retrograd.library.registry import internal

# `inverse(b, transposed)` solves with a matrix or its transpose, on plain arrays.
Inverse = Callable[[Any, bool], Any]

SINGULAR = "the equation's Jacobian is singular at its solution, which has no derivative"
EXACT = 1e-10  # a residual that counts as zero, even if the solver gave up on improving it

_DENSE_UNKNOWNS, _DENSE_JACOBIAN = 400, 32  # of one system; and of each among many
_GMRES_STEPS = 60
_TOLERANCE = 1e-11  # of an iterative solve for a derivative

_colourings: dict[Hashable, Colouring] = {}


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
    """See Note [Zero absorbs]: a column with no seed may have no value."""
    if u.ndim == 1:
        return times(u[:, None], v)
    if not np.isfinite(plain(u)).all() or not np.isfinite(plain(v)).all():
        return times(u[..., :, None, :], v[..., None, :, :]).sum(-1)
    return u @ v.mT


@internal
def reach_of(size: Any) -> Any:
    """The longest step of Newton's from a root of this size. A solver also stops at a jump, a
    pole, or a least residual that is not zero."""
    return 0.1 * size + 1e-4


def order() -> int:
    """How many derivatives may be taken of what is computed now."""
    run = running()
    return max(run.order, 1) if run else 1


@contextmanager
def higher_order() -> Iterator[None]:
    """A context for code whose derivative is itself what gets differentiated."""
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


def failed(value: Any, what: str) -> Any:
    """The result of a solver that failed. It may be looked at, but no result may depend on it."""
    error = np.linalg.LinAlgError(
        located(f"{what}, so its result has no derivative", user_position())
    )

    def pull(adjoint: Any) -> NoReturn:
        raise error

    own = np.array(value)
    return made(Node(own, (), pull), own if isinstance(value, np.ndarray) else value)


def corrected(
    residual: Callable[[Any], Any], x: Any, inverse: Inverse | None = None, at_root: Any = None
) -> Any:
    """The plain root `x` of `residual`, with the derivatives that the equation gives it.

    A step of Newton's method with a frozen Jacobian does not move a root, and makes one more of its
    derivatives exact. `at_root` is the residual there, if that has been recorded already.
    """
    found = x = np.array(x)
    if inverse is None:
        at_root, inverse = with_inverse(residual, x)
    for k in range(order()):
        error = asarray(residual(found.copy()) if k or at_root is None else at_root)
        if not is_active(error):
            break
        zeros = np.zeros(x.size, error.dtype)
        found = asarray(
            found
            - solved(None, error.reshape(x.size), inverse, dense_outer, zeros).reshape(x.shape)
        )
    return found


def pullback(value: Any, node: Any) -> Callable[[Any], Any]:
    """The function from a seed for the value to the plain adjoint of the node."""
    outputs, shape = [node_of(value)], value.shape

    def pull(seed: Any) -> Any:
        (found,) = sweep(outputs, [seed.reshape(shape)], [node])
        return np.zeros(node.shape) if found is None else found

    return pull


def linearised(function: Callable[[Any], Any], x: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The function's value as a vector, and the product of a vector with its Jacobian."""
    own, node = fresh(np.array(x))
    pull = pullback(value := asarray(function(own)).ravel(), node)
    return value, lambda seed: np.ravel(pull(seed))


def with_inverse(residual: Callable[[Any], Any], x: Any) -> tuple[Any, Inverse]:
    """The residual, and the inverse of its Jacobian, which costs nothing until it is used."""
    value, pull = linearised(residual, x)
    return value, inverse_of_pull(value, pull, x.size)


def inverse_of_pull(value: Any, pull: Callable[[Any], Any], size: int) -> Inverse:
    """The inverse of a Jacobian by so many unknowns, from what `linearised` gives."""
    if value.size != size:
        raise ValueError(f"{value.size} equations cannot determine {size} unknowns")
    like = stripped(value)

    @cache
    def direct() -> Inverse:
        if size <= _DENSE_UNKNOWNS:
            return inverse_of(np.array([pull(row) for row in np.eye(size, dtype=like.dtype)]))
        rows, columns, entries, n = jacobian_entries(
            lambda seed: pull(seed[0])[None], 1, size, None
        )
        return _sparse_inverse(rows, columns, entries[0], n)

    def inverse(b: Any, flipped: bool) -> Any:
        if size > _DENSE_UNKNOWNS and not direct.cache_info().currsize:
            push = pull if flipped else transposed(lambda seed: [pull(seed)], [like], False)
            if (found := _by_gmres(pull if flipped else lambda v: push([v])[0], b)) is not None:
                return found
        return direct()(b, flipped)

    return inverse


def jacobian_entries(pull: Callable[[Any], Any], count: int, n: int, key: Hashable) -> Any:
    """The rows and columns at which any of so many square Jacobians has an entry; their values
    there; and `n`. `pull` takes a seed for each. The pattern is tried again for the same `key`."""

    def products(vectors: Any) -> Iterator[Any]:
        return (pull(np.tile(each, (count, 1))) for each in vectors)

    def reach(rows: Any) -> Any:
        return np.array([each.any(0) for each in products(rows * vector)])

    if n <= _DENSE_JACOBIAN:
        return *np.indices((n, n)).reshape(2, -1), np.hstack(list(products(np.eye(n)))), n
    vector = probe(n)
    for colouring in (_colourings.get((key, n)), None):
        if is_new := colouring is None:
            colouring = Colouring.best(find_pattern(reach, (n, n)).T, "reverse")
            _colourings[key, n] = colouring
        (rows, columns), (colours, _) = colouring.entries, colouring.places
        entries = np.empty((count, len(rows)), np.result_type(float, pull(np.zeros((count, n)))))
        for colour in range(colouring.count):
            (found,) = products([1.0 * (colouring.colours == colour)])
            entries[:, colours == colour] = found[:, columns[colours == colour]]
        weights = type(colouring.pattern)(
            (vector[rows], (np.arange(len(rows)), columns)), (len(rows), n)
        )
        if is_new or accounts_for(
            next(products([vector])), entries @ weights, abs(entries) @ weights
        ):
            break
    return rows, columns, entries, n


def inverse_of(matrix: Any) -> Inverse:
    def inverse(b: Any, transposed: bool) -> Any:
        try:
            return np.linalg.solve(matrix.T if transposed else matrix, b)
        except np.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError(SINGULAR) from error

    return inverse


def _sparse_inverse(rows: Any, columns: Any, entries: Any, n: int) -> Inverse:
    from scipy import sparse
    from scipy.sparse.linalg import splu

    try:
        factors = splu(sparse.csc_array((entries, (rows, columns)), (n, n)))
    except RuntimeError as error:
        raise np.linalg.LinAlgError(SINGULAR) from error
    return lambda b, transposed: factors.solve(
        np.array(b, entries.dtype), "T" if transposed else "N"
    )


def _by_gmres(product: Callable[[Any], Any], b: Any) -> Any:
    """The solution of a linear system, or None unless GMRES converges soon."""
    from scipy.sparse.linalg import LinearOperator, gmres

    matrix = LinearOperator((len(b), len(b)), product, dtype=b.dtype)
    x, has_failed = gmres(matrix, b, rtol=_TOLERANCE, restart=_GMRES_STEPS, maxiter=2)
    return None if has_failed else x
