"""Derivatives where eigenvalues or singular values repeat.

Note [Repeated values]. Two vectors turn into each other at a rate that is divided by the gap
between their values. Where there is no gap, the rules leave that turn out. That is exact for a
function of the values alone, or of the vectors alone, as `U @ Vt` is.

If it uses both, as `U @ diag(f(s)) @ Vt` and most second derivatives do, the term is a difference
quotient of `f`, and `autodiff/spectra/` supplies its limit. For that it asks the forward rule for a
*drift* of each repeated value, and for just the turns that were left out, with drifts for values.

That serves one such derivative. For more, the values are moved far enough apart to give quotients,
keeping their sum. A decomposition's last four operands are the number of `derivatives` taken; the
`scale` that stands in for the size of any smaller value; the number of derivatives that divide by
such `gaps`; and whether the `limit` is being asked for, or is left to the interpreted tier.
"""

from typing import Any

import numpy as np

from retrograd.library.linalg.tools import each, tabulate
from retrograd.library.registry import internal

_ASKED, _LEFT = 2, 3
UNDIFFERENTIATED = 0, 0.0, 0, 0
WITHOUT_LIMITS = 0, 0.0, 0, _LEFT  # the rules leave the turns out, whatever the results are for


@internal
def least_gap(values: Any, gaps: Any) -> Any:
    """Relative to the values on its two sides. It balances rounding against truncation."""
    eps = float(np.finfo(values.dtype).eps)
    return values.dtype.type(eps ** (1 / (gaps + 1)) * max(gaps, 1) ** 2 / max(len(values), 4))


@internal
def _size(value: Any, scale: Any) -> Any:
    return max(abs(value), value.dtype.type(scale))


@internal
def rounding_noise(values: Any) -> Any:
    """How far rounding may have moved any of them."""
    largest = max(abs(values[0]), abs(values[len(values) - 1])) if len(values) else 0
    return values.dtype.type(8 * len(values) ** 0.5 * np.finfo(values.dtype).eps) * largest


@internal
def separate(values: Any, direction: Any, scale: Any, gaps: Any) -> None:
    """Move apart, in place, values that are sorted upwards (1) or downwards (-1)."""
    if gaps:
        n, gap = len(values), least_gap(values, gaps)
        raised, lowered = values * direction, values * direction
        for k in each(1, n):
            raised[k] = max(raised[k], raised[k - 1] + gap * _size(values[k], scale))
            j = n - 1 - k
            lowered[j] = min(lowered[j], lowered[j + 1] - gap * _size(values[j + 1], scale))
        for k in each(n):
            values[k] = direction * (raised[k] / 2 + lowered[k] / 2)
            if direction < 0:  # singular values keep apart from their negatives too
                values[k] = np.maximum(values[k], (n - k) * gap * scale)


@internal
def spacing(values: Any, args: Any) -> Any:
    """What a rule divides by: the values, or in the limit their drifts; and which count as equal.

    The margin for that spans the gap that a later derivative may open.
    """
    (scale, gaps, limit), n, noise = args[-3:], len(values), rounding_noise(values)
    asked, margin = limit == _ASKED, 2.5 * least_gap(values, 1)
    margins = tabulate(
        (n,), values.dtype, lambda k: 0 if gaps else margin * _size(values[k], scale) + noise
    )
    drifts = tabulate((n,), values.dtype, lambda k: k + 1 if abs(values[k]) <= noise else 0)
    for k in each(1, n):  # different for equal values, positive for those that vanish
        if abs(values[k] - values[k - 1]) <= max(margins[k], margins[k - 1]):
            drifts[k - 1], drifts[k] = k, k + 1
    sizes = tabulate((n,), values.dtype, lambda k: drifts[k] if asked else values[k])
    return values, sizes, margins, noise, asked


@internal
def value_tangents(p: Any, spaced: Any) -> Any:
    """The diagonal of the matrix's tangent `p`, in the basis of the vectors; or the drifts."""
    _, sizes, _, _, asked = spaced
    return tabulate(sizes.shape, p.dtype, lambda k: sizes[k] if asked else p[k, k])


@internal
def over_gap(x: Any, spaced: Any, i: Any, j: Any) -> Any:
    """`x` over the gap from one value to another, or zero where the turn is left out."""
    values, sizes, margins, _, asked = spaced
    are_equal = abs(values[j] - values[i]) <= max(margins[i], margins[j])
    return 0 if i == j else _over(x, sizes[j] - sizes[i], are_equal == asked)


@internal
def over_mean(x: Any, spaced: Any, i: Any, j: Any) -> Any:
    """The same for the mean of two singular values, which is left out where both vanish."""
    values, sizes, _, noise, asked = spaced
    return _over(x, (sizes[i] + sizes[j]) / 2, (max(values[i], values[j]) <= noise) == asked)


@internal
def _over(x: Any, size: Any, wanted: Any) -> Any:
    quotient = x / size
    return quotient if wanted & (size != 0) else 0
