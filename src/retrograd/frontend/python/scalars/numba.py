"""The types to which Numba converts the operands of an operator, where they are not NumPy's."""

from typing import Any

from retrograd.frontend.arrays.lazy import is_array
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Number, Object, is_sequence
from retrograd.frontend.source.numba_objects import dtype_named_by
from retrograd.ir import ops
from retrograd.ir.nodes import OpCode
from retrograd.ir.types import BOOL, F32, F64, I64, Scalar
from retrograd.trees.kinds import PYTHON_TYPES

_U64 = Scalar("u", 64)


def promoted_by_numba(frame: Frame, code: OpCode, x: Object, y: Object) -> tuple[Object, Object]:
    """Two scalars. Integers widen to 64 bits, and a literal is an int64 or a float64."""
    if not (isinstance(x, Number) and isinstance(y, Number)) or (x.weak and y.weak):
        return x, y
    types = x.type, y.type
    if F32 in types:
        other = y.type if x.type == F32 else x.type
        is_power = code is ops.POW and y.type.kind != "f" and y.type != BOOL
        stays_single = other == F32 or (other != F64 and (other.bits <= 16 or is_power))
        common = F32 if stays_single else F64
    elif F64 in types or (types == (BOOL, BOOL) and code in (ops.AND, ops.OR, ops.XOR)):
        return x, y
    else:
        deciding = types[:1] if code in (ops.SHL, ops.SHR) else types
        common = _U64 if all(type.kind == "u" for type in deciding) else I64
    left, right = (Number(frame.b.coerce(each.value, common), weak=False) for each in (x, y))
    return left, right


def beside_array(value: Object, other: Object) -> Object:
    """A literal widens an array's elements too, but an integer leaves floats as they are."""
    if isinstance(value, Number) and is_array(other):
        return Number(value.value, value.weak and value.type != F64 and other.element.kind == "f")
    return value


def as_declared(frame: Frame, name: str, value: Object) -> Object:
    """A value on its way into a variable, whose type `locals` may have given."""
    declared = dict(frame.numba.locals).get(name) if frame.numba else None
    return value if declared is None else converted(frame, value, declared)


def converted(frame: Frame, value: Object, numba_type: Any) -> Object:
    """Numbers, and tuples of them, as Numba casts them to one of its types."""
    if isinstance(value, Number) and (dtype := dtype_named_by(numba_type)) is not None:
        to = Scalar.of(dtype) if dtype.kind != "c" else value.type
        return Number(frame.b.coerce(value.value, to), to in PYTHON_TYPES)
    if is_sequence(value) and len(types := getattr(numba_type, "types", ())) == len(value.items):
        return value.rebuild(
            [converted(frame, *pair) for pair in zip(value.items, types, strict=True)]
        )
    return value
