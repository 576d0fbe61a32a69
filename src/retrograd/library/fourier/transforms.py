"""Transforms of whole arrays over chosen axes, with NumPy's rules for lengths and norms."""

import math
from typing import Any

import numpy as np

from retrograd.language.errors import Unsupported
from retrograd.library.fourier.lines import of_complex, of_real
from retrograd.library.numpy.shapes import along, with_extent
from retrograd.library.primitives import axis_number, flat, in_shape, pair, refuse
from retrograd.library.registry import internal


@internal
def inexact(a: Any) -> Any:
    """An array of float32 or float64 parts."""
    a = np.asarray(a)
    return a if a.dtype.kind in ("f", "c") else a.astype(float)


@internal
def resized(a: Any, n: Any, axis: int) -> Any:
    """Cut, or padded with zeros, to `n` points on an axis."""
    extent = a.shape[axis_number(axis, a.ndim)]
    if (extent if n is None else n) < 1:
        raise ValueError(f"Invalid number of FFT data points ({extent if n is None else n}).")
    if n is None:
        return a
    result, common = np.zeros(with_extent(a.shape, axis, n), a.dtype), slice(min(n, extent))
    result[along(a, axis, common)] = a[along(a, axis, common)]
    return result


@internal
def chosen_axes(a: Any, s: Any, axes: Any) -> tuple[Any, Any]:
    """The axes of a transform over several, and the length asked for on each, or None."""
    s = s if s is None or np.ndim(s) else (s,)
    if axes is None:
        axes = tuple(range(-(a.ndim if s is None else len(s)), 0))
    axes = tuple(axes) if isinstance(axes, tuple | list | range) else (axes,)
    if s is not None and len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    if s is None:
        return axes, (None,) * len(axes)
    if sum([j % a.ndim == k % a.ndim for j in axes for k in axes]) > len(axes):
        raise Unsupported("an axis that is given a length cannot be transformed twice")
    return axes, tuple(a.shape[k] if s[j] == -1 else s[j] for j, k in enumerate(axes))


@internal
def scale_for(n: int, norm: Any, inverse: bool) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    if norm == "ortho":
        return 1 / math.sqrt(n)
    return 1 / n if (norm == "forward") != inverse else 1.0


@internal
def reversed_norm(norm: Any) -> Any:
    return "forward" if norm in (None, "backward") else "backward" if norm == "forward" else norm


@internal
def _around(shape: Any, axis: int, n: int) -> tuple[int, int, int]:
    axis = axis_number(axis, len(shape))
    return math.prod(shape[:axis]), n, math.prod(shape[axis + 1 :])


@internal
def _interleaved(z: Any) -> Any:
    data = np.empty((*z.shape, 2), z.real.dtype)
    data[..., 0], data[..., 1] = z.real, z.imag if np.iscomplexobj(z) else 0
    return flat(data)


@internal
def _separated(data: Any, shape: Any) -> Any:
    parts = in_shape(data, (*shape, 2))
    return pair(parts[..., 0].copy(), parts[..., 1].copy())


@internal
def _over_axes(data: Any, shape: Any, axes: Any, norm: Any, inverse: bool) -> Any:
    if not axes:
        return data
    scale = scale_for(math.prod([shape[axis] for axis in axes]), norm, inverse)
    sides = [_around(shape, axis, shape[axis]) for axis in axes[::-1]]
    return of_complex(data, sides, scale, inverse)


@internal
def _all_resized(a: Any, axes: Any, lengths: Any) -> Any:
    return _all_resized(resized(a, lengths[0], axes[0]), axes[1:], lengths[1:]) if axes else a


@internal
def complex_transform(a: Any, axes: Any, lengths: Any, norm: Any, inverse: bool) -> Any:
    a = _all_resized(inexact(a), axes, lengths)
    return _separated(_over_axes(_interleaved(a), a.shape, axes, norm, inverse), a.shape)


@internal
def real_transform(a: Any, axes: Any, lengths: Any, norm: Any) -> Any:
    if np.iscomplexobj(a):
        refuse("a real transform cannot take complex values", "use fft, or pass .real")
    a = _all_resized(inexact(a), axes, lengths)
    n = a.shape[axes[-1]]
    shape, data = with_extent(a.shape, axes[-1], n // 2 + 1), flat(a.copy())
    data = of_real(data, *_around(shape, axes[-1], n), scale_for(n, norm, False), False)
    return _separated(_over_axes(data, shape, axes[:-1], norm, False), shape)


@internal
def inverse_real_transform(a: Any, axes: Any, lengths: Any, norm: Any) -> Any:
    a, last = inexact(a), axes[-1]
    n = 2 * (a.shape[axis_number(last, a.ndim)] - 1) if lengths[-1] is None else lengths[-1]
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}).")
    a = _all_resized(a, axes, (*lengths[:-1], None if lengths[-1] is None else n // 2 + 1))
    data = _over_axes(_interleaved(a), a.shape, axes[:-1], norm, True)
    data = of_real(data, *_around(a.shape, last, n), scale_for(n, norm, True), True)
    return in_shape(data, with_extent(a.shape, last, n))
