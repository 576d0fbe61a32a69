"""`scipy.signal`: convolutions over any number of axes, and recursive filters."""

import math
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal as sg

from retrograd.library.complex_forms import generic
from retrograd.library.fourier.transforms import chosen_axes, inexact
from retrograd.library.numpy.shapes import with_extent
from retrograd.library.primitives import axis_number, flat
from retrograd.library.registry import internal

_TERMS_WORTH_A_TRANSFORM = 200  # for each element of the result


@internal
def _operands(in1: Any, in2: Any) -> Any:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim or a.size == 0 or b.size == 0:
        raise ValueError("in1 and in2 should have the same dimensionality, and not be empty")
    return a, b


@internal
def _full_shape(a: Any, b: Any) -> Any:
    return tuple(m + n - 1 for m, n in zip(a.shape, b.shape, strict=True))


@internal
def _window(corner: Any, shape: Any) -> Any:
    return tuple(slice(k, k + n) for k, n in zip(corner, shape, strict=True))


@internal
def _cropped(full: Any, first: Any, second: Any, mode: str) -> Any:
    """The middle of a full convolution of arrays of these shapes."""
    if mode not in ("full", "same", "valid"):
        raise ValueError("acceptable mode flags are 'valid', 'same', or 'full'")
    if mode == "full":
        return full
    gaps = tuple(m - n for m, n in zip(first, second, strict=True))
    if mode == "valid" and min(gaps) < 0 < max(gaps):
        raise ValueError("For 'valid' mode, one must be at least as large as the other everywhere")
    shape = first if mode == "same" else tuple(abs(gap) + 1 for gap in gaps)
    corner = tuple((m - n) // 2 for m, n in zip(full.shape, shape, strict=True))
    return full[_window(corner, shape)].copy()


@internal
def _directly(a: Any, b: Any) -> Any:
    dtype = np.result_type(a, b)
    x, y, full = a.astype(dtype), b.astype(dtype), np.zeros(_full_shape(a, b), dtype)
    long, short = (x, y) if a.size >= b.size else (y, x)
    for corner in np.ndindex(short.shape):
        full[_window(corner, long.shape)] += short[corner] * long
    return full


@internal
def _by_transforms(a: Any, b: Any, axes: Any) -> Any:
    """The other axes broadcast."""
    lengths = tuple(_full_shape(a, b)[axis] for axis in axes)
    is_real = not (np.iscomplexobj(a) or np.iscomplexobj(b))
    there, back = (np.fft.rfftn, np.fft.irfftn) if is_real else (np.fft.fftn, np.fft.ifftn)
    padded = tuple(scipy.fft.next_fast_len(n, is_real) for n in lengths)
    full = back(there(a, padded, axes) * there(b, padded, axes), padded, axes)
    kept = (n if axis in axes else None for axis, n in enumerate(_full_shape(a, b)))
    return full[tuple(map(slice, kept))].copy()


@generic(sg.fftconvolve, sg.oaconvolve)
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    a, b = _operands(inexact(in1), inexact(in2))
    axes = tuple(axis_number(axis, a.ndim) for axis in chosen_axes(a, None, axes)[0])
    full = _by_transforms(a, b, axes)
    if mode == "same":
        return _cropped(full, a.shape, b.shape, mode)
    # An axis on which either has one element is broadcast, and so is kept whole.
    pairs = tuple(zip(a.shape, b.shape, strict=True))
    slides = tuple(axis in axes and min(pair) > 1 for axis, pair in enumerate(pairs))
    first = tuple(n if slides[axis] else full.shape[axis] for axis, n in enumerate(a.shape))
    second = tuple(n if slides[axis] else 1 for axis, n in enumerate(b.shape))
    return _cropped(full, first, second, mode)


@generic(sg.convolve)
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    a, b = _operands(in1, in2)
    if method not in ("auto", "direct", "fft"):
        raise ValueError("Acceptable method flags are 'auto', 'direct', or 'fft'.")
    may_transform = np.result_type(a, b).kind in ("f", "c") and method != "direct"
    if may_transform and (method == "fft" or min(a.size, b.size) > _TERMS_WORTH_A_TRANSFORM):
        return _cropped(sg.fftconvolve(a, b), a.shape, b.shape, mode).astype(np.result_type(a, b))
    return _cropped(_directly(a, b), a.shape, b.shape, mode)


@generic(sg.correlate)
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return sg.convolve(in1, np.conj(np.flip(in2)), mode, method)


@internal
def _in_a_plane(a: Any, b: Any, mode: str, boundary: str, fillvalue: Any, late: int) -> Any:
    """With `late`, the "same" window of an even kernel starts one element later."""
    (m, n), (p, q) = a.shape, b.shape
    if boundary not in ("fill", "wrap", "symm"):
        raise ValueError("Acceptable boundary flags are 'fill', 'wrap' and 'symm'.")
    if mode == "valid":
        return _cropped(_directly(a, b), a.shape, b.shape, mode)
    how: Any = "constant" if boundary == "fill" else "wrap" if boundary == "wrap" else "symmetric"
    padded = np.pad(a, ((p - 1, p - 1), (q - 1, q - 1)), how, constant_values=fillvalue)
    full = _cropped(_directly(padded, b), padded.shape, b.shape, "valid")
    if mode == "same":
        return full[_window(((p - 1 + late) // 2, (q - 1 + late) // 2), (m, n))].copy()
    return _cropped(full, a.shape, b.shape, mode)


@generic(sg.convolve2d)
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    a, b = _operands(in1, in2)
    return _in_a_plane(a, b, mode, boundary, fillvalue, 0)


@generic(sg.correlate2d)
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    a, b = _operands(in1, in2)
    return _in_a_plane(a, np.conj(np.flip(b)), mode, boundary, fillvalue, 1)


@generic(sg.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """In the transposed direct form II, whose delays `zi` holds."""
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(x, axis, -1)
    if a.ndim > 1 or b.ndim > 1 or a[0] == 0:
        raise ValueError("the coefficients must be 1-d, and a[0] must not be zero")
    dtype, order = (
        np.result_type(b, a, x, 1.0 if zi is None else np.asarray(zi)),
        max(len(a), len(b)) - 1,
    )
    ahead, behind = np.zeros(order + 1, dtype), np.zeros(order + 1, dtype)
    ahead[: len(b)], behind[: len(a)] = b / a[0], a / a[0]
    delays = np.zeros(with_extent(x.shape, -1, order + 1), dtype)
    if zi is not None:
        delays[..., :order] = np.moveaxis(zi, axis, -1)
    count, y = math.prod(x.shape[:-1]), np.empty(x.shape, dtype)
    inputs, outputs = flat(x).reshape(count, x.shape[-1]), y.reshape(count, x.shape[-1])
    for line, held in enumerate(delays.reshape(count, order + 1)):
        for k, sample in enumerate(inputs[line]):
            outputs[line, k] = level = held[0] + ahead[0] * sample
            level = level if len(a) > 1 else dtype.type(0)  # so that a NaN is not fed back
            for j in range(order):
                held[j] = held[j + 1] + ahead[j + 1] * sample - behind[j + 1] * level
    y = np.moveaxis(y, -1, axis)
    return y if zi is None else (y, np.moveaxis(delays[..., :order], -1, axis))


@generic(sg.sosfilt)
def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sections = np.atleast_2d(sos)
    if sections.ndim != 2 or sections.shape[1] != 6:
        raise ValueError("sos array must be shape (n_sections, 6)")
    shape = len(sections), *with_extent(np.shape(x), axis, 2)
    dtype = np.result_type(sections, np.asarray(x), 1.0 if zi is None else np.asarray(zi) * 1.0)
    y, delays = np.array(x, dtype), np.zeros(shape, dtype) if zi is None else np.array(zi, dtype)
    if delays.shape != shape:
        raise ValueError(f"Invalid zi shape: expected {shape}")
    for k, section in enumerate(sections):
        y[...], delays[k] = sg.lfilter(section[:3], section[3:], y, axis, delays[k])
    return y if zi is None else (y, delays)


@generic(sg.lfilter_zi)
def lfilter_zi(b: Any, a: Any) -> Any:
    """The delays once the response to a unit step has settled."""
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    terms = np.polysub(b[::-1], np.sum(b) / np.sum(a) * a[::-1]) / a[0]
    return np.cumsum(terms[:-1])[::-1].copy()


@generic(sg.sosfilt_zi)
def sosfilt_zi(sos: Any) -> Any:
    sections = np.asarray(sos) * 1.0
    delays, gain = np.empty((len(sections), 2), sections.dtype), sections.dtype.type(1)
    for k, section in enumerate(sections):
        delays[k] = gain * sg.lfilter_zi(section[:3], section[3:])
        gain *= np.sum(section[:3]) / np.sum(section[3:])
    return delays


@internal
def _both_ways(run: Any, x: Any, axis: int, padtype: Any, edge: int) -> Any:
    """`run` filters along the last axis, from the state in which its first sample leaves it."""
    if padtype not in ("odd", "even", "constant", None):
        raise ValueError("padtype must be 'even', 'odd', 'constant', or None.")
    x, edge = np.moveaxis(x, axis, -1), 0 if padtype is None else edge
    n = x.shape[-1]
    if n <= edge:
        raise ValueError(f"The length of the input vector x must be greater than padlen, {edge}.")
    places = np.arange(-edge, n + edge)
    held, mirrored = x[..., np.clip(places, 0, n - 1)], x[..., n - 1 - abs(n - 1 - abs(places))]
    padded = 2 * held - mirrored if padtype == "odd" else mirrored if padtype == "even" else held
    return np.moveaxis(run(run(padded)[..., ::-1])[..., ::-1][..., edge : edge + n], -1, axis)


@generic(sg.filtfilt)
def filtfilt(
    b: Any, a: Any, x: Any, axis: int = -1, padtype: Any = "odd", padlen: Any = None
) -> Any:
    settled, edge = (
        sg.lfilter_zi(b, a),
        3 * max(np.size(a), np.size(b)) if padlen is None else padlen,
    )
    return _both_ways(
        lambda y: sg.lfilter(b, a, y, -1, settled * y[..., :1])[0], x, axis, padtype, edge
    )


@generic(sg.sosfiltfilt)
def sosfiltfilt(sos: Any, x: Any, axis: int = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    sections = np.asarray(sos)
    taps = 2 * len(sections) + 1 - min(np.sum(sections[:, 2] == 0), np.sum(sections[:, 5] == 0))
    settled = sg.sosfilt_zi(sections)[(slice(None), *(None,) * (np.ndim(x) - 1))]

    def run(y: Any) -> Any:
        return sg.sosfilt(sections, y, -1, settled * y[..., :1])[0]

    return _both_ways(run, x, axis, padtype, 3 * taps if padlen is None else padlen)
