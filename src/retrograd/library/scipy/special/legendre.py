"""Associated Legendre functions of whole degree, and spherical harmonics."""

import math
from typing import Any

import numpy as np
import scipy.special as sp

from retrograd.language.errors import Unsupported
from retrograd.library.primitives import as_operands, pair
from retrograd.library.registry import Arrays, implements, internal, internal_on


@internal
def _normalised(degree: int, order: int, x: float) -> Any:
    """The function over `(1 - x**2) ** (abs(order) / 2)`, scaled to make harmonics orthonormal."""
    m, earlier, current = abs(order), 0.0, 1 / math.sqrt(4 * math.pi)
    for k in range(1, m + 1):
        current *= math.sqrt(1 + 0.5 / k) * (-1 if order > 0 else 1)
    for n in range(m + 1, degree + 1):
        rise = math.sqrt((4 * n * n - 1) / (n * n - m * m))
        earlier, current = current / rise, rise * (x * current - earlier)
    return current if m <= degree else 0.0


@implements(sp.lpmv)
def lpmv(m: Any, v: Any, x: Any, /) -> Any:
    if m != np.floor(m * 1.0) or v != np.floor(v * 1.0) or v < 0:
        raise Unsupported(f"an order of {m} and a degree of {v} are not supported")
    order, degree, size = int(m), int(v), 4 * math.pi / (2 * int(v) + 1)
    scale = math.sqrt(size)
    for k in range(degree - abs(order) + 1, degree + abs(order) + 1 if abs(order) <= degree else 0):
        scale = scale * math.sqrt(k) if order > 0 else scale / math.sqrt(k)
    sines = ((1 - x) * (1 + x)) ** (abs(order) / 2) if order else 1.0
    is_defined = order >= -degree and (abs(x) <= 1 or order == 0)
    found = scale * sines * _normalised(degree, order, float(x)) if is_defined else math.nan
    return type(as_operands(sp.lpmv, m, v, x)[0])(found)


@internal_on(Arrays.ELEMENTWISE)
def _polar_part(n: int, m: int, theta: Any) -> Any:
    sine = math.sin(theta)  # not `abs`, whose slope at the pole would be zero
    sines = (-sine if sine < 0 else sine) ** float(abs(m)) if m else 1.0
    return np.float64(sines * _normalised(int(n | 0), int(m | 0), math.cos(theta)))


if hasattr(sp, "sph_harm_y"):  # since SciPy 1.15

    @implements(sp.sph_harm_y)
    def sph_harm_y(n: Any, m: Any, theta: Any, phi: Any) -> Any:
        size, angle = _polar_part(n, m, theta), np.multiply(m, phi)
        return pair(size * np.cos(angle), size * np.sin(angle))
