"""Gradients of scalar results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from retrograd.api.arguments import finish
from retrograd.api.budget import within_budget
from retrograd.api.buffers import make_shadows
from retrograd.api.dispatch import Call, Variant
from retrograd.api.selection import Selection, select_arguments, select_scalar_result
from retrograd.api.wrapper import Compiled
from retrograd.autodiff.reverse import Taping
from retrograd.language.transforms import Argnums, Differentiated, transform
from retrograd.pipeline import Step


class Gradient(Compiled, Differentiated):
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        argnums: Argnums,
        has_aux: bool,
        options: dict[str, Any],
    ) -> None:
        super().__init__(function, options)
        self.transform = name
        self.argnums = argnums
        self.has_aux = has_aux

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        call = self._dispatcher.prepare(args, keywords)
        inputs = select_arguments(call, self.argnums)
        output = select_scalar_result(call, self.has_aux)
        _, results = run_gradient(call, inputs, output, output.operands(output.typed([1.0])))
        own = len(results) - len(inputs.leaves)
        value = finish(call.flat, call.specialisation.translation, results[:own])
        gradient = results[own:]
        if self.transform == "value_and_grad":
            return value, inputs.shaped(gradient)
        return (inputs.shaped(gradient), value[1]) if self.has_aux else inputs.shaped(gradient)


def run_gradient(
    call: Call,
    inputs: Selection,
    output: Selection,
    seeds: Sequence[Any],
    lanes: int = 1,
    weighed: bool = False,
) -> tuple[Variant, Sequence[Any]]:
    """Both sweeps in one call. Gives the code, and the entry's results followed by the gradient."""

    def attempt(taping: Taping) -> tuple[Variant, Sequence[Any]]:
        step = Step(True, inputs.leaves, output.leaves, lanes, replace(taping, weighed=weighed))
        variant, leaves, known = call.variant(step), call.flat.leaves, call.specialisation
        shadows = make_shadows(leaves, variant.derivatives[0].shadowed, known.entangled, lanes)
        return variant, variant.function()(*leaves, *shadows, *seeds)

    return within_budget(call, attempt)


@transform
def grad(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, **options: Any
) -> Callable[..., Any]:
    """The gradient of `f`'s scalar result, by the arguments' values on entry.

    `argnums` is a position or a name, or a tuple of them, which gives a tuple. With `has_aux`,
    `f` returns `(value, aux)` and this returns `(gradient, aux)`.
    """
    return Gradient("grad", f, argnums, has_aux, options)


@transform
def value_and_grad(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, **options: Any
) -> Callable[..., Any]:
    """As `grad`, but returns what `f` returns, and then the gradient."""
    return Gradient("value_and_grad", f, argnums, has_aux, options)
