"""The public transforms. What each computes is in `transforms/derivatives.py`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from retrograd.api.fallback import derive
from retrograd.api.sparsity import colouring_for, sparse_derivative
from retrograd.api.wrapper import Compiled
from retrograd.compiler.options import options_for
from retrograd.dispatch.call import Call
from retrograd.dispatch.derivatives.eager import EagerCall
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.dispatch.fast_path.shortcuts import CallShape
from retrograd.dispatch.fast_path.stages import Stages, gradient_stages
from retrograd.dispatch.fast_path.unpacking import MISSED
from retrograd.interpreted.call import InterpretedCall
from retrograd.language.errors import Unsupported
from retrograd.language.transforms import MODES, Argnums, Differentiated, transform
from retrograd.transforms import derivatives
from retrograd.transforms.derivatives import Request
from retrograd.transforms.protocols import Differentiable, LinearMap


class _Derivative(Compiled, Differentiated):
    def __init__(
        self,
        function: Callable[..., Any],
        request: Request,
        options: dict[str, Any],
        sparsity: Any = None,
    ) -> None:
        super().__init__(function, options)
        vars(self).update(asdict(request), colouring=colouring_for(sparsity, request))

    def _run(self, call: Call) -> Any:
        return self._derive(EagerCall(call))

    def _derive(self, call: EagerCall | InterpretedCall) -> Any:
        if self.colouring is not None:
            return sparse_derivative(call, Request.of(self), self.colouring)
        return derivatives.differentiate(call, Request.of(self))

    def _dispatch(self, /, *args: Any, **keywords: Any) -> Any:
        compiled = partial(self._compiled, count=len(args), keywords=keywords)
        given = self.function, self.dispatcher, args, keywords, self.argnums
        return derive(self.transform, *given, compiled, self._derive)

    def _shortcut(self, call: Call, shape: CallShape, otherwise: Callable[..., Any]) -> Any:
        """A call that is refused at run time must reach `derive`, and have left no trace."""
        known = call.specialisation
        if not known.translation.may_refuse:
            return super()._shortcut(call, shape, otherwise)
        attempt = None if known.written else super()._shortcut(call, shape, lambda *_, **__: MISSED)
        return attempt and partial(_unless_refused, attempt, otherwise)


def _unless_refused(attempt: Any, otherwise: Any, /, *args: Any, **keywords: Any) -> Any:
    try:
        result = attempt(*args, **keywords)
    except Unsupported:
        result = MISSED
    return otherwise(*args, **keywords) if result is MISSED else result


class Gradient(_Derivative):
    def _stages(self, call: Call) -> Stages:
        return gradient_stages(call, Request.of(self), self._long_way(call))


class Jacobian(_Derivative):
    transform = "jacobian"


class Hessian(_Derivative):
    transform = "hessian"


class Pullback:
    """Maps a seed for the result to gradients. It owns all that it needs, and can be called
    again, from any thread, whatever has become of the arguments."""

    def __init__(self, linear: LinearMap[Any, Any]) -> None:
        self._linear = linear

    def __call__(self, seed: Any) -> Any:
        return derivatives.pull_back(self._linear, seed, batched=False)

    def batched(self, seeds: Any) -> Any:
        """The same for many seeds at once. Seeds and gradients have a leading lane axis."""
        return derivatives.pull_back(self._linear, seeds, batched=True)


@transform
def grad(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, **options: Any
) -> Callable[..., Any]:
    """The gradient of `f`'s scalar result, by the arguments' values on entry.

    `argnums` is a position or a name, or a tuple of them, which gives a tuple. With `has_aux`,
    `f` returns `(value, aux)` and this returns `(gradient, aux)`.

    >>> def energy(x, stiffness):
    ...     return stiffness * np.sum(x**2)
    >>> rg.grad(energy)(np.array([1.0, 2.0]), 0.5)
    array([1., 2.])
    >>> rg.grad(energy, argnums="stiffness")(np.array([1.0, 2.0]), 0.5)
    5.0
    """
    return Gradient(f, Request("grad", argnums, has_aux), options)


@transform
def value_and_grad(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, **options: Any
) -> Callable[..., Any]:
    """As `grad`, but returns what `f` returns, and then the gradient.

    >>> rg.value_and_grad(lambda x: x**3)(2.0)
    (8.0, 12.0)
    """
    return Gradient(f, Request("value_and_grad", argnums, has_aux), options)


@transform
def jacobian(
    f: Callable[..., Any],
    argnums: Argnums = 0,
    mode: str = "auto",
    sparsity: Any = None,
    **options: Any,
) -> Callable[..., Any]:
    """The Jacobian of `f`, with the axes of the result and then those of the argument.

    `mode` is "forward", "reverse", or "auto" to choose by the shapes. `sparsity` is "auto", or a
    SciPy matrix that covers the nonzeros. With it, columns that share no row are computed together,
    and the result is a sparse matrix over the flattened result and arguments.

    >>> rg.jacobian(lambda x: x[1:] * x[:-1])(np.array([1.0, 2.0, 3.0]))
    array([[2., 1., 0.],
           [0., 3., 2.]])
    """
    if mode not in MODES:
        raise ValueError(f"unknown mode {mode!r}; the modes are {', '.join(MODES)}")
    return Jacobian(f, Request("jacobian", argnums, mode=mode), options, sparsity)


@transform
def hessian(
    f: Callable[..., Any], argnums: Argnums = 0, sparsity: Any = None, **options: Any
) -> Callable[..., Any]:
    """The second derivatives of `f`, by forward mode over reverse mode.

    `sparsity` is as for `jacobian`, and needs a scalar result.

    >>> rg.hessian(lambda x: x[0] ** 2 * x[1])(np.array([3.0, 5.0]))
    array([[10.,  6.],
           [ 6.,  0.]])
    """
    return Hessian(f, Request("hessian", argnums), options, sparsity)


@transform
def jvp(
    f: Callable[..., Any],
    args: Sequence[Any],
    tangents: Sequence[Any],
    batched: bool = False,
    **options: Any,
) -> Any:
    """`f(*args)`, and its derivative along `tangents`. A tangent of None marks a constant.

    With `batched`, the tangents and the result's tangent have a leading axis of directions.

    >>> rg.jvp(lambda x, y: x * y, (3.0, 5.0), (1.0, None))
    (15.0, 5.0)
    """
    if not all(isinstance(each, tuple | list) for each in (args, tangents)) or len(args) != len(
        tangents
    ):
        raise TypeError("jvp takes a tuple of arguments, and a tuple of as many tangents")
    varied = tuple(k for k, each in enumerate(tangents) if each is not None)
    return _at("jvp", f, args, varied, options, lambda x: derivatives.jvp(x, tangents, batched))


@transform
def hvp(
    f: Callable[..., Any], args: Sequence[Any], vector: Any, argnums: Argnums = 0, **options: Any
) -> Any:
    """The Hessian of `f`'s scalar result by `argnums`, times a `vector` of their shape.

    >>> rg.hvp(lambda x: x[0] ** 2 * x[1], (np.array([3.0, 5.0]),), np.array([1.0, 0.0]))
    array([10.,  6.])
    """
    return _at("hvp", f, args, argnums, options, lambda x: derivatives.hvp(x, vector, argnums))


@transform
def vjp(
    f: Callable[..., Any],
    *args: Any,
    argnums: Argnums | None = None,
    has_aux: bool = False,
    **options: Any,
) -> Any:
    """`(f(*args), pullback)`, or with `has_aux`, `(value, pullback, aux)`.

    `pullback(seed)` gives a tuple with one gradient for each of `argnums`: by default, every
    argument that holds floats.

    >>> value, pullback = rg.vjp(lambda x: x**2, np.array([1.0, 2.0]))
    >>> pullback(np.array([0.0, 1.0]))
    (array([0., 4.]),)
    >>> pullback.batched(np.eye(2))[0]
    array([[2., 0.],
           [0., 4.]])
    """
    return _at(
        "vjp", f, args, argnums, options, lambda x: derivatives.vjp(x, argnums, has_aux, Pullback)
    )


def _at(
    name: str,
    f: Callable[..., Any],
    args: Sequence[Any],
    argnums: Argnums | None,
    options: dict[str, Any],
    compute: Callable[[Differentiable[Any, Any]], Any],
) -> Any:
    dispatcher = dispatcher_for(f, options_for(f, options))
    return derive(name, f, dispatcher, args, {}, argnums, lambda x: compute(EagerCall(x)), compute)
