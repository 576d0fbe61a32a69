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
from_constants(sg.windows, "kaiser chebwin flattop blackmanharris")


def _window(name: str) -> None:
    symmetric = _WINDOWS[name]

    @implements(getattr(sg.windows, name))
    def window(M: int, sym: bool = True) -> Any:
        return symmetric(M + int(not sym and M > 1))[:M]


for _name in _WINDOWS:
    _window(_name)


@implements(sg.windows.tukey)
def tukey(M: int, alpha: Any = 0.5, sym: bool = True) -> Any:
    if M <= 1 or alpha <= 0:
        return np.ones(M)
    share = np.arange(M) / (M - int(sym))
    rise = 2 * np.minimum(share, 1 - share) / min(alpha, 1.0)
    return np.where(rise < 1, 0.5 - 0.5 * np.cos(math.pi * rise), 1.0)


@implements(sg.windows.gaussian)
def gaussian(M: int, std: Any, sym: bool = True) -> Any:
    return np.exp(-0.5 * ((np.arange(M) - (M - int(sym or M == 1)) / 2) / std) ** 2)


def _window_named(name: Any) -> Any:
    if name not in (*_WINDOWS, "tukey", "gaussian"):
        raise NotImplementedError(f"the window {name!r} is not supported in compiled code")
    return getattr(sg.windows, name)


@implements(sg.get_window)
def get_window(window: Any, Nx: int, fftbins: bool = True) -> Any:
    name, *parameters = window if isinstance(window, tuple) else (window,)
    return known(_window_named, name)(Nx, *parameters, sym=not fftbins)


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
def _taper(window: Any, nperseg: Any, length: int) -> Any:
    if isinstance(window, str | tuple):
        return sg.get_window(window, min(_SEGMENT if nperseg is None else nperseg, length))
    if nperseg is not None and nperseg != len(window):
        raise ValueError("value specified for nperseg is different from length of window")
    return np.asarray(window, float)


@internal
def _spectra(
    x: Any, fs: Any, taper: Any, overlap: int, nfft: Any, trend: Any, one_sided: Any, scaling: str
) -> Any:
    """Of the segments along the last axis.

    It gives the frequencies, the segments' middles, their scaled spectra as rows, and how many
    frequencies each column stands for.
    """
    width, n = len(taper), len(taper) if nfft is None else nfft
    if scaling not in ("density", "spectrum") or n < width or not overlap < width <= x.shape[-1]:
        raise ValueError("expected a known scaling, and noverlap < nperseg <= nfft and len(x)")
    starts = np.arange(0, x.shape[-1] - width + 1, width - overlap)
    segments, times = x[..., starts[:, None] + np.arange(width)], (starts + width / 2) / fs
    size = np.sqrt(fs * np.sum(taper * taper)) if scaling == "density" else abs(np.sum(taper))
    segments = sg.detrend(segments, type=trend) if trend else segments
    segments = segments * (taper / size).astype(x.real.dtype)
    if np.iscomplexobj(x) or not one_sided:
        return np.fft.fftfreq(n, 1 / fs), times, np.fft.fft(segments, n), np.ones(n, x.real.dtype)
    counts = np.ones(n // 2 + 1, x.dtype)
    counts[1 : (n + 1) // 2] = 2
    return np.fft.rfftfreq(n, 1 / fs), times, np.fft.rfft(segments, n), counts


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
    taper = _taper(window, nperseg, x.shape[-1])
    overlap = len(taper) // 2 if noverlap is None else noverlap
    f, _, spectra, counts = _spectra(x, fs, taper, overlap, nfft, detrend, return_onesided, scaling)
    return f, np.moveaxis(np.mean(np.abs(spectra) ** 2, -2) * counts, -1, axis)


@generic(sg.spectrogram)
def spectrogram(
    x: Any,
    fs: Any = 1.0,
    window: Any = ("tukey", 0.25),
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    *,
    mode: str = "psd",
) -> Any:
    if mode not in ("psd", "complex", "magnitude"):
        refuse("this `mode` is not supported", 'pass "complex", and take np.angle')
    x, taper = inexact(x), _taper(window, nperseg, np.shape(x)[-1])
    overlap = len(taper) // 8 if noverlap is None else noverlap
    f, t, spectra, counts = _spectra(x, fs, taper, overlap, nfft, detrend, return_onesided, scaling)
    if mode != "complex":
        spectra = np.abs(spectra) ** 2 * counts if mode == "psd" else np.abs(spectra)
    return f, t, np.swapaxes(spectra, -1, -2)


@generic(sg.stft)
def stft(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = _SEGMENT,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: Any = "zeros",
    padded: bool = True,
) -> Any:
    if boundary not in ("zeros", None):
        refuse("this `boundary` is not supported", 'pass "zeros" or None')
    x, taper = inexact(x), _taper(window, nperseg, np.shape(x)[-1])
    width, edge = len(taper), 0 if boundary is None else len(taper) // 2
    overlap = width // 2 if noverlap is None else noverlap
    spare = (width - x.shape[-1] - 2 * edge) % max(width - overlap, 1) % width if padded else 0
    x = np.pad(x, (*((0, 0),) * (x.ndim - 1), (edge, edge + spare)))
    f, t, spectra, _ = _spectra(x, fs, taper, overlap, nfft, detrend, return_onesided, "spectrum")
    return f, t - (0.0 if boundary is None else width / 2 / fs), np.swapaxes(spectra, -1, -2)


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
