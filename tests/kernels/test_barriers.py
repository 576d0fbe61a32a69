"""The choice of sites, against trying every subset."""

import random
from itertools import combinations

import pytest

from retrograd.schedule.blocks.barriers import fewest_sites


@pytest.mark.parametrize("seed", range(60))
def test_no_smaller_or_cheaper_set_meets_every_cut(seed):
    rng, sites = random.Random(seed), range(9)
    costs = [rng.choice([1, 8, 64]) for _ in sites]
    cuts = [frozenset(rng.sample(sites, rng.randint(1, 4))) for _ in range(rng.randint(0, 10))]

    def weight(chosen):
        return len(chosen), sum(costs[site] for site in chosen)

    def meets_all(chosen):
        return all(cut.intersection(chosen) for cut in cuts)

    subsets = (each for size in range(10) for each in combinations(sites, size))
    chosen = fewest_sites(cuts, costs.__getitem__)
    assert meets_all(chosen) and weight(chosen) == min(map(weight, filter(meets_all, subsets)))
