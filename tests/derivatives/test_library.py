"""Functions that are built from several ops have the right slopes too, even where they branch."""

import math

import numpy as np
import pytest
from checks import Case, check_hvp

import retrograd as rg

GENERAL, TIED, ORIGIN = (1.37, -0.58), (0.8, 0.8), (0.0, 0.0)

FUNCTIONS = {
    "logaddexp": (lambda x, y: np.logaddexp(x, y), GENERAL, TIED, ORIGIN),
    "logaddexp2": (lambda x, y: np.logaddexp2(x, y), GENERAL, TIED),
    "sinc": (lambda x, y: np.sinc(x) + np.sinc(y), GENERAL, ORIGIN, (1e-9, -1e-7), (1.0, 2e-3)),
    "clip": (lambda x, y: np.clip(x, y, 1.0) * np.clip(y, 0.0, x), GENERAL, (0.3, 0.5)),
    "fmax, fmin": (lambda x, y: np.fmax(x, y) ** 2 * np.fmin(x, math.nan), GENERAL),
    "heaviside, sign": (lambda x, y: np.heaviside(0.0, x) * np.sign(y) * y, GENERAL),
    "where": (lambda x, y: np.where(x > y, x * y, y) * 1.0, GENERAL),
    "remainder": (lambda x, y: math.remainder(x, y) * x, GENERAL, (5.1, 1.1), (-1.9, 1.1)),
    "divmod": (lambda x, y: divmod(x, y)[0] * divmod(x, y)[1], GENERAL),
    "modf": (lambda x, y: math.modf(x)[0] * math.modf(y)[0] + math.modf(x)[1], GENERAL, (2.5, 0.0)),
    "frexp": (lambda x, y: math.frexp(x)[0] * y, GENERAL, (37.0, 1.0)),
    "ldexp": (lambda x, y: math.ldexp(x, 3) * math.ldexp(y, -2), GENERAL, (0.0, 1.0)),
    "nextafter": (lambda x, y: math.nextafter(x, y) * y, GENERAL, (0.0, 1.0)),
    "round": (lambda x, y: round(x, 1) * y + np.round(y) * x, GENERAL),
    "hypot": (lambda x, y: math.hypot(x, y, 2.0), GENERAL, ORIGIN),
    "dist": (lambda x, y: math.dist((x, y, 1.0), (y, y, 0.0)), GENERAL, TIED),
    "log": (lambda x, y: math.log(x, 3.0 + y), GENERAL),
    "fsum": (lambda x, y: math.fsum((x * y, 1e3 * x, y, -1e3 * x)), GENERAL, ORIGIN, (1.0, 0.0)),
    "prod": (lambda x, y: math.prod((x, y, x + 1.0)), GENERAL, ORIGIN),
    "whole powers": (lambda x, y: x**2 + y**3 + x**1 * y**0 + (x + y) ** 7, GENERAL, ORIGIN),
    "other powers": (lambda x, y: x**0.5 * y**-2 + x**-1.5 + 2.0**y + x**y, GENERAL),
    "float_power": (lambda x, y: np.float_power(x, y) + np.square(y) * np.reciprocal(x), GENERAL),
    "angles": (lambda x, y: math.degrees(x) * np.deg2rad(y), GENERAL),
}


@pytest.mark.heavy(keep=11)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_slopes_match_differences(name):
    f, *points = FUNCTIONS[name]
    for point in points:
        case = Case(f, lambda point=point: point, wrt=(0, 1))
        want = case.gradient()
        np.testing.assert_allclose(rg.grad(f, (0, 1))(*point), want, rtol=1e-6, atol=1e-7)
        check_hvp(case)


def test_a_length_or_a_spread_of_zero_has_slope_zero():
    def f(a):
        return np.sum(np.std(a, axis=0)) + math.hypot(a[0, 0] - a[0, 0], 0.0 * a[0, 1]) + a[0, 2]

    assert rg.grad(f)(np.array([[1.0, 2.0, 3.0]])).tolist() == [[0, 0, 1]]
