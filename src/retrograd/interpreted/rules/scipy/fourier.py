"""`scipy.fft`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import fft

from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import linear, plain
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.numpy.fourier import along, give_rules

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
    if norm != "ortho" or n is not None or orthogonalize is False:
        own = partial(function, type=type, n=n, axis=0, norm=norm, orthogonalize=orthogonalize)
        return along(own, x, axis)
    inverse = partial(_real, _INVERSES[function], type=type, axis=axis, norm=norm)
    return linear(function(plain(x := asarray(x)), type, None, axis, norm), x, inverse)


def _reals(function: Any, x: Any, *, s: Any = None, axes: Any = None, **options: Any) -> Any:
    axes = range(-(asarray(x).ndim if s is None else np.size(s)), 0) if axes is None else axes
    for k, axis in enumerate(np.atleast_1d(axes).tolist()):
        n = None if s is None or np.ravel(s)[k] == -1 else np.ravel(s)[k]
        x = _real(function, x, n=n, axis=axis, **options)
    return x


_INVERSES = {fft.dct: fft.idct, fft.idct: fft.dct, fft.dst: fft.idst, fft.idst: fft.dst}
for _function in _INVERSES:
    rule(_function)(partial(_real, _function))
    rule(getattr(fft, f"{_function.__name__}n"))(partial(_reals, _function))
