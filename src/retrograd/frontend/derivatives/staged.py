"""A call in compiled code, as the transforms see it. Its derivatives are `gradient` and `tangent`
ops on an outline, which `autodiff/nested.py` expands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Compound, Object, dict_of, kind_of, tuple_of
from retrograd.frontend.derivatives.linear_maps import Linearisation, StagedMap
from retrograd.frontend.derivatives.outlining import OutlinedCall
from retrograd.frontend.derivatives.parameters import Forwarding, parameter_names
from retrograd.frontend.derivatives.values import StagedValues
from retrograd.frontend.objects.closures import freeze
from retrograd.frontend.python.calls import NO_KEYWORDS, Keywords
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import Array, element_of
from retrograd.library.registry import emitter
from retrograd.transforms.derivatives import Request, differentiate
from retrograd.transforms.protocols import Differentiable, Selection
from retrograd.transforms.selection import is_one_float, select_arguments, select_result
from retrograd.trees.kinds import Kind, leaf_types


class StagedCall(Differentiable[Object, Value]):
    def __init__(
        self, frame: Frame, callee: Object, args: Sequence[Object], keywords: Keywords = NO_KEYWORDS
    ) -> None:
        self.frame, self.values = frame, StagedValues(frame)
        self._callee, self._args, self._keywords = callee, args, keywords
        self.names = parameter_names(callee, len(args), list(keywords))
        frozen = [freeze(frame, each) for each in (callee, tuple_of(args), dict_of(keywords))]
        self.outlined = OutlinedCall(frame, frozen)
        kinds = [kind_of(freeze(frame, each)) for each in (callee, *args, *keywords.values())]
        starts = accumulate(len(leaf_types(kind)) for kind in kinds)
        passed = *self.names.all[: len(args)], *keywords
        self.arguments = dict(zip(passed, zip(kinds[1:], starts, strict=False), strict=True))

    @property
    def result(self) -> Kind:
        return self.outlined.result

    def gradient(self, inputs: Selection, output: Selection) -> tuple[Object, Sequence[Value]]:
        linear, b, type = (
            self.linearise(inputs, output, reverse=True),
            self.frame.b,
            output.types[0],
        )
        seed: Value = const(1, element_of(type))
        results, adjoints = linear.sweep(
            [b.in_memory(seed) if isinstance(type, Array) else seed], dry_run=False
        )
        return self.outlined.finish(results), adjoints

    def linearise(self, inputs: Selection, output: Selection, reverse: bool) -> "StagedMap":
        derivative = Linearisation(self.outlined.outline, inputs, output, reverse)
        return StagedMap(self.frame, derivative, self.outlined.leaves, self.outlined)

    def curvature(self, inputs: Selection, output: Selection) -> "StagedMap":
        transform = "grad" if is_one_float(output.kind) else "jacobian"
        rows = derivative_function(self._callee, Request(transform, inputs.argnums, mode="reverse"))
        outer = StagedCall(self.frame, rows, self._args, self._keywords)
        return outer.linearise(select_arguments(outer, inputs.argnums), select_result(outer), False)

    def size(self, selection: Selection, of_result: bool) -> float:
        extents = (type.extents if isinstance(type, Array) else () for type in selection.types)
        return sum(math.inf if None in each else math.prod(filter(None, each)) for each in extents)


@dataclass(frozen=True)
class DerivativeSort(Forwarding):
    """What `grad` and its like return. Its one item is the function."""

    request: Request

    @emitter
    def __call__(frame: Any, this: Compound, /, *args: Object, **keywords: Object) -> Object:
        assert isinstance(this.sort, DerivativeSort)
        return differentiate(StagedCall(frame, this.items[0], args, keywords), this.sort.request)


def derivative_function(f: Object, request: Request) -> Object:
    return Compound(DerivativeSort(request), (f,))
