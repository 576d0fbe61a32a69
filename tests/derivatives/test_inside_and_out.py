"""A transform gives the same inside compiled code as outside, with the same lanes and budget."""

import functools
import math

import numpy as np
import pytest
from checks import agree, wiggle

import retrograd as rg


def scale(c, x):
    return c * x * x


def coupled(x, w):
    return np.sin(x * w)[1:] * x[:-1], w * x.sum()


def chain(u, steps):
    for _ in range(steps):
        for i in range(len(u)):
            u[i] = math.sin(u[i]) + 0.1 * u[i - 1]
    return u.sum()


def test_a_partial_has_a_gradient_of_its_own():
    def both(c, x):
        by_function, by_x = rg.vjp(lambda g, x: g(x), functools.partial(scale, c), x)[1](1.0)
        return by_function(1.0), by_x

    assert rg.jit(both)(3.0, 2.0) == both(3.0, 2.0) == (4.0, 12.0)


@pytest.mark.parametrize("wrap", [rg.jit, lambda f: f])
def test_seeds_follow_one_rule(wrap):
    assert wrap(lambda x: rg.vjp(scale, 3.0, x)[1](np.float32(2))[1])(2.0) == 24
    with pytest.raises((TypeError, rg.CompileError), match="of dtype float64"):
        wrap(lambda x: rg.vjp(scale, 3.0, x)[1](x.astype(np.float32)))(np.ones(2))
    with pytest.raises((ValueError, rg.CompileError), match="the key 'typo'"):
        wrap(lambda x: rg.jvp(lambda d: d["a"], ({"a": x},), ({"a": 1.0, "typo": 5.0},)))(2.0)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_inner_jacobians_run_in_lanes(mode):
    def inner(x, w):
        return rg.jacobian(coupled, (0, 1), mode)(x, w)

    for n in (2, 8, 19):
        agree(rg.jit(inner)(wiggle(n), 0.7), inner(wiggle(n), 0.7))
    assert "f64x8" in rg.explain(inner, wiggle(5), 0.7).ir


@pytest.mark.heavy
def test_inner_batches_can_be_differentiated_again():
    def total(x):
        seeds = np.outer(np.arange(11.0), x)
        rows = rg.vjp(lambda x: np.sin(x) * x[0], x)[1].batched(seeds)[0]
        columns = rg.jvp(lambda x: np.cos(x) * x[1], (x,), (seeds,), batched=True)[1]
        return np.sum(rows * columns)

    agree(rg.jit(total)(wiggle(3)), total(wiggle(3)))
    rg.check_grads(total, (wiggle(3),))


@pytest.mark.heavy
def test_an_inner_gradient_keeps_to_the_budget():
    def inner(u, steps):
        return rg.grad(chain)(u, steps)

    want = inner(wiggle(50), 400)  # its whole tape takes 160 KB
    for _ in range(3):
        agree(rg.jit(inner, memory="40KB")(wiggle(50), 400), want)
    with pytest.raises(MemoryError, match="budget"):
        rg.jit(inner, memory=100)(wiggle(50), 400)


def test_a_custom_rule_leaves_the_rest_its_lanes():
    @rg.custom_vjp
    def normalised(x):
        return 2 * x

    def backward(residual, seed):
        residual *= seed / abs(seed)  # in place, and undefined for a zero seed
        return (residual[0],)

    normalised.defvjp(lambda x: (normalised(x), np.full(1, 3.0)), backward)
    _, pullback = rg.vjp(lambda x: normalised(x) * 2, 1.0)
    assert pullback.batched(np.array([1.0, -5.0, 2.0]))[0].tolist() == [3, -3, 3]

    def rows(x):
        return rg.jacobian(lambda x: x * normalised(x[0] + 9), mode="reverse")(x)

    assert "f64x8" in rg.explain(rows, np.ones(9)).ir


def test_a_pullback_forgets_a_product_that_becomes_active_later():
    def late(x, a):
        product = a @ a
        first = product[0, 0] * x
        product[0, 0] = x
        return first + product[0, 0]

    _, pullback = rg.vjp(late, 2.0, np.eye(6), argnums=0)
    assert pullback(1.0) == pullback(1.0) == (2.0,)
