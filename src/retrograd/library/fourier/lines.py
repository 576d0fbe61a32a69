"""The transform of every line along one axis. It is linear, so each rule is another transform.

The data are flat, with a complex number as two floats. They stand for an array of shape
`(outer, n, inner)`, so that one function serves every rank and axis.
"""

from typing import Any

import numpy as np

from retrograd.library.linalg.tools import opaque
from retrograd.library.primitives import native
from retrograd.library.registry import internal


@internal
def _run(name: str, data: Any, outer: int, inner: int, given: Any, made: Any, scale: Any) -> Any:
    """`given` and `made` are the length of a line, and the floats in each of its elements."""
    result = np.empty(outer * made[0] * inner * made[1], data.dtype)
    factor, size = np.full(1, scale, data.dtype), data.dtype.itemsize
    # A call takes many lines at once: those side by side, or else all that follow one another.
    calls, lines = (outer, inner) if inner != 1 else (1, outer)
    into, onto = size * given[1], size * made[1]
    gaps = (into, onto) if inner != 1 else (into * given[0], onto * made[0])
    extents = np.array((lines, given[0], made[0]))
    steps = np.array((gaps[0], 0, gaps[1], into * inner, onto * inner))
    for k in range(calls if lines else 0):
        source, target = (
            data[k * given[0] * inner * given[1] :],
            result[k * made[0] * inner * made[1] :],
        )
        native(name, source, factor, target, extents, steps)
    return result


@internal
def of_complex(data: Any, outer: int, n: int, inner: int, scale: float, inverse: bool) -> Any:
    args = data, outer, n, inner, scale, inverse
    return opaque(_of_complex, args, 1, _of_complex_jvp, _of_complex_vjp)[0]


@internal
def _of_complex(data: Any, outer: int, n: int, inner: int, scale: float, inverse: bool) -> Any:
    if inverse:
        return (_run("ifft", data, outer, inner, (n, 2), (n, 2), scale),)
    return (_run("fft", data, outer, inner, (n, 2), (n, 2), scale),)


@internal
def _of_complex_jvp(args: Any, results: Any, tangents: Any, active: Any) -> Any:
    return (of_complex(tangents[0], *args[1:]),)


@internal
def _of_complex_vjp(args: Any, results: Any, seeds: Any, active: Any) -> Any:
    _, outer, n, inner, scale, inverse = args
    return (of_complex(seeds[0], outer, n, inner, scale, not inverse),)


@internal
def of_real(data: Any, outer: int, n: int, inner: int, scale: float, inverse: bool) -> Any:
    """From `n` real samples to the `n // 2 + 1` frequencies that are not negative, or back."""
    args = data, outer, n, inner, scale, inverse
    return opaque(_of_real, args, 1, _of_real_jvp, _of_real_vjp)[0]


@internal
def _of_real(data: Any, outer: int, n: int, inner: int, scale: float, inverse: bool) -> Any:
    samples, half = (n, 1), (n // 2 + 1, 2)
    if inverse:
        return (_run("irfft", data, outer, inner, half, samples, scale),)
    if n % 2:
        return (_run("rfft_n_odd", data, outer, inner, samples, half, scale),)
    return (_run("rfft_n_even", data, outer, inner, samples, half, scale),)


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
