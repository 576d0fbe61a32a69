"""Writes simulations that draw random numbers in loops, branches and calls.

A derivative that draws again, or leaves a generator elsewhere, shows in the last draw.
"""

import random
from dataclasses import replace

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.contexts import sometimes_within
from fuzzing.writers.grammar import Grammar, parse

RULES = parse("""
generator:
    np.random.default_rng(seed) | np.random.default_rng([seed, 3]) | np.random.RandomState(seed)
real:
    a | u | x[i] | 0.37
scale:
    (0.2 + $real ** 2) | 0.5 | a
number:
    rng.$continuous) | rng.$continuous) | 0.1 * rng.$discrete) | rng.choice(x) | kick(rng, $real)
vector:
    rng.$continuous size=n) | 0.1 * rng.$discrete size=n) | rng.normal(x, $scale)
    | rng.uniform(x, 9)
    | rng.permutation(x) | x[rng.permutation(n)] | rng.choice(x, n) | rng.dirichlet(np.ones(n))
    | rng.choice(x, n, replace=False) | rng.standard_normal((2, n))[1]
    | 0.1 * rng.multinomial(7, np.ones(n) / n) | x[rng.choice(n, n, p=np.ones(n) / n)]
continuous:
    random( | standard_normal( | normal($real, $scale, | uniform(-$scale, $scale,
    | gamma(2.5, $scale,
    | exponential($scale, | laplace($real, $scale, | logistic($real, $scale, | rayleigh($scale,
    | gumbel($real, $scale, | lognormal($real, 0.3, | weibull(1 + $scale, | beta(0.5, 2.0,
    | triangular(-2.0, np.sin($real), 2.0, | standard_t(5, | pareto(3 + $scale, | gamma(0.4, a,
discrete:
    poisson(3.0, | poisson(30.0, | binomial(9, 0.3, | binomial(200, 0.6, | geometric(0.4,
simple:
    u = math.sin(u + $number) | x[i] += 0.1 * $number | x += 0.1 * np.sin($vector) | $number
    | x = np.tanh(x * $vector) | rng.shuffle(x) | u *= math.cos($number - $number) | $vector
    | x[i] = $number if u > 0.2137 else u | u = np.mean(np.sin($vector))
statement:
    $simple
    $simple | for i in range(n): {$statement} | if $number > 0.4173: {$statement} else: {$simple}
    while rng.random() < 0.6:  # keep{$simple}
    | for i in range(n): {$simple; if $number > u: {break}}
    for j in prange(n): {x[j] = kick(np.random.default_rng([seed, j]), x[j] * u)}
""")
PROGRAM = """
import math
import numpy as np
from retrograd import prange
def kick(rng, e): {return math.sin(e + rng.normal(0.0, 0.5)) if rng.random() < 0.7 else e}
def arguments(draw): {return draw.floats(draw.int(2, 10)), draw.float(), draw.int(0, 99)}
def program(x, a, seed): {
    n, i, u = len(x), 0, 0.5 * a; rng = $generator; $statement; $statement
    return u * rng.random() + np.sum(np.sin(x)), x
}
"""


def draw(seed):
    rng = random.Random(seed)
    sample = Sample(seed, "", wrt=(0, 1), calls=3).varied(jit=8, **DERIVATIVES | {"budget": 3})
    source = Grammar(rng, RULES).source(PROGRAM, 2 if sample.costly else 3)
    return sometimes_within(replace(sample, source=source))
