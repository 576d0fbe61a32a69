"""The fourteen workloads from other fields, at their tiny size."""

from functools import partial

import checks
import numpy as np
import pytest
import wide_workloads

import retrograd as rg


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("name", [name for name in wide_workloads.WRT if name != "heat3d"])
def test_value_and_gradient(name):
    inputs = partial(getattr(wide_workloads, f"{name}_inputs"), "tiny")
    case = checks.Case(getattr(wide_workloads, name), inputs, wide_workloads.WRT[name])
    value, gradient = rg.value_and_grad(case.f, case.wrt)(*case.args())
    checks.agree(value, case.f(*case.args()), 1e-10)
    for position, slopes in zip(case.wrt, gradient, strict=True):
        direction = case.direction()[position]
        want, terms = case.difference(case.f, {position: direction}, 1e-6), slopes * direction
        np.testing.assert_allclose(terms.sum(), want, rtol=0, atol=1e-5 * np.abs(terms).sum())
