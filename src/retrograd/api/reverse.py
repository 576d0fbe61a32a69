"""Gradients of scalar results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

import numpy as np

from retrograd.api.selection import Selection, select_arguments, select_scalar_result
from retrograd.api.wrapper import Compiled
from retrograd.autodiff.reverse.driver import Taping
from retrograd.autodiff.reverse.metering import TapeOverflow
from retrograd.compiler.pipeline import Step
from retrograd.compiler.variants import Variant
from retrograd.dispatch.budget import budget_of, within_budget
from retrograd.dispatch.call import Call
from retrograd.dispatch.fast_path import Stages, chained, reading
from retrograd.dispatch.shadows import make_shadows
from retrograd.language.transforms import Argnums, Differentiated, transform
from retrograd.trees.kinds import CompoundKind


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

    def _run(self, call: Call) -> Any:
        inputs = select_arguments(call, self.argnums)
        output = select_scalar_result(call, self.has_aux)
        _, results = run_gradient(call, inputs, output, output.operands(output.typed([1.0])))
        own = len(results) - len(inputs.leaves)
        value = call.finish(results[:own])
        gradient = results[own:]
        if self.transform == "value_and_grad":
            return value, inputs.shaped(gradient)
        return (inputs.shaped(gradient), value[1]) if self.has_aux else inputs.shaped(gradient)

    def _stages(self, call: Call) -> Stages:
        """Where there is nothing to undo, go straight to the code that is tried first."""
        known, (the_long_way,) = call.specialisation, super()._stages(call)
        inputs = select_arguments(call, self.argnums)
        output = select_scalar_result(call, self.has_aux)
        if known.written or known.over_budget or not (read := self._reading(call, inputs)):
            return [the_long_way]
        step = Step(True, inputs.leaves, output.leaves, taping=Taping(budget=budget_of(call)))
        variant, seeds = call.variant(step), output.operands(output.typed([1.0]))
        function, shadowed, answer = variant.function(), variant.shadowed[0], chained(*read)

        def run(*leaves: Any) -> Any:
            if not known.over_budget:
                args = [*leaves]
                for k in shadowed:
                    args.append(np.zeros(leaves[k].shape, leaves[k].dtype))
                try:
                    return answer(function(*args, *seeds))
                except TapeOverflow:
                    pass
            return the_long_way(*leaves)

        return [run]

    def _reading(self, call: Call, inputs: Selection) -> Stages | None:
        translation = call.specialisation.translation
        value, own = translation.result, translation.result_count
        gradient = inputs.kinds[0] if inputs.single else CompoundKind(tuple, inputs.kinds)
        adjoints = range(own, own + len(inputs.leaves))
        if reading(value, count()) is None:
            return None
        if self.transform == "value_and_grad":
            return reading(CompoundKind(tuple, (value, gradient)), count())
        if not self.has_aux:
            return reading(gradient, iter(adjoints))
        assert isinstance(value, CompoundKind)
        return reading(CompoundKind(tuple, (gradient, value.items[1])), chain(adjoints, count(1)))


def run_gradient(
    call: Call,
    inputs: Selection,
    output: Selection,
    seeds: Sequence[Any],
    lanes: int = 1,
    measured: bool = False,
) -> tuple[Variant, Sequence[Any]]:
    """Both sweeps in one call. Gives the code, and the entry's results followed by the gradient."""

    def attempt(taping: Taping) -> tuple[Variant, Sequence[Any]]:
        step = Step(True, inputs.leaves, output.leaves, lanes, replace(taping, measured=measured))
        variant, leaves, known = call.variant(step), call.flat.leaves, call.specialisation
        shadows = make_shadows(leaves, variant.shadowed[0], known.aliased, lanes)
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
