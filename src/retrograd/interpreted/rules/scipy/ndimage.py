"""The native routines beneath `scipy.ndimage`'s linear filters and its interpolation."""

import math
from contextlib import suppress
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.ndimage import _nd_image as native

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, values_of
from retrograd.interpreted.graph import linear, plain
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import agreeing
from retrograd.interpreted.rules.numpy.products import convolved
from retrograd.interpreted.stores import assign

_SHORTEST_SYMMETRIC = 64  # on a shorter axis, SciPy's spline filter only nearly reflects
_MODES = "nearest", "wrap", "reflect", "mirror", "constant", "grid-wrap", "grid-constant"


def _extended(at: Any, n: int, mode: str) -> Any:
    """The indices within an axis that stand for these."""
    if mode in ("wrap", "grid-wrap"):
        return at % n
    if mode not in ("reflect", "mirror") or n == 1:
        return np.clip(at, 0, n - 1)
    period = 2 * n - 2 * (mode == "mirror")
    return np.minimum(at % period, period - at % period - (mode == "reflect"))


def _padded(x: Any, axis: int, width: int, origin: int, mode: int, cval: Any) -> Any:
    n, start = x.shape[axis], -(width // 2 + origin)
    at = np.arange(start, start + n + width - 1)
    found = x[(*[slice(None)] * axis, _extended(at, n, _MODES[mode]))]
    if not _MODES[mode].endswith("constant"):
        return found
    inside = ((at >= 0) & (at < n)).reshape(-1, *[1] * (x.ndim - axis - 1))
    return call(np.where, inside, found, cval)


@rule(native.correlate1d)
def _correlate1d(
    x: Any, weights: Any, axis: int, output: Any, mode: int, cval: Any, origin: int
) -> None:
    padded = _padded(x, axis, len(weights), origin, mode, cval).swapaxes(axis, -1)
    n = x.shape[axis]
    total = sum(weight * padded[..., k : k + n] for k, weight in enumerate(weights))
    assign(output, ..., asarray(total).swapaxes(axis, -1))


@rule(native.uniform_filter1d)
def _uniform_filter1d(x: Any, size: int, *rest: Any) -> None:
    _correlate1d(x, np.full(size, 1 / size), *rest)


@rule(native.correlate)
def _correlate(x: Any, weights: Any, output: Any, mode: int, cval: Any, origins: Any) -> None:
    for axis, (width, origin) in enumerate(zip(weights.shape, origins, strict=True)):
        x = _padded(x, axis, width, origin, mode, cval)
    if np.all(np.isfinite(values_of(x))):
        return assign(output, ..., convolved(x, np.flip(weights), False, "direct"))
    windows = call(sliding_window_view, x, weights.shape)  # in which a zero weight masks a NaN
    is_seen = np.isfinite(values_of(windows)) | (abs(values_of(weights)) > np.finfo(float).eps)
    return assign(output, ..., call(np.tensordot, np.where(is_seen, windows, 0), weights, x.ndim))


def _neighbours(x: Any, footprint: Any, mode: int, cval: Any, origins: Any) -> Any:
    """The elements under the footprint at each place, on a new last axis."""
    for axis, (width, origin) in enumerate(zip(footprint.shape, origins, strict=True)):
        x = _padded(x, axis, width, origin, mode, cval)
    return call(sliding_window_view, x, footprint.shape)[..., footprint.astype(bool)]


def _ranked(neighbours: Any, rank: int) -> Any:
    at = np.argpartition(values_of(neighbours), rank, -1)[..., rank, None]
    return np.take_along_axis(neighbours, at, -1)[..., 0]


@rule(native.rank_filter)
def _rank_filter(
    x: Any, rank: int, footprint: Any, output: Any, mode: int, cval: Any, origins: Any
) -> None:
    assign(output, ..., _ranked(_neighbours(x, footprint, mode, cval, origins), rank))


with suppress(ImportError):
    from scipy.ndimage import _rank_filter_1d

    @rule(_rank_filter_1d.rank_filter)
    def _rank_filter1d(
        x: Any, rank: int, size: int, output: Any, mode: int, cval: Any, origin: int
    ) -> None:
        _rank_filter(x, rank, np.ones(size), output, mode, cval, np.ravel(origin))


@rule(native.min_or_max_filter)
def _min_or_max_filter(
    x: Any,
    footprint: Any,
    structure: Any,
    output: Any,
    mode: int,
    cval: Any,
    origins: Any,
    is_least: Any,
) -> None:
    found = _neighbours(x, footprint, mode, cval, origins)
    if structure is not None:
        found = found + (-1 if is_least else 1) * structure[footprint.astype(bool)]
    assign(output, ..., _ranked(found, 0 if is_least else -1))


@rule(native.min_or_max_filter1d)
def _min_or_max_filter1d(
    x: Any, size: int, axis: int, output: Any, mode: int, cval: Any, origin: int, is_least: Any
) -> None:
    found = call(sliding_window_view, _padded(x, axis, size, origin, mode, cval), size, axis)
    assign(output, ..., _ranked(found, 0 if is_least else -1))


@rule(native.generic_filter)
def _generic_filter(
    x: Any,
    function: Any,
    footprint: Any,
    output: Any,
    mode: int,
    cval: Any,
    origins: Any,
    args: Any,
    keywords: Any,
) -> None:
    found = asarray(_neighbours(x, footprint, mode, cval, origins), float)
    rows = found.reshape(-1, found.shape[-1])
    assign(
        output,
        ...,
        asarray([call(function, row, *args, **keywords) for row in rows]).reshape(x.shape),
    )


@rule(native.spline_filter1d)
def _spline_filter1d(x: Any, order: int, axis: int, output: Any, mode: int) -> None:
    found = _prefiltered(asarray(x, float).swapaxes(axis, -1), order, _MODES[mode])
    assign(output, ..., found.swapaxes(axis, -1))


def _prefiltered(x: Any, order: int, mode: str) -> Any:
    """The last axis's spline filter. Its matrix is symmetric, once mirrored ends count half."""
    run, n = partial(ndimage.spline_filter1d, order=order, mode=mode), x.shape[-1]
    if n < _SHORTEST_SYMMETRIC:
        return x @ run(np.eye(n))
    weights = np.ones(n)
    weights[[0, -1]] = 1 if mode in ("nearest", "reflect", "grid-wrap") else 0.5
    return linear(run(plain(x)), x, lambda g: weights * _prefiltered(g / weights, order, mode))


def _folded(x: Any, n: int, mode: str) -> Any:
    """The coordinate within an axis that stands for one beyond it."""
    if mode == "wrap" and n > 1:
        return call(np.where, (x < 0) | (x > n - 1), x % (n - 1), x)
    return x


def _weights(t: Any, order: int) -> list[Any]:
    """The values of the B-splines that meet at `t` in [0, 1], by de Boor's recurrence."""
    found: list[Any] = [1.0]
    for degree in range(1, order + 1):
        pairs = enumerate(zip([0.0, *found], [*found, 0.0], strict=True))
        found = [((t + degree - k) * a + (k + 1 - t) * b) / degree for k, (a, b) in pairs]
    return found


def _sampled(x: Any, coordinates: Any, order: int, mode: str, cval: Any) -> Any:
    axes, inside = [], np.True_
    for own, n in zip(coordinates, x.shape, strict=True):
        inside = inside & (own >= 0) & (own <= n - 1)
        own = _folded(own, n, mode) + (0 if order % 2 else 0.5)
        first = np.floor(values_of(own)).astype(int)
        taps = []
        for k, weight in enumerate(_weights(own - first, order)):
            at = first + k - order // 2
            edge = "mirror" if mode in ("constant", "wrap") else mode
            taps.append((_extended(at, n, edge), weight, (at >= 0) & (at < n)))
        axes.append(taps)
    total: Any = 0
    for corner in product(*axes):
        places, weights, are_inside = zip(*corner, strict=True)
        sample = x[places]
        if mode == "grid-constant":
            sample = call(np.where, reduce(np.logical_and, are_inside), sample, cval)
        total = total + math.prod(weights) * sample
    return call(np.where, inside, total, cval) if mode == "constant" else total


def _resample(routine: Any, given: tuple[Any, ...], position: int, coordinates: Any) -> None:
    output, order, mode, cval, padding = given[position : position + 5]
    plain = [*map(values_of, given)]
    plain[position] = np.empty(output.shape, output.dtype)
    routine(*plain)
    found = _sampled(given[0], [x + padding for x in coordinates], order, _MODES[mode], cval)
    assign(output, ..., agreeing(plain[position], found, "this interpolation"))


@rule(native.geometric_transform)
def _geometric_transform(*given: Any) -> Any:
    _, mapping, coordinates, matrix, offset, output = given[:6]
    if mapping is not None:
        return NotImplemented
    if coordinates is None:
        grid = np.indices(output.shape).reshape(output.ndim, -1)
        coordinates = (matrix @ grid + offset[:, None]).reshape(-1, *output.shape)
    return _resample(native.geometric_transform, given, 5, coordinates)


@rule(native.zoom_shift)
def _zoom_shift(*given: Any) -> None:
    (_, zoom, shift, output), half = given[:4], 0.5 * bool(given[8])
    coordinates = []
    for k, x in enumerate(np.indices(output.shape, float, sparse=True)):
        x = x if shift is None else x + shift[k]
        coordinates.append(x if zoom is None else (x + half) * zoom[k] - half)
    _resample(native.zoom_shift, given, 3, coordinates)


@rule(native.fourier_shift)
def _fourier_shift(x: Any, shifts: Any, n: int, axis: int, output: Any) -> None:
    phases = sum(shift * k for shift, k in zip(shifts, _frequencies(x, n, axis), strict=True))
    assign(output, ..., x * np.exp(-2j * np.pi * phases))


@rule(native.fourier_filter)
def _fourier_filter(x: Any, sizes: Any, n: int, axis: int, output: Any, kind: int) -> Any:
    if kind:  # it is not Gaussian
        return NotImplemented
    squares = sum((size * k) ** 2 for size, k in zip(sizes, _frequencies(x, n, axis), strict=True))
    return assign(output, ..., x * np.exp(-2 * np.pi**2 * squares))


def _frequencies(x: Any, n: int, axis: int) -> Any:
    """`n` is the length that `axis` had before a real transform, or else negative."""
    own = list(map(np.fft.fftfreq, x.shape))
    if n >= 0:
        own[axis] = np.arange(x.shape[axis]) / n
    return np.ix_(*own)
