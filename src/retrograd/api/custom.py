"""Derivatives that the user defines, or cuts."""

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, TypeVar, cast

import numpy as np

from retrograd.api.pickling import Portable
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules import custom
from retrograd.language.transforms import CustomDerivative, F, transform
from retrograd.trees.sorts import map_leaves

T = TypeVar("T")


class _Custom(CustomDerivative, Portable):
    def __init__(self, f: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, f, updated=())
        self.function = f
        self.nondiff_argnums = tuple(nondiff_argnums)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return _copied(self.function(*args, **keywords))


class custom_jvp(_Custom):
    """`f`, with a forward rule of your own. The rule serves every mode.

    Give it with `defjvp` or `defjvps`. `f` may not write to its arguments.

    >>> @rg.custom_jvp
    ... def rounded(x):
    ...     return np.floor(x + 0.5)
    >>> rounded.defjvps(lambda tangent, result, x: tangent)
    >>> rg.grad(lambda x: rounded(x) ** 2)(2.7)
    6.0
    """

    mode = "jvp"

    def defjvp(self, rule: F) -> F:
        """`rule(*nondiff, primals, tangents)` returns the result and its tangent."""
        self.mode, self.rules = "jvp", (rule,)
        return rule

    def defjvps(self, *rules: Callable[..., Any] | None) -> None:
        """For each argument None, or `rule(tangent, result, *args)`, which returns that argument's
        share of the result's tangent."""
        if self.nondiff_argnums:
            raise TypeError("defjvps cannot be used with nondiff_argnums; give None, or use defjvp")
        self.mode, self.rules = "jvps", rules


class custom_vjp(_Custom):
    """`f`, with a reverse rule of your own. If the rule is linear, it serves every mode.

    Give it with `defvjp`. `f` may not write to its arguments.

    >>> @rg.custom_vjp
    ... def clip_gradient(x):
    ...     return x
    >>> clip_gradient.defvjp(lambda x: (x, None), lambda _, seed: (min(seed, 1.0),))
    >>> rg.grad(lambda x: 100 * clip_gradient(x))(2.0)
    1.0
    """

    mode = "vjp"

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """`forward(*args)` returns the result and residuals. `backward(*nondiff, residuals, seed)`
        returns a tuple with one gradient, or None, for each other argument."""
        self.rules = (forward, backward)


@transform
def stop_gradient(value: T) -> T:
    """A copy of `value` that every derivative treats as a constant.

    >>> rg.grad(lambda x: x * rg.stop_gradient(x))(3.0)
    3.0
    """
    return cast(T, _copied(value))


rule(stop_gradient)(custom.stop_gradient)


def _copied(value: Any) -> Any:
    """Compiled code gives these values new memory, so plain Python must do the same."""
    return map_leaves(value, lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf)
