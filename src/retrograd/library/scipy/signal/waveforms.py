"""`scipy.signal`: waveforms, resampling and smoothing."""

import math
from typing import Any

import numpy as np
import scipy.signal as sg
from scipy import ndimage

from retrograd.library.complex_forms import generic
from retrograd.library.fourier.transforms import inexact
from retrograd.library.primitives import refuse
from retrograd.library.registry import Arrays, implements


@implements(sg.chirp, arrays=Arrays.ELEMENTWISE)
def chirp(t: Any, f0: Any, t1: Any, f1: Any, method: str = "linear", phi: Any = 0) -> Any:
    t, start = np.float64(t), np.float64(f0)
    if method in ("linear", "lin", "li"):
        cycles = start * t + (f1 - start) / (2 * t1) * t * t
    elif method in ("quadratic", "quad", "q"):
        cycles = start * t + (f1 - start) / (3 * t1 * t1) * t**3
    elif method in ("logarithmic", "log", "lo"):
        if start * f1 <= 0:
            raise ValueError("For a logarithmic chirp, f0 and f1 must have the same sign.")
        growth = np.log(f1 / start) * t / t1
        series = 1 + growth / 2 * (1 + growth / 3 * (1 + growth / 4))  # whose slopes do not cancel
        cycles = start * t * (series if abs(growth) < 1e-4 else np.expm1(growth) / growth)
    else:
        refuse("this `method` is not supported", "pass linear, quadratic or logarithmic")
    return np.cos(math.tau * cycles + np.deg2rad(np.float64(phi)))


@implements(sg.sawtooth, arrays=Arrays.ELEMENTWISE)
def sawtooth(t: Any, width: Any = 1) -> Any:
    phase = np.mod(np.float64(t), math.tau)
    if not 0 <= width <= 1:
        return np.float64(math.nan)
    if phase < width * math.tau:
        return phase / (math.pi * width) - 1
    return (math.pi * (width + 1) - phase) / (math.pi * (1 - width))


@implements(sg.square, arrays=Arrays.ELEMENTWISE)
def square(t: Any, duty: Any = 0.5) -> Any:
    level = 1.0 if np.mod(np.float64(t), math.tau) < duty * math.tau else -1.0
    return np.float64(level if 0 <= duty <= 1 else math.nan)


@generic(sg.resample)
def resample(x: Any, num: int, *, axis: int = 0) -> Any:
    lines = np.moveaxis(inexact(x), axis, -1)
    n = lines.shape[-1]
    common = min(n, num)
    half, has_middle = common // 2, common % 2 == 0 and n != num
    if not np.iscomplexobj(lines):
        kept = np.fft.rfft(lines)[..., : half + 1] * (num / n)
        if has_middle:  # a frequency that has a mirror image at only one of the two lengths
            kept[..., half] *= 2.0 if num < n else 0.5
        return np.moveaxis(np.fft.irfft(kept, num), -1, axis)
    spectrum = np.fft.fft(lines) * (num / n)
    kept = np.zeros((*lines.shape[:-1], num), spectrum.dtype)
    kept[..., : common - half] = spectrum[..., : common - half]
    kept[..., num - half :] = spectrum[..., n - half :]
    if has_middle and num < n:
        kept[..., half] += spectrum[..., half]
    elif has_middle:
        kept[..., half] = kept[..., num - half] = spectrum[..., half] / 2
    return np.moveaxis(np.fft.ifft(kept), -1, axis)


@implements(sg.savgol_filter)
def savgol_filter(
    x: Any,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Any = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> Any:
    lines, n, half = np.moveaxis(inexact(x), axis, -1), window_length, window_length // 2
    if polyorder >= n or (mode == "interp" and n > lines.shape[-1]):
        raise ValueError("window_length must exceed polyorder and, to interpolate, fit within x")
    reach = max(half, 1)
    places = (np.arange(n) - (n - 1) / 2) / reach
    fit = np.linalg.pinv(np.vander(places, polyorder + 1, True))  # from samples to coefficients
    for _ in range(deriv):
        fit = np.roll(fit * np.arange(polyorder + 1)[:, None], -1, 0) / (reach * delta)
    padding: Any = "constant" if mode == "interp" else mode
    smooth = ndimage.convolve1d(lines, fit[0, ::-1], mode=padding, cval=cval)
    if mode == "interp":
        weights, end = (np.vander(places, polyorder + 1, True) @ fit).T, lines.shape[-1]
        smooth[..., :half] = lines[..., :n] @ weights[:, :half]
        smooth[..., end - half :] = lines[..., end - n :] @ weights[:, n - half :]
    return np.moveaxis(smooth, -1, axis)
