"""Forward mode with every slope taken to be one, which shows what depends on what.

A tangent is then a mark, a NaN, that no sum cancels and no zero absorbs:

    y = x * w   ->   dy = dx + dw,   where forward mode has dx * w + x * dw
"""

from collections.abc import Sequence

from retrograd.autodiff.call_rules import apply_rule, is_differentiated
from retrograd.autodiff.chain_rule import plus, slopes
from retrograd.autodiff.forward import Tangents
from retrograd.autodiff.shadows import Shadowed
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Value
from retrograd.ir.types import Array, is_float


def spread_marks(
    program: Program, wrt: Sequence[int], outputs: Sequence[int], lanes: int = 1
) -> Shadowed:
    """Forward mode as in `push_forward`, with marks for tangents."""
    return _Marks.derive(program, wrt, outputs, lanes)


class _Marks(Tangents):
    def elementwise(self, op: Op) -> None:
        b, total = self.b, None
        for arg, slope in zip(
            op.args, slopes(b, op, self.each(op.args), self[op.result]), strict=True
        ):
            if slope is not None and self.has_shadow(arg):
                total = plus(b, total, b.coerce(self.shadow(arg), self.type_of(op.result)))
        if total is not None:
            self.set_shadows([op.result], [total])

    def follow(self, op: Op) -> None:
        if not is_differentiated(op, self.activity) or op.attr.raises:
            return super().follow(op)
        marks = [self.of(arg) for arg in ops.varied(op)]
        found = apply_rule(self.b, self.activity, op, self.without_zeros, marks, reverse=False)
        return self.set_shadows(*zip(*found, strict=True))

    def without_zeros(self, value: Value) -> Value:
        """The library's rules would let a zero in a matrix absorb a mark."""
        b, own = self.b, self[value]
        if not (isinstance(own.type, Array) and is_float(own.type.element)):
            return own
        made = b.alloc(own.type.element, b.shape(own))

        def fill(at: tuple[Value, ...]) -> None:
            element = b.load(own, at)
            b.store(made, b.emit(ops.SELECT, b.emit(ops.EQ, element, 0), 1, element), at)

        b.for_each(b.shape(own), fill)
        return b.coerce(made, own.type)
