"""A rolled array as a lazy array, so that a periodic stencil is one loop with no copies."""

from collections.abc import Sequence

from retrograd.frontend.arrays.lazy import as_array
from retrograd.frontend.arrays.loop_nests import Index, extents_met, shape_of, stored
from retrograd.frontend.core.conversions import as_index
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import LazyArray, Object, python_constant
from retrograd.ir import ops
from retrograd.ir.nodes import Value
from retrograd.library import primitives
from retrograd.library.registry import Arrays, emits


@emits(primitives.rolled, arrays=Arrays.FUSED)
def rolled(frame: Frame, array: Object, shift: Object, axis: Object) -> Object:
    b, along, steps = frame.b, python_constant(axis), as_index(frame, shift)
    source = as_array(frame, array)
    if isinstance(source, LazyArray) and source.parts:  # only without can it be read at any index
        source = stored(frame, source)
    assert isinstance(along, int)
    shape = shape_of(b, source)

    def compute(index: Index, elements: Sequence[Object]) -> Value:
        moved = b.emit(ops.MOD, b.sub(index[along], steps), shape[along])
        place = (*index[:along], moved, *index[along + 1 :])
        if isinstance(source, LazyArray):
            return source.compute(place, ())
        return b.load(source.value, place)

    gathered = source.gathered if isinstance(source, LazyArray) else (source.value,)
    return LazyArray(shape, extents_met(b, source), source.element, (), compute, b.at, gathered)
