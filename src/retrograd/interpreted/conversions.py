"""Makes one array, differentiated or plain, of whatever NumPy would take for an array.

asarray([[x, 1.0], y[:2]])   ->   an `Array`;   values_of(...)   ->   the same nest, of floats
"""

from collections.abc import Callable
from functools import reduce
from numbers import Number
from operator import is_not
from types import FunctionType
from typing import Any

import numpy as np

from retrograd.interpreted import graph, places
from retrograd.interpreted.adoption import (
    bare,
    is_adopted,
    is_subclassed,
    lift,
    plain_instance,
    roots,
)
from retrograd.interpreted.elementwise import NUMBERS, SAME, apply
from retrograd.interpreted.graph import ACTIVE, Array, Buffer, Scalar, constant, plain
from retrograd.interpreted.loads import (
    as_element,
    load,
)
from retrograd.interpreted.places import NDArray
from retrograd.interpreted.records import is_records
from retrograd.interpreted.runs import refusal

_SEQUENCES = frozenset({list, tuple})
_ELEMENTS = NUMBERS | ACTIVE | {np.ndarray}


callers: list[Callable[..., Any]] = []  # `calls` supplies the one that runs an `__array__`


def holds_active(value: Any) -> bool:
    """Whether a number, an array or a nest of lists of them is differentiated anywhere."""
    cls = type(value)
    if cls in _SEQUENCES:
        return not NUMBERS.issuperset(map(type, value)) and any(map(holds_active, value))
    if cls is np.ndarray:
        return holds_active(list(value.flat)) if value.dtype == object else is_adopted(value)
    return cls in ACTIVE or (issubclass(cls, np.ndarray | np.void) and is_adopted(value))


def holds_objects(value: Any) -> bool:
    """Whether it is an array of things other than numbers, such as rows of unequal length."""
    is_boxed = type(value) is np.ndarray and value.dtype == object
    return is_boxed and not all(isinstance(each, Number | np.bool_) for each in value.flat)


def values_of(value: Any) -> Any:
    """`plain`, throughout a nest of lists."""
    cls = type(value)
    if cls in _SEQUENCES:
        return cls([each.value_ if type(each) is Scalar else values_of(each) for each in value])
    if cls is np.ndarray and value.dtype == object:
        return values_of(value.tolist())
    if roots and (is_subclassed(value) or is_records(value)) and is_adopted(value):
        return plain_instance(value)
    return plain(lift(value))


def is_foreign(value: Any) -> bool:
    """Whether it is another library's array, which computes by methods written in Python."""
    cls = type(value)
    return cls not in ACTIVE and type(getattr(cls, "__array_ufunc__", None)) is FunctionType


def _converted(value: Any) -> Any:
    """The nest, with each object that has an `__array__` in Python replaced by what that gives."""
    cls = type(value)
    if cls in _SEQUENCES:
        if _ELEMENTS.issuperset(map(type, value)):
            return value
        items = list(map(_converted, value))
        return items if any(map(is_not, items, value)) else value
    if cls in _ELEMENTS or isinstance(value, str | bytes | dict | np.generic | np.ndarray):
        return value
    if type(own := getattr(cls, "__array__", None)) is FunctionType:
        return callers[0](own, value)
    is_sequence = own is None and hasattr(cls, "__len__") and hasattr(cls, "__getitem__")
    return _converted(list(value)) if is_sequence and cls is not range else value


def asarray(value: Any, dtype: Any = None) -> Any:
    """`np.asarray`, for anything that may hold differentiated values."""
    value = bare(value)
    if type(value) is Array:
        return value if dtype is None or value.value_.dtype == dtype else cast(value, dtype)
    if type(value) is not np.ndarray and (given := _converted(value)) is not value:
        return asarray(given, dtype)
    if not holds_active(value) or (dtype in (None, object) and holds_objects(value)):
        return np.asarray(value, dtype)
    if dtype is not None and np.dtype(dtype) == object:
        return _boxed(value)
    if is_records(value) and (dtype is None or dtype == value.dtype):
        return np.asarray(value)
    data = np.array(values_of(value), dtype, order="C")
    if data.dtype == object and dtype is None:  # the numbers are among other things
        return value if type(value) is np.ndarray else _boxed(value)
    if data.dtype.kind not in "fc":
        return truncated(data)
    found = Array(Buffer(data, None, False))
    _fill(found, value, 0, 0)
    return found


def _boxed(value: Any) -> NDArray:
    """An array of objects, in which each differentiated number is one."""
    boxes = np.empty(np.array(values_of(value), object).shape, object)
    for at in np.ndindex(boxes.shape):
        found: Any = reduce(lambda part, k: lift(part)[k], at, value)
        boxes[at] = load(found, ()) if type(found) is Array and not found.value_.ndim else found
    return boxes


def _fill(whole: Array, value: Any, start: int, depth: int) -> None:
    """Say where the differentiated parts of a nest lie in a new array, which has their values."""
    value, data = bare(value), whole.buffer_.data
    if type(value) is Scalar:
        whole.buffer_.cells[start] = whole.buffer_.dirty[start] = as_element(value, data.dtype)
    elif type(value) is Array:
        graph.put(whole, places.whole_window(data.shape[depth:])._replace(offset=start), value)
    elif type(value) in _SEQUENCES or (type(value) is np.ndarray and value.dtype == object):
        if depth == data.ndim:
            return _fill(whole, value[()], start, depth)
        step = data.strides[depth] // data.itemsize if len(value) > 1 else 0
        for k, item in enumerate(value):
            if type(item) not in NUMBERS:
                _fill(whole, item, start + k * step, depth + 1)


def operand(value: Any) -> Any:
    """A number or an array, from whatever NumPy would take for one."""
    cls = type(value)
    if cls in ACTIVE or cls in NUMBERS or isinstance(value, np.generic | int | float):
        return value
    if cls is not np.ndarray and isinstance(value, np.ndarray) and cls is not np.memmap:
        raise refusal(
            f"a differentiated value meets a {cls.__name__}, whose arithmetic is its own",
            "convert that with np.asarray first",
        )
    return asarray(value)


def cast(value: Any, dtype: Any) -> Any:
    """A copy with this dtype."""
    if np.dtype(dtype) == object:
        return _boxed(value)
    if np.dtype(dtype).kind not in "fc":
        return truncated(plain(value).astype(dtype))
    return apply(SAME, lambda each: each.astype(dtype), value)


def truncated(data: Any) -> Any:
    if data.dtype.kind not in "iub":
        message = f"a differentiated value is converted to the dtype {data.dtype}"
        raise refusal(message, "keep it in floats, and any other fields in arrays of their own")
    return data


def zeros(shape: Any, *like: Any) -> Array:
    """An array of zeros for a rule to store in, with a dtype that can hold values `like` these."""
    return constant(np.zeros(shape, np.result_type(0.0, *map(plain, like))))
