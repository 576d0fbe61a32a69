"""`scipy.fftpack`, in terms of `scipy.fft`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import fft, fftpack

from retrograd.interpreted.calls import call
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.numpy.fourier import along


def _one(function: Any, x: Any, n: Any = None, axis: int = -1) -> Any:
    return call(function, x, n, axis)


def _several(function: Any, x: Any, shape: Any = None, axes: Any = None) -> Any:
    return call(function, x, shape, **({} if axes is None else {"axes": axes}))


def _by_matrix(function: Any, x: Any, *, axis: int = -1, **options: Any) -> Any:
    """These have layouts and scalings of their own."""
    return along(partial(function, axis=0, **options), x, axis)


for _name in ("fft", "ifft"):
    rule(getattr(fftpack, _name))(partial(_one, getattr(fft, _name)))
    for _each in (f"{_name}2", f"{_name}n"):
        rule(getattr(fftpack, _each))(partial(_several, getattr(fft, _each)))
for _name in ("rfft", "irfft", "dct", "idct", "dst", "idst"):
    rule(getattr(fftpack, _name))(partial(_by_matrix, getattr(fftpack, _name)))


@rule(fftpack.diff)
def _diff(x: Any, order: int = 1, period: Any = None) -> Any:
    found = along(partial(np.apply_along_axis, partial(fftpack.diff, order=order), 0), x, 0)
    return found if period is None else found * (2 * np.pi / period) ** order
