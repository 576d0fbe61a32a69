"""Singular slopes, ties and missing data."""

import math

import numpy as np
from checks import case
from pitfalls.inputs import vec


@case(args=lambda: (np.array([0.0, 0.5, -2.0, 1.5]),), wrt=(0,))
def singularity_in_untaken_branch(r):
    """Turning a branch into a select multiplies zero by the skipped arm's infinity."""
    loss = 0.0
    for i in range(r.shape[0]):
        term = 2.0 * r[i]
        if r[i] > 0.1:
            term = math.sqrt(r[i]) + 1.0 / r[i]
        loss += term
    return loss


@case(
    args=lambda: (np.array([0.5, -1.0]), np.array([0.5, -1.0])),
    wrt=(0, 1),
    expect=(np.array([3.0, 0.0]), np.array([0.0, 0.0])),
)
def squared_distance_at_zero(p, q):
    """A zero adjoint meets sqrt's infinite slope although the whole function is smooth."""
    d = math.sqrt((p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2)
    return d * d + 3.0 * p[0]


@case(
    args=lambda: (np.array([0.0, 2.0]), 2.0),
    wrt=(0, 1),
    expect=(np.array([0.0, 4.0]), 4.0 * math.log(2.0)),
)
def power_of_zero_base(dose, hill):
    """The slope in the exponent at a zero base is 0, not 0 times log(0)."""
    loss = 0.0
    for i in range(len(dose)):
        loss += dose[i] ** hill
    return loss


@case(args=lambda: (np.array([1.5, 0.0, -2.0, 0.7]),), wrt=(0,))
def product_with_a_zero_factor(x):
    """Undoing a product by division fails when one factor is exactly zero."""
    loss = 1.0
    for i in range(x.shape[0]):
        loss *= x[i]
    return loss


@case(args=lambda: (0.75, 0.75), wrt=(0, 1), expect=(2.0, 1.0))
def ties_in_min_and_max(a, b):
    """Whatever the tie rule, max + min is a + b and max(a, a) is a."""
    return max(a, b) + min(b, a) + max(a, a)


@case(
    args=lambda: (-45.0, 21.0),
    wrt=(0, 1),
    expect=(1e19 * math.exp(-45.0), 1e18 / math.cosh(21.0) ** 2),
)
def slope_in_saturated_tail(a, b):
    """Slopes rebuilt from a saturated result (y + 1, 1 - y*y) round to exactly zero."""
    return 1e19 * math.expm1(a) + 1e18 * math.tanh(b)


@case(args=lambda: (vec(4), np.array([0.3, math.nan, -0.2, math.inf])), wrt=(0,))
def missing_data_computed_then_dropped(model, seen):
    """A NaN or infinity that is computed but never reaches the loss must not reach the gradient."""
    loss = 0.0
    for i in range(len(model)):
        err = (model[i] - seen[i]) ** 2
        if math.isfinite(seen[i]):
            loss += err
    return loss


@case(args=lambda: (vec(5), -7, 3), wrt=(0,))
def integer_floor_division_of_negatives(x, first, width):
    """Integer `//` and `%` round towards minus infinity and here they pick the elements."""
    loss = 0.0
    for k in range(first, 2):
        loss += x[k % 5] * x[k // width + 3] + (k % -width) * x[0]
    return loss
