"""One draw of each distribution whose method in `RandomState` NumPy does not export."""

import math
from typing import Any

from retrograd.library.random.draws import draw
from retrograd.library.registry import internal


@internal
def standard_gamma(rng: Any, shape: float) -> Any:
    if shape == 0 or shape == 1:
        return rng.standard_exponential() if shape else 0.0
    return _small_gamma(rng, shape) if shape < 1 else _large_gamma(rng, shape)


@internal
def _small_gamma(rng: Any, shape: float) -> Any:
    """A power of a uniform, with an exponential tail, accepted against an exponential."""
    while True:
        u, allowance = rng.random(), rng.standard_exponential()
        if u > 1 - shape:
            tail = -math.log((1 - u) / shape)
            u, allowance = 1 - shape + shape * tail, allowance + tail
        if (x := math.pow(u, 1 / shape)) <= allowance:
            return x


@internal
def _large_gamma(rng: Any, shape: float) -> Any:
    """Marsaglia and Tsang's cube of a normal."""
    mode = shape - 1 / 3
    spread = 1 / math.sqrt(9 * mode)
    while True:
        z = rng.standard_normal()
        if (root := 1 + spread * z) > 0:
            cube, u = root * root * root, rng.random()
            is_squeezed = u < 1 - 0.0331 * (z * z) * (z * z)
            if is_squeezed or math.log(u) < 0.5 * z * z + mode * (1 - cube + math.log(cube)):
                return mode * cube


@internal
def standard_t(rng: Any, df: float) -> Any:
    return math.sqrt(df / 2) * rng.standard_normal() / math.sqrt(standard_gamma(rng, df / 2))


@internal
def beta(rng: Any, a: float, b: float) -> Any:
    if a > 1 or b > 1:
        first = standard_gamma(rng, a)
        return first / (first + standard_gamma(rng, b))
    while True:  # Jöhnk's way
        u, v = rng.random(), rng.random()
        x, y = math.pow(u, 1 / a), math.pow(v, 1 / b)
        if x + y <= 1:
            return x / (x + y) if x + y else 1 / (1 + math.exp(math.log(v) / b - math.log(u) / a))


@internal
def binomial(rng: Any, n: int, p: float) -> Any:
    """Unlike `Generator`'s, it uses up a number even where the outcome is certain."""
    if n == 0 or p == 0:
        rng.random()
    return draw(rng, "own_binomial", int, None, p, n)


@internal
def geometric(rng: Any, p: float) -> Any:
    if p >= 1 / 3:
        return draw(rng, "geometric", int, None, p)
    return math.ceil(math.log1p(-rng.random()) / math.log(1 - p))
