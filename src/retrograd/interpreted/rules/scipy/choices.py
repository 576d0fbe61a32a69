"""Routines that make a discrete choice, given which their result is a formula."""

from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import agreeing
from retrograd.interpreted.rules.results import on_values

rule(optimize.linear_sum_assignment)(partial(on_values, optimize.linear_sum_assignment))


@rule(optimize.isotonic_regression)
def _isotonic(y: Any, *, weights: Any = None, increasing: bool = True) -> Any:
    found = optimize.isotonic_regression(
        stripped(y), weights=stripped(weights), increasing=increasing
    )
    own, starts = np.ones(len(y)) if weights is None else asarray(weights), found.blocks[:-1]
    found.weights = call(np.add.reduceat, own, starts)
    means = call(np.add.reduceat, own * asarray(y), starts) / found.weights
    found.x = agreeing(found.x, np.repeat(means, np.diff(found.blocks)), "`isotonic_regression`")
    return found
