"""`scipy.signal`'s convolutions and recursive filters."""

from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage, signal

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, values_of, zeros
from retrograd.interpreted.graph import plain
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import solved, with_value
from retrograd.interpreted.rules.numpy.fourier import resized
from retrograd.interpreted.rules.numpy.products import convolved
from retrograd.interpreted.rules.results import laid_out


def _centre(whole: Any, shape: Any, bias: int = 0) -> Any:
    starts = [(m - n + bias) // 2 for m, n in zip(whole.shape, shape, strict=True)]
    middle = tuple(slice(start, start + n) for start, n in zip(starts, shape, strict=True))
    return laid_out(whole[middle])


@rule(signal.convolve)
def _convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    a, b = asarray(in1), asarray(in2)
    if mode == "valid":
        return convolved(*((a, b) if a.size >= b.size else (b, a)), False, method)
    whole = convolved(a, b, True, method)
    return _centre(whole, a.shape) if mode == "same" else whole


@rule(signal.fftconvolve, signal.oaconvolve)
def _by_transforms(in1: Any, in2: Any, mode: str = "full") -> Any:
    """Unlike `convolve`, these take empty arrays, and broadcast an axis of one element."""
    a, b = asarray(in1), asarray(in2)
    if not (a.size and b.size):
        return np.array([])
    if mode != "valid" or 1 not in a.shape + b.shape:
        return _convolve(a, b, mode)
    return _centre(_convolve(a, b), signal.fftconvolve(plain(a), plain(b), mode).shape)


@rule(signal.correlate)
def _correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return _convolve(in1, np.flip(asarray(in2)).conj(), mode, method)


def _in_two(
    flips: bool, in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    a, b = asarray(in1), np.flip(asarray(in2)).conj() if flips else asarray(in2)
    if mode == "valid":
        return _convolve(a, b, mode)
    widths = [(n - 1, n - 1) for n in b.shape]
    if boundary in ("fill", "pad"):
        padded = call(np.pad, a, widths, constant_values=fillvalue)
    else:
        padded = call(np.pad, a, widths, "symmetric" if boundary.startswith("symm") else "wrap")
    whole = convolved(padded, b, False)
    return _centre(whole, a.shape, flips) if mode == "same" else whole


rule(signal.convolve2d)(partial(_in_two, False))
rule(signal.correlate2d)(partial(_in_two, True))


def _delayed(taps: Any, x: Any) -> Any:
    """The full convolution on the last axis."""
    return convolved(x, taps.reshape(*[1] * (x.ndim - 1), -1), True)


@rule(signal.lfilter)
def _lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """The output solves `a * y = b * x + zi`, which is a triangular system."""
    a, b, x = asarray(a).ravel(), asarray(b).ravel(), asarray(x).swapaxes(axis, -1)
    if not x.size:
        return NotImplemented
    a, b, n = a / a[0], b / a[0], x.shape[-1]
    length, taps = n + max(len(a), len(b)) - 1, np.array(plain(a))
    driving = resized(_delayed(b, x), length)
    if zi is not None:
        driving = driving + resized(asarray(zi).swapaxes(axis, -1), length)

    def inverse(b: Any, transposed: bool) -> Any:
        step = -1 if transposed else 1
        return signal.lfilter([1.0], taps, b[..., ::step])[..., ::step].copy()

    def outer(u: Any, v: Any) -> Any:
        return asarray([(u[..., k:] * v[..., : max(n - k, 0)]).sum() for k in range(len(taps))])

    y = solved(a, driving[..., :n], inverse, outer)
    if zi is None:
        return laid_out(y.swapaxes(axis, -1))
    final = (driving - resized(_delayed(a, y), length))[..., n:]
    return laid_out(y.swapaxes(axis, -1)), laid_out(final.swapaxes(axis, -1))


@rule(signal.sosfilt)
def _sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    finals = []
    for k, section in enumerate(np.atleast_2d(asarray(sos))):
        x = _lfilter(section[:3], section[3:], x, axis, None if zi is None else zi[k])
        if zi is not None:
            x, final = x
            finals.append(final)
    return x if zi is None else (x, asarray(finals))


@rule(signal.peak_prominences)
def _prominences(x: Any, peaks: Any, wlen: Any = None) -> Any:
    x, (_, left, right) = asarray(x), signal.peak_prominences(values_of(x), peaks, wlen)
    return x[peaks] - call(np.maximum, x[left], x[right]), left, right


@rule(signal.peak_widths)
def _widths(
    x: Any, peaks: Any, rel_height: Any = 0.5, prominence_data: Any = None, wlen: Any = None
) -> Any:
    x, data = asarray(x), prominence_data or _prominences(x, peaks, wlen)
    heights, ends = x[peaks] - rel_height * data[0], []
    for own in signal.peak_widths(*stripped((x, peaks, rel_height, data)))[2:]:
        at = np.minimum(own.astype(int), len(x) - 2)
        with np.errstate(all="ignore"):
            crossing = at + (heights - x[at]) / (x[at + 1] - x[at])
        ends.append(with_value(own, call(np.where, own % 1 == 0, own, crossing)))
    return ends[1] - ends[0], heights, *ends


@rule(signal.find_peaks)
def _find_peaks(x: Any, **options: Any) -> Any:
    x, (peaks, found) = asarray(x), signal.find_peaks(values_of(x), **stripped(options))
    own = {"peak_heights": x[peaks]}
    own |= {"left_thresholds": x[peaks] - x[peaks - 1], "right_thresholds": x[peaks] - x[peaks + 1]}
    if "prominences" in found:
        data = _prominences(x, peaks, options.get("wlen"))
        widths = _widths(x, peaks, options.get("rel_height", 0.5), data)
        names = "prominences", "widths", "width_heights", "left_ips", "right_ips"
        own |= zip(names, (data[0], *widths), strict=True)
    return peaks, {name: own.get(name, value) for name, value in found.items()}


@rule(signal.medfilt2d)
def _medfilt2d(input: Any, kernel_size: Any = 3) -> Any:
    return call(ndimage.median_filter, input, kernel_size, mode="constant")


@rule(signal.upfirdn)
def _upfirdn(h: Any, x: Any, up: int = 1, down: int = 1, axis: int = -1) -> Any:
    x = asarray(x).swapaxes(axis, -1)
    spread: Any = zeros((*x.shape[:-1], (x.shape[-1] - 1) * up + 1), x)
    spread[..., ::up] = x
    return _delayed(asarray(h), spread)[..., ::down].swapaxes(axis, -1)
