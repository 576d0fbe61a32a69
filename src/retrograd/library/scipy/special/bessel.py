"""Relatives of the Bessel functions."""

import math
from typing import Any

import numpy as np
import scipy.special as sp

from retrograd.language.errors import Unsupported
from retrograd.library.complex_forms import complex_form
from retrograd.library.primitives import special
from retrograd.library.registry import Arrays, implements, internal
from retrograd.library.scipy.special.ufuncs import require_whole


def _spherical(function: Any, parity: int | None) -> None:
    """At `-z`, the function is `(-1) ** (n + parity)` times itself."""
    name = f"_{function.__name__}"

    @internal
    def value(n: Any, z: Any) -> Any:
        if parity is None:
            if z < 0:
                raise Unsupported("spherical_kn of a negative number is not supported")
            return special(name, n, z)
        sign = 1 - 2 * ((n + parity) % 2) if z < 0 else 1
        return sign * special(name, n, -z if z < 0 else z)

    lower, upper = (-1 if parity is None else 1), (1 if function is sp.spherical_in else -1)

    @implements(function, arrays=Arrays.ELEMENTWISE)
    def evaluate(n: Any, z: Any, derivative: bool = False) -> Any:
        require_whole(n, True)
        if not derivative:
            return value(n, z)
        below = lower * n * value(n - 1, z) if n else 0.0
        return (below + upper * (n + 1) * value(n + 1, z)) / (2 * n + 1)

    cylindrical = getattr(sp, f"{function.__name__[-2]}v")

    @complex_form(function)
    def of_complex(n: Any, z: Any, derivative: bool = False) -> Any:
        n, z = np.asarray(n), np.asarray(z)
        if derivative:
            below = np.where(n == 0, 0, lower * n * function(np.abs(n - 1), z))
            return (below + upper * (n + 1) * function(n + 1, z)) / (2 * n + 1)
        if np.any(z == 0):
            raise Unsupported("a spherical Bessel function of a complex zero")
        return math.sqrt(math.pi / 2) / np.sqrt(z) * cylindrical(n + 0.5, z)


_spherical(sp.spherical_jn, 0)
_spherical(sp.spherical_yn, 1)
_spherical(sp.spherical_in, 0)
_spherical(sp.spherical_kn, None)


def _slope_of(derivative: Any, function: Any, alternates: bool, sign: int) -> None:
    @implements(derivative, arrays=Arrays.ELEMENTWISE)
    def evaluate(v: Any, z: Any, n: int = 1) -> Any:
        if n < 0:
            raise ValueError("n must be a non-negative integer")
        total, weight = function(v - n, z), 1.0
        for k in range(1, n + 1):
            weight *= (-1 if alternates else 1) * (n - k + 1) / k
            total += weight * function(v - n + 2 * k, z)
        return total * (sign / 2) ** float(n)


_slope_of(sp.jvp, sp.jv, True, 1)
_slope_of(sp.yvp, sp.yv, True, 1)
_slope_of(sp.ivp, sp.iv, False, 1)
_slope_of(sp.kvp, sp.kv, False, -1)
