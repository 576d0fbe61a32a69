"""Forward mode for a call from Python: tangents of its result, or of its gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from retrograd.autodiff.nested import Step
from retrograd.autodiff.reverse.driver import Taping
from retrograd.compiler.variants import Variant
from retrograd.dispatch.budget import output_shapes, within_budget, within_inner_budget
from retrograd.dispatch.call import Call
from retrograd.dispatch.derivatives.lanes import Batch, map_lanes, split_columns, split_rows
from retrograd.dispatch.derivatives.patterns import is_marking
from retrograd.dispatch.derivatives.values import PythonValues, as_arrays, as_operands
from retrograd.dispatch.shadows import Groups, make_shadows, shadow_groups
from retrograd.transforms.protocols import LinearMap, Selection


class Pushforward(LinearMap[Any, Any]):
    """Each sweep makes the call again. Only the last is made on the caller's own arrays."""

    values: PythonValues

    def __init__(self, call: Call, inputs: Selection, output: Selection) -> None:
        self.call, self.inputs, self.output = call, inputs, output
        self.values, self.shapes = PythonValues(call.transfer), call.shapes(inputs.leaves)
        self._outgoing = output
        self._results: Sequence[Any] = ()

    def apply(self, given: Sequence[Any], role: str, batched: bool) -> Sequence[Any]:
        tangents = self.values.checked(given, self.inputs.types, self.shapes, role, batched)
        if batched:
            return map_lanes(self.sweep, Batch.stacked(tangents))
        found = [each.copy() for each in self.sweep(tangents, 1, True)]
        return as_operands(found, self._outgoing.types)

    def columns(self, colours: Any = None) -> list[Any]:
        """For each outgoing leaf, a tangent for each colour of the inputs' elements."""
        return map_lanes(self.sweep, Batch.basis(self.inputs.types, self.shapes, colours))

    def matrix(self) -> Sequence[Sequence[Any]]:
        rows = (split_columns(stack, self.shapes) for stack in self.columns())
        return [[self.values.deliver(block[()]) for block in row] for row in rows]

    def finish(self) -> Any:
        return self.call.finish(self._results)

    def sweep(self, tangents: Sequence[Any], lanes: int, is_last: bool) -> list[Any]:
        call = self.call if is_last else self.call.dry_run()
        results = self._run(call, tangents, lanes)
        self._results = results[: call.result_count]
        return as_arrays(results[len(results) - len(self._outgoing.leaves) :], self._outgoing.types)

    def _run(self, call: Call, tangents: Sequence[Any], lanes: int) -> Sequence[Any]:
        step = Step(False, self.inputs.leaves, self.output.leaves, lanes, marks=is_marking.get())

        def attempt(inner: Taping) -> Sequence[Any]:
            variant, aliased = call.variant(step, inner=inner), call.specialisation.aliased
            return self._with_tangents(call, variant, call.flat.leaves, aliased, tangents, lanes)

        return within_inner_budget(call, attempt, copies=1 + lanes)

    def _with_tangents(
        self,
        call: Call,
        variant: Variant,
        args: Sequence[Any],
        aliased: Groups,
        tangents: Sequence[Any],
        lanes: int,
    ) -> Sequence[Any]:
        shadows = make_shadows(args, variant.shadowed[-1], aliased, lanes, self._by_leaf(tangents))
        return call.run(variant, *args, *shadows)

    def _by_leaf(self, tangents: Sequence[Any]) -> dict[int, Any]:
        copies = [each.copy() for each in tangents]  # a failed attempt may overwrite them
        return dict(zip(self.inputs.leaves, as_operands(copies, self.inputs.types), strict=True))


class SecondPushforward(Pushforward):
    """Tangents of the result's tangent along a fixed direction."""

    def __init__(
        self, call: Call, inputs: Selection, output: Selection, direction: Sequence[Any]
    ) -> None:
        super().__init__(call, inputs, output)
        self._direction = direction

    def _run(self, call: Call, tangents: Sequence[Any], lanes: int) -> Sequence[Any]:
        wrt, leaves, aliased = self.inputs.leaves, call.flat.leaves, call.specialisation.aliased
        first = tuple(range(call.result_count, call.result_count + len(self.output.leaves)))
        steps = Step(False, wrt, self.output.leaves), Step(False, wrt, first, lanes)

        def attempt(inner: Taping) -> Sequence[Any]:
            variant = call.variant(*steps, inner=inner)
            shadowed, given = variant.shadowed[0], self._by_leaf(self._direction)
            args = [*leaves, *make_shadows(leaves, shadowed, aliased, 1, given)]
            groups = [*aliased, *shadow_groups(aliased, shadowed, len(leaves))]
            return self._with_tangents(call, variant, args, groups, tangents, lanes)

        return within_inner_budget(call, attempt, copies=2 + 2 * lanes)


class Curvature(Pushforward):
    """Tangents of the gradient, for one seed at a time."""

    def __init__(
        self, call: Call, inputs: Selection, output: Selection, seeds: Sequence[Any] = ()
    ) -> None:
        super().__init__(call, inputs, output)
        self._outgoing = inputs
        self._seeds = seeds or as_arrays([1.0] * len(output.leaves), output.types)
        self._is_last_seed = True

    def matrix(self) -> Sequence[Sequence[Any]]:
        result_shapes = output_shapes(self.call, self.output)
        seeds = Batch.basis(self.output.types, result_shapes)
        if not seeds.count:
            raise TypeError("a Hessian needs a result that holds floats")
        found = []  # by element of the result, by leaf of the gradient, and by leaf of the tangent
        for k in range(seeds.count):
            self._seeds = [each[0, ...] for each in seeds.part(k, k + 1)]
            self._is_last_seed = k == seeds.count - 1
            found.append([split_columns(stack, self.shapes) for stack in self.columns()])
        blocks = [
            [split_rows(np.stack(block), result_shapes) for block in zip(*rows, strict=True)]
            for rows in zip(*found, strict=True)
        ]
        return [
            [self.values.deliver(block[leaf][()]) for block in row]
            for leaf in range(len(result_shapes))
            for row in blocks
        ]

    def sweep(self, tangents: Sequence[Any], lanes: int, is_last: bool) -> list[Any]:
        return super().sweep(tangents, lanes, is_last and self._is_last_seed)

    def _run(self, call: Call, tangents: Sequence[Any], lanes: int) -> Sequence[Any]:
        wrt, leaves, aliased = self.inputs.leaves, call.flat.leaves, call.specialisation.aliased
        adjoints = tuple(range(call.result_count, call.result_count + len(wrt)))

        def attempt(taping: Taping) -> Sequence[Any]:
            gradient = Step(True, wrt, self.output.leaves, 1, taping)
            variant = call.variant(
                gradient, Step(False, wrt, adjoints, lanes, marks=is_marking.get())
            )
            shadowed, seeds = variant.shadowed[0], as_operands(self._seeds, self.output.types)
            args = [*leaves, *make_shadows(leaves, shadowed, aliased), *seeds]
            groups = [*aliased, *shadow_groups(aliased, shadowed, len(leaves))]
            return self._with_tangents(call, variant, args, groups, tangents, lanes)

        return within_budget(call, attempt, copies=1 + lanes)
