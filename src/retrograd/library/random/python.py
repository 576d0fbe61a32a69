"""The standard `random`. Its functions are the methods of one hidden generator."""

import math
import random
from random import Random
from typing import Any

import numpy as np

from retrograd.library.primitives import generator, state_of
from retrograd.library.random.draws import affine, draw, shuffle_tail
from retrograd.library.random.seeding import seed_as_python
from retrograd.library.random.states import KEY, KEY_WORDS
from retrograd.library.registry import implements, internal

_GLOBAL = random.random.__self__  # type: ignore[attr-defined]
_RATIO_BOUND = 4 * math.exp(-0.5) / math.sqrt(2)


@implements(Random)
def new(x: Any = None) -> Any:
    state = np.empty(KEY + KEY_WORDS, np.uint64)
    seed_as_python(state, x)
    return generator(Random, state)


@implements(Random.seed)
def seed(rng: Any, a: Any = None) -> None:
    seed_as_python(state_of(rng), a)


@implements(Random.random)
def fraction(rng: Any) -> Any:
    return draw(rng, "standard_uniform", float, None)


@implements(random.random)
def global_fraction() -> Any:
    return _GLOBAL.random()


@implements(Random.uniform)
def uniform(rng: Any, a: Any, b: Any) -> Any:
    return affine(a, b - a, rng.random())


@implements(Random.gauss)
def gauss(rng: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return affine(mu, sigma, draw(rng, "own_box_muller", float, None))


@implements(Random.normalvariate)
def normalvariate(rng: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """By a ratio of uniforms."""
    while True:
        above, below = rng.random() - 0.5, 1.0 - rng.random()
        z = _RATIO_BOUND * above / below
        if z * z / 4 <= -math.log(below):
            return affine(mu, sigma, z)


@implements(Random.lognormvariate)
def lognormvariate(rng: Any, mu: Any, sigma: Any) -> Any:
    return math.exp(rng.normalvariate(mu, sigma))


@implements(Random.expovariate)
def expovariate(rng: Any, lambd: Any = 1.0) -> Any:
    return draw(rng, "own_exponential", float, None) / lambd


@implements(Random.getrandbits)
def getrandbits(rng: Any, k: int) -> int:
    if k < 0:
        raise ValueError("number of bits must be non-negative")
    if k > 63:
        raise OverflowError("so many bits do not fit in a 64-bit integer")
    value: int = draw(rng, "own_word", int, None) >> max(32 - k, 0) if k else 0
    if k > 32:
        value |= draw(rng, "own_word", int, None) >> (64 - k) << 32
    return value


@implements(random.getrandbits)
def global_bits(k: int) -> Any:
    return _GLOBAL.getrandbits(k)


@internal
def _below(rng: Any, count: int) -> int:
    """As many random bits as `count` has, drawn again until they are below it."""
    bits = 1
    while count >> bits:
        bits += 1
    while True:
        value: int = rng.getrandbits(bits)
        if value < count:
            return value


@implements(Random.randrange)
def randrange(rng: Any, start: int, stop: Any = None, step: int = 1) -> int:
    values = range(start) if stop is None else range(start, stop, step)
    if len(values) == 0:
        raise ValueError("empty range for randrange()")
    return values.start + values.step * _below(rng, len(values))


@implements(Random.randint)
def randint(rng: Any, a: int, b: int) -> Any:
    return rng.randrange(a, b + 1)


@implements(Random.choice)
def choice(rng: Any, seq: Any) -> Any:
    if len(seq) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return seq[_below(rng, len(seq))]


@implements(Random.shuffle)
def shuffle(rng: Any, x: Any) -> None:
    shuffle_tail(x, 1, lambda top: _below(rng, top + 1))
