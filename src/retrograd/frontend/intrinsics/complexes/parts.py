"""Takes complex values apart, and makes them of parts."""

from typing import Any

import numpy as np

from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.conversions import cast
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    LazyArray,
    NdArray,
    Number,
    Object,
    class_of,
    has_sort,
    is_sequence,
    literal,
)
from retrograd.frontend.intrinsics.complexes.lazy import is_lazy_complex, lazy_part
from retrograd.frontend.python.calls import call
from retrograd.ir.types import F64, Scalar
from retrograd.library import primitives
from retrograd.library.registry import emits
from retrograd.trees.kinds import Static
from retrograd.trees.sorts import COMPLEX, ComplexSort

REAL, IMAG = 0, 1


def is_complex(value: Object) -> bool:
    return has_sort(value, ComplexSort) or is_lazy_complex(value)


def holds_complex(value: Object) -> bool:
    """Whether NumPy would make a complex array of it."""
    return any(map(holds_complex, value.items)) if is_sequence(value) else is_complex(value)


def complex_dtype(value: Object) -> np.dtype[Any] | None:
    """The complex dtype that a constant names, if it does."""
    known = value.object if isinstance(value, Static) else None
    if isinstance(known, str):
        is_named = known in ("complex", "complex64", "complex128", "c8", "c16")
    else:
        is_named = any(known is cls for cls in (complex, np.complex64, np.complex128))
    is_dtype = isinstance(known, np.dtype) and known.kind == "c" and known.itemsize <= 16
    return np.dtype(known) if is_named or is_dtype else None


def part_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.finfo(dtype).dtype


def part(frame: Frame, value: Object, which: int) -> Object:
    """One part of a number, an array, or a nest of sequences of them."""
    if is_lazy_complex(value):
        return lazy_part(value, which)
    if has_sort(value, ComplexSort):
        return value.items[which]
    if is_sequence(value):
        return value.rebuild([part(frame, item, which) for item in value.items])
    return value if which == REAL else call(frame, Static(np.imag), [value])


def sample(value: Object) -> Any:
    """What stands for a value in `np.result_type`."""
    if has_sort(value, ComplexSort):
        real = sample(value.items[REAL])
        return np.result_type(real, np.complex64) if isinstance(real, np.dtype) else 0j
    if isinstance(value, NdArray | LazyArray):
        return value.element.dtype
    if isinstance(value, Number):
        return class_of(value)() if value.weak else value.type.dtype
    return value.object if isinstance(value, Static) else None


def is_python(value: Object) -> bool:
    """Whether it is a Python number."""
    return isinstance(sample(value), int | float | complex)


def python_class(value: Object) -> type:
    """What `type` would say of a complex value."""
    if isinstance(value, Compound) and isinstance(value.items[REAL], Number):
        return complex if is_python(value) else sample(value).type
    return np.ndarray


def as_scalar(frame: Frame, value: Object, type: Scalar, weak: bool = False) -> Object:
    """A real or a complex scalar, with parts of this type."""
    if has_sort(value, ComplexSort):
        return value.rebuild([as_scalar(frame, item, type, weak) for item in value.items])
    return Number(cast(frame, value, type), weak)


def part_type(*values: Object) -> Scalar:
    """Of the complex result that these operands would give."""
    return Scalar.of(part_dtype(np.result_type(*map(sample, values), 0j)))


@emits(primitives.pair)
def pair(frame: Frame, real: Object, imag: Object) -> Compound:
    items = [computed(frame, real), computed(frame, imag)]
    type = part_type(*items)
    if isinstance(items[REAL], NdArray):
        items = [call(frame, Static(np.asarray), [item, Static(type.dtype)]) for item in items]
        return Compound(COMPLEX, tuple(items))
    weak = all(map(is_python, items))
    return Compound(COMPLEX, tuple(as_scalar(frame, item, type, weak) for item in items))


_ZERO = literal(0)


def _constructor(cls: type, type: Scalar) -> None:
    @emits(cls)
    def construct(frame: Frame, real: Object = _ZERO, imag: Object | None = None) -> Object:
        if isinstance(real, Static) and isinstance(real.object, str):
            return literal(cls(real.object))
        if cls is not complex and isinstance(part(frame, real, REAL), NdArray):
            return call(frame, Static(np.array), [real, Static(cls)])
        if imag is not None and (is_complex(real) or is_complex(imag)):
            turned = call(frame, Static(np.multiply), [imag, literal(1j)])
            real, imag = call(frame, Static(np.add), [real, turned]), None
        both = part(frame, real, REAL), imag or part(frame, real, IMAG)
        return as_scalar(frame, Compound(COMPLEX, both), type, weak=cls is complex)


_constructor(complex, F64)
_constructor(np.complex128, F64)
_constructor(np.complex64, Scalar("f", 32))
