"""NumPy's functions that only move, repeat and join elements."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, holds_active, values_of
from retrograd.interpreted.elementwise import copy
from retrograd.interpreted.graph import is_active, linear, plain, record
from retrograd.interpreted.loads import counting, load, moved
from retrograd.interpreted.records import is_records
from retrograd.interpreted.registry import method, rule
from retrograd.interpreted.rules.results import delivered, laid_out, named
from retrograd.interpreted.stores import copied_records
from retrograd.language.signatures import signature_of


def _moving(function: Any, /, *args: Any, **keywords: Any) -> Any:
    out = keywords.pop("out", None)
    if not args:
        args = (keywords.pop(next(iter(signature_of(function).parameters))),)
    if any(map(holds_active, (*args[1:], *keywords.values()))):
        return NotImplemented
    move = copied_records if is_records(args[0]) else moved
    if move is copied_records and np.may_share_memory(view := function(*args, **keywords), args[0]):
        return view
    return delivered(move(asarray(args[0]), lambda x: function(x, *args[1:], **keywords)), out)


_MOVING = """reshape ravel transpose permute_dims matrix_transpose swapaxes moveaxis rollaxis
    squeeze expand_dims broadcast_to flip fliplr flipud rot90 tile repeat take_along_axis
    diagonal delete resize split array_split hsplit vsplit dsplit"""
_MOVING_METHODS = "reshape ravel flatten transpose swapaxes squeeze repeat diagonal"
for _function in (
    *named(_MOVING),
    as_strided,
    sliding_window_view,
    np.fft.fftshift,
    np.fft.ifftshift,
):
    rule(_function)(partial(_moving, _function))
for _name in _MOVING_METHODS.split():
    method(_name)(partial(_moving, getattr(np.ndarray, _name)))


method("compress")(
    lambda a, condition, *args, **keywords: _moving(
        np.ndarray.compress, a, values_of(condition), *args, **keywords
    )
)
method("__array_wrap__")(lambda _, array: array)


@rule(np.take)
@method("take")
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    """`np.take` as an index, whose cost does not depend on the array's size."""
    if not is_active(a) or not np.ndim(a.value_) or not np.size(indices):
        return _moving(np.take, a, indices, axis, out=out, mode=mode)
    at = np.asarray(counting(np.size(a.value_, axis)).take(indices, mode=mode))
    key = np.unravel_index(at, a.shape) if axis is None else (*[slice(None)] * (axis % a.ndim), at)
    return delivered(load(a, key), out)


def _each(function: Any, /, *arrays: Any) -> Any:
    found = tuple(moved(asarray(each), function) for each in arrays)
    return found if found[1:] else found[0]


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    rule(_function)(partial(_each, _function))


@rule(np.broadcast_arrays)
def _broadcast_arrays(*arrays: Any) -> Any:
    shape = np.broadcast_shapes(*(np.shape(values_of(each)) for each in arrays))
    found = map(asarray, arrays)
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in found)


@rule(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a, back = asarray(a), -np.asarray(shift).astype(np.intp)
    return linear(np.roll(plain(a), shift, axis), a, lambda g: np.roll(g, back, axis))


@rule(np.concatenate)
def _concatenate(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    arrays = [asarray(each).ravel() if axis is None else asarray(each) for each in arrays]
    value = np.concatenate(list(map(plain, arrays)), axis or 0, dtype=dtype, casting="unsafe")
    if value.dtype.kind in "biu":
        return delivered(value, out)
    ends = np.cumsum([0] + [each.shape[axis or 0] for each in arrays]).tolist()
    before = (slice(None),) * ((axis or 0) % value.ndim)
    keys = [(*before, slice(*ends[k : k + 2])) for k, x in enumerate(arrays) if is_active(x)]
    live = list(filter(is_active, arrays))
    return delivered(record(value, live, lambda g: [g[key] for key in keys]), out)


@rule(np.stack)
def _stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Any:
    found = asarray(arrays := list(arrays), dtype)
    if found.ndim > 2 and not all(np.asarray(values_of(x)).flags.c_contiguous for x in arrays):
        like = np.stack(values_of(arrays), axis)
        return delivered(laid_out(np.moveaxis(found, 0, axis), like), out)
    return delivered(laid_out(np.moveaxis(found, 0, axis)) if axis else found, out)


@rule(np.block)
def _block(arrays: Any) -> Any:
    def depth(nest: Any) -> int:
        return 1 + depth(nest[0]) if type(nest) is list else 0

    def joined(nest: Any) -> Any:
        if type(nest) is not list:
            return call(np.array, nest, copy=None, ndmin=rank)
        return _concatenate(list(map(joined, nest)), -depth(nest))

    rank = np.block(values_of(arrays)).ndim
    return joined(arrays) if type(arrays) is list else copy(asarray(arrays), "K")
