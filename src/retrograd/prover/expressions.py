"""Expressions over unbounded integers, written with Python's operators.

A condition is an expression whose value is 0 or 1, and an integer used as a condition means that
it is not zero. `&`, `|` and `^` are bitwise, which on conditions is logical.

Every operation is total, as in the IR: `//` and `%` by zero give zero, and a shift
by a negative count shifts every bit out.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping
from typing import TypeAlias

from retrograd.prover import algebra, forms
from retrograd.prover.forms import Form, Kind, Memory, Model

Operand: TypeAlias = "Expr | int"
_Method: TypeAlias = "Callable[[Expr, Operand], Expr]"


def _binary(function: Callable[[Form, Form], Form]) -> _Method:
    return lambda self, other: _apply(function, self, other)


def _reflected(function: Callable[[Form, Form], Form]) -> _Method:
    return lambda self, other: _apply(function, other, self)


class Expr:
    """An immutable integer expression or condition. `==` builds a condition: compare by `key`."""

    __slots__ = ("_names", "form")
    __array_ufunc__ = None  # makes a NumPy integer on the left defer to the reflected operators

    def __init__(self, form: Form, names: frozenset[str] = frozenset()) -> None:
        self.form = form
        self._names = names

    @property
    def key(self) -> Hashable:
        """Equal for expressions with one normal form, such as `x + 1` and `1 + x`."""
        return self.form

    def variables(self) -> frozenset[str]:
        """The names that it was written with, even those that cancel."""
        return self._names

    def substitute(self, replacements: Mapping[str, Operand]) -> Expr:
        used = {name: replacements[name] for name in self._names if name in replacements}
        return substitution(used)(self)

    def evaluate(self, values: Mapping[str, int], reads: Memory | None = None) -> int:
        """The expression's value. A read that is not among a witness's `reads` gives zero."""
        model = Model()
        model.variables = {name: int(values[name]) for name in self._names}
        model.memory = dict(reads or {})
        return model[self.form]

    __add__ = __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub), _reflected(operator.sub)
    __mul__ = __rmul__ = _binary(algebra.multiply)
    __floordiv__, __rfloordiv__ = _binary(algebra.quotient), _reflected(algebra.quotient)
    __mod__, __rmod__ = _binary(algebra.remainder), _reflected(algebra.remainder)
    __lshift__, __rlshift__ = _binary(algebra.shift_left), _reflected(algebra.shift_left)
    __rshift__, __rrshift__ = _binary(algebra.shift_right), _reflected(algebra.shift_right)
    __and__ = __rand__ = _binary(algebra.bit_and)
    __or__ = __ror__ = _binary(algebra.bit_or)
    __xor__ = __rxor__ = _binary(algebra.bit_xor)
    __lt__, __gt__ = _binary(algebra.less), _reflected(algebra.less)
    __le__, __ge__ = _binary(algebra.at_most), _reflected(algebra.at_most)

    def __eq__(self, other: Operand) -> Expr:  # type: ignore[override]
        return _apply(algebra.equal, self, other)

    def __ne__(self, other: Operand) -> Expr:  # type: ignore[override]
        return ~(self == other)

    def __hash__(self) -> int:
        return id(self)

    def __neg__(self) -> Expr:
        return Expr(-self.form, self._names)

    def __pos__(self) -> Expr:
        return self

    def __abs__(self) -> Expr:
        return maximum(self, -self)

    def __invert__(self) -> Expr:
        """Logical negation. The bitwise complement of `x` is `-1 - x`."""
        return Expr(algebra.is_zero(self.form), self._names)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value: use &, | and ~, or ask Facts.proves")

    def __repr__(self) -> str:
        return repr(self.form)


class Var(Expr):
    """An integer variable, or a named boolean once it is bound to a condition."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__(algebra.variable(name), frozenset({name}))
        self.name = name


def as_expr(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else Expr(forms.constant(int(operator.index(value))))


def _apply(function: Callable[..., Form], *operands: Operand) -> Expr:
    parts = [as_expr(operand) for operand in operands]
    names = frozenset[str]().union(*[part.variables() for part in parts])
    return Expr(function(*[part.form for part in parts]), names)


def substitution(replacements: Mapping[str, Operand]) -> Callable[[Expr], Expr]:
    """A function that replaces variables, and shares its work between expressions."""
    new = {name: as_expr(value) for name, value in replacements.items()}
    replace = algebra.Substitution({name: value.form for name, value in new.items()})

    def substitute(expr: Expr) -> Expr:
        if not (gone := [name for name in expr.variables() if name in new]):
            return expr
        names = expr.variables().difference(gone).union(*[new[name].variables() for name in gone])
        return Expr(replace(expr.form), names)

    return substitute


def minimum(a: Operand, b: Operand) -> Expr:
    return _apply(algebra.minimum, a, b)


def maximum(a: Operand, b: Operand) -> Expr:
    return _apply(algebra.maximum, a, b)


def select(condition: Operand, a: Operand, b: Operand) -> Expr:
    return _apply(lambda c, x, y: algebra.select(algebra.truth(c), x, y), condition, a, b)


def wrap_index(i: Operand, n: Operand) -> Expr:
    """The element that index `i` names on an axis of extent `n`."""
    index = as_expr(i)
    return select(index < 0, index + n, index)


def narrow(expr: Operand, bits: int, signed: bool) -> Expr:
    """`expr` wrapped to a two's-complement or unsigned integer of this width."""
    offset = 1 << bits - 1 if signed else 0
    return (as_expr(expr) + offset) % (1 << bits) - offset


def read(name: Hashable, version: Hashable, *indices: Operand) -> Expr:
    """An unknown that is equal for equal name, version and indices.

    A version that is an integer or an expression is compared by value, like an index.
    """
    if isinstance(version, Expr | int):
        indices = (version, *indices)
        version = None
    label = (name, version, len(indices))
    return _apply(lambda *operands: forms.atom(Kind.READ, *operands, label=label), *indices)
