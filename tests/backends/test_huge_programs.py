"""Long kernels compile by cheaper means, to the same results."""

import math

import generated
import numpy as np
import pytest
import workloads

import retrograd as rg
from retrograd.analysis.dominators import NEAREST_GUARDS, Dominators
from retrograd.backends.cpu import executable, shards
from retrograd.backends.llvm import splitting
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.types import I64

pytestmark = pytest.mark.optimised


@pytest.mark.heavy
def test_the_light_passes_give_the_right_gradient(tmp_path, monkeypatch):
    monkeypatch.setattr(executable, "DEEPEST_LOOPS_OPTIMISED", 0)
    cases = generated.load(30, tmp_path), (workloads.march, workloads.march_inputs("tiny"))
    for f, (x, *rest) in cases:
        value, gradient = rg.value_and_grad(f)(x, *rest)
        step = 1e-7 * np.random.default_rng(0).standard_normal(x.shape)
        difference = (f(x + step, *rest) - f(x - step, *rest)) / 2
        assert value == pytest.approx(f(x, *rest), rel=1e-12)
        assert np.vdot(gradient, step) == pytest.approx(difference, rel=1e-5)


def mixed(x, y):
    level = total = last = 0.0
    for i in range(len(x)):  # a recurrence
        level = math.sin(level) * x[i] + 0.5 * level + 0.1
    for i in range(len(x)):  # a sum, and a value that is only handed on
        total += x[i] * last
        last = y[i]
    return level + total


@pytest.mark.heavy
def test_a_large_program_spares_only_its_recurrences(monkeypatch):
    for limit in ("LEFT_WHOLE", "LARGE_PROGRAM"):
        monkeypatch.setattr(splitting, limit, 0)
    monkeypatch.setattr(shards, "LEAST_LINES", 1)
    x, y = np.random.default_rng(0).random((2, 50))
    report = rg.explain(mixed, x, y)
    efforts = [each.effort for each in report._compiled.executable._shards]
    assert efforts.count(shards.Effort.LIGHT) == 1
    assert rg.jit(mixed)(x, y) == pytest.approx(mixed(x, y), rel=1e-12)
    assert " x double>" in report.llvm


def test_a_proof_sees_every_region_around_it_but_only_the_nearest_checks():
    b = Builder([I64])

    def body(trip):
        for k in range(5 * NEAREST_GUARDS):
            b.check(b.emit(ops.NE, trip, k), ValueError, "")

    b.for_loop(b.params[0], (), body)
    function = b.finish(())
    (loop,) = function.ops
    guards = list(Dominators(function).guards_at(loop.regions[0]))
    assert [guard.op.code for guard in guards] == [ops.CHECK] * NEAREST_GUARDS + [ops.FOR]
