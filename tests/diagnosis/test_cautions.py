"""`explain` names where these arguments lost a derivative, and nothing else."""

import math

import numpy as np
import pytest
import wide_workloads
import workloads

import retrograd as rg

TABLE, ZEROS, SPREAD = np.linspace(0.1, 1, 50) ** 2, np.zeros(3), np.array([0.13, 0.52, 0.94])


def integer_state(rate):
    y = np.array([100, 0])
    for _ in range(5):
        y[0] -= rate * y[0]
    return y[0] + rate**2


def skipped_zero(weight):
    total = 1.0
    for k in range(len(weight)):
        if not weight[k]:
            continue
        total += weight[k] * (k + 1)
    return total


def time_of_arrival(speed):
    t, x = 0.0, 0.0
    while x < 1.0:
        x += 1e-2 * speed
        t += 1e-2
    return t + 0.1 * speed**2


def identity_shortcut(turn):
    square = np.sum(turn * turn)
    if square < 1e-12:
        return 1.0 + 0.5 * turn[1]
    return 1.0 + (turn[0] + 0.5 * turn[1]) * math.sin(square) / square


def lasso(x):
    penalty = np.sum(np.abs(x))
    return penalty + np.max(x + TABLE[:3])


def unused(p):
    return p["a"] ** 2


def dead_unit(w):
    hidden = np.maximum(w * TABLE - 5.0, 0.0)
    return np.sum(hidden)


def projectile(angle):
    x, y, rise = 0.0, 1.0, math.sin(angle)
    while y > 0:
        x += 1e-2 * math.cos(angle)
        y += 1e-2 * rise
        rise -= 0.0981
    return x


def histogram(x):
    counts = np.zeros(10)
    for value in x:
        counts[int(value * 10)] += 1.0
    return np.sum(counts**2)


def quantised(x):
    steps = np.round(x * 4)
    return np.sum(steps * x)


def accuracy(x):
    hits = np.where(x > 0.5, 1.0, 0.0)
    return np.sum(hits)


def far_tail(x):
    return math.exp(-1000 * x)


def mixture(weights):
    logs = np.log(weights)
    return np.sum(np.exp(logs + TABLE[:3]))


UNREACHED = "reaches the result"
LOST = [
    (integer_state, 0.05, {"y[0] -=": "whole number"}),
    (skipped_zero, np.array([0.7, 0.0]), {"if not weight": "equality"}),
    (time_of_arrival, 1.234, {"while x": "number of trips"}),
    (identity_shortcut, ZEROS, {"if square": "tiny threshold"}),
    (lasso, ZEROS, {"np.abs": "kink"}),
    (unused, {"a": 1.0, "b": 2.0}, {"def unused": "nothing of `p['b']`"}),
    (dead_unit, 1.0, {"np.maximum": "passed over", "def dead": UNREACHED}),
    (projectile, 0.5, {"while y": "number of trips"}),
    (histogram, SPREAD, {"int(value": "whole number", "def histogram": UNREACHED}),
    (quantised, SPREAD, {"np.round": "whole number"}),
    (accuracy, SPREAD, {"x > 0.5": "only compared", "def accuracy": UNREACHED}),
    (far_tail, 1.0, {"math.exp": "underflows", "def far_tail": UNREACHED}),
    (mixture, np.array([0.5, 0.0, 0.5]), {"np.log": "logarithm"}),
]


@pytest.mark.heavy(keep=12)
@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize(("f", "x", "wanted"), LOST, ids=[each[0].__name__ for each in LOST])
def test_the_line_and_the_reason(f, x, wanted, either_tier):
    report = rg.explain(f, x, argnums=0)
    assert len(report.cautions) == len(wanted), report.cautions
    for caution, (text, reason) in zip(report.cautions, wanted.items(), strict=True):
        assert text in caution.text
        assert reason in caution.reason
    assert str(report).split("\n\n")[1].startswith("Cautions:")


def softplus(z):
    return np.sum(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))))


def interpolation(x):
    i = np.floor(x * 40).astype(np.int64)
    w = x * 40 - i
    return np.sum((1 - w) * TABLE[i] + w * TABLE[i + 1])


def taylor(t):
    if abs(t) < 1e-8:
        return 1 + t - t * t / 6
    return math.sin(t) / t + t


def interpolated_arrival(speed):
    t, x = 0.0, 0.0
    while x < 1.0:
        x += 1e-2 * speed
        t += 1e-2
    return t - (x - 1.0) / speed


def newton(c):
    x = 1.0
    while abs(x * x - c) > 1e-10:
        x = 0.5 * (x + c / x)
    return x


def equal_everywhere(x):
    return np.sum(np.maximum(x + x, 2 * x))


def at_its_minimum(x):
    return (x - 1.0) ** 2


SOUND = [
    (softplus, ZEROS),
    (interpolation, SPREAD),
    (taylor, 0.0),
    (interpolated_arrival, 1.234),
    (newton, 2.0),
    (equal_everywhere, SPREAD),
    (at_its_minimum, 1.0),
    (skipped_zero, SPREAD),
    (lasso, SPREAD),
]


@pytest.mark.heavy(keep=4)
@pytest.mark.parametrize(("f", "x"), SOUND, ids=[f.__name__ for f, _ in SOUND])
def test_a_sound_derivative_has_none(f, x, either_tier):
    assert rg.explain(f, x, argnums=0).cautions == []


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize("name", ["march", "lennard", "paths", "softdtw", "radon", "shallow"])
def test_workloads_that_round_compare_and_tie_have_none(name):
    module = workloads if name in workloads.WRT else wide_workloads
    args = getattr(module, f"{name}_inputs")("full")
    assert rg.explain(getattr(module, name), *args, argnums=module.WRT[name]).cautions == []


def test_they_are_of_the_arguments_as_they_were(either_tier):
    weight = np.array([0.7, 0.0])
    report = rg.explain(skipped_zero, weight, argnums=0)
    weight[1] = 1.0
    assert len(report.cautions) == 1


@pytest.mark.heavy(keep=0)
def test_on_a_device():
    (caution,) = rg.explain(lasso, ZEROS, argnums=0, device="cuda-sim").cautions
    assert "np.abs" in caution.text


def weighted(scale, p):
    return np.array([scale, scale * skipped_zero(p["w"])])


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("mode", ["rev", "fwd"])
def test_check_grads_names_the_element_and_the_caution(mode, either_tier):
    with pytest.raises(AssertionError) as caught:
        rg.check_grads(weighted, (2.0, {"w": np.array([1.0, 2.0, 0.0, 4.0, 5.0])}), modes=mode)
    text = str(caught.value)
    assert "gives 0 for the derivative of `result[1]` by `p['w'][2]`, and they give 6" in text
    assert "if not weight[k]:" in text
