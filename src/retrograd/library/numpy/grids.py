"""New arrays whose elements follow from their positions."""

import math
from typing import Any

import numpy as np

from retrograd.library.complex_forms import generic
from retrograd.library.primitives import flat, in_place_of_view, ramp, refuse
from retrograd.library.registry import Arrays, implements, internal, internal_on


@implements(np.arange, arrays=Arrays.FUSED)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        return np.arange(0, start, step, dtype=dtype)
    wide = np.result_type(np.int64, type(start), type(stop), type(step))
    if step == 0:
        raise ZeroDivisionError("division by zero")
    count = math.ceil((stop - start) / step) if wide.kind == "f" else len(range(start, stop, step))
    element = (wide if dtype is None else np.dtype(dtype)).type
    if wide.kind == "i" and np.issubdtype(element, np.integer):
        return ramp(count, element(start), element(np.int64(step)))
    return ramp(count, element(start), element(start + step) - element(start))


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
) -> Any:
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    if np.ndim(start) or np.ndim(stop):
        first, last = np.broadcast_arrays(np.multiply(start, 1.0), stop)
        shares = _spread(np.linspace(0, 1, num, endpoint), 0, first.ndim + 1).astype(
            np.result_type(first, last)
        )
        if dtype is not None or retstep:
            refuse("between arrays, linspace takes no `dtype` or `retstep`", "compute them apart")
        return np.where(shares == 1, last, first + shares * (last - first))
    first, gaps = np.add(start, stop * 0.0).dtype.type(start), num - 1 if endpoint else num
    step = (stop - first) / int(max(gaps, 1))
    points = ramp(num, first, step)
    if endpoint and num > 1:
        points[-1] = stop
    if dtype is not None:
        points = (np.floor(points) if np.issubdtype(dtype, np.integer) else points).astype(dtype)
    return (points, step if gaps > 0 else step * math.nan) if retstep else points


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    if np.ndim(base):  # which lies along the axes of the ends
        start = np.broadcast_arrays(start, base)[0]
    return np.power(base, np.linspace(start, stop, num, endpoint))


@implements(np.eye, arrays=Arrays.FUSED)
def eye(N: int, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    return (_positions(N)[:, None] + k == _positions(N if M is None else M)).astype(dtype)


@implements(np.identity, arrays=Arrays.FUSED)
def identity(n: int, dtype: Any = float) -> Any:
    return np.eye(n, dtype=dtype)


@implements(np.tri, arrays=Arrays.FUSED)
def tri(N: int, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    return (np.arange(N)[:, None] + k >= np.arange(N if M is None else M)).astype(dtype)


@internal_on(Arrays.FUSED)
def _positions(extent: int) -> Any:
    if extent < 0:
        raise ValueError("negative dimensions are not allowed")
    return np.arange(extent)


@internal_on(Arrays.FUSED)
def _lower_part(shape: Any, k: int) -> Any:
    return np.tri(shape[-2:][0], shape[-1], k, bool)


@implements(np.tril, arrays=Arrays.FUSED)
def tril(m: Any, k: int = 0) -> Any:
    return np.where(_lower_part(np.shape(m), k), m, False)


@implements(np.triu, arrays=Arrays.FUSED)
def triu(m: Any, k: int = 0) -> Any:
    return np.where(_lower_part(np.shape(m), k - 1), False, m)


@implements(np.diagonal, np.ndarray.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    corner = np.moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    places = np.arange(min(corner.shape[-2:]))
    return in_place_of_view(corner[..., places, places], a)


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    if np.ndim(v) == 2:
        return np.diagonal(v, k)
    if np.ndim(v) != 1:
        raise ValueError("Input must be 1- or 2-d.")
    v = np.asarray(v)
    result = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    for i in range(len(v)):
        result[i + max(-k, 0), i + max(k, 0)] = v[i]
    return result


@generic(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    return np.diag(flat(v), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    # NumPy reads each value only as it writes it, so an array that overlaps `a` must not be copied.
    values = val if isinstance(val, np.ndarray) and val.ndim else flat(val)
    if a.ndim < 2 or (a.ndim > 2 and min(a.shape) != max(a.shape)):
        raise ValueError("the array must be 2-d, or have more axes that are all of equal length")
    for i in range(min(a.shape) if values.size else 0):
        value = values[np.unravel_index(i % values.size, values.shape)]
        a[(i,) * a.ndim] = value.astype(a.dtype) if isinstance(val, np.ndarray) else value


@implements(np.outer, arrays=Arrays.FUSED)
def outer(a: Any, b: Any) -> Any:
    return flat(a)[:, None] * flat(b)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    left = (1,) * (np.ndim(b) - np.ndim(a)) + np.shape(a)
    right = (1,) * (np.ndim(a) - np.ndim(b)) + np.shape(b)
    blocks = flat(a).reshape([n for extent in left for n in (extent, 1)])
    entries = flat(b).reshape([n for extent in right for n in (1, extent)])
    product = (blocks * entries).reshape([m * n for m, n in zip(left, right, strict=True)])
    return product if product.ndim else product[()]


@implements(np.meshgrid)
def meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    if indexing == "xy" and len(xi) > 1:
        y, x, *others = np.meshgrid(xi[1], xi[0], *xi[2:], sparse=sparse, indexing="ij")
        return (x, y, *others)
    shape = [np.size(line) for line in xi]
    lines = [_spread(flat(line), axis, len(xi)) for axis, line in enumerate(xi)]
    return tuple(line.copy() if sparse else np.full(shape, line) for line in lines)


@internal
def _spread(line: Any, axis: int, rank: int) -> Any:
    return line[(None,) * axis + (slice(None),) + (None,) * (rank - 1 - axis)]


@implements(np.ix_)
def ix_(*args: Any) -> Any:
    return tuple(_spread(_index_line(line), axis, len(args)) for axis, line in enumerate(args))


@internal
def _index_line(line: Any) -> Any:
    if isinstance(line, range):
        return np.arange(line.start, line.stop, line.step)
    if np.ndim(line) != 1:
        raise ValueError("Cross index must be 1 dimensional")
    if not isinstance(line, np.ndarray) and len(line) == 0:
        return np.zeros(0, np.intp)
    array = np.asarray(line)
    return np.flatnonzero(array) if array.dtype == np.bool_ else array


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    """In powers of ten, as NumPy's is, so that whole decades are exact."""
    if not np.sign(start) * np.sign(stop) > 0:
        raise ValueError("the ends of a geometric sequence must have one sign, and not be zero")
    first, last = np.log10(np.float64(abs(start))), np.log10(np.float64(abs(stop)))
    points = np.sign(start) * np.logspace(first, last, num, endpoint)
    points[:1] = start
    if endpoint and num > 1:
        points[-1] = stop
    return points
