"""Functions of whole complex arrays, and the parts of real ones."""

import math
from typing import Any

import numpy as np

from retrograd.library.complex_forms import Treatment, complex_form, generic, takes_complex
from retrograd.library.complexes.elementary import squared_magnitude
from retrograd.library.linalg.tools import floating, leading, moved_last
from retrograd.library.numpy.scans import fold
from retrograd.library.numpy.statistics import root_of_squares
from retrograd.library.primitives import constant, flat, in_place_of_view, known, pair, refuse
from retrograd.library.registry import Arrays, implements, internal


def _named(owner: object, names: str) -> list[object]:
    return [getattr(owner, name) for name in names.split()]


takes_complex(
    Treatment.LINEAR,
    *_named(np, "transpose swapaxes moveaxis flip fliplr flipud expand_dims squeeze reshape ravel"),
    *_named(
        np, "copy ascontiguousarray broadcast_to roll tile repeat take diag diagonal tril triu"
    ),
    *_named(np, "sum mean cumsum trace round around nan_to_num zeros_like empty_like"),
    *_named(np.ndarray, "T reshape transpose copy flatten"),
    *(np.linalg.trace, constant, flat, leading, moved_last),
)
takes_complex(
    Treatment.MULTILINEAR,
    *_named(np, "matmul dot inner einsum tensordot convolve cross"),
    np.linalg.matmul,
)
takes_complex(
    Treatment.GENERIC,
    *_named(np, "concatenate stack hstack vstack column_stack append pad atleast_1d atleast_2d"),
    *_named(np, "outer kron polyval trapezoid diff gradient cumprod meshgrid fill_diagonal"),
    *_named(np, "allclose array_equal average count_nonzero cov ediff1d dtype finfo issubdtype"),
    *_named(np, "nansum nanmean"),
    *_named(np.ufunc, "accumulate reduce outer at"),
)


# What syntax does


@internal
def get_item(z: Any, key: Any) -> Any:
    return pair(z.real[key], z.imag[key])


@internal
def set_item(z: Any, key: Any, value: Any) -> None:
    z.real[key], z.imag[key] = np.real(value), np.imag(value) if np.iscomplexobj(value) else 0


@internal
def add_to(z: Any, term: Any) -> None:
    """Part by part, so that it is an accumulation."""
    z.real[...] += np.real(term)
    z.imag[...] += np.imag(term) if np.iscomplexobj(term) else 0


@internal
def subtract_from(z: Any, term: Any) -> None:
    z.real[...] -= np.real(term)
    if np.iscomplexobj(term):
        z.imag[...] -= np.imag(term)


@complex_form(in_place_of_view)
def _in_place_of_view(copy: Any, source: Any) -> Any:
    return pair(in_place_of_view(copy.real, source.real), in_place_of_view(copy.imag, source.imag))


@complex_form(floating)
def _floating(*arrays: Any) -> Any:
    """All complex, and of one width."""
    parts = floating(*[part(np.asarray(each)) for each in arrays for part in (np.real, np.imag)])
    return tuple(pair(*parts[2 * k : 2 * k + 2]) for k in range(len(arrays)))


# The parts of real values


@implements(np.real, np.ndarray.real, np.generic.real, float.real, int.real, arrays=Arrays.FUSED)
def real(val: Any) -> Any:
    return np.asarray(val) if isinstance(val, list | tuple) else val


@implements(np.imag, np.ndarray.imag, np.generic.imag, float.imag, int.imag)
def imag(val: Any) -> Any:
    return np.zeros_like(val) if isinstance(val, np.ndarray | list | tuple) else type(val)(0)


@implements(np.ndarray.conj, np.ndarray.conjugate, np.generic.conj, np.generic.conjugate)
@implements(float.conjugate, int.conjugate)
def conjugate(a: Any) -> Any:
    return a


@complex_form(np.ndarray.view)
@implements(np.ndarray.view)
def view(a: Any, dtype: Any = None) -> Any:
    """Complex numbers as pairs of floats on the last axis, or the reverse."""
    if dtype is None or np.dtype(dtype) == a.dtype:
        return a[...]
    if a.ndim == 0 or not known(_are_pair_and_part, a.dtype, np.dtype(dtype)):
        refuse("a view can change the dtype only between complex and float", "use astype")
    if not np.iscomplexobj(a):
        if a.shape[-1] % 2:
            raise ValueError("the last axis must hold a whole number of complex values")
        return pair(a[..., ::2], a[..., 1::2])
    floats = np.stack((a.real, a.imag), -1).reshape((*a.shape[:-1], 2 * a.shape[-1])).copy()
    in_place_of_view(floats, a.imag)
    return in_place_of_view(floats, a.real)


def _are_pair_and_part(*dtypes: Any) -> bool:
    return {each.char for each in dtypes} in ({"f", "F"}, {"d", "D"})


@generic(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    return np.arctan2(np.imag(z), np.real(z)) * (180 / math.pi if deg else 1)


@generic(np.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Any:
    a = np.asarray(a)
    if not np.iscomplexobj(a):
        return a
    return (
        a.real if np.all(np.abs(a.imag) < (np.finfo(a.dtype).eps * tol if tol > 1 else tol)) else a
    )


@generic(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return np.not_equal(np.imag(x), 0)


@generic(np.isreal)
def isreal(x: Any) -> Any:
    return np.equal(np.imag(x), 0)


@generic(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return not np.iscomplexobj(x)


# New arrays


@internal
def from_list(items: Any) -> Any:
    first = np.asarray(items[0])
    result = np.empty((len(items), *first.shape), first.dtype)
    for k, item in enumerate(items):
        if np.shape(item) != first.shape:
            raise ValueError("setting an array element with a sequence: the rows differ in shape")
        result[k] = item
    return result


@complex_form(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    result = np.empty(shape, np.asarray(fill_value).dtype if dtype is None else dtype)
    result[...] = fill_value
    return result


@complex_form(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    dtype = np.asarray(a).dtype if dtype is None else dtype
    return np.full(np.shape(a) if shape is None else shape, fill_value, dtype)


@complex_form(np.ones_like)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return np.full_like(a, 1, dtype, shape=shape)


@complex_form(np.ndarray.fill)
def fill(a: Any, value: Any) -> None:
    a[...] = value


@complex_form(np.ndarray.item)
def item(a: Any) -> Any:
    return complex(a.real.item(), a.imag.item())


@complex_form(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if np.iscomplexobj(condition):
        return np.where(condition != 0, *choices)
    x, y = choices
    return pair(
        np.where(condition, np.real(x), np.real(y)), np.where(condition, np.imag(x), np.imag(y))
    )


@complex_form(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None) -> Any:
    points = pair(
        np.linspace(np.real(start), np.real(stop), num, endpoint),
        np.linspace(np.imag(start), np.imag(stop), num, endpoint),
    )
    return points if dtype is None else points.astype(dtype)


@complex_form(np.sinc)
def sinc(x: Any) -> Any:
    angle = math.pi * np.asarray(x)
    squared, is_small = angle * angle, np.abs(angle) < 0.1  # where the quotient's slopes cancel
    series = 1 - squared / 6 * (1 - squared / 20 * (1 - squared / 42 * (1 - squared / 72)))
    return np.where(is_small, series, np.sin(angle) / np.where(is_small, 1, angle))[()]


@complex_form(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = np.cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = np.sqrt(np.diag(covariance.real))
    return covariance / spread[:, None] / spread


@complex_form(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    def of_part(part: Any) -> Any:
        ends = [None if each is None else part(each) for each in (left, right)]
        return np.interp(x, xp, part(fp), ends[0], ends[1], period)

    return pair(of_part(np.real), of_part(np.imag))


# Order, which is by the real part and then by the imaginary part


@generic(np.sort_complex)
def sort_complex(a: Any) -> Any:
    return np.sort(a).astype(np.result_type(np.asarray(a), complex if np.isrealobj(a) else 0j))


@complex_form(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = (flat(a), 0) if axis is None else (np.asarray(a), axis)
    return np.lexsort((a.imag, a.real, 2 * np.isnan(a.real) + np.isnan(a.imag)), axis)


@complex_form(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return np.take_along_axis(np.asarray(a), np.argsort(a, axis), axis)


def _extreme(extreme: Any, place: Any, worst: float, *aliases: Any) -> None:
    @complex_form(place)
    def place_of(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        a = np.asarray(a)
        ties = np.where(a.real == extreme(a.real, axis, keepdims=True), a.imag, worst)
        return place(np.where(np.isnan(a), math.nan, ties), axis, keepdims=keepdims)

    @complex_form(extreme, *aliases)
    def value(a: Any, axis: Any = None) -> Any:
        if axis is None:
            return flat(a)[place(a)]
        found = np.take_along_axis(np.asarray(a), place(a, axis, keepdims=True), axis)
        return np.take(found, 0, axis)


_extreme(np.max, np.argmax, -math.inf, np.amax)
_extreme(np.min, np.argmin, math.inf, np.amin)


# Products and reductions


@complex_form(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    left, right = flat(a), flat(b)
    if len(left) != len(right):
        raise ValueError(f"shapes {left.shape} and {right.shape} not aligned")
    return np.sum(np.conj(left) * right)


@complex_form(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    return pair(
        np.correlate(a.real, v.real, mode) + np.correlate(a.imag, v.imag, mode),
        np.correlate(a.imag, v.real, mode) - np.correlate(a.real, v.imag, mode),
    )


@complex_form(np.prod)
def prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return fold(np.multiply, np.asarray(a, dtype), axis, keepdims)


@complex_form(np.var)
def var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    real = np.var(np.real(a), axis, ddof=ddof, keepdims=keepdims)
    return real + np.var(np.imag(a), axis, ddof=ddof, keepdims=keepdims)


@complex_form(np.std)
def std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return root_of_squares(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@complex_form(np.any)
def any_true(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.any(np.not_equal(a, 0), axis, keepdims=keepdims)


@complex_form(np.all)
def all_true(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.all(np.not_equal(a, 0), axis, keepdims=keepdims)


@complex_form(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    near = np.isfinite(b) & (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b))
    return near | np.equal(a, b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))


@complex_form(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.asarray(x)
    count = x.ndim if axis is None else np.size(axis)
    if ord is None or ord == ("fro" if count == 2 else 2):
        return root_of_squares(np.sum(squared_magnitude(x), axis, keepdims=keepdims))
    if count == 2 and ord in ("nuc", 2, -2):
        axes = (0, 1) if axis is None else axis
        sizes = np.linalg.svdvals(moved_last(x, axes))
        result = sizes.sum(-1) if ord == "nuc" else sizes.max(-1) if ord == 2 else sizes.min(-1)
        return np.expand_dims(result, axes) if keepdims else result
    return np.linalg.norm(np.abs(x), ord, axis, keepdims)
