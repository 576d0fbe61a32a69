"""Derivatives that the user defines, or cuts."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from retrograd.language.transforms import CustomDerivative, F, transform

T = TypeVar("T")


class _Custom(CustomDerivative):
    def __init__(self, f: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, f, updated=())
        self.function = f
        self.nondiff_argnums = tuple(nondiff_argnums)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*args, **keywords)


class custom_jvp(_Custom):
    """`f`, with a forward rule of your own that serves every mode. `f` may not write to its
    arguments."""

    mode = "jvp"

    def defjvp(self, rule: F) -> F:
        """`rule(*nondiff, primals, tangents)` returns the result and its tangent."""
        self.rules = (rule,)
        return rule


class custom_vjp(_Custom):
    """`f`, with a reverse rule of your own that serves every mode. `f` may not write to its
    arguments."""

    mode = "vjp"

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """`forward(*args)` returns the result and residuals. `backward(*nondiff, residuals, seed)`
        returns a tuple with one gradient, or None, for each other argument."""
        self.rules = (forward, backward)


@transform
def stop_gradient(value: T) -> T:
    """`value`, treated as a constant by every derivative."""
    return value
