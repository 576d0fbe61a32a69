"""Pullbacks: one forward sweep, and any number of reverse sweeps later."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from retrograd.api.reverse import run_gradient
from retrograd.api.selection import Selection, select_arguments, select_result
from retrograd.autodiff.reverse.driver import Taping
from retrograd.autodiff.reverse.metering import TapeOverflow
from retrograd.compiler.options import options_for
from retrograd.compiler.pipeline import Step
from retrograd.dispatch.budget import budget_of, restoring
from retrograd.dispatch.call import Call
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.dispatch.lanes import in_groups, map_lanes, width_for
from retrograd.dispatch.shadows import ARRAYS, make_shadows, with_copies
from retrograd.language.transforms import Argnums, transform


class _Recording:
    """A forward sweep's tape, for one width. Sweeping it leaves it as it was."""

    def __init__(self, call: Call, step: Step, kept: Sequence[Any]) -> None:
        variant = call.variant(step)
        args = [
            kept[k] if k in variant.borrowed else leaf for k, leaf in enumerate(call.flat.leaves)
        ]
        aliased = call.specialisation.aliased
        self.shadows = make_shadows(args, variant.shadowed[0], aliased, step.lanes)
        *self.results, self.tape = variant.function(0)(*args, *self.shadows)
        self.backward = variant.function(1)

    def sweep(self, seeds: Sequence[Any]) -> list[Any]:
        found = self.backward(self.tape, *seeds)
        adjoints = [each.copy() if isinstance(each, ARRAYS) else each for each in found]
        for shadow in self.shadows:
            shadow[...] = 0
        return adjoints


class ReverseSweeps:
    """Makes a call, and keeps what its reverse sweeps need, with a copy of the arguments on entry.

    Another width of lanes needs shadows of its own, so it records again from that copy. If the
    tape does not fit the budget, none is kept: each sweep runs both ways, with checkpoints.
    """

    def __init__(self, call: Call, inputs: Selection, output: Selection) -> None:
        self.inputs, self.output = inputs, output
        known, leaves = call.specialisation, call.flat.leaves
        arrays = [k for k, leaf in enumerate(leaves) if isinstance(leaf, ARRAYS)]
        self._entry = call.on(with_copies(leaves, arrays, known.aliased))
        self._recordings: dict[int, _Recording] = {}
        with suppress(TapeOverflow), restoring(call):
            self._recordings[1] = self._record(call, 1)
        self._fits = bool(self._recordings)
        results = self._recordings[1].results if self._fits else call.variant().function()(*leaves)
        self.shapes = [np.shape(results[k]) for k in output.leaves]
        self.value = call.finish(results)

    def sweep(self, seeds: Sequence[Any], width: int = 1) -> Sequence[Any]:
        seeds = self.output.operands(seeds)
        with suppress(TapeOverflow):
            if self._fits:
                # An interrupted sweep leaves its shadows dirty, so it is put back only on success.
                # Meanwhile another thread finds none, and makes its own.
                recording = self._recordings.pop(width, None)
                recording = recording or self._record(self._entry.dry_run(), width)
                adjoints = recording.sweep(seeds)
                self._recordings[width] = recording
                return adjoints
        _, results = run_gradient(self._entry.dry_run(), self.inputs, self.output, seeds, width)
        return results[len(results) - len(self.inputs.leaves) :]

    def sweep_all(self, batch: Callable[[int, int], Sequence[Any]], count: int) -> list[Any]:
        width = width_for(self._entry, count)
        return map_lanes(
            lambda seeds, _: self.inputs.typed(self.sweep(seeds, width)), batch, count, width
        )

    def _record(self, call: Call, width: int) -> _Recording:
        taping = Taping(split=True, budget=budget_of(call))
        step = Step(True, self.inputs.leaves, self.output.leaves, width, taping)
        return _Recording(call, step, self._entry.flat.leaves)


class Pullback:
    """Maps a seed for the result to gradients. It owns all that it needs, and can be called
    again, from any thread, whatever has become of the arguments."""

    def __init__(self, sweeps: ReverseSweeps) -> None:
        self._sweeps = sweeps

    def __call__(self, seed: Any) -> tuple[Any, ...]:
        sweeps = self._sweeps
        seeds = sweeps.output.checked(seed, sweeps.shapes, "seed", batched=False)
        return tuple(sweeps.inputs.shaped(sweeps.sweep(seeds)))

    def batched(self, seeds: Any) -> tuple[Any, ...]:
        """The same for many seeds at once. Seeds and gradients have a leading lane axis."""
        sweeps = self._sweeps
        batch = sweeps.output.checked(seeds, sweeps.shapes, "seed", batched=True)
        return tuple(sweeps.inputs.shaped(sweeps.sweep_all(*in_groups(batch))))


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
    call = dispatcher_for(f, options_for(f, options)).prepare(args, {})
    inputs = select_arguments(call, (argnums,) if isinstance(argnums, int | str) else argnums)
    sweeps = ReverseSweeps(call, inputs, select_result(call, has_aux))
    value, pullback = sweeps.value, Pullback(sweeps)
    return (value[0], pullback, value[1]) if has_aux else (value, pullback)
