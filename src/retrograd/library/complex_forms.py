"""How each of NumPy's and SciPy's functions meets complex operands. The others refuse them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from retrograd.library.registry import Function, implements, internal


class Treatment(Enum):
    GENERIC = auto()  # its usual source is right for complex values too
    LINEAR = auto()  # it runs on each part of its first argument
    MULTILINEAR = auto()  # it is a product, and runs on each choice of its arguments' parts
    FORMULA = auto()  # it has source of its own, which for a ufunc is written for scalars


@dataclass(frozen=True, slots=True)
class Form:
    treatment: Treatment
    formula: Callable[..., Any] | None = None
    of_reals: bool = False  # its result is complex even for real operands


FORMS: dict[int, Form] = {}  # by the identity of the target


def takes_complex(treatment: Treatment, *targets: object) -> None:
    FORMS.update(dict.fromkeys(map(id, targets), Form(treatment)))


def generic(*targets: object) -> Callable[[Function], Function]:
    """As `implements`, for source that is right for complex values too."""
    takes_complex(Treatment.GENERIC, *targets)
    return implements(*targets)


def complex_form(*targets: object, of_reals: bool = False) -> Callable[[Function], Function]:
    """Compile the decorated function for those calls of `targets` that have a complex operand."""

    def register(function: Function) -> Function:
        FORMS.update(dict.fromkeys(map(id, targets), Form(Treatment.FORMULA, function, of_reals)))
        return internal(implements(*targets)(function) if of_reals else function)

    return register
