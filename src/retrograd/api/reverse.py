"""Reverse mode: gradients and pullbacks."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from retrograd.api.arguments import finish
from retrograd.api.buffers import make_shadows, with_copies
from retrograd.api.dispatch import Call, dispatcher_for
from retrograd.api.lanes import map_lanes, width_for
from retrograd.api.options import parse_options
from retrograd.api.selection import Selection, select_arguments, select_result, select_scalar_result
from retrograd.api.wrapper import Compiled
from retrograd.autodiff.reverse import Reversed, Taping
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
        results, gradient = run_gradient(call, inputs, select_scalar_result(call, self.has_aux))
        value = finish(call.flat, call.specialisation.translation, results)
        if self.transform == "value_and_grad":
            return value, inputs.shaped(gradient)
        return (inputs.shaped(gradient), value[1]) if self.has_aux else inputs.shaped(gradient)


def run_gradient(
    call: Call, inputs: Selection, output: Selection
) -> tuple[Sequence[Any], Sequence[Any]]:
    """The entry's results, and the gradient's leaves."""
    variant, leaves = call.variant(Step(True, inputs.leaves, output.leaves)), call.flat.leaves
    shadows = make_shadows(leaves, variant.derivatives[0].shadowed, call.specialisation.entangled)
    results = variant.function()(*leaves, *shadows, *output.operands(output.typed([1.0])))
    own = len(results) - len(inputs.leaves)
    return results[:own], results[own:]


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


class _Recording:
    """A forward sweep's tape, for one width. Sweeping it leaves it as it was."""

    def __init__(self, call: Call, step: Step, leaves: Sequence[Any], kept: Sequence[Any]) -> None:
        variant = call.variant(step)
        (derivative,) = variant.derivatives
        assert isinstance(derivative, Reversed)
        args = [kept[k] if k in derivative.lent else leaf for k, leaf in enumerate(leaves)]
        entangled = call.specialisation.entangled
        self.shadows = make_shadows(args, derivative.shadowed, entangled, step.lanes)
        *self.results, self.tape = variant.function(0)(*args, *self.shadows)
        self.backward = variant.function(1)

    def sweep(self, seeds: Sequence[Any]) -> list[Any]:
        found = self.backward(self.tape, *seeds)
        adjoints = [each.copy() if isinstance(each, np.ndarray) else each for each in found]
        for shadow in self.shadows:
            shadow[...] = 0
        return adjoints


class Pullback:
    """Maps a seed for the result to gradients. It owns all that it needs, and can be called
    again, from any thread, whatever has become of the arguments."""

    def __init__(self, call: Call, inputs: Selection, output: Selection) -> None:
        self._call, self._inputs, self._output = call, inputs, output
        leaves = call.flat.leaves
        arrays = [k for k, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray)]
        self._entry = with_copies(leaves, arrays, call.specialisation.entangled)
        self._lock = threading.Lock()
        self._recordings = {1: self._record(1, leaves)}
        self._results = self._recordings[1].results
        self._like = [np.broadcast_to(0.0, np.shape(self._results[k])) for k in output.leaves]

    def __call__(self, seed: Any) -> tuple[Any, ...]:
        seeds = self._output.checked(seed, self._like, "seed", batched=False)
        return tuple(self._inputs.shaped(self._sweep(1, seeds)))

    def batched(self, seeds: Any) -> tuple[Any, ...]:
        """The same for many seeds at once. Seeds and gradients have a leading lane axis."""
        batch = self._output.checked(seeds, self._like, "seed", batched=True)
        gradients = self._sweep_all(
            lambda *ends: [each[slice(*ends)] for each in batch], len(batch[0])
        )
        return tuple(self._inputs.shaped(gradients))

    def _sweep_all(self, batch: Callable[[int, int], Sequence[Any]], count: int) -> list[Any]:
        width = width_for(self._call, count)
        return map_lanes(
            lambda seeds, _: self._inputs.typed(self._sweep(width, seeds)), batch, count, width
        )

    def _record(self, width: int, leaves: Sequence[Any]) -> _Recording:
        step = Step(True, self._inputs.leaves, self._output.leaves, width, Taping(split=True))
        return _Recording(self._call, step, leaves, self._entry)

    def _sweep(self, width: int, seeds: Sequence[Any]) -> list[Any]:
        with self._lock:
            # An interrupted sweep leaves its shadows dirty, so it is put back only on success.
            if (recording := self._recordings.pop(width, None)) is None:
                known = self._call.specialisation
                recording = self._record(
                    width, with_copies(self._entry, known.written, known.entangled)
                )
            adjoints = recording.sweep(self._output.operands(seeds))
            self._recordings[width] = recording
        return adjoints


@transform
def vjp(
    f: Callable[..., Any],
    *args: Any,
    argnums: Argnums | None = None,
    has_aux: bool = False,
    **options: Any,
) -> tuple[Any, ...]:
    """`(f(*args), pullback)`, or with `has_aux`, `(value, pullback, aux)`.

    `pullback(seed)` gives a tuple with one gradient for each of `argnums`: by default, every
    argument that holds floats.
    """
    call = dispatcher_for(f, parse_options(options)).prepare(args, {})
    inputs = select_arguments(call, (argnums,) if isinstance(argnums, int | str) else argnums)
    pullback = Pullback(call, inputs, select_result(call, has_aux))
    value = finish(call.flat, call.specialisation.translation, pullback._results)
    return (value[0], pullback, value[1]) if has_aux else (value, pullback)
