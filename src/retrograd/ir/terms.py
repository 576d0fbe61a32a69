"""IR values with Python's operators, so that a formula that emits code reads as a formula."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from retrograd.ir.nodes import Value

Operand: TypeAlias = "Term | float"


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    """A value, and the function that emits an op by name."""

    emit: Callable[..., Value]
    value: Value

    def op(self, name: str, *others: Operand) -> Term:
        """The op `name` applied to this term and `others`."""
        return self._apply(name, self, *others)

    def _apply(self, name: str, *operands: Operand) -> Term:
        values = (each.value if isinstance(each, Term) else each for each in operands)
        return Term(self.emit, self.emit(name, *values))

    def __add__(self, other: Operand) -> Term:
        return self._apply("add", self, other)

    def __radd__(self, other: float) -> Term:
        return self._apply("add", other, self)

    def __sub__(self, other: Operand) -> Term:
        return self._apply("sub", self, other)

    def __rsub__(self, other: float) -> Term:
        return self._apply("sub", other, self)

    def __mul__(self, other: Operand) -> Term:
        return self._apply("mul", self, other)

    def __rmul__(self, other: float) -> Term:
        return self._apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Term:
        return self._apply("div", self, other)

    def __rtruediv__(self, other: float) -> Term:
        return self._apply("div", other, self)

    def __neg__(self) -> Term:
        return self._apply("neg", self)

    def __invert__(self) -> Term:
        return self._apply("not", self)

    def __or__(self, other: Term) -> Term:
        return self._apply("or", self, other)

    def __lt__(self, other: Operand) -> Term:
        return self._apply("lt", self, other)

    def __gt__(self, other: Operand) -> Term:
        return self._apply("lt", other, self)
