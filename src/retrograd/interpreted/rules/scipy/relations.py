"""The special functions that only this tier differentiates, by their relations to others."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from retrograd.interpreted.conversions import holds_active
from retrograd.interpreted.elementwise import Rule, apply, times
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.numpy.ufuncs import choose, valued

_EIGHTH_TURN = np.exp(0.25j * np.pi)

_FORMULAS: dict[str, Any] = {
    "hankel1": lambda v, z: special.jv(v, z) + 1j * special.yv(v, z),
    "hankel2": lambda v, z: special.jv(v, z) - 1j * special.yv(v, z),
    "hankel1e": lambda v, z: special.hankel1(v, z) * np.exp(-1j * z),
    "hankel2e": lambda v, z: special.hankel2(v, z) * np.exp(1j * z),
    "sindg": lambda x: np.sin(np.radians(x)),
    "cosdg": lambda x: np.cos(np.radians(x)),
    "tandg": lambda x: np.tan(np.radians(x)),
    "cotdg": lambda x: -np.tan(np.radians(x - 90)),
    "powm1": lambda x, y: x**y,
    "agm": lambda a, b: np.pi / 4 * (a + b) / special.ellipk(((a - b) / (a + b)) ** 2),
    "betainccinv": lambda a, b, y: -special.betaincinv(b, a, y),
    "gdtr": lambda a, b, x: special.gammainc(b, a * x),
    "gdtrc": lambda a, b, x: special.gammaincc(b, a * x),
    "fdtri": lambda m, n, p: n / m * (1 / special.betaincinv(n / 2, m / 2, 1 - p) - 1),
    "eval_chebyc": lambda n, x: 2 * special.eval_chebyt(n, x / 2),
    "eval_chebys": lambda n, x: special.eval_chebyu(n, x / 2),
    "eval_sh_chebyt": lambda n, x: special.eval_chebyt(n, 2 * x - 1),
    "eval_sh_chebyu": lambda n, x: special.eval_chebyu(n, 2 * x - 1),
    "eval_sh_legendre": lambda n, x: special.eval_legendre(n, 2 * x - 1),
}
for _name, _formula in _FORMULAS.items():
    valued(getattr(special, _name), _formula)

# Kelvin's functions are the two parts of a Bessel function on a diagonal.
_KELVIN: dict[str, Any] = {
    "ber bei": lambda x: special.iv(0, _EIGHTH_TURN * x),
    "ker kei": lambda x: special.kv(0, _EIGHTH_TURN * x),
    "berp beip": lambda x: _EIGHTH_TURN * special.iv(1, _EIGHTH_TURN * x),
    "kerp keip": lambda x: -_EIGHTH_TURN * special.kv(1, _EIGHTH_TURN * x),
}
for _names, _formula in _KELVIN.items():
    for _name, _part in zip(_names.split(), (np.real, np.imag), strict=True):
        valued(getattr(special, _name), partial(lambda f, part, x: part(f(x)), _formula, _part))


def _sloped(function: Any, slope: Callable[..., Any]) -> None:
    """The rule by the last operand alone, whose slope is `slope(*operands, result)`."""
    shares = [*[None] * (function.nin - 1), lambda g, *known: times(g, slope(*known))]
    own = Rule(shares, [range(function.nin + 1)] * function.nin)
    rule(function)(
        lambda *given: NotImplemented if holds_active(given[:-1]) else apply(own, function, *given)
    )


def _struve_slope(function: Any, sign: int, v: Any, x: Any, _: Any) -> Any:
    source = (x / 2) ** v * special.rgamma(v + 1.5) / np.sqrt(np.pi)
    return (function(v - 1, x) + sign * function(v + 1, x) + source) / 2


def _spence_slope(z: Any, _: Any) -> Any:
    t = z - 1
    return choose(t == 0, -1 + t * (1 / 2 - t / 3), -np.log(z) / choose(t == 0, 1, t))


_sloped(special.struve, partial(_struve_slope, special.struve, -1))
_sloped(special.modstruve, partial(_struve_slope, special.modstruve, 1))
_sloped(special.spence, _spence_slope)
_sloped(special.wrightomega, lambda z, w: w / (1 + w))
