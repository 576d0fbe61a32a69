"""`scipy.fft`."""

from typing import Any

import numpy as np
import scipy.fft

from retrograd.library.complex_forms import Treatment, takes_complex
from retrograd.library.fourier.cosines import real_to_real
from retrograd.library.fourier.numpy import register
from retrograd.library.fourier.transforms import chosen_axes, inexact, reversed_norm
from retrograd.library.registry import implements, internal

register(scipy.fft)


@internal
def _over_axes(
    x: Any, sine: bool, inverse: bool, kind: int, axes: Any, lengths: Any, norm: Any
) -> Any:
    if not axes:
        return x
    if inverse:
        kind, norm = 5 - kind if kind in (2, 3) else kind, reversed_norm(norm)
    x = real_to_real(x, sine, kind, lengths[0], axes[0], norm)
    return _over_axes(x, sine, False, kind, axes[1:], lengths[1:], norm)


def _family(name: str) -> None:
    sine, inverse = name.endswith("dst"), name.startswith("i")
    one, several = getattr(scipy.fft, name), getattr(scipy.fft, f"{name}n")
    takes_complex(Treatment.LINEAR, one, several)

    @implements(one)
    def of_one(
        x: Any,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        *,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        return _over_axes(inexact(x), sine, inverse, type, (axis,), (n,), norm)

    @implements(several)
    def of_several(
        x: Any,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        *,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        return _over_axes(
            inexact(x), sine, inverse, type, *chosen_axes(np.asarray(x), s, axes), norm
        )


for _name in ("dct", "idct", "dst", "idst"):
    _family(_name)


@implements(scipy.fft.next_fast_len)
def next_fast_len(target: int, real: bool = False) -> int:
    if target < 0:
        raise ValueError("Target length must be positive")
    length = int(target)
    while True:
        rest = length
        for prime in (2, 3, 5, 7, 11):
            while rest > 1 and rest % prime == 0 and (prime <= 5 or not real):
                rest //= prime
        if rest <= 1:
            return length
        length += 1
