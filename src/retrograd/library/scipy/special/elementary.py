"""Short formulas, which are written here so that they fuse and vectorise."""

import math
from typing import Any

import numpy as np
import scipy.special as sp

from retrograd.library.primitives import absorb, as_operands, special
from retrograd.library.registry import Arrays, implements, internal

_ROOT_HALF = math.sqrt(0.5)


@implements(sp.erf)
def erf(x: Any, /) -> Any:
    return type(as_operands(sp.erf, x)[0])(math.erf(x))


@implements(sp.erfc)
def erfc(x: Any, /) -> Any:
    return type(as_operands(sp.erfc, x)[0])(math.erfc(x))


@implements(sp.ndtr)
def ndtr(x: Any, /) -> Any:
    return type(as_operands(sp.ndtr, x)[0])(0.5 * math.erfc(-_ROOT_HALF * float(x)))


@implements(sp.expit)
def expit(x: Any, /) -> Any:
    (x,) = as_operands(sp.expit, x)
    decay = np.exp(x if x < 0 else -x)  # which cannot overflow, so that the slope stays finite
    return (decay if x < 0 else 1) / (1 + decay)


@implements(sp.log_expit)
def log_expit(x: Any, /) -> Any:
    (x,) = as_operands(sp.log_expit, x)
    return (x if x < 0 else 0) - np.log1p(np.exp(x if x < 0 else -x))


@implements(sp.logit)
def logit(x: Any, /) -> Any:
    (x,) = as_operands(sp.logit, x)
    return 2 * np.arctanh(2 * x - 1) if 0.3 < x < 0.65 else np.log(x / (1 - x))


@implements(sp.xlogy)
def xlogy(x: Any, y: Any, /) -> Any:
    x, y = as_operands(sp.xlogy, x, y)
    return type(x)(0) if x == 0 and (y <= 0 or y == math.inf) else x * np.log(y)


@implements(sp.xlog1py)
def xlog1py(x: Any, y: Any, /) -> Any:
    x, y = as_operands(sp.xlog1py, x, y)
    return type(x)(0) if x == 0 and (y <= -1 or y == math.inf) else x * np.log1p(y)


@implements(sp.entr)
def entr(x: Any, /) -> Any:
    (x,) = as_operands(sp.entr, x)
    return -math.inf if x < 0 else -sp.xlogy(x, x)


@implements(sp.rel_entr)
def rel_entr(x: Any, y: Any, /) -> Any:
    x, y = as_operands(sp.rel_entr, x, y)
    if x < 0 or y < 0:
        return x + y + math.inf if x != x or y != y else math.inf
    if x == 0 and y == y:
        return type(x)(0)
    return x * (np.log1p((x - y) / y) if y < 2 * x < 4 * y else np.log(x) - np.log(y))


@implements(sp.kl_div)
def kl_div(x: Any, y: Any, /) -> Any:
    return sp.rel_entr(x, y) - x + y


@implements(sp.huber)
def huber(delta: Any, r: Any, /) -> Any:
    delta, r = as_operands(sp.huber, delta, r)
    return math.inf if delta < 0 else r * r / 2 if abs(r) <= delta else delta * (abs(r) - delta / 2)


@implements(sp.pseudo_huber)
def pseudo_huber(delta: Any, r: Any, /) -> Any:
    delta, r = as_operands(sp.pseudo_huber, delta, r)
    if delta == 0:
        return absorb(delta, abs(r) - delta)
    return type(r)(math.inf) if delta < 0 else r * r / (1 + np.hypot(1, r / delta))


@implements(sp.boxcox)
def boxcox(x: Any, lmbda: Any, /) -> Any:
    x, lmbda = as_operands(sp.boxcox, x, lmbda)
    return _power_transform(np.log(x), lmbda)


@implements(sp.boxcox1p)
def boxcox1p(x: Any, lmbda: Any, /) -> Any:
    x, lmbda = as_operands(sp.boxcox1p, x, lmbda)
    return _power_transform(np.log1p(x), lmbda)


@internal
def _power_transform(logarithm: Any, lmbda: Any) -> Any:
    if np.isinf(logarithm):
        return logarithm if lmbda == 0 else np.expm1(lmbda * logarithm) / lmbda
    return logarithm * sp.exprel(lmbda * logarithm)


@implements(sp.inv_boxcox)
def inv_boxcox(y: Any, lmbda: Any, /) -> Any:
    return np.exp(stretched(*as_operands(sp.inv_boxcox, y, lmbda)))


@implements(sp.inv_boxcox1p)
def inv_boxcox1p(y: Any, lmbda: Any, /) -> Any:
    return np.expm1(stretched(*as_operands(sp.inv_boxcox1p, y, lmbda)))


@internal
def stretched(x: Any, c: Any) -> Any:
    """`log1p(c * x) / c`, with its slopes where `c` is near zero."""
    t = absorb(c, x)
    return x * (1 - t * (1 / 2 - t * (1 / 3 - t / 4))) if abs(t) < 1e-4 else np.log1p(t) / c


@implements(sp.cbrt)
def cbrt(x: Any, /) -> Any:
    return np.cbrt(*as_operands(sp.cbrt, x))


@implements(sp.exp2)
def exp2(x: Any, /) -> Any:
    return np.exp2(*as_operands(sp.exp2, x))


@implements(sp.exp10)
def exp10(x: Any, /) -> Any:
    return np.power(10, *as_operands(sp.exp10, x))


@implements(sp.expm1)
def expm1(x: Any, /) -> Any:
    return np.expm1(*as_operands(sp.expm1, x))


@implements(sp.log1p)
def log1p(x: Any, /) -> Any:
    return np.log1p(*as_operands(sp.log1p, x))


@implements(sp.cosm1)
def cosm1(x: Any, /) -> Any:
    return -2 * np.sin(as_operands(sp.cosm1, x)[0] / 2) ** 2


if hasattr(sp, "softplus"):  # since SciPy 1.15

    @implements(sp.softplus, arrays=Arrays.FUSED)
    def softplus(x: Any) -> Any:
        return np.logaddexp(0, x)


@implements(sp.voigt_profile)
def voigt_profile(x: Any, sigma: Any, gamma: Any, /) -> Any:
    x, sigma, gamma = as_operands(sp.voigt_profile, x, sigma, gamma)
    if sigma == 0:  # Cauchy's density, and the first term of its blurring
        square = x * x + gamma * gamma
        blur = absorb(sigma * sigma, (3 * x * x - gamma * gamma) / (square * square))
        return gamma / math.pi / square * (1 + blur)
    real = special("wofz.complex", x * _ROOT_HALF / sigma, gamma * _ROOT_HALF / sigma)[0]
    return type(x)(real) / (sigma * math.sqrt(math.tau))
