"""Fourier transforms. The matrix of one is symmetric, so it is its own transpose."""

from functools import partial
from typing import Any

import numpy as np

from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import linear, plain
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.results import delivered, laid_out


def resized(x: Any, n: int | None) -> Any:
    """The array, cut or padded with zeros to `n` elements on its last axis."""
    if n is None or n <= x.shape[-1]:
        return x[..., :n]
    return np.concatenate([x, np.zeros((*x.shape[:-1], n - x.shape[-1]), x.dtype)], -1)


def _last_axis(module: Any, name: str, x: Any, n: int | None, norm: Any) -> Any:
    if name == "irfft":
        n = 2 * (x.shape[-1] - 1) if n is None else n
        x = resized(x, n // 2 + 1)
        whole = np.concatenate([x, x[..., 1 : (n + 1) // 2][..., ::-1].conj()], -1)
        return _last_axis(module, "ifft", whole, None, norm).real.copy()
    if name == "rfft":
        whole = _last_axis(module, "fft", x, n, norm)
        return whole[..., : whole.shape[-1] // 2 + 1]
    x = resized(x, n)
    value = getattr(module, name)(plain(x), norm=norm)
    return linear(value, x, lambda adjoint: _last_axis(module, name, adjoint, None, norm))


def _one(
    module: Any,
    name: str,
    /,
    x: Any,
    n: Any = None,
    axis: int = -1,
    norm: Any = None,
    out: Any = None,
) -> Any:
    found = _last_axis(module, name, (x := asarray(x)).swapaxes(axis, -1), n, norm)
    return delivered(laid_out(found.swapaxes(axis, -1), x if module is np.fft else None), out)


def _several(
    module: Any,
    name: str,
    /,
    x: Any,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    out: Any = None,
) -> Any:
    x, own = asarray(x), name[:-1]
    axes = (
        range(-2 if name[-1] == "2" else -(x.ndim if s is None else len(s)), 0)
        if axes is None
        else axes
    )
    if not (axes := np.atleast_1d(axes).tolist()):
        return NotImplemented
    sizes = [None] * len(axes) if s is None else np.atleast_1d(s).tolist()
    *steps, last = ((x.shape[k] if n == -1 else n, k) for n, k in zip(sizes, axes, strict=True))
    x = _one(module, own, x, *last, norm) if own != "irfft" else x
    for step in steps:
        x = _one(module, own.replace("r", ""), x, *step, norm)
    return delivered(_one(module, own, x, *last, norm) if own == "irfft" else x, out)


def give_rules(module: Any) -> None:
    for name in ("fft", "ifft", "rfft", "irfft"):
        rule(getattr(module, name))(partial(_one, module, name))
        for several in (f"{name}2", f"{name}n"):
            rule(getattr(module, several))(partial(_several, module, several))


give_rules(np.fft)
