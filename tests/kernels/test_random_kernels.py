"""Seeded random kernels never race or deadlock: the simulator would raise.

Set RETROGRAD_RANDOM_KERNELS to a number of seeds for a longer search.
"""

import os

import pytest
import random_kernels
from differential import load
from kernel_checks import assert_gradient, assert_runs_as_python, on_device

MORE = int(os.environ.get("RETROGRAD_RANDOM_KERNELS", "0"))


def sample(seed, folder):
    source = random_kernels.source(seed)
    print(source)
    return load(folder / "sample.py", source).kernel, random_kernels.arguments(seed)


@pytest.mark.parametrize("seed", range(MORE) or range(20, 30))
def test_a_random_kernel_means_what_python_does(seed, tmp_path):
    f, args = sample(seed, tmp_path)
    assert_runs_as_python(f, args, device="cuda-sim")
    on_device(f, *args)


@pytest.mark.parametrize("seed", range(MORE) or [22, 28, 31, 35])
def test_the_gradient_of_a_random_kernel(seed, tmp_path):
    assert_gradient(*sample(seed, tmp_path), device="cuda-sim")
