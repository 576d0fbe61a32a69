"""`np.fft`. SciPy has the same family, so `register` serves both."""

from types import ModuleType
from typing import Any

import numpy as np
import numpy.fft

from retrograd.library.complex_forms import Treatment, generic, takes_complex
from retrograd.library.fourier.transforms import (
    chosen_axes,
    complex_transform,
    inverse_real_transform,
    real_transform,
    reversed_norm,
)
from retrograd.library.primitives import axis_number, in_bounds
from retrograd.library.registry import implements, internal


@internal
def _transform(name: str, a: Any, axes: Any, lengths: Any, norm: Any) -> Any:
    if name in ("fft", "ifft"):
        return complex_transform(a, axes, lengths, norm, name == "ifft")
    if name == "rfft":
        return real_transform(a, axes, lengths, norm)
    if name == "irfft":
        return inverse_real_transform(a, axes, lengths, norm)
    if name == "hfft":
        return inverse_real_transform(np.conj(a), axes, lengths, reversed_norm(norm))
    return np.conj(real_transform(a, axes, lengths, reversed_norm(norm)))


def _family(module: ModuleType, name: str) -> None:
    """SciPy calls the array `x`, and has two hints more."""

    def of_one(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
        return _transform(name, a, (axis,), (n,), norm)

    def scipys(
        x: Any,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        return _transform(name, x, (axis,), (n,), norm)

    generic(getattr(module, name))(of_one if module is numpy.fft else scipys)
    for suffix, usual in ("2", (-2, -1)), ("n", None):
        if hasattr(module, name + suffix):
            _over_several(module, name, suffix, usual)


def _over_several(module: ModuleType, name: str, suffix: str, usual: Any) -> None:
    def of_several(a: Any, s: Any = None, axes: Any = usual, norm: Any = None) -> Any:
        return _transform(name, a, *chosen_axes(np.asarray(a), s, axes), norm)

    def scipys(
        x: Any,
        s: Any = None,
        axes: Any = usual,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        return _transform(name, x, *chosen_axes(np.asarray(x), s, axes), norm)

    generic(getattr(module, name + suffix))(of_several if module is numpy.fft else scipys)


@internal
def _rotate_into(result: Any, x: Any, starts: Any) -> None:
    """Each axis from its start round to the start again. Lines are copied in two whole runs."""
    start, rest = starts[0], len(x) - starts[0]
    if x.ndim > 1:
        for k in range(len(x)):
            _rotate_into(result[k], x[k + start if k < rest else k - rest], starts[1:])
    else:
        for k in range(rest):
            result[k] = x[start + k]
        for k in range(start):
            result[rest + k] = x[k]


def _shift(target: object, late: int) -> None:
    takes_complex(Treatment.LINEAR, target)

    @implements(target)
    def shifted(x: Any, axes: Any = None) -> Any:
        """In one pass, where `roll` would take one for each axis."""
        x = np.asarray(x)
        chosen = [axis_number(axis, x.ndim) for axis in chosen_axes(x, None, axes)[0]]
        turns = [sum([each == axis for each in chosen]) for axis in range(x.ndim)]
        starts = [turns[axis] * ((n + late) // 2) % max(n, 1) for axis, n in enumerate(x.shape)]
        result = np.empty(x.shape, x.dtype)
        in_bounds(_rotate_into, result, x, starts)
        return result


def register(module: ModuleType) -> None:
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
        _family(module, name)
    _shift(module.fftshift, 1)
    _shift(module.ifftshift, 0)

    @implements(module.fftfreq)
    def fftfreq(n: int, d: Any = 1.0) -> Any:
        k = np.arange(n)
        return np.where(k < (n + 1) // 2, k, k - n) * (1.0 / (n * d))

    @implements(module.rfftfreq)
    def rfftfreq(n: int, d: Any = 1.0) -> Any:
        return np.arange(n // 2 + 1) * (1.0 / (n * d))


register(numpy.fft)
