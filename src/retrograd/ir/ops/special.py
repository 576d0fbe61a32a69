"""SciPy's special functions, as elementwise ops on float64. The values are SciPy's own.

The op `scipy.jv` runs the inner loop of the ufunc `jv`, which `runtime/natives.py` links. Each
slope is written with ops that have slopes themselves, so the table is closed to any order.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from retrograd.ir.nodes import Effect, OpCode, Value
from retrograd.ir.ops.registry import register, require
from retrograd.ir.ops.scalar import Underived, sign_of
from retrograd.ir.terms import Term
from retrograd.ir.types import F64, Type, element_of

_ROOT_PI, _ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)
_SMALL_PARAMETER = 1e-4  # of an elliptic integral, below which its slope comes from a series


@dataclass(frozen=True, slots=True)
class UfuncLoop:
    """One float of the results of one loop of a ufunc. A complex operand or result is two."""

    name: str
    types: str  # as in `ufunc.types`
    output: int

    @property
    def ufunc(self) -> Any:
        return getattr(import_module("scipy.special._ufuncs"), self.name)

    @property
    def inputs(self) -> str:
        return self.types.partition("->")[0]

    @property
    def outputs(self) -> str:
        return self.types.partition("->")[2]

    def evaluate(self, *operands: Any) -> Any:
        floats, args = iter(operands), []
        for code in self.inputs:
            value = next(floats) + 1j * next(floats) if code == "D" else next(floats)
            # The interpreted tier runs these slopes on complex values and fractional degrees too.
            is_wider = np.iscomplexobj(value) or (code == "l" and np.any(value % 1))
            args.append(np.asarray(value).astype(np.result_type(value, "d") if is_wider else code))
        found = self.ufunc(*args)
        if self.outputs == "D":
            found = found.real, found.imag
        return found[self.output] if isinstance(found, tuple) else found


UFUNC_LOOPS: dict[str, UfuncLoop] = {}  # by the name of the op
_BY_UFUNC: dict[str, list[OpCode]] = {}


def special_ops(ufunc: str) -> list[OpCode]:
    """The op for each result of one of SciPy's ufuncs, if it has any. `jv.complex` has two."""
    return _BY_UFUNC.get(ufunc, [])


def _float_op(name: str, evaluate: Callable[..., Any], partials: Callable[..., Any]) -> OpCode:
    """`partials` names the operands. For one of them, `...` says that the slope is not known."""
    names = partials.__code__.co_varnames[: partials.__code__.co_argcount - 1]

    def infer(args: tuple[Value, ...], attr: None) -> tuple[Type, ...]:
        lanes = max(element_of(arg.type).lanes for arg in args)
        fit = [arg.type in (F64, F64.with_lanes(lanes)) for arg in args]
        require(fit == [True] * len(names), f"{name} takes {len(names)} of f64")
        return (F64.with_lanes(lanes),)

    def slopes(*terms: Term) -> tuple[Any, ...]:
        found = partials(*terms)
        pairs = zip(names, found if isinstance(found, tuple) else (found,), strict=True)
        subject = name.split(".")[1].lstrip("_")
        return tuple(
            Underived(f"`{subject}` has no derivative by `{by}`") if slope is ... else slope
            for by, slope in pairs
        )

    run = lambda op, *operands: evaluate(*operands)  # noqa: E731
    return register(OpCode(name, Effect.NONE, infer, run, slopes, elementwise=True))


def _special(ufunc: str, *partials: Callable[..., Any], types: str = "") -> None:
    """A function of each result gives its slopes. By default, all are float64."""
    types = types or "d" * (partials[0].__code__.co_argcount - 1) + "->" + "d" * len(partials)
    for output, slopes in enumerate(partials):
        name = f"scipy.{ufunc}" + (f".{output}" if len(partials) > 1 else "")
        loop = UFUNC_LOOPS[name] = UfuncLoop(ufunc.partition(".")[0], types, output)
        _BY_UFUNC.setdefault(ufunc, []).append(_float_op(name, loop.evaluate, slopes))


def _f(name: str, *operands: Term | float) -> Term:
    """A special function of terms and numbers."""
    emit = next(each.emit for each in operands if isinstance(each, Term))
    values = (each.value if isinstance(each, Term) else each for each in operands)
    return Term(emit, emit(f"scipy.{name}", *values))


def _exp(x: Term) -> Term:
    return x.op("exp")


def _times_log(a: Term, logarithm: Term) -> Term:
    return a.op("scale", logarithm)


# tie(draw, parameter): the draw, which rejection sampling has made a rough function of that.
TIE_TO_DRAW = _float_op("numpy.draw", lambda x, _: x, lambda x, shape_parameter, out: (1, ...))


# Gamma and beta


def _reflected(x: Term, size: Term) -> Term:
    """The slope of `c / gamma(x)`, given `c * gamma(1 - x)`. It holds at the poles of `psi(x)`."""
    angle = math.pi * x
    return size * (angle.op("cos") - angle.op("sin") * _f("psi", 1 - x) / math.pi)


def _rgamma_slope(x: Term, out: Term) -> Term:
    return (x < 0.5).op("select", _reflected(x, _f("gamma", 1 - x)), -out * _f("psi", x))


def _by_divisor(x: Term, size: Term, out: Term) -> Term:
    """The slope of `out` by `x`, where `gamma(x)` divides it. `size` is as in `_reflected`."""
    at_pole = (x < 0.5).op("and", out.op("eq", 0))
    return at_pole.op("select", _reflected(x, size), -out * _f("psi", x))


def _poch_slopes(z: Term, m: Term, out: Term) -> tuple[Term, Term]:
    by_m = out * _f("psi", z + m)
    return by_m + _by_divisor(z, _f("gamma", z + m) * _f("gamma", 1 - z), out), by_m


def _betaln_slopes(a: Term, b: Term) -> tuple[Term, Term]:
    return _f("psi", a) - _f("psi", a + b), _f("psi", b) - _f("psi", a + b)


def _binom_slopes(n: Term, k: Term, out: Term) -> tuple[Term, Term]:
    by_rest = _by_divisor(n - k + 1, _f("beta", n + 1, k - n), out)
    return out * _f("psi", n + 1) + by_rest, -by_rest - out * _f("psi", k + 1)


def _gamma_density(a: Term, x: Term) -> Term:
    return _exp(_times_log(a - 1, x.op("log")) - x - _f("gammaln", a))


def _beta_density(a: Term, b: Term, x: Term) -> Term:
    powers = _times_log(a - 1, x.op("log")) + _times_log(b - 1, (-x).op("log1p"))
    return _exp(powers - _f("betaln", a, b))


def _student_density(df: Term, t: Term) -> Term:
    decay = (df + 1) / 2 * (t * t / df).op("log1p")
    return _exp(-decay - _f("betaln", df / 2, 0.5)) / df.op("sqrt")


_special("gamma", lambda z, out: out * _f("psi", z))
_special("gammaln", lambda x, out: _f("psi", x))
_special("loggamma", lambda z, out: _f("psi", z))
_special("gammasgn", lambda x, out: None)
_special("rgamma", _rgamma_slope)
_special("psi", lambda z, out: _f("_zeta", 2, z))
_special("_zeta", lambda x, q, out: (..., -x * _f("_zeta", x + 1, q)))
_special("_riemann_zeta", lambda x, out: ...)
_special("beta", lambda a, b, out: tuple(out * each for each in _betaln_slopes(a, b)))
_special("betaln", lambda a, b, out: _betaln_slopes(a, b))
_special("binom", _binom_slopes)
_special("poch", _poch_slopes)
_special("gammainc", lambda a, x, out: (..., _gamma_density(a, x)))
_special("gammaincc", lambda a, x, out: (..., -_gamma_density(a, x)))
_special("gammaincinv", lambda a, y, out: (..., 1 / _gamma_density(a, out)))
_special("gammainccinv", lambda a, y, out: (..., -1 / _gamma_density(a, out)))
_special("betainc", lambda a, b, x, out: (..., ..., _beta_density(a, b, x)))
_special("betaincc", lambda a, b, x, out: (..., ..., -_beta_density(a, b, x)))
_special("betaincinv", lambda a, b, y, out: (..., ..., 1 / _beta_density(a, b, out)))
_special("stdtr", lambda df, t, out: (..., _student_density(df, t)))
_special("stdtrit", lambda df, p, out: (..., 1 / _student_density(df, out)))


# Error functions and integrals


def _log_ndtr_slope(x: Term, out: Term) -> Term:
    left = 2 / _ROOT_TAU / _f("erfcx", -x / math.sqrt(2))
    return (x < 0).op("select", left, _exp(-x * x / 2 - out) / _ROOT_TAU)


def _owens_slopes(h: Term, a: Term, out: Term) -> tuple[Term, Term]:
    by_h = -_exp(-h * h / 2) * (a * h / math.sqrt(2)).op("erf") / (2 * _ROOT_TAU)
    return by_h, _exp(-h * h * (1 + a * a) / 2) / (math.tau * (1 + a * a))


def _expn_slope(n: Term, x: Term, out: Term) -> Term:
    return (n > 0).op("select", -_f("expn", n - 1, x), -out - out / x)


_special("erfcx", lambda x, out: 2 * x * out - 2 / _ROOT_PI)
_special("erfi", lambda z, out: 2 / _ROOT_PI * _exp(z * z))
_special("dawsn", lambda x, out: 1 - 2 * x * out)
_special("erfinv", lambda y, out: _ROOT_PI / 2 * _exp(out * out))
_special("erfcinv", lambda y, out: -_ROOT_PI / 2 * _exp(out * out))
_special("log_ndtr", _log_ndtr_slope)
_special("ndtri", lambda y, out: _ROOT_TAU * _exp(out * out / 2))
_special("owens_t", _owens_slopes)
_special(
    "fresnel",
    lambda z, out: (math.pi / 2 * z * z).op("sin"),
    lambda z, out: (math.pi / 2 * z * z).op("cos"),
)
_special("sici", lambda x, out: _f("_spherical_jn", 0, x.op("abs")), lambda x, out: x.op("cos") / x)
_special("expi", lambda x, out: _exp(x) / x)
_special("exp1", lambda z, out: -_exp(-z) / z)
_special("expn", lambda n, x, out: (..., _expn_slope(n, x, out)), types="ld->d")
_special("exprel", lambda x, out: _f("hyp1f1", 2, 3, x) / 2)


# Bessel functions


def _neighbours(name: str, v: Term, z: Term, sign: float) -> Term:
    return (_f(name, v - 1, z) + sign * _f(name, v + 1, z)) / 2


def _spherical(name: str, lower: float, upper: float) -> None:
    def slopes(n: Term, z: Term, out: Term) -> tuple[Any, Term]:
        below = n.op("scale", _f(name, (n - 1).op("max", 0), z))
        return ..., (lower * below + upper * (n + 1) * _f(name, n + 1, z)) / (2 * n + 1)

    _special(name, slopes, types="ld->d")


_special("j0", lambda x, out: -_f("j1", x))
_special("y0", lambda x, out: -_f("y1", x))
_special("i0", lambda x, out: _f("i1", x))
_special("k0", lambda x, out: -_f("k1", x))
_special("j1", lambda x, out: (_f("j0", x) - _f("jv", 2, x)) / 2)
_special("y1", lambda x, out: _f("y0", x) - out / x)
_special("i1", lambda x, out: (_f("i0", x) + _f("iv", 2, x)) / 2)
_special("k1", lambda x, out: -_f("k0", x) - out / x)
_special("i0e", lambda x, out: _f("i1e", x) - sign_of(x) * out)
_special("i1e", lambda x, out: (_f("i0e", x) + _f("ive", 2, x)) / 2 - sign_of(x) * out)
_special("k0e", lambda x, out: out - _f("k1e", x))
_special("k1e", lambda x, out: out - _f("k0e", x) - out / x)
_special("jv", lambda v, z, out: (..., _neighbours("jv", v, z, -1)))
_special("yv", lambda v, z, out: (..., _neighbours("yv", v, z, -1)))
_special("iv", lambda v, z, out: (..., _neighbours("iv", v, z, 1)))
_special("kv", lambda v, z, out: (..., -_neighbours("kv", v, z, 1)))
_special("ive", lambda v, z, out: (..., _neighbours("ive", v, z, 1) - sign_of(z) * out))
_special("kve", lambda v, z, out: (..., out - _neighbours("kve", v, z, 1)))
_special("yn", lambda n, x, out: (..., _neighbours("yn", n, x, -1)), types="ld->d")
_special("kn", lambda n, x, out: (..., -_neighbours("kn", n, x, 1)), types="ld->d")
_spherical("_spherical_jn", 1, -1)
_spherical("_spherical_yn", 1, -1)
_spherical("_spherical_in", 1, 1)
_spherical("_spherical_kn", -1, -1)
_special(
    "airy",
    lambda z, out: _f("airy.1", z),
    lambda z, out: z * _f("airy.0", z),
    lambda z, out: _f("airy.3", z),
    lambda z, out: z * _f("airy.2", z),
)


# Hypergeometric functions and elliptic integrals


def _ellipk_slope(m: Term) -> Term:
    return math.pi / 8 * _f("hyp2f1", 1.5, 1.5, 2, m)


def _ellipkm1_slope(p: Term, out: Term) -> Term:
    near_pole = (_f("ellipe", 1 - p) - p * out) / (2 * p * (1 - p))
    return -(p < 0.5).op("select", near_pole, _ellipk_slope(1 - p))


def _delta(phi: Term, m: Term) -> Term:
    return (1 - m * phi.op("sin") * phi.op("sin")).op("sqrt")


def _by_parameter(phi: Term, m: Term) -> tuple[Term, Term]:
    """The slopes by `m` of the incomplete integrals of the first kind and the second."""
    s, c = phi.op("sin"), phi.op("cos")
    first, second = _f("ellipkinc", phi, m), _f("ellipeinc", phi, m)
    of_first = (second / (1 - m) - first) / (2 * m) - s * c / (2 * (1 - m) * _delta(phi, m))
    sin2 = (phi - s * c) / 2  # the integrals of these powers of the sine
    sin4 = (3 * sin2 - s * s * s * c) / 4
    sin6 = (5 * sin4 - s * s * s * s * s * c) / 6
    small = m.op("abs") < _SMALL_PARAMETER
    return (
        small.op("select", sin2 / 2 + m * (0.75 * sin4 + m * (15 / 16) * sin6), of_first),
        small.op(
            "select", -sin2 / 2 - m * (sin4 / 4 + m * (3 / 16) * sin6), (second - first) / (2 * m)
        ),
    )


def _jacobi_slopes(output: int) -> Callable[..., tuple[Term, Term]]:
    def slopes(u: Term, m: Term, out: Term) -> tuple[Term, Term]:
        sn, cn, dn, phi = (_f(f"ellipj.{k}", u, m) for k in range(4))
        by_angle = (cn, -sn, -m * sn * cn / dn, u - u + 1)[output]
        by_m = -by_angle * dn * _by_parameter(phi, m)[0]
        return by_angle * dn, by_m - sn * sn / (2 * dn) if output == 2 else by_m

    return slopes


_special("hyp0f1", lambda v, z, out: (..., _f("hyp0f1", v + 1, z) / v))
_special("hyp1f1", lambda a, b, x, out: (..., ..., a / b * _f("hyp1f1", a + 1, b + 1, x)))
_special("hyperu", lambda a, b, x, out: (..., ..., -a * _f("hyperu", a + 1, b + 1, x)))
_special(
    "hyp2f1",
    lambda a, b, c, z, out: (..., ..., ..., a * b / c * _f("hyp2f1", a + 1, b + 1, c + 1, z)),
)
_special("ellipk", lambda m, out: _ellipk_slope(m))
_special("ellipkm1", _ellipkm1_slope)
_special("ellipe", lambda m, out: -math.pi / 8 * _f("hyp2f1", 0.5, 1.5, 2, m))
_special("ellipkinc", lambda phi, m, out: (1 / _delta(phi, m), _by_parameter(phi, m)[0]))
_special("ellipeinc", lambda phi, m, out: (_delta(phi, m), _by_parameter(phi, m)[1]))
_special("ellipj", *map(_jacobi_slopes, range(4)))


# Orthogonal polynomials. SciPy takes negative degrees too, and when interpreted, fractions.


def _lowered(factor: Term | float, name: str, n: Term, *rest: Term | float) -> Term:
    """A multiple of the polynomial of one degree less; zero for a constant."""
    return n.op("ne", 0).op("select", _f(f"eval_{name}", n - 1, *rest) * factor, 0)


def _legendre_slopes(n: Term, x: Term, out: Term) -> Any:
    return ..., _lowered(1, "gegenbauer", n.op("max", -1 - n), 1.5, x)


def _second_kind_slopes(n: Term, x: Term, out: Term) -> Any:
    slope = _lowered(2, "gegenbauer", n.op("max", -2 - n), 2, x)
    return ..., (n < -1).op("select", -slope, slope)


def _polynomial(name: str, slopes: Callable[..., Any]) -> None:
    _special(f"eval_{name}", slopes, types="l" + "d" * (slopes.__code__.co_argcount - 2) + "->d")


def _jacobi_polynomial_slopes(n: Term, alpha: Term, beta: Term, x: Term, out: Term) -> Any:
    factor = (n + alpha + beta + 1) / 2
    return ..., ..., ..., _lowered(factor, "jacobi", n, alpha + 1, beta + 1, x)


_polynomial("legendre", _legendre_slopes)
_polynomial("chebyt", lambda n, x, out: (..., _lowered(n, "chebyu", n, x)))
_polynomial("chebyu", _second_kind_slopes)
_polynomial("hermite", lambda n, x, out: (..., _lowered(2 * n, "hermite", n, x)))
_polynomial("hermitenorm", lambda n, x, out: (..., _lowered(n, "hermitenorm", n, x)))
_polynomial("laguerre", lambda n, x, out: (..., _lowered(-1, "genlaguerre", n, 1, x)))
_polynomial(
    "genlaguerre", lambda n, alpha, x, out: (..., ..., _lowered(-1, "genlaguerre", n, alpha + 1, x))
)
_polynomial(
    "gegenbauer",
    lambda n, alpha, x, out: (..., ..., _lowered(2 * alpha, "gegenbauer", n, alpha + 1, x)),
)
_polynomial("jacobi", _jacobi_polynomial_slopes)


# Functions of a complex number


@dataclass(frozen=True, slots=True)
class _Complex:
    real: Term
    imag: Term

    def __add__(self, other: "_Complex") -> "_Complex":
        return _Complex(self.real + other.real, self.imag + other.imag)

    def __mul__(self, other: "_Complex | float") -> "_Complex":
        if not isinstance(other, _Complex):
            return _Complex(self.real * other, self.imag * other)
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return _Complex(a * c - b * d, a * d + b * c)

    def plus(self, real: float, imag: float) -> "_Complex":
        return _Complex(self.real + real, self.imag + imag)

    def reciprocal(self) -> "_Complex":
        square = self.real * self.real + self.imag * self.imag
        return _Complex(self.real / square, -self.imag / square)

    def exp(self) -> "_Complex":
        return _Complex(*(_exp(self.real) * self.imag.op(name) for name in ("cos", "sin")))

    def through(self, ufunc: str, *order: Term) -> "_Complex":
        return _Complex(*(_f(f"{ufunc}.complex.{k}", *order, self.real, self.imag) for k in (0, 1)))


def _analytic(ufunc: str, derivative: Callable[..., Any], has_order: bool = False) -> None:
    """The slopes of both parts by both parts, from the derivative at `z`, given the result."""

    def of_part(part: int) -> Callable[..., Any]:
        def slopes(x: Term, y: Term, *order: Term) -> tuple[Any, Any]:
            z = _Complex(x, y)
            if (found := derivative(*order, z, z.through(ufunc, *order))) is ...:
                return ..., ...
            return (found.imag, found.real) if part else (found.real, -found.imag)

        if has_order:
            return lambda v, x, y, out: (..., *slopes(x, y, v))
        return lambda x, y, out: slopes(x, y)

    _special(f"{ufunc}.complex", of_part(0), of_part(1), types="d" * has_order + "D->D")


def _cylindrical(ufunc: str, lower: float, upper: float) -> None:
    def derivative(v: Term, z: _Complex, out: _Complex) -> _Complex:
        return z.through(ufunc, v - 1) * (lower / 2) + z.through(ufunc, v + 1) * (upper / 2)

    _analytic(ufunc, derivative, has_order=True)


_analytic("wofz", lambda z, out: (z * out * -2).plus(0, 2 / _ROOT_PI))
_analytic("erf", lambda z, out: (z * z * -1).exp() * (2 / _ROOT_PI))
_analytic("erfc", lambda z, out: (z * z * -1).exp() * (-2 / _ROOT_PI))
_analytic("erfcx", lambda z, out: (z * out * 2).plus(-2 / _ROOT_PI, 0))
_analytic("erfi", lambda z, out: (z * z).exp() * (2 / _ROOT_PI))
_analytic("dawsn", lambda z, out: (z * out * -2).plus(1, 0))
_analytic("gamma", lambda z, out: out * z.through("psi"))
_analytic("loggamma", lambda z, out: z.through("psi"))
_analytic("exp1", lambda z, out: (z * -1).exp() * z.reciprocal() * -1)
_analytic("expi", lambda z, out: z.exp() * z.reciprocal())
_analytic("psi", lambda z, out: ...)
for _name in ("jv", "yv", "hankel1", "hankel2"):
    _cylindrical(_name, 1, -1)
_cylindrical("iv", 1, 1)
_cylindrical("kv", -1, -1)
