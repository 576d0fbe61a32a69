"""`scipy.fftpack`, where it means what `scipy.fft` does. Its real FFTs are laid out otherwise."""

from typing import Any

import scipy.fft
import scipy.fftpack

from retrograd.library.complex_forms import generic


def _complex(name: str) -> None:
    one, two, several = (getattr(scipy.fft, name + suffix) for suffix in ("", "2", "n"))

    @generic(getattr(scipy.fftpack, name))
    def of_one(x: Any, n: Any = None, axis: int = -1, overwrite_x: Any = False) -> Any:
        return one(x, n, axis)

    @generic(getattr(scipy.fftpack, f"{name}2"))
    def of_two(x: Any, shape: Any = None, axes: Any = (-2, -1), overwrite_x: Any = False) -> Any:
        return two(x, shape, axes)

    @generic(getattr(scipy.fftpack, f"{name}n"))
    def of_several(x: Any, shape: Any = None, axes: Any = None, overwrite_x: Any = False) -> Any:
        return several(x, shape, axes)


def _real(name: str) -> None:
    """With no `norm`, an inverse is not scaled."""
    transform, unscaled = getattr(scipy.fft, name), "forward" if name[0] == "i" else "backward"

    @generic(getattr(scipy.fftpack, name))
    def of_one(x: Any, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
        return transform(x, type, n, axis, unscaled if norm is None else norm)


for _name in ("fft", "ifft"):
    _complex(_name)
for _name in ("dct", "idct", "dst", "idst"):
    _real(_name)
