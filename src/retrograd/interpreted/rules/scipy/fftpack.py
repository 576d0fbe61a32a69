"""`scipy.fftpack`, in terms of `scipy.fft`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import fft, fftpack

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import linear, plain
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.numpy.fourier import resized
from retrograd.interpreted.rules.results import laid_out


def _one(function: Any, x: Any, n: Any = None, axis: int = -1) -> Any:
    return call(function, x, n, axis)


def _several(function: Any, x: Any, shape: Any = None, axes: Any = None) -> Any:
    return call(function, x, shape, **({} if axes is None else {"axes": axes}))


def _real(name: str, x: Any, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    """Without a `norm`, the inverses here are not scaled."""
    return call(
        getattr(fft, name), x, type, n, axis, norm or ("forward" if name[0] == "i" else None)
    )


for _name in ("dct", "idct", "dst", "idst"):
    rule(getattr(fftpack, _name))(partial(_real, _name))
for _name in ("fft", "ifft"):
    rule(getattr(fftpack, _name))(partial(_one, getattr(fft, _name)))
    for _each in (f"{_name}2", f"{_name}n"):
        rule(getattr(fftpack, _each))(partial(_several, getattr(fft, _each)))


@rule(fftpack.rfft)
def _rfft(x: Any, n: Any = None, axis: int = -1) -> Any:
    """The real transform, laid out as `y[0], y[1].real, y[1].imag, ...` in `n` numbers."""
    x = resized(asarray(x).swapaxes(axis, -1), n)
    y = call(fft.rfft, x)
    pairs = np.stack([y.real, y.imag], -1).reshape(*x.shape[:-1], -1)
    return laid_out(pairs[..., np.r_[0, 2 : x.shape[-1] + 1]].swapaxes(axis, -1))


@rule(fftpack.irfft)
def _irfft(x: Any, n: Any = None, axis: int = -1) -> Any:
    x = resized(asarray(x).swapaxes(axis, -1), n)
    pairs = resized(x[..., 1:], x.shape[-1] // 2 * 2)
    y = np.concatenate([x[..., :1], pairs[..., ::2] + 1j * pairs[..., 1::2]], -1)
    return laid_out(call(fft.irfft, y, x.shape[-1]).swapaxes(axis, -1))


@rule(fftpack.diff)
def _diff(x: Any, order: int = 1, period: Any = None) -> Any:
    """The spectral derivative. Its matrix is symmetric or, for an odd order, antisymmetric."""
    value = np.array(fftpack.diff(plain(x := asarray(x)), order))
    found = linear(value, x, lambda adjoint: (-1) ** abs(order) * _diff(adjoint, order))
    return found if period is None else found * (2 * np.pi / period) ** order
