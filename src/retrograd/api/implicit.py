"""The derivative of a solution, from the equation that it solves."""

from collections.abc import Callable
from typing import Any

from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules import equations


def implicit(
    residual: Callable[..., Any], x: Any, *args: Any, solve: Callable[..., Any] | None = None
) -> Any:
    """`x`, with the derivative that `residual(x, *args) == 0` implies, by `args` and by what
    `residual` captures. How `x` was found is not differentiated.

    `solve(apply, b)` replaces the linear solver. It gives the `v` for which `apply(v) == b`.
    """
    return x


rule(implicit)(equations.implicit)
