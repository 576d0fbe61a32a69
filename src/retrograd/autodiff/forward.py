"""Forward mode: each active scalar gets a tangent, computed right after it.

y = sin(x); a[i] = y   ->   y = sin(x); dy = dx * cos(x); a[i] = y; da[i] = dy
"""

from collections.abc import Sequence

from retrograd.autodiff.call_rules import apply_rule, is_differentiated
from retrograd.autodiff.chain_rule import chain, plus, slopes
from retrograd.autodiff.preparation import prepare
from retrograd.autodiff.shadows import Shadowed, Shadower
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Program, Value
from retrograd.ir.types import is_reference


def push_forward(
    program: Program, wrt: Sequence[int], outputs: Sequence[int], lanes: int = 1
) -> Shadowed:
    """The entry also takes tangents, which it may overwrite, and returns those of `outputs`."""
    return Tangents.derive(program, wrt, outputs, lanes)


class Tangents(Shadower):
    @classmethod
    def derive(
        cls, program: Program, wrt: Sequence[int], outputs: Sequence[int], lanes: int
    ) -> Shadowed:
        tangents = cls(*prepare(program, wrt, outputs), lanes)
        results = [tangents.program.main.yields[k] for k in outputs]
        return tangents.run(wrt, lambda: map(tangents.of, results))

    def has_shadow(self, value: Value) -> bool:
        return self.activity.is_active(value)

    def of(self, value: Value) -> Value:
        """A tangent to hand out: for an array that has none, zeros."""
        if is_reference(value.type) and not self.has_shadow(value):
            return self.b.coerce(self.b.zeros_like(self[value], self.lanes), self.type_of(value))
        return self.shadow(value)

    def follow(self, op: Op) -> None:
        self.b.at = op.at.derived(False, op.code.name)
        if op.code.elementwise:
            if self.has_shadow(op.result):
                self.elementwise(op)
        elif op.code.effect is Effect.WRITE and not is_reference(op.args[1].type):
            clears = op.code is ops.STORE or self.has_shadow(op.args[1])
            if clears and self.activity.is_active_access(op):
                memory, value = map(self.shadow, op.args[:2])
                self.b.emit_all(op.code, memory, value, *self.each(op.args[2:]), attr=op.attr)
        elif is_differentiated(op, self.activity):
            tangents = [self.of(arg) for arg in ops.varied(op)]
            found = apply_rule(self.b, self.activity, op, self.__getitem__, tangents, reverse=False)
            self.set_shadows(*zip(*found, strict=True))
        else:
            super().follow(op)

    def elementwise(self, op: Op) -> None:
        b, total = self.b, None
        partials = slopes(b, op, self.each(op.args), self[op.result])
        if op.code is ops.SELECT:  # as a select again, so that a guarded sum stays a reduction
            total = b.emit(op.code, self[op.args[0]], *map(self.shadow, op.args[1:]))
        else:
            for arg, slope in zip(op.args, partials, strict=True):
                if slope is not None and self.has_shadow(arg):
                    total = plus(b, total, chain(b, self.shadow(arg), slope))
        if total is not None:
            self.set_shadows([op.result], [total])
