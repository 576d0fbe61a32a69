"""`np.random`: the methods of `Generator` and `RandomState`. Its functions are the latter's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator, RandomState, SeedSequence

from retrograd.language.errors import Unsupported
from retrograd.library.primitives import flat, generator, instance_of, refuse, state_of
from retrograd.library.random import legacy
from retrograd.library.random.draws import (
    affine,
    draw,
    located,
    one_by_one,
    require_not_negative,
    require_positive,
    result_shape,
    shuffle_tail,
    shuffled_range,
)
from retrograd.library.random.seeding import (
    POOL,
    keyed,
    require_seed,
    seed_as_numpy,
    seeded_pcg,
    words_of,
)
from retrograd.library.random.states import KEY, KEY_WORDS
from retrograd.library.registry import Function, implements, internal

_GLOBAL = np.random.mtrand._rand
_LARGEST_RATE = 9.2e18  # of a Poisson distribution whose draws fit in 64 bits


def in_both(name: str) -> Callable[[Function], Function]:
    return implements(getattr(Generator, name), getattr(RandomState, name))


# Seeding


@implements(np.random.default_rng)
def default_rng(seed: Any = None) -> Any:
    if isinstance(seed, Generator):
        return seed
    return Generator(seed if isinstance(seed, PCG64) else PCG64(seed))


@implements(Generator)
def new_generator(bit_generator: Any) -> Any:
    return generator(Generator, bit_generator.words)


@implements(PCG64)
def new_pcg(seed: Any = None) -> Any:
    require_seed(seed)
    if not isinstance(seed, SeedSequence):
        return instance_of(PCG64, words=seeded_pcg(words_of(seed)))
    if seed.pool_size != POOL:
        raise Unsupported("a SeedSequence must have the usual `pool_size`")
    return instance_of(PCG64, words=seeded_pcg(keyed(words_of(seed.entropy), seed.spawn_key)))


@implements(SeedSequence)
def seed_sequence(entropy: Any = None, *, spawn_key: Any = ()) -> Any:
    require_seed(entropy)
    own = {"entropy": entropy, "spawn_key": tuple(spawn_key), "pool_size": POOL}
    return instance_of(SeedSequence, spawned=np.zeros(1, int), **own)


@implements(SeedSequence.spawn)
def spawn(parent: Any, n_children: int) -> Any:
    first = int(parent.spawned[0])
    parent.spawned[0] += n_children
    keys = range(first, first + n_children)
    return [SeedSequence(parent.entropy, spawn_key=(*parent.spawn_key, key)) for key in keys]


@implements(RandomState)
def random_state(seed: Any = None) -> Any:
    state = np.empty(KEY + KEY_WORDS, np.uint64)
    seed_as_numpy(state, seed)
    return generator(RandomState, state)


@implements(RandomState.seed)
def reseed(rng: Any, seed: Any = None) -> None:
    seed_as_numpy(state_of(rng), seed)


@implements(np.random.seed)
def seed(seed: Any = None) -> None:
    _GLOBAL.seed(seed)


# Distributions that are smooth functions of their parameters


@internal
def _standard(rng: Any, family: str, dtype: Any = float) -> str:
    """The name of the routine."""
    if isinstance(rng, RandomState):
        return {
            "uniform": "standard_uniform",
            "normal": "own_polar",
            "exponential": "own_exponential",
        }[family]
    single = np.dtype(dtype) == np.float32
    if family == "uniform":
        return "standard_uniform_f" if single else "standard_uniform"
    if family == "normal":
        return "standard_normal_f" if single else "standard_normal"
    return "standard_exponential_f" if single else "standard_exponential"


@implements(Generator.random, RandomState.random, RandomState.random_sample)
def random(rng: Any, size: Any = None, dtype: Any = float) -> Any:
    return draw(rng, _standard(rng, "uniform", dtype), dtype, size)


@in_both("standard_normal")
def standard_normal(rng: Any, size: Any = None, dtype: Any = float) -> Any:
    return draw(rng, _standard(rng, "normal", dtype), dtype, size)


@in_both("standard_exponential")
def standard_exponential(rng: Any, size: Any = None, dtype: Any = float) -> Any:
    return draw(rng, _standard(rng, "exponential", dtype), dtype, size)


@implements(RandomState.rand)
def rand(rng: Any, *shape: int) -> Any:
    return rng.random(shape if shape else None)


@implements(RandomState.randn)
def randn(rng: Any, *shape: int) -> Any:
    return rng.standard_normal(shape if shape else None)


@in_both("uniform")
def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = np.subtract(np.asarray(high, float), np.asarray(low, float))
    if isinstance(rng, Generator):
        require_not_negative(width, "high - low")
    return affine(low, width, rng.random(result_shape(size, width)))


@in_both("normal")
def normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return located(rng, _standard(rng, "normal"), size, loc, scale)


@in_both("lognormal")
def lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return _as_drawn(np.exp(rng.normal(mean, sigma, size)))


@in_both("exponential")
def exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return located(rng, _standard(rng, "exponential"), size, 0.0, scale)


def _location_family(name: str) -> None:
    @in_both(name)
    def sample(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return located(rng, name, size, loc, scale, 0.0, 1.0)


for _name in ("laplace", "gumbel", "logistic"):
    _location_family(_name)


@in_both("rayleigh")
def rayleigh(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    require_not_negative(scale, "scale")
    return affine(0.0, scale, np.sqrt(2 * rng.standard_exponential(result_shape(size, scale))))


@in_both("weibull")
def weibull(rng: Any, a: Any, size: Any = None) -> Any:
    require_positive(a, "a")
    return _as_drawn(rng.standard_exponential(result_shape(size, a)) ** (1 / np.asarray(a, float)))


@in_both("pareto")
def pareto(rng: Any, a: Any, size: Any = None) -> Any:
    require_positive(a, "a")
    return _as_drawn(
        np.expm1(rng.standard_exponential(result_shape(size, a)) / np.asarray(a, float))
    )


@in_both("standard_cauchy")
def standard_cauchy(rng: Any, size: Any = None) -> Any:
    both = rng.standard_normal((*(result_shape(size) or ()), 2))
    return _as_drawn(both[..., 0] / both[..., 1])


@in_both("triangular")
def triangular(rng: Any, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    below, above = np.subtract(mode, left) * 1.0, np.subtract(right, mode) * 1.0
    if np.any((below < 0) | (above < 0) | (below + above == 0)):
        raise ValueError("left <= mode <= right must hold, and left < right")
    u, base = rng.random(result_shape(size, below, above)), np.subtract(right, left)
    rising, falling = np.sqrt(u * (below * base)), np.sqrt((1 - u) * (above * base))
    return _as_drawn(np.where(u <= below / base, left + rising, right - falling))


@internal
def _as_drawn(values: Any) -> Any:
    return values if np.ndim(values) else float(values)


# Integers


@in_both("poisson")
def poisson(rng: Any, lam: Any = 1.0, size: Any = None) -> Any:
    if not np.all(np.greater_equal(lam, 0) & np.less(lam, _LARGEST_RATE)):
        raise ValueError("lam < 0, lam is NaN, or lam is too large")
    return draw(rng, "poisson", int, size, np.asarray(lam, float))


@in_both("binomial")
def binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    require_not_negative(n, "n")
    if not np.all(np.greater_equal(p, 0) & np.less_equal(p, 1)):
        raise ValueError("p < 0, p > 1 or p is NaN")
    if isinstance(rng, RandomState):
        return one_by_one(legacy.binomial, rng, int, size, np.asarray(n, int), np.asarray(p, float))
    return draw(rng, "own_binomial", int, size, np.asarray(p, float), np.asarray(n, int))


@in_both("geometric")
def geometric(rng: Any, p: Any, size: Any = None) -> Any:
    if not np.all(np.greater(p, 0) & np.less_equal(p, 1)):
        raise ValueError("p <= 0, p > 1 or p is NaN")
    if isinstance(rng, RandomState):
        return one_by_one(legacy.geometric, rng, int, size, np.asarray(p, float))
    return draw(rng, "geometric", int, size, np.asarray(p, float))


@internal
def _between(rng: Any, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool) -> Any:
    if np.dtype(dtype).itemsize < 4:  # which have streams of their own
        refuse("random integers are drawn only in 32 or 64 bits", "convert them with astype")
    first = np.asarray(0 if high is None else low, int)
    last = np.asarray(low if high is None else high, int) - int(not endpoint)
    if np.any(first > last):
        raise ValueError("low >= high")
    if np.any(first < np.iinfo(dtype).min) or np.any(last > np.iinfo(dtype).max):
        raise ValueError("low or high is out of bounds for the dtype")
    name = "own_bounded" if isinstance(rng, Generator) else "own_masked"
    return (first + draw(rng, name, int, size, last - first)).astype(dtype)


@implements(Generator.integers)
def integers(
    rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False
) -> Any:
    return _between(rng, low, high, size, dtype, endpoint)


@implements(RandomState.randint)
def randint(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    values = _between(rng, low, high, size, dtype, False)
    return values if np.ndim(values) or dtype is not int else int(values)


# Orders and choices


@in_both("permutation")
def permutation(rng: Any, x: Any) -> Any:
    order = shuffled_range(
        len(x) if np.ndim(x) else x, lambda k: draw(rng, "interval", int, None, k)
    )
    return np.asarray(x)[order] if np.ndim(x) else order


@in_both("shuffle")
def shuffle(rng: Any, x: Any) -> None:
    if isinstance(x, np.ndarray):
        x[:] = rng.permutation(x)
    else:  # whose items stay themselves
        shuffle_tail(x, 1, lambda k: draw(rng, "interval", int, None, k))


@in_both("choice")
def choice(
    rng: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0
) -> Any:
    count, shape = np.size(a, axis) if np.ndim(a) else int(a | 0), result_shape(size)
    wanted = math.prod(shape or ())
    if count < 1 and wanted:
        raise ValueError("a cannot be empty unless no samples are taken")
    if p is not None and not replace:
        places = _distinct_by_weight(rng, p, count, wanted)
    elif p is not None:
        places = np.searchsorted(_cumulative(p, count), rng.random(wanted), "right")
    elif replace:
        places = _between(rng, max(count, 1), None, wanted, int, False)
    elif wanted > count:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    elif isinstance(rng, Generator):
        places = _distinct(rng, count, wanted)
    else:
        places = rng.permutation(count)[:wanted]
    chosen = int(places[0]) if shape is None else flat(places).reshape(shape)
    return np.take(a, chosen, axis) if np.ndim(a) else chosen


@internal
def _cumulative(p: Any, count: int) -> Any:
    if np.ndim(p) != 1 or len(p) != count:
        raise ValueError("a and p must have same size")
    sums = np.cumsum(np.asarray(p, float))
    tolerance = math.sqrt(np.finfo(np.result_type(np.asarray(p), 1.0)).eps)
    if np.any(np.less(p, 0)) or not abs(sums[-1] - 1) <= tolerance:
        raise ValueError("Probabilities must not be negative, and must sum to 1")
    return sums / sums[-1]


@internal
def _distinct_by_weight(rng: Any, p: Any, count: int, wanted: int) -> Any:
    """Each round draws as many as are missing, from those not yet taken."""
    sums, weights = _cumulative(p, count), np.array(p, float)
    if np.count_nonzero(weights) < wanted:
        raise ValueError("Fewer non-zero entries in p than size")
    places, found = np.empty(wanted, int), 0
    while found < wanted:
        for place in np.searchsorted(sums / sums[-1], rng.random(wanted - found), "right"):
            if weights[place]:
                places[found], weights[place], found = place, 0.0, found + 1
        sums = np.cumsum(weights)
    return places


@internal
def _distinct(rng: Any, count: int, wanted: int) -> Any:
    """Floyd's sample, unless it is a large share of a large population."""

    def up_to(k: int) -> Any:
        return draw(rng, "own_bounded", int, None, k)

    if count > 10_000 and wanted > count // 50:
        every = np.arange(count)
        shuffle_tail(every, max(count - wanted, 1), up_to)
        return every[count - wanted :]
    places, taken = np.empty(wanted, int), np.zeros(count, bool)
    for k in range(wanted):
        place = up_to(count - wanted + k)
        places[k] = count - wanted + k if taken[place] else place
        taken[places[k]] = True
    shuffle_tail(places, 1, up_to)
    return places
