"""`scipy.special`. Short formulas are written here, so that they fuse and vectorise.

The other functions take their values from SciPy, and their slopes from `ir/ops/special.py`.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.special as sp

from retrograd.ir.ops.special import UFUNC_LOOPS, special_ops
from retrograd.language.errors import Unsupported
from retrograd.library.complex_forms import complex_form, generic
from retrograd.library.constants import from_constants
from retrograd.library.primitives import as_operands, constant, flat, pair, refuse, special
from retrograd.library.registry import Arrays, implements, internal
from retrograd.library.scipy.incomplete import SHAPE_SLOPES

_ROOT_HALF = math.sqrt(0.5)


def _from_scipy(ufunc: Any, by_degree: bool) -> None:
    name = ufunc.__name__
    is_polynomial = name.startswith("eval_")

    @implements(ufunc)
    def evaluate(*args: Any) -> Any:
        if by_degree:
            _require_whole(args[0], is_polynomial)
        element, found = type(as_operands(ufunc, *args)[0]), special(name, *args)
        return tuple(element(each) for each in found) if ufunc.nout > 1 else element(found)


@internal
def _require_whole(n: Any, natural: bool) -> None:
    if n != np.floor(n * 1.0) or (natural and n < 0):
        raise Unsupported(f"a degree or an order of {n} is not supported")


def _of_complex(ufunc: Any) -> None:
    name = f"{ufunc.__name__}.complex"

    @complex_form(ufunc, of_reals=all(types[-1] in "FD" for types in ufunc.types))
    def evaluate(*args: Any) -> Any:
        *order, z = args
        if any(map(np.iscomplexobj, order)):
            refuse("the order of a Bessel function must be real", "pass a real number")
        real, imag = special(name, *order, z.real, z.imag)
        return pair(type(z.real)(real), type(z.real)(imag))


for _loop in UFUNC_LOOPS.values():
    if _loop.output or _loop.name[0] == "_" or _loop.name in SHAPE_SLOPES:
        continue
    if _loop.outputs == "D":
        _of_complex(_loop.ufunc)
    else:
        _from_scipy(_loop.ufunc, _loop.inputs[0] == "l")


# Elementary functions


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
    if delta <= 0:
        return type(r)(math.inf if delta < 0 else 0)
    return r * r / (1 + np.hypot(1, r / delta))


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


# Sums of exponentials


@internal
def _peak(a: Any, axis: Any) -> Any:
    """What is taken from exponents so that they cannot overflow. It cancels in the result."""
    top = np.max(a, axis, keepdims=True, initial=-math.inf)
    return constant(np.where(np.isfinite(top), top, 0))


@implements(sp.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    a = np.atleast_1d(a) * 1.0
    peak = _peak(a if b is None else np.where(np.not_equal(b, 0), a, -math.inf), axis)
    if b is None:
        total = np.sum(np.exp(a - peak), axis, keepdims=keepdims)
    else:  # a term of weight zero adds nothing, however large its exponent
        terms = np.exp(a - peak)
        terms = b * np.where(np.equal(b, 0) & ~np.isfinite(terms), 0, terms)
        total = np.sum(terms, axis, keepdims=keepdims)
    peak = np.sum(peak, axis, keepdims=keepdims)
    return (np.log(np.abs(total)) + peak, np.sign(total)) if return_sign else np.log(total) + peak


@implements(sp.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x) * 1.0
    weights = np.exp(x - _peak(x, axis))
    return weights / np.sum(weights, axis, keepdims=True)


@implements(sp.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x) * 1.0
    lowered = x - _peak(x, axis)
    return lowered - np.log(np.sum(np.exp(lowered), axis, keepdims=True))


# Relatives of the gamma function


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


# Orthogonal polynomials as objects, which can only be called


def _polynomial(name: str) -> None:
    evaluate = getattr(sp, f"eval_{name}")

    @implements(getattr(sp, name))
    def polynomial(*parameters: Any) -> Any:
        return partial(evaluate, *parameters)


for _name in vars(sp):
    if _name.startswith("eval_") and special_ops(_name):
        _polynomial(_name.removeprefix("eval_"))


@implements(sp.assoc_laguerre, arrays=Arrays.FUSED)
def assoc_laguerre(x: Any, n: Any, k: Any = 0.0) -> Any:
    return sp.eval_genlaguerre(n, k, x)


from_constants(sp, "roots_legendre roots_hermite roots_hermitenorm roots_laguerre roots_jacobi")
from_constants(sp, "jn_zeros jnp_zeros yn_zeros ai_zeros")


# Relatives of the Bessel functions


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
        _require_whole(n, True)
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


@implements(sp.voigt_profile)
def voigt_profile(x: Any, sigma: Any, gamma: Any, /) -> Any:
    x, sigma, gamma = as_operands(sp.voigt_profile, x, sigma, gamma)
    if sigma == 0:
        return gamma / math.pi / (x * x + gamma * gamma)
    real = special("wofz.complex", x * _ROOT_HALF / sigma, gamma * _ROOT_HALF / sigma)[0]
    return type(x)(real) / (sigma * math.sqrt(math.tau))
