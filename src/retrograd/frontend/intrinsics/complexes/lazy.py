"""Elementwise operations with complex operands or results. See Note [Lazy arrays].

A complex expression is one lazy array over the real arrays beneath it, so that one loop nest
computes both of its parts, and they share their work.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NoReturn, TypeAlias, TypeGuard

from retrograd.frontend.arrays.lazy import as_operand, elementwise
from retrograd.frontend.arrays.loop_nests import Index, LoopNest, in_versions, note_models
from retrograd.frontend.core.conversions import as_number
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Compound, LazyArray, NdArray, Object, has_sort
from retrograd.frontend.intrinsics.linalg.helpers import first_items
from retrograd.ir.nodes import Value
from retrograd.ir.types import Scalar
from retrograd.trees.sorts import COMPLEX, ComplexSort

_Element: TypeAlias = Callable[[Sequence[Object]], Object]  # from the elements of a lazy's parts


@dataclass(frozen=True, slots=True)
class _Complex:
    """The `compute` of a complex lazy array. Code that wants a real element is refused."""

    frame: Frame
    element: _Element

    def __call__(self, index: Index, elements: Sequence[Object]) -> NoReturn:
        raise self.frame.refusal(
            "expected real values, not complex ones",
            "take .real or abs() of them, or make the array that receives them complex",
        )


def is_lazy_complex(value: Object) -> TypeGuard[LazyArray]:
    return isinstance(value, LazyArray) and isinstance(value.compute, _Complex)


def complex_elementwise(frame: Frame, function: Callable[..., Object], *operands: Object) -> Object:
    """As `elementwise`, for a function whose scalars may be complex."""
    split = [_beneath(frame, operand) for operand in operands]
    sample: list[Object] = []

    def element(elements: Sequence[Object]) -> Object:
        each = iter(elements)
        return function(*(join([*islice(each, len(leaves))]) for leaves, join in split))

    def real_part(*elements: Object) -> Object:
        sample[:] = [result := element(elements)]
        return result.items[0] if has_sort(result, ComplexSort) else result

    real = elementwise(frame, real_part, *(leaf for leaves, _ in split for leaf in leaves))
    if not isinstance(real, LazyArray):
        return sample[0]
    if not has_sort(sample[0], ComplexSort):
        return real
    both = Scalar("c", 2 * real.element.bits)
    return replace(real, element=both, compute=_Complex(frame, element))


def _beneath(frame: Frame, operand: Object) -> tuple[Sequence[Object], _Element]:
    """The real arrays and numbers that an operand is made of, and how they make its element."""
    if isinstance(operand, LazyArray) and isinstance(operand.compute, _Complex):
        return operand.parts, operand.compute.element
    if not has_sort(operand, ComplexSort):
        return [operand], lambda elements: elements[0]
    real, imag = (as_operand(frame, part) for part in operand.items)
    if isinstance(real, NdArray) and isinstance(imag, NdArray):
        view = imag.value  # one name for equal extents leaves nothing to broadcast
        for axis, extent in enumerate(frame.b.shape(real.value)):
            view = first_items(frame.b, view, axis, extent)
        imag = NdArray(view)
    return (real, imag), lambda elements: Compound(COMPLEX, tuple(elements))


def _both(value: LazyArray, elements: Sequence[Object]) -> list[Value]:
    assert isinstance(value.compute, _Complex)
    frame, result = value.compute.frame, value.compute.element(elements)
    assert isinstance(result, Compound)
    return [as_number(frame, part).value for part in result.items]


def _part_type(value: LazyArray) -> Scalar:
    return Scalar("f", value.element.bits // 2)


def lazy_part(value: LazyArray, which: int) -> LazyArray:
    def compute(index: Index, elements: Sequence[Object]) -> Value:
        return _both(value, elements)[which]

    return replace(value, element=_part_type(value), compute=compute)


def stored_parts(frame: Frame, value: LazyArray) -> Compound:
    b = frame.b
    arrays = [NdArray(b.alloc(_part_type(value), value.shape)) for _ in range(2)]

    def put(nest: LoopNest, index: Index) -> None:
        elements = [nest.read(part, index) for part in value.parts]
        for array, element in zip(arrays, _both(value, elements), strict=True):
            b.store(array.value, element, index)

    in_versions(frame, value.shape, value, lambda nest: nest.each(lambda index: put(nest, index)))
    for array in arrays:
        note_models(frame, array, [value])
    return Compound(COMPLEX, tuple(arrays))
