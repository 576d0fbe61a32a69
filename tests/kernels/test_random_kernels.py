"""Seeded random kernels never race or deadlock: the simulator would raise."""

from dataclasses import replace

import pytest
from fuzzing.samples import Inputs
from fuzzing.transforms import judge, loaded
from fuzzing.writers import kernels
from kernel_checks import on_device


def simulated(seed, check):
    return replace(kernels.draw(seed), check=check, options={"device": "cuda-sim"}, inline=True)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("seed", range(8))
def test_a_random_kernel_means_what_python_does(seed):
    sample = simulated(seed, "jit")
    judge(sample)
    with loaded(sample) as (module, _):
        on_device(module.program, *module.arguments(Inputs(seed, 0)))


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("seed", range(4))
def test_the_gradient_of_a_random_kernel(seed):
    judge(simulated(seed, "grad"))
