"""`cross`, `vecdot` and `trace`."""

from typing import Any

import numpy as np

from retrograd.library.complex_forms import generic
from retrograd.library.linalg.tools import leading, minor, moved_last, stacked, tabulate
from retrograd.library.primitives import is_static
from retrograd.library.registry import implements, internal


@implements(np.cross)
def cross(a: Any, b: Any, *, axis: Any = None) -> Any:
    if axis is not None:
        found = np.cross(np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1))
        is_vector = np.ndim(found) == max(np.ndim(a), np.ndim(b))
        return np.moveaxis(found, -1, axis) if is_vector else found
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("At least one array has zero dimension")
    dtype = np.result_type(a.dtype, b.dtype)
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    if _is_planar(a, b):
        return stacked(_planar, (_vectors(a, b, 2), _vectors(b, a, 2)), (1, 1), ((),))[0]
    return stacked(_spatial, (_vectors(a, b, 3), _vectors(b, a, 3)), (1, 1), ((3,),))[0]


@implements(np.linalg.cross)
def spatial_cross(x1: Any, x2: Any, /) -> Any:
    a, b = np.asarray(x1), np.asarray(x2)
    return np.cross(_vectors(a, b, 3), _vectors(b, a, 3))


@internal
def _is_planar(a: Any, b: Any) -> Any:
    """The rank of the result depends on this, so it must be known when compiling."""
    m, n = a.shape[-1], b.shape[-1]
    return (is_static(m) and m == 2) or (is_static(n) and n == 2)


@internal
def _vectors(a: Any, other: Any, size: Any) -> Any:
    if a.shape[-1] != size:
        raise ValueError(
            f"incompatible dimensions for cross product: {a.shape} and {other.shape}"
            f" (both must be {size})"
        )
    return leading(a, -1, size)


@internal
def _planar(a: Any, b: Any) -> Any:
    return (minor(a[0], a[1], b[0], b[1]),)


@internal
def _spatial(a: Any, b: Any) -> Any:
    def component(k: Any) -> Any:
        i, j = (k + 1) % 3, (k + 2) % 3
        return minor(a[i], a[j], b[i], b[j])

    return (tabulate((3,), a.dtype, component),)


@generic(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    a, b = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vectors of {a.shape[-1]} and {b.shape[-1]} elements do not match")
    return np.sum((np.conj(a) if np.iscomplexobj(a) else a) * b, -1, np.result_type(a, b))


@implements(np.trace, np.ndarray.trace)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    a = np.asarray(a)
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    a = moved_last(a, (axis1, axis2))
    top, left = max(-offset, 0), max(offset, 0)
    count = max(min(a.shape[-2] - top, a.shape[-1] - left), 0)
    # A few guarded terms stay in registers, where an unknown number of them would not.
    length = a.shape[-1] if is_static(a.shape[-1]) else count

    def term(*index: Any) -> Any:
        k = index[-1]
        return a[(*index[:-1], top + k, left + k)] if k < count else a.dtype.type(0)

    return np.sum(tabulate((*a.shape[:-2], length), a.dtype, term), -1, dtype)


@implements(np.linalg.trace)
def trace_of_last_axes(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)
