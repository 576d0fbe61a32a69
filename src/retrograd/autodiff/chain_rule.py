"""The chain rule for one elementwise op, which both modes read from the same table."""

from collections.abc import Sequence
from typing import Any

from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Value
from retrograd.ir.terms import Term
from retrograd.language.errors import CompileError


def slopes(b: Builder, op: Op, operands: Sequence[Value], result: Value) -> tuple[Any, ...]:
    """The op's partial by each operand. Those that go unused are dead code."""
    if op.code.partials is None:
        raise CompileError(
            f"`{op.code.name}` has no derivative here",
            op.at,
            hint="give it one with custom_jvp, or wrap its argument in stop_gradient",
        )
    return op.code.partials(*map(b.term, (*operands, result)))


def chain(b: Builder, derivative: Value, slope: Any, bounded: bool = False) -> Value:
    """A tangent or an adjoint times a slope. See Note [Zero absorbs].

    If the derivative is known to be `bounded`, a zero slope has nothing to absorb.
    """
    match slope:
        case ops.When(condition):
            return b.emit(ops.SELECT, condition.value, derivative, 0)
        case ops.Absorbing(factor):
            return b.emit(ops.ABSORB, derivative, factor.value)
        case ops.Underived(message):
            hint = "give it one with custom_jvp, or wrap that argument in stop_gradient"
            raise CompileError(message, b.at, hint=hint)
        case Term():
            return b.emit(ops.SCALE if bounded else ops.ABSORB, derivative, slope.value)
    return b.mul(derivative, slope)


def plus(b: Builder, total: Value | None, term: Value) -> Value:
    return term if total is None else b.emit(ops.ADD, total, term, attr=ops.Rounding.LOOSE)
