"""A call from Python, as the transforms see it. Its derivatives are computed at once."""

from collections.abc import Sequence
from typing import Any

from retrograd.dispatch.budget import evaluate, output_shapes
from retrograd.dispatch.call import Call
from retrograd.dispatch.derivatives.forward import Curvature, Pushforward
from retrograd.dispatch.derivatives.lanes import total_size
from retrograd.dispatch.derivatives.reverse import ReverseSweeps, run_gradient, unit_seed
from retrograd.dispatch.derivatives.values import PythonValues
from retrograd.transforms.protocols import Differentiable, Selection
from retrograd.trees.kinds import Kind
from retrograd.trees.sparse import with_origins


class EagerCall(Differentiable[Any, Any]):
    def __init__(self, call: Call) -> None:
        self.call, self.names, self.values = call, call.names, PythonValues(call.transfer)
        places = zip(call.names.all, call.flat.kinds, call.flat.spans, strict=False)
        self.arguments = {
            name: (with_origins(kind, iter(call.flat.leaves[span.start : span.stop])), span.start)
            for name, kind, span in places
        }

    @property
    def result(self) -> Kind:
        translation = self.call.specialisation.translation
        if not translation.returns:  # its own error says more than that it has no result
            evaluate(self.call.dry_run())
        return with_origins(translation.result, None)

    def gradient(self, inputs: Selection, output: Selection) -> tuple[Any, Sequence[Any]]:
        call = self.varying(inputs)
        _, results = run_gradient(call, inputs, output, unit_seed(output))
        return call.finish(results[: call.result_count]), results[call.result_count :]

    def linearise(
        self, inputs: Selection, output: Selection, reverse: bool
    ) -> Pushforward | ReverseSweeps:
        return (ReverseSweeps if reverse else Pushforward)(self.varying(inputs), inputs, output)

    def curvature(self, inputs: Selection, output: Selection) -> Curvature:
        return Curvature(self.varying(inputs), inputs, output)

    def size(self, selection: Selection, of_result: bool) -> int:
        call = self.call
        return total_size(
            output_shapes(call, selection) if of_result else call.shapes(selection.leaves)
        )

    def varying(self, inputs: Selection) -> Call:
        """The call, unless a derivative by these inputs would be ambiguous."""
        call, known = self.call, self.call.specialisation
        for group in (*known.aliased, known.translation.tied):
            for leaf in set(group).intersection(inputs.leaves):
                other = max(group, key=lambda each: abs(each - leaf))
                raise ValueError(
                    f"the derivative by {call.name_of(leaf)} is ambiguous: it overlaps "
                    f"{call.name_of(other)}, and the function writes to one of them; pass a copy"
                )
        return call
