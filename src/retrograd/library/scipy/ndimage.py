"""The linear filters of `scipy.ndimage`, and its linear interpolation."""

import math
from typing import Any

import numpy as np
from scipy import ndimage

from retrograd.library.numpy.shapes import with_extent
from retrograd.library.primitives import flat, refuse
from retrograd.library.registry import implements, internal

# By NumPy's names for them.
_MODES = (
    ("reflect", "symmetric"),
    ("mirror", "reflect"),
    ("nearest", "edge"),
    ("wrap", "wrap"),
    ("constant", "constant"),
)


@internal
def _padding(mode: str) -> Any:
    for own, numpys in _MODES:
        if mode == own:
            return numpys
    return refuse("this mode is not supported", "use reflect, mirror, nearest, wrap or constant")


@internal
def _floats(input: Any) -> Any:
    a = np.asarray(input)
    if a.dtype.kind != "f":
        refuse("smoothing would round this array to its own dtype", "convert it to floats first")
    return a


@internal
def _filtered(input: Any, weights: Any, mode: str, cval: Any, flipped: bool, masks: bool) -> Any:
    """If it `masks`, a zero weight hides a NaN."""
    a, weights = np.asarray(input), np.asarray(np.flip(weights) if flipped else weights, float)
    if a.ndim != weights.ndim or weights.size == 0:
        raise RuntimeError("filter weights array has incorrect shape.")
    widths = [(n // 2, (n - 1) // 2)[:: -1 if flipped else 1] for n in weights.shape]
    padded = np.pad(np.asarray(a, float), widths, _padding(mode), constant_values=cval)
    total = np.zeros(a.shape)
    for corner in np.ndindex(weights.shape):
        part = padded[tuple(slice(k, k + n) for k, n in zip(corner, a.shape, strict=True))]
        if not masks or weights[corner] != 0 or np.all(np.isfinite(part)):
            total += weights[corner] * part
    return np.asarray(total, a.dtype)


def _family(several: Any, one: Any, flipped: bool) -> None:
    @implements(several)
    def of_several(input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
        return _filtered(input, weights, mode, cval, flipped, True)

    @implements(one)
    def of_one(
        input: Any, weights: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0
    ) -> Any:
        line = flat(weights).reshape(with_extent((1,) * np.ndim(input), axis, len(weights)))
        return _filtered(input, line, mode, cval, flipped, False)


_family(ndimage.correlate, ndimage.correlate1d, False)
_family(ndimage.convolve, ndimage.convolve1d, True)


@implements(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
) -> Any:
    radius = int(truncate * float(sigma) + 0.5)
    if order < 0:
        raise ValueError("order must be non-negative")
    places = np.arange(-radius, radius + 1) / float(sigma)
    earlier, weights = np.zeros_like(places), np.exp(-0.5 * places**2)
    weights /= weights.sum()
    for n in range(order):  # Hermite's polynomials, times the bell
        earlier, weights = weights, (places * weights - n * earlier / sigma) / sigma
    return ndimage.correlate1d(_floats(input), weights, axis, mode=mode, cval=cval)


@implements(ndimage.gaussian_filter)
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
) -> Any:
    a = _floats(input).copy()
    widths, orders = np.full(a.ndim, sigma, float), np.full(a.ndim, order)
    for axis in tuple(range(a.ndim)):
        if widths[axis] > 1e-15:
            a = ndimage.gaussian_filter1d(
                a, widths[axis], axis, orders[axis], mode=mode, cval=cval, truncate=truncate
            )
    return a


@implements(ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Any, size: int, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0
) -> Any:
    return ndimage.correlate1d(_floats(input), np.full(size, 1 / size), axis, mode=mode, cval=cval)


@implements(ndimage.uniform_filter)
def uniform_filter(input: Any, size: Any = 3, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    a = _floats(input)
    sizes = np.full(a.ndim, size)
    for axis in tuple(range(a.ndim)):
        a = ndimage.uniform_filter1d(a, max(sizes[axis], 1), axis, mode=mode, cval=cval)
    return a


@implements(ndimage.laplace)
def laplace(input: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    axes = tuple(range(np.ndim(input)))
    return sum([ndimage.correlate1d(input, (1, -2, 1), k, mode=mode, cval=cval) for k in axes])


def _edge_filter(target: Any, centre: int) -> None:
    @implements(target)
    def slope(input: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
        a = ndimage.correlate1d(input, (-1, 0, 1), axis, mode=mode, cval=cval)
        for other in tuple(range(a.ndim)):
            if other != axis % a.ndim:
                a = ndimage.correlate1d(a, (1, centre, 1), other, mode=mode, cval=cval)
        return a


_edge_filter(ndimage.prewitt, 1)
_edge_filter(ndimage.sobel, 2)


@implements(ndimage.center_of_mass)
def center_of_mass(input: Any) -> Any:
    a = np.asarray(input)
    return tuple(np.sum(a * at) / np.sum(a) for at in np.ogrid[tuple(map(slice, a.shape))])


@implements(ndimage.map_coordinates)
def map_coordinates(
    input: Any, coordinates: Any, *, order: int = 3, mode: str = "constant", cval: Any = 0.0
) -> Any:
    if order != 1 or mode not in ("constant", "nearest"):
        refuse(
            "only linear interpolation is supported", 'pass order=1, and "constant" or "nearest"'
        )
    a, given = _floats(input), np.asarray(coordinates, float)
    if len(given) != a.ndim or a.size == 0:
        raise RuntimeError("invalid shape for coordinate array")
    points = flat(given).reshape(a.ndim, math.prod(given.shape[1:]))
    result = np.empty(points.shape[1], a.dtype)
    for k in range(len(result)):
        point = tuple(points[axis, k] for axis in range(a.ndim))
        inside = all(0 <= point[axis] <= a.shape[axis] - 1 for axis in tuple(range(a.ndim)))
        result[k] = _blended(a, point) if inside or mode == "nearest" else cval
    return result.reshape(given.shape[1:])


@internal
def _blended(a: Any, point: Any) -> Any:
    if not point:
        return a
    x = min(max(point[0], 0), len(a) - 1)
    below = max(min(int(x), len(a) - 2), 0)
    low, high = _blended(a[below], point[1:]), _blended(a[min(below + 1, len(a) - 1)], point[1:])
    return low + (x - below) * (high - low)
