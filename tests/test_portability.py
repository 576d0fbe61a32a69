"""A little of all that depends on the system, on Python's version or on a library's.

`.ci/elsewhere` runs these where nothing is installed but retrograd and pytest.
"""

import functools
import math
import re
import runpy
import sys
from pathlib import Path

import checks
import numpy as np
import pytest
from scipy import integrate, optimize, sparse, special
from scipy.sparse.linalg import spsolve
from test_manual import code_of

import retrograd as rg

pytestmark = pytest.mark.heavy
needs_3_14 = pytest.mark.skipif(sys.version_info < (3, 14), reason="it is new in Python 3.14")


def assert_gradient(f, x, gradient=None):
    steps = 1e-6 * np.eye(len(x))
    want = [(f(x + step) - f(x - step)) / 2e-6 for step in steps]
    value, got = (gradient or rg.value_and_grad(f))(x.copy())
    assert value == pytest.approx(f(x.copy()), rel=1e-12)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def loaded(source, folder):
    (folder / "script.py").write_text(source, encoding="utf-8")
    return runpy.run_path(str(folder / "script.py"))


def test_the_readmes_example(tmp_path):
    found = loaded(code_of(Path(__file__).parent.parent / "README.md"), tmp_path)
    assert_gradient(lambda growth: found["population"](growth, 0.2, 5), checks.wiggle(8))


def test_threads_vectors_and_elementary_functions():
    def total(x):
        result = 0.0
        for i in rg.prange(len(x)):
            if x[i] > 0:
                result += math.exp(x[i]) * math.sin(x[i]) + x[i] ** 1.5
        return result

    x, compiled = checks.wiggle(200_000), rg.grad(total)
    y = np.maximum(x, 0)
    want = (x > 0) * (np.exp(y) * (np.sin(y) + np.cos(y)) + 1.5 * np.sqrt(y))
    for _ in range(3):  # the later calls take the fast path
        checks.agree(compiled(x), want)


def test_blas_and_lapack():
    def f(x):
        a = np.outer(x, x[::-1]) @ np.eye(len(x)) + 9 * np.eye(len(x))
        return np.sum(np.linalg.solve(a, x))

    assert_gradient(f, 0.1 * checks.wiggle(70))


def test_the_native_code_of_numpy_and_scipy():
    def f(x):
        noise = np.random.default_rng(1).normal(size=len(x))
        return np.sum(np.fft.rfft(special.gammaln(x + noise + 9)).real ** 2)

    assert_gradient(f, checks.wiggle(6))


def test_a_block_kernel_on_the_simulator_and_as_ptx():
    def rotate(x, out):
        for _ in rg.blocks(1):
            held = rg.shared(64)
            for t in rg.threads(64):
                held[t] = x[t]
            for t in rg.threads(64):
                out[t] = held[(t + 1) % 64]

    x, out = checks.wiggle(64), np.zeros(64)
    rg.jit(rotate, device="cuda-sim")(x, out)
    checks.agree(out, np.roll(x, -1))
    assert "bar." in rg.explain(rotate, x, out, device="cuda").ptx


def test_errors_unwind():
    def depth(x, n):
        return x[n] if n >= 0 else 1 + depth(x, n - 1)

    compiled = rg.jit(depth)
    with pytest.raises(IndexError, match="index 3 is out"):
        compiled(np.ones(3), 3)
    with pytest.raises(RecursionError):
        compiled(np.ones(3), -1)
    assert compiled(np.ones(3), 2) == 1


def test_compiled_code_calls_python(capsys):
    rg.jit(lambda x: print(f"half is {x / 2:.2f}"))(3.0)
    assert capsys.readouterr().out == "half is 1.50\n"


@pytest.mark.interpreted
def test_the_interpreted_tier_and_scipys_solvers():
    def f(x):
        rate = float(re.sub("[a-z]", "", "0.5hz"))
        root = optimize.brentq(lambda r: r**3 + rate * r - x[0], -9, 9, xtol=1e-15)
        path = integrate.solve_ivp(lambda t, y: -x[1] * y, (0, 1), [root], rtol=1e-10, atol=1e-12)
        return np.sum(spsolve(sparse.diags([x + 4, np.ones(2)], [0, 1]).tocsc(), x)) * path.y[0, -1]

    with pytest.warns(rg.InterpretedWarning):
        assert_gradient(f, np.array([1.0, 0.5, 2.0]))


@needs_3_14
@pytest.mark.interpreted
def test_an_annotation_need_not_be_defined(tmp_path):
    source = """
from dataclasses import dataclass

@dataclass
class Spring:
    stretch: NDArray

def energy(x: NDArray) -> Joules:
    return (Spring(x).stretch ** 2).sum()
"""
    energy = loaded(source, tmp_path)["energy"]
    assert_gradient(energy, checks.wiggle(5), rg.value_and_grad(energy, fallback=False))


@needs_3_14
def test_a_placeholder_is_filled_first():
    def scaled(x, k, y=100.0):
        return k * y + x

    made = functools.partial(scaled, functools.Placeholder, 2.0)
    assert rg.jit(made)(0.5) == rg.jit(lambda x: made(x))(0.5) == 200.5
    assert rg.grad(made, 1)(0.5, 3.0) == 2
    assert rg.jit(lambda x: functools.partial(scaled, functools.Placeholder, x)(1.0))(3.0) == 301
