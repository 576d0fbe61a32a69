"""Lambert's W, on any branch."""

import math
from typing import Any

import numpy as np
import scipy.special as sp

from retrograd.library.complex_forms import generic
from retrograd.library.primitives import constant, flat
from retrograd.library.registry import internal


@internal
def _lambert_guess(z: Any, k: int) -> Any:
    """From the series at the branch point, at zero or at infinity."""
    is_near = abs(z + 1 / math.e) < 0.3
    if is_near and (k == 0 or (k == -1 and z.imag >= 0) or (k == 1 and z.imag < 0)):
        root = np.sqrt(2 * (math.e * z + 1)) * (1 if k == 0 else -1)
        return -1 + root - root * root / 3
    if k == 0 and -1 < z.real < 1.5 and abs(z.imag) < 1 and z.real > -2.5 * abs(z.imag) - 0.2:
        return z * (60 + z * (114 + 17 * z)) / (60 + z * (174 + 101 * z))
    if k == -1 and z.imag == 0 and -1 / math.e <= z.real < 0:
        return np.log(-z.real) + 0j
    outer = np.log(z) + 1j * math.tau * k
    return outer - np.log(outer)


@internal
def _towards_lambert(w: Any, z: Any) -> Any:
    """One of Halley's steps."""
    excess = w - z * np.exp(-w)
    return w - excess / (w + 1 - (w + 2) * excess / (2 * w + 2))


@internal
def _lambert(z: Any, k: int) -> Any:
    """The search is a constant. The two steps from its root carry the derivatives."""
    if not np.isfinite(z) or (z == 0 and k != 0):
        return np.log(z) + (1j * math.tau * k if z != 0 else 0j)
    fixed = constant(z)
    w = _lambert_guess(fixed, k)
    for _ in range(100 if w != -1 else 0):
        w, earlier = _towards_lambert(w, fixed), w
        if abs(w - earlier) <= 1e-8 * abs(w):
            break
    return w if w == -1 else _towards_lambert(_towards_lambert(w, z), z)


@generic(sp.lambertw)
def lambertw(z: Any, k: int = 0) -> Any:
    points = flat(np.asarray(z, complex))
    result = np.empty_like(points)
    for at, point in enumerate(points):
        result[at] = _lambert(point, k)
    return result.reshape(np.shape(z))[()]
