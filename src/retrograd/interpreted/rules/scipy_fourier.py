"""`scipy.fft`."""

from functools import partial
from typing import Any

from scipy import fft

from retrograd.interpreted.graph import linear, plain
from retrograd.interpreted.memory import asarray
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.fourier import along, give_rules

give_rules(fft)


def _real(
    function: Any,
    x: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: Any = None,
    **more: Any,
) -> Any:
    if norm != "ortho" or n is not None or more.get("orthogonalize") is False:
        return along(lambda columns: function(columns, type, n, 0, norm, **more), x, axis)
    inverse = partial(_real, _INVERSES[function], type=type, axis=axis, norm=norm)
    return linear(function(plain(x := asarray(x)), type, None, axis, norm), x, inverse)


def _reals(
    function: Any,
    x: Any,
    type: int = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    **more: Any,
) -> Any:
    axes = range(-(asarray(x).ndim if s is None else len(s)), 0) if axes is None else axes
    for k, axis in enumerate([axes] if isinstance(axes, int) else axes):
        x = _real(function, x, type, s and s[k], axis, norm, **more)
    return x


_INVERSES = {fft.dct: fft.idct, fft.idct: fft.dct, fft.dst: fft.idst, fft.idst: fft.dst}
for _function in _INVERSES:
    rule(_function)(partial(_real, _function))
    rule(getattr(fft, f"{_function.__name__}n"))(partial(_reals, _function))
