"""What a caller keeps for a callee whose frame is bounded, so that the call allocates nothing.

    y = f(x, a)   ->   y = f.forward(x, a, row[3:8])   ...   f.backward(a, row[3:8], dy)

The callee's slots are windows on the caller's row, and so on its tape if the call is in a loop. The
operands and results that the callee needs again are the caller's to supply, as any others are.
"""

from dataclasses import dataclass

from retrograd.ir import ops
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import Array, Type


@dataclass(frozen=True, slots=True)
class Frame:
    """A callee's frame, in its own values.

    Its backward sweep takes all three in order, then its seeds.
    """

    passed: dict[Value, int]  # with their positions among the parameters and then the results
    windows: dict[Value, int]  # its rows and fixed tapes, with their numbers of slots
    returned: list[Value]  # its other references, which the forward sweep gives after its results

    @property
    def window_types(self) -> list[Type]:
        return [
            Array(ops.array_type(tape).element, (ops.static_extent(const(slots)),))
            for tape, slots in self.windows.items()
        ]
