"""NumPy's functions that make, convert, select and move elements."""

from functools import partial
from importlib import import_module
from inspect import isclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from retrograd.interpreted import hooks, readback
from retrograd.interpreted.calls import call
from retrograd.interpreted.elementwise import SAME, apply, copy, op
from retrograd.interpreted.graph import Scalar, is_active, linear, plain, record
from retrograd.interpreted.memory import (
    asarray,
    assign,
    copied_records,
    holds_active,
    lift,
    mirrored,
    moved,
    operand,
)
from retrograd.interpreted.memory import values_of as values
from retrograd.interpreted.operators import UFUNCS, by_ufunc, overwrite
from retrograd.interpreted.records import is_records
from retrograd.interpreted.registry import method, replaces, rule
from retrograd.interpreted.runs import RULE_HINT, refusal, user_position
from retrograd.language.errors import CompileError
from retrograd.language.signatures import signature_of


def named(names: str, module: Any = np) -> list[Any]:
    """Those that this version has."""
    return [getattr(module, name) for name in names.split() if hasattr(module, name)]


def delivered(value: Any, out: Any) -> Any:
    if out is None or out is ...:
        return asarray(value) if out is ... else value
    overwrite(out := out[0] if type(out) is tuple else out, value)
    return lift(out)


def on_values(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """For a function whose result has no derivative, or a zero one."""
    out = keywords.pop("out") if holds_active(keywords.get("out")) else None
    found = function(*map(values, args), **{name: values(x) for name, x in keywords.items()})
    return delivered(found, out)


def underived(value: Any, operand: Any, what: str) -> Any:
    """A value that may be looked at, but is refused if the result depends on it."""

    def refuse(adjoint: Any) -> Any:
        raise error

    error = CompileError(f"{what} has no derivative", user_position(), hint=RULE_HINT)
    return linear(value, operand, refuse)


_FLAT = """shape ndim size any all argmax argmin argsort argpartition argwhere nonzero flatnonzero
    count_nonzero nanargmax nanargmin lexsort searchsorted digitize isclose allclose array_equal
    array_equiv isin iscomplexobj isrealobj iscomplex isreal isposinf isneginf result_type can_cast
    common_type min_scalar_type round around fix zeros_like ones_like empty_like may_share_memory
    shares_memory array2string array_str array_repr triu_indices_from tril_indices_from
    diag_indices_from format_float_positional format_float_scientific finfo int64 int32 intp bool"""
for _function in (*named(_FLAT), np.linalg.matrix_rank):
    rule(_function)(partial(on_values, _function))
for _name in "any all argmax argmin argsort argpartition nonzero searchsorted round".split():  # noqa: SIM905
    method(_name)(partial(on_values, getattr(np, _name)))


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
    squeeze expand_dims broadcast_to flip fliplr flipud rot90 tile repeat take take_along_axis
    diagonal delete resize split array_split hsplit vsplit dsplit"""
_MOVING_METHODS = "reshape ravel flatten transpose swapaxes squeeze repeat take diagonal compress"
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


def _each(function: Any, /, *arrays: Any) -> Any:
    found = tuple(moved(asarray(each), function) for each in arrays)
    return found if found[1:] else found[0]


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    rule(_function)(partial(_each, _function))


@rule(np.broadcast_arrays)
def _broadcast_arrays(*arrays: Any) -> Any:
    shape = np.broadcast_shapes(*(np.shape(values(each)) for each in arrays))
    found = map(asarray, arrays)
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in found)


rule(np.broadcast)(partial(on_values, lambda *arrays: _Shape(np.broadcast(*arrays))))


class _Shape:
    """`np.broadcast`, without the elements."""

    def __init__(self, like: Any) -> None:
        self.shape, self.size, self.ndim, self.nd = like.shape, like.size, like.ndim, like.nd


@rule(import_module("numpy._core._multiarray_umath")._array_converter)
class _Converter:
    """How NumPy's own Python code takes in arrays, so as to give its result their class."""

    def __init__(self, *given: Any) -> None:
        self._given = given
        self.scalar_input = tuple(np.isscalar(values(each)) for each in given)

    def __getitem__(self, k: int) -> Any:
        return asarray(self._given[k])

    def as_arrays(self, subok: bool = True, pyscalars: str = "convert_if_no_array") -> Any:
        return tuple(x if type(x) in (int, float) else asarray(x) for x in self._given)

    def result_type(self, extra_dtype: Any = None, ensure_inexact: bool = False) -> Any:
        others = [extra_dtype] * (extra_dtype is not None) + [0.0] * ensure_inexact
        return np.result_type(*map(values, self.as_arrays()), *others)

    def wrap(self, array: Any, to_scalar: Any = None) -> Any:
        return array[()] if to_scalar is not False and not np.ndim(values(array)) else array


@rule(np.ndenumerate)
def _ndenumerate(arr: Any) -> Any:
    return ((at, arr[at]) for at in np.ndindex(arr.shape)) if is_active(arr) else NotImplemented


@rule(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = asarray(a)
    return linear(np.roll(a.value, shift, axis), a, lambda g: np.roll(g, np.negative(shift), axis))


@rule(np.array)
def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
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
    return asarray(items, dtype) if is_varied else np.fromiter(items, dtype, count)


@method("astype")
@rule(*named("astype"))
def _astype(a: Any, dtype: Any, order: Any = "K", *, copy: bool = True) -> Any:
    if type(a) is Scalar:
        return _scalar_of(np.dtype(dtype).type, a)
    return _array(a, dtype, copy=copy or None, order=order)


def _scalar_of(cls: Any, value: Any) -> Any:
    if not issubclass(cls, np.inexact):
        return cls(values(value))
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
    assign(found := np.empty_like(values(a), dtype, order, shape=shape), ..., fill_value)
    return lift(found)


@rule(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    count = len(np.arange(values(start), values(stop), values(step)))
    return asarray(start + step * np.arange(count, dtype=float), dtype)


@rule(np.concatenate)
def _concatenate(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    arrays = [asarray(each).ravel() if axis is None else asarray(each) for each in arrays]
    value = np.concatenate(list(map(plain, arrays)), axis or 0, dtype=dtype)
    ends = np.cumsum([0] + [each.shape[axis or 0] for each in arrays]).tolist()
    before = (slice(None),) * ((axis or 0) % value.ndim)
    keys = [(*before, slice(*ends[k : k + 2])) for k, x in enumerate(arrays) if is_active(x)]
    live = list(filter(is_active, arrays))
    return delivered(record(value, live, lambda g: [g[key] for key in keys]), out)


@rule(np.stack)
def _stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Any:
    found = asarray(list(arrays), dtype)
    return delivered(_copy(np.moveaxis(found, 0, axis)) if axis else found, out)


@rule(np.block)
def _block(arrays: Any) -> Any:
    def depth(nest: Any) -> int:
        return 1 + depth(nest[0]) if type(nest) is list else 0

    def joined(nest: Any) -> Any:
        if type(nest) is not list:
            return _array(nest, copy=None, ndmin=rank)
        return _concatenate(list(map(joined, nest)), -depth(nest))

    rank = np.block(values(arrays)).ndim
    return joined(arrays)


@rule(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.where(values(condition))
    return asarray(op("select", np.asarray(values(condition), bool), *map(operand, choices)))[...]


@rule(np.clip)
@method("clip")
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = +operand(a) if low is None else call(np.maximum, a, low)
    return delivered(a if high is None else call(np.minimum, a, high), out)


@rule(np.copyto)
def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    if where is not True:
        where = np.broadcast_to(where, dst.shape)
        src = np.broadcast_to(asarray(src), dst.shape)[where]
    assign(dst, ... if where is True else where, src)


@method("fill")
def _fill(a: Any, value: Any) -> None:
    assign(a, ..., value)


@rule(np.put)
@method("put")
def _put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    a = a if a.ndim else a[None]
    at = np.unravel_index(np.arange(a.size).take(np.ravel(ind), mode=mode), a.shape)  # type: ignore[call-overload]
    assign(a, at, np.resize(asarray(v), np.size(ind)))


@rule(np.place)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    _put(arr, np.flatnonzero(mask), vals)


@rule(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> None:
    _put(a, at := np.flatnonzero(mask), np.resize(asarray(values), a.size)[at])


@rule(np.choose)
@method("choose")
def _choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    index, *arrays = _broadcast_arrays(a, *choices)
    index = np.arange(len(arrays)).take(index, mode=mode)
    return delivered(np.take_along_axis(asarray(arrays), index[None], 0)[0], out)


@rule(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a = asarray(a)
    return np.take_along_axis(a, np.argsort(a.value, axis, kind, stable=stable), axis)


@rule(np.partition)
def _partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    a = asarray(a)
    return np.take_along_axis(a, np.argpartition(a.value, kth, axis), axis)


method("sort")(lambda a, *args, **keywords: assign(a, ..., _sort(a, *args, **keywords)))
method("partition")(lambda a, *args, **keywords: assign(a, ..., _partition(a, *args, **keywords)))
method("setflags")(lambda a, write=None: a.value[...].setflags(write))  # only its errors matter


@rule(np.unique)
def _unique(ar: Any, return_index: bool = False, *, axis: Any = None, **options: Any) -> Any:
    _, first, *rest = np.unique(values(ar), True, axis=axis, **options)
    found = np.take(asarray(ar), first, axis)
    return (found, *[first] * return_index, *rest) if return_index or rest else found


@rule(np.bincount)
def _bincount(x: Any, weights: Any, minlength: int = 0) -> Any:
    x, weights = np.array(x), asarray(weights)
    return linear(np.bincount(x, weights.value, minlength), weights, lambda g: g[x])


@rule(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    counts, edges = on_values(np.histogram, a, bins, range, weights=weights)
    if holds_active(weights):
        a = np.ravel(values(a))
        at = np.minimum(np.searchsorted(edges, a, "right") - 1, len(counts) - 1)
        inside = (a >= edges[0]) & (a <= edges[-1])
        counts = _bincount(at[inside], np.ravel(asarray(weights))[inside], len(counts))
    if np.ndim(bins):
        edges = asarray(bins)
    elif holds_active(ends := range or (call(np.min, a), call(np.max, a))):
        edges = call(np.linspace, *ends, len(edges))
    return (counts / call(np.diff, edges) / counts.sum() if density else counts), edges


@rule(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp, fp = operand(x), asarray(xp), asarray(fp)
    if period is not None:
        order = np.argsort(values(xp := xp % period))
        xp, fp, x = xp[order], fp[order], x % period
        xp = _concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = _concatenate([fp[-1:], fp, fp[:1]])
    k = np.clip(np.searchsorted(plain(xp), plain(x), "right") - 1, 0, max(len(xp) - 2, 0))
    inside = fp[k]
    if len(xp) > 1:
        with np.errstate(all="ignore"):
            inside = (fp[k + 1] - fp[k]) / (xp[k + 1] - xp[k]) * (x - xp[k]) + fp[k]
    found = _where(x > xp[-1], fp[-1] if right is None else right, inside)
    return _where(x < xp[0], fp[0] if left is None else left, found)[()]


@rule(np.vectorize.__call__)
def _vectorized(self: Any, *args: Any, **keywords: Any) -> Any:
    if self.signature or self.excluded:
        return NotImplemented
    arrays = _broadcast_arrays(*args, *keywords.values())
    found = []
    for at in np.ndindex(arrays[0].shape):
        given = [each[at] for each in arrays]
        own = dict(zip(keywords, given[len(args) :], strict=True))
        found.append(call(self.pyfunc, *given[: len(args)], **own))
    several = bool(found) and type(found[0]) is tuple
    made = []
    for k, column in enumerate(zip(*found, strict=True) if several else [found]):
        dtype = self.otypes[k] if self.otypes else np.asarray(values(column[0])).dtype
        made.append(asarray(list(column), dtype).reshape(arrays[0].shape))
    return tuple(made) if several else made[0]


def _saving(function: Any, file: Any, /, *args: Any, **keywords: Any) -> Any:
    return readback.saving(function, (args, keywords), file, *args, **keywords)


for _function in named("save savez savez_compressed savetxt"):
    rule(_function)(partial(_saving, _function))
