"""Derivatives where eigenvalues or singular values repeat.

Note [Repeated values]. Two vectors turn into each other at a rate that is divided by the gap
between their values. A smooth function of the matrix cancels that in one of two ways.

If it uses only the vectors, as `U @ Vt` does, the term is zero, and the rules leave it out.
If it uses values and vectors together, as `U @ diag(f(s)) @ Vt` and most second derivatives do,
the term is a difference quotient of `f`. That needs a gap, so the values are first moved just far
enough apart to give one, keeping their sum. `coupled` counts the derivatives that were of this
second sort; each divides by the gap once more, and so needs a wider one.
"""

from typing import Any

import numpy as np

from retrograd.library.linalg.tools import each
from retrograd.library.registry import internal


@internal
def _least_gap(values: Any, coupled: Any) -> Any:
    """Relative to the values on its two sides. It balances rounding against truncation."""
    eps = float(np.finfo(values.dtype).eps)
    return values.dtype.type(eps ** (1 / (coupled + 1)) / max(len(values), 4))


@internal
def separate(values: Any, direction: Any, coupled: Any) -> None:
    """Move apart, in place, values that are sorted upwards (1) or downwards (-1)."""
    if coupled:
        n, gap = len(values), _least_gap(values, coupled)
        raised, lowered = values * direction, values * direction
        for k in each(1, n):
            raised[k] = max(raised[k], raised[k - 1] + gap * abs(values[k]))
            j = n - 1 - k
            lowered[j] = min(lowered[j], lowered[j + 1] - gap * abs(values[j + 1]))
        for k in each(n):
            values[k] = direction * (raised[k] / 2 + lowered[k] / 2)


@internal
def over_gap(x: Any, values: Any, i: Any, j: Any, coupled: Any) -> Any:
    """`x / (values[j] - values[i])`, or zero where they count as equal."""
    gap, least = values[j] - values[i], values.dtype.type(0)
    if not coupled:  # this spans the gap that a later derivative may open
        noise = 4 * np.finfo(values.dtype).eps * max(abs(values[0]), abs(values[len(values) - 1]))
        least = 2.5 * _least_gap(values, 1) * max(abs(values[i]), abs(values[j])) + noise
    return 0 if abs(gap) <= least else x / gap


@internal
def over(x: Any, size: Any) -> Any:
    """`x / size`, or zero where the vectors of a vanishing singular value are not determined."""
    return 0 if size == 0 else x / size
