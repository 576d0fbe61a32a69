"""The integers of a call that a race check can depend on: scalars, extents and addresses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from retrograd.analysis.integers.symbols import Leaf, Source
from retrograd.ir import ops
from retrograd.ir.nodes import Program, Value
from retrograd.ir.types import Scalar
from retrograd.prover import Expr, Var


@dataclass(frozen=True, slots=True)
class Measure:
    """One integer about the argument at `position`."""

    position: int
    of: str = "value"  # or "extent" or "stride" along axis `detail`, or "offset" from that argument
    detail: int = 0

    def take(self, arguments: Sequence[Any]) -> int:
        argument = arguments[self.position]
        match self.of:
            case "extent":
                return int(argument.shape[self.detail])
            case "stride":
                return int(argument.strides[self.detail])
            case "offset":
                return _address(argument) - _address(arguments[self.detail])
        return int(argument)


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


class CallValues:
    """Relates the prover's variables to the entry's arguments."""

    def __init__(self, program: Program) -> None:
        self.positions = {param: position for position, param in enumerate(program.main.params)}
        self._leaders = {position: group[0] for group in program.overlaps for position in group}

    def measure(self, leaf: Leaf) -> Measure | None:
        if (
            leaf.source is not Source.PARAMETER
            or leaf.value is None
            or leaf.value not in self.positions
        ):
            return None
        position = self.positions[leaf.value]
        return Measure(position) if leaf.axis is None else Measure(position, "extent", leaf.axis)

    def bytes_of(
        self, array: Value, indices: Sequence[Expr], measures: dict[str, Measure]
    ) -> tuple[Expr, Expr]:
        """Where an element of an overlapping argument starts and stops. Adds to `measures`."""
        position = self.positions[array]

        def variable(of: str, detail: int) -> Expr:
            name = f"{of}{position}.{detail}"
            measures[name] = Measure(position, of, detail)
            return Var(name)

        start = variable("offset", self._leaders[position])
        for axis, index in enumerate(indices):
            start += variable("stride", axis) * index
        element = ops.array_type(array).element
        assert isinstance(element, Scalar)
        return start, start + element.dtype.itemsize
