"""Every pair of modes, with the inner derivative taken in compiled code, on random programs."""

from dataclasses import replace

import pytest
from fuzzing.transforms import Trial, loaded
from fuzzing.writers import loops


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("inner_reverse", [False, True])
@pytest.mark.parametrize("outer_reverse", [False, True])
def test_against_dual_numbers(outer_reverse, inner_reverse, seed):
    sample = replace(loops.draw(seed, inside=1), options={})
    with loaded(sample) as (module, loss):
        Trial(sample, module, loss, call=0).inside((inner_reverse, outer_reverse))
