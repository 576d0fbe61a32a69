"""`check_nans=True` names the operation at which a NaN began."""

import json
import math

import numpy as np
import pytest

import retrograd as rg
from retrograd.diagnosis import tracing
from retrograd.dispatch.diagnosed import nan_checks
from retrograd.interpreted import hot
from retrograd.interpreted.watched import probes

LEVELS = np.array([1.0, 2, 3, 4, 5, 0, 7, 8])


def story(call, *args):
    """What the error says of the beginning, and what it says in all."""
    with pytest.raises(FloatingPointError) as caught:
        call(*args)
    text = str(caught.value)
    return text.split("\nIt ")[1], text


def checked(f, **options):
    return rg.grad(f, check_nans=True, **options)


def direction(a, b):
    d = a - b
    return d[0] / np.sqrt(d[0] ** 2 + d[1] ** 2)


def pairs(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            total += direction(x[i], x[j])
    return total


def test_it_gives_the_line_the_calls_the_counters_and_the_operands(either_tier):
    x = np.random.default_rng(0).normal(size=(6, 2))
    np.testing.assert_allclose(checked(pairs)(x), rg.grad(pairs)(x), rtol=1e-12)
    x[4] = x[2]
    first, text = story(checked(pairs), x)
    assert text.startswith("the result holds a NaN")
    assert first.startswith("began in the forward sweep: 0.0 / 0.0 = nan")
    assert first.index("total += direction(") < first.index("return d[0] /")
    assert "at i = 2, j = 4" in first


def steep(x):
    total = 0.0
    for k in range(2, len(x)):
        root = np.sqrt(x[k])
        total = 0.5 * total + root
        total -= np.cbrt(x[k])
    return total


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_infinite_slope_is_found_in_the_reverse_sweep(dtype, either_tier):
    first, text = story(checked(steep), LEVELS.astype(dtype))
    assert "as an infinity in the reverse sweep, in the derivative of `cbrt`" in first
    assert "total -= np.cbrt" in first
    assert "at k = 5" in first
    assert "root = np.sqrt" in text.partition("It became NaN")[2]


def masked(x, shift):
    root = np.sqrt(x)
    logarithm = np.log(root - shift)
    return np.sum(np.where(x > 0, logarithm, 0.0))


def test_a_masked_nan_is_no_error_and_is_not_blamed(either_tier):
    x = np.array([-1.0, 4.0, 1.0, 9.0, -2.0])
    np.testing.assert_allclose(checked(masked)(x, 0.0), [0, 1 / 8, 1 / 2, 1 / 18, 0])
    first, text = story(checked(masked), x, 1.5)
    assert "log(-0.5) = nan" in first
    assert "element [2]" in first
    assert "np.sqrt" not in text


def softmax(z):
    e = np.exp(z)
    total = np.sum(e)
    return (e / total)[1]


def test_an_overflow_is_the_beginning(either_tier):
    first, text = story(checked(softmax), np.array([1.0, 800.0, 2.0]))
    assert "as an infinity in the forward sweep: exp(800.0) = inf" in first
    assert "inf / inf = nan" in text


def misfit(p, observed):
    return np.sum((p["a"] * np.arange(len(observed)) - observed) ** 2)


def test_a_nan_in_the_data_is_named(either_tier):
    first, text = story(checked(misfit), {"a": 1.0}, np.where(LEVELS, 1.0, math.nan))
    assert "observed[5] was nan" in first
    assert "return np.sum(" in text


def roots(x):
    return np.sqrt(x) - np.cbrt(x)


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize(
    "call",
    [
        lambda x: rg.vjp(roots, x, check_nans=True)[1](np.ones(8)),
        lambda x: rg.jvp(roots, (x,), (np.ones(8),), check_nans=True),
        rg.jacobian(roots, mode="forward", check_nans=True),
        rg.jacobian(roots, mode="reverse", check_nans=True),
    ],
    ids=["vjp", "jvp", "columns", "rows"],
)
def test_every_transform_checks(call, either_tier):
    for _ in range(4):  # by when a shortcut would have been made
        call(LEVELS + 1)
    first, _ = story(call, LEVELS)
    assert "as an infinity" in first
    assert "element [5]" in first


def logarithms(x, out):
    for i in rg.prange(len(x)):
        x[i] -= 1.0
        out[i] = np.log(x[i])


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
def test_a_function_that_only_writes_is_traced_from_its_arguments_on_entry(device):
    kernel = rg.jit(logarithms, check_nans=True, device=device)
    for _ in range(4):
        kernel(LEVELS + 2, np.zeros(8))
    first, text = story(kernel, LEVELS.copy(), np.zeros(8))
    assert text.startswith("`out` holds a NaN")
    assert "log(-1.0) = nan" in first
    assert "at i = 5" in first


def descent(x, depth):
    return np.log(x) if depth == 0 else 2.0 * descent(x - 1.0, depth - 1)


def through_lapack(a, b):
    bad = np.log(b)
    return np.sum(np.linalg.solve(a, bad))


@pytest.mark.heavy(keep=0)
def test_it_is_followed_through_recursion_and_native_code(either_tier):
    assert "log(-1.5) = nan" in story(checked(descent), 1.5, 3)[0]
    a, b = np.eye(40) + 0.01, np.linspace(-0.1, 1, 40)
    assert "bad = np.log(b)" in story(checked(through_lapack), a, b)[0]


def test_an_event_beyond_those_that_one_run_keeps(monkeypatch):
    for module in tracing, nan_checks:
        monkeypatch.setattr(module, "EVENTS_KEPT", 2)
    x = np.array([-1.0, -1.0, -1.0, -1.0, -1.0, 1.0])
    assert "element [5]" in story(checked(masked), x, 1.5)[0]


def driver(x, scale):
    print("once")
    total = np.random.normal() * json.loads("0")
    for k in [1.0, 2.0, scale]:
        total += steep(x * k + (k - scale) ** 2)
    return total


@pytest.mark.heavy(keep=0)
@pytest.mark.interpreted
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("scale", "wanted"), [(-3.0, "sqrt(-9.0) = nan"), (3.0, "of `cbrt`")])
def test_hot_code_traces_its_own_and_the_second_run_is_unseen(scale, wanted, monkeypatch, capsys):
    monkeypatch.setattr(hot, "WORTH_COMPILING", 1)
    monkeypatch.setattr(hot, "WORTH_DISPATCHING", 1)
    monkeypatch.setattr(probes, "ALWAYS_PROBED", 0)
    np.random.seed(0)
    first, text = story(checked(driver), LEVELS, scale)
    assert wanted in first
    assert "<call" not in text
    assert capsys.readouterr().out == "once\n"
    assert np.random.normal() == np.random.RandomState(0).normal(size=2)[1]
