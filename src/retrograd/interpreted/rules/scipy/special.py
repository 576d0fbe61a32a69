"""`scipy.special`, whose slopes are in the compiler's table."""

from functools import cache, partial
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import special
from scipy.special import _spherical_bessel

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, holds_active, values_of
from retrograd.interpreted.elementwise import Rule, apply, is_complex, rule_for, times
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import agreeing, order, with_value
from retrograd.interpreted.rules.numpy.ufuncs import choose, valued
from retrograd.ir.ops.special import UFUNC_LOOPS, special_ops
from retrograd.library.scipy.special.incomplete import SHAPE_SLOPES

# Their slopes are written with one another alone, and hold for complex operands too.
_ANALYTIC = frozenset({"jv", "yv", "iv", "kv", "expi", "exp1", "erfi", "erfcx", "dawsn", "airy"})


def _from_table(ufunc: Any, names: list[str], *operands: Any) -> Any:
    if any(map(is_complex, operands)) and ufunc.__name__ not in _ANALYTIC:
        return NotImplemented
    if ufunc.__name__ in SHAPE_SLOPES and holds_active(operands[:-1]):
        return apply(_with_shape_slopes(ufunc), ufunc, *operands)
    if ufunc in (special.kn, special.yn, special.expn):  # SciPy truncates their orders
        operands = np.trunc(operands[0]), *operands[1:]
    if ufunc.nout == 1:
        return apply(rule_for(names[0], ufunc.nin), ufunc, *operands)
    outputs = (partial(_output, ufunc, k) for k in range(ufunc.nout))
    return tuple(
        apply(rule_for(name, ufunc.nin), f, *operands)
        for name, f in zip(names, outputs, strict=True)
    )


@cache
def _with_shape_slopes(ufunc: Any) -> Rule:
    """The table's rule, with the library's series for the shapes, run for each element."""
    by_shape, sign, is_inverse = SHAPE_SLOPES[ufunc.__name__]
    last: Any = rule_for(special_ops(ufunc.__name__)[0].name, ufunc.nin).shares[-1]

    def share(k: int, adjoint: Any, *known: Any) -> Any:
        *shapes, x, result = known
        values = np.asarray(values_of(result))
        given = call(np.broadcast_arrays, *shapes, result if is_inverse else x)
        slopes = [
            call(by_shape, k, *(each[at] for each in given))
            if np.isfinite(value)
            else (0.0 if np.isinf(value) else np.nan)
            for at, value in np.ndenumerate(values)
        ]
        found = times(adjoint, sign * asarray(slopes).reshape(values.shape)[()])
        return last(-found, *known) if is_inverse else found

    shares = [*(partial(share, k) for k in range(ufunc.nin - 1)), last]
    return Rule(shares, [range(ufunc.nin + 1)] * ufunc.nin)


def _output(ufunc: Any, k: int, *operands: Any) -> Any:
    return ufunc(*operands)[k]


valued(special.xlogy, lambda x, y: x * np.log(choose((x == 0) & (y == 0), 1.0, y)))
valued(special.xlog1py, lambda x, y: x * np.log1p(choose((x == 0) & (y == -1), 0.0, y)))
for _name in ("erf", "erfc", "expm1", "log1p", "cbrt", "exp2"):
    rule(getattr(special, _name))(partial(apply, rule_for(_name), getattr(special, _name)))
for _name, _ufunc in vars(special._ufuncs).items():
    _codes = [] if _name == "_spherical_kn" else special_ops(_name)  # which has a formula below
    if _codes and len(_codes) == _ufunc.nout and "D" not in UFUNC_LOOPS[_codes[0].name].types:
        rule(_ufunc)(partial(_from_table, _ufunc, [each.name for each in _codes]))


@rule(special.lambertw)
def _lambertw(z: Any, k: Any = 0, tol: float = 1e-8) -> Any:
    z, value = asarray(z), special.lambertw(values_of(z), k, tol)
    found = value
    for _ in range(order()):  # as in `equations.corrected`
        found = found - with_value(0 * value, found * np.exp(found) - z) / (
            np.exp(value) * (1 + value)
        )
    return found


@rule(special.logsumexp)
def _logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """SciPy's own source treats the largest elements apart, which at a tie is a kink."""
    value = special.logsumexp(values_of(a), axis, values_of(b), keepdims, return_sign)
    if b is not None:  # a term of no weight must not set the scale
        a, b = call(np.broadcast_arrays, a, b)
    counts = True if b is None else values_of(b) != 0
    top = np.max(np.real(values_of(a)) * 1.0, axis, keepdims=True, initial=-np.inf, where=counts)
    with np.errstate(all="ignore"):
        terms = call(np.exp, asarray(a) - np.where(np.isfinite(top), top, 0))
        if b is not None:
            terms = b * choose(counts | np.isfinite(terms), terms, 0)
        total = call(np.sum, terms, axis, keepdims=keepdims)
        if not return_sign:
            return with_value(value, np.log(total))
        return with_value(value[0], np.log(abs(total))), with_value(value[1], np.sign(total))


rule(special.factorial)(lambda n: call(special.gamma, asarray(n) + 1) * (asarray(n) >= 0))


def _spherical_slope(function: Any, below: int, above: int, n: Any, z: Any) -> Any:
    lower, higher = (call(function, k, z) for k in (np.maximum(n - 1, 0), n + 1))
    return (below * n * lower + above * (n + 1) * higher) / (2 * n + 1)


for _name, _signs in {"jn": (1, -1), "yn": (1, -1), "in": (1, 1), "kn": (-1, -1)}.items():
    _own = vars(_spherical_bessel)[f"_spherical_{_name}"]
    valued(
        vars(_spherical_bessel)[f"_spherical_{_name}_d"], partial(_spherical_slope, _own, *_signs)
    )


valued(
    _spherical_bessel._spherical_kn, lambda n, z: special.kv(n + 0.5, z) * (np.pi / 2 / z) ** 0.5
)


def _harmonic(self: Any, n: Any, m: Any, theta: Any, phi: Any) -> Any:
    """A spherical harmonic. The sine is a factor, so that it has its derivatives at the poles."""
    if self is not special.sph_harm_y or np.ndim(n) or np.ndim(m):
        return NotImplemented
    value, k = self(n, m, values_of(theta), values_of(phi)), abs(m)
    if k > n:
        return value
    norm = np.sqrt((2 * n + 1) / (4 * np.pi) / special.poch(n - k + 1, 2 * k)) * (-1) ** max(m, 0)
    series = legendre.legder(np.eye(n + 1)[n], k)
    polar = call(np.sin, theta) ** k * call(legendre.legval, call(np.cos, theta), series)
    return agreeing(value, norm * polar * call(np.exp, 1j * m * asarray(phi)), "this harmonic")


if hasattr(special, "sph_harm_y"):
    rule(type(special.sph_harm_y).__call__)(
        lambda *args: _harmonic(*args) if len(args) == 5 else NotImplemented
    )
