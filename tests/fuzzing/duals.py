"""An oracle for derivatives: run a program's own source on dual numbers, under CPython."""

import math
from functools import partial, total_ordering
from types import SimpleNamespace

import numpy as np


class Kink(ArithmeticError):
    """The program branched where rounding could decide, so it has no one right derivative."""


def _binary(method):
    def apply(self, other):
        return NotImplemented if isinstance(other, np.ndarray) else method(self, lift(other))

    return apply


@total_ordering
class Dual:
    """A dual number of dual numbers, written out: the slopes along directions `u` and `w`, and
    the second derivative along both."""

    __slots__ = ("u", "uw", "value", "w")

    def __init__(self, value, u=0.0, w=0.0, uw=0.0):
        self.value, self.u, self.w, self.uw = float(value), u, w, uw

    def chain(self, value, slope, curvature):
        uw = slope * self.uw + curvature * self.u * self.w
        return Dual(value, slope * self.u, slope * self.w, uw)

    @_binary
    def __add__(self, other):
        return Dual(
            self.value + other.value, self.u + other.u, self.w + other.w, self.uw + other.uw
        )

    @_binary
    def __mul__(self, other):
        a, b = self, other
        uw = a.uw * b.value + a.u * b.w + a.w * b.u + a.value * b.uw
        return Dual(
            a.value * b.value, a.u * b.value + a.value * b.u, a.w * b.value + a.value * b.w, uw
        )

    __radd__, __rmul__ = __add__, __mul__
    __sub__ = _binary(lambda self, other: self + -other)
    __rsub__ = _binary(lambda self, other: other + -self)
    __truediv__ = _binary(lambda self, other: self * other**-1)
    __rtruediv__ = _binary(lambda self, other: other * self**-1)

    def __pow__(self, n):
        x = self.value
        return self.chain(x**n, n * x ** (n - 1), n * (n - 1) * x ** (n - 2))

    def __neg__(self):
        return self.chain(-self.value, -1.0, 0.0)

    def __abs__(self):
        return -self if self < 0 else self

    def __int__(self):
        return int(self.value)

    @_binary
    def __lt__(self, other):
        if abs(self.value - other.value) < 1e-9 and abs(self.u - other.u) > 1e-9:
            raise Kink
        return self.value < other.value

    @_binary
    def __eq__(self, other):
        return self.value == other.value


def lift(number):
    return number if isinstance(number, Dual) else Dual(number)


def _elementary(function, slope, curvature):
    def apply(number):
        x = lift(number)
        return x.chain(function(x.value), slope(x.value), curvature(x.value))

    return apply


def _sech2(x):
    return math.cosh(x) ** -2


MATH = SimpleNamespace(
    sin=_elementary(math.sin, math.cos, lambda x: -math.sin(x)),
    cos=_elementary(math.cos, lambda x: -math.sin(x), lambda x: -math.cos(x)),
    exp=_elementary(math.exp, math.exp, math.exp),
    tanh=_elementary(math.tanh, _sech2, lambda x: -2 * math.tanh(x) * _sech2(x)),
    sqrt=lambda x: lift(x) ** 0.5,
)
NUMPY = SimpleNamespace(
    zeros=partial(np.full, fill_value=0.0, dtype=object),
    empty=partial(np.full, fill_value=math.nan, dtype=object),
    full=partial(np.full, dtype=object),
    zeros_like=partial(np.full_like, fill_value=0.0),
    **{name: np.frompyfunc(getattr(MATH, name), 1, 1) for name in ("sin", "cos", "tanh")},
    **{name: getattr(np, name) for name in ("ndarray", "sum", "maximum", "where")},
)

seeded = np.frompyfunc(Dual, 3, 1)


def part(numbers, name):
    """One field of each of some dual or plain numbers, as floats."""
    return np.vectorize(lambda each: getattr(lift(each), name), otypes=[float])(numbers)
