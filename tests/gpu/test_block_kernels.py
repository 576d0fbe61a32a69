"""The `device` option, on kernels as users write them."""

import gc
import math

import checks
import numpy as np
import pytest
from block_kernels import CASES
from device_code import assert_assembles
from kernel_checks import float_positions
from tiled_matmul import misfit, problem

import retrograd as rg
from retrograd.runtime import cache


@pytest.mark.heavy(keep=7)
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.races])
def test_each_kernel_computes_what_python_does(name, device):
    mine, theirs = CASES[name].args(), CASES[name].args()
    rg.jit(CASES[name].f, device=device)(*mine)
    CASES[name].f(*theirs)
    checks.agree(mine, theirs)


@pytest.mark.heavy(keep=2)
@pytest.mark.filterwarnings("ignore::retrograd.SerialLoopWarning")
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.races is not True])
def test_ptxas_accepts_each_kernel_and_its_gradient(name):
    """A kernel that is sure to race is refused, and so has no PTX."""
    kernel, args = CASES[name].f, CASES[name].args()

    def loss(*args):
        kernel(*args)
        total = 0.0
        for each in args:
            total += np.sum(each)
        return total

    assert_assembles(rg.explain(kernel, *args, device="cuda").ptx)
    gradient = rg.explain(loss, *args, argnums=float_positions(args), device="cuda")
    # One for each sweep, except that nothing flows back through counting.
    assert gradient.ir.count("threads in each block") == (1 if name == "histogram" else 2)
    assert_assembles(gradient.ptx)


@pytest.mark.heavy
def test_ptxas_accepts_the_example():
    assert_assembles(rg.explain(misfit, *problem(), argnums=(0, 1), device="cuda").ptx)


def mirrored(x):
    out = np.zeros(len(x))
    for b in rg.blocks(len(x) // 8):
        tile = rg.shared(8)
        for t in rg.threads(8):
            tile[t] = math.sin(x[8 * b + t]) * math.atan(x[8 * b])
        for t in rg.threads(8):
            out[8 * b + t] = tile[7 - t] % 0.3
    return out


def scatter(x, where, out):
    for b in rg.blocks(2, independent=True):
        for t in rg.threads(4, independent=True):
            out[where[4 * b + t]] = x[t]


X = np.linspace(0.1, 2, 16)


def test_only_a_device_has_ptx():
    assert rg.explain(mirrored, X).ptx == ""
    ptx = rg.explain(mirrored, X, device="cuda").ptx
    assert ptx == rg.explain(mirrored, X, device="cuda-sim").ptx
    assert_assembles(ptx)
    with pytest.raises(ValueError, match="unknown device 'tpu'"):
        rg.jit(mirrored, device="tpu")


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_lanes_pass_through_a_kernel(mode, device):
    steps = 1e-7 * np.eye(len(X))
    expected = [(mirrored(X + step) - mirrored(X - step)) / 2e-7 for step in steps]
    got = rg.jacobian(mirrored, mode=mode, device=device)(X)
    np.testing.assert_allclose(got.T, expected, atol=1e-7)


def pipeline(x, sources, targets, out):
    for b in rg.blocks(2):
        ring = rg.shared((2, 64))
        for k in range(sources.shape[1]):
            for t in rg.threads(0, 64):
                ring[k % 2, t] = x[sources[b, k, t]]
            for t in rg.threads(64, 128):
                out[b, t - 64] += ring[k % 2, 127 - t] * x[targets[b, k, t - 64]]


@pytest.mark.parametrize("trip", [0, 3, 6])
@pytest.mark.parametrize("threads", [slice(5, 6), slice(32, 64), slice(64)], ids=str)
@pytest.mark.parametrize("side", [0, 1], ids=["producer", "consumer"])
def test_threads_that_fail_in_a_pipeline_leave_nobody_waiting(side, threads, trip, device):
    indices, compiled = np.ones((2, 2, 7, 64), int), rg.jit(pipeline, device=device)
    compiled(X, *indices, out := np.zeros((2, 64)))
    np.testing.assert_allclose(out, 7 * X[1] ** 2)
    assert rg.explain(pipeline, X, *indices, out, device=device).flag_ids == 4
    indices[side, 1, trip, threads] = 99
    with pytest.raises(IndexError, match=f"(?s)index 99 .*{('sources', 'targets')[side]}"):
        compiled(X, *indices, out)


@pytest.mark.heavy
def test_simulated_code_stays_off_the_disk_and_outlives_a_collection():
    rg.get_num_threads()  # so that the runtime's own entry is there already
    before = sorted(cache.folder().glob("*"))
    compiled = rg.jit(mirrored, device="cuda-sim", strict_float=True)
    for _ in range(3):
        np.testing.assert_allclose(compiled(X), mirrored(X), rtol=1e-14)
        gc.collect()
    assert sorted(cache.folder().glob("*")) == before


def test_the_simulator_finds_a_broken_promise_and_a_bad_index():
    def run(*where):
        rg.jit(scatter, device="cuda-sim")(X, np.array(where), out := np.zeros(8))
        return out

    np.testing.assert_array_equal(run(7, 6, 5, 4, 0, 1, 2, -5), [*X[:4], *X[3::-1]])
    quoted = r"(?s)%s.*out\[where\[4 \* b \+ t\]\] = x\[t\]"
    with pytest.raises(rg.RaceError, match=quoted % "block 1, thread [12] writes.*thread [12]"):
        run(0, 1, 2, 3, 4, 5, 5, 7)
    with pytest.raises(rg.RaceError, match=quoted % "^block [01] writes.*block [01] writes"):
        run(0, 1, 2, 3, 4, 5, 6, 0)
    with pytest.raises(IndexError, match=quoted % "index 8 is out of bounds"):
        run(0, 1, 2, 3, 4, 5, 6, 8)
