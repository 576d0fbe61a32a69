"""Random draws are constants, which a location and a scale move. The streams are NumPy's."""

from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from retrograd.interpreted.calls import call
from retrograd.interpreted.compiled import compiled_call, defined
from retrograd.interpreted.conversions import asarray, holds_active, operand, values_of
from retrograd.interpreted.copies import Declined
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import with_value
from retrograd.interpreted.rules.numpy.spectra import repeats
from retrograd.interpreted.rules.results import delivered, on_values, underived
from retrograd.interpreted.runs import refusal


def _size(size: Any, *parameters: Any) -> Any:
    return size if size is not None else np.broadcast(*map(values_of, parameters)).shape or None


def _located(draw: Any, rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    if np.any(np.less(values_of(scale), 0)):
        raise ValueError("scale < 0")
    return operand(loc) + operand(scale) * draw(rng, size=_size(size, loc, scale))


def _lognormal(draw: Any, rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return call(np.exp, _located(draw, rng, mean, sigma, size))


def _uniform(draw: Any, rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    low, high = operand(low), operand(high)
    return low + (high - low) * draw(rng, size=_size(size, low, high))


def _scaled(draw: Any, rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _located(draw, rng, 0.0, scale, size)


def _gamma(draw: Any, rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    if holds_active(shape):
        return _compiled("gamma", rng, shape, scale, size)
    return operand(scale) * draw(rng, shape, size=_size(size, shape, scale))


def _multivariate(
    draw: Any, rng: Any, mean: Any, cov: Any, size: Any = None, **options: Any
) -> Any:
    centred = draw(rng, np.zeros(len(mean)), values_of(cov), size, **options)
    if not holds_active(cov):
        return operand(mean) + centred
    if options.get("method") == "cholesky":
        factor = np.linalg.cholesky(operand(cov))
    else:
        vectors, sizes, _ = np.linalg.svd(operand(cov))
        factor = vectors * np.sqrt(sizes)
        if repeats(values_of(sizes)).any() or values_of(sizes)[-1] <= 1e-12 * values_of(sizes)[0]:
            hint = "write mean + np.linalg.cholesky(cov) @ z, with z from standard_normal"
            raise refusal("a draw has no derivative by a covariance this special", hint)
    standard = centred @ np.linalg.inv(values_of(factor)).T
    return operand(mean) + with_value(centred, standard @ factor.T)


def _choice(draw: Any, rng: Any, a: Any, **options: Any) -> Any:
    if not holds_active(a):
        return on_values(draw, rng, a, **options)
    axis = options.get("axis", 0)
    return np.take(a := operand(a), on_values(draw, rng, a.shape[axis], **options), axis)


def _permutation(draw: Any, rng: Any, x: Any, axis: int = 0) -> Any:
    return np.take(x := operand(x), draw(rng, x.shape[axis]), axis)


def _shuffle(draw: Any, rng: Any, x: Any, axis: int = 0) -> Any:
    if type(x) is list:
        x[:] = [x[k] for k in draw(rng, len(x))]
    else:
        x[...] = _permutation(draw, rng, x, axis)


def _permuted(draw: Any, rng: Any, x: Any, *, axis: Any = None, out: Any = None) -> Any:
    places = np.arange((x := asarray(x)).size).reshape(x.shape)
    return delivered(np.take(x, draw(rng, places, axis=axis)), out)


@cache
def _method(name: str, keywords: tuple[str, ...]) -> Any:
    named = "".join(f", {each}={each}" for each in keywords)
    text = f"def draw({', '.join(('rng', 'args', *keywords))}):\n return rng.{name}(*args{named})\n"
    return defined(text, "draw", {}, name)


def _compiled(name: str, rng: Any, /, *args: Any, **keywords: Any) -> Any:
    """The other distributions are the compiler's. What it cannot move may still be tested."""
    with suppress(Declined):
        return compiled_call(_method(name, tuple(keywords)), (rng, args), keywords)
    given = [np.ravel(operand(x)) for x in (*args, *keywords.values()) if holds_active(x)]
    if not given:
        return NotImplemented
    found = getattr(rng, name)(*stripped(args), **stripped(keywords))
    if np.asarray(found).dtype.kind != "f":
        return NotImplemented
    return underived(found, np.concatenate(given), f"a draw from `{name}`")


# By a method's name: its rule, and the method that gives the rule its plain draws.
_RULES: dict[str, tuple[Any, str]] = {
    **{name: (_located, name) for name in ("normal", "laplace", "logistic", "gumbel")},
    **{name: (_scaled, name) for name in ("exponential", "rayleigh")},
    "uniform": (_uniform, "uniform"),
    "gamma": (_gamma, "gamma"),
    "lognormal": (_lognormal, "normal"),
    "multivariate_normal": (_multivariate, "multivariate_normal"),
    "choice": (_choice, "choice"),
    "permutation": (_permutation, "permutation"),
    "shuffle": (_shuffle, "permutation"),
}
for _class in (np.random.Generator, np.random.RandomState):
    for _name, (_rule, _draw) in _RULES.items():
        rule(getattr(_class, _name))(partial(_rule, getattr(_class, _draw)))
    for _name in (x for x in vars(_class).keys() - {*_RULES, "permuted"} if not x.startswith("_")):
        rule(getattr(_class, _name))(partial(_compiled, _name))
rule(np.random.Generator.permuted)(partial(_permuted, np.random.Generator.permuted))
