"""The primitives that reach SciPy's and NumPy's own code. See `library/primitives.py`."""

from retrograd.frontend.core.conversions import as_float, cast, numpy_types
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    Number,
    Object,
    has_sort,
    ir_values,
    tuple_of,
    what,
)
from retrograd.ir import ops
from retrograd.ir.ops.special import TIE_TO_DRAW, special_ops
from retrograd.ir.types import dtype_of
from retrograd.library import primitives
from retrograd.library.registry import Arrays, emits
from retrograd.runtime.natives import DRAWS, FFTS, SORTS
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import RandomSort


@emits(primitives.as_operands)
def as_operands(frame: Frame, ufunc: Static, *operands: Object) -> Object:
    result = numpy_types(frame, ufunc.object, *operands)[-1]
    return tuple_of(Number(cast(frame, operand, result), weak=False) for operand in operands)


@emits(primitives.special)
def special(frame: Frame, name: Static, *operands: Object) -> Object:
    floats = [as_float(frame, operand) for operand in operands]
    results = [Number(frame.b.emit(code, *floats), False) for code in special_ops(name.object)]
    return results[0] if len(results) == 1 else tuple_of(results)


@emits(primitives.last_slope)
def last_slope(frame: Frame, name: Static, *operands: Object) -> Object:
    (code,), terms = special_ops(name.object), (frame.b.term(as_float(frame, x)) for x in operands)
    assert code.partials is not None
    return Number(code.partials(*terms)[-1].value, False)


@emits(primitives.native)
def native(frame: Frame, name: Static, *operands: Object) -> Object:
    values = ir_values(tuple_of(operands))
    routine = DRAWS.get(name.object) or (FFTS | SORTS)[name.object, dtype_of(values[0].type).char]
    frame.b.emit_all(ops.FOREIGN, 0, *values, attr=routine)
    return NONE


@emits(primitives.derivative_order)
def derivative_order(frame: Frame) -> Object:
    return Number(frame.b.emit(ops.ORDER))


@emits(primitives.closure, arrays=Arrays.ELEMENTWISE)
def closure(frame: Frame, truth: Number) -> Object:
    return Number(frame.b.emit(ops.CLOSURE, truth.value), truth.weak)


@emits(primitives.state_of)
def state_of(frame: Frame, generator: Object) -> Object:
    if not has_sort(generator, RandomSort):
        raise frame.refusal(
            f"compiled code cannot draw from {what(generator)}",
            "use np.random.default_rng, whose bit generator is PCG64, or else MT19937",
        )
    return generator.items[0]


@emits(primitives.generator)
def generator(frame: Frame, cls: Static, state: Object) -> Object:
    return Compound(RandomSort(cls.object), (state,))


@emits(primitives.tied, arrays=Arrays.ELEMENTWISE)
def tied(frame: Frame, draw: Number, parameter: Object) -> Object:
    return Number(frame.b.emit(TIE_TO_DRAW, draw.value, as_float(frame, parameter)), draw.weak)


@emits(primitives.constant, arrays=Arrays.ELEMENTWISE)
def constant(frame: Frame, x: Number) -> Object:
    return Number(frame.b.emit(ops.STOP_GRADIENT, x.value), x.weak)
