"""NumPy's functions that make and convert arrays, and the special methods of ndarray."""

from functools import partial
from importlib import import_module
from inspect import isclass
from typing import Any

import numpy as np

from retrograd.interpreted import hooks
from retrograd.interpreted.adoption import lift, mirrored
from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, holds_active, values_of
from retrograd.interpreted.elementwise import SAME, apply, copy
from retrograd.interpreted.graph import Scalar, is_active
from retrograd.interpreted.operators import UFUNCS, by_ufunc
from retrograd.interpreted.records import is_records
from retrograd.interpreted.registry import method, replaces, rule
from retrograd.interpreted.rules.equations import with_value
from retrograd.interpreted.rules.results import named
from retrograd.interpreted.runs import refusal
from retrograd.interpreted.stores import assign, copied_records, new_records


@rule(import_module("numpy._core._multiarray_umath")._array_converter)
class _Converter:
    """How NumPy's own Python code takes in arrays, so as to give its result their class."""

    def __init__(self, *given: Any) -> None:
        self._given = given
        self.scalar_input = tuple(np.isscalar(values_of(each)) for each in given)

    def __getitem__(self, k: int) -> Any:
        return asarray(self._given[k])

    def as_arrays(self, subok: bool = True, pyscalars: str = "convert_if_no_array") -> Any:
        return tuple(x if type(x) in (int, float) else asarray(x) for x in self._given)

    def result_type(self, extra_dtype: Any = None, ensure_inexact: bool = False) -> Any:
        others = [extra_dtype] * (extra_dtype is not None) + [0.0] * ensure_inexact
        return np.result_type(*map(values_of, self.as_arrays()), *others)

    def wrap(self, array: Any, to_scalar: Any = None) -> Any:
        return array[()] if to_scalar is not False and not np.ndim(values_of(array)) else array


@rule(np.ndenumerate)
def _ndenumerate(arr: Any) -> Any:
    return ((at, arr[at]) for at in np.ndindex(arr.shape)) if is_active(arr) else NotImplemented


@rule(np.array)
def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
    if dtype is not None and np.dtype(dtype).names and dtype != getattr(object, "dtype", None):
        object = new_records(object, dtype)
    found = asarray(object, dtype)
    is_given = type(object) not in (list, tuple) and not isinstance(object, float)
    is_in_order = order not in ("C", "F") or found.flags[f"{order}_CONTIGUOUS"]
    if not is_in_order or (copy in (True, np._CopyMode.ALWAYS) and is_given):
        found = _copy(found, order)
    return found[(None,) * (ndmin - found.ndim)] if ndmin > found.ndim else found


@rule(np.asarray, np.asanyarray, np.asarray_chkfinite)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return _array(a, dtype, copy=copy, order=order)


rule(np.ascontiguousarray)(lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1))
rule(np.asfortranarray)(lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1))


@rule(np.copy)
def _copy(a: Any, order: Any = "K") -> Any:
    if is_records(a):
        return copied_records(a, lambda each: each.copy(order))
    if type(a) is np.ndarray and a.dtype == object:
        return a.copy(order)
    return copy(a if is_active(a) else asarray(a), order)


method("copy")(lambda a, order="C": _copy(a, order))


@replaces(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = (
        list(lift(iter))
        if count < 0
        else [x for _, x in zip(range(count), lift(iter), strict=False)]
    )
    is_varied = holds_active(items) and np.dtype(dtype) != object
    return _array(items, dtype) if is_varied else np.fromiter(items, dtype, count)


@method("astype")
@rule(*named("astype"))
def _astype(a: Any, dtype: Any, order: Any = "K", *, copy: bool = True) -> Any:
    if type(a) is Scalar:
        return _scalar_of(np.dtype(dtype).type, a)
    return _array(a, dtype, copy=copy or None, order=order)


def _scalar_of(cls: Any, value: Any) -> Any:
    if not issubclass(cls, np.inexact):
        return cls(values_of(value))
    return apply(SAME, cls, value) if type(value) is Scalar else asarray(value, cls)[()]


for _class in (np.float64, np.float32, np.complex128, np.complex64):
    rule(_class)(partial(_scalar_of, _class))


@rule(np.ndarray.view)
def _view(a: Any, dtype: Any = None, type: Any = None) -> Any:
    if isclass(dtype) and issubclass(dtype, np.ndarray):
        dtype, type = None, dtype
    if dtype is not None and dtype != a.dtype:
        raise refusal("a differentiated array is viewed as another type", "convert it with astype")
    if is_active(a) and type in (None, np.ndarray):
        return a[...]
    own = mirrored(asarray(a)) if is_active(a) else a
    return np.ndarray.view(own) if type is None else np.ndarray.view(own, type)


method("view")(_view)


@rule(np.ndarray.__new__)
def _new(cls: Any, shape: Any, dtype: Any = float, buffer: Any = None, order: Any = None) -> Any:
    numbers = asarray(buffer).ravel("K").reshape(shape, order=order or "C")
    return _view(numbers, dtype, cls)


rule(np.ndarray.__array__)(lambda a, dtype=None, *, copy=None: _asarray(a, dtype, copy=copy))
rule(np.ndarray.__copy__)(lambda a: call(np.copy, a, subok=True))
rule(np.ndarray.__deepcopy__)(lambda a, memo: call(np.copy, a, subok=True))
replaces(np.ndarray.__getitem__)(hooks.array_item)
replaces(np.ndarray.__setitem__)(hooks.set_array_item)
for _name in UFUNCS:
    rule(getattr(np.ndarray, f"__{_name}__"))(partial(by_ufunc, _name))
    rule(getattr(np.ndarray, f"__r{_name}__"))(lambda a, b, name=_name: by_ufunc(name, b, a))
    rule(getattr(np.ndarray, f"__i{_name}__"))(lambda a, b, name=_name: by_ufunc(name, a, b, out=a))


@rule(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    return _copy(np.broadcast_to(asarray(fill_value, dtype), shape), order)


@rule(np.full_like)
def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    assign(found := np.empty_like(values_of(a), dtype, order, shape=shape), ..., fill_value)
    return lift(found)


@rule(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    value = np.arange(values_of(start), values_of(stop), values_of(step), dtype=dtype)
    return with_value(value, asarray(start + step * np.arange(len(value), dtype=float), dtype))


@rule(np.vectorize.__call__)
def _vectorized(self: Any, *args: Any, **keywords: Any) -> Any:
    if self.signature or self.excluded:
        return NotImplemented
    arrays = call(np.broadcast_arrays, *args, *keywords.values())
    found = []
    for at in np.ndindex(arrays[0].shape):
        given = [each[at] for each in arrays]
        own = dict(zip(keywords, given[len(args) :], strict=True))
        found.append(call(self.pyfunc, *given[: len(args)], **own))
    several = bool(found) and type(found[0]) is tuple
    made = []
    for k, column in enumerate(zip(*found, strict=True) if several else [found]):
        dtype = self.otypes[k] if self.otypes else np.asarray(values_of(column[0])).dtype
        made.append(asarray(list(column), dtype).reshape(arrays[0].shape))
    return tuple(made) if several else made[0]
