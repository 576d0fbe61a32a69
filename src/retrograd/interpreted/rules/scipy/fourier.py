"""`scipy.fft`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import fft

from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import linear, plain
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.numpy.fourier import give_rules, resized
from retrograd.interpreted.rules.results import laid_out

_PARTNERS = {1: 1, 2: 3, 3: 2, 4: 4}  # the type of the inverse

give_rules(fft)


def _real(
    function: Any,
    x: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: Any = None,
    *,
    orthogonalize: Any = None,
) -> Any:
    is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize

    def transformed(type: int, x: Any) -> Any:
        """The last axis's transform. Weights apart, types 2 and 3 are each other's transposes."""
        other = _PARTNERS[type]
        own, others = (1 if is_orthogonal else _weights(function, k, x) for k in (type, other))
        value = function(plain(x), type, norm=norm, orthogonalize=is_orthogonal)
        return linear(value, x, lambda adjoint: own * transformed(other, adjoint / others))

    return laid_out(transformed(type, resized(asarray(x).swapaxes(axis, -1), n)).swapaxes(axis, -1))


def _weights(function: Any, type: int, x: Any) -> Any:
    """The weight of each term in a transform's sum, which is a half at some ends."""
    found = np.ones(x.shape[-1], np.finfo(x.dtype).dtype)
    type = _PARTNERS[type] if function in (fft.idct, fft.idst) else type
    halved = {1: [0, -1], 3: [0]} if function in (fft.dct, fft.idct) else {3: [-1]}
    found[halved.get(type, [])] = 0.5
    return found


def _reals(function: Any, x: Any, *, s: Any = None, axes: Any = None, **options: Any) -> Any:
    axes = range(-(asarray(x).ndim if s is None else np.size(s)), 0) if axes is None else axes
    for k, axis in enumerate(np.atleast_1d(axes).tolist()):
        n = None if s is None or np.ravel(s)[k] == -1 else np.ravel(s)[k]
        x = _real(function, x, n=n, axis=axis, **options)
    return x


for _function in (fft.dct, fft.idct, fft.dst, fft.idst):
    rule(_function)(partial(_real, _function))
    rule(getattr(fft, f"{_function.__name__}n"))(partial(_reals, _function))
