"""The attributes, items, truth and conversions of complex values."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from retrograd.frontend.arrays.assignment import assign_all
from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, get_item, items_of, set_item, truth
from retrograd.frontend.core.values import Compound, NdArray, Object, literal
from retrograd.frontend.intrinsics.complexes.lazy import stored_parts
from retrograd.frontend.intrinsics.complexes.parts import (
    IMAG,
    REAL,
    complex_dtype,
    holds_complex,
    is_complex,
    pair,
    part,
    part_dtype,
    python_class,
    sample,
)
from retrograd.frontend.python.calls import call, call_lazily
from retrograd.ir import ops
from retrograd.ir.nodes import Value
from retrograd.library.complexes import arrays
from retrograd.library.registry import Arrays, emits, find
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import COMPLEX, METHOD, ComplexSort

# It gives None to leave the call to the usual implementation.
Emitter: TypeAlias = Callable[..., Object | None]

EMITTERS: dict[int, Emitter] = {id(computed): stored_parts}  # by the identity of the target

_PARTS = {"real": REAL, "imag": IMAG}
_MEASURES = {
    "shape": np.shape,
    "ndim": np.ndim,
    "size": np.size,
    "T": np.transpose,
    "mT": np.matrix_transpose,
}
_OWN_METHODS = ("reshape", "transpose", "copy", "flatten", "astype", "fill", "item", "view")


def _takes_over(*targets: object) -> Callable[[Emitter], Emitter]:
    def register(emitter: Emitter) -> Emitter:
        EMITTERS.update(dict.fromkeys(map(id, targets), emitter))
        return emitter

    return register


@get_item.register(ComplexSort)
def _item(frame: Frame, z: Compound, key: Object) -> Object:
    return call(frame, Static(arrays.get_item), [z, key])


@set_item.register(ComplexSort)
def _assign_item(frame: Frame, z: Compound, key: Object, value: Object) -> None:
    call(frame, Static(arrays.set_item), [z, key, value])


@items_of.register(ComplexSort)
def _rows(frame: Frame, z: Compound) -> Items:
    real, imag = (items_of(frame, each) for each in z.items)
    return Items(real.count, lambda k: Compound(COMPLEX, (real.item(k), imag.item(k))))


@truth.register(ComplexSort)
def _is_nonzero(frame: Frame, z: Compound) -> Value:
    return frame.b.emit(ops.OR, *(truth(frame, each) for each in z.items))


@_takes_over(getattr)
def _attribute(frame: Frame, z: Object, name: Object, *default: Object) -> Object | None:
    if not (is_complex(z) and isinstance(name, Static)):
        return None
    key: str = name.object
    if key in _PARTS:
        return part(frame, z, _PARTS[key])
    if key in _MEASURES:
        return call(frame, Static(_MEASURES[key]), [z])
    if key == "dtype":
        return Static(np.dtype(np.result_type(sample(z))))
    method = getattr(np.ndarray if key in _OWN_METHODS else np, key, None)
    is_alike = key != "sort" and find(getattr(np.ndarray, key, None))  # as `resize` is not
    if is_alike and find(method):
        return Compound(METHOD, (Static(method), z))
    raise frame.refusal(
        f"the attribute `{key}` of a complex value is not supported", "use .real and .imag"
    )


@_takes_over(setattr)
def _assign_part(frame: Frame, z: Object, name: Static, value: Object) -> Object | None:
    if not (is_complex(z) and name.object in _PARTS):
        return None
    if not isinstance(target := part(frame, z, _PARTS[name.object]), NdArray):
        frame.fail(AttributeError, "readonly attribute")
    assign_all(frame, target, value)
    return NONE


def _one_part(which: int, frame: Frame, val: Object) -> Object:
    return part(frame, val if is_complex(val) else _as_array(np.array, frame, val), which)


def _of_real_part(
    target: object, frame: Frame, a: Object, *args: Object, **named: Object
) -> Object:
    return call(frame, Static(target), [part(frame, a, REAL), *args], named)


def _as_array(
    target: object, frame: Frame, a: Object, dtype: Object = NONE, **named: Object
) -> Object:
    """`np.array` and its kin, part by part."""
    wanted = complex_dtype(dtype)
    if wanted is None and dtype != NONE:
        if isinstance(dtype, Static) and dtype.object in (bool, np.bool_):
            return call(frame, Static(np.not_equal), [a, literal(0)])
        raise frame.refusal("complex values cannot be converted to real ones", "take .real of them")
    element = NONE if wanted is None else Static(part_dtype(wanted))
    a = computed(frame, a)
    if target is np.ndarray.astype and not isinstance(part(frame, a, REAL), NdArray):
        return call(frame, Static(np.dtype(wanted).type), [a])
    if not holds_complex(a):  # a conversion, which always copies
        target, named = np.array, {}
    both = [call(frame, Static(target), [part(frame, a, k), element], named) for k in (REAL, IMAG)]
    return pair(frame, *both)


for _target, _which in (np.real, REAL), (np.imag, IMAG):
    _takes_over(_target)(partial(_one_part, _which))
for _measure in np.shape, np.ndim, np.size:
    _takes_over(_measure)(partial(_of_real_part, _measure))
for _maker in np.array, np.asarray, np.ndarray.astype:
    _takes_over(_maker)(partial(_as_array, _maker))


@_takes_over(np.generic.astype)
def _scalar_astype(frame: Frame, x: Object, dtype: Object) -> Object:
    return _as_array(np.ndarray.astype, frame, x, dtype)


@_takes_over(np.result_type)
def _result_type(frame: Frame, *args: Object) -> Object:
    return Static(np.result_type(*map(sample, args)))


@_takes_over(type)
def _type(frame: Frame, z: Object) -> Object | None:
    return Static(python_class(z)) if is_complex(z) else None


@_takes_over(isinstance)
def _is_instance(frame: Frame, z: Object, classes: Object) -> Object | None:
    if not is_complex(z):
        return None
    return call_lazily(frame, Static(issubclass), [Static(python_class(z)), classes], {})


@_takes_over(np.iscomplexobj)
@emits(np.iscomplexobj, arrays=Arrays.FUSED)
def _is_complex(frame: Frame, x: Object) -> Object:
    return literal(holds_complex(x))
