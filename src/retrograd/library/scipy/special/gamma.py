"""Relatives of the gamma function."""

import math
from typing import Any

import numpy as np
import scipy.special as sp

from retrograd.library.primitives import special
from retrograd.library.registry import Arrays, implements


@implements(sp.polygamma, arrays=Arrays.ELEMENTWISE)
def polygamma(n: Any, x: Any) -> Any:
    if n == 0:
        return special("psi", x)
    return (2 * (n % 2) - 1) * special("gamma", n + 1) * special("_zeta", n + 1, x)


@implements(sp.zeta, arrays=Arrays.ELEMENTWISE)
def zeta(x: Any, q: Any = None) -> Any:
    return special("_riemann_zeta", x) if q is None else special("_zeta", x, q)


@implements(sp.multigammaln, arrays=Arrays.ELEMENTWISE)
def multigammaln(a: Any, d: int) -> Any:
    if a <= (d - 1) / 2:
        raise ValueError(f"condition a ({a}) > 0.5 * (d-1) ({(d - 1) / 2}) not met")
    total = np.float64(d * (d - 1) / 4 * math.log(math.pi))
    for k in range(d):
        total += special("gammaln", a - k / 2)
    return total


@implements(sp.factorial, arrays=Arrays.ELEMENTWISE)
def factorial(n: Any, exact: bool = False) -> Any:
    if exact:
        return math.factorial(n) if n >= 0 else 0
    return 0.0 if n < 0 else special("gamma", n + 1)


@implements(sp.factorial2, arrays=Arrays.ELEMENTWISE)
def factorial2(n: int, exact: bool = False) -> Any:
    total = int(n >= 0) if exact else np.float64(n >= 0)
    for factor in range(n, 1, -2):
        total *= factor
    return total


@implements(sp.comb, arrays=Arrays.ELEMENTWISE)
def comb(N: Any, k: Any, *, exact: bool = False) -> Any:
    if exact:
        return math.comb(N, k) if 0 <= k <= N else 0
    return special("binom", N, k) if 0 <= k <= N else 0.0


@implements(sp.perm, arrays=Arrays.ELEMENTWISE)
def perm(N: Any, k: Any, exact: bool = False) -> Any:
    if exact:
        return math.perm(N, k) if 0 <= k <= N else 0
    return special("poch", N - k + 1, k) if 0 <= k <= N else 0.0


@implements(sp.chdtr)
def chdtr(v: Any, x: Any, /) -> Any:
    return sp.gammainc(v / 2, x / 2)


@implements(sp.chdtrc)
def chdtrc(v: Any, x: Any, /) -> Any:
    return sp.gammaincc(v / 2, x / 2)


@implements(sp.pdtr)
def pdtr(k: Any, m: Any, /) -> Any:
    return sp.gammaincc(np.floor(k) + 1, m)
