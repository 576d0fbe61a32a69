"""The family of derivatives, each stated once for Python and for compiled code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from retrograd.ir.types import MOST_LANES
from retrograd.language.transforms import Argnums, Differentiated
from retrograd.transforms.protocols import Differentiable, L, LinearMap, Selection, V
from retrograd.transforms.selection import (
    select_arguments,
    select_float_result,
    select_result,
    select_scalar_result,
)
from retrograd.transforms.structure import derivative_of, parts_of, shaped
from retrograd.trees.kinds import CompoundKind, Kind
from retrograd.trees.sorts import TUPLE


@dataclass(frozen=True, slots=True)
class Request:
    """The arguments of `grad`, `value_and_grad`, `jacobian` or `hessian`, named by `transform`."""

    transform: str
    argnums: Argnums
    has_aux: bool = False
    mode: str = "auto"

    @staticmethod
    def of(made: Differentiated) -> "Request":
        argnums = tuple(made.argnums) if isinstance(made.argnums, list) else made.argnums
        return Request(made.transform, argnums, made.has_aux, made.mode)


def differentiate(call: Differentiable[V, Any], request: Request) -> V:
    """What the function that such a transform returned gives for this call."""
    inputs = select_arguments(call, request.argnums)
    if request.transform == "jacobian":
        return _jacobian(call, inputs, request.mode)
    if request.transform == "hessian":
        return _hessian(call, inputs)
    value, adjoints = call.gradient(inputs, select_scalar_result(call, request.has_aux))
    gradient = derivative_of(call.values, inputs.kind, adjoints)
    if request.transform == "value_and_grad":
        return _tuple(call, value, gradient)
    return _tuple(call, gradient, _pair(call, value)[1]) if request.has_aux else gradient


def jvp(call: Differentiable[V, Any], tangents: Sequence[V], batched: bool) -> V:
    """`(value, tangent)`, from one tangent or None for each argument that is passed."""
    values = call.values
    varied = {k: each for k, each in enumerate(tangents) if not values.is_none(each)}
    inputs, output = select_arguments(call, tuple(varied)), select_result(call)
    given = parts_of(values, inputs.kind, _tuple(call, *varied.values()), "a tangent")
    linear = call.linearise(inputs, output, reverse=False)
    found = linear.apply(given, "a tangent", batched)
    return _tuple(call, linear.finish(), derivative_of(values, output.kind, found))


def hvp(call: Differentiable[V, Any], vector: V, argnums: Argnums) -> V:
    inputs = select_arguments(call, argnums)
    linear = call.curvature(inputs, select_scalar_result(call))
    found = linear.apply(parts_of(call.values, inputs.kind, vector, "a vector"), "a vector", False)
    linear.finish()
    return derivative_of(call.values, inputs.kind, found)


def vjp(
    call: Differentiable[V, L],
    argnums: Argnums | None,
    has_aux: bool,
    pullback: Callable[[Any], V],
) -> V:
    """`(value, pullback)` or `(value, pullback, aux)`. `pullback` wraps the reverse map."""
    inputs = select_arguments(call, (argnums,) if isinstance(argnums, int | str) else argnums)
    linear = call.linearise(inputs, select_result(call, has_aux), reverse=True)
    made, value = pullback(linear), linear.finish()
    if not has_aux:
        return _tuple(call, value, made)
    value, aux = _pair(call, value)
    return _tuple(call, value, made, aux)


def pull_back(linear: LinearMap[V, Any], seed: V, batched: bool) -> V:
    given = parts_of(linear.values, linear.output.kind, seed, "a seed")
    return derivative_of(linear.values, linear.inputs.kind, linear.apply(given, "a seed", batched))


def _jacobian(call: Differentiable[V, Any], inputs: Selection, mode: str) -> V:
    output = select_float_result(call, "Jacobian")
    reverse = mode == "reverse" or (mode == "auto" and _has_fewer_rows(call, inputs, output))
    return _blocks(call.linearise(inputs, output, reverse), output.kind, inputs.kind)


def _has_fewer_rows(call: Differentiable[Any, Any], inputs: Selection, output: Selection) -> bool:
    """Columns that fit one sweep need no comparison, which for an array costs a dry run."""
    columns = call.size(inputs, of_result=False)
    return (output.is_scalars or columns > MOST_LANES) and call.size(
        output, of_result=True
    ) < columns


def _hessian(call: Differentiable[V, Any], inputs: Selection) -> V:
    output = select_float_result(call, "Hessian")
    return _blocks(call.curvature(inputs, output), output.kind, inputs.kind, inputs.kind)


def _blocks(linear: LinearMap[V, Any], *kinds: Kind) -> V:
    """A map's matrix, with the structure of each kind nested in that of the one before."""
    blocks = chain.from_iterable(linear.matrix())
    linear.finish()

    def nested(kinds: Sequence[Kind]) -> V:
        return (
            shaped(linear.values, kinds[0], lambda _: nested(kinds[1:])) if kinds else next(blocks)
        )

    return nested(kinds)


def _tuple(call: Differentiable[V, Any], *items: V) -> V:
    return call.values.container(CompoundKind(TUPLE, ()), [*items])


def _pair(call: Differentiable[V, Any], value: V) -> Sequence[V]:
    found = call.values.split(value)
    assert found is not None
    return found[1]
