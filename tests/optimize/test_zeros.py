"""Loops that are skipped where their adjoint is zero."""

import math

import numpy as np
from checks import Case, agree, check_gradient, check_hvp, check_lanes, wiggle

import retrograd as rg


def nearest(centres, point):
    best = math.inf
    for centre in centres:
        distance = 0.0
        for k in range(len(point)):
            distance += math.cosh(point[k] - centre[k])
        best = min(distance, best)
    return best


def test_only_the_winner_of_a_min_is_swept():
    case = Case(nearest, lambda: (wiggle((6, 5)), wiggle(5, 1.0)), (0, 1))
    check_gradient(case)
    check_lanes(case)
    check_hvp(case)
    assert " ne(" in rg.explain(nearest, *case.args(), argnums=0).ir


def test_an_adjoint_that_is_zero_by_chance_keeps_its_slope():
    def loss(centres, point):
        distance = nearest(centres, point)
        return (distance - rg.stop_gradient(distance)) ** 2

    found = rg.hessian(loss, 1)(np.array([[9.0], [0.0]]), np.array([1.0]))
    agree(found, [[2 * math.sinh(1.0) ** 2]])
