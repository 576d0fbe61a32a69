"""Sums of exponentials, which must not overflow."""

import math
from typing import Any

import numpy as np
import scipy.special as sp

from retrograd.library.primitives import constant
from retrograd.library.registry import implements, internal


@internal
def _peak(a: Any, axis: Any) -> Any:
    """What is taken from exponents so that they cannot overflow. It cancels in the result."""
    top = np.max(a, axis, keepdims=True, initial=-math.inf)
    return constant(np.where(np.isfinite(top), top, 0))


@implements(sp.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    a = np.atleast_1d(a) * 1.0
    peak = _peak(a if b is None else np.where(np.not_equal(b, 0), a, -math.inf), axis)
    if b is None:
        total = np.sum(np.exp(a - peak), axis, keepdims=keepdims)
    else:  # a term of weight zero adds nothing, however large its exponent
        terms = np.exp(a - peak)
        terms = b * np.where(np.equal(b, 0) & ~np.isfinite(terms), 0, terms)
        total = np.sum(terms, axis, keepdims=keepdims)
    peak = np.sum(peak, axis, keepdims=keepdims)
    return (np.log(np.abs(total)) + peak, np.sign(total)) if return_sign else np.log(total) + peak


@implements(sp.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x) * 1.0
    weights = np.exp(x - _peak(x, axis))
    return weights / np.sum(weights, axis, keepdims=True)


@implements(sp.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x) * 1.0
    lowered = x - _peak(x, axis)
    return lowered - np.log(np.sum(np.exp(lowered), axis, keepdims=True))
