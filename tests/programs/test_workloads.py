"""The six benchmark simulations at their tiny size."""

from functools import partial

import checks
import numpy as np
import pytest
import workloads

import retrograd as rg


@pytest.fixture(params=workloads.WRT)
def case(request):
    name = request.param
    inputs = partial(getattr(workloads, f"{name}_inputs"), "tiny")
    return checks.Case(getattr(workloads, name), inputs, workloads.WRT[name])


@pytest.mark.heavy(keep=4)
def test_value(case):
    checks.check_value(case)


@pytest.mark.heavy(keep=1)
def test_first_derivatives(case):
    value, gradient = rg.value_and_grad(case.f, case.wrt)(*case.args())
    checks.agree(value, case.f(*case.args()), 1e-10)
    for position, slopes in zip(case.wrt, gradient, strict=True):
        for phase in range(3):
            direction = case.direction(phase)[position]
            want = case.difference(case.f, {position: direction}, 1e-7)
            terms = slopes * direction
            np.testing.assert_allclose(terms.sum(), want, rtol=0, atol=1e-6 * np.abs(terms).sum())
    case = checks.Case(case.f, case.args, case.wrt, expect=gradient)
    checks.check_jvp(case)
    checks.check_lanes(case)


@pytest.mark.heavy(keep=1)
def test_second_derivatives(case):
    checks.check_hvp(case)
