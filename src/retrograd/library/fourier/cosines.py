"""The four types of cosine and sine transform, as Fourier transforms of rearranged lines."""

import math
from typing import Any

import numpy as np

from retrograd.library.fourier.transforms import resized, scale_for
from retrograd.library.registry import internal

_ROOT_TWO = math.sqrt(2)


@internal
def real_to_real(x: Any, sine: bool, kind: int, n: Any, axis: int, norm: Any) -> Any:
    if kind not in (1, 2, 3, 4):
        raise ValueError("invalid type of cosine or sine transform")
    lines = np.moveaxis(resized(x, n, axis), axis, -1).copy()
    n, orthogonal = lines.shape[-1], norm == "ortho"
    found = _sines(lines, kind, orthogonal) if sine else _cosines(lines, kind, orthogonal)
    period = 2 * (n if kind != 1 else n + 1 if sine else n - 1)
    return (np.moveaxis(found, -1, axis) * scale_for(period, norm, False)).astype(x.dtype)


@internal
def _turns(k: Any, n: int, like: Any) -> Any:
    return np.exp((k * (-0.5 * math.pi / n)).astype(like.dtype) * 1j)


@internal
def _cosines(x: Any, kind: int, orthogonal: bool) -> Any:
    """Along the last axis. It may write to `x`."""
    n = x.shape[-1]
    k = np.arange(n)
    if orthogonal and kind in (1, 3):
        x[..., :: max(n - 1, 1) if kind == 1 else n] *= _ROOT_TWO
    if kind == 1:
        if n < 2:
            raise ValueError("a cosine transform of type 1 needs at least two points")
        y = np.fft.rfft(np.concatenate((x, x[..., n - 2 : 0 : -1]), -1)).real
    elif kind == 2:
        folded = np.concatenate((x[..., ::2], x[..., 1::2][..., ::-1]), -1)  # as Makhoul has it
        half, y = np.fft.rfft(folded) * (2 * _turns(k[: n // 2 + 1], n, x)), np.empty_like(x)
        y[..., : n // 2 : -1] = -half.imag[..., 1 : (n + 1) // 2]
        y[..., : n // 2 + 1] = half.real
    elif kind == 3:
        mirrored, y = np.zeros_like(x[..., : n // 2 + 1]), np.empty_like(x)
        mirrored[..., 1:] = x[..., : (n - 1) // 2 : -1]
        half = (x[..., : n // 2 + 1] - 1j * mirrored) * _turns(-k[: n // 2 + 1], n, x)
        folded = np.fft.irfft(half, n, norm="forward")
        y[..., ::2], y[..., 1::2] = folded[..., : (n + 1) // 2], folded[..., : (n - 1) // 2 : -1]
    else:
        y = 2 * (np.fft.fft(x * _turns(k, n, x), 2 * n)[..., :n] * _turns(k + 0.5, n, x)).real
    if orthogonal and kind in (1, 2):
        y[..., :: n - 1 if kind == 1 else n] /= _ROOT_TWO
    return y


@internal
def _sines(x: Any, kind: int, orthogonal: bool) -> Any:
    n = x.shape[-1]
    signs = (1 - 2 * (np.arange(n) % 2)).astype(x.dtype)
    if kind == 1:
        delayed = np.concatenate((np.zeros_like(x[..., :1]), x), -1)
        return -2 * np.fft.rfft(delayed, 2 * n + 2).imag[..., 1 : n + 1]
    if kind == 2:
        return _cosines(x * signs, 2, orthogonal)[..., ::-1]
    return _cosines(x[..., ::-1], kind, orthogonal) * signs
