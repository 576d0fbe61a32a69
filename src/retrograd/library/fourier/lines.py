"""The transform of every line along some axes. It is linear, so each rule is another transform.

The data are flat, with a complex number as two floats. For one axis they stand for an array of
shape `(outer, n, inner)`, so that one function serves every rank.
"""

from typing import Any

import numpy as np

from retrograd.library.devices import on_device, vendor
from retrograd.library.linalg.tools import in_parallel, opaque, thread_count
from retrograd.library.primitives import native
from retrograd.library.registry import internal

_WORTH_A_THREAD = 2**14  # floats


@internal
def _run(name: str, data: Any, result: Any, sides: Any, given: Any, made: Any, scale: Any) -> None:
    """`given` and `made` are the length of a line, and the floats in each of its elements."""
    (outer, inner), size = sides, data.dtype.itemsize
    # A call takes many lines at once: those side by side, or else all that follow one another.
    calls, lines = (outer, inner) if inner != 1 else (1, outer)
    gaps = (given[1], made[1]) if inner != 1 else (given[0] * given[1], made[0] * made[1])
    steps = np.array((gaps[0], 0, gaps[1], given[1] * inner, made[1] * inner)) * size
    factor = np.full(1, scale, data.dtype)
    strips = min(max(len(data) // _WORTH_A_THREAD, 1), lines, thread_count())

    def transform_strip(strip: int) -> None:
        first, end = lines * strip // strips, lines * (strip + 1) // strips
        extents = np.array((end - first, given[0], made[0]))
        for k in range(calls):
            source = data[k * given[0] * inner * given[1] + first * gaps[0] :]
            target = result[k * made[0] * inner * made[1] + first * gaps[1] :]
            native(name, source, factor, target, extents, steps)

    in_parallel(strips, transform_strip)


@internal
def of_complex(data: Any, axes: Any, scale: float, inverse: bool) -> Any:
    """`axes` holds `(outer, n, inner)` for each."""
    args = data, np.array(axes), scale, inverse
    return opaque(_of_complex, args, 1, _of_complex_jvp, _of_complex_vjp)[0]


@internal
def _of_complex(data: Any, axes: Any, scale: float, inverse: bool) -> Any:
    result = np.empty(len(data), data.dtype)
    for k, (outer, n, inner) in enumerate(axes):  # all but the first in place
        given = (result if k else data, result, (outer, inner), (n, 2), (n, 2), 1.0 if k else scale)
        if on_device() and vendor("fft", result, given[0], outer, n, inner, int(inverse)):
            result *= given[-1]
        elif inverse:
            _run("ifft", *given)
        else:
            _run("fft", *given)
    return (result,)


@internal
def _of_complex_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    return (of_complex(tangents[0], *args[1:]),)


@internal
def _of_complex_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    _, axes, scale, inverse = args
    return (of_complex(seeds[0], axes, scale, not inverse),)


@internal
def of_real(data: Any, outer: int, n: int, inner: int, scale: float, inverse: bool) -> Any:
    """From `n` real samples to the `n // 2 + 1` frequencies that are not negative, or back."""
    args = data, outer, n, inner, scale, inverse
    return opaque(_of_real, args, 1, _of_real_jvp, _of_real_vjp)[0]


@internal
def _of_real(data: Any, outer: int, n: int, inner: int, scale: float, inverse: bool) -> Any:
    if on_device():
        return (_by_way_of_complex(data, outer, n, inner, scale, inverse),)
    samples, half = (n, 1), (n // 2 + 1, 2)
    given, made = (half, samples) if inverse else (samples, half)
    result = np.empty(outer * made[0] * inner * made[1], data.dtype)
    operands = data, result, (outer, inner), given, made, scale
    if inverse:
        _run("irfft", *operands)
    elif n % 2:
        _run("rfft_n_odd", *operands)
    else:
        _run("rfft_n_even", *operands)
    return (result,)


@internal
def _by_way_of_complex(
    data: Any, outer: int, n: int, inner: int, scale: float, inverse: bool
) -> Any:
    """cuFFT's real transforms want aligned lines and an exactly symmetric spectrum."""
    whole, half = np.zeros((outer, n, inner, 2), data.dtype), n // 2 + 1
    if inverse:
        whole[:, :half] = data.reshape(outer, half, inner, 2)
        whole[:, 1 : (n + 1) // 2] *= 2  # for the mirror images, whose real parts are the same
    else:
        whole[..., 0] = data.reshape(outer, n, inner)
    (found,) = _of_complex(whole.ravel(), np.array(((outer, n, inner),)), scale, inverse)
    whole = found.reshape(outer, n, inner, 2)
    return whole[..., 0].flatten() if inverse else whole[:, :half].flatten()


@internal
def _of_real_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    return (of_real(tangents[0], *args[1:]),)


@internal
def _of_real_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    """The inverse counts each frequency twice, for its mirror image. The forward one does not."""
    _, outer, n, inner, scale, inverse = args
    if inverse:
        spectrum = of_real(seeds[0], outer, n, inner, scale, False)
        _scale_mirrored(spectrum, outer, n, inner, 2.0)
        return (spectrum,)
    halved = seeds[0].copy()
    _scale_mirrored(halved, outer, n, inner, 0.5)
    return (of_real(halved, outer, n, inner, scale, True),)


@internal
def _scale_mirrored(spectrum: Any, outer: int, n: int, inner: int, factor: float) -> None:
    for k in range(outer):
        start = k * (n // 2 + 1)
        for place in range(2 * inner * (start + 1), 2 * inner * (start + (n + 1) // 2)):
            spectrum[place] *= factor
