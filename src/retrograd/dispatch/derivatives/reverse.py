"""Reverse mode for a call from Python: both sweeps at once, or one forward sweep and many back."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from retrograd.autodiff.nested import Step
from retrograd.autodiff.reverse.driver import Taping
from retrograd.autodiff.reverse.metering import TapeOverflow
from retrograd.compiler.variants import Variant
from retrograd.dispatch.budget import budget_of, evaluate, restoring, within_budget
from retrograd.dispatch.call import Call
from retrograd.dispatch.derivatives.lanes import Batch, map_lanes, split_rows
from retrograd.dispatch.derivatives.values import PythonValues, as_arrays, as_operands
from retrograd.dispatch.shadows import ARRAYS, make_shadows, with_copies
from retrograd.transforms.protocols import LinearMap, Selection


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
        return variant, call.run(variant, *leaves, *shadows, *seeds)

    return within_budget(call, attempt)


def unit_seed(output: Selection) -> list[Any]:
    return as_operands(as_arrays([1.0], output.types), output.types)


class _Recording:
    """A forward sweep's tape, for one width. Sweeping it leaves it as it was."""

    def __init__(self, call: Call, step: Step, kept: Sequence[Any]) -> None:
        variant = call.variant(step)
        args = [
            kept[k] if k in variant.borrowed else leaf for k, leaf in enumerate(call.flat.leaves)
        ]
        aliased = call.specialisation.aliased
        self.shadows = make_shadows(args, variant.shadowed[0], aliased, step.lanes)
        *self.results, self.tape = call.run(variant, *args, *self.shadows)
        self.backward = variant.function(1)

    def sweep(self, seeds: Sequence[Any]) -> list[Any]:
        found = self.backward(self.tape, *seeds)
        adjoints = [each.copy() if isinstance(each, ARRAYS) else each for each in found]
        for shadow in self.shadows:
            shadow[...] = 0
        return adjoints


class ReverseSweeps(LinearMap[Any, Any]):
    """Makes a call, and keeps what its reverse sweeps need, with a copy of the arguments on entry.

    Another width of lanes needs shadows of its own, so it records again from that copy. If the
    tape does not fit the budget, none is kept: each sweep runs both ways, with checkpoints.
    """

    values: PythonValues

    def __init__(self, call: Call, inputs: Selection, output: Selection) -> None:
        self.values, self.inputs, self.output = PythonValues(call.transfer), inputs, output
        known, leaves = call.specialisation, call.flat.leaves
        arrays = [k for k, leaf in enumerate(leaves) if isinstance(leaf, ARRAYS)]
        self.entry = call.on(with_copies(leaves, arrays, known.aliased))
        self._recordings: dict[int, _Recording] = {}
        with suppress(TapeOverflow), restoring(call):
            self._recordings[1] = self._record(call, 1)
        self._fits = bool(self._recordings)
        results = self._recordings[1].results if self._fits else evaluate(call)
        self.results = results  # as the code gave them
        self.shapes = [np.shape(results[k]) for k in output.leaves]
        self._value = call.finish(results)

    def apply(self, given: Sequence[Any], role: str, batched: bool) -> Sequence[Any]:
        seeds = self.values.checked(given, self.output.types, self.shapes, role, batched)
        return self._sweep_all(Batch.stacked(seeds)) if batched else self._sweep(seeds, 1)

    def rows(self, colours: Any = None) -> list[Any]:
        """For each leaf of the inputs, a gradient for each colour of the result's elements."""
        return self._sweep_all(Batch.basis(self.output.types, self.shapes, colours))

    def matrix(self) -> Sequence[Sequence[Any]]:
        rows = zip(*(split_rows(stack, self.shapes) for stack in self.rows()), strict=True)
        return [[self.values.deliver(block[()]) for block in row] for row in rows]

    def finish(self) -> Any:
        return self._value

    def _sweep(self, seeds: Sequence[Any], lanes: int) -> Sequence[Any]:
        seeds = as_operands(seeds, self.output.types)
        with suppress(TapeOverflow):
            if self._fits:
                # An interrupted sweep leaves its shadows dirty, so it is put back only on success.
                # Meanwhile another thread finds none, and makes its own.
                recording = self._recordings.pop(lanes, None)
                recording = recording or self._record(self.entry.dry_run(), lanes)
                adjoints = recording.sweep(seeds)
                self._recordings[lanes] = recording
                return adjoints
        _, results = run_gradient(self.entry.dry_run(), self.inputs, self.output, seeds, lanes)
        return results[self.entry.result_count :]

    def _sweep_all(self, batch: Batch) -> list[Any]:
        types = self.inputs.types
        return map_lanes(lambda seeds, lanes, _: as_arrays(self._sweep(seeds, lanes), types), batch)

    def _record(self, call: Call, lanes: int) -> _Recording:
        taping = Taping(split=True, budget=budget_of(call))
        step = Step(True, self.inputs.leaves, self.output.leaves, lanes, taping)
        return _Recording(call, step, self.entry.flat.leaves)
