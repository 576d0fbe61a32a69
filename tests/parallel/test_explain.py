"""What `explain` says of loops, atomics and checks."""

import inspect

import numpy as np
import pytest
import workloads

import retrograd as rg

pytestmark = pytest.mark.optimised


def line_of(f, text):
    lines, first = inspect.getsourcelines(f)
    return first + next(k for k, line in enumerate(lines) if text in line)


def test_the_wave_stencil_is_threaded_and_vectorised_both_ways():
    report = rg.explain(workloads.wave, *workloads.wave_inputs("tiny"), argnums=0)
    rows = [loop for loop in report.loops if loop.line == line_of(workloads.wave, "prange")]
    inner = line_of(workloads.wave, "range(1, nx - 1)")
    assert [loop.parallel for loop in rows] == [True, True]
    assert {loop.vectorised for loop in report.loops if loop.line == inner} == {True}
    assert "two phases" in str(report)


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["wave", "nbody", "march"])
def test_gradients_have_no_atomics_and_repeat_bit_for_bit(name):
    f, wrt = getattr(workloads, name), workloads.WRT[name]
    args = getattr(workloads, f"{name}_inputs")("full")
    assert rg.explain(f, *args, argnums=wrt).atomics == []
    first, *others = (np.hstack([*map(np.ravel, rg.grad(f, wrt)(*args))]) for _ in range(3))
    assert all(first.tobytes() == other.tobytes() for other in others)


def gather(x, where):
    total = 0.0
    for i in range(len(where)):
        total += x[where[i]] ** 2
        x[0] = 0.0
    return total


def test_only_unproved_checks_remain_and_the_arguments_are_untouched():
    x, where = np.ones(4), np.array([2, 1])
    report = rg.explain(gather, x, where, argnums=0)
    assert line_of(gather, "x[where[i]]") in [at.line for at in report.bounds_checks]
    assert rg.explain(gather, x, where, check_bounds=False).bounds_checks == []
    np.testing.assert_array_equal(x, 1.0)
    assert "function entry" in report.ir
    assert "define" in report.llvm
    assert all(seconds >= 0 for seconds in report.timings.values())
