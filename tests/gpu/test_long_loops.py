"""Loops that a CPU runs in order, and that a GPU must not leave to one thread."""

import math

import checks
import numpy as np
import pytest

import retrograd as rg
from retrograd.schedule.offload import serial

LENGTH = 5003


def log_sum_exp(x):
    top = np.max(x)
    return top + np.log(np.sum(np.exp(x - top)))


def at_extremes(x):
    return x[np.argmax(x)] * x[np.argmin(x)] ** 3


def running_sum(x):
    return np.sum(np.cumsum(x) * x)


def masked(x):
    return np.sum(x[x > 0.5] ** 2 * np.flatnonzero(x > 0.5))


def ranked(x):
    return np.sum(np.sort(x) * np.argsort(np.floor(9 * x), stable=True))


def springs(x, edges, steps):
    for _ in range(steps):
        force = np.zeros_like(x)
        for e in rg.prange(len(edges)):
            pull = math.tanh(x[edges[e, 1]] - x[edges[e, 0]])
            force[edges[e, 0]] += pull
            force[edges[e, 1]] -= pull
        x = x + 0.01 * force
    return np.sum(x * x)


def alone(f, *args, **options):
    loops = rg.explain(f, *args, argnums=0, device="cuda-sim", **options).loops
    return [loop for loop in loops if "one-thread kernel;" in loop.reason]


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", [log_sum_exp, at_extremes, running_sum, masked, ranked])
def test_a_gradient_uses_many_threads(f, device):
    x = np.random.default_rng(0).random(LENGTH)
    value, gradient = rg.value_and_grad(f, device=device)(x)
    checks.agree([value, gradient], [f(x), rg.grad(f)(x)])
    assert not alone(f, x)


@pytest.mark.heavy
def test_orders_and_places_are_numpys_at_every_length(device):
    def found(x):
        return np.argsort(x, stable=True), np.flatnonzero(x)

    run, rng = rg.jit(found, device=device), np.random.default_rng(0)
    for n in (*range(20), 100, 257):
        x = rng.choice([0.0, 0.0, 1.0, 2.0, np.nan], n)
        np.testing.assert_equal(run(x), found(x))


@pytest.mark.heavy
def test_the_first_of_equal_extremes_is_found(device):
    run, x = rg.jit(lambda x: (np.argmax(x), np.argmin(x)), device=device), np.zeros(LENGTH)
    for value in (1.0, -1.0, np.nan):
        x[[4000, 777, 5002]] = value
        assert run(x) == (np.argmax(x), np.argmin(x))


@pytest.mark.heavy
def test_a_checkpointed_scatter_uses_many_threads(device):
    rng = np.random.default_rng(0)
    args = rng.random(100), rng.integers(100, size=(3000, 2)), 10
    checks.agree(rg.grad(springs, device=device, memory="100kB")(*args), rg.grad(springs)(*args))
    assert not alone(springs, *args, memory="100kB")


@pytest.mark.heavy
def test_few_parameters_get_the_terms_of_many_threads(device):
    def fit(w, x):
        loss = 0.0
        for i in rg.prange(len(x)):
            y = 0.0
            for k in range(len(w)):
                y += w[k] * x[i] ** k
            loss += y * y
        return loss

    w, x = checks.wiggle(6), checks.wiggle(4 * LENGTH)
    powers = x[:, None] ** np.arange(6)
    checks.agree(rg.grad(fit, device=device)(w, x), 2 * (powers @ w) @ powers)


def test_a_long_loop_on_one_thread_is_warned_of(device, monkeypatch):
    def recurrence(x):
        for i in range(1, len(x)):
            x[i] += math.sin(x[i - 1])

    monkeypatch.setattr(serial, "MOST_QUIET_TRIPS", 50)
    run = rg.jit(recurrence, device=device)
    run(np.ones(40))
    with pytest.warns(rg.SerialLoopWarning, match="runs 59 iterations"):
        run(np.ones(60))
