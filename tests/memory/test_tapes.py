"""What is taped, how much, and in which tier."""

import math

import numpy as np
import pytest
import workloads

import retrograd as rg
from retrograd.compiler.options import Options
from retrograd.dispatch.derivatives.eager import EagerCall
from retrograd.dispatch.derivatives.reverse import run_gradient
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.runtime.memory import live_blocks
from retrograd.transforms.selection import select_arguments, select_result


def sizings(f, *args, argnums=0):
    return {tape.sizing for tape in rg.explain(f, *args, argnums=argnums).tapes}


def differences(f, x, *rest):
    steps = 1e-6 * np.eye(len(x))
    return np.array([(f(x + h, *rest) - f(x - h, *rest)) / 2e-6 for h in steps])


def overwritten_under_branches(x):
    for i in rg.prange(len(x)):
        if x[i] > 0.0:
            x[i] = x[i] * x[i] + 0.3
            if x[i] > 0.5:
                x[i] = math.exp(x[i])
            x[i] = math.sin(x[i])
            if x[i] > 0.9:
                x[i] = math.log(x[i])
            x[i] = x[i] * x[i]
        else:
            if x[i] < -0.5:
                x[i] = math.tanh(x[i])
            x[i] = math.cos(x[i])
    total = 0.0
    for i in range(len(x)):
        total += (i + 1) * x[i]
    return total


def test_a_replayed_iteration_has_constant_stacks():
    x = np.linspace(-1.0, 1.0, 12)
    report = rg.explain(overwritten_under_branches, x, argnums=0)
    assert "constant" in {tape.sizing for tape in report.tapes}
    assert report.tape_bytes <= x.nbytes + 64
    got = rg.grad(overwritten_under_branches)(x.copy())
    np.testing.assert_allclose(got, differences(overwritten_under_branches, x), atol=1e-6)


def test_a_replay_on_a_copy_can_be_swept_twice():
    x = np.linspace(-1.0, 1.0, 12)
    _, pullback = rg.vjp(overwritten_under_branches, x.copy())
    for _ in range(2):
        np.testing.assert_allclose(
            pullback(1.0)[0], differences(overwritten_under_branches, x), atol=1e-6
        )


def iterated(y, steps):
    for _ in range(steps):
        y = math.sin(y) + 0.1
    return y


def until_small(y, floor):
    while y > floor:
        y = 0.99 * math.sin(y)
    return y


def triangular(x):
    y = 0.5
    for i in range(len(x)):
        for j in range(i):
            y = math.sin(y * x[j])
    return y


def bounded_by_an_array(x, counts):
    y = 0.5
    for i in range(len(counts)):
        for j in range(counts[i]):
            y = math.sin(y * x[j])
    return y


def test_counted_loops_are_sized_at_launch():
    assert sizings(iterated, 0.5, 10) == {"launch"}
    assert sizings(triangular, np.ones(5)) == {"launch"}
    assert sizings(bounded_by_an_array, np.ones(5), np.array([3, 1])) == {"launch"}
    assert rg.explain(iterated, 0.5, 1000, argnums=0).tape_bytes == 8000


def test_a_while_grows():
    assert sizings(until_small, 0.5, 0.1) == {"growing"}


def test_an_all_pairs_tape_is_linear_in_the_bodies():
    def tape_bytes(n):
        x = np.random.default_rng(0).standard_normal((n, 3))
        args = x, 0 * x, np.ones(n), x + 1, 5, 0.01, 0.2
        return rg.explain(workloads.nbody, *args, argnums=(1, 2)).tape_bytes

    assert tape_bytes(400) <= 2.01 * tape_bytes(200)


def read_only_sum(x):
    total = 0.0
    for value in x:
        total += math.tanh(math.exp(value) * math.sin(value)) ** 2
    return total


def test_a_sum_over_a_read_only_array_has_no_tape():
    report = rg.explain(read_only_sum, np.ones(1000), argnums=0)
    assert (report.tapes, report.tape_bytes) == ([], 0)


def test_wave_keeps_one_grid_a_step():
    n, steps = 64, 30
    args = np.ones((n, n)), np.ones(steps), np.zeros((steps, n)), 5, 0.4
    assert rg.explain(workloads.wave, *args, argnums=0).tape_bytes <= steps * n * n * 8


def one_store_a_step(path, steps):
    for t in range(1, steps):
        path[t] = math.sin(path[t - 1])
    return path[steps - 1]


def test_one_store_a_step_keeps_one_value_a_step():
    assert rg.explain(one_store_a_step, np.ones(100_000), 100, argnums=0).tape_bytes <= 100 * 8


def relax(y, rate, floor):
    trips = 0
    while y > floor:
        y -= rate * y * y
        trips += 1
    return y, trips


def test_ten_million_data_dependent_trips():
    slope, trips = rg.grad(relax, has_aux=True)(1.0, 1e-7, 0.499)
    assert trips > 10_000_000
    # The steps follow y' = -y ** 2, whose sensitivity to its start is (y / y0) ** 2.
    assert slope == pytest.approx(0.499**2, rel=1e-5)


def test_a_thousand_gradients_leak_nothing():
    gradient, args = rg.grad(bounded_by_an_array), (np.ones(40), np.arange(30))
    growing = rg.grad(until_small)
    before = live_blocks()
    for _ in range(1000):
        gradient(*args)
        growing(0.5, 0.01)
    assert live_blocks() == before


def final_loop(x, where, steps):
    total = 0.5 * x[0]
    for i in rg.prange(len(where)):
        total += iterated(x[where[i]], steps)
    return total / len(x) + x[1]


def final_loop_whose_sum_is_needed(x, where, steps):
    return math.sqrt(final_loop(x, where, steps))


@pytest.mark.parametrize("f", [final_loop, final_loop_whose_sum_is_needed])
def test_a_replayed_loop_that_ends_the_function(f):
    x, where = np.linspace(0.1, 1.0, 6), np.array([5, -2, 0, 0])
    value, gradient = rg.value_and_grad(f)(x, where, 7)
    assert value == pytest.approx(f(x, where, 7), rel=1e-14)
    np.testing.assert_allclose(gradient, differences(f, x, where, 7), atol=1e-8)
    with pytest.raises(IndexError, match="index 6 is out of bounds"):
        rg.grad(f)(x, where + 1, 7)


def test_ragged_nests_get_just_the_rows_that_they_use():
    counts = np.array([300, 0, -4, 1, 20])
    x = np.linspace(1.0, 2.0, 300)
    table = 8 * len(counts)
    assert rg.explain(bounded_by_an_array, x, counts, argnums=0).tape_bytes == 8 * 321 + table
    assert rg.explain(triangular, x, argnums=0).tape_bytes == 8 * (300 * 299 // 2 + 300)
    x, counts = x[:6] / 2, np.array([6, 0, -4, 1, 3])
    want = differences(bounded_by_an_array, x, counts)
    np.testing.assert_allclose(rg.grad(bounded_by_an_array)(x, counts), want, atol=1e-9)
    np.testing.assert_allclose(rg.grad(triangular)(x), differences(triangular, x), atol=1e-9)


def test_tape_size_does_not_depend_on_the_width():
    call = dispatcher_for(workloads.nbody, Options()).prepare(workloads.nbody_inputs("tiny"), {})
    inputs, output = select_arguments(EagerCall(call), (1, 2)), select_result(EagerCall(call))
    one = run_gradient(call, inputs, output, [1.0], measured=True)[1][-1]
    eight = run_gradient(call, inputs, output, [np.ones(8)], lanes=8, measured=True)[1][-1]
    assert one == eight > 0


def history(k, revisits):
    u = np.ones((7, len(k)))
    for t in range(6):
        for i in rg.prange(1, len(k)):
            u[t + 1, i] = u[t, i] + k[i] * u[t, i] * u[t, i - 1]
        if revisits is not None:
            u[t // 2, 1] = 0.5
    return u[6, 2] * u[6, -1]


def factorised(x, revisits):
    a = np.empty((len(x), len(x)))
    for i in range(len(x)):
        for j in range(len(x)):
            a[i, j] = x[i] * x[j] + 3.0 * (i == j)
    for j in range(len(a)):
        for i in range(j + 1, len(a)):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            if revisits is not None:
                a[i, 0] = 0.1 * x[j]
    return a[-1, -2]


@pytest.mark.parametrize("f", [history, factorised])
def test_elements_that_are_never_written_again_need_no_tape(f):
    x = np.linspace(0.1, 0.5, 6)
    assert rg.explain(f, x, None, argnums=0).tape_bytes == 0
    assert rg.explain(f, x, True, argnums=0).tape_bytes > 0
    for revisits in (None, True):
        np.testing.assert_allclose(
            rg.grad(f)(x, revisits), differences(f, x, revisits), rtol=1e-6, atol=1e-8
        )
