"""The loops and arrays of cooperative kernels, and what the library asks of a device.

The rules of kernels are checked once calls are inlined.
"""

from retrograd.frontend.arrays.creation import allocate
from retrograd.frontend.core.conversions import as_dtype, as_index, constant_truth
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    Number,
    Object,
    ir_values,
    is_sequence,
    literal,
    tuple_of,
)
from retrograd.frontend.intrinsics.python.iterables import make_range
from retrograd.frontend.objects.ranges import Prange
from retrograd.ir import ops
from retrograd.ir.nodes import Const
from retrograd.language import kernels
from retrograd.library import devices
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, Static

_NO, _SCALAR = literal(False), tuple_of(())


@emits(kernels.blocks)
def blocks(frame: Frame, count: Object, /, *, independent: Object = _NO) -> Object:
    promised = constant_truth(frame, independent, "independent")
    return Compound(Prange(promised, "blocks"), make_range(frame, count).items)


@emits(kernels.threads)
def threads(
    frame: Frame, first: Object, stop: Object | None = None, /, *, independent: Object = _NO
) -> Object:
    promised = constant_truth(frame, independent, "independent")
    bounds = make_range(frame, first, stop).items
    start = as_index(frame, bounds[0])
    if not isinstance(start, Const) or start.value < 0:
        raise frame.refusal(
            "the first thread of a threads loop must be a constant, and not negative",
            "loop over a fixed range of threads, and choose among them with `if`",
        )
    return Compound(Prange(promised, "threads", int(start.value)), bounds)


@emits(kernels.shared)
def shared(frame: Frame, shape: Object, dtype: Object = NONE) -> Object:
    return allocate(frame, shape, as_dtype(frame, dtype), zeroed=True, space="shared")


@emits(kernels.private)
def private(frame: Frame, n: Object, shape: Object = _SCALAR, dtype: Object = NONE) -> Object:
    whole = tuple_of([n, *(shape.items if is_sequence(shape) else [shape])])
    return allocate(frame, whole, as_dtype(frame, dtype), zeroed=True, space="private")


@emits(devices.on_device)
def on_device(frame: Frame) -> Object:
    return literal(frame.session.on_device)


@emits(devices.vendor)
def vendor(frame: Frame, routine: Static, *operands: Object) -> Object:
    return Number(frame.b.emit(ops.VENDOR, *ir_values(tuple_of(operands)), attr=routine.object))
