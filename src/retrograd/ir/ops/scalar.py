"""Elementwise ops on scalars, each stated once: type rule, evaluation and partials.

Operands have one type, except that an operand of one lane is repeated to match the others.
All are total. Integers wrap; integer `floordiv` and `mod` by zero give 0, and a shift by a
count outside the type's width shifts every bit out, as in NumPy.

A partial is a number, a Term, a `When`, an `Absorbing`, or None where the slope is zero.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import Any

import numpy as np

from retrograd.ir.nodes import Effect, OpCode, Value
from retrograd.ir.ops.registry import register, require
from retrograd.ir.terms import Term
from retrograd.ir.types import BOOL, I64, Scalar, Type


class Rounding(Enum):
    """The attr of a float `add`, `sub` or `mul`. A sum with None rounds exactly as written."""

    LOOSE = "loose"  # not yet settled: it may still fuse with a product, or be reordered
    REORDER = "reorder"  # a term of a sum that nothing else in its loop reads
    REPEATED = "repeated"  # a product that is also computed elsewhere, and so must not fuse


@dataclass(frozen=True, slots=True)
class When:
    """A slope of one where `condition` holds. Elsewhere nothing passes, not even NaN."""

    condition: Term


@dataclass(frozen=True, slots=True)
class Absorbing:
    """A slope that is itself a derivative, so that its zeros absorb too."""

    slope: Term


@dataclass(frozen=True, slots=True)
class Underived:
    """A slope that is not known. It is an error only if that operand is differentiated."""

    message: str


def _common_type(args: tuple[Value, ...], kinds: str) -> Scalar:
    first = args[0].type
    if not isinstance(first, Scalar) or first.kind not in kinds:
        raise TypeError(f"an operand cannot be {first}")
    for arg in args[1:]:
        other = arg.type
        if other != first:
            if not isinstance(other, Scalar) or other.with_lanes(1) != first.with_lanes(1):
                raise TypeError(f"operands differ: {first} and {other}")
            first = first.with_lanes(max(first.lanes, other.lanes))
    return first


def _scalar_op(
    name: str,
    arity: int,
    kinds: str,
    evaluate: Callable[..., Any],
    partials: Callable[..., tuple[Any, ...]] | None = None,
    *,
    predicate: bool = False,
) -> OpCode:
    def infer(args: tuple[Value, ...], attr: Any) -> tuple[Type, ...]:
        require(len(args) == arity, "wrong number of operands")
        type = _common_type(args, kinds)
        return (BOOL.with_lanes(type.lanes) if predicate else type,)

    def run(op: Any, *operands: Any) -> Any:
        return evaluate(*operands)

    return register(OpCode(name, Effect.NONE, infer, run, partials, elementwise=True))


def _function(name: str, evaluate: Callable[..., Any], slope: Callable[..., Any]) -> OpCode:
    return _scalar_op(name, 1, "f", evaluate, lambda x, out: (slope(x, out),))


def flat(*terms: Term) -> tuple[None, ...]:
    """The partials of an op whose slopes are all zero."""
    return (None,) * (len(terms) - 1)


def _either(second: Term) -> tuple[When, When]:
    return When(~second), When(second)


def _from_math(function: Callable[..., float]) -> Callable[..., Any]:
    """A function that only `math` has, with NumPy's way of taking arrays and reporting errors."""

    def evaluate(x: Any) -> Any:
        if isinstance(x, np.ndarray) and x.ndim:
            return np.vectorize(evaluate, [x.dtype])(x)
        try:
            return function(x)
        except OverflowError:
            return math.inf
        except ValueError:
            if function is math.lgamma:
                return math.inf
            return math.copysign(math.inf, x) if x == 0 else math.nan

    return evaluate


def _fused(x: Any, y: Any, z: Any) -> Any:
    if np.ndim(x + y + z) or not np.isfinite([x, y, z, x * y + z]).all():
        return x * y + z
    return float(Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z)))


def _power_partials(x: Term, y: Term, out: Term) -> tuple[Term, Term]:
    # At x = 0 the power is flat in y, and at y = 0 it is flat in x: neither is 0 * inf.
    return y.op("scale", x.op("pow", y - 1)), out.op("scale", x.op("log"))


def _tanh_slope(x: Term, out: Term) -> Term:
    # 1 - out ** 2 rounds to zero in the tails, long before the slope does.
    # Unlike `abs`, a select has a slope at zero, which the third derivative needs.
    decay = (2 * (x < 0).op("select", x, -x)).op("exp")
    return 4 * decay / ((1 + decay) * (1 + decay))


def _atan2_partials(y: Term, x: Term, out: Term) -> tuple[Term, Term]:
    radius = x.op("hypot", y)
    return x / radius / radius, -y / radius / radius


def _hypot_partials(x: Term, y: Term, out: Term) -> tuple[Term, Term]:
    length = out.op("eq", 0).op("select", 1, out)  # as for `abs`, the slope at zero is zero
    return x / length, y / length


def sign_of(x: Term) -> Term:
    return (x > 0).op("select", 1, (x < 0).op("select", -1, x - x))


ADD = _scalar_op("add", 2, "fiu", np.add, lambda x, y, out: (1, 1))
SUB = _scalar_op("sub", 2, "fiu", np.subtract, lambda x, y, out: (1, -1))
MUL = _scalar_op("mul", 2, "fiu", np.multiply, lambda x, y, out: (y, x))
DIV = _scalar_op("div", 2, "f", np.divide, lambda x, y, out: (1 / y, -out * (1 / y)))
FMA = _scalar_op("fma", 3, "f", _fused, lambda x, y, z, out: (y, x, 1))
NEG = _scalar_op("neg", 1, "fiu", np.negative, lambda x, out: (-1,))
ABS = _scalar_op("abs", 1, "fiu", np.abs, lambda x, out: (sign_of(x),))
FLOORDIV = _scalar_op("floordiv", 2, "fiu", np.floor_divide, flat)
MOD = _scalar_op("mod", 2, "fiu", np.mod, lambda x, y, out: (1, -x.op("floordiv", y)))
FMOD = _scalar_op("fmod", 2, "f", np.fmod, lambda x, y, out: (1, ((out - x) / y).op("rint")))
POW = _scalar_op("pow", 2, "f", np.power, _power_partials)

# Python's min and max keep the first operand unless the second beats it; NumPy's keep a NaN.
MIN = _scalar_op(
    "min", 2, "fiu", lambda x, y: np.where(y < x, y, x), lambda x, y, out: _either(y < x)
)
MAX = _scalar_op(
    "max", 2, "fiu", lambda x, y: np.where(y > x, y, x), lambda x, y, out: _either(y > x)
)
MINIMUM = _scalar_op(
    "minimum", 2, "f", np.minimum, lambda x, y, out: _either((y < x) | y.op("ne", y))
)
MAXIMUM = _scalar_op(
    "maximum", 2, "f", np.maximum, lambda x, y, out: _either((y > x) | y.op("ne", y))
)
EXTREMES = frozenset({MIN, MAX, MINIMUM, MAXIMUM})

# Note [Zero absorbs]. In the chain rule, zero times anything is zero, even infinity or NaN. That
# holds for either factor, since the two modes multiply in opposite orders and must agree. `absorb`
# is that product, and `scale(d, slope)` a cheaper one for where `d` is finite. They are ops with
# the product rule as their derivative: as selects they would lose the Hessian at a zero residual.
SCALE = _scalar_op(
    "scale", 2, "f", lambda d, s: np.where(d == 0, 0, d * s), lambda d, s, out: (s, Absorbing(d))
)
ABSORB = _scalar_op(
    "absorb",
    2,
    "f",
    lambda x, y: np.where((x == 0) | (y == 0), 0, x * y),
    lambda x, y, out: (Absorbing(y), Absorbing(x)),
)
STOP_GRADIENT = _scalar_op("stop_gradient", 1, "f", lambda x: x, flat)

# order(): how often the code around it will be differentiated. It is a constant before the first.
UNKNOWN_ORDER = 3
ORDER = register(OpCode("order", Effect.READ, lambda args, _: (I64,), lambda op: UNKNOWN_ORDER))
# closure(truth): whether it holds here, or is on the edge of where it does. It goes with `order`.
CLOSURE = register(OpCode("closure", Effect.NONE, lambda args, _: (BOOL,), lambda op, truth: truth))

FLOOR = _scalar_op("floor", 1, "f", np.floor, flat)
CEIL = _scalar_op("ceil", 1, "f", np.ceil, flat)
TRUNC = _scalar_op("trunc", 1, "f", np.trunc, flat)
RINT = _scalar_op("rint", 1, "f", np.rint, flat)
COPYSIGN = _scalar_op(
    "copysign", 2, "f", np.copysign, lambda x, y, out: (sign_of(x).op("mul", _unit(y)), None)
)


def _bell(x: Term, sign: int = 1) -> Term:
    return sign * 2 / math.sqrt(math.pi) * (-x * x).op("exp")


def _unit(y: Term) -> Term:
    return Term(y.emit, y.emit("copysign", 1, y.value))


SQRT = _function("sqrt", np.sqrt, lambda x, out: 0.5 / out)
CBRT = _function("cbrt", np.cbrt, lambda x, out: 1 / (3 * out * out))
EXP = _function("exp", np.exp, lambda x, out: out)
EXP2 = _function("exp2", np.exp2, lambda x, out: math.log(2) * out)
EXPM1 = _function("expm1", np.expm1, lambda x, out: x.op("exp"))
LOG = _function("log", np.log, lambda x, out: 1 / x)
LOG2 = _function("log2", np.log2, lambda x, out: (1 / math.log(2)) / x)
LOG10 = _function("log10", np.log10, lambda x, out: (1 / math.log(10)) / x)
LOG1P = _function("log1p", np.log1p, lambda x, out: 1 / (1 + x))
SIN = _function("sin", np.sin, lambda x, out: x.op("cos"))
COS = _function("cos", np.cos, lambda x, out: -x.op("sin"))
TAN = _function("tan", np.tan, lambda x, out: 1 + out * out)
ASIN = _function("asin", np.arcsin, lambda x, out: 1 / ((1 - x) * (1 + x)).op("sqrt"))
ACOS = _function("acos", np.arccos, lambda x, out: -1 / ((1 - x) * (1 + x)).op("sqrt"))
ATAN = _function("atan", np.arctan, lambda x, out: 1 / (1 + x * x))
SINH = _function("sinh", np.sinh, lambda x, out: x.op("cosh"))
COSH = _function("cosh", np.cosh, lambda x, out: x.op("sinh"))
TANH = _function("tanh", np.tanh, _tanh_slope)
ASINH = _function("asinh", np.arcsinh, lambda x, out: 1 / x.op("hypot", 1))
ACOSH = _function("acosh", np.arccosh, lambda x, out: 1 / ((x - 1).op("sqrt") * (x + 1).op("sqrt")))
ATANH = _function("atanh", np.arctanh, lambda x, out: 1 / ((1 - x) * (1 + x)))
ERF = _function("erf", _from_math(math.erf), lambda x, out: _bell(x))
ERFC = _function("erfc", _from_math(math.erfc), lambda x, out: _bell(x, -1))
ATAN2 = _scalar_op("atan2", 2, "f", np.arctan2, _atan2_partials)
HYPOT = _scalar_op("hypot", 2, "f", np.hypot, _hypot_partials)

GAMMA = _function("gamma", _from_math(math.gamma), lambda x, out: out * x.op("scipy.psi"))
LGAMMA = _function("lgamma", _from_math(math.lgamma), lambda x, out: x.op("scipy.psi"))

AND = _scalar_op("and", 2, "iub", np.bitwise_and)
OR = _scalar_op("or", 2, "iub", np.bitwise_or)
XOR = _scalar_op("xor", 2, "iub", np.bitwise_xor)
NOT = _scalar_op("not", 1, "iub", np.invert)
SHL = _scalar_op("shl", 2, "iu", np.left_shift)
SHR = _scalar_op("shr", 2, "iu", np.right_shift)
WRAP = _scalar_op("wrap", 2, "i", lambda index, extent: index + extent if index < 0 else index)

LT = _scalar_op("lt", 2, "fiu", np.less, predicate=True)
LE = _scalar_op("le", 2, "fiu", np.less_equal, predicate=True)
EQ = _scalar_op("eq", 2, "fiub", np.equal, predicate=True)
NE = _scalar_op("ne", 2, "fiub", np.not_equal, predicate=True)


def _select_type(args: tuple[Value, ...], attr: Any) -> tuple[Type, ...]:
    require(len(args) == 3, "wrong number of operands")
    condition, type = _common_type(args[:1], "b"), _common_type(args[1:], "fiub")
    return (type.with_lanes(max(type.lanes, condition.lanes)),)


def _convert_type(args: tuple[Value, ...], to: Scalar) -> tuple[Type, ...]:
    require(len(args) == 1 and _common_type(args, "fiub").lanes in (1, to.lanes), "lanes differ")
    return (to,)


SELECT = register(
    OpCode(
        "select",
        Effect.NONE,
        _select_type,
        lambda op, condition, x, y: np.where(condition, x, y),
        lambda condition, x, y, out: (None, When(condition), When(~condition)),
        elementwise=True,
    )
)

# NumPy's `astype` to the type in attr. A float beyond the integer type gives an arbitrary value.
CONVERT = register(
    OpCode(
        "convert",
        Effect.NONE,
        _convert_type,
        lambda op, x: np.asarray(x).astype(op.attr.dtype),
        lambda x, out: (1,),
        elementwise=True,
    )
)
