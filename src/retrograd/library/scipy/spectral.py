"""`scipy.signal`: windows, spectra, and the designs and responses of filters."""

import math
from typing import Any

import numpy as np
import scipy.signal as sg

from retrograd.library.complex_forms import generic
from retrograd.library.constants import from_constants
from retrograd.library.fourier.transforms import inexact
from retrograd.library.primitives import known, refuse
from retrograd.library.registry import implements, internal

_SEGMENT = 256  # samples, unless another length is asked for
_WINDOWS: dict[str, Any] = {
    "hann": np.hanning,
    "hamming": np.hamming,
    "blackman": np.blackman,
    "bartlett": np.bartlett,
    "boxcar": np.ones,
}

from_constants(sg, "butter cheby1 cheby2 ellip bessel iirnotch firwin savgol_coeffs")
from_constants(sg.windows, "tukey gaussian kaiser chebwin flattop blackmanharris")


def _window(name: str) -> None:
    symmetric = _WINDOWS[name]

    @implements(getattr(sg.windows, name))
    def window(M: int, sym: bool = True) -> Any:
        return symmetric(M + int(not sym and M > 1))[:M]


for _name in _WINDOWS:
    _window(_name)


def _window_named(window: Any) -> Any:
    if window not in _WINDOWS:
        raise NotImplementedError(f"the window {window!r} is not supported in compiled code")
    return getattr(sg.windows, window)


@implements(sg.get_window)
def get_window(window: Any, Nx: int, fftbins: bool = True) -> Any:
    return known(_window_named, window)(Nx, not fftbins)


@implements(sg.hilbert)
def hilbert(x: Any, N: Any = None, axis: int = -1) -> Any:
    spectrum = np.fft.fft(np.moveaxis(x, axis, -1), N)
    n = spectrum.shape[-1]
    spectrum[..., 1 : (n + 1) // 2] *= 2
    spectrum[..., n // 2 + 1 :] = 0
    return np.moveaxis(np.fft.ifft(spectrum), -1, axis)


@generic(sg.detrend)
def detrend(data: Any, axis: int = -1, type: str = "linear") -> Any:
    if type not in ("linear", "l", "constant", "c"):
        raise ValueError("Trend type must be 'linear' or 'constant'.")
    lines = np.moveaxis(inexact(data), axis, -1)
    lines, n = lines - np.mean(lines, -1, keepdims=True), lines.shape[-1]
    if type in ("linear", "l") and n > 1:
        ramp = np.linspace(-1, 1, n).astype(lines.real.dtype)
        lines = lines - np.sum(lines * ramp, -1, keepdims=True) / np.sum(ramp * ramp) * ramp
    return np.moveaxis(lines, -1, axis)


@generic(sg.freqz)
def freqz(b: Any, a: Any = 1, worN: Any = 512, whole: bool = False, *, fs: Any = math.tau) -> Any:
    if np.ndim(b) > 1 or np.ndim(a) > 1:
        refuse("the coefficients must be vectors", "loop over the filters")
    if isinstance(worN, int | np.integer):
        w = np.linspace(0, fs if whole else fs / 2, worN, endpoint=False)
    else:
        w = np.atleast_1d(worN) * 1.0
    delay = np.exp(-1j * (math.tau / fs) * w)
    return w, np.polyval(np.atleast_1d(b)[::-1], delay) / np.polyval(np.atleast_1d(a)[::-1], delay)


@internal
def _mean_spectrum(
    x: Any, fs: Any, taper: Any, overlap: int, nfft: Any, trend: Any, one_sided: Any, scaling: str
) -> Any:
    """Of the segments along the last axis."""
    width, n = len(taper), len(taper) if nfft is None else nfft
    if scaling not in ("density", "spectrum") or n < width or not overlap < width <= x.shape[-1]:
        raise ValueError("expected a known scaling, and noverlap < nperseg <= nfft and len(x)")
    starts = np.arange(0, x.shape[-1] - width + 1, width - overlap)
    segments = x[..., starts[:, None] + np.arange(width)]
    segments = (sg.detrend(segments, type=trend) if trend else segments) * taper
    scale = 1 / (fs * np.sum(taper * taper)) if scaling == "density" else 1 / np.sum(taper) ** 2
    if np.iscomplexobj(x) or not one_sided:
        return np.fft.fftfreq(n, 1 / fs), np.mean(np.abs(np.fft.fft(segments, n)) ** 2, -2) * scale
    power = np.mean(np.abs(np.fft.rfft(segments, n)) ** 2, -2) * scale
    power[..., 1 : (n + 1) // 2] *= 2
    return np.fft.rfftfreq(n, 1 / fs), power


@generic(sg.welch)
def welch(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> Any:
    x = np.moveaxis(inexact(x), axis, -1)
    if isinstance(window, str | tuple):
        window = sg.get_window(window, min(_SEGMENT if nperseg is None else nperseg, x.shape[-1]))
    elif nperseg is not None and nperseg != len(window):
        raise ValueError("value specified for nperseg is different from length of window")
    overlap = len(window) // 2 if noverlap is None else noverlap
    settings = np.asarray(window, float), overlap, nfft, detrend, return_onesided, scaling
    frequencies, power = _mean_spectrum(x, fs, *settings)
    return frequencies, np.moveaxis(power.astype(x.real.dtype), -1, axis)


@generic(sg.periodogram)
def periodogram(
    x: Any,
    fs: Any = 1.0,
    window: Any = "boxcar",
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> Any:
    x = np.moveaxis(np.moveaxis(x, axis, 0)[:nfft], 0, axis)
    return sg.welch(x, fs, window, x.shape[axis], 0, nfft, detrend, return_onesided, scaling, axis)
